//! The functions that read and change the inventory.
//!
//! Changes are not recorded in the journal. A resume makes them again as it replays the plan.

use std::sync::Arc;

use serde_json::json;

use super::fiber::Fiber;
use super::functions::{PlanFunction, immediate, waiting};
use super::options::Options;
use super::puppetdb;
use crate::inventory::{Edit, Inventory};
use crate::model::{self, Events, Json, JsonMap, List, Result, Target, count, kind};
use crate::puppet::Effect::{ChangesInventory, ReadsInventory};
use crate::puppet::Value::{self, Array, Bool, Hash, String as Text};
use crate::puppet::{FunctionCall, eval_error};

pub const FUNCTIONS: &[PlanFunction] = &[
    immediate("config(target)", ReadsInventory, target_member),
    immediate("facts(target)", ReadsInventory, target_member),
    immediate("features(target)", ReadsInventory, target_member),
    immediate("get_target(target)", ReadsInventory, get_target),
    immediate("get_targets(targets)", ReadsInventory, get_targets),
    immediate("password(target)", ReadsInventory, target_member),
    waiting("resolve_references(data)", ReadsInventory, |fiber, call| {
        Box::pin(resolve_references(fiber, call))
    }),
    immediate("transport_config(target)", ReadsInventory, target_member),
    immediate("vars(target)", ReadsInventory, target_member),
    waiting(
        "Target(uri or {name, uri, alias, config, vars, facts, features})",
        ChangesInventory,
        |fiber, call| Box::pin(new_target(fiber, call)),
    ),
    waiting("add_facts(target, facts)", ChangesInventory, |fiber, call| {
        Box::pin(add_facts(fiber, call))
    }),
    waiting("add_to_group(targets, group)", ChangesInventory, |fiber, call| {
        Box::pin(add_to_group(fiber, call))
    }),
    waiting("remove_from_group(target, group)", ChangesInventory, |fiber, call| {
        Box::pin(remove_from_group(fiber, call))
    }),
    waiting("set_config(target, key or [keys], value)", ChangesInventory, |fiber, call| {
        Box::pin(set_config(fiber, call))
    }),
    waiting("set_feature(target, feature, [is_on])", ChangesInventory, |fiber, call| {
        Box::pin(set_feature(fiber, call))
    }),
    waiting("set_var(target, name, value)", ChangesInventory, |fiber, call| {
        Box::pin(set_var(fiber, call))
    }),
];

/// Returns the names, groups and patterns that a value of the type `TargetSpec` stands for.
pub fn target_names(spec: &Value) -> Result<Vec<String>> {
    spec.require_whole()?;
    spec.to_model().target_names().map_err(|error| error.with_kind(kind::PARAMETERS))
}

fn find_targets(fiber: &Fiber, spec: &Value) -> Result<List> {
    spec.require_whole()?;
    fiber.run.runner.inventory.look_up_list(&spec.to_model(), || target_names(spec))
}

fn find_one_target(fiber: &Fiber, spec: &Value) -> Result<Arc<Target>> {
    match &find_targets(fiber, spec)?[..] {
        [model::Value::Target(only)] => Ok(only.clone()),
        others => {
            let msg = format!("this names {}, not one", count(others.len(), "target"));
            Err(eval_error(msg, "use get_targets"))
        }
    }
}

/// Returns the argument of a function that takes one `Target` and nothing else.
fn target_argument<'c>(call: &'c FunctionCall) -> Result<&'c Arc<Target>> {
    let [Value::Target(target)] = &call.arguments[..] else { return Err(call.unknown_or_misuse()) };
    Ok(target)
}

fn get_targets(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let [spec] = call.known_arguments()? else { return Err(call.misuse()) };
    Ok((&model::Value::Array(find_targets(fiber, spec)?)).into())
}

fn get_target(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let [spec] = call.known_arguments()? else { return Err(call.misuse()) };
    find_one_target(fiber, spec).map(Value::Target)
}

/// Returns the target's member that has the same name as the function.
fn target_member(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let inventory = &fiber.run.runner.inventory;
    let events = &fiber.run.dispatcher.events;
    read_target(inventory, events, call.function.name, target_argument(call)?)?
        .ok_or_else(|| call.misuse())
}

/// Returns one of the members of a target that only the inventory knows, or `None` for any other.
/// The plan gets credentials as plain text, as it does in Bolt, but they are kept out of the journal
/// and the output.
pub fn read_target(
    inventory: &Inventory,
    events: &Events,
    name: &str,
    target: &Arc<Target>,
) -> Result<Option<Value>> {
    let with_credentials = |data: Json| {
        events.secrets().learn_data("", &data);
        data
    };
    Ok(Some(match name {
        "facts" | "features" => inventory.current(target).member(name).as_ref().into(),
        "vars" => (&model::Value::Hash(inventory.vars(target))).into(),
        "config" => {
            let (transport, options) = inventory.configuration(target)?;
            let mut config = json!({"transport": transport, transport: options});
            // A target that is made from this must not reach the same address in another network.
            if let Some(pool) = inventory.current(target).pool_name() {
                config["pool"] = pool.into();
            }
            (&with_credentials(config)).into()
        }
        "transport_config" => (&with_credentials(inventory.configuration(target)?.1)).into(),
        "password" => {
            let (_, options) = inventory.configuration(target)?;
            (&with_credentials(json!({"password": options["password"]}))["password"]).into()
        }
        _ => return Ok(None),
    }))
}

