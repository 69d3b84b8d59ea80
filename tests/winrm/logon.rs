//! NTLM, Basic and certificates.

use std::fs;

use serde_json::json;

use super::{run_noted, runs};
use crate::support::{Endpoint, PASSWORD, Project, assert_has};

fn secure(endpoint: &Endpoint, options: &str) -> Project {
    endpoint.project_with("https", &format!("user: ops, password: {PASSWORD}, {options}"))
}

/// Whether the logon works. This needs no PowerShell, since the endpoint refuses the shell.
#[track_caller]
pub fn assert_logs_on(endpoint: &Endpoint, project: &Project) {
    let rule =
        json!({"action": "Create", "times": null, "do": "fault", "code": 1, "message": "in"});
    endpoint.inject(json!([rule]));
    assert_has(run_noted(project).failed().error("box"), &["WinRM fault 1: in"]);
}

#[track_caller]
pub fn assert_refused(project: &Project, parts: &[&str]) {
    assert_has(run_noted(project).failed().never_shows(PASSWORD).error("box"), parts);
    assert_eq!(runs(project), 0);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn each_logon_runs_a_command_and_none_is_in_plaintext() {
    for (listener, options, auth) in
        [("http", "", "ntlm"), ("https", "", "ntlm"), ("https", "basic-auth-only: true", "basic")]
    {
        let endpoint = Endpoint::start(&[]);
        let ca = endpoint.get("ca");
        let options = format!("user: jürgen, password: pässwörd€, cacert: {ca}, {options}");
        let project = endpoint.project_with(listener, &options);
        assert_eq!(run_noted(&project).ok().value("box")["stdout"], "done\n");
        for request in endpoint.requests().iter().filter(|it| !it["action"].is_null()) {
            assert!(
                request["auth"] == auth && request["sealed"] == (listener == "http"),
                "{request}"
            );
        }
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn an_account_is_written_in_any_of_the_usual_ways() {
    let endpoint = Endpoint::start(&[]);
    for user in ["'LAB\\ops'", "'.\\ops'", "ops@LAB.TEST"] {
        let options = format!("user: {user}, password: {PASSWORD}");
        assert_logs_on(&endpoint, &endpoint.project_with("http", &options));
    }
    let uri = format!("winrm://ops:{PASSWORD}@localhost:{}", endpoint.get("http"));
    let outcome = Project::empty().run(&format!("command run x -t {uri} --no-ssl"));
    outcome.failed().prints(&["WinRM fault 1: in"]).never_shows(PASSWORD);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn an_ipv6_address_is_bracketed() {
    let endpoint = Endpoint::start(&["--ipv6"]);
    let project = endpoint.project();
    project.write("inventory.yaml", project.read("inventory.yaml").replace("localhost", "'::1'"));
    assert_logs_on(&endpoint, &project);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_wrong_password_is_tried_once() {
    for (listener, options, requests) in [("http", "", 2), ("https", "basic-auth-only: true", 1)] {
        let endpoint = Endpoint::start(&[]);
        let options = format!("user: ops, password: not-{PASSWORD}, ssl-verify: false, {options}");
        assert_refused(
            &endpoint.project_with(listener, &options),
            &["AUTH_ERROR", "ops@localhost", "password was refused", "check `user`"],
        );
        assert_eq!(endpoint.requests().len(), requests);
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_logon_that_cannot_be_safe_sends_nothing() {
    let endpoint = Endpoint::start(&[]);
    let basic = format!("user: ops, password: {PASSWORD}, basic-auth-only: true");
    assert_refused(&endpoint.project_with("http", &basic), &["in the clear", "`ssl: true`"]);
    assert_refused(
        &endpoint.project_with("http", "user: ops"),
        &["no password", "--password-prompt"],
    );
    assert_eq!(endpoint.requests().len(), 0);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_listener_that_wants_another_logon_is_not_given_a_weaker_one() {
    let endpoint = Endpoint::start(&["--auth", "basic"]);
    let project = secure(&endpoint, "ssl-verify: false");
    assert_refused(&project, &["AUTH_ERROR", "does not take NTLM; it offers Basic"]);
    assert_eq!(endpoint.requests().len(), 1);

    let endpoint = Endpoint::start(&["--auth", "negotiate"]);
    let project = secure(&endpoint, "ssl-verify: false, basic-auth-only: true");
    assert_refused(&project, &["does not take Basic; it offers Negotiate"]);

    let endpoint = Endpoint::start(&["--refuse-sealed"]);
    assert_refused(&endpoint.project(), &["demands an encryption", "use the HTTPS listener"]);
    assert_eq!(endpoint.requests().len(), 3);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn the_wrong_kind_of_listener_is_named() {
    let endpoint = Endpoint::start(&[]);
    let (http, https) = (endpoint.get("http"), endpoint.get("https"));
    let moved = |project: Project, from: &str, to: &str| {
        let inventory = project.read("inventory.yaml");
        project
            .write("inventory.yaml", inventory.replace(&format!(" {from},"), &format!(" {to},")));
        project
    };
    assert_refused(&moved(endpoint.project(), &http, &https), &["may demand TLS", "`ssl: true`"]);
    assert_refused(
        &moved(secure(&endpoint, ""), &https, &http),
        &["CONNECT_ERROR", "`ssl: false`"],
    );
    assert_refused(&moved(endpoint.project(), &http, "1"), &["Connection refused", "port 1"]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_bad_certificate_stops_the_logon_unless_it_is_pinned() {
    for (kind, why) in [("expired", "has expired"), ("wrong-name", "is for another name")] {
        let endpoint = Endpoint::start(&["--cert", kind]);
        let project = secure(&endpoint, &format!("cacert: {}", endpoint.get("ca")));
        assert_refused(&project, &["CERTIFICATE_ERROR", why, "`ssl-fingerprint`"]);
        assert_eq!(endpoint.requests().len(), 0);
        let pin = format!("ssl-fingerprint: '{}'", endpoint.get("fingerprint"));
        assert_logs_on(&endpoint, &secure(&endpoint, &pin));
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_self_signed_certificate_is_trusted_only_on_request() {
    let endpoint = Endpoint::start(&["--cert", "self-signed"]);
    let error = run_noted(&secure(&endpoint, "")).failed().error("box");
    assert_has(&error, &["CERTIFICATE_ERROR", "not from a trusted authority", "`cacert`"]);
    assert_has(error.to_lowercase().replace(':', ""), &[&endpoint.get("fingerprint")]);
    let other = format!("ssl-verify: false, ssl-fingerprint: {}", "AB".repeat(32));
    assert_refused(&secure(&endpoint, &other), &["CERTIFICATE_ERROR", "impostor"]);
    assert_eq!(endpoint.requests().len(), 0);

    let thumbprint = endpoint.get("thumbprint").to_uppercase();
    for options in [
        format!("cacert: {}", endpoint.get("ca")),
        format!("ssl-fingerprint: '{thumbprint}'"),
        "ssl-verify: false".into(),
    ] {
        assert_logs_on(&endpoint, &secure(&endpoint, &options));
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn an_authority_comes_from_the_system_or_from_a_file_as_windows_saves_it() {
    // The channel binding of this one is made with SHA-384.
    let endpoint = Endpoint::start(&["--cert", "ca-sha384"]);
    assert_logs_on(&endpoint, &secure(&endpoint, "").env("SSL_CERT_FILE", &endpoint.get("ca")));

    let project = secure(&endpoint, "cacert: ca.cer");
    assert_refused(&project, &["CERTIFICATE_ERROR", "ca.cer", "No such file"]);
    assert_refused(project.write("ca.cer", "text"), &["holds no certificate"]);
    let pem = fs::read_to_string(endpoint.get("ca")).unwrap();
    let wide = format!("\u{FEFF}{}", pem.replace('\n', "\r\n"));
    let wide = Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes));
    assert_logs_on(&endpoint, project.write("ca.cer", wide));
    let base64 = String::from_iter(pem.lines().filter(|line| !line.starts_with('-')));
    let der = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, base64).unwrap();
    assert_logs_on(&endpoint, project.write("ca.cer", der));
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn an_account_that_may_log_on_but_not_open_a_shell_is_told_what_it_needs() {
    // This is how Windows answers a member of Remote Management Users.
    let endpoint = Endpoint::start(&[]);
    endpoint.inject(json!([
        {"action": "Create", "times": null, "do": "fault", "code": 5, "message": "Access is denied."}
    ]));
    let remedy = "Read and Execute there with `winrm configSDDL default`";
    assert_refused(&endpoint.project(), &["AUTH_ERROR", "Remote Management Users", remedy]);
    assert_eq!(endpoint.count("Command"), 0);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn outdated_tls_is_named_whether_the_listener_resets_or_alerts() {
    for (options, cause, remedy) in [
        ("--cert self-signed --tls 2012r2 --reset refused", "only old cipher suites", "ECDSA"),
        ("--cert self-signed --tls 2012r2", "only old cipher suites", "ECDSA"),
        ("--tls 1.0 --reset refused", "nothing newer than TLS 1.0", "enable TLS 1.2"),
        ("--tls 1.1", "nothing newer than TLS 1.1", "enable TLS 1.2"),
        ("--cert sha1 --reset refused", "needs SHA-1 signatures", "signed with SHA-256"),
    ] {
        let endpoint = Endpoint::start(&Vec::from_iter(options.split(' ')));
        let project = secure(&endpoint, "ssl-verify: false");
        assert_refused(&project, &["CONNECT_ERROR", cause, remedy, "`ssl: false`"]);
        assert_eq!(endpoint.requests().len(), 0);
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn the_suites_of_server_2012_r2_do_with_an_ecdsa_certificate() {
    let endpoint = Endpoint::start(&["--tls", "2012r2", "--reset", "refused"]);
    assert_logs_on(&endpoint, &secure(&endpoint, &format!("cacert: {}", endpoint.get("ca"))));
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_reset_for_another_reason_is_not_blamed_on_outdated_tls() {
    // After its first connection, the second listener takes old cipher suites as well as new ones.
    for which in ["all", "first"] {
        let endpoint = Endpoint::start(&["--reset", which]);
        let outcome = run_noted(&secure(&endpoint, "ssl-verify: false")).failed();
        assert_has(outcome.error("box"), &["the TLS handshake failed", "private key", "firewall"]);
        outcome.never_shows("suite").never_shows("TLS 1.").never_shows("SHA-1");
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_short_key_is_named_however_the_certificate_is_trusted() {
    let endpoint = Endpoint::start(&["--cert", "short-key"]);
    for options in [
        String::new(),
        format!("cacert: {}", endpoint.get("ca")),
        format!("ssl-fingerprint: '{}'", endpoint.get("fingerprint")),
        "ssl-verify: false".into(),
    ] {
        assert_refused(
            &secure(&endpoint, &options),
            &["CERTIFICATE_ERROR", "has an RSA key of only 1024 bits", "2048", "`ssl: false`"],
        );
    }
    // A possible impostor must not be answered with advice to give up TLS.
    let other = secure(&endpoint, &format!("ssl-fingerprint: {}", "AB".repeat(32)));
    let outcome = run_noted(&other).failed().never_shows("ssl: false");
    assert_has(outcome.error("box"), &["impostor"]);
    assert_eq!(endpoint.requests().len(), 0);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_weak_authority_is_named_and_its_certificates_can_be_pinned() {
    for (kind, why) in
        [("sha1", "such as SHA-1"), ("short-ca-key", "an authority with an RSA key of only 1024")]
    {
        let endpoint = Endpoint::start(&["--cert", kind]);
        let project = secure(&endpoint, &format!("cacert: {}", endpoint.get("ca")));
        assert_refused(&project, &["CERTIFICATE_ERROR", why, "`ssl-fingerprint`", "`ssl: false`"]);
        let pin = format!("ssl-fingerprint: '{}'", endpoint.get("fingerprint"));
        assert_logs_on(&endpoint, &secure(&endpoint, &pin));
    }
}

#[test]
fn a_fingerprint_that_could_not_be_checked_is_refused() {
    let pin = "ab".repeat(32);
    for (options, why) in [
        ("ssl-fingerprint: abc".to_owned(), "ssl-fingerprint"),
        (format!("ssl-fingerprint: {pin}, ssl: false"), "needs `ssl: true`"),
    ] {
        let project = Project::named();
        project.write("inventory.yaml", format!("config:\n  winrm: {{{options}}}"));
        let outcome = project.run("command run x -t winrm://127.0.0.1:1");
        outcome.failed().complains(&[why, "inventory.yaml:2"]);
    }
}
