//! The function `lookup`, which reads Hiera's data.

use super::fiber::Fiber;
use super::functions::{Implementation, PlanFunction};
use super::options::Options;
use crate::model::Result;
use crate::puppet::{Effect, Flow, FunctionCall, Host, Map, Type, Value, eval_error};

pub const FUNCTIONS: &[PlanFunction] = &[PlanFunction::new(
    "lookup(key, [Type], [merge], [default]), or lookup(key, {value_type, merge, default_value})",
    // Hiera's paths and data can interpolate any variable.
    Effect::ReadsAnyVariable,
    Implementation::Lookup,
)];

const OPTIONS: [&str; 6] =
    ["default_value", "default_values_hash", "merge", "name", "override", "value_type"];
/// The options that a call can give by position, in their order.
const POSITIONAL: [&str; 4] = ["name", "value_type", "merge", "default_value"];

/// What a call of `lookup` asks for, in whichever of its forms it was written.
struct Query {
    /// The keys to try. The first that has a value wins.
    keys: Vec<Value>,
    value_type: Option<Type>,
    /// The strategy for merging the values at several levels of the hierarchy.
    merge: Option<Value>,
    /// Values by key, which take the place of Hiera's.
    overrides: Map,
    /// Values by key, for when Hiera has none.
    defaults: Map,
    /// The value of last resort.
    default: Option<Value>,
}

impl Query {
    fn read(call: &FunctionCall) -> Result<Self> {
        let mut options = Options(match call.known_arguments()? {
            [Value::Hash(options)] => (**options).clone(),
            [key, Value::Hash(options)] => {
                (**options).clone().into_iter().chain([("name".into(), key.clone())]).collect()
            }
            arguments @ [_, ..] if arguments.len() <= POSITIONAL.len() => {
                POSITIONAL.map(Value::from).into_iter().zip(arguments.iter().cloned()).collect()
            }
            _ => return Err(call.misuse()),
        });
        let query = Self {
            // Undef is a default like any other, which `take` would drop.
            default: options.0.get(&Value::from("default_value")).cloned(),
            keys: Value::flatten(options.take("name").as_slice()),
            merge: options.take("merge"),
            overrides: options.take_entries("override"),
            defaults: options.take_entries("default_values_hash"),
            value_type: match options.take("value_type") {
                Some(Value::Type(value_type)) => Some(value_type),
                Some(_) => return Err(call.misuse()),
                None => None,
            },
        };
        options.refuse_typos(&OPTIONS)?;
        Ok(query)
    }

    /// Returns the first value among the overrides and Hiera's data, or else a default.
    fn search(&self, fiber: &Fiber, call: &FunctionCall) -> Result<Option<Value>> {
        let hiera = &fiber.run.runner.hiera;
        for key in &self.keys {
            if let Some(value) = self.overrides.get(key) {
                return Ok(Some(value.clone()));
            }
            let key = key.as_str().ok_or_else(|| call.misuse())?;
            let found =
                hiera.lookup(key, self.merge.as_ref(), self.value_type.as_ref(), call.scope)?;
            if found.is_some() {
                return Ok(found);
            }
        }
        let default = self.keys.iter().find_map(|key| self.defaults.get(key));
        Ok(default.or(self.default.as_ref()).cloned())
    }
}

pub async fn lookup(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Flow {
    let query = Query::read(call)?;
    let value = match (query.search(fiber, call)?, &call.lambda) {
        (Some(value), _) => value,
        (None, Some(lambda)) => {
            lambda.run(call.evaluator, query.keys.iter().take(1).cloned().collect()).await?
        }
        (None, None) => {
            let keys = Vec::from_iter(query.keys.iter().map(Value::code)).join(" or ");
            let hint = "add it to a file of the plan_hierarchy in hiera.yaml, or give a default";
            return Err(eval_error(format!("lookup found no value for {keys}"), hint).into());
        }
    };
    fiber.conceal(&value);
    // A key such as `db::password` suggests that its value is a secret, even if it is plain text.
    for key in query.keys.iter().filter_map(Value::as_str) {
        let name = key.rsplit("::").next().unwrap_or(key);
        fiber.run.dispatcher.events.secrets().learn_guesses_in(name, &value.to_model());
    }
    match query.value_type {
        Some(expected) if !expected.matches(&value) => {
            let msg = format!("lookup found {}, which is not {expected}", value.describe());
            Err(eval_error(msg, "fix the data, or the type").into())
        }
        _ => Ok(value),
    }
}
