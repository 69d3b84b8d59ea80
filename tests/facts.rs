//! The built-in task `facts` on POSIX hosts, with Facter and without.

use serde_json::{Value, json};

use crate::support::{Host, Project, assert_has};

with_every_manager!(facts_describe_the_host);

fn facts_describe_the_host(manager: &str) {
    let host = Host::up(manager);
    let facts = host.task("facts -u guest", "", false);
    let (family, major) = match manager {
        "apt" => ("Debian", "12"),
        "dnf" => ("RedHat", "9"),
        _ => ("Suse", "15"),
    };
    assert_eq!([&facts["os"]["family"], &facts["os"]["release"]["major"]], [family, major]);
    assert_eq!([&facts["package_manager"], &facts["service_manager"]], [manager, "systemd"]);
    assert_eq!([&facts["hostname"], &facts["fqdn"]], ["h1", "h1.lab.test"]);
    assert_eq!(facts["architecture"], host.sh("uname -m"));
}

#[test]
fn facts_need_no_project() {
    let facts = Project::empty().json("task run facts -t localhost").ok().value("localhost");
    assert!(facts["os"]["name"].is_string() && facts["changed"] == false, "{facts}");
    assert_eq!(facts["stand_in"], true, "{facts}");
}

/// Makes the host say that it is another system. `settings` are the lines of its os-release.
fn disguise(host: &Host, settings: &str) {
    let script = "rm -f /etc/os-release /etc/debian_version; cat >/etc/os-release";
    host.lab.feed(1, script, settings.replace(';', "\n").as_bytes());
}

