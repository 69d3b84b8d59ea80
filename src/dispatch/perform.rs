//! Gets the result of one action on one target. The action is either replayed from the journal, or
//! tried until it is over; and then its result is recorded.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use tracing::info;

use super::replay::{self, EarlierTries, Resolution};
use super::send::{OutcomeOnTarget, Queue, Sender, TryOutcome};
use super::{Dispatcher, Mode, PreparedAction, StepContext, Wait, conditions};
use crate::exec::Collection;
use crate::journal::{ActionKey, Record, RecordedAction, StoredResult};
use crate::model::{
    ActionKind, Error, ErrorKind, Receipt, ResultOrigin, Status, Target, TargetResult,
    UnknownReason, Value, kind,
};
use crate::transport::Capabilities;

/// The least time that one try of a `wait` gets.
const MIN_TRY_TIMEOUT: Duration = Duration::from_secs(10);
/// The errors that end a `wait` at once, since no later try could succeed.
const PERMANENT_ERRORS: [ErrorKind; 3] =
    [kind::NO_IMPLEMENTATION, kind::UNSUPPORTED, kind::INVALID_INPUT];

/// One step's action on one target, in one pass. This is the unit that is sent, recorded and
/// replayed.
#[derive(Clone, Copy)]
pub(super) struct TargetAction<'a> {
    pub dispatcher: &'a Dispatcher,
    pub action: &'a Rc<PreparedAction>,
    pub step: &'a StepContext<'a>,
    /// The action's name in the journal.
    pub key: &'a ActionKey,
    /// The target that the action runs on. In a rollout, that may be a delegate.
    pub target: &'a Arc<Target>,
}

