//! Mistakes in test files, and files that are no tests.

use super::{assert_each, project};

#[test]
fn each_mistake_has_its_place_and_a_hint() {
    let project = project();
    project
        .plan("it", "parameters: {targets: {type: TargetSpec}}\nsteps: []")
        .plan("bare", "steps: []");
    let results = assert_each(
        &project,
        "invalid",
        "plan: demo::it, targets: web, expect: {status: success}",
        &[
            ("expect: null", "expects nothing"),
            ("expect: {calls: [], targets: {}}", "expects nothing"),
            ("expect: {stauts: success}", "did you mean 'status'?"),
            ("expect: {status: failed}", "choose from success, failure"),
            ("expect: {status: success, error: a}", "has no error"),
            ("expect: {error: {}}", "says nothing"),
            ("expect: {targets: {wbe1: untouched}}", "did you mean 'web1'?"),
            ("expect: {targets: {spare: success}}", "no target in this selection"),
            ("expect: {targets: {web: untouched, web1: failure}}", "move this one up"),
            ("expect: {targets: [web1]}", "must be a map"),
            (
                "expect: {calls: [{command: a, targets: db, times: 0}]}",
                "no target or group named 'db'",
            ),
            ("expect: {calls: [{command: a, targets: 'db*', times: 0}]}", "no target matches"),
            ("expect: {calls: [{command: a, targets: [], times: 0}]}", "names no target"),
            ("expect: {calls: [{task: pakage, times: 0}]}", "did you mean 'package'?"),
            ("expect: {calls: [{task: 'pak*', times: 0}]}", "cannot be a pattern"),
            ("expect: {calls: [{plan: demo::bar, times: 0}]}", "did you mean 'demo::bare'?"),
            ("expect: {calls: [{script: demo/scripts/a, times: 0}]}", "there is no file"),
            ("expect: {calls: [{function: upcase, times: 0}]}", "not one of the functions"),
            ("expect: {calls: [{copy: '*', parameters: {onwer: a}}]}", "did you mean 'owner'?"),
            ("expect: {calls: [{command: a, exit_code: 1}]}", "unknown key 'exit_code'"),
            ("expect: {calls: [{command: a, times: once}]}", "must be a number"),
            ("expect: {order: [{template: demo/a.j2}]}", "a call of the task file"),
            ("stubs: [{task: package, parameters: {verison: '1'}}]", "did you mean 'version'?"),
            ("stubs: [{task: package, parameters: {action: instal}}]", "'action'"),
            ("stubs: [{task: package, parameters: {_run_as: a}}]", "beside `parameters`"),
            ("stubs: [{task: package, value: {version: 1.10}}]", "write '1.10'"),
            ("stubs: [{task: package, value: {}, stdout: a}]", "both 'value' and 'stdout'"),
            ("stubs: [{task: package, command: a}]", "write one entry for each"),
            ("stubs: [{comand: a, unreachable: true}]", "did you mean 'command'?"),
            ("stubs: [{command: a, value: {}}]", "unknown key 'value' in a stub of command"),
            ("stubs: [{command: a, unreachable: true, exit_code: 1}]", "leave one of them out"),
            ("stubs: [{command: a, times: 0}]", "out of range"),
            ("stubs: [{command: a, duration: 1m}]", "without a unit"),
            ("stubs: [{command: null}]", "needs 'command'"),
            ("stubs: [{targets: web1, exit_code: 1}]", "names no kind of call"),
            ("stubs: [{unreachable: false}]", "answers nothing"),
            ("stubs: [{apply_prep: web}]", "under `targets`"),
            ("stubs: [{prompt: '*'}]", "needs 'value'"),
            ("stubs: {command: a}", "must be a list"),
            ("name: row 0", "the same name"),
            ("params: {}", "did you mean 'parameters'?"),
            ("plan: null", "needs 'plan'"),
            ("plan: demo::ti", "did you mean 'demo::it'?"),
            ("plan: demo::bare", "has no `targets` parameter"),
            ("targets: null", "give the test `targets`"),
            ("targets: wbe", "did you mean 'web'?"),
            ("inventory: absent.yaml", "absent.yaml"),
            ("inventory: [web1]", "a map or a path"),
        ],
    );
    for (result, line) in results.iter().zip(1..) {
        let details = &result["errors"][0]["details"];
        assert_eq!(details["file"], project.absolute("tests/it.yaml"), "{result}");
        assert!(details["line"] == line && details["hint"].is_string(), "{result}");
    }
}

#[test]
fn finding_no_test_is_an_error() {
    let project = project();
    project.plan("it", "steps: []");
    project.run("plan test").failed().complains(&["no tests were found", "tests/*.yaml"]);
    project.write("tests/empty.yaml", "[]").run("plan test").failed().complains(&["no tests were"]);
    project.write("tests/it.yml", "- {name: one, plan: demo::it, expect: {status: success}}");
    project.run("plan test").ok().prints(&["1 passed"]);
    project.run("plan test --filter on tests/it.yml tests/it.yml").ok().prints(&["1 passed"]);
    project.run("plan test --filter two").failed().complains(&["no test has 'two' in its name"]);
    project.run("plan test demo::it").failed().complains(&["there is no file or folder"]);
    project.run("check tests/it.yml").failed().prints(&["volley plan test tests/it.yml"]);
}

#[test]
fn other_files_are_left_out_but_a_misshapen_test_is_not() {
    let project = project();
    let test = "{name: one, plan: demo::it, expect: {status: success}}";
    project
        .plan("it", "steps: []")
        .write("tests/it.yaml", format!("- {test}"))
        .write("tests/playbook.yml", "- {hosts: all, roles: [shop]}")
        .write("tests/fixtures/data.yaml", "{");
    let outcome = project.run("plan test").ok().never_shows("data.yaml");
    outcome.complains(&["playbook.yml:1:1: this file holds no tests of plans", "into a subfolder"]);
    project.run("plan test tests/playbook.yml").failed().prints(&["holds no tests of plans"]);

    project
        .write("tests/a.yaml", test)
        .write("tests/b.yaml", format!("cases: [{test}]"))
        .write("tests/c.yaml", "- name: [")
        .write("tests/d.yaml", format!("- {test}\n- text"));
    project.run("plan test").failed().prints(&[
        "put `- ` before the test's first key",
        "tests/b.yaml:1:1",
        "invalid YAML",
        "a test must be a map, but is text",
        "2 passed, 4 invalid",
    ]);
}
