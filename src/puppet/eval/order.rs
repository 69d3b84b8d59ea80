//! The functions that compare items with one another, perhaps through a lambda.

use std::cmp::Ordering;

use indexmap::{IndexMap, IndexSet};

use super::{Closure, Evaluator, Flow, FunctionCall};
use crate::puppet::eval_error;
use crate::puppet::value::{Map, Value};

impl Evaluator<'_> {
    /// `min` or `max` with a lambda.
    pub(super) async fn extreme(self, call: FunctionCall<'_>) -> Flow {
        let all = if let [Value::Array(all)] = &call.arguments[..] { all } else { &call.arguments };
        let sorted = self.sort(all.to_vec(), call.block.as_ref()).await?;
        let found = if call.usage.name() == "min" { sorted.first() } else { sorted.last() };
        Ok(found.cloned().ok_or_else(|| call.misuse())?)
    }

    /// By merging, since a comparison may wait, fail or contradict itself.
    pub(super) async fn sort(
        self,
        mut all: Vec<Value>,
        block: Option<&Closure>,
    ) -> Flow<Vec<Value>> {
        if all.len() < 2 {
            return Ok(all);
        }
        let second = all.split_off(all.len() / 2);
        let mut first = Box::pin(self.sort(all, block)).await?.into_iter().peekable();
        let (mut second, mut sorted) =
            (Box::pin(self.sort(second, block)).await?.into_iter().peekable(), Vec::new());
        while let (Some(a), Some(b)) = (first.peek(), second.peek()) {
            let order = match block {
                Some(block) => block
                    .run(self, vec![a.clone(), b.clone()])
                    .await?
                    .known()?
                    .order(&Value::Integer(0)),
                None => a.order(b),
            };
            let unordered = || {
                eval_error(
                    format!("{} and {} have no order", a.describe(), b.describe()),
                    "sort with a lambda that gives -1, 0 or 1, as compare() does",
                )
            };
            sorted.extend(if order.ok_or_else(unordered)? == Ordering::Greater {
                second.next()
            } else {
                first.next()
            });
        }
        Ok(sorted.into_iter().chain(first).chain(second).collect())
    }

    /// Of a hash: the keys that share a value, with that value.
    pub(super) async fn unique(
        self,
        whole: &Value,
        all: Vec<Value>,
        block: Option<&Closure>,
    ) -> Flow<Vec<Value>> {
        let mut groups = IndexMap::<Value, Map>::new();
        let entries = match whole {
            Value::Hash(entries) => Vec::from_iter((**entries).clone()),
            _ => all.into_iter().map(|item| (item.clone(), item)).collect(),
        };
        for (key, item) in entries {
            let likeness = match block {
                Some(block) => block.run(self, vec![item.clone()]).await?,
                None => item.clone(),
            };
            likeness.require_whole()?;
            groups.entry(likeness).or_default().insert(key, item);
        }
        let kept = groups.into_values().map(|group| match whole {
            Value::Hash(_) => vec![
                group.keys().cloned().collect(),
                IndexSet::<Value>::from_iter(group.into_values()).into_iter().collect(),
            ]
            .into(),
            _ => group.into_keys().next().unwrap_or_default(),
        });
        Ok(kept.collect())
    }
}
