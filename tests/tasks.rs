//! Task metadata, parameters and results, beyond what tests/conformance covers.

use serde_json::json;

use crate::support::{Project, Sshd, assert_has};

const ORDER: &str = r#"{
  "parameters": {
    "count": {"type": "Integer[1, 9]"},
    "size": {"type": "Optional[Enum[small, large]]"},
    "pin": {"type": "Optional[String[4, 4]]", "sensitive": true, "default": "0000"}
  }
}"#;

#[test]
fn every_wrong_parameter_is_reported_at_once() {
    let project = Project::local();
    project.task("order", ORDER, "touch ran");
    let outcome = project.run("task run demo::order cuont=1 size=smal pin=12345 -t box").failed();
    let problems = [
        "no parameter 'cuont'",
        "'count' is required",
        "not the String \"smal\"",
        "'pin' must be",
        "did you mean 'count'?",
    ];
    outcome.complains(&problems).never_shows("12345");
    project
        .run("task run demo::order count=12 -t box")
        .failed()
        .complains(&["tasks/order.json:3:", "the Integer 12"]);
    project
        .run("task run demo::order count=1 _noop=true -t box")
        .failed()
        .complains(&["use --noop"]);
    assert!(!project.has("ran"));
}

#[test]
fn a_wrong_name_gets_a_suggestion() {
    let project = Project::local();
    project.task("order", "{}", "");
    project.run("task run demo::ordr -t box").failed().complains(&["did you mean 'demo::order'?"]);
    project.run("task run order -t box").failed().complains(&["did you mean 'demo::order'?"]);
    project.run("task run volley::checkup -t box").failed().complains(&["it is a plan"]);
    project.run("task run demo::my-own-task -t box").failed().complains(&["only lower-case"]);
    project.run("task run pakage -t box").failed().complains(&["did you mean 'package'?"]);
    project
        .write("bolt-project.yaml", "")
        .run("task run demo::order -t box")
        .failed()
        .complains(&["has a `name`"]);
}

#[test]
fn an_error_in_the_metadata_is_shown_in_its_place() {
    let project = Project::local();
    for (metadata, place, cause) in [
        ("{\n\"private\": true,\n}", ":3:1", "trailing comma"),
        ("{\n\"input_method\": \"env\"}", ":2:", "`environment`"),
        (
            "{\"parameters\": {\n\"a\": {\"type\": \"Optional[Strng]\"}}}",
            ":2:25",
            "did you mean 'String'?",
        ),
        ("{\"parameters\": {\n\"a\": {\"type\": \"Kit::Port\"}}}", ":2:16", "types/port.pp"),
        ("{\"parameters\": {\n\"A\": {}}}", ":2:", "not a parameter name"),
        ("{\"implementations\": [\n{\"name\": \"bda.sh\"}]}", ":2:10", "did you mean 'bad.sh'?"),
        ("{\"files\": [\n\"helper/files/x.rb\"]}", ":2:1", "put the module 'helper'"),
        ("{\"files\": [\n\"demo/files/../inventory.yaml\"]}", ":2:1", "not a module's file"),
    ] {
        project.task("bad", metadata, "touch ran");
        project.run("task run demo::bad -t box").failed().complains(&[
            &format!("tasks/bad.json{place}"),
            cause,
            "hint: ",
        ]);
    }
    project.task("bad", "{}", "touch ran").write("tasks/bad.py", "");
    project
        .run("task run demo::bad -t box")
        .failed()
        .complains(&["several executables", "implementations"]);
    assert!(!project.has("ran"));
    project
        .task("typo", r#"{"suports_noop": true}"#, "")
        .run("task show demo::typo")
        .ok()
        .complains(&["'supports_noop'?"]);
}

#[test]
fn an_implementation_that_is_not_chosen_may_lack_its_files() {
    let project = Project::local();
    let metadata = r#"{"implementations": [
        {"name": "two.rb", "requirements": ["puppet-agent"], "files": ["ruby_task_helper/files/task_helper.rb"]},
        {"name": "two.sh", "requirements": ["shell"]}]}"#;
    project.task("two", metadata, "echo shell").write("tasks/two.rb", "");
    project.run("task run demo::two -t box").ok().prints(&["shell"]);
}

#[test]
fn a_failed_tasks_standard_error_is_kept() {
    let project = Project::local();
    project.task("both", "{}", "echo working; echo disk full >&2; exit 1");
    assert_eq!(
        project.json("task run demo::both -t box").failed().result("box")["stderr"],
        "disk full\n"
    );
    project.run("task run demo::both -t box").prints(&["  working\n  disk full\n"]);
}

