//! One connection per target, and the truth when it fails.

use std::fs;
use std::net::TcpListener;

use crate::support::{Lab, Project, Sshd, assert_has, wait_until};

/// Ends the server's process for the connection that it runs in.
pub const HANG_UP: &str = r#"p=$$; until grep -q ^sshd /proc/$p/comm; do p=$(cut -d" " -f4 /proc/$p/stat); done; kill -9 $p"#;

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_whole_plan_uses_one_connection_for_each_target() {
    let sshd = Sshd::start("MaxSessions 1");
    let project = sshd.project();
    let (copy, script) = (project.absolute("copy"), project.absolute("tasks/mark.sh"));
    project.task("mark", "{}", "true").plan(
        "all",
        &format!(
            "steps:
- {{command: 'true', targets: both}}
- {{task: demo::mark, targets: both}}
- {{script: {script}, targets: both}}
- {{upload: {script}, destination: {copy}, targets: both}}
- {{download: {copy}, destination: got, targets: both}}"
        ),
    );
    project.run("plan run demo::all").ok();
    assert_eq!(sshd.logins(), 2);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_step_whose_answer_is_lost_is_collected_and_not_sent_again() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let log = project.absolute("log");
    project.task(
        "cut",
        "{}",
        &format!("echo ran >>{log}; {HANG_UP}; sleep 0.5; echo finished >>{log}"),
    );
    project.run("task run demo::cut -t box").ok();
    assert_eq!(project.list("../tmp"), [""; 0]);
    assert_eq!((project.read("log").as_str(), sshd.logins()), ("ran\nfinished\n", 2));

    let outcome = project.json("task run demo::cut -t box --reconnect-timeout 0").failed();
    assert_has(
        outcome.error("box"),
        &["volley/outcome-unknown", "connection was lost", "check the target"],
    );
    wait_until("the task ends", || project.read("log") == "ran\nfinished\n".repeat(2));
    assert_eq!(sshd.logins(), 3);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_connection_that_died_between_steps_is_opened_again() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let find = HANG_UP.replace("kill -9", "echo");
    project.plan(
        "again",
        &format!(
            "steps:
- {{name: server, command: '{find}', targets: box}}
- {{command: 'kill -9 {{{{ server.first.stdout }}}}', targets: localhost}}
- {{command: 'true', targets: box}}"
        ),
    );
    assert_eq!(project.run("plan run demo::again").ok().stderr, "");
    assert_eq!(sshd.logins(), 2);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn few_open_files_slow_a_run_but_fail_no_target() {
    let sshd = Sshd::start("");
    let project = sshd.project().wrapped_in(&["prlimit", "--nofile=64"]);
    let names = Vec::from_iter((0..80).map(|n| format!("{{name: n{n}}}"))).join(",");
    project.write(
        "inventory.yaml",
        project.read("inventory.yaml") + &format!("- {{name: many, targets: [{names}]}}"),
    );
    project
        .run("command run true -t many")
        .ok()
        .prints(&["80 successful"])
        .complains(&["low_ulimit"]);
}

#[test]
fn a_server_that_never_answers_meets_the_deadline() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = silent.local_addr().unwrap().to_string();
    let outcome = Project::named()
        .json(&format!("command run true -t {target} --connect-timeout 1"))
        .failed();
    assert_has(outcome.error(&target), &["CONNECT_ERROR", "no answer within 1 s"]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn an_account_without_a_shell_is_known_to_have_run_nothing() {
    let sshd = Sshd::start("ForceCommand echo This account is closed; exit 1");
    let error = sshd.project().json("command run true -t box").failed().error("box");
    assert_has(error, &["connect-error", "Nothing was run", "This account is closed"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn login_noise_stays_out_of_results_and_files() {
    let lab = Lab::up("apt", 1);
    lab.on(1, "usermod -s /bin/bash guest; echo 'echo welcome; echo motd >&2; greet() { echo hello; }' >/home/guest/.bashrc");
    let project = lab.project();
    let value =
        project.json("command run '[[ -n $BASH ]] && greet' -t h1 -u guest").ok().value("h1");
    assert_eq!([&value["stdout"], &value["stderr"]], ["hello\n", ""]);
    lab.on(1, "usermod -s /bin/bash app; echo '[ -z \"$SEEN\" ] || exit 0; export SEEN=1' >/home/app/.bashrc");
    assert_has(
        project.json("command run true -t h1 -u app").failed().error("h1"),
        &["Nothing was run", "start-up files"],
    );
    project.task("number", "{}", r#"echo '{"n": 1}'"#);
    assert_eq!(project.json("task run demo::number -t h1 -u guest").ok().value("h1")["n"], 1);
    project.run("file upload tasks/number.sh '~/copy' -t h1 -u guest").ok();
    project.run("file download copy got -t h1 -u guest").ok();
    assert_eq!(
        fs::read(project.path("got/h1/copy")).unwrap(),
        project.read("tasks/number.sh").as_bytes()
    );
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn bash_or_busybox_can_be_the_targets_sh() {
    let lab = Lab::up("apt", 1);
    let project = lab.project();
    project.write("tree/big", vec![7; 1 << 20]).write("tree/sub/small", "é\0");
    project.task("slow", "{}", "cat; sleep 300");
    // Only for sessions: the tools that the test itself uses stay as they are.
    lab.on(1, "mkdir /opt/bash /opt/busybox; ln -s /bin/bash /opt/bash/sh; busybox --install -s /opt/busybox; usermod -s /bin/bash root");
    for tools in ["bash", "busybox"] {
        lab.on(1, &format!("echo 'PATH=/opt/{tools}:$PATH' >/root/.bashrc"));
        project.run("task run facts -t h1 -u root").ok().prints(&["Debian"]);
        project.run(&format!("file upload tree /root/{tools} -t h1 -u root")).ok();
        project.run(&format!("file download /root/{tools} got -t h1 -u root")).ok();
        assert_eq!(project.read(&format!("got/h1/{tools}/sub/small")), "é\0");
        assert_eq!(project.read(&format!("got/h1/{tools}/big")).len(), 1 << 20);
        assert_has(
            project.json("task run demo::slow --timeout 3 -t h1 -u root").error("h1"),
            &["volley/timeout"],
        );
        assert_eq!(lab.on(1, "pgrep -xf 'sleep 300' || ls /tmp | grep volley || true"), "");
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_small_noexec_tmpdir_runs_scripts_and_refuses_the_rest() {
    let lab = Lab::up("apt", 1);
    lab.on(1, "mount -t tmpfs -o noexec,size=1m,mode=1777 tmpfs /mnt; echo old >/mnt/file");
    let project = lab.project();
    project
        .task("plain", "{}", "echo fine")
        .write("binary", b"\x7fELF\0")
        .write("big", vec![0; 2 << 20]);
    project.run("task run demo::plain --tmpdir /mnt -t h1 -u guest").ok().prints(&["fine"]);
    assert_has(
        project.json("script run binary --tmpdir /mnt -t h1 -u guest").error("h1"),
        &["noexec", "`tmpdir`"],
    );
    assert_has(
        project.json("file upload big /mnt/file -t h1 -u root").error("h1"),
        &["WRITE_ERROR", "No space left"],
    );
    assert_eq!(lab.on(1, "ls -A /mnt; cat /mnt/file"), "file\nold");
}
