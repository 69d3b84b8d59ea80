//! The examples that need more around them than their language tells.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::page::Page;
use crate::support::{Endpoint, Project, REPOSITORY};

#[test]
fn the_task_orders_except_in_a_dry_run() {
    let (page, project) = (Page::read("docs/reference/tasks.md"), Project::local());
    project
        .write("tasks/restock.json", page.only("json"))
        .write("tasks/restock.sh", page.only("sh"));
    project.write("bin/order", "#!/bin/sh\necho \"$@\" >>orders\n");
    fs::set_permissions(project.path("bin/order"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.absolute("bin"), std::env::var("PATH").unwrap());
    let project = project.env("PATH", &path);
    project.run("check --strict").ok();
    project.run("task run demo::restock item=tea -t box --noop").ok().prints(&["1 would change"]);
    project.run("task run demo::restock item=jam -t box").ok().prints(&["ordered", "1 changed"]);
    assert_eq!(project.read("orders"), "jam 1\n");
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn the_powershell_task_outlasts_the_endpoints_faults() {
    let endpoint = Endpoint::start(&[]);
    endpoint.inject(
        serde_json::from_str(Page::read("docs/internals/endpoint.md").only("json")).unwrap(),
    );
    let project = endpoint.project();
    project.write("tasks/it.ps1", Page::read("docs/reference/windows.md").only("powershell"));
    let outcome = project.json("task run demo::it name=shop -t box").ok();
    assert_eq!(outcome.value("box"), json!({"changed": false, "name": "shop"}));
    let is_dropped = |it: &serde_json::Value| it["action"] == "Receive" && it["status"].is_null();
    assert!(endpoint.requests().iter().any(is_dropped));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_labs_commands_run() {
    // tests/run has installed the packages.
    let page = Page::read("docs/internals/lab.md");
    let (_, commands) = page.only("sh").split_once('\n').unwrap();
    let script = format!("trap 'tests/lab/lab down demo' EXIT\n{commands}")
        .replace(" demo", &format!(" demo{}", std::process::id()));
    let output =
        Command::new("sh").args(["-ec", &script]).current_dir(REPOSITORY).output().unwrap();
    let last = String::from_utf8_lossy(&output.stdout).lines().last().map(str::to_owned);
    assert!(output.status.success() && last.is_some_and(|it| it.starts_with("h1")), "{output:?}");
}
