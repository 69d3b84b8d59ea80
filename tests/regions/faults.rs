//! Servers, workers and controllers that die or stall, on loopback. The targets' own log shows how
//! often each step ran.

use std::fs;

use nix::sys::signal::Signal;

use super::relay::Relay;
use crate::support::fleet::{remove, take_log, take_sorted_log, wait_for_log};
use crate::support::{Nats, Project, Running, Sshd, start_worker, wait_until};

/// Notes `TARGET STEP` in the file `log`, and waits while `hold-TARGET-STEP` exists.
const MARK: &str = r#"me=${0#*/fleet/}; me=${me%%/*}
echo "$PT_step begins"
echo "$me $PT_step" >>log
while [ -e "hold-$me-$PT_step" ]; do sleep 0.2; done
echo "$PT_step ends"
touch "ended-$me-$PT_step""#;

const TWO_STEPS: &str = "
steps:
  - {task: demo::mark, targets: web1, parameters: {step: one}}
  - {task: demo::mark, targets: web1, parameters: {step: two}}";

const LOST: &str = "Lost the worker first of the pool eu";

/// `web1` and `web2` in the pool `eu`, `far` in the pool `us`, and `here`, which needs no worker.
struct Site {
    project: Project,
    /// The workers' home, which has the key to the targets.
    workers: Project,
    nats: Nats,
    _sshd: Sshd,
}

impl Site {
    fn new() -> Self {
        let (nats, sshd) = (Nats::start(), Sshd::start(""));
        let workers = nats.log_in(sshd.project());
        workers.write("../home/.ssh/id_ed25519", fs::read(sshd.path("key")).unwrap());
        let project = nats.log_in(Project::named());
        let target = |name: &str, pool: &str, transport: &str| {
            let tmpdir = project.absolute(&format!("../fleet/{name}"));
            fs::create_dir_all(&tmpdir).unwrap();
            format!(
                "- {{name: {name}, config: {{pool: {pool}, transport: {transport}, \
                 {transport}: {{tmpdir: '{tmpdir}'}}}}}}\n"
            )
        };
        let inventory = [
            format!("config: {{ssh: {{host: 127.0.0.1, port: {}}}}}\ntargets:\n", sshd.port),
            target("web1", "eu", "ssh"),
            target("web2", "eu", "ssh"),
            target("far", "us", "ssh"),
            target("here", "false", "local"),
        ];
        project.write("inventory.yaml", inventory.concat()).write("log", "");
        project.task("mark", "{}", &format!("cd '{}'\n{MARK}", project.absolute("")));
        project.plan("two", TWO_STEPS);
        Self { project, workers, nats, _sshd: sshd }
    }

    /// Starts a worker of the pool `eu`. Flags may follow its name.
    fn worker(&self, name: &str) -> Running {
        start_worker(
            &self.workers,
            &format!("--pool eu --allow 127.0.0.1 --log-level info --name {name}"),
        )
    }

    /// Starts a run, and returns once it is held in the step that `entry` names.
    fn start_until(&self, line: &str, entry: &str) -> Running {
        let running = self.project.write(&file_for("hold", entry), "").start(line);
        wait_for_log(&self.project, entry);
        running
    }

    /// Lets a step that is held run to its end.
    fn let_end(&self, entry: &str) {
        remove(&self.project, &file_for("hold", entry));
        wait_until("the step has ended", || self.project.has(&file_for("ended", entry)));
    }

    fn wait_until_nothing_is_left_on(&self, target: &str) {
        let folder = format!("../fleet/{target}");
        wait_until("the target's tmpdir is empty", || self.project.list(&folder).is_empty());
    }
}

fn file_for(purpose: &str, entry: &str) -> String {
    format!("{purpose}-{}", entry.replace(' ', "-"))
}

/// How long a server stays away.
#[derive(Clone, Copy, PartialEq)]
enum Outage {
    Short,
    /// Until the run has given its worker up.
    Long,
}

impl Outage {
    fn end(self, nats: &mut Nats, running: &Running) {
        if self == Self::Long {
            running.wait_for(LOST);
        }
        nats.restart(None);
    }
}

fn a_step_survives(outage: Outage) {
    let mut site = Site::new();
    let _worker = site.worker("first");
    let running = site.start_until("plan run demo::two --verbose", "web1 one");
    site.nats.kill();
    site.let_end("web1 one");
    outage.end(&mut site.nats, &running);
    running.finish().ok().prints(&["one ends", "two ends"]);
    assert_eq!(take_log(&site.project), "web1 one, web1 two");
    site.wait_until_nothing_is_left_on("web1");
}

/// The second batch begins during the outage, and one of its pools has not been used before.
fn targets_that_have_not_been_reached_survive(outage: Outage) {
    let mut site = Site::new();
    let _workers =
        [site.worker("first"), start_worker(&site.workers, "--pool us --allow 127.0.0.1")];
    let plan = "
steps:
  - targets: [web1, here, web2, far]
    rollout: {batch: [1, 1, 2], steps: [{task: demo::mark, parameters: {step: one}}]}";
    site.project.plan("rollout", plan);
    let running = site.start_until("plan run demo::rollout", "here one");
    site.nats.kill();
    site.let_end("here one");
    outage.end(&mut site.nats, &running);
    running.finish().ok();
    assert_eq!(take_sorted_log(&site.project), "far one, here one, web1 one, web2 one");
}

