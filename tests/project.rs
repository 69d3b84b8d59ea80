//! Finding the project, its configuration layers and its modules.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::Project;

const DEFAULTS: &str = "../home/.puppetlabs/etc/bolt/bolt-defaults.yaml";

#[test]
fn the_variable_or_the_flag_names_the_project_and_the_home_folder_comes_last() {
    let project = Project::empty();
    for (folder, name) in
        [("../home/.puppetlabs/bolt", "home"), ("flag", "flag"), ("variable", "variable")]
    {
        project.write(&format!("{folder}/inventory.yaml"), format!("targets: [{name}]"));
    }
    project.run("inventory show").ok().prints(&["  home\n"]);
    project.run("inventory show --project flag").ok().prints(&["  flag\n"]);
    project.run("inventory show --project none").failed().complains(&["no project folder"]);
    let project = project.env("BOLT_PROJECT", "variable");
    project.run("inventory show --project variable").ok().prints(&["  variable\n"]);
    project.run("inventory show --project flag").failed().complains(&["different projects"]);
}

#[test]
fn a_world_writable_project_needs_the_variable() {
    let project = Project::local();
    fs::set_permissions(project.path(""), fs::Permissions::from_mode(0o777)).unwrap();
    project.run("group show").failed().complains(&["writable by everyone", "chmod o-w"]);
    project.env("BOLT_PROJECT", ".").run("group show").ok();
}

#[test]
fn each_layer_beats_the_one_below() {
    let project = Project::named();
    project.write(DEFAULTS, "format: json\ninventory-config:\n  ssh: {user: defaults, port: 1, tmpdir: /defaults, run-as: defaults}");
    project.write("inventory.yaml", "config: {ssh: {user: group, port: 3}}\ntargets: ['uri@host']");
    let outcome = project.run("inventory show --detail --user flag --tmpdir /flag").ok();
    let ssh = &outcome.document()["targets"][0]["config"]["ssh"];
    assert_eq!(
        json!([ssh["run-as"], ssh["tmpdir"], ssh["port"], ssh["user"]]),
        json!(["defaults", "/flag", 3, "uri"])
    );
    project
        .run("inventory show --detail -t other --user flag")
        .complains(&["inventory.yaml:1:", "overrides --user"]);

    project
        .write("bolt-project.yaml", "format: human")
        .run("group show")
        .ok()
        .prints(&["1 group\n"]);
    assert_eq!(project.json("group show").document()["count"], 1);
}

#[test]
fn unknown_keys_warn_and_warnings_can_be_silenced() {
    let project = Project::named();
    project.write("bolt-project.yaml", "colour: true\nanalytics: false\n");
    let hints = ["bolt-project.yaml:1:1", "did you mean 'color'?", "[ID: unknown_option]"];
    project.run("group show").ok().complains(&hints).never_shows("analytics");
    assert_eq!(project.run("group show --log-level error").stderr, "");
    assert_eq!(
        project.write(DEFAULTS, "disable-warnings: [unknown_option]").run("group show").stderr,
        ""
    );
}

#[test]
fn a_wrong_setting_is_shown_in_its_place() {
    let project = Project::empty();
    project.write("bolt-project.yaml", "name: demo\nconcurrency: many\n");
    let expected = "\
error: 'concurrency' must be a number, but is text
 --> bolt-project.yaml:2:14
  |
2 | concurrency: many
  |              ^^^^
hint: write a whole number from 1 to 4294967295, without quotes
";
    assert_eq!(project.run("group show").failed().stderr, expected);
    let details = project.json("group show").failed().document()["details"].clone();
    assert_eq!(
        json!([details["file"], details["line"], details["column"]]),
        json!([project.absolute("bolt-project.yaml"), 2, 14])
    );
}

#[test]
fn the_first_module_on_the_path_wins() {
    let project = Project::named();
    for folder in ["site", "modules", ".modules"] {
        project.write(&format!("{folder}/kit/tasks/init.sh"), format!("echo from {folder}"));
    }
    let run = |flags: &str| project.run(&format!("task run kit -t localhost {flags}")).ok();
    run("").prints(&["from modules"]);
    run("-m none:site:modules").prints(&["from site"]);
    project.write("bolt-project.yaml", "modulepath: [none]");
    run("").prints(&["from .modules"]);
    project.run("task show -m .modules").failed().complains(&["may not list .modules"]);
}

#[test]
fn a_module_replaces_a_built_in_for_the_user_but_not_for_built_ins() {
    let project = Project::local();
    project.write("modules/facts/tasks/init.sh", "echo my own facts");
    project
        .write("modules/facts/tasks/init.json", r#"{"parameters": {"mine": {"type": "String"}}}"#);
    project.run("task run facts mine=x -t box").ok().prints(&["my own facts"]);
    // Had it called the module's task, it would have been refused for want of that parameter.
    project.run("plan run volley::checkup -t down").prints(&["Starting: task facts on down"]);

    project.write("modules/volley/tasks/lib/task.sh", "exit 9");
    project.run("task run preflight min_free_mb=0 -t box").ok();
}

#[test]
fn lists_follow_the_projects_globs() {
    let project = Project::named();
    project
        .task("one", r#"{"description": "The first"}"#, "")
        .plan("two", "description: The second\nsteps: []");
    project.plan("hidden", "private: true\nsteps: []").plan("broken", "steps: 1");
    project.write("plans/deep/old.pp", "# @summary In Puppet\nplan demo::deep::old() {}");
    project.write("bolt-project.yaml", "name: demo\ntasks: ['demo::*', facts]\nplans: ['demo::*']");
    let tasks = project.json("task show").ok().document()["tasks"].clone();
    assert_eq!(
        (&tasks[0], &tasks[1][0], tasks.get(2)),
        (&json!(["demo::one", "The first"]), &json!("facts"), None)
    );
    let plans = project.json("plan show").ok().complains(&["plans/broken.yaml:2:8"]).document();
    assert_eq!(
        plans["plans"],
        json!([["demo::deep::old", "In Puppet"], ["demo::two", "The second"]])
    );
}
