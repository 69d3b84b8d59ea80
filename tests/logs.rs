//! The log: what `--log-level debug` and `trace` show of a login, what they never show, and log files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Endpoint, PASSWORD, Project, Sshd, assert_has, keygen};

const DEBUG: &str = "command run true -t box --log-level debug";
const KNOWN_HOSTS: &str = "../home/.ssh/known_hosts";
const SSH_CONFIG: &str = "../home/.ssh/config";
const SUDO_PASSWORD: &str = "hedgehog-umbrella";

/// A value that nothing declares or suggests to be secret, so that no masking could hide it.
const UNDECLARED: &str = "marmalade";

/// Asks for the password as `sudo -S -H -u USER -p PROMPT -- COMMAND` does, and stays the same user.
/// It repeats a wrong password, as no log may.
const SUDO: &str = r#"#!/bin/sh
while printf %s "$6" >&2 && read -r typed; do
  if [ "$typed" = hedgehog-umbrella ]; then shift 7; exec "$@"; fi
  echo "Sorry, $typed is wrong" >&2
done
"#;

/// Returns the flags that make a step go through `SUDO` with this password.
fn sudo_flags(project: &Project, password: &str) -> String {
    project.write("sudo", SUDO);
    fs::set_permissions(project.path("sudo"), fs::Permissions::from_mode(0o755)).unwrap();
    let program = project.absolute("sudo");
    format!("--run-as app --sudo-executable {program} --sudo-password {password}")
}

