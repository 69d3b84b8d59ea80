//! What plans with `syntax: jinja` do.

use serde_json::{Value, json};

use crate::support::Project;

/// Runs a plan that is given no arguments but these, and gives what it returns.
#[track_caller]
fn returned(project: &Project, text: &str, arguments: &str) -> Value {
    project.plan("it", text).json(&format!("plan run demo::it {arguments}")).ok().document()
}

#[test]
fn one_expression_keeps_its_type_and_anything_else_is_text() {
    let plan = r#"
parameters:
  n: {type: Integer, default: 2}
  tags: {type: 'Array[String]', default: [a]}
  note: {type: 'Optional[String]'}
  raw: {default: "{{ n }}"}
steps: []
return:
  typed: ["{{ n + 1 }}", '{{ tags }}', "{{- n > 1 -}}", "{{ note }}", "{{ {'k': {'l': n}} }}"]
  text: ["{{ n }}{{ n }}", " {{ n }}", "{{ n > 1 }} {{ tags }} {{ note }}", "{% for t in tags %}<{{ t }}>{% endfor %}"]
  plain: [$n, "${#list} $n {{ n }}", "{% raw %}{{.State}}{% endraw %}", "{{ raw }}", yes, '010']
  "{{ n }}": |
    {{ n }}"#;
    let expected = json!({
        "typed": [3, ["a"], true, null, {"k": {"l": 2}}],
        "text": ["22", " 2", "true [\"a\"] null", "<a>"],
        "plain": ["$n", "${#list} $n 2", "{{.State}}", "{{ n }}", true, "010"],
        "{{ n }}": "2\n",
    });
    assert_eq!(returned(&Project::local(), plan, ""), expected);
}

#[test]
fn a_version_keeps_its_text() {
    let plan = "
parameters: {typed: {type: String}, loose: {}, ratio: {type: Float}}
steps: [{name: shown, command: 'echo $A $B', env_vars: {A: 1.10, B: 0755}, targets: box}]
return: '{{ typed }} {{ loose }} {{ ratio }} {{ shown.first.stdout }}'";
    assert_eq!(
        returned(&Project::local(), plan, "typed=1.10 loose=1.10 ratio=1.10"),
        "1.10 1.10 1.1 1.10 0755\n"
    );
}

#[test]
fn values_reach_a_command_as_text() {
    let plan = r#"
parameters: {word: {type: String}}
steps:
  - name: ran
    command: printf '%s|' {{ word | quote }} {{ [word, 7] | quote }} "$W"
    env_vars: {W: "{{ word }}"}
    targets: box
return: "{{ ran[0]['stdout'] }}""#;
    let word = "it's $(touch ran) {{ 1 }}";
    let project = Project::local();
    let output = returned(&project, plan, &format!("word={}", shlex::try_quote(word).unwrap()));
    assert_eq!(output, format!("{word}|{word}|7|{word}|"));
    assert!(!project.has("ran"));
}

