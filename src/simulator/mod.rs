//! Runs the real planner, dispatcher and journal against a fleet in memory, on a virtual clock.
//!
//! A seed decides a plan and all that goes wrong with it: failing steps, kills, torn writes, lost
//! links, reboots, interrupts and edits. An operator resumes until the run is over. What Volley
//! does and reports is checked against the fleet's own record. docs/internals/resume-design.md
//! lists the checks.
//!
//! `VOLLEY_SEED=N cargo test simulator -- --nocapture` replays one seed and prints its trace.
//!
//! In every fourth seed, targets are in `pools`, whose real workers are reached over a `network` in
//! memory. `link_tests` and `session_tests` use that network without a plan.
//!
//! `scripted` runs a plan that a test has written, against targets that answer as the test says.
//! `undo_bench` runs a plan and its rollbacks, for `undo_tests` and `undo_seeds`.

mod checks;
mod disk;
mod fleet;
mod link_tests;
mod network;
mod operator;
mod orders;
mod plan_writer;
mod pools;
mod scenario;
mod scripted;
mod scripted_tests;
mod session_tests;
mod undo_bench;
mod undo_seeds;
mod undo_tests;
mod workspace;

use std::cell::Cell;
use std::sync::{Mutex, Once};

use operator::{SeedReport, has_pools, simulate};
use workspace::Workspace;

/// How many seeds plain `cargo test` runs. `tests/run` asks for more, through `VOLLEY_SEEDS`.
const DEFAULT_SEED_COUNT: u64 = 300;
/// Puppet code is evaluated recursively, and a test's own stack is small.
const STACK_SIZE: usize = 64 << 20;

fn number_from_env(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

/// Runs the future on a paused clock. Panics if any of its tasks has, which tokio would hide.
fn on_virtual_clock<T>(future: impl Future<Output = T>) -> T {
    thread_local!(static HAS_PANICKED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.set(true);
            report(panic);
        }));
    });
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_time().start_paused(true).build().unwrap();
    let _clock = runtime.enter();
    let output = tokio::task::LocalSet::new().block_on(&runtime, future);
    assert!(!HAS_PANICKED.take(), "a task has panicked");
    output
}

/// Runs the seeds on all cores, and stops at the first that breaks a rule.
fn run_seeds(seeds: &[u64], on_success: impl Fn(u64, SeedReport) + Sync) {
    let seeds = Mutex::new(seeds.iter());
    let failure = Mutex::new(None);
    let worker = || {
        let workspace = Workspace::new();
        loop {
            let Some(&seed) = seeds.lock().unwrap().next() else { return };
            if failure.lock().unwrap().is_some() {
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

/// Runs the seeds that `is_wanted` picks, and checks that they come to these milestones.
#[expect(clippy::print_stdout, reason = "a replayed seed is there to be read")]
fn check_seeds(is_wanted: impl Fn(&u64) -> bool, milestones: &[&str]) {
    if let Some(seed) = number_from_env("VOLLEY_SEED") {
        let seeds = Vec::from_iter(Some(seed).filter(is_wanted));
        return run_seeds(&seeds, |_, report| println!("{}", report.trace.join("\n")));
    }
    let count = number_from_env("VOLLEY_SEEDS").unwrap_or(DEFAULT_SEED_COUNT);
    let seeds = Vec::from_iter((0..count).filter(is_wanted));
    let milestone_counts = Mutex::new(std::collections::BTreeMap::<&str, usize>::new());
    run_seeds(&seeds, |_, report| {
        let mut milestone_counts = milestone_counts.lock().unwrap();
        report.milestones.into_iter().for_each(|it| *milestone_counts.entry(it).or_default() += 1);
    });
    // Seeds that never got anywhere would break no rule either.
    let milestone_counts = milestone_counts.into_inner().unwrap();
    println!("{milestone_counts:#?}");
    assert!(milestone_counts["finished"] > seeds.len() * 3 / 4, "{milestone_counts:?}");
    for milestone in milestones {
        assert!(
            milestone_counts.contains_key(milestone),
            "no seed came to '{milestone}': {milestone_counts:?}"
        );
    }
}

#[test]
fn no_seed_breaks_a_rule() {
    let milestones = [
        "collected",
        "dropped",
        "found done",
        "never started",
        "torn write",
        "restarted",
        "refused an edit",
    ];
    check_seeds(|seed| !has_pools(*seed), &milestones);
}

#[test]
fn no_seed_with_pools_breaks_a_rule() {
    let milestones = [
        "acted for a dead controller",
        "collected",
        "cut a worker off",
        "cut the controller off",
        "drained a worker",
        "froze a worker",
        "killed a worker",
        "never started",
        "outlasted brief faults",
        "restarted the server",
        "uploaded",
    ];
    check_seeds(|seed| has_pools(*seed), &milestones);
}

#[test]
fn a_seed_has_the_same_trace_every_time() {
    let seeds = Vec::from_iter(0..40);
    let traces = || {
        let traces = Mutex::new(std::collections::BTreeMap::new());
        run_seeds(&seeds, |seed, report| _ = traces.lock().unwrap().insert(seed, report.trace));
        traces.into_inner().unwrap()
    };
    for ((seed, first), (_, second)) in traces().into_iter().zip(traces()) {
        assert_eq!(first, second, "seed {seed}");
    }
}
