//! The tests that come with Volley: of the built-in plans, the examples, new plans and the manual.

use std::fs;
use std::path::Path;

use crate::examples::page::Page;
use crate::support::{Project, REPOSITORY};

#[test]
fn every_built_in_plan_has_tests_that_pass() {
    let project = Project::named();
    let folder = format!("{REPOSITORY}/tests/plan_tests/built_in");
    project.run(&format!("plan test '{folder}'")).ok();

    let files = fs::read_dir(folder).unwrap();
    let tests = String::from_iter(files.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()));
    let listed = project.json("plan show").ok().document();
    let plans = listed["plans"].as_array().unwrap();
    assert!(plans.len() > 10);
    for name in plans.iter().map(|plan| plan[0].as_str().unwrap()) {
        assert!(tests.contains(&format!("\n  plan: {name}\n")), "{name} has no test");
    }
}

#[test]
fn the_examples_pass_their_tests_without_any_key() {
    for example in ["shop", "three-tier"] {
        let project = Project::empty();
        project.copy_from(&Path::new(REPOSITORY).join("examples").join(example), str::to_owned);
        let before = project.list("");
        assert_eq!(project.run("plan test").ok().stderr, "");
        assert_eq!(project.list(""), before);
    }
}

#[test]
fn a_new_plan_comes_with_tests_that_pass_and_can_fail() {
    let project = Project::named();
    project.write("scripts/it.sh", "").write("tests/kept.yaml", "# mine");
    let script = "--script scripts/it.sh";
    for arguments in
        ["a", "demo::web::b --pp", &format!("c {script}"), &format!("d --pp {script}"), "kept"]
    {
        project.run(&format!("plan new {arguments}")).ok();
    }
    assert_eq!(project.read("tests/kept.yaml"), "# mine");
    project.run("plan test").ok().prints(&["tests/web-b.yaml", "8 passed"]);
    project.write("plans/a.yaml", project.read("plans/a.yaml").replace("-sr", "-a"));
    project.run("plan test").failed().prints(&["no stub fits command 'uname -a'", "1 failed"]);
}

#[test]
fn the_manuals_failure_reads_as_shown() {
    let page = Page::read("docs/reference/plan-tests.md");
    let project = Project::empty();
    project.copy_from(&Path::new(REPOSITORY).join("examples/shop"), str::to_owned);
    let first = |language| page.blocks.iter().find(|it| it.language == language).unwrap();
    let (command, shown) = &first("console").commands()[0];
    project.write("tests/release.yaml", &first("yaml").text);
    project.write(
        "plans/release.yaml",
        project.read("plans/release.yaml").replace("pkg.old_version }}\", a", "version }}\", a"),
    );
    let printed = project.run(command.strip_prefix("volley ").unwrap()).failed().stdout;
    assert_eq!(printed.trim_end(), shown);
}
