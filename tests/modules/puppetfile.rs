//! Puppetfiles that Volley, Bolt or a person wrote.

use std::process::Command;

use super::git::{commit, git};
use super::server::{Server, list};
use super::{installed, snapshot};
use crate::support::assert_has;

const BOLTS: &str = "\
# This Puppetfile is managed by Bolt. Do not edit.
# For more information, see https://pup.pt/bolt-modules

# The following directive installs modules to the managed moduledir.
moduledir '.modules'

mod 'acme/web', '1.0.0'
mod 'acme/base', '1.0.0'
";

/// Files of this format are in users' repositories.
const FORMAT_1: &str = "\
# This Puppetfile is managed by Volley, format 1. Do not edit.
# To change it, edit `modules` in bolt-project.yaml and run `volley module install`.

moduledir '.modules'

mod 'acme/base', '1.0.0' # volley: for=web sha256=1111
mod 'kit',
  git: '../it\\'s',
  ref: '0123456789012345678901234567890123456789' # volley: for=bolt-project.yaml ref=main resolve=false
mod 'acme/web', '1.0.0' # volley: for=bolt-project.yaml sha256=2222
";

fn catalog() -> Server {
    let forge = Server::start();
    for version in ["1.0.0", "1.1.0"] {
        forge.publish("acme/base", version, &[]).publish("acme/db", version, &[]);
        forge.publish("acme/web", version, &["acme/base 1.x"]);
    }
    forge
}

