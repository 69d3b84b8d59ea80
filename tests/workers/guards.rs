//! A worker reaches only what it allows and trusts, and does nothing on its own machine.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::client::{HandMadeRun, act, command, hello, target};
use super::{EDGE, SshPool, Worker, add_group, log_command, winrm_project};
use crate::support::{Endpoint, Nats, PASSWORD, Project, assert_has};

/// A port on loopback to which nothing may connect.
struct Tripwire(TcpListener);

impl Tripwire {
    fn new(address: &str) -> Self {
        let listener = TcpListener::bind((address, 0)).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    fn assert_is_untouched(&self) {
        assert_eq!(self.0.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

/// Puts these lines at the top of the worker's ssh_config.
fn configure(worker: &Worker, lines: &str) {
    let config = worker.machine.read("../home/.ssh/config");
    worker.machine.write("../home/.ssh/config", format!("{lines}\nHost *\n{config}"));
}

#[test]
#[ignore = "needs nats-server; use tests/run"]
fn an_address_outside_allow_is_not_connected_to_however_it_is_named() {
    let nats = Nats::start();
    let tripwire = Tripwire::new("127.0.0.1");
    let hosts = ["127.0.0.1", "[::ffff:127.0.0.1]", "localhost", "127.1"];
    let mut uris = vec![format!("ssh://alias.example.test:{}", tripwire.port())];
    for start in ["ssh://", &format!("winrm://ops:{PASSWORD}@")] {
        uris.extend(hosts.map(|host| format!("{start}{host}:{}", tripwire.port())));
    }
    let targets =
        uris.iter().enumerate().map(|(n, uri)| json!({"name": format!("t{n}"), "uri": uri}));
    let inventory = json!({"config": {"pool": "eu"}, "targets": Value::from_iter(targets)});
    let project = nats.log_in(Project::named());
    project.write("inventory.yaml", inventory.to_string());

    // Neither a name nor a network leads to the worker's own machine.
    for (allowed, reason) in [("127.0.0.2,*.example.test", "outside"), ("*,127.0.0.0/8", "singly")]
    {
        let machine = nats.log_in(Project::empty());
        machine.write("../home/.ssh/config", "Host alias.example.test\nHostName 127.0.0.1\n");
        let worker = Worker::start(machine, &format!("--pool eu --name edge --allow '{allowed}'"));
        let outcome = project.json("command run true -t all").failed();
        for number in 0..uris.len() {
            let parts = ["NOT_ALLOWED", "the worker edge of the pool eu", reason, "--allow"];
            assert_has(outcome.error(&format!("t{number}")), &parts);
        }
        tripwire.assert_is_untouched();
        worker.stop();
    }
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_jump_host_and_what_is_behind_it_must_both_be_allowed() {
    let pool = SshPool::start();
    let tripwire = Tripwire::new("127.0.0.2");
    let open = format!("127.0.0.1:{}", pool.sshd.port);
    let closed = format!("127.0.0.2:{}", tripwire.port());
    let routes = [
        ("allowed", "127.0.0.1", &open, pool.sshd.port),
        ("outside", "127.0.0.2", &open, tripwire.port()),
        ("unresolved", "localhost", &open, pool.sshd.port),
        ("past-outside", "127.0.0.1", &closed, pool.sshd.port),
    ];
    let blocks = routes
        .map(|(name, host, jump, _)| format!("Host {name}\nHostName {host}\nProxyJump {jump}"));
    configure(&pool.worker, &blocks.join("\n"));
    let project = pool.project();
    let targets =
        routes.map(|(name, .., port)| json!({"name": name, "uri": format!("{name}:{port}")}));
    add_group(&project, &json!({"name": "behind", "targets": targets}).to_string());

    let line = format!("command run '{}' -t", log_command(&project));
    let outcome = project.json(&format!("{line} outside,unresolved,past-outside")).failed();
    assert_has(outcome.error("outside"), &["NOT_ALLOWED", "127.0.0.2 is outside"]);
    assert_has(outcome.error("unresolved"), &["NOT_ALLOWED", "its name matches nothing"]);
    assert_has(outcome.error("past-outside"), &["NOT_ALLOWED", "127.0.0.2 is outside"]);
    tripwire.assert_is_untouched();
    assert_eq!(pool.sshd.logins(), 0);
    project.run(&format!("{line} allowed")).ok();
    assert_eq!((pool.sshd.logins(), project.read("log")), (2, "ran\n".into()));
}

/// Returns each transport with an option that a worker must not obey, and the reason that is given.
/// A program among them would make the file `marker`.
fn forbidden_options(marker: &str) -> Vec<(&'static str, Value, &'static str)> {
    vec![
        ("local", json!({}), "only by ssh and winrm"),
        ("docker", json!({}), "only by ssh and winrm"),
        ("ssh", json!({"native-ssh": true}), "run a program"),
        ("ssh", json!({"ssh-command": ["touch", marker]}), "run a program"),
        ("ssh", json!({"private-key": marker}), "read a file"),
        ("ssh", json!({"host-key-check": false}), "which hosts it trusts"),
        ("ssh", json!({"load-config": false}), "its own ssh_config"),
        ("ssh", json!({"proxyjump": "127.0.0.1:1"}), "its own routes"),
        ("ssh", json!({"user": "../root"}), "make a path"),
        ("winrm", json!({"cacert": marker}), "read a file"),
        ("winrm", json!({"ssl-verify": false}), "which hosts it trusts"),
    ]
}

#[test]
fn an_option_for_the_workers_own_machine_is_refused_with_its_place() {
    let project = Project::named();
    let marker = project.absolute("marker");
    let cases = forbidden_options(&marker);
    let lines = cases.iter().enumerate().map(|(number, (transport, options, _))| {
        let config = json!({"pool": "eu", "transport": transport, *transport: options});
        format!("- {{name: t{number}, uri: '127.0.0.1:1', config: {config}}}\n")
    });
    project.write("inventory.yaml", format!("targets:\n{}", String::from_iter(lines)));
    let checked = project.run("check").failed();
    let checked = checked.stdout + &checked.stderr;
    for (number, (.., reason)) in cases.iter().enumerate() {
        let place = format!("inventory.yaml:{}:", number + 2);
        let line = format!("command run 'touch {marker}' -t t{number}");
        project.run(&line).failed().complains(&[reason, &place, "hint: "]);
        let name = format!("t{number}: ");
        let report = checked.split("error: ").find(|report| report.starts_with(&name));
        assert_has(report.unwrap_or(&checked), &[&name, reason, &place]);
    }

    project.write("inventory.yaml", "config: {pool: eu}");
    for flag in ["--native-ssh", "--private-key key", "--no-host-key-check", "--transport local"] {
        let line = format!("command run 'touch {marker}' -t 127.0.0.1:1 {flag}");
        project.run(&line).failed().complains(&["worker", "hint: "]).never_shows("NATS");
    }
    assert!(!project.has("marker"));
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn the_worker_refuses_those_options_itself() {
    let pool = SshPool::start();
    let machine = &pool.worker.machine;
    let marker = machine.absolute("marker");
    configure(&pool.worker, "Host proxied\nHostName 127.0.0.1\nProxyCommand echo %r");
    let mut cases = forbidden_options(&marker);
    cases.extend([
        ("remote", json!({"run-on": "localhost"}), "only by ssh and winrm"),
        ("ssh", json!({"host": "-oProxyCommand=true"}), "no host name"),
        ("ssh", json!({"host": "proxied", "user": "$(touch marker)"}), "not safe"),
        (
            "ssh",
            json!({"private-key": {"_plugin": "env_var", "var": "NATS_PASSWORD"}}),
            "read a file",
        ),
    ]);
    let action = command(&format!("touch {marker}"));
    let address = json!({"host": "127.0.0.1", "port": pool.sshd.port});
    let mut run = HandMadeRun::new(&pool.nats);
    run.send(&hello());
    for (call, (transport, given, reason)) in cases.iter().enumerate() {
        let mut options = address.clone();
        options.as_object_mut().unwrap().extend(given.as_object().unwrap().clone());
        run.send(&act(call, &target(transport, &options), &action));
        let answer = run.answer();
        assert!(answer["failed"].to_string().contains(reason), "{given}: {answer}");
    }
    assert!(pool.sshd.logins() == 0 && !machine.has("marker"));

    // The same request is carried out without them.
    run.send(&act(cases.len(), &target("ssh", &address), &action));
    assert!(run.answer()["finished"].is_object());
    assert!(pool.sshd.logins() == 1 && machine.has("marker"));
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn only_the_workers_own_known_hosts_count() {
    const KNOWN_HOSTS: &str = "../home/.ssh/known_hosts";
    let pool = SshPool::start();
    let machine = &pool.worker.machine;
    let project = pool.project();
    let right = machine.read(KNOWN_HOSTS);
    let wrong = format!("{} {}\n", pool.sshd.known_as(), pool.sshd.host_key("key"));
    project.write(KNOWN_HOSTS, &right);
    let line = format!("command run '{}' -t box", log_command(&project));
    for known in ["", &wrong] {
        machine.write(KNOWN_HOSTS, known);
        let error = project.json(&line).failed().error("box");
        assert_has(error, &["HOST_KEY_ERROR", "the worker edge", "its own known_hosts"]);
        assert_eq!(machine.read(KNOWN_HOSTS), known);
    }
    // An operator at a terminal is not asked either.
    machine.write(KNOWN_HOSTS, "");
    project
        .write(KNOWN_HOSTS, "")
        .run_on_terminal(&line, "", "")
        .failed()
        .prints(&["its own known_hosts"]);
    assert!(pool.sshd.logins() == 0 && !project.has("log"));

    // Only the worker's own ssh_config can have it take a new key.
    configure(&pool.worker, "StrictHostKeyChecking accept-new");
    project.run(&format!("{line} --host-key-check")).failed();
    project.run(&line).ok();
    assert_eq!([machine.read(KNOWN_HOSTS), project.read(KNOWN_HOSTS)], [right, String::new()]);
}

#[test]
#[ignore = "needs nats-server and the WinRM endpoint; use tests/run"]
fn only_the_workers_own_certificate_authorities_count() {
    let nats = Nats::start();
    let endpoint = Endpoint::start(&[]);
    let _worker = Worker::start(nats.log_in(Project::empty()), EDGE);
    let project = winrm_project(&nats, &endpoint).env("SSL_CERT_FILE", &endpoint.get("ca"));
    let error = project.json("command run hostname -t box").failed().error("box");
    assert_has(&error, &["CERTIFICATE_ERROR", "the worker edge", "ssl-fingerprint"]);
    assert!(!error.contains("cacert") && !error.contains("ssl-verify"), "{error}");
    assert_eq!(endpoint.requests(), [Value::Null; 0]);
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_workers_refusal_ends_the_run_with_its_reason() {
    let pool = SshPool::start();
    let project = pool.project();
    let line = "command run true -t both --max-output 65M --reconnect-timeout 600";
    let outcome = project.json(line).failed();
    for target in ["box", "box2"] {
        assert_has(outcome.error(target), &["WORKER_ERROR", "the worker edge", "--max-output"]);
    }
    assert_eq!(pool.sshd.logins(), 0);
}
