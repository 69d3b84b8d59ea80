//! Each action does through a worker what it does without one.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::client::Client;
use super::{
    EDGE, SshPool, Worker, add_group, gated_command, log_command, machine_with_keys, winrm_project,
    without_network,
};
use crate::support::{Nats, Project, REPOSITORY, Sshd, assert_has, wait_until};
use crate::windows_tasks::machine::Machine;

/// The steps that every target gets. `OUT` is a folder of this machine, and `MANAGED` one for the
/// built-in tasks.
const STEPS: &str = r#"
- {name: command, command: 'echo é; exit 3', env_vars: {A: b}, catch_errors: true, targets: box}
- {name: task, task: demo::report, parameters: {pin: "it's 1871"}, targets: box}
- {name: upload, upload: demo/tree, destination: OUT, targets: box}
- {name: download, download: OUT/tree, destination: back, targets: box}
- {name: copy, copy: demo/site, destination: 'MANAGED/site', delete: true, targets: box}
"#;
/// The steps that cost too much to be tried in PowerShell each time.
const FURTHER_STEPS: &str = r#"
- {name: script, script: demo/SCRIPT, arguments: ["a b", "$c"], targets: box}
- {name: copy_again, copy: demo/site, destination: 'MANAGED/site', delete: true, targets: box}
- {name: template, template: demo/motd.j2, destination: 'MANAGED/motd', targets: box}
- {name: refused, task: file, parameters: {path: 'MANAGED/site', content: x}, catch_errors: true, targets: box}
- {name: reconnect, reconnect: true, targets: box}
- {name: remote, task: demo::device, targets: till}
- {name: missing, download: OUT/missing, destination: none, catch_errors: true, targets: box}
- {name: functions, plan: demo::functions, parameters: {out: OUT}}
"#;
const FUNCTIONS: &str = r#"plan demo::functions(String $out) {
  $pin = run_task('demo::report', 'box', pin => 'from-the-task').first.sensitive
  return [wait_until_available('box'), write_file("${pin.unwrap}", "${out}/written", 'box')] }"#;

/// The mode and the content of each file and folder.
type Files = BTreeMap<PathBuf, (u32, Vec<u8>)>;

/// A project with the plan `demo::all`, and with `direct.yaml`, an inventory that has no pool.
struct Comparison {
    project: Project,
    /// Where the plan's `MANAGED` is on this machine.
    managed: PathBuf,
}

impl Comparison {
    /// `direct_options` are what the controller needs to reach the targets by itself. `managed` is that
    /// folder's name on the target, and its path here.
    fn new(project: Project, direct_options: &str, managed: (&str, PathBuf), steps: &str) -> Self {
        let till = "{name: till, uri: 'https://me:till-pin@till:8443/api'}";
        let config = "{transport: remote, remote: {run-on: box}}";
        add_group(&project, &format!("{{name: tills, config: {config}, targets: [{till}]}}"));
        let direct = project.read("inventory.yaml").replace("pool: eu, ", "");
        project
            .write("direct.yaml", direct.replace("tmpdir:", &format!("{direct_options}, tmpdir:")));

        let names =
            steps.lines().filter_map(|line| line.strip_prefix("- {name: ")?.split(',').next());
        let results = Vec::from_iter(names.map(|name| format!("{name}: '{{{{ {name} }}}}'")));
        let script = project.pick("greet.sh", "greet.ps1");
        let steps = steps.replace("SCRIPT", script).replace("MANAGED", managed.0);
        let steps = steps.replace("OUT", &project.absolute("../out"));
        project
            .plan("all", &format!("steps:{steps}return: {{{}}}", results.join(", ")))
            .write("plans/functions.pp", FUNCTIONS)
            .write(&format!("files/{script}"), project.pick("printf '<%s>' \"$@\" >&2", "$args"))
            .write("templates/motd.j2", "weight {{ target.vars.weight }}\n")
            .write("files/site/index.html", "new\n")
            .write("files/site/css/main.css", "red\n")
            .write("files/tree/empty", "")
            .write("files/tree/é %41/large", random_bytes(300_000))
            .implementation(
                "report",
                r#"{"files": ["demo/files/site/"], "parameters": {"pin": {"sensitive": true}}}"#,
                r#"printf '{"page": "%s", "_sensitive": "%s"}' $(cat "$PT__installdir"/demo/files/site/index.html) "$PT_pin""#,
                r#"param($pin, $_installdir)
                   @{page = "$(gc $_installdir/demo/files/site/index.html)"; _sensitive = $pin} | ConvertTo-Json"#,
            )
            .implementation(
                "device",
                r#"{"remote": true, "input_method": "stdin"}"#,
                "cat",
                "[Console]::In.ReadToEnd()",
            );
        Self { project, managed: managed.1 }
    }

