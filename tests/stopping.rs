//! Timeouts and interrupts end what they say they end, and nothing else.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::support::{Project, Sshd, assert_has, is_running, wait_until};

on_every_transport!(
    a_timeout_ends_all_that_the_step_started,
    a_flood_of_output_does_not_put_off_a_timeout,
    one_interrupt_lets_running_work_finish_and_starts_no_more,
    a_second_interrupt_ends_running_work,
    a_closed_terminal_lets_running_work_finish,
    an_interrupted_plan_takes_no_further_step;
    posix:
    a_step_that_ignores_term_is_killed_and_its_folder_removed,
    a_step_may_signal_its_own_group;
    ssh_powershell:
    a_flood_of_output_does_not_put_off_a_timeout,
    a_second_interrupt_ends_running_work,
);

fn a_timeout_ends_all_that_the_step_started(project: &Project) {
    let command = project.command(
        "timeout 300 sleep 300 & echo $!; wait",
        "[Diagnostics.Process]::Start('timeout', '300 sleep 300').Id; sleep 300",
    );
    let seconds = project.pick(3, 15);
    let outcome = project.json(&format!("{command} --timeout {seconds} -t box")).failed();
    assert_has(outcome.error("box"), &["volley/timeout", &format!("{seconds} s")]);
    let value = outcome.value("box");
    assert!(value["exit_code"].is_null());
    let pid = value["stdout"].as_str().unwrap();
    assert!(pid.trim().parse::<u32>().is_ok() && !project.is_running(pid));
    assert_eq!(project.list("../tmp"), [""; 0]);
}

fn a_step_that_ignores_term_is_killed_and_its_folder_removed(project: &Project) {
    project.task("stubborn", "{}", "trap '' TERM; echo $$; while :; do sleep 1; done");
    let outcome = project.json("task run demo::stubborn --timeout 3 -t box").failed();
    assert_has(outcome.error("box"), &["volley/timeout"]);
    assert!(!project.is_running(outcome.value("box")["_output"].as_str().unwrap()));
    assert_eq!(project.list("../tmp"), [""; 0]);
}

