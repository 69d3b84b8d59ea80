//! `--where`. What an expression means is tested in src/plan/jinja/target_condition.

use serde_json::json;

use super::{fleet_with_data, times_gathered};
use crate::support::Project;
use crate::support::fleet::{remove, statuses, take_log, take_sorted_log};

const IS_OLD: &str = r#"--where "facts.stage == 'old'""#;

fn journals(project: &Project) -> String {
    let files = walkdir::WalkDir::new(project.path("../")).into_iter().flatten();
    let journals = files.filter(|it| it.path().extension() == Some("jsonl".as_ref()));
    journals.map(|it| std::fs::read_to_string(it.path()).unwrap()).collect()
}

#[test]
fn facts_are_gathered_only_where_the_inventory_does_not_decide() {
    let project = fleet_with_data();
    let condition = r#"--where "facts.stage == 'old' and 'web' in groups""#;
    project.run(&format!("task run demo::mark step=a -t all {condition}")).ok();
    assert_eq!((take_log(&project), times_gathered(&project)), ("web1 a".into(), 1));
    project.run("history show").ok().prints(&["--where facts.stage == 'old' and"]);
}

#[test]
fn a_target_without_the_value_is_left_out_and_named() {
    let project = fleet_with_data();
    let outcome = project.json(r#"inventory show --where "vars.role != 'web'""#).ok();
    assert_eq!(outcome.document()["targets"], json!(["db1", "down"]));
    outcome.complains(&["have no vars.role: lb;", "[ID: missing_value]"]);
    project
        .run(r#"task run demo::mark step=a -t web --where "vars.role == 'db'""#)
        .ok()
        .complains(&["--where leaves none", "[ID: no_targets]"]);
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_mistake_is_refused_before_anything_is_done() {
    let project = fleet_with_data();
    for (flags, complaint) in [
        (r#"--where "vars.rloe != 'db'""#, "did you mean 'vars.role'?"),
        (r#"--where "facts.stgae != 'new'" --limit web1"#, "did you mean 'facts.stage'?"),
        (r#"--where "'wbe' not in groups""#, "did you mean 'web'?"),
        (r#"--where "vars.role != 1""#, "for web1: this compares text with a number"),
        ("--where ''", "check that the variable is set"),
        ("--where true --where false", "given twice"),
    ] {
        let outcome = project.run(&format!("task run demo::mark step=a -t web {flags}")).failed();
        outcome.complains(&[complaint]).never_shows("warning");
    }
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_target_whose_facts_cannot_be_gathered_fails_and_is_not_acted_on() {
    let project = fleet_with_data();
    // The task `facts` cannot be copied to db1 at first, and nothing else stands in the way there.
    std::fs::remove_dir(project.path("../fleet/db1")).unwrap();
    project.write("../fleet/db1", "");
    let outcome =
        project.json(&format!("command run 'echo ran >>log' -t web1,db1 {IS_OLD}")).failed();
    assert_eq!((statuses(&outcome, "web1 db1"), take_log(&project)), ("+!".into(), "ran".into()));
    assert!(outcome.error("db1").starts_with("volley/undecided"), "{}", outcome.error("db1"));
    project.run("command run true --rerun failure").failed().complains(&["the same --where"]);

    remove(&project, "../fleet/db1");
    std::fs::create_dir(project.path("../fleet/db1")).unwrap();
    let history = project.json("history list").document();
    let id = history["runs"][0]["id"].as_str().unwrap();
    project.run(&format!("plan resume {id}")).ok().complains(&["the facts of 1 target"]);
    assert_eq!(take_log(&project), "ran");

    let shown = project.json(&format!("inventory show -t web2,down {IS_OLD}")).failed().document();
    assert_eq!((&shown["targets"], &shown["failed"][0]["target"]), (&json!([]), &json!("down")));
}

#[test]
fn a_resume_leaves_out_an_undecided_target_that_proves_not_to_be_meant() {
    let project = fleet_with_data();
    std::fs::remove_dir(project.path("../fleet/db1")).unwrap();
    project.write("../fleet/db1", "");
    project.run(&format!("task run demo::mark step=a -t db1,web1 --batch 1 {IS_OLD}")).failed();
    remove(&project, "../fleet/db1");
    std::fs::create_dir(project.path("../fleet/db1")).unwrap();
    project.write("stage", "new");
    project.run("plan resume").ok().complains(&["left out by --where: db1"]);
    assert_eq!(take_log(&project), "web1 a");
}

#[test]
fn a_plan_is_refused_if_a_target_of_any_step_cannot_be_judged() {
    let project = fleet_with_data();
    project.plan(
        "it",
        "steps:\n\
         - {task: demo::mark, targets: web1, parameters: {step: a}}\n\
         - {task: demo::mark, targets: down, parameters: {step: b}}",
    );
    let outcome = project.run(&format!("plan run demo::it {IS_OLD} --events -")).failed();
    let outcome = outcome.complains(&["down: Its facts", "Cannot connect", "--exclude down"]);
    outcome.prints(&["run_finished", "volley/undecided"]).never_shows("run_started");
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_resume_keeps_the_targets_although_the_run_has_changed_their_facts() {
    let project = fleet_with_data();
    project.write("fail-web1-b", "").plan(
        "it",
        "steps:\n\
         - {command: echo new >stage, targets: web}\n\
         - targets: web\n  \
           rollout:\n    \
             steps:\n    \
             - {task: demo::mark, targets: lb, parameters: {step: drain}}\n    \
             - {task: demo::mark, parameters: {step: b}}\n\
         - {task: demo::mark, targets: 'web,db1', parameters: {step: c}}",
    );
    project.run(&format!("plan run demo::it {IS_OLD}")).failed();
    assert_eq!((take_log(&project), times_gathered(&project)), ("lb drain, web1 b".into(), 2));
    // A later release must still read these.
    assert!(
        journals(&project)
            .contains(r#""--where,chosen,web1":["web1","db1"],"--where,left-out,web2":["web2"]"#)
    );

    remove(&project, "fail-web1-b");
    project.run("plan resume --where true").failed().complains(&["cannot be given --where"]);
    project.run("plan resume").ok();
    assert_eq!(take_sorted_log(&project), "db1 c, web1 b, web1 c");
    assert_eq!(times_gathered(&project), 2);
}

#[test]
fn targets_that_a_plan_works_out_are_judged_when_it_selects_them() {
    let project = fleet_with_data();
    project.write(
        "plans/it.pp",
        "plan demo::it() { get_targets('lb,db1,web').each |$it| { run_task('demo::mark', $it, step => a) } }",
    );
    project.run(r#"plan run demo::it --where "vars.role == 'web'""#).ok();
    assert_eq!(take_log(&project), "web1 a, web2 a");
    project
        .run(r#"plan run demo::it --where "vars.rol != 'web'""#)
        .failed()
        .complains(&["'vars.role'?"]);
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_secret_in_the_expression_is_kept_nowhere() {
    let project = fleet_with_data();
    project.write("fail-db1-a", "");
    let line = r#"task run demo::mark step=a -t db1,web1 --batch 1 --where "vars.db_password != 'n3w-one'"#;
    project.run(&format!("{line}\" --events - --log-level trace")).failed().never_shows("n3w-one");
    project.run(&format!("{line} | int\"")).failed().never_shows("n3w-one");
    remove(&project, "fail-db1-a");
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "db1 a, db1 a");
    let journals = journals(&project);
    assert!(journals.contains("--where=") && !journals.contains("n3w-one"), "{journals}");
}
