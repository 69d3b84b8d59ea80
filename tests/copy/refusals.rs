//! What a copy refuses, with nothing changed.

use super::{error, project, run, sh, snapshot, write_plan};
use crate::support::assert_has;

#[test]
fn check_finds_keys_that_make_no_sense() {
    let project = project();
    sh(&project, "mkdir -p files/hollow/inner files/odd; touch 'files/odd/a\nb'");
    let steps = [
        ("copy: demo/hollow, destination: /srv/a, delete: true", "holds no file"),
        ("copy: demo/site, destination: /srv/www/, delete: true", "may have no empty part"),
        ("copy: demo/site, destination: site", "is not an absolute path"),
        ("copy: demo/site, destination: /srv/a, validate: 'true %s'", "checks one file"),
        ("copy: demo/site, destination: /srv/a, mode: 4755", "set-id or sticky bit"),
        ("copy: demo/site, destination: /srv/a, mode: '{{ 420 }}'", "four octal digits"),
        ("copy: demo/site, destination: /srv/a, owner: 'a:b'", "must be a name or a number"),
        ("copy: demo/site/index.html, destination: /srv/a, delete: true", "is for a folder"),
        ("copy: demo/site/index.html, destination: /srv/", "names a folder"),
        ("copy: demo/site/index.html, destination: /srv/a, validate: 'true'", "a command with %s"),
        ("copy: demo/odd, destination: /srv/a", "has a control character"),
        ("copy: demo/absent, destination: /srv/a", "there is no file 'demo/absent'"),
    ];
    // A step on this machine could make the next one's source, so these name another.
    let lines = steps.map(|(keys, _)| format!("  - {{{keys}, targets: down}}\n"));
    let outcome = project.plan("bad", &format!("steps:\n{}", lines.concat())).run("check").failed();
    assert_has(outcome.stdout + &outcome.stderr, &steps.map(|(_, complaint)| complaint));
}

#[test]
fn a_destination_of_the_wrong_kind_is_refused() {
    let project = project();
    sh(&project, "cd srv; mkdir folder; ln -s folder link; echo old >file; ln file twin");
    let before = snapshot(&project, "srv");
    for (keys, expected) in [
        ("copy: demo/site, destination: '@/link', delete: true", "link is a link, not a folder"),
        ("copy: demo/site, destination: '@/file', delete: true", "file is a file, not a folder"),
        ("copy: demo/site/index.html, destination: '@/folder'", "is a folder, not a file"),
        ("copy: demo/site/index.html, destination: '@/file'", "has other hard links"),
        ("copy: demo/site, destination: '@/a/b'", "parent-missing"),
        ("copy: demo/site, destination: '@/a', owner: nobody-at-all", "unknown-account"),
    ] {
        let value = run(&project, keys).failed().value("box");
        assert_has(error(&value), &[expected]);
        assert_eq!(value["changed"], false);
    }
    assert_eq!(snapshot(&project, "srv"), before);
}

#[test]
fn delete_spares_a_home_the_source_and_the_runs_own_files() {
    let project = project();
    sh(&project, "echo mine >../home/notes; ln -s ../.. srv/above");
    for destination in ["@/above/home", &project.absolute("files"), &project.absolute("../tmp")] {
        let keys = format!("copy: demo/site, destination: '{destination}', delete: true");
        assert_has(error(&run(&project, &keys).failed().value("box")), &["unsafe-delete"]);
    }

    sh(&project, "chmod 755 ../home");
    write_plan(&project, "box", "copy: demo/site, destination: '@/above/home', mode: 0600");
    project.run("plan run demo::copy").ok().prints(&["home keeps its mode and owner"]);
    assert_eq!(sh(&project, "cd ../home; stat -c %a . css | xargs; cat notes"), "755 700\nmine");
}
