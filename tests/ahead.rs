//! Shells that are started ahead of their steps.

use std::fs;

use crate::support::{Project, Sshd, is_running, wait_until};

/// Sets `$own` to the step's shell, and `$others` to the connection's other processes.
const SURVEY: &str = r#"own=$PPID server=$(cut -d" " -f4 /proc/$PPID/stat)
survey() { others=$(tr ' ' '\n' </proc/$server/task/$server/children | grep -vx $own | xargs); }
survey"#;

const AWAIT_TWO: &str =
    r#"until [ "$(ps -o args= -p "$others" | xargs)" = 'sh sh' ]; do survey; done 2>/dev/null"#;

/// Its task `demo::spares` waits for two idle shells, and `demo::own` names the step's shell.
fn project(sshd: &Sshd) -> Project {
    let project = sshd.project();
    project.task("spares", "{}", &format!("{SURVEY}\n{AWAIT_TWO}\necho $others"));
    project.task("own", "{}", "echo $PPID ${COLOUR-}");
    project
}

/// Runs the steps on `box`, and gives the words that each task printed.
fn run(project: &Project, steps: &[&str]) -> Vec<Vec<String>> {
    let (mut plan, mut outputs) = (String::from("steps:\n"), Vec::new());
    for (n, step) in steps.iter().enumerate() {
        plan += &format!("- {{name: s{n}, targets: box, {step}}}\n");
        outputs.extend(step.starts_with("task").then(|| format!("s{n}.first.value._output")));
    }
    // Shells are started only for steps that are to come.
    plan += &"- {command: 'true', targets: box, when: false}\n".repeat(2);
    project.plan("steps", &format!("{plan}return: '{{{{ [{}] }}}}'", outputs.join(",")));
    let outcome = project.json("plan run demo::steps --timeout 30").ok();
    assert_eq!(outcome.stderr, "");
    let outputs: Vec<String> = serde_json::from_value(outcome.document()).unwrap();
    outputs.iter().map(|it| it.split_whitespace().map(str::to_owned).collect()).collect()
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_step_runs_in_a_shell_that_was_waiting_and_none_outlives_the_run() {
    let sshd = Sshd::start("");
    let steps = ["task: demo::spares", "task: demo::own", "task: demo::spares"];
    let [before, own, after] = &run(&project(&sshd), &steps)[..] else { panic!() };
    assert!(before.contains(&own[0]), "{own:?} is not among {before:?}");
    wait_until("the idle shells end", || !after.iter().any(|pid| is_running(pid)));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn none_is_started_without_a_step_to_come_or_against_the_inventory() {
    let sshd = Sshd::start("LogLevel VERBOSE");
    let key = sshd.path("key");
    let project = sshd.project_with(&format!("private-key: {key:?}, start-ahead: false"));
    run(&project, &["command: 'true'", "command: 'true'"]);
    let usual = sshd.project();
    usual.run("command run true -t box").ok();
    usual.plan("two", &format!("steps: [{}]", "{command: 'true', targets: box},".repeat(2)));
    usual.run("plan run demo::two").ok();
    let log = fs::read_to_string(sshd.path("log")).unwrap();
    assert_eq!(log.matches("Starting session").count(), 2 + 1 + 2);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_task_sees_what_the_step_before_it_put_in_a_start_up_file_and_runs_once() {
    let sshd = Sshd::start("");
    let project = project(&sshd);
    project.task("count", "{}", "echo >>~/count; echo $COLOUR $(wc -l <~/count)");
    let paint = |colour| format!("command: 'echo export COLOUR={colour} >~/.bashrc'");
    let (red, blue, count) = (paint("red"), paint("blue"), "task: demo::count");
    let outputs = run(&project, &["task: demo::spares", &red, count, &blue, count, &red, count]);
    assert_eq!(outputs[1..], [["red", "1"], ["blue", "2"], ["red", "3"]]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_task_sees_that_a_start_up_file_is_gone() {
    let sshd = Sshd::start("");
    let project = project(&sshd);
    fs::write(sshd.path("home/.bashrc"), "export COLOUR=red").unwrap();
    let own = "task: demo::own";
    let outputs = run(&project, &[own, "task: demo::spares", "command: 'rm ~/.bashrc'", own]);
    assert_eq!((&outputs[0][1..], &outputs[2][1..]), (&["red".to_owned()][..], &[][..]));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_task_starts_in_the_folder_that_a_start_up_file_would_now_choose() {
    let sshd = Sshd::start("");
    let project = project(&sshd);
    let link = project.absolute("current");
    project.write("old/name", "old").write("new/name", "new").task("where", "{}", "cat name");
    std::os::unix::fs::symlink("old", &link).unwrap();
    fs::write(sshd.path("home/.bashrc"), format!("cd -P {link}")).unwrap();
    project.task("switch", "{}", &format!("{SURVEY}\n{AWAIT_TWO}\nln -sfn new {link}; cat name"));
    assert_eq!(run(&project, &["task: demo::switch", "task: demo::where"]), [["old"], ["new"]]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_start_up_file_that_reads_a_line_costs_no_step() {
    let sshd = Sshd::start("");
    fs::write(sshd.path("home/.bashrc"), "read -r answer").unwrap();
    let outputs = run(&project(&sshd), &["task: demo::own"; 4]);
    assert!(outputs.iter().all(|it| it.len() == 1), "{outputs:?}");
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_shell_that_is_killed_with_its_step_unread_is_replaced() {
    let sshd = Sshd::start("");
    let project = project(&sshd);
    let doom = "kill -STOP $others; (sleep 1; kill -9 $others) >/dev/null 2>&1 &";
    project.task("doom", "{}", &format!("{SURVEY}\n{AWAIT_TWO}\n{doom}"));
    project.task("count", "{}", &format!("cd {:?}; echo >>count; wc -l <count", project.path("")));
    assert_eq!(run(&project, &["task: demo::doom", "task: demo::count"])[1], ["1"]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn where_no_waiting_shell_can_be_trusted_they_are_given_up() {
    let sshd = Sshd::start("");
    let project = project(&sshd);
    let next_year = std::time::SystemTime::now() + std::time::Duration::from_secs(365 * 86_400);
    fs::File::create(sshd.path("home/.bashrc")).unwrap().set_modified(next_year).unwrap();
    let alone = format!(r#"{SURVEY}; while [ -n "$others" ]; do survey; done; echo alone"#);
    project.task("alone", "{}", &alone);
    let own = "task: demo::own";
    assert_eq!(run(&project, &[own, own, own, own, "task: demo::alone"])[4], ["alone"]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_waiting_shell_that_is_killed_or_talks_too_much_costs_no_step() {
    let sshd = Sshd::start("");
    let project = project(&sshd);
    let kill = "kill -9 $others; for pid in $others; do while [ -e /proc/$pid ]; do :; done; done";
    project.task("kill", "{}", &format!("{SURVEY}; {kill}; echo $others"));
    fs::write(sshd.path("home/.bashrc"), "head -c 5000000 /dev/zero").unwrap();
    let own = "task: demo::own";
    let outputs = run(&project, &["task: demo::spares", "task: demo::kill", own, own]);
    assert!(!outputs[1].is_empty() && outputs[2..].iter().all(|it| it.len() == 1), "{outputs:?}");
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn waiting_shells_give_way_to_a_terminal_and_to_a_kill() {
    let sshd = Sshd::start("MaxSessions 3");
    let project = project(&sshd);
    let pid = project.absolute("pid");
    project.plan(
        "slow",
        &format!(
            "steps:
- {{command: 'test -t 1', targets: box}}
- {{command: 'test -t 1', targets: box}}
- {{command: 'echo $$ >{pid}; exec sleep 60', targets: box, timeout: 3}}"
        ),
    );
    assert!(project.json("plan run demo::slow --tty").failed().error("box").contains("/timeout"));
    assert!(!is_running(project.read("pid").trim()));
    assert_eq!(sshd.logins(), 1);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn where_sh_is_bash_a_large_payload_arrives_whole_in_new_waiting_and_replaced_shells() {
    let sshd = Sshd::start_with(|folder| {
        fs::create_dir(folder.join("bin")).unwrap();
        std::os::unix::fs::symlink("/bin/bash", folder.join("bin/sh")).unwrap();
        format!("SetEnv HOME={0}/home PATH={0}/bin:/usr/bin:/bin", folder.display())
    });
    let project = project(&sshd);
    let filler = "# 'quoted' \\ $(false) %s\n".repeat(4000);
    let count = project.absolute("count");
    let report = r#"echo $(basename $(readlink /proc/$PPID/exe)) $(wc -c <"$0")"#;
    project.task("large", "{}", &format!("{filler}echo >>{count}; {report}"));
    let size = project.read("tasks/large.sh").len().to_string();
    let large = "task: demo::large";
    let outputs = run(&project, &[large, large, "command: 'touch ~/.bashrc'", large]);
    assert_eq!(outputs, [["bash", &size]; 3]);
    assert_eq!(project.read("count"), "\n\n\n");
}
