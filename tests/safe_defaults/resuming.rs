//! Resuming a run in a world that has moved.

use std::fs;

use crate::support::Project;
use crate::support::fleet::*;

const GATED: &str = "steps:
  - {task: demo::mark, parameters: {step: backup}, targets: web1}
  - {command: test -e open, targets: lb}
  - {task: demo::mark, parameters: {step: wipe}, targets: web1}";

/// A rollout to `web` of these steps, one target at a time, which fails on `web2` until `open`
/// exists.
fn gated_rollout(project: &Project, head: &str, step: &str) {
    let gate = r#"{command: "test -e open || test {{ target.name }} != web2"}"#;
    let rollout = format!("{{batch: 1, steps: [{gate}, {step}]}}");
    project.plan("roll", &format!("{head}\nsteps: [{{targets: web, rollout: {rollout}}}]"));
}

#[test]
fn a_name_that_stands_for_another_machine_is_refused() {
    let project = fleet(1);
    project.plan("gated", GATED).run("plan run demo::gated").failed();
    let moved = project
        .read("inventory.yaml")
        .replace("name: web1,", "name: web1, uri: 'ssh://127.0.0.1:1',");
    project.write("other.yaml", moved).write("open", "").write("log", "");
    let outcome = project.json("plan resume -i other.yaml").failed();
    assert_eq!(kind(&outcome), "volley/not-resumable");
    outcome.prints(&["web1 was the workstation, and is now ssh://127.0.0.1:1", "--accept-changes"]);
    assert_eq!(take_log(&project), "");
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "web1 wipe");
}

#[test]
fn a_target_that_was_never_reached_may_be_given_its_right_address() {
    let project = fleet(1);
    project.plan("one", "steps: [{command: echo ran >>log, targets: 'web1,down'}]");
    project.run("plan run demo::one").failed();
    let mended = project.read("inventory.yaml").replace(", uri: 'ssh://127.0.0.1:1'", "");
    project.write("inventory.yaml", mended).run("plan resume").ok();
    assert_eq!(take_log(&project), "ran, ran");
}

#[test]
fn a_run_that_a_later_one_has_overtaken_is_refused() {
    let project = fleet(3);
    let step = r#"{command: "echo {{ v }} >{{ target.name }}.version"}"#;
    gated_rollout(&project, "parameters: {v: {type: Integer}}", step);
    let versions = || [1, 2, 3].map(|it| project.read(&format!("web{it}.version"))).concat();
    project.run("plan run demo::roll v=2").failed();
    let first = latest_id(&project);
    project.run("command run 'cat web1.version' -t web").ok();
    project.run(&format!("plan resume {first}")).failed().never_shows("overtaken");

    project.write("open", "").run("plan run demo::roll v=3").ok();
    let later = format!("the later run {} has overtaken it on web1", latest_id(&project));
    project.run(&format!("plan resume {first}")).failed().complains(&[&later]);
    project.run("plan resume").failed().complains(&["these older ones are unfinished", &first]);
    assert_eq!(versions(), "3\n3\n3\n");
    project.run(&format!("plan resume {first} --accept-changes")).ok().complains(&[&later]);
    assert_eq!(versions(), "3\n2\n2\n");
}

