//! What a resume does with one action that an earlier attempt recorded. This is a pure function;
//! docs/internals/resume-design.md has its table.

/// What the journal says became of the action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordedStatus {
    /// The action has succeeded, even if a refresh of it has not.
    Succeeded,
    /// The action failed, could not be sent, or has proved never to have started.
    Failed,
    /// The action has an intent and no result, so it may have done any part of its work.
    InFlight,
    /// The action's result says that it timed out, was cancelled or lost its link.
    Inconclusive,
}

/// Everything that the decision about one action depends on.
#[derive(Clone, Copy, Debug)]
pub struct ReplayFacts {
    pub status: RecordedStatus,
    /// Whether there is a result to replay, which an action that never started does not have.
    pub has_result: bool,
    /// Whether the plan still gives the action the arguments that it was sent with.
    pub has_same_arguments: bool,
    /// Whether the plan went on to another action in spite of the failure.
    pub was_caught: bool,
    /// Whether the result has just been collected from the target, so that no plan has seen it yet.
    pub is_just_collected: bool,
    /// Whether the target is keeping the outcome, and has not been asked for it yet.
    pub can_collect: bool,
    /// Whether the action that the plan has now does no harm if it is done twice.
    pub is_repeatable: bool,
    /// Whether the action that was sent did no harm if it was done twice.
    pub was_repeatable: bool,
    /// Whether the step is tried again until it succeeds.
    pub waits: bool,
    /// Whether the action's effect may have worn off, as `refresh.rs` explains.
    pub needs_refresh: bool,
    /// Whether the action's turn only replays the journal, and sends nothing.
    pub is_replaying: bool,
    /// Whether the action's turn is being rolled back, and its step is still the same task or kind
    /// of action. The operator may then have corrected its arguments for the next turn.
    pub may_have_been_corrected: bool,
    /// Whether `--assume-done` names the action.
    pub is_assumed_done: bool,
    /// Whether the operator has given `--retry-unknown`.
    pub retries_unknown: bool,
}

/// What a resume does with an action that the journal has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplayDecision {
    /// Send the action, as if for the first time.
    Send,
    /// Send an action that has succeeded again. Its first result still counts.
    Refresh,
    /// Give the plan the recorded success.
    ReplaySuccess,
    /// Give the plan the recorded failure.
    ReplayFailure,
    /// Ask the target for the outcome, and then decide again.
    Collect,
    /// Record a success, on the operator's word.
    AssumeDone,
    /// Fail the action, since only the operator can say whether it may be sent again.
    InDoubt,
    /// Leave the action out, since its turn sends nothing and it has no result to replay.
    Skip,
    /// Stop the run, since the plan no longer says what was done.
    Refuse,
}

/// Returns the decision for one action. The first arm that fits holds.
pub fn decide(facts: ReplayFacts) -> ReplayDecision {
    use ReplayDecision::*;
    let ReplayFacts { status, has_same_arguments, is_replaying, .. } = facts;
    let has_succeeded = status == RecordedStatus::Succeeded;
    // Later steps may have acted on a success or on a caught failure, so neither can change.
    let is_final = has_succeeded || (facts.was_caught && facts.has_result);
    let may_differ = is_replaying && facts.may_have_been_corrected;
    match status {
        _ if is_final && !has_same_arguments && !may_differ => Refuse,
        RecordedStatus::Succeeded if is_replaying => ReplaySuccess,
        RecordedStatus::Succeeded if facts.can_collect => Collect,
        RecordedStatus::Succeeded if facts.needs_refresh => Refresh,
        RecordedStatus::Succeeded => ReplaySuccess,
        _ if is_final => ReplayFailure,
        _ if is_replaying && facts.has_result => ReplayFailure,
        RecordedStatus::InFlight if is_replaying => InDoubt,
        _ if is_replaying => Skip,
        // The plan gets to see a collected failure once, as it would have without the crash.
        _ if facts.is_just_collected && has_same_arguments && !facts.waits => ReplayFailure,
        RecordedStatus::Failed => Send,
        _ if facts.can_collect => Collect,
        // The step may be another, which has been put in before the one in doubt.
        _ if !has_same_arguments => {
            let is_allowed = facts.retries_unknown && !facts.is_assumed_done;
            if facts.was_repeatable || is_allowed { Send } else { Refuse }
        }
        _ if facts.is_assumed_done => AssumeDone,
        _ if facts.is_repeatable || facts.retries_unknown => Send,
        _ => InDoubt,
    }
}

