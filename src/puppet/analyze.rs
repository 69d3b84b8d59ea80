//! Finds out what can be known about code without running it.
//!
//! The analysis only reports findings, each with whether it is certain to be reached. Its caller
//! decides which of them are errors.

use std::collections::HashSet;
use std::mem::{replace, take};

use super::definitions::Definitions;
use super::eval::{SHELL_VARIABLE_HINT, is_member, outside_apply, suggest_member};
use super::eval_error;
use super::functions::{BUILT_INS, Declaration, Declarations, Effect, Property, find_declaration};
use super::syntax::{Call, Expr, ExprKind, Lambda, Operator, Parameter};
use super::types::ParameterType;
use super::value::Value;
use super::variables::Variables;
use crate::model::{Error, Span, kind};

/// Returns whether the expression's value depends only on the variables that it names, and it
/// changes nothing. Such code can be evaluated without a host.
pub fn is_pure(expr: &Expr) -> bool {
    let is_pure_call = |call: &Call| match BUILT_INS.declaration(&call.name) {
        Some(function) => function.effect == Effect::Pure,
        None => call.is_method && is_member(&call.name),
    };
    !matches!(&expr.kind, ExprKind::Call(call) if !is_pure_call(call)) && expr.parts().all(is_pure)
}

/// Returns the error for `.stdout` or `.stderr` in a file that has nothing to do with containers.
/// Only a `ContainerResult` has these members, and they are often tried on a command's result.
fn misplaced_stream_member(call: &Call) -> Option<Error> {
    let name = &call.name;
    let file = &call.place.source.text;
    let is_misplaced = ["stdout", "stderr"].contains(&name.as_str())
        && !["run_container", "ContainerResult"].iter().any(|word| file.contains(word));
    is_misplaced.then(|| {
        let msg = format!("only a ContainerResult has the member '{name}'");
        eval_error(msg, format!("write ['{name}'], which works for any result")).at(&call.place)
    })
}

/// Something that an `Analysis` reports to its caller.
pub enum Finding<'a> {
    /// A call that only the host can check: that of a host's function, or of one that renders a
    /// template file. `variables` are those that may be set at that point.
    Call {
        function: &'static Declaration,
        call: &'a Call,
        span: &'a Span,
        variables: &'a Variables,
    },
    /// A call, at this place, of a function that a module defines in Ruby.
    RubyCall(&'a Span),
    /// Code that fails if it is reached.
    Error(Error),
    /// A call of a function that cannot be loaded, or code that only an `apply` block could hold.
    Refusal(Error),
}

/// A walk through code, and through the functions of modules that it calls.
pub struct Analysis<'a> {
    definitions: &'a Definitions,
    host_functions: &'a dyn Declarations,
    /// This receives each finding, with the value that `is_certain` has there.
    report: &'a mut dyn FnMut(Finding, bool),
    /// The functions of modules that have been analyzed already.
    visited_functions: HashSet<String>,
    variables: Variables,
    /// Whether the code at this point will be reached, unless something fails first.
    pub is_certain: bool,
    /// Whether the plan or the function may have ended by this point.
    may_have_ended: bool,
}

impl<'a> Analysis<'a> {
    /// Starts an analysis of code that is given `variables`.
    pub fn new(
        definitions: &'a Definitions,
        host_functions: &'a dyn Declarations,
        variables: Variables,
        report: &'a mut dyn FnMut(Finding, bool),
    ) -> Self {
        Self {
            definitions,
            host_functions,
            report,
            visited_functions: HashSet::new(),
            variables,
            is_certain: true,
            may_have_ended: false,
        }
    }

    /// Analyzes the parameters and the body of a lambda, a plan, a function or a template.
    pub fn lambda(&mut self, lambda: &Lambda) {
        let outer_count = self.variables.count();
        let outer_assigned = take(&mut self.variables.assigned);
        for parameter in &lambda.parameters {
            if let Some(declared) = &parameter.declared_type {
                self.expr(declared);
            }
            self.conditionally(|analysis| analysis.default_of(parameter));
            self.variables.declare_parameter(&parameter.name, self.definitions.type_of(parameter));
        }
        self.block(&lambda.body);
        self.variables.truncate(outer_count);
        self.variables.assigned = outer_assigned;
    }

