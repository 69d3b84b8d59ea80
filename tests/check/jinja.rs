//! What is found in Jinja, in a plan's strings and in template files.

use super::{finds, project};
use crate::support::REPOSITORY;

#[test]
fn an_error_in_a_block_of_text_is_placed_at_its_word() {
    let plan = r#"
syntax: jinja
parameters: {app_version: {}}
steps:
- message: |
    echo {{ app_version }}
    echo {{ app_version ~ «'app' is not»app }}
- message: >
    mysql --port 1
    --port {{ «'port' is not»port }}
- message: "one\n{{ «'n' is not»n }}"
"#;
    finds(&project(), &[("plans/it.yaml", plan)]);
}

#[test]
fn what_is_left_open_is_reported_where_it_starts() {
    let files = [
        ("templates/a.j2", "{# fine #}\nlen=$«starts a comment…{% raw %}»{#list[@]}\necho\n"),
        ("templates/b.j2", "{% if a %}\n{% «endfor %} before…line 3»for x in b %}\n{% endif %}"),
        ("templates/c.j2", "{% «not closed…endif»if a %}{% set b = 1 %}\nx\n"),
        ("templates/d.j2", "{% for a in b %}\n{% «no {% if %}…line 1 ends with»endif %}"),
        ("templates/e.j2", "{% if a %}\n«'endif'?»{% endfi %}"),
        ("templates/f.j2", "a\n«endraw»{% raw %}\nb\n"),
        ("plans/it.yaml", "syntax: jinja\nsteps: [{message: '{% «not closed»if true %}x'}]"),
    ];
    finds(&project(), &files);
}

const RENDERING: &str = "
syntax: jinja
parameters: {version: {default: '1'}}
steps:
- {name: first, command: touch ran, targets: box}
- {template: demo/it.j2, destination: /none/it, targets: box}
";

#[test]
fn one_error_in_a_template_hides_no_other() {
    let template =
        "{{ «'version'?»verison }}\n{{ 1 | «'upper'?»uper }}{% include '«no template»demo/no' %}";
    finds(&project(), &[("plans/it.yaml", RENDERING), ("templates/it.j2", template)]);
}

#[test]
fn a_run_reports_a_slip_in_a_template_once_and_blames_no_target() {
    let project = project();
    project.write("plans/it.yaml", RENDERING);
    for text in ["{{ verison }}", "{{ target }}{{ verison }}", "{% if 1 %}{{ verison }}{% endif %}"]
    {
        let outcome = project.write("templates/it.j2", text).run("plan run demo::it").failed();
        let outcome = outcome.complains(&["error: 'verison' is not defined", "'version'?"]);
        assert_eq!(outcome.stderr.matches("hint: ").count(), 1, "{}", outcome.stderr);
    }
}

#[test]
fn a_filter_or_a_test_that_is_named_in_a_string_must_exist() {
    let plan = r#"
syntax: jinja
parameters: {all: {}}
steps:
- eval: "{{ all | map(«'upper'?»'uper') | reject(«no test named 'nul'»'nul') }}"
- eval: "{{ all | selectattr('ok', «'equalto'?»'equlto', true) }}"
- eval: "{{ all | map('up' ~ 'per') | select('==', 1) | selectattr('ok') | map(attribute='a') }}"
- eval: «no filter named 'uper'…'upper'?»"{{ ['a'] | map('up' ~ 'er') }}"
"#;
    finds(&project(), &[("plans/it.yaml", plan)]);
}

#[test]
fn a_target_and_results_have_fixed_members_and_an_unknown_method_is_refused() {
    let plan = r#"
syntax: jinja
parameters: {version: {}}
steps:
- {name: r, command: x, targets: box}
- {command: x, targets: "{{ r.«'ok_set'?»okset }}"}
- message: "{{ r.ok_set.«`r.ok_set.first.stdout`»stdout }} {{ r.first.target.«'host'?»hots }}"
- message: "{{ r.first.stdout.«`| title`»title() }} {{ version.«`'%s' | format»format('.') }}"
- {template: demo/it.j2, destination: /it, targets: "{{ r }}"}
- targets: box
  rollout:
    steps: [{name: own, command: x}]
    rollback:
    - command: echo {{ target.«'name'?»nmae }} {{ own.stdout }} {{ target.«'vars'?»var.a | default(1) }}
      when: "{{ own.changed }}"
"#;
    let template = "
{% for key, value in version.«`.items()`»iteritems() %}{{ value.‹`| capitalize`»capitalize() }}{% endfor %}
{{ target.«`target.vars`»role }}{% if version %}{{ r.‹'names'?»nmaes }}{% endif %}
";
    finds(&project(), &[("plans/it.yaml", plan), ("templates/it.j2", template)]);
}

