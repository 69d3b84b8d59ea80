//! Ranges of semantic versions: `>=1.2.0 <2.0.0`, `1.x`, `~1.2`, `^1.2.3 || 3`.
//!
//! They mean what they mean to Puppet's library, semantic_puppet. The notation looks like npm's,
//! but `1.2 - 2.3` ends at 2.3.0, `^0.0.3` admits 0.0.4, and `1.2.3` does not admit `1.2.3+5`.

mod interval;

use semver::{BuildMetadata, Prerelease, Version};

use interval::{Bound, Interval};

/// The most alternatives that a range may have. Joining them takes time that grows with the cube of
/// their number.
const MAX_ALTERNATIVES: usize = 200;
const OPERATOR_CHARACTERS: [char; 5] = ['<', '>', '=', '~', '^'];

/// A set of semantic versions, such as a module's dependency or a `SemVerRange` allows.
pub struct VersionRange {
    /// The range as it was written.
    pub text: String,
    /// A version is in the range if it is in one of these.
    intervals: Vec<Interval>,
}

impl VersionRange {
    /// Parses a range. Returns `None` if it is malformed or has too many alternatives.
    pub fn parse(text: &str) -> Option<Self> {
        let compact = attach_operators(text);
        let alternatives = split_alternatives(&compact);
        if alternatives.len() > MAX_ALTERNATIVES {
            return None;
        }
        let mut intervals = Vec::new();
        for alternative in &alternatives {
            if let Some(interval) = parse_alternative(alternative).ok()?
                && !intervals.contains(&interval)
            {
                intervals.push(interval);
            }
        }
        if alternatives.is_empty() {
            intervals.push(Interval::Any);
        }
        Some(Self { text: text.to_owned(), intervals: interval::join_all(intervals) })
    }

    pub fn contains(&self, version: &Version) -> bool {
        self.intervals.iter().any(|interval| interval.admits(version))
    }
}

/// Two spellings of one range are equal.
impl PartialEq for VersionRange {
    fn eq(&self, other: &Self) -> bool {
        self.intervals == other.intervals
    }
}

/// The error of text that is not a range.
struct Malformed;

/// An interval, or `None` for conditions that no version meets.
type Parsed = Result<Option<Interval>, Malformed>;

/// Removes the white space or the `v` that follows an operator.
fn attach_operators(text: &str) -> String {
    let mut compact = String::with_capacity(text.len());
    for (index, piece) in text.split_inclusive(OPERATOR_CHARACTERS).enumerate() {
        compact.push_str(match index {
            0 => piece,
            _ => piece.strip_prefix('v').unwrap_or(piece.trim_ascii_start()),
        });
    }
    compact
}

/// Splits at each `||`, with the white space around it. Empty parts at the end do not count.
fn split_alternatives(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut rest = text;
    while let Some((part, after)) = rest.split_once("||") {
        parts.push(part.trim_ascii_end());
        rest = after.trim_ascii_start();
    }
    parts.push(rest);
    while parts.pop_if(|part| part.is_empty()).is_some() {}
    parts
}

fn parse_alternative(text: &str) -> Parsed {
    let words = Vec::from_iter(text.split_ascii_whitespace());
    if !words.is_empty() && text.trim_ascii_start() != text {
        return Err(Malformed);
    }
    if let [low, "-", high] = words[..]
        && text.trim_ascii_end() == text
    {
        let low = Bound::including(Partial::parse(low)?.filled);
        let high = Bound::including(Partial::parse(high)?.filled);
        return Ok(Interval::starting_at(low).intersect(Interval::up_to(high)));
    }
    let conditions: Vec<_> = words.into_iter().map(parse_condition).collect::<Result<_, _>>()?;
    Ok(conditions.into_iter().reduce(|all, next| all?.intersect(next?)).flatten())
}

fn parse_condition(word: &str) -> Parsed {
    let operand = word.trim_start_matches(OPERATOR_CHARACTERS);
    let operator = &word[..word.len() - operand.len()];
    let partial = Partial::parse(operand)?;
    let version = partial.filled.clone();
    Ok(Some(match (operator, partial.given) {
        (">=", _) => Interval::starting_at(Bound::including(version)),
        ("<", _) => Interval::up_to(Bound::excluding(version)),
        (">", 0) => return Ok(None),
        (">", 3) => Interval::starting_at(Bound::excluding(version)),
        (">", given) => Interval::starting_at(Bound::including(partial.next(given))),
        ("" | "=" | "<=" | "~" | "~>" | "~=" | "^", 0) => Interval::Any,
        ("<=", 3) => Interval::up_to(Bound::including(version)),
        ("<=", given) => Interval::up_to(Bound::excluding(partial.next(given))),
        ("" | "=", 3) => Interval::Exactly(version),
        ("^", _) if version.major > 0 => partial.while_sharing(1),
        ("" | "=" | "~" | "~>" | "~=" | "^", given) => partial.while_sharing(given.min(2)),
        _ => return Err(Malformed),
    }))
}

/// A version whose numbers may be left out, or be `x`, `X` or `*`.
struct Partial {
    /// The version with 0 for each number that is not given.
    filled: Version,
    /// How many numbers come before the first that is not given.
    given: usize,
}

impl Partial {
    fn parse(text: &str) -> Result<Self, Malformed> {
        let (text, build) = split_label(text, '+')?;
        let (text, prerelease) = split_label(text, '-')?;
        let numbers: Vec<_> = text.split('.').map(parse_number).collect::<Result<_, _>>()?;
        let has_label = !build.is_empty() || !prerelease.is_empty();
        if numbers.len() > 3 || has_label && numbers.len() < 3 {
            return Err(Malformed);
        }
        let number = |index: usize| numbers.get(index).copied().flatten().unwrap_or(0);
        let filled = Version {
            pre: Prerelease::new(prerelease).map_err(|_| Malformed)?,
            build: BuildMetadata::new(build).map_err(|_| Malformed)?,
            ..Version::new(number(0), number(1), number(2))
        };
        Ok(Self { filled, given: numbers.iter().take_while(|number| number.is_some()).count() })
    }

    /// Returns the first later release that differs within the first `shared` numbers, which is 1
    /// or 2.
    fn next(&self, shared: usize) -> Version {
        let Version { major, minor, .. } = self.filled;
        match shared {
            1 => Version::new(major.saturating_add(1), 0, 0),
            _ => Version::new(major, minor.saturating_add(1), 0),
        }
    }

    /// Returns the interval from this version on, for as long as the first `shared` numbers stay
    /// the same.
    fn while_sharing(&self, shared: usize) -> Interval {
        let low = match self.given {
            1 => Version::new(self.filled.major, 0, 0),
            2 => Version::new(self.filled.major, self.filled.minor, 0),
            _ => self.filled.clone(),
        };
        Interval::Between(Some(Bound::including(low)), Some(Bound::excluding(self.next(shared))))
    }
}

/// Returns the text before `separator`, and the label after it, which is empty if there is none.
fn split_label(text: &str, separator: char) -> Result<(&str, &str), Malformed> {
    match text.split_once(separator) {
        Some((_, "")) => Err(Malformed),
        parts => Ok(parts.unwrap_or((text, ""))),
    }
}

/// Parses one number of a version. Returns `None` for a wildcard.
fn parse_number(text: &str) -> Result<Option<u64>, Malformed> {
    match text {
        "x" | "X" | "*" => Ok(None),
        _ if text.len() > 1 && text.starts_with('0') => Err(Malformed),
        _ => text.parse().map(Some).map_err(|_| Malformed),
    }
}
