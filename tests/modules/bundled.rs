//! The modules that Bolt bundles, which a project uses without listing them.

use tar::EntryType;

use super::server::{Server, archive, list, metadata};
use super::{installed, snapshot};
use crate::support::{Project, assert_has};

const HELPER: &str = "bash_task_helper/files/task_helper.sh";

/// Has Bolt's versions of a few modules, and a later one of the helper.
fn forge() -> Server {
    let forge = Server::start();
    let publish = |name: &str, version: &str, files: &[(&str, &str)]| {
        let metadata = metadata(name, version, &[]);
        let text = metadata.to_string();
        let mut entries = vec![(EntryType::Regular, "top/metadata.json", text.as_str())];
        entries.extend(files.iter().map(|(path, text)| (EntryType::Regular, *path, *text)));
        forge.publish_archive(metadata, archive(&entries));
    };
    for version in ["2.2.0", "3.0.0"] {
        let helper = format!("helped() {{ echo helper-{version}; }}");
        publish("puppetlabs/bash_task_helper", version, &[("top/files/task_helper.sh", &helper)]);
    }
    // Like the real one at some versions, this does not list the helper that its task needs.
    let plugin = [
        ("top/bolt_plugin.json", "{}"),
        ("top/tasks/resolve_reference.json", &format!(r#"{{"files": ["{HELPER}"]}}"#)),
        (
            "top/tasks/resolve_reference.sh",
            &format!(r#". "$PT__installdir/{HELPER}"; echo "{{\"value\": \"$(helped)\"}}""#),
        ),
    ];
    publish("puppetlabs/vault", "0.4.1", &plugin);
    publish("acme/cloud", "1.0.0", &plugin);
    forge.publish("puppetlabs/apt", "11.3.1", &["puppetlabs/stdlib 9.x", "puppetlabs/facts 1.x"]);
    forge.publish("puppetlabs/stdlib", "9.7.0", &[]).publish("puppetlabs/stdlib", "8.0.0", &[]);
    forge
}

fn add_helped_task(project: &Project) -> &Project {
    let script = format!(". \"$PT__installdir/{HELPER}\"\nhelped");
    project.task("helped", &format!(r#"{{"files": ["{HELPER}"]}}"#), &script)
}

#[test]
fn the_command_in_the_hint_installs_bolts_version_and_pins_it() {
    let forge = forge();
    let project = forge.folder();
    add_helped_task(project.write("bolt-project.yaml", "name: demo\n"));
    let hint = "Bolt bundles the module bash_task_helper, and Volley does not: run `volley module install`";
    project.run("check").failed().prints(&["tasks/helped.json:1:", hint, "1 error, no warnings"]);
    project.run("task run demo::helped -t localhost").failed().complains(&[hint]);

    project.run("module install").ok();
    assert_eq!(installed(&project), ["bash_task_helper 2.2.0"]);
    assert_eq!(project.read("bolt-project.yaml"), "name: demo\n");
    project.run("check --strict").ok();
    project.run("task run demo::helped -t localhost").ok().prints(&["helper-2.2.0"]);

    forge.requests();
    let before = snapshot(&project);
    project.run("module install").ok().prints(&["Nothing to do"]);
    assert_eq!((snapshot(&project), forge.requests()), (before, Vec::new()));

    // The pin outlasts its use and a change of the list, and goes only with `--force`.
    std::fs::remove_dir_all(project.path("tasks")).unwrap();
    list(&project, "[puppetlabs/stdlib]").run("module install").ok();
    assert_eq!(installed(&project), ["bash_task_helper 2.2.0", "stdlib 9.7.0"]);
    project.run("module install --force").ok();
    assert_eq!(installed(&project), ["stdlib 9.7.0"]);
}

#[test]
fn what_a_bundled_module_needs_comes_too_and_the_projects_own_choice_wins() {
    let forge = forge();
    let project = forge.project("[{name: puppetlabs/stdlib, version_requirement: 8.x}]");
    project.write("inventory.yaml", "targets: [{name: {_plugin: vault}, uri: 'local://a'}]");
    project.run("inventory show").failed().complains(&["Bolt bundles the module vault"]);
    project.write("plans/init.pp", "plan demo() { run_task('apt', 'localhost') }");
    project.run("module install").ok();
    assert_eq!(
        installed(&project),
        ["apt 11.3.1", "bash_task_helper 2.2.0", "stdlib 8.0.0", "vault 0.4.1"]
    );
    project.run("inventory show").ok().prints(&["helper-2.2.0"]);

    let project = forge.project("[]");
    add_helped_task(&project).write(&format!("modules/{HELPER}"), "helped() { echo own; }");
    project.run("module install").ok();
    assert!(!project.has("Puppetfile") && !project.has(".modules"));
}

#[test]
fn a_module_that_leaves_the_list_but_is_still_used_goes_back_to_bolts_version() {
    let forge = forge();
    let project = forge.project("[puppetlabs/bash_task_helper]");
    add_helped_task(&project).run("module install").ok();
    assert_eq!(installed(&project), ["bash_task_helper 3.0.0"]);
    list(&project, "[]").run("module install").ok();
    assert_eq!(installed(&project), ["bash_task_helper 2.2.0"]);
}

#[test]
fn a_forge_without_the_module_fails_the_install_only_if_the_project_itself_uses_it() {
    let forge = forge();
    forge.state().releases.retain(|it| it["module"]["slug"] != "puppetlabs-bash_task_helper");
    let project = forge.project("[acme/cloud]");
    let warning = ["cannot install puppetlabs/bash_task_helper 2.2.0", "bundled_module"];
    project.run("module install").ok().complains(&warning);
    assert_eq!(installed(&project), ["cloud 1.0.0"]);

    let unlisted = forge.project("[]");
    unlisted.write("modules/own/tasks/init.sh", format!(". {HELPER}"));
    unlisted.run("module install").ok().complains(&warning);
    assert!(!unlisted.has("Puppetfile"));

    let before = snapshot(add_helped_task(&project));
    project.run("module install").failed().complains(&[warning[0], "tasks/helped."]);
    assert_eq!(snapshot(&project), before);
}

#[test]
fn a_puppetfile_that_was_written_by_hand_is_left_alone() {
    let forge = forge();
    let line = "mod 'puppetlabs/bash_task_helper', '2.2.0'";
    for (modules, puppetfile, flags) in [
        ("[]", "mod 'acme/other', '1.0.0'\n", "--force"),
        ("[]", "system('this is Ruby')\n", "--force"),
        ("[puppetlabs/stdlib]", "mod 'puppetlabs/stdlib', '9.7.0'\n", ""),
    ] {
        let project = forge.project(modules);
        add_helped_task(&project).write("Puppetfile", puppetfile);
        project.run(&format!("module install {flags}")).ok().complains(&[line]);
        assert_eq!(project.read("Puppetfile"), puppetfile);
        project.write("Puppetfile", line).run("module install --no-resolve").ok();
        project.run("task run demo::helped -t localhost").ok().prints(&["helper-2.2.0"]);
    }
}

#[test]
fn every_kind_of_use_is_told_which_command_to_type() {
    let forge = forge();
    let project = forge.project("[]");
    let add = "run `volley module add puppetlabs/apt 11.3.1`";
    project.run("task run apt -t localhost").failed().complains(&[add]);
    project.run("plan run facts::info").failed().complains(&["module add puppetlabs/facts 1.7.0"]);

    project.write("plans/a.pp", "plan demo::a() { return pw_hash('a', 'b', 'c') }");
    project.write("plans/b.yaml", "steps: [{plan: 'terraform::apply'}]");
    project.write("plans/c.pp", "plan demo::c() { apply('a') { cron { 'b': } } }");
    project.task("unsent", "{}", &format!(". \"${{0%/*}}/../../{HELPER}\""));
    let checked = project.run("check").failed();
    for module in ["stdlib", "terraform", "cron_core"] {
        let hint = format!("module {module}, and Volley does not: run `volley module install`");
        assert_has(&checked.stdout, &[&hint]);
    }
    let hint = r#"list "bash_task_helper/files/" under "files" in the task's metadata"#;
    checked.prints(&["tasks/unsent.sh:2:", hint]);
    project.run("task run demo::unsent -t localhost").failed().prints(&[hint]);
    project.run("plan run demo::a").failed().complains(&["Bolt bundles the module stdlib"]);
}
