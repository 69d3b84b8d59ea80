//! A step outlives its link, and its real outcome is collected.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::connections::HANG_UP;
use crate::support::{Lab, Project, Sshd, assert_has, wait_until};

on_every_transport!(;
    posix:
    a_step_runs_to_its_end_without_volley_and_later_steps_get_its_result,
    a_collected_result_is_the_one_that_the_link_would_have_given,
    what_is_kept_is_private_and_bounded_and_has_no_parameter,
    a_resume_ends_a_step_that_is_still_running_at_its_timeout,
    a_step_whose_record_has_been_removed_is_not_taken_for_unsent,
    a_command_runs_once_where_nothing_can_be_kept,
);

/// Shell code that notes the step's start in `log`, and then waits until `go` exists.
fn gate(project: &Project) -> String {
    let folder = project.absolute("");
    format!("cd {folder}; echo $$ >pid; echo stop >>log; until [ -e go ]; do sleep 0.02; done")
}

/// Writes the plan `demo::it`, which returns the value of its one step on `box`.
fn plan_of(project: &Project, mut step: Value) {
    step["name"] = "it".into();
    step["targets"] = "box".into();
    step["catch_errors"] = true.into();
    let steps = json!([step, {"command": "true", "targets": "box"}]);
    project.plan("it", &format!("steps: {steps}\nreturn: '{{{{ it.first.value }}}}'"));
}

/// Kills Volley while the plan's step is at its gate.
fn kill_at_the_gate(project: &Project, flags: &str) {
    let running = project.start(&format!("plan run demo::it {flags}"));
    wait_until("the step starts", || project.has("log"));
    running.signal(Signal::SIGKILL);
    running.finish();
}

fn open_the_gate(project: &Project) {
    project.write("go", "");
    wait_until("the step ends", || !project.is_running(&project.read("pid")));
}

fn a_step_runs_to_its_end_without_volley_and_later_steps_get_its_result(project: &Project) {
    let command = format!("{}; echo progress; echo start >>log", gate(project));
    let steps = json!([
        {"name": "restart", "command": command, "targets": "box"},
        {
            "command": format!("printf %s \"$SAID\" >>{}", project.absolute("log")),
            "env_vars": {"SAID": "{{ restart.first.stdout }}"},
            "targets": "box",
        },
    ]);
    project.plan("it", &format!("steps: {steps}"));
    kill_at_the_gate(project, "");
    open_the_gate(project);
    assert_eq!(project.read("log"), "stop\nstart\n");
    project.run("plan resume").ok();
    assert_eq!(project.read("log"), "stop\nstart\nprogress\n");
    assert_eq!(project.list("../tmp"), [""; 0]);
}

