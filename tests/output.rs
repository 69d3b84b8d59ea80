//! What people see.

use crate::support::Project;
use crate::support::fleet::{fleet, latest_id, remove, wait_for_log};

/// Makes every duration and every run's id the same.
fn timeless(text: &str) -> String {
    let text = fancy_regex::Regex::new(r"\d+\.\d\d sec").unwrap().replace_all(text, "0 sec");
    fancy_regex::Regex::new(r"\d{8}-\d{6}-\d{3}").unwrap().replace_all(&text, "ID").into_owned()
}

#[test]
fn a_run_prints_its_id_before_it_acts_and_a_dry_run_has_none() {
    let project = fleet(1);
    for format in ["human", "json"] {
        let line = format!("task run demo::mark step={format} -t web1 --format {format}");
        let hold = format!("hold-web1-{format}");
        let running = project.write(&hold, "").start(&line);
        wait_for_log(&project, &format!("web1 {format}"));
        let id_line = format!("Run id: {}\n", latest_id(&project));
        running.wait_for(&id_line);
        remove(&project, &hold);
        let outcome = running.finish().ok();
        assert_eq!(outcome.stderr, if format == "json" { &id_line } else { "" });
    }
    let resumed = project.json(&format!("plan resume {}", latest_id(&project)));
    resumed.ok().complains(&[&format!("Resuming the run {}", latest_id(&project))]);
    project.plan("it", "steps: [{command: 'true', targets: web1}]");
    project.run("plan run demo::it --noop").ok().never_shows("Run id");
}

#[test]
fn the_log_times_the_run_its_steps_and_its_actions_and_explains_a_resume() {
    let project = Project::local();
    project
        .plan("it", "steps: [{command: 'true', targets: box}, {command: 'false', targets: box}]");
    project.run("plan run demo::it --log-level info").failed().complains(&[
        "started: plan demo::it",
        "step 1 started: command 'true' on 1 target",
        "box: command 'true' finished in ",
        "step 2 finished in ",
        ": Failed",
    ]);
    let outcome = project.run("plan resume --log-level debug").failed().complains(&[
        "resume: box#1 (command 'true') is in the journal: ReplaySuccess",
        "resume: box#2 (command 'false') is in the journal: Send",
    ]);
    assert_eq!(
        outcome.never_shows("box: command 'true'").stderr.matches("step 1 started").count(),
        1
    );
}

#[test]
fn an_action_shows_each_result_and_a_summary() {
    let project = Project::local();
    let outcome = project.run("command run 'mkdir once 2>/dev/null && echo made || { echo taken >&2; exit 3; }' -t both -c 1");
    let expected = "\
Run id: ID
Finished on box:
  made
Failed on box2:
  The command failed with exit code 3
  taken
Successful on 1 target: box
Failed on 1 target: box2
Ran on 2 targets in 0 sec: 1 successful, 1 failed
";
    assert_eq!(timeless(&outcome.failed().stdout), expected);
    project.run("command run 'echo quiet' -t box --no-verbose").ok().never_shows("quiet");
}

#[test]
fn a_plan_counts_changed_unchanged_and_failed_targets() {
    let project = Project::local();
    project.task(
        "fix",
        "{}",
        r#"if mkdir once; then echo '{"changed": true, "_output": "made it"}'
           else echo '{"changed": false, "warnings": ["already there"]}'; fi"#,
    );
    project.plan(
        "it",
        "steps:
- {task: demo::fix, targets: [both, down], description: Fix, catch_errors: true}
- {command: seq 22; false, targets: box}",
    );
    let outcome = project.run("plan run demo::it -c 1").failed();
    let lines: String = (3..=22).map(|n| format!("    {n}\n")).collect();
    let expected = format!(
        "\
Run id: ID
Starting: plan demo::it
Starting: Fix on box, box2, down
  box   changed    made it
  box2  unchanged
    warning: already there
  down  failed     Cannot connect to {}@127.0.0.1:1: Connection refused
    hint: check that the host is up and that sshd can be reached on port 1
Finished: Fix with 1 failure in 0 sec
Starting: command 'seq 22; false' on box
  box  failed     The command failed with exit code 1
    ... 2 more lines, which --verbose shows
{lines}Finished: command 'seq 22; false' with 1 failure in 0 sec
Finished: plan demo::it in 0 sec
Unchanged on 1 target: box2
Failed on 2 targets: box (after a change), down
Ran on 3 targets in 0 sec: 0 changed, 1 unchanged, 2 failed
",
        nix::unistd::User::from_uid(nix::unistd::geteuid()).unwrap().unwrap().name
    );
    assert_eq!(timeless(&outcome.stdout), expected);
}

