//! What a server says when it turns a login away reaches the operator.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Lab, Project, Sshd, assert_has, keygen};

const KEY_HINT: &str = "check `user`";
const NOTICE: &str = "Authorised use only.";

/// Host 1 by the built-in client, by `native-ssh`, and behind itself as a jump host.
fn project(lab: &Lab) -> Project {
    let project = lab.project();
    let private = std::fs::Permissions::from_mode(0o600);
    std::fs::set_permissions(project.path("../home/.ssh/id_ed25519"), private).unwrap();
    let ssh = format!(
        "[ssh, -i, {}, -o, UserKnownHostsFile={}]",
        project.absolute("../home/.ssh/id_ed25519"),
        project.absolute("../home/.ssh/known_hosts")
    );
    let native = format!("{{native-ssh: true, ssh-command: {ssh}}}");
    let inventory = format!(
        "targets:
           - {{name: own, uri: 10.77.0.11}}
           - {{name: native, uri: 10.77.0.11, config: {{ssh: {native}}}}}
           - {{name: behind, uri: 10.77.0.11, config: {{ssh: {{proxyjump: deploy@10.77.0.11}}}}}}"
    );
    project.write("inventory.yaml", inventory);
    project
}

/// Gives the error, after making sure that it is one of connecting.
#[track_caller]
fn refusal(project: &Project, target: &str, flags: &str) -> String {
    let outcome = project.json(&format!("command run 'touch /tmp/ran' -t {target} {flags}"));
    let error = outcome.failed().error(target);
    assert_has(&error, &["connect-error"]);
    error
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn an_account_that_is_kept_out_is_given_the_servers_reason() {
    let lab = Lab::up("apt", 1);
    let project = project(&lab);
    lab.on(
        1,
        &format!(
            "echo '{NOTICE}' >/etc/notice
         sed -i '1i Banner /etc/notice' /etc/ssh/sshd_config; systemctl restart ssh
         chage -E 0 guest; chage -d 0 ops; usermod -s /usr/sbin/nologin app"
        ),
    );
    for (user, words, hint) in [
        ("guest", "Your account has expired", "go by what"),
        ("ops", "Your password has expired", "change the password"),
        ("app", "This account is currently not available", "--run-as"),
    ] {
        for (target, flags) in
            [("own", ""), ("own", "--run-as root"), ("native", ""), ("behind", "")]
        {
            let error = refusal(&project, target, &format!("-u {user} {flags}"));
            assert_has(&error, &[words, hint]);
            assert!(!error.contains(KEY_HINT) && !error.contains("sudo"), "{error}");
        }
    }

    lab.on(1, "printf 'Patching until\\n\\033[2Jnoon\\n' >/run/nologin");
    for target in ["own", "native", "behind"] {
        let error = refusal(&project, target, "-u deploy");
        assert_has(&error, &["Patching until", "noon"]);
        assert!(!error.contains(KEY_HINT), "{error}");
        assert_eq!(error.contains("at the jump host"), target == "behind", "{error}");
    }
    let shown = project.run("command run true -t own,native -u deploy").failed();
    shown.never_shows("\x1b").prints(&["the server said: Patching until [2Jnoon\n"]);

    // PAM's access list gives no reason.
    lab.on(
        1,
        "rm /run/nologin; echo '-:deploy:ALL' >>/etc/security/access.conf
               echo 'account required pam_access.so' >>/etc/pam.d/sshd",
    );
    assert_has(refusal(&project, "own", "-u deploy"), &["AUTH_ERROR", "the key is good"]);

    keygen(&project.path("other"), "ed25519", "");
    std::fs::copy(project.path("other"), project.path("../home/.ssh/id_ed25519")).unwrap();
    for target in ["own", "native"] {
        let error = refusal(&project, target, "-u root");
        assert_has(&error, &["AUTH_ERROR", NOTICE, KEY_HINT]);
        assert!(!error.contains("go by what"), "{error}");
    }

    let with_password = || refusal(&project, "own", "-u guest -p guest-secret");
    assert_has(with_password(), &["the server said: Your account has expired"]);
    lab.on(
        1,
        "sed -i '1i PasswordAuthentication no\\nKbdInteractiveAuthentication yes' \
               /etc/ssh/sshd_config; systemctl restart ssh",
    );
    assert_has(with_password(), &["the server said: Your account has expired"]);
    let expired = refusal(&project, "own", "-u ops -p ops-secret");
    assert_has(expired, &["You are required to change your password"]);
    assert_eq!(lab.on(1, "ls /tmp | grep -c '^ran$' || true"), "0");
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_goodbye_is_quoted_and_a_long_or_unreadable_banner_hides_nothing() {
    let sshd =
        Sshd::start_with(|folder| format!("MaxAuthTries 1\nBanner {}/notice", folder.display()));
    let project = sshd.project_with("");
    keygen(&project.path("../home/.ssh/id_ed25519"), "ed25519", "");
    std::fs::write(sshd.path("notice"), "Keep out.\n".repeat(3000)).unwrap();
    let error = refusal(&project, "box", "");
    assert_has(&error, &["AUTH_ERROR", "said: Too many authentication failures", KEY_HINT]);
    assert!(error.contains("Keep out.") && error.len() < 2000, "{error}");

    std::fs::write(sshd.path("notice"), b"Acc\xE8s interdit\n").unwrap();
    assert_has(refusal(&sshd.project(), "box", ""), &["not UTF-8", "native-ssh"]);
}

#[test]
fn words_in_place_of_the_protocol_are_quoted() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 256]);
            let _ = stream.write_all(b"Not allowed at this time\r\n");
        }
    });
    let project = Project::named();
    project.write("inventory.yaml", format!("targets: [{{name: box, uri: '{address}'}}]"));
    assert_has(
        refusal(&project, "box", ""),
        &["closed the connection", "Not allowed at this time"],
    );
}
