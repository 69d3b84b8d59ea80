//! The keys that say how fast a step goes and how long it may take.
//!
//! Each may be an expression, so it is parsed with the plan, and evaluated and validated later.

use std::time::Duration;

use super::expr::{Expr, ScalarMode};
use super::keys;
use super::parse_context::ParseContext;
use crate::dispatch::{BatchPolicy, CountOrPercent, Pause, Wait};
use crate::model::{Error, Errors, Result, Value, json_text, kind};
use crate::plan::invalid_plan;
use crate::plan::jinja::Purpose;
use crate::plan::scope::Scope;
use crate::yaml::{Entry, Node};

/// The longest time that any option may give, which is a year.
const MAX_SECONDS: f64 = 365.0 * 86_400.0;

/// A step's `timeout`, `concurrency` and `wait`, not yet evaluated.
pub struct StepLimits {
    timeout: StepOption,
    concurrency: StepOption,
    wait: Option<WaitOptions>,
}

/// The keys inside `wait`, which repeats a step until it succeeds.
struct WaitOptions {
    timeout: StepOption,
    interval: StepOption,
}

/// The keys that divide a rollout's targets into batches, not yet evaluated.
pub struct BatchOptions {
    batch: StepOption,
    max_failures: StepOption,
    pause: StepOption,
}

/// One optional key and its expression. An expression that evaluates to null counts as absent.
struct StepOption {
    key: &'static str,
    expr: Option<Expr>,
}

/// Converts an option's value to its type. The error is a hint that says what the option takes.
type Converter<T> = fn(&Value) -> Result<T, &'static str>;

impl StepOption {
    /// Parses `key` of a map. A key with no value is an error, because ignoring an empty `batch`
    /// would make a rollout take all its targets at once.
    fn parse(map: &Node, key: &'static str, context: &ParseContext) -> Self {
        let parse = |entry: &Entry| {
            if entry.value.is_null() {
                let error = invalid_plan(format!("'{key}' is empty"), &entry.key);
                Expr::invalid(error.hint("give it a value, or leave it out"), &entry.key, context)
            } else {
                Expr::parse(&entry.value, context, ScalarMode::Text)
            }
        };
        Self { key, expr: map.as_map().and_then(|map| map.get(key)).map(parse) }
    }

    fn evaluate<T>(&self, scope: &Scope, convert: Converter<T>) -> Result<Option<T>> {
        let Some(expr) = &self.expr else { return Ok(None) };
        let value = expr.evaluate(scope, Purpose::Acting)?;
        if value.is_null() {
            return Ok(None);
        }
        convert(&value).map(Some).map_err(|hint| {
            let msg = format!("'{}' cannot be {}", self.key, quote_for_error(&value));
            Error::new(kind::INVALID_PLAN, msg).at(&expr.span).hint(hint)
        })
    }

    /// Validates the option, if its value is already known.
    fn check<T>(&self, scope: &Scope, convert: Converter<T>) -> Result<()> {
        match &self.expr {
            Some(expr) if expr.is_known(scope) => self.evaluate(scope, convert).map(drop),
            _ => Ok(()),
        }
    }
}

impl StepLimits {
    pub fn parse(step: &Node, context: &ParseContext, step_wide: &ParseContext) -> Self {
        Self {
            wait: WaitOptions::parse(step, context),
            timeout: StepOption::parse(step, "timeout", context),
            concurrency: StepOption::parse(step, "concurrency", step_wide),
        }
    }

    /// Validates the limits whose values are already known.
    pub fn check(&self, scope: &Scope) -> Result<()> {
        let mut outcomes = vec![
            self.timeout.check(scope, to_positive_duration),
            self.concurrency.check(scope, to_concurrency),
        ];
        if let Some(wait) = &self.wait {
            outcomes.push(wait.timeout.check(scope, to_duration));
            outcomes.push(wait.interval.check(scope, to_positive_duration));
        }
        Errors::gather(outcomes).map(drop)
    }

    pub fn timeout(&self, scope: &Scope) -> Result<Option<Duration>> {
        self.timeout.evaluate(scope, to_positive_duration)
    }

    pub fn concurrency(&self, scope: &Scope) -> Result<Option<usize>> {
        self.concurrency.evaluate(scope, to_concurrency)
    }

    pub fn wait(&self, scope: &Scope) -> Result<Option<Wait>> {
        let Some(wait) = &self.wait else { return Ok(None) };
        let timeout = wait.timeout.evaluate(scope, to_duration)?;
        let interval = wait.interval.evaluate(scope, to_positive_duration)?;
        Ok(Some(Wait {
            timeout: timeout.unwrap_or(Wait::DEFAULT.timeout),
            interval: interval.unwrap_or(Wait::DEFAULT.interval),
        }))
    }
}

