//! The operator who starts a run and resumes it until it is over, and the faults that are injected
//! into its attempts.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::disk::{Disk, OpenFile, Process};
use super::fleet::{Fleet, Hazards, Outcome, World};
use super::orders::Order;
use super::pools::{Pools, Severity};
use super::scenario::{BALANCER, Role, Scenario, WEB_HOSTS};
use super::workspace::{AttemptOptions, Workspace, address};
use super::{on_virtual_clock, plan_writer};
use crate::dispatch::{AttemptOutcome, OverrideFlags, ResumeOverrides};
use crate::exec::{Executor, Interrupt, Limits, RunContext};
use crate::journal::{Ending, History, PhaseProgress, ResumeState};
use crate::model::{Error, Event, Events, Json, Phase, Result, kind};

/// After the faults have ceased, a run must be over within this many attempts.
const FAULT_FREE_ATTEMPTS: usize = 8;
/// Everything on the hosts has ended within this time.
const MAX_ACTION_TIME: Duration = Duration::from_secs(300);
/// An attempt that takes this long on the virtual clock will never end.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(7200);

/// What happened under one seed.
pub struct SeedReport {
    pub trace: Vec<String>,
    pub violations: Vec<String>,
    /// The rare situations that the seed reached.
    pub milestones: BTreeSet<&'static str>,
}

/// A change to the project between two attempts.
#[derive(Clone, Copy, Debug)]
enum Edit {
    Argument(usize),
    TaskCode,
    Address(&'static str),
}

/// The faults that are injected into one attempt.
#[derive(Debug, Default)]
struct Faults {
    /// The process is killed after this many operations.
    kill: Option<usize>,
    /// The delays from the attempt's start to its first interrupt, and from that to its second.
    interrupts: Vec<Duration>,
}

/// The simulated person who runs the plan, reads Volley's errors and resumes with truthful flags.
struct Operator<'a> {
    workspace: &'a Workspace,
    world: Rc<RefCell<World>>,
    disk: Rc<Disk>,
    /// Whether no fault loses an outcome for good, so that a plain resume must always be enough.
    has_only_recoverable_faults: bool,
    /// This is `Grave` in a seed without pools.
    severity: Severity,
    pools: Option<Rc<Pools>>,
    concurrency: usize,
    flags: OverrideFlags,
    /// The one edit of a seed, and whether it is currently applied.
    edit: Option<(Edit, bool)>,
    /// How many times Volley has refused to resume because of the edit.
    refusals: usize,
    has_greeting: bool,
}

/// Returns whether the seed reaches some of its targets through workers.
pub fn has_pools(seed: u64) -> bool {
    seed % 4 == 3
}

/// Generates the scenario of a seed, and runs it to its end on a virtual clock.
pub fn simulate(seed: u64, workspace: &Workspace) -> SeedReport {
    on_virtual_clock(async {
        let mut random = Rng::with_seed(seed);
        let mut scenario = Scenario::generate(&mut random);
        if has_pools(seed) {
            scenario.add_uploads(&mut random);
        }
        let severity = match has_pools(seed).then(|| random.usize(..8)) {
            Some(0) => Severity::Momentary,
            Some(1 | 2) => Severity::Brief,
            _ => Severity::Grave,
        };
        let has_only_recoverable_faults = random.bool() || severity != Severity::Grave;
        let concurrency = random.usize(1..=4);
        let world = Rc::new(World::new(scenario, random).into());
        let start_pools = || Pools::start(&world, &workspace.workstation, severity);
        let mut operator = Operator {
            workspace,
            has_only_recoverable_faults,
            severity,
            pools: has_pools(seed).then(start_pools),
            concurrency,
            world,
            disk: Disk::new(),
            flags: OverrideFlags::default(),
            edit: None,
            refusals: 0,
            has_greeting: false,
        };
        operator.run_until_finished().await;
        if let Some(pools) = &operator.pools {
            pools.check_that_all_ends().await;
        }
        let mut world = operator.world.borrow_mut();
        SeedReport {
            trace: std::mem::take(&mut world.trace),
            violations: std::mem::take(&mut world.violations),
            milestones: std::mem::take(&mut world.milestones),
        }
    })
}

