//! Batches, budgets, delegation and rollback.

use serde_json::json;

use super::{fleet, kind, remove, roll, statuses, take_log, take_sorted_log, wait_for_log};
use crate::support::assert_has;

#[test]
fn within_a_batch_each_target_goes_at_its_own_pace() {
    let project = fleet(3);
    roll(&project, "batch: 2");
    let running = project.write("hold-web1-a", "").start("plan run demo::roll");
    wait_for_log(&project, "web1 a");
    wait_for_log(&project, "web2 b");
    assert_eq!(take_sorted_log(&project), "web1 a, web2 a, web2 b");
    remove(&project, "hold-web1-a");
    running.finish().ok().prints(&[
        "Batch 1 of 2: web1, web2",
        "Batch 2 of 2 ended in",
        ": 1 changed",
    ]);
    assert_eq!(take_log(&project), "web1 b, web3 a, web3 b, lb after");
}

#[test]
fn a_failed_canary_is_rolled_back_and_halts_the_rest_whatever_the_budget() {
    let project = fleet(3);
    roll(&project, "batch: [1, 100%]; max_failures: 2");
    let outcome = project.write("fail-web1-b", "").json("plan run demo::roll").failed();
    assert_eq!(take_log(&project), "web1 a, web1 b, web1 undo");
    assert_eq!(
        (kind(&outcome), statuses(&outcome, "web1 web2 web3")),
        ("bolt/run-failure".into(), "!..".into())
    );
    let value = outcome.value("web1");
    assert_eq!(
        (&value["failed_step"], &value["rollback"]["status"]),
        (&"b".into(), &"success".into())
    );
    assert_eq!(project.json("inventory show --rerun failure").document()["count"], 3);
    project
        .run("plan run demo::roll")
        .failed()
        .prints(&[
            "web1  failed     at b: ",
            "b went wrong",
            "rollback: task demo::mark",
            "It has been rolled back.",
            "Skipped on 2 targets: web2, web3",
            "Failed on 1 target: web1 (rolled back)",
        ])
        .complains(&["the rollout halted: every target of batch 1 failed", "plans/roll.yaml:6"]);
}

#[test]
fn failures_within_the_budget_let_the_plan_go_on_and_an_unreachable_target_is_one() {
    let project = fleet(5);
    roll(&project, "batch: 2; max_failures: 33%");
    let line = "plan run demo::roll -t web1,down,web2,web3,web4,web5";
    let outcome = project.json(line).failed();
    assert_eq!(statuses(&outcome, "web1 down web2 web3 web4 web5"), "+!++++");
    assert_eq!(outcome.value("down")["rollback"], json!(null));
    assert!(take_log(&project).ends_with("lb after"));
    assert_eq!(
        project.json("inventory show --rerun failure").document()["targets"],
        json!(["down"])
    );
    project
        .run(line)
        .failed()
        .prints(&["Failed on 1 target (within the budget): down"])
        .never_shows("error:");

    let outcome = project.write("log", "").write("fail-web2-a", "").json(line).failed();
    assert_eq!(statuses(&outcome, "web1 down web2 web3 web4 web5"), "+!!+..");
    assert_eq!(take_sorted_log(&project), "web1 a, web1 b, web2 a, web3 a, web3 b");
}

#[test]
fn a_target_whose_outcome_is_unknown_is_not_rolled_back() {
    let project = fleet(1);
    roll(&project, "");
    project.task(
        "mark",
        "{}",
        r#"echo "$PT_step" >>log; [ "$PT_step" = a ] || kill -9 0; echo '{"changed": true}'"#,
    );
    let outcome = project.json("plan run demo::roll").failed();
    assert_has(outcome.error("web1"), &["volley/outcome-unknown"]);
    assert_eq!(take_log(&project), "a, b");
}

#[test]
fn a_delegate_does_one_thing_at_a_time_and_its_failure_is_the_targets() {
    let project = fleet(4);
    project.plan(
        "drain",
        r#"
steps:
  - name: up
    targets: web
    rollout:
      max_failures: 1
      steps:
        - name: drain
          targets: lb
          command: mkdir busy && sleep 0.05 && rmdir busy && [ {{ target.name }} != web3 ]
        - {name: never, command: 'false', when: false}
        - name: seen
          eval: "{{ [drain.exit_code, never.changed, never.stdout] }}"
        - message: "{{ target.name }} is drained"
        - {task: demo::mark, parameters: {step: a}}
return: "{{ [up.ok_set.names, up.error_set.names, up.first.value.steps.seen] }}""#,
    );
    let outcome =
        project.json("plan run demo::drain").failed().complains(&["[web4] web4 is drained"]);
    assert_eq!(outcome.document(), json!([["web1", "web2", "web4"], ["web3"], [0, false, null]]));
    assert_eq!(take_sorted_log(&project), "web1 a, web2 a, web4 a");
    project
        .run("plan run demo::drain --exclude lb")
        .failed()
        .complains(&["runs on lb, which is excluded"]);
    project.run("plan run demo::drain --limit web2").ok();
    assert_eq!(take_log(&project), "web2 a");
}

