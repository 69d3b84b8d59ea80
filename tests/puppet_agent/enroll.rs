//! The plan `puppet_agent::enroll`, with Debian's puppetserver and agent.
//!
//! The server takes long to start and each call of Puppet takes seconds, so this is one test, in
//! which each host has a trouble of its own.

use serde_json::Value;

use super::example;
use crate::support::{Lab, Outcome, assert_has, wait_until};

const SSL: &str = "/var/lib/puppet/ssl";
const CA: &str = "/etc/puppet/puppetserver/ca";

/// The inventory's names are not the certnames. `dead` is down.
const INVENTORY: &str = "
config: {ssh: {user: deploy}}
targets: [{name: puppet1, uri: 10.77.0.11}]
groups:
  - name: web
    targets:
      - {name: waiting, uri: 10.77.0.12}
      - {name: locked, uri: 10.77.0.13}
      - {name: usurped, uri: 10.77.0.14}
      - {name: dead, uri: 'ssh://10.77.0.11:1'}
";

/// Puppet 6.11 kept the lock while it slept between its tries. This puts that back.
const HOLD_LOCK_WHILE_WAITING: &str = "
    sed -i '/^ *@machine.unlock$/d' /usr/lib/ruby/vendor_ruby/puppet/ssl/state_machine.rb
    systemctl start puppet";

/// Sends the CA a request that no lab host has the key for.
fn send_request(lab: &Lab, name: &str, options: &str) -> String {
    lab.on(
        1,
        &format!(
            "cd /tmp; openssl req -new -newkey rsa:2048 -nodes -keyout key -out csr -subj /CN={name} {options} 2>/dev/null
             curl -fsS --cacert {SSL}/certs/ca.pem -X PUT -H Content-Type:text/plain --data-binary @csr \
               -H Connection:close https://h1.lab.test:8140/puppet-ca/v1/certificate_request/{name}
             openssl req -in csr -outform DER | openssl dgst -sha256 -c | cut -d' ' -f2"
        ),
    )
}

