//! Makes every way of comparing values agree with `==`, for which a secret counts as its content and
//! a target as its name. To minijinja they are objects, which equal no text.
//!
//! The operator `in` cannot be replaced, so `operands` puts a guard filter after its right operand.
//! The filter wraps that operand in an object whose `get_value` does the search, since minijinja
//! answers `x in map` by calling that method.

use std::sync::Arc;

use minijinja::value::{Object, ValueKind};
use minijinja::{Environment, Error, State, Value as Jinja, tests};

use super::convert::{as_rich_value, to_jinja};
use super::shared_collection;
use crate::model::Value;

/// The guard filter for an operand of a comparison, which unwraps a secret or a target.
pub const COMPARISON_GUARD: &str = "_volley_comparable";
/// The guard filter for the right operand of `in`.
pub const SEARCH_GUARD: &str = "_volley_searched";

type Comparison = fn(&Jinja, &Jinja) -> bool;

/// The tests that compare, by each of minijinja's names for them.
const TESTS: [(&[&str], Comparison); 6] = [
    (&["eq", "equalto", "=="], Jinja::eq),
    (&["ne", "!="], Jinja::ne),
    (&["lt", "lessthan", "<"], Jinja::lt),
    (&["le", "<="], Jinja::le),
    (&["gt", "greaterthan", ">"], Jinja::gt),
    (&["ge", ">="], Jinja::ge),
];

/// A text, a list or a map that `in` searches.
#[derive(Debug)]
struct Searched(Jinja);

pub fn install(environment: &mut Environment<'static>) {
    environment.add_filter(COMPARISON_GUARD, as_comparable);
    environment.add_filter(SEARCH_GUARD, searchable);
    environment.add_test("in", |state: &State, value: &Jinja, items: &Jinja| {
        tests::is_in(state, value, &searchable(state, items)?)
    });
    for (names, holds) in TESTS {
        for name in names {
            environment.add_test(*name, move |left: &Jinja, right: &Jinja| {
                holds(&as_comparable(left), &as_comparable(right))
            });
        }
    }
}

/// Returns what a comparison should see: a secret's content, or a target's name.
pub fn as_comparable(value: &Jinja) -> Jinja {
    match as_rich_value(value) {
        Some(Value::Sensitive(inner)) => to_jinja(inner),
        Some(Value::Target(target)) => target.name.as_str().into(),
        _ => value.clone(),
    }
}

/// Returns what `in` is to search in place of this value.
fn searchable(state: &State, value: &Jinja) -> Result<Jinja, Error> {
    let value = as_comparable(value);
    if let Some(index) = shared_collection::index(&value) {
        return Ok(index);
    }
    match value.kind() {
        ValueKind::Map => {}
        ValueKind::String | ValueKind::Seq | ValueKind::Iterable => {
            state.consume_fuel(value.len().unwrap_or(0) as u64 / 2)?;
        }
        // minijinja says what is wrong with any other.
        _ => return Ok(value),
    }
    Ok(Jinja::from_object(Searched(value)))
}

impl Object for Searched {
    fn get_value(self: &Arc<Self>, wanted: &Jinja) -> Option<Jinja> {
        let wanted = as_comparable(wanted);
        let is_found = match self.0.kind() {
            ValueKind::String => self.0.as_str()?.contains(&wanted.to_string()),
            ValueKind::Map => self.0.as_object()?.get_value(&wanted).is_some(),
            _ => self.0.try_iter().ok()?.any(|item| as_comparable(&item) == wanted),
        };
        is_found.then_some(true.into())
    }
}
