//! Targets that a plan makes or changes, and the plan `facts`.

use serde_json::json;

use super::{plan, value_of};
use crate::support::fleet::fleet;
use crate::support::{Sshd, block_in};

#[test]
fn the_plan_facts_stores_them_for_the_later_steps_of_any_plan() {
    let project = fleet(2);
    let family = project.json("task run facts -t web1").ok().value("web1")["os"]["family"].clone();
    let code = "$found = run_plan('facts', 'web1,down') return [$found.error_set.names, get_target('web1').facts['os']['family'], get_target('web2').facts]";
    assert_eq!(value_of(&project, code), json!([["down"], family, {}]));
    project.plan("jinja", r#"
steps:
  - {plan: facts, targets: web}
  - {name: each, targets: web, rollout: {steps: [{name: family, eval: "{{ target.facts.os.family }}"}]}}
return: "{{ each[1].steps.family }}""#);
    assert_eq!(project.json("plan run demo::jinja --noop").ok().document(), family);
    let inside = project
        .read("plans/jinja.yaml")
        .replace("  - {plan: facts, targets: web}\n", "")
        .replace("steps: [", "steps: [{plan: facts}, ");
    assert_eq!(
        project.write("plans/jinja.yaml", inside).json("plan run demo::jinja").ok().document(),
        family
    );
    project.write("plans/families.pp", block_in("reference/facts.md", "puppet"));
    assert_eq!(
        project.json("plan run demo::families -t web1").ok().document(),
        json!({"web1": family})
    );
}

#[test]
fn data_from_a_target_is_never_a_plugin_reference() {
    let project = fleet(1);
    let reference = "{'_plugin' => 'task', 'task' => 'demo::mark'}";
    let code = format!(
        "$t = get_target('web1') $t.add_facts({{'a' => {reference}}}) $t.set_var('b', {reference}) return [$t.facts['a']['task'], $t.vars['b']['task']]"
    );
    assert_eq!(value_of(&project, &code), json!(["demo::mark", "demo::mark"]));
    plan(
        &project,
        "it",
        "",
        &format!("get_target('web1').set_config(['ssh', 'user'], {reference})"),
    )
    .run("plan run demo::it")
    .failed()
    .complains(&["resolve_references"]);
    assert_eq!(project.read("log"), "");
    let project = project.env("WORD", "found");
    assert_eq!(
        value_of(
            &project,
            "return resolve_references({'a' => {'_plugin' => 'env_var', 'var' => 'WORD'}})"
        ),
        json!({"a": "found"})
    );
}

#[test]
fn rich_values_pass_through_vars_and_other_plans_whole() {
    let project = fleet(1);
    plan(
        &project,
        "sub",
        "Timestamp $at, Hash[Integer, Regexp] $table",
        "return [$at + 1, $table]",
    );
    let code = "$t = get_target('web1').set_var('key', Sensitive('hush'))
[$at, $table] = run_plan('demo::sub', at => Timestamp(0), table => {1 => /a/})
return [$t.vars['key'].unwrap, $at.strftime('%S'), 'a' =~ $table[1], $at]";
    assert_eq!(
        value_of(&project, code),
        json!(["hush", "01", true, "1970-01-01T00:00:01.000000000 UTC"])
    );
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_target_whose_configuration_changes_is_connected_anew() {
    let sshd = Sshd::start("");
    let code = "$copy = Target.new(name => 'copy', config => get_target('box').config)
$before = run_command('true', $copy).ok
$copy.set_config(['ssh', 'port'], 1)
return [$before, $copy.port, run_command('true', $copy, '_catch_errors' => true).first.error.issue_code]";
    let project = sshd.project();
    let outcome = plan(&project, "it", "", code).json("plan run demo::it --reconnect-timeout 1");
    assert_eq!(outcome.ok().document(), json!([true, 1, "CONNECT_ERROR"]));
}
