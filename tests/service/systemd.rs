//! The states that only systemd has, and the failures that other tools made of them.

use nix::sys::signal::Signal;
use serde_json::json;

use super::shop;
use crate::support::{Host, assert_has, example_in};
use crate::windows_tasks::{answer, failed_checks};

fn state(host: &Host) -> String {
    host.sh("systemctl is-active shop || true")
}

/// Leaves it in its ExecStartPre, and gives that process.
fn get_stuck(host: &Host) -> String {
    host.sh("systemctl stop shop; touch /etc/shop.held; systemctl start --no-block shop");
    host.wait_for("systemctl show shop | grep -x SubState=start-pre");
    preparer(host)
}

fn preparer(host: &Host) -> String {
    host.sh("systemctl show --value -p ControlPID shop")
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_starting_unit_is_not_taken_for_a_stopped_one() {
    let host = shop("systemd");
    get_stuck(&host);
    assert_eq!(host.service("action=status", "shop is starting", false)["status"], "starting");
    host.service("ensure=stopped", "stopped shop", true);
    host.sh("rm /etc/shop.held");
    host.service("ensure=stopped", "already stopped", false);
    assert_eq!([state(&host), host.take_starts()], ["inactive", ""]);

    let first = get_stuck(&host);
    let value = host.service("ensure=running timeout=1", "service-timeout", true);
    assert_has(
        answer(&value),
        &["within 1 s, and is starting (activating/start-pre)", "warming up"],
    );
    let running = host.begin_service("ensure=running");
    host.wait_for("pgrep -f '^systemctl .* start'");
    assert_eq!(preparer(&host), first);
    host.sh("rm /etc/shop.held");
    assert_eq!(running.finish().ok().value("h1")["actions"], json!(["start"]));
    assert_eq!([state(&host), host.take_starts()], ["active", "old"]);

    let first = get_stuck(&host);
    let running = host.begin_service("ensure=running refresh=true");
    host.wait_for(&format!("! kill -0 {first}"));
    host.sh("rm /etc/shop.held");
    assert_eq!(running.finish().ok().value("h1")["actions"], json!(["restart"]));
    host.service("ensure=running", "already running", false);
    assert_eq!([state(&host), host.take_starts()], ["active", "old"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn new_configuration_goes_live_in_a_disabled_unit_even_if_the_controller_dies_after_the_write() {
    let host = shop("systemd");
    let example = example_in("reference/service.md");
    let gap = "  - {command: 'touch /run/gap; while [ -e /run/gap ]; do sleep 0.05; done', targets: h1}\n";
    host.project.write("plans/configure.yaml", &example);
    host.project.write(
        "plans/slowly.yaml",
        example.replace("  - name: shop", &format!("{gap}  - name: shop")),
    );
    let actions = |workers: u8| {
        let line = format!("plan run demo::configure workers={workers} -u root -t h1");
        host.project.json(&line).ok().value("h1")["actions"].clone()
    };
    host.sh("systemctl start shop");
    host.wait_for("grep old /var/log/shop-starts.log");
    assert_eq!(actions(2), json!(["enable", "restart"]));
    assert_eq!(actions(2), json!([]));
    assert_eq!(host.take_starts(), "old\nworkers = 2");

    host.sh("systemctl disable shop");
    let running = host.project.start("plan run demo::slowly workers=3 -u root -t h1");
    host.wait_for("test -e /run/gap");
    running.signal(Signal::SIGKILL);
    running.finish();
    assert_eq!(
        [host.sh("rm /run/gap; cat /etc/shop.conf"), host.take_starts()],
        ["workers = 3", ""]
    );
    assert_eq!(actions(3), json!(["enable", "restart"]));
    assert_eq!(actions(3), json!([]));
    assert_eq!(
        [host.take_starts(), host.sh("systemctl is-enabled shop")],
        ["workers = 3", "enabled"]
    );
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_unit_that_cannot_run_fails_with_its_state_and_its_log() {
    let host = shop("systemd");
    let value = host.service("ensure=running -u guest", "preflight-failed", false);
    assert_eq!(failed_checks(&value), ["privilege"]);
    host.service("ensure=stopped -u guest", "already stopped", false);
    host.task("service 'name=sh*' action=stop", "invalid-parameter", false);

    host.sh("ln -s /dev/null /etc/systemd/system/old.service");
    let value = host.task("service name=old ensure=running", "service-masked", false);
    assert_has(answer(&value), &["systemctl unmask old.service"]);
    host.task("service name=old ensure=stopped enable=false", "already stopped (masked)", false);
    let value = host.task("service name=systemd-journald enable=true", "is running", false);
    assert_has(value["warnings"].to_string(), &["enable has no effect"]);

    host.sh(r"cd /etc/systemd/system; printf '[Service]\nType=oneshot\nExecStart=false\n' >base.service
              printf '[Unit]\nRequires=base.service\nAfter=base.service\n[Service]\nExecStart=true\n' >till.service");
    let value = host.task("service name=till action=start", "service-failed", true);
    assert_has(answer(&value), &["A dependency job for till.service failed"]);

    // Each of its lives is long enough to be seen running.
    host.lab.feed(
        1,
        "touch /etc/shop.broken; install -Dm644 /dev/stdin /etc/systemd/system/shop.service.d/loop.conf",
        b"[Unit]\nStartLimitIntervalSec=0\n\
          [Service]\nRestart=always\nExecStart=\nExecStart=/bin/sh -c 'sleep 0.3; exec shopd'\n",
    );
    let value = host.service("ensure=running", "service-failed", true);
    assert_has(answer(&value), &["it keeps crashing"]);
    assert_has(value["_error"]["details"]["log"].as_str().unwrap(), &["no database"]);
    host.service("action=status", "shop is starting", false);
    host.service("ensure=stopped", "stopped shop", true);
    assert_eq!(state(&host), "inactive");

    host.sh("sed -i '/StartLimit/d; /ExecStart/d' /etc/systemd/system/shop.service.d/loop.conf
             systemctl daemon-reload; systemctl start shop");
    host.wait_for("systemctl is-failed shop");
    host.sh("rm /etc/shop.broken; ! systemctl start shop");
    host.service("ensure=running", "started shop", true);
    assert!(host.shop_runs());
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn watch_sees_a_change_just_after_a_start_or_deep_in_a_folder_and_unit_files_are_reloaded() {
    let host = shop("systemd");
    let would = |watch: &str, changed: bool| {
        let expected = if changed { "would restart" } else { "already running" };
        host.service(&format!("ensure=running 'watch={watch}' --noop"), expected, changed)
    };
    host.sh("mkdir -p '/etc/shop d/a'; touch '/etc/shop d/a/b' /srv/real; ln -s /srv/real /etc/mtab '/etc/shop d'
             sleep 0.05; systemctl start shop; echo new >/etc/shop.conf");
    would("/etc/shop.conf", true);
    let value = would(r#"["/etc/shop d", "/etc/shop.cnof"]"#, false);
    assert_has(value["warnings"].to_string(), &["/etc/shop.cnof does not exist"]);
    host.sh("touch -d 2001-01-01 '/etc/shop d/a/b'");
    assert_has(answer(&would("/etc/shop d", true)), &["as /etc/shop d/a/b has changed"]);
    host.sh("chmod 600 /srv/real; chmod 700 '/etc/shop d/a'");
    would("/etc/shop d/real", true);
    host.service("'watch=/etc/shop d' -u guest", "watch-failed", false);

    host.take_starts();
    host.sh("echo '# changed' >>/etc/systemd/system/shop.service");
    let value = host.service("ensure=running", "reloaded the unit files of shop", true);
    assert_eq!(value["actions"], json!(["daemon-reload"]));
    assert_eq!(host.sh("systemctl show --value -p NeedDaemonReload shop"), "no");
    host.service("ensure=running", "already running", false);
    assert_eq!(host.take_starts(), "");

    // Before version 247, systemd tells a start only to the second.
    let old = "#!/bin/sh\ncase $* in *--timestamp*) exit 1 ;; esac\nexec /bin/systemctl \"$@\"\n";
    host.lab.feed(
        1,
        "install /dev/stdin /usr/local/bin/systemctl; echo newer >/etc/shop.conf",
        old.as_bytes(),
    );
    host.service("watch=/etc/shop.conf", "restarted shop", true);
    host.service("watch=/etc/shop.conf", "shop is running", false);
    assert_eq!(host.take_starts(), "newer");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_dry_run_foresees_the_restart_that_an_earlier_step_calls_for() {
    let host = shop("systemd");
    host.sh("dpkg -i /srv/lab/deb/ledger_2.0-1_all.deb >/dev/null; mkdir -p /etc/shop.d /srv/site; touch /srv/real
             ln -s /srv/real /etc/shop.d/linked; ln -s /etc /srv/etc; sleep 0.05; systemctl start shop");
    host.wait_for("grep old /var/log/shop-starts.log");
    host.project.write("files/page", "new");
    let file = |path: &str| format!("task: file, parameters: {{path: {path}, content: '# new'}}");
    let upgrade = "task: package, parameters: {action: upgrade, name: ledger}";
    for (earlier, watch, actions) in [
        (file("/srv/etc/shop.conf"), "/etc/shop.conf", json!(["restart"])),
        (file("/srv/real"), "/etc/shop.d", json!(["restart"])),
        (file("/etc/shop.conf.old"), "/etc/shop.conf", json!([])),
        (file("/etc/shop.d/trial") + ", noop: true", "/etc/shop.d", json!([])),
        ("upload: demo/page, destination: /srv/site".into(), "/srv/site/page", json!(["restart"])),
        (upgrade.into(), "/usr/share/ledger/VERSION", json!(["restart"])),
    ] {
        let plan = format!(
            "syntax: jinja\nsteps:\n  - {{targets: h1, {earlier}}}\n  \
             - {{name: shop, targets: h1, task: service, parameters: {{name: shop, watch: {watch}}}}}\n\
             return: '{{{{ shop }}}}'\n"
        );
        host.project.write("plans/change.yaml", plan);
        host.take_starts();
        let run = |flag: &str| {
            host.project.json(&format!("plan run demo::change -u root {flag}")).ok().value("h1")
        };
        let dry = run("--noop");
        assert_eq!(host.take_starts(), "");
        assert_eq!([&dry["actions"], &run("")["actions"]], [&actions; 2], "{earlier}");
        assert_eq!(host.take_starts().is_empty(), actions == json!([]), "{earlier}");
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_dry_run_goes_on_past_a_step_that_needs_what_an_earlier_one_brings() {
    let host = Host::up("apt");
    host.sh("echo old >/srv/upload; cp /srv/upload /srv/copy");
    host.project.write("files/page", "new");
    let plan = |steps: &[&str]| {
        let steps = steps.iter().map(|step| format!("  - {{targets: h1, {step}}}\n"));
        host.project.write("plans/site.yaml", format!("steps:\n{}", String::from_iter(steps)));
    };
    let folder = "task: file, parameters: {path: /srv/site/pages, ensure: directory}";

    plan(&[folder, "task: file, parameters: {path: /srv/sight/index, content: a}"]);
    for flag in ["--noop", ""] {
        let outcome = host.project.run(&format!("plan run demo::site -u root {flag}"));
        outcome.failed().prints(&["The folder of /srv/sight/index does not exist"]);
    }
    host.sh("rm -r /srv/site");

    plan(&[
        folder,
        "task: file, parameters: {path: /srv/site/index, content: a}",
        "upload: demo/page, destination: /srv/upload",
        "task: file, parameters: {path: /srv/copy, source: /srv/upload}",
        "task: package, parameters: {action: install, name: shop}",
        "task: file, parameters: {path: /usr/share/shop/note, content: a}",
        "task: service, parameters: {name: shop, ensure: running}",
    ]);
    let dry = host.project.run("plan run demo::site -u root --noop").ok();
    let (_, dependent) = dry.stdout.split_once("as they depend on an earlier step:").unwrap();
    assert_has(
        dependent,
        &[
            "The folder of /srv/site/index does not exist. An earlier step may change that.",
            "An earlier step would change its source.",
            "The folder of /usr/share/shop/note does not exist.",
            "There is no service shop.",
        ],
    );
    assert_eq!(
        host.sh("cat /srv/copy; ls -d /srv/site /usr/share/shop 2>/dev/null || true"),
        "old"
    );
    host.project.run("plan run demo::site -u root").ok();
    assert_eq!(host.sh("cat /srv/site/index /srv/copy /usr/share/shop/note"), "anewa");
    assert_eq!(state(&host), "active");
}
