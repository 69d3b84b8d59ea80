//! What is found in settings, inventories and task metadata.

use super::{finds, project};
use crate::support::Project;

#[test]
fn wrong_settings_do_not_hide_the_rest() {
    let settings = "
name: demo
concurrency: «must be a number»many
«'modulepath'?»modulpath: lib
format: «human and json»xml
‹has no effect»policies: []
puppetdb: {server_urls: «not a web address»puppet}
modules:
- «not the name of a Forge module»stdlib
- {name: acme/shop, version_requirement: «not a range»newest}
module-install:
  proxy: {_plugin: env_var, var: ‹is not set»NOBODY}
  forge: {baseurl: «not a web address»forge.example.com, ‹'proxy'?»porxy: x}
";
    let defaults =
        "color: «must be a boolean»blue\ninventory-config: {ssh: {port: «out of range»0}}";
    finds(
        &project(),
        &[
            ("bolt-project.yaml", settings),
            ("../home/.puppetlabs/etc/bolt/bolt-defaults.yaml", defaults),
            ("plans/it.yaml", "steps: [{plan: «no plan named»demo::gone}]"),
            ("hiera.yaml", "‹version 5»version: 3"),
        ],
    );
}

#[test]
fn every_error_of_an_inventory_is_found_and_nothing_is_run() {
    let project = project();
    project.task("list", r#"{"parameters": {"zone": {"type": "String"}}}"#, "touch ran");
    project.write(
        "../home/.ssh/config",
        format!("Match exec \"touch {}\"\n  Port 2\n", project.absolute("ran")),
    );
    let inventory = r#"
config:
  ssh: {port: «must be a number»ssh, tty: «must be a boolean»1, «'user'?»usre: ops}
groups:
- name: «cannot be a group name»Web
  targets:
  - «bad port»web1:none
  - «needs a 'name' or a 'uri'»{alias: www}
  - {_plugin: task, task: demo::list, parameters: {zone: a}}
  - «'zone'?»{_plugin: task, task: demo::list, parameters: {zoen: a}}
  - {name: web2, config: {transport: «'winrm'?»winmr}}
- name: db
  ‹'vars'?»var: {}
  features: «must be a list»shell
  config:
    ssh:
      user: {_plugin: env_var, var: ‹is not set»NOBODY}
      password: {_plugin: prompt, message: Password}
      sudo-password: {_plugin: prompt, «'message'?»mesage: Password}
  vars:
    key: {_plugin: «no plugin named»vault, token: {_plugin: prompt, message: Token}}
    more: {_plugin: yaml, filepath: more.yaml}
  targets: [db1, {name: «already the name of a group»db}]
- {name: boxes, targets: [‹does not support»'jail://one', 'jail://two']}
- {name: plain, config: {ssh: {port: 22, tty: false}}, targets: [plain1]}
"#;
    let more = "nodes: {_plugin: puppetdb, query: «text or a list»1}";
    let outcome = finds(&project, &[("inventory.yaml", inventory), ("more.yaml", more)]);
    assert_eq!((outcome.stderr.as_str(), project.has("ran")), ("", false));
}

#[test]
fn every_error_of_a_tasks_metadata_is_found() {
    let wrong = r#"{
  "private": «must be a boolean»"yes",
  "input_method": «`environment`»"env",
  ‹'supports_noop'?»"suports_noop": true,
  "implementations": [{"name": «'wrong.sh'?»"wrogn.sh"}, «needs 'name'»{}],
  "parameters": {
    "a": {"type": "«'String'?»Strng"},
    "b": «must be a map»"String",
    "c": {"type": "«'Integer'?»Intger", «'sensitive'?»"sensitve": true}
  }
}"#;
    let lacking = r#"{"files": [«does not exist»"demo/files/a", «not installed»"kit/files/b"],
  "parameters": {"size": {"type": "Integer", "default": ‹the default of 'size'»"big"}}}"#;
    let partly = r#"{"implementations": [{"name": "partly.sh", "files": [‹not installed»"kit/files/b"]}, {"name": "wrong.sh"}]}"#;
    let scripts = ["tasks/wrong.sh", "tasks/lacking.sh", "tasks/partly.sh"].map(|file| (file, ""));
    let metadata = [
        ("tasks/wrong.json", wrong),
        ("tasks/lacking.json", lacking),
        ("tasks/partly.json", partly),
    ];
    finds(&Project::named(), &[scripts, metadata].concat());
}

#[test]
fn metadata_that_is_not_json_has_one_error() {
    let commented = "{\n  «no comments»// about it\n  \"description\": \"x\"}";
    let run_on = r#"{"description": "x" «missing comma»"private": true}"#;
    let scripts = [("tasks/a.sh", ""), ("tasks/b.sh", "")];
    finds(
        &Project::named(),
        &[scripts, [("tasks/a.json", commented), ("tasks/b.json", run_on)]].concat(),
    );
}

#[test]
fn an_empty_plan_is_named() {
    project()
        .write("plans/it.yaml", "")
        .run("check")
        .failed()
        .prints(&["plans/it.yaml: a plan needs 'steps'"]);
}

#[test]
fn files_that_no_name_reaches_are_warned_of() {
    let project = project();
    for file in [
        "plans/deploy.yml",
        "plans/Deploy.pp",
        "tasks/my-task.json",
        "plans/README.md",
        "plans/.it.yaml.swp",
    ] {
        project.write(file, "");
    }
    project.run("check").ok().prints(&[
        "deploy.yml is never read",
        "end in .yaml",
        "Deploy.pp",
        "my-task.json",
        "3 warnings",
    ]);
    project.write("bolt-project.yaml", "").run("check").ok().prints(&["are not checked", "`name`"]);
}

#[test]
fn whatever_is_wanted_of_a_module_that_is_not_installed_says_so() {
    let code = "
plan demo::it(«module install»Kit::Port $port) {
  «module install»kit::double(1)
  epp(«module install»'kit/motd.epp')
}";
    let steps = "
steps:
- {script: ‹module install»kit/scripts/up.sh, targets: localhost}
- {task: «module install»kit::up, targets: localhost}";
    finds(
        &Project::named(),
        &[
            ("bolt-project.yaml", "name: demo\nmodules: [acme/kit]"),
            ("inventory.yaml", "targets: {_plugin: «module install»kit}"),
            ("plans/it.pp", code),
            ("plans/steps.yaml", steps),
            ("tasks/it.sh", ""),
            ("tasks/it.json", r#"{"files": [«module install»"kit/files/a"]}"#),
        ],
    );
}

#[test]
fn the_nodes_of_version_1_are_one_finding() {
    finds(&project(), &[("inventory.yaml", "nodes: «rename it to `targets`»[web1]")]);
}
