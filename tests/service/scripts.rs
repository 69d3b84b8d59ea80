//! What only init scripts have: a start that cannot be called off, and OpenRC's own beliefs.

use serde_json::json;

use super::shop;
use crate::support::assert_has;
use crate::windows_tasks::answer;

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn openrc_finishes_a_start_before_a_stop_and_a_supervised_crash_loop_is_not_running() {
    let host = shop("openrc");
    host.sh("touch /etc/shop.held; setsid -f rc-service shop start </dev/null >/dev/null 2>&1");
    host.wait_for("test -L /run/openrc/starting/shop");
    host.service("action=status", "shop is starting", false);
    let running = host.begin_service("ensure=stopped");
    host.wait_for("ls /run/volley/service.shop=*");
    host.sh("rm /etc/shop.held");
    assert_eq!(running.finish().ok().value("h1")["actions"], json!(["stop"]));
    host.service("ensure=stopped", "already stopped", false);
    assert!(!host.shop_runs());

    let supervised = "#!/sbin/openrc-run\nsupervisor=supervise-daemon\ncommand=/usr/local/bin/shopd\n\
                      respawn_delay=1\nrespawn_max=0\n";
    host.lab.feed(1, "touch /etc/shop.broken; cat >/etc/init.d/shop", supervised.as_bytes());
    let value = host.service("ensure=running", "service-failed", true);
    assert_has(answer(&value), &["it keeps crashing"]);
    host.service("ensure=stopped", "stopped shop", true);
    host.wait_for("! pgrep supervise-daemo");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_slow_script_outlives_the_task_and_keeps_a_second_start_out() {
    // An LSB script under OpenRC, which does not know of a start by hand.
    let host = shop("sysv");
    host.sh(
        "/etc/init.d/shop start </dev/null >/dev/null 2>&1; sleep 0.05; echo new >/etc/shop.conf",
    );
    host.service("watch=/etc/shop.conf --noop", "would restart", true);
    host.service("ensure=stopped", "stopped shop", true);
    assert!(!host.shop_runs());

    host.take_starts();
    host.sh("rm -r /run/openrc; touch /etc/shop.held");
    let value = host.service("ensure=running timeout=1", "service-timeout", true);
    assert_eq!(value["_error"]["details"]["log"], "warming up");
    host.service("ensure=running timeout=1", "preflight-failed", false);
    host.sh("rm /etc/shop.held");
    host.service("ensure=running watch=/etc/shop.conf", "already running", false);
    assert_eq!([host.take_starts(), host.leftovers()], ["new", ""]);

    // The daemon has nothing of the task's: no descriptor and no variable.
    let inherited =
        host.sh("cd /proc/$(cat /run/shop-daemon.pid); ls fd; grep -ac PT_ environ || true");
    assert_eq!(inherited, "0\n1\n2\n0");
}
