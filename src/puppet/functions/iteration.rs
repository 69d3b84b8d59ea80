//! The functions that go through the items of a collection, mostly calling a lambda for each.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};

use super::Effect::Pure;
use super::{BuiltIn, evaluated, objects, to_hash};
use crate::model::Result;
use crate::puppet::eval::{Closure, Flow, FunctionCall, Stop};
use crate::puppet::eval_error;
use crate::puppet::types::Shape;
use crate::puppet::value::{Map, Value};

pub const FUNCTIONS: &[BuiltIn] = &[
    evaluated("all(items) |$item| {}", Pure, |call| Box::pin(iterate(call, all))),
    evaluated("any(items) |$item| {}", Pure, |call| Box::pin(iterate(call, any))),
    evaluated("each(items) |$item| {}", Pure, |call| Box::pin(iterate(call, each))),
    evaluated("filter(items) |$item| {}", Pure, |call| Box::pin(iterate(call, filter))),
    evaluated("filter_set(results) |$result| {}", Pure, |call| Box::pin(iterate(call, filter_set))),
    evaluated("group_by(items) |$item| {}", Pure, |call| Box::pin(iterate(call, group_by))),
    evaluated("index(items, value), or index(items) |$item| {}", Pure, |call| {
        Box::pin(iterate(call, index))
    }),
    evaluated("map(items) |$item| {}", Pure, |call| Box::pin(iterate(call, map))),
    evaluated("partition(items) |$item| {}", Pure, |call| Box::pin(iterate(call, partition))),
    evaluated("reduce(items, [start]) |$so_far, $item| {}", Pure, |call| {
        Box::pin(iterate(call, reduce))
    }),
    evaluated("reverse_each(items) [|$item| {}]", Pure, |call| {
        Box::pin(iterate(call, reverse_each))
    }),
    evaluated("slice(items, size) [|$slice| {}]", Pure, |call| Box::pin(iterate(call, slice))),
    evaluated("sort(array) [|$a, $b| {}]", Pure, |call| Box::pin(iterate(call, sort))),
    evaluated("step(items, size) [|$item| {}]", Pure, |call| Box::pin(iterate(call, step))),
    evaluated("unique(items) [|$item| {}]", Pure, |call| Box::pin(iterate(call, unique))),
];

