//! Reads the members of objects: what follows a dot after a target, a result, a set of results, an
//! error or a version. A member takes precedence over a function of the same name.

use secrecy::ExposeSecret;

use super::Evaluator;
use super::access::access;
use crate::model::{
    ActionKind, Error, ErrorKind, Json, JsonMap, REDACTED, Result, ResultSet, Target, TargetResult,
    json_text, kind,
};
use crate::puppet::value::{ResourceInstance, Value};

/// Each of these lists holds the names of one type's members, with spaces between them.
const TARGET: &str =
    "name safe_name uri target_alias host port user protocol transport plugin_hooks";
const RESULT: &str = TargetResult::MEMBERS;
const APPLY_RESULT: &str = "report catalog";
const RESULT_SET: &str = ResultSet::MEMBERS;
const CONTAINER_RESULT: &str = "value ok status error stdout stderr to_data";
const ERROR: &str = "msg message kind details issue_code";
const VERSION: &str = "major minor patch prerelease build";

/// Returns whether any type has a member of this name.
pub fn is_member(name: &str) -> bool {
    all_members().any(|member| member == name)
}

pub fn all_members() -> impl Iterator<Item = &'static str> {
    let lists = [
        TARGET,
        RESULT,
        APPLY_RESULT,
        CONTAINER_RESULT,
        RESULT_SET,
        ResourceInstance::MEMBERS,
        ERROR,
        VERSION,
    ];
    lists.into_iter().flat_map(|names| names.split(' '))
}

/// Lists the value's members for a hint. Returns `None` for a value that is not an object.
pub fn members_of(value: &Value) -> Option<String> {
    let names = match value {
        Value::Target(_) => TARGET,
        Value::Result(result) if result.action == ActionKind::Apply => {
            &format!("{RESULT} {APPLY_RESULT}")
        }
        Value::Result(result) if result.is_of_container() => CONTAINER_RESULT,
        Value::Result(_) => RESULT,
        Value::ResourceInstance(_) => ResourceInstance::MEMBERS,
        Value::ResultSet(_) => RESULT_SET,
        Value::Error(_) => ERROR,
        _ => return None,
    };
    Some(names.replace(' ', ", "))
}

impl Evaluator<'_> {
    /// Returns the member of the first argument, or `None` if it has none of this name. A target is
    /// taken as it is now.
    pub fn member(self, name: &str, arguments: &[Value]) -> Option<Value> {
        match (arguments, self.host) {
            ([Value::Target(target)], Some(host)) => {
                member(name, &[Value::Target(host.current(target))])
            }
            _ => member(name, arguments),
        }
    }
}

/// Answers Ruby's question for a member of the first argument. Besides those that follow a dot, it
/// may ask for `[]` and `to_s`. Returns `None` if there is no such member.
pub fn read_member(name: &str, arguments: &[Value]) -> Result<Option<Value>> {
    match (name, arguments) {
        ("[]", [receiver, keys @ ..]) => access(receiver, keys).map(Some),
        ("to_s", [receiver]) => {
            receiver.require_whole_in_depth().map(|()| Some(receiver.to_string().into()))
        }
        _ => Ok(member(name, arguments)),
    }
}

fn member(name: &str, arguments: &[Value]) -> Option<Value> {
    match arguments {
        [unknown @ Value::Unknown(_), ..] if is_member(name) => Some(unknown.clone()),
        [Value::Target(target)] => is_member(name).then(|| of_target(target, name)).flatten(),
        [Value::Result(result)] if result.action == ActionKind::Apply => {
            of_apply_result(result, name)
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
        [Value::ResourceInstance(resource)] => resource.member(name),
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

fn of_apply_result(result: &TargetResult, name: &str) -> Option<Value> {
    match (name, &result.catalog) {
        ("catalog", Some(catalog)) => Some(read_catalog(catalog.expose_secret())),
        ("report" | "catalog", _) => Some(result.field(name).as_ref().into()),
        // These are the keys that Bolt has. Its `_sensitive` is the catalog, which would then reach
        // any task that is given the value.
        ("value", _) if result.unknown.absent.is_none() => {
            let field = |key| Some((key, Value::from(&result.field(key)?)));
            let catalog =
                result.value.contains_key("report").then(|| ("_sensitive", REDACTED.into()));
            Some(Value::hash(
                ["report", "_output", "_error"].into_iter().filter_map(field).chain(catalog),
            ))
        }
        _ => of_result(result, name),
    }
}

/// Parses a catalog. A parameter that was `Sensitive` in the manifest is so again.
fn read_catalog(text: &str) -> Value {
    let catalog: JsonMap = serde_json::from_str(text).unwrap_or_default();
    let read_resource = |resource: &Json| {
        let secret_names =
            resource["sensitive_parameters"].as_array().map_or(&[][..], Vec::as_slice);
        let read_parameter = |(name, json): (&String, &Json)| {
            let value = Value::from(json);
            let is_secret = secret_names.iter().any(|secret| secret == name);
            (name.clone(), if is_secret { value.into_sensitive() } else { value })
        };
        let read_field = |(key, json): (&String, &Json)| match json.as_object() {
            Some(all) if key == "parameters" => {
                (key.clone(), Value::hash(all.iter().map(read_parameter)))
            }
            _ => (key.clone(), json.into()),
        };
        Value::hash(resource.as_object().into_iter().flatten().map(read_field))
    };
    Value::hash(catalog.iter().map(|(key, json)| match json.as_array() {
        Some(all) if key == "resources" => (key.as_str(), all.iter().map(read_resource).collect()),
        _ => (key.as_str(), json.into()),
    }))
}

fn of_target(target: &Target, name: &str) -> Option<Value> {
    match name {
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
    Some(match name {
        "msg" | "message" => error.msg.as_str().into(),
        "kind" => error.kind.as_str().into(),
        "issue_code" => error.issue_code.as_deref().into(),
        "details" => Value::details_of(error),
        _ => return None,
    })
}
