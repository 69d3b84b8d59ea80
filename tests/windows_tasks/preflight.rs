//! `facts` and `preflight` on Windows.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::failed_checks;
use super::session::Session;
use crate::support::{Project, assert_has};

const CURRENT: &str = r"SOFTWARE\Microsoft\Windows\CurrentVersion";

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn the_agents_facter_adds_its_facts_or_fails_the_task() {
    let windows = Session::start();
    let without = windows.task("facts facter=all", "windows 2022", false);
    assert_has(without["warnings"].to_string(), &["Facter is not installed"]);
    let folder = json!({"RememberedInstallDir64": r"C:\Puppet Labs\"});
    windows.set_key(r"SOFTWARE\Puppet Labs\Puppet", folder);
    let install = |body: &str| {
        let program = "C/Puppet Labs/bin/facter.bat";
        windows.write(program, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(windows.path(program), Permissions::from_mode(0o755)).unwrap();
    };
    let printed = json!({
        "architecture": "x64",
        "changed": true,
        "ec2_userdata": "hunter2",
        "gce": {"instance": {"attributes": {"startup-script": "hunter2"}}},
        "keys": {"Path": "café \"},\\", "PATH": [1.5, {}, null], "": "2020-01-02T03:04:05+01:00"},
        "os": {"name": "windows", "windows": {"edition_id": "ServerStandard"}},
    });
    let pretty = format!("{printed:#}").replace('\n', "\r\n");
    // cmd.exe would expand a `%` in the path itself, but does not read a variable's value again.
    install(&format!(
        "[ \"$4 $5\" = '--config %VOLLEY_FACTER_CONFIG%' ] || exit 8\n\
         grep -q EC2 \"$VOLLEY_FACTER_CONFIG\" || exit 9\n\
         echo 'no luck' >&2; cat <<'END'\n{{noise}}\n{pretty}\nEND\nexit 1"
    ));
    let facts = windows.task("facts", "windows 2022", false);
    assert_eq!([&facts["keys"], &facts["os"]], [&printed["keys"], &printed["os"]]);
    assert_eq!(facts["architecture"], "x86_64");
    assert!(!facts.to_string().contains("hunter2"), "{facts:#}");
    assert_eq!(facts["warnings"], json!(["Facter could not find every fact: no luck"]));

    install("echo 'cannot load' >&2; exit 3");
    windows.task("facts", "facter-failed: Facter ended with exit code 3: cannot load", false);
    install(r#"echo '{"os": {}, "cut": ['"#);
    windows.task("facts", "facter-failed: Facter printed no facts", false);
    assert_eq!(windows.task("facts facter=none", "", false)["os"]["release"]["major"], "2022");
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn the_facts_have_the_shape_of_those_of_linux_and_each_windows_is_told_by_its_release() {
    let windows = Session::start();
    let facts = windows.task("facts", "", false);
    let memory = json!({
        "available": "512.00 MiB",
        "available_bytes": 536_870_912_u64,
        "capacity": "93.75%",
        "total": "8.00 GiB",
        "total_bytes": 8_589_398_016_u64,
        "used": "7.50 GiB",
        "used_bytes": 8_052_527_104_u64,
    });
    let models = ["Stand-in CPU"; 2];
    let release = json!({"full": "2022", "major": "2022", "minor": ""});
    assert_eq!(
        facts,
        json!({
            "changed": false,
            "os": {"name": "windows", "family": "windows", "release": release, "distro": {"codename": ""}},
            "networking": facts["networking"],
            "memory": {"system": memory},
            "processors": {"cores": 4, "count": 16, "isa": "x64", "models": models, "physicalcount": 2, "threads": 2},
            "architecture": "x86_64",
            "kernel": "windows",
            "kernelrelease": "10.0.20348",
            "hostname": "box",
            "fqdn": "box.lab.test",
            "package_manager": "msi",
            "service_manager": "windows",
            "_output": "windows 2022 on x86_64",
        })
    );
    let here =
        Project::empty().json("task run facts facter=none -t localhost").ok().value("localhost");
    assert!(here.as_object().unwrap().keys().eq(facts.as_object().unwrap().keys()));
    // PowerShell sees this machine's own adapters, so the two implementations must agree on them.
    assert_eq!(facts["networking"]["fqdn"], "box.lab.test");
    for (name, found) in facts["networking"]["interfaces"].as_object().into_iter().flatten() {
        let Some(own) =
            here["networking"]["interfaces"].get(name).filter(|it| it.get("ip").is_some())
        else {
            continue;
        };
        for member in ["ip", "netmask", "network", "mtu"] {
            assert_eq!(found[member], own[member], "{member} of {name}");
        }
    }
    windows.write("not-elevated", "");
    let limited = windows.task("facts", "", false);
    assert!(limited["memory"] == json!({}) && limited["processors"]["count"].is_u64(), "{limited}");
    assert_has(limited["warnings"].to_string(), &["memory is left out, as WMI did not answer"]);
    windows.remove("not-elevated");

    for (product, kind, build, release, fitting, other) in [
        ("Windows Server 2012 R2 Standard", "Server", 9600, "2012 R2", "2012 R2", "2012"),
        ("Windows Server 2019 Datacenter", "Server Core", 17763, "2019", "2019", "201"),
        ("Windows Server Datacenter", "Server Core", 19042, "10.0.19042", "10.0", "2019"),
        ("Windows 8.1 Pro", "Client", 9600, "8.1", "8", "10"),
        ("Windows 10 Pro", "Client", 19045, "10", "10", "11"),
        ("Windows 10 Pro", "Client", 22631, "11", "11", "10"),
    ] {
        let mut values = json!({
            "ProductName": product,
            "InstallationType": kind,
            "CurrentBuildNumber": build.to_string(),
            "CurrentVersion": "6.3",
        });
        if build > 9600 {
            values["CurrentMajorVersionNumber"] = 10.into();
            values["CurrentMinorVersionNumber"] = 0.into();
        }
        windows.set_key(r"SOFTWARE\Microsoft\Windows NT\CurrentVersion", values);
        let facts = windows.task("facts", &format!("windows {release} on x86_64"), false);
        assert_eq!(facts["os"]["release"], json!({"full": release, "major": release, "minor": ""}));
        let kernel = if build > 9600 { "10.0" } else { "6.3" };
        assert_eq!(facts["kernelrelease"], format!("{kernel}.{build}"));
        windows.task(&format!("preflight 'require_os=Windows {fitting}'"), "passed", false);
        windows.task(&format!("preflight 'require_os=windows {other}'"), "\nplatform: ", false);
    }
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn every_check_can_pass_and_every_failure_is_reported() {
    let windows = Session::start();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let all = "preflight require_root=true require_package_manager=true require_stopped=shop \
               require_no_pending_reboot=true";
    windows.write("services/shop", "Stopped");
    let line = format!(
        "{all} require_os=windows require_dns=localhost require_reachable=localhost:{port} require_free_ports=1"
    );
    assert_eq!(windows.task(&line, "9 checks passed", false).get("warnings"), None);

    windows.write("services/shop", "Running");
    windows.write("not-elevated", "");
    windows.write("msiexec/busy", "");
    windows.set_key(&format!(r"{CURRENT}\Component Based Servicing\RebootPending"), json!({}));
    // This name is too long to be sent to any server.
    let name = "a".repeat(300);
    let line = format!(
        "{all} require_os=Debian min_free_mb=999999999 require_dns={name} \
         require_reachable=127.0.0.1:1 require_free_ports={port}"
    );
    let value = windows.task(&line, "preflight-failed: 9 of 9 preflight checks failed:\n", false);
    assert_eq!(
        failed_checks(&value),
        ["platform", "privilege", "disk", "dns", "port", "port", "service", "reboot", "lock"]
    );
    assert_eq!(value["checks"], value["_error"]["details"]["checks"]);

    let value = windows.task("preflight require_root=true --noop", "passed", false);
    assert_has(value["warnings"].to_string(), &["a real run needs an elevated administrator"]);
    let line = "preflight require_package_manager=true lock_timeout=1";
    windows.task(line, r"another installation still holds Global\_MSIExecute after 1 s", false);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn services_reboots_drives_and_bad_parameters() {
    let windows = Session::start();
    let preflight = |line: &str, expected: &str| {
        windows.task(&format!("preflight {line}"), expected, false)["warnings"].to_string()
    };
    for (status, expected) in [
        ("Stopped", "2 checks passed"),
        ("Running", "is running (Running); stop it first"),
        ("StartPending", "is starting (StartPending); stop it first"),
        ("ContinuePending", "is starting"),
        ("StopPending", "is still stopping (StopPending); wait until it has stopped"),
        ("PausePending", "is paused"),
        ("Paused", "is paused"),
        ("denied", "is unknown (Access is denied)"),
    ] {
        windows.write("services/MSSQL$(Shop) é", status);
        preflight("'require_stopped=mssql$(shop) é' disk_paths=[]", expected);
    }
    assert_has(preflight("require_stopped=shh", "passed"), &["there is no service shh"]);

    let reboot = "require_no_pending_reboot=true";
    let renames = json!({"PendingFileRenameOperations": [r"\??\C:\old.dll", ""]});
    windows.set_key(r"SYSTEM\CurrentControlSet\Control\Session Manager", renames);
    assert_has(preflight(reboot, "passed"), &["PendingFileRenameOperations"]);
    let update = format!(r"{CURRENT}\WindowsUpdate\Auto Update\RebootRequired");
    windows.set_key(&update, json!({}));
    preflight(reboot, "a reboot is pending (Windows Update asked for one)");
    windows.set_key(&update, Value::Null);

    let warnings = preflight(r#"'disk_paths=["c:/Temp", "C:\\new"]'"#, "2 checks passed");
    assert_has(warnings, &["new does not exist"]);
    preflight("disk_paths=Q:", "\ndisk: Windows did not tell the free space of Q:");

    for line in [
        "disk_paths=/var",
        "disk_paths=C:Temp",
        r"'require_stopped=a\b'",
        "require_reachable=a:65536",
    ] {
        let parameter = line.trim_start_matches('\'').split('=').next().unwrap();
        preflight(line, &format!("invalid-parameter: The parameter {parameter} holds"));
    }
}
