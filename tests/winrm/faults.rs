//! Whatever goes wrong, a command runs at most once, and the result says no more than is known.

use serde_json::{Value, json};

use super::logon::assert_refused;
use super::{noted, run_noted, runs};
use crate::support::{Endpoint, Outcome, Project, assert_has};

const TIMED_OUT: u32 = 2_150_858_793;
const GONE: u32 = 2_150_858_843;

/// Runs the command under these faults, and checks that its shell is gone.
fn under(rules: Value) -> (Endpoint, Project, Outcome) {
    let endpoint = Endpoint::start(&[]);
    endpoint.inject(rules);
    let project = endpoint.project();
    let outcome = run_noted(&project);
    assert_eq!(endpoint.open_shells(), 0, "{outcome:?}");
    (endpoint, project, outcome)
}

#[track_caller]
fn assert_survives(rules: Value) -> Endpoint {
    let (endpoint, project, outcome) = under(rules);
    assert_eq!(outcome.stderr_without_id(), "");
    assert_eq!(outcome.ok().value("box")["stdout"], "done\n");
    assert_eq!(runs(&project), 1);
    endpoint
}

/// Each of these spoils one more reply to the same request.
fn in_turn(action: &str, faults: &[&str]) -> Value {
    let rule = |(skip, fault)| json!({"action": action, "skip": skip, "do": fault});
    Value::from_iter(faults.iter().enumerate().map(rule))
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_connection_may_close_or_forget_its_logon_between_any_two_requests() {
    for fault in ["close-after", "forget-auth"] {
        let rule = |action| json!({"action": action, "do": fault});
        assert_survives(json!(["Create", "Command", "Send", "Receive", "Delete"].map(rule)));
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn output_whose_reply_was_lost_or_spoilt_is_asked_for_again() {
    let lost = ["drop-before", "drop-after", "truncated", "huge", "trickle"];
    let spoilt = ["garbage", "tampered", "unsealed", "wrong-relates-to"];
    for faults in [&lost[..], &spoilt] {
        let requests = assert_survives(in_turn("Receive", faults)).requests();
        let receives = Vec::from_iter(requests.iter().filter(|it| it["action"] == "Receive"));
        assert!(receives[..5].iter().all(|it| it["message_id"] == receives[0]["message_id"]));
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn input_is_sent_again_only_when_the_target_says_that_it_never_came() {
    // The last command of each run releases the step's outcome.
    let endpoint = assert_survives(json!([{"action": "Send", "do": "drop-after"}]));
    assert_eq!(endpoint.count("Command"), 2);
    let endpoint = assert_survives(json!([{"action": "Send", "do": "drop-before"}]));
    assert_eq!(endpoint.count("Command"), 3);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_lost_reply_to_command_or_delete_does_no_harm() {
    let rule = |action| json!({"action": action, "do": "drop-after"});
    assert_survives(json!(["Command", "Delete"].map(rule)));
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_slow_host_is_not_sent_input_twice_and_a_busy_one_is_waited_for() {
    let slow = json!({"action": "Send", "do": "fault", "code": TIMED_OUT, "after": true});
    // The last Send of each run releases the step's outcome.
    assert_eq!(assert_survives(json!([slow])).count("Send"), 2);
    let busy = json!({"action": "Send", "do": "fault", "code": 170});
    assert_eq!(assert_survives(json!([busy])).count("Send"), 3);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_step_never_runs_with_a_part_of_its_input_missing() {
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project();
    project.implementation("measure", "{}", "", "param($text) $text.Length");
    project.write("big.json", json!({"text": "x".repeat(900_000)}).to_string());
    for skip in [0, 1] {
        endpoint
            .inject(json!([{"action": "Send", "skip": skip, "do": "fault", "code": TIMED_OUT}]));
        let outcome = project.json("task run demo::measure --params @big.json -t box");
        assert_eq!(outcome.ok().value("box")["_output"], "900000\n");
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_broken_shell_is_replaced_and_one_whose_id_was_lost_is_a_warning() {
    let broken = json!({"action": "Command", "do": "fault", "code": 2_147_943_418_u32});
    assert_eq!(assert_survives(json!([broken])).count("Create"), 2);

    let endpoint = Endpoint::start(&[]);
    endpoint.inject(json!([{"action": "Create", "do": "drop-after"}]));
    run_noted(&endpoint.project()).ok().complains(&["shell could not be deleted", "id was lost"]);
    assert_eq!(endpoint.open_shells(), 1);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_hole_in_a_large_upload_never_reaches_the_destination() {
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project();
    let mut random = fastrand::Rng::with_seed(7);
    project.write("big", Vec::from_iter((0..1 << 20).map(|_| random.u8(..))));
    endpoint.inject(json!([{"action": "Send", "skip": 1, "do": "drop-before"}]));
    project.run(&format!("file upload big {} -t box", project.absolute("../tmp"))).ok();
    let read = |path| std::fs::read(project.path(path)).unwrap();
    assert!(read("big") == read("../tmp/big"));
    assert_eq!(project.list("../tmp"), ["big"]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn an_answer_that_cannot_be_had_is_an_unknown_outcome_until_it_is_collected() {
    let tampered = |times| json!([{"action": "Receive", "times": times, "do": "tampered"}]);
    let (endpoint, project, outcome) = under(tampered(Some(6)));
    assert_eq!(
        outcome.complains(&["link to box has failed"]).ok().value("box")["stdout"],
        "done\n"
    );
    assert_eq!([runs(&project), endpoint.count("Create")], [1, 2]);

    let forgotten = json!([{"action": "Receive", "do": "forget-shells"}]);
    let (_endpoint, project, outcome) = under(forgotten.clone());
    // The shell nearly always goes before the step has started, which is then sent again.
    if outcome.status == 0 {
        assert_eq!(runs(&project), 1);
    } else {
        assert_has(outcome.error("box"), &["volley/outcome-unknown", "was killed"]);
        assert!(runs(&project) <= 1);
    }

    for (rules, cause) in
        [(forgotten, "may have restarted"), (tampered(None), "altered on the way")]
    {
        let endpoint = Endpoint::start(&[]);
        endpoint.inject(rules);
        let project = endpoint.project();
        let line = format!("command run {} --reconnect-timeout 0 -t box", noted(&project));
        assert_has(project.json(&line).failed().error("box"), &["volley/outcome-unknown", cause]);
        assert!(runs(&project) <= 1 && endpoint.count("Command") == 1);
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn an_outage_during_a_step_is_waited_out_but_not_for_ever() {
    let outage = |times| {
        json!([
            {"action": "Receive", "do": "drop-after"},
            {"action": "handshake", "skip": 2, "times": times, "do": "drop-before"},
        ])
    };
    assert_survives(outage(Some(4)));

    let endpoint = Endpoint::start(&[]);
    endpoint.inject(outage(None));
    let line = "command run 1 --connect-timeout 1 --reconnect-timeout 2 -t box";
    let outcome = endpoint.project().json(line).failed().never_shows("TLS");
    assert_has(outcome.error("box"), &["volley/outcome-unknown", "check the target", "20 hours"]);
    assert_eq!([endpoint.count("Command"), endpoint.open_shells()], [1, 1]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_broken_reply_is_named() {
    for (fault, why) in [
        ("garbage", "it is not XML"),
        ("truncated", "it was cut short"),
        ("tampered", "it was altered on the way"),
        ("unsealed", "it is not encrypted"),
        ("wrong-relates-to", "it answers another request"),
        ("huge", "it is too large"),
    ] {
        let endpoint = Endpoint::start(&[]);
        endpoint.inject(json!([{"action": "Create", "times": null, "do": fault}]));
        assert_refused(&endpoint.project(), &["CONNECT_ERROR", "reply is broken", why, "no proxy"]);
        assert_eq!(endpoint.count("Create"), 2);
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_refusal_before_the_start_has_its_own_hint() {
    let fault = |action, code: u32| json!({"action": action, "times": null, "do": "fault", "code": code, "message": "no\u{9b}2J"});
    for (rule, parts) in [
        (
            json!({"action": "handshake", "do": "status", "status": 404}),
            ["status 404", "is WinRM's"],
        ),
        (fault("Create", 5), ["AUTH_ERROR", "must be an administrator"]),
        (fault("Command", 2_147_942_402), ["CONNECT_ERROR", "on the host's PATH"]),
        (fault("Command", 2_147_942_606), ["fault 2147942606: no", "event log"]),
        (fault("Send", GONE), ["Nothing was run", "may have restarted"]),
    ] {
        let endpoint = Endpoint::start(&[]);
        endpoint.inject(json!([rule]));
        assert_refused(&endpoint.project(), &parts);
        assert_eq!(endpoint.open_shells(), 0);
        endpoint.project().run("command run x -t box").never_shows("\u{9b}");
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_powershell_that_dies_before_its_input_shows_its_last_words() {
    let project = Project::empty();
    project.write("powershell.exe", "#!/bin/sh\necho 'blocked by policy' >&2\nexit 5\n");
    let mode = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(project.path("powershell.exe"), mode).unwrap();
    let endpoint = Endpoint::start(&["--env", &format!("PATH={}", project.absolute(""))]);
    endpoint.inject(json!([{"action": "Send", "do": "fault", "code": 232}]));
    assert_refused(&endpoint.project(), &["Nothing was run", "blocked by policy", "antivirus"]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_silent_listener_is_given_up_on() {
    let endpoint = Endpoint::start(&[]);
    endpoint.inject(json!([{"action": "handshake", "do": "hang"}]));
    let outcome = endpoint.project().json("command run x --connect-timeout 1 -t box");
    assert_has(outcome.failed().error("box"), &["CONNECT_ERROR", "no answer within 1 s"]);
}
