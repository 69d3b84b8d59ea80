//! Identifies a step by its position in the run, so that a resumed run can find it in the journal.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A path such as `2/steps/1`, which names the same step in every attempt at a run. Only the steps
/// that can act are counted. Paths sort in the order of the plan, each just before those inside it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct StepPath(String);

/// One of a rollout's three lists of steps, in the order in which a target meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Steps,
    Rollback,
    Always,
}

impl Phase {
    /// Returns the list's key in a plan, which is also its segment in a `StepPath`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Steps => "steps",
            Self::Rollback => "rollback",
            Self::Always => "always",
        }
    }

    /// Returns the text that is shown before the label of a step in this list.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Steps => "",
            Self::Rollback => "rollback: ",
            Self::Always => "always: ",
        }
    }

    fn parse(name: &str) -> Option<Self> {
        [Self::Steps, Self::Rollback, Self::Always].into_iter().find(|phase| phase.name() == name)
    }
}

impl StepPath {
    /// Returns the path of the outermost plan, which holds every step.
    pub fn root() -> Self {
        Self::default()
    }

    /// Returns this path with one more segment.
    pub fn child(&self, part: impl fmt::Display) -> Self {
        Self(if self.0.is_empty() { part.to_string() } else { format!("{}/{part}", self.0) })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns whether this path is `outer`, or lies inside it.
    pub fn is_within(&self, outer: &Self) -> bool {
        let rest = self.0.strip_prefix(&outer.0);
        outer.0.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Returns this path, and then each one that holds it, except the root.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> {
        let paths = std::iter::successors(Some(self.as_str()), |it| Some(it.rsplit_once('/')?.0));
        paths.map(|path| Self(path.to_owned()))
    }

    /// Returns the longest path that holds both this one and `other`.
    pub fn common_ancestor(&self, other: &Self) -> Self {
        self.ancestors().find(|ancestor| other.is_within(ancestor)).unwrap_or_default()
    }

    /// Returns the path of the rollout that this step is in, and the phase that the step belongs
    /// to.
    pub fn rollout(&self) -> Option<(Self, Phase)> {
        self.0.match_indices('/').find_map(|(at, _)| {
            let phase = Phase::parse(self.0[at + 1..].split('/').next()?)?;
            Some((Self(self.0[..at].to_owned()), phase))
        })
    }

    /// Returns the phase that this step belongs to, if it is in a rollout.
    pub fn phase(&self) -> Option<Phase> {
        self.0.split('/').find_map(Phase::parse)
    }
}

impl Ord for StepPath {
    fn cmp(&self, other: &Self) -> Ordering {
        fn rank(part: &str) -> (usize, &str) {
            let phase = || Phase::parse(part).map_or(0, |phase| phase as usize);
            (part.parse().unwrap_or_else(|_| phase()), part)
        }
        self.0.split('/').map(rank).cmp(other.0.split('/').map(rank))
    }
}

impl PartialOrd for StepPath {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for StepPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> StepPath {
        text.split('/').fold(StepPath::root(), |path, part| path.child(part))
    }

    #[test]
    fn paths_sort_as_the_plan_runs() {
        let sorted = ["2", "2/steps/9", "2/steps/10", "2/rollback/1", "2/always/1", "10"].map(path);
        assert!(sorted.is_sorted());
    }

    #[test]
    fn a_path_knows_what_holds_it() {
        assert!(path("2/steps/1").is_within(&path("2")) && !path("21").is_within(&path("2")));
        assert_eq!(path("3/1/rollback/2/1").rollout(), Some((path("3/1"), Phase::Rollback)));
        assert_eq!(path("3/code/1").rollout(), None);
    }
}
