//! `plan resume`

use std::fs;

use nix::sys::signal::Signal;

use super::{
    crash_and_reboot, fleet, kind, latest_id, latest_journal, remove, roll, statuses, take_log,
    take_sorted_log, wait_for_log,
};
use crate::support::assert_has;

const TWO_STEPS: &str = r#"
parameters: {word: {type: String, default: a}}
steps:
  - {name: one, task: demo::mark, parameters: {step: "{{ word }}"}, targets: web}
  - {name: two, task: demo::mark, parameters: {step: b, after: "{{ one.first.by }}"}, targets: web}
return: "{{ two }}""#;

#[test]
fn runs_only_what_failed_or_never_started_and_the_last_line_says_how() {
    let project = fleet(2);
    project.plan("two", TWO_STEPS).write("fail-web2-a", "");
    let outcome = project.run("plan run demo::two").failed();
    let id = latest_id(&project);
    assert!(
        outcome.stderr.ends_with(&format!("To resume: volley plan resume {id}\n")),
        "{outcome:?}"
    );
    remove(&project, "fail-web2-a");
    project.write("log", "").run("command run true -t lb").ok();

    project
        .run("plan resume")
        .ok()
        .prints(&[&format!("Resuming the run {id}"), "web1  changed earlier"]);
    assert_eq!(take_sorted_log(&project), "web1 b, web2 a, web2 b");
    assert_eq!(project.json(&format!("plan resume {id}")).ok().result("web1")["replayed"], true);
    assert_eq!(take_log(&project), "");
}

#[test]
fn what_a_reboot_has_left_in_doubt_is_sent_again_only_if_that_is_harmless_or_asked_for() {
    let project = fleet(2);
    roll(&project, "batch: 1");
    crash_and_reboot(&project, "plan run demo::roll", "web1 b");
    for _ in 0..2 {
        let outcome = project.json("plan resume").failed();
        assert_has(
            outcome.error("web1"),
            &["volley/outcome-unknown", "--retry-unknown", "--assume-done web1"],
        );
        assert_eq!(take_log(&project), "");
    }
    project
        .run("plan resume --assume-done web2")
        .failed()
        .complains(&["nothing is in doubt on web2"]);
    crash_and_reboot(&project, "plan resume --assume-done web1", "web2 a");
    project.run("plan resume --retry-unknown").ok();
    assert_eq!(take_log(&project), "web2 a, web2 b, lb after");

    project.plan("safe", &TWO_STEPS.replace("mark", "again"));
    crash_and_reboot(&project, "plan run demo::safe --limit web1", "web1 b");
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "web1 b");
}

#[test]
fn what_timed_out_is_in_doubt_too() {
    let project = fleet(1);
    project.plan("two", TWO_STEPS).write("hold-web1-b", "");
    assert_has(
        project.json("plan run demo::two --timeout 2").failed().error("web1"),
        &["volley/timeout"],
    );
    remove(&project, "hold-web1-b");
    assert_has(
        project.write("log", "").json("plan resume").failed().error("web1"),
        &["volley/outcome-unknown"],
    );
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_rolled_back_target_starts_afresh_with_a_fresh_budget() {
    let project = fleet(4);
    roll(&project, "batch: 2");
    project.write("fail-web2-b", "").run("plan run demo::roll").failed();
    remove(&project, "fail-web2-b");
    let outcome = project.write("log", "").json("plan resume").ok();
    assert_eq!(statuses(&outcome, "web1 web2 web3 web4"), "++++");
    assert_eq!(
        take_sorted_log(&project),
        "lb after, web2 a, web2 b, web3 a, web3 b, web4 a, web4 b"
    );
    let shown = project.json("history show").ok().document();
    let undone = |n: usize| shown["targets"][n]["earlier_rollbacks"].as_array().unwrap().len();
    assert_eq!([0, 1, 2, 3].map(undone), [0, 1, 0, 0]);
    let line = "An earlier attempt failed and was rolled back: The task failed";
    project.run("history show").ok().prints(&[&format!("web2: changed\n  {line}")]);
    project.run("history report").ok().prints(&[line]);
}

#[test]
fn an_unfinished_rollback_is_finished_first() {
    let project = fleet(1);
    roll(&project, "");
    crash_and_reboot(project.write("fail-web1-b", ""), "plan run demo::roll", "web1 undo");
    remove(&project, "fail-web1-b");
    project.run("plan resume").failed().prints(&["Its rollback failed"]);
    project.run("plan resume --retry-unknown").ok();
    assert_eq!(take_log(&project), "web1 undo, web1 a, web1 b, lb after");
    project.run("history show").ok().prints(&["was rolled back: The task failed"]);
}

#[test]
fn only_what_has_not_succeeded_can_be_mended() {
    let project = fleet(1);
    project.plan("two", TWO_STEPS).write("fail-web1-b", "").run("plan run demo::two").failed();
    let journal = fs::read(latest_journal(&project)).unwrap();
    project.write("log", "");
    assert_eq!(kind(&project.json("plan resume word=z").failed()), "volley/not-resumable");
    for (plan, cause) in [
        (TWO_STEPS.replace("default: a", "default: z"), "its arguments have changed"),
        (
            TWO_STEPS.replace("steps:", "steps:\n  - {command: echo new >>log, targets: web}"),
            "that step is now command",
        ),
        (TWO_STEPS.replacen("targets: web", "targets: lb", 1), "no longer comes to it"),
    ] {
        project
            .plan("two", &plan)
            .run("plan resume")
            .failed()
            .complains(&["has been done on web1", cause]);
    }
    for flags in
        ["-t web1", "--limit web1", "--rerun all", "--batch 1", "--max-failures 1", "--env-var A=b"]
    {
        project.run(&format!("plan resume {flags}")).failed().complains(&["cannot be given"]);
    }
    assert_eq!(
        (take_log(&project), fs::read(latest_journal(&project)).unwrap()),
        ("".into(), journal)
    );
    project.plan(
        "two",
        &TWO_STEPS.replace("step: b", "step: c").replace("steps:", "steps:\n  - message: hello"),
    );
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "web1 c");
}

