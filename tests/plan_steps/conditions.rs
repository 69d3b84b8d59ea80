//! `changed_when` and `failed_when`.

use serde_json::json;

use super::with_plan;
use crate::support::fleet::take_log;

#[test]
fn the_conditions_decide_what_a_result_means() {
    for (step, expected) in [
        (
            "command: 'echo new', changed_when: \"{{ 'new' in result.stdout }}\"",
            json!([true, true]),
        ),
        (
            "command: 'echo old', changed_when: \"{{ 'new' in result.stdout }}\"",
            json!([true, false]),
        ),
        ("command: 'exit 1', failed_when: '{{ result.exit_code > 1 }}'", json!([true, null])),
        ("command: 'exit 2', failed_when: '{{ result.exit_code > 1 }}'", json!([false, null])),
        ("command: 'exit 2', failed_when: false, changed_when: false", json!([true, false])),
        (
            "command: 'echo ERROR', failed_when: \"{{ 'ERROR' in result.stdout }}\"",
            json!([false, null]),
        ),
        ("task: demo::mark, failed_when: \"{{ result.by == target.name }}\"", json!([false, true])),
        // A condition that only reads the output forgives nothing, and none forgives what did not end.
        (
            "command: no-such-program, failed_when: \"{{ 'ERROR' in result.stdout }}\"",
            json!([false, null]),
        ),
        ("command: sleep 30, timeout: 0.2, failed_when: false", json!([false, null])),
        ("command: 'true', targets: down, failed_when: false", json!([false, null])),
    ] {
        let plan = format!(
            "steps: [{{name: it, catch_errors: true, {step}}}]\nreturn: '{{{{ [it.first.ok, it.first.changed] }}}}'"
        );
        assert_eq!(with_plan(&plan).json("plan run demo::it").ok().document(), expected, "{step}");
    }
}

#[test]
fn a_wait_goes_on_until_the_condition_is_content() {
    let project = with_plan(
        r#"
steps:
  - command: echo try >>log; wc -l <log
    targets: lb
    failed_when: "{{ result.stdout | int < 3 }}"
    wait: {timeout: 60, interval: 0.01}"#,
    );
    project.run("plan run demo::it").ok();
    assert_eq!(take_log(&project), "try, try, try");
}

#[test]
fn an_error_in_a_condition_stops_the_plan_and_its_action_is_not_repeated() {
    let plan = |field: &str| {
        format!(
            r#"
targets: lb
steps:
  - name: it
    task: demo::mark
    for_each: [a, b]
    parameters: {{step: "{{{{ item }}}}"}}
    changed_when: "{{{{ result.{field} | length > 5 }}}}"
return: "{{{{ it.changed }}}}""#
        )
    };
    let project = with_plan("steps: []");
    project
        .plan("it", &plan("bye"))
        .run("plan run demo::it")
        .failed()
        .complains(&["has run on lb", "it.yaml:8"]);
    project.run("plan resume").failed().complains(&["has run on lb"]);
    assert_eq!(project.plan("it", &plan("by")).json("plan resume").ok().document(), false);
    assert_eq!(take_log(&project), "lb a, lb b");
}

#[test]
fn a_dry_run_cannot_tell_what_a_condition_on_the_output_would_say() {
    let project = with_plan("steps: [{command: 'true', changed_when: false}]");
    project.run("plan run demo::it --noop --detailed-exitcodes").ok();
    let project = with_plan(
        r#"
steps:
  - {name: it, command: 'true', changed_when: "{{ result.stdout != '' }}"}
  - {command: 'true', when: "{{ it.changed }}"}"#,
    );
    project
        .run("plan run demo::it --noop --detailed-exitcodes")
        .exits(2)
        .prints(&["Undetermined:"]);
    project.run("plan run demo::it --detailed-exitcodes").ok();
}
