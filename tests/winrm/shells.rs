//! What a run costs a listener, and that it leaves no shell behind.

use serde_json::json;

use super::{repeating_plan, run_noted, runs};
use crate::support::{Endpoint, assert_has, wait_until};

const TIMED_OUT: u32 = 2_150_858_793;

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_cold_task_takes_at_most_nine_requests_a_further_one_five_and_the_last_release_four() {
    let requests = |tasks: usize| {
        let endpoint = Endpoint::start(&[]);
        let project = endpoint.project();
        project.implementation("hello", "{}", "", "param($name) ConvertTo-Json @{ hello = $name }");
        let step = "- {task: demo::hello, parameters: {name: you}, targets: box}\n";
        project.plan("some", &format!("steps:\n{}", step.repeat(tasks)));
        project.run("plan run demo::some").ok();
        assert_eq!([endpoint.count("Create"), endpoint.count("Command")], [1, tasks + 1]);
        endpoint.requests().len()
    };
    let (cold, three) = (requests(1), requests(3));
    assert!(cold <= 9 + 4 && three <= cold + 2 * 5, "{cold} and {three}");
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_silent_command_is_polled_for_until_it_ends() {
    let endpoint = Endpoint::start(&["--max-wait", "1"]);
    let project = endpoint.project();
    let command = format!("while (-not (Test-Path {})) {{ sleep 0.1 }}; 1", project.absolute("go"));
    let running = project.start(&format!("command run '{command}' --format json -t box"));
    let polls = || endpoint.requests().iter().filter(|it| it["fault"] == TIMED_OUT).count();
    wait_until("three polls are empty", || polls() >= 3);
    project.write("go", "");
    assert_eq!(running.finish().ok().value("box")["stdout"], "1\n");
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_connection_that_idled_out_or_a_shell_that_went_is_made_again() {
    let endpoint = Endpoint::start(&["--idle-seconds", "1"]);
    endpoint.inject(json!([{"action": "Command", "skip": 1, "do": "forget-shells"}]));
    let project = endpoint.project();
    let remote = "- {command: '1', targets: box}\n";
    project.plan(
        "slow",
        &format!("steps:\n{remote}- {{command: sleep 2, targets: localhost}}\n{remote}"),
    );
    project.run("plan run demo::slow").ok();
    let requests = endpoint.requests();
    assert_ne!(requests[0]["connection"], requests[requests.len() - 1]["connection"]);
    assert_eq!([endpoint.count("Create"), endpoint.open_shells()], [2, 0]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn finished_commands_do_not_fill_the_quota_of_operations() {
    let endpoint = Endpoint::start(&["--max-operations", "1"]);
    let project = endpoint.project();
    repeating_plan(&project, "thrice", 3);
    // The third is refused although the second has been signalled.
    let full = json!({"action": "Command", "skip": 2, "do": "fault", "code": 2_150_859_174_u32});
    endpoint.inject(json!([full]));
    project.run("plan run demo::thrice").ok();
    assert_eq!([runs(&project), endpoint.count("Create"), endpoint.open_shells()], [3, 2, 0]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn the_quota_of_shells_is_waited_for_and_then_named() {
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project();
    let full = |times| json!([{"action": "Create", "times": times, "do": "fault", "code": 2_150_859_173_u32, "wmi": true}]);
    endpoint.inject(full(Some(2)));
    run_noted(&project).ok();
    endpoint.inject(full(None));
    let error = project.json("command run x --connect-timeout 1 -t box").failed().error("box");
    assert_has(error, &["CONNECT_ERROR", "raise the quota MaxShellsPerUser"]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_small_envelope_limit_is_found_out_once() {
    let endpoint = Endpoint::start(&["--max-envelope-kb", "150"]);
    let project = endpoint.project();
    project.write("big", "0123456789".repeat(100_000));
    project.run(&format!("file upload big {} -t box", project.absolute("../tmp"))).ok();
    assert!(project.read("../tmp/big") == project.read("big"));
    assert_eq!(endpoint.requests().iter().filter(|it| it["status"] == 413).count(), 1);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_plan_that_fails_or_is_wrong_deletes_its_shell() {
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project();
    for last in ["{fail: no}", "{message: '{{ first.first.nothing.here }}'}"] {
        project.plan(
            "bad",
            &format!("steps:\n- {{name: first, command: '1', targets: box}}\n- {last}"),
        );
        project.run("plan run demo::bad").failed();
        assert_eq!(endpoint.open_shells(), 0);
    }
    assert_eq!(endpoint.count("Create"), 2);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_shell_that_cannot_be_deleted_is_a_warning() {
    let endpoint = Endpoint::start(&[]);
    endpoint.inject(json!([{"action": "Delete", "times": null, "do": "drop-before"}]));
    let outcome = endpoint.project().run("command run 1 -t box").ok();
    outcome.complains(&["box", "shell could not be deleted", "30 idle minutes"]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn nothing_of_a_step_is_on_its_command_line_or_in_a_log() {
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project().env("RUST_LOG", "trace").env("SSPI_LOG_LEVEL", "trace");
    for word in ["canary", "sparrow"] {
        let line =
            format!("command run '$null = $env:PIN' --env-var PIN={word} --log-level trace -v");
        project.run(&format!("{line} -t box")).ok().never_shows(word).never_shows("ops-secret");
    }
    let requests = endpoint.requests();
    let lines = Vec::from_iter(requests.iter().filter_map(|it| it["command_line"].as_str()));
    assert!(lines.len() == 4 && lines.iter().all(|line| *line == lines[0]));
}
