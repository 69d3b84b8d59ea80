//! What only Windows has, on the stand-ins.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{assert_has, wait_until};
use crate::windows_tasks::machine::Machine;
use crate::windows_tasks::session::Session;
use crate::windows_tasks::{answer, failed_checks};

/// Its start type is Manual.
pub fn add_service(windows: &Machine, name: &str, status: &str) {
    windows.write(&format!("services/{name}"), status);
    windows.set_key(&format!(r"SYSTEM\CurrentControlSet\Services\{name}"), json!({"Start": 3}));
}

impl Machine {
    /// What the service control manager was told since this was last asked.
    pub(super) fn take_orders(&self) -> String {
        let orders = self.read("services.log");
        self.write("services.log", "");
        Vec::from_iter(orders.lines()).join(", ")
    }

    /// Waits until a task has noted that it holds the claim, and gives that note.
    fn await_claim(&self, claim: &str) -> String {
        let note = || self.registry()[r"SOFTWARE\VolleyClaims"][claim].as_str().map(str::to_owned);
        wait_until("the claim is taken", || note().is_some());
        note().unwrap()
    }
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn pending_states_and_other_runs_are_waited_out() {
    let windows = Session::start();
    add_service(&windows, "shop", "StartPending");
    windows.write("services/shop.json", r#"{"Events": ["The shop service hung on starting."]}"#);
    let value =
        windows.task("service name=shop ensure=stopped timeout=1", "service-timeout", false);
    assert_has(
        answer(&value),
        &["is starting (StartPending)", "\nThe shop service hung on starting."],
    );

    for (from, to, wanted, expected, orders) in [
        ("StartPending", "Running", "ensure=stopped", "stopped shop", "stop shop"),
        ("StartPending", "Running", "ensure=running", "started shop", ""),
        ("StopPending", "Stopped", "ensure=running refresh=true", "restarted shop", "start shop"),
        ("PausePending", "Paused", "action=start", "started shop", "continue shop"),
    ] {
        windows.write("services/shop", from);
        windows.set_key(r"SOFTWARE\VolleyClaims", Value::Null);
        let machine: &Machine = &windows;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                assert_has(
                    machine.await_claim("service.shop"),
                    &[r"BOX\ops's run to ", " shop (pid "],
                );
                // It looks once more after taking the claim.
                let looks = machine.read("looks.log").len();
                wait_until("it has looked", || machine.read("looks.log").len() >= looks + 2);
                machine.write("status", to);
                std::fs::rename(machine.path("status"), machine.path("services/shop")).unwrap();
            });
            windows.task(&format!("service name=shop {wanted}"), expected, true);
        });
        assert_eq!(windows.take_orders(), orders, "{from} {wanted}");
    }

    // The last run's note is still there, and counts again while the mutex is held.
    let mutex = File::open(windows.path("mutexes/VolleyClaim.service.shop")).unwrap();
    mutex.lock().unwrap();
    let expected = format!("lock: {} still holds", windows.await_claim("service.shop"));
    windows.task("service name=shop ensure=running timeout=1", &expected, false);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn dependents_need_force_and_a_refusal_says_why() {
    let windows = Session::start();
    for (name, status) in
        [("shop", "Running"), ("till", "Running"), ("idle", "Stopped"), ("WinRM", "Running")]
    {
        add_service(&windows, name, status);
    }
    windows.write("services/shop.json", r#"{"Dependents": ["idle", "till"]}"#);
    let value = windows.task("service name=shop action=restart", "service-has-dependents", false);
    assert_eq!(value["_error"]["details"]["dependents"], json!(["till"]));
    windows.task("service name=winrm action=restart force=true", "would end this task", false);
    windows.task("service name=SHOP action=restart force=true", "restarted SHOP, with till", true);
    assert_eq!(windows.take_orders(), "stop till, stop shop, start shop, start till");

    windows.write("services/shop.json", r#"{"Dependents": ["till"], "StartsAs": "Stopped"}"#);
    let value = windows.task("service name=shop action=restart force=true", "service-failed", true);
    assert_has(value["warnings"].to_string(), &["have been left stopped: till"]);
    windows.write("services/shop.json", r#"{"Refuses": 1069}"#);
    windows.task("service name=shop action=start", "did not start due to a logon failure", false);

    windows.take_orders();
    windows.set_key(r"SYSTEM\CurrentControlSet\Services\idle", json!({"Start": 4}));
    windows.task("service name=idle action=start", "service-masked", false);
    windows.task("service name=idle action=status", "idle is stopped (disabled)", false);
    windows.task("service name=idle watch=C:conf", "which is not an absolute path", false);
    windows.write("not-elevated", "");
    let value = windows.task("service name=till action=start", "preflight-failed", false);
    assert_eq!(failed_checks(&value), ["privilege"]);
    windows.write("services/till", "denied");
    windows.task("service name=till action=status", "service-query-failed", false);
    assert_eq!(windows.take_orders(), "");

    windows.remove("not-elevated");
    windows.write("C/conf/deep/a", "");
    let value = windows.task(r#"service name=WinRM 'watch=["C:/nope"]'"#, "is running", false);
    assert_has(value["warnings"].to_string(), &["C:/nope does not exist"]);
    windows.task(
        "service name=idle ensure=running enable=true watch=C:/conf",
        "enabled and started",
        true,
    );
    windows.task("service name=idle watch=C:/conf", "is running", false);
    windows.write("C/conf/deep/a", "new");
    windows.task("service name=idle watch=C:/conf --noop", "as C:/conf/deep/a has changed", true);
    windows.task("service name=idle enable=false", "disabled idle (start type Manual)", true);
}
