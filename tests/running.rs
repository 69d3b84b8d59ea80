//! Commands, scripts and tasks behave the same over every transport.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Project, assert_has, is_running};

on_every_transport!(
    a_step_never_waits_for_input,
    a_step_ends_with_its_process_though_a_child_keeps_the_output,
    death_by_a_signal_has_an_exit_code,
    a_syntax_error_is_the_commands_own_failure,
    a_parameter_from_the_command_line_survives_both_input_methods,
    large_input_and_output_pass_at_once,
    output_past_the_limit_is_dropped_and_flagged,
    secrets_are_in_no_argument_list,
    the_folder_is_private_and_removed,
    the_folder_is_kept_on_request,
    large_and_binary_task_files_arrive_whole,
    a_missing_tmpdir_runs_nothing,
    a_failed_target_hides_no_other,
    concurrency_bounds_the_work_in_flight,
    streaming_shows_a_line_before_the_step_ends;
    posix:
    a_task_saved_with_crlf_runs,
    a_script_saved_with_a_byte_order_mark_or_no_first_line_runs,
    a_missing_interpreter_is_named;
    ssh_powershell:
    a_step_ends_with_its_process_though_a_child_keeps_the_output,
    large_input_and_output_pass_at_once,
    secrets_are_in_no_argument_list,
    streaming_shows_a_line_before_the_step_ends,
);

const AWKWARD: &str = "it's \"$(false)\" `x` \\n %s !! é 日本 ‘🙂’ \u{1}\u{7f}\n}\n'@\n\"@\n-n ";

