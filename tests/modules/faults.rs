//! An install that fails or is stopped changes nothing.

use nix::sys::signal::Signal;
use serde_json::json;

use super::server::{Answer, Server, list};
use super::{installed, snapshot};
use crate::support::{Project, wait_until};

const SECOND: &str = "/v3/files/acme-web-2.0.0.tar.gz";

/// Has both modules at 1.0.0, and wants them at 2.0.0.
fn about_to_upgrade() -> (Server, Project) {
    let forge = Server::start();
    forge.publish("acme/base", "1.0.0", &[]).publish("acme/web", "1.0.0", &["acme/base 1.x"]);
    let project = forge.project("[acme/web]");
    project.run("module install").ok();
    forge.publish("acme/base", "2.0.0", &[]).publish("acme/web", "2.0.0", &["acme/base 2.x"]);
    list(&project, "[{name: acme/web, version_requirement: 2.x}]");
    (forge, project)
}

#[test]
fn a_failed_download_leaves_everything_as_it_was() {
    let (forge, project) = about_to_upgrade();
    let before = snapshot(&project);
    for (answer, said) in [
        (Answer::File(b"other".into()), "but the Forge says"),
        (Answer::Status(404, String::new()), "has no archive"),
        (Answer::Status(503, "Retry-After: 0\r\n".into()), "answered 503"),
        (Answer::Status(302, format!("Location: {SECOND}\r\n")), "answered 302"),
        (Answer::Status(302, "Location: file:///none\r\n".into()), "which is not HTTPS"),
        (Answer::Raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\ncut"), "cannot get"),
        (
            Answer::Raw("HTTP/1.1 200 OK\r\nContent-Length: 999999999\r\n\r\n"),
            "larger than 128 MiB",
        ),
    ] {
        forge.answer(SECOND, answer);
        project.run("module install").failed().complains(&["cannot install acme/web 2.0.0", said]);
        assert_eq!(snapshot(&project), before);
    }
    forge.answer("/v3/releases", Answer::File(b"<html>Log in</html>".into()));
    project.run("module install").failed().complains(&["does not answer as a Forge does"]);
    forge.answer("/v3/releases", Answer::Never);
    project.run("module install --timeout 0.2").failed().complains(&["did not answer in time"]);
    assert_eq!(snapshot(&project), before);
}

#[test]
fn a_stopped_install_leaves_the_old_modules_and_can_be_run_again() {
    let (forge, project) = about_to_upgrade();
    let (before, file) = (snapshot(&project), forge.answer(SECOND, Answer::Never).unwrap());
    let halfway = || {
        let running = project.start("module install");
        wait_until("a module is staged", || project.has(".modules/.staging"));
        running
    };
    let running = halfway();
    project.run("module install").failed().complains(&["another install is running"]);
    running.interrupt();
    running.finish().exits(130).complains(&["changed nothing"]);
    assert_eq!(snapshot(&project), before);

    let running = halfway();
    running.signal(Signal::SIGKILL);
    running.finish();
    let mut after = snapshot(&project);
    after.retain(|(path, _)| !path.contains(".staging"));
    assert_eq!(after, before);

    forge.answer(SECOND, file);
    project.run("module install").ok();
    assert_eq!(installed(&project), ["base 2.0.0", "web 2.0.0"]);
}

#[test]
fn the_modules_are_put_back_if_the_puppetfile_cannot_be_replaced() {
    let (_forge, project) = about_to_upgrade();
    std::fs::remove_file(project.path("Puppetfile")).unwrap();
    let before = snapshot(project.write("Puppetfile/file", ""));
    project.run("module install --force").failed().complains(&["cannot write Puppetfile"]);
    assert_eq!(snapshot(&project), before);
}

#[test]
fn md5_serves_only_without_sha256_and_some_checksum_is_needed() {
    let (forge, project) = about_to_upgrade();
    let edit = |key, value| forge.edit("acme-web-2.0.0", key, value);
    edit("file_sha256", json!("0".repeat(64)));
    project.run("module install").failed().complains(&["but the Forge says 0000"]);
    edit("file_sha256", json!(null));
    project.run("module install").ok();
    edit("file_md5", json!("0".repeat(32)));
    project.run("module install --force").failed().complains(&["but the Forge says 0000"]);
    edit("file_md5", json!(null));
    project.run("module install --force").failed().complains(&["has no checksum"]);
}

#[test]
fn a_pinned_release_may_be_withdrawn_but_not_changed() {
    let (forge, project) = about_to_upgrade();
    let fetch_again = || {
        std::fs::remove_dir_all(project.path(".modules/base")).unwrap();
        project.run("module install --no-resolve")
    };
    forge.edit("acme-base-1.0.0", "deleted_at", json!("2025-01-01 00:00:00 -0800"));
    fetch_again().ok().complains(&["has withdrawn that release"]);
    forge.publish("acme/base", "1.0.0", &["acme/web 1.x"]);
    fetch_again().failed().complains(&["but the Puppetfile pins", "Puppetfile:6:5"]);
    assert_eq!(installed(&project), ["web 1.0.0"]);
}

#[test]
fn a_withdrawn_release_and_a_deprecated_module_are_called_so() {
    let (forge, project) = about_to_upgrade();
    let date = json!("2025-01-01 00:00:00 -0800");
    forge.publish("acme/gone", "1.0.0", &[]).publish("acme/old", "1.0.0", &[]);
    forge.edit("acme-old-1.0.0", "module", json!({"slug": "acme-old", "deprecated_at": date}));
    for slug in ["acme-web-2.0.0", "acme-gone-1.0.0"] {
        forge.edit(slug, "deleted_at", date.clone());
    }
    project.run("module install").failed().complains(&["has 1.0.0", "has withdrawn 2.0.0"]);
    let gone = list(&project, "[acme/gone]").run("module install").failed();
    gone.complains(&["has withdrawn 1.0.0"]).never_shows("spelling");
    list(&project, "[acme/old]").run("module install").ok().complains(&["acme/old is deprecated"]);
}

#[test]
fn a_folder_of_the_users_is_neither_removed_nor_replaced() {
    let (forge, project) = about_to_upgrade();
    forge.publish("acme/db", "1.0.0", &[]);
    project.write(
        ".modules/copy/.volley-module.json",
        project.read(".modules/web/.volley-module.json"),
    );
    project.write(".modules/db/tasks/mine.sh", "");
    project.run("module install").ok().complains(&["copy is not in the Puppetfile"]);
    assert_eq!(project.list(".modules"), ["base", "copy", "db", "web"]);

    let before = snapshot(list(&project, "[acme/db]"));
    for line in ["module install", "module install --force"] {
        project.run(line).failed().complains(&[".modules/db is in the way", "move it to modules/"]);
        assert_eq!(snapshot(&project), before);
    }
    // Nor does a pin make it an install's.
    project.write("Puppetfile", project.read("Puppetfile") + "mod 'acme/db', '1.0.0'\n");
    list(&project, "[acme/base]").run("module install --force").ok().prints(&["Removed web"]);
    assert_eq!(project.list(".modules"), ["base", "copy", "db"]);
}

#[test]
fn a_module_that_has_been_edited_is_neither_replaced_nor_removed() {
    let forge = Server::start();
    forge.publish("acme/web", "1.0.0", &[]).publish("acme/db", "1.0.0", &[]);
    let project = forge.project("[acme/web]");
    project.run("module install").ok();
    project.write(".modules/web/tasks/mine.sh", "an afternoon's work");
    for (modules, flags) in [("[acme/web]", "--force"), ("[acme/db]", "")] {
        let before = snapshot(list(&project, modules));
        let outcome = project.run(&format!("module install {flags}")).failed();
        outcome.complains(&["web has been edited", "modules/"]);
        assert_eq!(snapshot(&project), before);
    }
}

#[test]
fn a_module_that_bolt_installed_is_kept_when_it_is_replaced_or_removed() {
    let forge = Server::start();
    forge.publish("acme/web", "1.0.0", &[]).publish("acme/db", "1.0.0", &[]);
    for modules in ["[acme/web]", "[acme/db]"] {
        let project = forge.project("[acme/web]");
        project.run("module install").ok();
        project.run("module install --force").ok().never_shows("kept_module");
        std::fs::remove_file(project.path(".modules/web/.volley-module.json")).unwrap();
        project.write(".modules/web/tasks/mine.sh", "an afternoon's work");

        let outcome = list(&project, modules).run("module install --force").ok();
        let [kept] = &project.list(".modules/.replaced")[..] else { panic!("{outcome:?}") };
        outcome.complains(&[&format!(".modules/.replaced/{kept}"), "kept_module"]);
        let edit = project.read(&format!(".modules/.replaced/{kept}/tasks/mine.sh"));
        assert_eq!(edit, "an afternoon's work");
        assert!(!project.has(".modules/web/tasks/mine.sh"));
    }
}

#[test]
fn a_private_forges_module_is_not_sought_on_the_public_one() {
    let project = crate::support::Project::named().env("https_proxy", "http://127.0.0.1:1");
    project.write("Puppetfile", "forge 'https://forge.example.com'\nmod 'acme/web', '1.0.0'");
    let outcome = project.run("module install --no-resolve").failed();
    outcome.complains(&["Puppetfile:1:1", "forge.baseurl"]);
}
