//! Rolls back the generated plans, with failures and kills both in the run and in its rollbacks.
//!
//! `VOLLEY_SEED=N cargo test no_rollback_breaks -- --nocapture` replays one seed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fastrand::Rng;
use serde_json::json;

use super::scenario::{Role, Scenario, WEB_HOSTS};
use super::undo_bench::{Flags, UndoBench};
use super::workspace::Workspace;
use super::{DEFAULT_SEED_COUNT, STACK_SIZE, number_from_env, plan_writer};
use crate::exec::Action;
use crate::journal::Ending;
use crate::model::{Error, Json, Phase, kind};

/// After the faults have ceased, all must be undone within this many attempts.
const FAULT_FREE_ATTEMPTS: usize = 3;

/// The true state of the hosts, and the rules that every action is checked against.
struct Truth {
    scenario: Scenario,
    random: Rng,
    /// One in this many actions fails. With 0, none does.
    failures: usize,
    is_run_over: bool,
    is_dry_run: bool,
    /// The id and the owner of each `Role::Set` or `Role::Guarded` whose change is in effect.
    applied: BTreeSet<(usize, String)>,
    /// For each rollout and owner with steps that are not undone, whether any may have been a change.
    turns: BTreeMap<(usize, String), bool>,
    /// The hosts that are out of service, each with the rollout that took it out.
    drained: BTreeMap<String, usize>,
    trace: Vec<String>,
    violations: Vec<String>,
    milestones: BTreeSet<&'static str>,
}

impl Truth {
    /// Returns the id of the action that has this role in a rollout, if any has.
    fn find(&self, rollout: usize, role: Role) -> Option<usize> {
        let mut actions = self.scenario.actions.iter();
        actions.position(|it| it.role == role && it.rollout.is_some_and(|(own, _)| own == rollout))
    }

    fn require(&mut self, holds: bool, rule: &str) {
        if !holds {
            self.violations.push(rule.into());
            self.trace.push(format!("BROKEN: {rule}"));
        }
    }

    fn answer(&mut self, host: &str, action: &Action) -> Json {
        let text = match action {
            Action::Task { arguments, .. } => {
                format!("set {}", arguments["text"].to_json().as_str().unwrap())
            }
            command => command.object().to_owned(),
        };
        let words = Vec::from_iter(text.split(' '));
        let id: usize = words[1].parse().unwrap();
        let owner = words.get(3).unwrap_or(&host).to_string();
        if words[0] == "look" {
            return json!({"exit_code": i32::from(!self.applied.contains(&(id, owner)))});
        }
        let role = self.scenario.actions[id].role;
        let fails = self.failures > 0 && self.random.usize(..self.failures) == 0;
        self.trace.push(format!("s{id} {role:?} for {owner}, fails: {fails}"));
        if self.is_run_over {
            self.check_undoing(id, &owner);
        }
        let changed = self.apply(id, &owner, fails);
        let exits_with_0 = fails == (role == Role::Judged);
        let mut value = json!({"exit_code": i32::from(!exits_with_0)});
        if !exits_with_0 {
            value["_error"] = Error::new(kind::COMMAND, "it went wrong").to_json();
        }
        if role == Role::Set {
            value["changed"] = changed.into();
        }
        value
    }

    /// Applies an action's effect. Returns whether it may have changed its owner.
    fn apply(&mut self, id: usize, owner: &str, fails: bool) -> bool {
        let action = &self.scenario.actions[id];
        let changed = match action.role {
            Role::Set => !fails && self.applied.insert((id, owner.into())),
            Role::Guarded if !fails => self.applied.insert((id, owner.into())),
            role => !role.is_delegated(),
        };
        let Some((rollout, phase)) = action.rollout else { return changed };
        let turn = (rollout, owner.to_owned());
        match action.role {
            // The run may begin a rollback where nothing has changed, and that is to be finished.
            Role::Undo if fails => _ = self.turns.insert(turn, true),
            Role::Undo => {
                self.turns.remove(&turn);
                let actions = &self.scenario.actions;
                self.applied.retain(|(set, of)| {
                    of != owner || actions[*set].rollout != Some((rollout, Phase::Steps))
                });
            }
            _ if phase == Phase::Steps && !self.is_run_over => {
                *self.turns.entry(turn).or_default() |= changed
            }
            _ => {}
        }
        match action.role {
            Role::Drain if !fails => _ = self.drained.insert(owner.into(), rollout),
            Role::Undrain if !fails => _ = self.drained.remove(owner),
            _ => {}
        }
        changed
    }

