//! The inventory's `pool`.

use serde_json::{Value, json};

use super::{SshPool, log_command};
use crate::support::{Project, assert_has};

const INVENTORY: &str = "
config: {pool: eu}
targets: [plain, localhost]
groups:
- name: america
  config: {pool: us}
  targets:
  - grouped
  - {uri: own, config: {pool: no}}
  - {uri: direct, config: {pool: false}}
  - {uri: unset, config: {pool: null}}
  - {uri: supplied, config: {pool: {_plugin: env_var, var: REGION}}}
  groups: [{name: west, config: {pool: us-west}, targets: [nested]}]
";

/// Returns each target's pool, as `inventory show --detail` has it.
fn pools(project: &Project, targets: &str) -> Value {
    let document = project.json(&format!("inventory show --detail -t {targets}")).ok().document();
    let pool = |target: &Value| {
        (target["name"].as_str().unwrap().to_owned(), target["config"]["pool"].clone())
    };
    document["targets"].as_array().unwrap().iter().map(pool).collect()
}

#[test]
fn pool_is_merged_like_transport() {
    let project = Project::named().env("REGION", "asia");
    project.write("inventory.yaml", INVENTORY).run("check").ok();
    let expected = json!({
        "plain": "eu", "localhost": null, "grouped": "us", "own": "no", "direct": null, "unset": "us",
        "supplied": "asia", "nested": "us-west", "ssh://unlisted": "eu",
    });
    assert_eq!(pools(&project, "all,ssh://unlisted"), expected);
    // There is no NATS server, and the workstation needs none.
    project.run("command run true -t localhost").ok();

    project
        .write("../home/.puppetlabs/etc/bolt/bolt-defaults.yaml", "inventory-config: {pool: home}")
        .write("inventory.yaml", "targets: [plain, {uri: own, config: {pool: eu}}]");
    assert_eq!(
        pools(&project, "all,localhost"),
        json!({"plain": "home", "own": "eu", "localhost": null})
    );
}

/// If it were ignored, the run would go to the same address in the controller's network.
#[test]
fn a_pool_that_is_misspelt_misplaced_or_invalid_is_an_error() {
    let project = Project::named();
    for (entry, hint) in [
        ("config: {pol: eu}", "did you mean 'pool'?"),
        ("pool: eu", "config: {pool: ...}"),
        ("config: {ssh: {pool: eu}}", "error: unknown key 'pool' in 'ssh'"),
        ("config: {pool: eu.*}", "lower-case letters"),
        ("config: {pool: true}", "or false"),
        ("config: {pool: ''}", "or false"),
        ("config: {pool: [eu, us]}", "or false"),
        ("config: {pool: eu, transport: remote}", "run-on"),
    ] {
        project.write("inventory.yaml", format!("targets:\n- {{uri: '127.0.0.1:1', {entry}}}"));
        project.run("command run true -t all").failed().complains(&["inventory.yaml:2:", hint]);
    }
    project.write("bolt-project.yaml", "pool: eu");
    project
        .run("inventory show")
        .failed()
        .complains(&["bolt-project.yaml:1:", "in inventory.yaml"]);
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_plan_can_read_set_and_copy_a_targets_pool() {
    let pool = SshPool::start();
    let project = pool.project();
    project.write("inventory.yaml", project.read("inventory.yaml").replace("pool: eu, ", ""));
    let plan = "plan demo::it(String $command) {
      $box = get_target('box')
      $try = [$box.config['pool'], run_command($command, $box, _catch_errors => true).ok]
      set_config($box, 'pool', 'eu')
      $pooled = [$box.config['pool'], run_command($command, $box).ok]
      $copy = Target.new({name => 'copy', config => $box.config})
      $copied = [$copy.config['pool'], run_command($command, $copy).ok]
      set_config($box, 'pool', false)
      return [$try, $pooled, $copied, run_command($command, $box, _catch_errors => true).first.error.msg] }";
    let line = format!("plan run demo::it command='{}'", log_command(&project));
    let results = project.write("plans/it.pp", plan).json(&line).ok().document();
    assert_eq!(
        results.as_array().unwrap()[..3],
        [json!([null, false]), json!(["eu", true]), json!(["eu", true])]
    );
    assert_has(results[3].as_str().unwrap(), &["host key"]);
    assert_eq!((project.read("log"), pool.sshd.logins()), ("ran\nran\n".into(), 2));
}
