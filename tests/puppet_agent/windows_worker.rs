//! What a run makes of the record that an earlier run's worker has left on Windows.

use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::windows::{INSTALL, PUPPET, publish, take_orders, with_running_agent};
use crate::support::assert_has;
use crate::windows_tasks::failed_checks;
use crate::windows_tasks::machine::{Machine, UNINSTALL, code};
use crate::windows_tasks::session::Session;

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
fn record(windows: &Machine, id: &str, from: &str, code: Option<u32>) {
    let startup = json!([{"Service": "pxp-agent", "StartType": "Automatic", "IsDelayed": false}]);
    let record = json!({
        "Id": id, "From": from, "Stopped": ["puppet"], "Startup": startup, "Trouble": [],
        "Done": code.is_some(), "Code": code,
    });
    windows.set_key(r"SOFTWARE\VolleyAgentUpgrade", json!({"Latest": record.to_string()}));
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn a_rerun_attaches_to_an_upgrade_and_puts_right_what_a_killed_one_has_left() {
    let windows = Session::start();
    let machine: &Machine = &windows;
    with_running_agent(machine);
    let line = format!("{INSTALL} version=8.9.0 restart_services=true");

    // The registry lists the new version by now, but the upgrade is not over.
    windows.set_key(&format!(r"{UNINSTALL}\{}", code(&format!("{PUPPET} 7.34.0"))), Value::Null);
    windows.install(PUPPET, "8.9.0");
    record(machine, "running", "7.34.0", None);
    windows.write("msiexec/busy", "");
    let value = windows.task(&format!("{line} lock_timeout=0"), "preflight-failed", false);
    assert_eq!(failed_checks(&value), ["lock"]);
    let value = waiting(
        || windows.task(&line, "by an earlier run's upgrade that this one waited for", true),
        || {
            record(machine, "running", "7.34.0", Some(0));
            machine.remove("msiexec/busy");
        },
    );
    assert_eq!([&value["version"], &value["old_version"]], ["8.9.0", "7.34.0"]);
    windows.task(&line, "8.9.0 is already installed", false);

    // A failure that a run has waited for is its own, and is not tried again.
    let next = format!("{INSTALL} version=8.10.0 restart_services=true");
    publish(machine, "8.10.0", Value::Null);
    record(machine, "failing", "8.9.0", None);
    windows.write("msiexec/busy", "");
    waiting(
        || windows.task(&next, "ended badly: msiexec exited with status 1603", true),
        || {
            record(machine, "failing", "8.9.0", Some(1603));
            machine.remove("msiexec/busy");
        },
    );
    record(machine, "unseen", "8.9.0", Some(1603));
    assert_has(windows.task(&line, "already", false)["warnings"].to_string(), &["status 1603"]);
    assert_eq!((take_orders(machine).as_str(), windows.take_calls().len()), ("", 0));

    // Both the task and its worker were killed.
    record(machine, "abandoned", "8.9.0", None);
    windows.write("services/puppet", "Stopped");
    windows.task(&format!("{line} --noop"), "already", true);
    assert_eq!(take_orders(machine), "");
    let value = windows.task(&line, "already", true);
    assert_has(
        value["warnings"].to_string(),
        &["left puppet stopped, and pxp-agent with another start type"],
    );
    assert!(windows.task(&line, "already", false)["warnings"].is_null());
    assert_eq!(take_orders(machine), "automatic pxp-agent, start puppet");
}
