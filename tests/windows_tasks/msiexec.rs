//! msiexec's command line, exit codes and log.

use serde_json::{Value, json};

use super::failed_checks;
use super::session::Session;
use crate::support::assert_has;

/// Has shop 1.0, and gives the parameters for an upgrade to 2.0.
fn before_an_upgrade(extra: Value) -> (Session, String) {
    let windows = Session::start();
    windows.install("shop", "1.0");
    let line = format!("version=2.0 source={}", windows.offer("shop", "2.0", extra));
    (windows, line)
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn another_installation_is_waited_for_but_not_for_ever() {
    let (windows, line) = before_an_upgrade(Value::Null);
    windows.write("msiexec/exit-codes", &"1618 ".repeat(100));
    let value = windows.package(&format!("{line} lock_timeout=1"), "raise lock_timeout", false);
    assert_eq!(failed_checks(&value), ["lock"]);
    // After its first try it makes at least one more, and pauses for a quarter of a second before each.
    assert!((2..=5).contains(&windows.take_calls().len()));
    windows.write("msiexec/exit-codes", "1618");
    windows.package(&line, "upgraded shop 1.0 -> 2.0", true);
    assert_eq!((windows.version("shop"), windows.take_calls().len()), ("2.0".into(), 2));

    // Between the two halves of a downgrade, giving up would leave the target without the package.
    windows.write("msiexec/exit-codes", "run 1618");
    let source = windows.offer("shop", "1.5", Value::Null);
    let line = format!("version=1.5 source={source} allow_downgrade=true lock_timeout=0");
    windows.package(&line, "downgraded shop 2.0 -> 1.5", true);
    let calls = windows.take_calls();
    assert_eq!(Vec::from_iter(calls.iter().map(|call| &call[..2])), ["/x", "/i", "/i"]);

    // An entry of today may be one that the running installation will take back.
    windows.write("msiexec/busy", "");
    assert_eq!(failed_checks(&windows.package(&line, "preflight-failed", false)), ["lock"]);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn a_fatal_error_gives_its_cause_and_no_secret() {
    let cause = "Error 1920. No login with [PASSWORD] at https://ops:hunter2@db/x?key=hunter2";
    let (windows, line) = before_an_upgrade(json!({"Fails": cause}));
    let line = format!(r#"{line} 'manager_options=ALLUSERS=1 PASSWORD="hunter2 ""é€"" (hunter2"'"#);
    for _ in ["UTF-16", "ANSI"] {
        let expected = "package-failed: Could not upgrade shop 1.0 -> 2.0: msiexec exited with \
                        status 1603 (a fatal error), and shop 1.0 is installed.";
        let value = windows.package(&line, expected, false);
        let error = &value["_error"];
        assert_eq!(error["details"]["exit_code"], 1603);
        for text in [&error["msg"], &error["details"]["output"]] {
            let text = text.as_str().unwrap();
            assert_has(text, &["Error 1920. No login with [redacted] at https://db/x\n"]);
            assert!(text.ends_with("InstallFinalize. Return value 3."), "{text}");
        }
        assert!(!format!("{value}{}", windows.read("processes.log")).contains("hunter2"));
        windows.write("msiexec/ansi-log", "");
    }

    windows.offer("shop", "2.0", json!({"Fails": "Disk full", "RemovesFirst": true}));
    let value = windows.package(&line, "so the target is without shop", true);
    assert_eq!([&value["status"], &value["old_version"]], ["uninstalled", "1.0"]);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn success_is_judged_by_the_registry_and_other_failures_are_explained() {
    let (windows, line) = before_an_upgrade(Value::Null);
    for (code, expected) in [
        (
            "0",
            "verify-failed: msi reported success when asked to upgrade shop 1.0 -> 2.0, but shop 1.0",
        ),
        ("1638", "status 1638 (another version of the product is installed)"),
        ("-1073741819", "status -1073741819"),
    ] {
        windows.write("msiexec/exit-codes", code);
        windows.package(&line, expected, false);
    }
    assert_eq!(windows.version("shop"), "1.0");

    windows.offer("shop", "2.0", json!({"ExitCode": 1641}));
    let value = windows.package(&line, "upgraded", true);
    assert_eq!(value["reboot_required"], true);
    assert_has(value["warnings"].to_string(), &["has started a reboot"]);
    windows.task("preflight require_no_pending_reboot=true", "an installation asked", false);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn only_properties_reach_msiexec_and_they_arrive_as_written() {
    let (windows, line) = before_an_upgrade(Value::Null);
    for options in ["/forcerestart", "A=hunter2 /qb", r#"A="hunter2"#, "hunter2", "reboot=Force"] {
        let line = format!("{line} 'manager_options={options}'");
        let value = windows.package(&line, "The parameter manager_options", false);
        assert!(!value.to_string().contains("hunter2"));
    }
    let options = r#"EMPTY= DIR="C:\a b\" CODE=$(exit);`n&%PATH% QUOTE="a""/qb"" é""#;
    windows.package(&format!("{line} 'manager_options={options}'"), "upgraded", true);
    let given = windows.read("C/Program Files/shop/properties.json");
    assert_eq!(
        serde_json::from_str::<Value>(&given).unwrap(),
        json!({"EMPTY": "", "DIR": r"C:\a b\", "CODE": "$(exit);`n&%PATH%", "QUOTE": r#"a"/qb" é"#})
    );
}
