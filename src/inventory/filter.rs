//! Applies `--where`: asks once whether each selected target is to be acted on, and keeps to that.
//!
//! A target is judged when it is first selected, and so before the run acts on it. A plan's check
//! selects all the targets that can be told beforehand. The verdicts go to the journal among the
//! members of groups, so that a resume has the same targets whatever has become of their facts.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;

use super::index::{ALL, Index};
use super::pins::Members;
use crate::model::{
    ActionKind, Error, Event, Events, RESULT_SET, Result, Target, TargetResult, Value, Warning,
    first_and_others, kind,
};

// These start the keys under which a journal has verdicts. The first name in the list follows,
// since a run may record many lists. No word of a selection has a comma outside braces.
const CHOSEN_KEY: &str = "--where,chosen,";
const LEFT_OUT_KEY: &str = "--where,left-out,";
/// The most targets that a message names.
const MAX_NAMED: usize = 20;

/// Judges targets for `--where`, which takes Jinja and connections from the layers above.
pub trait TargetFilter: Send + Sync {
    /// Returns a verdict for each target, in the same order. It may gather their facts.
    fn judge(&self, targets: &[Arc<Target>]) -> Vec<Verdict>;

    /// Fails if the expression has a name that neither the judged targets nor the inventory have.
    fn check_names(&self, known: &KnownNames) -> Result<()>;
}

/// What the inventory can tell of names without running a plugin.
pub struct KnownNames<'a> {
    /// The groups, apart from `all`.
    pub groups: Vec<&'a str>,
    pub targets: Vec<&'a str>,
    /// The targets whose data is at hand.
    pub resolved: Vec<&'a Target>,
}

/// What `--where` says of one target.
pub enum Verdict {
    Chosen,
    LeftOut,
    /// The target is left out for want of this var or fact.
    Lacks(String),
    /// The target's facts are needed, and could not be gathered.
    Undecided(Error),
    /// The expression cannot be evaluated with the target's values.
    Invalid(Error),
}

/// A `TargetFilter`, with the verdicts that it has given in this run.
pub struct Filtering {
    filter: Arc<dyn TargetFilter>,
    events: Events,
    is_resume: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The verdicts by the targets' names, in the order in which they were given.
    verdicts: IndexMap<String, Verdict>,
    /// How many of the verdicts have been handed to the journal.
    recorded: usize,
    /// How many of the verdicts have had their warnings.
    reported: usize,
    /// The first target of each selection that has been left empty, until that is warned of.
    emptied: Vec<String>,
    /// The targets whose verdict is `Undecided`.
    undecided: Vec<Arc<Target>>,
    keeps_undecided: bool,
    /// Whether `check` has been called. Until then more targets are to come, so it is too early to
    /// say that none has some name.
    is_checked: bool,
    are_names_checked: bool,
}

impl Filtering {
    /// `pinned` are the members that the earlier attempts of a resumed run have recorded.
    pub fn new(filter: Arc<dyn TargetFilter>, pinned: &Members, events: Events) -> Self {
        let mut verdicts = IndexMap::new();
        for (key, names) in pinned {
            if key.starts_with(CHOSEN_KEY) {
                verdicts.extend(names.iter().map(|name| (name.clone(), Verdict::Chosen)));
            } else if key.starts_with(LEFT_OUT_KEY) {
                verdicts.extend(names.iter().map(|name| (name.clone(), Verdict::LeftOut)));
            }
        }
        let state = State {
            recorded: verdicts.len(),
            reported: verdicts.len(),
            are_names_checked: !verdicts.is_empty(),
            verdicts,
            ..State::default()
        };
        Self { filter, events, is_resume: !pinned.is_empty(), state: Mutex::new(state) }
    }

    /// Lets the targets whose facts cannot be gathered stay in selections.
    pub fn keep_undecided(&self) {
        self.state().keeps_undecided = true;
    }

    /// Returns the chosen targets of a selection, and judges those that are new. A target that
    /// cannot be judged is left for `check` to report, if that is yet to come.
    pub fn apply(&self, index: &Index, mut targets: Vec<Arc<Target>>) -> Result<Vec<Arc<Target>>> {
        let mut state = self.state();
        let is_new = |target: &&Arc<Target>| !state.verdicts.contains_key(&target.name);
        let new = Vec::from_iter(targets.iter().filter(is_new).cloned());
        for (target, verdict) in new.iter().zip(self.filter.judge(&new)) {
            if matches!(verdict, Verdict::Undecided(_)) {
                state.undecided.push(target.clone());
            }
            state.verdicts.insert(target.name.clone(), verdict);
        }
        if state.is_checked {
            state.require_decided(&targets)?;
        }
        let first = targets.first().map(|target| target.name.clone());
        targets.retain(|target| match state.verdicts.get(&target.name) {
            Some(Verdict::Chosen) => true,
            Some(Verdict::Undecided(_)) => state.keeps_undecided,
            _ => false,
        });
        state.emptied.extend(first.filter(|_| targets.is_empty()));
        if state.is_checked {
            self.report(&mut state, index)?;
        }
        Ok(targets)
    }

    /// Fails if any target so far could not be judged, or if the expression has a name that none of
    /// them has. From now on, `apply` does the same.
    pub fn check(&self, index: &Index) -> Result<()> {
        let mut state = self.state();
        state.is_checked = true;
        self.check_names(&mut state, index)?;
        state.verdicts.values().try_for_each(Verdict::require_valid)?;
        state.require_decided(&state.undecided)?;
        self.report(&mut state, index)
    }

