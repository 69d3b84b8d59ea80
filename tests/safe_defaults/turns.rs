//! A rollout's turns are ended whatever happens, and no two runs take turns on the same targets.

use std::fs;

use crate::support::Project;
use crate::support::fleet::*;

const DRAIN: &str =
    "{task: demo::again, parameters: {step: 'drain-{{ target.name }}'}, targets: lb}";

/// `demo::roll`: each target is drained, deployed to, checked and admitted, one at a time.
fn drained_rollout(size: usize, keys: &str) -> Project {
    let project = fleet(size);
    project.plan(
        "roll",
        &format!(
            "steps:
  - name: up
    targets: web
    rollout:
      batch: 1
      {keys}
      steps:
        - {DRAIN}
        - {{name: deploy, task: demo::mark, parameters: {{step: deploy}}}}
        - {{task: demo::mark, parameters: {{step: check}}}}
      always:
        - {{task: demo::mark, parameters: {{step: 'admit-{{{{ target.name }}}}'}}, targets: lb}}
return: '{{{{ up }}}}'"
        ),
    );
    project
}

const ROLLBACK: &str =
    "rollback: [{description: undo deploy, task: demo::mark, parameters: {step: undo}}]";
const WHOLE_TURN: &str = "lb drain-web1, web1 deploy, web1 check, lb admit-web1";

#[test]
fn a_target_that_always_has_admitted_is_drained_again_or_left_alone() {
    let project = drained_rollout(1, "");
    let plan = project.read("plans/roll.yaml");
    project
        .write("plans/roll.yaml", plan.replace("demo::again,", "demo::again, idempotent: false,"));
    project.write("fail-web1-deploy", "").run("plan run demo::roll").failed();
    assert_eq!(take_log(&project), "lb drain-web1, web1 deploy, lb admit-web1");
    remove(&project, "fail-web1-deploy");
    project.run("plan resume").failed().complains(&["may have reversed it", "idempotent: true"]);
    project.write("plans/roll.yaml", plan).run("plan resume").ok();
    assert_eq!(take_log(&project), WHOLE_TURN);
}

#[test]
fn the_first_interrupt_lets_a_started_target_finish_its_turn() {
    let project = drained_rollout(2, "");
    let running = project.write("hold-web1-deploy", "").start("plan run demo::roll");
    wait_for_log(&project, "web1 deploy");
    running.interrupt();
    running.wait_for("Starting nothing new");
    remove(&project, "hold-web1-deploy");
    running.finish().exits(130);
    assert_eq!(take_log(&project), WHOLE_TURN);
}

#[test]
fn an_unfinished_turn_has_its_idempotent_steps_run_again_and_their_first_results_count() {
    let project = fleet(1);
    project.task(
        "drain",
        r#"{"extensions": {"volley": {"idempotent": true}}}"#,
        r#"echo drain >>log
if mkdir once 2>/dev/null; then echo '{"changed": true, "old_weight": 7}'
else echo '{"changed": false, "old_weight": 0}'; fi"#,
    );
    project.plan(
        "roll",
        r#"steps:
  - targets: web
    rollout:
      steps:
        - {name: drain, task: demo::drain, targets: lb}
        - {task: demo::mark, parameters: {step: deploy}}
        - {command: "echo weight {{ drain.old_weight }} >>log", when: "{{ drain.changed }}"}"#,
    );
    crash(&project, "plan run demo::roll", "web1 deploy");
    project.run("plan resume").ok();
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "drain, weight 7");
}

#[test]
fn a_rollback_whose_description_has_a_steps_name_is_rolled_back_after_a_kill() {
    let project = drained_rollout(1, ROLLBACK);
    let plan = project.read("plans/roll.yaml").replace(
        "deploy, task: demo::mark, parameters: {step: deploy",
        "deploy, task: demo::again, parameters: {step: deploy",
    );
    project.write("plans/roll.yaml", plan).write("fail-web1-check", "");
    project.write("tasks/again.sh", project.read("tasks/again.sh").replace("true", "false"));
    crash_and_reboot(&project, "plan run demo::roll", "web1 deploy");
    project.run("plan resume").failed().prints(&["web1 (rolled back)"]);
}

