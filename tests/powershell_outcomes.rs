//! A step on a PowerShell target outlives its link, and its real outcome is collected. These run
//! PowerShell on Linux; `wine::outcomes` tells the main stories on Windows' own programs.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::connections::HANG_UP;
use crate::support::{Endpoint, Project, REPOSITORY, Sshd, assert_has, is_running, wait_until};

/// Code that notes the step's start in `log`, and then waits until `go` exists.
fn gate(project: &Project) -> String {
    let [pid, log, go] = ["pid", "log", "go"].map(|name| project.absolute(name));
    format!(
        "[IO.File]::WriteAllText('{pid}', $PID); [IO.File]::AppendAllText('{log}', 'ran;')\n\
         while (-not [IO.File]::Exists('{go}')) {{ [Threading.Thread]::Sleep(50) }}"
    )
}

/// Writes the plan `demo::it`, which returns the value of its one step on `box`.
fn plan_of(project: &Project, mut step: Value) {
    step["name"] = "it".into();
    step["targets"] = "box".into();
    step["catch_errors"] = true.into();
    project.plan("it", &format!("steps: [{step}]\nreturn: '{{{{ it.first.value }}}}'"));
}

/// Kills Volley while the plan's step is at its gate.
fn kill_at_the_gate(project: &Project, flags: &str) {
    let running = project.start(&format!("plan run demo::it {flags}"));
    wait_until("the step starts", || project.has("log"));
    running.signal(Signal::SIGKILL);
    running.finish();
}

fn record(project: &Project) -> PathBuf {
    let name = project.list("../tmp").into_iter().find(|name| name.ends_with(".record"));
    project.path(&format!("../tmp/{}", name.unwrap()))
}

/// Lets the step end, and returns its record.
fn open_the_gate(project: &Project) -> String {
    project.write("go", "");
    let text = || fs::read_to_string(record(project)).unwrap();
    wait_until("the step ends", || text().contains("\nend "));
    text()
}

