//! Values in Bolt's YAML that do not mean what was written: `1.10` is the number 1.1, `{{ name }}`
//! is plain text, and `"${secret}"` has the redacted form of the secret. In a default, braces are
//! plain text with `syntax: jinja` too.
//!
//! A plan may show such a value or return it. It is refused wherever it could reach a target,
//! directly or through the variables of the plan, even in a step that may not run.

use std::collections::HashMap;

use crate::model::{Error, Errors, Hash, Result, Value, Warning, kind};
use crate::plan::jinja::unevaluated_jinja;
use crate::plan::scope::Scope;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::code::{Code, in_yaml};
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::syntax::lock::Lock;
use crate::plan::syntax::parse_context::ParseContext;
use crate::plan::syntax::step::{Step, StepKind};
use crate::plan::{Body, Plan, Runner, puppet};
use crate::puppet::Variables;
use crate::task::{Parameter, Signature};
use crate::yaml::Node;

/// The ids of the warnings for those that reach no target.
pub const MISREAD_NUMBER: &str = "misread_number";
pub const STRAY_JINJA: &str = "stray_jinja";
/// The detail of an error in a default that names its parameter.
const DEFAULT_OF: &str = "parameter";

/// How a plan is being used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// It is only checked, so each default counts.
    Checked,
    /// It is the outermost plan of a run, so what it returns is only shown.
    Outermost,
    Called,
}

pub fn note_number_in_default(parameter: &str, number: &Node, names: &ParseContext) {
    names.note_unless_bolts(MISREAD_NUMBER, number.misreading().detail(DEFAULT_OF, parameter));
}

/// Defaults are never evaluated, in either syntax. `names` has the plan's parameters.
pub fn note_braces_in_defaults(parameters: Option<&Node>, names: &ParseContext) {
    let braces = |node: &Node| {
        unevaluated_jinja(node.as_str()?, &node.span, |name| names.variables.contains(name))
    };
    for (parameter, entry) in parameters.into_iter().flat_map(Node::entries) {
        let text = entry.value.get("default").and_then(|it| it.find(&|it| braces(it).is_some()));
        if let Some(found) = text.and_then(braces) {
            let error = found.error_in_default().detail(DEFAULT_OF, parameter.as_str());
            names.load_warnings.borrow_mut().push(Warning::from_error(STRAY_JINJA, &error));
        }
    }
}

impl Runner {
    /// `arguments` are those that are known, with the defaults filled in.
    pub(in crate::plan) fn refuse_misread_values(
        &self,
        plan: &Plan,
        arguments: &Hash,
        usage: Use,
    ) -> Result<()> {
        let Body::Steps { steps, result, .. } = &plan.body else { return Ok(()) };
        let has_secret = plan.signature.parameters().iter().any(|it| it.kind.is_only_sensitive());
        if plan.load_warnings.is_empty() && (plan.is_jinja || !has_secret) {
            return Ok(());
        }
        let mut tracer =
            Tracer { runner: self, plan, variables: HashMap::new(), errors: Errors::default() };
        for cause in plan.load_warnings.iter().filter_map(|warning| warning.cause.as_ref()) {
            let name = cause.details.get(DEFAULT_OF).and_then(|name| name.as_str());
            if let Some(parameter) = name.and_then(|name| plan.signature.parameter(name))
                && (usage == Use::Checked || has_its_default(parameter, arguments))
                && !is_meant_as_number(cause, parameter)
            {
                tracer.variables.insert(&parameter.name, cause.clone());
            }
        }
        tracer.refuse(plan.lock.iter().flat_map(Lock::expressions));
        tracer.steps(steps);
        tracer.refuse(result.iter().filter(|result| usage == Use::Called || acts(result)));
        let as_invalid = |error: Error| match error.kind {
            kind::VALIDATION => error.with_kind(kind::INVALID_PLAN),
            _ => in_yaml(error),
        };
        tracer.errors.finish().map_err(|error| error.map_each(as_invalid))
    }
}

/// What can be told of the variables that a piece of a plan's code is given.
pub fn variables_of(code: &Code, plan: &Plan) -> Variables {
    let mut variables = Variables::named(code.variables.clone());
    for name in &code.used {
        if plan.signature.parameter(name).is_some_and(|it| it.kind.is_only_sensitive()) {
            variables.mark_secret(name);
        }
    }
    variables
}

/// Follows misread values through the steps of one plan.
struct Tracer<'a> {
    runner: &'a Runner,
    plan: &'a Plan,
    /// The variables whose values were worked out from a misread one.
    variables: HashMap<&'a str, Error>,
    errors: Errors,
}

