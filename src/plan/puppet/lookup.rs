//! `lookup`

use super::fiber::Fiber;
use super::options::Options;
use crate::puppet::{Evaluator, Flow, FunctionCall, Host, Value, eval_error};

const OPTIONS: [&str; 6] =
    ["default_value", "default_values_hash", "merge", "name", "override", "value_type"];

impl Fiber<'_> {
    pub(super) async fn lookup(&self, evaluator: Evaluator<'_>, call: &FunctionCall<'_>) -> Flow {
        call.arguments.iter().try_for_each(Value::require_whole)?;
        let mut options = Options(match &call.arguments[..] {
            [Value::Hash(all)] => (**all).clone(),
            [name, Value::Hash(rest)] => {
                (**rest).clone().into_iter().chain([("name".into(), name.clone())]).collect()
            }
            all @ [_, ..] if all.len() <= 4 => ["name", "value_type", "merge", "default_value"]
                .map(Value::from)
                .into_iter()
                .zip(all.iter().cloned())
                .collect(),
            _ => return Err(call.misuse().into()),
        });
        // Undef is a default like any other.
        let default = options.0.get(&Value::from("default_value")).cloned();
        let (names, merge) =
            (Value::flatten(&Vec::from_iter(options.take("name"))), options.take("merge"));
        let [overrides, defaults] = ["override", "default_values_hash"]
            .map(|key| Options::split(&Vec::from_iter(options.take(key))).1.0);
        let wanted_type = match options.take("value_type") {
            Some(Value::Type(kind)) => Some(kind),
            Some(_) => return Err(call.misuse().into()),
            None => None,
        };
        options.refuse_typos(&OPTIONS)?;
        let mut found = None;
        for name in &names {
            let search = || {
                self.run.runner.hiera.lookup(
                    name.as_str().ok_or_else(|| call.misuse())?,
                    merge.as_ref(),
                    wanted_type.as_ref(),
                    call.scope,
                )
            };
            found = found
                .or_else(|| overrides.get(name).cloned())
                .map_or_else(search, |found| Ok(Some(found)))?;
        }
        let value = match (
            found.or_else(|| names.iter().find_map(|name| defaults.get(name).cloned())).or(default),
            &call.block,
        ) {
            (Some(value), _) => value,
            (None, Some(block)) => {
                block.run(evaluator, names.iter().take(1).cloned().collect()).await?
            }
            (None, None) => {
                let msg = format!(
                    "lookup found no value for {}",
                    Vec::from_iter(names.iter().map(Value::code)).join(" or ")
                );
                return Err(eval_error(
                    msg,
                    "add it to a file of the plan_hierarchy in hiera.yaml, or give a default",
                )
                .into());
            }
        };
        self.conceal(&value);
        for key in names.iter().filter_map(Value::as_str) {
            let name = key.rsplit("::").next().unwrap_or(key);
            self.run.dispatcher.events.secrets().learn_guesses_in(name, &value.to_model());
        }
        match wanted_type {
            Some(kind) if !kind.matches(&value) => Err(eval_error(
                format!("lookup found {}, which is not {kind}", value.describe()),
                "mend the data, or the type",
            )
            .into()),
            _ => Ok(value),
        }
    }
}
