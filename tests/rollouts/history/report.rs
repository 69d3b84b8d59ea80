//! What the page of `history report` says. Runs that need a package manager, Puppet or a certain
//! timing are given as journals.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::halted;
use crate::rollouts::roll;
use crate::support::fleet::{crash, fleet, remove, wait_for_log};
use crate::support::{Project, REPOSITORY, assert_has};

/// Returns the text of the latest run's page without its markup, with single spaces between words.
fn page_text(project: &Project) -> String {
    let page = project.run("history report").ok().stdout;
    let body = page.split_once("<body>").unwrap().1.replace("</b>", "").replace("</span>", "");
    let pieces = body.split('<').map(|piece| piece.split_once('>').map_or(piece, |it| it.1));
    Vec::from_iter(pieces.flat_map(str::split_whitespace)).join(" ")
}

/// Returns the part of a page's text from the heading "What changed" to the next section.
fn changes(text: &str) -> &str {
    let section = text.split_once("Where the time went What changed ").unwrap().1;
    let headings = [" . Exceptions ", " Exceptions ", " Package versions ", " Each target "];
    &section[..headings.iter().filter_map(|heading| section.find(heading)).min().unwrap()]
}

fn assert_lacks(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(!text.contains(part), "{part:?} is in:\n{text}"));
}

/// A journal that a test writes, record by record.
struct Journal {
    lines: Vec<String>,
    /// The time of the next record, in milliseconds.
    time: u64,
}

impl Journal {
    fn new() -> Self {
        let mut journal = Self { lines: Vec::new(), time: 1_799_055_000_000 };
        journal.start("ana");
        journal
    }

    fn add(&mut self, kind: &str, mut record: Value) -> &mut Self {
        let common = json!({
            "version": 2, "line": self.lines.len() + 1, "time": self.time, "attempt": 1, "type": kind,
        });
        record.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        let mut text = record.to_string();
        text.pop();
        let sum = hex::encode(&Sha256::digest(&text)[..4]);
        self.lines.push(format!("{text},\"sum\":\"{sum}\"}}\n"));
        self
    }

    fn wait(&mut self, seconds: u64) -> &mut Self {
        self.time += seconds * 1000;
        self
    }

    fn start(&mut self, user: &str) -> &mut Self {
        let invocation = json!({
            "volley": "0.1.0", "user": user, "folder": "", "subject": {"plan": "demo"},
            "parameters": {}, "withheld": [], "variables": [], "exclude": "", "flags": [],
        });
        self.add("start", invocation)
    }

    fn intent(&mut self, step: &str, target: &str, task: &str) -> &mut Self {
        let key = json!({"step": step, "target": target});
        self.add("intent", json!({"key": key, "label": task, "arguments": ""}))
    }

    /// Adds a task, or for the name `apply` an apply, that takes a second and returns `value`.
    fn action(&mut self, step: &str, target: &str, task: &str, value: Value) -> &mut Self {
        let change = match value["changed"].as_bool() {
            _ if value["_error"].is_object() => "failed",
            Some(true) => "changed",
            Some(false) => "unchanged",
            None => "not_reported",
        };
        let result = json!({
            "action": if task == "apply" { task } else { "task" }, "object": task, "change": change,
            "value": value, "unknown": {}, "sent": true, "noop": false, "truncated": false,
            "milliseconds": 1000,
        });
        let key = json!({"step": step, "target": target});
        self.intent(step, target, task).wait(1);
        self.add("result", json!({"key": key, "label": task, "arguments": "", "result": result}))
    }

    fn outcome(&mut self, target: &str, error: Value, rollback: Option<&str>) -> &mut Self {
        let change = if error.is_null() { "changed" } else { "failed" };
        let outcome = json!({
            "step": "1", "target": target, "change": change, "error": error, "rollback": rollback,
        });
        self.add("outcome", outcome)
    }

    fn end(&mut self, ending: &str) -> &mut Self {
        self.add("end", json!({"ending": ending}))
    }

    fn project(&self) -> Project {
        let project = Project::named();
        project.write(".volley/runs/20270104-093000-000.jsonl", self.lines.concat());
        project
    }
}