fn a_collected_result_is_the_one_that_the_link_would_have_given(project: &Project) {
    let gate = gate(project);
    let odd = r"echo one >/dev/stdout; sleep 0.3; printf 'a\0b\351' >/dev/stderr; sleep 0.3";
    let daemon = "sleep 300 & echo $! >>daemons";
    project.task("json", "{}", &format!(r#"echo early >&2; {gate}; echo '{{"changed": true}}'"#));
    project.write("flood.sh", format!("#!/bin/sh\nseq 50000; {gate}; seq 50000; exit 4"));
    for step in [
        json!({"command": format!("{odd}; {gate}; {daemon}; echo two >/dev/stdout; exit 3")}),
        json!({"task": "demo::json"}),
        json!({"script": "flood.sh"}),
    ] {
        plan_of(project, step);
        project.write("go", "");
        let direct = project.json("plan run demo::it --max-output 4K").ok().document();
        for file in ["go", "log"] {
            fs::remove_file(project.path(file)).unwrap();
        }
        kill_at_the_gate(project, "--max-output 4K");
        let resumed = project.start("plan resume --format json --max-output 4K");
        project.write("go", "");
        assert_eq!(resumed.finish().ok().document(), direct);
        assert_eq!(project.read("log"), "stop\n");
        assert_eq!(project.list("../tmp"), [""; 0]);
    }
    for daemon in project.read("daemons").lines() {
        assert!(project.is_running(daemon));
        let pid = project.own_pid(daemon).unwrap().parse().unwrap();
        kill(Pid::from_raw(pid), Signal::SIGTERM).unwrap();
    }
}

fn what_is_kept_is_private_and_bounded_and_has_no_parameter(project: &Project) {
    let metadata = r#"{"parameters": {"key": {"type": "String", "sensitive": true}}}"#;
    let script = format!("umask >{}; {}", project.absolute("umask"), gate(project));
    project.task("loud", metadata, &format!("{script}; head -c 5000000 /dev/zero >&2"));
    plan_of(project, json!({"task": "demo::loud", "parameters": {"key": "open-sesame"}}));
    kill_at_the_gate(project, "--max-output 4K");
    open_the_gate(project);
    let is_kept = |name: &String| name.starts_with(".volley-kept-");
    wait_until("its folder is removed", || project.list("../tmp").iter().all(is_kept));
    let kept = project.list("../tmp");
    assert_eq!(kept.len(), 3);
    for path in kept.iter().map(|name| project.path(&format!("../tmp/{name}"))) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let content = fs::read(path).unwrap();
        assert!(content.len() < 100_000 && !String::from_utf8_lossy(&content).contains("sesame"));
    }
    assert_eq!(project.read("umask"), "0022\n");
    project.run("plan resume --max-output 4K").ok();
}

fn a_resume_ends_a_step_that_is_still_running_at_its_timeout(project: &Project) {
    plan_of(project, json!({"command": format!("echo so far; {}", gate(project)), "timeout": 5}));
    kill_at_the_gate(project, "");
    let value = project.json("plan resume").document();
    assert_has(value.to_string(), &["volley/timeout", "so far"]);
    assert!(!project.is_running(&project.read("pid")));
    assert_eq!(project.read("log"), "stop\n");
    assert_eq!(project.list("../tmp"), [""; 0]);
}

fn a_step_whose_record_has_been_removed_is_not_taken_for_unsent(project: &Project) {
    plan_of(project, json!({"command": gate(project)}));
    kill_at_the_gate(project, "");
    open_the_gate(project);
    fs::remove_dir_all(project.path("../tmp")).unwrap();
    fs::create_dir(project.path("../tmp")).unwrap();
    let outcome = project.run("plan resume");
    assert_has(outcome.stdout + &outcome.stderr, &["its record is not in `tmpdir`"]);
    assert_eq!(project.read("log"), "stop\n");
}

fn a_command_runs_once_where_nothing_can_be_kept(project: &Project) {
    let log = project.absolute("log");
    let remove =
        format!("sleep 0.2; rm -r {}; echo >>{log}; echo gone", project.absolute("../tmp"));
    let steps = json!([
        {"name": "first", "command": remove, "targets": "box"},
        {"command": format!("echo >>{log}"), "targets": "box"},
        {"command": format!("echo >>{log}"), "targets": "box"},
    ]);
    project.plan("it", &format!("steps: {steps}\nreturn: '{{{{ first.first.stdout }}}}'"));
    assert_eq!(project.json("plan run demo::it").ok().document(), "gone\n");
    assert_eq!(project.read("log"), "\n\n\n");
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_step_that_never_started_is_sent_again_and_its_late_implementation_does_nothing() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let folder = project.absolute("");
    // The first login is held up with the step unread, as by a slow link.
    let hold = format!(
        "if mkdir {folder}/held 2>/dev/null; then
           echo $$ >{folder}/pid; until read -t 0; do sleep 0.02; done; echo >{folder}/log
           until [ -e {folder}/go ]; do sleep 0.02; done
         fi"
    );
    fs::write(sshd.path("home/.bashrc"), hold).unwrap();
    let step = json!([{"command": format!("echo >>{folder}/count"), "targets": "box"}]);
    project.plan("it", &format!("steps: {step}"));
    kill_at_the_gate(&project, "");
    project.run("plan resume").ok();
    open_the_gate(&project);
    assert_eq!(project.read("count"), "\n");
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_streamed_step_whose_link_is_lost_shows_each_line_once() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    project.task(
        "cut",
        "{}",
        &format!("echo early >&2; {}; {HANG_UP}; echo late >&2", gate(&project)),
    );
    let running = project.start("task run demo::cut -t box --stream");
    running.wait_for("early");
    project.write("go", "");
    let outcome = running.finish().ok();
    let printed = outcome.stdout + &outcome.stderr;
    assert_eq!(["early", "late"].map(|line| printed.matches(line).count()), [1, 1], "{printed}");
    assert_eq!(sshd.logins(), 2);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_disk_that_fills_up_harms_no_step_and_its_output_is_not_taken_for_whole() {
    let lab = Lab::up("apt", 1);
    let project = lab_project(&lab, json!({"user": "deploy", "tmpdir": "/mnt"}));
    lab.on(1, "mount -t tmpfs -o size=64k,mode=1777 tmpfs /mnt");
    let flood = "head -c 200000 /dev/zero | tr \"\\0\" x";
    let value = project.json(&format!("command run '{flood}' -t h1")).ok().value("h1");
    assert_eq!(value["stdout"].as_str().unwrap().len(), 200_000);

    let line = format!("command run '{HANG_UP}; {flood}; echo ran >>/tmp/log' -t h1");
    let outcome = project.json(&line).failed();
    assert_has(outcome.error("h1"), &["outcome-unknown", "exit code 0", "disk may be full"]);

    lab.on(1, "cat /dev/zero >/mnt/filler || true");
    project.run("command run 'echo ran >>/tmp/log' -t h1").ok();
    assert_eq!(lab_log(&lab, 1), "ran ran");
}

#[test]
fn a_lock_binds_another_project_until_its_holder_is_killed() {
    let [first, second] = [Project::local(), Project::local()];
    let name = format!("it's $(touch {}) ../*\n", first.absolute("ran"));
    for project in [&first, &second] {
        let lock = json!({"name": name, "host": "box"});
        let steps = json!([{"command": gate(project), "targets": "box"}]);
        project.plan("it", &format!("lock: {lock}\nsteps: {steps}"));
    }
    second.write("go", "");
    let holder = first.start("plan run demo::it");
    wait_until("the step starts", || first.has("log"));
    let refusal = second.json("plan run demo::it").failed().document();
    assert_has(refusal.to_string(), &["volley/locked", "demo::it"]);
    assert!(!second.has("log"));
    holder.signal(Signal::SIGKILL);
    holder.finish();
    open_the_gate(&first);
    second.run("plan run demo::it").ok();
    first.run("plan resume").ok();
    assert!(!first.has("ran"));
}

#[test]
#[ignore = "needs root; use tests/run"]
fn a_lock_is_refused_in_a_folder_that_no_other_login_would_see() {
    let mount = r#"mount -t tmpfs tmpfs /var/tmp && exec "$@""#;
    let project = Project::local().wrapped_in(&["unshare", "--mount", "sh", "-c", mount, "sh"]);
    project.plan("it", "lock: {name: it, host: box}\nsteps: [{command: touch ran, targets: box}]");
    project.run("plan run demo::it").failed().complains(&["/var/tmp of its own"]);
    assert!(!project.has("ran"));
}

/// Applies a rule to the packets that the host takes in, or with none lets them all pass.
fn filter(lab: &Lab, host: usize, rule: Option<&str>) {
    let script = rule.map_or("nft delete table ip cut".into(), |rule| {
        format!(
            "nft 'add table ip cut; add chain ip cut in {{ type filter hook input priority 0; }}
                  add rule ip cut in {rule}'"
        )
    });
    lab.on(host, &script);
}

const RESET: Option<&str> = Some("meta l4proto tcp reject with tcp reset");
const SILENCE: Option<&str> = Some("drop");
/// A command that notes its start in `/tmp/log`, and prints until `/tmp/go` exists.
const LAB_GATE: &str = "echo stop >>/tmp/log; until [ -e /tmp/go ]; do echo .; sleep 0.2; done";

fn lab_project(lab: &Lab, ssh: Value) -> Project {
    let project = lab.project();
    let targets = [1, 2].map(|n| json!({"name": format!("h{n}"), "uri": format!("10.77.0.1{n}")}));
    project
        .write("inventory.yaml", json!({"targets": targets, "config": {"ssh": ssh}}).to_string());
    project
}

fn lab_log(lab: &Lab, host: usize) -> String {
    lab.on(host, "sleep 0.2; cat /tmp/log 2>/dev/null | xargs")
}

fn lab_leftovers(lab: &Lab, host: usize) -> String {
    lab.on(host, "find /tmp /var/tmp -name '*volley*'; pgrep -u app -a || true")
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_rollout_whose_links_are_cut_for_20_seconds_finishes_by_itself() {
    let lab = Lab::up("odd", 2);
    let ssh = json!({"user": "ops", "run-as": "app", "sudo-password": "ops-secret"});
    let project = lab_project(&lab, ssh);
    let steps = json!([
        {"name": "restart", "command": format!("{LAB_GATE}; echo start >>/tmp/log; echo up >&2")},
        {"command": "echo $SAID >>/tmp/log", "env_vars": {"SAID": "{{ restart.stderr }}"}},
    ]);
    let lock = json!({"name": "release", "host": "h1"});
    let plan = json!([
        {"targets": "all", "rollout": {"steps": steps, "lock": lock}},
        {"targets": "all", "command": "echo after >>/tmp/log"},
    ]);
    project.plan("it", &format!("steps: {plan}"));
    let running = project.start("plan run demo::it");
    wait_until("both have started", || [1, 2].iter().all(|&host| lab_log(&lab, host) == "stop"));
    filter(&lab, 1, RESET);
    filter(&lab, 2, SILENCE);
    lab.on(1, "sleep 10; touch /tmp/go");
    lab.on(2, "touch /tmp/go; sleep 10");
    for host in [1, 2] {
        assert_eq!(lab_log(&lab, host), "stop start");
        filter(&lab, host, None);
    }
    running.finish().ok();
    for host in [1, 2] {
        assert_eq!(lab_log(&lab, host), "stop start up after");
        wait_until("nothing is left", || lab_leftovers(&lab, host).is_empty());
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_link_that_stays_silent_is_replaced_and_holds_up_no_step_however_much_it_prints() {
    let lab = Lab::up("odd", 2);
    let project = lab_project(&lab, json!({"user": "deploy", "run-as": "app"}));
    project.write("../home/.ssh/config", "ServerAliveInterval 1\n");
    let private = fs::Permissions::from_mode(0o600);
    fs::set_permissions(project.path("../home/.ssh/id_ed25519"), private).unwrap();
    let mut inventory: Value = serde_json::from_str(&project.read("inventory.yaml")).unwrap();
    inventory["targets"][1]["config"] = json!({"ssh": {"native-ssh": true, "ssh-command": [
        "ssh", "-o", "ServerAliveInterval=1", "-i", project.absolute("../home/.ssh/id_ed25519"),
        "-o", format!("UserKnownHostsFile={}", project.absolute("../home/.ssh/known_hosts")),
    ]}});
    project.write("inventory.yaml", inventory.to_string());
    let command = format!("{LAB_GATE}; head -c 30000000 /dev/zero; echo start >>/tmp/log");
    let line = format!("--format json command run '{command}' -t all --max-output 1K");
    let running = project.start(&line);
    for host in [1, 2] {
        wait_until("it has started", || lab_log(&lab, host) == "stop");
        let port = lab.on(host, "ss -Htn 'sport = :22' | sed 's/.*://'");
        filter(&lab, host, Some(&format!("tcp sport {port} drop")));
        lab.on(host, "touch /tmp/go");
    }
    running.finish().ok();
    for host in [1, 2] {
        assert_eq!(lab_log(&lab, host), "stop start");
        wait_until("nothing is left", || lab_leftovers(&lab, host).is_empty());
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_silent_link_holds_up_no_step_that_shares_its_relays() {
    let lab = Lab::up("odd", 1);
    let project = lab_project(&lab, json!({"user": "deploy"}));
    project.write("../home/.ssh/config", "ServerAliveInterval 1\n");
    let flood = format!("{LAB_GATE}; head -c 30000000 /dev/zero; echo start >>/tmp/log");
    let mut steps = vec![json!({"command": "echo plain >>/tmp/log", "targets": "h1"}); 5];
    steps[1]["command"] = flood.into();
    project.plan("it", &format!("steps: {}", json!(steps)));
    let running = project.start("--format json plan run demo::it --max-output 1K");
    wait_until("it has started", || lab_log(&lab, 1) == "plain stop");
    assert_has(lab.on(1, "ls /tmp/volley-*"), &["stdout.kept"]);
    let port = lab.on(1, "ss -Htn 'sport = :22' | sed 's/.*://'");
    filter(&lab, 1, Some(&format!("tcp sport {port} drop")));
    lab.on(1, "touch /tmp/go");
    running.finish().ok();
    assert_eq!(lab_log(&lab, 1), "plain stop start plain plain plain");
    wait_until("nothing is left", || lab_leftovers(&lab, 1).is_empty());
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_step_whose_record_a_reboot_has_taken_is_in_doubt() {
    let lab = Lab::up("apt", 1);
    let project = lab_project(&lab, json!({"user": "root"}));
    let command = "echo ran >>/root/log; sleep 600";
    project.plan("it", &format!("steps: [{{command: '{command}', targets: h1}}]"));
    let running = project.start("plan run demo::it");
    wait_until("it has started", || lab.on(1, "cat /root/log 2>/dev/null || true") == "ran");
    running.signal(Signal::SIGKILL);
    running.finish();
    let boot = lab.boot_id(1);
    lab.on(1, "rm /tmp/.volley-kept-*; systemd-run --on-active=1ms --timer-property=AccuracySec=1ms systemctl reboot");
    wait_until("it has rebooted", || lab.boot_id(1).is_some_and(|now| Some(now) != boot));
    let other = lab_project(&lab, json!({"user": "root"}));
    wait_until("sshd is back", || other.run("command run true -t h1").status == 0);
    let outcome = project.run("plan resume").failed();
    assert_has(outcome.stdout + &outcome.stderr, &["has rebooted"]);
    assert_eq!(lab.on(1, "cat /root/log"), "ran");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_lock_binds_another_user_and_a_holder_that_was_cut_off_learns_who_had_it() {
    let lab = Lab::up("odd", 2);
    let [first, second] = ["deploy", "guest"].map(|user| lab_project(&lab, json!({"user": user})));
    let lock = json!({"name": "release", "host": "h1"});
    let steps = json!([
        {"command": LAB_GATE, "targets": "h2"},
        {"command": "echo start >>/tmp/log", "targets": "h2"},
    ]);
    first.plan("it", &format!("lock: {lock}\nsteps: {steps}"));
    second.plan("rival", &format!("lock: {lock}\nsteps: [{{command: 'true', targets: h2}}]"));
    let running = first.start("plan run demo::it");
    wait_until("it has started", || lab_log(&lab, 2) == "stop");
    second.run("plan run demo::rival").failed().complains(&["demo::it"]);

    // The holder sleeps, and its link is dropped meanwhile.
    running.signal(Signal::SIGSTOP);
    lab.on(1, "pkill -u deploy sshd");
    wait_until("the lock is free", || second.run("plan run demo::rival").status == 0);
    running.signal(Signal::SIGCONT);
    lab.on(2, "sleep 1; touch /tmp/go");
    running.finish().failed().complains(&["has been taken", "demo::rival"]);
    assert_eq!(lab_log(&lab, 2), "stop");
}