    /// Runs the plan on a target that is as it was at first. Returns the results, and the files then.
    fn run(&self, flags: &str) -> (Value, Files) {
        let [out, downloads] = ["../out", "downloads"].map(|folder| self.project.path(folder));
        let folders = [&out, &downloads, &self.managed];
        for folder in folders {
            let _ = fs::remove_dir_all(folder);
            fs::create_dir(folder).unwrap();
        }
        fs::create_dir(self.managed.join("site")).unwrap();
        for name in ["site/index.html", "site/stale"] {
            fs::write(self.managed.join(name), "old\n").unwrap();
        }
        let mut results = self.project.json(&format!("plan run demo::all {flags}")).ok().document();
        remove_durations(&mut results);
        assert_eq!(self.project.list("../tmp"), [""; 0]);
        let entries = folders.into_iter().flat_map(walkdir::WalkDir::new).map(Result::unwrap);
        let describe = |entry: walkdir::DirEntry| {
            let mode = entry.metadata().unwrap().permissions().mode();
            let content = fs::read(entry.path()).unwrap_or_default();
            (entry.into_path(), (mode, content))
        };
        (results, entries.map(describe).collect())
    }

    /// Runs the plan directly and then through the pool, and returns the results, which are the same.
    fn compare(&self, flags: &str) -> Value {
        let (direct_results, direct_files) = self.run(&format!("-i direct.yaml {flags}"));
        let (results, files) = self.run(flags);
        assert_eq!(results, direct_results);
        assert!(files == direct_files, "{:?}\n{:?}", files.keys(), direct_files.keys());
        results
    }

    /// Checks that `STEPS` have done their work, since two failures may be the same too.
    fn assert_is_done(&self, results: &Value) {
        let value = |step: &str| &results[step][0]["value"];
        assert_eq!(value("command")["exit_code"], 3);
        assert_eq!(
            value("task"),
            &json!({"page": "new", "_sensitive": "Sensitive [value redacted]"})
        );
        assert_has(value("copy")["diff"].as_str().unwrap(), &["-old\n+new\n"]);
        let downloaded = self.project.path("downloads/back/box/tree/é %41/large");
        assert!(fs::read(downloaded).unwrap() == random_bytes(300_000));
    }
}

fn remove_durations(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(remove_durations),
        Value::Object(members) => {
            members.remove("duration");
            members.values_mut().for_each(remove_durations);
        }
        _ => {}
    }
}

fn random_bytes(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes
}

