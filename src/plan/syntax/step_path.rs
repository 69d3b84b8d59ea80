//! Where each step stands among the others.

use super::step::{Step, StepKind};
use crate::model::StepPath;

/// Each with its path in the journal. Steps that cannot act are not counted, so that adding a
/// message does not stop a resume.
pub fn numbered<'a>(
    steps: &'a [Step],
    parent: &StepPath,
) -> impl Iterator<Item = (&'a Step, StepPath)> {
    steps.iter().scan(0, move |number, step| {
        *number += usize::from(step.can_act());
        Some((step, parent.child(*number)))
    })
}

/// For each step, how many actions are likely to follow it, given that `outer` follow them all.
pub fn upcoming_actions(steps: &[Step], outer: usize) -> Vec<usize> {
    let count = |after: &mut usize, step: &Step| {
        let own = match step.kind {
            StepKind::OnTargets { .. } => 1,
            _ if step.can_act() => usize::MAX,
            _ => 0,
        };
        Some(std::mem::replace(after, after.saturating_add(own)))
    };
    let mut counts = Vec::from_iter(steps.iter().rev().scan(outer, count));
    counts.reverse();
    counts
}
