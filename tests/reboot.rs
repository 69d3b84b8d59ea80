//! The plan `reboot`. Only lab hosts and stand-ins may be its targets: `localhost` would obey.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Host, Lab, Project, assert_has, example_in, wait_until};
use crate::windows_tasks::session::Session;
use crate::windows_tasks::{answer, failed_checks};

/// Hosts `h1` and `h2`, whose `shutdown` notes its arguments, and first runs
/// /etc/instead if there is one.
fn fleet(kinds: [&str; 2]) -> (Lab, Project) {
    let lab = Lab::of(&kinds);
    let shutdown = "#!/bin/sh\necho \"$*\" >>/var/log/shutdowns\n\
                    [ ! -e /etc/instead ] || . /etc/instead\nexec /sbin/shutdown \"$@\"\n";
    for host in [1, 2] {
        let script = "install /dev/stdin /usr/local/sbin/shutdown; : >/var/log/shutdowns";
        lab.feed(host, script, shutdown.as_bytes());
    }
    let project = lab.project();
    project.write(
        "inventory.yaml",
        "config: {ssh: {user: deploy, run-as: root, connect-timeout: 2}}\n\
         targets: [{name: h1, uri: 10.77.0.11}, {name: h2, uri: 10.77.0.12},\
                   {name: lowly, uri: 10.77.0.11, config: {ssh: {run-as: deploy}}}]\n",
    );
    (lab, project)
}

fn boots(lab: &Lab) -> [String; 2] {
    [1, 2].map(|host| lab.boot_id(host).unwrap())
}

