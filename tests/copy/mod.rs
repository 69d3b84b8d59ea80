//! The plan step `copy`.

mod folders;
mod hosts;
mod interruptions;
mod refusals;
mod windows;

use std::process::Command;

use serde_json::Value;

use crate::support::{Outcome, Project};

/// A project whose source is the folder `files/site`, and whose target `box` is this machine.
fn project() -> Project {
    let project = Project::local();
    project.write("files/site/index.html", "one\n").write("files/site/css/main.css", "red\n");
    sh(&project, "chmod -R u=rwX,go=rX files; mkdir -m 755 srv");
    project
}

/// Runs a script in the project's folder, and returns what it prints.
#[track_caller]
fn sh(project: &Project, script: &str) -> String {
    let mut command = Command::new("sh");
    command.args(["-ec", &format!("umask 022; {script}")]).current_dir(project.path(""));
    let output = command.env("LC_ALL", "C").output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

/// Describes a folder so that any write in it shows, even of the same bytes.
fn snapshot(project: &Project, folder: &str) -> String {
    sh(project, &format!("find {folder} -printf '%p %y %m %i %s %C@\\n' | sort"))
}

/// Writes the plan `demo::copy`, whose one step has these keys. `@` stands for the folder `srv`.
fn write_plan(project: &Project, target: &str, keys: &str) {
    let keys = keys.replace('@', &project.absolute("srv"));
    let step = format!("{{name: done, targets: {target}, {keys}}}");
    project.plan("copy", &format!("steps: [{step}]\nreturn: '{{{{ done }}}}'"));
}

fn run(project: &Project, keys: &str) -> Outcome {
    write_plan(project, "box", keys);
    project.json("plan run demo::copy")
}

/// Runs the step after a dry run, which must touch nothing and foretell the real one. Returns the
/// value of the real result, with `@` for the folder `srv`.
#[track_caller]
fn foretold(project: &Project, keys: &str) -> Value {
    let before = snapshot(project, "srv");
    write_plan(project, "box", keys);
    let dry = project.json("plan run demo::copy --noop").value("box");
    assert_eq!(snapshot(project, "srv"), before, "{keys}");
    let real = project.json("plan run demo::copy").value("box");
    assert_same_changes(&dry, &real);
    if real["changed"] == false {
        assert_eq!(snapshot(project, "srv"), before, "{keys}");
    }
    serde_json::from_str(&real.to_string().replace(&project.absolute("srv"), "@")).unwrap()
}

#[track_caller]
fn assert_same_changes(dry: &Value, real: &Value) {
    for field in ["changed", "written", "removed", "diff", "warnings", "_error"] {
        assert_eq!(dry[field], real[field], "{field} of {dry:#} and {real:#}");
    }
}

/// Returns the kind of a result's error without `volley/`, and its message.
fn error(value: &Value) -> String {
    let text = |key: &str| value["_error"][key].as_str().unwrap_or("none");
    format!("{}: {}", text("kind").trim_start_matches("volley/"), text("msg"))
}
