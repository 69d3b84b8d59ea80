//! Logging in to NATS, the servers that are refused, and `worker list`.

use serde_json::json;

use super::client::Client;
use super::{
    EDGE, SshPool, Worker, add_group, ip, log_command, machine_with_keys, ssh_project,
    without_network,
};
use crate::support::{NATS_PASSWORD, Nats, Project, Sshd, assert_has, wait_until};

fn with_url(project: Project, nats: &Nats) -> Project {
    project.env("NATS_URL", &format!("nats://127.0.0.1:{}", nats.port))
}

/// Returns the settings of a server that asks for credentials, but takes anybody for `volley`.
fn with_no_auth_user() -> String {
    let user = format!("{{user: volley, password: {NATS_PASSWORD:?}}}");
    format!("authorization {{users: [{user}]}}\nno_auth_user: volley")
}

#[test]
#[ignore = "needs nats-server; use tests/run"]
fn a_server_that_lets_anybody_in_is_refused() {
    for settings in [String::new(), with_no_auth_user()] {
        let nats = Nats::start_with(&settings);
        let listener = Client::subscribe(&nats, ">");
        for machine in [with_url(Project::empty(), &nats), nats.log_in(Project::empty())] {
            let outcome = machine.run(&format!("worker run {EDGE}")).failed();
            outcome
                .never_shows("is serving")
                .complains(&["asks for no credentials", "no_auth_user"]);
        }
        if settings.is_empty() {
            let project = nats.log_in(Project::named());
            project.write("inventory.yaml", "config: {pool: eu}");
            let error =
                project.json("command run true -t 127.0.0.1:1").failed().error("127.0.0.1:1");
            assert_has(error, &["WORKER_ERROR", "pool eu", "asks for no credentials"]);
            project.run("worker list").failed().complains(&["asks for no credentials"]);
        }
        assert!(listener.take_messages().is_empty());
    }
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_server_that_comes_back_open_to_anybody_is_not_served() {
    for settings in [String::new(), with_no_auth_user()] {
        let mut pool = SshPool::start();
        pool.nats.restart(Some(&settings));
        pool.worker.process.wait_for("asks for no credentials");
        let project = pool.project();
        project.run(&format!("command run '{}' -t box", log_command(&project))).failed();
        assert!(pool.sshd.logins() == 0 && !project.has("log"));
        assert_eq!(pool.worker.stop().stderr.matches("is serving").count(), 1);
    }
}

#[test]
#[ignore = "needs nats-server, and root; use tests/run"]
fn no_password_goes_in_plain_text_beyond_loopback() {
    without_network("workers::server::no_password_goes_in_plain_text_beyond_loopback", || {
        ip("address add 192.0.2.1/32 dev lo");
        let nats =
            Nats::start_on("192.0.2.1", &(Nats::authorization() + "debug: true\ntrace: true"));
        let project = nats.log_in(Project::named());
        project.write("inventory.yaml", "config: {pool: eu}");
        let worker = format!("worker run {EDGE}");
        for line in [&worker, "worker list", "command run true -t 127.0.0.1:1"] {
            let outcome = project.run(line).failed();
            assert_has(outcome.stdout + &outcome.stderr, &["192.0.2.1", "does not offer TLS"]);
        }
        let closed = || nats.log().matches("Client connection closed").count();
        wait_until("the server has seen each of them go", || closed() == 3);
        assert!(!nats.log().contains("<<-"), "{}", nats.log());
    });
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn permissions_confine_an_operator_and_a_worker_to_their_pool() {
    let user = |name: &str, publish: &str, subscribe: &str| {
        let permissions = json!({"publish": publish, "subscribe": subscribe});
        json!({"user": name, "password": NATS_PASSWORD, "permissions": permissions})
    };
    let users = [
        json!({"user": "volley", "password": NATS_PASSWORD}),
        user("operator", "volley.us.workers.*", "volley.us.runs.operator.*"),
        user("worker", "volley.us.runs.>", "volley.us.workers.*"),
    ];
    let nats = Nats::start_with(&format!("authorization {{users: {}}}", json!(users)));
    let europe = SshPool::start_with(nats, Sshd::start(""), EDGE);
    let america = Sshd::start("");
    let machine = europe.nats.log_in(machine_with_keys(&america)).env("NATS_USER", "worker");
    let outcome = machine.run(&format!("worker run {EDGE}")).failed();
    outcome.complains(&["does not let this user use volley.eu.workers."]);
    let _worker = Worker::start(machine, "--pool us --name western --allow 127.0.0.1");

    let project = europe.project().env("NATS_USER", "operator");
    let far = json!({"name": "far", "config": {"pool": "us", "ssh": {"port": america.port}}});
    add_group(&project, &json!({"name": "america", "targets": [far]}).to_string());
    let outcome = project.json("command run true -t box,far --reconnect-timeout 600").failed();
    assert_has(outcome.error("box"), &["pool eu", "does not let this user", "volley.eu.workers.*"]);
    assert_eq!(outcome.result("far")["status"], "success");
    assert_eq!([europe.sshd.logins(), america.logins()], [0, 1]);
    for line in ["worker list", "worker list --pool eu"] {
        // The server has only a second to object, which a busy machine may not give it.
        wait_until("the list is refused", || {
            let outcome = project.run(line).never_shows("edge");
            outcome.status == 1 && outcome.stderr.contains("does not let this user")
        });
    }
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_token_may_come_from_the_url_or_from_a_plugin_in_the_setting() {
    let nats = Nats::start_with("authorization {token: canary-token}");
    let sshd = Sshd::start("");
    let address = format!("127.0.0.1:{}", nats.port);
    let url = format!("nats://127.0.0.1:1,nats://canary-token@{address}");
    let machine = machine_with_keys(&sshd).env("NATS_URL", &url);
    let worker = Worker::start(machine, &format!("{EDGE} --log-level trace"));

    let project = ssh_project(&sshd);
    let setting = json!({"url": address, "user": {"_plugin": "env_var", "var": "SHOP_LOGIN"}});
    project.write("bolt-project.yaml", format!("name: demo\nworkers: {setting}"));
    project.run("check").ok();
    // The reference is resolved only for a target in a pool.
    let outcome = project.json("command run true -t localhost,box").failed();
    assert_eq!(outcome.result("localhost")["status"], "success");
    assert_has(outcome.error("box"), &["pool eu", "SHOP_LOGIN"]);

    let line = "command run true -t box --log-level trace";
    let project = project.env("SHOP_LOGIN", "canary-token");
    project.run(line).ok().never_shows("canary");
    let outcome = project.env("NATS_USER", "canary-wrong").run(line).failed();
    outcome.never_shows("canary").prints(&["has refused the login", "NATS_USER"]);
    assert_eq!(sshd.logins(), 1);
    worker.stop().never_shows("canary");
}

#[test]
#[ignore = "needs nats-server; use tests/run"]
fn worker_list_shows_those_that_answer() {
    let nats = Nats::start();
    let project = nats.log_in(Project::empty());
    assert_eq!(project.json("worker list").ok().document(), json!({"count": 0, "workers": []}));
    let start = |flags| Worker::start(nats.log_in(Project::empty()), flags);
    let _workers = [EDGE, "--pool us --name western --allow 127.0.0.1"].map(start);

    // A worker has only a second to answer, which a busy machine may not give it.
    let version = env!("CARGO_PKG_VERSION");
    let row = format!("ready; Volley {version}, 0 runs");
    let table = format!("Pool eu\n  edge  {row}\n\nPool us\n  western  {row}\n\n2 workers\n");
    wait_until("both are listed", || project.run("worker list").ok().stdout == table);
    let western = json!({
        "name": "western", "pool": "us", "status": "ready", "version": version, "protocol": 1, "runs": 0,
    });
    wait_until("one is listed", || {
        project.json("worker list --pool us,asia").ok().document()
            == json!({"count": 1, "workers": [western]})
    });
}

#[test]
fn a_worker_that_is_not_set_up_says_what_it_lacks() {
    let project = Project::empty();
    for (flags, complaint) in [
        ("--pool eu", "--allow"),
        ("--pool eu.* --allow 127.0.0.1", "lower-case letters"),
        ("--pool eu --allow 127.0.0.5/8", "write 127.0.0.0/8"),
        (EDGE, "set NATS_URL"),
    ] {
        project.run(&format!("worker run {flags}")).failed().complains(&[complaint]);
    }
    let project = project.env("NATS_URL", "nats://127.0.0.1:1");
    let line = format!("worker run {EDGE}");
    project.run(&line).failed().complains(&["127.0.0.1:1", "that the server is running"]);
    project
        .env("NATS_CREDS", "missing.creds")
        .run(&line)
        .failed()
        .complains(&["file of NATS_CREDS"]);
}
