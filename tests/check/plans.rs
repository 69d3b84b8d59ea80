//! What is found in plans and templates.

use super::{finds, project};

#[test]
fn every_error_of_a_jinja_plan_is_found_once() {
    let plan = r#"
syntax: jinja
«'parameters'?»paramters:
  targets: {type: TargetSpec}
  label: {type: String}
  maybe: {type: 'Optional[String]'}
  size: {type: «'Integer'?»Intger}
  port: {type: Integer, default: «the default of 'port'»high}
steps:
- name: first
  «'command'?»comand: echo {{ «'label'?»lable }} {{ «'size'?»sise | «'quote'?»qoute }}
  «'targets'?»target: "{{ targets }}"
- {task: «'demo::order'?»demo::ordr, targets: "{{ first }}", «'run_as'?»runas: app}
- task: demo::order
  targets: ‹'both'?»boht
  parameters: {«'count'?»cuont: 1, «not the Integer 5…in quotes»item: 5}
- {«'count' is required»task: demo::order, targets: box, timeout: «cannot be 'soon'»soon}
- {task: demo::order, targets: box, parameters: {«but this is String»count: "{{ label }}"}}
- {task: demo::order, targets: box, parameters: {«but this is String»count: "{{ first.count }}0"}}
- {task: demo::order, targets: box, parameters: {‹but this is String»count: "{{ label }}"}, when: "{{ maybe }}"}
- {task: package, targets: box, parameters: {action: status, name: x, ‹Optional[String]»min_free_mb: "{{ maybe }}"}}
- {plan: demo::inner, parameters: {«but this is Array»count: ["{{ label }}"]}}
- {plan: «'demo::inner'?»demo::iner}
- {name: applied, resources: [], targets: box}
- targets: "{{ applied }}"
  rollout:
    «'batch'?»bacth: 1
    pause: «or `confirm`»later
    steps:
    - {task: demo::order, parameters: {count: 1}, noop: «no dry run»true}
    - {script: ‹there is no file»demo/scripts/gone.sh}
    rollback:
    - message: "{{ «'target'?»tagret.name }}"
return: "{{ «'first'?»frist }}"
"#;
    finds(&project(), &[("plans/it.yaml", plan)]);
}

#[test]
fn every_error_of_a_bolt_yaml_plan_is_found_once() {
    let plan = r#"
parameters:
  label: {type: String}
steps:
- {script: «there is no file»demo/scripts/gone.sh, targets: box}
- command: "echo ${«'$label'?»lable} «single quotes»$home"
  targets: box
- eval: $label.«'upcase'?»upcsae
- eval: |
    «only be used in an apply block»inline_template('<%= 1 %>')
- task: demo::order
  targets: box
  parameters:
    «but this is String»count: $label
- message: $label == ‹no variable $gone»$gone
  when: $label == 'x'
"#;
    finds(&project(), &[("plans/it.yaml", plan)]);
}

