//! `creates` and `unless`, and what a dry run and `--detailed-exitcodes` make of them.

use serde_json::json;

use super::with_plan;
use crate::support::Project;
use crate::support::fleet::take_log;

/// Writes a plan of one step for `box`, which returns that step's result.
fn one_step(project: &Project, step: serde_json::Value) {
    let plan = json!({"syntax": "jinja", "targets": "box", "steps": [step], "return": "{{ it }}"});
    project.write("plans/it.yaml", plan.to_string());
}

fn a_guarded_command_runs_once_and_a_dry_run_foretells_that(project: Project) {
    let [made, marked] = ["it's $made", "marked"].map(|name| project.absolute(name));
    let add_line = project.pick(r#"echo ran >>"$FILE""#, "Add-Content -LiteralPath $env:FILE ran");
    let exists = project.pick(r#"test -e "$FILE""#, "Test-Path -LiteralPath $env:FILE");
    for (key, guard, file) in [("creates", &*made, &made), ("unless", exists, &marked)] {
        one_step(
            &project,
            json!({"name": "it", "command": add_line, key: guard, "env_vars": {"FILE": file}}),
        );
        project
            .run("plan run demo::it --noop --detailed-exitcodes")
            .exits(2)
            .prints(&["would run, as"]);
        assert!(!project.has(file));
        assert_eq!(
            project.json("plan run demo::it --detailed-exitcodes").exits(2).value("box")["changed"],
            true
        );
        let again = project.json("plan run demo::it --detailed-exitcodes").ok().value("box");
        assert_eq!((&again["changed"], &again["exit_code"]), (&json!(false), &json!(null)));
        assert_eq!(project.read(file).trim(), "ran");
    }
}

#[test]
fn in_sh() {
    a_guarded_command_runs_once_and_a_dry_run_foretells_that(Project::local());
}

#[test]
#[ignore = "needs PowerShell and the WinRM endpoint; use tests/run"]
fn in_powershell() {
    let endpoint = crate::support::Endpoint::start(&[]);
    a_guarded_command_runs_once_and_a_dry_run_foretells_that(endpoint.project());
}

#[test]
fn a_guard_without_an_answer_runs_nothing() {
    let project = Project::local();
    one_step(&project, json!({"name": "it", "command": "touch ran", "unless": "no-such-program"}));
    assert!(
        project.json("plan run demo::it").failed().error("box").contains("volley/guard-failed")
    );
    one_step(
        &project,
        json!({"name": "it", "command": "touch ran", "unless": "sleep 30", "timeout": 0.3}),
    );
    assert!(
        project.json("plan run demo::it").failed().error("box").contains("volley/guard-failed")
    );
    assert!(!project.has("ran"));

    // This is how a guard asks whether a program is there.
    one_step(
        &project,
        json!({"name": "it", "command": "touch ran", "unless": "sh -c 'command -v no-such-program'"}),
    );
    project.run("plan run demo::it").ok();
    assert!(project.has("ran"));
}

#[test]
fn a_command_that_does_not_make_its_path_fails_and_a_resume_looks_again() {
    let project = Project::local();
    let step = |path| json!({"name": "it", "command": "echo ran >>made", "creates": project.absolute(path)});
    one_step(&project, step("maed"));
    assert!(project.json("plan run demo::it").failed().error("box").contains("volley/not-created"));
    one_step(&project, step("made"));
    assert_eq!(project.json("plan resume").ok().value("box")["changed"], true);
    assert_eq!(project.read("made"), "ran\n");
}

#[test]
fn a_resume_replays_a_guard_that_held_and_goes_on_after_it() {
    let project = with_plan(
        r#"
steps:
  - {command: "false", unless: "echo look >>log", targets: lb}
  - {task: demo::mark, parameters: {step: a}, targets: web1}
  - {command: "test -e go", targets: lb}"#,
    );
    project.run("plan run demo::it").failed();
    project.write("go", "").run("plan resume").ok();
    assert_eq!(take_log(&project), "look, web1 a");
}

#[test]
fn a_dry_run_goes_on_where_only_an_earlier_change_is_missing() {
    let project = with_plan(
        r#"
parameters: {folder: {}}
steps:
  - {command: "mkdir {{ folder }}", creates: "{{ folder }}"}
  - {task: file, parameters: {path: "{{ folder }}/conf", content: x}}
  - {command: "{{ folder }}/tool init", unless: "{{ folder }}/tool status"}
  - {task: demo::picky}
  - message: the end"#,
    );
    project.task("picky", r#"{"supports_noop": true}"#, "echo 'no database' >&2; exit 1");
    let line = format!("plan run demo::it folder={} --noop", project.absolute("new"));
    project.run(&line).ok().prints(&[
        "the end",
        "depend on an earlier step",
        "no database. An earlier step",
    ]);
    assert!(!project.has("new"));

    // With no change before it, the same failure is a real one.
    project.plan("it", "steps: [{task: demo::picky, targets: web}]");
    project.run("plan run demo::it --noop --detailed-exitcodes").failed();
}