/// Runs a transfer of the file `source` to `copy`, with the outage in its middle.
fn a_transfer_survives(outage: Outage, line: impl Fn(&Project) -> String, copy: &str) {
    let mut site = Site::new();
    let _worker = site.worker("first");
    let relay = Relay::start(site.nats.port, 1 << 20);
    let project = site.project.env("NATS_URL", &format!("nats://127.0.0.1:{}", relay.port));
    let mut content = vec![0; 3 << 20];
    fastrand::fill(&mut content);
    let running = project.write("source", &content).start(&line(&project));
    wait_until("the transfer is under way", || relay.has_stalled());
    site.nats.kill();
    assert!(!project.has(copy));
    outage.end(&mut site.nats, &running);
    running.finish().ok();
    assert!(fs::read(project.path(copy)).unwrap() == content);
}

fn an_upload_survives(outage: Outage) {
    let line =
        |project: &Project| format!("file upload source {} -t web1", project.absolute("copy"));
    a_transfer_survives(outage, line, "copy");
}

fn a_download_survives(outage: Outage) {
    let line =
        |project: &Project| format!("file download {} copies -t web1", project.absolute("source"));
    a_transfer_survives(outage, line, "copies/web1/source");
}

/// Makes a test for each kind of outage out of each function.
macro_rules! with_every_outage {
    ($($name:ident),+ $(,)?) => {
        with_every_outage!(@ short_outage, Short: $($name),+);
        with_every_outage!(@ long_outage, Long: $($name),+);
    };
    (@ $module:ident, $outage:ident: $($name:ident),+) => {
        mod $module {
            $(#[test]
            #[ignore = "needs sshd and nats-server; use tests/run"]
            fn $name() {
                super::$name(super::Outage::$outage);
            })+
        }
    };
}

with_every_outage!(
    a_step_survives,
    targets_that_have_not_been_reached_survive,
    an_upload_survives,
    a_download_survives,
);