#[test]
fn every_kind_of_step_runs() {
    let project = Project::local();
    project
        .task("echo", r#"{"supports_noop": true}"#, "cat")
        .write("scripts/args.sh", "echo \"$@\"")
        .write("files/motd", "hello");
    project.write("downloads/inbox/stale", "").write("downloads/kept", "");
    project.plan("twice", "parameters: {n: {type: Integer}, targets: {type: TargetSpec}}\nsteps: []\nreturn: ['{{ n * 2 }}', '{{ targets }}']");
    let plan = r#"
parameters: {targets: {type: TargetSpec}}
steps:
  - {name: script, script: demo/scripts/args.sh, arguments: [a b, "{{ 1 + 1 }}"], targets: "{{ targets }}"}
  - {name: task, task: demo::echo, parameters: {list: ["{{ script.count }}"]}, noop: true, targets: "{{ script }}"}
  - {upload: demo/motd, destination: copy, targets: box}
  - {name: got, download: copy, destination: inbox, targets: [box]}
  - {name: sum, eval: "{{ task.first.list[0] + get_target('box').vars.weight }}"}
  - {name: inner, plan: demo::twice, parameters: {n: "{{ sum }}"}, targets: "{{ task.targets }}"}
  - message: "sum {{ sum }}"
  - verbose: {quiet: true}
return: ["{{ script.find('box2').stdout }}", "{{ task.first.value._noop }}", "{{ got.first.path }}", "{{ inner }}"]"#;
    let path = project.absolute("downloads/inbox/box/copy");
    assert_eq!(
        returned(&project, plan, "-t box2,box"),
        json!(["a b 2\n", true, path, [10, ["box2", "box"]]])
    );
    assert_eq!(project.read("downloads/inbox/box/copy"), "hello");
    assert!(project.has("downloads/inbox/stale") && project.has("downloads/kept"));
    assert_eq!(project.json("plan run demo::it -t both").stderr_without_id(), "sum 5\n");
    project
        .run("plan run demo::it -t both -v")
        .ok()
        .prints(&["sum 5\n{\n  \"quiet\": true\n}\n", "    a b 2\n"]);
}

#[test]
fn a_failed_step_stops_the_plan_after_every_target_has_finished() {
    let project = Project::local();
    project.plan("it", "steps:\n- {command: echo first, targets: [down, box]}\n- {command: touch ran, targets: box}");
    let outcome = project.json("plan run demo::it").failed();
    let (error, details) = (outcome.document(), outcome.document()["details"].clone());
    assert_eq!(
        json!([error["kind"], details["action"], details["object"], details["line"]]),
        json!(["bolt/run-failure", "run_command", "echo first", 3])
    );
    assert_eq!(outcome.value("box")["stdout"], "first\n");
    assert!(!project.has("ran"));
    assert_eq!(
        project.json("inventory show --rerun failure").document()["targets"],
        json!(["down"])
    );
}

#[test]
fn caught_failures_can_be_looked_at_and_stepped_around() {
    let project = Project::local();
    project
        .plan("stops", "steps: [{command: exit 4, targets: box}]")
        .plan("fails", "steps: [{fail: 'no {{ 1 }}'}]");
    let plan = r#"
steps:
  - {name: tried, command: 'true', targets: [down, box], catch_errors: true}
  - {name: rest, command: 'true', targets: "{{ tried.ok_set }}"}
  - {name: stopped, plan: demo::stops, catch_errors: true}
  - {name: failed, plan: demo::fails, catch_errors: true}
return:
  - "{{ [tried.ok, tried.error_set.names, tried.first.error.issue_code, rest.names] }}"
  - "{{ [stopped.kind, stopped.details.result_set[0].value.exit_code, failed.kind, failed.msg] }}""#;
    let expected = json!([
        [false, ["down"], "CONNECT_ERROR", ["box"]],
        ["bolt/run-failure", 4, "bolt/plan-failure", "no 1"]
    ]);
    assert_eq!(returned(&project, plan, ""), expected);
    project
        .run("plan run demo::it")
        .ok()
        .prints(&["Failed on 2 targets (caught by the plan): down, box"]);
}

#[test]
fn a_false_condition_succeeds_without_running() {
    let project = Project::local();
    project.task(
        "typed",
        r#"{"parameters": {"v": {"type": "String"}}}"#,
        r#"echo '{"changed": true}'"#,
    );
    let plan = r#"
parameters: {version: {type: 'Optional[String]'}}
steps:
  - {name: pkg, task: demo::typed, parameters: {v: "v{{ version }}"}, targets: both, when: "{{ version }}"}
  - {name: restart, command: echo >>restarts, targets: "{{ pkg.ok_set }}", when: "{{ pkg.changed }}"}
  - {name: note, eval: 1, when: false}
  - {fail: too old, when: "{{ version == '0.1' }}"}
return: "{{ [pkg.changed, pkg.first.value, restart.ok_set.names, note] }}""#;
    assert_eq!(
        returned(&project, plan, ""),
        json!([false, {"changed": false}, ["box", "box2"], {"changed": false}])
    );
    assert!(!project.has("restarts"));
    project.run("plan run demo::it").prints(&["Not run: pkg"]);
    assert_eq!(returned(&project, plan, "version=1")[0], true);
    assert_eq!(project.read("restarts"), "\n\n");
    project
        .run("plan run demo::it version=0.1")
        .failed()
        .complains(&["error: too old", "plans/it.yaml:7"]);
}

#[test]
fn sensitive_values_pass_whole_and_are_never_shown() {
    let project = Project::local();
    project.write("secret.json", r#"{"pin": "hunter2"}"#);
    project.task(
        "keep",
        r#"{"parameters": {"pin": {"type": "String"}}}"#,
        r#"echo "{\"_sensitive\": {\"copy\": \"$PT_pin\"}}""#,
    );
    let plan = r#"
parameters: {pin: {type: 'Sensitive[String]'}}
steps:
  - {name: kept, task: demo::keep, parameters: {pin: "{{ pin }}"}, targets: box}
  - command: printf '%s %s' "$A" "$B" >seen
    env_vars: {A: "{{ kept.first.sensitive.copy }}", B: "<{{ pin | unwrap }}>"}
    targets: box
  - message: "pin {{ pin }} {{ [pin] }} {{ kept }}"
return: "{{ [pin, kept.first.sensitive] }}""#;
    project.plan("it", plan);
    project
        .run("plan run demo::it --params @secret.json -v --stream")
        .ok()
        .prints(&["pin Sensitive [value"])
        .never_shows("hunter2");
    assert_eq!(project.read("seen"), "hunter2 <hunter2>");
}

#[test]
fn checking_a_later_step_does_not_change_what_all_means() {
    let project = Project::named();
    project.write("inventory.yaml", "targets: ['local://a']");
    let plan = "
steps:
  - {name: first, command: 'true', targets: [all, '*']}
  - {command: 'true', targets: localhost}
return: '{{ first.names }}'";
    assert_eq!(returned(&project, plan, ""), json!(["local://a"]));
}

#[test]
fn a_file_made_by_an_earlier_step_can_be_uploaded() {
    let project = Project::local();
    returned(
        &project,
        "steps:\n- {command: echo built >app, targets: localhost}\n- {upload: app, destination: copy, targets: box}",
        "",
    );
    assert_eq!(project.read("copy"), "built\n");
}

#[test]
fn show_describes_the_parameters() {
    let project = Project::local();
    project.plan("it", "description: Sell\nparameters:\n  item: {type: String, description: What}\n  n: {type: 'Integer[1, 5]', default: 1}\nsteps: []");
    let expected = json!({
        "item": {"type": "String", "sensitive": false, "description": "What"},
        "n": {"type": "Integer[1, 5]", "sensitive": false, "default_value": 1},
    });
    assert_eq!(project.json("plan show demo::it").ok().document()["parameters"], expected);
    project.run("plan show demo::it").ok().prints(&[
        "  Sell\n",
        "volley plan run demo::it item=VALUE",
        "n  Integer[1, 5], default 1",
    ]);
}

#[test]
fn operators_and_filters_know_secrets_targets_and_results() {
    let plan = r#"
parameters: {pin: {type: 'Sensitive[String]', default: x}, none_given: {type: 'Optional[String]'}}
steps:
  - {name: r, command: 'true', targets: [box, down], catch_errors: true}
  - name: idle
    eval: 1
    when: >
      {{ 1 == 2 }}
return:
  - "{{ [pin == 'x', 'y' != pin, r.first.target == 'box', -1 < -2 + 5 * 2, 1 < 2 < 3, true == 1 is not none] }}"
  - "{{ 'a' ~ true ~ [1][0] ~ (none_given or 'b') ~ none_given | default('c', true) if r.count >= 2 and 1 not in [2] else 0 }}"
  - "{{ r | selectattr('exit_code', 'defined') | rejectattr('exit_code') | map(attribute='target.name') }}"
  - "{{ r | map(attribute='exit_code', default=9) | sort | join('<') }}"
  - "{{ ((r.ok_set | tojson)[:10], ' a ' | trim | replace('a', 'b') | upper, '%s-%d' | format('a', 1)) }}"
  - "{% for n in [1, 2] if n > 1 %}{% set m = n ~ n %}{{ {'k': m == '22'} }}{% endfor %}"
  - "{{ idle }}""#;
    let expected = json!([
        [true, true, true, true, true, true],
        "atrue1bc",
        ["box"],
        "0<9",
        ["[{\"target\"", "B", "a-1"],
        "{\"k\":true}",
        {"changed": false},
    ]);
    assert_eq!(returned(&Project::local(), plan, ""), expected);
}

#[test]
fn the_check_allows_for_what_earlier_steps_bring_about() {
    let project = Project::named();
    project.write(
        "inventory.yaml",
        "targets: [{uri: 'local://a', vars: {_plugin: yaml, filepath: made.yaml}}]",
    );
    project.write("made.yaml", "n: stale");
    let plan = r#"
parameters: {off_switch: {type: 'Sensitive[Boolean]', default: false}, targets: {default: all}}
steps:
  - {command: 'echo n: fresh >made.yaml', targets: localhost}
  - {name: globbed, command: 'true', targets: 'localh*'}
  - {name: late, command: 'true', targets: 'local://a'}
return: "{{ [globbed.names, late.first.target.vars.n, 1 if off_switch else 0, targets] }}""#;
    assert_eq!(
        returned(&project, plan, "-t local://b"),
        json!([["localhost"], "fresh", 0, "local://b"])
    );
}
