//! `--show`.

use serde_json::json;

use super::fleet_with_data;
use crate::support::Project;
use crate::support::fleet::take_log;

/// Returns a fleet whose task `demo::version` gives one version for web1 and web2, none for lb, and
/// the same again for db1, where it fails.
fn with_versions() -> Project {
    let project = fleet_with_data();
    let script = r#"case $0 in
*/lb/*) echo '{"other": 1}' ;;
*/db1/*) echo '{"app": {"version": "2.0"}}'; exit 1 ;;
*) echo '{"app": {"version": "2.0"}}' ;;
esac"#;
    project.task("version", "{}", script);
    project
}

#[test]
fn failures_and_missing_fields_have_lines_of_their_own() {
    let project = with_versions();
    let line = "task run demo::version -t web,lb,db1 --show app.version";
    project.run(line).failed().never_shows("Finished on").prints(&[
        "Failed on db1:",
        "app.version:\n  \
           2.0              web1, web2 (2 targets)\n  \
           (no such field)  lb\n  \
           (failed)         db1\n",
        "3 successful, 1 failed",
    ]);
    let document = project.json(line).failed().document();
    let step = &document["steps"][0];
    assert_eq!(step["values"], json!([{"value": "2.0", "targets": ["web1", "web2"]}]));
    assert_eq!((&step["missing"], &step["failed"][0]["target"]), (&json!(["lb"]), &json!("db1")));
}

#[test]
fn a_field_that_nothing_has_is_said_with_those_that_exist() {
    let project = with_versions();
    let outcome = project.json("task run demo::version -t web1 --show app.verison").ok();
    assert_eq!(outcome.document()["existing_fields"], json!(["app.version"]));
    outcome.complains(&["no result has the field app.verison; did you mean 'app.version'?"]);
    project
        .run("inventory show --show vars.rank")
        .failed()
        .complains(&["vars.db_password, vars.role"]);
    project
        .run("command run 'echo ran >>log' -t web1 --show output")
        .failed()
        .complains(&["stdout"]);
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_plan_ends_with_the_steps_that_have_the_field() {
    let project = with_versions();
    project.plan("it", "targets: web1\nsteps: [{command: 'true'}, {task: demo::version}]");
    let outcome = project.run("plan run demo::it --show app.version").ok();
    outcome
        .prints(&["app.version of task demo::version:\n  2.0  web1\n"])
        .never_shows("of command");
    project.run("plan run demo::it --show changed --noop").ok().prints(&["(not known)  web1"]);
}

#[test]
fn values_are_harmless_and_secrets_are_masked() {
    let project = fleet_with_data();
    project.write("out", "\x1b[2J hunter2x\nmore\n");
    let outcome = project.run("command run 'cat out' -t db1 --show stdout").ok();
    outcome.prints(&[r#""\u001b[2J Sensitive [value redacted]\nmore"  db1"#]);
    let outcome = project.run("inventory show --show vars.db_password").ok();
    outcome.prints(&["Sensitive [value redacted]  db1"]).never_shows("hunter2x");
    project.run("inventory show --show vars.role").ok().prints(&["web1, web2 (2 targets)"]);
}
