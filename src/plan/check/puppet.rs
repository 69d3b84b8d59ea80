//! Checks Puppet code before it runs.
//!
//! A call that belongs in an apply block is an error wherever it stands. Any other problem is an
//! error only if the code is certain to be reached, and a warning otherwise, since Bolt would run
//! such a plan.

use std::sync::Arc;

use super::puppet_action::misread_arguments;
use super::unintended_values;
use super::{CheckPhase, Checker, POSSIBLE_ERROR_WARNING};
use crate::model::{Error, Span, kind};
use crate::plan::puppet::{ActionFunction, Implementation, apply_only, effect_of, find_function};
use crate::plan::syntax::code::{Code, with_yaml_error_kind};
use crate::plan::{Plan, puppet};
use crate::puppet::{
    Analysis, Call, Declaration, Effect, Expr, Finding, Lambda, Property, SourceText, Value,
    Variables,
};

/// Where a piece of Puppet code comes from, which decides how it is checked.
#[derive(Clone, Copy)]
pub struct CodeOrigin<'a> {
    /// The plan that the code runs in. It is `None` for a file that is checked by itself.
    pub plan: Option<&'a Plan>,
    /// Whether a call of something that Volley lacks is an error even where it may not be reached.
    /// That holds for a plan, but not for a template.
    pub is_strict: bool,
}

/// A call of a plan function or of `epp`, with what the analysis knows at that point of the code.
#[derive(Clone, Copy)]
pub(super) struct CallSite<'a> {
    /// The plan that the code runs in, from which names of tasks, plans and files are resolved.
    pub plan: Option<&'a Plan>,
    pub function: &'static Declaration,
    pub call: &'a Call,
    /// The span of the whole call.
    pub span: &'a Span,
    pub variables: &'a Variables,
    /// Whether the call will be reached, unless something fails first.
    pub is_certain: bool,
}

impl<'a> CallSite<'a> {
    /// Returns the first argument and its span, if that is a literal string. It is the name of the
    /// task, the plan or the file that the call uses.
    pub fn literal_name(self) -> Option<(&'a str, &'a Span)> {
        let argument = self.call.arguments.first()?;
        Some((argument.as_text()?, &argument.span))
    }

    /// Returns the entries of the call's last argument, if that is a hash with literal keys.
    pub fn trailing_hash(self) -> Option<Vec<(&'a str, &'a Span, &'a Expr)>> {
        self.call.arguments.last().and_then(Expr::entries)
    }

    /// Returns the function that is called, if it is one that acts on targets.
    pub fn action(self) -> Option<ActionFunction> {
        let name = self.function.name;
        match find_function(name)?.implementation {
            Implementation::Action(operation) => Some(ActionFunction { name, operation }),
            _ => None,
        }
    }
}

