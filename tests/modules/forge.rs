//! Choosing releases, and reaching the Forge.

use serde_json::json;

use super::server::{Answer, Server, list};
use super::{installed, snapshot};
use crate::support::assert_has;

fn catalog() -> Server {
    let forge = Server::start();
    for version in ["1.0.0", "1.9.0", "1.10.0", "2.0.0", "3.0.0-rc1", "2.5.0"] {
        forge.publish("acme/base", version, &[]);
    }
    forge.edit("acme-base-2.5.0", "deleted_at", json!("2025-01-01 00:00:00 -0800"));
    forge.publish("acme/web", "1.0.0", &["acme/base >= 1.0.0 < 2.0.0"]);
    forge.publish("acme/web", "2.0.0", &["acme-base 2.x"]);
    forge.publish("acme/db", "1.0.0", &["Acme/base 1.x"]);
    forge
}

#[test]
fn modules_are_installed_with_what_they_need_and_only_once() {
    let forge = catalog();
    let project = forge.project("[acme/web]");
    project
        .run("module install")
        .ok()
        .prints(&["Installed base: acme/base 2.0.0", "pins 2 modules"]);
    assert_eq!(installed(&project), ["base 2.0.0", "web 2.0.0"]);
    project.run("task run web -t localhost").ok().prints(&["this is acme/web 2.0.0"]);

    forge.publish("acme/web", "2.1.0", &[]).requests();
    let before = snapshot(&project);
    let (puppetfile, moduledir) = (project.absolute("Puppetfile"), project.absolute(".modules"));
    assert_eq!(
        project.json("module install").ok().document(),
        json!({"success": true, "puppetfile": puppetfile, "moduledir": moduledir, "changed": false, "changes": []})
    );
    assert_eq!((snapshot(&project), forge.requests()), (before, Vec::new()));

    // As in a fresh checkout, the pins hold.
    std::fs::remove_dir_all(&moduledir).unwrap();
    project.run("module install").ok();
    assert_eq!(installed(&project), ["base 2.0.0", "web 2.0.0"]);

    let forced = project.run("module install --force").ok();
    forced.prints(&["Replaced web: acme/web 2.1.0, was acme/web 2.0.0", "Removed base"]);
    assert_eq!(installed(&project), ["web 2.1.0"]);
}

#[test]
fn an_older_release_is_taken_where_the_newest_does_not_fit() {
    let project = catalog().project("[acme-web, {name: acme/db}]");
    project.run("module install").ok();
    assert_eq!(installed(&project), ["base 1.10.0", "db 1.0.0", "web 1.0.0"]);
}

