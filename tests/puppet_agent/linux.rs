//! `puppet_agent::install` and `::version` with apt, dnf and zypper. The hosts have no route out,
//! and `make-vendor` stands in for the vendors' servers.

use serde_json::{Value, json};

use super::example;
use crate::support::{Host, assert_has};

with_every_manager!(an_agent_is_installed_upgraded_while_it_runs_and_replaced_by_the_other_vendors);

/// A manager, what `/etc/os-release` says, the collection, and the file that is looked for. With no
/// collection, an installed OpenVox stays OpenVox.
const SYSTEMS: [(&str, &str, &str, &str); 6] = [
    ("apt", "ID=ubuntu VERSION_ID=24.04", "", "openvox10-release-ubuntu24.04.deb"),
    ("apt", MINT, "", "openvox10-release-ubuntu22.04.deb"),
    ("apt", MINT, "collection=puppet", "puppet-release-jammy.deb"),
    ("dnf", "ID=fedora VERSION_ID=41", "", "openvox10-release-fedora-41.noarch.rpm"),
    (
        "dnf",
        "ID=amzn ID_LIKE=fedora VERSION_ID=2023",
        "",
        "openvox10-release-amazon-2023.noarch.rpm",
    ),
    ("zypper", "ID=opensuse-leap VERSION_ID=15.6", "", "openvox10-release-sles-15.noarch.rpm"),
];
const MINT: &str = "ID=linuxmint ID_LIKE=ubuntu VERSION_CODENAME=virginia UBUNTU_CODENAME=jammy";

/// The vendor's closed server takes this one.
const PASSWORD: &str = r#"'password=hunter2:/@%41"$#'"#;

fn up(manager: &str) -> Host {
    let host = Host::up(manager);
    host.lab.feed(1, &format!("bash -s {manager}"), include_bytes!("make-vendor"));
    if manager == "dnf" {
        host.sh("echo localpkg_gpgcheck=1 >>/etc/dnf/dnf.conf");
    }
    host
}

/// The task with the sources in the lab, unless `line` names its own.
fn task(line: &str) -> String {
    let mut line = format!("puppet_agent::install {line}");
    for (name, folder) in [("apt_source", "apt"), ("yum_source", "yum")] {
        let folder = if line.contains("puppetcore") { "core" } else { folder };
        if !line.contains(name) && !line.contains("absolute_source") {
            line += &format!(" {name}=http://h1.lab.test:8080/{folder}/");
        }
    }
    line
}

#[track_caller]
fn install(host: &Host, line: &str, expected: &str, changed: bool) -> Value {
    let value = host.task(&task(line), expected, changed);
    assert!(!value.to_string().contains("hunter2"), "{value}");
    value
}

fn on_disk(host: &Host) -> String {
    host.sh("cat /opt/puppetlabs/puppet/VERSION 2>/dev/null || true")
}

/// Changes with every write to the configuration or the package database.
fn state(host: &Host) -> String {
    host.sh(
        "find /etc /var/lib/dpkg/status -type f -printf '%p %C@\n' | cksum; rpm -qa 2>&1 | sort",
    )
}

fn repositories(host: &Host) -> String {
    host.sh("find /etc/apt /etc/yum.repos.d /etc/zypp -regex '.*-release.\\(list\\|repo\\)' -printf '%f\n' 2>/dev/null | cut -d. -f1")
}

fn the_release_packages_key_comes_first_and_only_if_it_is_of_use(host: &Host) {
    let forged = "/root/puppet7-release.rpm";
    host.sh(&format!("cp /srv/lab/yum/puppet7-release-*.rpm {forged}; lab-sign stranger {forged}"));
    let before = state(host);
    let line = format!("puppet_agent::install collection=puppet7 absolute_source={forged}");
    let value = host.foretold(&line, "source-invalid", false);
    assert_has(value["_error"]["msg"].as_str().unwrap(), &["which the target does not trust"]);
    let value = install(host, "collection=puppet7 --noop", "; would import the key", true);
    assert_has(value["_output"].as_str().unwrap(), &["would install puppet7-release"]);
    assert_eq!(state(host), before);
}

