//! The worker that upgrades an agent on Windows: it, or else the next run, brings the services
//! back.

use std::fs;
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use super::example;
use super::windows::{BOUNCE, INSTALL, publish, take_orders, with_running_agent};
use crate::support::{assert_has, wait_until};
use crate::windows_tasks::failed_checks;
use crate::windows_tasks::machine::Machine;
use crate::windows_tasks::session::Session;

fn services(windows: &Machine) -> [String; 2] {
    ["puppet", "pxp-agent"].map(|name| windows.read(&format!("services/{name}")))
}

/// The worker that this machine started last, whose command line names a folder of its own.
fn worker(windows: &Machine) -> Pid {
    let log = windows.read("processes.log");
    let script = log.trim_end().rsplit('"').nth(1).unwrap();
    let found = fs::read_dir("/proc").unwrap().map(Result::unwrap).find(|process| {
        let words = fs::read_to_string(process.path().join("cmdline")).unwrap_or_default();
        words.split('\0').any(|word| word == script)
    });
    Pid::from_raw(found.unwrap().file_name().to_str().unwrap().parse().unwrap())
}

/// Runs a task that is to wait, and has `release` end its wait.
fn waiting<T>(task: impl FnOnce() -> T, release: impl FnOnce() + Send) -> T {
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(Duration::from_secs(4));
            release();
        });
        task()
    })
}

/// Leaves a worker's record, as of an upgrade that has stopped `puppet`.
fn record(windows: &Machine, id: &str, code: Option<u32>) {
    let mut record = json!({"Id": id, "From": "8.9.0", "Stopped": ["puppet"], "Trouble": []});
    (record["Done"], record["Code"]) = (code.is_some().into(), code.into());
    windows.set_key(r"SOFTWARE\VolleyAgentUpgrade", json!({"Latest": record.to_string()}));
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn the_services_come_back_when_the_connection_is_lost_and_a_rerun_attaches_to_the_upgrade() {
    let windows = Session::start();
    let machine: &Machine = &windows;
    with_running_agent(machine);
    publish(machine, "8.9.0", Value::Null);
    windows.write("msiexec/held", "");
    let endpoint = windows.serve(&[]);
    let project = endpoint.project();
    // It loads all of its files before it looks for the program.
    let outcome = project.json("task run puppet_agent::certificate action=request -t box");
    assert_has(outcome.error("box"), &["there is no puppet"]);

    let line = example("-t win").replace("-t win", "windows_source=C:/mirror");
    let running = project.start(&format!("{line} -t box --format json"));
    wait_until("the installer runs", || windows.path("msiexec/holding").exists());
    assert_eq!(services(machine), ["Stopped"; 2]);
    endpoint.inject(json!([{"action": "Receive", "do": "forget-shells"}]));
    assert_has(running.finish().failed().error("box"), &["volley/outcome-unknown"]);

    // The registry lists the new version by now, but the upgrade is not over.
    let line = line.replace("task run ", "");
    let value = windows.task(&format!("{line} lock_timeout=0"), "preflight-failed", false);
    assert_eq!(failed_checks(&value), ["lock"]);
    let value = waiting(
        || windows.task(&line, "by an earlier run's upgrade that this one waited for", true),
        || machine.remove("msiexec/held"),
    );
    assert_eq!([&value["version"], &value["old_version"]], ["8.9.0", "7.34.0"]);
    assert_eq!((take_orders(machine).as_str(), windows.take_calls().len()), (BOUNCE, 1));
    windows.task(&line, "8.9.0 is already installed", false);

    // A failure that a run has waited for is its own, and is not tried again.
    let next = format!("{INSTALL} version=8.10.0 restart_services=true");
    publish(machine, "8.10.0", Value::Null);
    record(machine, "failing", None);
    windows.write("msiexec/busy", "");
    waiting(
        || windows.task(&next, "ended badly: msiexec exited with status 1603", true),
        || {
            record(machine, "failing", Some(1603));
            machine.remove("msiexec/busy");
        },
    );
    record(machine, "unseen", Some(1603));
    assert_has(windows.task(&line, "already", false)["warnings"].to_string(), &["status 1603"]);
    assert_eq!((take_orders(machine).as_str(), windows.take_calls().len()), ("", 0));

    // Both the task and its worker were killed.
    record(machine, "abandoned", None);
    windows.write("services/puppet", "Stopped");
    windows.task(&format!("{line} --noop"), "already", true);
    assert_eq!(take_orders(machine), "");
    let value = windows.task(&line, "already", true);
    assert_has(value["warnings"].to_string(), &["left puppet stopped"]);
    assert!(windows.task(&line, "already", false)["warnings"].is_null());
    assert_eq!(take_orders(machine), "start puppet");

    // Only the worker is.
    windows.write("msiexec/held", "");
    thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the installer runs", || machine.path("msiexec/holding").exists());
            kill(worker(machine), Signal::SIGKILL).unwrap();
        });
        windows.task(&next, "task-aborted", true);
    });
    assert_eq!(take_orders(machine), BOUNCE);
    assert_eq!(services(machine), ["Running"; 2]);
}