async fn resolve_references(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let [data] = &call.arguments[..] else { return Err(call.unknown_or_misuse()) };
    let mut data = data.sendable()?.to_clear_json();
    puppetdb::resolve_references(fiber, call, &mut data).await?;
    let resolved = fiber.run.runner.inventory.resolve_references_for_plan(data)?;
    fiber.run.dispatcher.events.secrets().learn_data("", &resolved.to_json());
    Ok((&resolved).into())
}

/// Implements `Target.new`, which replaces any target of the same name.
async fn new_target(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let mut fields = match call.known_arguments()? {
        [uri @ Text(_)] => Options([("uri".into(), uri.clone())].into()),
        [Hash(fields)] => Options((**fields).clone()),
        _ => return Err(call.misuse()),
    };
    let name = fields.text("name")?;
    let uri = fields.text("uri")?;
    let mut edits = Vec::new();
    for key in ["alias", "target_alias"] {
        for alias in Value::flatten(fields.take(key).as_slice()) {
            edits.push(Edit::Alias(alias.to_string()));
        }
    }
    for (key, value) in fields.take_entries("vars") {
        edits.push(Edit::Var(key.to_string(), value.to_model()));
    }
    for feature in fields.list("features")? {
        edits.push(Edit::Feature(feature.to_string(), true));
    }
    edits.push(Edit::Facts(to_json_map(&fields.take("facts").unwrap_or_default())?));
    let config = to_json_map(&fields.take("config").unwrap_or_default())?;
    fields.refuse_typos(&["name", "uri", "alias", "vars", "facts", "features", "config"])?;

    let inventory = &fiber.run.runner.inventory;
    let mut target = inventory.create(name.as_deref(), uri.as_deref(), config)?;
    // A connection under this name would still lead to the target that has been replaced.
    fiber.run.dispatcher.executor().log_out(&target).await;
    for edit in edits {
        target = inventory.edit(&target, edit)?;
    }
    Ok(Value::Target(target))
}

async fn add_facts(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let [Value::Target(target), facts @ Hash(_)] = &call.arguments[..] else {
        return Err(call.unknown_or_misuse());
    };
    edit_target(fiber, target, Edit::Facts(to_json_map(facts)?)).await
}

async fn add_to_group(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let [spec, Text(group)] = call.known_arguments()? else { return Err(call.misuse()) };
    let mut added = Vec::new();
    for target in fiber.run.runner.inventory.look_up(&target_names(spec)?)? {
        added.push(edit_target(fiber, &target, Edit::Join(group.to_string())).await?);
    }
    Ok(added.into())
}

async fn remove_from_group(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let [spec, Text(group)] = call.known_arguments()? else { return Err(call.misuse()) };
    edit_target(fiber, &find_one_target(fiber, spec)?, Edit::Leave(group.to_string())).await
}

async fn set_config(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let [Value::Target(target), keys @ (Text(_) | Array(_)), value] = &call.arguments[..] else {
        return Err(call.unknown_or_misuse());
    };
    let mut config = value.clone();
    for key in Value::flatten(std::slice::from_ref(keys)).into_iter().rev() {
        if key.as_str() != Some("") {
            config = Value::hash([(key, config)]).within_limits()?;
        }
    }
    edit_target(fiber, target, Edit::Config(to_json_map(&config)?)).await
}

async fn set_feature(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let (target, feature, is_on) = match call.known_arguments()? {
        [Value::Target(target), Text(feature)] => (target, feature, true),
        [Value::Target(target), Text(feature), Bool(is_on)] => (target, feature, *is_on),
        _ => return Err(call.misuse()),
    };
    edit_target(fiber, target, Edit::Feature(feature.to_string(), is_on)).await
}

/// Sets a variable of a target. The value may be unknown, since nothing acts on it yet.
async fn set_var(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let [Value::Target(target), Text(name), value] = &call.arguments[..] else {
        return Err(call.unknown_or_misuse());
    };
    edit_target(fiber, target, Edit::Var(name.to_string(), value.to_model())).await
}

/// Applies the edit and returns the edited target. If that changes how the target is reached, its
/// connection is closed, so that the next action makes a new one.
async fn edit_target(fiber: &Fiber<'_>, target: &Arc<Target>, edit: Edit) -> Result<Value> {
    let inventory = &fiber.run.runner.inventory;
    let may_reconfigure = matches!(edit, Edit::Config(_) | Edit::Join(_) | Edit::Leave(_));
    let configuration = || may_reconfigure.then(|| inventory.configuration(target)).transpose();
    let before = configuration()?;
    let edited = inventory.edit(target, edit)?;
    if configuration()? != before {
        fiber.run.dispatcher.executor().log_out(target).await;
    }
    Ok(Value::Target(edited))
}

/// Converts a hash to JSON with its secrets in the clear. Any other value has no entries.
fn to_json_map(value: &Value) -> Result<JsonMap> {
    Ok(value.sendable()?.to_clear_json().as_object().cloned().unwrap_or_default())
}