#[test]
fn a_changed_list_moves_only_what_it_must() {
    let forge = catalog();
    let project = forge.project("[{name: acme/base, version_requirement: 1.9}]");
    project.run("module install").ok();
    list(&project, "[acme/web, acme/base]").run("module install").ok();
    assert_eq!(installed(&project), ["base 1.9.0", "web 1.0.0"]);
    assert_eq!(forge.requests().iter().filter(|it| it.contains("/files/acme-base")).count(), 1);

    project.write(".modules/mine/metadata.json", r#"{"version": "0.1.0"}"#);
    list(&project, "[acme/base]")
        .run("module install")
        .ok()
        .complains(&["mine is not in the Puppetfile"]);
    assert_eq!(installed(&project), ["base 1.9.0", "mine 0.1.0"]);
    list(&project, "[]").run("module install").ok().prints(&["Removed base"]);
    assert_eq!(installed(&project), ["mine 0.1.0"]);
}

#[test]
fn a_conflict_names_who_asks_for_what() {
    let forge = catalog();
    let project =
        forge.project("\n- acme/base\n- acme/db\n- {name: acme/web, version_requirement: 2.x}");
    let error = project.json("module install").failed().document();
    let expected = "\
no release of acme/base fits
  bolt-project.yaml needs acme/base
  acme/db 1.0.0 needs Acme/base 1.x
  acme/web 2.0.0 needs acme/base 2.x
  the Forge has 3.0.0-rc1, 2.0.0, 1.10.0, 1.9.0, 1.0.0";
    assert_eq!(
        json!([error["kind"], error["msg"], error["details"]["line"]]),
        json!(["bolt/module-resolver-error", expected, 3])
    );
    assert_eq!(project.list(""), ["bolt-project.yaml"]);

    // As the hint advises.
    let overruled =
        "[{name: acme/base, resolve: false}, acme/db, {name: acme/web, version_requirement: 2.x}]";
    list(&project, overruled).run("module install").ok();
    assert_eq!(installed(&project), ["base 2.0.0", "db 1.0.0", "web 2.0.0"]);
}

#[test]
fn an_unresolved_module_brings_nothing_with_it_until_that_changes() {
    let project = catalog().project("[{name: acme/web, resolve: false}]");
    project.run("module install").ok();
    assert_eq!(installed(&project), ["web 2.0.0"]);
    list(&project, "[acme/web]").run("module install").ok();
    assert_eq!(installed(&project), ["base 2.0.0", "web 2.0.0"]);
}

#[test]
fn two_owners_share_a_folder_only_if_the_project_chooses() {
    let forge = catalog();
    forge.publish("other/base", "1.2.0", &[]).publish("other/app", "1.0.0", &["other/base 1.x"]);
    let project = forge.project("[acme/db, other/app]");
    project
        .run("module install")
        .failed()
        .complains(&["different owners would share the folder base"]);
    list(&project, "[acme/db, other/app, other/base]").run("module install").ok();
    assert_eq!(installed(&project), ["app 1.0.0", "base 1.2.0", "db 1.0.0"]);
}

#[test]
fn errors_in_the_list_are_shown_in_their_place() {
    let forge = catalog();
    forge.publish("acme/lost", "1.0.0", &["acme/gone 1.x"]).publish(
        "acme/odd",
        "1.0.0",
        &["acme/../x 1.x"],
    );
    let project = forge.project("[]");
    for (modules, said) in [
        ("acme/web", "'modules' must be a list"),
        ("[web]", "write OWNER/NAME"),
        ("[acme/wbe]", "the Forge has no release of acme/wbe"),
        ("[acme/lost]", "acme/lost 1.0.0 needs acme/gone 1.x"),
        ("[acme/odd]", "needs 'acme/../x', which is not"),
        ("[{name: acme/base, version_requirement: 2.5.0}]", "the Forge has 3.0.0-rc1, 2.0.0,"),
        ("[{name: acme/web, version_requirement: latest}]", "'latest' is not a range"),
        ("[{name: acme/web, version: 1.0.0}]", "unknown key 'version'"),
        ("[acme/web, other/web]", "two modules are named web"),
        ("[{git: ../repo}]", "needs 'ref'"),
        ("[{git: --bare, ref: main}]", "not the address of a git repository"),
        ("[{git: ../repo, ref: --all}]", "'--all' is not a git ref"),
        ("[{git: ../repo, ref: 'a:b'}]", "'a:b' is not a git ref"),
        ("[{git: ../repo, ref: main, name: ../up}]", "not a module's name"),
        ("['https://hunter2@127.0.0.1/repo']", "write `git: ADDRESS`"),
    ] {
        let outcome = list(&project, modules).run("module install").failed().never_shows("hunter2");
        let outcome = outcome.complains(&[said, "hint: "]);
        let is_in_metadata = modules.contains("lost") || modules.contains("odd");
        assert!(is_in_metadata || outcome.stderr.contains("bolt-project.yaml:2:"), "{outcome:?}");
        assert_eq!(project.list(""), ["bolt-project.yaml"]);
    }
    project.run("group show").ok();
}

#[test]
fn the_token_comes_from_a_plugin_and_goes_only_to_the_forge() {
    let (forge, store) = (catalog(), Server::start());
    forge.state().key = Some("authorization: Bearer hunter2".into());
    let moved = |to: &str| Answer::Status(302, format!("Location: {to}\r\n"));
    let file = forge.answer("/v3/files/acme-base-2.0.0.tar.gz", moved(&format!("{}/a", store.url)));
    store.answer("/a", moved("/b"));
    store.answer("/b", Answer::Once(503, Box::new(file.unwrap())));
    let token = "{_plugin: env_var, var: TOKEN}";
    let settings =
        format!("{{forge: {{baseurl: '{}/mirror', authorization_token: {token}}}}}", forge.url);
    let project = forge.project(&format!("[acme/base]\nmodule-install: {settings}"));
    project.run("module install").failed().complains(&["$TOKEN is not set"]);
    let project = project.env("TOKEN", "hunter3");
    project
        .run("module install")
        .failed()
        .complains(&["401", "authorization_token"])
        .never_shows("hunter3");

    let project = project.env("TOKEN", "hunter2");
    project.run("module install").ok().never_shows("hunter2");
    assert_eq!(installed(&project), ["base 2.0.0"]);
    assert!(forge.requests().iter().all(|it| it.starts_with("GET /mirror/v3/")));
    let elsewhere = store.requests();
    assert!(elsewhere.len() == 3 && !elsewhere.concat().contains("hunter2"), "{elsewhere:?}");
    assert!(!format!("{:?}", snapshot(&project)).contains("hunter2"));
    // With nothing to fetch, no plugin runs.
    project.env("TOKEN", "\u{1}").run("module install").ok();
}

#[test]
fn requests_go_through_the_proxy() {
    let (forge, proxy) = (Server::start(), catalog());
    let address = proxy.url.replace("://", "://me:hunter2@");
    let settings = format!("{{proxy: '{address}', forge: {{baseurl: '{}'}}}}", forge.url);
    let project = forge.project(&format!("[acme/base]\nmodule-install: {settings}"));
    project.run("module install").ok().never_shows("hunter2");
    assert_has(
        &proxy.requests()[0],
        &[&format!("GET {}/v3/", forge.url), "Basic bWU6aHVudGVyMg=="],
    );
    assert_eq!((installed(&project), forge.requests().len()), (vec!["base 2.0.0".into()], 0));
}

#[test]
fn a_project_can_start_with_modules() {
    let project = catalog().folder();
    project
        .run("project init --modules acme/none")
        .failed()
        .complains(&["no release of acme/none"]);
    assert!(project.list("").is_empty());
    project
        .run("project init shop --modules acme-web,acme/db")
        .ok()
        .prints(&["Created the project shop"]);
    assert_eq!(installed(&project), ["base 1.10.0", "db 1.0.0", "web 1.0.0"]);
    project.run("module install").ok().prints(&["Nothing to do"]);
}
