//! Programs that trip other runners, by every way there is to a POSIX target.

use serde_json::json;

use super::{Odd, WAYS, root, text, values};
use crate::support::assert_has;

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn odd_output_and_odd_files_give_true_results() {
    let odd = Odd::up();
    let (latin, daemon) = (r"printf 'caf\351\n'", "sleep 600 & echo up");
    let bytes = Vec::from_iter((0..=255).chain(*b"#!/bin/sh\r\n~.\r\n").cycle().take(300_000));
    (odd.project.task("latin", "{}", latin).task("number", "{}", r#"echo '{"n":1}'"#))
        .task("text", "{}", r#"echo '{"_error":"disk full"}'"#)
        .task("empty", "{}", r#"echo '{"_error":{}}'"#)
        .task("daemon", "{}", daemon)
        .write("tasks/dos.sh", "#!/bin/sh\r\necho fine\r\n")
        .write("files/tree/streamed", &bytes)
        .write("files/tree/inline", &bytes[..600]);
    for way in WAYS {
        let got = values(
            &odd.project,
            way,
            "",
            &[
                ("command", r#"command: "printf 'caf\\351\\n'""#),
                ("script", "script: tasks/latin.sh"),
                ("task", "task: demo::latin"),
                ("number", "task: demo::number"),
                ("text", "task: demo::text"),
                ("empty", "task: demo::empty"),
                ("dos_script", "script: tasks/dos.sh"),
                ("dos_task", "task: demo::dos"),
                ("up_command", &format!("command: sh -c '{daemon}'")),
                ("up_script", "script: tasks/daemon.sh"),
                ("up_task", "task: demo::daemon"),
                ("dash", "command: -e, env_vars: {A: b}"),
                ("upload", &format!("upload: demo/tree, destination: /tmp/{way}")),
                ("download", &format!("download: /tmp/{way}, destination: got")),
            ],
        );
        for step in ["command", "script"] {
            assert_eq!(text(&got[step]["stdout"]), "caf\\xE9\n");
            assert_eq!((&got[step]["stderr"], &got[step]["exit_code"]), (&json!(""), &json!(0)));
        }
        assert_has(got["task"].to_string(), &["task-error", "not valid UTF-8"]);
        assert_eq!(got["number"], json!({"n": 1}));
        for (step, original) in [("text", json!("disk full")), ("empty", json!({}))] {
            assert_eq!(got[step]["_error"]["kind"], "bolt/invalid-task-error");
            assert_eq!(got[step]["_error"]["details"]["original_error"], original);
        }
        assert_eq!(text(&got["dos_script"]["stdout"]), "fine\n");
        assert_eq!(text(&got["dos_task"]["_output"]), "fine\n");
        assert_eq!(text(&got["up_command"]["stdout"]), "up\n");
        assert_eq!(text(&got["up_script"]["stdout"]), "up\n");
        assert_eq!(text(&got["up_task"]["_output"]), "up\n");
        // A terminal that closes hangs up on them, as with `ssh -t`.
        let left = odd.sh("pkill -c -xf 'sleep 600' || true");
        assert!(way.ends_with("tty") || left == "3", "{left} children are left");
        assert_eq!(got["dash"]["exit_code"], 127);
        for (name, bytes) in [("streamed", &bytes[..]), ("inline", &bytes[..600])] {
            odd.lab.feed(1, &format!("cmp - {}/tmp/{way}/{name}", root(way)), bytes);
            let back = odd.project.path(&format!("downloads/got/{way}/{way}/{name}"));
            assert!(std::fs::read(back).unwrap() == bytes);
        }
    }
    assert_eq!(odd.leftovers(), "");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn large_input_keeps_its_tail_through_sudo_terminals_and_dropbear() {
    let odd = Odd::up();
    // More than any window, pipe or queue on the way holds.
    let big = String::from_iter((0..400_000).map(|n| format!("{n:07} ")));
    odd.project.write("big.json", json!({"big": big}).to_string());
    odd.project.task("copy", r#"{"input_method": "stdin"}"#, "cat");
    let ways = ["bash_sudo", "bash_sudo_tty", "tiny", "tiny_tty"];
    let line = format!("task run demo::copy --params @big.json -t {}", ways.join(","));
    let document = odd.project.json(&line).document();
    for (way, item) in ways.iter().zip(document["items"].as_array().unwrap()) {
        assert!(item["value"]["big"] == big, "{way}: {}", item["value"]["_error"]);
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_timeout_ends_its_own_step_and_no_other_process() {
    let odd = Odd::up();
    odd.project.task("slow", "{}", "(sleep 601 &); sleep 601").plan(
        "slow",
        "steps:
- {command: \"sh -c 'sleep 602 &'\", targets: [tcsh, fish, tiny]}
- {name: slow, task: demo::slow, timeout: 8, targets: all, catch_errors: true}
- {command: 'true', targets: all}
return: '{{ slow }}'",
    );
    let outcome = odd.project.json("plan run demo::slow -c 5").ok();
    for way in WAYS {
        assert_has(format!("{way}: {}", outcome.error(way)), &["volley/timeout"]);
    }
    assert_eq!(odd.sh("ps -eo args | grep ^sleep"), ["sleep 602"; 3].join("\n"));
    assert_eq!(odd.leftovers(), "");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_command_is_the_login_shells_and_a_tmpdir_may_have_any_name() {
    let odd = Odd::up();
    for (way, command) in [("tcsh", "set a = (1 2); echo $#a"), ("fish", "set a 1 2; count $a")] {
        let outcome = odd.project.json(&format!("command run '{command}' -t {way}")).ok();
        assert_eq!(outcome.value(way)["stdout"], "2\n");
        let value = odd.project.json(&format!("command run 'echo )' -t {way}")).failed().value(way);
        assert_eq!(value["_error"]["issue_code"], "COMMAND_ERROR");
    }
    let folder = shlex::try_quote("/tmp/it's !a \\\\ %s\nb\\").unwrap();
    odd.sh(&format!("mkdir -m 1777 {folder} /srv/tiny{folder}"));
    odd.project.task("here", "{}", "test -t 1");
    odd.project.run(&format!("task run demo::here --tmpdir {folder} -t '*_tty'")).ok();
    assert_eq!(odd.leftovers(), "");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn no_login_shell_has_a_command_with_a_secret_among_its_arguments() {
    let odd = Odd::up();
    let run = |way: &str, command: &str| {
        let command = shlex::try_quote(command).unwrap();
        odd.project.json(&format!("command run {command} -t {way}")).failed()
    };
    let command = "echo 'https://ops:canary-1@shop  é*' >got
        sh -c 'cat /proc/$PPID/cmdline; env' >seen; exit 3";
    for way in ["tcsh", "fish"] {
        assert_eq!(run(way, command).value(way)["exit_code"], 3);
        assert_eq!(odd.sh(&format!("cat /home/{way}/got")), "https://ops:canary-1@shop  é*");
        let seen = odd.sh(&format!("tr '\\0' ' ' </home/{way}/seen"));
        assert!(seen.contains(&format!("{way} -c")) && !seen.contains("canary"), "{seen}");
        let unparsed = run(way, "echo https://ops:canary-1@shop )").value(way);
        assert_eq!(unparsed["_error"]["issue_code"], "COMMAND_ERROR");
    }

    odd.sh("ln -s dash /usr/bin/unknown; usermod -s /usr/bin/unknown ops");
    assert_has(run("bash", command).error("bash"), &["it contains a secret", "--env-var"]);
    odd.sh("test ! -e /home/ops/got");
    assert_eq!(odd.leftovers(), "");
}
