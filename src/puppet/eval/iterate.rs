//! The functions that call a lambda for each item of something.

use std::collections::BTreeSet;

use indexmap::IndexMap;

use super::{Closure, Evaluator, Flow, FunctionCall, Stop};
use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::functions::{self, Usage, usages};
use crate::puppet::types::Shape;
use crate::puppet::value::Value;

pub const USAGES: &[Usage] = usages![
    "all(items) |$item| {}",
    "any(items) |$item| {}",
    "each(items) |$item| {}",
    "filter(items) |$item| {}",
    "filter_set(results) |$result| {}",
    "group_by(items) |$item| {}",
    "index(items, value), or index(items) |$item| {}",
    "map(items) |$item| {}",
    "partition(items) |$item| {}",
    "reduce(items, [start]) |$so_far, $item| {}",
    "reverse_each(items) [|$item| {}]",
    "slice(items, size) [|$slice| {}]",
    "sort(array) [|$a, $b| {}]",
    "step(items, size) [|$item| {}]",
    "unique(items) [|$item| {}]",
];

/// A hash gives its entries as pairs, and a number those below it.
pub fn items(value: &Value) -> Result<Vec<Value>> {
    let numbers = |first: i64, last: i64| {
        Value::check_count(usize::try_from(last.saturating_sub(first)).unwrap_or(0))?;
        Ok((first..=last).map(Value::Integer).collect())
    };
    match &value.clone().known()? {
        Value::Array(items) => Ok(items.to_vec()),
        Value::Hash(entries) => {
            entries.require_keys().map(|()| entries.iter().map(Value::pair).collect())
        }
        Value::String(text) => {
            Value::check_count(text.len()).map(|()| text.chars().map(Value::from).collect())
        }
        Value::Binary(bytes) => Value::check_count(bytes.len())
            .map(|()| bytes.iter().map(|it| i64::from(*it).into()).collect()),
        Value::Integer(count @ 0..) => numbers(0, *count - 1),
        Value::Type(kind) if let Shape::Integer(range) = kind.shape() => {
            numbers(*range.start(), *range.end())
        }
        Value::Type(kind) if let Shape::Enum { words, .. } = kind.shape() => {
            Ok(BTreeSet::from_iter(words).into_iter().cloned().map(Value::String).collect())
        }
        other => other.results().ok_or_else(|| {
            eval_error(
                format!("{} has no items", other.describe()),
                "give an array, a hash or a set of results",
            )
        }),
    }
}

/// The kind of collection that `whole` is, from some of its items.
fn like(whole: &Value, items: Vec<Value>) -> Value {
    let items = Value::from(items);
    match whole {
        Value::Hash(_) => functions::to_hash(&items).unwrap_or_default().into(),
        _ => items,
    }
}