fn an_agent_is_installed_upgraded_while_it_runs_and_replaced_by_the_other_vendors(manager: &str) {
    let host = up(manager);
    let service = || host.sh("systemctl show --value -p MainPID puppet");
    let value = host.task("puppet_agent::version", "no agent is installed", false);
    assert_eq!([&value["version"], &value["source"]], [&Value::Null; 2]);

    if manager != "apt" {
        the_release_packages_key_comes_first_and_only_if_it_is_of_use(&host);
    }
    let value = install(&host, "collection=puppet7", "installed puppet-agent 7.34.0-1", true);
    assert_eq!(value["_output"].to_string().contains("; imported the key"), manager != "apt");
    assert_eq!([&value["version"], &value["old_version"]], [&json!("7.34.0"), &Value::Null]);
    let value = host.task("puppet_agent::version", "at version 7.34.0", false);
    assert_eq!([&value["version"], &value["source"]], ["7.34.0", "/opt/puppetlabs/puppet/VERSION"]);

    // With no server, no privilege and a running service, only a short circuit can succeed.
    host.sh("systemctl daemon-reload; systemctl enable --now puppet; : >/var/log/lab-calls.log");
    for line in ["", "version=7.34.0", "collection=puppetcore8"] {
        let line = format!("--user guest task run puppet_agent::install {line} -t h1");
        let value = host.project.json(&line).ok().value("h1");
        assert_eq!(value["_output"], "puppet-agent 7.34.0 is already installed");
        assert_eq!(value["changed"], false);
    }
    assert_eq!(host.sh("cat /var/log/lab-calls.log"), "");

    let core = format!("collection=puppetcore8 {PASSWORD} restart_services=true");
    let before = service();
    let value =
        install(&host, &format!("{core} version=8.11.0"), "upgraded puppet-agent 7.34.0-1", true);
    assert_has(
        value["_output"].as_str().unwrap(),
        &["uninstalled puppet7-release", "restarted puppet"],
    );
    assert_eq!([on_disk(&host), repositories(&host)], ["8.11.0", "puppet8-release"]);
    assert!(![before.as_str(), "0"].contains(&service().as_str()));
    assert_eq!(host.sh("grep -rl hunter2 /etc /var/log | xargs stat -c %a"), "600");

    let before = (state(&host), service());
    host.foretold(&task(&format!("{core} version=latest")), "is up to date", false);
    assert_eq!((state(&host), service()), before);

    let line = "collection=openvox8 version=8.11.0 stop_service=true";
    let value = install(&host, line, "installed openvox-agent 8.11.0-1", true);
    assert_eq!([&value["package"], &value["old_version"]], ["openvox-agent", "8.11.0"]);
    assert_has(value["warnings"].to_string(), &["also removed: puppet-agent", "over http://"]);
    assert_eq!([service(), repositories(&host)], ["0", "openvox8-release"]);
    assert_eq!(host.sh("systemctl is-enabled puppet || true"), "disabled");
    install(&host, line, "openvox-agent 8.11.0 is already installed", false);

    // The release package and the repository of this series are both behind the mirror's login.
    let mirror = "apt_source=https://h1.lab.test:8081/apt yum_source=https://h1.lab.test:8081/yum";
    let line = format!("collection=openvox10 version=latest {PASSWORD} {mirror}");
    install(&host, &line, "upgraded openvox-agent 8.11.0-1", true);
    assert_eq!([on_disk(&host), repositories(&host)], ["10.0.0", "openvox10-release"]);
    assert_eq!(host.leftovers(), "");

    for (_, system, collection, file) in SYSTEMS.iter().filter(|it| it.0 == manager) {
        host.sh(&format!("rm -f /etc/redhat-release; printf '%s\n' {system} >/etc/os-release"));
        let line = format!("version=10.2.0 {collection} apt_source=/mirror yum_source=/mirror");
        let value = install(&host, &line, "source-invalid", false);
        assert_has(value["_error"]["msg"].as_str().unwrap(), &[&format!("/mirror/{file} ")]);
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn dry_runs_and_refusals_change_nothing_and_a_failure_tells_what_it_did_change() {
    let host = up("apt");
    let before = state(&host);
    let value = install(
        &host,
        "collection=puppet8 version=8.9.0 --noop",
        "would install puppet-agent 8.9.0",
        true,
    );
    assert_has(value["_output"].as_str().unwrap(), &["would install puppet8-release 8.0.0-1"]);
    for (line, kind, message) in [
        ("collection=puppet8 version=7.34.0", "invalid-parameter", "which puppet8 does not have"),
        (
            "absolute_source=/a.deb yum_source=/mirror",
            "invalid-parameter",
            "absolute_source takes the place of",
        ),
        (
            "collection=puppet8 absolute_source=/srv/lab/apt/puppet7-release-bookworm.deb",
            "source-mismatch",
            "holds puppet7-release",
        ),
        ("collection=puppet10", "download-failed", "/apt/puppet10-release-bookworm.deb: "),
        ("collection=puppetcore9 password=x", "download-failed", "/core/puppet9-release-bookworm"),
        ("collection=puppetcore8", "invalid-parameter", "password is needed for puppetcore8"),
        ("apt_source=ftp://ops:hunter2@h1", "invalid-parameter", "apt_source must be an http://"),
        ("collection=puppet8 min_free_mb=2000000000", "preflight-failed", "disk: "),
        (
            "collection=puppet8-nightly",
            "download-failed",
            "/apt/puppet8-nightly-release-bookworm.deb: the server answered HTTP 404",
        ),
        ("apt_source=https://ops:hunter2@h1:8081", "download-failed", "HTTP 401"),
        (
            &format!("collection=puppet8 sha256={}", "a".repeat(64)),
            "checksum-mismatch",
            "puppet8-release",
        ),
        (
            "absolute_source=/srv/lab/repo/puppet8/puppet-agent-8.9.0.deb",
            "source-mismatch",
            "holds puppet-agent",
        ),
    ] {
        assert_has(
            host.foretold(&task(line), kind, false)["_error"]["msg"].as_str().unwrap(),
            &[message],
        );
    }
    let value = host.task("puppet_agent::install password=hunter2", "invalid-parameter", false);
    assert_has(value["_error"]["msg"].as_str().unwrap(), &["is for a mirror or a puppetcore"]);
    let nightly = "task run puppet_agent::install collection=puppetcore8-nightly -t h1";
    host.project.run(nightly).failed().complains(&["'collection' does not take"]);
    let outcome = host.project.run("task run puppet_agent::install username=ops -t h1");
    outcome.failed().complains(&["'username' has no effect without password"]);
    assert_eq!(state(&host), before);

    // The server comes up only after the first try.
    host.sh("systemd-run --quiet sh -c 'until ls /var/tmp/volley-work*; do sleep .1; done; sleep 1; lab-serve 8082'");
    let line = "collection=puppet8 version=8.8.0 apt_source=http://h1:8082/apt retry=60";
    let value = install(&host, line, "package-not-found", true);
    assert_has(value["_error"]["msg"].as_str().unwrap(), &["8.10.0-1bookworm, 8.9.0-1bookworm"]);
    assert_has(value["warnings"].to_string(), &["before that: installed puppet8-release"]);
    assert_eq!([&value["status"], &value["version"]], [&json!("uninstalled"), &Value::Null]);

    let inventory =
        "{config: {ssh: {user: deploy}}, targets: [{name: h1, alias: web, uri: 10.77.0.11}]}";
    host.project.write("inventory.yaml", inventory);
    host.project.run(&format!("{} apt_source=/srv/lab/apt", example("::install"))).ok();
    assert_eq!(host.project.json(&example("::version")).ok().value("h1")["version"], "8.9.0");
    host.project.write("inventory.yaml", "targets: [{name: h1, uri: 10.77.0.11}]");
    host.sh("systemctl daemon-reload; systemctl start puppet");
    let before = (state(&host), host.sh("systemctl show -p MainPID puppet"));
    let line = "collection=puppet8 version=latest";
    let value = install(
        &host,
        &format!("{line} restart_services=true --noop"),
        "would restart puppet",
        true,
    );
    assert_eq!([&value["version"], &value["old_version"]], ["8.10.0", "8.9.0"]);
    install(&host, "collection=puppet7 version=7.34.0", "downgrade-refused", false);
    install(&host, "collection=puppet7 version=latest", "invalid-parameter", false);
    assert_eq!(state(&host), before.0);

    // Unlike Windows, Linux goes ahead while the service runs.
    let value = host.foretold(
        &task(&format!("{line} install_options=A=1")),
        "upgraded puppet-agent 8.9.0-1bookworm -> 8.10.0-1bookworm",
        true,
    );
    assert_has(value["warnings"].to_string(), &["install_options was not used"]);
    assert_eq!(host.sh("systemctl show -p MainPID puppet"), before.1);

    // A task that was cut off after its transaction leaves the same state, and the next makes it up.
    // Whether the new unit file looks newer to systemd depends on the second in which it was packed.
    host.sh("systemctl daemon-reload");
    let again = "version=8.10.0 restart_services=true";
    host.foretold(&task(again), "already installed; restarted puppet", true);
    assert_ne!(host.sh("systemctl show -p MainPID puppet"), before.1);
    install(&host, again, "already installed", false);
    let value = install(&host, "collection=puppet9 stop_service=true", "already installed", false);
    assert_has(value["warnings"].to_string(), &["puppet9 was not installed", "puppet still runs"]);
    host.sh(
        "mkdir -p /var/lib/volley; echo puppet-agent 8.9.0-1 >/var/lib/volley/puppet-agent-stop",
    );
    host.foretold(&task("stop_service=true"), "stopped puppet", true);
    assert_eq!(
        host.sh("systemctl is-active puppet || true; find /var/lib -name 'puppet-agent-stop'"),
        "inactive"
    );

    install(
        &host,
        "collection=puppet7 version=7.34.0 allow_downgrade=true",
        "downgraded puppet-agent",
        true,
    );
    assert_eq!([on_disk(&host), host.leftovers()], ["7.34.0", ""]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_mirrors_login_reaches_no_other_server_and_a_collection_no_other_series() {
    let host = up("apt");
    host.sh(r#"lab-serve --tls 8443 'o@ps:hunter2:/@%"$'
               lab-serve --tls 8444 'o@ps:hunter2:/@%"$'
               lab-publish $(lab-package puppet-agent 9.1.0-1)
               for tool in curl wget; do
                 printf '%s\n' '#!/bin/sh' 'echo "$*" >>/var/log/arguments' "exec /usr/bin/$tool \"\$@\"" |
                   install /dev/stdin /usr/local/bin/$tool
               done"#);

    let login = r#"collection=puppet8 username=o@ps 'password=hunter2:/@%"$'"#;
    let redirect_is_anonymous = || {
        let source = "apt_source=https://h1:8443/redirect/https://h1.lab.test:8444/apt";
        let value = install(&host, &format!("{login} {source}"), "download-failed", false);
        assert_has(value["_error"]["msg"].as_str().unwrap(), &["HTTP 401"]);
        let log = "/var/log/lab-serve-8444.log";
        assert_eq!(host.sh(&format!("cut -d' ' -f3 {log} | sort -u; : >{log}")), "anonymous");
    };
    redirect_is_anonymous();

    // The release package names the server h1.lab.test, and the lab's own repository has series 9.
    let line = format!("{login} apt_source=https://h1:8443/apt");
    let value = install(&host, &line, "package-unresolvable", true);
    assert_has(value["_error"]["msg"].as_str().unwrap(), &["9.1.0-1, which is not of puppet8"]);
    assert_has(value["warnings"].to_string(), &["apt does not get the password"]);
    assert_eq!(on_disk(&host), "");

    host.sh("rm /usr/bin/curl /usr/local/bin/curl");
    redirect_is_anonymous();
    install(&host, &format!("{line} version=8.9.0"), "installed puppet-agent 8.9.0", true);
    assert_eq!(
        host.sh("grep -c '^200 /apt/puppet8-release.* login' /var/log/lab-serve-8443.log"),
        "2"
    );
    assert_eq!(host.sh("grep -rlE 'hunter2|%68%75' /etc /var/log || true"), "");
    assert_eq!(host.sh("cut -d' ' -f3 /var/log/lab-serve-8080.log | sort -u"), "anonymous");
    assert_has(host.sh("cat /var/log/arguments"), &["--config", "--input-file"]);

    // With no downloader left, nothing sets out for the vendor's server.
    host.sh("rm /usr/bin/wget /usr/local/bin/wget");
    let line = "puppet_agent::install version=latest yum_source=/mirror retry=0";
    let value = host.foretold(line, "download-failed", false);
    assert_has(value["warnings"].to_string(), &["takes apt_source, which is not set"]);
}
