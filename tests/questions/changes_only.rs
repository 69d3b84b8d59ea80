//! `--changes-only`.

use crate::support::Project;
use crate::support::fleet::fleet;

/// Returns a fleet of four whose task `demo::state` would change web2, warns of web3, and does not
/// say for web4. `demo::same` changes nothing anywhere.
fn with_drift() -> Project {
    let project = fleet(4);
    let script = r#"case $0 in
*/web2/*) echo '{"changed": true}' ;;
*/web3/*) echo '{"changed": false, "warnings": ["nearly full"]}' ;;
*/web4/*) echo '{}' ;;
*) echo '{"changed": false}' ;;
esac"#;
    let metadata = r#"{"supports_noop": true}"#;
    project.task("state", metadata, script).task("same", metadata, r#"echo '{"changed": false}'"#);
    project
}

#[test]
fn only_what_says_that_it_is_unchanged_is_left_out() {
    let project = with_drift();
    let line = "task run demo::state -t web,down --changes-only";
    project.run(line).failed().never_shows("Finished on web1").prints(&[
        "Finished on web2 (changed)",
        "nearly full",
        "Finished on web4:",
        "Failed on down:",
        "1 changed, 2 unchanged, 1 successful, 1 failed",
    ]);
    let document = project.json(line).failed().document();
    let items = document["items"].as_array().unwrap();
    assert!(items.len() == 4 && items.iter().all(|it| it["target"] != "web1"), "{document}");
    assert_eq!(document["target_count"], 5);
}

#[test]
fn a_drift_check_has_no_step_or_batch_without_news() {
    let project = with_drift();
    project.plan(
        "it",
        "targets: web1,web2\nsteps:\n\
         - task: demo::same\n\
         - rollout: {batch: 1, steps: [{task: demo::same}, {task: demo::state}]}",
    );
    let outcome = project.run("plan run demo::it --noop --detailed-exitcodes --changes-only -v");
    outcome.exits(2).never_shows("demo::same").never_shows("Batch 1").prints(&[
        "Starting: rollout on web1, web2\nBatch 2 of 2: web2\n  web2  would change\n",
        "Batch 2 of 2 ended",
        "Finished: rollout",
        "1 would change, 1 unchanged",
    ]);
}