#[test]
fn a_mistyped_secret_is_refused_and_no_quick_hash_of_it_is_kept() {
    for (kind, step) in [
        ("Sensitive[String]", r#"{command: 'echo "$P" >>log', env_vars: {P: "{{ password }}"}}"#),
        ("Sensitive[String]", r#"{task: demo::mark, parameters: {step: a, it: "{{ password }}"}}"#),
        ("String", r#"{command: "echo {{ password }} >>log"}"#),
    ] {
        let project = fleet(2);
        gated_rollout(&project, &format!("parameters: {{password: {{type: '{kind}'}}}}"), step);
        let hashes = |password: &str| {
            project.run(&format!("plan run demo::roll password={password}")).failed();
            let journal = fs::read_to_string(latest_journal(&project)).unwrap();
            assert!(journal.contains("argon2id:") && !journal.contains("hunter"), "{journal}");
            Vec::from_iter(journal.split("sha256:").skip(1).map(|rest| rest[..32].to_owned()))
        };
        assert_eq!(hashes("hunter11"), hashes("hunter22"));
        project.write("open", "").write("log", "");
        project.run("plan resume password=hunter23").failed().complains(&["another value of"]);
        assert_eq!(take_log(&project), "");
        project.run("plan resume password=hunter22").ok();
        assert_eq!(project.read("log").lines().count(), 1);
    }
}

#[test]
fn secrets_that_are_too_many_to_hash_are_not_taken_to_be_the_same() {
    for step in [
        "{command: echo >>log, env_vars: {P: '{{ target.vars.password }}'}}",
        "{task: demo::use, parameters: {pin: '{{ target.vars.password }}'}}",
    ] {
        let project = Project::named();
        let metadata = r#"{"parameters": {"pin": {"type": "String", "sensitive": true}}}"#;
        project.task("use", metadata, "echo >>log");
        let write_inventory = |last_password: &str| {
            let target = |number| {
                let password = if number == 17 { last_password } else { "hunter" };
                format!("{{name: web{number}, vars: {{password: {password}-{number}}}}}")
            };
            let targets = Vec::from_iter((1..=17).map(target)).join(", ");
            let inventory = format!("config: {{transport: local}}\ntargets: [{targets}]");
            project.write("inventory.yaml", inventory);
        };
        let rollout = format!("{{targets: all, rollout: {{batch: 1, steps: [{step}]}}}}");
        project
            .plan("roll", &format!("steps: [{rollout}, {{command: test -e open, targets: web1}}]"));
        write_inventory("hunter");
        project.run("plan run demo::roll").failed();
        assert_eq!(project.read("log").lines().count(), 17);

        write_inventory("mistyped");
        project.write("open", "").write("log", "");
        project.run("plan resume").failed().complains(&["cannot be checked", "--accept-changes"]);
        project.run("plan resume --accept-changes").ok().complains(&["cannot be checked"]);
        assert_eq!(project.read("log"), "");
    }
}

#[test]
fn an_edit_to_a_file_that_has_been_sent_needs_accepting_once() {
    let large = |end: &str| "x".repeat(2 << 20) + end;
    for (file, step) in [
        ("files/app", r#"{upload: demo/app, destination: "{{ target.name }}.app"}"#),
        ("tasks/mark.sh", "{task: demo::mark}"),
        ("scripts/go.sh", "{script: demo/scripts/go.sh}"),
    ] {
        let project = fleet(3);
        project.write("files/app", large("1")).write("scripts/go.sh", "#!/bin/sh\n#1");
        gated_rollout(&project, "", step);
        project.run("plan run demo::roll").failed();
        let edited = if file == "files/app" { large("2") } else { project.read(file) + "#2" };
        project.write(file, edited).write("open", "").write("log", "");
        for flags in ["", "--exclude web1"] {
            let outcome = project.run(&format!("plan resume {flags}")).failed();
            outcome.complains(&["have changed since they were sent"]);
        }
        assert!(!project.has("web2.app") && take_log(&project).is_empty());
        project.run("plan resume --accept-changes").ok();
        project.run("plan resume").ok();
    }
}

#[test]
fn a_source_that_is_rebuilt_during_a_rollout_halts_it_before_the_next_turn() {
    let project = fleet(2);
    project.write("files/app", "old").plan(
        "roll",
        r#"steps:
  - targets: web
    rollout:
      batch: 1
      max_failures: 100%
      steps:
        - {task: demo::mark, parameters: {step: drain}}
        - {upload: demo/app, destination: "{{ target.name }}.app"}
        - {command: echo new >files/app}"#,
    );
    assert_eq!(kind(&project.json("plan run demo::roll").failed()), "volley/source-changed");
    assert_eq!((take_log(&project), project.has("web2.app")), ("web1 drain".into(), false));
}

#[test]
fn a_download_whose_copy_has_gone_is_made_again() {
    let project = fleet(1);
    project.write("original", "data").plan(
        "move",
        "steps:
  - {download: original, destination: saved, targets: web1}
  - {command: test -e open && rm original, targets: web1}",
    );
    project.run("plan run demo::move").failed();
    fs::remove_dir_all(project.path("downloads")).unwrap();
    project.write("open", "").run("plan resume").ok();
    assert_eq!(project.read("downloads/saved/web1/original"), "data");
}

#[test]
fn a_bare_resume_takes_the_latest_unfinished_run_and_no_empty_journal() {
    let project = fleet(2);
    project.plan("gated", GATED).run("plan run demo::gated").failed();
    let running =
        project.write("hold-web1-a", "").start("task run demo::mark step=a -t web --batch 1");
    wait_for_log(&project, "web1 a");
    running.interrupt();
    running.wait_for("Starting nothing new");
    remove(&project, "hold-web1-a");
    running.finish().exits(130);
    project.write(".volley/runs/29990101-000000-000.jsonl", "").write("open", "").write("log", "");
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "web2 a");
}

#[test]
fn a_caught_check_runs_again_if_no_action_followed_it() {
    let jinja = r#"syntax: jinja
steps:
  - {name: check, command: test -e open, targets: web1, catch_errors: true}
  - {fail: shut, when: "{{ not check.ok }}"}
  - {task: demo::mark, parameters: {step: a}, targets: web1}"#;
    let bolt = jinja
        .replace("syntax: jinja\n", "")
        .replace(r#""{{ not check.ok }}""#, "$check.ok == false");
    let puppet = "plan demo::gate() {
      unless run_command('test -e open', 'web1', _catch_errors => true).ok { fail_plan('shut') }
      run_task('demo::mark', 'web1', step => 'a')
    }";
    for (file, text) in [("gate.yaml", jinja), ("gate.yaml", &bolt), ("gate.pp", puppet)] {
        let project = fleet(1);
        project.write(&format!("plans/{file}"), text).run("plan run demo::gate").failed();
        project.write("open", "").run("plan resume").ok();
        assert_eq!(take_log(&project), "web1 a");
    }
}

#[test]
fn a_resume_that_could_only_fail_again_says_so() {
    let project = fleet(1);
    project.plan(
        "gate",
        r#"steps:
  - {name: check, command: test -e open, targets: web1, catch_errors: true}
  - {task: demo::mark, parameters: {step: notify}, targets: lb}
  - {fail: shut, when: "{{ not check.ok }}"}"#,
    );
    project.run("plan run demo::gate").failed();
    let outcome = project.write("open", "").run("plan resume").failed();
    outcome.complains(&["start a new run"]).never_shows("To resume");
}
