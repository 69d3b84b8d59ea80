//! `puppet_agent::certificate` on the stand-in Windows, with `puppet.bat` in place of the agent.

use std::fs;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::{REPOSITORY, assert_has};
use crate::windows_tasks::machine::sha256;
use crate::windows_tasks::session::Session;

/// The stand-in makes a service's process id of its file's time, in ticks of 100 ns since the year
/// 1.
fn run_service_as(windows: &Session, process: u32) {
    const MODULUS: u64 = 999_999_937;
    const TICKS_AT_1970: u64 = 621_355_968_000_000_000;
    let ticks = MODULUS - TICKS_AT_1970 % MODULUS + u64::from(process) - 1;
    let file = fs::File::open(windows.path("services/puppet")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_nanos(ticks * 100)).unwrap();
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn a_certificate_is_fetched_past_the_idle_services_lock_and_any_other_holder_is_named() {
    let windows = Session::start();
    let task = |line: &str, expected: &str, changed| {
        windows.task(
            &format!("puppet_agent::certificate lock_timeout=0 action={line}"),
            expected,
            changed,
        )
    };
    task("request", "program: there is no puppet", false);
    windows.set_key(
        r"SOFTWARE\Puppet Labs\Puppet",
        json!({"RememberedInstallDir64": r"C:\Puppet Labs\"}),
    );
    for folder in ["C/Puppet Labs/bin", "C/ssl"] {
        fs::create_dir_all(windows.path(folder)).unwrap();
    }
    let program = format!("{REPOSITORY}/tests/puppet_agent/puppet.bat");
    std::os::unix::fs::symlink(program, windows.path("C/Puppet Labs/bin/puppet.bat")).unwrap();

    task("request --noop", "would request a certificate for box.lab.test from ca.lab.test", true);
    assert_eq!(windows.read("puppet.log"), "config print\n");
    for (trouble, expected) in
        [("ca/down", "below.\nError: Failed to open TCP"), ("ca/foreign", "certificate-mismatch")]
    {
        windows.write(trouble, "");
        task("request", expected, false);
        windows.remove(trouble);
    }
    let value = task("request", "asked ca.lab.test for a certificate for box.lab.test", true);
    assert_eq!(
        value["fingerprint"].as_str().unwrap().replace(':', ""),
        sha256("request").to_uppercase()
    );
    task("request", "box.lab.test is waiting for its certificate", false);
    task("fetch", "not-signed", false);

    // The holder ends when the service stops, but is not the service's child until
    // `run_service_as`.
    windows
        .write("ca/signed", "-----BEGIN CERTIFICATE-----\nY2VydA==\n-----END CERTIFICATE-----\n");
    windows.write("services/puppet", "Running");
    let mut holder = Command::new("sh");
    holder.args(["-c", r#"while grep -qs Running "$0"; do sleep .2; done"#]);
    let mut holder = holder.arg(windows.path("services/puppet")).spawn().unwrap();
    let id = holder.id().to_string();
    let reaper = std::thread::spawn(move || holder.wait().unwrap());
    windows.write("C/ssl/ssl.lock", &id);
    task("request", "is waiting", false);
    task(
        "fetch",
        &format!("lock-held: sh (pid {id}) still holds C:/ssl/ssl.lock after 0 s"),
        false,
    );

    run_service_as(&windows, std::process::id());
    windows.write("C/ssl/run.lock", &id);
    task("fetch", "is applying a catalog, so nothing was stopped", false);
    assert_eq!([windows.read("services.log"), windows.read("C/ssl/ssl.lock")], ["", id.as_str()]);

    windows.remove("C/ssl/run.lock");
    let value = task("fetch", "fetched and verified the certificate of box.lab.test", true);
    assert_has(value["warnings"].to_string(), &["so it was stopped and started again"]);
    assert_eq!(windows.read("services.log"), "stop puppet\nstart puppet\n");
    assert!(reaper.join().unwrap().success() && windows.leftovers().is_empty());
    assert_eq!(
        task("request", "box.lab.test already has a valid certificate", false)["status"],
        "signed"
    );
    windows.remove("ca/signed");
    task("fetch", "verify-failed", false);
}
