//! Describes a run that has been read from its journal, in words and as JSON. The `history` verbs
//! and the reports share this.

use indexmap::IndexMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::details::{ResultView, error_lines, rollback_ending};
use super::names;
use super::run::summary::describe;
use super::screen::{Lines, Tone};
use crate::inventory::pieces;
use crate::journal::{
    ActionHistory, BatchHistory, History, HistoryStatus, INCONCLUSIVE_KINDS, Overview,
    RunInvocation, StoredResult, TargetHistory,
};
use crate::model::{ActionKind, Json, Phase, StepPath, count, json_text};

const MAX_NAMES: usize = 20;

/// Returns the word and the tone in which this run's history shows a status.
pub fn status_word(history: &History, standing: HistoryStatus) -> (&'static str, Tone) {
    status_word_if_running(history.is_running, standing)
}

fn status_word_if_running(is_running: bool, standing: HistoryStatus) -> (&'static str, Tone) {
    match standing {
        HistoryStatus::Ended(change) => describe(change),
        HistoryStatus::Unfinished => ("unfinished", Tone::Notice),
        HistoryStatus::Failed => ("failed", Tone::Bad),
        HistoryStatus::Unknown => ("unknown", Tone::Bad),
        HistoryStatus::Unanswered if is_running => ("running", Tone::Notice),
        HistoryStatus::Unanswered => ("unknown", Tone::Bad),
    }
}

/// Returns how many targets each status word describes, the most severe last.
fn tally(is_running: bool, counts: &[(HistoryStatus, usize)]) -> IndexMap<&'static str, usize> {
    let mut tally = IndexMap::new();
    for (standing, number) in counts {
        *tally.entry(status_word_if_running(is_running, *standing).0).or_default() += number;
    }
    tally
}

/// Formats milliseconds since 1970 as `2027-01-04T09:30:12Z`.
pub fn timestamp(time: u64) -> String {
    Timestamp::from_second((time / 1000) as i64).unwrap_or_default().to_string()
}

pub fn seconds(milliseconds: u64) -> f64 {
    milliseconds as f64 / 1000.0
}

/// Returns an action's label with its phase and its delegate: `rollback: task drain on lb`.
pub fn label(step: &StepPath, label: &str, delegate: Option<&String>) -> String {
    let delegate = delegate.map(|name| format!(" on {name}")).unwrap_or_default();
    format!("{}{label}{delegate}", step.phase().map_or("", Phase::prefix))
}

/// Returns a line for each selection flag and each parameter that the run was given.
pub fn invocation_lines(invocation: &RunInvocation) -> Vec<String> {
    let RunInvocation { parameters, withheld, targets, limit, exclude, .. } = invocation;
    let lists = [
        ("targets", targets.as_ref()),
        ("limit", limit.as_ref()),
        ("exclude", Some(exclude).filter(|it| !it.is_empty())),
    ];
    let lists = lists.into_iter().filter_map(|(flag, list)| {
        Some(format!("--{flag} {}", names::some(&Vec::from_iter(pieces(list?)), MAX_NAMES)))
    });
    let parameters = parameters.iter().map(|(name, value)| format!("{name}={}", json_text(value)));
    let condition = invocation.flags.iter().filter_map(|flag| flag.strip_prefix("--where="));
    lists
        .chain(condition.map(|expression| format!("--where {expression}")))
        .chain(parameters)
        .chain(withheld.iter().map(|name| format!("{name} is not recorded")))
        .collect()
}

pub fn batch_name(batch: &BatchHistory) -> String {
    format!("{}, batch {} of {}", batch.rollout, batch.number, batch.of)
}

pub fn batch_outcome(batch: &BatchHistory) -> String {
    let targets = count(batch.targets.len(), "target");
    let duration = seconds(batch.end.saturating_sub(batch.start));
    format!(
        "{targets}, {} failed, {duration:.2} sec{}",
        batch.failures,
        if batch.is_finished { "" } else { ", unfinished" }
    )
}

/// One package that an action has installed, removed or moved to another version.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct PackageChange {
    pub name: String,
    pub old: Option<String>,
    pub new: Option<String>,
    /// dpkg's word for a new version that is only partly installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
}

/// What the task `package` has changed in one or more actions.
#[derive(Default)]
pub struct PackageChanges {
    pub known: Vec<PackageChange>,
    /// Whether more may have changed, in a try whose result was lost or is not in the journal.
    pub may_be_incomplete: bool,
}

impl PackageChanges {
    /// Returns the changes on the target itself, in the order of its steps.
    pub fn on_target(row: &TargetHistory) -> Self {
        let own = row.actions.iter().filter(|((_, delegate), _)| delegate.is_none());
        own.map(|(_, action)| Self::of(action)).fold(Self::default(), |mut all, more| {
            all.known.extend(more.known);
            all.may_be_incomplete |= more.may_be_incomplete;
            all
        })
    }

    /// Returns the changes of one action. A dry run has made none.
    fn of(action: &ActionHistory) -> Self {
        Self::of_result(action.result.as_deref())
    }

