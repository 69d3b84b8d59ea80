//! The filters that merge, reshape and compare lists and maps. Each keeps the order of its input.

use std::collections::HashSet;

use super::Body::Rearranges;
use super::arguments::{as_text, wrong_type};
use super::{Arguments, Call, Function, Result, require_known};
use crate::model::{Hash, Json, Value};
use crate::plan::jinja::convert::check_size;
use crate::plan::jinja::evaluation_errors::jinja_error;

pub const FILTERS: &[Function] = &[
    Function::new("combine", "* recursive list_merge", Rearranges(combine))
        .checked_by(|arguments| MergeRules::new(arguments).map(drop)),
    Function::new("dict2items", "key_name value_name", Rearranges(dict2items)),
    Function::new("items2dict", "key_name value_name", Rearranges(items2dict)),
    Function::new("flatten", "levels skip_nulls", Rearranges(flatten)),
    Function::new("difference", "b!", Rearranges(|call| select(call, |a, b| a && !b))),
    Function::new("intersect", "b!", Rearranges(|call| select(call, |a, b| a && b))),
    Function::new("symmetric_difference", "b!", Rearranges(|call| select(call, |a, b| a != b))),
    Function::new("union", "b!", Rearranges(|call| select(call, |_, _| true))),
];

const LIST_MERGES: [&str; 6] = ["replace", "keep", "append", "prepend", "append_rp", "prepend_rp"];

/// What `combine` does with a key that two maps have.
struct MergeRules {
    is_recursive: bool,
    list_merge: &'static str,
}

/// Fails if it is unknown what kind of value this is, or which keys it has.
fn require_known_shape(value: &Value) -> Result<()> {
    match value.unwrapped() {
        Value::Unknown(_) | Value::Partial(_) => require_known(value),
        _ => Ok(()),
    }
}

/// Returns the items of a list or of a step's results. Those of a sensitive list are sensitive.
fn items_of(value: &Value) -> Option<Vec<Value>> {
    match value {
        Value::Array(items) => Some(items.to_vec()),
        Value::ResultSet(set) => Some(set.results().iter().cloned().map(Value::Result).collect()),
        Value::Sensitive(inner) => {
            Some(items_of(inner)?.into_iter().map(Value::into_sensitive).collect())
        }
        _ => None,
    }
}

fn as_list(value: &Value, role: &str) -> Result<Vec<Value>> {
    require_known_shape(value)?;
    items_of(value).ok_or_else(|| {
        wrong_type(role, value, "a list", "put one item in brackets, or `split` a text")
    })
}

/// Returns the entries of a map, or of the map inside a sensitive value.
fn as_map<'a>(value: &'a Value, role: &str) -> Result<&'a Hash> {
    require_known_shape(value)?;
    match value.unwrapped() {
        Value::Hash(entries) => Ok(entries),
        Value::Partial(partial) => Ok(&partial.entries),
        other => Err(wrong_type(role, other, "a map", "check what the expression before it gives")),
    }
}

fn is_sensitive(value: &Value) -> bool {
    matches!(value, Value::Sensitive(_))
}

fn sensitive_if(is_secret: bool, value: Value) -> Value {
    if is_secret { value.into_sensitive() } else { value }
}

/// Returns a text that is the same for two values just if they are equal. As in a comparison, a
/// secret counts as its content. A target or its result counts as the target's name.
fn identity(value: &Value) -> Result<String> {
    if let Value::Result(result) = value {
        return Ok(Json::from(result.target.name.as_str()).to_string());
    }
    require_known(value)?;
    let mut json = value.to_clear_json();
    json.sort_all_objects();
    let text = json.to_string();
    Ok(if json.is_f64() { text.trim_end_matches(".0").to_owned() } else { text })
}

fn identities(items: &[Value]) -> Result<HashSet<String>> {
    items.iter().map(identity).collect()
}

/// Goes through the items of both lists, and returns each once if it `is_wanted`. That is told
/// whether the item is in the first list, and whether it is in the second.
fn select(call: &Call, is_wanted: fn(bool, bool) -> bool) -> Result<Value> {
    // As in Python, a map stands for its keys.
    let members = |value: &Value, role| match value {
        Value::Hash(entries) => Ok(entries.keys().map(|key| key.as_str().into()).collect()),
        _ => as_list(value, role),
    };
    let first = members(&call.input, "its input")?;
    let second = members(call.arguments.get("b").unwrap_or(&Value::Null), "its argument")?;
    let in_first = identities(&first)?;
    let in_second = identities(&second)?;
    let mut seen = HashSet::new();
    let mut selected = Vec::new();
    for item in first.into_iter().chain(second) {
        let identity = identity(&item)?;
        if is_wanted(in_first.contains(&identity), in_second.contains(&identity))
            && seen.insert(identity)
        {
            selected.push(item);
        }
    }
    Ok(Value::Array(selected.into()))
}

fn combine(call: &Call) -> Result<Value> {
    let rules = MergeRules::new(&call.arguments)?;
    let mut maps = Vec::new();
    let terms = std::iter::once(&call.input).chain(&call.arguments.rest).cloned().collect();
    flatten_into(&mut maps, terms, Some(1), true)?;
    // Ansible starts with the map that wins, which matters once lists are merged.
    let mut combined = Value::Hash(Hash::new());
    for map in maps.iter().rev() {
        (call.charge)(super::weight(&combined))?;
        combined = rules.merge_maps(map, &combined)?;
    }
    Ok(combined)
}

