//! `--events`, as a script reads it.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::fleet::{fleet, latest_id, remove, take_log, wait_for_log};
use crate::support::{Project, assert_has, wait_until};

const ROLLOUT: &str = "
steps:
- targets: web
  description: release
  rollout:
    batch: [1]
    steps:
    - {task: demo::mark, parameters: {step: drain}, targets: lb, description: drain}
    - {task: demo::mark, parameters: {step: never}, description: never, when: '{{ false }}'}
    - {task: demo::mark, parameters: {step: work}, description: work}
    rollback:
    - {task: demo::mark, parameters: {step: undo}, description: undo}
    always:
    - {task: demo::mark, parameters: {step: close}, description: close}
return: done";

fn rollout(size: usize) -> Project {
    let project = fleet(size);
    project.plan("it", ROLLOUT);
    project
}

/// Parses the events of one attempt, and checks what holds for every stream.
#[track_caller]
fn parse(text: &str) -> Vec<Value> {
    let events =
        Vec::from_iter(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let mut open = HashSet::new();
    for event in &events {
        assert_eq!(event["version"], 1);
        assert!(event["time"].as_str().unwrap().ends_with('Z') && event.get("run_id").is_some());
        let Some((noun, verb)) = event["type"].as_str().unwrap().split_once('_') else { continue };
        let key = json!([noun, event["step"], event["batch"], event["target"]]).to_string();
        if verb == "started" {
            assert!(open.insert(key), "{event}");
        } else {
            assert!(open.remove(&key) || ["run", "target"].contains(&noun), "{event}");
        }
    }
    assert!(open.is_empty(), "{open:?}");
    assert_eq!(events.iter().position(|it| it["type"] == "run_finished"), Some(events.len() - 1));
    events
}

/// Returns a short line for each event of this type, or for every event.
fn outline(events: &[Value], only: Option<&str>) -> Vec<String> {
    let wanted = events.iter().filter(|event| only.is_none_or(|only| event["type"] == only));
    let line = |event: &Value| {
        let step = &event["step"];
        let replayed = Value::from((event["replayed"] == true).then_some("replayed"));
        let words = [&event["type"], &step["label"], &event["target"], &event["status"], &replayed];
        let words = words.into_iter().skip(usize::from(only.is_some())).filter_map(Value::as_str);
        Vec::from_iter(words).join(" ")
    };
    wanted.map(line).collect()
}

#[test]
fn a_script_follows_a_rollout_while_it_runs() {
    let project = rollout(2);
    let running = project.write("hold-web1-work", "").start("plan run demo::it --events -");
    wait_for_log(&project, "web1 work");
    running.wait_for(concat!(
        r#""type":"target_started","step":{"path":"1/steps/3","label":"work","batched":false,"#,
        r#""concurrent":false,"rollout":{"path":"1","phase":"steps","target":"web1"}},"target":"web1"}"#,
    ));
    remove(&project, "hold-web1-work");
    let outcome = running.finish().ok().complains(&["Batch 1 of 2: web1", "2 changed"]);
    let events = parse(&outcome.stdout);
    let expected = "run_started
step_started release
batch_started release
target_started release web1
step_started drain
target_started drain lb
target_finished drain lb success
step_finished drain success
step_started never
step_finished never skipped
step_started work
target_started work web1
target_finished work web1 success
step_finished work success
step_started close
target_started close web1
target_finished close web1 success
step_finished close success
target_finished release web1 success
batch_finished release
batch_started release";
    assert_eq!(outline(&events, None)[..21].join("\n"), expected);
    assert!(events.iter().all(|event| event["run_id"] == latest_id(&project)));
    assert_eq!(events[0]["title"], "plan demo::it");
    assert_eq!(events[12]["change"], "changed");
    assert_eq!(events[20]["targets"], json!(["web2"]));
    let [.., step, run] = &events[..] else { panic!() };
    assert_eq!(step["counts"], json!({"changed": 2}));
    assert_eq!(
        json!([run["status"], run["value"], run["error"]]),
        json!(["succeeded", "done", null])
    );
}

#[test]
fn a_halt_is_told_and_a_resume_appends_what_it_replays_and_what_it_runs() {
    let project = rollout(3);
    project.write("fail-web2-work", "").run("plan run demo::it --events log.jsonl").failed();
    let first = project.read("log.jsonl");
    let events = parse(&first);
    let results = outline(&events, Some("target_finished"));
    let expected = "work web2 failure, undo web2 success, close web2 success, \
                    release web2 failure, release web3 skipped";
    assert_eq!(results[5..].join(", "), expected);
    assert_has(&first, &[r#""phase":"rollback""#, r#""phase":"always""#]);
    let [.., step, run] = &events[..] else { panic!() };
    assert_eq!(step["halted"], "web2 failed, and no failure is allowed");
    assert_eq!(json!([run["status"], run["error"]["kind"]]), json!(["failed", "bolt/run-failure"]));
    assert_eq!(run["resume"], format!("volley plan resume {}", latest_id(&project)));

    remove(&project, "fail-web2-work");
    take_log(&project);
    project.run("plan resume --events log.jsonl").ok();
    let events = parse(project.read("log.jsonl").strip_prefix(&first).unwrap());
    assert_eq!(events[0]["resumed"], true);
    let results = outline(&events, Some("target_finished"));
    assert!(results[..4].iter().all(|line| line.ends_with("success replayed")), "{results:?}");
    assert_eq!(results[3], "release web1 success replayed");
    let expected = "release web2, drain lb, work web2, close web2, \
                    release web3, drain lb, work web3, close web3";
    assert_eq!(outline(&events, Some("target_started")).join(", "), expected);
    assert_eq!(take_log(&project).split(", ").count(), 6);
}

#[test]
fn a_result_is_the_same_as_in_the_json_document() {
    let project = Project::local();
    for batches in ["", "--batch 1"] {
        project.write("log.jsonl", "");
        let line = format!("command run 'echo hi' -t box --stream --events log.jsonl {batches}");
        let outcome = project.json(&line).ok();
        let events = parse(&project.read("log.jsonl"));
        let results = Vec::from_iter(events.iter().filter_map(|event| event.get("result")));
        assert_eq!(results, [&outcome.result("box")]);
        assert!(events.iter().any(|it| it["kind"] == "stdout" && it["message"] == "hi"));
    }
}

#[test]
fn each_block_of_a_parallelize_is_told_as_it_goes() {
    let project = fleet(2);
    project.write(
        "plans/it.pp",
        "plan demo::it() { out::message('hello')  log::warn('careful')
           parallelize(['web1', 'web2']) |$t| { run_task('demo::mark', $t, 'do', step => 'a') } }",
    );
    let running = project.write("hold-web1-a", "").start("plan run demo::it --events log.jsonl");
    wait_for_log(&project, "web1 a");
    let finished = r#""target":"web2","status":"success""#;
    wait_until("web2 has finished", || project.read("log.jsonl").contains(finished));
    remove(&project, "hold-web1-a");
    running.finish().ok();
    let events = parse(&project.read("log.jsonl"));
    assert_eq!(outline(&events, Some("target_finished")), ["do web2 success", "do web1 success"]);
    assert!(events.iter().filter_map(|it| it.get("step")).all(|step| step["concurrent"] == true));
    assert_eq!(json!([events[1]["kind"], events[1]["message"]]), json!(["plan", "hello"]));
    assert_eq!(json!([events[2]["type"], events[2]["id"]]), json!(["warning", "plan_log"]));
}

#[test]
fn an_interrupted_run_ends_its_stream() {
    let project = rollout(2);
    let running = project.write("hold-web1-work", "").start("plan run demo::it --events -");
    wait_for_log(&project, "web1 work");
    running.interrupt();
    running.wait_for(r#""kind":"interrupt""#);
    remove(&project, "hold-web1-work");
    let events = parse(&running.finish().exits(130).stdout);
    let [.., step, run] = &events[..] else { panic!() };
    assert_eq!(json!([step["status"], run["status"]]), json!(["stopped", "interrupted"]));
    assert!(run["resume"].is_string());
}

#[test]
fn a_dry_run_says_so_and_starts_nothing_that_it_does_not_try() {
    let project = rollout(1);
    let events = parse(&project.run("plan run demo::it --noop --events -").ok().stdout);
    for event in [&events[0], events.last().unwrap()] {
        assert_eq!(json!([event["noop"], event["run_id"]]), json!([true, null]));
    }
    assert_eq!(outline(&events, Some("target_started")), ["release web1"]);
    assert!(events.iter().any(|event| event["change"] == "untried"));
}

#[test]
fn a_refusal_before_the_first_step_is_the_only_line() {
    let project = rollout(1);
    for line in ["plan run demo::absent", "plan run demo::it --bogus", "plan resume", "task run"] {
        let outcome = project.json(&format!("{line} --events -")).failed().complains(&["error: "]);
        let events = parse(&outcome.stdout);
        assert_eq!(outline(&events, None), ["run_finished failed"], "{line}");
        assert!(events[0]["error"]["details"]["hint"].is_string(), "{line}");
    }
}

#[test]
fn a_file_that_cannot_take_events_is_refused_before_anything_acts() {
    let project = rollout(1);
    project.run("command run true -t lb").ok();
    let journal = format!(".volley/runs/{}.jsonl", latest_id(&project));
    let before = [project.read("inventory.yaml"), project.read(&journal)];
    for file in ["inventory.yaml", &journal, "absent/log.jsonl", "tasks"] {
        let outcome = project.run(&format!("plan run demo::it --events {file}"));
        outcome.failed().complains(&["cannot write events to", file, "hint: "]);
    }
    assert_eq!([project.read("inventory.yaml"), project.read(&journal)], before);
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_new_file_is_private_and_a_torn_line_spoils_no_other() {
    let project = Project::local();
    let line = "command run true -t box --events log.jsonl";
    project.run(line).ok();
    assert_eq!(project.path("log.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let torn = project.read("log.jsonl")[..40].to_owned();
    project.write("log.jsonl", &torn).run(line).ok();
    parse(project.read("log.jsonl").strip_prefix(&format!("{torn}\n")).unwrap());
}

#[test]
fn pipes_and_other_names_for_standard_output_work() {
    for script in [
        r#""$0" "$@" --events /dev/stdout"#,
        r#""$0" "$@" --events /dev/stdout | cat"#,
        r#""$0" "$@" --events /dev/fd/3 3>&1 >/dev/null | cat"#,
        r#"mkfifo pipe; "$0" "$@" --events pipe >/dev/null & cat pipe; wait $!"#,
    ] {
        let project = Project::local().wrapped_in(&["sh", "-c", script]);
        let events = parse(&project.run("command run true -t box").ok().stdout);
        assert_eq!(events.len(), 6, "{script}");
    }
}

#[test]
fn a_reader_that_has_gone_is_no_error_and_a_full_disk_is_but_neither_stops_the_run() {
    let line = "command run 'echo >>ran' -t both --events";
    let closed = r#"mkfifo pipe; : <pipe & exec 3>pipe; wait; "$0" "$@" >&3"#;
    let project = Project::local().wrapped_in(&["sh", "-c", closed]);
    project.run(&format!("{line} -")).ok().never_shows("error");
    assert_eq!(project.read("ran"), "\n\n");

    let project = Project::local();
    let outcome = project.run(&format!("{line} /dev/full")).failed().prints(&["2 successful"]);
    assert_eq!(outcome.stderr.matches("the events could not be written").count(), 1);
}
