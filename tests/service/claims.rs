//! Two operators at once, on Linux.

use super::shop;
use crate::support::{Host, REPOSITORY, assert_has};
use crate::windows_tasks::{answer, failed_checks};

fn holder(host: &Host, claim: &str) -> String {
    host.wait_for(&format!("ls /run/volley/{claim}=*"));
    host.sh(&format!(r"ls -d /run/volley/{claim}=* | sed 's/.*=//; s/\..*//'"))
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_second_run_waits_for_a_service_then_names_the_holder_and_a_dead_one_does_not_block() {
    let host = shop("systemd");
    let begin = || {
        host.sh("systemctl stop shop; touch /etc/shop.held");
        let line = "task run service name=shop.service action=start -u deploy --run-as root -t h1";
        (host.project.start(line), holder(&host, "service.shop.service"))
    };

    let (first, pid) = begin();
    let second = host.begin_service("ensure=running");
    let value = host.service("ensure=stopped timeout=1", "preflight-failed", false);
    assert_eq!(failed_checks(&value), ["lock"]);
    assert_has(
        answer(&value),
        &[&format!("deploy's run to start shop.service (pid {pid})"), "after 1 s"],
    );
    host.service("ensure=stopped timeout=1 --noop", "preflight-failed", false);
    host.task("service name=ssh ensure=running timeout=1", "already running", false);
    host.sh("rm /etc/shop.held");
    first.finish().ok();
    assert_eq!(second.finish().ok().value("h1")["changed"], false);
    assert_eq!([host.take_starts(), host.sh("ls /run/volley")], ["old", ""]);

    let (first, pid) = begin();
    host.wait_for("systemctl show shop | grep -x SubState=start-pre");
    host.sh(&format!("kill -KILL {pid}"));
    host.service("ensure=stopped timeout=5", "stopped shop", true);
    first.finish().failed();
    assert_eq!(host.sh("ls /run/volley"), "");

    // Eight rivals add to a count that only the claim guards.
    let library = std::fs::read(format!("{REPOSITORY}/tasks/volley/lib/claims.sh")).unwrap();
    let script = r#"cat >/run/claims.sh; echo 0 >/run/count
        for rival in 1 2 3 4 5 6 7 8; do
          sh -c '. /run/claims.sh; for round in 1 2 3 4 5; do
            until claim_take count add; do sleep 0.01; done
            count=$(cat /run/count); echo $((count + 1)) >/run/count; claim_release; done' &
        done; wait; cat /run/count"#;
    assert_eq!(host.lab.feed(1, script, &library), "40");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn of_several_runs_for_one_package_one_makes_the_change_and_the_holder_is_named() {
    let host = Host::up("apt");
    let begin = |line: &str| {
        host.project.start(&format!("--format json task run package action=install {line} -t h1"))
    };
    host.task("package action=install name=shop --noop", "would install", true);
    assert_eq!(host.sh("ls /run/volley 2>/dev/null || echo none"), "none");

    let runs = [(); 3].map(|()| begin("name=shop -u root"));
    let changes = runs.map(|run| run.finish().ok().value("h1")["changed"] == true);
    assert_eq!(changes.iter().filter(|changed| **changed).count(), 1);
    assert_eq!(host.sh("cat /var/log/shop-installs.log; ls /run/volley"), "install 2.0-1");

    host.sh("touch /etc/slow-held");
    let first = begin("name=slow -u deploy --run-as root");
    host.wait_for("test -e /run/slow-started");
    let pid = holder(&host, "package");
    let value =
        host.task("package action=install name=ledger lock_timeout=1", "preflight-failed", false);
    assert_has(answer(&value), &[&format!("deploy's run to install slow 1.0-1 (pid {pid})")]);
    host.task("package action=install name=shop", "already installed", false);
    host.sh(&format!("kill -KILL {pid}; rm /etc/slow-held"));
    first.finish().failed();
    host.task("package action=install name=ledger", "installed ledger", true);
    assert_eq!(host.sh("cat /var/log/slow-installs.log; ls /run/volley"), "install 1.0-1");
}