impl Evaluator<'_> {
    pub(super) async fn iterate(self, call: FunctionCall<'_>) -> Flow {
        let Some((whole, rest)) = call.arguments.split_first() else {
            return Err(call.misuse().into());
        };
        if call.block.is_none()
            && let Some(unknown) = Value::unknown_among(&call.arguments)
        {
            return Ok(unknown);
        }
        let (name, mut all) = (call.usage.name(), items(whole)?);
        let rejoin = |items: Vec<Value>| match whole {
            Value::String(_) => String::from_iter(items.iter().map(Value::to_string)).into(),
            _ => Value::from(items),
        };
        match (name, rest, &call.block) {
            ("reverse_each", [], _) => all.reverse(),
            ("step", [Value::Integer(size @ 1..)], _) => {
                all = all.into_iter().step_by(*size as usize).collect()
            }
            ("slice", [Value::Integer(size @ 1..)], block)
                if block.as_ref().is_none_or(|it| [1, *size as usize].contains(&it.arity())) =>
            {
                all = all.chunks(*size as usize).map(|it| it.to_vec().into()).collect()
            }
            ("reduce", [] | [_], Some(block)) => {
                return block.reduce(self, rest.iter().cloned().chain(all)).await;
            }
            ("sort", [], block) if matches!(whole, Value::Array(_) | Value::String(_)) => {
                return self.sort(all, block.as_ref()).await.map(rejoin);
            }
            ("unique", [], block) => {
                return self.unique(whole, all, block.as_ref()).await.map(|kept| {
                    if whole.as_str().is_some() { rejoin(kept) } else { like(whole, kept) }
                });
            }
            ("index", [wanted], None) => return Ok(position(whole, wanted)?),
            (
                "index" | "all" | "any" | "each" | "filter" | "filter_set" | "group_by" | "map"
                | "partition",
                [],
                Some(block),
            ) if block.takes(1) || block.takes(2) => {
                return self.visit(name, whole, all, block).await;
            }
            _ => return Err(call.misuse().into()),
        }
        let Some(block) = &call.block else { return Ok(all.into()) };
        for item in all {
            // A slice is spread over the parameters, if there are several.
            let spread =
                (name == "slice" && block.arity() > 1).then(|| items(&item)).transpose()?;
            let padded = spread.map(|it| {
                it.into_iter().chain(std::iter::repeat(Value::Undef)).take(block.arity()).collect()
            });
            if self.turn(block, padded.unwrap_or(vec![item])).await?.is_none() {
                break;
            }
        }
        Ok(if name == "slice" { whole.clone() } else { Value::Undef })
    }

    /// Gives `None` after `break()`.
    async fn turn(self, block: &Closure, arguments: Vec<Value>) -> Flow<Option<Value>> {
        match block.run(self, arguments).await {
            Err(Stop::Break) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    async fn visit(self, name: &str, whole: &Value, all: Vec<Value>, block: &Closure) -> Flow {
        let (mut answers, mut size) = (Vec::new(), 0);
        for (index, item) in all.iter().enumerate() {
            let (key, value) = match (whole, item) {
                (Value::Hash(_), Value::Array(pair)) => (pair[0].clone(), pair[1].clone()),
                _ => (index.into(), item.clone()),
            };
            let alone = if name == "index" { value.clone() } else { item.clone() };
            let Some(answer) = self
                .turn(block, if block.takes(2) { vec![key.clone(), value] } else { vec![alone] })
                .await?
            else {
                break;
            };
            match name {
                "each" => continue,
                "map" => {}
                "index" if answer.clone().known()?.is_true() => return Ok(key),
                "any" | "all" if answer.clone().known()?.is_true() == (name == "any") => {
                    return Ok((name == "any").into());
                }
                "group_by" => answer.require_whole()?,
                _ => drop(answer.clone().known()?),
            }
            let answer =
                if ["map", "group_by"].contains(&name) { answer } else { answer.is_true().into() };
            size += answer.extent().1;
            Value::check_size(size)?;
            answers.push(answer);
        }
        let chosen = |wanted: bool| {
            Vec::from_iter(
                all.iter()
                    .zip(&answers)
                    .filter(|(_, it)| it.is_true() == wanted)
                    .map(|(item, _)| item.clone()),
            )
        };
        Ok(match name {
            "each" => whole.clone(),
            "map" => answers.into(),
            "any" | "all" => (name == "all").into(),
            "filter" => like(whole, chosen(true)),
            "filter_set" => functions::result_set(&chosen(true))
                .ok_or_else(|| eval_error("filter_set is for a set of results", "use filter"))?,
            "partition" => [chosen(true), chosen(false)].into_iter().collect(),
            "group_by" => {
                let mut groups = IndexMap::<Value, Vec<Value>>::new();
                answers
                    .into_iter()
                    .zip(all)
                    .for_each(|(key, item)| groups.entry(key).or_default().push(item));
                Value::hash(groups.into_iter().map(|(key, group)| (key, group.into())))
            }
            _ => Value::Undef,
        })
    }
}

fn position(whole: &Value, wanted: &Value) -> Result<Value> {
    Ok(match (whole, wanted) {
        (Value::String(text), Value::String(part)) => {
            text.find(&**part).map(|at| text[..at].chars().count()).into()
        }
        (Value::String(text), Value::Regexp(regexp)) => regexp
            .all(text)?
            .next()
            .transpose()?
            .and_then(|it| it.get(0))
            .map(|it| text[..it.start()].chars().count())
            .into(),
        (Value::Hash(entries), _) => {
            entries.iter().find(|(_, item)| item.is_same(wanted)).map(|(key, _)| key.clone()).into()
        }
        _ => items(whole)?.iter().position(|item| item.is_same(wanted)).into(),
    })
}