fn any_host(random: &mut Rng) -> &'static str {
    WEB_HOSTS.get(random.usize(..=WEB_HOSTS.len())).unwrap_or(&BALANCER)
}

impl Operator<'_> {
    async fn run_until_finished(&mut self) {
        let faulty_attempts = self.choose_hazards();
        self.write_project();
        for attempt in 1..=faulty_attempts + FAULT_FREE_ATTEMPTS {
            let has_faults = attempt <= faulty_attempts;
            if let Some(pools) = &self.pools {
                pools.begin_attempt(has_faults).await;
            }
            let faults = self.begin_attempt(attempt, has_faults);
            let ending = self.attempt(&faults).await;
            if !self.world.borrow().violations.is_empty() || self.is_over(&ending, has_faults) {
                return;
            }
            self.flags =
                OverrideFlags { accept_changes: self.flags.accept_changes, ..Default::default() };
            let pause = self.world.borrow_mut().random.u64(..4000);
            sleep(Duration::from_millis(pause)).await;
            if has_faults {
                self.disturb_between_attempts();
            }
            if let Some(error) = ending.and_then(|it| it.map_or_else(Some, |it| it.error)) {
                self.respond_to_error(&error, has_faults).await;
            }
        }
        self.world.borrow_mut().record_violation("the run never came to an end".into());
    }

    /// Chooses what can go wrong on the hosts. Returns how many attempts will have faults.
    fn choose_hazards(&self) -> usize {
        let world = &mut *self.world.borrow_mut();
        let may_lose_outcomes = !self.has_only_recoverable_faults;
        world.hazards = Hazards {
            failures: [0, 6, 20][world.random.usize(..3)],
            hangs: if may_lose_outcomes && world.one_in(3) { 12 } else { 0 },
            forgetful: (may_lose_outcomes && world.one_in(3))
                .then(|| (any_host(&mut world.random), world.random.bool())),
        };
        if self.severity != Severity::Grave {
            world.hazards = Hazards::default();
        }
        world.random.usize(1..=4)
    }

    /// Chooses the faults and the outages of an attempt.
    fn begin_attempt(&self, attempt: usize, has_faults: bool) -> Faults {
        let world = &mut *self.world.borrow_mut();
        world.attempt = attempt;
        world.retries_unknown = self.flags.retry_unknown;
        let mut faults = Faults::default();
        let moment = |world: &mut World| Duration::from_millis(world.random.u64(..12_000));
        if !has_faults {
            world.hazards = Hazards { forgetful: world.hazards.forgetful, ..Hazards::default() };
            world.outages.iter_mut().for_each(|(_, span)| span.end = span.end.min(Instant::now()));
        } else {
            let size = world.scenario.actions.iter().map(|it| it.owners.len()).sum::<usize>();
            faults.kill = (!world.one_in(3)).then(|| world.random.usize(2..10 + 8 * size));
            if self.severity == Severity::Grave && world.one_in(4) {
                faults.interrupts.push(moment(world));
                if !self.has_only_recoverable_faults && world.random.bool() {
                    faults.interrupts.push(moment(world) / 8);
                }
            }
            while self.severity == Severity::Grave && world.one_in(3) {
                let start = Instant::now() + moment(world);
                let length = Duration::from_secs([1, 20, 20, 90][world.random.usize(..4)]);
                let host = any_host(&mut world.random);
                world.log(format!(
                    "{host} is cut off in {:?} for {length:?}",
                    start - Instant::now()
                ));
                world.outages.push((host, start..start + length));
            }
        }
        let OverrideFlags { assume_done, assume_changed, assume_unchanged, retry_unknown, .. } =
            &self.flags;
        world.log(format!(
            "== attempt {attempt}: {faults:?}; done {assume_done:?}, changed {assume_changed:?}, \
             unchanged {assume_unchanged:?}, retry {retry_unknown}"
        ));
        faults
    }

    /// Makes one attempt, and checks what it reports. Returns `None` if it was killed, and an error
    /// if Volley refused to make it.
    async fn attempt(&self, faults: &Faults) -> Option<Result<AttemptOutcome>> {
        let process = Process::new(faults.kill.unwrap_or(usize::MAX));
        let interrupt = Interrupt::default();
        let (events, received) = Events::channel();
        let interrupts = async {
            for delay in &faults.interrupts {
                sleep(*delay).await;
                interrupt.request();
            }
            sleep(ATTEMPT_TIMEOUT).await;
        };
        let pool_faults = async {
            if let Some(pools) = &self.pools {
                pools.inject_faults().await;
            }
            std::future::pending().await
        };
        let ending = tokio::select! {
            biased;
            () = process.killed() => None,
            ending = Box::pin(self.run_volley(&process, &interrupt, events)) => Some(ending),
            () = interrupts => {
                self.world.borrow_mut().record_violation("the attempt hangs".into());
                None
            }
            never = pool_faults => never,
        };
        let ending = ending.filter(|_| !process.is_dead());
        let world = &mut *self.world.borrow_mut();
        world.catch_up();
        match &ending {
            None if world.random.bool() && self.disk.lose_power(&mut world.random) => {
                world.milestones.insert("torn write");
                world.log("killed, with a torn write");
            }
            None => world.log("killed"),
            Some(Err(refusal)) => world.log(format!("refused: {}", refusal.msg)),
            Some(Ok(outcome)) => {
                let why = outcome.error.as_ref().map(|error| &error.msg);
                world.log(format!("{:?}: {why:?}", outcome.ending));
                for result in outcome.results.iter().flat_map(|results| results.results()) {
                    let error = result.error().map(|error| &error["kind"]);
                    world.log(format!(
                        "  {}: {} {error:?}",
                        result.target.name,
                        result.status.name()
                    ));
                }
                let events = Vec::from_iter(received.try_iter());
                events.iter().for_each(|event| world.check_event(event));
                self.check_brief_faults(world, outcome, &events);
            }
        }
        let bytes = self.disk.bytes.borrow();
        let history = History::read("run", &bytes[..], Path::new("journal"), false, false).unwrap();
        world.check_history(&history);
        if history.rows.values().any(|row| !row.undone.is_empty()) {
            world.milestones.insert("restarted");
        }
        ending
    }

    /// Checks that brief faults of the workers and their network have cost nothing but time.
    fn check_brief_faults(&self, world: &mut World, outcome: &AttemptOutcome, events: &[Event]) {
        let is_excused = self.pools.as_ref().is_some_and(|pools| pools.has_missed_a_pool());
        if self.severity == Severity::Grave || is_excused {
            return;
        }
        events.iter().for_each(|event| world.check_nothing_failed(event));
        if outcome.ending != Ending::Succeeded {
            let why = outcome.error.as_ref().map(|error| &error.msg);
            world.record_violation(format!("the attempt failed for a brief fault: {why:?}"));
        }
        world.milestones.insert("outlasted brief faults");
    }

    fn inventory_entry(&self, name: &str) -> Json {
        let mut entry = json!({"name": name, "uri": address(name, self.moved())});
        if let Some(pool) = self.pools.as_ref().and_then(|pools| pools.pool_of(name)) {
            entry["config"] = json!({"pool": pool, "ssh": {"load-config": true}});
        }
        entry
    }

    /// Makes an attempt as this process, against the fleet.
    async fn run_volley(
        &self,
        process: &Rc<Process>,
        interrupt: &Interrupt,
        events: Events,
    ) -> Result<AttemptOutcome> {
        let targets =
            WEB_HOSTS.into_iter().chain([BALANCER]).map(|name| self.inventory_entry(name));
        let timeout = match self.severity {
            // This has run out by the time that a worker is found to be lost.
            Severity::Momentary => Some(Duration::from_secs(5)),
            _ => (!self.has_only_recoverable_faults).then_some(Duration::from_secs(30)),
        };
        let limits = Limits {
            wanted_concurrency: self.concurrency,
            open_files: 1024,
            timeout,
            reconnect_timeout: Duration::from_secs(60),
        };
        let fleet = Fleet {
            world: self.world.clone(),
            process: process.clone(),
            interrupt: interrupt.clone(),
            worker: None,
        };
        let context = RunContext { events, interrupt: interrupt.clone(), limits };
        let (executor, _port): (Rc<dyn Executor>, _) = match &self.pools {
            Some(pools) => {
                let (controller, port) = pools.controller(fleet, &context).await;
                (Rc::new(controller), Some(port))
            }
            None => (Rc::new(fleet), None),
        };
        let options = AttemptOptions {
            inventory: json!({
                "targets": Vec::from_iter(targets),
                "config": {"ssh": {"load-config": false}},
            }),
            executor: executor.clone(),
            journal: OpenFile { disk: self.disk.clone(), process: process.clone() },
            context,
            flags: &self.flags,
        };
        let outcome = self.workspace.attempt(options).await;
        executor.close().await;
        outcome
    }

    /// Returns what a resume would find in the journal.
    fn recorded(&self) -> ResumeState {
        OpenFile { disk: self.disk.clone(), process: Process::new(usize::MAX) }.read().1
    }

    fn is_over(&self, ending: &Option<Result<AttemptOutcome>>, has_faults: bool) -> bool {
        let Some(Ok(outcome)) = ending else { return false };
        let world = &mut *self.world.borrow_mut();
        if outcome.ending == Ending::Succeeded {
            world.check_success(self.moved(), self.task_version(), self.flags.accept_changes);
            world.milestones.insert("finished");
            return true;
        }
        let error = outcome.error.as_ref();
        if let Some(dropped) =
            error.filter(|it| it.kind == kind::TARGETS_DROPPED).and_then(Error::results)
        {
            world.check_dropped(dropped);
            world.milestones.insert("dropped");
            return !outcome.has_acted && !has_faults;
        }
        // Failures within a budget stand once the plan has gone on from them.
        let is_tolerated = outcome.error.is_none() && !outcome.has_acted && !has_faults;
        is_tolerated && world.scenario.has_budget
    }

    /// May undrain the hosts by hand, reboot one, or edit the project.
    fn disturb_between_attempts(&mut self) {
        let mut world = self.world.borrow_mut();
        world.catch_up();
        if world.one_in(3) && !world.drained.is_empty() && !world.has_work_in_transit() {
            world.log("the operator puts the drained hosts back into service");
            world.drained.clear();
        }
        if !self.has_only_recoverable_faults && world.one_in(4) {
            let host = any_host(&mut world.random);
            world.reboot(host);
            world.milestones.insert("rebooted");
        }
        let greets = world.one_in(8);
        let is_editing =
            !self.has_only_recoverable_faults && self.edit.is_none() && world.one_in(2);
        let actions = world.scenario.actions.len();
        let edit = match world.random.usize(..3) {
            0 => Edit::Argument(world.random.usize(..actions)),
            1 => Edit::TaskCode,
            _ => Edit::Address(any_host(&mut world.random)),
        };
        drop(world);
        self.has_greeting ^= greets;
        if is_editing {
            self.edit = Some((edit, false));
            self.toggle_edit();
        } else if greets {
            self.write_project();
        }
    }

    fn toggle_edit(&mut self) {
        let Some((edit, is_applied)) = &mut self.edit else { return };
        *is_applied = !*is_applied;
        let mut world = self.world.borrow_mut();
        world.log(format!("{edit:?} is in force: {is_applied}"));
        if let Edit::Argument(id) = edit {
            world.scenario.actions[*id].version = 1 + usize::from(*is_applied);
        }
        drop(world);
        self.write_project();
    }

    /// Returns the host whose address the edit has changed, if any.
    fn moved(&self) -> Option<&'static str> {
        if let Some((Edit::Address(host), true)) = self.edit { Some(host) } else { None }
    }

    fn task_version(&self) -> usize {
        1 + usize::from(matches!(self.edit, Some((Edit::TaskCode, true))))
    }

    fn write_project(&self) {
        let mut world = self.world.borrow_mut();
        let files = plan_writer::files(&world.scenario, self.has_greeting);
        self.workspace.write(&files, self.task_version());
        if world.attempt == 0 {
            world.trace.extend(files.into_iter().map(|(name, text)| format!("{name}: {text}")));
        }
    }

    /// Does what the error asks for, having looked at the hosts.
    async fn respond_to_error(&mut self, error: &Error, had_faults: bool) {
        let needs_change = error.details.get("field").is_some_and(|field| field == "changed");
        let is_in_doubt = error.to_json().to_string().contains("--assume-done");
        let is_refusal = error.kind == kind::NOT_RESUMABLE && !error.msg.contains("was run again");
        if self.has_only_recoverable_faults && !self.has_rolled_back_unknown_outcome() {
            // A link that is still down leaves an outcome uncollected, until the next resume.
            if is_refusal || (is_in_doubt && !had_faults) {
                self.world
                    .borrow_mut()
                    .record_violation(format!("a plain resume was not enough: {}", error.msg));
            }
        } else if needs_change || (is_in_doubt && !is_refusal) {
            sleep(MAX_ACTION_TIME).await;
            self.resolve_unknown_outcomes();
        } else if is_refusal && self.edit.is_none() {
            self.world
                .borrow_mut()
                .record_violation(format!("refused without cause: {}", error.msg));
        } else if is_refusal {
            self.world.borrow_mut().milestones.insert("refused an edit");
            self.refusals += 1;
            // Some hosts may have taken the edit up, and others not.
            self.flags.accept_changes = self.refusals > 2;
            self.toggle_edit();
        }
    }

    /// Returns whether an action with an unknown outcome has been rolled back. That happens if a
    /// plan catches a lost link and goes on, and the outcome is then never collected.
    fn has_rolled_back_unknown_outcome(&self) -> bool {
        let recorded = self.recorded();
        recorded.actions().any(|(key, action)| {
            let is_undone =
                action.is_from_earlier_turn || recorded.rollback_of(key) == PhaseProgress::Finished;
            is_undone && action.is_in_doubt && key.step.phase() == Some(Phase::Steps)
        })
    }

    /// Sets the flags that tell the truth about every action whose outcome Volley has lost.
    fn resolve_unknown_outcomes(&mut self) {
        let recorded = self.recorded();
        let mut world = self.world.borrow_mut();
        world.catch_up();
        world.milestones.insert("settled a doubt");
        self.flags.retry_unknown = true;
        let mut actions = Vec::from_iter(recorded.actions());
        actions.sort_by_key(|(key, _)| *key);
        for (key, action) in actions {
            let id: usize = action.label[1..].parse().unwrap();
            let role = world.scenario.actions[id].role;
            let runs = world.runs_not_undone(id, &key.target);
            let mut flags = self.flags.clone();
            if role == Role::Set && recorded.rollback_of(key) == PhaseProgress::NotBegun {
                if runs.iter().any(|(_, run)| run.changed) {
                    flags.assume_changed.push(key.full_name());
                } else {
                    flags.assume_unchanged.push(key.full_name());
                }
            } else if !role.is_repeatable()
                && world.latest_outcome(id, &key.target) == Some(Outcome::Succeeded)
            {
                flags.assume_done.push(key.full_name());
            }
            // Volley refuses these flags for an action whose outcome it knows.
            if ResumeOverrides::new(&flags, &recorded).is_ok() {
                self.flags = flags;
            }
        }
    }
}

impl World {
    fn has_work_in_transit(&self) -> bool {
        self.sent_actions.iter().any(|sent| sent.arrives.is_some())
            || self.orders.iter().any(Order::is_open)
    }

    /// Returns the outcome of the action as it was last sent, if it has run and belongs to the
    /// owner's latest turn.
    fn latest_outcome(&self, id: usize, owner: &str) -> Option<Outcome> {
        let actions = &self.scenario.actions;
        let phase = |id: usize| actions[id].rollout.map(|(_, phase)| phase);
        let mut own = self.sent_actions.iter().rev().filter(|sent| sent.owner == owner);
        let latest =
            own.find(|it| it.id == id || phase(it.id) != phase(id) && phase(id).is_some())?;
        latest.run.as_ref().filter(|_| latest.id == id).map(|run| run.outcome)
    }
}
