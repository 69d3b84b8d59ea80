//! `volley history`

mod report;

use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{fleet, latest_id, latest_journal, roll};
use crate::support::{Project, assert_has};

const HOSTILE: &str =
    r#"printf '</pre><script>alert(1)</script>"]]>&\033[2J\0\357\277\277\342\200\256' >&2; exit 1"#;

fn halted() -> Project {
    let project = fleet(5);
    roll(&project, "batch: [1, 2]");
    project.write("fail-web3-b", "").run("plan run demo::roll").failed();
    project
}

#[test]
fn list_and_show_tell_what_became_of_each_target() {
    let project = halted();
    let id = latest_id(&project);
    project.run("command run 'echo hello' -t web1").ok();
    project.run("history list").ok().prints(&[
        &format!("{id}  failed       plan demo::roll     2 changed, 2 skipped, 1 failed"),
        "succeeded    command echo hello",
    ]);
    assert_eq!(
        project.json("history list --last 1").document()["runs"][0]["counts"],
        json!({"successful": 1})
    );
    project.run("history show -v").ok().prints(&["web1: successful", "    hello"]);
    project.run(&format!("history show {id}")).ok().prints(&[
        "rollout up, batch 2 of 3: 2 targets, 1 failed",
        "web1, web2: changed",
        "web4, web5: skipped",
        "b went wrong",
        "rollback: task demo::mark",
        "the rollout halted",
    ]);
    let web3 = &project.json(&format!("history show {id}")).document()["targets"][2];
    assert_eq!(web3["actions"][0]["value"], json!({"changed": true, "by": "web3"}));
    assert_eq!(
        (&web3["status"], &web3["rollouts"][0]["rollback"]),
        (&json!("failed"), &json!("success"))
    );
    project.run("history show ../../bolt-project").failed().complains(&["there is no run"]);
    Project::named().run("history list").ok().prints(&["no recorded run"]);
}

#[test]
fn prune_keeps_the_latest_the_young_and_the_plan_to_resume() {
    let project = halted();
    let plan = latest_id(&project);
    for days in [40, 20, 0] {
        project.run("command run true -t web1").ok();
        let file = File::options().append(true).open(latest_journal(&project)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
    }
    let left = |flags: &str| {
        project.run(&format!("history prune {flags}")).ok();
        project.list(".volley/runs").len()
    };
    assert_eq!(
        ["", "--keep 0 --noop", "--older-than 30", "--keep 1", "--keep 0"].map(left),
        [4, 4, 3, 2, 1]
    );
    assert_eq!(latest_id(&project), plan);
}

#[test]
fn junit_has_a_case_for_each_target_and_one_for_a_failure_that_is_no_targets() {
    let project = halted();
    project.run("history report -o run.xml").ok();
    let text = project.read("run.xml");
    let document = roxmltree::Document::parse(&text).unwrap();
    let suite = document.root_element().first_element_child().unwrap();
    assert_eq!(
        ["tests", "failures", "errors", "skipped"].map(|it| suite.attribute(it).unwrap()),
        ["5", "1", "0", "2"]
    );
    let failure = suite.descendants().find(|it| it.has_tag_name("failure")).unwrap();
    assert_eq!(failure.parent().unwrap().attribute("name"), Some("web3"));
    assert_has(failure.text().unwrap(), &["b went wrong"]);

    project.plan("stop", "steps: [{fail: not today}]").run("plan run demo::stop").failed();
    project
        .run("history report --format junit")
        .ok()
        .prints(&[r#"errors="1""#, r#"message="not today""#]);
}

#[test]
fn a_targets_output_is_only_ever_text() {
    let project = fleet(1);
    project.task("hostile", "{}", HOSTILE);
    project.plan("hostile", r#"steps: [{targets: web, description: '<img src=x>"', rollout: {steps: [{task: demo::hostile, description: '<img src=y>"'}]}}]"#);
    for line in [
        "plan run demo::hostile",
        "history show",
        "history report",
        "history report --format junit",
    ] {
        let outcome =
            project.run(line).prints(&[r"\x1B[2J\x00"]).never_shows("\x1b").never_shows("\u{202e}");
        if line.contains("report") {
            outcome
                .never_shows("<script")
                .never_shows("<img")
                .prints(&["&lt;/pre&gt;&lt;script&gt;"]);
        }
    }
    roxmltree::Document::parse(&project.run("history report --format junit").stdout).unwrap();
}

#[test]
fn the_page_stands_alone() {
    let page = halted()
        .run("history report")
        .ok()
        .never_shows("src=")
        .never_shows("http:")
        .never_shows("https:");
    assert_eq!(page.stdout.matches("<tr data-status=").count(), 5);
    page.prints(&[
        "default-src 'none'",
        ">2 not started</label>",
        "batch 2 of 3",
        r##"href="#group-0">web3<"##,
        "b went wrong",
    ]);
}

#[test]
fn a_rollback_that_fails_between_its_actions_has_its_cause_kept() {
    let project = fleet(1);
    project.write("fail-web1-a", "").plan(
        "odd",
        r#"
steps:
  - targets: web
    rollout:
      steps: [{name: a, task: demo::mark, parameters: {step: a}}]
      rollback: [{fail: nothing to go back to}]"#,
    );
    project.run("plan run demo::odd").failed();
    project.run("history show").ok().prints(&["nothing to go back to", "Its rollback failed"]);
    let shown = project.json("history show").ok().document();
    assert_eq!(
        shown["targets"][0]["rollouts"][0]["rollback_error"]["msg"],
        "nothing to go back to"
    );
}
