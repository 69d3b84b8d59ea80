//! One action on one target: it is replayed, or tried until it is over, and its result recorded.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::replay::{EarlierTries, Resolution};
use super::send::{Answer, OutcomeOnTarget, Outstanding, Queue};
use super::{Dispatcher, Mode, PreparedAction, StepContext, Wait};
use crate::exec::Collection;
use crate::journal::{Key, Record, StoredResult};
use crate::model::{
    ActionKind, Error, ErrorKind, Origin, Status, Target, TargetResult, Transport, Value, kind,
};

/// The least time that one try of a `wait` gets.
const SHORTEST_TRY: Duration = Duration::from_secs(10);
/// No wait would mend these.
const HOPELESS: [ErrorKind; 3] = [kind::NO_IMPLEMENTATION, kind::UNSUPPORTED, kind::INVALID_INPUT];

/// An action of one step for one target.
#[derive(Clone, Copy)]
pub(super) struct TargetAction<'a> {
    pub action: &'a Rc<PreparedAction>,
    pub step: &'a StepContext<'a>,
    pub key: &'a Key,
    /// Where it runs, which in a rollout may be a delegate.
    pub target: &'a Arc<Target>,
}

impl TargetAction<'_> {
    pub fn skipped(&self) -> TargetResult {
        TargetResult::skipped(self.target, self.action.kind())
    }

    pub fn failed(&self, error: &Error) -> TargetResult {
        TargetResult::not_carried_out(self.target, self.action.kind(), error)
    }

    /// Who logs in to the machine that carries the action out.
    pub fn login(&self) -> Option<&str> {
        self.target.machine().transport.shell().map(|shell| shell.login.as_str())
    }

    /// Where the target keeps the action's outcome: on which machine, as whom, in which folder.
    pub fn place(&self) -> String {
        let machine = self.target.machine();
        let shell = machine.transport.shell();
        let run_as =
            self.action.request.run_as.as_ref().or(shell.and_then(|it| it.run_as.as_ref()));
        let tmpdir = shell.and_then(|shell| shell.tmpdir.as_ref());
        json!([machine.machine_identity(), self.login(), run_as, tmpdir]).to_string()
    }
}

impl Dispatcher {
    /// If connecting to the machine has failed `since` then, that is not tried again.
    pub(super) async fn perform(
        &self,
        action: &Rc<PreparedAction>,
        step: &StepContext<'_>,
        target: &Arc<Target>,
        since: Instant,
        on_start: impl FnOnce(),
    ) -> TargetResult {
        let key = &step.key(target);
        let target_action = &TargetAction { action, step, key, target };
        let mut result = match self.resolve(target_action).await {
            Resolution::Settled(result) => *result,
            Resolution::Send(_) if self.mode() == Mode::Rehearsal || self.must_stop(step.turn) => {
                step.turn.inspect(|turn| turn.mark_held_back());
                target_action.skipped()
            }
            Resolution::Send(_) if self.mode() == Mode::DryRun && !action.is_noop() => {
                TargetResult::untried(target, action.kind(), true)
            }
            Resolution::Send(earlier) => {
                step.turn.inspect(|turn| turn.report_start());
                on_start();
                tracing::info!("{}: {} started", target.name, action.label);
                let started = Instant::now();
                let result = Box::pin(self.carry_out(target_action, earlier, since)).await;
                let status = result.status.name();
                tracing::info!(
                    "{}: {} finished in {:.3?}: {status}",
                    target.name,
                    action.label,
                    started.elapsed()
                );
                result
            }
        };
        if self.mode() == Mode::DryRun {
            let mut foreseen = self.foreseen.borrow_mut();
            result = foreseen.review(action, result);
            foreseen.note(action, &result);
        }
        self.progress.borrow_mut().note(&key.target, &result);
        result
    }

    async fn carry_out(
        &self,
        target_action: &TargetAction<'_>,
        mut earlier: EarlierTries,
        since: Instant,
    ) -> TargetResult {
        let TargetAction { action, step, target, .. } = *target_action;
        let unchanged = self.sources.borrow_mut().require_unchanged(step.path, action);
        if let Err(error) = unchanged {
            let result = target_action.failed(&error);
            self.stop(None, error);
            self.record_result(target_action, &result, None);
            return result;
        }
        let _place = match step.turn.and(step.concurrency) {
            Some(at_once) => self.links.enter(Queue::Step(step.path.clone()), at_once).await,
            None => None,
        };
        let result = match action.wait {
            Some(wait) => self.try_until_success(target_action, &mut earlier, since, wait).await,
            None => {
                let answer =
                    self.try_once(target_action, &mut earlier, since, action.timeout).await;
                self.take_answer(target_action, answer, &mut earlier)
            }
        };
        // A target is told to forget an outcome only once the result is on the disk. The next
        // action's intent would put it there, but this is the target's last action.
        if step.upcoming_actions == 0 && result.was_sent() {
            let _ = self.sync().await;
        }
        if may_write_locally(action.kind(), target) {
            self.expect_changed_sources();
        }
        self.review_refresh(target_action, &earlier, &result);
        result
    }

