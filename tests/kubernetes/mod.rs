//! `kubernetes::approve_nodes` against a real API server and signer. Host 1 is the control plane,
//! host 2 has a real kubelet, and on the others `lab-node` says what a kubelet would.

mod fit;
mod joining;
mod refusals;

use std::fs;
use std::time::Instant;

use serde_json::Value;

use crate::support::{Lab, Outcome, Project, REPOSITORY, assert_has};

const PLAN: &str = "plan run kubernetes::approve_nodes control_plane=cp";

struct Cluster {
    lab: Lab,
    project: Project,
}

/// The cluster takes seconds to start, so it serves all the cases, in this order.
#[test]
#[ignore = "needs the lab, root and Kubernetes' programs; use tests/run"]
fn nodes_are_approved_when_they_fit_and_told_why_when_they_are_not() {
    macro_rules! in_turn {
        ($cluster:ident: $($case:path),+) => {$(
            let started = Instant::now();
            $case(&$cluster);
            println!("{}: {:.1?}", stringify!($case), started.elapsed());
        )+};
    }
    let cluster = Cluster::up();
    in_turn!(cluster:
        refusals::a_control_plane_that_cannot_approve_stops_the_plan_at_once,
        refusals::names_and_dns_are_checked_before_anything_is_approved,
        joining::a_real_kubelet_joins_and_a_second_run_changes_nothing,
        joining::each_node_has_its_own_clock_and_its_own_reason,
        joining::a_joined_node_needs_no_requests_and_admits_no_impostor,
        fit::only_a_request_that_fits_in_every_part_is_approved,
        fit::of_several_requests_only_the_one_that_a_kubelet_waits_for_is_approved,
        joining::approved_is_not_issued_and_issued_is_not_joined
    );
}

fn manual() -> String {
    fs::read_to_string(format!("{REPOSITORY}/docs/reference/kubernetes.md")).unwrap()
}

impl Cluster {
    fn up() -> Self {
        let lab = Lab::up("containerd", 6);
        let install = |host, folder: &str, names: &[&str]| {
            for name in names {
                let program = fs::read(format!("{REPOSITORY}/{folder}/{name}"))
                    .unwrap_or_else(|error| panic!("{name}: {error}; run tests/kubernetes/setup"));
                lab.feed(host, &format!("install /dev/stdin /usr/local/bin/{name}"), &program);
            }
        };
        let (programs, scripts) = ("target/tools/kubernetes/bin", "tests/kubernetes");
        install(1, programs, &["etcd", "kube-apiserver", "kube-controller-manager", "kubectl"]);
        install(1, scripts, &["lab-cluster"]);
        install(2, programs, &["kubelet"]);
        install(2, scripts, &["lab-kubelet"]);
        lab.on(1, "lab-cluster");
        let authority = lab.on(1, "cat /run/cluster/ca.crt");
        for host in 2..=6 {
            install(host, scripts, &["lab-node"]);
            lab.feed(host, "cat >/etc/lab-ca.crt", authority.as_bytes());
        }
        let project = lab.project();
        project.write("inventory.yaml", include_str!("inventory.yaml"));
        Self { lab, project }
    }

    #[track_caller]
    fn kubectl(&self, line: &str) -> String {
        self.lab.on(1, &format!("kubectl --kubeconfig /etc/kubernetes/admin.conf {line}"))
    }

    /// `NAME CONDITION` for each request, as the API server has it.
    fn requests(&self) -> String {
        self.kubectl("get csr --no-headers | awk '{ print $1, $NF }'")
    }

    /// Differs after any write to a request.
    fn versions(&self) -> String {
        self.kubectl("get csr --output 'jsonpath={..resourceVersion}'")
    }

    fn remove_requests(&self) {
        self.kubectl("delete --raw /apis/certificates.k8s.io/v1/certificatesigningrequests");
    }

    fn plan(&self, rest: &str) -> Outcome {
        self.project.json(&format!("{PLAN} {rest}"))
    }
}

/// Gives the error's details.
#[track_caller]
fn assert_stuck(outcome: &Outcome, target: &str, stage: &str, words: &[&str]) -> Value {
    assert_has(
        outcome.error(target),
        &["volley/certificate-not-issued", &format!("stage {stage}:")],
    );
    assert_has(outcome.error(target), words);
    let details = outcome.value(target)["_error"]["details"].clone();
    assert_eq!(details["stage"], stage);
    details
}
