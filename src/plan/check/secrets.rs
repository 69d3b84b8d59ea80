//! Finds the sensitive parameters that a step's Jinja writes into text.
//!
//! This goes by the parameters' declared types, so it works even where their values are not known.

use super::{CheckContext, Checker};
use crate::model::position;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::expr::Expr;
use crate::plan::syntax::step::StepKind;

/// The expressions that a step sends or passes on, divided by who can see their values.
#[derive(Default)]
struct SentExpressions<'a> {
    /// These show in the output or in a target's list of processes, and so can hold no secret.
    public: Vec<&'a Expr>,
    /// Each of these may be a whole secret, but not text with a secret inside it.
    private: Vec<&'a Expr>,
}

impl Checker<'_> {
    /// Reports each secret that the step would expose. Call this after the step's other checks:
    /// they find the same errors where the values are known, and those are not reported twice.
    pub(super) fn check_step_secrets(&mut self, context: &CheckContext) {
        let is_secret =
            |name: &str| context.parameter_type(name).is_some_and(|it| it.is_only_sensitive());
        let SentExpressions { mut public, mut private } = SentExpressions::of(&context.step.kind);
        public.extend(context.step.guards.expressions());
        private.extend(&context.step.repetition.for_each);
        let in_public = public.into_iter().flat_map(|it| it.exposed_secrets(&is_secret, true));
        let in_private = private.into_iter().flat_map(|it| it.exposed_secrets(&is_secret, false));
        for (error, is_unconditional) in in_public.chain(in_private) {
            if self.diagnostics.errors.all().iter().all(|known| position(known) != position(&error))
            {
                self.report(error, is_unconditional && context.will_run);
            }
        }
    }
}

impl<'a> SentExpressions<'a> {
    fn of(step: &'a StepKind) -> Self {
        let mut sent = Self::default();
        match step {
            StepKind::Action { action, .. } => match action {
                ActionSyntax::Command { text, environment } => {
                    sent.public.push(text);
                    sent.private.extend(environment.values());
                }
                ActionSyntax::Script { arguments, named_arguments, environment, .. } => {
                    sent.public.extend(arguments);
                    sent.private.extend(named_arguments.values().chain(environment.values()));
                }
                ActionSyntax::Task { parameters, .. }
                | ActionSyntax::Template { parameters, .. } => {
                    sent.private.extend(parameters.values());
                }
                ActionSyntax::Upload { source, destination }
                | ActionSyntax::Download { source, destination } => {
                    sent.public.extend([source, destination]);
                }
                ActionSyntax::Copy { .. } => sent.public.extend(action.expressions()),
                ActionSyntax::Resources(syntax) => {
                    for resource in &syntax.resources {
                        sent.public.extend([&resource.resource_type, &resource.title]);
                        sent.private.extend(resource.parameters.values());
                    }
                }
                ActionSyntax::Reconnect => {}
            },
            StepKind::Plan { parameters, .. } => sent.private.extend(parameters.values()),
            StepKind::Eval(value) => sent.private.push(value),
            StepKind::Rollout(_) | StepKind::Message { .. } | StepKind::Fail(_) => {}
        }
        sent
    }
}