#[track_caller]
fn assert_lacks(log: &str, parts: &[&str]) {
    for part in parts {
        assert!(!log.contains(part), "{part:?} is in:\n{log}");
    }
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_wrong_key_is_shown_with_the_answer_of_the_server() {
    let sshd = Sshd::start("");
    let project = sshd.project_with("");
    keygen(&project.path("../home/.ssh/id_ed25519"), "ed25519", "");
    project.write("../home/.ssh/id_ecdsa", "nonsense");
    let keys = project.absolute("../home/.ssh");
    project.json(DEBUG).failed().complains(&[
        &format!("debug box: connected to 127.0.0.1:{}", sshd.port),
        "box: the server is SSH-2.0-OpenSSH_",
        "box: algorithms: key exchange ",
        &format!("box: the host key is trusted: it matches {keys}/known_hosts:1"),
        &format!("box: key {keys}/id_rsa: missing"),
        &format!("box: key {keys}/id_ecdsa: cannot be used: it is not a private key"),
        &format!("box: publickey: offering {keys}/id_ed25519, ssh-ed25519 SHA256:"),
        "box: publickey: refused (",
        "the server offers publickey\n",
        "box: cannot connect: the login was refused",
    ]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn an_unknown_host_key_is_shown_with_the_files_that_lack_it() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    project.write(KNOWN_HOSTS, "");
    let outcome = project.json(DEBUG).failed().complains(&[
        &format!("known_hosts has 0 keys for {}", sshd.known_as()),
        "known_hosts2 does not exist",
        "box: the server is SSH-2.0-OpenSSH_",
        "box: the host key is ssh-ed25519 SHA256:",
        "box: the host key is not trusted: ",
        "is not in known_hosts; checking is ask",
    ]);
    assert_lacks(&outcome.stderr, &["publickey", "the server closed"]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_wrong_sudo_password_is_shown_as_an_exchange() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let flags = sudo_flags(&project, "mistyped-word");
    let outcome = project.json(&format!("{DEBUG} {flags}")).failed().complains(&[
        "box: publickey: accepted",
        "is becoming app",
        "box: sudo: it asks for the password",
        "box: sudo: sent the password",
        "box: sudo: refused with BAD_PASSWORD",
    ]);
    assert_lacks(&outcome.stderr, &["mistyped-word", "Sorry"]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn the_blocks_of_ssh_config_that_apply_are_shown_for_a_target_and_its_jump_host() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    project.write("inventory.yaml", "targets: [web, unused]");
    let config = format!(
        "Host unused\nPort 1\nHost web\nProxyJump gate\nMatch all\nHostName 127.0.0.1\nPort {}\n\
         IdentityFile {}\n",
        sshd.port,
        sshd.path("key").display()
    );
    project.write(SSH_CONFIG, config);
    let file = project.absolute(SSH_CONFIG);
    let outcome = project.json("command run true -t web --log-level debug").ok().complains(&[
        &format!("ssh_config: read {file}"),
        &format!("web: ssh_config: the block at {file}:3 applies"),
        &format!("web: ssh_config: the block at {file}:5 applies"),
        &format!("web: the host is 127.0.0.1, from {file}:6"),
        &format!("web: the port is {}, from {file}:7", sshd.port),
        &format!("web: the route is from {file}:4"),
        "web: jump host 127.0.0.1: the host key is trusted",
        "web: jump host 127.0.0.1: publickey: accepted",
        "web: the jump host opened a tunnel",
        "web: publickey: accepted",
    ]);
    assert_lacks(&outcome.stderr, &[&format!("{file}:1 "), "unused"]);
}

#[test]
fn only_the_program_of_a_proxy_command_or_an_ssh_command_is_logged() {
    let project = Project::named();
    project.write(SSH_CONFIG, format!("Host box\nProxyCommand ls /{UNDECLARED}\n"));
    let outcome = project.json(DEBUG).failed().complains(&[
        "through the ProxyCommand ls\n",
        "cannot connect: its ProxyCommand gave no SSH connection",
    ]);
    assert_lacks(&debug_records(&outcome.stderr), &[UNDECLARED]);

    let command = format!("[sh, -c, 'echo {UNDECLARED} >&2; exit 255']");
    project.write(
        "inventory.yaml",
        format!("config: {{ssh: {{native-ssh: true, ssh-command: {command}}}}}"),
    );
    let outcome = project.json(DEBUG).failed().complains(&["with the program sh\n", "255"]);
    assert_lacks(&debug_records(&outcome.stderr), &[UNDECLARED]);
}

/// Returns the lines whose level is `debug`.
fn debug_records(log: &str) -> String {
    let lines = log.split_inclusive('\n');
    lines.filter(|line| line.split(' ').nth(1) == Some("debug")).collect()
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_trace_over_ssh_with_sudo_has_sizes_and_nothing_to_mask() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    project.task("echo", "{}", "cat");
    let step = format!("- {{task: demo::echo, targets: box, parameters: {{jam: {UNDECLARED}}}}}\n");
    project.plan("twice", &format!("steps:\n{}", step.repeat(2)));
    let flags = sudo_flags(&project, SUDO_PASSWORD);
    let outcome = project.json(&format!("plan run demo::twice --log-level trace {flags}")).ok();
    assert_has(
        &outcome.stderr,
        &["box: sudo: accepted", "trace box: sending a payload of ", "box: reusing the connection"],
    );
    assert_lacks(&outcome.stderr, &[SUDO_PASSWORD, UNDECLARED, "REDACTED", "PRIVATE KEY", "_v_"]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_trace_over_winrm_has_each_request_and_nothing_from_a_library() {
    let endpoint = Endpoint::start(&[]);
    let options = format!("user: ops, password: {PASSWORD}, cacert: {}", endpoint.get("ca"));
    for listener in ["http", "https"] {
        let project = endpoint.project_with(listener, &options);
        let line =
            format!("command run '$env:JAM' --env-var JAM={UNDECLARED} -t box --log-level trace");
        let outcome = project.json(&line).ok().prints(&[UNDECLARED]).complains(&[
            "box: NTLM: logging on as ops",
            "box: logon: the listener answered Negotiate with HTTP 401",
            "trace box: WS-Man Create: sent ",
            "trace box: WS-Man Receive: sent ",
            "trace box: WS-Man Delete: sent ",
            "trace box: sending a payload of ",
        ]);
        assert_eq!(outcome.stderr.contains("is trusted by `cacert`"), listener == "https");
        // Every NTLM token starts with `TlRMTVNT` in base64, and sspi logs what each call returns.
        let forbidden =
            [PASSWORD, UNDECLARED, "REDACTED", "TlRMTVNT", "Envelope", "return=", "Ntlm"];
        assert_lacks(&outcome.stderr, &forbidden);
    }
}

#[test]
fn a_log_file_has_its_own_level_and_is_private() {
    let project = Project::local();
    let files = "all.log: {level: trace}, last.log: {level: debug, append: false}, quiet.log: {}, off.log: disable";
    project.write("bolt-project.yaml", format!("name: demo\nlog: {{{files}}}"));
    project.write("below/file", "");
    let project = project.cd("below");
    for _ in 0..2 {
        let outcome = project.json("command run true -t box,down").failed();
        assert_lacks(&outcome.stderr, &["debug", "trace"]);
    }
    let failures =
        |file| project.read(file).matches("Z debug down: cannot reach 127.0.0.1:1").count();
    assert_eq!((failures("all.log"), failures("last.log")), (2, 1));
    assert_has(project.read("all.log"), &["Z trace box: sending a payload"]);
    assert_lacks(&project.read("last.log"), &["Z trace"]);
    assert_eq!(project.read("quiet.log"), "");
    assert!(!project.has("off.log"));
    let mode = fs::metadata(project.path("all.log")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[test]
fn a_log_file_that_cannot_be_written_is_a_warning_in_the_others() {
    let project = Project::local();
    project.write("bolt-project.yaml", "name: demo\nlog: {absent/run.log: {}, good.log: {}}");
    let warning = ["cannot write the log", "absent/run.log", "[ID: log_file]"];
    project.run("command run true -t box").ok().complains(&warning);
    assert_has(project.read("good.log"), &warning);
}

#[test]
fn looking_at_a_project_opens_no_log_file() {
    let project = Project::local();
    let files = "new.log: {level: trace}, old.log: {append: false}";
    project.write("bolt-project.yaml", format!("name: demo\nlog: {{{files}}}"));
    project.write("old.log", "kept");
    for line in ["check", "task show", "plan show", "inventory show"] {
        project.run(line).ok();
        assert!(!project.has("new.log"), "{line}");
        assert_eq!(project.read("old.log"), "kept", "{line}");
    }
}
