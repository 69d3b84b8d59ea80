//! `project init`, `task new` and `plan new`, whose results run as they are.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{Outcome, Project, REPOSITORY, Sshd, assert_has};

/// Runs what it says to try next, and gives all that this printed.
fn follow(project: &Project, outcome: &Outcome) -> String {
    let next = outcome.stdout.split_once("Try next\n").unwrap().1.lines();
    let outcomes = next.map(|line| project.run(line.strip_prefix("  volley ").unwrap()).ok());
    let printed = outcomes.map(|outcome| {
        assert_eq!(outcome.stderr, "");
        if outcome.stdout.contains("Try next") { follow(project, &outcome) } else { outcome.stdout }
    });
    printed.collect()
}

#[test]
fn every_suggestion_of_the_first_minute_works() {
    let project = Project::empty();
    project.write("My-Shop/notes", "");
    let project = project.cd("My-Shop");
    let printed = follow(&project, &project.run("project init").ok());
    assert_has(printed, &["Hello, you, from ", "Hello from my_shop::deploy", "Whom to greet"]);
    project.run("module install").ok().prints(&["lists no modules"]);

    let inventory = project.read("My-Shop/inventory.yaml");
    let lines = inventory.lines().skip(2).map(|line| line.replacen('#', "", 1) + "\n");
    project.write("My-Shop/inventory.yaml", String::from_iter(lines));
    let shown = project.run("inventory show -t web").ok().prints(&["2 targets"]);
    assert_eq!(shown.stderr, "");
}

#[test]
fn the_manuals_commands_run() {
    let page = fs::read_to_string(format!("{REPOSITORY}/docs/reference/projects.md")).unwrap();
    let block = page.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let project = Project::empty();
    let printed =
        block.lines().map(|it| project.run(it.strip_prefix("volley ").unwrap()).ok().stdout);
    assert_has(String::from_iter(printed), &["Hello, you", "Hello from shop::deploy"]);
}

#[test]
fn plans_of_every_kind_run_from_any_folder() {
    let project = Project::named();
    project
        .write("scripts/it's {{ $odd.sh", "echo from the script")
        .write("loose.sh", "echo from the script");
    let made = project.json("plan new demo::web::up --pp").ok().document();
    let path = project.absolute("plans/web/up.pp");
    let files = [&path, &project.absolute("tests/web-up.yaml")];
    assert_eq!(made, json!({"name": "demo::web::up", "path": path, "files": files}));
    project.run("plan new demo").ok().prints(&["plans/init.yaml"]);
    assert!(project.read("plans/init.yaml").starts_with("syntax: jinja\n"));
    let odd = r#""scripts/it's {{ $odd.sh""#;
    for arguments in [
        format!("a --script {odd}"),
        format!("b --pp --script {odd}"),
        "c --script loose.sh".into(),
    ] {
        project.run(&format!("plan new {arguments}")).ok();
    }
    assert_has(project.read("plans/b.pp"), &["'demo/scripts/it"]);

    let project = project.cd("plans");
    for name in ["demo", "demo::web::up"] {
        let outcome = project.json(&format!("plan run {name}")).ok();
        assert_eq!(outcome.value("localhost")["exit_code"], 0);
    }
    for name in ["a", "b", "c"] {
        let outcome = project.json(&format!("plan run demo::{name} -t localhost")).ok();
        assert_eq!(outcome.value("localhost")["stdout"], "from the script\n");
    }
}

#[test]
#[ignore = "needs sshd and PowerShell; use tests/run"]
fn a_task_with_an_implementation_runs_in_both_dialects() {
    let sshd = Sshd::start("");
    let project = sshd.powershell_project();
    project.run("task new greet --powershell").ok();
    project.write("tasks/greet.sh", project.read("tasks/greet.sh") + "echo in sh\n");
    let outcome = project.json("task run demo::greet name=you -t box,localhost").ok();
    for (target, is_sh) in [("box", false), ("localhost", true)] {
        let printed = outcome.value(target)["_output"].as_str().unwrap().to_owned();
        assert!(printed.starts_with("Hello, you, from ") && printed.contains("in sh") == is_sh);
    }
}

#[test]
fn nothing_is_overwritten() {
    let project = Project::empty();
    let mine = ["inventory.yaml", ".gitignore", "Puppetfile", "plans/a/b.pp", "tasks/old.py"];
    for file in mine {
        project.write(file, "# mine");
    }
    let kind = |line: &str| project.json(line).failed().document()["kind"].clone();
    assert_eq!(kind("plan new a"), "bolt/unnamed-project-error");
    assert_eq!(kind("project init --modules no_owner"), "bolt/existing-puppetfile-error");
    let made = project.json("project init no").ok().document();
    assert_eq!(made["files"], json!([project.absolute("bolt-project.yaml")]));
    assert_eq!(kind("project init other"), "bolt/existing-project-error");
    assert_eq!(kind("plan new no::a::b"), "bolt/existing-plan-error");
    assert_eq!(kind("task new no::old"), "volley/existing-task-error");
    assert!(mine.iter().all(|file| project.read(file) == "# mine"));
    assert_eq!([project.list("plans/a"), project.list("tasks")], [["b.pp"], ["old.py"]]);
    project.run("plan new b").ok().prints(&["no::b"]);
}

#[test]
fn a_bad_name_or_place_is_refused_with_a_way_out() {
    let project = Project::named();
    for (line, said) in [
        ("plan new Deploy", "write demo::NAME"),
        ("plan new demo::../up", "write demo::NAME"),
        ("plan new other::up", "did you mean 'demo::up'?"),
        ("plan new up --script none.sh", "there is no file 'none.sh'"),
        ("task new demo::a::b", "no subfolders"),
        ("project init --project 1st", "'1st' is not a project name"),
        ("project init my-shop --project new", "'my-shop' is not a project name"),
        ("project init --project volley", "would hide the built-in module"),
    ] {
        project.run(line).failed().complains(&[said, "hint: "]);
        assert_eq!(project.list(""), ["bolt-project.yaml"]);
    }
    fs::set_permissions(project.path("../tmp"), fs::Permissions::from_mode(0o777)).unwrap();
    project.run("project init --project ../tmp").failed().complains(&["writable by everyone"]);
    project.run("project init --project new/shop").ok().prints(&["cd '", "shop::greet"]);
    let printed = follow(&project, &project.run("task new greet --project new/shop").ok());
    assert_has(printed, &["Hello, you"]);
}

#[test]
fn a_new_project_hides_nothing() {
    let project = Project::empty();
    project.write("inventory.yml", "targets: [a]").write("modules/kit/tasks/old.sh", "");
    project.run("project init kit").failed().complains(&["would hide the module in modules/kit"]);
    project.run("project init shop").ok();
    project.run("inventory show").ok().complains(&["inventory.yml is not read"]);

    project.write("Boltdir/inventory.yaml", "targets: [a]");
    project.run("task new greet").failed().complains(&["in Boltdir/bolt-project.yaml"]);
}
