//! Runs the real planner, dispatcher and journal against a fleet in memory, on a virtual clock.
//!
//! A seed decides a plan and all that goes wrong with it: failing steps, kills, torn writes, lost
//! links, reboots, interrupts and edits. An operator resumes until the run is over. What Volley
//! does and reports is checked against the fleet's own record. docs/internals/resume-design.md
//! lists the checks.
//!
//! `VOLLEY_SEED=N cargo test simulator -- --nocapture` replays one seed and prints its trace.
//!
//! `scripted` runs a plan that a test has written, against targets that answer as the test says.
//! `undo_bench` runs a plan and its rollbacks, for `undo_tests` and `undo_seeds`.

mod checks;
mod disk;
mod fleet;
mod operator;
mod plan_writer;
mod scenario;
mod scripted;
mod scripted_tests;
mod undo_bench;
mod undo_seeds;
mod undo_tests;
mod workspace;

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use operator::{SeedReport, simulate};
use workspace::Workspace;

/// How many seeds plain `cargo test` runs. `tests/run` asks for more, through `VOLLEY_SEEDS`.
const DEFAULT_SEED_COUNT: u64 = 300;
/// Puppet code is evaluated recursively, and a test's own stack is small.
const STACK_SIZE: usize = 64 << 20;

fn number_from_env(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

/// Runs the seeds on all cores, and stops at the first that breaks a rule.
fn run_seeds(seeds: std::ops::Range<u64>, on_success: impl Fn(u64, SeedReport) + Sync) {
    let next = AtomicU64::new(seeds.start);
    let failure = Mutex::new(None);
    let worker = || {
        let workspace = Workspace::new();
        loop {
            let seed = next.fetch_add(1, Ordering::Relaxed);
            if seed >= seeds.end || failure.lock().unwrap().is_some() {
                return;
            }
            let report = simulate(seed, &workspace);
            if report.violations.is_empty() {
                on_success(seed, report);
            } else {
                *failure.lock().unwrap() = Some((seed, report));
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, worker).unwrap();
        }
    });
    let message = failure.into_inner().unwrap().map(|(seed, report)| {
        let SeedReport { trace, violations, .. } = report;
        format!(
            "{}\n\nVOLLEY_SEED={seed} replays this:\n{}",
            trace.join("\n"),
            violations.join("\n")
        )
    });
    assert!(message.is_none(), "{}", message.unwrap_or_default());
}

#[test]
#[expect(clippy::print_stdout, reason = "a replayed seed is there to be read")]
fn no_seed_breaks_a_rule() {
    if let Some(seed) = number_from_env("VOLLEY_SEED") {
        return run_seeds(seed..seed + 1, |_, report| println!("{}", report.trace.join("\n")));
    }
    let seeds = number_from_env("VOLLEY_SEEDS").unwrap_or(DEFAULT_SEED_COUNT);
    let milestone_counts = Mutex::new(std::collections::BTreeMap::<&str, u64>::new());
    run_seeds(0..seeds, |_, report| {
        let mut milestone_counts = milestone_counts.lock().unwrap();
        report.milestones.into_iter().for_each(|it| *milestone_counts.entry(it).or_default() += 1);
    });
    // Seeds that never got anywhere would break no rule either.
    let milestone_counts = milestone_counts.into_inner().unwrap();
    println!("{milestone_counts:#?}");
    assert!(milestone_counts["finished"] > seeds * 3 / 4, "{milestone_counts:?}");
    for milestone in [
        "collected",
        "dropped",
        "found done",
        "never started",
        "torn write",
        "restarted",
        "refused an edit",
    ] {
        assert!(
            milestone_counts.contains_key(milestone),
            "no seed came to '{milestone}': {milestone_counts:?}"
        );
    }
}

#[test]
fn a_seed_has_the_same_trace_every_time() {
    let traces = || {
        let traces = Mutex::new(std::collections::BTreeMap::new());
        run_seeds(0..40, |seed, report| _ = traces.lock().unwrap().insert(seed, report.trace));
        traces.into_inner().unwrap()
    };
    for ((seed, first), (_, second)) in traces().into_iter().zip(traces()) {
        assert_eq!(first, second, "seed {seed}");
    }
}
