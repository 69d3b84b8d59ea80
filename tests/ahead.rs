//! What is made ready on a connection for the steps to come.

use std::fs;

use crate::support::{Project, Sshd, is_running, wait_until};

/// Waits for the connection's carrier, and sets `$carrier` to it.
const FIND_CARRIER: &str = r#"server=$(cut -d" " -f4 /proc/$PPID/stat)
until carrier=$(pgrep -x cat -P "$(pgrep -d, -P $server)"); do sleep 0.01; done"#;

/// Its task `demo::carrier` names the carrier. `demo::own` says `carried` if its shell was told to
/// read from one, or else `plain`, and then gives `$COLOUR`.
fn project(sshd: &Sshd) -> Project {
    let project = sshd.project();
    project.task("carrier", "{}", &format!("{FIND_CARRIER}\necho $carrier"));
    let how = "$(grep -q /fd/3 /proc/$PPID/cmdline && echo carried || echo plain)";
    project.task("own", "{}", &format!("echo {how} ${{COLOUR-}}"));
    project
}

/// Runs the steps on `box`, and gives the words that each task printed.
fn run(project: &Project, steps: &[&str]) -> Vec<Vec<String>> {
    let (mut plan, mut outputs) = (String::from("steps:\n"), Vec::new());
    for (n, step) in steps.iter().enumerate() {
        plan += &format!("- {{name: s{n}, targets: box, {step}}}\n");
        outputs.extend(step.starts_with("task").then(|| format!("s{n}.first.value._output")));
    }
    // Sessions are opened only for steps that are to come.
    plan += &"- {command: 'true', targets: box, when: false}\n".repeat(2);
    project.plan("steps", &format!("{plan}return: '{{{{ [{}] }}}}'", outputs.join(",")));
    let outcome = project.json("plan run demo::steps --timeout 30").ok();
    assert_eq!(outcome.stderr, "");
    let outputs: Vec<String> = serde_json::from_value(outcome.document()).unwrap();
    outputs.iter().map(|it| it.split_whitespace().map(str::to_owned).collect()).collect()
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn one_carrier_brings_each_further_step_and_does_not_outlive_the_run() {
    let sshd = Sshd::start("");
    let steps =
        ["task: demo::carrier", "task: demo::own", "task: demo::own", "task: demo::carrier"];
    let outputs = run(&project(&sshd), &steps);
    assert_eq!(outputs[1..], [["carried"], ["carried"], [outputs[0][0].as_str()]]);
    wait_until("the carrier ends", || !is_running(&outputs[0][0]));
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
    // The last of these is the carrier.
    assert_eq!(log.matches("Starting session").count(), 2 + 1 + 2 + 1);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_task_sees_what_the_step_before_it_changed_in_any_file_that_a_start_up_file_reads() {
    let sshd = Sshd::start("");
    let project = project(&sshd);
    let file = project.absolute("colour");
    let start_up = format!("[ ! -e {file} ] || export COLOUR=$COLOUR$(cat {file})");
    fs::write(sshd.path("home/.bashrc"), start_up).unwrap();
    let paint = |colour| format!("command: 'echo {colour} >{file}'");
    let remove = format!("command: 'rm {file}'");
    let own = "task: demo::own";
    let steps = ["task: demo::carrier", &paint("red"), own, &paint("blue"), own, &remove, own];
    let outputs = run(&project, &steps);
    assert_eq!(outputs[1..], [&["carried", "red"][..], &["carried", "blue"], &["carried"]]);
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
    project.task("switch", "{}", &format!("{FIND_CARRIER}\nln -sfn new {link}; cat name"));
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
fn a_carrier_that_is_killed_or_talks_too_much_costs_no_step() {
    let sshd = Sshd::start("");
    let project = project(&sshd);
    project.task("kill", "{}", &format!("{FIND_CARRIER}; kill -9 $carrier"));
    project.task("count", "{}", &format!("cd {:?}; echo >>count; wc -l <count", project.path("")));
    fs::write(sshd.path("home/.bashrc"), "head -c 5000000 /dev/zero").unwrap();
    let count = "task: demo::count";
    let outputs = run(&project, &["task: demo::carrier", "task: demo::kill", count, count]);
    assert_eq!(outputs[2..], [["1"], ["2"]]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_shell_that_cannot_reach_the_carrier_is_replaced() {
    let apart =
        r#"ForceCommand exec unshare --pid --fork --mount-proc sh -c "$SSH_ORIGINAL_COMMAND""#;
    let sshd = Sshd::start(apart);
    let outputs = run(&project(&sshd), &["task: demo::own"; 4]);
    assert_eq!(outputs, [["plain"]; 4]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_plan_needs_no_more_than_one_session_at_a_time() {
    let sshd = Sshd::start("MaxSessions 1");
    assert_eq!(run(&project(&sshd), &["task: demo::own"; 3]), [["plain"]; 3]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn idle_sessions_give_way_to_a_terminal_and_to_a_kill() {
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
fn where_sh_is_bash_a_large_payload_arrives_whole_by_itself_and_through_a_carrier() {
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
    let outputs = run(&project, &[large, "task: demo::carrier", large, large]);
    assert_eq!([0, 2, 3].map(|step| &outputs[step][..]), [["bash", &size]; 3]);
    assert_eq!(project.read("count"), "\n\n\n");
}