impl MergeRules {
    fn new(arguments: &Arguments) -> Result<Self> {
        Ok(Self {
            is_recursive: arguments.flag("recursive", false)?,
            list_merge: arguments.choice("list_merge", &LIST_MERGES)?,
        })
    }

    fn merge_maps(&self, low: &Value, high: &Value) -> Result<Value> {
        let mut merged = as_map(low, "what is combined")?.clone();
        let winning = as_map(high, "what is combined")?;
        // Ansible does not append a map's lists to those of its equal.
        let are_equal = self.list_merge != "replace"
            && low.find_unknown().or(high.find_unknown()).is_none()
            && identity(low)? == identity(high)?;
        for (key, value) in winning {
            let value = match merged.get(key) {
                Some(old) if !are_equal => self.merge_values(old, value)?,
                _ => value.clone(),
            };
            merged.insert(key.clone(), value);
        }
        Ok(sensitive_if(is_sensitive(low) || is_sensitive(high), Value::Hash(merged)))
    }

    fn merge_values(&self, low: &Value, high: &Value) -> Result<Value> {
        match high.unwrapped() {
            Value::Hash(_) | Value::Partial(_) if self.is_recursive => require_known_shape(low)?,
            Value::Array(_) if self.list_merge != "replace" => require_known_shape(low)?,
            _ => return Ok(high.clone()),
        }
        let is_map =
            |value: &Value| matches!(value.unwrapped(), Value::Hash(_) | Value::Partial(_));
        match (items_of(low), items_of(high)) {
            (Some(low), Some(high)) => Ok(Value::Array(self.merge_lists(low, high)?.into())),
            _ if is_map(low) && is_map(high) => self.merge_maps(low, high),
            _ => Ok(high.clone()),
        }
    }

    fn merge_lists(&self, mut low: Vec<Value>, high: Vec<Value>) -> Result<Vec<Value>> {
        // The `rp` stands for "remove present".
        if self.list_merge.ends_with("_rp") {
            let present = identities(&high)?;
            for item in std::mem::take(&mut low) {
                if !present.contains(&identity(&item)?) {
                    low.push(item);
                }
            }
        }
        Ok(match self.list_merge {
            "keep" => low,
            "append" | "append_rp" => [low, high].concat(),
            _ => [high, low].concat(),
        })
    }
}

fn member_names(arguments: &Arguments) -> Result<[String; 2]> {
    Ok([arguments.text("key_name", "key")?, arguments.text("value_name", "value")?])
}

fn dict2items(call: &Call) -> Result<Value> {
    let [key_name, value_name] = member_names(&call.arguments)?;
    let entries = as_map(&call.input, "its input")?;
    check_size(entries.len().saturating_mul(key_name.len() + value_name.len()))?;
    let item = |(key, value): (&String, &Value)| {
        let members =
            [(key_name.clone(), key.as_str().into()), (value_name.clone(), value.clone())];
        Value::Hash(Hash::from(members))
    };
    Ok(Value::Array(entries.iter().map(item).collect()))
}

fn items2dict(call: &Call) -> Result<Value> {
    let [key_name, value_name] = member_names(&call.arguments)?;
    let mut entries = Hash::new();
    let mut has_secret_key = false;
    for item in as_list(&call.input, "its input")? {
        let members = as_map(&item, "each item")?;
        let member = |name: &str| {
            members.get(name).ok_or_else(|| {
                let hint = "name the members to use with key_name and value_name";
                jinja_error(format!("not every item has '{name}'"), hint)
            })
        };
        let key = member(&key_name)?;
        require_known(key)?;
        has_secret_key |= is_sensitive(key) || is_sensitive(&item);
        let key = as_text(&key.to_clear_json().into(), "a key")?;
        entries.insert(key, member(&value_name)?.clone());
    }
    Ok(sensitive_if(has_secret_key, Value::Hash(entries)))
}

fn flatten(call: &Call) -> Result<Value> {
    // Ansible takes a negative number of levels for none, and not for all.
    let count = call.arguments.count("levels")?;
    let levels = call.arguments.given("levels").map(|_| count.unwrap_or(0));
    let skips_nulls = call.arguments.flag("skip_nulls", true)?;
    let mut flat = Vec::new();
    flatten_into(&mut flat, as_list(&call.input, "its input")?, levels, skips_nulls)?;
    Ok(Value::Array(flat.into()))
}

/// Ansible also drops the texts `None` and `null`. They are kept here, since a name can be either.
fn flatten_into(
    flat: &mut Vec<Value>,
    items: Vec<Value>,
    levels: Option<usize>,
    skips_nulls: bool,
) -> Result<()> {
    for item in items {
        if item.as_unknown().is_some() {
            require_known(&item)?;
        }
        match items_of(&item) {
            Some(inner) if levels != Some(0) => {
                flatten_into(flat, inner, levels.map(|levels| levels - 1), skips_nulls)?
            }
            _ if skips_nulls && item.unwrapped().is_null() => {}
            _ => flat.push(item),
        }
    }
    Ok(())
}
