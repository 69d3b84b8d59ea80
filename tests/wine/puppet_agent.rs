//! `puppet_agent::install`, with an MSI file that behaves as the vendors' do.

use std::{fs, thread};

use serde_json::{Value, json};

use crate::support::{Login, Windows, assert_has, wait_until};
use crate::windows_tasks::session::Session;
use crate::windows_tasks::{answer, failed_checks};

const SERVICES: &str = r"SYSTEM\CurrentControlSet\Services";

fn services(host: &Windows) -> [String; 2] {
    ["puppet", "pxp-agent"].map(|name| host.service(name))
}

fn remembered_mode(host: &Windows) -> String {
    let key = r"SOFTWARE\WOW6432Node\Puppet Labs\PuppetInstaller";
    host.registry_value(key, "RememberedPuppetAgentStartupMode").unwrap()
}

/// Starts a web server that has these versions in the vendor's layout, and returns its address
/// with a login, which it ignores.
fn serve_mirror(host: &Windows, versions: &[&str]) -> &'static str {
    for version in versions {
        host.msi(&format!("agent {version}"));
        let content = fs::read(host.path(&format!("lab/agent-{version}.msi"))).unwrap();
        host.write(&format!("lab/mirror/windows/puppet8/puppet-agent-{version}-x64.msi"), content);
    }
    let server = "python3 -u -m http.server --bind 127.0.0.1 --directory lab/mirror 8080";
    host.lab.on(1, &format!("setsid -f {server} </dev/null >lab/mirror.log 2>&1"));
    wait_until("the mirror listens", || host.read("lab/mirror.log").contains("Serving"));
    "http://ops:hunter2@127.0.0.1:8080"
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn an_upgrade_is_refused_while_the_services_run_or_restarts_them_even_without_its_connection() {
    let host = Windows::up();
    host.install("agent 8.8.0", "");
    host.run("net start pxp-agent");
    let mirror = serve_mirror(&host, &["8.8.0", "8.9.0"]);
    let downloads = || host.read("lab/mirror.log").matches("GET ").count();
    let project = host.project(Login::Winrm);
    let install = format!("puppet_agent::install collection=puppet8 windows_source={mirror}");
    let running_services = ["RUNNING Automatic", "RUNNING Manual"];

    let run =
        |version: &str| project.json(&format!("task run {install} version={version} -t windows"));
    let value = run("8.8.0").ok().value("windows");
    assert_eq!(answer(&value), "puppet-agent 8.8.0 is already installed");
    assert_eq!(value["changed"], false);
    let refusal = run("8.9.0").failed().never_shows("hunter2").value("windows");
    assert_eq!(failed_checks(&refusal), ["service"; 2]);
    assert_has(
        answer(&refusal),
        &["puppet is running", "pxp-agent is running", "restart_services=true"],
    );
    assert_eq!((downloads(), services(&host)), (0, running_services.map(String::from)));

    let upgrade = format!("{install} version=8.9.0 restart_services=true");
    host.write("lab/hold", "");
    let running = project
        .start(&format!("--format json task run {upgrade} --reconnect-timeout 0 -t windows"));
    wait_until("the installer runs", || host.installations().len() == 2);
    assert_eq!(host.service("pxp-agent"), "STOPPED Manual");
    host.endpoint().inject(json!([{"action": "Receive", "do": "forget-shells"}]));
    assert_has(
        running.finish().failed().never_shows("hunter2").error("windows"),
        &["volley/outcome-unknown"],
    );

    // No run is left to start pxp-agent, and the installer does not.
    fs::remove_file(host.path("lab/hold")).unwrap();
    wait_until("the worker has ended", || !host.has_worker());
    assert_eq!(services(&host), running_services);
    assert_eq!(host.listed_versions(), ["8.9.0"]);
    assert_eq!((downloads(), host.installations()), (1, vec!["8.8.0".into(), "8.9.0".into()]));
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn the_start_types_stay_as_they_were_found_whatever_the_installer_remembers_or_befalls_the_worker()
{
    let host = Session::on(Windows::up());
    let install = |version: &str| {
        let source = host.msi(&format!("agent {version}"));
        format!("puppet_agent::install version={version} 'absolute_source={source}'")
    };
    let set = |service: &str, name: &str, number: u32| {
        host.run(&format!(
            r"reg add 'HKLM\{SERVICES}\{service}' /v {name} /t REG_DWORD /d {number} /f"
        ));
    };

    let line = format!("{} stop_service=true", install("8.7.0"));
    host.task(&line, "installed puppet-agent 8.7.0; left puppet stopped and disabled", true);
    assert_eq!(services(&host), ["STOPPED Disabled", "STOPPED Manual"]);
    assert_eq!(remembered_mode(&host), "");

    // An earlier release of Volley left the mode Disabled behind, and both were enabled since.
    host.install("agent 8.8.0", "PUPPET_AGENT_STARTUP_MODE=Disabled");
    set("puppet", "Start", 2);
    set("pxp-agent", "Start", 2);
    set("pxp-agent", "DelayedAutostart", 1);
    host.task(&install("8.9.0"), "upgraded puppet-agent 8.8.0 -> 8.9.0", true);
    assert_eq!(services(&host), ["RUNNING Automatic", "STOPPED Automatic"]);
    let pxp_agent = format!(r"{SERVICES}\pxp-agent");
    assert_eq!(host.registry_value(&pxp_agent, "DelayedAutostart").unwrap(), "0x1");

    // `package` gives no mode, so only a downgrade in place keeps this agent from starting.
    host.install("agent 8.10.0", "PUPPET_AGENT_STARTUP_MODE=Manual");
    let line = r"package action=install 'name=Puppet Agent (64-bit)' version=8.9.0
                 'source=C:\lab\agent-8.9.0.msi' allow_downgrade=true";
    let value = host.task(line, "downgraded Puppet Agent (64-bit) 8.10.0 -> 8.9.0", true);
    assert_eq!(value["warnings"], Value::Null);
    assert_eq!(host.service("puppet"), "STOPPED Manual");
    assert_eq!(host.listed_versions(), ["8.9.0"]);

    // A task whose worker is killed does what that would have done.
    host.run("net start puppet");
    set("pxp-agent", "Start", 2);
    host.write("lab/hold", "");
    let line = format!("{} restart_services=true", install("8.11.0"));
    let windows: &Windows = &host;
    thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("the installer runs", || windows.installations().contains(&"8.11.0".into()));
            // The host has process ids of its own, and the brackets keep the line from matching itself.
            let worker = windows.lab.on(1, "pgrep -f 'worker[.]ps1'");
            windows.lab.on(1, &format!("kill -KILL {worker}"));
            fs::remove_file(windows.path("lab/hold")).unwrap();
        });
        host.task(
            &line,
            "task-aborted: The process that was making the change left no answer",
            true,
        );
    });
    assert_eq!(services(&host), ["RUNNING Manual", "STOPPED Automatic"]);
}