impl<'a> Tracer<'a> {
    fn steps(&mut self, steps: &'a [Step]) {
        for step in steps {
            self.refuse(step.run_as.iter().chain(step.when.iter().filter(|when| acts(when))));
            match &step.kind {
                StepKind::OnTargets { work, targets } => {
                    self.refuse(targets);
                    self.work(work);
                }
                StepKind::Plan { name, parameters, targets } => {
                    self.refuse(targets.iter().chain([name]));
                    let library = &self.runner.library;
                    let called =
                        written(name).and_then(|name| library.draft(&name, Some(self.plan)));
                    self.parameters(parameters, called.as_ref().ok().map(|it| &it.signature));
                }
                StepKind::Rollout(rollout) => {
                    self.refuse([&rollout.targets]);
                    self.refuse(rollout.lock.iter().flat_map(Lock::expressions));
                    let outer = self.variables.clone();
                    self.steps(&rollout.steps);
                    self.steps(&rollout.rollback);
                    self.steps(&rollout.always);
                    self.variables = outer;
                }
                StepKind::Eval(value) | StepKind::Message { value, .. } | StepKind::Fail(value)
                    if acts(value) =>
                {
                    self.refuse([value]);
                }
                StepKind::Eval(value) => {
                    let cause = self.causes(value).into_iter().next();
                    self.variables.extend(step.name.as_deref().zip(cause));
                }
                StepKind::Message { .. } | StepKind::Fail(_) => {}
            }
        }
    }

    fn work(&mut self, work: &ActionSyntax) {
        let library = &self.runner.library;
        match work {
            ActionSyntax::Task { name, parameters, .. } => {
                self.refuse([name]);
                let task = written(name).and_then(|name| library.task(&name, Some(self.plan)));
                self.parameters(parameters, task.as_ref().ok().map(|it| &it.signature));
            }
            ActionSyntax::Template { source, names, .. } => {
                self.refuse(work.values());
                let document =
                    written(source).and_then(|name| library.template(&name, Some(self.plan)));
                for name in document.map(|it| it.variables(names)).unwrap_or_default() {
                    self.errors.extend(self.variables.get(name.as_str()).cloned());
                }
            }
            _ => self.refuse(work.values()),
        }
    }

    fn parameters(&mut self, parameters: &Entries, signature: Option<&Signature>) {
        for entry in &parameters.0 {
            let parameter = signature.and_then(|signature| signature.parameter(&entry.name));
            let mut causes = self.causes(&entry.value);
            causes.retain(|cause| !parameter.is_some_and(|it| is_meant_as_number(cause, it)));
            self.errors.extend(causes);
        }
    }

    /// For values that go to a target, or to a plan that may send them to one.
    fn refuse<'e>(&mut self, values: impl IntoIterator<Item = &'e Expr>) {
        for value in values {
            self.errors.extend(self.causes(value));
        }
    }

    /// The misreadings that go into a value.
    fn causes(&self, value: &Expr) -> Vec<Error> {
        let mut causes = Vec::new();
        for leaf in value.leaves() {
            causes.extend(leaf.misreading.clone());
            let used = leaf.variables().iter();
            causes.extend(used.filter_map(|name| self.variables.get(name.as_str())).cloned());
            if let Some(code) = leaf.as_code()
                && let [only] = &code.statements[..]
            {
                causes.extend(variables_of(code, self.plan).redaction_in(only));
            }
        }
        causes
    }
}

/// The text of a name that needs no variable.
fn written(name: &Expr) -> Result<String> {
    name.text(&Scope::default())
}

/// Whether it has Puppet code that acts on targets by itself.
fn acts(value: &Expr) -> bool {
    let mut statements =
        value.leaves().into_iter().filter_map(Expr::as_code).flat_map(|code| &code.statements);
    statements.any(|statement| statement.calls(&puppet::is_action))
}

fn has_its_default(parameter: &Parameter, arguments: &Hash) -> bool {
    let given = arguments.get(&parameter.name).map(Value::to_clear_json);
    given.is_some() && given == parameter.default.as_ref().map(Value::to_clear_json)
}

/// Whether it is a fraction such as `0.50` for a parameter that takes only numbers. That loses
/// nothing with its zero.
fn is_meant_as_number(misreading: &Error, parameter: &Parameter) -> bool {
    let typed = misreading.place.as_ref().map_or("", |place| place.text());
    let number = typed.parse().ok().filter(|_| typed.contains('.'));
    !parameter.kind.takes_text() && number.is_some_and(|it| parameter.accepts(&Value::Float(it)))
}
