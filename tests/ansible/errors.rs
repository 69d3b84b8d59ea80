//! What is refused, and what is warned of.

use super::{detail, project};

const VAULT: &str = "$ANSIBLE_VAULT;1.1;AES256\n  3132333435";

#[test]
fn an_error_in_the_structure_is_shown_in_its_place() {
    let deep = String::from_iter((0..150).map(|n| format!("[g{n}:children]\ng{}\n", n + 1)));
    let project = project("");
    for (text, place, cause, hint) in [
        ("[my web]\na", ":1:1", "not the header", "without spaces"),
        ("[web\na", ":1:1", "not the header", "[name]"),
        ("[web:var]", ":1:1", "'var'", "did you mean 'vars'?"),
        ("[web]\n[wbe:vars]", ":2:2", "no group 'wbe'", "did you mean 'web'?"),
        ("[a:children]\nhost1", ":2:1", "no group 'host1'", "[host1]"),
        ("[a:children]\nb\n[b:children]\na", ":", "inside itself", "children"),
        ("[a:children]\nall", ":", "inside itself", "children"),
        (&(deep + "[g150]"), ":", "100 deep", "flatten"),
        ("[a]\nb ansible_ssh_pass=my hunter2", ":2:", "name=value", "a value"),
        ("[a]\nb ansible_become_pass='hunter2", ":2:1", "left open", "close it"),
        ("[a]\nansible_ssh_pass=hunter2", ":2:1", "where a host belongs", "[all:vars]"),
        ("[all:vars]\nweb1", ":2:1", "name=value", "without `:vars`"),
        ("[all:vars]\nansible_group_priority=high", ":2:1", "whole number", "higher"),
        ("web[1-3]", ":1:1", "not a range", "[1:20]"),
        ("web[1:3:0]", ":1:1", "not a range", "step"),
        ("web[01:100]", ":1:1", "differ in length", "[001:100]"),
        ("web[0:18446744073709551615]", ":1:1", "500000 targets", "split"),
        ("[0:999].[0:999].[0:999].x", ":1:1", "500000 targets", "split"),
        ("all:\n  hosts:\n    - a", ":3:", "must be a map", "no dash"),
        ("#!/bin/sh\ntouch ran", ":1:1", "dynamic inventory script", "ansible-inventory"),
        ("plugin: aws_ec2\ngroups: {a: b}", ":1:9", "plugin aws_ec2", "ansible-inventory"),
        (
            r#"{"_meta": {}, "a": {"hosts": ["b"]}}"#,
            ":1:2",
            "dynamic inventory",
            "again, with --yaml",
        ),
        (VAULT, ":1:1", "Ansible Vault, and is damaged", "from git"),
    ] {
        let outcome = project.write("hosts", text).run("group show -i hosts").failed();
        outcome.complains(&[&format!("hosts{place}"), cause, hint]).never_shows("hunter2");
    }
    project.run("group show -i a,b").failed().complains(&["--targets"]);
    project.run("group show -i ../tmp").failed().complains(&["holds no inventory"]);
}

#[test]
fn what_cannot_be_honoured_stops_only_the_runs_that_need_it() {
    let winrm = "ansible_connection=winrm ansible";
    let cases = [
        ("ansible_connection=docker", "ansible_connection is 'docker'"),
        ("ansible_host='{{ 1 | ipaddr }}'", "ansible_host holds Jinja"),
        ("ansible_user={{who}}", "needs 'who'"),
        ("ansible_user={{a}} a={{a}}{{a}}", "refers to itself"),
        ("ansible_user=\"{{ lookup('env', 'UNSET') }}\"", "$UNSET, which is not set"),
        ("ansible_password={{pw}} pw=hunter2{%", "through 'pw', holds Jinja"),
        ("ansible_host=root:x@b", "ansible_host is not valid"),
        ("ansible_host=root@b ansible_connection=winrm", "ansible_host is not valid"),
        ("ansible_private_key_file=${HOME}/key", "only ssh fills in"),
        ("ansible_host=", "ansible_host is not valid"),
        ("ansible_port=70000", "ansible_port is not valid"),
        ("ansible_become=maybe", "true or false"),
        ("ansible_become=yes ansible_become_method=su", "only sudo"),
        ("ansible_become=yes ansible_become_flags=-i", "ansible_become_flags"),
        ("ansible_become=yes ansible_become_exe='sudo su -'", "a command line"),
        ("ansible_sudo=yes", "say which is meant"),
        ("ansible_ssh_args='-W a:1'", "has -W"),
        ("ansible_ssh_args='-F conf'", "set ansible_user"),
        ("ansible_ssh_args=-A ansible_ssh_pass=hunter2", "cannot be given a password"),
        ("ansible_connection=paramiko ansible_paramiko_host=b", "ansible_paramiko_host"),
        (&format!("{winrm}_become=yes"), "not supported on Windows"),
        (&format!("{winrm}_winrm_transport=credssp"), "'credssp'"),
        (&format!("{winrm}_winrm_transport=kerberos"), "no realm"),
        (&format!("{winrm}_winrm_transport=basic ansible_port=5985"), "in the clear"),
        (&format!("{winrm}_winrm_path=/other"), "not /wsman"),
    ];
    let lines = cases.iter().enumerate().map(|(n, (line, _))| format!("h{n} {line}\n"));
    let project = project(&format!("{}here ansible_connection=local", String::from_iter(lines)));
    for (n, (_, cause)) in cases.iter().enumerate() {
        let outcome = project.run(&format!("inventory show --detail -i hosts -t h{n}")).failed();
        let (target, place) = (format!("h{n}: "), format!("hosts:{}:", n + 1));
        outcome.complains(&[&target, cause, &place, "hint: "]).never_shows("hunter2");
    }
    project.run("command run 'touch ran' -i hosts -t here,h0").failed();
    assert!(!project.has("ran"));
    project.run("command run 'touch ran' -i hosts -t here,h0 --exclude h0").ok();
    assert!(project.has("ran"));
    project.run("inventory show --detail -i hosts -t 'all,!h[0-9]*'").ok();
}