fn assert_in_doubt(project: &Project, flags: &str, reason: &str) {
    let outcome = project.run(&format!("plan resume {flags}")).failed();
    assert_has(outcome.stdout + &outcome.stderr, &[reason]);
    assert_eq!(project.read("log"), "ran;");
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_collected_result_is_the_links_own_and_what_is_kept_is_private_bounded_and_without_parameters()
{
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project();
    let metadata = r#"{"parameters": {"key": {"type": "String", "sensitive": true}}}"#;
    let script = format!(
        "param($key) 'é'\n{}\n'x' * 3000000; [Console]::Error.Write('late'); exit 3010",
        gate(&project)
    );
    project.implementation("loud", metadata, "", &script);
    plan_of(&project, json!({"task": "demo::loud", "parameters": {"key": "open-sesame"}}));
    project.write("go", "");
    let direct = project.json("plan run demo::it --max-output 4K").ok().document();
    assert_eq!(direct["_error"]["details"]["exit_code"], 3010);
    for file in ["go", "log"] {
        fs::remove_file(project.path(file)).unwrap();
    }

    kill_at_the_gate(&project, "--max-output 4K");
    assert_eq!(record(&project).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    // The step prints more than its shell holds, so it can end only once a collector has come.
    project.write("go", "");
    wait_until("the record is full", || {
        fs::read_to_string(record(&project)).unwrap().contains("cut out;")
    });
    let kept = fs::read_to_string(record(&project)).unwrap();
    assert!(kept.len() < 200_000 && !kept.contains("b3Blbi1zZXNhbW") && !kept.contains("sesame"));
    assert_eq!(project.json("plan resume --max-output 4K").ok().document(), direct);
    assert_eq!(project.read("log"), "ran;");
    assert_eq!(project.list("../tmp"), [""; 0]);
    assert_eq!(endpoint.open_shells(), 0);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_resume_ends_a_step_that_is_still_running_at_its_timeout() {
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project();
    plan_of(&project, json!({"command": format!("'so far'; {}", gate(&project)), "timeout": 15}));
    kill_at_the_gate(&project, "");
    assert_has(project.json("plan resume").document().to_string(), &["volley/timeout", "so far"]);
    assert!(!is_running(&project.read("pid")));
    assert_eq!(project.read("log"), "ran;");
    assert_eq!(project.list("../tmp"), [""; 0]);
    assert_eq!(endpoint.open_shells(), 0);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_record_of_version_1_is_read_and_one_that_is_not_whole_leaves_its_step_in_doubt() {
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project();
    project.implementation("gated", "{}", "", &gate(&project));
    plan_of(&project, json!({"task": "demo::gated"}));
    kill_at_the_gate(&project, "");
    open_the_gate(&project);
    let path = record(&project);
    let sample = fs::read_to_string(format!("{REPOSITORY}/tests/windows/record-1")).unwrap();
    for (text, reason) in [
        (sample.replace("volley 1;", "volley 2;"), "a later version of Volley"),
        (sample.replace("end 0;", "end 0"), "the shell that ran it was killed"),
        (sample.replace("end 0;", "full;\nend 7;"), "exit code 7, but not all of its output"),
    ] {
        fs::write(&path, text).unwrap();
        assert_in_doubt(&project, "", reason);
    }
    fs::remove_file(&path).unwrap();
    assert_in_doubt(&project, "", "its record is not in `tmpdir`");
    fs::write(&path, sample).unwrap();
    assert_eq!(project.json("plan resume").ok().document(), json!({"changed": true, "word": "é"}));
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_command_runs_once_where_nothing_can_be_kept_and_expired_files_are_removed() {
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project();
    project.write("go", "");
    let step = json!({"command": gate(&project), "targets": "box"});
    project.plan("it", &format!("steps: [{step}, {step}]"));
    fs::remove_dir(project.path("../tmp")).unwrap();
    project.run("plan run demo::it").ok();
    assert_eq!((project.read("log").as_str(), endpoint.count("Command")), ("ran;ran;", 3));

    let unique = std::process::id();
    let witness =
        |name: &str| PathBuf::from(format!("/dev/shm/volley-kept-{name}{unique}.witness"));
    let uptime = fs::read_to_string("/proc/uptime").unwrap();
    let now = uptime.split('.').next().unwrap().parse::<u64>().unwrap();
    let plant = |path: PathBuf, text: String, hours: u64| {
        fs::write(&path, text).unwrap();
        let then = SystemTime::now() - Duration::from_secs(hours * 3600);
        fs::File::open(path).unwrap().set_modified(then).unwrap();
    };
    fs::create_dir(project.path("../tmp")).unwrap();
    plant(project.path("../tmp/volley-kept-old.record"), "volley 1;\n".into(), 21);
    plant(project.path("../tmp/volley-kept-young.record"), "volley 1;\n".into(), 19);
    plant(witness("earlier-boot"), (now + 100_000).to_string(), 21);
    plant(witness("clock-was-set"), now.saturating_sub(10).to_string(), 21);
    project.run("command run 1 -t box").ok();
    assert_eq!(project.list("../tmp"), ["volley-kept-young.record"]);
    assert!(!witness("earlier-boot").exists());
    fs::remove_file(witness("clock-was-set")).unwrap();
}

#[test]
#[ignore = "needs sshd and PowerShell; use tests/run"]
fn a_step_that_never_started_is_sent_again_and_its_late_payload_does_nothing() {
    let sshd = Sshd::start("");
    let project = sshd.powershell_project();
    let folder = project.absolute("");
    // The first login is held up with the step unread, as by a slow link.
    let hold = format!(
        "if mkdir {folder}/held 2>/dev/null; then
           echo $$ >{folder}/login; cat >{folder}/payload; exec <{folder}/payload; echo >{folder}/log
           until [ -e {folder}/go ]; do sleep 0.02; done
         fi"
    );
    fs::write(sshd.path("home/.bashrc"), hold).unwrap();
    plan_of(
        &project,
        json!({"command": format!("[IO.File]::AppendAllText('{folder}/count', 'x')")}),
    );
    kill_at_the_gate(&project, "");
    project.run("plan resume").ok();
    project.write("go", "");
    wait_until("the first login ends", || !is_running(&project.read("login")));
    assert_eq!(project.read("count"), "x");
}

#[test]
#[ignore = "needs sshd and PowerShell; use tests/run"]
fn a_streamed_step_whose_link_is_lost_shows_each_line_once() {
    let sshd = Sshd::start("");
    let project = sshd.powershell_project();
    project.write("hang-up", HANG_UP);
    let hang_up = project.absolute("hang-up");
    let script = format!("'early'; {}; sh {hang_up}; 'late'", gate(&project));
    project.implementation("cut", "{}", "", &script);
    let running = project.start("task run demo::cut -t box --stream");
    running.wait_for("early");
    project.write("go", "");
    let outcome = running.finish().ok();
    let streamed = |line: &str| outcome.stdout.matches(&format!("out: {line}")).count();
    assert_eq!(["early", "late"].map(streamed), [1, 1], "{outcome:#?}");
    assert_eq!((sshd.logins(), project.read("log").as_str()), (2, "ran;"));
    assert_eq!(project.list("../tmp"), [""; 0]);
}

#[test]
#[ignore = "needs sshd and PowerShell; use tests/run"]
fn a_link_that_stays_silent_is_replaced_and_holds_up_no_step_however_much_it_prints() {
    let sshd = Sshd::start("");
    let project = sshd.powershell_project();
    project.write("../home/.ssh/config", "ServerAliveInterval 2\n");
    let stopped = project.absolute("stopped");
    let freeze = HANG_UP.replace("kill -9 $p", &format!("echo $p >{stopped}; kill -STOP $p"));
    project.write("freeze", freeze).write("go", "");
    let freeze = project.absolute("freeze");
    let script = format!("sh {freeze}; 'x' * 3000000; {}; exit 4", gate(&project));
    project.write("flood.ps1", script);
    let outcome = project.json("script run flood.ps1 --max-output 1K -t box");
    kill(Pid::from_raw(project.read("stopped").trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    assert_eq!(outcome.failed().value("box")["exit_code"], 4);
    assert_eq!(project.read("log"), "ran;");
    assert_eq!(project.list("../tmp"), [""; 0]);
}
