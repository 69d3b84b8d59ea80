//! The checks of Puppet code. What Volley lacks is refused wherever it stands. A mistake in a part
//! that may not run is only warned of, since Bolt would run such a plan.

use std::sync::Arc;

use super::call::Arguments;
use super::puppet_action::misread_arguments;
use super::unintended_values;
use super::{Checker, DOUBTFUL};
use crate::model::{Error, Hash, Span, kind};
use crate::plan::syntax::code::{Code, in_yaml};
use crate::plan::{Plan, puppet};
use crate::puppet::{Analysis, Call, Expr, Finding, Lambda, SourceText, Value, Variables};
use crate::task::Signature;

const EDITING: [&str; 7] = [
    "Target",
    "add_facts",
    "add_to_group",
    "remove_from_group",
    "set_config",
    "set_feature",
    "set_var",
];

#[derive(Clone, Copy)]
pub struct Origin<'a> {
    /// The one that the code is run for.
    pub plan: Option<&'a Plan>,
    /// Whether what Volley lacks is refused even where it may not be reached. Not so in a template.
    pub is_strict: bool,
}

/// A call of one of Bolt's functions.
#[derive(Clone, Copy)]
pub(super) struct Seen<'a> {
    pub plan: Option<&'a Plan>,
    pub call: &'a Call,
    pub span: &'a Span,
    pub variables: &'a Variables,
    pub is_certain: bool,
}