fn step(outcome: &Outcome, target: &str, name: &str) -> Value {
    outcome.value(target)["steps"][name].clone()
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn only_matching_requests_are_signed_and_a_held_ssl_lock_is_waited_out_and_never_removed() {
    let lab = Lab::up("puppet", 4);
    let project = lab.project();
    project.write("inventory.yaml", INVENTORY);
    lab.on(1, "lab-puppet-ca");
    let enroll = |more: &str| project.json(&format!("{} {more}", example("::enroll")));
    let signed = || lab.on(1, &format!("ls {CA}/signed | xargs"));
    let service = || lab.on(2, "systemctl show --value -p MainPID puppet");
    let files = |host| {
        lab.on(host, &format!("find {SSL} {CA} -type f ! -name ssl.lock -printf '%p %C@\n' | sort"))
    };

    lab.on(2, HOLD_LOCK_WHILE_WAITING);
    let holder = lab.on(
        3,
        &format!(
            "systemd-run --quiet --unit holder --service-type exec ruby -e sleep puppet
             systemctl show --value -p MainPID holder | tee {SSL}/ssl.lock"
        ),
    );
    let stranger = send_request(&lab, "h4.lab.test", "").to_uppercase();
    wait_until("the service has asked", || files(2).contains("certificate_requests"));
    let daemon = service();
    assert_eq!(lab.on(2, &format!("cat {SSL}/ssl.lock")), daemon);

    let before = [1, 2, 3, 4].map(files);
    let dry = enroll("--noop").failed();
    assert_eq!(step(&dry, "waiting", "sign")["_output"], "would sign h2.lab.test");
    assert_has(
        step(&dry, "locked", "request").to_string(),
        &["would request", &format!("(pid {holder}) holds")],
    );
    assert_has(step(&dry, "waiting", "fetch").to_string(), &["the CA was not asked"]);
    assert_has(dry.error("usurped"), &["volley/fingerprint-mismatch"]);
    assert_eq!(([1, 2, 3, 4].map(files), service()), (before, daemon.clone()));

    let first = enroll("lock_timeout=1").failed();
    assert_eq!(first.result("waiting")["status"], "success", "{}", first.error("waiting"));
    assert_has(
        step(&first, "waiting", "fetch").to_string(),
        &["fetched and verified", "stopped and started again"],
    );
    let on_ca = lab.on(
        1,
        &format!("openssl x509 -in {CA}/signed/h2.lab.test.pem -noout -sha256 -fingerprint"),
    );
    assert_has(on_ca, &[step(&first, "waiting", "fetch")["fingerprint"].as_str().unwrap()]);
    assert!(![daemon.as_str(), "0"].contains(&service().as_str()));
    lab.on(2, "systemctl stop puppet");
    assert_has(
        first.error("locked"),
        &["volley/lock-held", &format!("ruby (pid {holder}) still holds {SSL}/ssl.lock")],
    );
    assert_eq!(lab.on(3, &format!("kill -0 {holder}; cat {SSL}/ssl.lock")), holder);
    assert_has(
        first.error("usurped"),
        &["volley/fingerprint-mismatch", &stranger, "was not signed"],
    );
    assert_has(first.error("dead"), &["connect-error"]);
    assert_eq!(signed(), "h1.lab.test.pem h2.lab.test.pem");

    // The holder ends, leaving its file, once the task has read Puppet's settings and so is
    // waiting.
    lab.on(
        3,
        "systemd-run --quiet sh -c 'until grep -qs ssl.lock /var/tmp/volley-work.*/private/output; do sleep .1; done
                                    sleep 1; systemctl stop holder'",
    );
    let before = files(2);
    let second = enroll("--limit waiting,locked").ok();
    assert_eq!(
        [&second.value("waiting")["changed"], &second.value("locked")["changed"]],
        [false, true]
    );
    assert_eq!(step(&second, "waiting", "sign")["_output"], "h2.lab.test is already signed");
    assert_eq!(step(&second, "locked", "sign")["_output"], "signed h3.lab.test");
    assert_eq!(files(2), before);
    assert_eq!(
        lab.on(3, &format!("cat {SSL}/certs/h3*")),
        lab.on(1, &format!("cat {CA}/signed/h3*"))
    );

    let sign = |line: &str| {
        project.json(&format!("task run puppet_agent::sign {line} -t puppet1 --run-as root"))
    };
    let greedy = send_request(&lab, "greedy", "-addext subjectAltName=DNS:greedy,DNS:puppet");
    for (line, expected) in [
        (format!("certname=greedy fingerprint={greedy}"), "also asks for the names DNS:puppet,"),
        (format!("certname=nobody fingerprint={greedy}"), "volley/no-request"),
        (format!("certname=h4.lab.test,greedy fingerprint={greedy}"), "volley/invalid-parameter"),
        (
            format!("certname=h2.lab.test agent_status=signed fingerprint={greedy}"),
            "volley/certificate-mismatch",
        ),
    ] {
        assert_has(sign(&line).failed().error("puppet1"), &[expected]);
    }
    assert_eq!(signed(), "h1.lab.test.pem h2.lab.test.pem h3.lab.test.pem");
    lab.on(1, "puppetserver ca revoke --certname h3.lab.test");
    assert_has(
        sign(&format!("certname=h3.lab.test fingerprint={greedy}")).error("puppet1"),
        &["volley/certificate-revoked"],
    );

    // Debian's agent has no VERSION file.
    let value = project.json("task run puppet_agent::version -t locked").ok().value("locked");
    assert_eq!([&value["version"], &value["source"]], ["7.23.0", "dpkg"]);
    for host in 1..=4 {
        assert_eq!(lab.on(host, "find /tmp /var/tmp -maxdepth 1 -name 'volley*'"), "");
    }
}
