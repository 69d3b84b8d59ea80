//! Secrets cross to a worker, and neither end prints or stores them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::client::Client;
use super::{EDGE, SshPool, Worker, add_group, winrm_project};
use crate::support::{Endpoint, NATS_PASSWORD, Nats, PASSWORD, Project, Sshd, assert_has};

const PLAN: &str = r#"plan demo::it(Sensitive[String] $pin, String $folder) {
  $result = run_task('demo::echo', 'box', pin => $pin).first
  write_file("pin=${pin.unwrap}", "${folder}/written", 'box')
  run_command(": ${pin.unwrap}; cat /proc/\$\$/cmdline >${folder}/arguments; true", 'box')
  run_command("echo ${result.sensitive.unwrap} >${folder}/result", 'box')
  run_command('echo $PIN >&2; false', 'box', _env_vars => {'PIN' => $pin}, _catch_errors => true)
  run_command('true', 'stranger', _catch_errors => true) }"#;
const SENSITIVE_PIN: &str = r#"{"parameters": {"pin": {"type": "String", "sensitive": true}}}"#;

/// Runs the line with every kind of record turned on, and returns all that it has printed and stored.
fn records_of(project: &Project, line: &str) -> String {
    project.write("bolt-project.yaml", "name: demo\nlog: {trace.log: {level: trace}}");
    let flags = "-v --stream --log-level trace --events events.jsonl";
    let outcome = project.run(&format!("{line} {flags}")).ok();
    let stored = walkdir::WalkDir::new(project.path(".volley")).into_iter().map(Result::unwrap);
    let stored = String::from_iter(stored.flat_map(|entry| fs::read_to_string(entry.path())));
    let records = [stored, project.read("trace.log"), project.read("events.jsonl")];
    records.iter().for_each(|record| assert_has(record, &["box"]));
    outcome.stdout + &outcome.stderr + &records.concat()
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn over_ssh_no_secret_is_in_a_record_an_argument_list_or_a_public_file() {
    let flags = format!("{EDGE} --log-level trace");
    let pool = SshPool::start_with(Nats::start(), Sshd::start(""), &flags);
    let project = pool.project();
    let user =
        json!({"_plugin": "env_var", "var": "NONE", "default": "canary-user", "sensitive": true});
    let targets = json!([
        {"name": "stranger", "config": {"ssh": {"user": user, "password": "canary-login"}}},
        {"name": "box", "config": {"ssh": {"sudo-password": "canary-sudo"}}},
    ]);
    let vars = json!({"db_password": "canary-unused"});
    add_group(&project, &json!({"name": "others", "targets": targets, "vars": vars}).to_string());
    let echo = r#"echo "got $PT_pin" >&2; echo '{"_sensitive": "canary-result"}'"#;
    project.write("plans/it.pp", PLAN).task("echo", SENSITIVE_PIN, echo);
    let listener = Client::subscribe(&pool.nats, "volley.>");

    let line = format!("plan run demo::it pin=canary-pin folder={}", project.absolute(""));
    let records = records_of(&project, &line);
    assert_has(&records, &["got Sensitive [value redacted]", "the login was refused"]);
    assert!(!records.contains("canary"), "{records}");
    assert_eq!(
        [project.read("written"), project.read("result")],
        ["pin=canary-pin", "canary-result\n"]
    );
    let arguments = project.read("arguments");
    assert!(arguments.contains("-c") && !arguments.contains("canary"), "{arguments}");
    let mode = |file| project.path(file).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(mode("written"), 0o600);

    // A worker gets only the secrets that its actions need.
    let sent = Vec::from_iter(listener.take_messages().into_iter().flat_map(|it| it.payload));
    let sent = String::from_utf8_lossy(&sent);
    assert!(
        sent.contains("canary-pin")
            && !sent.contains("canary-unused")
            && !sent.contains(NATS_PASSWORD)
    );
    pool.worker.stop().never_shows("canary").complains(&["task on box", "trace"]);
}

#[test]
#[ignore = "needs nats-server and the WinRM endpoint; use tests/run"]
fn over_winrm_no_secret_is_in_a_record() {
    let nats = Nats::start();
    let endpoint = Endpoint::start(&[]);
    let worker = Worker::for_endpoint(&nats, &endpoint, &format!("{EDGE} --log-level trace"));
    let project = winrm_project(&nats, &endpoint);
    let script = format!(r#"param($pin) "got $pin"; "login {PASSWORD}""#);
    project.implementation("echo", SENSITIVE_PIN, "", &script);
    let records = records_of(&project, "task run demo::echo pin=canary-pin -t box");
    assert_has(&records, &["got Sensitive [value redacted]", "login Sensitive [value redacted]"]);
    assert!(!records.contains("canary") && !records.contains(PASSWORD), "{records}");
    worker.stop().never_shows("canary").never_shows(PASSWORD).complains(&["WS-Man"]);
}
