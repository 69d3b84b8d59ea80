//! Resumes after the plan, or its targets, have been changed; and what an earlier try leaves owing.

use std::fs;

use super::{crash_and_reboot, fleet, latest_journal, remove, roll, take_log};

const MARK: &str = "{task: demo::mark, parameters: {step: a}, targets: web1}";

#[test]
fn a_step_put_in_before_one_in_doubt_does_not_make_that_run_twice() {
    let project = fleet(1);
    crash_and_reboot(
        project.plan("one", &format!("steps: [{MARK}]")),
        "plan run demo::one",
        "web1 a",
    );
    for inserted in ["{task: demo::again, targets: web1}", "{command: 'true', targets: lb}"] {
        project.plan("one", &format!("steps: [{inserted}, {MARK}]"));
        for flags in ["", "--assume-done web1"] {
            project
                .run(&format!("plan resume {flags}"))
                .failed()
                .complains(&["may have been done on web1", "--retry-unknown"]);
        }
    }
    assert_eq!(take_log(&project), "");
    project.run("plan resume --retry-unknown").ok();
    assert_eq!(take_log(&project), "web1 a");
}

#[test]
fn a_task_can_be_idempotent_but_for_some_calls() {
    let project = fleet(1);
    project.write(
        "tasks/again.json",
        r#"{"extensions": {"volley": {"idempotent": {"unless": {"step": "b"}}}}}"#,
    );
    for (step, status) in [("a", 0), ("b", 1)] {
        project.plan(
            "one",
            &format!("steps: [{{task: demo::again, parameters: {{step: {step}}}, targets: web1}}]"),
        );
        crash_and_reboot(&project, "plan run demo::one", &format!("web1 {step}"));
        project.run("plan resume").exits(status);
        assert_eq!(take_log(&project).is_empty(), status == 1);
    }
}

#[test]
fn an_action_in_doubt_halts_its_rollout_whatever_the_budget() {
    let project = fleet(3);
    roll(&project, "batch: 2; max_failures: 100%");
    crash_and_reboot(&project, "plan run demo::roll -c 1", "web2 b");
    project.run("plan resume").failed().complains(&["what was done on web2 is not known"]);
    project.run("plan resume --assume-done web2").ok();
    assert_eq!(take_log(&project), "web3 a, web3 b, lb after");
}

#[test]
fn an_excluded_canary_is_replaced() {
    let project = fleet(4);
    roll(&project, "batch: [1, 100%]");
    project.write("fail-web1-a", "").write("fail-web2-a", "").run("plan run demo::roll").failed();
    project.write("log", "").run("plan resume --exclude web1").failed();
    assert_eq!(take_log(&project), "web2 a");
}

#[test]
fn a_failed_rollback_that_is_taken_out_has_undone_nothing() {
    let project = fleet(1);
    roll(&project, "");
    project
        .write("fail-web1-b", "")
        .write("fail-web1-undo", "")
        .run("plan run demo::roll")
        .failed();
    remove(&project, "fail-web1-b");
    let plan = project.read("plans/roll.yaml");
    project
        .write("log", "")
        .write("plans/roll.yaml", plan.replace("a.changed", "false"))
        .run("plan resume")
        .ok();
    project.write("plans/roll.yaml", plan).run("plan resume").ok();
    assert_eq!(take_log(&project), "web1 b, lb after");
}

#[test]
fn a_change_by_a_try_that_failed_is_not_lost() {
    for wait in [", wait: {interval: 0.01}", ""] {
        let project = fleet(1);
        project.task("late", "{}", r#"if mkdir made; then echo '{"changed": true}'; exit 1; fi; echo '{"changed": false}'"#);
        project.plan("one", &format!("steps: [{{name: it, task: demo::late, targets: web1{wait}}}]\nreturn: '{{{{ it.changed }}}}'"));
        project.run("plan run demo::one").exits(wait.is_empty().into());
        assert_eq!(project.json("plan resume").ok().document(), true);
    }
}

#[test]
fn a_rollback_that_asks_a_repeated_step_what_it_did_is_not_trusted() {
    let project = fleet(1);
    roll(&project, "");
    project.write(
        "plans/roll.yaml",
        project.read("plans/roll.yaml").replacen("demo::mark", "demo::again", 1),
    );
    crash_and_reboot(&project, "plan run demo::roll", "web1 a");
    project
        .write("tasks/again.sh", project.read("tasks/again.sh").replace("true", "false"))
        .write("fail-web1-b", "");
    let outcome = project.run("plan resume").failed().never_shows("has been rolled back");
    outcome.prints(&[
        "needs `changed` of task demo::again on web1, which is not known",
        "Its rollback failed",
    ]);
}

#[test]
fn a_secret_is_kept_out_however_it_is_quoted_or_cut() {
    let project = fleet(1).env("HIDDEN", "hunter55");
    let inventory =
        project.read("inventory.yaml") + "vars: {db_password: {_plugin: env_var, var: HIDDEN}}";
    project.write("inventory.yaml", inventory).plan("one", r#"
parameters: {key: {type: "Sensitive[String]"}}
steps:
  - {command: "true {{ key | unwrap | quote }} {{ get_target('web1').vars.db_password }}", targets: web1}
  - fail: "{{ [key | unwrap] }}""#);
    for key in ["hunter'22", "hunter\\\"22", "hunter22\\nhunter33", &"hunter".repeat(30)] {
        project
            .write("key.json", format!(r#"{{"key": "{key}"}}"#))
            .run("plan run demo::one --params @key.json")
            .failed();
        let journal = fs::read_to_string(latest_journal(&project)).unwrap();
        assert!(journal.contains(r#""type":"result""#) && !journal.contains("hunter"), "{journal}");
    }
}
