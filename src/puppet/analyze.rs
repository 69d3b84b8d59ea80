//! What can be told of code without running it.

use std::collections::HashSet;
use std::mem::take;

use super::definitions::Definitions;
use super::eval::{Evaluator, SHELL_VARIABLE, is_member, outside_apply};
use super::eval_error;
use super::functions::{self, Usage};
use super::syntax::{Call, Expr, ExprKind, Lambda, Operator, Parameter};
use super::types::ParameterType;
use super::value::Value;
use super::variables::Variables;
use crate::model::{Error, Span, kind};

/// These can reach the host, or see variables that they do not name.
const IMPURE: [&str; 10] = [
    "call",
    "convert_to",
    "defined",
    "epp",
    "fail",
    "getvar",
    "inline_epp",
    "new",
    "strftime",
    "unwrap",
];

/// Whether its value depends only on the variables that it names, and it changes nothing.
pub fn is_pure(expr: &Expr) -> bool {
    let is_pure_call = |call: &Call| match functions::find(&call.name) {
        Some(usage) => !IMPURE.contains(&usage.name()),
        None => call.is_method && is_member(&call.name),
    };
    let inner = expr.kind.lambda().into_iter().flat_map(Lambda::children);
    (!matches!(&expr.kind, ExprKind::Call(call) if !is_pure_call(call)))
        && expr.kind.children().into_iter().chain(inner).all(is_pure)
}

pub enum Finding<'a> {
    /// Of a function that is the host's, or is `epp`.
    Call(&'a Call, &'a Span, &'a Variables),
    /// Something that fails if it is reached.
    Error(Error),
    /// A function that cannot be had, or something that only `apply` could use.
    Refusal(Error),
}

/// Goes through code, and the functions of modules that it calls.
pub struct Analysis<'a> {
    definitions: &'a Definitions,
    host_functions: &'a [Usage],
    /// With whether it will be reached, unless something fails first.
    note: &'a mut dyn FnMut(Finding, bool),
    seen: HashSet<String>,
    variables: Variables,
    pub is_certain: bool,
    /// Whether the plan or the function may have ended by this point.
    may_have_left: bool,
}

impl<'a> Analysis<'a> {
    pub fn new(
        definitions: &'a Definitions,
        host_functions: &'a [Usage],
        variables: Variables,
        note: &'a mut dyn FnMut(Finding, bool),
    ) -> Self {
        Self {
            definitions,
            host_functions,
            note,
            seen: HashSet::new(),
            variables,
            is_certain: true,
            may_have_left: false,
        }
    }

    pub fn lambda(&mut self, lambda: &Lambda) {
        let outer = self.variables.count();
        let assigned = take(&mut self.variables.assigned);
        for parameter in &lambda.parameters {
            parameter.kind.iter().for_each(|kind| self.expr(kind));
            self.perhaps(|analysis| {
                let Some(default) = &parameter.default else { return };
                analysis.expr(default);
                // An undef is a common way to make the caller give a value.
                if !matches!(default.kind, ExprKind::Literal(Value::Undef)) {
                    analysis.mistake(analysis.definitions.type_mismatch(
                        parameter,
                        default,
                        &analysis.variables,
                    ));
                }
            });
            self.variables.declare_parameter(&parameter.name, self.definitions.kind_of(parameter));
        }
        self.block(&lambda.body);
        self.variables.truncate(outer);
        self.variables.assigned = assigned;
    }

    pub fn block(&mut self, statements: &[Expr]) {
        statements.iter().for_each(|statement| self.expr(statement));
    }

    /// What follows a part that may return is not certain either.
    fn perhaps(&mut self, visit: impl FnOnce(&mut Self)) {
        let before = std::mem::replace(&mut self.is_certain, false);
        let assigned = self.variables.assigned.len();
        visit(self);
        self.variables.assigned.truncate(assigned);
        self.is_certain = before && !self.may_have_left;
    }