impl WaitOptions {
    fn parse(step: &Node, context: &ParseContext) -> Option<Self> {
        let written = &step.as_map()?.get("wait")?.value;
        let node = context
            .correct_keys(written, "'wait'", keys::WAIT_OPTIONS)
            .map_err(|error| error.hint("write `wait: {timeout: 60, interval: 2}`"));
        let node = context.take(node)?;
        let option = |key| StepOption::parse(&node, key, context);
        Some(Self { timeout: option("timeout"), interval: option("interval") })
    }
}

impl BatchOptions {
    pub fn parse(rollout: &Node, context: &ParseContext) -> Self {
        let option = |key| StepOption::parse(rollout, key, context);
        Self {
            batch: option("batch"),
            max_failures: option("max_failures"),
            pause: option("pause"),
        }
    }

    /// Validates the options whose values are already known.
    pub fn check(&self, scope: &Scope) -> Result<()> {
        let outcomes = [
            self.batch.check(scope, to_batch_sizes),
            self.max_failures.check(scope, to_failure_budget),
            self.pause.check(scope, to_pause),
        ];
        Errors::gather(outcomes).map(drop)
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<BatchPolicy> {
        Ok(BatchPolicy {
            sizes: self.batch.evaluate(scope, to_batch_sizes)?.unwrap_or_default(),
            budget: self
                .max_failures
                .evaluate(scope, to_failure_budget)?
                .unwrap_or(CountOrPercent::NONE),
            pause: self.pause.evaluate(scope, to_pause)?.unwrap_or_default(),
        })
    }
}

fn to_text(value: &Value) -> String {
    json_text(&value.to_json())
}

fn quote_for_error(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            format!("[{}]", Vec::from_iter(items.iter().map(to_text)).join(", "))
        }
        other => format!("'{}'", to_text(other)),
    }
}

fn to_duration(value: &Value) -> Result<Duration, &'static str> {
    match to_text(value).parse::<f64>() {
        // The range admits -0.0, hence the `abs`.
        Ok(seconds) if (0.0..=MAX_SECONDS).contains(&seconds) => {
            Ok(Duration::from_secs_f64(seconds.abs()))
        }
        _ => Err("give a number of seconds, with no unit"),
    }
}

fn to_positive_duration(value: &Value) -> Result<Duration, &'static str> {
    match to_duration(value) {
        Ok(duration) if !duration.is_zero() => Ok(duration),
        _ => Err("give a number of seconds above 0, with no unit"),
    }
}

fn to_concurrency(value: &Value) -> Result<usize, &'static str> {
    match to_text(value).parse::<u32>() {
        Ok(number) if number > 0 => Ok(number as usize),
        _ => Err("give a whole number from 1"),
    }
}

fn to_batch_sizes(value: &Value) -> Result<Vec<CountOrPercent>, &'static str> {
    match value {
        Value::Array(items) if items.is_empty() => Err("give at least one size, or leave it out"),
        Value::Array(items) => {
            items.iter().map(|item| CountOrPercent::parse_size(&to_text(item))).collect()
        }
        other => to_text(other).split(',').map(CountOrPercent::parse_size).collect(),
    }
}

fn to_failure_budget(value: &Value) -> Result<CountOrPercent, &'static str> {
    CountOrPercent::parse_budget(&to_text(value))
}

fn to_pause(value: &Value) -> Result<Pause, &'static str> {
    match to_duration(value) {
        Ok(duration) if duration.is_zero() => Ok(Pause::None),
        Ok(duration) => Ok(Pause::For(duration)),
        Err(_) if to_text(value) == "confirm" => Ok(Pause::Confirm),
        Err(_) => Err("give a number of seconds, or `confirm`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::syntax::parse::tests::parse_steps;

    fn timeout(written: &str) -> Result<Option<Duration>> {
        let steps =
            parse_steps(&format!("- {{command: uptime, targets: web, timeout: {written}}}"));
        steps[0].limits.timeout(&Scope::default())
    }

    #[test]
    fn a_timeout_is_a_positive_number_of_seconds() {
        assert_eq!(timeout("1.5").unwrap(), Some(Duration::from_millis(1500)));
        for written in ["0", "-1", "5m", "nan", "99999999999"] {
            let error = timeout(written).unwrap_err();
            assert_eq!(error.msg, format!("'timeout' cannot be '{written}'"));
        }
    }
}
