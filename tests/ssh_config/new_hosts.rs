//! The question about hosts that known_hosts lacks, on a real terminal.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::terminal::Terminal;
use super::{CONFIG, KNOWN_HOSTS, configured};
use crate::support::{Outcome, Project, Sshd, assert_has, block_in, keygen, wait_until};

const PROMPT: &str = "(yes/no/[fingerprint])? ";
const ASK_HINT: &str = "on a terminal, and accept the key";

/// Two servers that are not in known_hosts, and a project on a terminal. Names that start with `b`
/// lead to the second, and all others to the first.
struct Site {
    a: Sshd,
    b: Sshd,
    terminal: Terminal,
    project: Project,
}

impl Site {
    fn new(settings: &str) -> Self {
        let (a, b) = (Sshd::start("LogLevel VERBOSE"), Sshd::start("LogLevel VERBOSE"));
        b.authorize(&a.host_key("key"));
        let terminal = Terminal::open();
        let project = configured(&a, &format!("{settings}\nHost b*\nPort {}", b.port));
        project.write(KNOWN_HOSTS, "");
        Self { a, b, project: terminal.attach(project), terminal }
    }

    /// Runs a command that must ask one question. Returns that, and the outcome.
    #[track_caller]
    fn answer(&self, line: &str, keys: &str) -> (String, Outcome) {
        let running = self.project.start(line);
        let question = self.terminal.read_until(PROMPT);
        self.terminal.type_keys(keys);
        let outcome = running.finish();
        self.assert_no_question();
        (question, outcome)
    }

    #[track_caller]
    fn assert_no_question(&self) {
        let shown = self.terminal.read();
        assert!(!shown.contains("known_hosts"), "{shown}");
    }
}

fn entry(sshd: &Sshd) -> String {
    format!("{} {}\n", sshd.known_as(), sshd.host_key("host"))
}

/// Returns the fingerprint as OpenSSH prints it.
fn fingerprint(sshd: &Sshd) -> String {
    let listed = Command::new("ssh-keygen").arg("-lf").arg(sshd.path("host.pub")).output().unwrap();
    String::from_utf8(listed.stdout).unwrap().split(' ').nth(1).unwrap().to_owned()
}

fn count_in_log(sshd: &Sshd, text: &str) -> usize {
    fs::read_to_string(sshd.path("log")).unwrap().matches(text).count()
}

