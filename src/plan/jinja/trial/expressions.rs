//! Evaluates the expressions of a trial. Of one that depends on an unknown value, it evaluates the
//! parts that do not.

use std::collections::{BTreeMap, HashMap};

use minijinja::machinery::{self, CodeGenerator, Instruction, ast};
use minijinja::{AutoEscape, ErrorKind, Value as Jinja};

use super::{FailureCause, Jump, TextOrigin, TrialFailure, Truth, Walker};
use crate::inventory::is_unavailable;
use crate::model::{Error, Span, Unknown, UnknownReason};
use crate::plan::jinja::convert::Converted;
use crate::plan::jinja::evaluation_errors::explain_evaluation_error;
use crate::plan::jinja::filters;
use crate::plan::jinja::free_variables::IMPLICIT_VARIABLES;
use crate::plan::jinja::operands::all_guards;
use crate::plan::jinja::template_file::line_span;
use crate::plan::jinja::tracking::{self, EvaluationRecord};
use crate::plan::jinja::variables::EvaluationContext;

/// The work of setting one evaluation up, in the units of the limit on one rendering.
const WORK_PER_EVALUATION: u64 = 20;
/// The filters that may be given an undefined value, as their input or as an argument.
const FILTERS_OF_UNDEFINED: [&str; 3] = ["default", "d", "ternary"];

/// What minijinja has made of one expression.
pub enum Evaluation {
    Value(Jinja),
    Error(minijinja::Error),
    /// It has read a value that only a run has.
    Unknown,
    /// It has read one of the inventory's values that no run can read either.
    Unreadable(Error),
}

/// What an expression comes to, once any failure in it has been recorded.
pub enum Outcome {
    Known(Jinja),
    /// Its value is not known. Whether it is true may still be, as in `unknown and false`.
    Unknown(Option<bool>),
    Fails,
}

impl Outcome {
    pub fn truth(&self) -> Truth {
        match self {
            Self::Known(value) => Truth::Known(value.is_true()),
            Self::Unknown(truth) => truth.map_or(Truth::Unknown, Truth::Known),
            Self::Fails => Truth::Fails,
        }
    }
}

impl<'t> Walker<'t> {
    /// Tries an expression whose value is written out.
    pub(super) fn print(&mut self, expr: &ast::Expr<'t>, is_certain: bool) {
        let Outcome::Known(value) = self.need(expr, is_certain) else { return };
        let (text, record) = tracking::track(|| filters::as_text(&value, self.purpose));
        let evaluation = self.classify(text, record);
        self.record_any_failure(expr, evaluation, is_certain);
    }

    /// Tries an expression whose value is only kept, and so may be undefined. Returns the value if
    /// it is known.
    pub(super) fn keep(&mut self, expr: &ast::Expr<'t>, is_certain: bool) -> Option<Jinja> {
        match self.evaluate(expr) {
            Evaluation::Value(value) => return Some(value),
            Evaluation::Unknown => _ = self.need_parts(expr, false),
            failure => self.record_any_failure(expr, failure, is_certain),
        }
        None
    }

    /// Tries an expression whose value must be defined.
    pub(super) fn need(&mut self, expr: &ast::Expr<'t>, is_certain: bool) -> Outcome {
        let failure = match self.evaluate(expr) {
            // An `if` without `else` gives an undefined value that may be used, and only minijinja
            // can tell the two kinds apart.
            Evaluation::Value(value) if value.is_undefined() => {
                match self.evaluate_then(expr, Some(Instruction::Not)) {
                    Evaluation::Value(_) => return Outcome::Known(value),
                    failure => failure,
                }
            }
            Evaluation::Value(value) => return Outcome::Known(value),
            Evaluation::Unknown => return self.need_parts(expr, is_certain),
            failure => failure,
        };
        self.record_any_failure(expr, failure, is_certain);
        Outcome::Fails
    }

