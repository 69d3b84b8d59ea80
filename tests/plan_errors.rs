//! An error in a plan is found before its first step runs, wherever that is possible.

use crate::support::Project;

/// The step under test is on line 7.
const START: &str = "
parameters:
  version: {type: 'Optional[String]'}
  pin: {type: 'Sensitive[String]', default: hunter2}
steps:
- {name: first, command: touch ran, targets: box}
";

fn project() -> Project {
    let project = Project::local();
    project.task(
        "order",
        r#"{"parameters": {"count": {"type": "Integer"}, "item": {"type": "Optional[String]"}}}"#,
        "",
    );
    project
}

#[test]
fn an_error_in_a_later_step_stops_the_first() {
    let project = project();
    project.write("templates/a.j2", "");
    project.plan("inner", "parameters: {n: {type: Integer}}\nsteps: []");
    for (step, cause, hint) in [
        ("{comand: x, targets: box}", "unknown key 'comand'", "'command'?"),
        ("{command: x, target: box}", "unknown key 'target'", "'targets'?"),
        ("{command: x}", "needs 'targets'", "add `targets"),
        ("{command: x, task: y, targets: box}", "one action", "new step"),
        ("{name: x}", "no action", "add one of"),
        ("{command: [a, b], targets: box}", "must be text", "quotes"),
        ("{command: x, targets: box, noop: true}", "unknown key 'noop'", "the keys are"),
        ("{command: x, targets: box, env_vars: {a-b: c}}", "'a-b'", "letters"),
        ("{name: first, eval: 1}", "already names", "another name"),
        ("{name: Do it, eval: 1}", "cannot name a step", "`description`"),
        ("message: {{ version }}", "invalid YAML", "needs quotes"),
        ("message: '{{ version '", "invalid Jinja", "{% raw %}"),
        ("message: '{{ verison }}'", "'verison' is not defined", "'version'?"),
        ("{name: later, eval: '{{ later }}'}", "'later' is not defined", "earlier steps"),
        ("message: '{{ first | lenght }}'", "no filter named 'lenght'", "'length'?"),
        ("message: '{{ first is not defind }}'", "no test named 'defind'", "'defined'?"),
        ("{message: x, when: version == '1'}", "one expression", "one pair of braces"),
        ("{message: x, when: }", "one expression", "one pair of braces"),
        ("{task: demo::ordr, targets: box, when: false}", "no task named", "'demo::order'?"),
        ("{task: demo::order, targets: '{{ first }}'}", "'count' is required", "task show"),
        (
            "{task: demo::order, targets: box, parameters: {cuont: '{{ first }}'}}",
            "no parameter 'cuont'",
            "'count'?",
        ),
        (
            "{task: demo::order, targets: box, parameters: {count: 1, item: 1.2}}",
            "not the Float 1.2",
            "in quotes",
        ),
        (
            "{task: demo::order, targets: box, parameters: {count: 1, item: 1.10}}",
            "is the number 1.1",
            "'1.10'",
        ),
        (
            "{task: demo::order, targets: box, parameters: {count: '{{ pin }}'}}",
            "must be Integer",
            "task show",
        ),
        (
            "{task: demo::order, targets: box, parameters: {count: 1}, noop: true}",
            "no dry run",
            "supports_noop",
        ),
        ("{command: 'rm -r /srv/{{ version }}', targets: box}", "is null", "`when`"),
        ("{command: \"rm -r {{ '/srv/' ~ version }}\", targets: box}", "is null", "`when`"),
        ("{command: 'rm -r /srv/{{ version | lower }}', targets: box}", "is null", "`when`"),
        (
            "{command: \"rm -r {{ ['/srv', version] | join('/') }}\", targets: box}",
            "is null",
            "`when`",
        ),
        ("{eval: \"{{ [{'a': 1}] | rejectattr('b') }}\"}", "not every item has 'b'", "'defined'"),
        (
            "{eval: \"{{ [{'a': 1}] | map(attribute='a.b') | join }}\"}",
            "not every item has 'a.b'",
            "spelling",
        ),
        ("{message: x, when: \"{{ 'false' }}\"}", "any text counts as true", "Boolean"),
        ("{eval: \"{{ {'a': 1}.b | join }}\"}", "undefined value", "spelling"),
        ("{command: x, targets: $targets}", "`$` is plain text", "{{ targets }}"),
        (
            "{task: demo::order, targets: box, parameters: {count: 0644}}",
            "is the number 420",
            "'0644'",
        ),
        ("{command: 'login {{ pin }}', targets: box}", "sensitive value", "env_vars"),
        (
            "{command: \"{{ ('login ' ~ pin) | upper }}\", targets: box}",
            "sensitive value",
            "env_vars",
        ),
        ("{command: '{{ pin }}', targets: box}", "list of processes", "env_vars"),
        (
            "{template: demo/a.j2, destination: /a, validate: nginx -t, targets: box}",
            "must contain %s",
            "-c %s",
        ),
        ("{command: x, targets: 'cache*'}", "no target matches", "inventory show"),
        ("{command: x, targets: 'jail://x'}", "jail", "leave the target out"),
        ("{download: x, destination: ../up, targets: box}", "cannot download to", "relative path"),
        ("{download: x, destination: ., targets: box}", "cannot download to", "relative path"),
        (
            "{plan: demo::inner, parameters: {n: 1}, targets: '{{ first }}'}",
            "takes no targets",
            "TargetSpec",
        ),
        (&format!("eval: '{{{{ 1{} }}}}'", "+1".repeat(50_000)), "more than 1000 parts", "YAML"),
        ("{plan: demo::iner}", "no plan named", "'demo::inner'?"),
        ("{plan: demo::inner, parameters: {n: x}}", "must be Integer", "plan show"),
    ] {
        project.plan("it", &format!("{START}- {step}"));
        let outcome = project.run("plan run demo::it").failed().complains(&[
            "plans/it.yaml:7:",
            cause,
            "hint: ",
            hint,
        ]);
        assert!(outcome.never_shows("hunter2").stdout.is_empty() && !project.has("ran"), "{step}");
    }
}