#[test]
fn format_1_is_read_and_written() {
    let forge = catalog();
    let modules = "acme/web, {git: ../it's, ref: main, resolve: false}";
    let project = forge.project(&format!("[{modules}]"));
    for (name, receipt) in [
        ("base", r#""source":"acme/base","version":"1.0.0","sha256":"1111""#),
        ("web", r#""source":"acme/web","version":"1.0.0","sha256":"2222""#),
        (
            "kit",
            r#""source":"../it's","version":"0123456789012345678901234567890123456789","ref":"main""#,
        ),
    ] {
        project.write(
            &format!(".modules/{name}/.volley-module.json"),
            format!(r#"{{"format":1,{receipt}}}"#),
        );
    }
    project.write(".modules/kit/metadata.json", r#"{"name": "acme-kit"}"#);
    project.write("Puppetfile", FORMAT_1).run("module install").ok().prints(&["Nothing to do"]);
    assert!(forge.requests().is_empty());
    list(&project, &format!("[{modules}, acme/base]")).run("module install").ok();
    assert_eq!(project.read("Puppetfile"), FORMAT_1.replace("for=web", "for=bolt-project.yaml"));
}

#[test]
fn bolts_pins_hold_and_its_lines_stay() {
    let project = catalog().project("[acme-web]");
    project.write("Puppetfile", BOLTS).run("module install").ok();
    assert_eq!(project.read("Puppetfile"), BOLTS);
    list(&project, "[acme/db]").run("module install").ok();
    assert_eq!(installed(&project), ["base 1.0.0", "db 1.1.0", "web 1.0.0"]);
    assert_has(project.read("Puppetfile"), &["mod 'acme/web', '1.0.0'\n"]);
}

#[test]
fn pins_that_leave_a_need_unmet_are_chosen_again_or_warned_of() {
    let forge = catalog();
    forge.publish("acme/base", "2.0.0", &[]);
    let project = forge.project("[acme/web]");
    for (line, said) in [("", "lacks it"), ("mod 'acme/base', '2.0.0'", "has 2.0.0")] {
        let said = format!("acme/web 1.0.0 needs acme/base 1.x, but the Puppetfile {said}");
        let text = BOLTS.replace("mod 'acme/base', '1.0.0'", line);
        project.write("Puppetfile", &text).run("module install").ok().prints(&[&said]);
        assert_eq!(installed(&project), ["base 1.1.0", "web 1.0.0"]);
        project.write("Puppetfile", format!("# Mine.\n{text}"));
        project.run("module install").ok().complains(&[&said, "unmet_dependency"]);
    }
    list(&project, "[acme/web, {name: acme/base, resolve: false}]");
    project.run("module install").ok().never_shows("needs");
    assert_eq!(forge.requests().iter().filter(|it| it.contains("/files/acme-web")).count(), 1);
}

#[test]
#[ignore = "needs git; use tests/run"]
fn a_commit_that_another_pinned_holds_only_for_a_ref_that_leads_to_it() {
    let project = catalog().folder();
    let first = commit(&project, "1.0.0", &[]);
    git(&project, "tag -am first v1");
    commit(&project, "2.0.0", &[]);
    git(&project, "tag v2");
    let install = |reference: &str| {
        list(&project, &format!("[{{git: ../repo, ref: {reference}}}]")).run("module install")
    };
    let line = format!("mod 'kit', git: '../repo', commit: '{first}'");
    project.write("Puppetfile", &line);
    install("v2").failed().complains(&["a commit that is not from v2", "Puppetfile:1:"]);
    for reference in ["v1", "main"] {
        install(reference).ok().prints(&["Looking up"]);
        install(reference).ok().never_shows("Looking up");
        assert_eq!(installed(&project), ["kit 1.0.0"]);
    }
    project.write("Puppetfile", format!("# This Puppetfile is managed by Bolt.\n{line}"));
    install("v3").failed().complains(&["no such tag"]);
    install("v2").ok();
    assert_eq!(installed(&project), ["kit 2.0.0"]);
}

#[test]
fn one_written_by_hand_is_replaced_only_by_force() {
    let project = catalog().project("[acme/web]");
    let text = "\u{feff}moduledir 'vendor'\r\n\r\nmod(\"acme-base\", :latest) # newest\r\n\
                mod 'acme/db',\r\n  # older\r\n  :version => '1.0.0'\r\nmod 'mine', :local => true";
    let before = snapshot(project.write("Puppetfile", text));
    project
        .run("module install")
        .failed()
        .complains(&["written by hand, and lacks acme/web", "--force"]);
    assert_eq!(snapshot(&project), before);
    project
        .run("module install --no-resolve")
        .ok()
        .complains(&["Puppetfile:1:1: this line is ignored"]);
    assert_eq!(installed(&project), ["base 1.1.0", "db 1.0.0"]);
    list(&project, "[]").run("module install --force").ok().prints(&["lists no modules"]);
    list(&project, "[acme/db]").run("module install").ok().prints(&["Nothing to do"]);
    assert_eq!(project.read("Puppetfile"), text);
    project.run("module install --force").ok();
    assert_eq!(installed(&project), ["db 1.1.0"]);
}

#[test]
fn what_is_not_understood_is_refused_in_its_place() {
    let project = catalog().project("[acme/db]");
    project.run("module install --no-resolve").failed().complains(&["has no Puppetfile"]);
    for (line, said) in [
        ("%w[a b].each { |it| mod it }", "runs no Ruby"),
        ("mod 'acme/db', \"#{version}\"", "runs no Ruby"),
        ("mod 'acme/db', '1.0.0' if true", "runs no Ruby"),
        ("mod 'acme/db", "runs no Ruby"),
        ("mod 'acme/db', '>= 1.0.0'", "ranges go in bolt-project.yaml"),
        ("mod '../up', git: '../repo'", "not a module's name"),
        ("mod 'db', git: '../repo', install_path: '..'", "with 'install_path'"),
        ("mod 'acme/db', '1.0.0', :install_path => 'x'", "with 'install_path'"),
        ("mod 'acme/db', '1.0.0', exclude_spec: true", "give the version a key"),
        ("mod 'db', git: '../repo', tag: '--all'", "not a git ref"),
        ("mod 'acme/db', '9.0.0'", "no such release"),
    ] {
        project.write("Puppetfile", format!("# mine\n{line}\n"));
        project.run("module install --no-resolve").failed().complains(&[said, "Puppetfile:2:"]);
    }
}

#[test]
#[ignore = "needs git; use tests/run"]
fn a_default_branch_stands_in_while_the_branch_is_missing() {
    let project = catalog().project("[]");
    commit(&project, "1.0.0", &[]);
    project
        .write("Puppetfile", "mod 'kit', git: '../repo', branch: 'next', default_branch: 'main'");
    let install = || project.run("module install --no-resolve").ok();
    install().prints(&["has no next", "(main)"]);
    install().prints(&["Nothing to do"]);
    git(&project, "checkout -qb next");
    commit(&project, "2.0.0", &[]);
    install().prints(&["(next)"]);
    assert_eq!(installed(&project), ["kit 2.0.0"]);
}

/// Bolt installs with r10k, and its parser takes the same Ruby.
#[test]
#[ignore = "needs git and r10k; use tests/run"]
fn r10k_installs_the_same_and_its_modules_are_taken_over() {
    let forge = catalog();
    let project = forge.folder();
    commit(&project, "1.0.0", &["acme/web 1.0.0"]);
    list(&project, &format!("[{{git: '{}', ref: main}}]", project.absolute("../repo")));
    project.run("module install").ok();
    let ours = installed(&project);
    assert_eq!(ours, ["base 1.1.0", "kit 1.0.0", "web 1.0.0"]);
    std::fs::remove_dir_all(project.path(".modules")).unwrap();

    project.write("../r10k.yaml", format!("forge: {{baseurl: '{}'}}", forge.url));
    let mut r10k = Command::new("r10k");
    r10k.args(["puppetfile", "install", "--config", "../r10k.yaml"]).current_dir(project.path(""));
    r10k.env_clear().env("PATH", "/usr/bin:/bin").env("HOME", project.path("../home"));
    let output = r10k.env("https_proxy", &forge.url).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(installed(&project), ours);
    project.run("module install").ok().prints(&["Nothing to do"]);
}

#[test]
fn a_line_that_is_no_pin_is_not_passed_off_as_one() {
    let forge = catalog();
    let project = forge.project("[]");
    let text = "mod 'acme/base', \\\n  :latest; mod 'acme/db', 'version': '1.0.0';\n";
    project.write("Puppetfile", text).run("module install --no-resolve").ok().never_shows("today");
    forge.publish("acme/base", "1.2.0", &[]);
    project.run("module install --no-resolve").ok().prints(&["no commit or version for base. "]);
    assert_eq!(installed(&project), ["base 1.1.0", "db 1.0.0"]);
    project.run("module install --no-resolve --force").ok();
    assert_eq!(installed(&project), ["base 1.2.0", "db 1.0.0"]);
}
