//! Bolt's YAML plans, with Volley's further keys.

use serde_json::json;

use super::plan;
use crate::support::fleet::{fleet, remove, statuses, take_log};
use crate::support::{REPOSITORY, assert_has};

const ROLLOUT: &str = r#"steps:
  - name: release
    targets: $targets
    rollout:
      batch: [1, 50%]
      steps:
        - name: first
          task: demo::mark
          parameters: {step: a}
        - command: "test ${first['by']} != web2"
          when: $target.name =~ /^web/
      rollback:
        - task: demo::mark
          parameters: {step: undo}
          when: $first['changed']
"#;

#[test]
fn a_rollout_has_puppet_expressions() {
    let manual =
        std::fs::read_to_string(format!("{REPOSITORY}/docs/reference/puppet-plans.md")).unwrap();
    assert_has(manual, &[ROLLOUT]);
    let project = fleet(4);
    project.write(
        "plans/it.yaml",
        format!("parameters: {{targets: {{type: TargetSpec}}}}\n{ROLLOUT}"),
    );
    let outcome = project.json("plan run demo::it -t web -c 1").failed();
    assert_eq!(
        (statuses(&outcome, "web1 web2 web3 web4"), take_log(&project)),
        ("+!..".into(), "web1 a, web2 a, web2 undo".into())
    );
    project
        .run("plan run demo::it -t web --noop")
        .ok()
        .prints(&["it needs `by` of a step that was not tried"]);
}

#[test]
fn code_that_acts_runs_once_and_is_resumed_like_a_step() {
    let project = fleet(1);
    project.write("fail-lb-web1", "").write("plans/it.yaml", r#"
steps:
  - {task: demo::mark, targets: web, when: false, parameters: {step: "${run_task('demo::mark', 'web', step => 'never')}"}}
  - task: demo::mark
    targets: lb
    parameters:
      step: |
        run_task("demo::mark", 'web', step => 'a').first['by']"#);
    project.run("plan run demo::it").failed();
    remove(&project, "fail-lb-web1");
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "web1 a, lb web1, lb web1");
}

#[test]
fn the_three_spellings_call_one_another() {
    let project = fleet(2);
    project.plan("jinja", r#"
parameters: {targets: {type: TargetSpec}}
steps: [{name: all, targets: "{{ targets }}", rollout: {batch: 1, steps: [{name: inner, plan: demo::bolt}]}}]
return: "{{ all }}""#);
    project.write("plans/bolt.yaml", "parameters: {targets: {type: TargetSpec}}\nsteps: [{name: it, plan: demo::leaf, targets: $targets}]\nreturn: $it.upcase");
    plan(
        &project,
        "leaf",
        "TargetSpec $targets",
        "return run_task('demo::mark', $targets, step => 'a').first['by']",
    );
    plan(
        &project,
        "it",
        "",
        "return run_plan('demo::jinja', 'web').map |$r| { $r['steps']['inner'] }",
    );
    assert_eq!(project.json("plan run demo::it").ok().document(), json!(["WEB1", "WEB2"]));
}

#[test]
fn an_error_is_underlined_in_the_yaml_before_anything_runs() {
    let project = fleet(1);
    for (step, parts) in [
        ("eval: |\n      $a = 1\n      $b = $a + $sise", ["it.yaml:6:17", "did you mean '$size'?"]),
        (
            "command: |\n      cat <<EOF | sh && ls\n    targets: web",
            ["it.yaml:5:", "a | block is Puppet code"],
        ),
        ("{command: $HOME/bin/x, targets: web}", ["it.yaml:4:15", "single quotes"]),
        ("{message: \"a\\t${size.upcse}\"}", ["it.yaml:4:", "did you mean 'upcase'?"]),
        ("{message: hi, when: \"$size\"}", ["it.yaml:4:", "without quotes"]),
    ] {
        project.write("plans/it.yaml", format!("parameters: {{size: {{default: 1}}}}\nsteps:\n  - {{task: demo::mark, targets: web}}\n  - {step}\n"));
        project.run("plan run demo::it").failed().complains(&parts);
    }
    assert_eq!(take_log(&project), "");
}