#[cfg(test)]
mod tests {
    use super::RecordedStatus::*;
    use super::ReplayDecision::*;
    use super::*;

    const FLAGS: [&str; 13] = [
        "changed",
        "caught",
        "collected",
        "kept",
        "repeatable",
        "was-repeatable",
        "waits",
        "stale",
        "replaying",
        "corrected",
        "assumed",
        "retry",
        "unstarted",
    ];

    fn facts(status: RecordedStatus, flags: &[&str]) -> ReplayFacts {
        assert!(flags.iter().all(|flag| FLAGS.contains(flag)), "{flags:?}");
        let has = |flag| flags.contains(&flag);
        ReplayFacts {
            status,
            has_result: status != InFlight && !has("unstarted"),
            has_same_arguments: !has("changed"),
            was_caught: has("caught"),
            is_just_collected: has("collected"),
            can_collect: has("kept"),
            is_repeatable: has("repeatable"),
            was_repeatable: has("was-repeatable"),
            waits: has("waits"),
            needs_refresh: has("stale"),
            is_replaying: has("replaying"),
            may_have_been_corrected: has("corrected"),
            is_assumed_done: has("assumed"),
            retries_unknown: has("retry"),
        }
    }

    #[test]
    fn each_row_of_the_table_gets_its_decision() {
        for (status, flags, decision) in [
            (Succeeded, "", ReplaySuccess),
            (Succeeded, "retry repeatable", ReplaySuccess),
            (Succeeded, "stale", Refresh),
            (Succeeded, "stale replaying", ReplaySuccess),
            (Succeeded, "changed", Refuse),
            (Succeeded, "changed replaying", Refuse),
            (Succeeded, "changed replaying corrected", ReplaySuccess),
            (Succeeded, "stale caught", Refresh),
            (Succeeded, "stale kept", Collect),
            (Failed, "", Send),
            (Failed, "changed", Send),
            (Failed, "caught", ReplayFailure),
            (Failed, "caught changed", Refuse),
            (Failed, "caught unstarted", Send),
            (Failed, "collected", ReplayFailure),
            (Failed, "collected changed", Send),
            (Failed, "collected waits", Send),
            (Failed, "replaying changed", ReplayFailure),
            (Failed, "replaying unstarted", Skip),
            (InFlight, "", InDoubt),
            (InFlight, "caught", InDoubt),
            (InFlight, "kept", Collect),
            (InFlight, "kept repeatable", Collect),
            (InFlight, "kept assumed retry", Collect),
            (InFlight, "kept changed", Collect),
            (InFlight, "repeatable", Send),
            (InFlight, "retry", Send),
            (InFlight, "assumed retry", AssumeDone),
            (InFlight, "assumed repeatable", AssumeDone),
            (InFlight, "changed", Refuse),
            (InFlight, "changed repeatable", Refuse),
            (InFlight, "changed was-repeatable", Send),
            (InFlight, "changed retry", Send),
            (InFlight, "changed retry assumed", Refuse),
            (InFlight, "replaying retry", InDoubt),
            (Inconclusive, "", InDoubt),
            (Inconclusive, "kept", Collect),
            (Inconclusive, "caught kept", ReplayFailure),
            (Inconclusive, "replaying", ReplayFailure),
            (Inconclusive, "repeatable", Send),
        ] {
            let flags = Vec::from_iter(flags.split_whitespace());
            assert_eq!(decide(facts(status, &flags)), decision, "{status:?} {flags:?}");
        }
    }

    #[test]
    fn nothing_that_may_be_done_is_sent_again_without_permission() {
        for status in [Succeeded, Failed, InFlight, Inconclusive] {
            for bits in 0..1 << FLAGS.len() {
                let chosen = FLAGS.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
                let it = facts(status, &Vec::from_iter(chosen.map(|(_, flag)| *flag)));
                let is_allowed = it.is_repeatable || it.was_repeatable || it.retries_unknown;
                let decision = decide(it);
                let acts = matches!(decision, Send | Refresh | Collect | AssumeDone);
                assert!(!(acts && it.is_replaying), "{it:?}");
                if decision == Send && status != Failed {
                    assert!(status != Succeeded && is_allowed && !it.can_collect, "{it:?}");
                }
            }
        }
    }
}
