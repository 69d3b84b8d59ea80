//! The steps of a plan start from a fork server, and cannot tell that from a session of their own.

mod sudo;

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::connections::HANG_UP;
use crate::faults::{Odd, text};
use crate::support::{Project, Sshd, assert_has, is_running, wait_until};

/// Sets `$server` to the id of the outermost fork server among this process's ancestors, or to
/// `none`. The login shell has the same word in its arguments.
const FIND_SERVER: &str = r#"server=none p=$$
while p=$(cut -d" " -f4 /proc/$p/stat) && [ "$p" -gt 1 ]; do
  if tr "\0" "\n" </proc/$p/cmdline | grep -qx 'volley-fork-serve[r]'; then server=$p; fi
done"#;

/// Writes the plan `demo::steps`, which runs the steps on the target and returns each one's value.
fn write_plan(project: &Project, target: &str, steps: &[Value]) {
    let mut plan = Vec::new();
    for (number, step) in steps.iter().enumerate() {
        let mut step = step.clone();
        step["name"] = format!("s{number}").into();
        step["targets"] = target.into();
        step["catch_errors"] = true.into();
        plan.push(step);
    }
    // A server has a workspace only if enough steps are to come.
    plan.extend(vec![json!({"command": "true", "targets": target, "when": false}); 4]);
    let values = Vec::from_iter((0..steps.len()).map(|number| format!("s{number}.first.value")));
    let returned = format!("{{{{ [{}] }}}}", values.join(","));
    project.plan("steps", &format!("steps: {}\nreturn: '{returned}'", json!(plan)));
}

fn values(project: &Project, target: &str, steps: &[Value]) -> Vec<Value> {
    write_plan(project, target, steps);
    let outcome = project.json("plan run demo::steps --timeout 30").ok();
    serde_json::from_value(outcome.document()).unwrap()
}

/// What a command or a task printed. It must have succeeded.
#[track_caller]
fn printed(value: &Value) -> String {
    assert_eq!(value.get("_error"), None);
    text(value.get("stdout").unwrap_or(&value["_output"])).trim().to_owned()
}

fn outputs(project: &Project, steps: &[Value]) -> Vec<String> {
    values(project, "box", steps).iter().map(printed).collect()
}

fn command(code: &str) -> Value {
    json!({"command": code})
}

fn task(project: &Project, name: &str, code: &str) -> Value {
    project.task(name, "{}", code);
    json!({"task": format!("demo::{name}")})
}

fn name_server() -> String {
    format!("{FIND_SERVER}\necho $server")
}

/// The processes that have the project's `tmpdir` in their arguments, as relays do.
fn relays(project: &Project) -> Vec<String> {
    let tmpdir = fs::canonicalize(project.path("../tmp")).unwrap().display().to_string();
    let arguments = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| fs::read_to_string(entry.ok()?.path().join("cmdline")).ok());
    arguments.filter(|it| it.contains(&tmpdir)).collect()
}

