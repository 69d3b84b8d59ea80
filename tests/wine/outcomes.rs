//! A step outlives its link and Volley itself, and its outcome is collected.

use std::fs;
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::{Login, Project, Windows, assert_has, wait_until};

/// Notes its start in `C:\lab\log`, waits until `C:\lab\go` exists, and notes its end.
const GATED: &str = r"[IO.File]::AppendAllText('C:\lab\log', 'stop ')
    while (-not [IO.File]::Exists('C:\lab\go')) { [Threading.Thread]::Sleep(200) }
    [IO.File]::AppendAllText('C:\lab\log', 'start '); 'é'";

/// Writes a plan of the gated step, and of one that adds to the log what that has printed.
fn write_plan(project: &Project) {
    let steps = json!([
        {"name": "restart", "command": GATED, "targets": "windows"},
        {
            "command": r"[IO.File]::AppendAllText('C:\lab\log', $env:SAID.Trim())",
            "env_vars": {"SAID": "{{ restart.first.stdout }}"},
            "targets": "windows",
        },
    ]);
    project.plan("it", &format!("steps: {steps}"));
}

fn kill_at_the_gate(host: &Windows, project: &Project) {
    write_plan(project);
    let running = project.start("plan run demo::it");
    wait_until("the step starts", || host.read("lab/log") == "stop ");
    running.signal(Signal::SIGKILL);
    running.finish();
}

fn count_powershells(host: &Windows) -> usize {
    host.lab.on(1, "pgrep -c powershell || true").parse().unwrap()
}

fn assert_finished_cleanly(host: &Windows) {
    assert_eq!(host.read("lab/log"), "stop start é");
    assert_eq!(host.leftovers(), [""; 0]);
    assert_eq!(host.endpoint().open_shells(), 0);
    wait_until("no PowerShell is left", || count_powershells(host) == 0);
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_resume_waits_for_a_step_over_winrm_and_deletes_its_shell() {
    let host = Windows::up();
    let project = host.project(Login::Winrm);
    kill_at_the_gate(&host, &project);
    let resumed = project.start("plan resume --log-level debug");
    resumed.wait_for("attaching to the WinRM shell");
    host.write("lab/go", "");
    resumed.finish().ok();
    assert_finished_cleanly(&host);
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_step_over_ssh_outlives_a_connection_that_is_reset() {
    let host = Windows::up();
    let project = host.project(Login::SshPowerShell);
    write_plan(&project);
    let running = project.start("plan run demo::it");
    wait_until("the step starts", || host.read("lab/log") == "stop ");
    host.lab.on(1, "pkill -KILL -f '^sshd: root'");
    host.write("lab/go", "");
    running.finish().ok();
    assert_finished_cleanly(&host);
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn an_outcome_that_nobody_collects_outlives_its_winrm_shell_and_then_expires() {
    let host = Windows::up();
    kill_at_the_gate(&host, &host.project(Login::Winrm));
    host.write("lab/go", "");
    let name = host.leftovers().into_iter().find(|name| name.ends_with(".record")).unwrap();
    let record = format!("users/ops/Temp/{name}");
    wait_until("the step ends", || host.read(&record).ends_with("end 0;\n"));
    let make_older = |minutes: u64| {
        let then = SystemTime::now() - Duration::from_secs(minutes * 60);
        fs::File::open(host.path(&record)).unwrap().set_modified(then).unwrap();
    };
    make_older(11);
    wait_until("the shell's process has ended", || {
        host.lab.on(1, "pgrep -c session.exe || true") == "0"
    });
    assert!(host.path(&record).exists());
    make_older(20 * 60);
    wait_until("the record is removed", || !host.path(&record).exists());
    wait_until("no PowerShell is left", || count_powershells(&host) == 0);
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_step_that_a_reboot_has_ended_is_in_doubt_and_is_not_repeated() {
    let host = Windows::up();
    let project = host.project(Login::SshCmd);
    kill_at_the_gate(&host, &project);
    let before = host.lab.root(1);
    host.run("shutdown /r /t 0");
    wait_until("the host is down", || !before.exists());
    host.wait_until_up();
    let outcome = project.run("plan resume").failed();
    assert_has(
        outcome.stdout + &outcome.stderr,
        &["was not sent again", "the shell that ran it was killed"],
    );
    assert_eq!(host.read("lab/log"), "stop ");
}
