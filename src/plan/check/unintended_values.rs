//! Keeps values that do not mean what their author intended from reaching a target.
//!
//! In Bolt's syntax, `1.10` is the number 1.1, `{{ name }}` is plain text, and `"${secret}"` holds
//! the redacted form of the secret. In a default, braces are plain text with `syntax: jinja` too.
//! The parser warns of the numbers and the braces, and this module follows them through the plan.
//!
//! A plan may show such a value or return it. It is refused wherever it could reach a target,
//! directly or through the variables of the plan, even in a step that may not run.

use std::collections::HashMap;

use crate::model::{Error, Errors, Hash, Result, Value, kind};
use crate::plan::scope::Scope;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::code::{Code, with_yaml_error_kind};
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::syntax::lock::Lock;
use crate::plan::syntax::parse::PARAMETER_DETAIL;
use crate::plan::syntax::step::{Step, StepKind};
use crate::plan::{Body, Library, Plan, puppet};
use crate::puppet::Variables;
use crate::task::{Parameter, Signature};

/// How a plan is being used, which decides whether its defaults and its return value matter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PlanRole {
    /// The plan is only being checked. Its arguments are not known, so any default may be used.
    CheckedOnly,
    /// The plan is the outermost one of a run, so what it returns is only shown.
    Outermost,
    /// Another plan calls this one, and may send what it returns to a target.
    Called,
}

/// Fails if an unintended value in a YAML plan could reach a target. `arguments` are those that are
/// known, with the defaults filled in.
pub fn refuse_unintended_values(
    library: &Library,
    plan: &Plan,
    arguments: &Hash,
    role: PlanRole,
) -> Result<()> {
    let Body::Steps { steps, return_value, .. } = &plan.body else { return Ok(()) };
    let has_secret = plan.signature.parameters().iter().any(|it| it.kind.is_only_sensitive());
    if plan.load_warnings.is_empty() && (plan.is_jinja || !has_secret) {
        return Ok(());
    }
    let mut tracker =
        TaintTracker { library, plan, tainted: HashMap::new(), errors: Errors::default() };
    for cause in plan.load_warnings.iter().filter_map(|warning| warning.cause.as_ref()) {
        let name = cause.details.get(PARAMETER_DETAIL).and_then(|name| name.as_str());
        if let Some(parameter) = name.and_then(|name| plan.signature.parameter(name))
            && (role == PlanRole::CheckedOnly || has_its_default(parameter, arguments))
            && !is_meant_as_number(cause, parameter)
        {
            tracker.tainted.insert(&parameter.name, cause.clone());
        }
    }
    tracker.refuse_if_tainted(plan.lock.iter().flat_map(Lock::expressions));
    tracker.visit_steps(steps);
    tracker.refuse_if_tainted(
        return_value.iter().filter(|value| role == PlanRole::Called || acts_on_targets(value)),
    );
    let with_plan_kind = |error: Error| match error.kind {
        kind::VALIDATION => error.with_kind(kind::INVALID_PLAN),
        _ => with_yaml_error_kind(error),
    };
    tracker.errors.finish().map_err(|error| error.map_each(with_plan_kind))
}

/// Returns what an analysis of a YAML plan's Puppet code can know of its variables: which of them
/// exist, and which are secret.
pub fn variables_of(code: &Code, plan: &Plan) -> Variables {
    let mut variables = Variables::named(code.visible_variables.clone());
    for name in &code.used_variables {
        if plan.signature.parameter(name).is_some_and(|it| it.kind.is_only_sensitive()) {
            variables.mark_secret(name);
        }
    }
    variables
}

/// Follows unintended values through the steps of one plan. A variable or an expression is tainted
/// if its value is computed from one.
struct TaintTracker<'a> {
    library: &'a Library,
    plan: &'a Plan,
    /// The tainted variables, each with the error that describes the original value.
    tainted: HashMap<&'a str, Error>,
    errors: Errors,
}

