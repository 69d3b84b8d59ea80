//! Many local targets that note what is done to them.

use std::fs;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::project::dismiss_sleepers;
use super::{Outcome, Project, wait_until};

/// Notes `TARGET STEP` in the file `log`. Waits while `hold-TARGET-STEP` exists, and fails if
/// `fail-TARGET-STEP` does.
const MARK: &str = r#"me=${0#*/fleet/}; me=${me%%/*}
echo "$me $PT_step" >>log
while [ -e "hold-$me-$PT_step" ]; do sleep 0.02; done
if [ -e "fail-$me-$PT_step" ]; then echo "$PT_step went wrong" >&2; exit 3; fi
printf '{"changed": true, "by": "%s"}' "$me""#;

/// The local targets `web1`... in the group `web`, `lb`, and the unreachable `down`. The tasks
/// `demo::mark` and `demo::again` are `MARK`, and the second is idempotent.
pub fn fleet(size: usize) -> Project {
    let project = Project::named();
    let target = |name: String| {
        let tmpdir = project.absolute(&format!("../fleet/{name}"));
        fs::create_dir_all(&tmpdir).unwrap();
        format!("{{name: {name}, config: {{local: {{tmpdir: '{tmpdir}'}}}}}}")
    };
    let web = Vec::from_iter((1..=size).map(|number| target(format!("web{number}"))));
    let inventory = format!(
        "config: {{transport: local}}\ntargets: [{}, {{name: down, uri: 'ssh://127.0.0.1:1'}}]\n\
         groups: [{{name: web, targets: [{}]}}]\n",
        target("lb".into()),
        web.join(", ")
    );
    project.write("inventory.yaml", inventory).write("log", "");
    project.task("mark", "{}", MARK);
    project.task("again", r#"{"extensions": {"volley": {"idempotent": true}}}"#, MARK);
    project
}

/// What was done since the last call, in order.
pub fn take_log(project: &Project) -> String {
    let log = project.read("log");
    project.write("log", "");
    Vec::from_iter(log.lines()).join(", ")
}

pub fn take_sorted_log(project: &Project) -> String {
    let log = take_log(project);
    let mut entries = Vec::from_iter(log.split(", "));
    entries.sort();
    entries.join(", ")
}

pub fn wait_for_log(project: &Project, entry: &str) {
    wait_until(entry, || project.read("log").lines().any(|line| line == entry));
}

pub fn remove(project: &Project, file: &str) {
    fs::remove_file(project.path(file)).unwrap();
}

/// For each target, `+` for a success, `!` for a failure and `.` if it was skipped.
pub fn statuses(outcome: &Outcome, targets: &str) -> String {
    let status = |target| match outcome.result(target)["status"].as_str().unwrap() {
        "success" => '+',
        "failure" => '!',
        _ => '.',
    };
    targets.split(' ').map(status).collect()
}

pub fn latest_id(project: &Project) -> String {
    project.list(".volley/runs").pop().unwrap().replace(".jsonl", "")
}

pub fn latest_journal(project: &Project) -> PathBuf {
    project.path(&format!(".volley/runs/{}.jsonl", latest_id(project)))
}

pub fn kind(outcome: &Outcome) -> Value {
    outcome.document()["kind"].clone()
}

/// Kills the controller while `entry` is in flight, which then runs to its end.
pub fn crash(project: &Project, line: &str, entry: &str) {
    let hold = format!("hold-{}", entry.replace(' ', "-"));
    let running = project.write(&hold, "").start(line);
    wait_for_log(project, entry);
    running.signal(Signal::SIGKILL);
    running.finish();
    remove(project, &hold);
    take_log(project);
}

/// The same, but the target is left as a reboot in mid-step would leave it: with a record that
/// does not say how the step ended, and none of its processes.
pub fn crash_and_reboot(project: &Project, line: &str, entry: &str) {
    crash(project, line, entry);
    reboot(project, entry.split(' ').next().unwrap());
}

pub fn reboot(project: &Project, target: &str) {
    let folder = format!("../fleet/{target}");
    for name in project.list(&folder).into_iter().filter(|name| name.ends_with(".record")) {
        let file = format!("{folder}/{name}");
        let text = || fs::read_to_string(project.path(&file)).ok();
        wait_until("the step has ended", || text().is_none_or(|it| it.contains("\nsleeper ")));
        let Some(record) = text() else { continue };
        dismiss_sleepers(&record);
        let kept = record.lines().filter(|line| !line.starts_with("exit"));
        project.write(&file, String::from_iter(kept.map(|line| format!("{line}\n"))));
    }
}
