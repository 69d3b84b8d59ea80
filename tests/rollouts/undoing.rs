//! `plan rollback` as an operator meets it. `src/simulator/undo_tests.rs` has what it decides.

use std::fs;
use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::json;

use super::roll;
use crate::support::fleet::*;
use crate::support::{Project, REPOSITORY, assert_has};

/// Returns a project of this size in which `demo::roll` has run, and the id of that run.
fn rolled_out(size: usize) -> (Project, String) {
    let project = fleet(size);
    roll(&project, "batch: 1");
    project.run("plan run demo::roll").ok();
    take_log(&project);
    let id = latest_id(&project);
    (project, id)
}

#[track_caller]
fn is_refused(project: &Project, line: &str, words: &[&str]) {
    let document = project.json(line).failed().document();
    assert_eq!(document["kind"], "volley/rollback-refused", "{document}");
    assert_has(document.to_string(), words);
    assert_eq!(take_log(project), "");
}

/// Returns a project with the sample journals of this folder.
fn sample(folder: &str) -> Project {
    let project = fleet(3);
    project.copy_from(&Path::new(REPOSITORY).join("tests/rollouts").join(folder), str::to_owned);
    fs::create_dir(project.path(".volley")).unwrap();
    fs::rename(project.path("runs"), project.path(".volley/runs")).unwrap();
    project
}