impl Checker<'_> {
    pub(super) fn code(&mut self, plan: &Plan, all: &[Arc<Code>], reached: bool) {
        for code in all {
            let before = (self.files_may_appear, self.targets_may_appear);
            let origin = Origin { plan: Some(plan), is_strict: true };
            let variables = unintended_values::variables_of(code, plan);
            let ((), outcome) = self.apart(|checker| {
                checker.survey(origin, variables, reached, |survey| survey.block(&code.statements))
            });
            self.take(outcome.map_err(|error| error.map_each(in_yaml)));
            if !code.is_deferred {
                (self.files_may_appear, self.targets_may_appear) = before;
            }
        }
    }

    pub(super) fn survey(
        &mut self,
        origin: Origin,
        variables: Variables,
        reached: bool,
        visit: impl FnOnce(&mut Analysis),
    ) {
        (self.files_may_appear, self.targets_may_appear) = (true, true);
        let (Origin { plan, is_strict }, definitions) =
            (origin, self.runner.library.definitions(origin.plan));
        let mut note = |finding: Finding, is_certain: bool| {
            if let Finding::Call(call, _, variables) = finding {
                self.findings.errors.extend(misread_arguments(call, variables));
            }
            let is_refusal = matches!(finding, Finding::Refusal(_));
            let ((), outcome) = self.apart(|checker| match finding {
                Finding::Call(call, span, variables) => {
                    checker.sighted(Seen { plan, call, span, variables, is_certain });
                }
                Finding::Error(error) | Finding::Refusal(error) => {
                    checker.findings.errors.add(error)
                }
            });
            let Err(error) = outcome else { return };
            match is_certain || is_strict && (is_refusal || error.kind == kind::UNSUPPORTED) {
                true => self.findings.errors.add(error),
                false => self.findings.warn_from_error(DOUBTFUL, error),
            }
        };
        let mut survey = Analysis::new(definitions, puppet::USAGES, variables, &mut note);
        survey.is_certain = reached;
        visit(&mut survey);
    }

    fn sighted(&mut self, seen: Seen) -> Option<()> {
        let (Seen { plan, call, is_certain, .. }, runner) = (seen, self.runner);
        let named = call.arguments.first().and_then(|it| Some((it.as_text()?, &it.span)));
        self.inventory_may_change |=
            (call.name == "run_plan" && named.is_none()) || EDITING.contains(&&*call.name);
        self.take(puppet::refuse_absent(&call.name).map_err(|error| error.at(&call.place)))?;
        if !self.has_its_shape(seen) {
            return None;
        }
        self.action_call(seen);
        if call.name == "lookup"
            && let Err(error) = runner.hiera.check()
        {
            self.weigh(error, is_certain);
        }
        let (name, place) = named?;
        let at = |error: Error| error.at(place);
        match &*call.name {
            "run_task" | "run_task_with" => {
                let task = self.take(runner.library.task(name, plan).map_err(at))?;
                let options = call.arguments.last().and_then(Expr::entries).unwrap_or_default();
                let is_noop = |(key, _, value): &&(&str, &Span, &Expr)| {
                    *key == "_noop"
                        && runner
                            .library
                            .definitions(plan)
                            .constant(value)
                            .is_ok_and(|it| it.is_true())
                };
                if let (Some((_, key, _)), Err(error)) =
                    (options.iter().find(is_noop), task.require_noop())
                {
                    self.weigh(error.at(key), is_certain && call.lambda.is_none());
                }
                if call.name == "run_task" {
                    self.parameters(seen, &task.signature, call.arguments.get(2..)?, None);
                }
            }
            "run_plan" => {
                let called = self.take(runner.library.draft(name, plan).map_err(at))?;
                self.plan(&called, &Hash::new(), is_certain && call.arguments.len() < 2);
                self.plan_options(seen);
                match &call.arguments[1..] {
                    [_, rest @ ..] if rest.len() == 1 => {
                        self.targets_once(seen, &called, &rest[0]);
                        self.parameters(seen, &called.signature, rest, called.targets_parameter())
                    }
                    [only] if only.entries().is_none() => None,
                    rest => self.parameters(seen, &called.signature, rest, None),
                };
            }
            "run_script" | "upload_file" => _ = self.file(plan, name, place, false),
            "epp" => {
                let source = self.take(puppet::template(runner, plan, name).map_err(at))?;
                let (template, has_parameter_list) =
                    self.take(SourceText::whole(&source).template())?;
                let variables = self.template_arguments(seen, &template, has_parameter_list);
                let origin = Origin { plan, is_strict: false };
                self.enter(&source.name, |checker| {
                    let reached = is_certain && !checker.may_be_idle;
                    checker.survey(origin, variables, reached, |survey| survey.lambda(&template));
                });
            }
            _ => {}
        }
        Some(())
    }

    /// Of those that are written out at the end of `arguments`. `given` is one that has a value
    /// besides.
    fn parameters(
        &mut self,
        seen: Seen,
        signature: &Signature,
        arguments: &[Expr],
        given: Option<&str>,
    ) -> Option<()> {
        let entries = match arguments {
            _ if seen.call.has_splat() => None,
            [] => Some(Vec::new()),
            [.., last] => last.entries(),
        }?;
        let place = |name: &str| {
            let entry = entries.iter().find(|(key, ..)| *key == name);
            Some(entry.map_or_else(|| seen.span.clone(), |(_, key, value)| key.to(&value.span)))
        };
        let own = || entries.iter().filter(|(key, ..)| !key.starts_with('_'));
        let names = Vec::from_iter(own().map(|(key, ..)| *key).chain(given));
        self.take(signature.check_each(&Hash::new(), &names, place));

        // The names are right or have been refused, so only types are left.
        let mut typed = Arguments {
            known: Hash::new(),
            pending: signature.parameters().iter().map(|it| &*it.name).collect(),
        };
        let definitions = self.runner.library.definitions(seen.plan);
        // A plan gets what JSON cannot hold, and a task does not.
        let pass = |value: Value| {
            if seen.call.name == "run_plan" { Ok(value.to_model()) } else { value.sendable() }
        };
        for &(key, _, value) in own().filter(|(key, ..)| signature.parameter(key).is_some()) {
            if let Ok(value) = definitions.constant(value).and_then(pass) {
                typed.pending.retain(|name| *name != key);
                typed.known.insert(key.into(), value);
            } else if let Some((error, is_certain)) = seen
                .variables
                .kind_of(value)
                .and_then(|kind| signature.clash(key, &kind, &place(key)?))
            {
                self.weigh(error, is_certain && seen.is_certain);
            }
        }
        let error = signature.check_each(&typed.known, &typed.pending, place).err()?;
        self.weigh(error, seen.is_certain);
        Some(())
    }

    /// Gives the variables that the template has besides its declared parameters.
    fn template_arguments(
        &mut self,
        seen: Seen,
        template: &Lambda,
        has_parameter_list: bool,
    ) -> Variables {
        let entries = match &seen.call.arguments[1..] {
            [] => Some(Vec::new()),
            [given] => given.entries(),
            _ => None,
        };
        let entries = match (entries, has_parameter_list) {
            (Some(entries), true) => entries,
            (Some(entries), false) => {
                return Variables::named(entries.iter().map(|(key, ..)| *key).collect());
            }
            (None, true) => return Variables::default(),
            (None, false) => return Variables::any(),
        };
        let definitions = self.runner.library.definitions(seen.plan);
        let mut errors = Vec::from_iter(entries.iter().filter_map(|(key, place, _)| {
            Some(template.unknown_parameter_error("the template", key)?.at(place))
        }));
        let has_stray = !errors.is_empty();
        for parameter in &template.parameters {
            let given =
                entries.iter().find(|(key, ..)| *key == parameter.name).map(|(.., value)| *value);
            let is_undef = |value: &Expr| matches!(definitions.constant(value), Ok(Value::Undef));
            errors.extend(match (given, &parameter.default) {
                (Some(value), Some(_)) if is_undef(value) => None,
                (Some(value), _) => definitions.type_mismatch(parameter, value, seen.variables),
                (None, None) if !has_stray => Some(parameter.missing("the template").at(seen.span)),
                (None, _) => None,
            });
        }
        errors.into_iter().for_each(|error| self.weigh(error, seen.is_certain));
        Variables::default()
    }
}
