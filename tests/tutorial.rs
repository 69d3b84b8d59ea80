//! docs/guides/tutorial.md, typed into one shell; and the hints for errors that a newcomer makes.

use crate::examples::page::{Block, Page};
use crate::support::Project;

const PAGE: &str = "docs/guides/tutorial.md";
const MARK: &str = "@@ ended with ";

/// Whether the test below runs this block.
pub fn runs(block: &Block) -> bool {
    block.place.starts_with(PAGE)
}

#[test]
fn every_block_prints_what_the_page_shows() {
    let mut steps = Vec::new();
    for block in &Page::read(PAGE).blocks {
        match block.language.as_str() {
            "console" => steps.extend(block.commands()),
            "sh" => steps.push((block.text.clone(), String::new())),
            other => panic!("{}: a block of {other} cannot be pasted", block.place),
        }
    }
    let typed = steps.iter().map(|(code, _)| format!("{code}\necho \"{MARK}$?\"\n"));
    let script = format!("exec 2>&1\nvolley() {{ \"$0\" \"$@\"; }}\n{}", String::from_iter(typed));
    let project = Project::empty().wrapped_in(&["sh", "-c", &script]);
    let printed = project.run("").ok().stdout;

    let varying = fancy_regex::Regex::new(r"[\d.]+ sec|\d{8}-\d{6}-\d{3}").unwrap();
    let steady = |text: &str| varying.replace_all(text.trim_end(), "N").into_owned();
    let mut rest = printed.as_str();
    for (code, shown) in &steps {
        let (output, after) = rest.split_once(MARK).unwrap();
        let status;
        (status, rest) = after.split_once('\n').unwrap();
        assert!(steady(output) == steady(shown), "for `{code}` the page should show:\n{output}");
        assert_eq!(status, if shown.contains("error: ") { "1" } else { "0" }, "{code}");
    }
    assert_eq!(project.read("shop/web2/version"), "2.0\n");
    assert_eq!((project.list(""), project.list("../home")), (vec!["shop".into()], vec![]));
}

#[test]
fn first_errors_get_a_hint_that_fixes_them() {
    let project = Project::local();
    project.write("plans/it.yaml", "steps: [{command: 'true', targets: '{{ targets }}'}]");
    project.run("plan run demo::it").failed().complains(&["`syntax: jinja`"]);
    project.run("plan run plans/it.yaml").failed().complains(&["the plan's name, not its file's"]);
    project
        .write("inventory.yaml", "config: {user: ops}\ntargets: [{name: a, host: b}]")
        .run("check")
        .failed()
        .prints(&["`config: {ssh: {user: ...}}`", "`config: {ssh: {host: ...}}`"]);
}

#[test]
fn a_resume_says_what_it_made_up_and_when_it_had_nothing_to_do() {
    const REPLAYED: &str = "none was run again";
    let project = Project::local();
    project.plan(
        "it",
        "steps:
         - targets: box
           rollout: {steps: [{command: test -e well}], rollback: [{command: test -e undoable}]}",
    );
    project.run("plan run demo::it").failed().complains(&["tries that rollback again first"]);
    project.run("history show").ok().prints(&["Its rollback failed"]);
    let afresh = "rollback: command 'test -e undoable'\n    That finished its earlier rollback";
    project.write("undoable", "").run("plan resume").failed().prints(&[afresh]);
    project.run("history show").ok().prints(&["It has been rolled back."]);
    project.write("well", "").run("plan resume").ok().never_shows(REPLAYED);
    project.run("plan resume").ok().prints(&[REPLAYED]);
}
