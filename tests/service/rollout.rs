//! The parameter `service` of the plan `package::rollout`.

use nix::sys::signal::Signal;

use crate::support::Host;

/// The package's unit notes the version that is on the disk at each start.
fn host(manager: &str) -> Host {
    let host = Host::up(manager);
    host.lab.feed(
        1,
        "install -Dm644 /dev/stdin /etc/systemd/system/shop.service.d/note.conf; : >/var/log/shop-starts.log",
        b"[Service]\nExecStartPre=/bin/sh -c 'echo started $$(cat /usr/share/shop/VERSION) >>/var/log/shop-starts.log'\n",
    );
    host
}

fn line(more: &str) -> String {
    format!(
        "plan run package::rollout name=shop service=shop health_timeout=0 {more} -u root -t h1"
    )
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_service_runs_the_new_version_before_its_health_is_checked_and_the_old_one_after_a_rollback()
{
    let host = host("apt");
    let run = |more: &str| host.project.run(&line(more));
    run("version=1.0 --noop").ok();
    run("version=1.0 health=false").failed().prints(&["h1 (rolled back)"]);
    assert_eq!([host.take_starts(), host.version("shop")], ["1.0", ""]);
    assert_eq!(host.sh("systemctl is-active shop || true"), "inactive");

    host.sh(
        "dpkg -i /srv/lab/deb/shop_1.0-1_all.deb; systemctl daemon-reload; systemctl start shop",
    );
    host.take_starts();
    run("version=1.2 --noop").ok().prints(&["would restart shop"]);
    run("version=1.2 health='tail -n 1 /var/log/shop-starts.log | grep -F 1.0'")
        .failed()
        .prints(&["h1 (rolled back)"]);
    assert_eq!(host.take_starts(), "1.2\n1.0");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_restart_that_a_killed_controller_owed_is_made_once_by_a_resume_or_by_a_new_run() {
    let host = host("apt");
    host.sh(
        "dpkg -i /srv/lab/deb/shop_1.0-1_all.deb; systemctl daemon-reload; systemctl start shop",
    );
    host.take_starts();
    for (version, resumes_first) in [("1.2", true), ("2.0", false)] {
        host.sh("echo 'post-invoke=touch /run/installed; while [ -e /run/installed ]; do sleep 0.05; done' \
                   >/etc/dpkg/dpkg.cfg.d/held");
        let again = line(&format!("version={version}"));
        let running = host.project.start(&again);
        host.wait_for("test -e /run/installed");
        running.signal(Signal::SIGKILL);
        running.finish();
        host.sh("rm /etc/dpkg/dpkg.cfg.d/held /run/installed");
        host.wait_for("! pgrep -x apt-get && ! ls /run/volley/package=*");
        assert_eq!([host.version("shop"), host.take_starts()], [version, ""]);

        let id = host.project.list(".volley/runs").pop().unwrap().replace(".jsonl", "");
        let resume = format!("plan resume {id}");
        let overtaken = format!("{resume} --accept-changes");
        let [first, second] = if resumes_first { [resume, again] } else { [again, overtaken] };
        host.project.run(&first).ok().prints(&["1 changed"]);
        assert_eq!(host.take_starts(), version);
        // A resume collects the killed run's own install, which was a change.
        host.project.run(&second).ok().prints(&[if resumes_first {
            "0 changed"
        } else {
            "1 changed"
        }]);
        assert_eq!(host.take_starts(), "");
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn an_rpm_that_was_upgraded_under_its_service_is_noticed() {
    let host = host("dnf");
    host.sh(
        "rpm -i /srv/lab/rpm/shop-1.0-1.noarch.rpm; systemctl daemon-reload; systemctl start shop
             rpm -U /srv/lab/rpm/shop-1.2-1.noarch.rpm",
    );
    host.project.run(&line("version=1.2")).ok();
    host.project.run(&line("version=1.2")).ok().prints(&["0 changed, 1 unchanged"]);
    assert_eq!(host.take_starts(), "1.0\n1.2");
}
