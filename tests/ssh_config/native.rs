//! `native-ssh`, with the real ssh.

use super::KNOWN_HOSTS;
use crate::connections::HANG_UP;
use crate::support::{Project, Sshd, assert_has, wait_until};

fn native(sshd: &Sshd, options: &str) -> Project {
    sshd.project_with(
        &format!(
            "native-ssh: true, private-key: '{}', copy-command: [scp, -r], {options}\n\
         ssh-command: [ssh, -F, none, -o, 'UserKnownHostsFile={KNOWN_HOSTS}']",
            sshd.path("key").display()
        )
        .replace('\n', " "),
    )
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn every_kind_of_step_goes_through_one_login() {
    let sshd = Sshd::start("");
    let project = native(&sshd, "");
    let copy = project.absolute("copy");
    project.write("big", "0123456789".repeat(50_000)).task("mark", "{}", "true").plan(
        "all",
        &format!(
            "steps:
- {{task: demo::mark, targets: box}}
- {{upload: {}, destination: {copy}, targets: box}}
- {{download: {copy}, destination: got, targets: box}}",
            project.absolute("big")
        ),
    );
    project.run("plan run demo::all").ok();
    assert_eq!((sshd.logins(), project.read("copy").len()), (1, 500_000));
    let log = || std::fs::read_to_string(sshd.path("log")).unwrap();
    wait_until("it has logged out", || log().contains("Disconnected from user"));

    assert_eq!(
        project.json("command run 'exit 255' -t box").failed().value("box")["exit_code"],
        255
    );
    assert_has(
        project.json("command run 'sleep 300' --timeout 1 -t box").error("box"),
        &["volley/timeout"],
    );
    native(&sshd, "tty: true,").run("command run tty -t box").ok().prints(&["/dev/pts/"]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_failure_of_ssh_is_not_taken_for_the_steps() {
    let sshd = Sshd::start("");
    let project = native(&sshd, "");
    project.task("cut", "{}", &format!("{HANG_UP}; sleep 0.5"));
    project.run("task run demo::cut -t box").ok();
    let outcome = project.json("task run demo::cut -t box --reconnect-timeout 0");
    assert_has(outcome.error("box"), &["volley/outcome-unknown"]);
    project.write(KNOWN_HOSTS, format!("{} {}\n", sshd.known_as(), sshd.host_key("key")));
    assert_has(
        project.json("command run true -t box").error("box"),
        &["HOST_KEY_ERROR", "known_hosts:1"],
    );
    Project::named()
        .run("command run true -t web --native-ssh --ssh-command ./absent")
        .failed()
        .prints(&["./absent did not start", "ssh-command"]);
}
