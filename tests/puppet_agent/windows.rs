//! `puppet_agent::install` and `::version` on the stand-in Windows. Every source is a folder of
//! that machine or a server on loopback.

use serde_json::{Value, json};

use super::example;
use crate::service::windows::add_service;
use crate::support::assert_has;
use crate::windows_tasks::answer;
use crate::windows_tasks::machine::{Machine, msi, replacing};
use crate::windows_tasks::session::Session;
use crate::windows_tasks::sources::serve;

pub const PUPPET: &str = "Puppet Agent (64-bit)";
const OPENVOX: &str = "OpenVox Agent (64-bit)";

pub fn with_running_agent(windows: &Machine) {
    windows.install(PUPPET, "7.34.0");
    let folder = json!({"RememberedInstallDir64": format!(r"C:\Program Files\{PUPPET}\")});
    windows.set_key(r"SOFTWARE\Puppet Labs\Puppet", folder);
    add_service(windows, "puppet", "Running");
    add_service(windows, "pxp-agent", "Running");
}

pub fn publish(windows: &Machine, version: &str, extra: Value) {
    let file = format!("C/mirror/windows/puppet8/puppet-agent-{version}-x64.msi");
    windows.write(&file, &msi(PUPPET, version, extra));
}

/// The orders that the services have had since this was last asked.
pub fn take_orders(windows: &Machine) -> String {
    let orders = windows.read("services.log");
    windows.write("services.log", "");
    orders.trim().replace('\n', ", ")
}

pub const INSTALL: &str = "puppet_agent::install windows_source=C:/mirror collection=puppet8";
const BOUNCE: &str = "stop puppet, stop pxp-agent, start puppet, start pxp-agent";

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn an_upgrade_is_refused_while_the_services_run_unless_it_may_restart_them() {
    let windows = Session::start();
    let install = |line: &str, expected: &str, changed| {
        let value = windows.task(&format!("{INSTALL} {line}"), expected, changed);
        assert!(windows.leftovers().is_empty() && !value.to_string().contains("hunter2"), "{line}");
        value
    };
    let value = windows.task("puppet_agent::version", "no agent is installed", false);
    assert_eq!([&value["version"], &value["source"]], [&Value::Null; 2]);
    with_running_agent(&windows);
    let value = windows.task("puppet_agent::version", "the agent is at version 7.34.0", false);
    assert_eq!(value["source"], format!(r"C:\Program Files\{PUPPET}\VERSION"));

    // Nothing is published yet, so neither these nor the refusals can have fetched anything.
    for line in ["", "version=7.34.0", "collection=puppetcore8"] {
        let value = install(line, "already", false);
        assert_eq!(value["_output"], "puppet-agent 7.34.0 is already installed");
    }
    windows.write("services/pxp-agent", "StopPending");
    let value = install("version=8.9.0", "preflight-failed", false);
    assert_has(
        answer(&value),
        &["puppet is running", "pxp-agent is still stopping", "restart_services=true"],
    );
    windows.write("services/pxp-agent", "Running");
    for (line, expected) in [
        ("version=7.0.0", "version is 7.0.0, which puppet8 does not have"),
        ("version=7.0.0 collection=openvox7", "downgrade-refused: puppet-agent 7.34.0 is newer"),
        ("version=latest collection=puppetcore8 password=hunter2", "version must be named"),
        ("install_options=/hunter2", "The parameter install_options must be MSI properties"),
        ("version=8.9.0 restart_services=true", "source-invalid"),
    ] {
        install(line, expected, false);
    }

    let upgrade = "version=8.9.0 restart_services=true";
    publish(&windows, "8.9.0", json!({"Fails": "Error 1920"}));
    install(&format!("{upgrade} sha256={}", "a".repeat(64)), "checksum-mismatch", false);
    install(
        &format!("{upgrade} --noop"),
        "7.34.0 -> 8.9.0; would restart puppet; would restart pxp-agent",
        true,
    );
    assert_eq!((take_orders(&windows).as_str(), windows.take_calls().len()), ("", 0));

    let value = install(upgrade, "package-failed", true);
    assert_eq!([&value["version"], &json!(take_orders(&windows))], ["7.34.0", BOUNCE]);
    windows.take_calls();

    windows.write("services/pxp-agent.json", r#"{"Refuses": 5}"#);
    install(
        upgrade,
        "service-failed: The installer was not run, as the worker could not stop pxp-agent",
        true,
    );
    assert_eq!(
        (take_orders(&windows).as_str(), windows.take_calls().len()),
        ("stop puppet, start puppet", 0)
    );
    windows.remove("services/pxp-agent.json");

    publish(&windows, "8.9.0", Value::Null);
    let value = install(
        example("-t win")
            .trim_start_matches("task run puppet_agent::install")
            .trim_end_matches("-t win"),
        "upgraded puppet-agent 7.34.0 -> 8.9.0; restarted puppet; restarted pxp-agent",
        true,
    );
    assert_eq!(
        [&value["version"], &value["old_version"], &value["package"]],
        ["8.9.0", "7.34.0", "puppet-agent"]
    );
    assert_eq!([windows.version(PUPPET), take_orders(&windows)], ["8.9.0", BOUNCE]);
    assert_has(
        windows.take_calls().concat(),
        &[r#" REINSTALLMODE="amus" PUPPET_AGENT_STARTUP_MODE=Manual"#],
    );
    assert!(install(upgrade, "8.9.0 is already installed", false)["warnings"].is_null());
    windows.write(
        "C/mirror/windows/puppet8/puppet-agent-x64-latest.msi",
        &msi(PUPPET, "8.9.0", Value::Null),
    );
    install("version=latest", "puppet-agent 8.9.0 is up to date", false);
    assert_eq!((take_orders(&windows).as_str(), windows.take_calls().len()), ("", 0));

    let (address, request) = serve("200 OK", &msi(PUPPET, "8.11.0", Value::Null));
    let line = format!(
        "collection=puppetcore8 version=8.11.0 password=hunter2@ windows_source=http://{address}/v1/download"
    );
    install(&format!("{line} restart_services=true --noop"), "would upgrade", true);
    assert_has(
        request.join().unwrap(),
        &[
            "GET /v1/download?type=native&version=8.11.0&os_name=windows&os_version=10&os_arch=x64&fips=false ",
            "Basic Zm9yZ2Uta2V5Omh1bnRlcjJA",
        ],
    );

    for version in ["8.9.0", "8.20.0"] {
        let file = format!("C/mirror/windows/openvox8/openvox-agent-{version}-x64.msi");
        windows.write(&file, &msi(OPENVOX, version, replacing(PUPPET)));
    }
    windows.write("services/puppet", "Stopped");
    windows.remove("services/pxp-agent");
    let line = "collection=openvox8 version=latest stop_service=true";
    install(line, "installed openvox-agent 8.20.0; left puppet stopped and disabled", true);
    assert_eq!(
        [windows.version(PUPPET), windows.version(OPENVOX), take_orders(&windows)],
        ["", "8.20.0", "disabled puppet"]
    );
    assert_has(windows.take_calls().concat(), &["PUPPET_AGENT_STARTUP_MODE=Disabled"]);
    windows.task(
        "puppet_agent::install windows_source=C:/mirror version=latest",
        "openvox-agent 8.20.0 is up to date",
        false,
    );
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn any_series_comes_from_a_mirror_with_a_login_and_no_parameter_is_passed_over() {
    let windows = Session::start();
    let install = |line: &str, expected: &str, changed| {
        let value = windows.task(&format!("puppet_agent::install {line}"), expected, changed);
        assert!(!value.to_string().contains("hunter2"), "{line}");
        value
    };
    windows.write("C/seven.msi", &msi(PUPPET, "7.34.0", Value::Null));
    for (line, expected) in [
        ("password=hunter2", "password is for a mirror or a puppetcore collection"),
        ("password=hunter2 windows_source=C:/mirror", "password is of no use with a path"),
        ("absolute_source=C:/seven.msi windows_source=C:/mirror", "takes the place of"),
        (
            "stop_service=true install_options=PUPPET_AGENT_STARTUP_MODE=Manual",
            "that stop_service would undo",
        ),
        ("collection=puppet8 absolute_source=C:/seven.msi", "7.34.0, which is not of series 8"),
    ] {
        install(line, expected, false);
    }
    assert_eq!(windows.version(PUPPET), "");

    let (store, at_store) = serve("200 OK", &msi(OPENVOX, "10.0.0", Value::Null));
    let (address, request) = serve(&format!("302 Found\r\nLocation: http://{store}/a.msi"), "");
    let mirror = format!("windows_source=http://{address} username=ops password=hunter2@");
    add_service(&windows, "puppet", "Stopped");
    let mode = "install_options=PUPPET_AGENT_STARTUP_MODE=Automatic";
    let line = format!("collection=openvox10 version=10.0.0 {mirror} {mode}");
    install(&line, "installed openvox", true);
    assert!(windows.take_calls()[0].ends_with(".log\" PUPPET_AGENT_STARTUP_MODE=Automatic"));
    assert_has(
        request.join().unwrap(),
        &["GET /windows/openvox10/openvox-agent-10.0.0-x64.msi ", "Basic b3BzOmh1bnRlcjJA"],
    );
    assert!(!at_store.join().unwrap().contains("Authorization"));
    assert_eq!(windows.version(OPENVOX), "10.0.0");
    assert!(!windows.read("processes.log").contains("hunter2"));

    windows.write("services/puppet", "Running");
    let value = install("collection=openvox11 stop_service=true", "already installed", false);
    assert_has(
        value["warnings"].to_string(),
        &["openvox11 was not installed", "puppet still runs"],
    );
}