    async fn try_until_success(
        &self,
        target_action: &TargetAction<'_>,
        earlier: &mut EarlierTries,
        mut since: Instant,
        wait: Wait,
    ) -> TargetResult {
        let mut started = None;
        let mut left = wait.timeout;
        let mut latest: Option<TargetResult> = None;
        let mut was_sent = false;
        for tries in 1.. {
            let timeout = target_action.action.timeout.or(Some(left.max(SHORTEST_TRY)));
            let mut answer = self.try_once(target_action, earlier, since, timeout).await;
            if answer.result.status == Status::Skipped {
                break;
            }
            // The time that it spent waiting for a slot does not count.
            let now = Instant::now();
            let started =
                *started.get_or_insert(now.checked_sub(answer.result.duration).unwrap_or(now));
            answer.result.duration = started.elapsed();
            note_tries(&mut answer.result, tries);
            let is_over = left.is_zero()
                || answer.result.error().is_none()
                || answer.result.failed_with(&HOPELESS);
            was_sent |= answer.result.was_sent();
            // A host that is down for minutes would otherwise fill the journal with its silence.
            latest = Some(match is_over || tries == 1 || answer.result.was_sent() {
                true => self.take_answer(target_action, answer, earlier),
                false => earlier.merge(target_action, answer.result),
            });
            left = wait.timeout.saturating_sub(started.elapsed());
            if is_over || !self.sleep(target_action.step.turn, left.min(wait.interval)).await {
                break;
            }
            left = left.saturating_sub(wait.interval);
            since = Instant::now();
        }
        let result = latest.unwrap_or_else(|| target_action.skipped());
        TargetResult { origin: if was_sent { Origin::Sent } else { result.origin }, ..result }
    }

    /// If an earlier try may still be running, its outcome is asked for first, so that two never
    /// run side by side.
    async fn try_once(
        &self,
        target_action: &TargetAction<'_>,
        earlier: &mut EarlierTries,
        since: Instant,
        timeout: Option<Duration>,
    ) -> Answer {
        if let Some(outstanding) = earlier.outstanding.clone() {
            match self.collect(target_action, &outstanding, timeout).await {
                None => return target_action.skipped().into(),
                Some(Collection::LinkLost(error)) => {
                    return Answer {
                        result: target_action.failed(&error),
                        on_target: OutcomeOnTarget::Outstanding(outstanding),
                    };
                }
                Some(Collection::Finished(_)) if earlier.is_outstanding_outdated => {
                    earlier.has_lost_outcome = true;
                }
                Some(Collection::Finished(result)) => {
                    return Answer {
                        result,
                        on_target: OutcomeOnTarget::Collected(outstanding.receipt),
                    };
                }
                Some(Collection::NeverStarted) => {
                    self.write(&Record::NeverStarted { key: target_action.key.clone() });
                }
                Some(Collection::Unknown(_)) => earlier.has_lost_outcome = true,
            }
            earlier.outstanding = None;
            earlier.is_outstanding_outdated = false;
        }
        self.send(target_action, since, timeout).await
    }

    /// Records what a try gave, together with what the earlier ones did.
    fn take_answer(
        &self,
        target_action: &TargetAction<'_>,
        answer: Answer,
        earlier: &mut EarlierTries,
    ) -> TargetResult {
        let Answer { result, on_target } = answer;
        if result.status == Status::Skipped {
            return result;
        }
        let outstanding: Option<Outstanding> = match &on_target {
            OutcomeOnTarget::Outstanding(outstanding) => Some(outstanding.clone()),
            _ => None,
        };
        let result = earlier.merge(target_action, result);
        earlier.add(&result, outstanding);
        self.record_result(target_action, &result, None);
        if let OutcomeOnTarget::Collected(receipt) = on_target
            && !result.failed_with(&[kind::OUTCOME_UNKNOWN])
        {
            self.release_when_synced(target_action.target, receipt);
        }
        result
    }

    /// `sent_as` is the label and the digest of the action that was sent, if the plan now has
    /// another in its place.
    pub(super) fn record_result(
        &self,
        target_action: &TargetAction<'_>,
        result: &TargetResult,
        sent_as: Option<(String, String)>,
    ) {
        self.learn_secrets(result.sensitive.iter().flat_map(Value::secrets).collect());
        if !self.has_journal() {
            return;
        }
        let action = target_action.action;
        let secrets = self.secrets().with(action.secrets.clone());
        let (label, arguments) =
            sent_as.unwrap_or_else(|| (secrets.scrub(&action.label), self.digest(target_action)));
        let result = Rc::new(StoredResult::new(result, &secrets));
        self.write(&Record::Result { key: target_action.key.clone(), label, arguments, result });
    }
}

fn note_tries(result: &mut TargetResult, tries: usize) {
    let details = result.value.get_mut("_error").and_then(|error| error.get_mut("details"));
    if let Some(details) = details.and_then(|details| details.as_object_mut()) {
        details.insert("tries".into(), tries.into());
    }
}

/// Whether the action may have built a file on the workstation, for a later step to send.
fn may_write_locally(action: ActionKind, target: &Target) -> bool {
    match action {
        ActionKind::Download => true,
        ActionKind::Upload if target.name != "localhost" => false,
        _ => matches!(target.machine().transport, Transport::Local(_)),
    }
}