    fn default_of(&mut self, parameter: &Parameter) {
        let Some(default) = &parameter.default else { return };
        self.expr(default);
        // A default of undef that the type forbids is a common way to make the caller give a value.
        if !matches!(default.kind, ExprKind::Literal(Value::Undef)) {
            self.report_errors(self.definitions.type_mismatch(parameter, default, &self.variables));
        }
    }

    /// Analyzes statements in the current scope.
    pub fn block(&mut self, statements: &[Expr]) {
        statements.iter().for_each(|statement| self.expr(statement));
    }

    /// Analyzes code that may not run. If that code may return, what follows it is uncertain too.
    fn conditionally(&mut self, visit: impl FnOnce(&mut Self)) {
        let was_certain = replace(&mut self.is_certain, false);
        let assigned_count = self.variables.assigned.len();
        visit(self);
        self.variables.assigned.truncate(assigned_count);
        self.is_certain = was_certain && !self.may_have_ended;
    }

    fn branch<'e>(&mut self, code: impl IntoIterator<Item = &'e Expr>) {
        self.conditionally(|analysis| code.into_iter().for_each(|expr| analysis.expr(expr)));
    }

    fn report_errors(&mut self, errors: impl IntoIterator<Item = Error>) {
        for error in errors {
            (self.report)(Finding::Error(error), self.is_certain);
        }
    }

    fn expr(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::Catalog(construct) => {
                let error = outside_apply(construct).at(&expr.span);
                (self.report)(Finding::Refusal(error), self.is_certain);
            }
            ExprKind::Assign(sides) => {
                let [target, value] = &**sides;
                self.expr(value);
                let errors = self.variables.assign(target, Some(value));
                self.report_errors(errors);
            }
            _ => {
                self.children(expr);
                self.check(expr);
            }
        }
    }

    /// Analyzes the children of an expression, treating those that it may skip as branches.
    fn children(&mut self, expr: &Expr) {
        match &expr.kind {
            ExprKind::If(branches, otherwise) => {
                for (index, (condition, block)) in branches.iter().enumerate() {
                    if index == 0 {
                        self.expr(condition);
                        self.branch(block);
                    } else {
                        self.branch(std::iter::once(condition).chain(block));
                    }
                }
                self.branch(otherwise);
            }
            ExprKind::Case { subject, branches, .. } => {
                self.expr(subject);
                for (options, block) in branches {
                    self.branch(options.iter().chain(block));
                }
            }
            ExprKind::Binary(Operator::And | Operator::Or, operands) => {
                self.expr(&operands[0]);
                self.branch([&operands[1]]);
            }
            other => {
                other.children().into_iter().for_each(|child| self.expr(child));
                self.is_certain &= !self.may_have_ended;
            }
        }
    }

    /// Checks an expression itself, once its children have been analyzed.
    fn check(&mut self, expr: &Expr) {
        let error = match &expr.kind {
            ExprKind::Variable(name) => self.variables.unknown_variable_error(name),
            ExprKind::TypeName(name) => self.definitions.named(name).err().map(|error| {
                // Puppet reads `${HOME}` in a string as a type.
                let is_in_text = expr.span.source.text[..expr.span.range().start].ends_with("${");
                if is_in_text { error.hint(SHELL_VARIABLE_HINT) } else { error }
            }),
            ExprKind::Regex(regexp) => regexp.compiled().err(),
            ExprKind::Access(name, parameters) if matches!(name.kind, ExprKind::TypeName(_)) => {
                // This code does not fail, so it is reported as uncertain, which makes a warning.
                if let Some(warning) = self.range_with_a_dash(parameters) {
                    (self.report)(Finding::Error(warning), false);
                }
                None
            }
            ExprKind::Call(call) => return self.call(call, &expr.span),
            _ => None,
        };
        self.report_errors(error.map(|error| error.at(&expr.span)));
    }

    /// Returns a warning for a type such as `Integer[7-8]`, which is valid but hardly what was
    /// meant.
    fn range_with_a_dash(&self, parameters: &[Expr]) -> Option<Error> {
        let [only] = parameters else { return None };
        let ExprKind::Binary(Operator::Subtract, operands) = &only.kind else { return None };
        let [low, high] = &**operands;
        let bound = self.definitions.constant(only).ok()?;
        let msg = format!("{} is a subtraction, so the only bound is {bound}", only.span.text());
        let hint = format!("a range is written [{}, {}]", low.span.text(), high.span.text());
        Some(eval_error(msg, hint).at(&only.span))
    }

    fn call(&mut self, call: &Call, span: &Span) {
        match find_declaration(self.host_functions, &call.name) {
            Some(function) => self.declared_function(function, call, span),
            None if call.is_method && is_member(&call.name) => {
                self.report_errors(misplaced_stream_member(call));
            }
            None if self.definitions.ruby_function_owner(&call.name).is_some() => {
                (self.report)(Finding::RubyCall(&call.place), self.is_certain);
            }
            None => self.module_function(call, span),
        }
        self.conditionally(|analysis| call.lambda.iter().for_each(|it| analysis.lambda(it)));
    }

    /// Analyzes a call of a function that has an entry in one of the tables.
    fn declared_function(&mut self, function: &'static Declaration, call: &Call, span: &Span) {
        let is_hosts = self.host_functions.declaration(function.name).is_some();
        if is_hosts || function.has(Property::RendersTemplateFile) {
            let finding = Finding::Call { function, call, span, variables: &self.variables };
            (self.report)(finding, self.is_certain);
        }
        if function.has(Property::TestsVariables) {
            for name in call.arguments.iter().filter_map(|it| it.as_text()?.strip_prefix('$')) {
                self.variables.allow(name);
            }
        }
        // A failure in a branch leaves the rest certain, since that means "unless something fails".
        self.may_have_ended |=
            function.has(Property::Returns) || (self.is_certain && function.has(Property::Fails));
    }

    /// Checks a call against a module's function, and analyzes that function on its first call.
    fn module_function(&mut self, call: &Call, span: &Span) {
        let function = match self.definitions.function(&call.name, self.host_functions) {
            Ok(function) => function,
            Err(mut error) => {
                let is_not_found = error.kind == kind::PARAMETERS && error.place.is_none();
                if call.is_method && is_not_found {
                    error = suggest_member(error, &call.name);
                }
                return (self.report)(Finding::Refusal(error.at(&call.place)), self.is_certain);
            }
        };
        if !call.has_splat() {
            let given = call.arguments.len();
            if !function.takes(given) {
                self.report_errors([function.argument_count_error(&call.name, given).at(span)]);
            }
            for (parameter, argument) in function.parameters.iter().zip(&call.arguments) {
                self.report_errors(self.definitions.type_mismatch(
                    parameter,
                    argument,
                    &self.variables,
                ));
            }
        }
        if self.visited_functions.insert(call.name.clone()) {
            let caller_variables = take(&mut self.variables);
            let caller_may_have_ended = take(&mut self.may_have_ended);
            let caller_is_certain = self.is_certain;
            self.lambda(&function);
            self.variables = caller_variables;
            self.may_have_ended = caller_may_have_ended;
            self.is_certain = caller_is_certain;
        }
    }
}

impl Definitions {
    /// Returns the error if `argument` is certain not to be of the type that a function's or a
    /// template's parameter declares.
    pub fn type_mismatch(
        &self,
        parameter: &Parameter,
        argument: &Expr,
        variables: &Variables,
    ) -> Option<Error> {
        let expected = self.type_of(parameter)?;
        let found = match self.constant(argument) {
            Ok(value) => (!expected.takes(&value)).then(|| value.describe())?,
            Err(_) => {
                let given = variables.type_of(argument).filter(|given| expected.excludes(given))?;
                (!given.takes(&Value::Undef)).then(|| given.to_string())?
            }
        };
        let msg = format!("${} must be {expected}, not {found}", parameter.name);
        let hint = format!("the type is declared at {}", parameter.declared_type.as_ref()?.span);
        Some(eval_error(msg, hint).at(&argument.span))
    }

    /// Returns the parameter's type, if it declares a valid one and takes a single argument.
    fn type_of(&self, parameter: &Parameter) -> Option<ParameterType> {
        let declared = parameter.declared_type.as_ref().filter(|_| !parameter.captures_rest)?;
        Some(ParameterType::new(self.declared(declared).ok()?, declared.span.text()))
    }
}
