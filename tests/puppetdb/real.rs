//! Debian's PuppetDB, with PostgreSQL and client certificates. It is one test, since the server is
//! slow to start.

use std::fs;

use serde_json::{Value, json};

use super::mock::{Mock, Reply, configure};
use super::{listed, plan};
use crate::support::{Lab, Project, wait_until};

/// Its port is left to the default.
const SERVER: &str = "server_urls: ['https://10.77.0.11']";
const OPERATOR: &str = "cacert: ca.pem, cert: operator.pem, key: operator.key";

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn debians_server_takes_commands_and_answers_queries() {
    let lab = Lab::of(&["puppetdb"]);
    lab.on(1, "systemctl start puppetdb || { journalctl -n 40 -u puppetdb >&2; exit 1; }");
    let project = lab.project();
    project.write("../home/.puppetlabs/client-tools/puppetdb.conf", "{}");
    for file in fs::read_dir(lab.root(1).join("etc/puppetdb/ssl")).unwrap().map(Result::unwrap) {
        project.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    // Nothing listens at the first address.
    let urls = "server_urls: ['https://10.77.0.11:1', 'https://10.77.0.11:8081']";
    configure(&project, &format!("{urls}, {OPERATOR}"));
    store_facts(&lab, &project);
    configure(&project, &format!("{SERVER}, {OPERATOR}"));
    select_targets(&lab, &project);
    read_facts(&project);
    refuse_strangers(&lab, &project);
    fall_back_on_the_certificate(&project);
}

fn stored_nodes(lab: &Lab) -> String {
    let query = "select string_agg(certname, ' ' order by certname) from factsets";
    lab.on(1, &format!("cd /; runuser -u postgres -- psql -At puppetdb -c \"{query}\""))
}

/// Returns a call that replaces a node's facts.
fn replace_facts(certname: &str, role: &str) -> String {
    let values = format!(
        "{{role => {role}, networking => {{ip => '10.77.0.11'}}, disks => [{{size => 5}}], \
         ports => {{'80' => open}}, motto => 'é \"日本\"'}}"
    );
    format!(
        "puppetdb_command('replace_facts', 5, {{certname => '{certname}', environment => dev, \
         producer => volley, producer_timestamp => Timestamp().strftime('%FT%TZ'), values => {values}}})\n"
    )
}

fn store_facts(lab: &Lab, project: &Project) {
    plan(project, &replace_facts("dry.test", "web")).run("plan run demo::it --noop").ok();
    let nodes = [("10.77.0.11", "host"), ("web.test", "web"), ("all", "odd")];
    let commands = String::from_iter(nodes.map(|(name, role)| replace_facts(name, role)));
    plan(project, &commands).run("plan run demo::it").ok().complains(&["puppetdb_failover"]);
    wait_until("the commands are carried out", || stored_nodes(lab) == "10.77.0.11 all web.test");

    plan(project, "puppetdb_command('no_such_command', 5, {certname => 'a'})");
    project.run("plan run demo::it").failed().complains(&["has not taken the command", "400"]);
}

fn select_targets(lab: &Lab, project: &Project) {
    let with_role = |role: &str| format!("-q 'inventory[certname] {{ facts.role = \"{role}\" }}'");
    project
        .run(&format!("command run 'touch /run/queried' --user root {}", with_role("host")))
        .ok();
    assert!(lab.root(1).join("run/queried").exists());
    assert_eq!(listed(project, &with_role("web")), json!(["web.test"]));
    let show = |flags: &str| project.run(&format!("inventory show {flags}"));
    show(&with_role("none")).ok().complains(&["selects no node"]);
    show(&with_role("odd")).failed().complains(&["would be read as a group"]);
    show("-q 'nodes[certname] {'").failed().complains(&["400 Bad Request", "PQL parse error"]);

    project.write(
        "inventory.yaml",
        "targets:\n\
         - _plugin: puppetdb\n  \
           query: [from, inventory, ['=', facts.role, web]]\n  \
           target_mapping:\n    \
             name: certname\n    \
             uri: facts.networking.ip\n    \
             vars: {size: facts.disks.0.size, http: facts.ports.80, motto: facts.motto}",
    );
    let target = &listed(project, "--detail")[0];
    assert_eq!(target["vars"], json!({"size": 5, "http": "open", "motto": "é \"日本\""}));
    let outcome = project.json("command run hostname --user root -t web.test").ok();
    assert_eq!(outcome.value("web.test")["stdout"], "h1.lab.test\n");
}

fn read_facts(project: &Project) {
    // These are more names than Volley puts into one query.
    let body = "run_plan('puppetdb_fact', 'web.test')\n\
                $many = range(1, 600).map |$number| { \"n${number}\" } + ['web.test', \"it's\"]\n\
                return [get_target('web.test').facts['role'], puppetdb_fact($many).keys]";
    // The target is looked up by its host, whose role is not that of its name.
    let value: Value = plan(project, body).json("plan run demo::it").ok().document();
    assert_eq!(value, json!(["host", ["web.test"]]));
    let outcome = project.run("plan run puppetdb_fact -t web.test,absent.test").failed();
    outcome.complains(&["PuppetDB has no facts for absent.test"]);
}

fn refuse_strangers(lab: &Lab, project: &Project) {
    project.write("inventory.yaml", "");
    plan(project, &replace_facts("stranger.test", "web"));
    lab.on(1, "ip address add 10.77.0.99/24 dev eth0");
    for (settings, why) in [
        (format!("{SERVER}, cacert: other-ca.pem"), "is not trusted"),
        (format!("server_urls: 'https://10.77.0.99', {OPERATOR}"), "not valid for name"),
        (
            format!("{SERVER}, cacert: ca.pem, cert: unlisted.pem, key: unlisted.key"),
            "403 Forbidden",
        ),
        (
            format!("{SERVER}, cacert: ca.pem, cert: operator.pem, key: ca.key"),
            "cannot be used with",
        ),
    ] {
        let error = configure(project, &settings).json("plan run demo::it").failed().document();
        let error = error.get("_error").unwrap_or(&error);
        assert_eq!(error["kind"], "bolt/puppetdb-error");
        assert!(error["msg"].as_str().unwrap().contains(why), "{error}");
    }
    for identity in ["", ", cert: forged.pem, key: forged.key"] {
        configure(project, &format!("{SERVER}, cacert: ca.pem{identity}"));
        project.run("inventory show -q 'nodes {}'").failed().complains(&["`cert` and `key`"]);
    }
    assert_eq!(stored_nodes(lab), "10.77.0.11 all web.test");
}

/// Debian's server checks no tokens, so the mock refuses one. The lab only lends the certificate.
fn fall_back_on_the_certificate(lab_project: &Project) {
    let mock = Mock::start();
    let project = mock.project();
    for file in ["ca.pem", "operator.pem", "operator.key"] {
        project.write(file, lab_project.read(file));
    }
    project.write("../home/.puppetlabs/token", "expired");
    configure(&project, &format!("server_urls: '{}', {OPERATOR}", mock.url));
    mock.reply([Reply::Status(401, "expired"), Reply::nodes(&[])]);
    plan(&project, "puppetdb_query('a') puppetdb_query('b')").run("plan run demo::it").ok();
    let requests = mock.requests();
    let has_token = requests.iter().map(|it| it.headers.contains_key("x-authentication"));
    assert_eq!(Vec::from_iter(has_token), [true, false, false]);
}