#[test]
fn every_error_of_a_puppet_plan_is_found_once() {
    let plan = r#"
plan demo::it(TargetSpec $targets, String $label, «'Integer'?»Intger $size, Integer $port = ‹must be Integer»'high') {
  «'run_command'?»run_comand('true', «'$targets'?»$tragets)
  «lacks an argument…run_command(command, targets»run_command('true')
  «'_run_as'?»run_command('true', '‹'both'?»boht', '_runas' => 'app')
  run_task(«'demo::order'?»'demo::ordr', $targets)
  run_task('demo::order', $targets, «'count'?»cuont => 1, «not the Integer 5»item => 5)
  «'count' is required»run_task('demo::order', $targets)
  run_task('demo::order', $targets, «but this is String»count => $label, «no dry run»'_noop' => true)
  run_plan('demo::inner', «not the String "one"»count => 'one')
  apply($targets) { package { 'nginx': } } «in an apply block»include('ntp')
  «cannot take 2 arguments»demo::double(1, 2)
  demo::double(«must be Integer, not String»$label)
  get_targets($targets).each |$label| {
    run_task('demo::order', $targets, count => $label)
    run_task('demo::order', $targets, ‹but this is String»count => "${label}0")
    notice(‹'$port'?»$prot)
    «there is no function»demo::gone()
  }
}
"#;
    let double = "function demo::double(Integer $n) { $n + «no variable $m»$m }";
    let unused = "type Demo::Port = «'Integer'?»Integre[1]";
    finds(
        &project(),
        &[("plans/it.pp", plan), ("functions/double.pp", double), ("types/port.pp", unused)],
    );
}

#[test]
fn templates_are_held_against_the_plans_that_use_them() {
    let steps = "
syntax: jinja
parameters: {targets: {type: TargetSpec}, workers: {type: Integer}}
steps:
- {template: demo/site.conf, destination: /etc/site.conf, targets: '{{ targets }}'}
- {template: «'demo/site.conf'?»demo/site.cnof, destination: /etc/site.conf, targets: '{{ targets }}'}
";
    let site = "
{% set port = 80 %}{% if workers %}{% set extra = 1 %}{% endif %}
{{ target.name }} {{ port }} {{ extra }} {{ «'workers'?»wokers }} {{ colour | default('red') }}
{% if owner is defined %}{{ owner }}{% endif %}
{% for item in range(workers) %}{% include 'demo/row.j2' %}{{ ‹'gone' is not defined»gone }}{% endfor %}
";
    let code = "
plan demo::code($more) {
  epp('demo/typed.epp', {«'port'?»prot => 1, name => «must be String»2})
  «$name of the template is required»epp('demo/typed.epp', {port => 1})
  epp('demo/loose.epp', {name => 1})
  epp('demo/open.epp', $more)
}
";
    finds(
        &project(),
        &[
            ("plans/steps.yaml", steps),
            ("templates/site.conf", site),
            ("templates/row.j2", "{{ item }} {{ loop.index }} {{ port }}"),
            (
                "templates/unused.j2",
                "{{ a | «'join'?»jion }}\n{% include '«there is no template»demo/gone.j2' %}",
            ),
            ("templates/broken.j2", "fine\n«invalid Jinja»{% if %}"),
            ("plans/code.pp", code),
            (
                "templates/typed.epp",
                "<%- | Integer $port, String $name | -%>\n<%= «'$name'?»$nmae %>",
            ),
            (
                "templates/loose.epp",
                "<%= $name %><%= «no variable $age»$age %><% if $name { ‹no function»odd() } %>",
            ),
            (
                "templates/open.epp",
                "<%= $anything %><% if $anything { epp('demo/open.epp', $anything) } %>",
            ),
            ("modules/kit/manifests/init.pp", "class kit {}"),
            (
                "modules/kit/templates/class.epp",
                "<%- | $a | -%><%= $kit::port %><%= ruby_function() %>",
            ),
        ],
    );
}

#[test]
fn an_error_that_several_plans_reach_is_one_finding() {
    let caller = "plan demo::a($x) { if $x { run_plan('demo::shared') } }";
    let shared =
        "syntax: jinja\nsteps: [{task: «no task named»demo::gone, targets: box}, {plan: demo::b}]";
    let other = "syntax: jinja\nsteps: [{plan: demo::shared}]";
    finds(
        &project(),
        &[("plans/a.pp", caller), ("plans/b.yaml", other), ("plans/shared.yaml", shared)],
    );
}

#[test]
fn one_slip_in_a_steps_keys_is_one_finding() {
    let plan = "
syntax: jinja
steps:
- {task: demo::order, targets: box, «'parameters'?»params: {count: 1}}
- {template: demo/a.j2, targets: box, «'destination'?»dest: /a}
- {«'command'?»cmd: x, targets: box}
- {command: x, targets: box, «the keys are»dest: /a}
- «'command' is empty»command:
  targets: box
";
    finds(&project(), &[("plans/it.yaml", plan), ("templates/a.j2", "")]);
}
