//! Chooses one release of each module, so that every demand is met.
//!
//! The search tries the preferred release first. At a dead end it goes back to the latest choice
//! that had a part in the conflict, and skips those that had none.

mod conflict;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use semver::Version;

use super::forge::Release;
use super::requirement::{ForgeName, Requirement};
use crate::model::{Error, Result, Span, kind};
use crate::project::config::PROJECT_FILE;
use conflict::Conflict;

const MAX_MODULES: usize = 1000;
const MAX_STEPS: usize = 100_000;
/// The search yields after this many steps, so that an interrupt is noticed.
const STEPS_PER_YIELD: usize = 1000;

/// A requirement on a module, together with who has it.
#[derive(Clone)]
pub struct Demand {
    pub requirement: Requirement,
    /// The module that has the requirement, or `None` if the project itself does.
    pub by: Option<Dependent>,
    /// The entry of the project's list that an error should point at.
    pub place: Option<Span>,
}

/// A module that depends on another.
#[derive(Clone)]
pub struct Dependent {
    pub folder: String,
    /// How messages name the module and its version.
    pub label: String,
}

/// The input of the solver: what is required, and what is already decided or preferred.
#[derive(Default)]
pub struct Problem {
    /// The demands to meet, with the project's own first.
    pub demands: Vec<Demand>,
    /// The modules that are settled already, by folder. One without a version meets any demand.
    pub given: HashMap<String, Option<Version>>,
    /// The versions to keep where that is possible.
    pub pinned: Vec<(ForgeName, Version)>,
}

/// The release that the solver has chosen for one module.
pub struct Choice {
    pub name: ForgeName,
    pub release: Rc<Release>,
    /// The modules that depend on this one, and the project's file if that lists it.
    pub wanted_by: Vec<String>,
}

/// A point at which the search cannot go on, and what it must undo to get past it.
struct DeadEnd {
    conflict: Conflict,
    /// The modules whose chosen releases led to the conflict.
    culprits: BTreeSet<String>,
}

impl Problem {
    /// Chooses the releases, or fails with the clearest conflict. `releases` lists those of one
    /// module.
    pub async fn solve(
        &self,
        releases: impl AsyncFn(&ForgeName) -> Result<Vec<Rc<Release>>>,
    ) -> Result<Vec<Choice>> {
        let demands = self.demands.clone();
        let chosen = Vec::new();
        let mut search = Search { problem: self, releases, demands, chosen, steps: 0 };
        if let Some(end) = search.find_conflict(0).await? {
            return Err(end.conflict.into_error());
        }
        if let Some(end) = search.choose_remaining().await? {
            return Err(end.conflict.into_error());
        }
        let choice = |(name, release): &(ForgeName, Rc<Release>)| {
            let dependents = search
                .demands_on(&name.short)
                .into_iter()
                .map(|demand| demand.by.map(|by| by.folder));
            let dependents =
                BTreeSet::from_iter(dependents.map(|by| by.unwrap_or(PROJECT_FILE.into())));
            Choice {
                name: name.clone(),
                release: release.clone(),
                wanted_by: Vec::from_iter(dependents),
            }
        };
        Ok(search.chosen.iter().map(choice).collect())
    }

    /// Returns the version of a module that should be kept, if there is one.
    pub fn pin(&self, name: &ForgeName) -> Option<&Version> {
        self.pinned.iter().find(|(pinned, _)| pinned == name).map(|(_, version)| version)
    }
}

/// Chooses the preferred release that meets one requirement, ignoring all other modules.
pub fn choose_alone(
    requirement: &Requirement,
    releases: Vec<Rc<Release>>,
    pin: Option<&Version>,
) -> Result<Rc<Release>> {
    let candidates = preferred_first(releases.clone(), pin);
    candidates.iter().find(|it| requirement.allows(&it.version)).cloned().ok_or_else(|| {
        let demands = vec![Demand { requirement: requirement.clone(), by: None, place: None }];
        Conflict::no_release(demands, &releases, pin).into_error()
    })
}

/// Returns whether a release may be chosen. One that has been deleted may be only if it is pinned.
fn is_available(release: &Release, pin: Option<&Version>) -> bool {
    !release.is_deleted || Some(&release.version) == pin
}

/// Sorts the available releases by preference: the pinned one, then the newest, with pre-releases
/// last.
fn preferred_first(mut releases: Vec<Rc<Release>>, pin: Option<&Version>) -> Vec<Rc<Release>> {
    releases.retain(|it| is_available(it, pin));
    releases.sort_by_cached_key(|it| {
        Reverse((Some(&it.version) == pin, it.version.pre.is_empty(), it.version.clone()))
    });
    releases
}

/// Returns whether a release of this name meets all the demands on its folder. A module that the
/// project lists stands in for another owner's module, as a fork does.
fn meets(demands: &[Demand], name: &ForgeName, version: &Version) -> bool {
    let is_listed = demands.iter().any(|it| it.by.is_none());
    demands
        .iter()
        .all(|it| it.requirement.allows(version) && (is_listed || it.requirement.name == *name))
}

/// The state of a backtracking search for versions.
struct Search<'a, F> {
    problem: &'a Problem,
    releases: F,
    /// The problem's demands, followed by those of each choice so far.
    demands: Vec<Demand>,
    chosen: Vec<(ForgeName, Rc<Release>)>,
    steps: usize,
}