#[test]
#[ignore = "needs sshd and nats-server; use tests/run"]
fn a_worker_that_wakes_does_nothing_that_it_was_sent_while_it_was_stopped() {
    let site = Site::new();
    let first = site.worker("first");
    let plan = format!(
        "
steps:
  - {{task: demo::mark, targets: [web1, web2], parameters: {{step: one}}}}
  - {{task: demo::mark, targets: here, parameters: {{step: gate}}}}
  - targets: [web1, web2]
    rollout:
      steps:
        - {{task: demo::mark, parameters: {{step: two}}, when: \"{{{{ target.name == 'web1' }}}}\"}}
        - {{upload: demo/note, destination: '{}', when: \"{{{{ target.name == 'web2' }}}}\"}}",
        site.project.absolute("uploaded")
    );
    site.project.write("files/note", "late").plan("late", &plan);
    let running = site.start_until("plan run demo::late", "here gate");
    let _second = site.worker("second");
    first.signal(Signal::SIGSTOP);
    site.let_end("here gate");
    running.wait_for(LOST);
    wait_until("the other worker has made the upload", || site.project.has("uploaded"));
    wait_for_log(&site.project, "web1 two");
    site.project.write("uploaded", "changed since");

    first.signal(Signal::SIGCONT);
    first.wait_for("has ended");
    first.signal(Signal::SIGTERM);
    first.finish().ok().never_shows("upload on");
    running.finish().ok();
    assert_eq!(site.project.read("uploaded"), "changed since");
    assert_eq!(take_sorted_log(&site.project), "here gate, web1 one, web1 two, web2 one");
}

#[test]
#[ignore = "needs sshd and nats-server; use tests/run"]
fn a_resume_collects_the_step_in_which_the_controller_was_killed() {
    let site = Site::new();
    let worker = site.worker("first");
    let running = site.start_until("plan run demo::two", "web1 one");
    running.signal(Signal::SIGKILL);
    running.finish();

    let resumed = site.project.start("plan resume --verbose");
    worker.wait_for("collecting the outcome");
    site.let_end("web1 one");
    resumed.finish().ok().prints(&["one ends", "two ends"]);
    assert_eq!(take_log(&site.project), "web1 one, web1 two");
    site.wait_until_nothing_is_left_on("web1");
}

#[test]
#[ignore = "needs sshd and nats-server; use tests/run"]
fn the_only_worker_is_killed_and_restarted_and_each_line_is_streamed_once() {
    let site = Site::new();
    let first = site.worker("first");
    let running = site.start_until("plan run demo::two --stream", "web1 one");
    running.wait_for("one begins");
    first.signal(Signal::SIGKILL);
    running.wait_for(LOST);

    let again = site.worker("first");
    again.wait_for("collecting the outcome");
    site.let_end("web1 one");
    let printed = running.finish().ok().stdout;
    for line in ["one begins", "one ends", "two begins", "two ends"] {
        assert_eq!(printed.matches(&format!("out: {line}")).count(), 1, "{line} in {printed}");
    }
    assert_eq!(take_log(&site.project), "web1 one, web1 two");
    site.wait_until_nothing_is_left_on("web1");
}

#[test]
#[ignore = "needs sshd and nats-server; use tests/run"]
fn a_draining_worker_reports_its_running_step_and_leaves_the_next_to_another() {
    let site = Site::new();
    let first = site.worker("first");
    let running = site.start_until("plan run demo::two", "web1 one");
    let second = site.worker("second");
    first.signal(Signal::SIGTERM);
    first.wait_for("Draining");
    site.let_end("web1 one");

    running.finish().ok().never_shows("Lost");
    second.signal(Signal::SIGTERM);
    for worker in [first, second] {
        let log = worker.finish().ok().never_shows("collecting").stderr;
        assert_eq!(log.matches("task on web1").count(), 1, "{log}");
    }
    assert_eq!(take_log(&site.project), "web1 one, web1 two");
    site.wait_until_nothing_is_left_on("web1");
}

#[test]
#[ignore = "needs sshd and nats-server; use tests/run"]
fn a_drain_leaves_nothing_on_a_target_while_the_run_is_busy_elsewhere() {
    let site = Site::new();
    let worker = site.worker("first");
    site.project.write("hold-here-one", "");
    let running = site.start_until("task run demo::mark step=one -t web1,here", "web1 one");
    wait_for_log(&site.project, "here one");
    worker.signal(Signal::SIGTERM);
    worker.wait_for("Draining");
    site.let_end("web1 one");
    worker.finish().ok();
    site.wait_until_nothing_is_left_on("web1");
    site.let_end("here one");
    running.finish().ok();
    assert_eq!(take_sorted_log(&site.project), "here one, web1 one");
}

/// `cut_short` is called once the worker is draining.
fn another_worker_collects_after_a_drain_is_cut_short(flags: &str, cut_short: fn(&Running)) {
    let site = Site::new();
    let first = site.worker(&format!("first {flags}"));
    let running = site.start_until("plan run demo::two", "web1 one");
    let second = site.worker("second");
    first.signal(Signal::SIGTERM);
    first.wait_for("Draining");
    cut_short(&first);
    let stopped = first.finish().complains(&["stopped in the middle of 1 run"]);
    assert_ne!(stopped.status, 0);

    second.wait_for("collecting the outcome");
    site.let_end("web1 one");
    running.finish().ok();
    assert_eq!(take_log(&site.project), "web1 one, web1 two");
    site.wait_until_nothing_is_left_on("web1");
}

#[test]
#[ignore = "needs sshd and nats-server; use tests/run"]
fn a_second_signal_ends_a_drain() {
    another_worker_collects_after_a_drain_is_cut_short("", |worker| worker.signal(Signal::SIGTERM));
}

#[test]
#[ignore = "needs sshd and nats-server; use tests/run"]
fn its_timeout_ends_a_drain() {
    another_worker_collects_after_a_drain_is_cut_short("--drain-timeout 1", |_| {});
}

#[test]
#[ignore = "needs sshd and nats-server; use tests/run"]
fn a_lock_outlives_its_worker_but_not_its_controller() {
    let site = Site::new();
    let first = site.worker("first");
    // All the tests' locks are in this machine's /var/tmp.
    let name = format!("pooled_{}", std::process::id());
    let lock = format!("lock: {{name: {name}, host: web2}}");
    let rival_step = "{task: demo::mark, targets: web2, parameters: {step: rival}}";
    site.project.plan(&name, &format!("{lock}{TWO_STEPS}"));
    site.project.plan(&format!("{name}_rival"), &format!("{lock}\nsteps: [{rival_step}]"));
    let rival = || site.project.json(&format!("plan run demo::{name}_rival"));

    site.project.write("hold-web1-two", "");
    let running = site.start_until(&format!("plan run demo::{name}"), "web1 one");
    let _second = site.worker("second");
    first.signal(Signal::SIGKILL);
    site.let_end("web1 one");
    wait_for_log(&site.project, "web1 two");
    rival().failed().prints(&["volley/locked"]);

    running.signal(Signal::SIGKILL);
    running.finish();
    site.let_end("web1 two");
    wait_until("the lock is free", || rival().status == 0);
    assert_eq!(take_log(&site.project), "web1 one, web1 two, web2 rival");

    // A run that was cut off leaves its ticket for a day.
    for file in fs::read_dir("/var/tmp").unwrap().flatten() {
        let is_ticket = file.file_name().to_string_lossy().starts_with(".volley-lock-");
        if is_ticket && fs::read_to_string(file.path()).is_ok_and(|text| text.contains(&name)) {
            fs::remove_file(file.path()).unwrap();
        }
    }
}
