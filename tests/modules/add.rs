//! `module add`. Unit tests cover the layouts that a list can have.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::server::{Answer, Server};
use super::{installed, snapshot};
use crate::support::wait_until;

fn forge() -> Server {
    let forge = Server::start();
    forge.publish("acme/base", "1.0.0", &[]).publish("acme/web", "1.0.0", &["acme/base 1.x"]);
    forge.publish("acme/db", "1.0.0", &["acme/base 2.x"]);
    forge
}

#[test]
fn a_module_is_listed_and_installed_and_all_else_stays() {
    let forge = forge();
    let project = forge.folder();
    let text =
        "# Ours.\nname:   demo\nmodules:\n- acme/base  # Why.\n\n# More.\nconcurrency: 010\n";
    project.write("shared/settings.yaml", text);
    fs::set_permissions(project.path("shared/settings.yaml"), Permissions::from_mode(0o640))
        .unwrap();
    symlink("shared/settings.yaml", project.path("bolt-project.yaml")).unwrap();
    project.run("module install").ok();
    forge.publish("acme/base", "1.5.0", &[]);

    project.run("module add acme-web").ok().prints(&["Added acme/web", "Installed web"]);
    assert_eq!(project.read("shared/settings.yaml"), text.replace("Why.\n", "Why.\n- acme/web\n"));
    assert_eq!(installed(&project), ["base 1.0.0", "web 1.0.0"]);
    let mode = project.path("shared/settings.yaml").metadata().unwrap().permissions().mode();
    assert_eq!((mode & 0o777, project.path("bolt-project.yaml").is_symlink()), (0o640, true));

    let before = snapshot(&project);
    assert_eq!(project.json("module add acme/web").ok().document()["changed"], false);
    assert_eq!(snapshot(&project), before);
}

#[test]
fn a_file_from_windows_keeps_its_encoding_and_its_line_ends() {
    let forge = forge();
    let project = forge.folder();
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    project.write("bolt-project.yaml", utf16("\u{FEFF}name: demo # é\r\n"));
    project.run("module add acme/base 1.0").ok();
    let expected = "\u{FEFF}name: demo # é\r\nmodules:\r\n  - name: acme/base\r\n    version_requirement: '1.0'\r\n";
    assert_eq!(fs::read(project.path("bolt-project.yaml")).unwrap(), utf16(expected));
    project.run("check --strict").ok();
}

#[test]
fn a_failure_changes_nothing() {
    let forge = forge();
    let project = forge.project("[acme/web]");
    project.run("module install").ok();
    forge.publish("acme/gone", "1.0.0", &[]);
    forge.answer("/v3/files/acme-gone-1.0.0.tar.gz", Answer::Status(404, String::new()));
    let before = snapshot(&project);
    for (arguments, cause) in [
        ("acme/absent", "acme/absent"),
        ("acme/db", "acme/base 2.x"),
        ("acme/gone", "cannot install acme/gone"),
        ("other/web", "lists acme/web, and not other/web"),
        ("acme/web 2.x", "lists acme/web, and not acme/web 2.x"),
        ("acme/base acme/db", "one module at a time"),
        ("stdlib", "module add puppetlabs/stdlib 9.7.0"),
        ("https://me:hunter2@git.example.com/a.git", "a module from git"),
    ] {
        let outcome = project.run(&format!("module add {arguments}"));
        outcome.failed().complains(&[cause]).never_shows("hunter2");
        assert_eq!(snapshot(&project), before, "{arguments}");
    }
    project.write("Puppetfile", "mod 'acme/web', '1.0.0'\n");
    let before = snapshot(&project);
    project.run("module add acme/base").failed().complains(&["written by hand"]);
    assert_eq!(snapshot(&project), before);
}

#[test]
fn an_edit_that_is_made_meanwhile_is_not_lost() {
    let forge = forge();
    let project = forge.folder();
    let settings = "name: demo\nmodule-install: {_plugin: task, task: 'demo::slow'}\n";
    let answer = format!(r#"echo '{{"value": {{"forge": {{"baseurl": "{}"}}}}}}'"#, forge.url);
    let wait = "touch waiting; while [ ! -e go ]; do sleep 0.02; done";
    project.write("bolt-project.yaml", settings).task("slow", "{}", &format!("{wait}\n{answer}"));
    let running = project.start("module add acme/base");
    wait_until("the install is under way", || project.has("waiting"));
    let edited = format!("{settings}color: false\n");
    project.write("bolt-project.yaml", &edited).write("go", "");
    running.finish().failed().complains(&["has changed meanwhile"]);
    assert_eq!(project.read("bolt-project.yaml"), edited);
    assert!(!project.has("Puppetfile") && !project.has(".modules"));
}