impl<F: AsyncFn(&ForgeName) -> Result<Vec<Rc<Release>>>> Search<'_, F> {
    fn demands_on(&self, short: &str) -> Vec<Demand> {
        self.demands.iter().filter(|it| it.requirement.name.short == short).cloned().collect()
    }

    fn choice(&self, short: &str) -> Option<&(ForgeName, Rc<Release>)> {
        self.chosen.iter().find(|(name, _)| name.short == short)
    }

    /// Returns the next module that needs a choice. Pinned modules go first, so that a new module
    /// has to fit them, and not the other way round.
    fn next_undecided(&self) -> Option<&str> {
        let names = self.demands.iter().map(|it| &it.requirement.name);
        let mut open = names.filter(|name| {
            !self.problem.given.contains_key(&name.short) && self.choice(&name.short).is_none()
        });
        let pinned = open.clone().find(|name| self.problem.pin(name).is_some());
        pinned.or_else(|| open.next()).map(|name| name.short.as_str())
    }

    /// Makes all the remaining choices and returns `None`, or makes none and returns the dead end.
    async fn choose_remaining(&mut self) -> Result<Option<DeadEnd>> {
        let demands = self.next_undecided().map(|short| self.demands_on(short)).unwrap_or_default();
        let Some(name) = demands.first().map(|it| it.requirement.name.clone()) else {
            return Ok(None);
        };
        let releases = (self.releases)(&name).await?;
        let pin = self.problem.pin(&name);
        let candidates = preferred_first(releases.clone(), pin);
        let mut culprits =
            BTreeSet::from_iter(demands.iter().filter_map(|it| Some(it.by.clone()?.folder)));
        let mut conflicts: Vec<Conflict> = Vec::new();
        for release in candidates.iter().filter(|it| meets(&demands, &name, &it.version)) {
            let Some(end) = self.attempt(&name, release).await? else { return Ok(None) };
            if !end.culprits.contains(&name.short) {
                return Ok(Some(end));
            }
            culprits.extend(end.culprits);
            conflicts.push(end.conflict);
        }
        culprits.remove(&name.short);
        let clearest = conflicts.into_iter().min_by_key(|it| !it.is_self_contained());
        let conflict = clearest.unwrap_or_else(|| Conflict::no_release(demands, &releases, pin));
        Ok(Some(DeadEnd { conflict, culprits }))
    }

    /// Chooses `release` and goes on from there. At a dead end, undoes the choice and returns the
    /// dead end.
    async fn attempt(
        &mut self,
        name: &ForgeName,
        release: &Rc<Release>,
    ) -> Result<Option<DeadEnd>> {
        self.steps += 1;
        if self.steps > MAX_STEPS || self.chosen.len() >= MAX_MODULES {
            let msg = format!("gave up on finding versions that fit together, at {name}");
            let hint = "narrow the search with a `version_requirement` on the project's modules";
            return Err(Error::new(kind::MODULE_CONFLICT, msg).hint(hint));
        }
        if self.steps.is_multiple_of(STEPS_PER_YIELD) {
            tokio::task::yield_now().await;
        }
        let label = format!("{name} {}", release.version);
        let requirements = match &release.requirements {
            Ok(requirements) => requirements,
            Err(reason) => {
                let conflict = Conflict::Malformed(format!("{label} {reason}"));
                return Ok(Some(DeadEnd { conflict, culprits: [name.short.clone()].into() }));
            }
        };
        let before = self.demands.len();
        let by = Some(Dependent { folder: name.short.clone(), label });
        let demand = |requirement: &Requirement| Demand {
            requirement: requirement.clone(),
            by: by.clone(),
            place: None,
        };
        self.demands.extend(requirements.iter().map(demand));
        self.chosen.push((name.clone(), release.clone()));
        let end = match self.find_conflict(before).await? {
            None => Box::pin(self.choose_remaining()).await?,
            end => end,
        };
        if end.is_some() {
            self.chosen.pop();
            self.demands.truncate(before);
        }
        Ok(end)
    }

    /// Returns a dead end for the first demand, from the index `from` on, that a settled or chosen
    /// module does not meet.
    async fn find_conflict(&self, from: usize) -> Result<Option<DeadEnd>> {
        for demand in &self.demands[from..] {
            let short = &demand.requirement.name.short;
            let mut culprits = BTreeSet::from_iter(demand.by.clone().map(|by| by.folder));
            if let Some(Some(version)) = self.problem.given.get(short)
                && !demand.requirement.allows(version)
            {
                let conflict = Conflict::WithGitModule(Box::new(demand.clone()), version.clone());
                return Ok(Some(DeadEnd { conflict, culprits }));
            }
            if let Some((name, release)) = self.choice(short)
                && let demands = self.demands_on(short)
                && !meets(&demands, name, &release.version)
            {
                culprits.insert(short.clone());
                let releases = (self.releases)(name).await?;
                let conflict = Conflict::no_release(demands, &releases, self.problem.pin(name));
                return Ok(Some(DeadEnd { conflict, culprits }));
            }
        }
        Ok(None)
    }
}
