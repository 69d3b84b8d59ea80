//! WinRM, against the test endpoint.

mod faults;
mod kerberos;
mod live;
mod logon;
mod shells;

use std::process::Command;

use crate::support::{Outcome, Project, REPOSITORY};

/// A command that adds a line to `log`, and prints `done`.
fn noted(project: &Project) -> String {
    format!("\"'x' >>{}; 'done'\"", project.absolute("log"))
}

fn run_noted(project: &Project) -> Outcome {
    project.json(&format!("command run {} -t box", noted(project)))
}

/// How often the `noted` command has run.
fn runs(project: &Project) -> usize {
    if project.has("log") { project.read("log").lines().count() } else { 0 }
}

/// Writes the plan `demo::NAME`, which runs the `noted` command this many times.
fn repeating_plan(project: &Project, name: &str, times: usize) {
    let step = format!("- {{command: {}, targets: box}}\n", noted(project));
    project.plan(name, &format!("steps:\n{}", step.repeat(times)));
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn pywinrm_works_against_the_endpoint_and_its_refusals_hold() {
    let mut python = Command::new(format!("{REPOSITORY}/target/tools/windows/venv/bin/python"));
    let output = python.arg(format!("{REPOSITORY}/tests/windows/check_endpoint.py")).output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
}
