//! Compares the language with Puppet itself, and parses the modules that Debian has for Puppet.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{Case, DATA, Files, cases, evaluate, expressions, on_a_large_stack};
use crate::model::{Json, Result, Source};
use crate::puppet::functions::{BUILT_INS, Declarations, Effect, Function, FunctionTable};
use crate::puppet::{Analysis, Definition, Definitions, Finding, SourceText, Value};

fn ask_puppet(mode: &str, codes: Vec<String>) -> Vec<Json> {
    ask_ruby("oracle.rb", &[mode], &codes.into())
}

/// Runs a script of tests/puppet on a file that holds `input`. Facter would ask the network about
/// this machine, so the script is given none.
pub fn ask_ruby(script: &str, arguments: &[&str], input: &Json) -> Vec<Json> {
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("input.json"), input.to_string()).unwrap();
    let output = Command::new("unshare")
        .args(["--net", "ruby", "-W0", &format!("{DATA}/{script}")])
        .args(arguments)
        .arg("input.json")
        .current_dir(home.path())
        .env_clear()
        .envs([("PATH", "/usr/bin:/bin"), ("LANG", "C.UTF-8")])
        .env("HOME", home.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Asserts that Volley agrees with Puppet on each case, except where the case says otherwise.
fn compare(cases: &[Case], puppet: &[Json], volley: impl Fn(&str) -> Result<String>) {
    assert_eq!(puppet.len(), cases.len());
    let mut wrong = String::new();
    for (Case { place, code, is_error, differs }, theirs) in cases.iter().zip(puppet) {
        let ours = volley(code);
        let complaint = match (theirs["value"].as_str() != ours.as_deref().ok(), differs, &ours) {
            (true, false, _) => "differs",
            (false, true, _) => "no longer differs",
            _ if theirs["error"].is_string() != *is_error => "has the wrong mark",
            (.., Err(error)) if error.hint.is_none() => "has no hint",
            (.., Err(error)) if error.place.is_none() && code != "break()" => "has no place",
            _ => continue,
        };
        let ours = ours
            .map_or_else(|error| format!("error: {}", error.msg), |it| Json::from(it).to_string());
        wrong += &format!("{place} {complaint}: {code}\n  Puppet: {theirs}\n  Volley: {ours}\n");
    }
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[test]
#[ignore = "needs Puppet, and root; use tests/run"]
fn expressions_give_what_puppet_gives() {
    on_a_large_stack(|| {
        let cases = expressions();
        let definitions = Definitions::new(Files);
        let puppet = ask_puppet("evaluate", cases.iter().map(|it| it.code.clone()).collect());
        compare(&cases, &puppet, |code| {
            let value = evaluate(&definitions, &format!("{code}\n"), Value::Undef)?;
            evaluate(&definitions, "demo::show($given)", value).map(|shown| shown.to_string())
        });
    });
}

#[test]
fn every_function_has_a_case() {
    let cases = String::from_iter(expressions().into_iter().map(|it| it.code + "\n"));
    let words = Vec::from_iter(cases.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let untried = BUILT_INS.names().into_iter().filter(|name| !words.contains(name));
    assert_eq!(Vec::from_iter(untried), ["filter_set"], "only Bolt's own may lack one");
}

#[test]
#[ignore = "needs Puppet, and root; use tests/run"]
fn a_plan_is_refused_before_it_runs_if_puppet_finds_it_invalid() {
    let cases = cases("refused");
    let plan = |code: &str| format!("plan demo($b) {{\n{code}\n}}\n");
    let puppet = ask_puppet("validate", cases.iter().map(|it| plan(&it.code)).collect());
    static HOST_FUNCTIONS: FunctionTable<()> = FunctionTable::new(&[&[
        Function::new("apply()", Effect::ActsOnTargets, ()),
        Function::new("f()", Effect::Pure, ()),
    ]]);
    let definitions = Definitions::new(Files);
    compare(&cases, &puppet, |code| {
        let mut first = None;
        let mut refuse = |finding: Finding, _| {
            if let Finding::Error(error) | Finding::Refusal(error) = finding {
                first.get_or_insert(error);
            }
        };
        for definition in SourceText::whole(&Source::new("case", plan(code))).program()?.definitions
        {
            let Definition::Plan { lambda, .. } = definition else { continue };
            Analysis::new(&definitions, &HOST_FUNCTIONS, Default::default(), &mut refuse)
                .lambda(&lambda);
        }
        first.map_or(Ok("valid".into()), Err)
    });
}

#[test]
#[ignore = "needs Puppet, and root; use tests/run"]
fn the_code_and_templates_of_real_modules_are_read() {
    let mut read = [0, 0];
    let mut wrong = String::new();
    for module in
        "apache apt concat firewall haproxy mysql ntp postgresql stdlib systemd".split(' ')
    {
        for entry in walkdir::WalkDir::new(Path::new("/usr/share/puppet/modules").join(module)) {
            let path = entry.unwrap().path().display().to_string();
            let Some(kind) = [".pp", ".epp"].iter().position(|it| path.ends_with(it)) else {
                continue;
            };
            let source = Source::new(&path, fs::read_to_string(&path).unwrap());
            let text = SourceText::whole(&source);
            if let Some(error) =
                if kind == 0 { text.program().err() } else { text.template().err() }
            {
                wrong += &format!("{:?}: {}\n", error.place, error.msg);
            }
            read[kind] += 1;
        }
    }
    assert!(wrong.is_empty(), "\n{wrong}");
    assert!(read[0] > 300 && read[1] > 10, "only {read:?} files were found");
}
