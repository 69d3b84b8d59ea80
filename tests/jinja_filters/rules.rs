//! Volley's own rules, where they are stricter than Ansible's.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{PARAMETERS, evaluate, render};
use crate::support::{Project, assert_has};

const REDACTED: &str = "Sensitive [value redacted]";

#[track_caller]
fn refuses(project: &Project, cases: &[(&str, &str)]) {
    for (code, reason) in cases {
        let outcome = evaluate(project, code).failed().never_shows("hunter");
        assert_has(format!("{code}: {}{}", outcome.stdout, outcome.stderr), &[reason]);
    }
}

#[test]
fn what_is_made_from_a_secret_is_a_secret() {
    let project = Project::local();
    let made = "[pw | b64encode, pw | hash, pw | regex_replace('t', 'x'), 'a' | regex_replace('a', pw), \
                pw | regex_search('h.'), [pw] | to_json, {'a': pw} | to_yaml, pw | basename, \
                pw.upper(), pw.split('-'), ':'.join(['me', pw]), login.get('pin'), login | dict2items, \
                {} | combine(login), [{'key': pw, 'value': 1}] | items2dict, true | ternary(pw, 1)]";
    assert_eq!(evaluate(&project, made).ok().document(), json!(vec![REDACTED; 16]));
    let beside = "[{'a': pw} | combine({'b': 1}), [[pw], 1] | flatten, pw is match('hunt'), \
                  {'l': login, 'b': 1} | combine({'l': {'c': 2}}, recursive=true)]";
    assert_eq!(
        evaluate(&project, beside).ok().document(),
        json!([{"a": REDACTED, "b": 1}, [REDACTED, 1], true, {"l": REDACTED, "b": 1}])
    );
    refuses(
        &project,
        &[
            ("('me:' ~ pw) | b64encode", "cannot be part of other text"),
            ("'Basic ' ~ pw | b64encode", "cannot be part of other text"),
            ("pw is version('1', '<')", "failed on a sensitive value"),
            ("login.items()", "a sensitive map cannot be listed"),
        ],
    );

    // A target gets the real thing.
    let step = r#"{command: 'echo $A >sent', env_vars: {A: "{{ ':'.join(['me', pw]) | b64encode }}"}, targets: box}"#;
    let step = step.replace("sent", &project.absolute("sent"));
    project.plan("send", &format!("{PARAMETERS}\nsteps: [{step}]"));
    project.run("plan run demo::send -v").ok().never_shows("bWU6aHVudGVyLXR3bw");
    assert_eq!(project.read("sent"), "bWU6aHVudGVyLXR3bw==\n");
    for (template, text) in [
        ("{{ pw | b64encode }}", "aHVudGVyLXR3bw=="),
        ("{% for name, value in login.items() %}{{ value }} {% endfor %}", "ann-other nine-nine "),
    ] {
        assert_eq!(render(&project, template), text);
        assert_eq!(
            project.path("rendered").metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
}

#[test]
fn an_unknown_value_can_be_moved_but_not_read() {
    let project = Project::local();
    project.write("inventory.yaml", "targets: [{name: box, vars: {v: 1.10, port: 80}}]");
    let moved = "(get_target('box').vars | combine({'a': 1}) | dict2items | items2dict).port";
    assert_eq!(evaluate(&project, moved).ok().document(), 80);
    for code in [
        "vars | to_json",
        "vars.get('v', 1)",
        "vars.values() | length",
        "(vars | combine({'a': 1})).v | default(1)",
        "vars | combine({'v': {}}, recursive=true)",
        "[vars] | difference([1])",
        "vars.v | ternary(1, 2)",
        "('v: 1.10' | from_yaml).v",
    ] {
        let code = code.replace("vars", "get_target('box').vars");
        let step = json!({"message": "reached", "when": format!("{{{{ ({code}) != 7 }}}}")});
        project.plan("it", &format!("steps: [{step}]"));
        project.run("plan run demo::it").failed().complains(&["a value that cannot be read"]);
    }
}

#[test]
fn what_ansible_would_silently_get_wrong_is_refused() {
    refuses(
        &Project::local(),
        &[
            ("'false' | ternary(1, 2)", "any text counts as true"),
            ("none | b64encode", "must be text, and is null"),
            ("'a' | regex_replace('a', none)", "must be text, and is null"),
            ("['a'] | regex_replace('a', 'b')", "use `map`"),
            ("'ab' | difference('a')", "must be a list, and is text"),
            ("'YQ==!' | b64decode", "not Base64"),
            ("'/w==' | b64decode", "not UTF-8 text"),
        ],
    );
}

#[test]
fn a_template_keeps_a_back_reference_with_one_backslash() {
    let project = Project::local();
    assert_eq!(render(&project, r"{{ 'ab b' | regex_replace('\b(a)', '\1\1') }}"), "aab b");
    let template = r"{% set twice = '\1\1' %}{{ 'a' | regex_replace('(a)', twice) }}";
    project.write("templates/it.j2", template);
    project.run("plan run demo::it").failed().complains(&["into a control character"]);
}

#[test]
fn work_and_size_are_limited() {
    refuses(
        &Project::local(),
        &[
            (r"('a' * 40) is match('(a|aa)+\1(?=b)')", "backtracks too much"),
            ("[[1]] | to_json(indent=999999999999)", "too large"),
            ("('a' * 99999).replace('a', 'b' * 99999)", "too large"),
        ],
    );
}

#[test]
fn targets_have_groups_and_compare_by_name() {
    let project = Project::local();
    project.plan(
        "it",
        r#"
steps: [{name: ran, command: 'true', targets: box}]
return: "{{ [ran.first.target.groups, get_targets('both') | difference(ran), ['box', 'a'] | intersect(ran.targets)] }}"
"#,
    );
    assert_eq!(
        project.json("plan run demo::it").ok().document(),
        json!([["both"], ["box2"], ["box"]])
    );
}

#[test]
fn check_finds_wrong_arguments_in_a_step_that_may_never_run() {
    let cases = [
        ("x | regex_replace('(', x)", "invalid regular expression"),
        (r"x | regex_replace('(a)', '\2')", "the pattern has no group 2"),
        (r"x | regex_replace('(a)', '\\1')", "taken as they are written"),
        ("x | select('match', '[[:digit:]]')", "no classes such as"),
        ("x | regex_search(x, ignorecas=true)", "did you mean 'ignorecase'?"),
        ("x | ternary(1)", "ternary needs 'false_val'"),
        ("x is version(1.10, '>')", "put it in quotes"),
        ("x is version('1', '=>')", "operator cannot be '=>'"),
        ("x | hash('sha-256')", "hashtype cannot be"),
        ("x | combine(x, list_merge='add')", "list_merge cannot be"),
        ("lookup('pipe', x)", "there is no lookup 'pipe'"),
        ("x | dict2item", "did you mean 'dict2items'?"),
    ];
    let steps =
        cases.map(|(code, _)| json!({"eval": format!("{{{{ {code} }}}}"), "when": "{{ x }}"}));
    let project = Project::local();
    project.plan("it", &format!("parameters: {{x: {{}}}}\nsteps: {}", json!(steps)));
    project.write("templates/it.j2", "{% if 0 %}\n{{ 'a' is search('a)') }}{% endif %}");
    let errors = project.json("check").failed().document()["errors"].take();
    assert_eq!(errors.as_array().unwrap().len(), cases.len() + 1, "{errors:#}");
    assert_has(errors.to_string(), &cases.map(|(_, reason)| reason));
}

#[test]
fn no_filter_takes_a_missing_value_for_an_empty_one() {
    let codes =
        ["e", "escape", "safe", "zip([1])", "chain([1])"].map(|it| format!("{{}}.gone | {it}"));
    refuses(&Project::local(), &codes.each_ref().map(|code| (code.as_str(), "gone")));
}