#[test]
fn members_and_methods_that_work_are_not_refused() {
    let project = project();
    let manual = std::fs::read_to_string(format!("{REPOSITORY}/docs/reference/plans.md")).unwrap();
    let all = |row: &str, owner: &str| -> String {
        let row = manual.lines().find_map(|line| line.strip_prefix(row)).unwrap();
        let members = row.split('`').skip(1).step_by(2).filter(|it| !it.starts_with('['));
        members.map(|it| format!("{{{{ {owner}.{} }}}}", it.replace("(name)", "('box')"))).collect()
    };
    let (of_results, of_target) = (all("| Results |", "r"), all("| Target |", "r.first.target"));
    let plan = format!(
        r#"
steps:
- {{name: r, command: 'true', targets: box}}
- {{name: target, eval: {{role: web}}}}
- message: "{of_results} {of_target} {{{{ target.role }}}} {{{{ r.size | default(1) }}}}"
- {{template: demo/it.j2, destination: '{}', targets: box}}
"#,
        project.absolute("it")
    );
    let template = "{% import 'demo/m.j2' as m %}{{ m.title() }}{{ m.keys() }}{{ {'f': m.title}.f() }}\
        {% if target.role is defined %}{{ target.role }}{% endif %}\
        {% for r in [{'a': 1}] %}{{ r.a }}{{ loop.cycle(2, 3) }}{% endfor %}";
    project.write(
        "templates/m.j2",
        "{% macro title() %}T{% endmacro %}{% macro keys() %}K{% endmacro %}",
    );
    project.write("templates/it.j2", template).plan("it", &plan).run("check --strict").ok();
    project.run("plan run demo::it").ok();
    assert_eq!(project.read("it"), "TKT12");
}

#[test]
fn a_parameter_that_is_declared_sensitive_cannot_be_written_into_text() {
    let plan = r#"
syntax: jinja
parameters: {pw: {type: 'Sensitive[String]'}}
steps:
- {name: r, command: «'pw' is a sensitive…env_vars»"echo {{ pw }}", targets: box}
- {command: «'pw' is a sensitive»"echo {{ pw | quote }} {{ r.first.stdout }}", targets: box}
- {command: «list of processes»"{{ pw }}", targets: box}
- {command: x, env_vars: {A: "{{ pw }}", B: «'pw' is»"me:{{ pw }}"}, targets: box}
- {command: ‹'pw' is»"echo {{ pw }}", targets: box, when: "{{ r.ok }}"}
- {command: "echo {{ pw | unwrap }} {% for pw in [1] %}{{ pw }}{% endfor %}", targets: box}
- message: "it is {{ pw }}"
"#;
    finds(&project(), &[("plans/it.yaml", plan)]);
}

#[test]
fn a_variable_in_braces_is_refused_in_bolts_syntax() {
    let plan = r#"
parameters: {version: {default: '1'}, json: {default: true}}
steps:
- {name: r, command: 'echo app-{{ «`syntax: jinja`»version }}', targets: box}
- message: app-{{ ‹`syntax: jinja`»version }}
- {task: demo::order, targets: box, parameters: {count: 1, item: "$version {{«'r'»r.first}}"}}
- {command: "echo '{{.State}} {{json .Config}} {{ other }}'", targets: box}
"#;
    let project = project();
    finds(&project, &[("plans/it.yaml", plan)]);
    project.run("plan run demo::it").failed().complains(&["[ID: stray_jinja]"]);
}

#[test]
fn namespace_is_said_to_be_missing() {
    let plan = "syntax: jinja\nsteps: [{message: '{% set all = «lacks it»namespace(n=0) %}'}]";
    finds(&project(), &[("plans/it.yaml", plan)]);
}
