//! `on_failure: drop_target`.

use super::with_plan;
use crate::support::REPOSITORY;
use crate::support::fleet::{fleet, remove, take_log, take_sorted_log};

const TWO_STEPS: &str = r#"
parameters: {targets: {type: TargetSpec}}
targets: "{{ targets }}"
on_failure: drop_target
steps:
  - {task: demo::mark, parameters: {step: a}}
  - {task: demo::mark, parameters: {step: b}}
return: done"#;

#[test]
fn the_others_go_on_and_a_rerun_takes_those_that_were_dropped() {
    let project = fleet(3);
    project.plan("it", TWO_STEPS).write("fail-web2-a", "");
    project
        .run("plan run demo::it -t web,down --detailed-exitcodes")
        .failed()
        .prints(&[
            "Dropped from the rest of the plan: web2, down",
            "Changed on 2 targets",
            "Failed on 2 targets:",
        ])
        .complains(&["went on without 2 targets: web2, down", "--rerun failure"])
        .never_shows("To resume");
    assert_eq!(take_sorted_log(&project), "web1 a, web1 b, web2 a, web3 a, web3 b");

    remove(&project, "fail-web2-a");
    let again = project.json("plan run demo::it --rerun failure").failed();
    assert_eq!(take_log(&project), "web2 a, web2 b");
    assert_eq!(again.document()["kind"], "volley/targets-dropped");
    assert_eq!(again.document()["details"]["value"], "done");
    assert!(again.error("down").contains("connect-error"));
    project
        .run("plan run demo::it -t web1,down --events -")
        .failed()
        .prints(&[r#""type":"targets_dropped","step":{"path":"1"},"targets":["down"]"#]);
}

#[test]
fn nothing_is_sent_to_a_dropped_target_by_any_called_plan_or_as_a_delegate() {
    let project = with_plan(
        r#"
on_failure: drop_target
steps:
  - {task: demo::mark, parameters: {step: a}, targets: [web, lb]}
  - plan: demo::puppet
  - rollout: {steps: [{task: demo::mark, parameters: {step: drain}, targets: lb}, {task: demo::mark, parameters: {step: c}}]}"#,
    );
    let called = "plan demo::puppet(TargetSpec $targets) {
        get_targets($targets).each |$it| { run_task('demo::mark', $it, step => 'b').first.value }
        run_task('demo::mark', 'web1,lb', step => 'named')
    }";
    project.write("plans/puppet.pp", called).write("fail-web1-a", "").write("fail-lb-a", "");
    project.run("plan run demo::it").failed().prints(&["web2 needs lb, which has failed earlier"]);
    assert_eq!(take_sorted_log(&project), "lb a, web1 a, web2 a, web2 b");
}

#[test]
fn a_plan_goes_on_only_if_it_says_so_itself() {
    let calling = |policy: &str| {
        let project = with_plan(&format!(
            "on_failure: {policy}\nsteps: [{{plan: demo::inner}}, {{task: demo::mark, parameters: {{step: c}}}}]"
        ));
        project.write("fail-web1-a", "");
        project
    };
    for (outer, inner, expected) in [
        ("drop_target", "drop_target", "web1 a, web2 a, web2 b, web2 c"),
        ("stop", "drop_target", "web1 a, web2 a, web2 b"),
        ("drop_target", "stop", "web1 a, web2 a"),
    ] {
        let project = calling(outer);
        project
            .plan("inner", &TWO_STEPS.replace("drop_target", inner))
            .run("plan run demo::it")
            .failed();
        assert_eq!(take_sorted_log(&project), expected, "{outer} around {inner}");
    }
}

#[test]
fn a_fail_step_drops_the_targets_that_it_holds_for_and_a_rollouts_budget_still_halts() {
    let project = with_plan(
        r#"
on_failure: drop_target
steps:
  - {fail: "{{ target.name }} is too old", when: "{{ target.name == 'web1' }}"}
  - rollout: {steps: [{task: demo::mark, parameters: {step: a}}]}
  - {task: demo::mark, parameters: {step: b}, targets: lb}"#,
    );
    project.run("plan run demo::it").failed().prints(&["web1 is too old"]);
    assert_eq!(take_log(&project), "web2 a, lb b");
    project.run("history show").ok().prints(&["web1 is too old"]);
    project
        .write("fail-web2-a", "")
        .run("plan run demo::it")
        .failed()
        .complains(&["the rollout halted"]);
    assert_eq!(take_log(&project), "web2 a");
}

#[test]
fn a_journal_of_format_2_with_items_a_guard_and_a_dropped_target_is_resumed() {
    let project = fleet(2);
    let sample = format!("{REPOSITORY}/tests/plan_steps/format-2");
    project.copy_from(sample.as_ref(), str::to_owned);
    std::fs::create_dir(project.path(".volley")).unwrap();
    std::fs::rename(project.path("runs"), project.path(".volley/runs")).unwrap();
    project.run("history show").ok().prints(&["echo web1 b", "too old"]);

    // The sample was made by root, and a login is among what an action rests on.
    let flags = if nix::unistd::geteuid().is_root() { "" } else { "--accept-changes" };
    let resumed = project.run(&format!("plan resume 20270101-043147-115 {flags}"));
    resumed.failed().complains(&["without 1 target: web2", "--limit NAMES"]);
    assert_eq!(take_log(&project), "last");
}
