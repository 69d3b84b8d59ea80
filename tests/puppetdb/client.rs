//! The settings, failover, credentials and bounds.

use serde_json::json;

use super::mock::{DOWN, Mock, Reply, configure};
use super::{listed, plan};
use crate::support::fleet::latest_id;

const USER_DEFAULTS: &str = "../home/.puppetlabs/etc/bolt/bolt-defaults.yaml";
const CONF: &str = "../home/.puppetlabs/client-tools/puppetdb.conf";

#[test]
fn the_layers_are_merged_by_key_and_a_named_instance_stands_alone() {
    let mock = Mock::start();
    let url = &mock.url;
    let project = mock.project().env("PDB", &format!("{url}/named/"));
    let conf = json!({"puppetdb": {"server_urls": format!("{url}/conf"), "token-file": "x"}});
    project
        .write(CONF, conf.to_string())
        .write(USER_DEFAULTS, "puppetdb: {headers: {X-Layer: user}, token: ~/absent}")
        .write("../home/.puppetlabs/token", "users-own\n")
        .write("token", "projects-own\n")
        .write(
            "bolt-project.yaml",
            "puppetdb: {token: token}\n\
             puppetdb-instances:\n  \
               named: {server_urls: [{_plugin: env_var, var: PDB}]}\n  \
               bare: {server_urls: {_plugin: env_var, var: PDB}, token: null}",
        );
    mock.reply([Reply::nodes(&["web1"])]);
    for (flags, path, token, layer) in [
        ("", "/conf/pdb/query/v4", Some("projects-own"), Some("user")),
        ("--puppetdb named", "/named/pdb/query/v4", Some("users-own"), None),
        ("--puppetdb bare", "/named/pdb/query/v4", None, None),
    ] {
        assert_eq!(listed(&project, &format!("-q 'nodes {{}}' {flags}")), json!(["web1"]));
        let [request] = &mock.requests()[..] else { panic!("not one request") };
        let header = |name| request.headers.get(name).map(String::as_str);
        assert_eq!((&*request.path, header("x-authentication")), (path, token));
        assert_eq!((header("x-layer"), &request.body), (layer, &json!({"query": "nodes {}"})));
    }
    project.run("inventory show -q x --puppetdb nmaed").failed().complains(&["'named'?"]);
}

#[test]
fn wrong_settings_are_refused_before_any_request() {
    let mock = Mock::start();
    let project = mock.project();
    project.write("text", "two\nlines");
    let url = format!("server_urls: '{}'", mock.url);
    for (settings, complaint) in [
        (String::new(), "needs the setting 'server_urls'"),
        ("server_urls: ['127.0.0.1:1']".into(), "not a web address"),
        ("server_urls: 'https://127.0.0.1:1'".into(), "needs the setting 'cacert'"),
        (format!("{url}, cert: text"), "needs the setting 'key'"),
        (format!("{url}, cacert: text"), "holds no certificate"),
        (format!("{url}, cert: text, key: text"), "holds no private key"),
        (format!("{url}, token: text"), "not one line"),
        (format!("{url}, token: hunter2"), "'token' cannot be read"),
        (format!("{url}, headers: {{a b: hunter2}}"), "cannot be sent as a header"),
        (format!("{url}, read_timeout: 0"), "out of range"),
    ] {
        let outcome = configure(&project, &settings).run("inventory show -q x").failed();
        outcome.complains(&[complaint, "hint: "]).never_shows("hunter2");
    }
    assert!(mock.requests().is_empty());

    mock.reply([Reply::nodes(&["web1"])]);
    configure(&project, &url).write(CONF, "{");
    project.run("inventory show -q x").ok().complains(&["puppetdb.conf:1", "puppetdb_conf"]);
}

