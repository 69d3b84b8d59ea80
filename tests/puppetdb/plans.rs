//! The plan functions: what a resume replays, and that a command never arrives twice.

use nix::sys::signal::Signal;
use serde_json::json;

use super::mock::{DOWN, Mock, Reply, configure};
use super::plan;
use crate::support::fleet::{latest_id, remove, take_log, take_sorted_log};
use crate::support::{Project, REPOSITORY};

const COMMAND: &str = "puppetdb_command('replace_facts', 5, {certname => 'a&b=c', values => {}})";
const MARK: &str = "run_task('demo::mark', 'web1', step => go)";

fn journal(project: &Project) -> String {
    project.read(&format!(".volley/runs/{}.jsonl", latest_id(project)))
}

#[test]
fn a_resume_replays_what_a_query_answered() {
    let mock = Mock::start();
    for names in [
        "puppetdb_query('x').map |$it| { $it['certname'] }",
        "puppetdb_fact(['web1', 'web2', 'web3']).keys",
        "resolve_references({it => {'_plugin' => puppetdb, query => x}})['it'].map |$it| { $it['uri'] }",
    ] {
        let project = mock.project();
        plan(&project, &format!("run_task('demo::mark', {names}, step => go)"));
        mock.reply([Reply::nodes(&["web1", "web2"])]);
        project.write("fail-web2-go", "").run("plan run demo::it").failed();
        assert_eq!(
            (take_sorted_log(&project), mock.requests().len()),
            ("web1 go, web2 go".into(), 1)
        );

        remove(&project, "fail-web2-go");
        mock.reply([Reply::nodes(&["web3"])]);
        project.run("plan resume").ok();
        assert_eq!((take_log(&project), mock.requests().len()), ("web2 go".into(), 0));
    }
}

#[test]
fn a_query_that_nothing_has_acted_on_or_that_was_edited_is_made_again() {
    let mock = Mock::start();
    let project = mock.project();
    let body = "$rows = puppetdb_query('old')\n\
                if $rows.empty { fail_plan('none') }\n\
                run_task('demo::mark', $rows[0]['certname'], step => go)";
    mock.reply([Reply::nodes(&[])]);
    plan(&project, body).run("plan run demo::it").failed();
    mock.reply([Reply::nodes(&["web1"])]);
    project.write("fail-web1-go", "").run("plan resume").failed();
    mock.reply([Reply::nodes(&["web2"])]);
    plan(&project, &body.replace("old", "new")).run("plan resume").ok();
    assert_eq!(take_log(&project), "web1 go, web2 go");
}

#[test]
fn an_answer_with_a_secret_is_not_recorded_and_must_stay_the_same() {
    let mock = Mock::start();
    let project = mock.project();
    let row = |password| Reply::Json(json!([{"parameters": {"password": password}}]));
    plan(&project, &format!("puppetdb_query('resources {{}}') {MARK}"));
    mock.reply([row("hunter2")]);
    project.write("fail-web1-go", "").run("plan run demo::it").failed();
    project.run("plan resume").failed();
    assert_eq!(take_log(&project), "web1 go, web1 go");

    remove(&project, "fail-web1-go");
    mock.reply([row("hunter3")]);
    project.run("plan resume").failed().complains(&["the answer to puppetdb_query at", "it.pp:2"]);
    assert_eq!(take_log(&project), "");
    project.run("plan resume --accept-changes").ok();
    assert_eq!(take_log(&project), "web1 go");
    assert!(!journal(&project).contains("hunter") && journal(&project).contains("argon2id:"));
}

#[test]
fn a_command_is_sent_once_and_not_by_a_dry_run() {
    let mock = Mock::start();
    let project = mock.project();
    configure(&project, &format!("server_urls: ['{DOWN}', '{}']", mock.url));
    let body = format!("puppetdb_query('x') $id = {COMMAND} {MARK} return $id");
    mock.reply([Reply::nodes(&[])]);
    plan(&project, &body).run("plan run demo::it --noop").ok().prints(&["replace_facts for a&b=c"]);
    let paths = || Vec::from_iter(mock.requests().into_iter().map(|request| request.path));
    assert_eq!(paths(), ["/pdb/query/v4"]);

    mock.reply([Reply::nodes(&[]), Reply::queued("first"), Reply::queued("second")]);
    project.write("fail-web1-go", "").run("plan run demo::it").failed();
    assert_eq!(paths()[1..], ["/pdb/cmd/v1?command=replace_facts&version=5&certname=a%26b%3Dc"]);
    remove(&project, "fail-web1-go");
    plan(&project, &body.replace("{}", "{a => 1}")).run("plan resume").failed();
    assert_eq!(plan(&project, &body).json("plan resume").ok().document(), "first");
    assert_eq!(paths(), [""; 0]);
}

#[test]
fn a_command_that_may_have_arrived_goes_to_no_other_server() {
    let [first, second] = [Mock::start(), Mock::start()];
    let project = first.project();
    let urls = format!("server_urls: ['{DOWN}', '{}', '{}']", first.url, second.url);
    configure(&project, &format!("{urls}, read_timeout: 1"));
    plan(&project, &format!("{COMMAND} {MARK}"));
    for reply in
        [Reply::Raw(String::new()), Reply::Silence, Reply::Status(502, ""), Reply::nodes(&[])]
    {
        first.reply([reply, Reply::queued("again")]);
        let kind = |line: &str| project.json(line).failed().document()["kind"].clone();
        assert_eq!(kind("plan run demo::it"), "volley/outcome-unknown");
        assert_eq!(kind(&format!("plan resume {}", latest_id(&project))), "volley/outcome-unknown");
        assert_eq!((first.requests().len(), second.requests().len()), (1, 0));
    }
    assert_eq!(take_log(&project), "");
    project.run("plan resume --retry-unknown").ok();
    assert_eq!((first.requests().len(), take_log(&project)), (1, "web1 go".into()));
}

