//! `user` and `group`: their tables, and logging in to what they have made.

use serde_json::json;

use super::Server;
use crate::support::{Host, assert_has};
use crate::tables::harness::play;

/// Makes the keys /root/keys/a, b and c, and gives the table with their public halves in the place of
/// `KEY_A` and so on. `LAB_KEY` is the key that the tests log in with.
fn with_keys(host: &Host, table: &str) -> String {
    let keys = host.sh("mkdir /root/keys; cd /root/keys
        ssh-keygen -q -N '' -t ed25519 -f a; ssh-keygen -q -N '' -t ecdsa -f b; ssh-keygen -q -N '' -t rsa -b 1024 -f c
        cut -d' ' -f1,2 a.pub b.pub c.pub /root/.ssh/authorized_keys");
    let names = ["KEY_A", "KEY_B", "KEY_C", "LAB_KEY"].into_iter().zip(keys.lines());
    names.fold(table.to_owned(), |table, (name, key)| table.replace(name, key))
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn users_and_groups_with_shadow_utils() {
    let host = Host::up("apt");
    let table = with_keys(&host, include_str!("users.txt"));
    play(&table, &Server(host));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_new_account_can_log_in_and_its_key_is_known_behind_sudo() {
    let host = Host::up("apt");
    let keys = with_keys(&host, "LAB_KEY\nKEY_A");
    let (old_key, new_key) = keys.split_once('\n').unwrap();
    // Without PAM, sshd refuses the keys of an account that useradd has left locked.
    host.sh("echo 'UsePAM no' >/etc/ssh/sshd_config.d/a.conf; systemctl restart ssh
             echo '%staff ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/staff");
    host.foretold(&format!("user name=pat groups=staff 'keys={old_key}'"), "created", true);

    host.project.write("new_key", host.sh("cat /root/keys/a") + "\n");
    let as_pat = |options: &str, parameters| {
        host.project.write("params.json", serde_json::to_string(&parameters).unwrap());
        host.project
            .json(&format!("task run user --params @params.json -t h1 --user pat {options}"))
    };
    let only_new = json!({"name": "pat", "keys": [new_key], "exclusive": true});
    let authorized = || host.sh("cat /home/pat/.ssh/authorized_keys");
    assert_has(
        as_pat("--run-as root", &only_new).failed().error("h1"),
        &["its key, which ends in"],
    );
    assert_has(as_pat("", &only_new).failed().error("h1"), &["does not tell with which key"]);
    let removal = json!({"name": "pat", "ensure": "absent"});
    assert_has(as_pat("--run-as root", &removal).failed().error("h1"), &["logged in as pat"]);
    assert_eq!(authorized(), old_key);

    let addition = json!({"name": "pat", "keys": new_key});
    as_pat("", &addition).ok();
    as_pat("--run-as root --private-key new_key", &only_new).ok();
    assert_eq!(authorized(), new_key);

    // With this setting, a user who cannot read the log is told the key.
    host.sh(&format!(
        "echo 'ExposeAuthInfo yes' >>/etc/ssh/sshd_config.d/a.conf; systemctl restart ssh
         echo '{old_key}' >>/home/pat/.ssh/authorized_keys"
    ));
    as_pat("--private-key new_key", &only_new).ok();
    assert_eq!(authorized(), new_key);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn secrets_reach_no_output_record_or_argument_list() {
    let host = Host::up("apt");
    host.sh(r#"for tool in useradd usermod chpasswd awk grep timeout; do
        printf '#!/bin/sh\necho "$*" >>/var/log/arguments\nexec %s "$@"\n' "$(command -v $tool)" >/usr/local/sbin/$tool
        chmod +x /usr/local/sbin/$tool; done"#);
    let hash = host.sh("openssl passwd -6 -salt pepper hunter2");
    let private_key = host.sh("ssh-keygen -q -N '' -t ed25519 -f /root/key; cat /root/key");
    let secrets = [&hash[10..], private_key.lines().nth(2).unwrap(), "hunter2"];
    for (parameters, status, text) in [
        (json!({"name": "pat", "password": hash}), 0, "+a new password"),
        (json!({"name": "pat", "password": "hunter2"}), 1, "clear text is not taken"),
        (json!({"name": "pat", "keys": [private_key]}), 1, "holds a private key"),
    ] {
        host.project.write("params.json", parameters.to_string());
        let line = "task run user --params @params.json -t h1 --user root --log-level trace";
        let outcome = host.project.run(line).exits(status).prints(&[text]);
        secrets.iter().fold(outcome, |outcome, secret| outcome.never_shows(secret));
    }
    host.project.write("params.json", "");

    let mut records = host.sh("cat /var/log/arguments");
    assert_has(&records, &["chpasswd -e"]);
    let files = walkdir::WalkDir::new(host.project.path("..")).into_iter().map(Result::unwrap);
    records.extend(files.filter_map(|file| std::fs::read_to_string(file.path()).ok()));
    assert!(!secrets.iter().any(|secret| records.contains(secret)));
    host.project.run("command run true -t h1 --user pat --password hunter2").ok();
}
