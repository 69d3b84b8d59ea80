//! The position of each step in its list: its path in the journal, and the actions that follow it.

use super::step::{Step, StepKind};
use crate::model::StepPath;

/// Pairs each step with its path in the journal. Steps that cannot act are not counted, so that
/// adding a message to a plan does not stop a resume.
pub fn with_paths<'a>(
    steps: &'a [Step],
    parent: &StepPath,
) -> impl Iterator<Item = (&'a Step, StepPath)> {
    steps.iter().scan(0, move |number, step| {
        *number += usize::from(step.can_act());
        Some((step, parent.child(*number)))
    })
}

/// Returns, for each step, how many actions are likely to follow it, given that `after_all` follow
/// the whole list. A step that may run any number of actions counts as `usize::MAX`.
pub fn upcoming_actions(steps: &[Step], after_all: usize) -> Vec<usize> {
    let mut counts = Vec::with_capacity(steps.len());
    let mut following = after_all;
    for step in steps.iter().rev() {
        counts.push(following);
        following = following.saturating_add(match step.kind {
            StepKind::Action { .. } if step.repetition.for_each.is_none() => 1,
            _ if step.can_act() => usize::MAX,
            _ => 0,
        });
    }
    counts.reverse();
    counts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::syntax::parse::tests::parse_steps;

    const COMMAND: &str = "- {command: uptime, targets: web}\n";
    const MESSAGE: &str = "- message: hello\n";

    /// Returns the paths of the steps that can act.
    fn acting_paths(steps: &[&str]) -> Vec<StepPath> {
        let steps = parse_steps(&steps.concat());
        let root = StepPath::root();
        with_paths(&steps, &root).filter(|(step, _)| step.can_act()).map(|(_, path)| path).collect()
    }

    #[test]
    fn adding_a_message_changes_no_actions_path() {
        let expected = [1, 2].map(|number| StepPath::root().child(number));
        assert_eq!(acting_paths(&[COMMAND, COMMAND]), expected);
        assert_eq!(acting_paths(&[MESSAGE, COMMAND, MESSAGE, COMMAND]), expected);
    }

    #[test]
    fn an_eval_step_is_counted_only_if_its_code_can_act() {
        let pure = "- eval: |\n    1 + 1\n";
        let acting = "- eval: |\n    run_command('uptime', 'web')\n";
        assert_eq!(acting_paths(&[pure, COMMAND]).last(), Some(&StepPath::root().child(1)));
        assert_eq!(acting_paths(&[acting, COMMAND]).last(), Some(&StepPath::root().child(2)));
    }

    #[test]
    fn upcoming_actions_are_counted_back_to_the_nearest_called_plan() {
        let steps = parse_steps(&[COMMAND, "- plan: other\n", COMMAND, MESSAGE, COMMAND].concat());
        assert_eq!(upcoming_actions(&steps, 10), [usize::MAX, 12, 11, 11, 10]);
    }
}