#[test]
fn sensitive_results_and_defaults_are_not_shown() {
    let project = Project::local();
    project.task("order", ORDER, r#"echo '{"_sensitive": {"key": "hunter2"}}'"#);
    project
        .run("task run demo::order count=1 -t box --stream")
        .ok()
        .prints(&["redacted"])
        .never_shows("hunter2");
    project
        .run("task show demo::order")
        .ok()
        .prints(&["count  Integer[1, 9], required", "count=VALUE"])
        .never_shows("0000");
    project.json("task show demo::order").ok().never_shows("0000");
}

#[test]
fn a_number_too_long_to_hold_stays_text() {
    let project = Project::local();
    project.task("echo", "{}", "cat");
    let value = project.json("task run demo::echo id=12345678901234567890123 -t box").value("box");
    assert_eq!(value["id"], "12345678901234567890123");
    project
        .run(r#"task run demo::echo --params '{"id": [18446744073709551615]}' -t box"#)
        .failed()
        .complains(&["too large"]);
}

#[test]
fn interpreters_apply_to_scripts_only_when_the_project_asks() {
    let project = Project::named();
    project
        .write("inventory.yaml", "config: {local: {interpreters: {sh: [env, VIA=option, sh]}}}")
        .write("x.sh", "echo via $VIA.");
    project.run("script run x.sh -t localhost").ok().prints(&["via ."]);
    project.write("bolt-project.yaml", "future: {script_interpreter: true}");
    project.run("script run x.sh -t localhost").ok().prints(&["via option."]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn remote_targets_share_the_connection_of_the_machine_they_run_on() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let tills = Vec::from_iter(
        (1..=15).map(|n| format!("{{name: till{n}, uri: 'https://me:pin@till{n}:8443/api'}}")),
    )
    .join(",");
    let group = format!(
        "- {{name: tills, config: {{transport: remote, remote: {{run-on: box}}}}, targets: [{tills}]}}"
    );
    project.write("inventory.yaml", project.read("inventory.yaml") + &group);
    project.task("device", r#"{"remote": true}"#, "sleep 0.2; test -n \"$SSH_CONNECTION\" && cat");

    let target =
        project.json("task run demo::device -t tills").ok().value("till2")["_target"].clone();
    let parts =
        ["name", "protocol", "user", "password", "host", "port"].map(|key| target[key].clone());
    assert_eq!(json!(parts), json!(["till2", "https", "me", "pin", "till2", 8443]));
    assert_eq!(sshd.logins(), 1);
    assert_has(
        project.json("task run facts -t till1").error("till1"),
        &["no-implementation", "\"remote\": true"],
    );
    assert_has(
        project.json("task run demo::device -t box").error("box"),
        &["no-implementation", "remote transport"],
    );
    assert_has(project.json("command run true -t till1").error("till1"), &["only runs tasks"]);

    std::fs::write(sshd.path("authorized"), "").unwrap();
    assert_has(
        project.json("task run demo::device -t tills -c 2").error("till15"),
        &["AUTH_ERROR"],
    );
    crate::support::wait_until("sshd notes the refusal", || sshd.refusals() > 0);
    assert_eq!(sshd.refusals(), 1);
}

#[test]
fn a_result_that_cannot_be_read_whole_is_a_failure_and_is_not_shown() {
    let project = Project::local();
    project.task(
        "long",
        "{}",
        r#"echo '{"_sensitive": "hunter2", "pad": "aaaaaaaaaa", "_error": {"msg": "bad"}}'"#,
    );
    project
        .run("task run demo::long -t box --max-output 40")
        .failed()
        .prints(&["cut short", "--max-output"])
        .never_shows("hunter2");
    project.task("noisy", "{}", r#"echo working; echo '{"_sensitive":'; echo '"hunter2"}'"#);
    project
        .run("task run demo::noisy -t box --stream")
        .ok()
        .prints(&["out: working"])
        .never_shows("hunter2");
    project.task("odd", "{}", r#"printf %s '{"_sensitive": "hunter2", "a": "\ud800"}'"#);
    project
        .run("task run demo::odd -t box")
        .failed()
        .prints(&["cannot be held"])
        .never_shows("hunter2");
}

#[test]
fn a_long_type_gives_way_to_advice() {
    let run = |parameter: &str| {
        Project::local().run(&format!("task run preflight {parameter} -t box")).failed()
    };
    run("require_stopped=shop,ssh").complains(&["does not take the String", r#"["a", "b"]"#]);
    run("require_reachable=db1").complains(&["hint: require_reachable: HOST:PORT"]);
}

#[test]
fn output_that_was_meant_as_a_result_and_is_not_one_is_warned_of() {
    let project = Project::local();
    project.task("say", r#"{"supports_noop": true}"#, "cat said");
    for (said, place) in [
        (r#"{"changed": true "old": 1}"#, Some("line 1, column 18")),
        ("Reading lists\n{\"changed\": true}", Some("line 1, column 1")),
        ("{\"a\": 1}\n{\"a\": 2}", None),
    ] {
        let outcome = project.write("said", said).json("task run demo::say -t box").ok();
        assert_eq!(outcome.value("box")["_output"], said);
        match place {
            Some(place) => drop(outcome.complains(&["demo::say", place, "garbled_result"])),
            None => assert_eq!(outcome.stderr_without_id(), ""),
        }
    }
    project.plan("say", "steps: [{task: demo::say, targets: box}]");
    project.run("plan run demo::say --noop").ok().prints(&["Dry run: this may change."]);
}

#[test]
fn a_script_saved_as_utf16_runs() {
    let project = Project::local();
    let text = "\u{FEFF}#!/bin/sh\r\necho café\r\n".encode_utf16();
    project.write("tasks/wide.sh", Vec::from_iter(text.flat_map(u16::to_le_bytes)));
    assert_eq!(project.json("task run demo::wide -t box").ok().value("box")["_output"], "café\n");
}

#[test]
fn options_among_a_steps_parameters_count_as_they_do_in_bolt() {
    let project = Project::named();
    project.write("inventory.yaml", "config: {local: {run-as-command: [sh, become]}}");
    project.write("become", r#"export WHO=$1; shift; exec "$@""#);
    project.task("who", "{}", "echo $WHO >>who; exit 1");
    let step =
        "{task: demo::who, targets: localhost, parameters: {_run_as: app, _catch_errors: true}}";
    project
        .write("plans/who.yaml", format!("steps: [{step}, {step}]"))
        .run("plan run demo::who")
        .ok();
    assert_eq!(project.read("who"), "app\napp\n");
}
