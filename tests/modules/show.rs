//! `module show`, and the hints about modules that are not installed.

use serde_json::json;

use super::server::{Server, list};
use crate::support::Project;

#[test]
fn modules_are_listed_by_folder_and_described() {
    let forge = Server::start();
    forge.publish("acme/web", "1.0.0", &["acme/facts 1.x"]).publish("acme/facts", "1.2.0", &[]);
    let project = forge.project("[acme/web]");
    project.run("module show").ok().prints(&["Not installed\n  web\n"]);
    project.run("module install").ok().complains(&["facts now hides the built-in"]);
    project.write("modules/own/metadata.json", "{");
    let all = project.json("module show").ok().complains(&["own/metadata.json:1:"]).document();
    assert_eq!(all[project.absolute("modules")], json!([{"name": "own", "version": null}]));
    assert_eq!(
        all[project.absolute(".modules")][1],
        json!({"name": "acme/web", "version": "1.0.0", "internal_module_group": "Project Dependencies"})
    );
    let narrowed = project.run("module show --filter facts").ok().never_shows("acme/web");
    narrowed.prints(&["  acme/facts  1.2.0\n", "Built in\n  facts  (hidden by one above)\n"]);

    let web = project.json("module show acme-web").ok().document();
    assert_eq!(
        json!([web["name"], web["metadata"]["version"], web["path"], web["tasks"], web["plans"]]),
        json!(["acme/web", "1.0.0", project.absolute(".modules/web"), [["web", null]], []])
    );
    project
        .run("module show puppet_agent")
        .ok()
        .prints(&["puppet_agent::install", "puppet_agent::enroll"]);
    project.run("module show wbe").failed().complains(&["did you mean 'web'?"]);
    assert_eq!(
        project.json("module show other/web").failed().document()["kind"],
        "bolt/unknown-module"
    );
}

#[test]
fn what_is_not_found_points_to_module_install() {
    let forge = Server::start();
    forge.publish("acme/web", "1.0.0", &[]);
    let project = forge.project("[acme/web]");
    let hint = "`volley module install`";
    project
        .run("task run web -t localhost")
        .failed()
        .complains(&["web is not installed yet", hint]);
    project.run("plan run dependency::setup").failed().complains(&["lists modules that", hint]);
    project.run("task run pakage -t localhost").failed().complains(&["did you mean 'package'?"]);
    project.run("plan run demo::nothing").failed().never_shows(hint);
    project.run("module install").ok();
    project.run("plan run dependency::setup").failed().never_shows(hint);
    Project::empty().run("module install").failed().complains(&["`volley project init`"]);
}

#[test]
fn an_install_warns_of_a_module_that_another_hides() {
    let forge = Server::start();
    forge.publish("acme/web", "1.0.0", &["acme/base 1.x"]).publish("acme/base", "1.0.0", &[]);
    let project = forge.project("[acme/web]");
    let outcome = project.write("modules/base/tasks/init.sh", "").run("module install").ok();
    outcome
        .complains(&["base is installed, but", "modules/base comes first"])
        .never_shows("web is");
}

#[test]
fn a_module_at_another_version_than_is_listed_or_pinned_is_warned_of() {
    let forge = Server::start();
    forge.publish("acme/web", "1.0.0", &["acme/base 1.x"]).publish("acme/base", "1.0.0", &[]);
    let project = forge.project("[acme/web]");
    project.run("module install").ok();
    assert_eq!(project.run("module show").ok().stderr, "");

    let pulled = project.read("Puppetfile").replace("base', '1.0.0", "base', '1.1.0");
    list(&project, "[{name: acme/web, version_requirement: 2.x}]").write("Puppetfile", &pulled);
    let said = [
        "the project lists acme/web 2.x, but acme/web 1.0.0 is installed",
        "the Puppetfile pins acme/base 1.1.0, but acme/base 1.0.0 is installed",
    ];
    project.run("module show").ok().complains(&said);
    project.run("check").ok().prints(&said);
    project.write(".modules/web/tasks/touch.sh", "#!/bin/sh\ntouch ran");
    project
        .write(".modules/web/plans/touch.yaml", "steps: [{task: web::touch, targets: localhost}]");
    for line in ["task run web::touch -t localhost", "plan run web::touch"] {
        project.run(line).failed().complains(&said).complains(&["volley module install"]);
    }
    assert!(!project.has("ran"));
    project.write("Puppetfile", pulled + "<<<<<<< HEAD\n");
    project.run("module show").ok().complains(&["Puppetfile:8:"]);
    project.run("check").failed().prints(&["Puppetfile:8:"]);
}