/// Returns the items that a loop over the value goes through. A hash yields its entries as pairs,
/// and an integer the numbers below it.
pub fn items(value: &Value) -> Result<Vec<Value>> {
    let numbers = |first: i64, last: i64| {
        Value::check_count(usize::try_from(last.saturating_sub(first)).unwrap_or(0))?;
        Ok((first..=last).map(Value::Integer).collect())
    };
    match &value.clone().known()? {
        Value::Array(items) => Ok(items.to_vec()),
        Value::Hash(entries) => {
            entries.require_keys()?;
            Ok(entries.iter().map(Value::pair).collect())
        }
        Value::String(text) => {
            Value::check_count(text.len())?;
            Ok(text.chars().map(Value::from).collect())
        }
        Value::Binary(bytes) => {
            Value::check_count(bytes.len())?;
            Ok(bytes.iter().map(|byte| i64::from(*byte).into()).collect())
        }
        Value::Integer(count @ 0..) => numbers(0, *count - 1),
        Value::Type(data_type) if let Shape::Integer(range) = data_type.shape() => {
            numbers(*range.start(), *range.end())
        }
        Value::Type(data_type) if let Shape::Enum { words, .. } = data_type.shape() => {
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

/// A call whose first argument has been split into items.
struct Iteration<'a> {
    call: &'a FunctionCall<'a>,
    collection: &'a Value,
    items: Cow<'a, [Value]>,
    /// The arguments after the collection.
    rest: &'a [Value],
}

/// Splits the call's first argument into items, and runs `body` on them.
async fn iterate(call: FunctionCall<'_>, body: impl AsyncFnOnce(Iteration<'_>) -> Flow) -> Flow {
    let Some((collection, rest)) = call.arguments.split_first() else {
        return Err(call.misuse().into());
    };
    if call.lambda.is_none()
        && let Some(unknown) = Value::unknown_among(&call.arguments)
    {
        return Ok(unknown);
    }
    let items = match collection {
        Value::Array(items) => Cow::Borrowed(&items[..]),
        other => Cow::Owned(items(other)?),
    };
    body(Iteration { call: &call, collection, items, rest }).await
}

impl Iteration<'_> {
    fn misuse<T>(&self) -> Flow<T> {
        Err(self.call.misuse().into())
    }

    /// Returns the lambda of a function that takes no other argument, and that passes it either
    /// an item or a key and a value.
    fn item_lambda(&self) -> Flow<&Closure> {
        match (self.rest, &self.call.lambda) {
            ([], Some(lambda)) if lambda.takes(1) || lambda.takes(2) => Ok(lambda),
            _ => self.misuse(),
        }
    }

    /// Returns the key and the value of a hash's entry, or the position and the item otherwise.
    fn key_and_value(&self, position: usize, item: &Value) -> (Value, Value) {
        match (self.collection, item) {
            (Value::Hash(_), Value::Array(pair)) => (pair[0].clone(), pair[1].clone()),
            _ => (position.into(), item.clone()),
        }
    }

    fn lambda_arguments(&self, lambda: &Closure, position: usize, item: &Value) -> Vec<Value> {
        if lambda.takes(2) {
            let (key, value) = self.key_and_value(position, item);
            vec![key, value]
        } else {
            vec![item.clone()]
        }
    }

    /// Runs the lambda once. Returns `None` if it called `break()`.
    async fn run(&self, lambda: &Closure, arguments: Vec<Value>) -> Flow<Option<Value>> {
        match lambda.run(self.call.evaluator, arguments).await {
            Err(Stop::Break) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Returns the lambda's answer for each item up to any `break()`, passed through `convert`.
    async fn answers(&self, convert: fn(Value) -> Result<Value>) -> Flow<Vec<Value>> {
        let lambda = self.item_lambda()?;
        let mut answers = Vec::new();
        let mut size = 0;
        for (position, item) in self.items.iter().enumerate() {
            let arguments = self.lambda_arguments(lambda, position, item);
            let Some(answer) = self.run(lambda, arguments).await? else { break };
            let answer = convert(answer)?;
            size += answer.extent().size;
            Value::check_size(size)?;
            answers.push(answer);
        }
        Ok(answers)
    }

    /// Returns the items for which the lambda is true, and those for which it is false.
    async fn split_by_lambda(&self) -> Flow<(Vec<Value>, Vec<Value>)> {
        let answers = self.answers(|answer| Ok(answer.known()?.is_true().into())).await?;
        let mut accepted = Vec::new();
        let mut rejected = Vec::new();
        for (item, answer) in self.items.iter().zip(answers) {
            let side = if answer.is_true() { &mut accepted } else { &mut rejected };
            side.push(item.clone());
        }
        Ok((accepted, rejected))
    }

    /// Returns whether the lambda's truth is `wanted` for some item. It stops at the first.
    async fn has_answer(&self, wanted: bool) -> Flow<bool> {
        let lambda = self.item_lambda()?;
        for (position, item) in self.items.iter().enumerate() {
            let arguments = self.lambda_arguments(lambda, position, item);
            let Some(answer) = self.run(lambda, arguments).await? else { break };
            if answer.known()?.is_true() == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs the lambda on each of `chosen`. Without a lambda, it returns them as an array.
    async fn visit(&self, chosen: impl Iterator<Item = &Value>) -> Flow {
        let Some(lambda) = &self.call.lambda else { return Ok(chosen.cloned().collect()) };
        for item in chosen {
            if self.run(lambda, vec![item.clone()]).await?.is_none() {
                break;
            }
        }
        Ok(Value::Undef)
    }
}

async fn all(iteration: Iteration<'_>) -> Flow {
    Ok((!iteration.has_answer(false).await?).into())
}

async fn any(iteration: Iteration<'_>) -> Flow {
    Ok(iteration.has_answer(true).await?.into())
}

async fn each(iteration: Iteration<'_>) -> Flow {
    let lambda = iteration.item_lambda()?;
    for (position, item) in iteration.items.iter().enumerate() {
        let arguments = iteration.lambda_arguments(lambda, position, item);
        if iteration.run(lambda, arguments).await?.is_none() {
            break;
        }
    }
    Ok(iteration.collection.clone())
}

async fn filter(iteration: Iteration<'_>) -> Flow {
    let (accepted, _) = iteration.split_by_lambda().await?;
    Ok(collect_like(iteration.collection, accepted))
}

async fn filter_set(iteration: Iteration<'_>) -> Flow {
    let (accepted, _) = iteration.split_by_lambda().await?;
    let set = objects::result_set(&accepted);
    Ok(set.ok_or_else(|| eval_error("filter_set is for a set of results", "use filter"))?)
}

async fn group_by(iteration: Iteration<'_>) -> Flow {
    let keys = iteration.answers(|key| key.require_whole().map(|()| key)).await?;
    let mut groups = IndexMap::<Value, Vec<Value>>::new();
    for (key, item) in keys.into_iter().zip(iteration.items.into_owned()) {
        groups.entry(key).or_default().push(item);
    }
    Ok(Value::hash(groups.into_iter().map(|(key, group)| (key, group.into()))))
}

async fn index(iteration: Iteration<'_>) -> Flow {
    if let ([wanted], None) = (iteration.rest, &iteration.call.lambda) {
        return Ok(index_of(iteration.collection, wanted)?);
    }
    let lambda = iteration.item_lambda()?;
    for (position, item) in iteration.items.iter().enumerate() {
        // Unlike the other functions, this one gives a lone parameter a hash's value, not a pair.
        let (key, value) = iteration.key_and_value(position, item);
        let arguments = if lambda.takes(2) { vec![key.clone(), value] } else { vec![value] };
        let Some(answer) = iteration.run(lambda, arguments).await? else { break };
        if answer.known()?.is_true() {
            return Ok(key);
        }
    }
    Ok(Value::Undef)
}

fn index_of(collection: &Value, wanted: &Value) -> Result<Value> {
    Ok(match (collection, wanted) {
        (Value::String(text), Value::String(part)) => {
            text.find(&**part).map(|at| text[..at].chars().count()).into()
        }
        (Value::String(text), Value::Regexp(regexp)) => {
            let found = regexp.all(text)?.next().transpose()?.and_then(|groups| groups.get(0));
            found.map(|found| text[..found.start()].chars().count()).into()
        }
        (Value::Hash(entries), _) => {
            entries.iter().find(|(_, item)| item.is_same(wanted)).map(|(key, _)| key.clone()).into()
        }
        (Value::Array(items), _) => items.position_of(wanted, Value::is_same).into(),
        _ => items(collection)?.iter().position(|item| item.is_same(wanted)).into(),
    })
}

async fn map(iteration: Iteration<'_>) -> Flow {
    Ok(iteration.answers(Ok).await?.into())
}

async fn partition(iteration: Iteration<'_>) -> Flow {
    let (accepted, rejected) = iteration.split_by_lambda().await?;
    Ok([accepted, rejected].into_iter().collect())
}

async fn reduce(iteration: Iteration<'_>) -> Flow {
    let (start @ ([] | [_]), Some(lambda)) = (iteration.rest, &iteration.call.lambda) else {
        return iteration.misuse();
    };
    lambda
        .reduce(iteration.call.evaluator, start.iter().cloned().chain(iteration.items.into_owned()))
        .await
}

async fn reverse_each(iteration: Iteration<'_>) -> Flow {
    let [] = iteration.rest else { return iteration.misuse() };
    iteration.visit(iteration.items.iter().rev()).await
}

async fn step(iteration: Iteration<'_>) -> Flow {
    let [Value::Integer(size @ 1..)] = iteration.rest else { return iteration.misuse() };
    iteration.visit(iteration.items.iter().step_by(*size as usize)).await
}

async fn slice(iteration: Iteration<'_>) -> Flow {
    let [Value::Integer(size @ 1..)] = iteration.rest else { return iteration.misuse() };
    let size = *size as usize;
    let slices = iteration.items.chunks(size).map(<[Value]>::to_vec);
    let Some(lambda) = &iteration.call.lambda else { return Ok(slices.collect()) };
    if ![1, size].contains(&lambda.arity()) {
        return iteration.misuse();
    }
    for mut slice in slices {
        // A slice is spread over the parameters, if there are several.
        let arguments = if lambda.arity() > 1 {
            slice.resize(size, Value::Undef);
            slice
        } else {
            vec![slice.into()]
        };
        if iteration.run(lambda, arguments).await?.is_none() {
            break;
        }
    }
    Ok(iteration.collection.clone())
}

async fn sort(iteration: Iteration<'_>) -> Flow {
    match (iteration.collection, iteration.rest) {
        (Value::Array(_), []) => {
            Ok(sorted(iteration.call, iteration.items.into_owned()).await?.into())
        }
        (Value::String(_), []) => {
            Ok(concatenate(&sorted(iteration.call, iteration.items.into_owned()).await?))
        }
        _ => iteration.misuse(),
    }
}

/// Sorts by the call's lambda, or in the natural order if it has none. This is a merge sort of our
/// own, since a comparison may wait, fail or contradict itself.
pub async fn sorted(call: &FunctionCall<'_>, mut items: Vec<Value>) -> Flow<Vec<Value>> {
    if items.len() < 2 {
        return Ok(items);
    }
    let second_half = items.split_off(items.len() / 2);
    let mut first = Box::pin(sorted(call, items)).await?.into_iter().peekable();
    let mut second = Box::pin(sorted(call, second_half)).await?.into_iter().peekable();
    let mut merged = Vec::new();
    while let (Some(a), Some(b)) = (first.peek(), second.peek()) {
        let order = match &call.lambda {
            Some(lambda) => {
                let answer = lambda.run(call.evaluator, vec![a.clone(), b.clone()]).await?;
                answer.known()?.order(&Value::Integer(0))
            }
            None => a.order(b),
        };
        let order = order.ok_or_else(|| {
            eval_error(
                format!("{} and {} have no order", a.describe(), b.describe()),
                "sort with a lambda that gives -1, 0 or 1, as compare() does",
            )
        })?;
        merged.extend(if order == Ordering::Greater { second.next() } else { first.next() });
    }
    Ok(merged.into_iter().chain(first).chain(second).collect())
}

/// Keeps the first of the items that are alike. For a hash, the keys whose values are alike become
/// one key, which is an array, and their distinct values become its value.
async fn unique(iteration: Iteration<'_>) -> Flow {
    let [] = iteration.rest else { return iteration.misuse() };
    let Iteration { call, collection, items, .. } = iteration;
    let entries = match collection {
        Value::Hash(entries) => Vec::from_iter((**entries).clone()),
        _ => items.iter().map(|item| (item.clone(), item.clone())).collect(),
    };
    let mut groups = IndexMap::<Value, Map>::new();
    for (key, item) in entries {
        let identity = match &call.lambda {
            Some(lambda) => lambda.run(call.evaluator, vec![item.clone()]).await?,
            None => item.clone(),
        };
        identity.require_whole()?;
        groups.entry(identity).or_default().insert(key, item);
    }
    if let Value::Hash(_) = collection {
        return Ok(Value::hash(groups.into_values().map(|group| {
            let keys: Value = group.keys().cloned().collect();
            (keys, IndexSet::<Value>::from_iter(group.into_values()).into_iter().collect())
        })));
    }
    let kept = Vec::from_iter(groups.into_values().filter_map(|group| group.into_keys().next()));
    Ok(if collection.as_str().is_some() { concatenate(&kept) } else { kept.into() })
}

/// Collects some items of `collection` into a hash if that is one, and into an array otherwise.
fn collect_like(collection: &Value, items: Vec<Value>) -> Value {
    let items = Value::from(items);
    match collection {
        Value::Hash(_) => to_hash(&items).unwrap_or_default().into(),
        _ => items,
    }
}

fn concatenate(characters: &[Value]) -> Value {
    String::from_iter(characters.iter().map(Value::to_string)).into()
}
