//! ssh_config, jump hosts, certificates and `native-ssh`, against real sshds. `files/` is what the
//! unit tests of the parser compare with `ssh -G`.

mod jumps;
mod keys;
mod native;
mod new_hosts;
mod terminal;

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Project, Sshd, assert_has, keygen};

const CONFIG: &str = "../home/.ssh/config";
const KNOWN_HOSTS: &str = "../home/.ssh/known_hosts";

/// A project with no inventory, in whose ssh_config every name leads to `sshd` unless `first`
/// says otherwise.
fn configured(sshd: &Sshd, first: &str) -> Project {
    let project = Project::named();
    let key = sshd.path("key");
    let rest =
        format!("HostName 127.0.0.1\nPort {}\nIdentityFile {} # ours", sshd.port, key.display());
    project.write(CONFIG, format!("{first}\nHost *\n{rest}\nGlobalKnownHostsFile /dev/null\n"));
    project.write(KNOWN_HOSTS, format!("{} {}\n", sshd.known_as(), sshd.host_key("host")));
    project
}

fn try_login(project: &Project, target: &str) -> Result<(), String> {
    let outcome = project.json(&format!("command run true -t {target}"));
    if outcome.status == 0 { Ok(()) } else { Err(outcome.error(target)) }
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn ssh_config_applies_where_the_inventory_and_flags_are_silent() {
    let sshd = Sshd::start("");
    let project = configured(&sshd, "Include more/*");
    project.write("../home/.ssh/more/a", "Host stranger\nUser nobody-here\nHost closed\nPort 1");
    try_login(&project, "web").unwrap();
    assert_has(
        try_login(&project, "stranger").unwrap_err(),
        &["AUTH_ERROR", "nobody-here@127.0.0.1"],
    );
    let me = nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap().name;
    project.run(&format!("command run true -t stranger,closed:{} -u {me}", sshd.port)).ok();

    project.write("inventory.yaml", "config: {ssh: {load-config: false, port: 1}}");
    project.write(CONFIG, "Port many");
    assert_has(try_login(&project, "127.0.0.1").unwrap_err(), &["127.0.0.1:1", "refused"]);
    project.write("inventory.yaml", "{}");
    project
        .run("command run 'touch ran' -t localhost,127.0.0.1:1")
        .failed()
        .complains(&["config:1", "Port takes"]);
    fs::set_permissions(project.path(CONFIG), PermissionsExt::from_mode(0o666)).unwrap();
    project.run("command run true -t 127.0.0.1:1").failed().complains(&["written by other users"]);
    assert!(!project.has("ran"));
}

#[test]
fn the_timeout_comes_from_ssh_config_unless_it_is_given() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (project, target) = (Project::named(), silent.local_addr().unwrap().to_string());
    assert_has(
        try_login(project.write(CONFIG, "ConnectTimeout 1"), &target).unwrap_err(),
        &["within 1 s"],
    );
    project.write(CONFIG, "ConnectTimeout 1h");
    project
        .run(&format!("command run true -t {target} --connect-timeout 1"))
        .failed()
        .prints(&["within 1 s"]);
}

#[test]
fn a_name_never_becomes_shell_code() {
    for (config, flag) in [
        ("ProxyCommand echo %h %r", ""),
        ("Match exec \"echo %n %r\"", ""),
        ("", "--native-ssh --ssh-command false"),
    ] {
        let project = Project::named();
        project.write(CONFIG, config);
        for login in [
            "host: 'a;touch ran'",
            "host: '$(touch ran)'",
            "host: -oops",
            "host: a, user: '`touch ran`'",
        ] {
            project.write(
                "inventory.yaml",
                format!("targets: [{{name: odd, config: {{ssh: {{{login}}}}}}}]"),
            );
            project
                .run(&format!("command run true -t odd {flag}"))
                .failed()
                .complains(&["odd", "is not safe"]);
        }
        assert!(!project.has("ran"));
    }
}

#[test]
fn a_setting_that_cannot_be_honoured_is_refused_by_name() {
    let project = Project::named();
    for (config, name) in [
        ("RevokedHostKeys /krl", "RevokedHostKeys"),
        ("CanonicalizeHostname yes\nCanonicalDomains example.com", "CanonicalDomains"),
        ("ProxyCommand false\nProxyUseFdpass yes", "ProxyUseFdpass"),
    ] {
        project
            .write(CONFIG, config)
            .run("inventory show -t web --detail")
            .failed()
            .complains(&[name, "--native-ssh"]);
    }
}

#[test]
fn an_ipv6_address_is_taken_whole_or_refused() {
    let project = Project::named();
    let shown =
        project.json("inventory show --detail -t ssh://ops@[2001:db8::5]:2201,ssh://[::1]").ok();
    shown.prints(&["\"2001:db8::5\"", "2201", "\"ops\"", "\"::1\""]);
    project.json("inventory show --detail -t [::1]").ok().prints(&["\"::1\""]);
    project.run("inventory show --detail -t 2001:db8::5").failed().complains(&["brackets"]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_new_host_key_is_recorded_when_ssh_config_says_so_and_a_changed_one_is_not() {
    let sshd = Sshd::start("");
    for (setting, start) in [("accept-new", "alias ssh-ed25519"), ("no\nHashKnownHosts yes", "|1|")]
    {
        let settings = format!(
            "HostKeyAlias alias\nUserKnownHostsFile ~/seen\nStrictHostKeyChecking {setting}"
        );
        let project = configured(&sshd, &settings);
        project.write("../home/seen", "# no line end");
        project
            .run("command run true -t a --host-key-check")
            .failed()
            .prints(&["not in known_hosts"]);
        project.run("command run true -t a,b,c").ok();
        let seen = project.read("../home/seen");
        assert!(
            seen.starts_with(&format!("# no line end\n{start}")) && seen.lines().count() == 2,
            "{seen}"
        );
        project.run("command run true -t a --host-key-check").ok();

        project.write(
            "../home/seen",
            format!("\nalias {}\n", keygen(&project.path("other"), "ed25519", "")),
        );
        assert_has(try_login(&project, "a").unwrap_err(), &["HOST_KEY_ERROR", "differs", "seen:2"]);
        project
            .run("command run true -t a --no-host-key-check")
            .ok()
            .complains(&["seen:2", "host_key_ignored"]);
    }
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn algorithm_lists_are_read_as_ssh_reads_them() {
    let sshd = Sshd::start("Ciphers aes128-cbc,aes256-ctr");
    for (ciphers, connects) in [
        ("-*-ctr", false),
        ("+aes128-cbc", true),
        ("unheard-of,aes256-c*", true),
        ("aes128-ctr", false),
    ] {
        let outcome = try_login(&configured(&sshd, &format!("Ciphers {ciphers}")), "web");
        assert_eq!(outcome.is_ok(), connects, "{ciphers}: {outcome:?}");
    }
}