#[test]
fn a_second_rollout_to_the_same_targets_is_refused_and_leaves_no_run() {
    let project = drained_rollout(2, "");
    let first = project.write("hold-web1-deploy", "").start("plan run demo::roll");
    wait_for_log(&project, "web1 deploy");
    let id = latest_id(&project);
    for (line, shared) in [
        ("plan run demo::roll", "to web1 and 1 other target:"),
        ("task run demo::mark -t web2 --batch 1", "to web2:"),
    ] {
        let outcome = project.json(line).failed();
        let outcome = outcome.prints(&[shared, "plan demo::roll", &id, "since 20"]);
        assert_eq!((kind(&outcome), latest_id(&project)), ("volley/locked".into(), id.clone()));
    }
    project.run("command run true -t web").ok();
    project.run("command run true -t lb --batch 1").ok();
    remove(&project, "hold-web1-deploy");
    first.finish().ok();
    assert_eq!(project.read("log").lines().count(), 8);
}

#[test]
fn a_lock_binds_another_project_until_its_holder_dies() {
    let lock = "lock: {name: 'NAME; $(x)', host: lb}";
    let step = "{task: demo::mark, parameters: {step: a}, targets: web1}";
    for plan in [
        format!("{lock}\nsteps: [{step}]"),
        format!("steps: [{{targets: web1, rollout: {{{lock}, steps: [{step}]}}}}]"),
    ] {
        let [one, other] = [fleet(1), fleet(1)];
        let plan = plan.replace("NAME", &one.absolute(""));
        let first = one.plan("it", &plan).write("hold-web1-a", "").start("plan run demo::it");
        wait_for_log(&one, "web1 a");
        let outcome = other.plan("it", &plan).json("plan run demo::it").failed();
        assert_eq!(kind(&outcome.prints(&[&latest_id(&one)])), "volley/locked");
        other.run("plan run demo::it --noop").ok();
        assert_eq!(take_log(&other), "");
        drop(first);
        remove(&one, "hold-web1-a");
        crate::support::wait_until("the lock is free", || {
            other.run("plan run demo::it").status == 0
        });
        one.run("plan resume").ok();
    }
}

#[test]
fn an_action_that_is_called_by_name_counts_as_a_step_that_was_left() {
    let project = fleet(2);
    project.write("fail-web2-stop", "");
    for (rest, is_unfinished) in [
        ("call('run_task', 'demo::mark', 'web', step => 'start')", true),
        ("$name = 'run_command'; $name.call('true', 'web')", true),
        ("call('upcase', 'done')", false),
    ] {
        let stop = "call('run_task', 'demo::mark', 'web', step => 'stop')";
        project.write("plans/cycle.pp", format!("plan demo::cycle() {{ {stop}; {rest} }}"));
        project.run("plan run demo::cycle").failed();
        let status = &project.json("history show").ok().document()["targets"][0]["status"];
        assert_eq!(status, if is_unfinished { "unfinished" } else { "changed" }, "{rest}");
    }
}

#[test]
fn a_target_that_is_left_between_two_steps_is_unfinished() {
    let yaml = "steps:
  - {task: demo::mark, parameters: {step: stop}, targets: web}
  - {task: demo::mark, parameters: {step: start}, targets: web}";
    let puppet = "plan demo::cycle() {
      run_task('demo::mark', 'web', step => 'stop')
      run_task('demo::mark', 'web', step => 'start')
    }";
    for (file, text) in [("plans/cycle.yaml", yaml), ("plans/cycle.pp", puppet)] {
        let project = fleet(2);
        let status =
            || project.json("history show").ok().document()["targets"][0]["status"].clone();
        project.write(file, text).write("fail-web2-stop", "");
        project.run("plan run demo::cycle").failed().prints(&["Unfinished on 1 target: web1"]);
        assert_eq!(status(), "unfinished");
        project.run("history report --format junit").ok().prints(&[r#"message="unfinished""#]);
        fs::rename(project.path("fail-web2-stop"), project.path("fail-web2-start")).unwrap();
        let resume = format!("volley plan resume {}", latest_id(&project));
        project
            .write("log", "")
            .run("plan run demo::cycle --rerun failure")
            .failed()
            .complains(&[&resume]);
        assert_eq!(take_log(&project), "");

        // A failure in the last step leaves nothing over for the others.
        project.run("plan resume").failed().never_shows("Unfinished");
        assert_eq!(status(), "changed");
    }
}