fn shutdowns(lab: &Lab) -> [String; 2] {
    [1, 2].map(|host| lab.on(host, "cat /var/log/shutdowns"))
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn targets_come_back_with_new_boot_ids_and_nothing_goes_down_in_a_dry_run_or_if_one_is_not_ready() {
    let (lab, project) = fleet(["apt", "openrc"]);
    let old = boots(&lab);
    project.run("plan run reboot -t h1,h2 --noop").ok().prints(&["2 would change"]);
    let holder = lab.on(1, "lab-hold-lock 600");
    let outcome = project.json("plan run reboot -t lowly,h2").failed();
    assert_eq!(failed_checks(&outcome.value("lowly")), ["privilege", "lock"]);

    let running = project.start("plan run reboot -t h1,h2 'message=-c $(x) \"y\"'");
    running.wait_for("ready to reboot");
    assert_eq!((boots(&lab), shutdowns(&lab)), (old.clone(), Default::default()));
    lab.on(1, &format!("kill {holder}"));
    running.finish().ok().prints(&["2 changed"]);
    let new = boots(&lab);
    assert!(old[0] != new[0] && old[1] != new[1]);
    assert_eq!(shutdowns(&lab), ["-r now  -c $(x) \"y\""; 2]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn molly_guard_neither_delays_a_reboot_nor_reads_its_message_and_its_rules_are_obeyed() {
    let Host { lab, project, .. } = Host::up("servers");
    lab.on(
        1,
        r#"mkdir /var/log/journal; journalctl --flush
           systemctl unmask systemd-logind; systemctl start systemd-logind
           echo ALWAYS_QUERY_HOSTNAME=true >>/etc/molly-guard/rc
           printf '%s\n' '#!/bin/sh' '[ ! -e /run/backup ] || { echo a backup is running; exit 3; }' \
             '[ $MOLLYGUARD_DO_NOTHING = 1 ] || echo asked >>/var/log/rule' |
             install /dev/stdin /etc/molly-guard/run.d/20-backup
           touch /run/backup"#,
    );
    let old = lab.boot_id(1);
    for flag in ["--noop", ""] {
        let outcome = project.json(&format!("--user root plan run reboot -t h1 {flag}")).failed();
        assert_eq!(failed_checks(&outcome.value("h1")), ["molly-guard"]);
        assert_has(outcome.error("h1"), &["a backup is running", "20-backup"]);
    }
    lab.on(1, "rm /run/backup");
    assert_eq!(lab.boot_id(1), old);

    // systemd's shutdown waits for a minute unless it is told `now`.
    let messages = [
        ("--user root", "--new kernel"),
        ("--user deploy --run-as root", "-c \"Größe\" $(touch /ran) `touch /ran` \\ --help"),
    ];
    for (login, message) in messages {
        let old = lab.boot_id(1);
        let parameter = shlex::try_quote(message).unwrap();
        let line = format!("{login} plan run reboot message={parameter} reconnect_timeout=40");
        project.run(&format!("{line} -t h1")).ok().prints(&["1 changed"]);
        assert_ne!(lab.boot_id(1), old);
        assert_has(lab.on(1, "journalctl --merge --all --output cat"), &[message]);
    }
    assert_eq!(lab.on(1, "test ! -e /ran; cat /var/log/rule"), "asked\nasked");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn busybox_has_no_shutdown_so_a_message_is_logged_or_refused() {
    let Host { lab, project, .. } = Host::up("openrc");
    let old = lab.boot_id(1);
    lab.on(
        1,
        "printf '%s\n' '::sysinit:/bin/mkdir -p /run/sshd' '::sysinit:/bin/busybox syslogd' \
           '::respawn:/usr/sbin/sshd -D' >/etc/inittab
         rm /sbin/shutdown /usr/bin/{logger,wall}
         for applet in init reboot; do ln -sf /bin/busybox /sbin/$applet; done
         setsid --fork reboot -f -n -d 1 >/dev/null 2>&1",
    );
    wait_until("BusyBox is init", || {
        lab.boot_id(1).is_some_and(|id| Some(id) != old)
            && project.run("--user root command run true -t h1").status == 0
    });

    let old = lab.boot_id(1);
    let line = "--user root plan run reboot 'message=-f, new kernel' -t h1";
    assert_eq!(failed_checks(&project.json(line).failed().value("h1")), ["message"]);
    lab.on(1, "ln -s /bin/busybox /usr/bin/logger");
    assert_eq!(lab.boot_id(1), old);
    project.run(line).ok().prints(&["1 changed"]);
    assert_ne!(lab.boot_id(1), old);
    assert_has(lab.on(1, "cat /var/log/messages"), &["-f, new kernel"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_resume_does_not_reboot_twice_even_if_the_request_was_in_flight() {
    let (lab, project) = fleet(["apt", "apt"]);
    let old = boots(&lab);
    lab.on(2, "echo 'while [ ! -e /run/go ]; do sleep 0.05; done' >/etc/instead");
    let running = project.start("plan run reboot -t h1,h2");
    running.wait_for("Starting: a new boot id");
    running.signal(Signal::SIGKILL);
    running.finish();

    // The journal as it was when both requests had been sent, and neither answered.
    let file = project.list(".volley/runs").remove(0);
    let journal = format!(".volley/runs/{file}");
    let text = project.read(&journal);
    let is_request = |line: &&str| line.contains(r#""label":"reboot""#);
    let is_answer = |line: &&str| is_request(line) && line.contains(r#""type":"result""#);
    let kept = Vec::from_iter(text.split_inclusive('\n').take_while(|line| !is_answer(line)));
    fs::write(project.path(&journal), kept.concat()).unwrap();

    wait_until("h1 is back", || {
        project.run("command run true -t h1").status == 0
            && lab.boot_id(1).is_some_and(|id| id != old[0])
    });
    let back = lab.boot_id(1);
    // With another `tmpdir` neither outcome can be collected, so both requests are sent again.
    let id = file.trim_end_matches(".jsonl");
    let resumed = project.start(&format!("plan resume {id} --tmpdir /var/tmp"));
    resumed.wait_for("Starting: a new boot id");
    lab.on(2, "touch /run/go");
    resumed.finish().ok().prints(&["has rebooted already", "has asked for it already"]);
    assert_eq!(lab.boot_id(1), back);
    assert_ne!(boots(&lab)[1], old[1]);
    assert_eq!(shutdowns(&lab), ["-r now"; 2]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_target_that_stays_up_or_stays_down_has_not_rebooted() {
    let (lab, project) = fleet(["apt", "apt"]);
    for host in [1, 2] {
        lab.on(host, "echo 'echo inhibited by backup; exit 1' >/etc/instead");
    }
    let quickly = "plan run reboot disconnect_wait=0 reconnect_timeout=3";
    let outcome =
        project.json(&format!("{quickly} fail_plan_on_errors=false -t h1,ssh://127.0.0.1:1")).ok();
    assert_has(outcome.error("h1"), &["volley/not-rebooted", "inhibited by backup"]);
    assert_has(outcome.error("ssh://127.0.0.1:1"), &["connect-error"]);

    lab.on(2, "echo 'exec systemctl poweroff --force' >/etc/instead");
    let outcome = project.json(&format!("{quickly} -t h1,h2")).failed();
    assert_has(outcome.error("h2"), &["connect-error"]);
    assert_eq!(lab.boot_id(2), None);

    // An operator reboots the one by hand, and gives up on the other.
    let old = lab.boot_id(1);
    lab.on(1, "systemd-run --quiet --no-block systemctl reboot");
    wait_until("h1 has rebooted", || lab.boot_id(1).is_some_and(|id| Some(id) != old));
    project.run("plan resume --exclude h2").ok().prints(&["rebooted"]);
    assert_eq!(lab.on(1, "wc -l </var/log/shutdowns"), "2");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn in_a_rollout_each_target_is_back_before_the_next_goes_down() {
    let (lab, project) = fleet(["apt", "apt"]);
    project.write("plans/patch.yaml", example_in("reference/reboot.md"));
    let old = boots(&lab);
    let line = "plan run demo::patch package=needs-reboot -t h1,h2";
    let running = project.start(line);
    wait_until("h2 is reached", || !lab.on(2, "cat /var/log/lab-calls.log").is_empty());
    assert!(lab.boot_id(1).is_some_and(|id| id != old[0]));
    running.finish().ok();
    let new = boots(&lab);
    assert_ne!(new[1], old[1]);

    project.run(line).ok().prints(&["0 changed, 2 unchanged"]);
    assert_eq!(boots(&lab), new);
    assert_eq!(shutdowns(&lab), ["-r now for needs-reboot"; 2]);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn windows_has_rebooted_when_its_volatile_key_is_gone_and_is_not_asked_again() {
    let windows = Session::start();
    let stage = |line: &str, expected: &str, changed: bool| {
        windows.task(&format!("reboot::stage {line}"), expected, changed)
    };
    let untouched = windows.registry();
    stage("stage=check --noop", "ready to reboot", false);
    stage("stage=request old_boot=0-0 --noop", "would reboot", true);
    assert_eq!(windows.registry(), untouched);

    let id = stage("stage=check", "ready to reboot", false)["boot_id"].clone();
    let old = format!("old_boot={}", id.as_str().unwrap());
    assert_eq!(windows.registry()[r"SOFTWARE\VolleyBoot"]["(options)"], "Volatile");
    stage(&format!("stage=confirm {old}"), "not-rebooted", false);

    windows.set_key(r"SOFTWARE\VolleyBoot", Value::Null);
    assert_eq!(answer(&stage(&format!("stage=request {old}"), "", false)), "has rebooted already");
    stage(&format!("stage=confirm {old}"), "rebooted", true);
}
