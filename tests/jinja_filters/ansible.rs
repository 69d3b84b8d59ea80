//! Compares the expressions of cases.txt with Ansible's own reading of them.

use std::fs::File;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, REPOSITORY};

/// Texts that YAML must quote, escape or fold, and some that it need not.
fn awkward_texts() -> Value {
    let short = "plain|yes|No|y|~|null||1|1.10|1e3|1.0e+3|0644|08|1:30|1_0|0x1F|.inf|2024-01-02|<<|=|\
                 a: b|a:b|a:|a #b|a#b|#a|- a|-a|-|?a|:a|[a]|a,b|*a|@a|it's|'a'|\"a\"|\\| a|a |---|\
                 é|😀|a\tb|a\nb|a\n|\na|a\n\nb|a \nb|a\n b|\u{1b}[0m|http://a/b?c";
    let long = ["word ".repeat(30) + "end", "it's: so ".repeat(12), "tab\t  and ".repeat(12)];
    short.split('|').map(str::to_owned).chain(long).collect()
}

/// Returns the JSON that Ansible makes of each expression's value, or nothing if it refuses it.
fn ask_ansible(project: &Project, cases: &[(&str, bool)]) -> Vec<Option<Value>> {
    let texts = cases
        .iter()
        .map(|(code, is_file)| json!([format!("{{{{ [{code}] | to_json }}}}"), is_file]));
    project.write("question.json", Value::from_iter(texts).to_string());
    // This is the Python for which Debian's Ansible is installed.
    let mut command = Command::new("/usr/bin/python3");
    command
        .arg(format!("{REPOSITORY}/tests/jinja_filters/oracle.py"))
        .current_dir(project.path(""));
    command.env("HOME", project.path("../home")).env("STAGE", "test").env("LC_ALL", "C.UTF-8");
    let output =
        command.stdin(File::open(project.path("question.json")).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let answers: Vec<Option<String>> = serde_json::from_slice(&output.stdout).unwrap();
    let parse = |text: String| serde_json::from_str::<Value>(&text).unwrap()[0].take();
    answers.into_iter().map(|answer| answer.map(parse)).collect()
}

#[test]
#[ignore = "needs ansible-core; use tests/run"]
fn each_expression_has_the_value_that_ansible_gives_it() {
    let project = Project::local().env("STAGE", "test");
    project
        .write("lines.txt", "  one 1\r\ntwo 22\n")
        .write("texts.json", awkward_texts().to_string());
    let keys =
        Vec::from_iter(awkward_texts().as_array().unwrap().iter().map(|it| format!("{it}: 1")));
    project.write("keys.json", format!("{{{}}}", keys.join(",")));
    let lines =
        include_str!("cases.txt").lines().filter(|it| !it.is_empty() && !it.starts_with('#'));
    let lines = Vec::from_iter(lines);
    let cases = Vec::from_iter(lines.iter().map(|line| {
        (line.trim_start_matches("! ").trim_start_matches("file: "), line.starts_with("file: "))
    }));
    let answers = ask_ansible(&project, &cases);

    let mut faults = Vec::new();
    let mut expected = Vec::new();
    for ((line, (code, is_file)), answer) in lines.iter().zip(cases).zip(answers) {
        assert_eq!(answer.is_none(), line.starts_with('!'), "for {line}, Ansible gives {answer:?}");
        match answer {
            Some(value) if is_file => {
                let rendered = super::render(&project, &format!("{{{{ ({code}) | to_json }}}}"));
                assert_eq!(serde_json::from_str::<Value>(&rendered).unwrap(), value, "{line}");
            }
            Some(value) => expected.push((format!("{{{{ {code} }}}}"), value)),
            None => {
                let outcome = super::evaluate(&project, code);
                if outcome.status == 0 {
                    faults.push(format!("{line}\n  is not refused: {}", outcome.stdout));
                }
            }
        }
    }
    let texts = Value::from_iter(expected.iter().map(|(text, _)| text.as_str()));
    project.plan("all", &format!("steps: []\nreturn: {texts:#}").replace("\n]", "]"));
    let values = project.json("plan run demo::all").ok().document();
    for (index, (text, theirs)) in expected.iter().enumerate() {
        // As text, the order of a map's keys counts too.
        let [ours, theirs] = [&values[index], theirs].map(Value::to_string);
        if ours != theirs {
            faults.push(format!("{text}\n  Volley:  {ours}\n  Ansible: {theirs}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
