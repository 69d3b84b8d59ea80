//! The built-in modules `canary` and `aggregate`.

use serde_json::json;

use super::{plan, value_of};
use crate::support::Project;
use crate::support::fleet::{fleet, kind, remove, take_log, take_sorted_log};

const CANARY: &str = r#"plan run canary task=demo::mark 'params={"step": "a"}' -t web"#;
const ALL: [&str; 6] = ["web1 a", "web2 a", "web3 a", "web4 a", "web5 a", "web6 a"];

fn fail_everywhere(project: &Project) {
    for number in 1..=ALL.len() {
        project.write(&format!("fail-web{number}-a"), "");
    }
}

fn marker_of(entry: &str) -> String {
    format!("fail-{}", entry.replace(' ', "-"))
}

#[test]
fn a_failed_canary_spares_the_others_and_a_resume_keeps_to_it() {
    let project = fleet(6);
    fail_everywhere(&project);
    let outcome = project.json(CANARY).failed();
    let canary = take_log(&project);
    assert!(ALL.contains(&canary.as_str()), "{canary}");
    let error = outcome.document();
    assert_eq!([&error["kind"], &error["details"]["action"]], ["bolt/run-failure", "run_task"]);
    for entry in ALL.into_iter().filter(|entry| *entry != canary) {
        assert!(outcome.error(&entry[..4]).starts_with("canary/skipped-target"));
    }

    // Without its canary, the run does not go on to everything else at once.
    let excluding = format!("plan resume --exclude {}", &canary[..4]);
    project.run(&excluding).failed().complains(&["Every canary is excluded"]);
    assert_eq!(take_log(&project), "");
}

#[test]
fn each_target_succeeds_once_however_often_the_run_is_resumed() {
    let project = fleet(6);
    fail_everywhere(&project);
    project.run(&format!("{CANARY} canary_size=2")).failed();
    let canaries = take_sorted_log(&project);
    let (first, second) = canaries.split_once(", ").unwrap();

    remove(&project, &marker_of(first));
    project
        .run("plan resume")
        .failed()
        .complains(&["1 of 2 canaries failed"])
        .never_shows("unfinished");
    assert_eq!(take_sorted_log(&project), canaries);

    remove(&project, &marker_of(second));
    project.run("plan resume").failed().complains(&["4 of the 4 other targets failed"]);
    assert_eq!(
        take_sorted_log(&project),
        Vec::from_iter(ALL.into_iter().filter(|it| *it != first)).join(", ")
    );

    let others = Vec::from_iter(ALL.into_iter().filter(|entry| !canaries.contains(entry)));
    others.iter().for_each(|entry| remove(&project, &marker_of(entry)));
    assert_eq!(project.json("plan resume").ok().document().as_array().unwrap().len(), 6);
    assert_eq!(take_sorted_log(&project), others.join(", "));
}

#[test]
fn the_canary_is_one_of_the_targets_that_the_flags_leave() {
    let project = fleet(6);
    fail_everywhere(&project);
    plan(
        &project,
        "it",
        "",
        "run_plan('canary', 'web', task => 'demo::mark', params => {step => a})",
    );
    project.run("plan run demo::it --limit web2,web5").failed();
    assert!(["web2 a", "web5 a"].contains(&take_log(&project).as_str()));
}

#[test]
fn exactly_one_action_is_needed_and_a_dry_run_sends_none() {
    let project = fleet(2);
    assert_eq!(kind(&project.json("plan run canary -t web").failed()), "canary/invalid-params");
    let both = project.json("plan run aggregate::count -t web command=a task=b").failed();
    assert_eq!(kind(&both), "aggregate/invalid-params");
    for name in ["canary", "aggregate::count"] {
        let outcome = project.run(&format!("plan run {name} 'command=echo a >>log' -t web --noop"));
        outcome.ok().prints(&["web1", "web2", "not tried"]);
    }
    assert_eq!(take_log(&project), "");
}

#[test]
fn values_are_counted_and_listed_by_field() {
    let project = fleet(3);
    let script = r#"case $0 in */web2/*) v=2.5 ;; *) v='[1, "a", null]' ;; esac; echo "{\"v\": $v, \"n\": null}""#;
    project.task("version", "{}", script).write("scripts/say.sh", "echo $1; exit 3");
    assert_eq!(
        project.json("plan run aggregate::targets task=demo::version -t web").ok().document(),
        json!({"v": {r#"[1, "a", nil]"#: ["web1", "web3"], "2.5": ["web2"]}, "n": {"": ["web1", "web2", "web3"]}})
    );
    let line = "plan run aggregate::count script=demo/scripts/say.sh -t web";
    assert_eq!(kind(&project.json(line).failed()), "bolt/run-failure");
    let params = r#"'params={"arguments": ["hi"], "_catch_errors": true}'"#;
    let counts = project.json(&format!("{line} {params}")).ok().document();
    assert_eq!([&counts["stdout"], &counts["exit_code"]], [&json!({"hi\n": 3}), &json!({"3": 3})]);
}

#[test]
fn the_functions_serve_any_plan_and_a_projects_own_module_wins() {
    let project = fleet(2);
    let body = "
$all = canary::merge(canary::skip(['web1']), ResultSet([Result(get_target('web2'), {a => 1})]))
[$few, $rest] = canary::random_split(range(1, 40), 3)
$letters = shuffle('abcdefghijklmnopqrstuvwxyz')
return [
  $all.error_set.names, aggregate::nodes($all.ok_set), aggregate::count(ResultSet([])),
  $few.length, sort($few + $rest) == range(1, 40), $rest == sort($rest), canary::random_split([1], 5),
  $letters.length, $letters == sort($letters), shuffle(range(1, 40)) == shuffle(range(1, 40)),
]";
    assert_eq!(
        value_of(&project, body),
        json!([["web1"], {"a": {"1": ["web2"]}}, {}, 3, true, true, [[1], []], 26, false, false])
    );
    project.write("modules/canary/plans/init.pp", "plan canary() { return canary::skip() }");
    project.write("modules/canary/functions/skip.pp", "function canary::skip() { 'own' }");
    assert_eq!(project.json("plan run canary").ok().document(), "own");
}