impl Checker<'_> {
    /// Checks pieces of Puppet code in a YAML plan. `reached` says whether they are certain to run.
    pub(super) fn check_yaml_code(&mut self, plan: &Plan, pieces: &[Arc<Code>], reached: bool) {
        for code in pieces {
            let files_may_appear = self.files_may_appear;
            let targets_may_appear = self.targets_may_appear;
            let origin = CodeOrigin { plan: Some(plan), is_strict: true };
            let variables = unintended_values::variables_of(code, plan);
            let ((), outcome) = self.capture_errors(|checker| {
                checker.analyze_puppet(origin, variables, reached, |it| it.block(&code.statements))
            });
            self.take(outcome.map_err(|error| error.map_each(with_yaml_error_kind)));
            // Code that is not deferred is pure, so it makes neither files nor targets.
            if !code.is_deferred {
                self.files_may_appear = files_may_appear;
                self.targets_may_appear = targets_may_appear;
            }
        }
    }

    /// Sets up an analysis, lets `visit` lead it through some code, and reports what it finds.
    /// `variables` are those that the code starts with.
    pub(super) fn analyze_puppet(
        &mut self,
        origin: CodeOrigin,
        variables: Variables,
        reached: bool,
        visit: impl FnOnce(&mut Analysis),
    ) {
        self.files_may_appear = true;
        self.targets_may_appear = true;
        let definitions = self.runner.library.definitions(origin.plan);
        let mut report =
            |finding: Finding, is_certain: bool| self.report_finding(origin, finding, is_certain);
        let mut analysis = Analysis::new(definitions, puppet::DECLARATIONS, variables, &mut report);
        analysis.is_certain = reached;
        visit(&mut analysis);
    }

    /// Turns one finding of the analysis into errors or warnings.
    fn report_finding(&mut self, origin: CodeOrigin, finding: Finding, is_certain: bool) {
        let is_refusal = matches!(finding, Finding::Refusal(_));
        let ((), outcome) = match finding {
            Finding::Call { function, call, span, variables } => {
                let site =
                    CallSite { plan: origin.plan, function, call, span, variables, is_certain };
                self.diagnostics.errors.extend(misread_arguments(site));
                self.capture_errors(|checker| checker.check_call_site(site))
            }
            Finding::RubyCall(place) => {
                // Ruby can call any of the plan's functions.
                self.inventory_may_change = true;
                return self.runner.shared.puppet_need.note_function(place);
            }
            Finding::Error(error) | Finding::Refusal(error) => {
                self.capture_errors(|checker| checker.diagnostics.errors.add(error))
            }
        };
        let Err(error) = outcome else { return };
        let is_lacking = is_refusal || error.kind == kind::UNSUPPORTED;
        if is_certain || (origin.is_strict && is_lacking) {
            self.diagnostics.errors.add(error);
        } else {
            self.diagnostics.warn_from_error(POSSIBLE_ERROR_WARNING, error);
        }
    }

    /// Applies the checks that the function's entry in the table calls for.
    fn check_call_site(&mut self, site: CallSite) {
        let name = site.function.name;
        self.inventory_may_change |= effect_of(name) == Some(Effect::ChangesInventory);
        if site.function.has(Property::RendersTemplateFile) {
            self.check_template_call(site);
        }
        self.check_puppetdb_call(site);
        let Some(function) = find_function(name) else { return };
        match function.implementation {
            Implementation::ApplyOnly => {
                self.diagnostics.errors.add(apply_only::refusal(name).at(&site.call.place));
            }
            Implementation::Action(operation) => {
                self.check_action_call(site, ActionFunction { name, operation });
            }
            Implementation::Container => self.check_container_call(site),
            Implementation::Lookup => {
                if let Err(error) = self.runner.hiera.check() {
                    self.report(error, site.is_certain);
                }
            }
            Implementation::Immediate(_)
            | Implementation::Waiting(_)
            | Implementation::WithLambda(_) => {}
        }
    }

    /// Checks that the PuppetDB which a call would use is set up, without contacting it. That
    /// depends on the machine, so it is done only as a run starts.
    fn check_puppetdb_call(&mut self, site: CallSite) {
        let Some(position) = puppet::instance_argument(site.function.name) else { return };
        let argument = site.call.arguments.get(position);
        let name = argument.and_then(Expr::as_text);
        let is_known = argument.is_none() || name.is_some();
        if self.options.phase == CheckPhase::BeforeRun
            && is_known
            && let Err(error) = self.runner.inventory.puppetdb(name)
        {
            self.report(error.at(site.span), site.is_certain);
        }
    }

    /// Checks a call of `epp`, and the code in its template.
    fn check_template_call(&mut self, site: CallSite) {
        let Some((reference, place)) = site.literal_name() else { return };
        let source = puppet::template(self.runner, site.plan, reference);
        let Some(source) = self.take(source.map_err(|error| error.at(place))) else { return };
        let parsed = SourceText::whole(&source).template();
        let Some((template, has_parameter_list)) = self.take(parsed) else { return };

        let arguments = match &site.call.arguments[1..] {
            [] => Some(Vec::new()),
            [hash] => hash.entries(),
            _ => None,
        };
        // A template without a parameter list gets each of its arguments as a variable.
        let variables = match (arguments, has_parameter_list) {
            (Some(arguments), true) => {
                self.check_template_arguments(site, &template, &arguments);
                Variables::default()
            }
            (None, true) => Variables::default(),
            (Some(arguments), false) => {
                Variables::named(arguments.iter().map(|(name, ..)| *name).collect())
            }
            (None, false) => Variables::any(),
        };
        let origin = CodeOrigin { plan: site.plan, is_strict: false };
        self.enter(&source.name, |checker| {
            let reached = site.is_certain && !checker.rollout_may_be_empty;
            checker
                .analyze_puppet(origin, variables, reached, |analysis| analysis.lambda(&template));
        });
    }

    /// Checks the names and the types of a template's arguments against its parameter list.
    fn check_template_arguments(
        &mut self,
        site: CallSite,
        template: &Lambda,
        arguments: &[(&str, &Span, &Expr)],
    ) {
        let definitions = self.runner.library.definitions(site.plan);
        let is_undef = |value: &Expr| matches!(definitions.constant(value), Ok(Value::Undef));
        let mut errors: Vec<Error> = Vec::new();
        for (name, place, _) in arguments {
            errors.extend(
                template.unknown_parameter_error("the template", name).map(|it| it.at(place)),
            );
        }
        // An unknown name is probably a misspelling of the parameter that seems to be missing.
        let has_unknown_name = !errors.is_empty();
        for parameter in &template.parameters {
            let argument = arguments.iter().find(|(name, ..)| *name == parameter.name);
            errors.extend(match (argument, &parameter.default) {
                (Some((.., value)), Some(_)) if is_undef(value) => None,
                (Some((.., value)), _) => {
                    definitions.type_mismatch(parameter, value, site.variables)
                }
                (None, None) if !has_unknown_name => {
                    Some(parameter.missing_error("the template").at(site.span))
                }
                (None, _) => None,
            });
        }
        for error in errors {
            self.report(error, site.is_certain);
        }
    }
}
