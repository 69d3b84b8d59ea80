//! The task `package` and the plan `package::rollout`, with real MSI files and Wine's msiexec.

use std::fs;

use serde_json::Value;

use crate::support::{Login, Project, Windows, assert_has, wait_until};
use crate::windows_tasks::session::Session;
use crate::windows_tasks::{answer, failed_checks};

/// Builds the MSI file, and returns the task and the parameters that install it.
fn install_shop(host: &Windows, words: &str) -> String {
    let version = words.split(' ').next().unwrap();
    let source = host.msi(&format!("shop {words}"));
    format!("package action=install name=Shop version={version} 'source={source}'")
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_rollout_upgrades_a_running_service_rolls_back_a_bad_version_and_then_changes_nothing() {
    let host = Windows::up();
    host.install("shop 1.0.0", "");
    host.run("net start shop");
    let project = host.project(Login::Winrm);
    // Each stretch has a deadline of its own, as the whole is slow on a busy machine.
    let rollout = |version: &str, source: &str, installations: &[&str]| {
        let earlier = host.installations().len();
        let running = project.start(&format!(
            r"plan run package::rollout name=Shop version={version} service=shop 'source={source}'
              'rollback_source=C:\lab\shop-{{version}}.msi' -v -t windows"
        ));
        running.wait_for("Finished: preflight");
        for count in 1..=installations.len() {
            wait_until("an installer runs", || host.installations().len() >= earlier + count);
        }
        let outcome = running.finish();
        assert_eq!(host.installations()[earlier..], *installations, "{outcome:#?}");
        outcome
    };
    let assert_serves = |version: &str| {
        assert_eq!(host.listed_versions(), [version]);
        assert_eq!(host.read("Program Files/Shop/VERSION"), version);
        assert_eq!(host.service("shop"), "RUNNING Manual");
        assert_eq!(host.leftovers(), [""; 0]);
    };

    let good = host.msi("shop 2.0.0");
    let outcome = rollout("2.0.0", &good, &["2.0.0"]).ok();
    outcome.prints(&["upgraded Shop 1.0.0 -> 2.0.0", r"C:\windows\Installer\", "started shop"]);
    assert_serves("2.0.0");

    let outcome = rollout("3.0.0", &host.msi("shop 3.0.0 broken"), &["3.0.0", "2.0.0"]).failed();
    outcome.prints(&["Could not start shop", "downgraded Shop 3.0.0 -> 2.0.0", "rolled back"]);
    assert_serves("2.0.0");

    let process = host.run("cim service shop");
    rollout("2.0.0", &good, &[]).ok().prints(&["0 changed, 1 unchanged"]);
    assert_serves("2.0.0");
    assert_eq!(host.run("cim service shop"), process);
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_fatal_error_leaves_the_old_version_and_a_reboot_is_owed_until_the_plan_has_made_one() {
    let host = Session::on(Windows::up());
    host.install("shop 1.0.0", "");
    let line = format!("{} manager_options=MOTTO=hunter2", install_shop(&host, "2.0.0 fails"));
    let expected = "package-failed: Could not upgrade Shop 1.0.0 -> 2.0.0: msiexec exited with \
                    status 1603 (a fatal error), and Shop 1.0.0 is installed.";
    assert!(!host.task(&line, expected, false).to_string().contains("hunter2"));
    assert_eq!(host.listed_versions(), ["1.0.0"]);

    let motto = r"%OS% & $(exit) C:\a b\";
    let line =
        format!("{} 'manager_options=MOTTO=\"{motto}\"'", install_shop(&host, "3.0.0 reboots"));
    assert_eq!(host.task(&line, "upgraded Shop 1.0.0 -> 3.0.0", true)["reboot_required"], true);
    assert_eq!(host.registry_value(r"SOFTWARE\Shop", "Motto").unwrap(), motto);
    assert_eq!(host.task(&line, "already installed", false)["reboot_required"], true);

    // The pause between tries spares the PowerShells that would find the old boot.
    let reboot = r#"plan run reboot 'message=say "100%OS%" C:\' retry_interval=10 -t windows"#;
    let project = host.project(Login::Winrm);
    let running = project.start(reboot);
    running.wait_for("reboots in 3 s");
    running.finish().ok().prints(&["rebooted"]);
    let requests = host.read("lab/shutdown.log");
    assert_eq!(
        requests.split_once(" /r ").unwrap().1,
        "/t 3 /d p:0:0 /c \"say \\\"100%OS%\\\" C:\\\\\"\n"
    );
    let keys = host.run(r"reg query 'HKLM\SOFTWARE'");
    assert!(keys.contains(r"SOFTWARE\Shop") && !keys.contains("VolleyRebootRequired"), "{keys}");
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_transaction_outlives_a_timeout_and_also_an_interrupt_where_wmi_refuses_to_start_it() {
    let host = Session::on(Windows::up());
    let start = |project: &Project, line: &str| {
        let earlier = host.installations().len();
        host.write("lab/hold", "");
        let running = project.start(&format!("--format json task run {line} -t windows"));
        wait_until("the installer runs", || host.installations().len() > earlier);
        running
    };
    // The task's claim has ended with it, and its worker's mutex has not. The registry lists the
    // product by now, but it is not yet installed.
    let assert_goes_on_to_its_end = |line: &str| {
        let expected = "lock: another run's package transaction still holds";
        let value = host.task(&format!("{line} lock_timeout=0"), expected, false);
        assert_eq!((failed_checks(&value), &value["status"]), (vec!["lock"], &Value::Null));
        fs::remove_file(host.path("lab/hold")).unwrap();
        wait_until("the worker has ended", || !host.has_worker());
        host.task(line, "is already installed", false);
    };

    let project = host.project(Login::Winrm);
    let line = install_shop(&host, "1.0.0");
    let running = start(&project, &format!("{line} --timeout 60"));
    let note = host.registry_value(r"SOFTWARE\VolleyClaims", "package").unwrap();
    assert_has(&note, &[r"\ops's run to install Shop 1.0.0 (pid "]);
    assert_has(running.finish().failed().error("windows"), &["volley/timeout"]);
    assert_goes_on_to_its_end(&line);

    host.write("lab/wmi-refuses", "");
    let project = host.project(Login::SshCmd);
    let line = install_shop(&host, "2.0.0");
    let running = start(&project, &line);
    let other = "package action=install name=Till source=C:/till.msi lock_timeout=0";
    host.task(other, "run to upgrade Shop 1.0.0 -> 2.0.0 (pid ", false);
    running.interrupt();
    running.wait_for("Starting nothing new");
    running.interrupt();
    assert_has(running.finish().exits(130).error("windows"), &["volley/cancelled"]);
    assert_goes_on_to_its_end(&line);
    assert_eq!(host.installations(), ["1.0.0", "2.0.0"]);
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_worker_that_group_policy_stops_changes_nothing_and_the_policy_is_named() {
    let host = Windows::up();
    // Under RemoteSigned the task may run from a drive, but its worker not from a share. Wine finds
    // a share in a folder of its own.
    fs::create_dir_all(host.path("../dosdevices/unc/files.lab.test/temp")).unwrap();
    host.run(r"reg add 'HKCU\Environment' /v TEMP /d '\\files.lab.test\temp' /f");
    let policy = r"reg add 'HKLM\SOFTWARE\Policies\Microsoft\PowerShellCore'";
    host.run(&format!("{policy} /v EnableScripts /t REG_DWORD /d 1"));
    host.run(&format!("{policy} /v ExecutionPolicy /d RemoteSigned"));

    let host = Session::on(host);
    let value = host.task(&install_shop(&host, "1.0.0"), "task-aborted", false);
    assert_has(
        answer(&value),
        &[
            "through WMI, it ended without a word; directly, it ended without a word",
            "Nothing was changed. Group Policy sets PowerShell's execution policy to RemoteSigned",
            r"unsigned scripts in \\files.lab.test\temp",
        ],
    );
    assert_eq!(host.installations(), [""; 0]);
}
