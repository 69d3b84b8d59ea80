//! What `package` does when the target is not ready, the manager fails, or the run is cut off.

use serde_json::Value;

use crate::support::{Host, assert_has, wait_until};

with_every_manager!(
    preflight_names_every_failed_check,
    a_held_lock_is_waited_for_and_then_its_holder_named,
    success_is_judged_by_the_database_and_not_by_the_exit_code,
    a_failure_says_whether_anything_changed,
    a_transaction_outlives_an_interrupt_and_a_lost_connection,
);

fn failed_checks(value: &Value) -> Vec<&str> {
    let checks = value["_error"]["details"]["checks"].as_array().unwrap();
    checks
        .iter()
        .filter(|check| check["ok"] == false)
        .map(|check| check["name"].as_str().unwrap())
        .collect()
}

fn preflight_names_every_failed_check(manager: &str) {
    let host = Host::up(manager);
    host.package("version=1.0", "installed", true);
    host.sh("systemctl daemon-reload; systemctl start shop; lab-hold-lock 600; : >/var/log/lab-calls.log");
    let value = host.package(
        "version=2.0 min_free_mb=99999999 require_stopped=shop -u guest",
        "preflight-failed",
        false,
    );
    assert_eq!(failed_checks(&value), ["privilege", "disk", "service", "lock"]);
    assert_eq!(host.sh("cat /usr/share/shop/VERSION /var/log/lab-calls.log"), "1.0");

    host.sh("rm -f $(type -ap apt-get dnf zypper)");
    assert_eq!(
        failed_checks(&host.package("version=2.0", "preflight-failed", false)),
        ["platform"]
    );
}

fn a_held_lock_is_waited_for_and_then_its_holder_named(manager: &str) {
    let host = Host::up(manager);
    let holder = host.sh("lab-hold-lock 600");
    let value = host.package("lock_timeout=1", "preflight-failed", false);
    assert_has(
        value["_error"]["msg"].as_str().unwrap(),
        &[&format!("lab-hold-lock (pid {holder})"), "after 1 s"],
    );
    host.sh(&format!("kill {holder}; sleep 0.2; lab-hold-lock 3"));
    host.package("", "installed shop 2.0-1", true);
}

fn success_is_judged_by_the_database_and_not_by_the_exit_code(manager: &str) {
    let host = Host::up(manager);
    let program = if manager == "apt" { "apt-get" } else { manager };
    host.sh(&format!(
        "sed -i '1a case \"$*\" in *--simulate* | *--assumeno* | *--dry-run*) ;; *install*) exit 0 ;; esac' /usr/bin/{program}"
    ));
    host.package("", "verify-failed", false);
    assert_eq!(host.version("shop"), "");
}

fn a_failure_says_whether_anything_changed(manager: &str) {
    let host = Host::up(manager);
    host.package("name=orphan", "package-unresolvable", false);
    host.package("name=broken", "package-failed", true);
    if manager == "apt" {
        assert_eq!(
            host.package("name=broken action=status", "half-configured", false)["status"],
            "uninstalled"
        );
        host.sh("touch /etc/broken-mended");
        host.package("name=broken", "installed broken", true);
    }
}

fn a_transaction_outlives_an_interrupt_and_a_lost_connection(manager: &str) {
    let host = Host::up(manager);
    let exists = |path: &str| !host.sh(&format!("ls {path} 2>/dev/null || true")).is_empty();
    let start = |flags: &str| {
        host.sh("touch /etc/slow-held; rm -f /run/slow-started /var/log/slow-installs.log");
        let running = host.project.start(&format!(
            "task run package action=install name=slow -t h1 --format json {flags}"
        ));
        wait_until("the transaction starts", || exists("/run/slow-started"));
        running
    };
    let finish = || {
        // rpm has recorded the package by now, but it is not yet installed.
        let value =
            host.task("package action=install name=slow lock_timeout=0", "preflight-failed", false);
        assert_eq!(failed_checks(&value), ["lock"]);
        host.sh("rm /etc/slow-held");
        wait_until("the transaction ends", || host.leftovers().is_empty());
        assert_eq!(host.sh("cat /var/log/slow-installs.log"), "install 1.0-1");
        host.package("name=slow action=uninstall", "uninstalled", true);
    };

    let running = start("-u deploy --run-as root");
    running.interrupt();
    running.wait_for("Starting nothing new");
    running.interrupt();
    assert_has(
        running.finish().exits(130).error("h1"),
        &["volley/cancelled", "package transaction"],
    );
    finish();

    let running = start("-u root --tty");
    host.sh("pkill -KILL -P $(systemctl show -p MainPID --value ssh)");
    assert_has(running.finish().failed().error("h1"), &["volley/outcome-unknown"]);
    finish();
}