/// Returns the result of the task `package` for moving nginx, and with it these other packages.
fn moved(old: &str, new: &str, others: &[Value]) -> Value {
    let packages = [&[json!({"name": "nginx", "old": old, "new": new})], others].concat();
    json!({"changed": true, "_output": format!("moved nginx {old} -> {new}"), "packages": packages})
}

fn error(msg: &str) -> Value {
    json!({"kind": "demo/ill", "msg": msg, "details": {}})
}

#[test]
fn a_halted_rollout_is_summed_up_and_a_resume_counts_each_change_once() {
    let project = halted();
    let text = page_text(&project);
    assert_has(
        &text,
        &[
            "The run failed.",
            "Of 5 targets, 2 were changed; 1 failed and was rolled back; 2 have not been started.",
            "Still to be started: web4, web5",
            "volley plan resume",
            "Its rollback ran to the end.",
        ],
    );
    assert_has(changes(&text), &["on 2 targets, 4 times in all web1, web2"]);
    assert_lacks(changes(&text), &["web3"]);

    remove(&project, "fail-web3-b");
    project.run("plan resume").ok();
    let text = page_text(&project);
    assert_has(&text, &["The run succeeded.", "resumed it on", "Left to do Nothing."]);
    assert_has(changes(&text), &["on 6 targets, 11 times in all"]);
}

#[test]
fn a_failed_rollback_stands_out_and_one_that_did_nothing_leaves_the_changes_standing() {
    let project = fleet(1);
    roll(&project, "");
    project
        .write("fail-web1-b", "")
        .write("fail-web1-undo", "")
        .run("plan run demo::roll")
        .failed();
    let text = page_text(&project);
    assert_has(
        &text,
        &[
            "target failed and could not be rolled back",
            "Repair, as the rollback failed: web1",
            "undo went wrong",
        ],
    );
    assert_has(changes(&text), &["No step reports a change apart from"]);

    let plan = project.read("plans/roll.yaml").replace("a.changed", "false");
    project.write("plans/roll.yaml", plan).run("plan run demo::roll").failed();
    let text = page_text(&project);
    assert_has(&text, &["The one target failed.", "Its rollback changed nothing."]);
    assert_has(changes(&text), &["on 1 target web1 Did not end well"]);
}

#[test]
fn a_command_is_neither_changed_nor_unchanged_and_its_output_is_left_out() {
    let project = fleet(2);
    project.run("command run 'echo $((6 * 7))nd' -t web,down").failed();
    let text = page_text(&project);
    assert_has(&text, &["2 succeeded without telling whether anything changed; 1 could not be"]);
    assert_has(changes(&text), &["No step reports a change.", "do not say", "on 2 targets"]);
    assert_lacks(&text, &["42nd", "unchanged", "plan resume"]);
}

#[test]
fn files_copies_uploads_and_items_have_their_own_sentences_and_a_trial_is_no_change() {
    let project = fleet(2);
    let plan = r#"
syntax: jinja
steps:
  - {task: file, parameters: {path: "@/{{ item }}", content: x}, for_each: [one, two], targets: lb}
  - {task: file, parameters: {path: "@/tried", content: x}, noop: true, targets: web}
  - {copy: demo/site, destination: "@/copied", targets: lb}
  - {upload: demo/site/a, destination: "@/up-{{ target.name }}", targets: web}"#;
    let folder = project.absolute("out");
    project.write("out/there", "").write("files/site/a", "a").write("files/site/b", "b");
    project.plan("files", &plan.replace('@', &folder)).run("plan run demo::files").ok();
    let text = page_text(&project).replace(&folder, "@");
    assert_has(
        changes(&text),
        &[
            "created @/one",
            "created @/two",
            "changed @/copied: 2 files written, 1 folder created",
            "created @/copied/b",
            "to '‹target›:@/up-‹target›'",
        ],
    );
    assert_lacks(changes(&text), &["tried"]);
    assert_has(&text, &["trial would create @/tried"]);
}