/// A `sleep` that takes ten times too long stands for a machine so busy that every look at it is slow.
#[test]
fn a_step_that_ignores_term_is_killed_on_a_slow_machine_too() {
    let project = Project::local();
    project.write("bin/sleep", "#!/bin/sh\n[ $1 != 0.1 ] || set 1\nexec /bin/sleep $1\n");
    fs::set_permissions(project.path("bin/sleep"), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", project.absolute("bin"));
    a_step_that_ignores_term_is_killed_and_its_folder_removed(&project.env("PATH", &path));
}

fn a_flood_of_output_does_not_put_off_a_timeout(project: &Project) {
    let command = project.command("yes $(seq 100)", "while ($true) { 'y' * 10000 }");
    let seconds = project.pick(1, 6);
    let outcome =
        project.json(&format!("{command} --stream --max-output 1K --timeout {seconds} -t box"));
    assert_has(outcome.error("box"), &["volley/timeout"]);
}

fn a_step_may_signal_its_own_group(project: &Project) {
    project.write("tidy.sh", "#!/bin/sh\ntrap '' TERM\nkill 0\necho alive\nexit 3\n");
    let value = project.json("script run tidy.sh -t box").failed().value("box");
    assert!(value["stdout"] == "alive\n" && value["exit_code"] == 3, "{value}");
}

#[test]
fn a_reader_that_pauses_does_not_put_off_a_timeout() {
    let reader = r#""$0" "$@" | { until [ -e go ]; do sleep 0.05; done; tail -n 3; }"#;
    let project = Project::local().wrapped_in(&["sh", "-c", reader]);
    let running = project
        .start("command run 'echo $$ >pid; exec yes' --stream --max-output 1K --timeout 3 -t box");
    wait_until("the command is ended", || {
        project.has("pid") && !project.read("pid").is_empty() && !is_running(&project.read("pid"))
    });
    project.write("go", "");
    running.finish().prints(&["1 failed"]).complains(&["dropped_output"]);
}

/// A command that notes its start in `log`, and ends once `go` exists.
fn gated(project: &Project) -> String {
    let (log, go) = (project.absolute("log"), project.absolute("go"));
    project.pick(
        format!("echo $$ >>{log}; until [ -e {go} ]; do sleep 0.05; done"),
        format!("$PID >>{log}; while (-not (Test-Path {go})) {{ sleep 0.05 }}"),
    )
}

fn one_interrupt_lets_running_work_finish_and_starts_no_more(project: &Project) {
    let running =
        project.start(&format!("command run '{}' -t both -c 1 --format json", gated(project)));
    wait_until("the command starts", || project.has("log"));
    running.interrupt();
    running.wait_for("Starting nothing new");
    project.write("go", "");
    let outcome = running.finish().exits(130);
    assert_eq!(
        [&outcome.result("box")["status"], &outcome.result("box2")["status"]],
        ["success", "skipped"]
    );
    assert_eq!(project.read("log").lines().count(), 1);
    assert_eq!(
        project.json("inventory show --rerun failure").document()["targets"],
        serde_json::json!(["box2"])
    );
}

fn a_second_interrupt_ends_running_work(project: &Project) {
    let running = project.start(&format!("command run '{}' -t box --format json", gated(project)));
    wait_until("the command starts", || project.has("log") && !project.read("log").is_empty());
    running.interrupt();
    running.wait_for("Starting nothing new");
    running.signal(Signal::SIGTERM);
    assert_has(running.finish().exits(130).error("box"), &["volley/cancelled"]);
    assert!(!project.is_running(&project.read("log")));
}

fn a_closed_terminal_lets_running_work_finish(project: &Project) {
    let running = project.start(&format!("command run '{}' -t both -c 1", gated(project)));
    wait_until("the command starts", || project.has("log"));
    running.signal(Signal::SIGHUP);
    running.wait_for("Starting nothing new");
    running.signal(Signal::SIGHUP);
    project.write("go", "");
    running.finish().exits(130).prints(&["1 successful", "1 skipped"]);
}

#[test]
fn under_nohup_a_closed_terminal_stops_nothing() {
    let project = Project::local().wrapped_in(&["nohup"]);
    let running = project.start(&format!("command run '{}' -t both -c 1", gated(&project)));
    wait_until("the command starts", || project.has("log"));
    running.signal(Signal::SIGHUP);
    project.write("go", "");
    running.finish().ok().prints(&["2 successful"]);
}

fn an_interrupted_plan_takes_no_further_step(project: &Project) {
    let (first, second) = (gated(project), project.absolute("second"));
    project.plan("two", &format!("steps:\n- {{command: '{first}', targets: box}}\n- {{command: touch {second}, targets: box}}"));
    let running = project.start("plan run demo::two");
    wait_until("the command starts", || project.has("log"));
    running.interrupt();
    running.wait_for("Starting nothing new");
    project.write("go", "");
    running.finish().exits(130).complains(&["interrupted before this step", "plans/two.yaml:4"]);
    assert!(!project.has("second"));
}

#[test]
fn a_rerun_after_a_killed_run_does_not_take_the_targets_of_the_one_before() {
    let project = Project::local();
    project.run("command run false -t box2").failed();
    let running = project.start(&format!("command run '{}' -t box", gated(&project)));
    wait_until("the command starts", || project.has("log"));
    let rerun = || project.run("inventory show --rerun failure");
    rerun().ok().prints(&["box2"]);
    running.signal(Signal::SIGKILL);
    project.write("go", "");
    running.finish();
    rerun().failed().complains(&["was killed", "volley plan resume 2"]);
    project.run("command run false -t box").failed();
    rerun().ok().never_shows("box2");
}

#[test]
fn an_interrupted_plan_claims_no_more_and_no_less_than_was_done() {
    let project = Project::local();
    let held = format!("{{command: '{}', targets: both, concurrency: 1}}", gated(&project));
    let brief = "{command: 'true', targets: both}";
    project.plan("it", &format!("steps: [{brief}, {held}, {brief}]"));
    let running = project.start("plan run demo::it");
    wait_until("the command starts", || project.has("log"));
    running.interrupt();
    running.wait_for("Starting nothing new");
    project.write("go", "");
    let lines = ["Unfinished on 1 target: box\n", "Skipped on 1 target: box2 (part way)"];
    running.finish().exits(130).prints(&lines);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_step_that_cannot_be_ended_for_want_of_a_session_says_so() {
    let sshd = Sshd::start("MaxSessions 1");
    let project = sshd.project();
    let outcome = project.json(&format!("command run '{}' -t box --timeout 1", gated(&project)));
    project.write("go", "");
    wait_until("the command ends", || !is_running(project.read("log").trim()));
    assert_has(outcome.failed().error("box"), &["could not be ended", "MaxSessions"]);
}
