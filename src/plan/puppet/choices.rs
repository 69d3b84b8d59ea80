//! The functions that make a choice which a resume must make again. Were it to pick other
//! canaries, some targets would get an action twice.

use std::collections::HashSet;

use sha2::{Digest, Sha256};

use super::fiber::Fiber;
use super::functions::{PlanFunction, immediate};
use super::inventory::target_names;
use crate::model::{Json, Result};
use crate::puppet::{Effect, FunctionCall, Value};

pub const FUNCTIONS: &[PlanFunction] = &[
    immediate("shuffle(array or text)", Effect::UsesWorkstation, shuffle),
    immediate("volley::selected_targets(targets)", Effect::ReadsInventory, selected_targets),
];

/// Puts items or characters in a random order. The journal gets only the seed, since the items may
/// be secret.
fn shuffle(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let items = match call.known_arguments()? {
        [Value::Array(items)] => items.to_vec(),
        [Value::String(text)] => text.chars().map(Value::from).collect(),
        _ => return Err(call.misuse()),
    };
    // A test must have the same outcome every time.
    if fiber.run.runner.stubs().is_some() {
        return Ok(call.arguments[0].clone());
    }
    let seed = fiber.observe(call.function.name, || Ok(rand::random::<u64>().into()))?;
    let mut numbered = Vec::from_iter(items.into_iter().enumerate());
    // Unlike a library's generator, a digest gives the same order in every release of Volley.
    numbered.sort_by_cached_key(|(index, _)| Sha256::digest(format!("{seed} {index}")).to_vec());
    let shuffled = numbered.into_iter().map(|(_, item)| item);
    Ok(match call.arguments[..] {
        [Value::String(_)] => String::from_iter(shuffled.map(|it| it.to_string())).into(),
        _ => shuffled.collect(),
    })
}

/// Returns the targets that an action would have had in the run's first attempt. Unlike
/// `get_targets`, this respects `--limit` and `--exclude`.
fn selected_targets(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let [spec] = call.known_arguments()? else { return Err(call.misuse()) };
    let names = target_names(spec)?;
    let all = fiber.run.runner.inventory.look_up(&names)?.into_iter().enumerate();
    let left_out = fiber.observe("selected_targets", || {
        let selected = fiber.run.select_targets(&names, &fiber.context)?;
        let selected = HashSet::<&str>::from_iter(selected.iter().map(|it| it.name.as_str()));
        let left_out = all.clone().filter(|(_, target)| !selected.contains(target.name.as_str()));
        Ok(left_out.map(|(index, _)| index).collect())
    })?;
    let left_out = left_out.as_array().into_iter().flatten().filter_map(Json::as_u64);
    let left_out = HashSet::<u64>::from_iter(left_out);
    let selected = all.filter(|(index, _)| !left_out.contains(&(*index as u64)));
    Ok(selected.map(|(_, target)| Value::Target(target)).collect())
}