impl TargetAction<'_> {
    /// Returns the action's result, from the journal or from the target. `on_start` is called first
    /// if the action is really to be tried. If connecting to the machine has failed `since` that
    /// time, it is not tried again.
    pub async fn perform(&self, since: Instant, on_start: impl FnOnce()) -> TargetResult {
        let Self { dispatcher, action, step, key, target } = *self;
        let mode = dispatcher.mode();
        let mut result = match replay::resolve(self).await {
            Resolution::Answered(result) => *result,
            Resolution::Send(_)
                if mode == Mode::Rehearsal || dispatcher.stops.must_stop(step.turn) =>
            {
                step.turn.inspect(|turn| turn.mark_unsent_action());
                self.skipped()
            }
            Resolution::Send(_)
                if mode == Mode::DryRun && !action.is_noop() && action.guards.is_empty() =>
            {
                self.untried()
            }
            Resolution::Send(earlier) => {
                step.turn.inspect(|turn| turn.report_start());
                on_start();
                info!("{}: {} started", target.name, action.label);
                let started = Instant::now();
                let result = Box::pin(self.execute(earlier, since)).await;
                let duration = started.elapsed();
                let status = result.status.name();
                info!("{}: {} finished in {duration:.3?}: {status}", target.name, action.label);
                result
            }
        };
        if mode == Mode::DryRun {
            let mut predicted_changes = dispatcher.predicted_changes.borrow_mut();
            result = predicted_changes.revise(action, result);
            predicted_changes.add(action, &result);
        }
        dispatcher.progress.borrow_mut().add_result(&key.target, &result);
        result
    }

    /// Tries the action once, or until it succeeds if its step waits.
    async fn execute(&self, mut earlier: EarlierTries, since: Instant) -> TargetResult {
        let Self { dispatcher, action, step, target, .. } = *self;
        if let Some(error) = dispatcher.setup.inventory.why_undecided(&target.name) {
            let result = self.failed(&error);
            self.record_result(&result, None);
            return result;
        }
        let unchanged = dispatcher.sources.borrow_mut().require_unchanged(step.path, action);
        if let Err(error) = unchanged {
            let result = self.failed(&error);
            dispatcher.stop(None, error);
            self.record_result(&result, None);
            return result;
        }
        // Each turn of a rollout runs the step by itself, so the step's limit needs a queue.
        let _permit = match step.turn.and(step.concurrency) {
            Some(limit) => dispatcher.links.enter(Queue::Step(step.path.clone()), limit).await,
            None => None,
        };
        let result = match action.wait {
            Some(wait) => self.try_until_success(&mut earlier, since, wait).await,
            None => {
                let outcome = self.try_once(&mut earlier, since, action.timeout).await;
                self.record_try(outcome, &mut earlier)
            }
        };
        // A target is told to forget an outcome only once the result is on the disk. The next
        // action's intent would put it there, but this is the target's last action.
        if step.upcoming_actions == 0 && result.was_sent() {
            let _ = dispatcher.sync().await;
        }
        if may_write_locally(action.kind(), target) {
            dispatcher.expect_changed_sources();
        }
        replay::stop_if_refresh_failed(self, &earlier, &result);
        result
    }

    async fn try_until_success(
        &self,
        earlier: &mut EarlierTries,
        mut since: Instant,
        wait: Wait,
    ) -> TargetResult {
        let mut started = None;
        let mut time_left = wait.timeout;
        let mut latest: Option<TargetResult> = None;
        let mut was_sent = false;
        for tries in 1.. {
            let timeout = self.action.timeout.or(Some(time_left.max(MIN_TRY_TIMEOUT)));
            let mut outcome = self.try_once(earlier, since, timeout).await;
            if outcome.result.status == Status::Skipped {
                break;
            }
            // The time that the first try spent waiting for a slot does not count.
            let now = Instant::now();
            let started =
                *started.get_or_insert(now.checked_sub(outcome.result.duration).unwrap_or(now));
            outcome.result.duration = started.elapsed();
            add_tries_to_error(&mut outcome.result, tries);
            let is_last_try = time_left.is_zero()
                || outcome.result.error().is_none()
                || outcome.result.failed_with(&PERMANENT_ERRORS);
            was_sent |= outcome.result.was_sent();
            // A host that is down for minutes would otherwise fill the journal with failed logins.
            let is_worth_recording = is_last_try || tries == 1 || outcome.result.was_sent();
            latest = Some(if is_worth_recording {
                self.record_try(outcome, earlier)
            } else {
                earlier.merge(self, outcome.result)
            });
            time_left = wait.timeout.saturating_sub(started.elapsed());
            let pause = time_left.min(wait.interval);
            if is_last_try || !self.dispatcher.sleep(self.step.turn, pause).await {
                break;
            }
            time_left = time_left.saturating_sub(wait.interval);
            since = Instant::now();
        }
        let result = latest.unwrap_or_else(|| self.skipped());
        TargetResult { origin: if was_sent { ResultOrigin::Sent } else { result.origin }, ..result }
    }

    /// Sends the action. If an earlier try may still be running, its outcome is collected first,
    /// so that two tries never run side by side.
    async fn try_once(
        &self,
        earlier: &mut EarlierTries,
        since: Instant,
        timeout: Option<Duration>,
    ) -> TryOutcome {
        let sender = Sender::new(self, timeout);
        if let Some(outstanding) = earlier.outstanding.clone() {
            match sender.collect(&outstanding).await {
                None => return self.skipped().into(),
                Some(Collection::LinkLost(error)) => {
                    let on_target = OutcomeOnTarget::Outstanding(outstanding);
                    return TryOutcome { result: self.failed(&error), on_target };
                }
                Some(Collection::Finished(_)) if earlier.is_outstanding_outdated => {
                    earlier.has_lost_outcome = true;
                }
                Some(Collection::Finished(result)) => {
                    let result = conditions::conclude(self.action, result);
                    let on_target = OutcomeOnTarget::Collected(outstanding.receipt);
                    return TryOutcome { result, on_target };
                }
                Some(Collection::NeverStarted) => self.record_never_started(),
                Some(Collection::Unknown(_)) => earlier.has_lost_outcome = true,
            }
            earlier.outstanding = None;
            earlier.is_outstanding_outdated = false;
        }
        sender.send(since).await
    }

    /// Merges a try's result with those of the earlier tries. Records that, and returns it.
    fn record_try(&self, outcome: TryOutcome, earlier: &mut EarlierTries) -> TargetResult {
        let TryOutcome { result, on_target } = outcome;
        if result.status == Status::Skipped {
            return result;
        }
        let outstanding = match &on_target {
            OutcomeOnTarget::Outstanding(outstanding) => Some(outstanding.clone()),
            OutcomeOnTarget::Nothing | OutcomeOnTarget::Collected(_) => None,
        };
        let result = earlier.merge(self, result);
        earlier.add(&result, outstanding);
        self.record_result(&result, None);
        if let OutcomeOnTarget::Collected(receipt) = on_target {
            self.release_outcome(&result, receipt);
        }
        result
    }

    /// Writes a result to the journal. `sent_as` is given if the result is of an earlier attempt's
    /// action, since the plan may have another in its place by now.
    pub fn record_result(&self, result: &TargetResult, sent_as: Option<&RecordedAction>) {
        let Self { dispatcher, action, key, .. } = *self;
        dispatcher.learn_secrets(result.sensitive.iter().flat_map(Value::secrets).collect());
        if !dispatcher.has_journal() {
            return;
        }
        let secrets = dispatcher.secrets().with(action.secrets.clone());
        let (label, arguments) = match sent_as {
            Some(recorded) => (recorded.label.clone(), recorded.arguments.clone()),
            None => (secrets.scrub(&action.label), replay::digest(self)),
        };
        let result = Rc::new(StoredResult::new(result, &secrets));
        dispatcher.record(&Record::Result { key: key.clone(), label, arguments, result });
    }

    /// Writes to the journal that the latest intent has had no effect.
    pub fn record_never_started(&self) {
        self.dispatcher.record(&Record::NeverStarted { key: self.key.clone() });
    }

    /// Lets the target forget an outcome once its `result`, which has just been recorded, is on the
    /// disk. An outcome that is still unknown is left there, for a resume to ask for.
    pub fn release_outcome(&self, result: &TargetResult, receipt: Receipt) {
        if !result.failed_with(&[kind::OUTCOME_UNKNOWN]) {
            let line = self.dispatcher.journal.lines();
            self.dispatcher.links.release_outcome_after(line, self.target, receipt);
        }
    }

    /// Returns what the earlier attempts recorded of this action, if they came to it.
    pub fn recorded(&self) -> Option<RecordedAction> {
        self.dispatcher.recorded.borrow().action(self.key).cloned()
    }

    /// Returns the result of an action that is not sent, because the run is stopping.
    pub fn skipped(&self) -> TargetResult {
        TargetResult::skipped(self.target, self.action.kind())
    }

    /// Returns the result of an action that a dry run leaves out.
    fn untried(&self) -> TargetResult {
        let mut result = TargetResult::untried(self.target, self.action.kind(), true);
        if self.action.conditions.as_ref().and_then(|it| it.can_report_change()) == Some(true) {
            result.mark_unknown("changed", UnknownReason::NotTried, &self.action.label);
        }
        result
    }

    /// Returns the result of an action that could not be carried out.
    pub fn failed(&self, error: &Error) -> TargetResult {
        TargetResult::not_carried_out(self.target, self.action.kind(), error)
    }

    /// Returns the user who logs in to the machine that carries the action out, as journals hold it.
    pub fn login(&self) -> Option<String> {
        let machine = self.target.machine();
        machine.transport.shell().map(|shell| machine.stored_option("user", &shell.login))
    }

    /// Returns where the target keeps the action's outcome: on which machine, as which user, and in
    /// which folder. Journals hold this text, so its form may not change.
    pub fn outcome_location(&self) -> String {
        let machine = self.target.machine();
        let shell = machine.transport.shell();
        let default_run_as = shell.and_then(|shell| shell.run_as.as_ref());
        let run_as = self.action.request.run_as.as_ref().or(default_run_as);
        let tmpdir = shell.and_then(|shell| shell.tmpdir.as_ref());
        let run_as = run_as.map(|user| machine.stored_option("run-as", user));
        let tmpdir = tmpdir.map(|folder| machine.stored_option("tmpdir", folder));
        json!([machine.machine_identity(), self.login(), run_as, tmpdir]).to_string()
    }
}

fn add_tries_to_error(result: &mut TargetResult, tries: usize) {
    let details = result.value.get_mut("_error").and_then(|error| error.get_mut("details"));
    if let Some(details) = details.and_then(|details| details.as_object_mut()) {
        details.insert("tries".into(), tries.into());
    }
}

/// Returns whether the action may have built a file on the workstation, for a later step to send.
fn may_write_locally(action: ActionKind, target: &Target) -> bool {
    match action {
        ActionKind::Download => true,
        ActionKind::Upload | ActionKind::Copy if target.name != "localhost" => false,
        _ => Capabilities::of(&target.transport).runs_on_workstation,
    }
}