#[test]
fn a_dry_run_is_never_counted_as_a_change() {
    let project = Project::local();
    project.task("fix", r#"{"supports_noop": true}"#, r#"echo '{"changed": true}'"#);
    project.run("task run demo::fix --noop -t box").ok().prints(&["0 changed, 1 would change"]);
    assert_eq!(project.json("task run demo::fix --noop -t box").result("box")["noop"], true);
}

#[test]
fn a_target_cannot_drive_the_terminal() {
    let outcome = Project::local()
        .run(r#"command run 'printf "a\033[2Jb\rc\302\233d\r\n"' -t box --stream"#)
        .ok();
    outcome
        .prints(&["out: a\\x1B[2Jb\\x0Dc\\x9Bd\n", "  a\\x1B[2Jb\\x0Dc\\x9Bd\n"])
        .never_shows("\x1b");
}

#[test]
fn json_stays_one_document_while_streaming() {
    let outcome = Project::local()
        .json("command run 'echo live' -t both --stream")
        .ok()
        .complains(&["[box2] out: live"]);
    assert!(
        outcome.result("box")["duration"].is_number()
            && outcome.document()["elapsed_time"].is_u64()
    );
}

#[test]
fn a_reader_that_leaves_stops_no_target_and_a_full_disk_is_a_failure() {
    let line = "command run 'seq 100000; echo >>ran' -t both -c 1";
    let project =
        Project::local().wrapped_in(&["sh", "-c", r#"("$0" "$@"; echo $? >status) | head -n 1"#]);
    project.run(line).ok();
    assert_eq!([project.read("ran"), project.read("status")], ["\n\n", "0\n"]);
    let project = Project::local().wrapped_in(&["sh", "-c", r#""$0" "$@" >/dev/full"#]);
    project.run(line).failed().complains(&["could not be written"]);
}

#[test]
#[ignore = "needs util-linux's script; use tests/run"]
fn a_terminal_gets_a_progress_line_and_colour() {
    let project = Project::local();
    let run = |project: &Project| {
        project.run_on_terminal("command run 'sleep 1' -t box,down", "", "").failed()
    };
    run(&project).prints(&[
        "1/2 done",
        "command 'sleep 1': 1/2 done (1 failed); waiting for box",
        "\x1b[31mFailed on down",
    ]);
    run(&project.env("NO_COLOR", "1")).never_shows("\x1b[31m");
    Project::local().run("command run 'sleep 0.3' -t box").never_shows("done");
}

/// Help, an error on the command line, one in a file, a warning, a listing and a run.
const COLOURFUL: [&str; 6] = [
    "task run --help",
    "task rnu",
    "task show absent",
    "inventory show -t bxo2",
    "task show package",
    "command run true -t box",
];

#[test]
fn a_pipe_gets_colour_only_on_request() {
    let project = Project::local().env("TERM", "xterm").env("CLICOLOR_FORCE", "1");
    let unwilling = Project::local().env("NO_COLOR", "1");
    for line in COLOURFUL {
        project.run(line).never_shows("\x1b");
        let outcome = unwilling.run(&format!("--color {line}"));
        assert!((outcome.stdout + &outcome.stderr).contains("\x1b["), "{line}");
    }
}

#[test]
#[ignore = "needs util-linux's script; use tests/run"]
fn a_terminal_gets_no_colour_when_told_so() {
    let style = fancy_regex::Regex::new(r"\x1b\[[0-9;]*m").unwrap();
    let has_colour = |project: &Project, line: &str| {
        style.is_match(&project.run_on_terminal(line, "", "").stdout).unwrap()
    };
    let (empty, set) =
        (Project::local().env("NO_COLOR", ""), Project::local().env("NO_COLOR", "1"));
    for line in COLOURFUL {
        assert!(has_colour(&empty, line), "{line}");
        assert!(!has_colour(&set, line), "{line}");
        assert!(!has_colour(&empty, &format!("{line} --no-color")), "{line}");
        let piped = empty.run_on_terminal(&format!("{line} 2>&1 | cat"), "", "");
        piped.never_shows("\x1b");
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_does_not() {
    // The reader has gone before the writer starts.
    let closed = r#"mkfifo pipe; : <pipe & exec 3>pipe; wait; rm pipe; "$0" "$@" >&3"#;
    let closed = Project::local().wrapped_in(&["sh", "-c", closed]);
    let full = Project::local().wrapped_in(&["sh", "-c", r#""$0" "$@" >/dev/full"#]);
    for line in ["--help", "--version", "completions zsh", "man", "group show --format json"] {
        assert_eq!(closed.run(line).ok().stderr, "", "{line}");
        full.run(line).failed().complains(&["could not be written"]);
    }
}
