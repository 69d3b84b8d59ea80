//! Reads the members of objects: what follows a dot after a target, a result, a set of results, an
//! error or a version. A member takes precedence over a function of the same name.

use super::Evaluator;
use crate::model::{Error, ErrorKind, Json, ResultSet, Target, TargetResult, json_text, kind};
use crate::puppet::value::Value;

/// Each of these lists holds the names of one type's members, with spaces between them.
const TARGET: &str =
    "name safe_name uri target_alias host port user protocol transport plugin_hooks resources";
const RESULT: &str = TargetResult::MEMBERS;
const RESULT_SET: &str = ResultSet::MEMBERS;
const CONTAINER_RESULT: &str = "value ok status error stdout stderr to_data";
const ERROR: &str = "msg message kind details issue_code";
const VERSION: &str = "major minor patch prerelease build";

/// Returns whether any type has a member of this name.
pub fn is_member(name: &str) -> bool {
    all_members().any(|member| member == name)
}

pub fn all_members() -> impl Iterator<Item = &'static str> {
    let others = [TARGET, RESULT, RESULT_SET, ERROR, VERSION];
    others.into_iter().chain([CONTAINER_RESULT]).flat_map(|names| names.split(' '))
}

/// Lists the value's members for a hint. Returns `None` for a value that is not an object.
pub fn members_of(value: &Value) -> Option<String> {
    let names = match value {
        Value::Target(_) => TARGET,
        Value::Result(result) if result.is_of_container() => CONTAINER_RESULT,
        Value::Result(_) => RESULT,
        Value::ResultSet(_) => RESULT_SET,
        Value::Error(_) => ERROR,
        _ => return None,
    };
    Some(names.replace(' ', ", "))
}

impl Evaluator<'_> {
    /// Returns the member of the first argument, or `None` if it has none of this name.
    pub(super) fn member(self, name: &str, arguments: &[Value]) -> Option<Value> {
        match arguments {
            [unknown @ Value::Unknown(_), ..] if is_member(name) => Some(unknown.clone()),
            [Value::Target(target)] => {
                let current = self.host.map_or(target.clone(), |host| host.current(target));
                is_member(name).then(|| of_target(&current, name)).flatten()
            }
            [Value::Result(result)] => of_result(result, name),
            [Value::ResultSet(set)] => set.member(name).as_ref().map(Value::from),
            [Value::ResultSet(_), unknown @ Value::Unknown(_)] if name == "find" => {
                Some(unknown.clone())
            }
            [Value::ResultSet(set), target] if name == "find" => {
                let name = target.to_string();
                Some(set.find(&name).cloned().map(Value::Result).into())
            }
            [Value::Error(error)] => of_error(error, name),
            [Value::SemVer(version)] => match name {
                "major" => Some((version.major as i64).into()),
                "minor" => Some((version.minor as i64).into()),
                "patch" => Some((version.patch as i64).into()),
                "prerelease" => Some(Some(version.pre.as_str()).filter(|it| !it.is_empty()).into()),
                "build" => Some(Some(version.build.as_str()).filter(|it| !it.is_empty()).into()),
                _ => None,
            },
            _ => None,
        }
    }
}

fn of_target(target: &Target, name: &str) -> Option<Value> {
    match name {
        "resources" => Some(Value::hash::<Value>([])),
        "plugin_hooks" => Some((&target.plugin_hooks).into()),
        _ => target.member(name).as_ref().map(Value::from),
    }
}

fn of_result(result: &TargetResult, name: &str) -> Option<Value> {
    let member = result.member(name)?;
    Some(match (name, result.error()) {
        ("error", Some(error)) if member.find_unknown().is_none() => error_from(error).into(),
        _ => (&member).into(),
    })
}

/// Makes an `Error` of the `_error` object in a result.
fn error_from(json: &Json) -> Error {
    let kind = json["kind"].as_str().map_or(kind::GENERIC, |name| ErrorKind::Given(name.into()));
    let error = Error::new(kind, json_text(&json["msg"]));
    let details = json["details"].as_object().into_iter().flatten();
    let error = details.fold(error, |error, (key, detail)| error.detail(key, detail.clone()));
    match json["issue_code"].as_str() {
        Some(code) => error.code(code),
        None => error,
    }
}

fn of_error(error: &Error, name: &str) -> Option<Value> {
    let detail = |key: &String, json: &Json| {
        error.rich_details.get(key).map_or_else(|| json.into(), Value::from)
    };
    Some(match name {
        "msg" | "message" => error.msg.as_str().into(),
        "kind" => error.kind.as_str().into(),
        "issue_code" => error.issue_code.as_deref().into(),
        "details" => {
            Value::hash(error.details.iter().map(|(key, json)| (key.as_str(), detail(key, json))))
        }
        _ => return None,
    })
}