    /// Returns the changes that a result lists, if it is one of the task `package`.
    pub fn of_result(result: Option<&StoredResult>) -> Self {
        let is_package_change = |it: &&StoredResult| {
            it.action == ActionKind::Task && it.object.as_deref() == Some("package") && !it.noop
        };
        let Some(stored) = result.filter(is_package_change) else {
            return Self::default();
        };
        let field = stored.value.get("packages");
        Self {
            known: field.and_then(|it| Vec::deserialize(it).ok()).unwrap_or_default(),
            may_be_incomplete: stored.unknown_reason("packages").is_some()
                || stored.failed_with(&INCONCLUSIVE_KINDS)
                || field.is_some_and(Json::is_null),
        }
    }

    fn lines(&self) -> Lines {
        let mut lines = Lines::default();
        for PackageChange { name, old, new, state } in &self.known {
            let [old, new] = [old, new].map(|version| version.as_deref().unwrap_or("none"));
            let state = state.as_ref().map(|state| format!(", {state}")).unwrap_or_default();
            lines.add(Tone::Plain, &format!("{name} {old} -> {new}{state}"));
        }
        if self.may_be_incomplete {
            lines.add(Tone::Notice, "Packages may have changed that are not listed here.");
        }
        lines
    }
}

/// Lists each action that was taken for a target, with the packages that it changed. Those that
/// failed have their output, and if `verbose` is set all do.
pub fn target_lines(history: &History, row: &TargetHistory, verbose: bool) -> Lines {
    let mut lines = Lines::default();
    for (_, error) in &row.undone {
        let cause = error.as_ref().and_then(|it| it["msg"].as_str()?.lines().next());
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        lines.add(Tone::Notice, &format!("An earlier attempt failed and was rolled back{cause}"));
    }
    for ((path, delegate), action) in &row.actions {
        let (word, tone) = status_word(history, action.standing);
        lines.add(tone, &format!("{word:10}  {}", label(path, &action.label, delegate.as_ref())));
        lines.nest(2, PackageChanges::of(action).lines());
        match &action.result {
            Some(stored) if verbose || stored.error().is_some() => {
                lines.nest(2, ResultView::from(&**stored).details(None, true))
            }
            None if action.standing == HistoryStatus::Unfinished => {
                lines.add(Tone::Plain, "  It was about to be sent, and never started.")
            }
            None if !history.is_running => {
                lines.add(Tone::Plain, "  It may have been sent, and no answer was recorded.")
            }
            _ => {}
        }
    }
    let is_shown = |error: &Json| {
        row.actions.values().any(|it| it.result.as_ref().and_then(|it| it.error()) == Some(error))
    };
    for outcome in row.outcomes.values() {
        (outcome.error.iter().chain(&outcome.rollback_error))
            .filter(|error| !is_shown(error))
            .for_each(|error| lines.nest(0, error_lines(error)));
        if let Some(status) = &outcome.rollback {
            let has_undone =
                row.actions.keys().any(|(path, _)| path.phase() == Some(Phase::Rollback));
            lines.nest(0, rollback_ending(status, has_undone));
        }
    }
    lines
}

/// Returns the run's entry in `history list`.
pub fn overview(run: &Overview) -> Json {
    let undone = json!({"by": run.rollbacks.ids, "extent": run.rollbacks.extent});
    json!({
        "id": run.id,
        "title": run.title(),
        "status": run.status(),
        "user": run.invocation.as_ref().map(|it| &it.user),
        "started": run.started.map(timestamp),
        "last_heard": run.started.map(|_| timestamp(run.last_written)),
        "attempts": run.attempts,
        "undone": (!run.rollbacks.ids.is_empty()).then_some(undone),
        "counts": run.counts.as_ref().map(|counts| tally(run.is_running, counts)),
    })
}

/// Returns the document of `history show`.
pub fn to_json(history: &History) -> Json {
    let action_json =
        |((path, delegate), action): (&(StepPath, Option<String>), &ActionHistory)| {
            let stored = action.result.as_ref();
            json!({
                "step": path,
                "label": action.label,
                "delegate": delegate,
                "status": status_word(history, action.standing).0,
                "sent": action.attempts,
                "value": stored.map(|it| &it.value),
                "stderr": stored.and_then(|it| it.stderr.as_ref()),
                "duration": stored.map(|it| seconds(it.milliseconds)),
            })
        };
    let targets = history.rows.iter().map(|(name, row)| {
        let rollouts = row.outcomes.iter().map(|(step, it)| {
            json!({
                "step": step,
                "error": it.error,
                "rollback": it.rollback,
                "rollback_error": it.rollback_error,
            })
        });
        let undone = row.undone.iter().map(|(step, error)| json!({"step": step, "error": error}));
        json!({
            "target": name,
            "status": status_word(history, row.standing()).0,
            "actions": Vec::from_iter(row.actions.iter().map(action_json)),
            "packages": PackageChanges::on_target(row).known,
            "rollouts": Vec::from_iter(rollouts),
            "earlier_rollbacks": Vec::from_iter(undone),
        })
    });
    let batches = history.batches.iter().map(|it| {
        json!({
            "rollout": it.rollout,
            "number": it.number,
            "targets": it.targets,
            "started": timestamp(it.start),
            "duration": seconds(it.end.saturating_sub(it.start)),
            "finished": it.is_finished,
            "failures": it.failures,
        })
    });
    let mut json = overview(&history.overview());
    json["parameters"] = history.invocation.as_ref().map(|it| it.parameters.clone()).into();
    json["error"] = history.error.clone().into();
    json["batches"] = batches.collect();
    json["targets"] = targets.collect();
    json
}