fn describe(facts: &Value) -> String {
    let os = &facts["os"];
    [&os["name"], &os["release"]["major"], &os["family"]].map(|it| it.as_str().unwrap()).join(" ")
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_system_is_spelt_as_by_bolt_and_require_os_takes_either_spelling() {
    let host = Host::up("puppet");
    for (settings, without_facter, with_facter) in [
        (
            "NAME=Ubuntu;ID=ubuntu;ID_LIKE=debian;VERSION_ID=22.04;VERSION_CODENAME=jammy",
            "Ubuntu 22 Debian",
            "Ubuntu 22.04 Debian",
        ),
        (
            "NAME=\"Amazon Linux\";ID=amzn;ID_LIKE=fedora;VERSION_ID=2023",
            "Amzn 2023 RedHat",
            "Amazon 2023 RedHat",
        ),
        (
            "NAME=AlmaLinux;ID=almalinux;ID_LIKE=\"rhel centos fedora\";VERSION_ID=9.4",
            "Almalinux 9 RedHat",
            "AlmaLinux 9 RedHat",
        ),
        (
            "NAME=\"openSUSE Leap\";ID=opensuse-leap;ID_LIKE=\"suse opensuse\";VERSION_ID=15.6",
            "Opensuse-leap 15 Suse",
            "openSUSE 15 Suse",
        ),
        (
            "NAME=\"Arch Linux\";ID=arch;VERSION_ID=2024.1",
            "Arch 2024 Arch",
            "Archlinux 2024.1 Archlinux",
        ),
    ] {
        disguise(&host, settings);
        host.sh("echo 'Amazon Linux release 2023 (Amazon Linux)' >/etc/system-release");
        assert_eq!(describe(&host.task("facts facter=none", "", false)), without_facter);
        assert_eq!(describe(&host.task("facts", "", false)), with_facter);
        for spelling in [without_facter, with_facter] {
            let (system, family) = spelling.rsplit_once(' ').unwrap();
            host.task(&format!("preflight 'require_os={system}'"), "passed", false);
            host.task(&format!("preflight require_os={family}"), "passed", false);
        }
        host.task(r#"preflight 'require_os=["Linux", "Amazon 2"]'"#, "preflight-failed", false);
    }
    disguise(&host, "NAME=FreeBSD;ID=freebsd;VERSION_ID=\"14.1\"");
    assert_eq!(describe(&host.task("facts facter=none", "", false)), "FreeBSD 14 FreeBSD");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn facters_facts_reach_a_plan_and_a_bad_custom_fact_spoils_no_other() {
    let host = Host::up("puppet");
    let custom = r#"
        Facter.add(:role) { setcode { puts '{noise}'; { 'name' => "caf\u00e9 \"}", 'weight' => 1.5 } } }
        Facter.add(:changed) { setcode { true } }
        Facter.add(:gce) { setcode { 'startup-secret' } }
        Facter.add(:broken) { setcode { raise 'no luck' } }"#;
    // Facter looks for custom facts in Ruby's own folders too.
    let script = "folder=/usr/local/lib/site_ruby/facter; mkdir -p $folder; cat >$folder/site.rb";
    host.lab.feed(1, script, custom.as_bytes());
    host.sh("folder=$(puppet config print libdir)/facter; mkdir -p $folder
             echo 'Facter.add(:of_module) { setcode { 7 } }' >$folder/of_module.rb
             rm /etc/facter/facter.conf /etc/puppetlabs/facter/facter.conf");

    let facts = host.task("facts --noop", "Debian 12", false);
    assert_eq!(facts["role"], json!({"name": "café \"}", "weight": 1.5}));
    assert_eq!([&facts["osfamily"], &facts["package_manager"]], ["Debian", "apt"]);
    assert_eq!(facts["architecture"], host.sh("uname -m"));
    assert_has(facts["warnings"].to_string(), &["could not find every fact", "no luck"]);
    assert!(facts["gce"].is_null() && facts["of_module"].is_null(), "{facts}");

    // The target's own settings decide, where it has any.
    host.sh(
        "echo 'facts: {blocklist: [EC2, az_metadata, gce, cloud, role]}' >/etc/facter/facter.conf",
    );
    assert_eq!(host.task("facts facter=all", "", false)["of_module"], 7);
    host.project.write(
        "plans/site.pp",
        "plan demo::site() {
           run_plan('facts', 'h1')
           $facts = get_target('h1').facts
           return [$facts['networking']['hostname'], $facts['role']]
         }",
    );
    assert_eq!(
        host.project.json("plan run demo::site -u root").ok().document(),
        json!(["h1", null])
    );
    assert_eq!(host.task("facts -u guest", "", false)["identity"]["user"], "guest");
    assert_eq!(host.leftovers(), "");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_facter_that_gives_no_facts_fails_the_task_with_its_reason() {
    let host = Host::up("apt");
    let without = host.task("facts facter=all", "Debian 12", false);
    assert_has(without["warnings"].to_string(), &["Facter is not installed"]);
    let install = |body: &str| {
        let script = "install -D /dev/stdin /opt/puppetlabs/bin/facter";
        host.lab.feed(1, script, format!("#!/bin/sh\n{body}\n").as_bytes());
    };
    for (body, reason) in [
        ("echo 'cannot load such file' >&2; exit 1", "exit code 1: cannot load such file"),
        ("echo 4.3.0", "printed no facts"),
        (r#"printf '{\n  "os": {\n  }\n'"#, "printed no facts"),
        ("head -c 9000000 /dev/zero", "more than 8 MiB"),
    ] {
        install(body);
        let value = host.task("facts", "facter-failed", false);
        assert_has(value["_error"]["msg"].as_str().unwrap(), &[reason, "facter=none"]);
        assert!(value["os"].is_null(), "{value}");
    }
    host.task("facts facter=none", "Debian 12", false);

    // Facter 2 refuses the options of its successors.
    install(
        r#"case $* in --version) echo 2.4.1 ;; --json) echo '{"is_virtual": true}' ;; *) exit 12 ;; esac"#,
    );
    let facts = host.task("facts", "Debian 12", false);
    assert_eq!([&facts["is_virtual"], &facts["os"]["name"]], [&json!(true), &json!("Debian")]);

    // It also cannot be told to leave a cloud's metadata out.
    let printed = json!({
        "ec2_userdata": "hunter2",
        "disks": {"ec2_root": 8},
        "gce": {"instance": {"attributes": {"startup-script": "hunter2"}}},
    });
    install(&format!("[ $1 != --version ] || exec echo 2.4.1\ncat <<'FACTS'\n{printed:#}\nFACTS"));
    let facts = host.task("facts", "Debian 12", false);
    assert!(
        facts["disks"] == printed["disks"] && !facts.to_string().contains("hunter2"),
        "{facts}"
    );
    assert_eq!(host.task("facts facter=all", "Debian 12", false)["gce"], printed["gce"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn networking_memory_and_processors_are_facters_with_any_tools() {
    let host = Host::up("puppet");
    host.sh("device=$(ls /sys/class/net | grep -vx lo | head -n 1)
             ip address add 172.20.9.130/21 dev $device
             ip -6 address add fd00:1::5/48 dev $device nodad
             ip -6 address add 2001:db8:0:7f:0:0:1:0/61 dev $device nodad
             ip route replace default via 10.77.0.1
             while ip address | grep -q tentative; do sleep 0.1; done");
    // What is in use, and a processor's speed, vary from one moment to the next.
    let steady = |mut facts: Value| {
        for usage in facts["memory"].as_object_mut().unwrap().values_mut() {
            let bytes = |name: &str| usage[name].as_u64().unwrap();
            assert_eq!(bytes("used_bytes") + bytes("available_bytes"), bytes("total_bytes"));
            let members = usage.as_object_mut().unwrap().iter_mut();
            members
                .filter(|(name, _)| !name.starts_with("total"))
                .for_each(|(_, it)| *it = it.is_string().into());
        }
        facts["processors"]["speed"] = facts["processors"]["speed"].is_string().into();
        ["networking", "memory", "processors"].map(|name| facts[name].take())
    };
    let own = || steady(host.task("facts facter=none -u guest", "", false));
    let mut facters = steady(host.task("facts", "", false));
    assert_eq!([&facters[0]["ip"], &facters[0]["network6"]], ["10.77.0.11", "2001:db8:0:78::"]);
    assert_eq!(own(), facters);

    host.sh("for tool in awk ip timeout; do ln -s /bin/busybox /usr/local/bin/$tool; done");
    assert_eq!(own(), facters);

    // Without `ip`, the addresses come in another order.
    host.sh("ln -sf /bin/false /usr/local/bin/ip");
    let mut without_ip = own();
    for facts in [&mut without_ip, &mut facters] {
        for interface in facts[0]["interfaces"].as_object_mut().unwrap().values_mut() {
            let lists = interface.as_object_mut().unwrap().values_mut();
            lists
                .filter_map(Value::as_array_mut)
                .for_each(|it| it.sort_by_key(|it| it["address"].to_string()));
        }
    }
    assert_eq!(without_ip, facters);
}