#[test]
fn a_step_that_timed_out_has_an_unknown_effect_and_a_failed_command_is_quoted() {
    let project = fleet(2);
    let plan = "
syntax: jinja
steps:
  - {command: 'echo no room >&2; false', description: fill, targets: web1, catch_errors: true}
  - {command: sleep 60, description: nap, targets: web2, timeout: 1}
  - {command: 'true', targets: lb}";
    project.plan("slow", plan).run("plan run demo::slow").failed();
    let text = page_text(&project);
    assert_has(
        &text,
        &[
            "Failed at “fill”: The command failed with exit code 1 (no room)",
            "A step was cut off, and how far it got is not known.",
            "Steps that the run has not come to may have further targets.",
        ],
    );
    assert_has(changes(&text), &["is not known nap on 1 target web2"]);
}

#[test]
fn a_reboot_that_is_owed_is_left_to_do() {
    let owed = json!({"changed": true, "packages": [], "reboot_required": true});
    let mut journal = Journal::new();
    for target in ["web1", "web2"] {
        journal.action("1", target, "package", owed.clone());
        journal.action("2", target, "reboot::stage", json!({"changed": true, "underway": true}));
    }
    journal.action("3", "web1", "reboot::stage", json!({"changed": true})).end("failed");
    assert_has(page_text(&journal.project()), &["some other way: web2 What changed"]);
}