    /// Checks an action that a rollback has sent.
    fn check_undoing(&mut self, id: usize, owner: &str) {
        let action = &self.scenario.actions[id];
        let role = action.role;
        let Some((rollout, phase)) = action.rollout else {
            return self.require(false, "a step outside any rollout was sent again");
        };
        self.require(!self.is_dry_run, "a dry run has sent a command");
        self.require(phase != Phase::Steps || role == Role::Drain, "one of `steps` was sent again");
        let turn = self.turns.get(&(rollout, owner.into())).copied();
        self.require(
            role != Role::Undrain || turn != Some(true),
            "it was admitted with its change",
        );
        if role != Role::Undo {
            return;
        }
        self.milestones.insert("undone");
        let has_drain = self.find(rollout, Role::Drain).is_some();
        // Without `always`, only the `rollback` steps can admit a host whose turn was cut short.
        let is_only_way_back = has_drain
            && self.scenario.actions.iter().all(|it| it.rollout != Some((rollout, Phase::Always)));
        self.require(turn.is_some(), "it was undone twice, or had never been touched");
        self.require(turn != Some(false) || is_only_way_back, "it was undone although unchanged");
        self.require(
            !has_drain || self.drained.contains_key(owner),
            "it was undone while in service",
        );
        let has_later = self.changes_left().any(|(later, of)| *later > rollout && of == owner);
        self.require(!has_later, "it was undone before a later rollout");
    }

    /// Returns the rollout and the owner of each change that can be undone, and has not been.
    fn changes_left(&self) -> impl Iterator<Item = &(usize, String)> {
        let changed =
            self.turns.iter().filter(|(_, is_changed)| **is_changed).map(|(turn, _)| turn);
        changed.filter(|(rollout, _)| self.find(*rollout, Role::Undo).is_some())
    }

    fn check_end(&mut self) {
        let is_all_undone = self.changes_left().next().is_none();
        self.require(is_all_undone, "a change was left");
        let is_any_drained = self.drained.values().any(|it| self.find(*it, Role::Undo).is_some());
        self.require(!is_any_drained, "a host was left drained");
    }

    /// Returns the plans, with `before_rollback` in each rollout that has a `rollback`.
    fn plans_with_named_drains(&self) -> Vec<(String, String)> {
        let mut files = plan_writer::files(&self.scenario, false);
        let undos =
            self.scenario.actions.iter().enumerate().filter(|(_, it)| it.role == Role::Undo);
        for (id, undo) in undos {
            let drain = self.find(undo.rollout.unwrap().0, Role::Drain);
            let key = format!(
                "before_rollback: {}",
                json!(Vec::from_iter(drain.map(|id| format!("s{id}"))))
            );
            for (_, text) in &mut files {
                let Some(step) = text.find(&format!("\"run {id} 1\"")) else { continue };
                let start = text[..step].rfind(" rollback: ").unwrap() + 1;
                let indent = text[text[..start].rfind('\n').unwrap()..start].to_owned();
                text.insert_str(start, &(key.clone() + &indent));
            }
        }
        files
    }
}

/// Runs the plan of a seed for a few attempts, and then rolls it back until nothing is left.
async fn simulate(seed: u64, workspace: &Workspace) -> Rc<RefCell<Truth>> {
    let mut random = Rng::with_seed(seed);
    let has_undo = |it: &Scenario| it.actions.iter().any(|action| action.role == Role::Undo);
    let scenario =
        std::iter::repeat_with(|| Scenario::generate(&mut random)).find(has_undo).unwrap();
    let files = plan_writer::files(&scenario, false);
    workspace.write(&files, 1);
    let size = scenario.actions.iter().map(|action| action.owners.len()).sum::<usize>();
    let sets = scenario
        .actions
        .iter()
        .enumerate()
        .filter(|(_, it)| matches!(it.role, Role::Set | Role::Guarded));
    let each = sets.flat_map(|(id, it)| it.owners.iter().map(move |owner| (id, owner.to_string())));
    let truth = Rc::new(RefCell::new(Truth {
        applied: each.filter(|_| random.bool()).collect(),
        random: random.fork(),
        failures: [0, 6, 20][random.usize(..3)],
        scenario,
        is_run_over: false,
        is_dry_run: false,
        turns: BTreeMap::new(),
        drained: BTreeMap::new(),
        trace: files.iter().map(|(name, text)| format!("{name}: {text}")).collect(),
        violations: Vec::new(),
        milestones: BTreeSet::new(),
    }));
    let hosts = truth.clone();
    let bench = UndoBench::new(workspace, move |host, action| {
        Some(hosts.borrow_mut().answer(host, action))
    });

    for _ in 0..random.usize(1..=3) {
        let kill = random.bool().then(|| random.usize(4..10 + 6 * size));
        truth.borrow_mut().trace.push(format!("== run, kill {kill:?}"));
        if bench.run(kill).await.is_none() && random.bool() {
            bench.disks.borrow()[0].lose_power(&mut random);
        }
    }
    truth.borrow_mut().is_run_over = true;
    roll_back_all(&bench, workspace, &truth, &mut random).await;
    truth
}