    /// Tries those parts of an expression with an unknown value that must be defined.
    fn need_parts(&mut self, expr: &ast::Expr<'t>, is_certain: bool) -> Outcome {
        use ast::{BinOpKind, Expr, UnaryOpKind};
        match expr {
            Expr::BinOp(both) if matches!(both.op, BinOpKind::ScAnd | BinOpKind::ScOr) => {
                self.need_either(both, is_certain)
            }
            Expr::UnaryOp(not) if matches!(not.op, UnaryOpKind::Not) => {
                match self.need(&not.expr, is_certain).truth() {
                    Truth::Known(truth) => Outcome::Unknown(Some(!truth)),
                    Truth::Unknown => Outcome::Unknown(None),
                    Truth::Fails => Outcome::Fails,
                }
            }
            Expr::Filter(filter)
                if let Some(input) = filter.expr.as_ref().filter(|_| is_guard(filter.name)) =>
            {
                match self.need(input, is_certain) {
                    Outcome::Known(_) => Outcome::Unknown(None),
                    outcome => outcome,
                }
            }
            Expr::IfExpr(choice) => {
                let then = &choice.true_expr;
                match self.need(&choice.test_expr, is_certain).truth() {
                    Truth::Known(true) => self.need_all([then], is_certain),
                    Truth::Known(false) => self.need_all(&choice.false_expr, is_certain),
                    Truth::Unknown => {
                        self.need_all([then].into_iter().chain(&choice.false_expr), false);
                        Outcome::Unknown(None)
                    }
                    Truth::Fails => Outcome::Fails,
                }
            }
            Expr::BinOp(_) | Expr::GetAttr(_) => self.need_all(operands(expr), is_certain),
            _ => {
                operands(expr).into_iter().for_each(|part| self.pass_on(part, is_certain));
                Outcome::Unknown(None)
            }
        }
    }

    fn need_all<'e>(
        &mut self,
        parts: impl IntoIterator<Item = &'e ast::Expr<'t>>,
        is_certain: bool,
    ) -> Outcome
    where
        't: 'e,
    {
        let mut outcome = Outcome::Unknown(None);
        for part in parts {
            if matches!(self.need(part, is_certain), Outcome::Fails) {
                outcome = Outcome::Fails;
            }
        }
        outcome
    }

    /// Tries a part that goes to a filter or into a list. Most filters refuse an undefined value, but
    /// a few do not, so the part's being undefined is no certain failure. An operator's in it is.
    fn pass_on(&mut self, part: &ast::Expr<'t>, is_certain: bool) {
        use ast::{BinOpKind, Expr};
        let is_never_undefined = matches!(
            part,
            Expr::BinOp(both) if !matches!(both.op, BinOpKind::ScAnd | BinOpKind::ScOr)
        );
        self.need(part, is_certain && is_never_undefined);
    }

    /// Tries the sides of `and` or `or`.
    fn need_either(&mut self, both: &ast::BinOp<'t>, is_certain: bool) -> Outcome {
        let deciding = matches!(both.op, ast::BinOpKind::ScOr);
        let is_left_known = match self.need(&both.left, is_certain).truth() {
            Truth::Known(truth) if truth == deciding => return Outcome::Unknown(Some(deciding)),
            Truth::Known(_) => true,
            Truth::Unknown => false,
            Truth::Fails => return Outcome::Fails,
        };
        match self.need(&both.right, is_certain && is_left_known).truth() {
            Truth::Known(truth) if is_left_known || truth == deciding => {
                Outcome::Unknown(Some(truth))
            }
            Truth::Fails if is_left_known => Outcome::Fails,
            _ => Outcome::Unknown(None),
        }
    }

    pub(super) fn evaluate(&mut self, expr: &ast::Expr<'t>) -> Evaluation {
        self.evaluate_then(expr, None)
    }

    /// Has minijinja evaluate an expression, and then apply one more instruction to its value.
    fn evaluate_then(&mut self, expr: &ast::Expr<'t>, last: Option<Instruction<'t>>) -> Evaluation {
        let mut generator = CodeGenerator::new(self.text.name, self.text.guarded);
        generator.compile_expr(expr);
        if let Some(last) = last {
            generator.add(last);
        }
        let (instructions, _) = generator.finish();
        let mut context = HashMap::new();
        for instruction in (0..).map_while(|index| instructions.get(index)) {
            match instruction {
                Instruction::CallBlock(_) | Instruction::CallFunction("super", _) => {
                    return Evaluation::Unknown;
                }
                Instruction::Lookup(name) | Instruction::CallFunction(name, _) => {
                    context.extend(self.variable(name).map(|value| (name.to_string(), value)));
                }
                _ => {}
            }
        }
        let ((value, fuel), record) = tracking::track(|| {
            let context = Jinja::from_object(EvaluationContext(context));
            let no_blocks = BTreeMap::new();
            let mut unused = String::new();
            let output = &mut machinery::make_string_output(&mut unused);
            let escape = AutoEscape::None;
            match machinery::eval(
                self.environment,
                &instructions,
                context,
                &no_blocks,
                output,
                escape,
            ) {
                Ok((value, state)) => (Ok(value.unwrap_or_default()), state.fuel_levels()),
                Err(error) => (Err(error), None),
            }
        });
        self.add_work(WORK_PER_EVALUATION + fuel.map_or(0, |(consumed, _)| consumed));
        self.classify(value, record)
    }

    fn classify(
        &mut self,
        value: Result<Jinja, minijinja::Error>,
        record: EvaluationRecord,
    ) -> Evaluation {
        if value.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutOfFuel) {
            self.jump = Some(Jump::ToEnd);
        }
        let Some(unknown) = record.read_unknown.as_ref().or(record.nested_unknown.as_ref()) else {
            return value.map_or_else(Evaluation::Error, Evaluation::Value);
        };
        let is_never_read = unknown.reason == UnknownReason::Unreadable
            && record.read_unknown.is_some()
            && unknown.cause.as_ref().is_some_and(|cause| !is_unavailable(cause));
        if is_never_read {
            Evaluation::Unreadable(unknown.error(self.text.name))
        } else {
            Evaluation::Unknown
        }
    }

    /// Returns a variable's value, or `None` if only minijinja itself could have one of that name.
    pub(super) fn variable(&mut self, name: &str) -> Option<Converted> {
        let may_be_set = IMPLICIT_VARIABLES.contains(&name)
            || (self.is_deferred && self.own_names.is_none_or(|names| names.bound.contains(name)));
        match self.locals.get(name) {
            Some(Some(value)) => Some(Converted::Known(value.clone())),
            None if !may_be_set => self.variables.get(name).cloned(),
            _ => {
                self.trial.has_gaps = true;
                Some(Converted::Unknown(Unknown::not_tried().into()))
            }
        }
    }

    fn record_any_failure(&mut self, expr: &ast::Expr<'t>, failure: Evaluation, is_certain: bool) {
        let (error, cause) = match failure {
            Evaluation::Value(_) | Evaluation::Unknown => return,
            Evaluation::Unreadable(error) => (error, FailureCause::NoValue),
            Evaluation::Error(error) => self.explain_missing(expr, &error).unwrap_or_else(|| {
                let fallback = match self.text.origin {
                    TextOrigin::File(_) => self.place_of(expr).text().to_owned(),
                    TextOrigin::Plan(_) => self.text.guarded.to_owned(),
                };
                (
                    explain_evaluation_error(&error, self.text.guarded, &fallback),
                    FailureCause::Other,
                )
            }),
        };
        let error = error.at(&self.place_of(expr));
        self.trial.failures.push(TrialFailure { site: self.site, error, is_certain, cause });
    }

    /// Returns the line of a file on which an expression ends, or else the plan's whole string.
    pub(super) fn place_of(&self, expr: &ast::Expr) -> Span {
        match self.text.origin {
            TextOrigin::Plan(span) => span.clone(),
            TextOrigin::File(source) => {
                let before = self.text.guarded.get(..expr.span().end_offset as usize);
                line_span(source, before.map(|text| text.matches('\n').count() + 1))
            }
        }
    }
}

