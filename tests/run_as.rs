//! Becoming another user through the real sudo.

use std::process::Command;

use crate::support::{Lab, REPOSITORY, assert_has};

const WHO: &str = "command run 'id -un; pwd' -t h1";

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn every_action_runs_as_the_user_and_leaves_nothing() {
    let lab = Lab::up("apt", 1);
    let project = lab.project();
    project
        .task("who", "{}", "id -un; cat")
        .write("tree/big", vec![b'\n'; 1 << 20])
        .write("tree/small", "x");
    for (login, flags) in
        [("deploy", ""), ("ops", "--sudo-password ops-secret"), ("ops", "-p ops-secret --tty")]
    {
        let run = |line: &str| {
            project
                .json(&format!("{line} -u {login} --run-as app {flags}"))
                .ok()
                .never_shows("ops-secret")
        };
        let text =
            |line: &str, key: &str| run(line).value("h1")[key].as_str().unwrap().replace('\r', "");
        assert_eq!(text(WHO, "stdout"), "app\n/home/app\n");
        assert_eq!(
            text("task run demo::who n=1 -t h1", "_output"),
            "app\n{\"n\":1,\"_task\":\"demo::who\"}"
        );
        run("file upload tree tree -t h1");
        assert_eq!(
            lab.on(1, "stat -c %U /home/app/tree/* | sort -u; chmod 700 /home/app/tree"),
            "app"
        );
        run("file download tree got -t h1");
        assert!(project.read("got/h1/tree/big") == project.read("tree/big"));
        assert_eq!(lab.on(1, "rm -r /home/app/tree; find /tmp /home/app -name '*volley*'"), "");
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn each_refusal_has_its_own_message_and_runs_nothing() {
    let lab = Lab::up("apt", 1);
    let project = lab.project();
    for (flags, expected) in [
        ("-u ops", ["NO_PASSWORD", "--sudo-password-prompt"]),
        ("-u ops --sudo-password mistyped", ["BAD_PASSWORD", "refused the password"]),
        (
            "-u ops --sudo-password 'ops-secret\ntouch /tmp/ran'",
            ["BAD_PASSWORD", "refused the password"],
        ),
        ("-u guest --sudo-password guest-secret", ["SUDO_DENIED", "not in the sudoers"]),
        ("-u deploy --sudo-executable /no/sudo", ["SUDO_DENIED", "/no/sudo"]),
    ] {
        let outcome = project
            .json(&format!("command run 'touch /tmp/ran' -t h1 --run-as root {flags}"))
            .failed();
        assert_has(
            outcome.never_shows("mistyped").error("h1"),
            &["escalate-error", expected[0], expected[1]],
        );
    }
    assert_eq!(lab.on(1, "ls /tmp | grep -c ran || true"), "0");
}

#[test]
#[ignore = "needs the lab, sudo-rs and root; use tests/run"]
fn sudo_rs_serves_as_sudo_does_and_is_refused_in_the_same_terms() {
    let lab = Lab::up("apt", 1);
    let program = std::fs::read(format!("{REPOSITORY}/target/tools/sudo-rs/bin/sudo")).unwrap();
    lab.feed(1, "cat >/usr/local/bin/sudo-rs; chmod 4755 /usr/local/bin/sudo-rs", &program);
    lab.on(1, "sed -i 's/pam_unix.so nullok/& nodelay/' /etc/pam.d/common-auth");
    let project = lab.project();
    let run = |sudo: &str, flags: &str| {
        project.json(&format!(
            "command run 'id -un | tee -a /tmp/ran' -t h1 --sudo-executable {sudo} {flags}"
        ))
    };
    let assert_refused = |sudo: &str, flags: &str, expected: &[&str]| {
        let error = run(sudo, flags).failed().never_shows("mistyped").error("h1");
        assert_has(&error, expected);
        assert!(!error.contains("] Password") && !error.contains("[sudo:"), "{error}");
    };
    let (right, wrong) = ("-u ops --run-as root -p ops-secret", "-u ops --run-as root -p mistyped");
    let both = ["sudo", "sudo-rs"];

    for flags in ["-u deploy --run-as root", right, &format!("{right} --tty")] {
        assert_eq!(
            run("sudo-rs", flags).ok().value("h1")["stdout"].as_str().unwrap().trim(),
            "root"
        );
    }
    for sudo in both {
        assert_refused(sudo, "-u ops --run-as root", &["NO_PASSWORD", "--sudo-password-prompt"]);
        assert_refused(sudo, wrong, &["BAD_PASSWORD", "refused the password"]);
        assert_refused(
            sudo,
            "-u guest --run-as root -p guest-secret",
            &["SUDO_DENIED", "sudoers must let"],
        );
        assert_refused(
            sudo,
            "-u deploy --run-as nosuch",
            &["SUDO_DENIED", "nosuch", "check `run-as`"],
        );
    }

    lab.on(1, "echo 'Defaults passwd_tries=1' >/etc/sudoers.d/tries");
    for sudo in both {
        assert_refused(sudo, wrong, &["BAD_PASSWORD", "refused the password"]);
        assert_refused(sudo, &format!("{wrong} --tty"), &["BAD_PASSWORD"]);
    }

    // Without PAM's check of accounts, sshd lets in a login whose password has expired.
    lab.on(1, "sed -i 's/^@include common-account/account required pam_permit.so/' /etc/pam.d/sshd; chage -d 0 ops");
    for sudo in both {
        assert_refused(sudo, right, &["SUDO_DENIED", "chage -l"]);
    }

    lab.on(1, "chage -d 20000 ops; sed -i '/common-auth/a auth required pam_ftp.so users=ops' /etc/pam.d/sudo");
    assert_refused("sudo-rs", right, &["SUDO_DENIED", "more than the password"]);

    for sudo in both {
        let ssh = format!("{{run-as-command: [{sudo}, -n, -u]}}");
        project.write(
            "inventory.yaml",
            format!("targets: [{{name: h1, uri: 10.77.0.11, config: {{ssh: {ssh}}}}}]"),
        );
        assert_refused(sudo, right, &["NO_PASSWORD", "is required", "NOPASSWD"]);
    }
    assert_eq!(lab.on(1, "cat /tmp/ran"), "root\nroot\nroot");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn sudo_is_skipped_for_the_login_user_and_can_be_replaced() {
    let lab = Lab::up("apt", 1);
    let project = lab.project();
    project.run(&format!("{WHO} -u guest --run-as guest")).ok().prints(&["  guest\n"]);
    project.write("inventory.yaml", "targets: [{name: h1, uri: 'root@10.77.0.11', config: {ssh: {run-as-command: [setpriv, --reuid]}}}]");
    project.run(&format!("{WHO} --run-as app")).ok().prints(&["  app\n"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_terminal_satisfies_sudo_and_echoes_nothing() {
    let lab = Lab::up("apt", 1);
    lab.on(1, "echo 'Defaults requiretty' >/etc/sudoers.d/tty");
    let project = lab.project();
    let flags = "-t h1 -u ops --sudo-password ops-secret --run-as root";
    assert_has(
        project.json(&format!("command run true {flags}")).error("h1"),
        &["SUDO_DENIED", "`tty: true`"],
    );
    for (sudo, flags) in [("", flags), ("", "-t h1 -u guest"), ("sudo", "-t h1 -u deploy")] {
        let script = format!("test -t 0 && test -t 1 && cat && {sudo} echo out && echo err >&2");
        let value = project
            .json(&format!("command run '{script}' --tty --timeout 60 {flags}"))
            .ok()
            .value("h1");
        assert_eq!([&value["stdout"], &value["stderr"]], ["out\r\nerr\r\n", ""], "{flags}");
    }
    project.run(&format!("file download /etc/shadow got --tty {flags}")).ok();
    assert_eq!(project.read("got/h1/shadow").trim(), lab.on(1, "cat /etc/shadow"));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_timeout_ends_a_privileged_step_or_admits_that_it_could_not() {
    let lab = Lab::up("apt", 1);
    let project = lab.project();
    for flags in ["--run-as root", "--run-as app", "--run-as root --tty"] {
        let outcome = project.json(&format!(
            "command run 'sleep 300' --timeout 3 -t h1 -u ops -p ops-secret {flags}"
        ));
        assert_has(outcome.error("h1"), &["volley/timeout", "ended part way"]);
        assert_eq!(lab.on(1, "pgrep -xf 'sleep 300' || true"), "", "{flags}");
    }
    // Root's child is beyond the reach of the step's own user.
    let outcome = project.json(
        "command run \"sudo sh -c 'trap \\\"\\\" TERM; sleep 300'\" --timeout 3 -t h1 -u deploy",
    );
    assert_has(outcome.error("h1"), &["volley/outcome-unknown", "could not be ended"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_plan_step_overrides_the_inventorys_user_and_passes_its_own_down() {
    let lab = Lab::up("apt", 1);
    let project = lab.project();
    project.plan(
        "inner",
        "steps: [{name: who, command: id -un, targets: h1}]\nreturn: '{{ who.first.stdout }}'",
    );
    project.plan(
        "outer",
        "steps:
- {name: a, plan: demo::inner}
- {name: b, plan: demo::inner, run_as: app}
- {name: c, command: id -un, targets: h1, run_as: deploy}
return: '{{ a }}{{ b }}{{ c.first.stdout }}'",
    );
    assert_eq!(
        project.json("plan run demo::outer -u deploy --run-as root").ok().document(),
        "root\napp\ndeploy\n"
    );
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_local_transport_uses_sudo_too() {
    let lab = Lab::up("apt", 1);
    // With its own loader and libraries, since the host's may be older than this machine's.
    let pack = r#"tar -ch --transform 's|.*/||' "$0" $(ldd "$0" | grep -o '/[^ ]*') 2>/dev/null"#;
    let archive = Command::new("sh")
        .args(["-c", pack, env!("CARGO_BIN_EXE_volley")])
        .output()
        .unwrap()
        .stdout;
    lab.feed(1, "mkdir /opt/volley; tar -xC /opt/volley", &archive);
    let volley =
        "cd /srv; runuser -u ops -- /opt/volley/ld-* --library-path /opt/volley /opt/volley/volley";
    let run = |line: &str| {
        lab.on(1, &format!("echo ops-secret | ({volley} {line} -t localhost) 2>&1 || true"))
    };

    assert_has(
        run("command run 'id -un; pwd' --run-as app --sudo-password-prompt"),
        &["  app\n  /srv\n"],
    );
    assert_has(run("command run true --run-as root"), &["sudo wants a password"]);
    assert_has(
        run("task run package action=install name=shop --run-as root --sudo-password-prompt"),
        &["1 changed"],
    );
    assert_eq!(lab.on(1, "cat /usr/share/shop/VERSION"), "2.0");
    // The README's first command, as a user with no privilege and no configuration.
    assert_has(
        run("plan run volley::checkup package=ledger"),
        &["would install ledger", "1 would change", "0 failed"],
    );
    assert_eq!(lab.on(1, "ls /usr/share | grep -c ledger || true"), "0");
}
