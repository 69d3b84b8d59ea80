//! Man pages in `man`, and the embedded manual. A unit test checks the examples in help.

use std::process::Command;

use crate::support::{Project, REPOSITORY, assert_has};

/// With `volley` on its path. Nothing may go to standard error.
pub fn run(project: &Project, program: &str, arguments: &[&str]) -> String {
    let built = std::path::Path::new(env!("CARGO_BIN_EXE_volley")).parent().unwrap().display();
    let path =
        format!("{built}:{}:{REPOSITORY}/target/tools/windows/bin", std::env::var("PATH").unwrap());
    let mut command = Command::new("timeout");
    command.args(["120", program]).args(arguments).current_dir(project.path("")).env_clear();
    command.env("HOME", project.path("../home")).env("PATH", path).env("LANG", "C.UTF-8");
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs man; use tests/run"]
fn man_finds_and_shows_the_pages() {
    let project = Project::empty();
    project.run("man --output man/man1").ok().prints(&["man pages"]);
    let page = run(&project, "man", &["--warnings", "-M", "man", "volley", "volley-task-run"]);
    assert_has(
        page,
        &[
            "VOLLEY(1)",
            "Volley Manual",
            "volley-completions(1)",
            "volley task run [OPTIONS] <TASK>",
            "--run-as",
            "EXAMPLES\n       volley task run package",
        ],
    );
    let all = "cat man/man1/* | groff -man -ww -z -Tutf8; volley man plan run | man -l -";
    assert_has(run(&project, "sh", &["-c", all]), &["VOLLEY-PLAN-RUN(1)", "volley-plan(1)"]);
}

#[test]
fn there_is_a_page_for_every_verb_in_help() {
    let project = Project::empty();
    project.run("man -o pages").ok();
    let help = project.run("--help").ok().stdout;
    let verbs = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    for verb in verbs.lines().filter_map(|line| line.split_whitespace().next()) {
        assert_eq!(project.has(&format!("pages/volley-{verb}.1")), verb != "help", "{verb}");
    }
    assert_eq!(
        project.run("man history show").ok().stdout,
        project.read("pages/volley-history-show.1")
    );
    assert!(!project.read("pages/volley-task-show.1").contains("sudo"));
}

#[test]
fn the_manual_is_in_the_binary_and_needs_no_project() {
    let project = Project::empty().env("BOLT_PROJECT", "absent");
    let list = project.run("manual").ok().prints(&["\n  plans ", "\n  connections "]);
    list.never_shows("resume-design");
    let page = std::fs::read_to_string(format!("{REPOSITORY}/docs/reference/events.md")).unwrap();
    for name in ["events", "../reference/events.md#steps"] {
        assert_eq!(project.run(&format!("manual {name}")).ok().stdout, page);
    }
    project.run("manual resluts").failed().complains(&["no page 'resluts'", "'results'?"]);
    project.run("manual xyzzy").failed().complains(&["`volley manual` lists the pages"]);
}

#[test]
fn a_wrong_request_gets_a_hint() {
    let project = Project::empty();
    project.run("man plan rnu").failed().complains(&["`volley plan` has no verb", "'run'?"]);
    project.run("completions tcsh").failed().complains(&["bash, zsh, fish, powershell"]);
    project.write("file", "").run("man -o file").failed().complains(&["cannot write", "hint"]);
}
