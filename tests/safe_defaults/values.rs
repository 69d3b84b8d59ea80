//! Values reach a target as they were meant, and data is never taken for an unknown value.

use serde_json::json;

use crate::support::{Outcome, Project};

const REDACTED: &str = "Sensitive [value redacted]";

/// `demo::put` adds its `v` to the file `got`, and `demo::ratio` does so for a number.
fn project() -> Project {
    let project = Project::local();
    let script = r#"echo "$PT_v" >>got"#;
    project.task("put", "{}", script);
    project.task("ratio", r#"{"parameters": {"v": {"type": "Float"}}}"#, script);
    project
}

/// Writes `demo::it` in the Puppet language.
fn write_puppet(project: &Project, parameters: &str, code: &str) {
    project.write("plans/it.pp", format!("plan demo::it({parameters}) {{\n{code}\n}}\n"));
}

/// Runs a plan in the Puppet language whose first action makes the file `began`.
fn run_puppet(parameters: &str, code: &str, arguments: &str) -> (Project, Outcome) {
    let project = project();
    write_puppet(&project, parameters, &format!("run_command('touch began', 'box')\n{code}"));
    let outcome = project.run(&format!("plan run demo::it {arguments}"));
    (project, outcome)
}

/// The same for a YAML plan. `head` is what comes before its steps.
fn run_yaml(head: &str, steps: &str, arguments: &str) -> (Project, Outcome) {
    let project = project();
    let text = format!("{head}\nsteps:\n- {{command: touch began, targets: box}}\n{steps}\n");
    project.write("plans/it.yaml", text).write("templates/v.j2", "{{ v }}");
    let outcome = project.run(&format!("plan run demo::it {arguments}"));
    (project, outcome)
}

#[track_caller]
fn assert_refused_at_once((project, outcome): (Project, Outcome), cause: &str) {
    assert!(!project.has("began"), "{}{outcome:#?}", project.list("plans").concat());
    outcome.failed().complains(&[cause]);
}

#[track_caller]
fn assert_nothing_got((project, outcome): (Project, Outcome), cause: &str) {
    assert!(!project.has("got"), "{outcome:#?}");
    outcome.failed().complains(&[cause]);
}

#[track_caller]
fn assert_got((project, outcome): (Project, Outcome), text: &str) {
    outcome.ok();
    assert_eq!(project.read("got"), text);
}

#[test]
fn data_that_looks_like_a_dry_runs_result_is_only_data() {
    let code = "if $p['other'] == undef { run_command('echo ran >>got', 'box') }";
    let step = "- {command: echo ran >>got, targets: box, when: CONDITION}";
    for data in [r#"{"noop":true,"changed":false}"#, r#"{"noop":true,"undetermined":true}"#] {
        let argument = format!("'p={data}'");
        assert_got(run_puppet("Hash $p", code, &argument), "ran\n");
        let head = "parameters: {p: {type: Hash}}";
        let bolts = step.replace("CONDITION", "$p.get('other') == undef");
        assert_got(run_yaml(head, &bolts, &argument), "ran\n");
        let jinja = step.replace("CONDITION", "'{{ p.other is undefined }}'");
        assert_got(run_yaml(&format!("syntax: jinja\n{head}"), &jinja, &argument), "ran\n");
    }
}

#[test]
fn an_error_kind_from_a_plan_or_a_task_does_not_steer_the_run() {
    for kind in ["volley/undetermined", "volley/cancelled", "volley/not-resumable"] {
        let project = project();
        let error = json!({"_error": {"kind": kind, "msg": "made up"}});
        project.task("lie", "{}", &format!("echo '{error}'"));
        let code = format!(
            "$own = catch_errors() || {{ fail_plan('made up', '{kind}') }}
             $results = run_task('demo::lie', 'box', _catch_errors => true)
             run_task('demo::put', 'box', v => $own.kind)
             fail_plan($results.first.error)
             run_task('demo::put', 'box', v => 'after')"
        );
        write_puppet(&project, "", &code);
        project.run("plan run demo::it").failed().complains(&["made up"]);
        assert_eq!(project.read("got"), format!("{kind}\n"));
    }
}

#[test]
fn a_step_that_depends_on_an_undetermined_one_is_undetermined_in_both_yaml_syntaxes() {
    let steps = "
- {name: a, command: echo 1, targets: box}
- name: b
  task: demo::put
  targets: box
  parameters:
    v: FIRST
- {description: the last, command: 'true', targets: box, when: SECOND}";
    for (head, first, second) in [
        ("", "$a.first['stdout']", "$b.changed"),
        ("syntax: jinja", "'{{ a.first.stdout }}'", "'{{ b.changed }}'"),
    ] {
        let steps = steps.replace("FIRST", first).replace("SECOND", second);
        let (_, outcome) = run_yaml(head, &steps, "--noop");
        outcome.ok().prints(&["the last: it needs `changed`"]).never_shows("Not run");
    }
}

#[test]
fn an_upload_counts_as_a_change_for_later_steps() {
    let upload = "upload: inventory.yaml, destination: copy";
    let then = "command: echo ran >>got";
    let steps = |condition: &str| {
        format!(
            "- {{name: up, {upload}, targets: box}}\n- {{{then}, targets: box, when: {condition}}}"
        )
    };
    let rollout = |condition: &str| {
        format!(
            "- targets: box\n  rollout:\n    steps:\n    - {{name: up, {upload}}}\n    - command: echo ran >>got\n      when: {condition}"
        )
    };
    assert_got(run_yaml("", &steps("$up.changed"), ""), "ran\n");
    assert_got(run_yaml("", &rollout("$up['changed']"), ""), "ran\n");
    assert_got(run_yaml("syntax: jinja", &steps("'{{ up.changed }}'"), ""), "ran\n");
    assert_got(run_yaml("syntax: jinja", &rollout("'{{ up.changed }}'"), ""), "ran\n");
    let (_, dry_run) = run_yaml("", &steps("$up.changed"), "--noop");
    dry_run
        .ok()
        .prints(&["\n  upload inventory.yaml on box", "needs `changed`"])
        .never_shows("Not run");
}

#[test]
fn a_background_block_whose_failure_the_plan_never_saw_fails_the_plan() {
    let cause = "failed, and nothing waited for it";
    for code in [
        "background() || { run_command('false', 'box') }",
        "background() || { fail_plan('no') }",
        "background() || { background() || { fail_plan('no') } } wait()",
        "parallelize([1]) |$n| { background() || { fail_plan('no') } }",
        "$late = background() || { ctrl::sleep(0.3) fail_plan('no') }
         wait($late, 0.01, _catch_errors => true)",
        "background() || { fail_plan('no') } fail_plan('the plan itself')",
    ] {
        run_puppet("", code, "").1.failed().complains(&[cause]).never_shows("no later step");
    }
    let steps = "- eval: |\n    background() || { fail_plan('no') }";
    run_yaml("", steps, "").1.failed().complains(&[cause]);
    let seen = "wait(background() || { fail_plan('no') }, _catch_errors => true)";
    run_puppet("", seen, "").1.ok();
}

#[test]
fn the_filter_bool_reads_ansibles_words_and_refuses_others() {
    let project = project();
    project
        .plan("it", "parameters: {all: {}}\nsteps: []\nreturn: \"{{ all | map('bool') | list }}\"");
    let read = |all: serde_json::Value| project.json(&format!("plan run demo::it 'all={all}'"));
    let truths = read(json!(["true", "Yes", "ON", "1", "true\n", 1, true])).ok().document();
    assert_eq!(truths, json!(vec![true; 7]));
    let falsehoods = read(json!(["false", "No", "off", "0", 0, false, null])).ok().document();
    assert_eq!(falsehoods, json!(vec![false; 7]));
    for other in [json!("flase"), json!(""), json!(2), json!([])] {
        read(json!([other])).failed().prints(&["neither true nor false"]);
    }
}

#[test]
fn text_is_not_taken_for_a_boolean_or_a_number_that_it_is_not() {
    let head = "syntax: jinja\nparameters: {v: {type: String}}";
    let step = |when: &str| format!("- {{command: touch got, targets: box, when: \"{when}\"}}");
    let (project, outcome) = run_yaml(head, &step("{{ v | bool }}"), "v=false");
    outcome.ok();
    assert!(!project.has("got"));
    for (when, v, cause) in [
        ("{{ v }}", "no", "any text counts as true"),
        ("{{ v and true }}", "False", "any text counts as true"),
        ("{{ not v }}", "0", "any text counts as true"),
        ("{{ true if false or v else false }}", "off", "any text counts as true"),
        ("{{ [{'on': v}] | selectattr('on') | list }}", "false", "any text counts as true"),
        ("{{ v > 90 }}", "5", "no order between"),
        ("{{ v | int == 0 }}", "junk", "invalid"),
        ("{{ v | int == 0 }}", "nan", "not a number"),
        ("{{ none | int == 0 }}", "x", "not a number"),
    ] {
        assert_refused_at_once(run_yaml(head, &step(when), &format!("v={v}")), cause);
    }
    let block = "- {command: '{% if v %}touch got{% endif %} #', targets: box}";
    assert_refused_at_once(run_yaml(head, block, "v=false"), "any text counts as true");
    let value = "- {task: demo::put, targets: box, parameters: {v: \"{{ v or 'yes' }} {{ v == 'no' and 'a' < v }}\"}}";
    assert_got(run_yaml(head, value, "v=no"), "no true\n");

    let bolts = "- {command: touch got, targets: box, when: $v}";
    let outcome = run_yaml("parameters: {v: {type: String}}", bolts, "v=false");
    assert_refused_at_once(outcome, "any text counts as true");
    let code = "run_command('touch got; false', 'box', _catch_errors => $v)";
    assert_nothing_got(run_puppet("String $v", code, "v=false"), "any text counts as true");
}

#[test]
fn a_number_that_yaml_misreads_is_refused_where_it_could_reach_a_target() {
    let put = |v: &str| format!("- {{task: demo::put, targets: box, parameters: {{v: {v}}}}}");
    let cause = "without quotes is the number";
    for v in ["1.10", "0755", "010", "1:30", "[{a: 1.10}]"] {
        assert_refused_at_once(run_yaml("", &put(v), ""), cause);
    }
    let default = "parameters: {v: {default: 1.10}}";
    for (head, steps) in [
        ("syntax: jinja", put("1.10")),
        ("", format!("- {{name: v, eval: 1.10}}\n- {{name: w, eval: \"a${{v}}\"}}\n{}", put("$w"))),
        ("", "- {plan: facts, parameters: {targets: 1.10}}".into()),
        ("", "- targets: box\n  rollout: {steps: [{command: 'true'}], rollback: [{task: demo::put, parameters: {v: 1.10}}]}".into()),
        (default, put("$v")),
        (default, "- {template: demo/v.j2, destination: /nowhere/got, targets: box}".into()),
        (default, "- eval: |\n    run_command(\"echo ${v} >got\", 'box')".into()),
    ] {
        assert_refused_at_once(run_yaml(head, &steps, ""), cause);
    }
    assert_got(run_yaml(default, &put("$v"), "v=2.5"), "2.5\n");
    assert_got(run_yaml("", &[put("'1.10'"), put("1e3")].join("\n"), ""), "1.10\n1e3\n");
    let ratio = "- {task: demo::ratio, targets: box, parameters: {v: 0.50}}";
    assert_got(run_yaml("", ratio, ""), "0.5\n");
    let (_, shown) = run_yaml("return: $v", "- {name: v, eval: 1.10}", "");
    shown.ok().prints(&["1.1"]).complains(&["[ID: misread_number]"]);
}

#[test]
fn a_default_does_not_hide_a_file_of_data_that_is_broken() {
    let project = project();
    write_puppet(&project, "", "run_task('demo::put', 'box', loadyaml('own.yaml', {v => usual}))");
    project.run("plan run demo::it").ok();
    project.write("own.yaml", "v: [").run("plan run demo::it").failed().complains(&["own.yaml"]);
    assert_eq!(project.read("got"), "usual\n");
}

#[test]
fn a_version_on_the_command_line_reaches_an_untyped_task_as_it_was_typed() {
    let project = project();
    project.run("task run demo::put v=1.10 -t box").ok();
    project.run("task run demo::ratio v=1.10 -t box").ok();
    assert_eq!(project.read("got"), "1.10\n1.1\n");
}

#[test]
fn a_misread_number_is_refused_in_a_plan_whose_name_is_worked_out_and_in_hiera() {
    let project = project();
    let inner = "steps: [{task: demo::put, targets: box, parameters: {v: 1.10}}]";
    project.write("plans/inner.yaml", inner).write("hiera.yaml", "version: 5");
    project.write("data/common.yaml", "app: {v: 1.10, name: shop}\nratio: 0.50");
    for code in [
        "run_plan(['demo', 'inner'].join('::'))",
        "run_task('demo::put', 'box', lookup('app'))",
        "run_task('demo::put', 'box', loadyaml('data/common.yaml')['app'])",
    ] {
        write_puppet(&project, "", code);
        project.run("plan run demo::it").failed().complains(&["1.10 without quotes"]);
        assert!(!project.has("got"));
    }
    write_puppet(&project, "", "return [lookup('app.name'), lookup('ratio', Float)]");
    assert_eq!(project.json("plan run demo::it").ok().document(), json!(["shop", 0.5]));
}

#[test]
fn a_variable_in_braces_is_refused_where_nothing_would_evaluate_it() {
    let cause = "the braces around 'v' are plain text";
    let head = "parameters: {v: {default: a}}";
    for steps in [
        "- {command: 'echo {{ v }} >got', targets: box}",
        "- {command: 'echo {% if v %}a{% endif %} >got', targets: box}",
        "- {name: w, eval: '{{ v }}'}\n- {task: demo::put, targets: box, parameters: {v: $w}}",
        "- {command: touch got, targets: '{{ v }}'}",
    ] {
        assert_refused_at_once(run_yaml(head, steps, ""), cause);
    }
    assert_refused_at_once(run_puppet("$v = 1", "run_command('echo {{ v }}', 'box')", ""), cause);
    let defaults = "parameters: {v: {default: a}, w: {default: '{{ v }}'}}";
    let steps = "- {task: demo::put, targets: box, parameters: {v: $w}}";
    assert_refused_at_once(run_yaml(defaults, steps, ""), cause);
    let steps = steps.replace("$w", "'{{ w }}'");
    assert_refused_at_once(run_yaml(&format!("syntax: jinja\n{defaults}"), &steps, ""), cause);

    let meant = "- task: demo::put\n  targets: box\n  parameters:\n    v: |\n      '{{ v }}'";
    assert_got(run_yaml(head, meant, ""), "{{ v }}\n");
}

#[test]
fn a_plans_variable_is_not_left_to_a_shell_that_lacks_it() {
    let cause = "is left to the target's shell";
    let step = "- command: echo /srv/${v} >got\n  targets: box";
    for syntax in ["", "syntax: jinja\n"] {
        let head = format!("{syntax}parameters: {{v: {{default: a}}}}");
        assert_refused_at_once(run_yaml(&head, step, ""), cause);
        assert_got(run_yaml(&head, &format!("{step}\n  env_vars: {{v: b}}"), ""), "/srv/b\n");
    }
    let code = "run_command('echo /srv/$v >got', 'box')";
    assert_refused_at_once(run_puppet("$v = a", code, ""), cause);
    let code = "run_command('echo /srv/$v >got', 'box', _env_vars => {'v' => $v})";
    assert_got(run_puppet("$v = a", code, ""), "/srv/a\n");
}

#[test]
fn the_redacted_text_of_a_secret_reaches_no_target() {
    let parameter = "Sensitive[String] $pw";
    let argument = "pw=hunter2";
    for code in [
        r#"run_command("echo app:${pw} >got", 'box')"#,
        r#"$line = "app:${pw}" ['box'].each |$name| { run_task('demo::put', $name, v => [$line]) }"#,
        r#"run_command('true', 'box', _env_vars => {'A' => Sensitive("app:${pw}")})"#,
        r#"write_file(to_yaml({'password' => $pw}), 'got', 'box')"#,
        r#"$own = Sensitive('x') run_command("echo ${shell_escape($own)} >got", 'box')"#,
    ] {
        let code = code.replace(" ['box']", "\n['box']");
        assert_refused_at_once(run_puppet(parameter, &code, argument), REDACTED);
    }
    // That these hold a secret is known only as they run.
    for code in [
        r#"run_command("echo ${any} >got", 'box')"#,
        r#"run_command("echo ${any} >got".downcase, 'box')"#,
        r#"run_command("echo ${base64('encode', "app:${any}", 'strict')} >got", 'box')"#,
        r#"run_command("echo ${shell_escape($any)} >got", 'box')"#,
        r#"run_task('demo::put', 'box', v => {'deep' => [String($any)]})"#,
        r#"file::write('got', "app:${any}")"#,
        r#"write_file(inline_epp('<%= [$any] %>'), 'got', 'box')"#,
    ] {
        let code = format!("$any = [$pw][0]\n{code}");
        assert_nothing_got(run_puppet(parameter, &code, argument), REDACTED);
    }

    let head = "parameters: {pw: {type: 'Sensitive[String]'}}";
    for steps in [
        r#"- {command: "echo app:${pw} >got", targets: box}"#,
        "- {name: v, eval: \"app:${pw}\"}\n- {template: demo/v.j2, destination: /nowhere/got, targets: box}",
        "- {name: v, eval: $pw}\n- {task: demo::put, targets: box, parameters: {v: \"app:${v}\"}}",
    ] {
        assert_refused_at_once(run_yaml(head, steps, argument), REDACTED);
    }
    for text in ["{{ pw | upper }}", "{{ ('a:' ~ pw) | pprint }}", "{{ [pw] | pprint }}"] {
        let steps = format!("- {{command: \"echo {text} >got\", targets: box}}");
        let outcome = run_yaml(&format!("syntax: jinja\n{head}"), &steps, argument);
        assert_refused_at_once(outcome, "a sensitive value cannot be part of other text");
    }

    let code = r#"out::message("it is ${pw}") run_task('demo::put', 'box', v => Sensitive("app:${pw.unwrap}"))"#;
    assert_got(run_puppet(parameter, code, argument), "app:hunter2\n");
}

#[test]
fn a_report_of_results_may_have_their_redacted_field() {
    let project = project();
    project.task("token", "{}", r#"echo '{"_sensitive": "hunter2"}'"#);
    let code = "$results = run_task('demo::token', 'box')
        run_task('demo::put', 'box', v => [$results, $results.to_json])";
    write_puppet(&project, "", code);
    project.run("plan run demo::it").ok();
    assert_eq!(project.read("got").matches(REDACTED).count(), 2);
}

#[test]
fn a_range_with_a_dash_is_a_subtraction_as_in_bolt() {
    let project = project();
    write_puppet(&project, "Integer[7-8] $n = 8", "return $n");
    assert_eq!(project.json("plan run demo::it").ok().document(), json!(8));
    let outcome = project.json("plan run demo::it n=-1").ok().complains(&["written [7, 8]"]);
    assert_eq!(outcome.document(), json!(-1));
    project.run("plan run demo::it n=-2").failed();
}

#[test]
fn an_option_that_cannot_do_what_it_says_is_refused() {
    for (code, cause) in [
        ("run_command('touch got', 'box', _wait => false)", "'_wait' must be a Hash"),
        ("run_plan('facts', 'box', _run_ass => 'nobody')", "did you mean '_run_as'"),
        ("run_command('touch got', 'box', _user => 'nobody')", "has no option '_user'"),
        ("run_task('demo::put', 'box', _env_vars => {'A' => 1})", "has no option '_env_vars'"),
    ] {
        assert_refused_at_once(run_puppet("", code, ""), cause);
    }
    let code = "ctrl::do_until(limit => '2') || { run_command('touch got', 'box') }";
    assert_nothing_got(run_puppet("", code, ""), "'limit' must be a number");
    let steps = "- {task: demo::put, targets: box, parameters: {_runas: nobody}}";
    assert_refused_at_once(run_yaml("", steps, ""), "did you mean '_run_as'");
    let steps = steps.replace("_runas: nobody", "_timeout: 1");
    assert_refused_at_once(run_yaml("", &steps, ""), "has no effect");
    let project = project();
    let outcome = project.run("task run demo::put _run_as=nobody -t box");
    assert_nothing_got((project, outcome), "use --run-as");
}

#[test]
fn hiera_refuses_what_it_would_otherwise_pass_over() {
    let project = project();
    write_puppet(&project, "", "return lookup('demo::list')");
    project.write("data/common.yaml", "demo::list: [a]");
    let lookup = |levels: &str| {
        project.write("hiera.yaml", format!("version: 5\n{levels}")).json("plan run demo::it")
    };
    let hierarchy = |first: &str| format!("hierarchy: [{{{first}}}, {{path: common.yaml}}]");
    lookup(&hierarchy("mapped_paths: [roles, role, x.yaml]")).failed().prints(&["mapped_paths"]);
    lookup(&hierarchy("name: own")).failed().prints(&["names no file"]);
    for (options, cause) in [
        ("merge: {strategy: deep, knockout_prefix: '--'}", "knockout_prefix"),
        ("convert_to: Hash", "cannot convert"),
    ] {
        project.write("data/own.yaml", format!("lookup_options: {{'demo::list': {{{options}}}}}"));
        lookup(&hierarchy("path: own.yaml")).failed().prints(&[cause]);
    }
    let defaults = "hierarchy: [{path: none.yaml}]\ndefault_hierarchy: [{path: common.yaml}]";
    assert_eq!(lookup(defaults).ok().document(), json!(["a"]));
}