#[test]
fn keeps_its_targets_its_flags_and_its_folder() {
    let project = fleet(3);
    let inventory = project.read("inventory.yaml");
    remove(&project, "inventory.yaml");
    project.write("sub/hosts.yaml", &inventory).write("sub/fail-web1-b", "");
    roll(&project, "batch: 1");
    let project = project.cd("sub");
    project.run("plan run demo::roll -i hosts.yaml").failed();
    remove(&project, "sub/fail-web1-b");

    let project = project.cd("");
    project
        .write("sub/log", "")
        .write("sub/hosts.yaml", inventory.replace("name: web3", "name: web9"));
    project
        .run("plan resume")
        .failed()
        .complains(&["web3 is one of this run's targets, and has left", "--exclude web3"]);
    project.write("gone", "web3").run("plan resume --exclude @gone").ok();
    assert_eq!(project.read("sub/log"), "web1 a\nweb1 b\nweb2 a\nweb2 b\nlb after\n");
}

#[test]
fn secrets_are_not_written_and_must_be_given_again() {
    let project = fleet(1);
    project.task("make", "{}", r#"echo '{"_sensitive": "hunter33", "plain": 1}'"#);
    let plan = r#"
parameters:
  key: {type: "Sensitive[String]"}
  db_password: {type: String}
  url: {type: String}
steps:
  - {name: made, task: demo::make, targets: web}
  - {command: "echo $A {{ db_password }} {{ url }}", env_vars: {A: "{{ key }}"}, targets: web}
  - {task: demo::mark, parameters: {step: b, with: "{{ made.first.plain }}"}, targets: web}"#;
    let secrets = "key=hunter11 db_password=hunter22 url=https://me:hunter44@example.com/";
    project.plan("secret", plan).write("fail-web1-b", "");
    let outcome =
        project.run(&format!("plan run demo::secret {secrets} --password hunter55")).failed();
    outcome.complains(&["key=... db_password=... url=..."]);
    remove(&project, "fail-web1-b");

    project.run("plan resume").failed().complains(&["must be given again: key, db_password, url"]);
    project.run(&format!("plan resume {secrets}")).failed().complains(&["Login password"]);
    let line = format!("plan resume {secrets} --password hunter55");
    let outcome =
        project.plan("secret", &plan.replace(".plain", ".sensitive")).json(&line).failed();
    assert_eq!(
        kind(&outcome.prints(&["the journal left out, as it is sensitive"])),
        "volley/not-resumable"
    );
    project.plan("secret", plan).run(&line).ok();
    let journal = fs::read_to_string(latest_journal(&project)).unwrap();
    assert!(!journal.contains("hunter"), "{journal}");
}

#[test]
fn an_interrupt_starts_nothing_new_and_says_how_to_resume() {
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let project = fleet(2);
        roll(&project, "batch: 1");
        let running = project.write("hold-web1-a", "").start("plan run demo::roll");
        wait_for_log(&project, "web1 a");
        running.signal(signal);
        running.wait_for("Starting nothing new");
        remove(&project, "hold-web1-a");
        let outcome = running.finish().exits(130);
        assert_eq!(
            outcome.stderr.lines().last().unwrap(),
            format!("To resume: volley plan resume {}", latest_id(&project))
        );
        assert_eq!(take_log(&project), "web1 a, web1 b");
        project.run("history list").ok().prints(&["interrupted"]);
        project.run("plan resume").ok();
        assert_eq!(take_log(&project), "web2 a, web2 b, lb after");
    }
}

#[test]
fn an_action_on_its_own_is_resumed_by_its_id() {
    let project = fleet(3);
    project.write("note.sh", "#!/bin/sh\necho \"$1 $WORD\" >>log; [ -e go ]");
    project
        .run("script run note.sh one --env-var WORD=hunter22 -t web --batch 1")
        .failed()
        .complains(&["--env-var WORD=..."]);
    let line = format!("plan resume {}", latest_id(&project));
    project.write("go", "").run(&line).failed().complains(&["must be given again: WORD"]);
    let outcome = project.json(&format!("{line} --env-var WORD=hunter22")).ok();
    assert_eq!(statuses(&outcome, "web1 web2 web3"), "+++");
    assert_eq!(take_log(&project), ["one hunter22"; 4].join(", "));
}