fn ssh_comparison(pool: &SshPool, steps: &str) -> Comparison {
    let project = pool.project();
    let key = pool.sshd.path("key");
    let direct = format!("host-key-check: false, private-key: '{}'", key.display());
    let managed = (&*project.absolute("../managed"), project.path("../managed"));
    Comparison::new(project, &direct, managed, steps)
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_dry_run_says_the_same_as_without_a_worker_and_changes_nothing() {
    let pool = SshPool::start();
    let edit = "- {name: edit, task: file, parameters: {path: 'MANAGED/site/stale', content: new}, targets: box}\n";
    let comparison = ssh_comparison(&pool, &[STEPS, edit].concat());
    let results = comparison.compare("--noop");
    for step in ["copy", "edit"] {
        assert_has(results[step][0]["value"]["diff"].to_string(), &["-old", "+new"]);
    }
    let project = &comparison.project;
    assert_eq!(project.read("../managed/site/index.html"), "old\n");
    assert_eq!(project.read("../managed/site/stale"), "old\n");
    assert_eq!(project.list("../out"), [""; 0]);
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn over_ssh_each_action_is_the_same_as_without_a_worker_though_messages_are_small() {
    let nats = Nats::start_with(&(Nats::authorization() + "max_payload: 2048"));
    let pool = SshPool::start_with(nats, Sshd::start(""), EDGE);
    let comparison = ssh_comparison(&pool, &[STEPS, FURTHER_STEPS].concat());
    let project = &comparison.project;
    let latin1 = OsStr::from_bytes(b"caf\xe9\n");
    fs::write(project.path("files/tree").join(latin1), "menu").unwrap();
    fs::create_dir(project.path("files/tree/hollow")).unwrap();

    let results = comparison.compare("");
    comparison.assert_is_done(&results);
    // Each of the two runs logs in at first, for `reconnect` and for `wait_until_available`.
    assert_eq!(pool.sshd.logins(), 6);
    assert_eq!(results["script"][0]["value"]["merged_output"], "<a b><$c>");
    assert_eq!(results["remote"][0]["value"]["_target"]["port"], 8443);
    assert_eq!(fs::read(project.path("downloads/back/box/tree").join(latin1)).unwrap(), b"menu");
    assert_eq!(project.read("../out/written"), "from-the-task");
    assert_eq!(project.read("../managed/motd"), "weight 3\n");
    pool.worker.assert_keeps_no_file();
}

/// With `$VOLLEY_WHOLE_CONTRACT`, this has all the steps, and the direct run to compare with.
#[test]
#[ignore = "needs nats-server and the WinRM endpoint; use tests/run"]
fn over_winrm_each_action_does_its_work() {
    let machine = Machine::new();
    let endpoint = machine.serve();
    let nats = Nats::start();
    let worker = Worker::for_endpoint(&nats, &endpoint, EDGE);
    let is_whole = std::env::var_os("VOLLEY_WHOLE_CONTRACT").is_some();
    let comparison = Comparison::new(
        winrm_project(&nats, &endpoint),
        &format!("cacert: '{}'", endpoint.get("ca")),
        ("C:/managed", machine.path("C/managed")),
        &[STEPS, if is_whole { FURTHER_STEPS } else { "" }].concat(),
    );
    let results = if is_whole { comparison.compare("") } else { comparison.run("").0 };
    comparison.assert_is_done(&results);
    assert_eq!(machine.read("C/managed/site/css/main.css"), "red\n");
    assert_eq!(endpoint.open_shells(), 0);
    worker.assert_keeps_no_file();
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_file_crosses_once_to_each_worker_and_a_target_keeps_its_login() {
    const SIZE: usize = 400_000;
    let pool = SshPool::start();
    let project = pool.project();
    let out = project.absolute("../out");
    let metadata = r#"{"files": ["demo/files/large"]}"#;
    project
        .write("../out/.keep", "")
        .write("files/large", random_bytes(SIZE))
        .task("compare", metadata, &format!("cmp $PT__installdir/demo/files/large {out}/again"))
        .plan(
            "it",
            &format!(
                "steps:
- {{upload: demo/large, destination: {out}/first, targets: both}}
- {{upload: demo/large, destination: {out}/again, targets: both}}
- {{task: demo::compare, targets: both}}"
            ),
        );
    let listener = Client::subscribe(&pool.nats, "volley.eu.workers.*");
    for run in 1..=2 {
        project.run("plan run demo::it").ok();
        // A segment may be sent again, so it is the length of the stream that counts.
        let messages = listener.take_messages();
        let offsets =
            messages.iter().filter_map(|it| it.packet().header["segment"]["offset"].as_u64());
        let length = offsets.max().unwrap() as usize;
        assert!((SIZE..SIZE + SIZE / 10).contains(&length), "{length}");
        assert_eq!(pool.sshd.logins(), 2 * run);
    }
    assert_eq!(project.list("../tmp"), [""; 0]);
    pool.worker.assert_keeps_no_file();
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn one_step_mixes_two_pools_with_direct_targets_and_an_empty_pool_holds_none_up() {
    let europe = SshPool::start();
    let america = Sshd::start("");
    let machine = europe.nats.log_in(machine_with_keys(&america));
    let _worker = Worker::start(machine, "--pool us --allow 127.0.0.1");
    let project = europe.project();
    let targets = json!([
        {"name": "far", "config": {"pool": "us", "ssh": {"port": america.port}}},
        {"name": "here", "config": {"pool": false, "transport": "local"}},
        {"name": "orphan", "config": {"pool": "asia"}},
    ]);
    add_group(&project, &json!({"name": "others", "targets": targets}).to_string());

    // None of the three can end until all have begun.
    let command = gated_command(&project) + "; echo ${SSH_CONNECTION##* }";
    let line =
        format!("command run '{command}' -t box,others --reconnect-timeout 600 --format json");
    let running = project.write("log", "").start(&line);
    wait_until("three targets have begun", || project.read("log").lines().count() == 3);
    project.write("go", "");
    let outcome = running.finish().failed();
    let ports = [europe.sshd.port.to_string(), america.port.to_string(), String::new()];
    for (target, port) in ["box", "far", "here"].into_iter().zip(ports) {
        assert_eq!(outcome.value(target)["stdout"], port + "\n");
    }
    assert_has(outcome.error("orphan"), &["pool asia: it has no worker", "worker run --pool asia"]);
    assert_eq!([europe.sshd.logins(), america.logins()], [1, 1]);
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn where_gathers_facts_through_the_worker() {
    // The stand-in for Facter must come first on the target's path.
    let sshd = Sshd::start_with(|folder| {
        let path = format!("{REPOSITORY}/tests/support/bin:/usr/bin:/bin");
        format!("SetEnv HOME={}/home PATH={path}", folder.display())
    });
    let pool = SshPool::start_with(Nats::start(), sshd, EDGE);
    let project = pool.project();
    let condition = "facts.stand_in and name == 'box2'";
    let line = format!("command run '{}' -t both --where \"{condition}\"", log_command(&project));
    project.run(&line).ok().prints(&["Successful on 1 target: box2"]);
    assert_eq!(project.read("log"), "ran\n");
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_lock_that_a_worker_holds_binds_a_direct_run_until_it_is_released() {
    let pool = SshPool::start();
    let [holder, rival] = [pool.project(), pool.sshd.project()];
    let lock = json!({"name": holder.absolute(""), "host": "box"});
    for project in [&holder, &rival] {
        let steps = json!([{"command": gated_command(project), "targets": "box"}]);
        project.plan("it", &format!("lock: {lock}\nsteps: {steps}"));
    }
    let running = holder.start("plan run demo::it");
    wait_until("the step starts", || holder.has("log"));
    let refusal = rival.write("go", "").json("plan run demo::it").failed().document();
    assert_has(refusal.to_string(), &["volley/locked", "demo::it"]);
    assert!(!rival.has("log"));
    holder.write("go", "");
    running.finish().ok();
    rival.run("plan run demo::it").ok();
}

#[test]
#[ignore = "needs nats-server, sshd, root and Puppet; use tests/run"]
fn a_catalog_is_applied_with_its_files() {
    without_network("workers::actions::a_catalog_is_applied_with_its_files", || {
        let pool = SshPool::start_with(
            Nats::start(),
            Sshd::start(""),
            &format!("{EDGE} --log-level trace"),
        );
        let project = pool.project();
        let plan = r#"plan demo::it(String $out) {
          $secret = Sensitive('canary-1871')
          return apply('box') {
            file { "${out}/named": source => 'puppet:///modules/kit/named' }
            file { "${out}/secret": content => $secret } } }"#;
        project.write("plans/it.pp", plan).write("modules/kit/files/named", "named\n");
        let line = format!("plan run demo::it out={} --log-level trace", project.absolute(""));
        let value = project.json(&line).ok().never_shows("canary").value("box");
        assert_eq!(value["changed"], true);
        assert_eq!(value["report"]["status"], "changed");
        assert_eq!([project.read("named"), project.read("secret")], ["named\n", "canary-1871"]);
        assert_eq!(project.list("../tmp"), [""; 0]);
        pool.worker.stop().never_shows("canary").complains(&["apply on box"]);
    });
}