fn a_step_never_waits_for_input(project: &Project) {
    let (posix, powershell) = ("cat; echo done", "$input; [Console]::In.ReadLine(); 'done'");
    let line = project.command(posix, powershell) + " -t box";
    assert_eq!(project.json(&line).ok().value("box")["stdout"], "done\n");
    project.implementation("cat", r#"{"input_method": "environment"}"#, posix, powershell);
    assert_eq!(project.json("task run demo::cat -t box").ok().value("box")["_output"], "done\n");
}

fn a_step_ends_with_its_process_though_a_child_keeps_the_output(project: &Project) {
    let end = |pid: &Value| {
        let pid = project.own_pid(pid.as_str().unwrap()).unwrap();
        assert!(is_running(&pid));
        kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGTERM).unwrap();
    };
    let daemon = "[Diagnostics.Process]::Start('setsid', 'sleep 300').Id";
    let line = project.command("sleep 300 & echo $!", daemon) + " -t box";
    end(&project.json(&line).ok().value("box")["stdout"]);

    project.write("big.json", json!({"big": "x".repeat(300_000)}).to_string());
    let posix = "exec 3<&0; sleep 300 <&3 & echo $!";
    project.implementation("daemon", r#"{"input_method": "stdin"}"#, posix, daemon);
    let value = project.json("task run demo::daemon --params @big.json -t box").ok().value("box");
    end(&value["_output"]);
}

fn death_by_a_signal_has_an_exit_code(project: &Project) {
    let line = project.command("kill -9 $$", "Stop-Process $PID") + " -t box";
    assert_eq!(project.json(&line).failed().value("box")["exit_code"], 137);
}

fn a_syntax_error_is_the_commands_own_failure(project: &Project) {
    let value = project.json("command run 'echo (' -t box").failed().value("box");
    assert_eq!(value["_error"]["kind"], "puppetlabs.tasks/command-error");
    let complaint = project.pick("syntax error", "an expression was expected");
    assert_has(value["stderr"].as_str().unwrap().to_lowercase(), &[complaint]);
}

fn a_parameter_from_the_command_line_survives_both_input_methods(project: &Project) {
    let word = shlex::try_quote(AWKWARD).unwrap();
    let both = project.pick("{}", r#"{"input_method": "both"}"#);
    project.implementation("env", both, "printf %s \"$PT_text\"", "[Console]::Write($env:PT_text)");
    project.implementation("input", both, "cat", "[Console]::In.ReadToEnd()");
    for (task, field) in [("env", "_output"), ("input", "text")] {
        let outcome = project.json(&format!("task run demo::{task} text={word} -t box"));
        assert_eq!(outcome.value("box")[field], AWKWARD);
    }
}

fn large_input_and_output_pass_at_once(project: &Project) {
    let text = "0123456789abcdef".repeat(project.pick(1 << 20, 1 << 17));
    project.write("big.json", json!({"big": text, "small": 1}).to_string());
    project.implementation(
        "both",
        r#"{"input_method": "both"}"#,
        "test \"$(env | grep -c ^PT_b) $PT_small\" = '0 1' && cat",
        "if (-not (Test-Path env:PT_b*) -and $env:PT_small -eq 1) { [Console]::In.ReadToEnd() }",
    );
    let outcome = project.json("task run demo::both --params @big.json --max-output 32M -t box");
    assert!(outcome.status == 0 && outcome.value("box")["big"] == text);

    project.implementation("env", r#"{"input_method": "environment"}"#, "true", "");
    let error = project.json("task run demo::env --params @big.json -t box").failed().error("box");
    assert_has(error, &["volley/invalid-input", "'big'", "too large", "stdin"]);
}

fn output_past_the_limit_is_dropped_and_flagged(project: &Project) {
    let command = project.command(
        "yes é | head -c 3000000; echo end >&2; exit 3",
        "\"é`n\" * 1000000; [Console]::Error.WriteLine('end'); exit 3",
    );
    let result = project.json(&format!("{command} --max-output 1K -t box")).failed().result("box");
    assert_eq!(result["value"]["stdout"], "é\n".repeat(341));
    assert_eq!(
        (&result["value"]["stderr"], &result["value"]["exit_code"]),
        (&json!("end\n"), &json!(3))
    );
    assert_eq!(result["truncated"], true);
}

fn secrets_are_in_no_argument_list(project: &Project) {
    let secret = format!("canary-{}", fastrand::u64(..));
    project.write("secret.json", json!({"pin": secret}).to_string());
    let metadata = r#"{"parameters": {"pin": {"type": "String", "sensitive": true}}}"#;
    let seen = project.absolute("seen");
    let look = "cat /proc/[0-9]*/cmdline | tr '\\0' ' ' | tr -cd ' -~'";
    project.implementation(
        "look",
        metadata,
        &format!("printf %s \"$PT_pin\" >{seen}; {look}"),
        &format!("param($pin) [IO.File]::WriteAllText('{seen}', $pin); sh -c \"{look}\""),
    );
    project
        .run("task run demo::look --params @secret.json --stream -t box")
        .ok()
        .prints(&[project.pick("look.sh", "-EncodedCommand")])
        .never_shows(&secret);
    assert_eq!(project.read("seen"), secret);
}

fn the_folder_is_private_and_removed(project: &Project) {
    project.implementation(
        "where",
        "{}",
        "d=$(dirname \"$0\"); mkdir \"$d/ro\"; touch \"$d/ro/x\"; chmod 500 \"$d/ro\"; ls -ld \"$d\"; exit 1",
        "$d = $PSScriptRoot; mkdir $d/ro; touch $d/ro/x; chmod 500 $d/ro; ls -ld $d; exit 1",
    );
    let value = project.json("task run demo::where -t box").failed().value("box");
    assert_has(
        value["_output"].as_str().unwrap(),
        &["drwx------", &project.absolute("../tmp/volley-")],
    );
    assert_eq!(project.list("../tmp"), [""; 0]);
}

fn the_folder_is_kept_on_request(project: &Project) {
    project
        .implementation("kept", "{}", "true", "")
        .run("task run demo::kept --no-cleanup -t box")
        .ok();
    let [folder] = &project.list("../tmp")[..] else { panic!() };
    assert_eq!(project.list(&format!("../tmp/{folder}")), [project.pick("kept.sh", "kept.ps1")]);
}

fn large_and_binary_task_files_arrive_whole(project: &Project) {
    let mut random = fastrand::Rng::with_seed(3);
    for (name, size) in [("a", 3 << 20), ("b", 200 << 10), ("c", 0), ("d/e f", 1 << 20)] {
        project
            .write(&format!("files/data/{name}"), Vec::from_iter((0..size).map(|_| random.u8(..))));
    }
    let original = project.absolute("files/data");
    project.implementation(
        "compare",
        r#"{"files": ["demo/files/data/"]}"#,
        &format!("diff -r \"$PT__installdir/demo/files/data\" {original}"),
        &format!(
            "param($_installdir) diff -r $_installdir/demo/files/data {original}; exit $LASTEXITCODE"
        ),
    );
    project.run("task run demo::compare -t box").ok();
    assert_eq!(project.list("../tmp"), [""; 0]);
}

fn a_task_saved_with_crlf_runs(project: &Project) {
    project.write("tasks/dos.sh", "#!/bin/sh\r\necho fine\r\n");
    assert_eq!(project.json("task run demo::dos -t box").ok().value("box")["_output"], "fine\n");
}

fn a_script_saved_with_a_byte_order_mark_or_no_first_line_runs(project: &Project) {
    project
        .write("marked", "\u{FEFF}#!/usr/bin/env bash\necho ${BASH:+fine}\n")
        .write("bare", "cd /\r\necho fine\r\n");
    for script in ["marked", "bare"] {
        assert_eq!(
            project.json(&format!("script run {script} -t box")).ok().value("box")["merged_output"],
            "fine\n"
        );
    }
}

fn a_missing_interpreter_is_named(project: &Project) {
    project
        .write("odd", "#!/opt/none/perl\n")
        .run("script run odd -t box")
        .failed()
        .prints(&["has `/opt/none/perl`"]);
    project.write("tasks/odd.py", "#!/opt/none/python\nprint(1)\n");
    assert_has(
        project.json("task run demo::odd -t box").failed().error("box"),
        &["has `/opt/none/python`"],
    );
}

fn a_missing_tmpdir_runs_nothing(project: &Project) {
    std::fs::remove_dir(project.path("../tmp")).unwrap();
    let touch = format!("touch {}", project.absolute("ran"));
    project.implementation("mark", "{}", &touch, &touch);
    let error = project.json("task run demo::mark -t box").failed().error("box");
    assert_has(error, &["task_file_error TMPDIR_ERROR", "set `tmpdir`"]);
    assert!(!project.has("ran"));
}

fn a_failed_target_hides_no_other(project: &Project) {
    let outcome = project.json("command run 'echo hi' -t down,both -c 1").failed();
    assert_has(outcome.error("down"), &["CONNECT_ERROR", "127.0.0.1:1", "Connection refused"]);
    assert!(["box", "box2"].iter().all(|name| outcome.value(name)["stdout"] == "hi\n"));
}

fn concurrency_bounds_the_work_in_flight(project: &Project) {
    let (lock, count) = (project.absolute("lock"), project.absolute("count"));
    project
        .run(&format!("command run 'mkdir {lock} && sleep 0.3 && rmdir {lock}' -t both -c 1"))
        .ok();
    // Neither can end until both have begun.
    let meet = project.command(
        &format!("echo >>{count}; until [ $(wc -l <{count}) = 2 ]; do sleep 0.05; done"),
        &format!("sh -c 'echo >>{count}'; while ((gi {count}).Length -lt 2) {{ sleep 0.05 }}"),
    );
    project.run(&format!("{meet} -t both --timeout 60")).ok();
}

fn streaming_shows_a_line_before_the_step_ends(project: &Project) {
    let go = project.absolute("go");
    let command = project.command(
        &format!("echo one; echo two >&2; until [ -e {go} ]; do sleep 0.05; done; printf three"),
        &format!(
            "'one'; [Console]::Error.WriteLine('two'); \
             while (-not (Test-Path {go})) {{ sleep 0.05 }}; [Console]::Write('three')"
        ),
    );
    let running = project.start(&format!("{command} --stream -t box"));
    running.wait_for("[box] out: one\n");
    running.wait_for("[box] err: two\n");
    project.write("go", "");
    running.finish().ok().prints(&["[box] out: three\n"]);
}
