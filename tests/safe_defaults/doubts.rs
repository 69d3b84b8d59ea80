//! What a resume makes of an action that was in flight.

use nix::sys::signal::Signal;

use crate::support::assert_has;
use crate::support::fleet::*;

/// Changes something the first time, and is held until `hold-web1-conf` is gone.
const CONVERGE: &str = r#"echo "web1 conf" >>log
if mkdir made 2>/dev/null; then changed=true; else changed=false; fi
while [ -e hold-web1-conf ]; do sleep 0.02; done
echo "{\"changed\": $changed}""#;
const IDEMPOTENT: &str = r#"{"extensions": {"volley": {"idempotent": true}}}"#;

/// `demo::conf`, and a restart if that has changed anything, in each spelling.
fn restart_plans() -> [(&'static str, String); 3] {
    let jinja = r#"syntax: jinja
steps:
  - {name: conf, task: demo::conf, targets: web1}
  - {command: echo restart >>log, targets: web1, when: "{{ conf.changed }}"}"#;
    let bolt =
        jinja.replace("syntax: jinja\n", "").replace(r#""{{ conf.changed }}""#, "$conf.changed");
    let puppet = "plan demo::it() {
      if run_task('demo::conf', 'web1').first['changed'] { run_command('echo restart >>log', 'web1') }
    }";
    [("plans/it.yaml", jinja.into()), ("plans/it.yaml", bolt), ("plans/it.pp", puppet.into())]
}

#[test]
fn a_later_step_gets_the_result_that_was_collected() {
    for (file, text) in restart_plans() {
        let project = fleet(1);
        project.task("conf", IDEMPOTENT, CONVERGE).write(file, text);
        crash(&project, "plan run demo::it", "web1 conf");
        project.run("plan resume").ok();
        assert_eq!(take_log(&project), "restart");
    }
}

#[test]
fn whatever_decides_on_a_lost_result_stops_and_asks() {
    for (file, text) in restart_plans() {
        for (metadata, flags, answer, log) in [
            (IDEMPOTENT, "", "--assume-changed web1", "web1 conf, restart"),
            ("{}", "--assume-done web1", "--assume-unchanged web1", ""),
        ] {
            let project = fleet(1);
            project.task("conf", metadata, CONVERGE).write(file, &text);
            crash_and_reboot(&project, "plan run demo::it", "web1 conf");
            let outcome = project.json(&format!("plan resume {flags}")).failed();
            assert_eq!(kind(&outcome.prints(&["`changed`", answer])), "volley/not-resumable");
            project.run(&format!("plan resume {flags} {answer}")).ok();
            project.run("plan resume").ok();
            assert_eq!(take_log(&project), log);
        }
    }
}

#[test]
fn two_actions_in_doubt_on_one_target_are_named_one_by_one() {
    let project = fleet(1);
    let plan = "plan demo::both() { parallelize(['a', 'b']) |$it| { run_task('demo::mark', 'web1', step => $it) } }";
    project.write("plans/both.pp", plan).write("hold-web1-a", "").write("hold-web1-b", "");
    let running = project.start("plan run demo::both");
    ["web1 a", "web1 b"].iter().for_each(|entry| wait_for_log(&project, entry));
    running.signal(Signal::SIGKILL);
    running.finish();
    ["hold-web1-a", "hold-web1-b"].iter().for_each(|file| remove(&project, file));
    reboot(&project, "web1");
    take_log(&project);
    let outcome = project.run("plan resume --assume-done web1").failed();
    outcome.complains(&["more than one action", "web1#1/1/1", "web1#1/2/1"]);
    project.run("plan resume --assume-done web1#1/1/1 --retry-unknown").ok();
    assert_eq!(take_log(&project), "web1 b");
}

#[test]
fn a_step_that_timed_out_is_still_in_doubt_after_its_rollback() {
    let project = fleet(1);
    project.write("hold-web1-b", "").plan(
        "roll",
        "steps:
  - targets: web
    rollout:
      steps:
        - {task: demo::mark, parameters: {step: a}}
        - {task: demo::mark, parameters: {step: b}, timeout: 1.5}
      rollback: [{task: demo::mark, parameters: {step: undo}}]",
    );
    project.run("plan run demo::roll").failed();
    assert_eq!(take_log(&project), "web1 a, web1 b, web1 undo");
    remove(&project, "hold-web1-b");
    let outcome = project.json("plan resume").failed();
    assert_has(outcome.error("web1"), &["volley/outcome-unknown", "--retry-unknown"]);
    assert_eq!(take_log(&project), "");
    let patient = project.read("plans/roll.yaml").replace("1.5", "60");
    project.write("plans/roll.yaml", patient).run("plan resume --retry-unknown").ok();
    assert_eq!(take_log(&project), "web1 a, web1 b");
}

#[test]
fn a_resume_waits_for_a_step_that_is_still_running_and_starts_no_second() {
    let project = fleet(1);
    project
        .plan("one", "steps: [{task: demo::mark, parameters: {step: a}, targets: web1, wait: {}}]");
    let running = project.write("hold-web1-a", "").start("plan run demo::one");
    wait_for_log(&project, "web1 a");
    running.signal(Signal::SIGKILL);
    running.finish();
    let resumed = project.start("plan resume");
    resumed.wait_for("Collecting the outcome of 1 action");
    remove(&project, "hold-web1-a");
    resumed.finish().ok();
    assert_eq!(take_log(&project), "web1 a");
}

#[test]
fn a_step_may_say_that_it_is_idempotent() {
    let puppet =
        "plan demo::one() { run_task('demo::mark', 'web1', step => 'a', _idempotent => true) }";
    let yaml =
        "steps: [{task: demo::mark, parameters: {step: a}, targets: web1, idempotent: true}]";
    for (file, text) in [("plans/one.pp", puppet), ("plans/one.yaml", yaml)] {
        let project = fleet(1);
        crash_and_reboot(project.write(file, text), "plan run demo::one", "web1 a");
        project.run("plan resume").ok();
        assert_eq!(take_log(&project), "web1 a");
    }
}
