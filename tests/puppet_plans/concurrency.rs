//! Tests `parallelize`, `background` and `wait`.

use serde_json::json;

use super::{plan, value_of};
use crate::support::fleet::{fleet, kind, remove, take_sorted_log, wait_for_log};

#[test]
fn blocks_run_at_the_same_time_and_their_results_are_told_apart() {
    let project = fleet(3);
    plan(
        &project,
        "it",
        "",
        "return parallelize(get_targets('web')) |$t| { ['a', 'b'].each |$step| { run_task('demo::mark', $t, \"do ${step}\", step => $step) } return $t.name }",
    );
    let running = project.write("hold-web1-a", "").start("plan run demo::it");
    ["web1 a", "web2 b", "web3 b"].iter().for_each(|entry| wait_for_log(&project, entry));
    remove(&project, "hold-web1-a");
    let outcome = running.finish().ok().prints(&[
        "Starting: do a on web2",
        "[\n  \"web1\",\n  \"web2\",",
        "3 changed",
    ]);
    let lines = Vec::from_iter(outcome.stdout.lines());
    assert_eq!(
        lines
            .windows(2)
            .filter(|it| it[0].starts_with("Finished: do ") && it[1].ends_with("changed"))
            .count(),
        6
    );
}

#[test]
fn one_failed_block_lets_the_others_end_and_then_fails_the_plan() {
    let project = fleet(2);
    let code = "parallelize(['web1', 'web2']) |$t| { ['a', 'b'].each |$step| { run_task('demo::mark', $t, step => $step) } }";
    let outcome =
        plan(project.write("fail-web1-a", ""), "it", "", code).json("plan run demo::it").failed();
    assert_eq!(
        (kind(&outcome), &outcome.document()["details"]["failed_indices"]),
        ("bolt/parallel-failure".into(), &json!([0]))
    );
    assert_eq!(take_sorted_log(&project), "web1 a, web2 a, web2 b");
    assert_eq!(
        value_of(
            &project,
            &format!(
                "return catch_errors() || {{ {code} }}.details['results'][0].details['result_set'].names"
            )
        ),
        json!(["web1"])
    );
}

#[test]
fn a_plan_ends_only_after_its_background_blocks() {
    let project = fleet(1);
    plan(
        &project,
        "it",
        "",
        "
$slow = background('slow') || { ctrl::sleep(0.5) run_task('demo::mark', 'web1', step => 'late') }
return wait($slow, 0.01, '_catch_errors' => true)[0].kind",
    );
    let outcome = project.json("plan run demo::it").ok();
    assert_eq!(
        (outcome.document(), take_sorted_log(&project)),
        ("bolt/future-timeout-error".into(), "web1 late".into())
    );
    assert_eq!(
        value_of(&project, "[1, 2].each |$n| { background() || { $n * 2 } } return wait()"),
        json!([2, 4])
    );
}

#[test]
fn an_action_can_have_its_own_timeout_and_be_repeated() {
    let project = fleet(1);
    let code = "return [
  run_command('sleep 600', 'web1', '_timeout' => 0.2, '_catch_errors' => true).first.error.kind,
  run_command('echo >>tries; wc -l <tries | grep 3', 'web1', '_wait' => {'interval' => 0.1}).first['stdout'],
]";
    assert_eq!(value_of(&project, code), json!(["volley/timeout", "3\n"]));
}
