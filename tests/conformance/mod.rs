//! Volley against what Bolt was recorded to do. README.md in this folder explains the cases.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::support::{Outcome, Project, REPOSITORY, Sshd, WITHOUT_NETWORK};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    stdin: String,
    #[serde(default)]
    cwd: String,
    #[serde(default)]
    before: Vec<Vec<String>>,
    pick: Option<Vec<String>>,
    exit: i32,
    expect: Value,
}

macro_rules! areas {
    ($($area:ident),+) => {$(
        #[test]
        #[ignore = "needs sshd, python3 and Puppet; use tests/run"]
        fn $area() {
            check(stringify!($area));
        }
    )+};
}

areas!(targets, inventory, command, task, yaml, puppet, apply);

fn here(relative: &str) -> PathBuf {
    [REPOSITORY, "tests/conformance", relative].iter().collect()
}

fn check(area: &str) {
    let sshd = Sshd::start("");
    let cases = fs::read_to_string(here(&format!("cases/{area}.jsonl"))).unwrap();
    assert!(!cases.is_empty());
    for case in cases.lines().map(|line| serde_json::from_str::<Case>(line).unwrap()) {
        let (status, output) = observe(&case, &sshd, area == "apply");
        assert_eq!((status, &output), (case.exit, &case.expect), "{area}/{}", case.name);
    }
}

fn observe(case: &Case, sshd: &Sshd, runs_puppet: bool) -> (i32, Value) {
    let wrapper: &[&str] = if runs_puppet { &WITHOUT_NETWORK } else { &[] };
    let project = Project::empty().cd(&case.cwd).wrapped_in(wrapper);
    let (root, port, key) = (project.absolute(""), sshd.port.to_string(), sshd.path("key"));
    let fill = |text: &str| {
        text.replace("@PROJECT@", &root)
            .replace("@PORT@", &port)
            .replace("@KEY@", key.to_str().unwrap())
    };
    project.copy_from(&here("project"), fill);
    let project =
        case.env.iter().fold(project, |project, (name, value)| project.env(name, &fill(value)));
    let run = |arguments: &[String], input: &str| -> Outcome {
        let arguments =
            arguments.iter().map(|it| fill(it)).chain(["--format".into(), "json".into()]);
        project.start_with(&Vec::from_iter(arguments), input).finish()
    };
    for arguments in &case.before {
        run(arguments, "");
    }
    let mut outcome = run(&case.args, &case.stdin);
    outcome.stdout =
        outcome.stdout.replace(&root, "@PROJECT@").replace(&format!(":{port}"), ":@PORT@");
    let document = outcome.document();
    let output = match &case.pick {
        Some(paths) => paths.iter().map(|path| (path.clone(), pick(&document, path))).collect(),
        None => comparable(document),
    };
    (outcome.status, output)
}

fn pick(value: &Value, path: &str) -> Value {
    match path.split_once('.').unwrap_or((path, "")) {
        ("", _) => value.clone(),
        ("*", rest) => value.as_array().unwrap().iter().map(|item| pick(item, rest)).collect(),
        (key, rest) => pick(&value[key], rest),
    }
}

fn comparable(value: Value) -> Value {
    let has = |keys: &[&str]| keys.iter().all(|key| value.get(key).is_some());
    if has(&["items", "target_count"]) {
        let mut items = value["items"].as_array().unwrap().clone();
        items.sort_by_key(|item| item["target"].as_str().unwrap().to_owned());
        return json!({"items": comparable(items.into()), "target_count": value["target_count"]});
    }
    match value {
        _ if has(&["target", "action", "object", "status", "value"]) => comparable_result(value),
        _ if has(&["kind", "msg"]) => comparable_error(value),
        Value::Array(items) => items.into_iter().map(comparable).collect(),
        Value::Object(entries) => {
            entries.into_iter().map(|(key, it)| (key, comparable(it))).collect()
        }
        other => other,
    }
}

fn comparable_result(result: Value) -> Value {
    let mut result = keep(result, &["target", "action", "object", "status", "value"]);
    result.retain(|key, value| key != "object" || !value.is_null());
    let is_transfer = result["action"] == "upload" || result["action"] == "download";
    let value = result["value"].as_object_mut().unwrap();
    let both_streams =
        ["stdout", "stderr"].iter().all(|it| value.get(*it).is_some_and(|text| text != ""));
    value.retain(|key, _| {
        !(key == "_output" && is_transfer || key == "merged_output" && both_streams)
    });
    if let Some(error) = value.get_mut("_error") {
        *error = comparable_error(error.take());
    }
    result.into()
}

/// A runner's own errors are compared by kind; a task's are compared whole.
fn comparable_error(mut error: Value) -> Value {
    let kind = error["kind"].as_str().unwrap();
    let is_ours =
        ["bolt/", "bolt.", "puppetlabs.tasks/"].iter().any(|prefix| kind.starts_with(prefix));
    let is_kept = |key: &str| match is_ours {
        true => ["exit_code", "original_error", "result_set"].contains(&key),
        false => !["file", "line", "column"].contains(&key),
    };
    error["details"].as_object_mut().unwrap().retain(|key, _| is_kept(key));
    if let Some(results) = error["details"].get_mut("result_set") {
        *results = comparable(results.take());
    }
    keep(error, &["msg", "kind", "issue_code", "details"][usize::from(is_ours)..]).into()
}

fn keep(object: Value, keys: &[&str]) -> Map<String, Value> {
    let Value::Object(mut object) = object else { panic!("{object} is not an object") };
    object.retain(|key, _| keys.contains(&key.as_str()));
    object
}
