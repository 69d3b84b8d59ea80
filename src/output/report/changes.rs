//! The section "What changed": each change that stands, with the targets that had it.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::json;

use super::action::{ActionReport, Effect};
use super::target::{Outcome, TargetReport};
use super::{alike, text};
use crate::model::{Json, StepPath};
use crate::output::recorded_run::PackageChange;

/// The most rows in the list of changes, and in each list of steps that report none.
const MAX_CHANGES: usize = 200;
const MAX_SILENT_STEPS: usize = 30;
/// The most rows in the table of packages.
const MAX_PACKAGES: usize = 1000;

/// Something that is said of one step on one or more targets.
struct Row<'a> {
    description: Json,
    /// The step in which it first occurs.
    step: &'a StepPath,
    targets: Vec<&'a TargetReport<'a>>,
    /// How often it occurs, which in a loop is more than once for each target.
    times: usize,
    /// Whether more targets had something else in the same step.
    differs: bool,
}

/// Returns the section's values for the template.
pub fn section(targets: &[TargetReport]) -> Json {
    let changes = rows(targets, |action| {
        let describe = |change: &String| {
            let (sentence, details) = change.split_once('\n').unwrap_or((change, ""));
            json!({"label": action.label, "sentence": sentence, "details": details})
        };
        action.changes.iter().map(describe).collect()
    });
    let labels = |is_wanted: fn(&ActionReport) -> bool| {
        let label = |action: &ActionReport| json!({"label": action.label});
        let rows = rows(targets, |it| Vec::from_iter(is_wanted(it).then(|| label(it))));
        list(rows, MAX_SILENT_STEPS)
    };
    let has_rolled_back_change = |target: &&TargetReport| {
        let rolled_back = target.actions.iter().filter(|it| target.rollback_over(it).is_some());
        rolled_back.chain(&target.undone_actions).any(|it| it.effect != Effect::Unchanged)
    };
    let rolled_back = targets.iter().filter(has_rolled_back_change).count();
    json!({
        "made": list(changes, MAX_CHANGES),
        "unreported": labels(|action| action.effect == Effect::Unreported),
        "unknown": labels(|action| action.effect == Effect::Unknown),
        "rolled_back": (rolled_back > 0).then(|| text::count(rolled_back, "target")),
        "packages": packages(targets),
    })
}

/// Groups what `describe` says of each action that stands. The rows are in the order of the plan,
/// and within a step the commonest is first.
fn rows<'a>(
    targets: &'a [TargetReport<'a>],
    describe: impl Fn(&ActionReport) -> Vec<Json>,
) -> Vec<Row<'a>> {
    let mut sources = Vec::new();
    let actions = targets.iter().flat_map(|it| it.standing_actions().map(move |each| (it, each)));
    let described = actions.flat_map(|(target, action)| {
        let descriptions = describe(action);
        sources.extend(descriptions.iter().map(|_| (target, action.step)));
        descriptions.into_iter().map(move |description| (target.name, description))
    });
    let groups = alike::group(described);

    let row = |(description, positions): (Json, Vec<usize>)| {
        let mut targets = Vec::from_iter(positions.iter().map(|position| sources[*position].0));
        targets.dedup_by_key(|target| target.name);
        let step = sources[positions[0]].1;
        Row { description, step, targets, times: positions.len(), differs: false }
    };
    let mut rows = Vec::from_iter(groups.into_iter().map(row));
    rows.sort_by_key(|row| (row.step, Reverse(row.targets.len())));
    for of_step in rows.chunk_by_mut(|one, next| one.step == next.step) {
        let most = of_step[0].targets.len();
        of_step.iter_mut().for_each(|row| row.differs = row.targets.len() < most);
    }
    rows
}

/// Returns the rows that have the most targets, and how many others there are.
fn list(rows: Vec<Row>, max: usize) -> Json {
    let (rows, left_out) = text::keep_most(rows, max, |row| row.targets.len());
    let to_json = |row: Row| {
        let is_troubled = |it: &&&TargetReport| it.outcome < Outcome::NotStarted;
        let troubled = Vec::from_iter(row.targets.iter().filter(is_troubled).map(|it| it.name));
        let names = Vec::from_iter(row.targets.iter().map(|target| target.name));
        json!({
            "what": row.description,
            "count": text::count(names.len(), "target"),
            "names": text::some_names(&names),
            "times": (row.times > names.len()).then(|| text::number(row.times)),
            "troubled": text::some_names(&troubled),
            "differs": row.differs,
        })
    };
    json!({"rows": Vec::from_iter(rows.into_iter().map(to_json)), "left_out": left_out})
}

/// Returns the table of packages: a row for each move from one version to another.
fn packages(targets: &[TargetReport]) -> Json {
    let mut moves = IndexMap::<PackageChange, Vec<&str>>::new();
    let mut incomplete = Vec::new();
    for target in targets {
        for change in target.standing_packages() {
            moves.entry(change).or_default().push(target.name);
        }
        if target.standing_actions().any(|action| action.packages().may_be_incomplete) {
            incomplete.push(target.name);
        }
    }
    moves.sort_by(|one, one_targets, other, other_targets| {
        one.name.cmp(&other.name).then(other_targets.len().cmp(&one_targets.len()))
    });
    let mut most = HashMap::<&str, usize>::new();
    for (change, names) in &moves {
        most.entry(&change.name).or_insert(names.len());
    }
    let (rows, left_out) =
        text::keep_most(Vec::from_iter(&moves), MAX_PACKAGES, |(_, names)| names.len());
    let to_json = |(change, names): (&PackageChange, &Vec<&str>)| {
        let short = |field: &Option<String>| field.as_deref().map(text::first_line);
        json!({
            "name": text::first_line(&change.name),
            "old": short(&change.old),
            "new": short(&change.new),
            "state": short(&change.state),
            "count": text::count(names.len(), "target"),
            "names": text::some_names(names),
            "differs": most.get(change.name.as_str()).is_some_and(|most| names.len() < *most),
        })
    };
    json!({
        "rows": Vec::from_iter(rows.into_iter().map(to_json)),
        "left_out": left_out,
        "incomplete": text::some_names(&incomplete),
    })
}
