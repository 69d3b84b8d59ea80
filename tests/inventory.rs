//! The inventory's plugins, its errors and its secrets. tests/conformance covers its layering.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Project, REPOSITORY};

fn detail(project: &Project, selection: &str) -> Value {
    project.json(&format!("inventory show --detail -t {selection}")).ok().document()["targets"]
        .clone()
}

#[test]
fn the_examples_load_without_a_warning() {
    let project = Project::empty();
    let examples: Vec<_> = fs::read_dir(format!("{REPOSITORY}/inventory")).unwrap().collect();
    assert!(!examples.is_empty());
    for example in examples {
        let line = format!(
            "inventory show --detail --format json -i '{}'",
            example.unwrap().path().display()
        );
        let outcome = project.run_with_input(&line, "typed\n").ok().never_shows("warning");
        assert!(outcome.document()["count"].as_u64() > Some(1));
    }
}

#[test]
fn a_reference_runs_once_and_only_when_a_selected_target_needs_it() {
    let project = Project::named();
    let log = project.absolute("log");
    project.task(
        "ask",
        "{}",
        &format!(r#"echo "$PT_what" >>{log}; echo "{{\"value\": \"$PT_what\"}}""#),
    );
    let ask =
        |what: &str| format!("{{_plugin: task, task: demo::ask, parameters: {{what: {what}}}}}");
    let [a, b, winrm] = ["a", "b", "winrm"].map(ask);
    project.write(
        "inventory.yaml",
        format!(
            "groups:
- name: a
  config: {{ssh: {{user: {a}}}, winrm: {{user: {winrm}}}}}
  targets: [a1, a2, {{uri: own, config: {{ssh: {{user: me}}}}}}, 'me@uri']
- {{name: b, vars: {{x: {b}}}, targets: [b1]}}"
        ),
    );
    project.run("inventory show").ok();
    project.run("group show").ok();
    detail(&project, "own,me@uri");
    assert!(!project.has("log"));
    assert_eq!(detail(&project, "a1,a2")[1]["config"]["ssh"]["user"], "a");
    assert_eq!(project.read("log"), "a\n");
}

#[test]
fn a_prompt_is_asked_once_and_its_answer_is_not_shown() {
    let project = Project::named();
    let prompt = "{_plugin: prompt, message: Your pin}";
    project.write(
        "inventory.yaml",
        format!("config: {{transport: local}}\nvars: {{pin: {prompt}}}\ntargets: [a, b]"),
    );
    project.plan("use", "steps: [{command: 'printf $PIN >pin', targets: all, env_vars: {PIN: \"{{ get_target('b').vars.pin }}\"}}]");
    let outcome = project.run_with_input("plan run demo::use", "4711\n").ok().never_shows("4711");
    assert_eq!((outcome.stderr.as_str(), project.read("pin").as_str()), ("Your pin: \n", "4711"));
    project
        .run_with_input("inventory show --detail", "4711\n")
        .ok()
        .prints(&["redacted"])
        .never_shows("4711");
    project.run("plan run demo::use").failed().complains(&[
        "no answer to 'Your pin'",
        "inventory.yaml:2",
        "env_var",
    ]);
}

#[test]
#[ignore = "needs util-linux's script; use tests/run"]
fn a_prompt_on_a_terminal_does_not_echo() {
    let project = Project::named();
    project.write("inventory.yaml", "targets: [{uri: {_plugin: prompt, message: Which}, name: box, config: {transport: local}}]");
    project
        .run_on_terminal("command run true -t box", "Which: ", "hunter2\n")
        .ok()
        .never_shows("hunter2");
}

#[test]
fn a_module_plugin_gets_its_settings_its_arguments_and_the_project() {
    let project = Project::empty().env("ZONE", "north");
    project.write(
        "bolt-project.yaml",
        "plugins:\n  cloud: {zone: {_plugin: env_var, var: ZONE}, role: any}",
    );
    project.write("modules/cloud/bolt_plugin.json", "{}").write(
        "modules/cloud/tasks/resolve_reference.sh",
        r#"printf '{"value": [{"name": "%s-%s", "vars": {"from": "%s"}}]}' "$PT_role" "$PT_zone" "$PT__boltdir""#,
    );
    project.write("inventory.yaml", "targets: {_plugin: cloud, role: web, _cache: {ttl: 60}}");
    let target = &detail(&project, "all")[0];
    assert_eq!([&target["name"], &target["vars"]["from"]], ["web-north", &project.absolute("")]);

    project.write(
        "modules/cloud/bolt_plugin.json",
        r#"{"hooks": {"resolve_reference": {"task": "cloud::other"}}}"#,
    );
    project.write("modules/cloud/tasks/other.sh", "echo no credentials >&2; exit 3");
    project.run("group show").failed().complains(&[
        "cloud::other failed",
        "no credentials",
        "inventory.yaml:1:10",
    ]);
}

#[test]
fn an_error_is_shown_in_its_place_with_a_hint() {
    let project = Project::named();
    project.write("again.yaml", "[{_plugin: yaml, filepath: again.yaml}]");
    for (text, place, cause, hint) in [
        ("targets:\n\t- a", ":2:", "invalid YAML", "not tabs"),
        ("targets: a", ":1:10", "must be a list", "[a, b]"),
        ("targets:\n- vars: {}", ":2:3", "needs a 'name' or a 'uri'", "uri: HOST"),
        ("targets:\n- name: web 1", ":2:9", "not a target name", "no space"),
        ("targets:\n- uri: web:http", ":2:8", "bad port", "65535"),
        ("groups:\n- name: a\n  targets: [a]", ":3:13", "already the name of a group", "rename"),
        ("groups:\n- name: Web", ":2:9", "cannot be a group name", "lower-case"),
        ("version: 1", ":1:10", "version 2", "version: 2"),
        ("config:\n  transport: shh", ":2:14", "no transport named 'shh'", "'ssh'"),
        ("config:\n  ssh:\n    tty: 'no'", ":3:10", "must be a boolean", "without quotes"),
        ("config:\n  ssh:\n    password: 0123", ":3:", "must be text", "in quotes"),
        ("targets: [{_plugin: envvar}]", ":1:21", "no plugin named", "'env_var'"),
        ("targets: [{_plugin: env_var, name: X}]", ":1:30", "unknown key 'name'", "var"),
    ] {
        project.write("inventory.yaml", text);
        project
            .run("inventory show")
            .failed()
            .complains(&[&format!("inventory.yaml{place}"), cause, hint])
            .never_shows("0123");
    }
    project.run("inventory show -i again.yaml").failed().complains(&["must be a map"]);
    project.write("inventory.yaml", "targets: {_plugin: yaml, filepath: again.yaml}");
    project.run("inventory show").failed().complains(&["never come to an end"]);
}

#[test]
fn slips_that_bolt_lets_pass_are_warned_of() {
    let project = Project::named();
    project.write(
        "inventory.yaml",
        "config: {ssh: {tmp_dir: /x}}\nvars: {version: 1.10}\ntargets: [{name: a}, {name: a}]",
    );
    project.run("inventory show").ok().complains(&[
        "did you mean 'tmpdir'?",
        "write '1.10' to keep it",
        "defines a twice",
    ]);
}

#[test]
fn no_password_is_shown() {
    let project = Project::named();
    project.write(
        "inventory.yaml",
        "targets:
- ssh://me:hunter2@127.0.0.1:1
- {name: b, uri: '127.0.0.1:1', config: {ssh: {password: hunter2, sudo-password: hunter2}}}
- {name: c, config: {transport: remote, remote: {auth: {token: hunter2}}}}",
    );
    project.plan(
        "tell",
        "parameters: {targets: {type: TargetSpec}}\nsteps: [{message: '{{ targets }}'}]",
    );
    for line in [
        "inventory show --detail",
        "command run true -t all",
        "plan run demo::tell targets=me:hunter2@127.0.0.1:1",
        "plan run demo::tell -t me:hunter2@127.0.0.1:1",
    ] {
        project.run(line).prints(&["me@127.0.0.1:1"]).never_shows("hunter2");
        project.json(line).never_shows("hunter2");
    }
}

#[test]
fn no_password_is_shown_by_an_error_near_it() {
    let project = Project::named();
    for options in [
        "password: !hunter2 ",
        "password:hunter2",
        "pasword: hunter2",
        "private-key: '-----BEGIN hunter2'",
    ] {
        project.write("inventory.yaml", format!("config: {{ssh: {{{options}}}}}\ntargets: [a]"));
        project
            .run("inventory show --detail")
            .complains(&["inventory.yaml:1:"])
            .never_shows("hunter2");
    }
    project
        .write("inventory.yaml", "")
        .run("command run true -t 127.0.0.1:1 --private-key='a\nhunter2'")
        .failed()
        .complains(&["key-data"])
        .never_shows("hunter2");
}

#[test]
fn an_inventory_or_address_that_is_not_used_is_pointed_out() {
    let project = Project::empty();
    project.write("inventory.yaml", "targets: [{name: localhost, uri: 127.0.0.9}]");
    project.run("inventory show").ok().complains(&["./inventory.yaml is not read"]);
    project
        .run("command run true -t all -i inventory.yaml")
        .failed()
        .complains(&["is this machine", "inventory.yaml:1:"]);
}

#[test]
fn anchors_and_merges_work() {
    let project = Project::named();
    project.write(
        "inventory.yaml",
        "targets:\n- {name: a, vars: &base {x: 1, y: yes}}\n- {name: b, vars: {<<: *base, x: 2}}",
    );
    assert_eq!(detail(&project, "b")[0]["vars"], json!({"x": 2, "y": true}));
}

#[test]
fn any_definition_of_a_target_may_give_its_address() {
    let project = Project::named();
    project.write(
        "inventory.yaml",
        "groups:\n- {name: g, targets: [{name: a}]}\n- {name: h, targets: [{name: a, uri: two}]}",
    );
    let target = &detail(&project, "a")[0];
    assert_eq!(json!([target["uri"], target["groups"]]), json!(["two", ["g", "h", "all"]]));
}