async fn roll_back_all(
    bench: &UndoBench<'_>,
    workspace: &Workspace,
    truth: &RefCell<Truth>,
    random: &mut Rng,
) {
    let faulty_attempts = random.usize(..5);
    for attempt in 0..faulty_attempts + FAULT_FREE_ATTEMPTS {
        let has_faults = attempt < faulty_attempts;
        let is_dry_run = has_faults && random.usize(..6) == 0;
        let is_limited = has_faults && random.usize(..4) == 0;
        let flags = Flags {
            kill: (has_faults && random.bool()).then(|| random.usize(2..60)),
            is_resume: !is_dry_run && bench.disks.borrow().len() > 1 && random.bool(),
            is_dry_run,
            limit: is_limited
                .then(|| WEB_HOSTS.into_iter().filter(|_| random.bool()).map(Into::into).collect()),
            batch: random.bool().then(|| random.usize(1..=4)),
            max_failures: random.bool().then(|| random.usize(..3)),
            ..Flags::default()
        };
        {
            let truth = &mut *truth.borrow_mut();
            truth.is_dry_run = is_dry_run;
            truth.failures = if has_faults { [0, 5][random.usize(..2)] } else { 0 };
            let Flags { kill, is_resume, limit, .. } = &flags;
            truth.trace.push(format!(
                "== rollback, kill {kill:?}, resume {is_resume}, dry {is_dry_run}, limit {limit:?}"
            ));
            truth.milestones.extend(is_resume.then_some("resumed"));
            if random.usize(..3) == 0
                && truth.drained.keys().all(|host| truth.changes_left().any(|(_, of)| of == host))
            {
                truth.trace.push("the operator puts the drained hosts back into service".into());
                truth.drained.clear();
            }
        }
        let ending = bench.roll_back(flags).await;
        let truth = &mut *truth.borrow_mut();
        match ending {
            None if random.bool() => _ = bench.disks.borrow().last().unwrap().lose_power(random),
            None => _ = truth.milestones.insert("killed"),
            Some(Ok(outcome))
                if outcome.ending == Ending::Succeeded && !is_limited && !is_dry_run =>
            {
                return truth.check_end();
            }
            Some(Ok(outcome)) => {
                truth.trace.push(format!("{:?}", outcome.error.map(|it| it.msg.clone())))
            }
            Some(Err(refusal)) => {
                truth.trace.push(format!("refused: {}", refusal.msg));
                if refusal.to_json().to_string().contains("before_rollback") {
                    truth.milestones.insert("asked for the drain");
                    workspace.write(&truth.plans_with_named_drains(), 1);
                } else if !refusal.msg.contains("has nothing") && !refusal.msg.contains("already") {
                    return truth.require(false, "it was refused without cause");
                } else if !is_limited {
                    return truth.check_end();
                }
            }
        }
    }
    truth.borrow_mut().require(false, "the rollback never came to an end");
}

#[test]
#[expect(clippy::print_stdout, reason = "a replayed seed is there to be read")]
fn no_rollback_breaks_a_rule() {
    let replayed = number_from_env("VOLLEY_SEED");
    // A seed here has a run and its rollbacks, so there are fewer of them.
    let count = number_from_env("VOLLEY_SEEDS").unwrap_or(DEFAULT_SEED_COUNT) / 6;
    let run_seeds = move || {
        let workspace = Workspace::new();
        let mut milestones = BTreeSet::new();
        for seed in replayed.map_or(0..count, |seed| seed..seed + 1) {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            let runtime = runtime.enable_time().start_paused(true).build().unwrap();
            let truth = runtime.block_on(simulate(seed, &workspace));
            let truth = truth.borrow();
            let trace = truth.trace.join("\n");
            assert!(truth.violations.is_empty(), "{trace}\n\nVOLLEY_SEED={seed} replays this");
            replayed.inspect(|_| println!("{trace}"));
            milestones.extend(truth.milestones.iter().copied());
        }
        milestones
    };
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(run_seeds).unwrap();
    let milestones = thread.join().unwrap();
    // Seeds that never got anywhere would break no rule either.
    let expected = ["asked for the drain", "killed", "resumed", "undone"];
    assert!(replayed.is_some() || milestones == expected.into(), "{milestones:?}");
}
