//! What a resume does with one action that an earlier attempt recorded. This is a pure function;
//! docs/internals/resume-design.md has its table.

/// What the journal says became of the action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recorded {
    /// It has succeeded, even if a refresh has not.
    Succeeded,
    /// It failed, could not be sent, or has proved never to have started.
    Failed,
    /// It has no result, and may have done any part of its work.
    InFlight,
    /// Its result says that it timed out, was cancelled or lost its link.
    Doubtful,
}

/// All that the decision depends on.
#[derive(Clone, Copy, Debug)]
pub struct Situation {
    pub recorded: Recorded,
    /// Whether there is a result to replay, which an action that never started does not have.
    pub has_result: bool,
    pub has_same_arguments: bool,
    /// Whether the plan went on to another action in spite of the failure.
    pub was_caught: bool,
    /// Whether its result has just been fetched from the target, so that no plan has seen it yet.
    pub is_just_collected: bool,
    /// Whether the target is keeping its outcome, and has not been asked for it yet.
    pub can_collect: bool,
    /// Whether the action that the plan has now does no harm if it is done twice.
    pub is_repeatable: bool,
    /// Whether that was so of the action that was sent.
    pub was_repeatable: bool,
    /// Whether it is tried again until it succeeds.
    pub waits: bool,
    /// Whether its effect may have worn off: see `refresh.rs`.
    pub needs_refresh: bool,
    /// Whether its turn only tells what was done, and sends nothing.
    pub is_replaying: bool,
    /// Whether it is being undone, and its step is still the same task or kind of action.
    pub may_have_been_mended: bool,
    pub is_assumed_done: bool,
    pub retries_unknown: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplayDecision {
    Send,
    /// The success is sent again, and its first result still counts.
    Refresh,
    ReplaySuccess,
    ReplayFailure,
    /// The target is asked for the outcome, and the decision is then made again.
    Collect,
    AssumeDone,
    /// Only the operator can say whether it may be sent again.
    InDoubt,
    Skip,
    /// The plan no longer says what was done.
    Refuse,
}

pub fn decide(situation: Situation) -> ReplayDecision {
    use ReplayDecision::*;
    let Situation { recorded, has_same_arguments, is_replaying, .. } = situation;
    let has_succeeded = recorded == Recorded::Succeeded;
    let stands = has_succeeded || (situation.was_caught && situation.has_result);
    let may_differ = is_replaying && situation.may_have_been_mended;
    match recorded {
        _ if stands && !has_same_arguments && !may_differ => Refuse,
        Recorded::Succeeded if is_replaying => ReplaySuccess,
        Recorded::Succeeded if situation.can_collect => Collect,
        Recorded::Succeeded if situation.needs_refresh => Refresh,
        Recorded::Succeeded => ReplaySuccess,
        _ if stands => ReplayFailure,
        _ if is_replaying && situation.has_result => ReplayFailure,
        Recorded::InFlight if is_replaying => InDoubt,
        _ if is_replaying => Skip,
        // The plan gets to see a collected failure once, as it would have without the crash.
        _ if situation.is_just_collected && has_same_arguments && !situation.waits => ReplayFailure,
        Recorded::Failed => Send,
        _ if situation.can_collect => Collect,
        // The step may be another, which has been put in before the one in doubt.
        _ if !has_same_arguments => {
            let is_allowed = situation.retries_unknown && !situation.is_assumed_done;
            if situation.was_repeatable || is_allowed { Send } else { Refuse }
        }
        _ if situation.is_assumed_done => AssumeDone,
        _ if situation.is_repeatable || situation.retries_unknown => Send,
        _ => InDoubt,
    }
}

#[cfg(test)]
mod tests {
    use super::Recorded::*;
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
        "mended",
        "assumed",
        "retry",
        "unstarted",
    ];

    fn situation(recorded: Recorded, flags: &[&str]) -> Situation {
        assert!(flags.iter().all(|flag| FLAGS.contains(flag)), "{flags:?}");
        let has = |flag| flags.contains(&flag);
        Situation {
            recorded,
            has_result: recorded != InFlight && !has("unstarted"),
            has_same_arguments: !has("changed"),
            was_caught: has("caught"),
            is_just_collected: has("collected"),
            can_collect: has("kept"),
            is_repeatable: has("repeatable"),
            was_repeatable: has("was-repeatable"),
            waits: has("waits"),
            needs_refresh: has("stale"),
            is_replaying: has("replaying"),
            may_have_been_mended: has("mended"),
            is_assumed_done: has("assumed"),
            retries_unknown: has("retry"),
        }
    }

    #[test]
    fn the_table() {
        for (recorded, flags, decision) in [
            (Succeeded, "", ReplaySuccess),
            (Succeeded, "retry repeatable", ReplaySuccess),
            (Succeeded, "stale", Refresh),
            (Succeeded, "stale replaying", ReplaySuccess),
            (Succeeded, "changed", Refuse),
            (Succeeded, "changed replaying", Refuse),
            (Succeeded, "changed replaying mended", ReplaySuccess),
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
            (Doubtful, "", InDoubt),
            (Doubtful, "kept", Collect),
            (Doubtful, "caught kept", ReplayFailure),
            (Doubtful, "replaying", ReplayFailure),
            (Doubtful, "repeatable", Send),
        ] {
            let flags = Vec::from_iter(flags.split_whitespace());
            assert_eq!(decide(situation(recorded, &flags)), decision, "{recorded:?} {flags:?}");
        }
    }

    #[test]
    fn nothing_that_may_be_done_is_sent_again_without_leave() {
        for recorded in [Succeeded, Failed, InFlight, Doubtful] {
            for bits in 0..1 << FLAGS.len() {
                let chosen = FLAGS.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
                let it = situation(recorded, &Vec::from_iter(chosen.map(|(_, flag)| *flag)));
                let has_leave = it.is_repeatable || it.was_repeatable || it.retries_unknown;
                let decision = decide(it);
                let acts = matches!(decision, Send | Refresh | Collect | AssumeDone);
                assert!(!(acts && it.is_replaying), "{it:?}");
                if decision == Send && recorded != Failed {
                    assert!(recorded != Succeeded && has_leave && !it.can_collect, "{it:?}");
                }
            }
        }
    }
}
