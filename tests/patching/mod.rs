//! Upgrading many packages at once: the task `package` with dnf and zypper, and the plan
//! `package::patch`. The cases for apt are in tests/tables.

mod plan;
mod rpm;

use serde_json::{Value, json};

use crate::support::{Lab, Project, assert_has};
use crate::windows_tasks::answer;
use crate::windows_tasks::session::Session;

/// Gives the host the command `advise`, which marks a package as a security fix.
pub fn install_advise(lab: &Lab, host: usize) {
    lab.feed(host, "install /dev/stdin /usr/local/bin/advise", include_bytes!("advise"));
}

/// Returns the values of each entry of `packages` or `held_back`, as one text.
fn rows(list: &Value) -> Vec<String> {
    let row = |entry: &Value| {
        let values = entry.as_object().unwrap().values();
        Vec::from_iter(values.map(|value| value.as_str().unwrap_or("none"))).join(" ")
    };
    Vec::from_iter(list.as_array().unwrap().iter().map(row))
}

#[test]
fn a_request_that_mixes_names_with_all_or_has_neither_is_refused() {
    let project = Project::local();
    project.run("task run package action=upgrade -t box").failed().complains(&["name or all"]);
    for (parameters, expected) in [
        ("action=upgrade all=false", "name is needed"),
        ("action=uninstall all=true", "all needs action=upgrade"),
        ("action=upgrade security=true name=[]", "so leave name out"),
        ("action=upgrade name=shop exclude=ledger", "exclude needs all=true"),
        ("action=upgrade all=true exclude=a,b", "write a list as"),
        (r#"action=status 'name=["a", "-o"]'"#, "not '-o'"),
        (r#"action=install 'name=["a", "b"]' source=/a.deb"#, "source holds one package"),
    ] {
        let outcome = project.json(&format!("task run package {parameters} --noop -t box"));
        assert_has(outcome.failed().error("box"), &["volley/invalid-parameter", expected]);
    }
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn windows_refuses_more_than_one_package_by_name() {
    let windows = Session::start();
    for (parameters, expected) in [
        (json!({"action": "upgrade", "all": true}), "all is not supported on Windows"),
        (json!({"action": "upgrade", "security": true}), "security is not supported on Windows"),
        (json!({"action": "status", "name": ["a", "b"]}), "name must be one name on Windows"),
    ] {
        assert_has(answer(&windows.send("package", &parameters, false)), &[expected]);
    }
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn on_windows_a_rollback_needs_the_old_versions_file() {
    let windows = Session::start();
    let line = "package::available name=shop version=1.0";
    windows.task(line, "rollback-unavailable", false);
    for (version, expected) in [("1.2", "source-mismatch"), ("1.0", "is available for a rollback")]
    {
        let source = windows.offer("shop", version, Value::Null);
        windows.task(&format!("{line} source={source}"), expected, false);
    }
}
