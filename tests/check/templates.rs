//! Templates and expressions are tried for each target, in spite of what only a run knows.

use serde_json::json;

use super::finds;
use crate::secrets_in_git::vault_sample;
use crate::support::Project;

/// No check can resolve these targets whole, since each has a variable from a plugin.
const INVENTORY: &str = "
config: {transport: local}
vars:
  login: {user: app, token: {_plugin: task, task: demo::token}}
  users: [{name: ann, shell: sh}, {name: bob}]
groups:
- name: web
  vars: {port: 80, role: web}
  targets: [{name: web1, vars: {weight: 1}}, {name: web2}, {name: web3}]
- name: db
  targets: [{name: db1, vars: {role: db, socket: /run/db}}]
";

/// The step `first` leaves the file `ran`, and the plugin the file `asked`.
const FIRST_STEP: &str = "
syntax: jinja
parameters: {targets: {type: TargetSpec}, version: {}}
steps:
- {name: first, command: touch ran, targets: db1}
";

fn project() -> Project {
    let project = Project::named();
    let token = format!(r#"touch {}; echo '{{"value": "t0ken"}}'"#, project.absolute("asked"));
    project.write("inventory.yaml", INVENTORY).task("token", "{}", &token);
    project
}

fn plan(steps: &str) -> String {
    format!("{FIRST_STEP}{}\n", steps.trim())
}

const ON_WEB: &str = "- {template: demo/it.j2, destination: /none/it, targets: web}";

#[test]
fn every_slip_is_found_among_values_that_only_a_run_has() {
    let template = "
{{ first.first.stdout }} {{ version }} {{ target.vars.login.token }} {{ lookup('env', 'HOME') }}
«web1 and 2 other targets: undefined value in `target.vars.prot`…'port'?»{{ target.vars.prot }}
«web2 and 1 other target: undefined value in `target.vars.weight`»{{ target.vars.weight }}
«`target.vars.login.usr`…'user'?»{{ (version ~ target.vars.login.usr) | trim }}
{{ «'version'?»verison | upper }} {{ target.vars.absent | default(1) }}
{% for user in target.vars.users %}{{ loop.index }}
«`user.shell`»{{ user.shell }}
{% endfor %}{% set vars = target.vars %}
«`vars['rol']`…'role'?»{{ vars['rol'] }}
«`target.facts.os`…{plan: facts»{{ target.facts.os.family }}
«`host.vars.sockets`»{% for host in get_targets('db') %}{{ host.vars.sockets }}{% endfor %}
«no order between»{{ target.vars.role > 1 }}
{% if first.ok %}
‹`target.vars.por`»{{ target.vars.por }}
{% endif %}{% include 'demo/part.j2' %}
{% macro show(x) %}
‹`target.vars.rloe`»{{ x }}{{ target.vars.rloe }}{% endmacro %}{{ show(1) }}
";
    let part = "«`vars.roles`»{{ vars.roles }}";
    let project = project();
    let plan = plan(ON_WEB);
    let files =
        [("plans/it.yaml", &*plan), ("templates/it.j2", template), ("templates/part.j2", part)];
    finds(&project, &files);
    assert!(!project.has("asked") && !project.has("ran"));
}

#[test]
fn a_slip_is_found_in_every_kind_of_step() {
    let outer = plan(
        r#"
- {task: file, targets: web, parameters: {path: /a, content: «'port'?»"{{ version }}:{{ target.vars.prot }}"}}
- {copy: «'role'?»"demo/{{ target.vars.rol }}", destination: "/{{ version }}", targets: web}
- {command: «`item.shell`»"echo {{ version }} {{ item.shell }}", for_each: "{{ target.vars.users }}", targets: db}
- {command: x, targets: web, when: «'role'?»"{{ target.vars.rle == version }}"}
- {plan: facts, targets: web}
- {template: «no template 'demo/db.j2'»"demo/{{ target.vars.role }}.j2", destination: /a, targets: db}
- targets: web
  rollout:
    steps:
    - {name: own, command: x}
    - {template: demo/turn.j2, destination: /a}
    - {plan: demo::inner, parameters: {settings: {size: 1}, late: "{{ own.stdout }}"}}
    rollback: [{template: demo/back.j2, destination: /a}]
- {template: demo/any.j2, destination: /a, targets: "{{ targets }}"}
"#,
    );
    let inner = "
syntax: jinja
parameters: {targets: {type: TargetSpec}, settings: {}, late: {}}
steps: [{template: demo/inner.j2, destination: /a, targets: '{{ targets }}'}]
";
    let with_default = "
syntax: jinja
parameters: {targets: {type: TargetSpec, default: web}}
steps: [{template: demo/default.j2, destination: /a, targets: '{{ targets }}'}]
";
    finds(
        &project(),
        &[
            ("plans/it.yaml", &outer),
            ("plans/inner.yaml", inner),
            ("plans/default.yaml", with_default),
            (
                "templates/turn.j2",
                "{{ own.stdout }}{{ target.facts.os }}\n«web2»{{ target.vars.weight }}",
            ),
            ("templates/inner.j2", "{{ late }}\n«'size'?»{{ settings.sise }}"),
            ("templates/back.j2", "{{ target.vars.weight }}\n‹'port'?»{{ target.vars.prot }}"),
            (
                "templates/any.j2",
                "{{ target.vars.socket }}\n‹db1…'socket'?»{{ target.vars.soket }}",
            ),
            ("templates/default.j2", "‹web2 and 1 other»{{ target.vars.weight }}"),
        ],
    );
}

#[test]
fn what_only_a_run_knows_gives_no_alarm_and_stops_no_run() {
    let template = "
{% if target.facts.role == 'db' %}{{ target.vars.socket }}{% endif -%}
{% if first.ok and target.vars.absent is defined %}{{ target.vars.absent }}{% endif -%}
{% for user in target.vars.users %}{% if user.shell is not defined %}{% continue %}{% endif %}{{ user.shell }}{% endfor -%}
{% set size = none %}{% if version %}{% set size = 1 %}{% endif %} {{ size }} {{ 'a' if not version -}}
{{ target.vars.colour }} {{ target.vars.login.token | length }} {{ target.vars[version] -}}
{% macro late() %} {{ after }}{% endmacro %}{% set after = 2 %}{{ late() -}}
";
    let prepare = "plan demo::prepare() {
      get_targets('all').each |$it| { $it.set_var('colour', 'red') add_facts($it, role => $it.vars['role']) }
    }";
    let steps = r#"
- {command: "echo {{ target.vars.weight }}", targets: web, when: "{{ first.ok and 'weight' in target.vars }}"}
- {command: "echo {{ target.vars.weight }}", targets: "{{ first.error_set }}"}
- {plan: demo::prepare}
- {plan: demo::inner, parameters: {first: "{{ first }}", version: "{{ version }}"}}
"#;
    let project = project();
    let inner = format!(
        "parameters: {{first: {{}}, version: {{}}}}\n\
         steps: [{{template: demo/it.j2, destination: '{}/{{{{ target.name }}}}', targets: 'web1,db1'}}]",
        project.absolute("")
    );
    project
        .write("templates/it.j2", template.trim())
        .write("plans/prepare.pp", prepare)
        .write("plans/it.yaml", plan(steps))
        .plan("inner", &inner);
    project.run("check --strict").ok();
    project.run("plan run demo::it version=role -t web").ok().never_shows("warning");
    assert_eq!(
        [project.read("web1"), project.read("db1")],
        ["sh 1 red 5 web 2", "/run/dbsh 1 red 5 db 2"]
    );
}

#[test]
fn a_run_is_refused_before_its_first_action_only_for_a_target_that_it_selects() {
    let project = project();
    let steps = format!(
        "- {{plan: facts, targets: db1, parameters: {{facter: none}}}}\n\
         - {{template: demo/it.j2, destination: '{}', targets: '{{{{ targets }}}}'}}",
        project.absolute("out")
    );
    project.write("plans/it.yaml", plan(&steps)).write(
        "templates/it.j2",
        "{{ first.ok }} {{ target.facts.x | default('-') }}\n{{ target.vars.weight }}",
    );
    project.run("plan run demo::it version=1 -t web").failed().complains(&[
        "web2 and 1 other target: undefined value in `target.vars.weight`",
        "templates/it.j2:2",
    ]);
    assert!(!project.has("ran"));
    project.run("plan run demo::it version=1 -t web --exclude web2,web3").ok();
    assert_eq!(project.read("out"), "true -\n1");
}

#[test]
fn an_ansible_inventory_is_tried_without_what_is_encrypted() {
    let project = Project::named();
    let inventory = format!(
        "all:\n  hosts: {{box: {{ansible_connection: local}}}}\n  vars:\n    port: 80\n    \
         logs: «needs 'bse'»'{{{{ bse }}}}/logs'\n    pin: {}\n",
        json!({"__ansible_vault": vault_sample("value")})
    );
    let steps = "syntax: jinja\nsteps: [{template: demo/it.j2, destination: /a, targets: box}]";
    let template = "{{ target.vars.pin }}\n{{ target.vars.logs }}\n«'port'?»{{ target.vars.prot }}";
    finds(
        &project,
        &[("inventory.yaml", &inventory), ("plans/it.yaml", steps), ("templates/it.j2", template)],
    );
}
