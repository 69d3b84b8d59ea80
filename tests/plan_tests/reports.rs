//! The formats of the output.

use serde_json::json;

use super::project;

#[test]
fn secrets_are_masked_in_every_format() {
    let project = project();
    project
        .task("login", r#"{"parameters": {"word": {"type": "String", "sensitive": true}}}"#, "")
        .write(
            "plans/it.pp",
            r#"plan demo::it(Sensitive[String] $word, Boolean $fails = false) {
                 $given = run_task('demo::login', web1, 'word' => $word).first.sensitive.unwrap
                 $typed = prompt('Word', 'sensitive' => true).unwrap
                 run_command("use ${word.unwrap} ${given} ${typed}", web1, '_env_vars' => {'A' => $word})
                 if $fails { fail_plan("bad ${word.unwrap}") }
                 return [$word, $given]
               }"#,
        )
        .write(
            "tests/it.yaml",
            "- &it
  name: wrong expectations
  plan: demo::it
  parameters: {word: hush-given}
  stubs:
    - &some [{task: demo::login, value: {_sensitive: hush-returned}}, {prompt: Word, value: hush-typed}]
    - {command: '*'}
  expect:
    calls: [{task: demo::login, parameters: {word: hush-expected}}]
    return: [hush-given, other]
- {<<: *it, name: no stub, stubs: *some}
- {<<: *it, name: a failure, parameters: {word: hush-given, fails: true}}
- {<<: *it, name: a mistake, parameters: {word: hush-given}, targets: wbe}",
        );
    for format in ["human", "json", "junit"] {
        let outcome = project.run(&format!("plan test --verbose --format {format}")).failed();
        outcome.prints(&["use Sensitive [value redacted] ", "bad Sensitive"]).never_shows("hush");
    }
}

#[test]
fn junit_is_valid_for_any_text_and_json_says_the_same() {
    let project = project();
    let odd = "<a b=\"c\">&amp; ]]> \u{1}\u{1b}[31m \u{fffe} é";
    let test = |name: &str, expect| {
        let stubs = json!([{"command": "*", "error": odd}]);
        json!({"name": name, "plan": "demo::it", "stubs": stubs, "expect": expect})
    };
    let tests = json!([
        test("passes", json!({"status": "failure"})),
        test(odd, json!({"status": "success"})),
        test("has a mistake", json!({odd: 1})),
    ]);
    project
        .write("bolt-project.yaml", "name: demo\nformat: json")
        .plan("it", "steps: [{command: a, targets: web1}]")
        .write("tests/<&>.yaml", tests.to_string().replace('\u{fffe}', "\\ufffe"));

    let outcome = project.run("plan test --format junit").failed().never_shows("\u{1b}");
    let outcome = outcome.complains(&["Ran 3 tests: 1 passed, 1 failed, 1 invalid"]);
    let document = roxmltree::Document::parse(&outcome.stdout).unwrap();
    let suite = document.root_element().first_element_child().unwrap();
    let attributes = ["name", "tests", "failures", "errors"].map(|it| suite.attribute(it).unwrap());
    assert_eq!(attributes, ["tests/<&>.yaml", "3", "1", "1"]);
    let cases = Vec::from_iter(suite.children().filter(|node| node.is_element()));
    let inside = cases.iter().map(|case| Some(case.first_element_child()?.tag_name().name()));
    assert_eq!(Vec::from_iter(inside), [None, Some("failure"), Some("error")]);
    assert!(cases[1].attribute("name").unwrap().starts_with("<a b=\"c\">&amp; ]]> "));
    let text = cases[1].first_element_child().unwrap().text().unwrap();
    assert!(text.contains("1. command a on web1 -> failure (line 1)"), "{text}");

    let report = project.run("plan test").failed().document();
    let counts = ["ok", "passed", "failed", "invalid"].map(|key| report[key].clone());
    assert_eq!(json!(counts), json!([false, 1, 1, 1]));
    assert_eq!(report["tests"][1]["name"], odd);
    assert_eq!(
        report["tests"][1]["calls"],
        json!([{"kind": "command", "name": "a", "targets": ["web1"], "outcome": "failure", "stub_line": 1}])
    );
}
