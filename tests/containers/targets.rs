//! What containers have as targets, beyond the contract of all transports. The container `full` has
//! Debian's programs, and `small` has only BusyBox.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Engine, Project, assert_has, wait_until};

pub fn try_all(engine: &Engine) {
    engine.sh("launch small");
    a_plan_leaves_nothing_in_a_container_that_has_only_busybox(engine);
    a_step_has_its_shell_its_user_and_its_terminal(engine);
    a_step_outlives_its_client_whose_arguments_hold_no_value(engine);
    a_replaced_container_is_another_machine(engine);
    a_missing_or_stopped_container_is_named(engine);
}

/// Returns the id and the arguments of each process on this machine.
pub fn processes() -> Vec<(Pid, String)> {
    let process = |entry: fs::DirEntry| {
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let arguments = fs::read(entry.path().join("cmdline")).ok()?;
        Some((id, String::from_utf8_lossy(&arguments).replace('\0', " ")))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(process).collect()
}

/// Returns the processes that this project's runs have started, whose arguments hold `words`.
pub fn started_by(project: &Project, words: &str) -> Vec<(Pid, String)> {
    let variable = format!("TEST_PROJECT={}\0", project.absolute(""));
    let is_projects = |id: &Pid| {
        let environment = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        String::from_utf8_lossy(&environment).contains(&variable)
    };
    let mut started = processes();
    started.retain(|(id, arguments)| arguments.contains(words) && is_projects(id));
    started
}

pub fn kill_clients(project: &Project, words: &str) {
    let clients = started_by(project, words);
    assert!(!clients.is_empty());
    for (id, _) in clients {
        let _ = kill(id, Signal::SIGKILL);
    }
}

/// Shell code that notes its start in `log`, and then waits until `go` exists.
pub fn gate(project: &Project) -> String {
    let folder = project.absolute("");
    format!("echo ran >>{folder}/log; until [ -e {folder}/go ]; do sleep 0.1; done")
}

fn a_plan_leaves_nothing_in_a_container_that_has_only_busybox(engine: &Engine) {
    let project = engine.project("unused", "");
    // Podman takes these two bytes for the keys that detach it.
    project.write("data", b"\x10\x11".repeat(1_000_000)).write("inventory.yaml", "");
    let steps = json!([
        {"upload": "data", "destination": "/srv/data", "targets": "{{ targets }}"},
        {"download": "/srv/data", "destination": "back", "targets": "{{ targets }}"},
        {"name": "it", "command": "id -un; wc -c </srv/data", "targets": "{{ targets }}"},
    ]);
    let head = "parameters: {targets: {type: TargetSpec}}";
    project.plan("it", &format!("{head}\nsteps: {steps}\nreturn: '{{{{ it.first.stdout }}}}'"));
    // The container has no sudo, and needs none to be root.
    let line =
        format!("plan run demo::it -t {}://small --run-as root --log-level debug", engine.name);
    let outcome = project.json(&line).ok().complains(&["for the container small", "is running"]);
    assert_eq!(outcome.document(), "root\n2000000\n");
    let [copy] = &project.list("downloads/back")[..] else { panic!() };
    assert!(project.read(&format!("downloads/back/{copy}/data")) == project.read("data"));
    // Its first process reaps no orphans, so each would stay for good.
    assert_eq!(
        engine.inside("small", "ls -A /tmp | grep volley; grep -l ') Z ' /proc/[0-9]*/stat; :"),
        ""
    );
}

fn a_step_has_its_shell_its_user_and_its_terminal(engine: &Engine) {
    let project = engine.project("unused", "");
    let options = json!({"shell-command": "bash -lc", "run-as": "app", "tty": true});
    project.write("inventory.yaml", json!({"config": {engine.name: options}}).to_string());
    engine.inside("full", "echo 'echo noise; export FROM=profile' >/home/app/.profile");
    project.write("show.sh", "#!/bin/sh\necho \"$FROM $1\"\n");
    let target = format!("{}://full", engine.name);
    let command = "[[ -t 1 ]] && echo $FROM $(id -un) $PWD";
    let steps = json!([
        {"name": "command", "command": command, "targets": target},
        {"name": "script", "script": "show.sh", "arguments": ["it's $HOME"], "targets": target},
    ]);
    let both = "{{ [command.first.stdout, script.first.stdout] }}";
    project.plan("it", &format!("steps: {steps}\nreturn: '{both}'"));
    let printed = project.json("plan run demo::it").ok().document();
    assert_eq!(printed, json!(["profile app /home/app\r\n", "profile it's $HOME\r\n"]));
}

fn a_step_outlives_its_client_whose_arguments_hold_no_value(engine: &Engine) {
    let project = engine.project("small", "");
    let secret = format!("canary-{}", fastrand::u64(..));
    let got = project.absolute("got");
    project.task("it", "{}", &format!("{}; echo $PT_text >{got}; echo done", gate(&project)));
    project.write("input.json", json!({"text": secret}).to_string());
    let running = project.start("task run demo::it --params @input.json -t box --format json");
    wait_until("the task starts", || project.has("log"));
    assert!(!processes().iter().any(|(_, arguments)| arguments.contains(&secret)));
    kill_clients(&project, "printf volley:");
    running.wait_for("Trying again");
    project.write("go", "");
    assert_eq!(running.finish().ok().value("box")["_output"], "done\n");
    assert_eq!([project.read("log"), project.read("got")], ["ran\n".into(), format!("{secret}\n")]);
}

/// Returns the commands that give the name `small` to a new container.
fn replace_small(engine: &Engine) -> String {
    match engine.name {
        "lxd" => "lxc delete --force small && launch small".into(),
        client => format!("{client} kill small && {client} rm small && launch small"),
    }
}

fn a_replaced_container_is_another_machine(engine: &Engine) {
    let project = engine.project("small", "");
    let steps = json!([
        {"command": "touch /srv/first", "targets": "box"},
        {"command": gate(&project), "targets": "box"},
    ]);
    project.plan("it", &format!("steps: {steps}"));
    let running = project.start("plan run demo::it");
    wait_until("the step starts", || project.has("log"));
    running.signal(Signal::SIGKILL);
    running.finish();
    engine.sh(&replace_small(engine));
    project.write("go", "");
    project.run("plan resume").failed().complains(&["box was the container", "and is now"]);
    project.run("plan resume --accept-changes").failed().prints(&["has been replaced by another"]);
    assert_eq!(project.read("log"), "ran\n");
}

fn a_missing_or_stopped_container_is_named(engine: &Engine) {
    let name = engine.name;
    engine.sh(&match name {
        "lxd" => "lxc stop --force small".into(),
        client => format!("{client} kill small"),
    });
    // `ful` only starts the name of a container.
    let line = format!("command run true -t box,{name}://ful");
    let outcome = engine.project("small", "").json(&line).failed();
    assert_has(outcome.error("box"), &["CONNECT_ERROR", "small is not running", " start "]);
    assert_has(outcome.error(&format!("{name}://ful")), &["no container named ful", " lists "]);
}

pub fn an_unknown_remote_is_named(engine: &Engine) {
    let outcome = engine.project("full", "remote: absent").json("command run true -t box");
    assert_has(outcome.failed().error("box"), &["\"absent\"", "check `remote`"]);
}

pub fn try_what_only_docker_has(engine: &Engine) {
    engine.sh("docker start small");
    let id = engine.sh("docker inspect --format '{{.Id}}' full");
    let absent = format!("unix://{}", engine.path("absent.sock").display());
    let own = format!("unix://{}", engine.path("docker.sock").display());
    let project = engine.project("unused", "").env("DOCKER_HOST", &absent);
    let target = |name: &str, uri: &str| {
        let config = json!({"docker": {"service-url": own}});
        json!({"name": name, "uri": format!("docker://{uri}"), "config": config})
    };
    let no_sudo = json!({"service-url": own, "run-as": "app"});
    let targets = json!([
        target("id", &id[..12]),
        target("short", &id[..11]),
        target("app", "app@full"),
        target("stranger", "stranger@full"),
        {"name": "no_sudo", "uri": "docker://small", "config": {"docker": no_sudo}},
        {"name": "default", "uri": "docker://full"},
    ]);
    project.write("inventory.yaml", json!({"targets": targets}).to_string());
    let outcome = project.json("command run 'id -un' -t all").failed();
    assert_eq!(
        [&outcome.value("id")["stdout"], &outcome.value("app")["stdout"]],
        ["root\n", "app\n"]
    );
    assert_has(outcome.error("short"), &["only starts the id of full", "12 digits"]);
    assert_has(outcome.error("stranger"), &["could not start a shell", "find user stranger"]);
    assert_has(outcome.error("no_sudo"), &["cannot become app", "set `user`"]);
    assert_has(outcome.error("default"), &["absent.sock", "daemon is running"]);
    a_plan_may_replace_a_container_itself(engine);
}

fn a_plan_may_replace_a_container_itself(engine: &Engine) {
    let project = engine.project("small", "");
    let steps = json!([
        {"command": "touch /srv/old", "targets": "box"},
        {"command": replace_small(engine), "targets": "localhost"},
        {"command": format!("test -e {} && touch /srv/new", project.absolute("go")), "targets": "box"},
    ]);
    project.plan("it", &format!("steps: {steps}")).run("plan run demo::it").failed();
    project.write("go", "").run("plan resume").ok();
    assert_eq!(engine.inside("small", "ls /srv"), "new");
}