#[test]
fn an_error_in_a_called_plan_stops_the_caller() {
    let project = project();
    project.plan("it", &format!("{START}- plan: demo::inner"));
    project.plan("inner", "steps:\n- {task: demo::ordr, targets: box}");
    project.run("plan run demo::it").failed().complains(&["plans/inner.yaml:3:", "no task named"]);
    project.plan(
        "inner",
        "parameters: {pin: {type: Sensitive, default: x}}\nsteps: []\nreturn: 'me:{{ pin }}'",
    );
    project
        .run("plan run demo::it")
        .failed()
        .complains(&["plans/inner.yaml:4:", "sensitive value"]);
    project.write("plans/inner.yaml", "steps: [{comand: x, targets: box}]");
    project
        .run("plan run demo::it")
        .failed()
        .complains(&["plans/inner.yaml:1:", "unknown key 'comand'"]);
    project.write("plans/inner.pp", "# A plan.\nplan demo::inner($key = 1) { include ntp }");
    project.run("plan run demo::it").failed().complains(&["plans/inner.pp:2:", "in an apply block"]);
    assert!(!project.has("ran"));
}

#[test]
fn a_missing_script_is_found_before_connecting() {
    let project = project();
    project.plan(
        "it",
        "steps:\n- {command: x, targets: down}\n- {script: demo/scripts/gone.sh, targets: down}",
    );
    project
        .run("plan run demo::it")
        .failed()
        .complains(&["plans/it.yaml:4:", "no file"])
        .never_shows("connect");
}

#[test]
fn an_error_at_the_top_or_in_the_arguments_is_shown_in_its_place() {
    let project = project();
    for (text, arguments, place, cause) in [
        ("step: []", "", ":2:1", "'steps'?"),
        ("parameters: {a: {type: Strng}}\nsteps: []", "", ":2:24", "'String'?"),
        ("parameters: {a: String}\nsteps: []", "", ":2:17", "{type: String}"),
        ("parameters: {a: {type: String, default: 1}}\nsteps: []", "", ":2:41", "in quotes"),
        ("parameters: {a: {type: Integer}}\nsteps: []", "a=x", ":2:24", "must be Integer"),
        ("parameters: {targets: {type: TargetSpec}}\nsteps: []", "", ":2:30", "--targets"),
    ] {
        project.plan("it", text);
        project
            .run(&format!("plan run demo::it {arguments}"))
            .failed()
            .complains(&[&format!("plans/it.yaml{place}"), cause]);
    }
    project.run("plan run demo::it targets=box -t box").failed().complains(&["its targets twice"]);
    project
        .plan("none", "steps: []")
        .run("plan run demo::none -t box")
        .failed()
        .complains(&["would not limit"]);
    project
        .write("plans/other.yml", "")
        .run("plan run demo::other")
        .failed()
        .complains(&["to end in .yaml"]);
}

#[test]
fn what_depends_on_a_result_fails_when_it_is_reached() {
    let project = project();
    project.plan("it", &format!("{START}- message: '{{{{ first.first.stdot }}}}'"));
    let outcome = project.run("plan run demo::it").failed();
    outcome
        .prints(&["1 successful"])
        .complains(&["plans/it.yaml:7:", "undefined value in `first.first.stdot`"]);
    assert!(project.has("ran"));
}

#[test]
fn a_plans_own_refusal_comes_before_what_it_guards_against() {
    let project = project();
    let steps = "- {fail: give a version, when: '{{ not version }}'}\n- {command: 'echo {{ version }}', targets: box}";
    project
        .plan("it", &format!("{START}{steps}"))
        .run("plan run demo::it")
        .failed()
        .complains(&["error: give a version"]);
}

#[test]
fn runaway_plans_meet_a_limit() {
    let project = project();
    project.plan("it", "steps: [{plan: demo::it, catch_errors: true}]");
    project.run("plan run demo::it").failed().complains(&["more than 32 deep"]);
    project.plan("it", "steps: [{eval: '{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}'}]");
    project.run("plan run demo::it").failed().complains(&["too much work"]);
}
