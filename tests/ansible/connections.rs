//! How variables become transport options.

use serde_json::{Value, json};

use super::{detail, project};
use crate::support::Sshd;

/// Each case is a host's variables, and options that it must have; null for one that it must not.
#[track_caller]
fn maps(transport: &str, common: &str, cases: &[(&str, Value)]) {
    let lines = cases.iter().enumerate().map(|(n, (line, _))| format!("h{n}.x {line}\n"));
    let project =
        project(&format!("{}[all:vars]\n{common}", String::from_iter(lines))).env("WHO", "env");
    let outcome = project.json("inventory show --detail -i hosts").ok().never_shows("hunter2");
    let shown = outcome.stdout.replace(&project.absolute(""), "CWD");
    let shown: Value = serde_json::from_str(&shown).unwrap();
    for (n, (line, wanted)) in cases.iter().enumerate() {
        let config = &shown["targets"][n]["config"];
        assert_eq!(config["transport"], transport, "{line}");
        for (option, value) in wanted.as_object().unwrap() {
            assert_eq!(&config[transport][option], value, "{option} for {line}");
        }
    }
}

const HIDDEN: &str = "Sensitive [value redacted]";

#[test]
fn ssh_variables_and_their_aliases() {
    maps(
        "ssh",
        "",
        &[
            ("", json!({"host": "h0.x", "user": null, "run-as": null, "host-key-check": null})),
            (
                "ansible_host=::1 ansible_port=\"'2'\" ansible_user=1000",
                json!({"host": "::1", "port": 2, "user": "1000"}),
            ),
            (
                "ansible_ssh_host=old ansible_host=new ansible_ssh_port=1 ansible_port=2",
                json!({"host": "old", "port": 1}),
            ),
            (
                "ansible_ssh_user=None ansible_user=new ansible_ssh_pass=hunter2",
                json!({"user": "new", "password": HIDDEN}),
            ),
            (
                "ansible_private_key_file=keys/a ansible_timeout=30",
                json!({"private-key": "CWD/keys/a", "connect-timeout": 30}),
            ),
            (
                "ansible_host_key_checking=no ansible_shell_type=cmd",
                json!({"host-key-check": false, "login-shell": "powershell"}),
            ),
            (
                "ansible_connection=ansible.builtin.ssh ansible_become=yes",
                json!({"run-as": "root"}),
            ),
            (
                "ansible_become_user=dba ansible_become_pass=hunter2",
                json!({"run-as": null, "sudo-password": HIDDEN}),
            ),
            (
                "ansible_become=1 ansible_sudo_user=dba ansible_become_exe=/x/sudo",
                json!({"run-as": "dba", "sudo-executable": "/x/sudo"}),
            ),
            (
                "ansible_become_method=su ansible_become_pass=hunter2",
                json!({"run-as": null, "sudo-password": null}),
            ),
            ("ansible_host=pi@::1", json!({"host": "::1", "user": "pi"})),
            ("ansible_host=pi@a ansible_user=own", json!({"host": "a", "user": "own"})),
            ("ansible_host=pi@a ansible_ssh_extra_args=-lown", json!({"user": "own"})),
            (
                "ansible_ssh_common_args='-i %d/key'",
                json!({"private-key": null, "ssh-command": ["ssh", "-o", "IdentityFile=%d/key"]}),
            ),
            ("ansible_become=false ansible_sudo=true", json!({"run-as": null})),
        ],
    );
}

#[test]
fn simple_references_are_filled_in() {
    maps(
        "ssh",
        "a={{ b }}\nb=deploy",
        &[
            (
                "ansible_host='{{ inventory_hostname_short }}.lan' ansible_user={{a}}",
                json!({"host": "h0.lan", "user": "deploy"}),
            ),
            ("ansible_user=\"{{ lookup('env', 'WHO') }}\"", json!({"user": "env"})),
            (
                "ansible_private_key_file={{inventory_dir}}/{{inventory_hostname}}",
                json!({"private-key": "CWD/h2.x"}),
            ),
            ("ansible_password={{pw}} pw={{creds}} creds=hunter2", json!({"password": HIDDEN})),
        ],
    );
    let project = project("all: {hosts: {a: {ansible_user: !unsafe '{{ b }}'}}}");
    assert_eq!(detail(&project, "a")["config"]["ssh"]["user"], "{{ b }}");
}

#[test]
fn what_a_password_is_made_from_is_in_no_hosts_vars() {
    let project = project("a ansible_password={{one}}\nb ansible_password=x\n[web]\nc");
    let all = "{one: hunter2, two: hunter2, three: hunter2, four: hunter2, five: hunter2, \
               six: hunter2, stage: 1, live: 1, dir: 1, trim: 1, ansible_password: '{{ two }}'}";
    let web = "ansible_become_pass: \"{{ x.stage | default(three) | trim }}\"\n\
               ansible_ssh_pass: \"{{ four[stage] if live else lookup('file', dir) ~ five }}\"";
    project.write("group_vars/all.yml", all).write("group_vars/web/login.yml", web);
    project.write("host_vars/c.yml", "x: {stage: '{{ six }}'}").write("host_vars/a.yml", "{{");
    assert_eq!(detail(&project, "b")["vars"], json!({"stage": 1, "live": 1, "dir": 1, "trim": 1}));
}