#[test]
fn what_cannot_be_decrypted_is_never_used() {
    let project = project("[file]\na\n[sudo]\nb ansible_become=true\nc\n[other]\nd");
    project
        .write("group_vars/file/vault.yml", VAULT)
        .write("group_vars/sudo.yml", format!("ansible_become_pass: !vault |\n  {VAULT}"))
        .write("group_vars/other.yml", format!("x: 1\ndb:\n- !vault |\n  {VAULT}"));
    let show = |name| project.run(&format!("inventory show --detail -i hosts -t {name}"));
    show("a").failed().complains(&["a: this file is encrypted", "group_vars/file/vault.yml:1"]);
    show("b").failed().complains(&["Ansible Vault", "sudo.yml:", "--sudo-password-prompt"]);
    assert!(detail(&project, "b --sudo-password x")["config"]["ssh"]["sudo-password"].is_string());
    show("c").ok().never_shows("VAULT").never_shows("sudo-password");
    show("d").ok().never_shows("VAULT");
}

#[test]
fn what_is_not_read_or_may_be_misread_is_warned_of() {
    let project = project("");
    project
        .write("site/hosts", "a\nb[3:1]")
        .write("site/more.yml", "all: {host: {c: }}\nweb: {hosts: }")
        .write("ansible.cfg", "[defaults]\nprivate_key_file = key\nbecome = False\nssh_args = -C");
    let outcome = project.run("inventory show --detail -i site").ok().complains(&[
        "site/hosts:2:1: this range is empty",
        "did you mean 'hosts'?",
        "ansible.cfg:2:1: Ansible would obey 'private_key_file'",
    ]);
    assert_eq!(outcome.stderr.lines().count(), 3, "{}", outcome.stderr);
}

#[test]
fn an_export_can_come_through_a_pipe_and_an_empty_one_is_pointed_out() {
    let project = project("");
    let show = |text| project.run_with_input("inventory show -i /dev/stdin", text);
    assert_eq!(show("all: {hosts: {piped: {}}}").ok().prints(&["piped"]).stderr, "");
    show("all: {children: {ungrouped: {}}}").ok().complains(&["lists no hosts", "empty_inventory"]);
    show("").failed().complains(&["a pipe that gave nothing"]);
}

#[test]
fn a_check_weighs_its_findings_as_in_an_inventory_of_bolts() {
    let hosts = r#"a ansible_user="{{ lookup('env', 'NOBODY') }}"
box[1:3] ansible_connection=docker
c data="{'_plugin': 'none'}"
"#;
    let project = project(hosts);
    let warned = ["needs $NOBODY", "box1: ansible_connection is 'docker'", "no errors, 2 warnings"];
    project.run("check -i hosts").ok().prints(&warned);
    for host in ["a", "box2"] {
        project.run(&format!("inventory show --detail -i hosts -t {host}")).failed();
    }
    project.write("hosts", format!("{hosts}d ansible_port=ssh"));
    project.run("check -i hosts").failed().prints(&["hosts:4:", "1 error, 2 warnings"]);
}

#[test]
fn a_check_reports_every_error_and_each_only_once() {
    let project = project(
        "[web]\nweb[1:9]\nodd ansible_port=abc ansible_become=maybe\n\
         [web:vars]\nansible_password=\"{{ lookup('env', 'NOTHING') }}\"\n\
         [one]\ndb[1:3]\n[two]\ndb[1:3]\n[three]\nc[1:3]",
    );
    project.write("group_vars/one.yml", "x: [").write("group_vars/two.yml", "y: [");
    project.write("group_vars/three.yml", b"\xE9");
    for (name, targets) in [("a", "db2"), ("b", "odd")] {
        let plan = format!("syntax: jinja\nsteps: [{{command: 'true', targets: {targets}}}]");
        project.write(&format!("plans/{name}.yaml"), plan);
    }
    project.run("check -i hosts").failed().prints(&[
        "ansible_port is not valid",
        "ansible_become is not valid",
        "one.yml:",
        "two.yml:",
        "three.yml is not valid UTF-8",
        "needs $NOTHING",
        "4 errors, 2 warnings",
    ]);
}

#[test]
fn a_position_in_a_group_is_not_taken_for_a_glob() {
    let project = project("[web]\nweb1\nweb0");
    let show = |rest| project.run(&format!("inventory show -i hosts -t {rest}")).failed();
    for rest in ["'web[0]'", "'all,!web[0:1]'", "all --limit 'web[-1]'"] {
        show(rest).complains(&["a range or a position of Ansible's"]);
    }
    show("a:2x").complains(&["a port is a number"]);
}
