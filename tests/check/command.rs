//! What the verb takes and prints, and that it passes what is right.

use std::path::Path;

use serde_json::json;

use super::project;
use crate::support::{Project, REPOSITORY, block_in, example_in};

const BROKEN: &str = "steps: [{plan: demo::gone}]";

#[test]
fn the_manuals_example_prints_what_it_says() {
    let transcript = block_in("reference/check.md", "console");
    let (line, printed) = transcript.strip_prefix("$ volley ").unwrap().split_once('\n').unwrap();
    let project = Project::named();
    let outcome =
        project.write("plans/restart.yaml", example_in("reference/check.md")).run(line).failed();
    assert_eq!((outcome.stdout.as_str(), outcome.stderr.as_str()), (printed, ""));
}

#[test]
fn the_built_ins_and_the_examples_have_no_findings() {
    let project = Project::empty();
    project.copy_from(&Path::new(REPOSITORY).join("examples/shop"), str::to_owned);
    let folders =
        ["tasks", "plans"].iter().flat_map(|it| Path::new(REPOSITORY).join(it).read_dir().unwrap());
    let folders = folders.map(Result::unwrap).filter(|it| it.path().is_dir());
    let modules = Vec::from_iter(folders.map(|it| it.file_name().into_string().unwrap()));
    project
        .run(&format!("check --strict . {}", modules.join(" ")))
        .ok()
        .prints(&["no errors, no warnings"]);
    for inventory in Path::new(REPOSITORY).join("inventory").read_dir().unwrap() {
        project.run(&format!("check -i {}", inventory.unwrap().path().display())).ok();
    }
}

#[test]
fn of_bolts_recorded_plans_only_those_that_fail_have_errors() {
    let project = Project::empty();
    let fill =
        |text: &str| text.replace("@PORT@", "22").replace("@KEY@", "key").replace("@PROJECT@", ".");
    project.copy_from(&Path::new(REPOSITORY).join("tests/conformance/project"), fill);
    let document = project.json("check").failed().document();
    let files = document["errors"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["details"]["file"].as_str().unwrap());
    let files = Vec::from_iter(files.map(|it| it.rsplit('/').next().unwrap()));
    assert_eq!(
        files,
        [
            "module_function_wrong_type.pp",
            "reassignment.pp",
            "unknown_function.pp",
            "invalid_two_actions.yaml",
            "unknown_variable.yaml"
        ]
    );
}

#[test]
fn names_files_and_folders_choose_what_is_checked() {
    let project = project();
    project.plan("broken", BROKEN).write("modules/kit/plans/init.yaml", "steps: []");
    project.write(".modules/far/plans/init.yaml", BROKEN).write("staging.yaml", "targets: 1");
    for (words, checked, errors) in [
        ("", json!({"settings file": 1, "inventory file": 1, "task": 1, "plan": 3}), 1),
        ("demo::inner demo::order", json!({"plan": 1, "task": 1}), 0),
        (
            "tasks/order.sh tasks/order.json ./inventory.yaml",
            json!({"inventory file": 1, "task": 1}),
            0,
        ),
        ("plans", json!({"plan": 2}), 1),
        ("kit bolt-project.yaml", json!({"settings file": 1, "plan": 1}), 0),
        ("far", json!({"plan": 1}), 1),
        ("kit -i staging.yaml", json!({"plan": 1}), 1),
    ] {
        let document = project.json(&format!("check {words}")).exits(errors).document();
        let found = document["errors"].as_array().unwrap().len();
        assert_eq!(
            (&document["checked"], json!(found), &document["ok"]),
            (&checked, json!(errors), &json!(errors == 0)),
            "{words}"
        );
    }
    project.run("check demo::iner order plans/gone.yaml staging.yaml").failed().prints(&[
        "did you mean 'demo::inner'?",
        "did you mean 'demo::order'?",
        "there is no file 'plans/gone.yaml'",
        "volley check -i staging.yaml",
        "4 errors",
    ]);
    project.write("plans/odd.yml", "").run("check demo::odd").failed().prints(&["end in .yaml"]);
    Project::named().write("inventory.yml", "").run("check").ok().prints(&["rename it to inv"]);
    Project::empty().run("check").failed().complains(&["no project here", "volley project init"]);
}

#[test]
fn warnings_fail_only_a_strict_check_and_can_be_turned_off() {
    let project = project();
    project.write("bolt-project.yaml", "name: demo\ncolour: true");
    let outcome = project.run("check").ok().prints(&[
        "warning: unknown key 'colour'",
        "[ID: unknown_option]",
        "^^^^^^",
        "1 warning",
    ]);
    assert_eq!(outcome.stderr, "");
    assert_eq!(
        project.json("check --strict").failed().document()["warnings"][0]["id"],
        "unknown_option"
    );
    project
        .write("bolt-project.yaml", "name: demo\ncolour: true\ndisable-warnings: [unknown_option]");
    project.run("check --strict").ok().prints(&["no warnings"]);
}

#[test]
fn passwords_are_not_quoted_and_findings_are_bounded() {
    let project = project();
    let targets =
        String::from_iter((0..1200).map(|n| format!("- {{uri: 'me:hunter2@h{n}:x', odd: 1}}\n")));
    project.write(
        "inventory.yaml",
        format!("config: {{ssh: {{password: [hunter2]}}}}\ntargets:\n{targets}"),
    );
    project
        .run("check")
        .failed()
        .never_shows("hunter2")
        .prints(&["at least 500 errors, at least 500 warnings"]);
    project.json("check").failed().never_shows("hunter2");
}
