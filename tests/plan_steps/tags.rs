//! `--tags` and `--skip-tags`.

use super::with_plan;
use crate::support::Project;
use crate::support::fleet::{remove, take_log};

fn tagged() -> Project {
    let project = with_plan("steps: []");
    project.plan(
        "it",
        r#"
targets: lb
steps:
  - {name: word, eval: users}
  - {task: demo::mark, parameters: {step: first}, tags: always}
  - {task: demo::mark, parameters: {step: "{{ word }}"}, tags: [access]}
  - {task: demo::mark, parameters: {step: wipe}, tags: [never, wipe]}
  - {plan: demo::inner}
  - {plan: demo::inner, tags: again}
  - {task: demo::mark, parameters: {step: last}}"#,
    );
    project.plan(
        "inner",
        r#"
targets: lb
steps:
  - {task: demo::mark, parameters: {step: keys}, tags: [access, keys]}
  - {task: demo::mark, parameters: {step: plain}}"#,
    );
    project
}

#[test]
fn tags_choose_steps_in_a_plan_and_in_those_that_it_calls() {
    let project = tagged();
    for (flags, expected) in [
        ("", "first users keys plain keys plain last"),
        ("--tags access", "first users keys keys"),
        ("--tags again --skip-tags keys", "first plain"),
        ("--tags wipe,keys --skip-tags always --skip-tags again", "wipe keys"),
    ] {
        project.run(&format!("plan run demo::it {flags}")).ok();
        assert_eq!(take_log(&project).replace("lb ", "").replace(',', ""), expected, "{flags}");
    }
}

#[test]
fn puppet_code_runs_whole_if_its_step_is_chosen_and_otherwise_not_at_all() {
    let project = tagged();
    project.write("plans/code.pp", "plan demo::code() { run_plan('demo::inner') }");
    project.plan("it", "parameters: {name: {default: demo::code}}\nsteps: [{plan: '{{ name }}'}, {plan: demo::bolt}]");
    project
        .write("plans/bolt.yaml", "steps:\n- tags: one\n  eval: |\n    run_plan('demo::code')\n");
    project.run("plan run demo::it --tags one").ok();
    assert_eq!(take_log(&project), "lb keys, lb plain");
}

#[test]
fn a_tag_that_no_step_has_is_refused() {
    let project = tagged();
    project
        .run("plan run demo::it --skip-tags acess")
        .failed()
        .complains(&["has the tag 'acess'", "'access'"]);
    project
        .run("plan run demo::it --tags nothing-like-it")
        .failed()
        .complains(&["its tags are access, again"]);
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_resume_keeps_the_tags() {
    let project = tagged();
    project
        .write("fail-lb-users", "")
        .run("plan run demo::it --tags access --skip-tags again --skip-tags always")
        .failed();
    remove(&project, "fail-lb-users");
    project.run("plan resume --tags wipe").failed().complains(&["cannot be given other tags"]);
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "lb users, lb users, lb keys");
}
