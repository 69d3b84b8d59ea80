//! Targets from PuppetDB: `--query`, the plugin, and names that a plan passes on.

use serde_json::{Value, json};

use super::mock::{Mock, Reply};
use super::{listed, plan};
use crate::support::example_in;
use crate::support::fleet::{remove, take_log, take_sorted_log};

/// The names that a selection would take for something other than one node.
const MISLEADING: [&str; 9] =
    ["all", "web", "web*", "web1,web2", "web1 lb", "!web1", "-x", "local://x", "localhost"];

fn fact(certname: &str, path: Value, value: Value) -> Value {
    json!({"certname": certname, "path": path, "value": value})
}

#[test]
fn a_query_selects_targets_and_a_resume_keeps_them() {
    let mock = Mock::start();
    let project = mock.project();
    mock.reply([Reply::nodes(&["web1", "web3", "web1"])]);
    project.write("fail-web3-go", "");
    project.run("task run demo::mark step=go -q 'nodes {}'").failed();
    assert_eq!((take_sorted_log(&project), mock.requests().len()), ("web1 go, web3 go".into(), 1));

    remove(&project, "fail-web3-go");
    mock.reply([Reply::nodes(&["web2"])]);
    project.run("plan resume -q x").failed().complains(&["cannot be given other targets"]);
    project.run("plan resume").ok();
    assert_eq!((take_log(&project), mock.requests().len()), ("web3 go".into(), 0));

    project.write("plans/names.pp", "plan demo::names(TargetSpec $targets) { return $targets }");
    assert_eq!(project.json("plan run demo::names -q x").ok().document(), "web2");
    plan(&project, "").run("plan run demo::it -q x").failed().complains(&["--query would not"]);
}

#[test]
fn a_query_that_gives_no_names_says_so() {
    let mock = Mock::start();
    let project = mock.project();
    mock.reply([Reply::nodes(&[])]);
    for verb in ["task run demo::mark step=go", "plan run facts", "inventory show"] {
        project.run(&format!("{verb} -q x")).ok().complains(&["selects no node", "no_targets"]);
    }
    mock.reply([Reply::Json(json!([{"certname": "web1"}, {"count": 2}]))]);
    project.run("task run demo::mark step=go -q x").failed().complains(&["has no 'certname'"]);
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_certname_is_never_a_group_a_pattern_or_an_address() {
    let mock = Mock::start();
    let project = mock.project();
    for name in MISLEADING {
        mock.reply([Reply::nodes(&["web3", name])]);
        let refusal = format!("a node named {name:?}");
        project.run("task run demo::mark step=go -q x").failed().complains(&[&refusal]);
        plan(
            &project,
            "run_task('demo::mark', puppetdb_query('x').map |$it| { $it['certname'] }.join(','), step => go)",
        );
        project.run("plan run demo::it").failed().complains(&[&refusal]);
    }
    for verb in ["plan run facts", "inventory show"] {
        project.run(&format!("{verb} -q x")).failed().complains(&["this machine"]);
    }
    plan(&project, "Target.new(puppetdb_query('x')[1]['certname'])");
    project.run("plan run demo::it").failed().complains(&["this machine"]);
    assert_eq!(take_log(&project), "");

    // A plan that only looks at such a name, and acts on the others, is not held up.
    plan(&project, "run_task('demo::mark', puppetdb_query('x')[0]['certname'], step => go)");
    project.run("plan run demo::it").ok();
    assert_eq!(take_log(&project), "web3 go");

    mock.reply([Reply::nodes(&["web"])]);
    plan(
        &project,
        "get_targets(resolve_references({'_plugin' => puppetdb, query => x})[0]['uri'])",
    );
    project.run("plan run demo::it").failed().complains(&["would be read as a group"]);
}

#[test]
fn the_plugin_maps_facts_as_the_manual_shows() {
    let mock = Mock::start();
    let project = mock.project();
    project.write("inventory.yaml", example_in("reference/puppetdb.md"));
    let facts = json!([
        fact("a.test", json!(["networking", "ip"]), json!("192.0.2.1")),
        fact("a.test", json!(["os", "release", "major"]), json!("12")),
        fact("b.test", json!(["networking", "ip"]), json!("2001:db8::2")),
    ]);
    mock.reply([Reply::nodes(&["a.test", "b.test"]), Reply::Json(facts)]);
    let outcome = project.json("inventory show --detail -t debian").ok();
    let targets = outcome.document()["targets"].clone();
    let shown = |at: usize| json!([targets[at]["name"], targets[at]["uri"], targets[at]["vars"]]);
    assert_eq!(shown(0), json!(["a.test", "192.0.2.1", {"release": "12"}]));
    assert_eq!(shown(1)[1], "[2001:db8::2]");
    outcome.complains(&["facts.os.release.major for b.test", "puppetdb_missing_fact"]);
    assert_eq!(mock.requests()[1].path, "/pdb/query/v4/fact-contents");

    project.write("inventory.yaml", "targets: {_plugin: puppetdb, query: [from, nodes]}");
    mock.reply([Reply::nodes(&["a.test"])]);
    assert_eq!(listed(&project, ""), json!(["a.test"]));
    let [request] = &mock.requests()[..] else { panic!("not one request") };
    assert_eq!(request.body, json!({"query": ["from", "nodes"]}));
}

#[test]
fn a_node_cannot_lead_the_plugin_to_the_workstation() {
    let mock = Mock::start();
    let project = mock.project();
    let reference = json!({"_plugin": "task", "task": "demo::mark", "parameters": {"step": "go"}});
    for (certname, mapping, value, why) in [
        ("local://x", "", json!(1), "its certname would be read as an address"),
        ("ssh://a", "uri: certname", json!(1), "its certname would be read as an address"),
        ("localhost", "", json!(1), "this machine"),
        ("*", "name: certname", json!(1), "a pattern"),
        ("a", "name: facts.it", json!("localhost"), "this machine"),
        ("a", "uri: facts.it", json!("local://x"), "not the address of another machine"),
        ("a", "uri: facts.it", json!("-oProxyCommand=x"), "not the address of another machine"),
        ("a", "vars: {it: facts.it}", reference, "is a plugin reference"),
        ("all", "", json!(1), "already the name of a group"),
    ] {
        let plugin = format!("{{_plugin: puppetdb, query: x, target_mapping: {{{mapping}}}}}");
        project.write("inventory.yaml", format!("targets: {plugin}"));
        let facts = json!([fact(certname, json!(["it"]), value)]);
        mock.reply([Reply::nodes(&[certname]), Reply::Json(facts)]);
        project.run("inventory show --detail").failed().complains(&[why]);
    }
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_resume_keeps_to_the_members_that_the_plugin_gave() {
    let mock = Mock::start();
    let project = mock.project();
    let plugin = "{_plugin: puppetdb, query: x, target_mapping: {name: certname}}";
    let group = format!("groups: [{{name: found, targets: {plugin}}}, ");
    project.write("inventory.yaml", project.read("inventory.yaml").replace("groups: [", &group));
    mock.reply([Reply::nodes(&["web1"])]);
    project.write("fail-web1-go", "").run("task run demo::mark step=go -t found").failed();
    remove(&project, "fail-web1-go");
    mock.reply([Reply::nodes(&["web1", "web2"])]);
    project.run("plan resume").ok();
    assert_eq!(take_log(&project), "web1 go, web1 go");
}
