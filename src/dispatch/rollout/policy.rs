//! The sizes of a rollout's batches, and its budget of failures.

use std::fmt;
use std::time::Duration;

/// Percentages are whole hundredths of a percent, so that no floating-point error rounds one the
/// wrong way.
const HUNDRED_PERCENT: usize = 10_000;

/// A number of targets, or a percentage of the whole selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CountOrPercent {
    Count(usize),
    /// The percentage, in hundredths of a percent.
    Percent(usize),
}

/// What happens between two batches.
#[derive(Clone, Copy, Default)]
pub enum Pause {
    #[default]
    None,
    For(Duration),
    /// The operator is asked whether to go on.
    Confirm,
}

/// How a rollout cuts its targets into batches, and when it halts.
#[derive(Clone)]
pub struct BatchPolicy {
    /// The sizes of the batches, of which the last repeats. If there is none, all targets are one
    /// batch.
    pub sizes: Vec<CountOrPercent>,
    /// How many targets may fail before the rollout halts.
    pub budget: CountOrPercent,
    pub pause: Pause,
}

impl CountOrPercent {
    pub const NONE: Self = Self::Count(0);

    /// Parses the size of a batch, which may not be zero. The error is a hint for the operator.
    pub fn parse_size(text: &str) -> Result<Self, &'static str> {
        let size = Self::parse(text).filter(|it| !matches!(it, Self::Count(0) | Self::Percent(0)));
        size.ok_or("give a whole number from 1, or a percentage above 0% and up to 100%")
    }

    /// Parses a budget of failures. The error is a hint for the operator.
    pub fn parse_budget(text: &str) -> Result<Self, &'static str> {
        Self::parse(text).ok_or("give a whole number from 0, or a percentage from 0% to 100%")
    }

    fn parse(text: &str) -> Option<Self> {
        let number = |digits: &str| {
            digits.bytes().all(|it| it.is_ascii_digit()).then(|| digits.parse::<u32>().ok())?
        };
        let Some(percent) = text.trim().strip_suffix('%') else {
            return Some(Self::Count(number(text.trim())? as usize));
        };
        let (whole, fraction) = percent.split_once('.').unwrap_or((percent, "0"));
        number(whole).and(number(fraction)).filter(|_| fraction.len() <= 2)?;
        let part = number(&format!("{whole}{fraction:0<2}"))? as usize;
        (part <= HUNDRED_PERCENT).then_some(Self::Percent(part))
    }
}

impl fmt::Display for CountOrPercent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(count) => write!(f, "{count}"),
            Self::Percent(part) => write!(f, "{}%", *part as f64 / 100.0),
        }
    }
}

impl BatchPolicy {
    /// Returns the sizes of the batches for `total` targets. Percentages round up.
    pub(super) fn batch_sizes(&self, total: usize) -> Vec<usize> {
        let mut sizes = Vec::new();
        let mut left = total;
        while left > 0 {
            let size = match self.sizes.get(sizes.len()).or(self.sizes.last()) {
                Some(CountOrPercent::Count(count)) => *count,
                Some(CountOrPercent::Percent(part)) => (total * part).div_ceil(HUNDRED_PERCENT),
                None => total,
            };
            let size = size.clamp(1, left);
            sizes.push(size);
            left -= size;
        }
        sizes
    }

    /// Returns how many of `total` targets may fail. A percentage rounds down.
    pub(super) fn allowed_failures(&self, total: usize) -> usize {
        match self.budget {
            CountOrPercent::Count(count) => count,
            CountOrPercent::Percent(part) => total * part / HUNDRED_PERCENT,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(sizes: &[&str], budget: &str) -> BatchPolicy {
        let sizes = sizes.iter().map(|size| CountOrPercent::parse_size(size).unwrap()).collect();
        BatchPolicy {
            sizes,
            budget: CountOrPercent::parse_budget(budget).unwrap(),
            pause: Pause::None,
        }
    }

    #[test]
    fn sizes_round_up_budgets_round_down_and_the_last_size_repeats() {
        assert_eq!(policy(&["1", "10%", "50%"], "0").batch_sizes(25), [1, 3, 13, 8]);
        assert_eq!(policy(&["7%"], "0").batch_sizes(100)[..2], [7, 7]);
        assert_eq!(policy(&["0.1%", "100%"], "0").batch_sizes(2001), [3, 1998]);
        assert_eq!(policy(&[], "0").batch_sizes(4), [4]);
        assert!(policy(&["2"], "0").batch_sizes(0).is_empty());
        for (budget, total, allowed) in
            [("10%", 19, 1), ("29%", 100, 29), ("2.5%", 39, 0), ("3", 1, 3)]
        {
            assert_eq!(policy(&[], budget).allowed_failures(total), allowed, "{budget}");
        }
    }

    #[test]
    fn a_size_is_read_back_as_it_is_written_or_refused() {
        for text in ["1", "4294967295", "100%", "0.01%", "2.5%", "33.33%"] {
            assert_eq!(CountOrPercent::parse_size(text).unwrap().to_string(), text);
        }
        for text in [
            "",
            "%",
            "-1",
            "+1",
            "1.5",
            "101%",
            "100.01%",
            "1.%",
            ".5%",
            "1.234%",
            "1e2",
            "ten",
            "1 %",
            "99999999999",
            "42949673%",
        ] {
            assert!(CountOrPercent::parse_budget(text).is_err(), "{text}");
        }
        assert!(
            CountOrPercent::parse_size("0").is_err() && CountOrPercent::parse_size("0%").is_err()
        );
    }
}
