//! Finds the sensitive parameters that a step writes into text, from their declared types.

use super::{Checker, Site};
use crate::lang::{self, fault};
use crate::model::{REDACTED, position};
use crate::plan::expr::{Entries, Expr};
use crate::plan::scope::TARGET;
use crate::plan::step::StepKind;
use crate::plan::work::Work;

impl Checker<'_> {
    /// Comes after the step's other checks, which find the same where the values are known.
    pub(super) fn secrets(&mut self, site: &Site) {
        // In a rollout or a template, that name is not the parameter's.
        let is_secret = |name: &str| {
            let parameter = site.plan.signature.parameter(name).filter(|_| name != TARGET);
            parameter.is_some_and(|it| it.kind.is_only_sensitive())
        };
        let (public, private) = sent(&site.step.kind);
        for text in public.iter().chain(&private).flat_map(|it| it.statements()) {
            self.redactions(text, |part| part.as_variable().is_some_and(is_secret));
        }
        let public = public.into_iter().flat_map(|it| it.exposures(&is_secret, true));
        let private = private.into_iter().flat_map(|it| it.exposures(&is_secret, false));
        for (error, is_reached) in public.chain(private) {
            if self.findings.errors.all().iter().all(|it| position(it) != position(&error)) {
                self.weigh(error, is_reached && site.certain);
            }
        }
    }

    /// Puppet makes text of a secret without complaint, so in Bolt's plans it is only a warning.
    pub(super) fn redactions(
        &mut self,
        text: &lang::Expr,
        is_secret: impl Fn(&lang::Expr) -> bool,
    ) {
        for part in text.interpolated().iter().filter(|part| is_secret(part)) {
            let msg = format!("this is a sensitive value, and becomes the text '{REDACTED}'");
            let error =
                fault(msg, "pass it whole, in the environment or as a parameter; or unwrap it");
            self.findings.doubt("redacted_text", error.at(&part.span));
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
            Work::Command { text, environment } => (vec![text], values(environment)),
            Work::Script { arguments, named, environment, .. } => {
                (Vec::from_iter(arguments), [values(named), values(environment)].concat())
            }
            Work::Task { parameters, .. } | Work::Template { parameters, .. } => {
                (Vec::new(), values(parameters))
            }
            Work::Upload { source, destination } | Work::Download { source, destination } => {
                (vec![source, destination], Vec::new())
            }
            Work::Reconnect => Default::default(),
        },
        StepKind::Plan { parameters, .. } => (Vec::new(), values(parameters)),
        StepKind::Eval(value) => (Vec::new(), vec![value]),
        _ => Default::default(),
    }
}
