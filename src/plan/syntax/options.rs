//! The keys that say how fast a step goes and how long it may take.

use std::time::Duration;

use super::expr::{Expr, Position};
use super::keys;
use super::parse::invalid;
use super::parse_context::ParseContext;
use crate::dispatch::{BatchPolicy, CountOrPercent, Pause, Wait};
use crate::model::{Error, Errors, Result, Value, json_text, kind};
use crate::plan::jinja::Purpose;
use crate::plan::scope::Scope;
use crate::yaml::{Entry, Node};

const YEAR: f64 = 365.0 * 86_400.0;

pub struct Limits {
    timeout: Key,
    concurrency: Key,
    /// Its `timeout` and `interval`.
    wait: Option<[Key; 2]>,
}

pub struct BatchOptions {
    batch: Key,
    max_failures: Key,
    pause: Key,
}

/// One that comes out null is as if it were not there.
struct Key(&'static str, Option<Expr>);

impl Key {
    /// An empty one is refused, lest a rollout take all its targets at once.
    fn parse(map: &Node, name: &'static str, names: &ParseContext) -> Self {
        let parse = |entry: &Entry| match entry.value.is_null() {
            true => {
                let error = invalid(format!("'{name}' is empty"), &entry.key);
                Expr::invalid(error.hint("give it a value, or leave it out"), &entry.key, names)
            }
            false => Expr::parse(&entry.value, names, Position::Text),
        };
        Self(name, map.as_map().and_then(|map| map.get(name)).map(parse))
    }

    fn read<T>(
        &self,
        scope: &Scope,
        read: impl Fn(&Value) -> Result<T, &'static str>,
    ) -> Result<Option<T>> {
        let Self(name, Some(expr)) = self else { return Ok(None) };
        let value = expr.evaluate(scope, Purpose::Acting)?;
        (!value.is_null()).then(|| read(&value)).transpose().map_err(|hint| {
            Error::new(kind::INVALID_PLAN, format!("'{name}' cannot be {}", shown(&value)))
                .at(&expr.span)
                .hint(hint)
        })
    }

    fn check<T>(
        &self,
        scope: &Scope,
        read: impl Fn(&Value) -> Result<T, &'static str>,
    ) -> Result<()> {
        match &self.1 {
            Some(expr) if expr.is_known(scope) => self.read(scope, read).map(drop),
            _ => Ok(()),
        }
    }
}

impl Limits {
    pub fn parse(step: &Node, names: &ParseContext) -> Self {
        let wait = step.as_map().and_then(|map| map.get("wait")).and_then(|entry| {
            let usage = |error: Error| error.hint("write `wait: {timeout: 60, interval: 2}`");
            let wait =
                names.take(names.mend(&entry.value, "'wait'", keys::WAITING).map_err(usage))?;
            Some(["timeout", "interval"].map(|name| Key::parse(&wait, name, names)))
        });
        let key = |name| Key::parse(step, name, names);
        Self { timeout: key("timeout"), concurrency: key("concurrency"), wait }
    }

    /// Looks at those whose values are known.
    pub fn check(&self, scope: &Scope) -> Result<()> {
        let own = [
            self.timeout.check(scope, positive_seconds),
            self.concurrency.check(scope, concurrency),
        ];
        let wait = self.wait.iter().flat_map(|[timeout, interval]| {
            [timeout.check(scope, seconds), interval.check(scope, positive_seconds)]
        });
        Errors::gather(own.into_iter().chain(wait)).map(drop)
    }

    pub fn timeout(&self, scope: &Scope) -> Result<Option<Duration>> {
        self.timeout.read(scope, positive_seconds)
    }

    pub fn concurrency(&self, scope: &Scope) -> Result<Option<usize>> {
        self.concurrency.read(scope, concurrency)
    }

    pub fn wait(&self, scope: &Scope) -> Result<Option<Wait>> {
        let Some([timeout, interval]) = &self.wait else { return Ok(None) };
        Ok(Some(Wait {
            timeout: timeout.read(scope, seconds)?.unwrap_or(Wait::USUAL.timeout),
            interval: interval.read(scope, positive_seconds)?.unwrap_or(Wait::USUAL.interval),
        }))
    }
}

impl BatchOptions {
    pub fn parse(rollout: &Node, names: &ParseContext) -> Self {
        let key = |name| Key::parse(rollout, name, names);
        Self { batch: key("batch"), max_failures: key("max_failures"), pause: key("pause") }
    }

    /// Looks at those whose values are known.
    pub fn check(&self, scope: &Scope) -> Result<()> {
        let all = [
            self.batch.check(scope, sizes),
            self.max_failures.check(scope, budget),
            self.pause.check(scope, pause),
        ];
        Errors::gather(all).map(drop)
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<BatchPolicy> {
        Ok(BatchPolicy {
            sizes: self.batch.read(scope, sizes)?.unwrap_or_default(),
            budget: self.max_failures.read(scope, budget)?.unwrap_or(CountOrPercent::NONE),
            pause: self.pause.read(scope, pause)?.unwrap_or_default(),
        })
    }
}

fn text(value: &Value) -> String {
    json_text(&value.to_json())
}

fn shown(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(text)).join(", ")),
        other => format!("'{}'", text(other)),
    }
}

fn seconds(value: &Value) -> Result<Duration, &'static str> {
    let number = text(value).parse().ok().filter(|number| (0.0..=YEAR).contains(number));
    number
        .map(|number: f64| Duration::from_secs_f64(number.abs()))
        .ok_or("give a number of seconds, with no unit")
}

fn positive_seconds(value: &Value) -> Result<Duration, &'static str> {
    seconds(value)
        .ok()
        .filter(|it| !it.is_zero())
        .ok_or("give a number of seconds above 0, with no unit")
}

fn concurrency(value: &Value) -> Result<usize, &'static str> {
    let number = text(value).parse::<u32>().ok().filter(|number| *number > 0);
    number.map(|number| number as usize).ok_or("give a whole number from 1")
}

fn sizes(value: &Value) -> Result<Vec<CountOrPercent>, &'static str> {
    match value {
        Value::Array(items) if items.is_empty() => Err("give at least one size, or leave it out"),
        Value::Array(items) => {
            items.iter().map(|item| CountOrPercent::parse_size(&text(item))).collect()
        }
        other => text(other).split(',').map(CountOrPercent::parse_size).collect(),
    }
}

fn budget(value: &Value) -> Result<CountOrPercent, &'static str> {
    CountOrPercent::parse_budget(&text(value))
}

fn pause(value: &Value) -> Result<Pause, &'static str> {
    match seconds(value) {
        Ok(length) => Ok(if length.is_zero() { Pause::None } else { Pause::For(length) }),
        Err(_) if text(value) == "confirm" => Ok(Pause::Confirm),
        Err(_) => Err("give a number of seconds, or `confirm`"),
    }
}