#[test]
fn a_run_is_undone_once_and_the_history_says_so() {
    let project = fleet(3);
    roll(&project, "batch: 1");
    project.run("plan run demo::roll -t web3").ok();
    project.write("fail-web2-b", "").run("plan run demo::roll -t web1,web2").failed();
    let id = latest_id(&project);
    project.run("command run true -t web").ok();
    take_log(&project);

    let journal = project.read(&format!(".volley/runs/{id}.jsonl"));
    project
        .run("plan rollback --noop")
        .ok()
        .prints(&["task demo::mark on web1"])
        .never_shows("been rolled back");
    assert_eq!(project.read(&format!(".volley/runs/{id}.jsonl")), journal);
    project
        .run("plan rollback --events events")
        .ok()
        .prints(&["the run itself has rolled it back", "Changed on 1 target: web1 (rolled back)"]);
    assert_eq!(take_log(&project), "web1 undo");
    let rollback = latest_id(&project);
    assert!(project.read("events").lines().all(|line| line.contains(&rollback)));

    project
        .run("history list")
        .ok()
        .prints(&[&format!("rollback of {id}"), &format!("undone by {rollback}")]);
    let shown = project.json(&format!("history show {id}")).ok().document();
    assert_eq!(shown["undone"], json!({"by": [rollback], "extent": "wholly"}));
    project
        .run("history show")
        .ok()
        .prints(&["rollback: task demo::mark", "It has been rolled back."]);
    project.run("history report").ok().prints(&["web1"]);

    is_refused(&project, "plan rollback", &[&id, "has already been undone"]);
    is_refused(&project, &format!("plan rollback {rollback}"), &["cannot itself be rolled back"]);
    project
        .run(&format!("plan resume {id}"))
        .failed()
        .complains(&["cannot be resumed after its rollback"]);
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_killed_run_is_undone_by_a_rollback_that_is_killed_too() {
    let project = fleet(3);
    roll(&project, "batch: 1");
    crash(&project, "plan run demo::roll", "web2 a");
    let id = latest_id(&project);
    // A dry run collects the outcome too, and must leave it on the target.
    project.run("plan rollback --noop").ok().prints(&["task demo::mark on web2, web1"]);
    crash(&project, "plan rollback --limit web2,web3", "web2 undo");
    let killed = latest_id(&project);
    project.run("history list").ok().prints(&[&format!("rollback begun by {killed}")]);
    project.run("history prune --keep 0").ok().prints(&["Removed 0 runs"]);

    project.run("plan resume").ok().complains(&["web1: left out by --limit"]);
    assert_eq!(take_log(&project), "");
    project.run("history list").ok().prints(&["partly undone"]);
    project.run("plan rollback").ok().prints(&["an earlier rollback has undone it"]);
    assert_eq!(take_log(&project), "web1 undo");
    project.run(&format!("plan resume {killed}")).failed().complains(&["a later rollback", &id]);
}

#[test]
fn a_run_that_was_overtaken_waits_until_the_later_one_is_undone() {
    let (project, first) = rolled_out(2);
    project.run("plan run demo::roll -t web2").ok();
    let second = latest_id(&project);
    take_log(&project);
    let line = format!("plan rollback {first}");
    is_refused(&project, &line, &[&second, "has overtaken it on web2"]);
    project.run("plan rollback").ok().complains(&["lb: task demo::mark is not undone"]);
    assert_eq!(take_log(&project), "web2 undo");
    is_refused(&project, "plan rollback", &[&second, "has already been undone"]);

    project.run("task run demo::mark step=fix -t web1").ok();
    take_log(&project);
    is_refused(&project, "plan rollback", &["is no plan"]);
    is_refused(&project, &line, &["(task demo::mark) has overtaken it on web1"]);
    project.run(&format!("{line} --exclude web1")).ok();
    project.run(&format!("{line} --accept-changes")).ok();
    assert_eq!(take_log(&project), "web2 undo, web1 undo");
}

#[test]
fn a_run_and_its_rollback_keep_each_other_out() {
    let (project, id) = rolled_out(2);
    let other = project.write("hold-web1-a", "").start("plan run demo::roll -t web1");
    wait_for_log(&project, "web1 a");
    take_log(&project);
    is_refused(&project, "plan rollback", &["is still going on"]);
    let line = format!("plan rollback {id} --accept-changes");
    assert_eq!(kind(&project.json(&line).failed()), "volley/locked");
    project.run("history list").ok().never_shows("rollback");
    other.signal(Signal::SIGKILL);
    other.finish();
    remove(&project, "hold-web1-a");

    let rollback = project.write("hold-web2-undo", "").start(&line);
    wait_for_log(&project, "web2 undo");
    take_log(&project);
    is_refused(&project, &line, &["is being rolled back"]);
    assert_eq!(kind(&project.json("plan run demo::roll").failed()), "volley/locked");
    remove(&project, "hold-web2-undo");
    rollback.finish().ok();
    assert_eq!(take_log(&project), "web1 undo");
}

#[test]
fn what_only_a_new_run_can_take_is_refused() {
    let (project, _) = rolled_out(1);
    project.run("plan rollback -t web1").failed().complains(&["--limit and --exclude"]);
    project.run("plan rollback --limit wbe1").failed().complains(&["no target matches 'wbe1'"]);
    is_refused(&project, "plan rollback --limit lb", &["on the targets that are chosen"]);
    let inventory = project.read("inventory.yaml");
    project.write(
        "inventory.yaml",
        inventory.replace("name: web1,", "name: web1, uri: 'ssh://127.0.0.1:1',"),
    );
    is_refused(&project, "plan rollback", &["web1 was", "and is now"]);
}

#[test]
fn a_run_of_format_1_is_undone_once_its_secret_is_given_and_its_machines_are_vouched_for() {
    let project = sample("format-1");
    is_refused(&project, "plan rollback", &["must be given again: key"]);
    is_refused(&project, "plan rollback key=hunter22", &["has format 1"]);
    project
        .run("plan rollback key=hunter22 --accept-changes --batch 1")
        .ok()
        .never_shows("hunter22");
    assert_eq!(take_log(&project), "web2 undo, web1 undo");
    project.run("history list").ok().prints(&["partly undone"]);
}

#[test]
fn the_sample_of_a_partial_rollback_is_finished() {
    let project = sample("undone");
    project.run("history list").ok().prints(&["partly undone"]);
    // The sample was made by root, and a login is among what an action rests on.
    let flags = if nix::unistd::geteuid().is_root() { "" } else { "--accept-changes" };
    project.run(&format!("plan rollback {flags}")).ok();
    assert_eq!(take_log(&project), "drain web1, undo web1, admit web1");
}
