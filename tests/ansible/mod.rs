//! Ansible's inventories.

mod connections;
mod errors;
mod oracle;

use serde_json::{Value, json};

use crate::support::{Project, REPOSITORY, example_in};

/// With an INI or YAML inventory named `hosts`.
fn project(inventory: &str) -> Project {
    let project = Project::named().env("ANSIBLE_CONFIG", "ansible.cfg");
    project.write("ansible.cfg", "").write("hosts", inventory);
    project
}

#[track_caller]
fn detail(project: &Project, rest: &str) -> Value {
    let outcome = project.json(&format!("inventory show --detail -i hosts -t {rest}")).ok();
    outcome.document()["targets"][0].clone()
}

#[track_caller]
fn names(project: &Project, rest: &str) -> Value {
    project.json(&format!("inventory show -i hosts {rest}")).ok().document()["targets"].clone()
}

#[test]
fn the_examples_do_what_they_say() {
    let project = project(&example_in("reference/ansible.md"));
    assert_eq!(names(&project, "-t web"), json!(["web01.example.com", "web02.example.com"]));
    assert_eq!(detail(&project, "db1")["config"]["ssh"]["run-as"], "postgres");

    let show = |name| {
        let line = format!("inventory show --detail -t {name} -i '{REPOSITORY}/inventory/ansible'");
        project.json(&line).ok().document()["targets"][0].clone()
    };
    let db = &show("db2")["config"]["ssh"];
    assert_eq!(
        [&db["host"], &db["user"], &db["run-as"], &db["proxyjump"]],
        ["10.0.0.22", "deploy", "postgres", "gate.example.com"]
    );
    assert_eq!(show("web")["vars"]["canary"], true);
    assert_eq!(show("windows")["config"]["winrm"]["realm"], "CORP.EXAMPLE.COM");
}

#[test]
fn whatever_bolt_would_read_is_bolts() {
    for (text, targets) in [
        ("targets: [a]\nall: {hosts: {b: }}", json!(["a"])),
        ("#!/usr/bin/env volley\ntargets: [a]\nplugin: x", json!(["a"])),
        ("vars: {hosts: {b: }}", json!([])),
        ("vars: {hosts: {b: }}\ntargets: [a]\nweb: {hosts: {c: }}", json!(["a"])),
        (
            "vars: {hosts: {b: }}\nfacts: {hosts: {c: }}\nweb: {hosts: {d: }}",
            json!(["b", "c", "d"]),
        ),
        ("config: {hosts: {b: }}\nname: {hosts: {c: }}", json!(["b", "c"])),
        ("#!/usr/bin/env ansible-playbook\n[web]\na", json!(["a"])),
        ("trgets: [a]", json!([])),
        ("# Nothing.", json!([])),
        ("targets: {hosts: {b: }}\nnodes: {hosts: {c: }}", json!(["b", "c"])),
        ("a motd=\"note: x\"", json!(["a"])),
        ("\u{FEFF}[web]\r\na\r\nb\r\n", json!(["a", "b"])),
        ("a\nb", json!(["a", "b"])),
    ] {
        assert_eq!(names(&project(text), ""), targets, "{text}");
    }
    let project = project("targets:\n  - a\n - b");
    project.run("group show -i hosts").failed().complains(&["invalid YAML", "hosts:3:"]);
}

#[test]
fn a_folder_may_hold_empty_groups_and_what_is_no_inventory() {
    let project = project("");
    project
        .write("site/groups.yml", "web:\ndb: {}")
        .write("site/hosts", b"# d\xE9v\n[site:children]\nweb\n[db]\na")
        .write("site/vars.yml", "vars: {hosts: {b: }}")
        .write("site/host_vars/a.yml", "[]")
        .write("site/patches/pod.yaml", "kind: Pod\nname: k\nmetadata: {name: k}");
    let outcome = project.json("inventory show --detail -i site").ok();
    let outcome = outcome.complains(&["pod.yaml:1:1: this file holds no groups"]);
    assert_eq!(outcome.document()["targets"].as_array().unwrap().len(), 2);
    project.write("site/bolt.yaml", "targets: [c]");
    project.run("group show -i site").failed().complains(&["not an Ansible inventory"]);
    project.write("site/bolt.yaml", b"a:\n  vars:\n    b: |\n      # d\xE9v");
    project.run("group show -i site").failed().complains(&["line 4", "not valid UTF-8"]);
}

#[test]
fn a_group_is_selected_by_its_own_spelling_and_a_host_wins_a_shared_name() {
    let project = project("[Web.EU]\nb\na\n[db]\ndb\n[cache]\ncache\nspare\n[x]\na");
    assert_eq!(names(&project, "-t Web.EU --exclude x"), json!(["b"]));
    assert_eq!(names(&project, ""), json!(["b", "a", "db", "cache", "spare"]));
    assert_eq!(names(&project, "-t cache"), json!(["cache"]));
    let outcome = project.run("group show -i hosts").ok().never_shows("'db'");
    outcome.complains(&["hosts:6:2: 'cache' selects the host"]);
}

#[test]
fn a_plan_sees_the_variables_and_can_join_a_group_with_several_parents() {
    let project = project("[a:children]\nc\n[b:children]\nc\n[c]\n[b:vars]\nx=[1]\n[d]\nh");
    project.write(
        "plans/it.pp",
        "plan demo::it() { add_to_group('h', 'c'); return [get_target('a').name, get_target('b').vars] }",
    );
    assert_eq!(
        project.json("plan run demo::it -i hosts").ok().document(),
        json!(["h", {"x": [1]}])
    );
}

#[test]
fn many_hosts_and_many_paths_between_groups_load() {
    let levels = (0..60).map(|n| {
        let below = format!("a{0}\nb{0}", n + 1);
        format!("[a{n}:children]\n{below}\n[b{n}:children]\n{below}\n")
    });
    let project = project(&(String::from_iter(levels) + "[b60]\n[a60]\nh[00000:99999] x=1"));
    let last = detail(&project, "a0 --limit h99999");
    assert_eq!(last["vars"], json!({"x": 1}));
    assert_eq!(last["groups"].as_array().unwrap().len(), 122);
}