#[track_caller]
fn assert_nothing_is_left(project: &Project) {
    wait_until("tmpdir is empty", || project.list("../tmp").is_empty());
    wait_until("the relays have ended", || relays(project).is_empty());
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn one_server_starts_every_step_and_leaves_nothing() {
    let sshd = Sshd::start("LogLevel VERBOSE");
    let project = sshd.project();
    let upload = json!({"upload": "bolt-project.yaml", "destination": project.absolute("copy")});
    let pair = [command(&name_server()), task(&project, "name", &name_server())];
    // These are more than one workspace serves.
    let steps = Vec::from_iter(pair.iter().cycle().take(40).cloned().chain([upload]));
    let servers = outputs(&project, &steps);
    assert_ne!(servers[0], "none");
    assert_eq!(servers[..40], vec![servers[0].clone(); 40]);
    assert_eq!(
        fs::read_to_string(sshd.path("log")).unwrap().matches("Starting session").count(),
        1
    );
    assert_nothing_is_left(&project);
    wait_until("the server ends", || !is_running(&servers[0]));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn none_is_started_without_a_step_to_come_or_against_the_inventory() {
    let sshd = Sshd::start("");
    let key = sshd.path("key");
    let project = sshd.project_with(&format!("private-key: {key:?}, start-ahead: false"));
    assert_eq!(outputs(&project, &vec![command(&name_server()); 2]), ["none"; 2]);
    let usual = sshd.project();
    usual.task("name", "{}", &name_server());
    assert_eq!(printed(&usual.json("task run demo::name -t box").ok().value("box")), "none");
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_step_sees_what_the_step_before_it_changed_in_any_file_that_a_start_up_file_reads() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let file = project.absolute("settings");
    fs::write(sshd.path("home/.bashrc"), format!(". {file}")).unwrap();
    let first = "export COLOUR=${COLOUR}red; umask 027; cd /usr; tint() { :; }; export -f tint";
    project.write("settings", first);
    let look = format!("{FIND_SERVER}\n[ $server != none ] && echo ${{COLOUR-}} $(umask) $PWD");
    let looks = [command(&look), task(&project, "look", &look)];
    let set = |code: &str| [command(&format!("echo '{code}' >{file}"))];
    let steps =
        [&looks[..], &set("export COLOUR=${COLOUR}blue; cd /var"), &looks, &set(""), &looks];
    let seen = outputs(&project, &steps.concat());
    let home = project.json("command run pwd -t box").ok().value("box");
    let plain = format!("0022 {}", printed(&home));
    let (red, blue) = ("red 0027 /usr", "blue 0022 /var");
    assert_eq!(seen, [red, red, "", blue, blue, "", &plain, &plain]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_task_has_the_variables_descriptors_and_signals_of_a_session() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    fs::write(sshd.path("home/.bashrc"), "export PATH=/opt/bin:$PATH").unwrap();
    let look =
        "env | grep -v ^SSH_C | sort; ls /proc/self/fd; grep -E 'SigIgn|SigBlk' /proc/self/status";
    let step = task(&project, "look", look);
    let alone = printed(&project.json("task run demo::look -t box").ok().value("box"));
    assert_eq!(outputs(&project, &[step.clone(), step]), [alone.as_str(); 2]);
    let own = outputs(&project, &[command(look)]).remove(0);
    assert_has(&own, &["PATH=/opt/bin:/usr/local/bin", &alone[alone.find("\n0\n1\n").unwrap()..]]);
    assert!(!own.contains("_v_"), "{own}");
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_login_that_a_server_cannot_stand_in_for_has_a_session_for_each_step() {
    let count = |project: &Project| {
        let log = project.absolute("log");
        command(&format!("{}; echo >>{log}; wc -l <{log}; ulimit -n", name_server()))
    };
    let forced = Sshd::start(r#"ForceCommand ulimit -n 99; exec sh -c "$SSH_ORIGINAL_COMMAND""#);
    let limited = Sshd::start("");
    fs::write(limited.path("home/.bashrc"), "ulimit -n 99").unwrap();
    for sshd in [forced, limited] {
        let project = sshd.project();
        let seen = outputs(&project, &vec![count(&project); 3]);
        assert_eq!(seen, ["none\n1\n99", "none\n2\n99", "none\n3\n99"]);
    }
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_start_up_file_that_reads_a_line_or_talks_too_much_costs_no_step() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    for start_up in ["read -r answer", "head -c 5000000 /dev/zero"] {
        fs::write(sshd.path("home/.bashrc"), start_up).unwrap();
        let steps = [task(&project, "say", "echo task"), command("echo command")];
        assert_eq!(
            outputs(&project, &[&steps[..], &steps].concat()),
            ["task", "command"].repeat(2)
        );
    }
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_script_that_its_shell_has_left_unread_is_not_run_by_another() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let [flag, log] = ["flag", "log"].map(|name| project.absolute(name));
    fs::write(sshd.path("home/.bashrc"), format!("if rm {flag}; then exit 0; fi")).unwrap();
    let steps = [
        command(&format!("touch {flag}")),
        task(&project, "once", &format!("echo task >>{log}")),
        command(&format!("echo command >>{log}")),
    ];
    values(&project, "box", &steps);
    assert_eq!(project.read("log"), "task\ncommand\n");
    assert_nothing_is_left(&project);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_daemon_reaches_no_later_step_and_is_not_ended_with_one() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let [loud, quiet, slow] = ["loud", "quiet", "slow"].map(|name| project.absolute(name));
    let chatter = "trap '' PIPE; while [ -d $0 ]; do echo noise; echo noise >&2; sleep 0.01; done";
    let folder = project.absolute("");
    let mut timed = command(&format!("echo so far; timeout 60 sleep 60 & echo $! >{slow}; wait"));
    timed["timeout"] = 2.into();
    let steps = [
        command(&format!(
            "setsid sh -c \"{}\" {folder} & echo $! >{loud}",
            chatter.replace('$', "\\$")
        )),
        command("sleep 0.3; echo own"),
        command(&format!("sleep 20 >/dev/null 2>&1 & echo $! >{quiet}")),
        command("kill 0"),
        timed,
        task(&project, "own", "sleep 0.3; echo own"),
    ];
    let got = values(&project, "box", &steps);
    assert_eq!([&got[1]["merged_output"], &got[5]["_output"]], ["own\n"; 2]);
    assert_eq!(got[3]["exit_code"], 143);
    assert_has(got[4].to_string(), &["volley/timeout", "so far"]);
    let alive = ["loud", "quiet", "slow"].map(|name| is_running(project.read(name).trim()));
    assert_eq!(alive, [true, true, false]);
    assert_nothing_is_left(&project);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_step_that_harms_the_server_or_its_workspace_costs_no_other_step() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let [log, tmpdir] = ["log", "../tmp"].map(|name| project.absolute(name));
    let count = command(&format!("echo >>{log}; wc -l <{log}"));
    let mut steps = vec![count.clone()];
    for harm in [
        format!("{FIND_SERVER}; kill $server"),
        format!("find {tmpdir} -mindepth 1 -delete"),
        format!("{FIND_SERVER}; kill -9 $server"),
        // Volley hears of this death only after the step's end, since the server's parent is paused.
        format!(
            "{FIND_SERVER}; parent=$(cut -d' ' -f4 /proc/$server/stat); kill -STOP $parent; \
             kill -9 $server; (sleep 1; kill -CONT $parent) </dev/null >/dev/null 2>&1 & true"
        ),
        format!("{FIND_SERVER}; kill -9 $(cut -d' ' -f4 /proc/$server/stat)"),
    ] {
        steps.extend([command(&format!("{harm}; echo done")), count.clone()]);
    }
    assert_eq!(
        outputs(&project, &steps),
        ["1", "done", "2", "done", "3", "done", "4", "done", "5", "done", "6"]
    );
    // A step that was on its way to a killed server is fenced off by a record, which stays for a day
    // with the process that will remove it.
    let is_record = |name: &String| name.ends_with(".record");
    wait_until("only records are left", || project.list("../tmp").iter().all(is_record));
    let is_expiry = |arguments: &String| arguments.contains("volley-expiry");
    wait_until("the relays have ended", || relays(&project).iter().all(is_expiry));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_step_whose_runner_is_killed_is_in_doubt_and_is_not_sent_again() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let log = project.absolute("log");
    let step = command(&format!("echo ran >>{log}; kill -9 $PPID"));
    write_plan(&project, "box", &[command("true"), step]);
    project.json("plan run demo::steps").prints(&["outcome-unknown", "was killed"]);
    assert_eq!(project.read("log"), "ran\n");
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn what_a_task_puts_in_its_folder_is_gone_by_the_next_step() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let tmpdir = project.absolute("../tmp");
    let steps = [
        task(&project, "plain", r#"echo $(ls -A "${0%/*}") $(stat -c %a "${0%/*}")"#),
        task(&project, "hidden", r#"echo canary >"${0%/*}/.key""#),
        task(&project, "shown", r#"echo canary >"${0%/*}/key"; echo canary"#),
        command(&format!("find {tmpdir} -type f -exec grep -l 'canar[y]' {{}} + || true")),
        command(&format!("find {tmpdir} -mindepth 1 -perm /077 ! -name '*.sh'")),
    ];
    assert_eq!(outputs(&project, &steps), ["plain.sh 700", "", "canary", "", ""]);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_file_that_a_server_holds_is_sent_again_if_it_differs_or_cannot_be_used() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let filler = "# This is large enough to be held.\n".repeat(100);
    // Both have the same name and size on the target.
    let [one, two] = ["one", "two"].map(|word| {
        let path = format!("{word}/say.sh");
        project.write(&path, format!("#!/bin/sh\n{filler}echo {word} $(stat -c %a \"$0\")"));
        json!({"script": path})
    });
    let mask = command(&format!("echo umask 077 >{}", sshd.path("home/.bashrc").display()));
    let seen = outputs(&project, &[one.clone(), two.clone(), one, mask, two]);
    assert_eq!(seen, ["one 744", "two 744", "one 744", "", "two 700"]);
    assert_nothing_is_left(&project);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn an_outcome_is_collected_from_a_workspace_as_the_link_would_have_given_it() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let folder = project.absolute("");
    let gate = format!("cd {folder}; echo ran >>log; until [ -e go ]; do sleep 0.02; done");
    let code =
        format!("echo one >/dev/stdout; {gate}; sleep 0.2; printf 'a\\0b' >/dev/stderr; exit 3");
    // The flood is more than the workspace's files take, and must not spoil the next step's.
    for earlier in [command("echo earlier; echo earlier >&2"), command("seq 100000")] {
        for step in [command(&code), task(&project, "gated", &code)] {
            write_plan(&project, "box", &[earlier.clone(), step, command("echo later")]);
            project.write("go", "");
            let direct = project.json("plan run demo::steps --max-output 4K").ok().document();
            for file in ["go", "log"] {
                fs::remove_file(project.path(file)).unwrap();
            }
            let running = project.start("plan run demo::steps --max-output 4K");
            wait_until("the step starts", || project.has("log"));
            assert!(relays(&project).iter().any(|it| it.contains("stdout.kept")));
            running.signal(Signal::SIGKILL);
            running.finish();
            let resumed = project.start("plan resume --format json --max-output 4K");
            project.write("go", "");
            assert_eq!(resumed.finish().ok().document()[1], direct[1]);
            assert_eq!(project.read("log"), "ran\n");
            assert_nothing_is_left(&project);
        }
    }
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_step_whose_link_is_cut_is_collected_or_ended_at_its_timeout() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let pid = project.absolute("pid");
    let mut endless = command(&format!("echo $$ >{pid}; echo so far; {HANG_UP}; exec sleep 60"));
    endless["timeout"] = 3.into();
    let cut = command(&format!("echo before; {HANG_UP}; sleep 0.3; echo after"));
    let got = values(&project, "box", &[cut, endless, command("echo last")]);
    assert_eq!([printed(&got[0]), printed(&got[2])], ["before\nafter", "last"]);
    assert_has(got[1].to_string(), &["volley/timeout", "so far"]);
    assert!(!is_running(project.read("pid").trim()));
    assert_nothing_is_left(&project);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_plan_needs_no_more_than_one_session_at_a_time() {
    let sshd = Sshd::start("MaxSessions 1");
    let project = sshd.project();
    project.write("large", vec![1; 1 << 20]);
    let upload = json!({"upload": "large", "destination": project.absolute("copy")});
    let seen =
        outputs(&project, &[command("echo 1"), upload, command("echo 2"), command("echo 3")]);
    assert_eq!([&seen[0], &seen[2], &seen[3]], ["1", "2", "3"]);
    assert_eq!(project.read("copy").len(), 1 << 20);
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn idle_sessions_give_way_to_a_terminal_and_to_a_kill() {
    let sshd = Sshd::start("MaxSessions 3");
    let project = sshd.project();
    let pid = project.absolute("pid");
    project.plan(
        "slow",
        &format!(
            "steps:
- {{upload: bolt-project.yaml, destination: {pid}, targets: box}}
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
fn where_sh_is_bash_a_large_payload_arrives_whole_and_start_up_files_are_read_afresh() {
    let sshd = Sshd::start_with(|folder| {
        fs::create_dir(folder.join("bin")).unwrap();
        std::os::unix::fs::symlink("/bin/bash", folder.join("bin/sh")).unwrap();
        format!("SetEnv HOME={0}/home PATH={0}/bin:/usr/bin:/bin", folder.display())
    });
    let project = sshd.project();
    let start_up = sshd.path("home/.bashrc");
    fs::write(&start_up, "tint() { :; }; export -f tint").unwrap();
    let filler = "# 'quoted' \\ $(false) %s\n".repeat(4000);
    let report = r#"echo $(basename $(readlink /proc/$PPID/exe)) $(wc -c <"$0")"#;
    let large = task(&project, "large", &format!("{filler}{report}"));
    let whole = format!("bash {}", project.read("tasks/large.sh").len());
    assert_eq!(printed(&project.json("task run demo::large -t box").ok().value("box")), whole);
    let look = command(&format!("{FIND_SERVER}\n[ $server != none ] && echo $(type -t tint) $NEW"));
    let change = command(&format!("echo NEW=new >{}", start_up.display()));
    let seen = outputs(&project, &[large.clone(), look.clone(), change, look, large]);
    assert_eq!(seen, [&whole, "function", "", "new", &whole]);
    assert_nothing_is_left(&project);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn every_kind_of_login_has_a_server_and_its_steps_can_be_ended() {
    let odd = Odd::up();
    // Such a sudo reads its input ahead of the step.
    odd.sh("echo 'Defaults log_input, log_output' >/etc/sudoers.d/logged");
    let name = task(&odd.project, "name", &name_server());
    let mut timed = command("sleep 61");
    timed["timeout"] = 2.into();
    let steps = [name.clone(), command("echo one"), timed, command("echo two"), name.clone(), name];
    for way in ["bash", "bash_sudo", "tcsh", "fish", "tiny"] {
        let got = values(&odd.project, way, &steps);
        assert_eq!([printed(&got[1]), printed(&got[3])], ["one", "two"], "{way}");
        assert_eq!(got[2]["_error"]["kind"], "volley/timeout", "{way}");
        assert!([0, 4, 5].iter().all(|&step| printed(&got[step]) != "none"), "{way}: {got:?}");
        assert_eq!(odd.sh("pgrep -fx 'sleep 61' || true"), "", "{way}");
    }
    wait_until("nothing is left", || odd.leftovers().is_empty());
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_step_that_writes_a_file_which_sshd_reads_for_each_session_is_followed_by_sessions() {
    let odd = Odd::up();
    let name = task(&odd.project, "name", &name_server());
    let write = command("mkdir -p .ssh; echo 'echo ran >>rc.log' >.ssh/rc");
    let got = values(&odd.project, "bash", &[name.clone(), write, name, command("cat rc.log")]);
    assert_ne!(printed(&got[0]), "none");
    assert_eq!([printed(&got[2]), printed(&got[3])], ["none", "ran\nran"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_step_sees_changed_pam_variables_where_a_new_session_would() {
    let odd = Odd::up();
    // With this line, as on Red Hat's systems, sshd reads these files for each of root's sessions.
    odd.sh("sed -i '1i auth required pam_env.so' /etc/pam.d/sshd");
    for (file, line) in
        [("/etc/environment", "COLOUR=red"), ("/etc/security/pam_env.conf", "COLOUR DEFAULT=red")]
    {
        let steps = [command(&format!("sleep 1; echo {line} >>{file}")), command("echo $COLOUR")];
        for start_ahead in [false, true] {
            odd.sh(": >/etc/environment; : >/etc/security/pam_env.conf");
            let ssh = json!({"user": "root", "start-ahead": start_ahead});
            let target = json!({"name": "box", "uri": "10.77.0.11", "config": {"ssh": ssh}});
            odd.project.write("inventory.yaml", json!({"targets": [target]}).to_string());
            assert_eq!(outputs(&odd.project, &steps)[1], "red", "{file}, {start_ahead}");
        }
    }
}