/// Returns whether a filter is one of the guards, each of which passes its input on.
fn is_guard(filter: &str) -> bool {
    all_guards().any(|guard| guard == filter)
}

/// Returns the parts of an expression that are most likely mistakes if they are undefined.
pub fn operands<'e, 't>(expr: &'e ast::Expr<'t>) -> Vec<&'e ast::Expr<'t>> {
    use ast::{CallArg, Expr};
    let values = |arguments: &'e [CallArg<'t>]| {
        arguments.iter().map(|argument| match argument {
            CallArg::Pos(value)
            | CallArg::Kwarg(_, value)
            | CallArg::PosSplat(value)
            | CallArg::KwargSplat(value) => value,
        })
    };
    match expr {
        Expr::Filter(filter) if FILTERS_OF_UNDEFINED.contains(&filter.name) => Vec::new(),
        Expr::Filter(filter) => filter.expr.iter().chain(values(&filter.args)).collect(),
        Expr::GetAttr(member) => vec![&member.expr],
        Expr::GetItem(item) => vec![&item.expr, &item.subscript_expr],
        Expr::Slice(slice) => vec![&slice.expr],
        Expr::UnaryOp(one) => vec![&one.expr],
        Expr::BinOp(both) => vec![&both.left, &both.right],
        Expr::Compare(chain) => vec![&chain.expr],
        Expr::List(list) => list.items.iter().collect(),
        Expr::Tuple(tuple) => tuple.items.iter().collect(),
        Expr::Map(map) => map.values.iter().collect(),
        // A macro, or a method such as `get`, may be ready for an undefined argument.
        Expr::Call(call) if let Expr::GetAttr(method) = &call.expr => vec![&method.expr],
        Expr::Call(call) => vec![&call.expr],
        Expr::Var(_) | Expr::Const(_) | Expr::IfExpr(_) | Expr::Test(_) => Vec::new(),
    }
}
