//! `plan test`: what its stubs answer, what makes a test fail, and that nothing real is touched.

mod isolation;
mod mistakes;
mod reports;
mod shipped;
mod stubs;
mod verdicts;

use serde_json::Value;

use crate::support::Project;

/// A project whose group `web` has `web1` and `web2`. Their `ssh` is a program that only fails.
fn project() -> Project {
    let project = Project::named();
    project.write(
        "inventory.yaml",
        "config: {ssh: {native-ssh: true, ssh-command: 'false'}}\n\
         groups: [{name: web, targets: [web1, web2]}, {name: spare, targets: []}]",
    );
    project
}

/// Runs tests that are all to pass, and of which there are this many.
#[track_caller]
fn assert_pass(project: &Project, count: usize, tests: &str) {
    let outcome = project.write("tests/it.yaml", tests).run("plan test").ok();
    assert!(outcome.stdout.ends_with(&format!(": {count} passed\n")), "{outcome:#?}");
}

/// Runs one test for each row, whose keys follow the `common` ones. Asserts that each ends with
/// `status`, and that its first error has the row's words in its message or its hint.
#[track_caller]
fn assert_each(project: &Project, status: &str, common: &str, rows: &[(&str, &str)]) -> Vec<Value> {
    let tests = rows
        .iter()
        .enumerate()
        .map(|(index, (keys, _))| format!("- {{<<: {{name: row {index}, {common}}}, {keys}}}\n"));
    let report =
        project.write("tests/it.yaml", String::from_iter(tests)).json("plan test").failed();
    let results = report.document()["tests"].as_array().unwrap().clone();
    assert_eq!(results.len(), rows.len(), "{report:#?}");
    let wrong = rows.iter().zip(&results).filter(|((_, words), result)| {
        let error = &result["errors"][0];
        let said = [&error["msg"], &error["details"]["hint"]].map(|it| it.as_str().unwrap_or("-"));
        result["status"] != status || !said.join("; ").contains(words)
    });
    let wrong =
        Vec::from_iter(wrong.map(|((keys, _), result)| format!("{keys}\n{}", result["errors"])));
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n"));
    results
}