    fn branch<'e>(&mut self, code: impl IntoIterator<Item = &'e Expr>) {
        self.perhaps(|analysis| code.into_iter().for_each(|expr| analysis.expr(expr)));
    }

    fn mistake(&mut self, error: Option<Error>) {
        error.into_iter().for_each(|error| (self.note)(Finding::Error(error), self.is_certain));
    }

    fn expr(&mut self, expr: &Expr) {
        let children = expr.kind.children();
        let sure = match &expr.kind {
            ExprKind::Catalog(what) => {
                return (self.note)(
                    Finding::Refusal(outside_apply(what).at(&expr.span)),
                    self.is_certain,
                );
            }
            ExprKind::Assign(both) => {
                self.expr(&both[1]);
                let errors = self.variables.assign(&both[0], Some(&both[1]));
                return errors.into_iter().for_each(|error| self.mistake(Some(error)));
            }
            ExprKind::If(..)
            | ExprKind::Case { .. }
            | ExprKind::Binary(Operator::And | Operator::Or, _) => 1,
            _ => children.len(),
        };
        children[..sure].iter().for_each(|child| self.expr(child));
        match &expr.kind {
            ExprKind::If(branches, otherwise) => {
                for (index, (test, block)) in branches.iter().enumerate() {
                    self.branch((index > 0).then_some(test).into_iter().chain(block));
                }
                self.branch(otherwise);
            }
            ExprKind::Case { branches, .. } => branches
                .iter()
                .for_each(|(options, block)| self.branch(options.iter().chain(block))),
            _ => self.branch(children[sure..].iter().copied()),
        }
        let mistake = match &expr.kind {
            ExprKind::Variable(name) => self.variables.read(name),
            ExprKind::TypeName(name) => self.definitions.named(name).err().map(|error| {
                let is_in_text = expr.span.source.text[..expr.span.range().start].ends_with("${");
                if is_in_text { error.hint(SHELL_VARIABLE) } else { error }
            }),
            ExprKind::Regex(regexp) => regexp.compiled().err(),
            ExprKind::Access(name, parameters) if matches!(name.kind, ExprKind::TypeName(_)) => {
                let slip = self.range_with_a_dash(parameters);
                return slip.into_iter().for_each(|it| (self.note)(Finding::Error(it), false));
            }
            ExprKind::Call(call) => return self.call(call, &expr.span),
            _ => None,
        };
        self.mistake(mistake.map(|error| error.at(&expr.span)));
    }

    /// `Integer[7-8]` is valid, but hardly says what was meant.
    fn range_with_a_dash(&self, parameters: &[Expr]) -> Option<Error> {
        let [only @ Expr { kind: ExprKind::Binary(Operator::Subtract, both), .. }] = parameters
        else {
            return None;
        };
        let bound = self.definitions.constant(only).ok()?;
        let msg = format!("{} is a subtraction, so the only bound is {bound}", only.span.text());
        let hint = format!("a range is written [{}, {}]", both[0].span.text(), both[1].span.text());
        Some(eval_error(msg, hint).at(&only.span))
    }

    fn call(&mut self, call: &Call, span: &Span) {
        let name = &*call.name;
        if name == "epp" || Usage::find(self.host_functions, name).is_some() {
            (self.note)(Finding::Call(call, span, &self.variables), self.is_certain);
        } else if functions::find(name).is_none() && !(call.is_method && is_member(name)) {
            self.module_function(call, span);
        }
        if name == "defined" {
            let asked = call.arguments.iter().filter_map(|it| it.as_text()?.strip_prefix('$'));
            asked.for_each(|name| self.variables.allow(name));
        }
        self.may_have_left |=
            name == "return" || (self.is_certain && ["fail", "fail_plan"].contains(&name));
        self.perhaps(|analysis| call.lambda.iter().for_each(|lambda| analysis.lambda(lambda)));
    }

    fn module_function(&mut self, call: &Call, span: &Span) {
        let lambda = match self.definitions.function(&call.name, self.host_functions) {
            Ok(lambda) => lambda,
            Err(mut error) => {
                if call.is_method && error.kind == kind::PARAMETERS && error.place.is_none() {
                    error = Evaluator::suggest_member(error, &call.name);
                }
                return (self.note)(Finding::Refusal(error.at(&call.place)), self.is_certain);
            }
        };
        if !call.has_splat() {
            let argument_count_error = (!lambda.takes(call.arguments.len()))
                .then(|| lambda.argument_count_error(&call.name, call.arguments.len()));
            self.mistake(argument_count_error.map(|error| error.at(span)));
            for (parameter, argument) in lambda.parameters.iter().zip(&call.arguments) {
                self.mistake(self.definitions.type_mismatch(parameter, argument, &self.variables));
            }
        }
        if self.seen.insert(call.name.clone()) {
            let outer = (take(&mut self.variables), take(&mut self.may_have_left), self.is_certain);
            self.lambda(&lambda);
            (self.variables, self.may_have_left, self.is_certain) = outer;
        }
    }
}

impl Definitions {
    /// The error that giving this to a function's or a template's parameter is certain to be.
    pub fn type_mismatch(
        &self,
        parameter: &Parameter,
        given: &Expr,
        variables: &Variables,
    ) -> Option<Error> {
        let (wanted, written) = (self.kind_of(parameter)?, parameter.kind.as_ref()?);
        let found = match self.constant(given) {
            Ok(value) => (!wanted.takes(&value)).then(|| value.describe())?,
            Err(_) => {
                let kind = variables.kind_of(given).filter(|kind| wanted.excludes(kind))?;
                (!kind.takes(&Value::Undef)).then(|| kind.to_string())?
            }
        };
        let msg = format!("${} must be {wanted}, not {found}", parameter.name);
        Some(eval_error(msg, format!("the type is declared at {}", written.span)).at(&given.span))
    }

    fn kind_of(&self, parameter: &Parameter) -> Option<ParameterType> {
        let written = parameter.kind.as_ref().filter(|_| !parameter.captures_rest)?;
        Some(ParameterType::new(self.declared(written).ok()?, written.span.text()))
    }
}
