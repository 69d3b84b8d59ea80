//! The functions that read and change the inventory.

use std::sync::Arc;

use serde_json::json;

use super::fiber::Fiber;
use super::options::Options;
use crate::inventory::Edit;
use crate::model::{self, Json, JsonMap, Result, Target, count, kind};
use crate::puppet::{FunctionCall, Host, Value, eval_error};

/// The target expressions that a `TargetSpec` stands for.
pub fn names(spec: &Value) -> Result<Vec<String>> {
    spec.require_whole()?;
    spec.to_model().target_names().map_err(|error| error.with_kind(kind::PARAMETERS))
}

fn map(value: &Value) -> Result<JsonMap> {
    Ok(value.sendable()?.to_clear_json().as_object().cloned().unwrap_or_default())
}

impl Fiber<'_> {
    /// Gives `None` for a function that is none of these.
    pub(super) async fn on_targets(&self, call: &FunctionCall<'_>) -> Result<Option<Value>> {
        use Value::{Bool, Hash, String as Text};
        let inventory = &self.run.runner.inventory;
        let many = |spec: &Value| inventory.look_up(&names(spec)?);
        let one = |spec: &Value| match &many(spec)?[..] {
            [only] => Ok(only.clone()),
            others => Err(eval_error(
                format!("this names {}, not one", count(others.len(), "target")),
                "use get_targets",
            )),
        };
        let (name, arguments) = (call.usage.name(), &call.arguments[..]);
        if name == "Target" {
            arguments.iter().try_for_each(Value::require_whole)?;
        }
        let (target, edit) = match (name, arguments) {
            ("get_targets", [spec]) => {
                return Ok(Some(many(spec)?.into_iter().map(Value::Target).collect()));
            }
            ("get_target", [spec]) => return Ok(Some(Value::Target(one(spec)?))),
            ("vars", [Value::Target(target)]) => {
                return Ok(Some((&model::Value::Hash(inventory.vars(target))).into()));
            }
            ("facts" | "features", [Value::Target(target)]) => {
                return Ok(self.current(target).member(name).as_ref().map(Value::from));
            }
            ("config" | "transport_config" | "password", [Value::Target(target)]) => {
                let (transport, options) = inventory.configuration(target)?;
                return Ok(Some(self.with_credentials(
                    match name {
                        "config" => json!({"transport": transport, transport: options}),
                        "password" => json!({name: options[name]}),
                        _ => options,
                    },
                    name,
                )));
            }
            ("resolve_references", [data]) => {
                return Ok(Some(self.with_credentials(
                    inventory.resolve_references(data.sendable()?.to_clear_json())?,
                    name,
                )));
            }
            ("Target", [uri @ Text(_)]) => {
                return self.create(Options([("uri".into(), uri.clone())].into())).await.map(Some);
            }
            ("Target", [Hash(fields)]) => {
                return self.create(Options((**fields).clone())).await.map(Some);
            }
            ("add_to_group", [spec, Text(group)]) => {
                let mut added = Vec::new();
                for target in many(spec)? {
                    added.push(self.edit(&target, Edit::Join(group.to_string())).await?);
                }
                return Ok(Some(added.into()));
            }
            ("remove_from_group", [spec, Text(group)]) => {
                (one(spec)?, Edit::Leave(group.to_string()))
            }
            ("set_var", [Value::Target(target), Text(key), value]) => {
                (target.clone(), Edit::Var(key.to_string(), value.to_model()))
            }
            ("add_facts", [Value::Target(target), facts @ Hash(_)]) => {
                (target.clone(), Edit::Facts(map(facts)?))
            }
            ("set_feature", [Value::Target(target), Text(feature), is_on @ ..])
                if matches!(is_on, [] | [Bool(_)]) =>
            {
                (
                    target.clone(),
                    Edit::Feature(feature.to_string(), is_on.iter().all(Value::is_true)),
                )
            }
            ("set_config", [Value::Target(target), keys @ (Text(_) | Value::Array(_)), value]) => {
                let keys = Value::flatten(std::slice::from_ref(keys))
                    .into_iter()
                    .filter(|key| key.as_str() != Some(""));
                let nested = keys.rev().try_fold(value.clone(), |inner, key| {
                    Value::hash([(key, inner)]).within_limits()
                })?;
                (target.clone(), Edit::Config(map(&nested)?))
            }
            _ => return Ok(None),
        };
        self.edit(&target, edit).await.map(Some)
    }

    /// They are plain text, as in Bolt, but are kept out of the journal and the output.
    fn with_credentials(&self, json: Json, function: &str) -> Value {
        self.run.dispatcher.events.secrets().learn_data("", &json);
        if function == "password" { &json[function] } else { &json }.into()
    }

    async fn edit(&self, target: &Arc<Target>, edit: Edit) -> Result<Value> {
        let inventory = &self.run.runner.inventory;
        let may_move = matches!(edit, Edit::Config(_) | Edit::Join(_) | Edit::Leave(_));
        let address = || may_move.then(|| inventory.configuration(target)).transpose();
        let (before, edited) = (address()?, inventory.edit(target, edit)?);
        if address()? != before {
            self.run.dispatcher.executor().log_out(target).await;
        }
        Ok(Value::Target(edited))
    }

    async fn create(&self, mut fields: Options) -> Result<Value> {
        let (name, uri) = (fields.text("name")?, fields.text("uri")?);
        let aliases = Value::flatten(&Vec::from_iter(
            ["alias", "target_alias"].into_iter().filter_map(|key| fields.take(key)),
        ));
        let mut edits = Vec::from_iter(aliases.iter().map(|alias| Edit::Alias(alias.to_string())));
        let vars = fields.take("vars").map(|vars| Options::split(&[vars]).1.0).unwrap_or_default();
        edits.extend(vars.iter().map(|(key, value)| Edit::Var(key.to_string(), value.to_model())));
        edits.extend(
            fields.list("features")?.iter().map(|feature| Edit::Feature(feature.to_string(), true)),
        );
        edits.push(Edit::Facts(map(&fields.take("facts").unwrap_or_default())?));
        let config = map(&fields.take("config").unwrap_or_default())?;
        fields.refuse_typos(&["name", "uri", "alias", "vars", "facts", "features", "config"])?;
        let inventory = &self.run.runner.inventory;
        let mut target = inventory.create(name.as_deref(), uri.as_deref(), config)?;
        self.run.dispatcher.executor().log_out(&target).await;
        for edit in edits {
            target = inventory.edit(&target, edit)?;
        }
        Ok(Value::Target(target))
    }
}
