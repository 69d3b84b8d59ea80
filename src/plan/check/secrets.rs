//! Finds the sensitive parameters that a Jinja step writes into text, from their declared types.

use super::{CheckContext, Checker};
use crate::model::position;
use crate::plan::scope::TARGET;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::syntax::step::StepKind;

impl Checker<'_> {
    /// Comes after the step's other checks, which find the same where the values are known.
    pub(super) fn secrets(&mut self, site: &CheckContext) {
        // In a rollout or a template, that name is not the parameter's.
        let is_secret = |name: &str| {
            let parameter = site.plan.signature.parameter(name).filter(|_| name != TARGET);
            parameter.is_some_and(|it| it.kind.is_only_sensitive())
        };
        let (public, private) = sent(&site.step.kind);
        let public = public.into_iter().flat_map(|it| it.exposures(&is_secret, true));
        let private = private.into_iter().flat_map(|it| it.exposures(&is_secret, false));
        for (error, is_reached) in public.chain(private) {
            if self.findings.errors.all().iter().all(|it| position(it) != position(&error)) {
                self.weigh(error, is_reached && site.certain);
            }
        }
    }
}

/// What must be text that anyone may see, and what may be a whole secret.
fn sent(step: &StepKind) -> (Vec<&Expr>, Vec<&Expr>) {
    fn values(entries: &Entries) -> Vec<&Expr> {
        entries.0.iter().map(|entry| &entry.value).collect()
    }
    match step {
        StepKind::OnTargets { work, .. } => match work {
            ActionSyntax::Command { text, environment } => (vec![text], values(environment)),
            ActionSyntax::Script { arguments, named, environment, .. } => {
                (Vec::from_iter(arguments), [values(named), values(environment)].concat())
            }
            ActionSyntax::Task { parameters, .. } | ActionSyntax::Template { parameters, .. } => {
                (Vec::new(), values(parameters))
            }
            ActionSyntax::Upload { source, destination }
            | ActionSyntax::Download { source, destination } => {
                (vec![source, destination], Vec::new())
            }
            ActionSyntax::Reconnect => Default::default(),
        },
        StepKind::Plan { parameters, .. } => (Vec::new(), values(parameters)),
        StepKind::Eval(value) => (Vec::new(), vec![value]),
        _ => Default::default(),
    }
}