#[test]
fn a_query_fails_over_unless_it_is_itself_at_fault() {
    let [first, second] = [Mock::start(), Mock::start()];
    let project = first.project();
    let urls = format!("server_urls: ['{DOWN}', '{}', '{}']", first.url, second.url);
    configure(&project, &format!("{urls}, read_timeout: 1"));
    plan(&project, "puppetdb_query('a') return puppetdb_query('b')");
    second.reply([Reply::nodes(&["web2"])]);
    let cut_short = Reply::Raw("HTTP/1.1 200 X\r\nContent-Length: 9\r\n\r\n[]".into());
    for (reply, why) in [
        (Reply::Status(503, "starting"), "503 Service Unavailable: starting"),
        (Reply::Silence, "did not answer within 1 s"),
        (cut_short, "broke off"),
    ] {
        first.reply([reply]);
        let outcome = project.json("plan run demo::it").ok();
        assert_eq!(outcome.document(), json!([{"certname": "web2"}]));
        outcome.complains(&["127.0.0.1:1 cannot be reached", why, "puppetdb_failover"]);
        // The second query goes straight to the server that has answered.
        assert_eq!((first.requests().len(), second.requests().len()), (1, 2));
    }

    let half_a_list = Reply::Raw("HTTP/1.1 200 X\r\n\r\n[{\"certname\": \"web1\"}".into());
    for (reply, why) in [
        (Reply::Status(400, "PQL parse error"), "PQL parse error"),
        (half_a_list, "not whole JSON"),
        (Reply::Json(json!({})), "not a list"),
        (Reply::Flood, "more than 128 MiB"),
    ] {
        first.reply([reply]);
        let error = project.json("plan run demo::it").failed().document();
        assert_eq!(error["kind"], "bolt/puppetdb-error");
        assert!(error["msg"].as_str().unwrap().contains(why), "{error}");
        assert!(second.requests().is_empty());
    }
}

#[test]
fn credentials_go_to_no_other_server_and_into_no_record() {
    let [mock, other] = [Mock::start(), Mock::start()];
    let project = mock.project().env("http_proxy", &other.url);
    let url = mock.url.replace("//", "//me:hunter2-url@");
    let headers = "headers: {X-Api-Key: Bearer hunter2-header, X-Odd: hunter2-odd}";
    configure(&project, &format!("server_urls: '{url}', token: token, {headers}"));
    project.write("token", "hunter2-token");
    let redirect = format!("HTTP/1.1 307 X\r\nLocation: {}/pdb\r\n\r\n", other.url);
    let echo =
        Reply::Status(403, "not for hunter2-token, hunter2-header, hunter2-odd or hunter2-url");
    for call in ["puppetdb_query('a')", "puppetdb_command('a', 1, {certname => 'b'})"] {
        for (reply, why) in
            [(Reply::Raw(redirect.clone()), "not followed"), (echo.clone(), "not for")]
        {
            mock.reply([reply]);
            let outcome =
                plan(&project, call).run("plan run demo::it --log-level trace --events events");
            outcome.failed().complains(&[why]).never_shows("hunter2");
            let journal = project.read(&format!(".volley/runs/{}.jsonl", latest_id(&project)));
            assert!(!journal.contains("hunter2") && !project.read("events").contains("hunter2"));
            let [request] = &mock.requests()[..] else { panic!("not one request") };
            assert_eq!(request.headers["x-authentication"], "hunter2-token");
            assert_eq!(request.headers["x-api-key"], "Bearer hunter2-header");
            assert_eq!(request.headers["authorization"], "Basic bWU6aHVudGVyMi11cmw=");
        }
    }
    assert!(other.requests().is_empty());
}

#[test]
fn the_users_own_token_crosses_no_network_in_clear_text() {
    let mock = Mock::start();
    let project = mock.project();
    project.write("../home/.puppetlabs/token", "users-own");
    mock.reply([Reply::nodes(&["web1"])]);
    // The system leads this address to the mock too, but Volley does not count it as loopback.
    let elsewhere = format!("server_urls: '{}'", mock.url.replace("127.0.0.1", "0.0.0.0"));
    for (token, is_sent) in [("", false), ("token: ~/.puppetlabs/token", true)] {
        configure(&project, &format!("{elsewhere}, {token}")).run("inventory show -q x").ok();
        assert_eq!(mock.requests()[0].headers.contains_key("x-authentication"), is_sent);
    }
}

#[test]
fn check_finds_errors_and_contacts_no_server() {
    let mock = Mock::start();
    let project = mock.project();
    plan(&project, "return puppetdb_query('nodes {}')");
    project.write("inventory.yaml", "targets: [{_plugin: puppetdb, query: 'nodes {}'}]");
    project.run("check --strict -q x").ok();

    let mapping = "target_mapping: {uri: networking.ip}";
    project
        .write("inventory.yaml", format!("targets: [{{_plugin: puppetdb, query: x, {mapping}}}]"));
    configure(&project, &format!("server_urls: '{}', connect_timeout: soon, cacrt: x", mock.url));
    let outcome = project.run("check").failed();
    let printed = outcome.stdout + &outcome.stderr;
    crate::support::assert_has(printed, &["start with `facts.`", "must be a number", "'cacert'?"]);
    assert!(mock.requests().is_empty());
}
