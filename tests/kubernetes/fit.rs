//! Which request `kubernetes::certificate` approves for the node `odd`. BusyBox's awk reads them
//! here.

use super::{Cluster, assert_stuck};
use crate::support::{Outcome, assert_has};

/// What is sent, and why it does not fit. The task tells of five at a time.
const CLIENT: [(&str, &str); 10] = [
    ("TOKEN=stranger", "it comes from mallory"),
    ("SIGNER=kubernetes.io/kube-apiserver-client", "its signer is"),
    ("SUBJECT=/O=tenants/CN=system:node:odd", "its organization is tenants"),
    ("SUBJECT=/O=system:nodes/O=tenants/CN=system:node:odd", "its subject has more"),
    ("SUBJECT=/O=system:nodes/CN=system:node:odd/CN=system:node:h1", "its subject has more"),
    (
        "TOKEN=odd SUBJECT=$'/O=system:nodes/CN=system:node:odd\\nverdict'",
        "its subject is system:node:odd?v",
    ),
    ("USAGES='\"server auth\"'", "its usages"),
    ("EXTENSION=subjectAltName=DNS:odd", "it has alternative names"),
    ("EXTENSION=basicConstraints=CA:TRUE", "it asks for an extension"),
    (
        "TOKEN=odd PEM_SUFFIX=$'\\n-----BEGIN CERTIFICATE REQUEST-----'",
        "it is not exactly one PEM block",
    ),
];

/// Who asks, for which alternative names.
const SERVING: [(&str, &str, &str); 5] = [
    ("bootstrap", "DNS:odd", "it comes from system:bootstrap:abcdef, who is not the node"),
    ("odd", "DNS:odd,IP:10.77.0.11", "its alternative name 10.77.0.11 is not"),
    // One name, which openssl prints as it would two: "odd, DNS:odd".
    ("odd", "DER:300e820c6f64642c20444e533a6f6464", "its alternative name odd??DNS:odd is not"),
    ("odd", "DNS:odd,URI:spiffe://odd", "it has an alternative name that is neither"),
    ("odd", "''", "it has no alternative name"),
];

fn look(cluster: &Cluster, rest: &str) -> Outcome {
    let own = r#"'alt_names=["10.77.0.13", "fd00::d"]'"#;
    cluster.project.json(&format!("task run kubernetes::certificate node=odd {own} {rest} -t cp"))
}

pub fn only_a_request_that_fits_in_every_part_is_approved(cluster: &Cluster) {
    cluster.lab.on(1, "ln -s /bin/busybox /usr/local/bin/awk");
    let refused = |kind: &str, cases: Vec<(String, &str)>| {
        cluster.remove_requests();
        let mut reasons = Vec::new();
        for (number, (sent, why)) in cases.iter().enumerate() {
            cluster.lab.on(3, &sent.replace("{}", &format!("bad-{number}")));
            reasons.push(format!("bad-{number} is left unapproved, as {why}"));
        }
        let outcome = look(cluster, &format!("kind={kind}")).failed();
        assert_stuck(
            &outcome,
            "cp",
            "pending",
            &Vec::from_iter(reasons.iter().map(String::as_str)),
        );
        assert_eq!(cluster.requests().matches(" Pending").count(), cases.len());
    };
    for cases in CLIENT.chunks(5) {
        let cases =
            cases.iter().map(|(odd, why)| (format!("{odd} lab-node client {{}} odd"), *why));
        refused("client", cases.collect());
    }
    let cases = SERVING
        .map(|(who, names, why)| (format!("TOKEN={who} lab-node serving {{}} odd {names}"), why));
    refused("serving", cases.into());

    cluster.lab.on(3, "TOKEN=odd lab-node serving good odd DNS:odd,IP:10.77.0.13,IP:fd00:0::000d");
    let value = look(cluster, "kind=serving").ok().value("cp");
    assert_eq!(value["warnings"].as_array().unwrap().len(), SERVING.len());
    let requests = cluster.requests();
    assert_has(&requests, &["good Approved"]);
    assert_eq!(requests.matches(" Pending").count(), SERVING.len());
}

pub fn of_several_requests_only_the_one_that_a_kubelet_waits_for_is_approved(cluster: &Cluster) {
    let stuck = |rest: &str, stage, words: &[&str]| {
        assert_stuck(&look(cluster, &format!("kind=client {rest}")).failed(), "cp", stage, words);
    };
    cluster.remove_requests();
    cluster.lab.on(3, "TOKEN=rival lab-node client rival odd; lab-node client old odd; lab-node client denied odd");
    cluster.kubectl("certificate deny denied");
    stuck("", "denied", &["denied was denied (This CSR was denied by kubectl"]);

    cluster.lab.on(3, "lab-node client new odd");
    stuck("", "pending", &["two accounts", "rival from system:bootstrap:zzzzzz"]);
    stuck("booted=2999-01-01T00:00:00Z", "no-request", &["since new, which is from before"]);
    look(cluster, "kind=client bootstrappers=system:bootstrap:abcdef").ok();
    wait_for_signer(cluster, "new");
    assert_eq!(
        cluster.requests(),
        "denied Denied\nnew Approved,Issued\nold Pending\nrival Pending"
    );

    cluster.lab.on(3, "TOKEN=odd READY=Unknown lab-node register odd");
    cluster.kubectl("delete csr denied old rival");
    stuck("", "no-request", &["since new", "fell silent"]);

    cluster.lab.on(3, "TOKEN=odd lab-node client renewal odd");
    let failed =
        r#"{"status":{"conditions":[{"type":"Failed","status":"True","message":"no key"}]}}"#;
    cluster.kubectl(&format!(
        "patch csr renewal --subresource status --type merge --patch '{failed}'"
    ));
    stuck("", "failed", &["the signer refused renewal (no key)"]);
    cluster.lab.on(1, "rm /usr/local/bin/awk");
}

fn wait_for_signer(cluster: &Cluster, request: &str) {
    cluster.kubectl(&format!("wait csr/{request} --for 'jsonpath={{.status.certificate}}'"));
}