#[test]
fn arguments_for_ssh_become_options_or_go_to_ssh() {
    let unchecked =
        "-o StrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -C -o ControlMaster=auto";
    maps(
        "ssh",
        "",
        &[
            (
                &format!("ansible_ssh_common_args='{unchecked}'"),
                json!({"host-key-check": false, "native-ssh": null}),
            ),
            (
                "ansible_user=var ansible_ssh_args='-l first -p2 -J gate'",
                json!({"user": "first", "port": 2, "proxyjump": "gate"}),
            ),
            (
                "ansible_user=var ansible_ssh_extra_args='-o User=last -i key'",
                json!({"user": "var", "private-key": "CWD/key"}),
            ),
            (
                "ansible_ssh_common_args='-o ProxyCommand=\"ssh -W %h:%p gate\" -J ignored'",
                json!({"native-ssh": true, "proxyjump": null, "ssh-command": ["ssh", "-o", "ProxyCommand=ssh -W %h:%p gate"]}),
            ),
            (
                "ansible_user=u ansible_ssh_executable=tsh ansible_ssh_args=-Fconf",
                json!({"ssh-command": ["tsh", "-F", "conf"]}),
            ),
        ],
    );
}

#[test]
fn winrm_variables_and_their_aliases() {
    maps(
        "winrm",
        "ansible_connection=winrm",
        &[
            (
                "ansible_user=a ansible_ssh_user=b ansible_winrm_pass=hunter2",
                json!({"host": "h0.x", "user": "a", "ssl": true, "password": HIDDEN}),
            ),
            (
                "ansible_port=5985 ansible_winrm_host=w ansible_host=x",
                json!({"ssl": false, "port": 5985, "host": "w"}),
            ),
            (
                "ansible_ssh_port=5985 ansible_winrm_scheme=https",
                json!({"ssl": true, "port": 5985}),
            ),
            (
                "ansible_winrm_server_cert_validation=ignore ansible_winrm_transport=basic",
                json!({"ssl-verify": false, "basic-auth-only": true}),
            ),
            (
                "ansible_winrm_ca_trust_path=ca.pem ansible_winrm_transport=credssp,ntlm",
                json!({"cacert": "CWD/ca.pem", "basic-auth-only": false}),
            ),
            (
                "ansible_winrm_scheme=http ansible_winrm_transport=basic,ntlm",
                json!({"basic-auth-only": false}),
            ),
            (
                "ansible_winrm_transport=\"['kerberos']\" ansible_user=a@corp.test",
                json!({"realm": "CORP.TEST"}),
            ),
        ],
    );
}

#[test]
fn localhost_is_this_machine_only_where_it_is_for_ansible() {
    let transport = |text, rest| detail(&project(text), rest)["config"]["transport"].clone();
    assert_eq!(transport("localhost:2222", "localhost"), "ssh");
    assert_eq!(transport("a\n[all:vars]\nansible_connection=docker", "localhost"), "local");
    assert_eq!(transport("a\n[all:vars]\nansible_connection=local", "ssh://b"), "ssh");
    assert_eq!(transport("a", "a --transport winrm"), "winrm");
    let project = project("here ansible_connection=local ansible_host=elsewhere");
    project.run("command run 'touch ran' -i hosts -t all").ok();
    assert!(project.has("ran"));
}

#[test]
fn flags_fill_in_and_the_inventory_overrides_them() {
    let project = project("a ansible_become=true ansible_user=deploy");
    let ssh = &detail(&project, "a --run-as dba --user me")["config"]["ssh"];
    assert_eq!([&ssh["run-as"], &ssh["user"]], ["dba", "deploy"]);
    let outcome = project.run("inventory show --detail -i hosts --user me").ok();
    outcome.complains(&["hosts:1:23: 'user' is set here"]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_command_runs_over_ssh() {
    let sshd = Sshd::start("");
    let (project, port) = (sshd.project(), sshd.port);
    let native = "ansible_ssh_common_args='-o HostName=127.0.0.1 -o StrictHostKeyChecking=no \
                   -o UserKnownHostsFile=/dev/null'";
    project.write(
        "site/hosts.ini",
        format!("[Web]\nweb[1:2]:{port} ansible_host=127.0.0.1\nlocalhost:{port} {native}"),
    );
    let key = format!("ansible_ssh_private_key_file: {}", sshd.path("key").display());
    project.write("site/group_vars/Web/login.yml", key);
    let outcome = project.json("command run 'echo $SSH_CONNECTION' -i site/hosts.ini -t Web").ok();
    for target in ["web1", "web2", "localhost"] {
        assert!(outcome.value(target)["stdout"].as_str().unwrap().ends_with(&format!(" {port}\n")));
    }
    assert_eq!(sshd.logins(), 3);
}