impl<'a> TaintTracker<'a> {
    fn visit_steps(&mut self, steps: &'a [Step]) {
        for step in steps {
            self.refuse_if_tainted(&step.run_as);
            self.refuse_if_tainted(step.guards.expressions());
            self.refuse_if_tainted(step.repetition.for_each.iter().chain(&step.implied_targets));
            self.refuse_if_tainted(step.when.iter().filter(|when| acts_on_targets(when)));
            match &step.kind {
                StepKind::Action { action, targets } => {
                    self.refuse_if_tainted(targets);
                    self.visit_action(action);
                }
                StepKind::Plan { name, parameters, targets } => {
                    self.refuse_if_tainted(targets.iter().chain([name]));
                    let called = constant_text(name)
                        .and_then(|name| self.library.plan_with_errors(&name, Some(self.plan)));
                    self.visit_parameters(parameters, called.as_ref().ok().map(|it| &it.signature));
                }
                StepKind::Rollout(rollout) => {
                    self.refuse_if_tainted([&rollout.targets]);
                    self.refuse_if_tainted(rollout.lock.iter().flat_map(Lock::expressions));
                    // The names of a rollout's steps are not visible after it.
                    let outer = self.tainted.clone();
                    self.visit_steps(&rollout.steps);
                    self.visit_steps(&rollout.rollback);
                    self.visit_steps(&rollout.always);
                    self.tainted = outer;
                }
                StepKind::Eval(value) | StepKind::Message { value, .. } | StepKind::Fail(value)
                    if acts_on_targets(value) =>
                {
                    self.refuse_if_tainted([value]);
                }
                StepKind::Eval(value) => {
                    if let Some(cause) = self.taints_of(value).into_iter().next()
                        && let Some(name) = &step.name
                    {
                        self.tainted.insert(name, cause);
                    }
                }
                StepKind::Message { .. } | StepKind::Fail(_) => {}
            }
        }
    }

    fn visit_action(&mut self, action: &ActionSyntax) {
        match action {
            ActionSyntax::Task { name, parameters, .. } => {
                self.refuse_if_tainted([name]);
                let task =
                    constant_text(name).and_then(|name| self.library.task(&name, Some(self.plan)));
                self.visit_parameters(parameters, task.as_ref().ok().map(|it| &it.signature));
            }
            ActionSyntax::Template { source, variables, .. } => {
                self.refuse_if_tainted(action.expressions());
                let template = constant_text(source)
                    .and_then(|name| self.library.template(&name, false, Some(self.plan)));
                for name in template.map(|it| it.used_variables(variables)).unwrap_or_default() {
                    self.errors.extend(self.tainted.get(name.as_str()).cloned());
                }
            }
            _ => self.refuse_if_tainted(action.expressions()),
        }
    }

    /// Refuses the tainted arguments of a task or a plan, except for those that its signature shows
    /// to be meant as numbers.
    fn visit_parameters(&mut self, parameters: &Entries, signature: Option<&Signature>) {
        for entry in &parameters.0 {
            let parameter = signature.and_then(|signature| signature.parameter(&entry.name));
            let mut causes = self.taints_of(&entry.value);
            causes.retain(|cause| !parameter.is_some_and(|it| is_meant_as_number(cause, it)));
            self.errors.extend(causes);
        }
    }

    /// Records an error for each unintended value in expressions that go to a target, or to a plan
    /// that may send them to one.
    fn refuse_if_tainted<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expr>) {
        for expr in expressions {
            self.errors.extend(self.taints_of(expr));
        }
    }

    /// Returns an error for each unintended value that goes into an expression.
    fn taints_of(&self, expr: &Expr) -> Vec<Error> {
        let mut causes = Vec::new();
        for scalar in expr.scalars() {
            causes.extend(scalar.unintended_value.clone());
            let used = scalar.used_variables().iter();
            causes.extend(used.filter_map(|name| self.tainted.get(name.as_str())).cloned());
            if let Some(code) = scalar.as_code()
                && let [only] = &code.statements[..]
            {
                causes.extend(variables_of(code, self.plan).redaction_in(only));
            }
        }
        causes
    }
}

/// Evaluates the name of a task, a plan or a template. Fails if the name needs any variable.
fn constant_text(name: &Expr) -> Result<String> {
    name.text(&Scope::default())
}

/// Returns whether an expression has Puppet code that may act on targets by itself.
fn acts_on_targets(expr: &Expr) -> bool {
    let mut statements =
        expr.scalars().into_iter().filter_map(Expr::as_code).flat_map(|code| &code.statements);
    statements.any(|statement| statement.calls(&puppet::may_be_action))
}

/// Returns whether a parameter's argument is known, and equals its default.
fn has_its_default(parameter: &Parameter, arguments: &Hash) -> bool {
    let given = arguments.get(&parameter.name).map(Value::to_clear_json);
    given.is_some() && given == parameter.default.as_ref().map(Value::to_clear_json)
}

/// Returns whether the value that `cause` points at is a fraction such as `0.50`, for a parameter
/// that takes only numbers. Such a value loses nothing with its trailing zero.
fn is_meant_as_number(cause: &Error, parameter: &Parameter) -> bool {
    let typed = cause.place.as_ref().map_or("", |span| span.text());
    let number = typed.parse().ok().filter(|_| typed.contains('.'));
    !parameter.kind.takes_text() && number.is_some_and(|it| parameter.accepts(&Value::Float(it)))
}
