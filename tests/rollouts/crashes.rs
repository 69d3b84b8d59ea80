//! The controller is killed all along a rollout on real hosts, which keep their own count of what
//! was done to them.

use std::fs;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::{latest_journal, statuses};
use crate::support::{Lab, Project};

const KILLS: usize = 50;
const SEED: u64 = 4;
const TARGETS: [&str; 4] = ["t1", "t2", "t3", "t4"];

/// Each step adds its name to a ledger. The health of `t3` fails until it has been rolled back
/// once.
const PLAN: &str = r#"
parameters: {round: {type: Integer}}
steps:
  - {name: here, eval: "/run/ledgers/{{ round }}"}
  - name: up
    targets: t1,t2,t3,t4
    rollout:
      batch: [1, 3]
      max_failures: 1
      steps:
        - {description: drain, command: "echo drain >>{{ here }}-lb-{{ target.name }}", targets: lb}
        - {description: one, command: "echo one >>{{ here }}-{{ target.name }}"}
        - {description: safe, task: demo::safe, parameters: {ledger: "{{ here }}-safe-{{ target.name }}"}}
        - {description: two, command: "sleep 0.02; echo two >>{{ here }}-{{ target.name }}"}
        - {description: health, command: "grep -q undo {{ here }}-t3", when: "{{ target.name == 't3' }}", wait: {timeout: 0}}
      rollback:
        - {description: undo, command: "echo undo >>{{ here }}-{{ target.name }}"}
      always:
        - {description: admit, command: "echo admit >>{{ here }}-lb-{{ target.name }}", targets: lb}
return: "{{ up }}""#;

struct Round<'a> {
    lab: &'a Lab,
    project: &'a Project,
    number: usize,
}

impl Round<'_> {
    /// The ledgers' lines as `NAME:LINE`.
    fn ledgers(&self) -> String {
        let script = format!("cd /run/ledgers; grep -sH . {0}-* | sed 's/^{0}-//'", self.number);
        [1, 2].map(|host| self.lab.on(host, &script)).join("\n")
    }

    /// Gives the journal's length at the kill.
    fn kill_after(&self, lines: usize, delay: Duration) -> usize {
        let _ = fs::remove_dir_all(self.project.path(".volley"));
        let written = || {
            let has_begun =
                self.project.has(".volley/runs") && !self.project.list(".volley/runs").is_empty();
            if has_begun {
                fs::read_to_string(latest_journal(self.project)).unwrap().lines().count()
            } else {
                0
            }
        };
        let running = self.project.start(&format!("plan run demo::count round={}", self.number));
        let deadline = std::time::Instant::now() + Duration::from_secs(120);
        while written() < lines {
            assert!(std::time::Instant::now() < deadline, "the journal never had {lines} lines");
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(delay);
        running.signal(Signal::SIGKILL);
        running.finish();
        written()
    }
}

fn entries<'a>(ledgers: &'a str, name: &str) -> Vec<&'a str> {
    ledgers.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix(':')).collect()
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_plain_resume_finishes_every_run_and_no_action_is_lost_or_done_twice() {
    let lab = Lab::up("apt", 2);
    let project = lab.project();
    let hosts = [("t1", 1), ("t2", 2), ("t3", 1), ("t4", 2), ("lb", 2)];
    let hosts = hosts.map(|(name, host)| format!("{{name: {name}, uri: root@10.77.0.1{host}}}"));
    project.write("inventory.yaml", format!("targets: [{}]", hosts.join(", "))).plan("count", PLAN);
    project.task(
        "safe",
        r#"{"extensions": {"volley": {"idempotent": true}}}"#,
        r#"echo safe >>"$PT_ledger""#,
    );
    for host in [1, 2] {
        lab.on(host, "mkdir /run/ledgers");
    }

    project.run("plan run demo::count round=0").failed();
    let length = fs::read_to_string(latest_journal(&project)).unwrap().lines().count();
    let mut random = fastrand::Rng::with_seed(SEED);
    let points = random.choose_multiple(1..length - 1, KILLS);
    assert_eq!(points.len(), KILLS);

    let (mut collections, mut cut_short) = (0, 0);
    for (point, number) in points.into_iter().zip(1..) {
        let round = Round { lab: &lab, project: &project, number };
        cut_short += usize::from(
            round.kill_after(point, Duration::from_micros(random.u64(..8000))) < length,
        );
        let mut outcome = project.json("plan resume");
        collections += usize::from(outcome.stderr.contains("Collecting the outcome"));
        // The health check fails once by design, and that may fall to the first resume.
        if outcome.status != 0 {
            assert_eq!(
                outcome.value("t3")["rollback"]["status"],
                "success",
                "{point}: {outcome:#?}"
            );
            assert_eq!(statuses(&outcome, "t1 t2 t3 t4"), "++!+", "{point}: {outcome:#?}");
            outcome = project.json("plan resume");
        }
        let ledgers = round.ledgers();
        let context = format!("killed after line {point}:\n{ledgers}\n{outcome:#?}");
        assert_eq!(outcome.status, 0, "{context}");
        for target in TARGETS {
            let (own, lb) = match target {
                "t3" => ("one two undo one two", "drain admit drain admit"),
                _ => ("one two", "drain admit"),
            };
            let of = |prefix: &str| entries(&ledgers, &format!("{prefix}{target}")).join(" ");
            assert_eq!([of(""), of("lb-")], [own, lb], "{target}, {context}");
            assert!(of("safe-").starts_with("safe"), "{target}, {context}");
        }
    }
    assert!(
        collections > KILLS / 5 && cut_short > KILLS / 2,
        "{collections} collections in {cut_short} runs that were cut short"
    );
}
