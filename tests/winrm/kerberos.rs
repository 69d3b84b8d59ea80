//! Kerberos, with a real KDC.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::json;

use super::logon::{assert_logs_on, assert_refused};
use super::{run_noted, runs};
use crate::support::{Endpoint, PASSWORD, Project};

/// Has Heimdal's library used, by putting a file that cannot be loaded in the way of MIT's.
fn with_heimdal(project: Project) -> Project {
    project.write("../libraries/libgssapi_krb5.so.2", "");
    let folder = project.absolute("../libraries");
    project.env("LD_LIBRARY_PATH", &folder)
}

fn project(endpoint: &Endpoint, listener: &str, options: &str) -> Project {
    let project = endpoint.project_with(listener, &format!("ssl-verify: false, {options}"));
    let cache = project.absolute("../home/tickets");
    project.env("KRB5_CONFIG", &endpoint.get("krb5_config")).env("KRB5CCNAME", &cache)
}

fn kinit(endpoint: &Endpoint, project: &Project) {
    let mut kinit = Command::new("kinit");
    kinit.args(["-c", &project.absolute("../home/tickets"), "ops@LAB.TEST"]);
    kinit.env("KRB5_CONFIG", endpoint.get("krb5_config")).stdout(Stdio::null());
    let mut kinit = kinit.stdin(Stdio::piped()).spawn().unwrap();
    writeln!(kinit.stdin.take().unwrap(), "{PASSWORD}").unwrap();
    assert!(kinit.wait().unwrap().success());
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_password_logs_on_again_after_a_lost_connection_and_leaves_no_ticket() {
    for listener in ["http", "https"] {
        let endpoint = Endpoint::start(&["--kerberos"]);
        endpoint.inject(json!([{"action": "Receive", "do": "drop-after"}]));
        let options = format!("realm: LAB.TEST, user: 'LAB\\ops', password: {PASSWORD}");
        let project = project(&endpoint, listener, &options);
        assert_eq!(run_noted(&project).ok().value("box")["stdout"], "done\n");
        assert!(runs(&project) == 1 && !project.has("../home/tickets"));
        for request in endpoint.requests().iter().filter(|it| !it["action"].is_null()) {
            let sealed = listener == "http";
            assert!(request["auth"] == "kerberos" && request["sealed"] == sealed, "{request}");
        }
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn without_a_password_the_tickets_of_kinit_are_used() {
    let endpoint = Endpoint::start(&["--kerberos"]);
    let project = project(&endpoint, "http", "realm: LAB.TEST");
    assert_refused(&project, &["AUTH_ERROR", "run `kinit`"]);

    kinit(&endpoint, &project);
    assert_logs_on(&endpoint, &project);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn each_failure_has_its_hint_and_none_falls_back_to_ntlm() {
    let endpoint = Endpoint::start(&["--kerberos"]);
    for (options, hint) in [
        ("realm: LAB.TEST, user: ops, password: wrong", "check `user` and `password`"),
        ("realm: LAB.TEST, user: nobody, password: x", "that the account is enabled"),
        ("realm: lab.test, user: ops, password: x", "usually in capitals"),
    ] {
        assert_refused(&project(&endpoint, "http", options), &["AUTH_ERROR", hint]);
    }
    let options = format!("realm: LAB.TEST, user: ops, password: {PASSWORD}");
    let by_address = project(&endpoint, "http", &options);
    let inventory = by_address.read("inventory.yaml").replace("localhost", "127.0.0.1");
    assert_refused(by_address.write("inventory.yaml", inventory), &["full DNS name"]);
    assert_eq!(endpoint.requests().len(), 0);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn heimdal_logs_on_and_seals_and_its_failures_have_the_same_hints() {
    let endpoint = Endpoint::start(&["--kerberos"]);
    let project = |listener, options: &str| with_heimdal(project(&endpoint, listener, options));
    for (options, parts) in [
        ("realm: LAB.TEST", ["AUTH_ERROR", "run `kinit`"]),
        ("realm: LAB.TEST, user: ops, password: wrong", ["AUTH_ERROR", "`user` and `password`"]),
        ("realm: LAB.TEST, user: nobody, password: x", ["AUTH_ERROR", "account is enabled"]),
        ("realm: lab.test, user: ops, password: x", ["unable to reach", "usually in capitals"]),
    ] {
        assert_refused(&project("http", options), &parts);
    }
    let options = format!("realm: LAB.TEST, user: ops, password: {PASSWORD}");
    let by_address = project("http", &options);
    let inventory = by_address.read("inventory.yaml").replace("localhost", "127.0.0.1");
    assert_refused(by_address.write("inventory.yaml", inventory), &["full DNS name"]);

    let sealed = project("http", &options);
    assert_eq!(run_noted(&sealed).ok().value("box")["stdout"], "done\n");
    assert!(!sealed.has("../home/tickets"));
    for request in endpoint.requests().iter().filter(|it| !it["action"].is_null()) {
        assert!(request["auth"] == "kerberos" && request["sealed"] == true, "{request}");
    }
    assert_logs_on(&endpoint, &project("https", &options));

    let with_tickets = project("http", "realm: LAB.TEST");
    kinit(&endpoint, &with_tickets);
    assert_logs_on(&endpoint, &with_tickets);
}
