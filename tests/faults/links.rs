//! Links that fall silent or are reset, by nftables in the host's own network namespace.

use super::{Odd, root};
use crate::support::{Running, assert_has, wait_until};

const WAYS: [&str; 3] = ["bash", "bash_sudo_tty", "tiny"];

impl Odd {
    /// Applies a rule to the packets that the host takes in (`input`) or sends (`output`).
    fn filter(&self, hook: &str, rule: &str) {
        self.sh(&format!(
            "nft 'add table ip cut; add chain ip cut {hook} {{ type filter hook {hook} priority 0; }}
                  add rule ip cut {hook} {rule}'"
        ));
    }

    /// Starts the action on all of `WAYS`, whose files lie in `/tmp/to`.
    fn start(&self, line: &str) -> Running {
        self.sh("for to in {,/srv/tiny}/tmp/to; do mkdir -pm 777 $to; echo old >$to/file; done");
        self.project.start(&format!("--format json {line} -t {}", WAYS.join(",")))
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert_eq!(self.leftovers(), "");
        for way in WAYS {
            assert_eq!(self.sh(&format!("cd {}/tmp/to; ls -A; cat file", root(way))), "file\nold");
        }
    }
}

/// Matches the packets of a connection once it has carried 1 MB.
const MID_FILE: &str = "ct bytes > 1000000";

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn after_a_link_dies_for_good_in_an_upload_the_target_clears_up_by_itself() {
    let odd = Odd::up();
    odd.project.write("big", vec![7; 12 << 20]);
    odd.filter("input", &format!("{MID_FILE} drop"));
    let running = odd.start("file upload big /tmp/to/file --reconnect-timeout 0");
    let stalled = "find {,/srv/tiny}/tmp/to -name big -size +100k | wc -l";
    wait_until("all are under way", || odd.sh(&format!("sleep 0.3; {stalled}")) == "3");
    odd.filter("input", "drop");
    let outcome = running.finish().failed().complains(&["bash: the temporary folder .volley-"]);
    for way in WAYS {
        assert_has(outcome.error(way), &["TRANSFER_ERROR", "connection was lost", "or replaced"]);
    }
    wait_until("the target gives up", || odd.sh(&format!("sleep 3; {stalled}")) == "0");
    odd.assert_untouched();
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_copy_that_is_cut_is_known_to_have_done_nothing_and_is_cleared_up() {
    let odd = Odd::up();
    let big = [b"#!/bin/sh\ntouch /tmp/to/ran; exit\n".to_vec(), vec![0; 12 << 20]].concat();
    odd.project.write("big", big);
    for n in 0..20 {
        odd.project.write(&format!("tree/{n}"), vec![b'x'; 200_000]);
    }
    // The server is not told, as when a firewall forgets a connection.
    odd.filter("input", &format!("meta l4proto tcp {MID_FILE} reject with tcp reset"));
    for line in ["file upload big /tmp/to/file", "file upload tree /tmp/to/tree", "script run big"]
    {
        let outcome = odd.start(&format!("{line} --reconnect-timeout 0")).finish().failed();
        for way in WAYS {
            assert_has(outcome.error(way), &["task_file_error TRANSFER_ERROR", "was lost"]);
        }
        assert_eq!(outcome.stderr.matches("fail_cleanup").count(), 0);
        odd.assert_untouched();
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_download_that_stalls_meets_its_deadline_and_keeps_the_earlier_copy() {
    let odd = Odd::up();
    odd.sh("truncate -s 50M {,/srv/tiny}/tmp/big");
    for way in WAYS {
        odd.project.write(&format!("got/{way}/big"), "old");
    }
    odd.filter("output", &format!("{MID_FILE} drop"));
    let outcome = odd.start("file download /tmp/big got --timeout 10").finish().failed();
    for way in WAYS {
        assert_has(outcome.error(way), &["volley/timeout TRANSFER_ERROR", "does not answer"]);
        assert_eq!(odd.project.list(&format!("got/{way}")), ["big"]);
        assert_eq!(odd.project.read(&format!("got/{way}/big")), "old");
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_step_whose_link_falls_silent_is_in_doubt_until_a_resume_collects_it() {
    let odd = Odd::up();
    let wait =
        "echo begun >>/tmp/log; until [ -e /tmp/go ]; do sleep 1; done; echo over >>/tmp/log";
    odd.project.task("wait", "{}", wait);
    odd.sh("for log in {,/srv/tiny}/tmp/log; do install -m 666 /dev/null $log; done");
    let count =
        |word| odd.sh(&format!("sleep 0.3; cat {{,/srv/tiny}}/tmp/log | grep -c {word} || true"));
    let running = odd.start("task run demo::wait --reconnect-timeout 0");
    wait_until("all have begun", || count("begun") == "3");
    odd.filter("input", "drop");

    let unanswered = odd.start("command run true --connect-timeout 1").finish().failed();
    let lost = running.finish().failed();
    for way in WAYS {
        assert_has(unanswered.error(way), &["CONNECT_ERROR", "no answer within 1 s"]);
        assert_has(lost.error(way), &["volley/outcome-unknown", "connection was lost"]);
    }
    odd.sh("touch {,/srv/tiny}/tmp/go");
    wait_until("all end", || count("over") == "3");
    odd.sh("nft delete table ip cut");
    let id = odd.project.list(".volley/runs").remove(0).replace(".jsonl", "");
    let resumed = odd.project.json(&format!("plan resume {id}"));
    for way in ["bash", "tiny"] {
        assert_eq!(resumed.result(way)["status"], "success");
    }
    // Nothing is kept of a step on a terminal.
    assert_has(resumed.error("bash_sudo_tty"), &["volley/outcome-unknown"]);
    assert_eq!(count("begun"), "3");
    assert_eq!(odd.leftovers(), "");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_connection_that_is_forgotten_between_steps_is_replaced_before_the_next_is_sent() {
    let odd = Odd::up();
    let (log, go) =
        ("run_command('echo $SSH_CLIENT >>/tmp/log', 'bash')", odd.project.absolute("go"));
    let wait = format!("ctrl::do_until('interval' => 0.5) || {{ file::exists('{go}') }}");
    let plan = format!("plan demo::slow() {{\n{log}\n{wait}\n{log}\n}}");
    let running = odd.project.write("plans/slow.pp", plan).start("plan run demo::slow");
    let ports = || odd.sh("sleep 1; cut -d' ' -f2 /tmp/log 2>/dev/null | xargs");
    wait_until("the first step has run", || !ports().is_empty());
    // By now the answer to that step has been acknowledged, and the link is quiet.
    let first = ports();
    odd.filter("input", &format!("tcp sport {first} reject with tcp reset"));
    odd.project.write("go", "");
    running.finish().ok();
    let ports = ports();
    assert!(matches!(Vec::from_iter(ports.split(' '))[..], [old, new] if old != new), "{ports}");
}
