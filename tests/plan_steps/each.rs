//! Steps that are evaluated for each target, and for each item.

use serde_json::json;

use super::with_plan;
use crate::support::fleet::{remove, take_log, take_sorted_log};

#[test]
fn a_step_that_names_the_target_is_evaluated_for_each_and_so_is_its_when() {
    let project = with_plan(
        r#"
steps:
  - {name: own, command: "echo {{ target.name }}"}
  - {name: some, task: demo::mark, parameters: {step: a}, when: "{{ target.name == 'web2' }}"}
  - {name: sizes, eval: "{{ own.find(target).stdout | length }}"}
  - message: "is {{ sizes[target.name] }} long"
  - {task: demo::mark, parameters: {step: b}, targets: lb}
  - {command: "false", when: "{{ target.name == 'none' }}"}
return: ["{{ own | map(attribute='stdout') | list }}", "{{ some | map(attribute='changed') | list }}"]"#,
    );
    let outcome =
        project.json("plan run demo::it").ok().complains(&["[web1] is 5 long", "[web2] is 5"]);
    assert_eq!(outcome.document(), json!([["web1\n", "web2\n"], [false, true]]));
    assert_eq!(take_log(&project), "web2 a, lb b");
    project.run("plan run demo::it").ok().prints(&[
        "Starting: command 'echo {{ target.name }}' on web",
        "Starting: task demo::mark on web2\n",
        "Not run: the command step on line 9",
    ]);
}

#[test]
fn a_parameter_or_a_loop_variable_named_target_keeps_its_meaning() {
    let project = with_plan("steps: []");
    project.plan(
        "it",
        r#"
parameters: {target: {default: lb}}
steps: [{name: ran, command: "echo {{ target }}", targets: web}]
return: "{{ ran.first.stdout }}""#,
    );
    assert_eq!(project.json("plan run demo::it").ok().document(), "lb\n");
    project.plan("it", "steps: [{message: '{% for target in [1, 2] %}{{ target }}{% endfor %}'}]");
    project.run("plan run demo::it").ok().prints(&["\n12\n"]);
}

#[test]
fn each_target_takes_its_own_items_in_order_and_a_resume_goes_on_at_the_item() {
    let project = with_plan(
        r#"
steps:
  - name: all
    task: demo::mark
    for_each: "{{ ['a', 'b', 'c', 'd'] if target.name == 'web1' else [] }}"
    parameters: {step: "{{ item }}"}
    when: "{{ item != 'b' }}"
return: "{{ all }}""#,
    );
    project.write("fail-web1-c", "");
    project.run("plan run demo::it").failed().prints(&[
        "changed     task demo::mark (a)",
        "failed      task demo::mark (c)",
        "c went wrong",
    ]);
    assert_eq!(take_log(&project), "web1 a, web1 c");

    remove(&project, "fail-web1-c");
    let resumed = project.json("plan resume").ok();
    assert_eq!(take_log(&project), "web1 c, web1 d");
    let ran = |item| json!({"changed": true, "by": "web1", "item": item});
    let skipped = json!({"changed": false, "skipped": true, "item": "b"});
    assert_eq!(
        resumed.value("web1"),
        json!({"changed": true, "items": [ran("a"), skipped, ran("c"), ran("d")]})
    );
    assert_eq!(resumed.value("web2"), json!({"changed": false, "items": []}));
    project.run("history show").ok().never_shows("unfinished").never_shows("failed");
}

#[test]
fn items_are_parts_of_a_turn_and_a_rollback_sees_that_an_earlier_one_has_changed() {
    let project = with_plan(
        r#"
steps:
  - rollout:
      batch: 1
      steps: [{name: all, task: demo::mark, for_each: [a, b], parameters: {step: "{{ item }}"}}]
      rollback: [{task: demo::mark, parameters: {step: undo}, when: "{{ all.changed }}"}]
    when: "{{ target.name != 'web1' }}""#,
    );
    project.write("fail-web2-b", "");
    project.run("plan run demo::it").failed().prints(&["task demo::mark (b)", "rolled back"]);
    assert_eq!(take_log(&project), "web2 a, web2 b, web2 undo");
}

#[test]
fn a_called_plan_gets_the_default_targets_or_runs_for_each_target_and_item() {
    let project = with_plan(
        r#"
steps:
  - {plan: demo::inner, parameters: {step: all}}
  - {plan: demo::inner, parameters: {step: one}, when: "{{ target.name == 'web2' }}"}
  - {name: each, plan: demo::inner, for_each: [x, z], parameters: {step: "{{ item }}{{ target.name[3] }}"}}
return: "{{ each }}""#,
    );
    project.plan(
        "inner",
        r#"
parameters: {targets: {type: TargetSpec}, step: {type: String}}
targets: "{{ targets }}"
steps: [{task: demo::mark, parameters: {step: "{{ step }}"}}]
return: "{{ step }}""#,
    );
    project.write("fail-web1-z1", "");
    project.run("plan run demo::it").failed().complains(&["plan demo::inner failed on 1 target"]);
    assert_eq!(
        take_sorted_log(&project),
        "web1 all, web1 x1, web1 z1, web2 all, web2 one, web2 x2, web2 z2"
    );
    remove(&project, "fail-web1-z1");
    let returned = project.json("plan resume").ok().document();
    assert_eq!(returned, json!({"web1": ["x1", "z1"], "web2": ["x2", "z2"]}));
    assert_eq!(take_log(&project), "web1 z1");
}

#[test]
fn a_password_in_an_item_reaches_no_output() {
    let project = with_plan(
        r#"
steps:
  - name: all
    command: test -n "$PASSWORD"
    env_vars: {PASSWORD: "{{ item.password }}"}
    for_each: [{name: shop, password: kept-from-sight-1}, {name: mail, password: kept-from-sight-2}]
    when: "{{ item.name == 'shop' }}"
return: "{{ all }}""#,
    );
    for format in ["-v", "--format json", "--events -", "--noop --format json"] {
        project.run(&format!("plan run demo::it {format}")).ok().never_shows("kept-from-sight");
    }
}

#[test]
fn trim_blocks_leaves_out_the_line_end_after_a_tag() {
    let project = with_plan(
        r#"
parameters: {folder: {}}
steps:
  - {template: demo/list.j2, destination: "{{ folder }}/plain", targets: lb}
  - {template: demo/list.j2, destination: "{{ folder }}/trimmed", trim_blocks: true, targets: lb}"#,
    );
    project.write("templates/list.j2", "{% for n in [1, 2] %}\n{{ n }}\n{% endfor %}\n");
    project.run(&format!("plan run demo::it folder={}", project.absolute("."))).ok();
    assert_eq!(project.read("plain"), "\n1\n\n2\n\n");
    assert_eq!(project.read("trimmed"), "1\n2\n");
}