    /// Returns whether the target has been judged, and is not to be acted on.
    pub fn has_left_out(&self, name: &str) -> bool {
        matches!(self.state().verdicts.get(name), Some(Verdict::LeftOut | Verdict::Lacks(_)))
    }

    pub fn why_undecided(&self, name: &str) -> Option<Error> {
        self.state().why_undecided(name).cloned()
    }

    /// Returns the verdicts that have been given since the last call, for the journal. A target
    /// that is undecided is not among them, so a resume judges it again.
    pub fn take_members(&self) -> Members {
        let mut state = self.state();
        let mut chosen = Vec::new();
        let mut left_out = Vec::new();
        for (name, verdict) in &state.verdicts[state.recorded..] {
            match verdict {
                Verdict::Chosen => chosen.push(name.clone()),
                Verdict::LeftOut | Verdict::Lacks(_) => left_out.push(name.clone()),
                Verdict::Undecided(_) | Verdict::Invalid(_) => {}
            }
        }
        state.recorded = state.verdicts.len();
        let entry =
            |(key, names): (&str, Vec<String>)| Some((format!("{key}{}", names.first()?), names));
        [(CHOSEN_KEY, chosen), (LEFT_OUT_KEY, left_out)].into_iter().filter_map(entry).collect()
    }

    /// Checks the expression's names, until they have once passed with some target to go by.
    fn check_names(&self, state: &mut State, index: &Index) -> Result<()> {
        if state.are_names_checked {
            return Ok(());
        }
        let groups = index.groups.iter().enumerate().filter(|(id, _)| *id != ALL);
        let resolved = index.hosts.iter().filter_map(|host| host.resolved.as_deref());
        self.filter.check_names(&KnownNames {
            groups: groups.map(|(_, group)| group.name.as_str()).collect(),
            targets: index.hosts.iter().map(|host| host.name.as_str()).collect(),
            resolved: resolved.filter(|_| !state.verdicts.is_empty()).collect(),
        })?;
        state.are_names_checked = !state.verdicts.is_empty();
        Ok(())
    }

    /// Tells of empty selections, and of the targets that were left out where that may surprise.
    fn report(&self, state: &mut State, index: &Index) -> Result<()> {
        self.check_names(state, index)?;
        let mut lacking = IndexMap::<&str, Vec<&str>>::new();
        let mut left_out = Vec::new();
        for (name, verdict) in &state.verdicts[state.reported..] {
            match verdict {
                Verdict::Lacks(path) => lacking.entry(path).or_default().push(name),
                Verdict::LeftOut => left_out.push(name.as_str()),
                _ => {}
            }
        }
        // An earlier attempt may have reported these as failed, and this one will not try them.
        if self.is_resume && !left_out.is_empty() {
            let text = format!("Newly judged, and left out by --where: {}", list(&left_out));
            self.events.emit(Event::Notice(text));
        }
        for (path, names) in lacking {
            let msg = format!(
                "--where leaves out the targets that have no {path}: {}; `{path} | default(...)` \
                 gives them a value",
                list(&names)
            );
            self.events.warn(Warning::new("missing_value", msg));
        }
        state.reported = state.verdicts.len();
        for name in state.emptied.drain(..) {
            let msg = format!(
                "--where leaves none of the selection that starts with {name}, so nothing is done \
                 there"
            );
            self.events.warn(Warning::new("no_targets", msg));
        }
        Ok(())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Verdict {
    fn require_valid(&self) -> Result<()> {
        if let Self::Invalid(error) = self { Err(error.clone()) } else { Ok(()) }
    }
}

impl State {
    fn why_undecided(&self, name: &str) -> Option<&Error> {
        if let Verdict::Undecided(error) = self.verdicts.get(name)? { Some(error) } else { None }
    }

    /// Fails if any of the targets could not be judged, unless undecided ones are kept.
    fn require_decided(&self, targets: &[Arc<Target>]) -> Result<()> {
        let mut verdicts = targets.iter().filter_map(|target| self.verdicts.get(&target.name));
        verdicts.try_for_each(Verdict::require_valid)?;
        let failed = targets.iter().filter_map(|it| Some((it, self.why_undecided(&it.name)?)));
        let failed = Vec::from_iter(failed.filter(|_| !self.keeps_undecided));
        let Some((first, _)) = failed.first() else { return Ok(()) };

        let line = |(target, error): &(&Arc<Target>, &Error)| {
            format!("\n  {}: {}", target.name, error.msg)
        };
        let msg = format!(
            "--where has failed on {}{}",
            first_and_others(&first.name, failed.len()),
            String::from_iter(failed.iter().take(MAX_NAMED).map(line))
        );
        let names = Vec::from_iter(failed.iter().map(|(target, _)| target.name.as_str()));
        let names = if names.len() > MAX_NAMED { "NAMES".into() } else { names.join(",") };
        let results = failed.iter().map(|(target, error)| {
            Arc::new(TargetResult::not_carried_out(target, ActionKind::Task, error))
        });
        Err(Error::new(kind::UNDECIDED, msg)
            .rich_detail(RESULT_SET, Value::ResultSet(results.collect()))
            .hint(format!("fix what is reported, or go on without them: --exclude {names}")))
    }
}

/// Lists the first names, and counts the rest.
fn list(names: &[&str]) -> String {
    match names.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, ..])) => format!("{}, and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
