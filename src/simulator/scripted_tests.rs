//! What plans, rollouts and resumes decide, where no shell and no printed text has a part in it.

use serde_json::json;

use super::scripted::{ScriptedRun, failure, success};
use crate::model::Status::{Failure, Skipped, Success};

/// `a` and then `b` on each target, `undo` as the rollback, and `after` on `lb` at the end.
fn rollout(keys: &str) -> String {
    format!(
        "steps:
  - name: up
    targets: web
    rollout: {{{keys}, steps: [{{name: a, command: a}}, {{name: b, command: b}}], rollback: [{{command: undo}}]}}
  - {{command: after, targets: lb}}
return: '{{{{ up }}}}'"
    )
}

/// Each target is drained, deployed to, checked and admitted, one at a time.
fn drained_rollout(key: &str) -> String {
    format!(
        "steps:
  - name: up
    targets: web
    rollout:
      batch: 1
      {key}
      steps:
        - {{command: 'drain-{{{{ target.name }}}}', targets: lb, idempotent: true}}
        - command: deploy
        - command: check
      always:
        - {{command: 'admit-{{{{ target.name }}}}', targets: lb}}
return: '{{{{ up }}}}'"
    )
}

const WHOLE_TURN: &str = "lb drain-web1, web1 deploy, web1 check, lb admit-web1";

#[tokio::test(start_paused = true)]
async fn batches_ramp_up_in_order_and_each_target_has_its_own_values() {
    let run = ScriptedRun::new(6, &rollout("batch: [1, 30%]"));
    let own = json!({"changed": true, "by": "web4"});
    run.reply("web4 a", [own.clone()]).reply("web4 b", [own.clone()]);
    let outcome = run.attempt().await.succeeded();
    assert_eq!(
        run.take_log(),
        "web1 a, web1 b, web2 a, web3 a, web2 b, web3 b, web4 a, web5 a, web4 b, web5 b, \
         web6 a, web6 b, lb after"
    );
    let steps = json!({"a": own, "b": own});
    assert_eq!(
        outcome.value_of("web4"),
        json!({"changed": true, "steps": steps, "failed_step": null, "rollback": null})
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_rollback_halts() {
    let run = ScriptedRun::new(3, &rollout("batch: 2, max_failures: 100%"));
    run.fail_once("web1 b").fail_once("web1 undo");
    let outcome = run.attempt().await.failed_with("the rollback of web1 failed");
    assert_eq!(outcome.statuses(), [Failure, Success, Skipped]);
    assert_eq!(outcome.value_of("web1")["rollback"]["status"], "failure");
}

#[tokio::test(start_paused = true)]
async fn always_ends_a_turn_after_success_and_after_rollback_but_not_after_a_failed_one() {
    let plan = drained_rollout("rollback: [{description: undo deploy, command: undo}]");
    let run = ScriptedRun::new(1, &plan);
    assert_eq!(run.attempt().await.succeeded().value_of("web1")["always"]["status"], "success");
    assert_eq!(run.take_log(), WHOLE_TURN);

    let run = ScriptedRun::new(1, &plan);
    run.fail_once("web1 deploy").fail_once("web1 undo");
    let outcome = run.attempt().await.failed_with("the rollback of web1 failed");
    assert_eq!(outcome.value_of("web1")["always"], json!(null));
    assert_eq!(run.take_log(), "lb drain-web1, web1 deploy, web1 undo");
    run.attempt().await.succeeded();
    assert_eq!(run.take_log(), format!("web1 undo, lb admit-web1, {WHOLE_TURN}"));
}

#[tokio::test(start_paused = true)]
async fn a_failure_of_always_halts_the_rollout_and_is_all_that_a_resume_repeats() {
    let run = ScriptedRun::new(2, &drained_rollout("max_failures: 100%"));
    run.fail_once("lb admit-web1");
    let outcome = run.attempt().await.failed_with("the `always` steps of web1 failed");
    assert_eq!(outcome.statuses(), [Failure, Skipped]);
    assert_eq!(run.take_log(), WHOLE_TURN);
    run.attempt().await.succeeded();
    assert_eq!(run.take_log(), format!("lb admit-web1, {}", WHOLE_TURN.replace('1', "2")));
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_the_plan_went_on_from_is_replayed() {
    let plan = "
steps:
  - {name: one, command: a, targets: web, catch_errors: true}
  - {command: b, targets: '{{ one.ok_set }}'}
return: '{{ one.error_set.names }}'";
    let run = ScriptedRun::new(2, plan);
    run.fail_once("web1 a").fail_once("web2 b").attempt().await.failed_with("failed on 1 target");
    assert_eq!(run.take_log(), "web1 a, web2 a, web2 b");
    assert_eq!(run.attempt().await.succeeded().value.to_json(), json!(["web1"]));
    assert_eq!(run.take_log(), "web2 b");
}

#[tokio::test(start_paused = true)]
async fn wait_repeats_until_success_and_otherwise_reports_the_last_error() {
    let plan = "
parameters: {patience: {type: Numeric, default: 100}, pause: {type: Numeric, default: PAUSE}}
steps:
  - {name: up, command: ask, targets: web, wait: {timeout: '{{ patience }}', interval: '{{ pause }}'}}
return: '{{ up }}'";
    let replies = [failure("try 1"), failure("try 2"), failure("try 3"), success("try 4")];
    let run = ScriptedRun::new(1, &plan.replace("PAUSE", "0.5"));
    let outcome = run.reply("web1 ask", replies.clone()).attempt().await.succeeded();
    assert_eq!(outcome.value_of("web1")["stdout"], "try 4");
    assert_eq!(run.take_log(), ["web1 ask"; 4].join(", "));

    // The interval is longer than the wait, so the second try is the one at the deadline.
    let run = ScriptedRun::new(1, &plan.replace("PAUSE", "600"));
    let outcome = run.reply("web1 ask", replies).attempt().await.failed_with("failed on 1 target");
    let value = outcome.value_of("web1");
    assert_eq!(value["stdout"], "try 2");
    assert_eq!(value["_error"]["details"]["tries"], 2);
}