#[test]
fn a_command_in_flight_when_the_run_dies_waits_for_the_operator() {
    let mock = Mock::start();
    let project = mock.project();
    plan(&project, &format!("catch_errors() || {{ {COMMAND} }} {MARK}"));
    mock.reply([Reply::Silence]);
    let running = project.start("plan run demo::it");
    mock.wait_for_request();
    running.signal(Signal::SIGKILL);
    running.finish();
    project.run("plan resume").failed().complains(&["--assume-done puppetdb://default"]);
    assert_eq!(take_log(&project), "");
    project.run("plan resume --assume-done puppetdb://default").ok();
    assert_eq!((mock.requests().len(), take_log(&project)), (1, "web1 go".into()));
}

#[test]
fn a_refused_command_can_be_caught_or_sent_again() {
    let mock = Mock::start();
    let project = mock.project();
    mock.reply([Reply::Status(400, "no such version")]);
    let catch = format!("return catch_errors(['bolt/puppetdb-error']) || {{ {COMMAND} }}.msg");
    plan(&project, &catch).run("plan run demo::it").ok().prints(&["no such version"]);
    plan(&project, &format!("return {COMMAND}")).run("plan run demo::it").failed();
    mock.reply([Reply::queued("taken")]);
    assert_eq!(project.json("plan resume").ok().document(), "taken");
}

#[test]
fn a_rollout_sends_each_turns_command_once() {
    let mock = Mock::start();
    let project = mock.project();
    let command = "puppetdb_command('deactivate_node', 3, {certname => get_target($targets).name})";
    project.write(
        "plans/retire.pp",
        format!("plan demo::retire(TargetSpec $targets) {{ {command} }}"),
    );
    let steps = "[{plan: demo::retire}, {task: demo::mark, parameters: {step: go}}]";
    project
        .plan("all", &format!("steps: [{{targets: web, rollout: {{batch: 1, steps: {steps}}}}}]"));
    mock.reply([Reply::queued("id")]);
    project.write("fail-web2-go", "").run("plan run demo::all").failed();
    remove(&project, "fail-web2-go");
    project.run("plan resume").ok();
    let certnames =
        Vec::from_iter(mock.requests().into_iter().map(|it| it.body["certname"].clone()));
    assert_eq!(certnames, ["web1", "web2", "web3"]);
}

#[test]
fn an_interrupt_ends_the_wait_for_a_query() {
    let mock = Mock::start();
    let project = mock.project();
    mock.reply([Reply::Silence]);
    let running = plan(&project, &format!("puppetdb_query('x') {MARK}")).start("plan run demo::it");
    mock.wait_for_request();
    running.interrupt();
    running.finish().exits(130).complains(&["while it waited for PuppetDB"]);
    assert_eq!(take_log(&project), "");
}

#[test]
fn a_wrong_call_sends_nothing() {
    let mock = Mock::start();
    let project = mock.project();
    for (call, complaint) in [
        ("puppetdb_query(1)", "write puppetdb_query(query, [instance])"),
        ("puppetdb_fact('web1')", "write puppetdb_fact(certnames, [instance])"),
        ("puppetdb_command('a', '5', {certname => a})", "cannot take (String, String, Hash)"),
        ("puppetdb_command('a', 5, {})", "has no 'certname'"),
        ("puppetdb_command('a', 5, {certname => a, b => Sensitive(c)})", "not Sensitive"),
        (&format!("{MARK} puppetdb_query('x', 'absent')"), "no PuppetDB instance named 'absent'"),
    ] {
        plan(&project, call).run("plan run demo::it").failed().complains(&[complaint, "it.pp:2"]);
    }
    plan(configure(&project, ""), &format!("{MARK} {COMMAND}"));
    project.run("plan run demo::it").failed().complains(&["needs the setting 'server_urls'"]);
    assert_eq!((mock.requests().len(), take_log(&project)), (0, String::new()));
}

/// The sample may never be rewritten: it stands for what users have on their disks. It has an
/// answer, the hash of another, and a command that was sent to the instance `gone`.
#[test]
fn a_stored_journal_is_resumed() {
    let mock = Mock::start();
    let project = mock.project();
    project.copy_from(format!("{REPOSITORY}/tests/puppetdb/sample").as_ref(), str::to_owned);
    std::fs::create_dir(project.path(".volley")).unwrap();
    std::fs::rename(project.path("runs"), project.path(".volley/runs")).unwrap();
    let instances = format!("puppetdb-instances: {{gone: {{server_urls: '{DOWN}'}}}}");
    project.write("bolt-project.yaml", project.read("bolt-project.yaml") + &instances);
    mock.reply([Reply::Json(json!([{"password": "hunter2"}]))]);
    assert_eq!(project.json("plan resume").ok().document(), json!([[{"certname": "web1"}], "id"]));
}
