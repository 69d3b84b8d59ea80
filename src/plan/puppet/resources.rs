//! The functions with which a plan keeps its own records of the resources on targets.
//!
//! The records are only in memory, and need no Puppet. A resume makes them again as it replays the
//! plan.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;

use super::fiber::Fiber;
use super::functions::{PlanFunction, immediate};
use crate::model::{JsonMap, Result, Target};
use crate::puppet::Effect::{ChangesInventory, ReadsInventory};
use crate::puppet::{FunctionCall, ResourceInstance, ResourceState, Type, Value, eval_error, new};

pub const FUNCTIONS: &[PlanFunction] = &[
    immediate("resource(target, type, title)", ReadsInventory, resource),
    immediate("resources(target)", ReadsInventory, resources),
    immediate("set_resources(target, resources)", ChangesInventory, set_resources),
    immediate("add_event(resource, event)", ChangesInventory, |_, call| {
        edit_resource(call, |state, event| state.events.push(event.into()))
    }),
    immediate("overwrite_desired_state(resource, state)", ChangesInventory, |_, call| {
        edit_resource(call, |state, desired| state.desired = desired)
    }),
    immediate("overwrite_state(resource, state)", ChangesInventory, |_, call| {
        edit_resource(call, |state, observed| state.observed = observed)
    }),
    immediate("set_desired_state(resource, state)", ChangesInventory, |_, call| {
        edit_resource(call, |state, desired| state.desired.extend(desired))
    }),
    immediate("set_state(resource, state)", ChangesInventory, |_, call| {
        edit_resource(call, |state, observed| state.observed.extend(observed))
    }),
];

/// Each target's records, by the target's name and then by the resource's reference.
#[derive(Default)]
pub struct TargetResources(RefCell<HashMap<String, IndexMap<String, Arc<ResourceInstance>>>>);

impl TargetResources {
    pub fn clear(&self) {
        self.0.borrow_mut().clear();
    }

    /// Returns a hash of the target's records.
    pub fn all(&self, target: &Target) -> Value {
        let by_target = self.0.borrow();
        let records = by_target.get(&target.name).into_iter().flatten();
        Value::hash(records.map(|(key, it)| (key.as_str(), Value::ResourceInstance(it.clone()))))
    }

    /// Returns one record, or undef.
    pub fn find(&self, target: &Target, resource_type: &str, title: &str) -> Value {
        let reference = ResourceInstance::reference_of(resource_type, title);
        let by_target = self.0.borrow();
        by_target
            .get(&target.name)
            .and_then(|it| it.get(&reference))
            .cloned()
            .map(Value::ResourceInstance)
            .into()
    }

    /// Adds a record, and returns the one that the target now has. If it had one already, that takes
    /// the new states, and gains the new events.
    fn set(&self, new: &Arc<ResourceInstance>) -> Value {
        let mut by_target = self.0.borrow_mut();
        let records = by_target.entry(new.target.name.clone()).or_default();
        let record = records.entry(new.reference()).or_insert_with(|| new.clone());
        if !Arc::ptr_eq(record, new) {
            let ResourceState { observed, desired, events } = new.state().clone();
            let mut state = record.state();
            state.observed = observed;
            state.desired = desired;
            state.events.extend(events);
        }
        Value::ResourceInstance(record.clone())
    }
}

fn resource(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let [Value::Target(target), Value::String(resource_type), Value::String(title)] =
        call.known_arguments()?
    else {
        return Err(call.misuse());
    };
    Ok(fiber.run.runner.shared.resources.find(target, resource_type, title))
}

fn resources(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let [Value::Target(target)] = call.known_arguments()? else { return Err(call.misuse()) };
    Ok(fiber.run.runner.shared.resources.all(target))
}

fn set_resources(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let [Value::Target(target), given] = call.known_arguments()? else { return Err(call.misuse()) };
    let mut records = Vec::new();
    for given in Value::flatten(std::slice::from_ref(given)) {
        let Value::ResourceInstance(record) = from_hash(target, given)? else {
            return Err(call.misuse());
        };
        if record.target.name != target.name {
            let msg = format!(
                "{} is a resource of {}, not of {}",
                record.reference(),
                record.target.name,
                target.name
            );
            return Err(eval_error(msg, "give it to its own target, or make another for this one"));
        }
        records.push(record);
    }
    Ok(records.iter().map(|record| fiber.run.runner.shared.resources.set(record)).collect())
}

/// Makes a record of a hash, which may be one from `get_resources` or from a report. Any other value
/// is returned as it is.
fn from_hash(target: &Arc<Target>, given: Value) -> Result<Value> {
    let Value::Hash(fields) = &given else { return Ok(given) };
    let field = |keys: &[&str]| keys.iter().find_map(|key| fields.field(key)).cloned();
    let parts = [
        field(&["target"]).unwrap_or(Value::Target(target.clone())),
        field(&["type", "resource_type"]).into(),
        field(&["title"]).into(),
        field(&["state", "parameters"]).into(),
        field(&["desired_state"]).into(),
        field(&["events"]).into(),
    ];
    new(&Type::built_in("ResourceInstance").unwrap_or_else(Type::any), &parts)
}

/// Changes a record with the hash that the call gives.
fn edit_resource(call: &FunctionCall, edit: fn(&mut ResourceState, JsonMap)) -> Result<Value> {
    let [Value::ResourceInstance(record), data @ Value::Hash(_)] = call.known_arguments()? else {
        return Err(call.misuse());
    };
    let entries = data.to_model().to_json().as_object().cloned().unwrap_or_default();
    edit(&mut record.state(), entries);
    record.to_hash().within_limits().map(|_| Value::Undef)
}