#[test]
fn a_pause_waits_or_asks() {
    let project = fleet(3);
    roll(&project, "batch: 1; pause: confirm");
    let outcome = project.run_with_input("plan run demo::roll", "yes\nn\n").failed();
    outcome.complains(&[
        "Go on with batch 2 of 3 (1 target)? [y/N]",
        "batch 3 was not confirmed: the answer was no",
    ]);
    assert_eq!(take_log(&project), "web1 a, web1 b, web2 a, web2 b");
    project
        .run("plan resume")
        .failed()
        .complains(&["batch 3 was not confirmed: there is no terminal"]);
    project.run_on_terminal("plan resume", "batch 3 of 3 (1 target)? [y/N]", "y\n").ok();
    assert_eq!(take_log(&project), "web3 a, web3 b, lb after");

    roll(&project, "batch: 1; pause: 600");
    let running = project.start("plan run demo::roll");
    running.wait_for("Pausing for 600 sec");
    running.interrupt();
    running.finish().exits(130);
    assert_eq!(take_log(&project), "web1 a, web1 b");
}

#[test]
fn a_bad_rollout_is_refused_before_anything_runs() {
    let project = fleet(2);
    let mark = "{task: demo::mark, parameters: {step: a}}";
    for (keys, cause) in [
        (format!("batch: 0, steps: [{mark}]"), "'batch' cannot be '0'"),
        (format!("batch: [1, 101%], steps: [{mark}]"), "'batch' cannot be [1, 101%]"),
        (format!("batch: [], steps: [{mark}]"), "give at least one size"),
        (format!("batch: ~, steps: [{mark}]"), "'batch' is empty"),
        (format!("max_failures: -1, steps: [{mark}]"), "'max_failures' cannot be '-1'"),
        (format!("pause: 5m, steps: [{mark}]"), "or `confirm`"),
        (format!("max_failure: 1, steps: [{mark}]"), "did you mean 'max_failures'?"),
        (format!("steps: [{{targets: web, rollout: {{steps: [{mark}]}}}}]"), "rollout"),
        ("steps: [{command: ls, targets: web}]".into(), "this names 2 targets"),
        ("steps: [{command: 'ls {{ target.vars.nope }}'}]".into(), "web1: "),
        (format!("steps: [{mark}], rollback: [{{task: nope}}]"), "nope"),
    ] {
        project.plan("bad", &format!("steps:\n- {{command: touch ran, targets: lb}}\n- {{targets: web, rollout: {{{keys}}}}}"));
        project.run("plan run demo::bad").failed().complains(&[cause, "plans/bad.yaml:4"]);
    }
    for flags in [
        "--batch 0",
        "--batch 1,,2",
        "--batch -1",
        "--batch 1.5",
        "--max-failures 200%",
        "--max-failures x",
    ] {
        project
            .run(&format!("command run 'touch ran' -t web {flags}"))
            .failed()
            .complains(&["give a whole number"]);
    }
    project.run("plan run demo::bad --batch 1").failed().complains(&["in a `rollout` step"]);
    assert!(!project.has("ran") && !project.has(".volley"));
}

#[test]
fn an_action_on_its_own_goes_in_batches_too() {
    let project = fleet(6);
    project.write("fail-web2-x", "").write("fail-web4-x", "");
    let outcome =
        project.json("task run demo::mark step=x -t web --batch 1,2 --max-failures 1").failed();
    assert_eq!(statuses(&outcome, "web1 web2 web3 web4 web5 web6"), "+!+!+.");
    assert_eq!(outcome.document()["error"]["kind"], "bolt/run-failure");
    assert_eq!(outcome.value("web1"), json!({"changed": true, "by": "web1"}));
    assert_eq!(take_sorted_log(&project), "web1 x, web2 x, web3 x, web4 x, web5 x");

    project
        .run("command run 'echo x >>log; false' -t web --max-failures 1 -c 1")
        .failed()
        .prints(&["4 skipped, 2 failed"]);
    assert_eq!(take_log(&project), "x, x");
}

#[test]
fn limit_and_exclude_narrow_every_selection_and_a_misspelt_name_is_refused() {
    let project = fleet(4);
    roll(&project, "batch: 1");
    project.run("plan run demo::roll --limit 'web[1-3]' --exclude web2").ok();
    assert_eq!(take_log(&project), "web1 a, web1 b, web3 a, web3 b");
    project.write("spared", "web1 # being repaired\r\nweb4\r\n");
    project.run("task run demo::mark step=x -t all --exclude @spared --exclude down,lb").ok();
    assert_eq!(take_sorted_log(&project), "web2 x, web3 x");
    assert_eq!(project.json("inventory show --limit web --exclude web1").document()["count"], 3);

    for verb in ["plan run demo::roll", "task run demo::mark -t web"] {
        project
            .run(&format!("{verb} --exclude wbe2"))
            .failed()
            .complains(&["no target matches 'wbe2'", "did you mean 'web2'?"]);
        project.run(&format!("{verb} --limit lb --exclude lb")).ok().complains(&["leave none"]);
        project.run(&format!("{verb} --limit ''")).failed().complains(&["empty value"]);
    }
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_rollout_that_allows_any_failure_speaks_of_no_budget() {
    let project = fleet(1);
    roll(&project, "max_failures: 100%");
    project.run("plan run demo::roll -t web1,down").failed().prints(&["Failed on 1 target: down"]);
}
