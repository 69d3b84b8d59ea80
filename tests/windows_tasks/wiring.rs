//! The implementations through Volley: one plan for both platforms, and runs that are cut off.

use serde_json::{Value, json};

use super::machine::{Machine, msi, sha256};
use super::{answer, failed_checks};
use crate::support::{Host, PASSWORD, Project, assert_has, wait_until};

const PLAN: &str = r#"
parameters:
  version: {type: String}
  sha256: {type: String}
steps:
  - name: linux
    task: package
    targets: linux
    parameters:
      action: upgrade
      name: shop
      version: "{{ version }}"
      require_stopped: [shop]
      manager_options: --no-install-recommends
  - name: windows
    task: package
    targets: windows
    parameters:
      action: upgrade
      name: shop
      version: "{{ version }}"
      require_stopped: [shop]
      source: "http://ops:hunter2@10.77.0.11:8080/shop-{{ version }}.msi"
      sha256: "{{ sha256 }}"
      manager_options: PASSWORD=hunter2
return: "{{ linux.results + windows.results }}"
"#;

#[test]
#[ignore = "needs the lab, root and the WinRM endpoint; use tests/run"]
fn one_plan_upgrades_linux_and_windows_then_skips_both_then_refuses_while_a_service_runs() {
    let (linux, windows) = (Host::up("apt"), Machine::new());
    linux.sh("dpkg -i /srv/lab/deb/shop_1.0-1_all.deb; lab-serve 8080 ops:hunter2");
    windows.install("shop", "1.0");
    windows.write("services/shop", "Stopped");
    let endpoint = windows.serve(&["ip", "netns", "exec", linux.lab.network()]);
    let port = endpoint.get("http");
    linux.project.plan("upgrade", PLAN).write(
        "inventory.yaml",
        format!(
            "config: {{ssh: {{user: root}}, winrm: {{user: ops, password: {PASSWORD}, ssl: false}}}}\n\
             groups:\n\
             - {{name: linux, targets: [{{name: h1, uri: 10.77.0.11}}]}}\n\
             - {{name: windows, targets: [{{name: box, uri: 'winrm://localhost:{port}'}}]}}\n"
        ),
    );
    let publish = |version: &str| {
        let package = msi("shop", version, Value::Null);
        linux.lab.feed(1, &format!("cat >/srv/lab/shop-{version}.msi"), package.as_bytes());
        format!("plan run demo::upgrade version={version} sha256={} -v", sha256(&package))
    };
    let run = |line: &str| linux.project.json(line).never_shows("hunter2");
    let versions = || [linux.version("shop"), windows.version("shop")];

    let line = publish("1.2");
    let first = run(&line).ok();
    assert_eq!(answer(&first.value("h1")), "upgraded shop 1.0-1 -> 1.2-1");
    assert_eq!(answer(&first.value("box")), "upgraded shop 1.0 -> 1.2");
    assert_eq!(versions(), ["1.2", "1.2"]);
    assert_has(windows.take_calls().concat(), &["shop-1.2.msi", " PASSWORD=hunter2"]);

    // With nothing to download and the service running, only a short circuit can succeed.
    linux.sh("rm /srv/lab/shop-1.2.msi; : >/var/log/lab-calls.log");
    windows.write("services/shop", "Running");
    let second = run(&line).ok();
    assert_eq!([&second.value("h1")["changed"], &second.value("box")["changed"]], [false, false]);
    assert_eq!(linux.sh("cat /var/log/lab-calls.log"), "");

    let third = run(&publish("2.0")).failed();
    assert_has(third.error("box"), &["volley/preflight-failed", "service: shop is running"]);
    assert_eq!(versions(), ["2.0", "1.2"]);
    assert_eq!(windows.take_calls(), [""; 0]);
    assert_eq!(endpoint.open_shells(), 0);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_transaction_outlives_an_interrupt_and_the_loss_of_its_shell() {
    let windows = Machine::new();
    let endpoint = windows.serve(&[]);
    let project = endpoint.project();
    let line = |version: &str| {
        let source = windows.offer("shop", version, Value::Null);
        format!(
            "task run package action=install name=shop version={version} source={source} -t box"
        )
    };
    let start = |version: &str| {
        windows.write("msiexec/held", "");
        let running = project.start(&format!("{} --format json", line(version)));
        wait_until("the transaction starts", || windows.path("msiexec/holding").exists());
        running
    };
    let finish = |version: &str| {
        assert_ne!(windows.version("shop"), version);
        windows.remove("msiexec/held");
        wait_until("the transaction ends", || windows.leftovers().is_empty());
        assert_eq!((windows.version("shop").as_str(), windows.take_calls().len()), (version, 1));
    };

    let running = start("1.0");
    running.interrupt();
    running.wait_for("Starting nothing new");
    running.interrupt();
    assert_has(running.finish().exits(130).error("box"), &["volley/cancelled"]);
    // The registry lists the product by now, but it is not yet installed.
    let value = project.json(&format!("{} lock_timeout=0", line("1.0"))).failed().value("box");
    assert_eq!((failed_checks(&value), &value["status"]), (vec!["lock"], &Value::Null));
    finish("1.0");

    let running = start("2.0");
    endpoint.inject(json!([{"action": "Receive", "do": "forget-shells"}]));
    assert_has(running.finish().failed().error("box"), &["volley/outcome-unknown"]);
    finish("2.0");
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn facts_and_preflight_have_the_shape_of_their_shell_implementations() {
    let windows = Machine::new();
    let endpoint = windows.serve(&[]);
    let project = endpoint.project();
    project.run("plan run volley::checkup -t box").ok();
    let facts = project.json("task run facts -t box").ok().value("box");
    let release = json!({"full": "2022", "major": "2022", "minor": ""});
    assert_eq!(
        facts,
        json!({
            "changed": false,
            "os": {"name": "windows", "family": "windows", "release": release, "distro": {"codename": ""}},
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

    windows.write("services/MSSQL$Shop", "StopPending");
    let line = r#"task run preflight 'require_os=["Debian", "windows 2022"]' 'disk_paths=C:\Temp'
                  'require_stopped=["Print Spooler", "MSSQL$Shop"]' require_free_ports=1 -t box"#;
    let value = project.json(line).failed().value("box");
    assert_eq!(
        answer(&value),
        "preflight-failed: 1 of 5 preflight checks failed:\n\
         service: MSSQL$Shop is still stopping (StopPending); wait until it has stopped"
    );
}

#[test]
fn the_shell_implementations_refuse_what_only_windows_can_take() {
    let status = "package action=status name=shop";
    for (line, expected) in [
        (
            "package action=status 'name=Shop Server'".into(),
            "name must be one package's exact name",
        ),
        ("package action=status name=-shop".into(), "name must be one package's exact name"),
        (format!("{status} manager_options=PASSWORD=hunter2"), "must start with an option"),
        (format!("{status} source=C:/shop.msi"), "source must be"),
        (format!("{status} 'require_stopped=a $(b)'"), "which is not a service's name"),
        (r#"preflight 'require_stopped=["a", "b c"]'"#.into(), "which is not a service's name"),
        ("preflight disk_paths=C:".into(), "which is not an absolute path"),
        (format!("{status} provider=msi"), "has no msi; leave provider out"),
    ] {
        let outcome = Project::local().json(&format!("task run {line} -t box"));
        assert_has(outcome.failed().never_shows("hunter2").error("box"), &[expected]);
    }
}
