//! The function `run_container`, against Docker's real daemon.

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::targets::{gate, kill_clients, processes, started_by};
use crate::support::{Engine, Project, assert_has, wait_until};

pub fn try_all(engine: &Engine) {
    a_container_gets_its_options_and_gives_its_result(engine);
    a_failure_stops_the_plan_unless_it_is_caught(engine);
    a_resume_collects_a_container_and_runs_it_only_once(engine);
    a_container_that_loses_its_client_is_in_doubt(engine);
    a_timeout_or_a_second_interrupt_ends_the_container(engine);
}

/// Returns the state of each container that `run_container` has left, and removes them.
fn take_leftovers(engine: &Engine) -> String {
    engine.sh("docker ps --all --filter name=volley- --format '{{.Names}} {{.State}}' |
           while read -r name state; do echo $state; docker rm --force $name >/dev/null; done")
}

/// Writes the plan `demo::it`, in which `$folder` is the project's own.
fn write_plan(project: &Project, body: &str) {
    let folder = project.absolute("");
    project.write("plans/it.pp", format!("plan demo::it() {{\n$folder = '{folder}'\n{body}\n}}"));
}

/// Returns a call whose container waits at the project's gate, and then prints `done`.
fn gated_call(project: &Project, options: &str) -> String {
    let command = format!("sh -c \"{}; echo done\"", gate(project));
    format!(
        "run_container('localhost/busy', cmd => '{command}', volumes => {{$folder => $folder}}, {options})"
    )
}

fn a_container_gets_its_options_and_gives_its_result(engine: &Engine) {
    let project = engine.project("unused", "");
    write_plan(
        &project,
        r#"$result = run_container('localhost/busy', {
             'cmd' => 'sh -c "env >seen; echo \$0; echo err >&2" #1',
             '_env_vars' => {'DOCKER_HOST' => 'unix:///none', 'a.b' => [1], 'LINES' => "1\n'2'"},
             'ports' => {8080 => 80},
             'volumes' => {"${folder}/new/out" => '/srv'},
             'workdir' => '/srv',
           })
           return [$result =~ ContainerResult, $result =~ Result, $result.stderr, $result.to_data]"#,
    );
    project.run("plan run demo::it --noop").ok().prints(&["container localhost/busy"]);
    assert!(!project.has("new"));
    let value = json!({"stdout": "#1\n", "stderr": "err\n", "exit_code": 0});
    let data = json!({"object": "localhost/busy", "status": "success", "value": value});
    let returned = project.json("plan run demo::it --events events").ok().document();
    assert_eq!(returned, json!([true, false, "err\n", data]));
    let seen = project.read("new/out/seen");
    assert_has(seen, &["DOCKER_HOST=unix:///none\n", "LINES=1\n'2'\n"]);
    assert_has(project.read("events"), &[r#""action":"container""#]);
    let settings = engine.sh("docker inspect $(docker ps --latest --quiet)");
    assert_has(settings, &["a.b=[1]", "80/tcp", r#""HostPort": "8080""#]);
    assert_eq!(take_leftovers(engine), "exited");
}

fn a_failure_stops_the_plan_unless_it_is_caught(engine: &Engine) {
    let project = engine.project("unused", "");
    write_plan(
        &project,
        r#"$absent = run_container('localhost:1/absent', _catch_errors => true)
           out::message("${absent.error.kind} ${absent.error.details['exit_code']}")
           run_container('localhost/busy', cmd => 'sh -c "echo broken >&2; exit 3"', rm => true)"#,
    );
    let outcome = project.json("plan run demo::it").failed();
    let error = outcome.complains(&["puppetlabs.tasks/container-error 125"]).document();
    assert_eq!(error["kind"], "bolt/container-failure");
    assert_eq!(error["details"]["object"], "localhost/busy");
    let own = &error["details"]["value"]["_error"];
    assert_eq!(own["msg"], "Error running container 'localhost/busy': broken\n");
    assert!(own["issue_code"] == "CONTAINER_ERROR" && own["details"]["exit_code"] == 3);
    assert_eq!(take_leftovers(engine), "");

    write_plan(
        &project,
        r#"run_container('localhost/busy', volumes => {"${folder}/plans/it.pp/a" => '/a'})"#,
    );
    assert_eq!(project.json("plan run demo::it").failed().document()["kind"], "bolt/file-error");
    let absent = format!("unix://{}", engine.path("absent.sock").display());
    let project = project.env("DOCKER_HOST", &absent);
    project.run("plan run demo::it").failed().prints(&["reaches no daemon", "absent.sock"]);
}

fn a_resume_collects_a_container_and_runs_it_only_once(engine: &Engine) {
    let project = engine.project("unused", "");
    let secret = format!("canary-{}", fastrand::u64(..));
    let options = format!("rm => true, env_vars => {{'PIN' => Sensitive('{secret}')}}");
    let call = gated_call(&project, &options);
    write_plan(
        &project,
        &format!("$it = {call}\nrun_command('cat end', localhost)\nreturn $it.stdout"),
    );
    let running = project.start("plan run demo::it");
    wait_until("the container starts", || project.has("log"));
    assert!(!processes().iter().any(|(_, arguments)| arguments.contains(&secret)));
    running.signal(Signal::SIGKILL);
    running.finish();
    project.write("go", "").run("plan resume").failed();
    assert_eq!(project.write("end", "").json("plan resume").ok().document(), "done\n");
    assert_eq!([project.read("log"), take_leftovers(engine)], ["ran\n", ""]);
    project.run("history show -v").prints(&["done"]).never_shows(&secret);
}

fn a_container_that_loses_its_client_is_in_doubt(engine: &Engine) {
    let project = engine.project("unused", "");
    write_plan(&project, &gated_call(&project, "rm => true"));
    let running = project.start("plan run demo::it");
    wait_until("the container starts", || project.has("log"));
    kill_clients(&project, "docker run --name");
    running.finish().failed().prints(&["outcome is unknown", "--filter name=volley-"]);
    project.run("plan resume").failed().prints(&["was not sent again", "--retry-unknown"]);
    assert_eq!([project.read("log"), take_leftovers(engine)], ["ran\n", "running"]);
    project.write("go", "").run("plan resume --retry-unknown").ok();
    assert_eq!(project.read("log"), "ran\nran\n");

    // The outcome in doubt is still kept in /tmp, and a process waits to remove it.
    for (id, arguments) in started_by(&project, "volley-expiry") {
        for file in arguments.split(' ').filter(|word| word.contains("/.volley-kept-")) {
            let _ = std::fs::remove_file(file);
        }
        kill(id, Signal::SIGUSR1).unwrap();
    }
}

/// As a container's first process, `sh` ignores the signal that `docker` passes on.
fn a_timeout_or_a_second_interrupt_ends_the_container(engine: &Engine) {
    let project = engine.project("unused", "");
    write_plan(&project, &gated_call(&project, ""));
    let running = project.start("plan run demo::it");
    wait_until("the container starts", || project.has("log"));
    running.interrupt();
    running.wait_for("Starting nothing new");
    running.interrupt();
    running.finish().exits(130).prints(&["ended part way"]);
    assert_eq!(take_leftovers(engine), "exited");

    let call = gated_call(&project, "rm => true, _timeout => 10, _catch_errors => true");
    write_plan(&project, &format!("return {call}.error.kind"));
    let running = project.write("log", "").start("plan run demo::it");
    wait_until("the container starts", || !project.read("log").is_empty());
    running.signal(Signal::SIGKILL);
    running.finish();
    // The resume finds the container running, and ends it in the first attempt's place.
    assert_eq!(project.json("plan resume").ok().document(), "volley/timeout");
    assert_eq!(take_leftovers(engine), "");
}
