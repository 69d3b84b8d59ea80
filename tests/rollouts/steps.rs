//! The keys `wait`, `timeout` and `concurrency`, and the step `reconnect`.

use serde_json::json;

use super::fleet;
use crate::support::{Sshd, assert_has};

#[test]
fn wait_outlasts_connection_errors() {
    let project = fleet(1);
    project.plan(
        "wait",
        "steps: [{command: 'true', targets: down, wait: {timeout: 0.5, interval: 0.05}}]",
    );
    let outcome = project.json("plan run demo::wait").failed();
    assert_has(outcome.error("down"), &["connect-error"]);
    assert!(outcome.value("down")["_error"]["details"]["tries"].as_u64() > Some(1));
}

#[test]
fn a_steps_timeout_and_concurrency_replace_the_flags() {
    let project = fleet(4);
    project.plan(
        "paced",
        "
steps:
  - {command: mkdir busy && sleep 0.3 && rmdir busy, targets: web, concurrency: 1, timeout: 100}
  - targets: web
    rollout:
      steps: [{command: mkdir busy && sleep 0.05 && rmdir busy, concurrency: 1, timeout: 100}]
  - {command: sleep 600, targets: web1, timeout: 0.3}",
    );
    let outcome = project.json("plan run demo::paced --timeout 0.2").failed();
    assert_has(outcome.error("web1"), &["volley/timeout", "0.3"]);
}

#[test]
fn bad_limits_are_refused_with_their_place() {
    let project = fleet(1);
    for (key, cause) in [
        ("timeout: 0", "above 0"),
        ("timeout: 5m", "with no unit"),
        ("concurrency: 0", "from 1"),
        ("wait: 60", "write `wait: {timeout: 60, interval: 2}`"),
        ("wait: {timeuot: 1}", "did you mean 'timeout'?"),
        ("wait: {interval: 0}", "'interval' cannot be '0'"),
    ] {
        project.plan("bad", &format!("steps:\n- {{command: touch ran, targets: lb}}\n- {{command: ls, targets: lb, {key}}}"));
        project.run("plan run demo::bad").failed().complains(&[cause, "plans/bad.yaml:4"]);
    }
    assert!(!project.has("ran"));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn reconnect_logs_in_again() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    project.plan(
        "login",
        r#"
steps:
  - {name: one, command: echo $SSH_CONNECTION, targets: box}
  - {name: two, command: echo $SSH_CONNECTION, targets: box}
  - {reconnect: true, targets: box}
  - {name: three, command: echo $SSH_CONNECTION, targets: box}
return: "{{ [one.first.stdout == two.first.stdout, two.first.stdout == three.first.stdout] }}""#,
    );
    assert_eq!(project.json("plan run demo::login").ok().document(), json!([true, false]));
}