#[test]
fn a_secret_in_a_tasks_sentence_stays_masked() {
    let project = fleet(1);
    let metadata = r#"{"parameters": {"key": {"type": "String", "sensitive": true}}}"#;
    project.task("set", metadata, r#"echo "{\"changed\": true, \"_output\": \"set $PT_key\"}""#);
    project.run("task run demo::set key=canary-1 -t web1").ok();
    let text = page_text(&project);
    assert_has(changes(&text), &["set Sensitive [value redacted]"]);
    assert_lacks(&text, &["canary"]);
}

#[test]
fn a_run_that_is_going_on_or_was_killed_says_so() {
    let project = fleet(2);
    roll(&project, "batch: 1");
    let running = project.write("hold-web1-b", "").start("plan run demo::roll");
    wait_for_log(&project, "web1 b");
    let text = page_text(&project);
    remove(&project, "hold-web1-b");
    running.finish().ok();
    assert_has(&text, &["The run is still going on.", "1 has not been started; 1 is in progress"]);
    assert_lacks(&text, &["plan resume"]);

    crash(project.write("log", ""), "plan run demo::roll", "web1 b");
    let text = page_text(&project);
    assert_has(&text, &["The run was killed", "1 has an unknown outcome", "volley plan resume"]);
    assert_has(changes(&text), &["What these steps did is not known"]);
    // The resume collects the step that was left running, so that none outlives the test.
    project.run("plan resume").ok();
    assert_lacks(&page_text(&project), &["not known", "unknown"]);
}

#[test]
fn versions_are_grouped_and_what_a_rollback_has_left_behind_is_named() {
    let mut journal = Journal::new();
    for (target, old) in [("web1", "1.20"), ("web2", "1.22"), ("web3", "1.22")] {
        journal.action("1/steps/1", target, "package", moved(old, "1.24", &[]));
        journal.outcome(target, Value::Null, None);
    }
    let library = json!({"name": "libnew", "old": null, "new": "3"});
    journal
        .action("1/steps/1", "web4", "package", moved("1.22", "1.24", &[library]))
        .action("1/steps/2", "web4", "health", json!({"_error": error("no answer")}))
        .action("1/rollback/1", "web4", "package", moved("1.24", "1.22", &[]));
    let killed = page_text(&journal.project());
    assert_has(&killed, &["1 has an unfinished rollback", "Finish the rollback: web4"]);

    journal.add("rolled_back", json!({"step": "1", "target": "web4"}));
    journal.outcome("web4", error("no answer"), Some("success")).end("failed");
    let text = page_text(&journal.project());
    assert_has(
        &text,
        &[
            "moved nginx 1.22 to 1.24 Step: package on 2 targets web2, web3",
            "differs moved nginx 1.20 to 1.24 Step: package on 1 target web1",
            "nginx 1.22 1.24 2 targets web2, web3 differs nginx 1.20 1.24 1 target web1 Each target",
            "Failed at “health”: no answer",
            "No step of the rollback reports having undone: libnew 3 (new).",
            "does not report having put back: web4",
        ],
    );
}

#[test]
fn a_change_is_not_lost_when_its_action_is_tried_again() {
    let settled = json!({"changed": true, "_output": "/etc/a is already as wanted"});
    let mut journal = Journal::new();
    journal
        .action("1/steps/1", "web1", "package", moved("1.22", "1.24", &[]))
        .action("1/steps/1", "web2", "file", json!({"changed": true, "_error": error("full")}))
        .start("ana")
        .action("1/steps/1", "web2", "file", settled)
        .intent("1/steps/1", "web1", "package");
    let text = page_text(&journal.project());
    assert_has(
        changes(&text),
        &["moved nginx 1.22 to 1.24", "made a change in a try that failed", "is not known package"],
    );
}

#[test]
fn an_apply_has_puppets_sentence_for_each_change() {
    let events =
        |status: &str, message: &str| json!({"events": [{"status": status, "message": message}]});
    let statuses = json!({
        "Package[nginx]": events("success", "ensure changed '1.22' to '1.24'"),
        "File[/etc/held]": events("noop", "should be present"),
        "Service[nginx]": {"events": []},
    });
    let value = json!({"changed": true, "report": {"resource_statuses": statuses}});
    let text =
        page_text(&Journal::new().action("1", "db", "apply", value).end("succeeded").project());
    assert_has(changes(&text), &["Package[nginx]: ensure changed '1.22' to '1.24'"]);
    assert_lacks(&text, &["/etc/held", "Service[nginx]"]);
}

#[test]
fn waiting_is_told_apart_from_work() {
    let batch = |number: usize| json!({"step": "1", "number": number});
    let rollout = json!({"step": "1", "label": "up", "targets": ["a", "b"], "batches": [1, 1]});
    let mut journal = Journal::new();
    journal.add("step", rollout).add("batch_start", batch(1));
    journal.action("1/steps/1", "a", "deploy", json!({})).add("batch_end", batch(1));
    journal.wait(90).add("batch_start", batch(2)).intent("1/steps/1", "b", "deploy");
    journal.wait(7200).start("ben").action("1/steps/1", "b", "deploy", json!({}));
    journal.action("1/steps/2", "b", "check", json!({})).end("succeeded");
    assert_has(
        page_text(&journal.project()),
        &[
            "ana started the plan demo on 4 January 2027 at 09:30 UTC.",
            "ben resumed it on 4 January 2027 at 11:31 UTC.",
            "Work on targets 3.0 s Waiting between batches 1 min 30 s Waiting to be resumed 2 h 0 min",
            "deploy 2 1.0 s 1.0 s 2.0 s",
            "up, batch 2 of 2 (attempt 1), unfinished 1 0 1 min 30 s",
            "Work b check (1.0 s) 2.0 s a deploy (1.0 s) 1.0 s",
        ],
    );
}

#[test]
fn the_page_does_not_grow_with_the_steps_or_their_output() {
    let mut journal = Journal::new();
    for step in 1..=1000 {
        let value = json!({"changed": true, "_output": format!("did thing {step}")});
        journal.action(&step.to_string(), "web1", &format!("task{step}"), value);
    }
    let failure = json!({"_error": error(&"long ".repeat(100_000))});
    let project = journal.action("1001", "web1", "last", failure).end("failed").project();
    let page = project.run("history report").ok().prints(&[
        "800 more are not listed",
        "961 more steps are not listed",
        "Failed at “last”",
    ]);
    assert!(page.stdout.len() < 100_000, "{}", page.stdout.len());
}

#[test]
fn a_journal_of_format_1_has_a_report() {
    let project = Project::named();
    let sample = "runs/20261225-101058-154.jsonl";
    let lines = std::fs::read(format!("{REPOSITORY}/tests/rollouts/format-1/{sample}")).unwrap();
    let text = page_text(project.write(&format!(".volley/{sample}"), lines));
    assert_has(&text, &["1 failed and was rolled back", "An earlier attempt failed"]);
    assert_has(changes(&text), &["Uploaded 'the given text' to 'lb:written'"]);
}