fn connections(sshd: &Sshd) -> usize {
    count_in_log(sshd, "Connection from")
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_rollout_asks_once_before_its_first_batch_and_a_known_fleet_is_not_scanned() {
    let site = Site::new("");
    let Site { a, b, terminal, project } = &site;
    project.write(KNOWN_HOSTS, "# no line end");
    let line = "command run true -t a1,a2,b1 --batch 1 --concurrency 1 --events -";
    let running = project.start(line);
    let question = terminal.read_until(PROMPT);
    let first = format!("ssh-ed25519 {}  {} (a1, a2)\r\n", fingerprint(a), a.known_as());
    let second = format!("ssh-ed25519 {}  {} (b1)\r\n", fingerprint(b), b.known_as());
    let manual = block_in("reference/connections.md", "text");
    let (heading, prompt) = (manual.lines().next().unwrap(), manual.lines().last().unwrap());
    assert_eq!(question, format!("{heading}\r\n  {first}  {second}{prompt} "));
    for sshd in [a, b] {
        // Nothing stays open for LoginGraceTime to end, and no user has been named.
        wait_until("the scan has ended", || count_in_log(sshd, "[preauth]") > 0);
        assert_eq!((connections(sshd), sshd.logins(), sshd.refusals()), (1, 0, 0));
    }
    terminal.type_keys("y\n");
    assert_has(terminal.read_until(PROMPT), &["Please type 'yes'"]);
    terminal.type_keys("yes\n");
    let outcome = running.finish().ok().complains(&["Added 2 hosts to"]);
    let events = outcome.stdout.lines().map(|it| serde_json::from_str(it).unwrap());
    let questions = events.filter(|event: &serde_json::Value| event["kind"] == "question");
    assert_eq!(questions.count(), 1);
    assert_eq!(project.read(KNOWN_HOSTS), format!("# no line end\n{}{}", entry(a), entry(b)));

    let before = connections(a) + connections(b);
    project.run(line).ok();
    assert_eq!(connections(a) + connections(b), before + 3);
    site.assert_no_question();
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn ssh_accepts_what_a_dry_run_has_recorded() {
    let site = Site::new(
        "UserKnownHostsFile ${HOME}/new/hosts /dev/null\nHashKnownHosts yes\n\
         Host b1\nHostKeyAlias Shop",
    );
    let Site { a, project, .. } = &site;
    project.task("look", r#"{"supports_noop": true}"#, "echo '{}'");
    let (question, outcome) = site.answer("task run demo::look -t a1,b1 --noop -c 1", "yes\n");
    outcome.ok();
    assert_has(question, &["(a1)", "  shop (b1)"]);
    let recorded = project.read("../home/new/hosts");
    assert_eq!(Vec::from_iter(recorded.lines().map(|line| &line[..3])), ["|1|", "|1|"]);
    for host in ["a1", "b1"] {
        let mut ssh = Command::new("ssh");
        ssh.env("HOME", project.path("../home")).args(["-F", &project.absolute(CONFIG)]);
        ssh.args(["-oStrictHostKeyChecking=yes", "-oUpdateHostKeys=no", host, "true"]);
        let output = ssh.output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    let before = connections(a);
    project.run("command run true -t a1").ok();
    assert_eq!(connections(a), before + 1);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn nothing_but_an_answer_to_the_question_agrees() {
    let site = Site::new("");
    let Site { a, terminal, project, .. } = &site;
    for (typed_ahead, keys, status) in
        [("yes\n", "no\n", 1), ("yes", "\n", 1), ("", "yes\x04\x04", 1), ("", "yes\x03", 130)]
    {
        terminal.type_keys(typed_ahead);
        terminal.read_until(typed_ahead.trim());
        site.answer("command run true -t a1", keys).1.exits(status);
    }
    let arguments = shlex::split("--format json command run true -t -").unwrap();
    let running = project.start_with(&arguments, "a1\nyes\n");
    assert_has(terminal.read_until(PROMPT), &["(a1, yes)"]);
    terminal.type_keys("no\n");
    assert_has(running.finish().failed().error("a1"), &["HOST_KEY_ERROR", "not in known_hosts"]);
    assert_eq!((project.read(KNOWN_HOSTS).as_str(), a.logins()), ("", 0));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_later_step_asks_about_its_own_hosts_and_not_about_declined_ones() {
    let site = Site::new("Host c1\nHostKeyAlias c");
    let Site { a, b, terminal, project } = &site;
    project.plan(
        "two",
        "steps:\n\
         - {command: 'true', targets: 'a1,b1', catch_errors: true}\n\
         - {command: 'true', targets: 'a2,b2,c1'}",
    );
    let running = project.start("--format json plan run demo::two");
    assert!(!terminal.read_until(PROMPT).contains("c1"));
    terminal.type_keys(&format!("{}\n", fingerprint(b)));
    assert_has(terminal.read_until(PROMPT), &["the remaining 1 key"]);
    terminal.type_keys("no\n");
    assert_has(terminal.read_until(PROMPT), &["1 host is not", "  c (c1)"]);
    terminal.type_keys("yes\n");
    let outcome = running.finish().failed();
    assert_has(outcome.error("a2"), &["not in known_hosts", ASK_HINT]);
    assert_eq!(project.read(KNOWN_HOSTS), format!("{}c {}\n", entry(b), a.host_key("host")));
    assert_eq!((a.logins(), b.logins()), (1, 2));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn only_the_key_that_was_shown_is_trusted() {
    let site = Site::new("Host a2\nUserKnownHostsFile /dev/null");
    let Site { a, b, terminal, project } = &site;
    let shown = entry(a);
    let running = project.start("--format json command run true -t a1,a2,b1");
    terminal.read_until(PROMPT);

    // The first server gets a new key, and someone records another key for the second.
    fs::remove_file(a.path("host")).unwrap();
    keygen(&a.path("host"), "ed25519", "");
    kill(Pid::from_raw(a.id() as i32), Signal::SIGHUP).unwrap();
    wait_until("sshd has restarted", || count_in_log(a, "Server listening") == 2);
    let recorded_meanwhile = format!("{} {}\n", b.known_as(), b.host_key("key"));
    project.write(KNOWN_HOSTS, &recorded_meanwhile);

    terminal.type_keys("yes\n");
    let outcome = running.finish().failed().complains(&["1 host for this run only"]);
    assert_has(outcome.error("a1"), &["differs", "known_hosts:2"]);
    assert_has(outcome.error("a2"), &["HOST_KEY_ERROR", "differs from the one that you accepted"]);
    assert_has(outcome.error("b1"), &["differs", "known_hosts:1"]);
    assert_eq!(project.read(KNOWN_HOSTS), recorded_meanwhile + &shown);
    assert_eq!((a.logins(), b.logins()), (0, 0));
    site.assert_no_question();
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_key_that_cannot_be_recorded_is_trusted_for_the_run_with_a_warning() {
    // Not even root can create a file there.
    let site = Site::new("UserKnownHostsFile /proc/known_hosts");
    let (_, outcome) = site.answer("command run true -t a1", "yes\n");
    outcome.ok().complains(&["cannot be added to /proc/known_hosts", "host_key_unsaved"]);
    assert_eq!(site.a.logins(), 1);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn some_hosts_and_some_runs_never_get_the_question() {
    let site = Site::new(
        "Host strict\nStrictHostKeyChecking yes\nProxyJump b1\nHost batch\nBatchMode yes\n\
         Host changed\nHostKeyAlias changed",
    );
    let Site { a, b, project, .. } = &site;
    let (old, revoked) = (a.host_key("key"), b.host_key("host"));
    let known = format!("changed {old}\n@revoked revoked {revoked}\n");
    project.write(CONFIG, format!("Host b2\nHostKeyAlias revoked\n{}", project.read(CONFIG)));
    project.write(KNOWN_HOSTS, &known);
    let outcome = project.json("command run true -t strict,batch,changed,b2").failed();
    assert_has(outcome.error("strict"), &["at the jump host", "not in known_hosts"]);
    assert_has(outcome.error("batch"), &["not in known_hosts"]);
    assert_has(outcome.error("changed"), &["differs"]);
    assert_has(outcome.error("b2"), &["revoked"]);
    outcome.never_shows(ASK_HINT);
    project.run("command run true -t a1 --host-key-check").failed().never_shows(ASK_HINT);
    project.run("command run true -t a1 --native-ssh --ssh-command false").failed();
    site.assert_no_question();

    // These two make no connection but the one that is refused.
    let before = connections(a);
    let in_background = ["bash", "-c", r#"set -m; "$@" & wait $!"#, "bash"];
    let in_background = site.terminal.attach(configured(a, "")).wrapped_in(&in_background);
    for other in [in_background, configured(a, "")] {
        other.write(KNOWN_HOSTS, "");
        other.run_with_input("command run true -t a1", "yes\n").failed().prints(&[ASK_HINT]);
    }
    site.assert_no_question();
    assert_eq!((connections(a), a.logins(), b.logins()), (before + 2, 0, 0));
    assert_eq!(project.read(KNOWN_HOSTS), known);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn hosts_behind_a_new_jump_host_get_a_second_question() {
    let site = Site::new("Host a*\nProxyJump bastion");
    let Site { a, b, terminal, project } = &site;
    let running = project.start("command run true -t a1,a2");
    assert_has(terminal.read_until(PROMPT), &["1 host", &fingerprint(b), "(jump host)"]);
    assert_eq!((connections(a), b.logins()), (0, 0));
    terminal.type_keys("yes\n");
    assert_has(terminal.read_until(PROMPT), &["1 host", &fingerprint(a), "(a1, a2)"]);
    terminal.type_keys("yes\n");
    running.finish().ok();
    assert_eq!(project.read(KNOWN_HOSTS), entry(b) + &entry(a));
    assert_eq!((a.logins(), b.logins()), (2, 1));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn an_entry_that_might_have_vouched_only_puts_the_question_off() {
    let site = Site::new("");
    let Site { a, b, project, .. } = &site;
    project.write(KNOWN_HOSTS, format!("127.0.0.1 {}\n", a.host_key("host")));
    project.run("command run true -t a1").ok();
    assert_eq!(connections(a), 1);
    let (question, outcome) = site.answer("command run true -t a1,b1,b2", "yes\n");
    assert_has(question, &["1 host", "(b1, b2)"]);
    outcome.ok();
    assert_eq!(b.logins(), 2);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_host_that_is_down_is_waited_for_once() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    silent.set_nonblocking(true).unwrap();
    let port = silent.local_addr().unwrap().port();
    let site = Site::new(&format!("Host down*\nPort {port}\nConnectTimeout 1"));
    for flags in ["-c 1", "--batch 3 --max-failures 2"] {
        site.project.write(KNOWN_HOSTS, "");
        let line = format!("--format json command run true -t down1,a1,down2 {flags}");
        let (_, outcome) = site.answer(&line, "yes\n");
        assert_has(outcome.error("down2"), &["no answer within 1 s"]);
        assert_eq!(outcome.result("a1")["status"], "success");
        assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
    }
}
