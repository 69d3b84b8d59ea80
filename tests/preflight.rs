//! The built-in task `preflight`, and the plan `volley::checkup`.

use crate::support::{Host, Project, assert_has};

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn every_check_can_pass_and_every_failure_is_reported() {
    let host = Host::up("apt");
    host.task("preflight -u guest", "passed", false);
    host.task(
        "preflight 'require_os=Debian 12' require_root=true require_dns=h2.lab.test require_reachable=h1:22 \
         require_free_ports=80 require_stopped=nosuch require_package_manager=true require_no_pending_reboot=true",
        "passed",
        false,
    );
    host.sh("touch /run/reboot-required; lab-hold-lock 600");
    let value = host.task(
        "preflight -u guest require_os=Ubuntu require_root=true min_free_mb=99999999 require_dns=nope.lab.test \
         require_reachable=h1:81 require_free_ports=22 require_stopped=ssh require_package_manager=true \
         require_no_pending_reboot=true network_timeout=1",
        "preflight-failed",
        false,
    );
    let names = ["platform", "privilege", "disk", "dns", "port", "service", "reboot", "lock"]
        .map(|name| format!("\n{name}: "));
    assert_has(value["_error"]["msg"].as_str().unwrap(), &names.each_ref().map(String::as_str));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_service_on_its_way_up_or_down_is_not_stopped() {
    let host = Host::up("apt");
    host.sh("systemd-run -q -u starting --no-block -p ExecStartPre='/bin/sleep 600' -p TimeoutStartSec=infinity /bin/true
             systemd-run -q -u looping -p Restart=always -p RestartSec=600 /bin/false
             systemd-run -q -u stopping -p ExecStop='/bin/sleep 600' -p TimeoutStopSec=infinity /bin/sleep 600
             systemd-run -q -u crashed --wait /bin/false || true
             systemctl stop --no-block stopping");
    for service in ["starting", "looping", "stopping"] {
        host.task(&format!("preflight require_stopped={service}"), "preflight-failed", false);
    }
    host.task("preflight require_stopped=crashed", "passed", false);
    let value = host.task("preflight require_stopped=shh disk_paths=/var,/tmp", "passed", false);
    assert_has(
        value["warnings"].to_string(),
        &["there is no service shh", "/var,/tmp does not exist"],
    );
}

#[test]
fn a_timeout_for_a_check_that_was_not_asked_for_is_refused() {
    let project = Project::empty();
    let run = |line: &str| project.run(&format!("task run preflight {line} -t localhost"));
    run("lock_timeout=300 network_timeout=9").failed().complains(&[
        "'lock_timeout' has no effect without require_package_manager",
        "'network_timeout' has no effect without require_dns or require_reachable",
    ]);
    // A plan may pass on a default, or compute whether the check applies.
    run("min_free_mb=0 network_timeout=5 lock_timeout=300 require_package_manager=false").ok();
}

#[test]
fn the_checkup_fails_for_a_target_that_it_cannot_reach() {
    let outcome = Project::local().run("plan run volley::checkup -t down");
    outcome
        .failed()
        .prints(&["Failed on 1 target: down"])
        .complains(&["the checkup failed on down"]);
}
