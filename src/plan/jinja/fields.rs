//! A result's value as a map whose readings are watched. In a rollout, a step's name is one of
//! these.

use std::sync::Arc;

use minijinja::Value as Jinja;
use minijinja::value::{Enumerator, Object};

use super::gaps;
use super::objects::to_jinja;
use super::results::result_member;
use crate::model::gaps::{is_untried, omission};
use crate::model::{Hash, Json, JsonMap, TargetResult, Value};

/// What a rollout's step has beside the fields of its value.
const MEMBERS: [&str; 5] = ["ok", "error", "message", "sensitive", "value"];

#[derive(Debug)]
pub enum Fields {
    Gapped(Hash, JsonMap),
    Own(Arc<TargetResult>),
    NotRun,
}

impl Fields {
    pub fn if_gapped(entries: &Hash) -> Option<Self> {
        let is_mark = |item: &Value| {
            matches!(item, Value::Hash(it) if it.len() == 2) && omission(&item.to_json()).is_some()
        };
        if !entries.contains_key("noop") && !entries.values().any(is_mark) {
            return None;
        }
        let json: JsonMap =
            entries.iter().map(|(key, item)| (key.clone(), item.to_json())).collect();
        let has_gap = is_untried(&json, "") || json.values().any(|it| omission(it).is_some());
        has_gap.then(|| Self::Gapped(entries.clone(), json))
    }

    pub fn whole(&self) -> Value {
        match self {
            Self::Gapped(entries, _) => Value::Hash(entries.clone()),
            Self::Own(result) => Json::Object(result.value.clone()).into(),
            Self::NotRun => Value::Hash(Hash::from([("changed".into(), Value::Bool(false))])),
        }
    }
}

impl Object for Fields {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        let name = key.as_str()?;
        let field = match &**self {
            Self::Gapped(entries, json) => {
                gaps::read(json, name);
                entries.get(name)?.clone()
            }
            Self::Own(result)
                if name == "_sensitive"
                    || (MEMBERS.contains(&name) && !result.value.contains_key(name)) =>
            {
                result_member(result, name)?
            }
            Self::Own(result) if name == "_error" => result_member(result, "error")?,
            Self::Own(result) => {
                gaps::read(&result.value, name);
                // A step may have failed before it could report what a rollback asks about.
                let is_optional = name == "changed" || !result.ok();
                result.value.get(name).cloned().or(is_optional.then_some(Json::Null))?.into()
            }
            Self::NotRun if name == "changed" => Value::Bool(false),
            Self::NotRun => Value::Null,
        };
        Some(to_jinja(&field))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(match &**self {
            Self::Gapped(entries, _) => entries.keys().map(Jinja::from).collect(),
            Self::Own(result) => result.value.keys().map(Jinja::from).collect(),
            Self::NotRun => vec!["changed".into()],
        })
    }
}
