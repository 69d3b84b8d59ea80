//! The examples that need more around them than their language tells.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use super::page::Page;
use crate::support::{Endpoint, Project, REPOSITORY, Sshd, keygen};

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
fn the_sample_json_document_is_what_its_command_prints() {
    let page = Page::read("docs/reference/results.md");
    let command = page.only("sh").trim().strip_prefix("volley ").unwrap();
    let without_times = |mut document: serde_json::Value| {
        assert!(document["elapsed_time"].take().is_number());
        assert!(document["items"][0]["duration"].take().is_number());
        document
    };
    let printed = Project::named().run(command).ok().document();
    let shown = serde_json::from_str(page.only("json")).unwrap();
    assert_eq!(without_times(printed), without_times(shown));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_refused_login_reads_as_the_guide_shows() {
    let sshd = Sshd::start("");
    let project = sshd.project_with("user: deploy");
    keygen(&project.path("../home/.ssh/id_ed25519"), "ed25519", "");
    let printed = project.run("command run hostname --targets box").failed().stdout;
    let printed = printed
        .replace(&format!("127.0.0.1:{}", sshd.port), "web1.example.com:22")
        .replace(project.path("../home").canonicalize().unwrap().to_str().unwrap(), "/home/me");
    for line in Page::read("docs/guides/connection-problems.md").only("text").lines() {
        assert!(printed.contains(line), "no {line:?} in:\n{printed}");
    }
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
