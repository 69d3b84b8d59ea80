//! A test fails whenever its plan has not done what it says.

use super::{assert_each, assert_pass, project};
use crate::support::Project;

/// `demo::it` tries the package and installs it on `web`, and runs `check` on `web1`.
fn installing_project() -> Project {
    let project = project();
    project.plan(
        "it",
        "steps:
  - {task: package, targets: web, parameters: {action: install, name: old}, noop: true}
  - {task: package, targets: web, parameters: {action: install, name: new}}
  - {name: checked, command: check, targets: web1}
return: {list: [1, '{{ checked.first.stdout }}']}",
    );
    project
}

#[test]
fn each_expectation_can_fail() {
    let common =
        "plan: demo::it, stubs: [{task: package, value: {changed: true}}, {command: check}]";
    let failing = "stubs: [{task: package, targets: web2, error: full}, {task: package}]";
    assert_each(
        &installing_project(),
        "failed",
        common,
        &[
            ("expect: {status: failure}", "was to fail, but has succeeded"),
            (&format!("{failing}, expect: {{targets: {{web2: failure}}}}"), "was to succeed"),
            (&format!("{failing}, expect: {{error: ful}}"), "not with this error"),
            (&format!("{failing}, expect: {{error: {{kind: a/b, msg: full}}}}"), "not with this"),
            (&format!("{failing}, expect: {{status: failure, return: null}}"), "returned nothing"),
            ("expect: {targets: {web: unchanged}}", "web1 and 1 other target is changed, not"),
            ("expect: {targets: {localhost: success}}", "is untouched, not success"),
            ("expect: {calls: [{command: check, targets: web}]}", "never made on web2"),
            ("expect: {calls: [{command: chec}]}", "never made"),
            ("expect: {calls: [{command: check, times: 0}]}", "made 1 time, not 0"),
            ("expect: {calls: [{task: package, times: 1}]}", "made 2 times, not 1"),
            (
                "expect: {calls: [{command: check, run_as: root}]}",
                "call 5 below has the same name, but differs in run_as",
            ),
            ("expect: {calls: [{task: package, parameters: {name: old}}]}", "never made"),
            ("expect: {order: [{command: check}, {task: package}]}", "not made after call 5"),
            ("expect: {return: {list: [1, ok]}}", "returned \"\" at list[1]"),
            ("expect: {return: null}", "returned {\"list\""),
            ("expect: {return: {}}", "returned {\"list\""),
        ],
    );
}

#[test]
fn statuses_are_those_of_a_runs_summary() {
    let tests = "
- name: stopped on the way
  plan: demo::it
  stubs: [{task: package, targets: web2, noop: false, exit_code: 1}, {task: package}]
  expect: {status: failure, targets: {web1: unfinished, web2: failure}}
- name: a dry run sends no command
  plan: demo::it
  noop: true
  stubs: [{task: package, targets: web2, value: {changed: true}}, {task: package, value: {changed: false}}]
  expect: {targets: {web2: changed}, calls: [{task: package, targets: web, times: 2}, {command: '*', times: 0}]}";
    assert_pass(&installing_project(), 2, tests);
}

#[test]
fn a_call_without_a_stub_fails_the_test_whatever_the_plan_does_about_it() {
    let project = project();
    let caught = [
        "run_command('rm x', web, '_catch_errors' => true)",
        "file::delete('x')",
        "puppetdb_query('nodes {}')",
        "prompt('Sure', 'default' => 'y')",
        "resolve_references({'_plugin' => 'task', 'task' => 'facts'})",
        "wait_until_available(web2)",
    ];
    for (index, code) in caught.iter().enumerate() {
        let plan = format!("plan demo::p{index}() {{ catch_errors() || {{ {code} }} }}");
        project.write(&format!("plans/p{index}.pp"), plan);
    }
    assert_each(
        &project,
        "failed",
        "stubs: [{command: rm x, targets: web1}], expect: {status: success}",
        &[
            (
                "plan: demo::p0",
                "no stub fits command 'rm x' on web2; if the call is right, add the stub {command: \"rm x\"}",
            ),
            ("plan: demo::p0, expect: {status: failure}", "no stub fits"),
            ("plan: demo::p1", "no stub fits function 'file::delete'"),
            ("plan: demo::p2", "no stub fits function 'puppetdb_query'"),
            ("plan: demo::p3", "no stub fits prompt 'Sure [y]'"),
            ("plan: demo::p4", "no stub fits plugin 'task'"),
            ("plan: demo::p5", "{wait_until_available: true}"),
        ],
    );
}

#[test]
fn a_mistake_in_the_plan_is_not_the_failure_that_a_test_expects() {
    let project = project();
    let broken = "{command: '{{ it.stdout.absent.more }}'}";
    let rollout = |keys: &str| format!("steps: [{{targets: web, rollout: {{{keys}}}}}]");
    project
        .plan("typed", "parameters: {size: {type: Integer}}\nsteps: []")
        .plan(
            "late",
            "steps: [{name: it, command: a, targets: web}, {eval: '{{ it.first.absent.more }}'}]",
        )
        .write("plans/parallel.pp", "plan demo::parallel() { parallelize([1]) |$n| { run_script(\"absent${n}\", web) } }")
        .plan("dropping", "on_failure: drop_target\nsteps: [{plan: demo::script, targets: web, parameters: {targets: '{{ target }}'}}]")
        .plan("script", "parameters: {targets: {type: TargetSpec}}
targets: '{{ targets }}'
steps: [{name: it, command: a}, {script: 'absent{{ it.first.stdout }}'}]")
        .plan("turn", &rollout(&format!("steps: [{{name: it, command: a}}, {broken}]")))
        .plan(
            "undo",
            &rollout(&format!(
                "steps: [{{name: it, command: a}}, {{command: b}}], rollback: [{broken}]"
            )),
        );
    assert_each(
        &project,
        "failed",
        "stubs: [{command: a}, {command: b, exit_code: 1}], expect: {status: failure}",
        &[
            ("plan: demo::typed, parameters: {size: big}", "'size' must be Integer"),
            ("plan: demo::late", "absent"),
            ("plan: demo::parallel", "there is no file 'absent1'"),
            ("plan: demo::dropping", "there is no file 'absent'"),
            ("plan: demo::turn", "has stopped a part of the plan"),
            ("plan: demo::undo", "has stopped a part of the plan"),
        ],
    );
    let on_purpose = "- {name: it, plan: demo::typed, parameters: {size: big}, expect: {error: '*must be Integer*'}}";
    assert_pass(&project, 1, on_purpose);
}
