//! Jinja in a plan's strings, on minijinja. Nothing outside this folder names that crate.

mod conditions;
mod convert;
mod environment;
mod filters;
mod free_variables;
mod includes;
mod inventory;
mod lazy_collection;
mod lint_unevaluated;
mod members;
mod operands;
mod places;
mod syntax_errors;
mod template_file;
#[cfg(test)]
mod tests;
mod tokens;
mod tracking;
mod variables;
mod vocabulary;

use minijinja::machinery::{self, Token, tokenize};
use minijinja::{ErrorKind, Value as Jinja};

pub use conditions::FALSE_TEXT_HINT;
pub use filters::SECRET_HINT;
pub use inventory::evaluate_inventory_variable;
pub use lint_unevaluated::unevaluated_jinja;
pub use members::{StaticType, StaticTypes};
pub use template_file::Document;
pub use variables::Variables;

use super::syntax::parse::invalid;
use crate::model::{
    Error, Errors, MAX_DIAGNOSTICS, REDACTED, Result, Span, Unknown, Value, did_you_mean, kind,
};
use crate::puppet::VisibleNames;
use convert::from_jinja;
use environment::environment;
use members::Members;
use places::{locate, range};
use variables::INVENTORY_FUNCTIONS;
use vocabulary::check_filters_and_tests;

/// The compiler recurses on chains of operators, so their length bounds the stack.
const MAX_TOKENS: usize = 1000;
/// What a sensitive value turns into inside text. Noncharacters, which nobody types.
const SECRET_MARK: &str = "\u{FDD0}\u{FDD1}";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// The value may reach a target, where a null or a redacted secret inside text would do harm.
    Acting,
    /// As for `Acting`, but the value is only handed on, to a later step or another plan. So it
    /// may be unknown.
    Passing,
    /// The value decides whether a step runs.
    Testing,
    Showing,
    /// The text becomes a file, where a secret is meant to go.
    Rendering,
}

impl Purpose {
    /// What a called plan returns may go on to a target; the outermost plan's value is only shown.
    pub fn of_return(depth: usize) -> Self {
        if depth == 0 { Self::Showing } else { Self::Passing }
    }

    /// Whether the value may be unknown for this reason. A dry run lists the step instead.
    pub fn allows(self, unknown: &Unknown) -> bool {
        matches!(self, Self::Passing | Self::Showing) && !unknown.is_not_tried()
    }

    fn reaches_a_target(self) -> bool {
        matches!(self, Self::Acting | Self::Passing | Self::Rendering)
    }

    fn finish(self, text: &str) -> Result<String, minijinja::Error> {
        match self.reaches_a_target() {
            true if text.contains(['\u{FDD0}', '\u{FDD1}']) => Err(filters::secret_in_text()),
            true => Ok(text.to_owned()),
            false => Ok(text.replace(SECRET_MARK, REDACTED)),
        }
    }
}

pub struct Template {
    /// Without its braces, if it is one expression.
    source: String,
    is_expression: bool,
    variables: Vec<String>,
    printed: Vec<(String, bool)>,
}

impl Template {
    /// Gives `None` for plain text. `names` are the variables that will exist when it is evaluated.
    pub fn parse(
        text: &str,
        place: &Span,
        names: &VisibleNames,
        sorts: &StaticTypes,
    ) -> Result<Option<Self>> {
        if !text.contains("{{") && !text.contains("{%") {
            return Ok(None);
        }
        let environment = environment(Purpose::Acting);
        let written = tokens(text, Purpose::Acting);
        check_length(&written, place)?;
        let locate = |part| locate(text, part, place);
        let compiled = environment.template_from_str(text);
        let compiled =
            compiled.map_err(|it| syntax_errors::explain(&it, text, &written, place, locate))?;
        let bare = Vec::from_iter(written.iter().map(|(token, _)| token));
        let mut mistakes = Errors::default();
        let undeclared = compiled.undeclared_variables(false);
        let mut unknown = Vec::from_iter(undeclared.iter().filter(|name| !exists(name, names)));
        unknown.sort();
        for name in unknown {
            let is_use = |[(before, _), (token, _)]: &&[(Token, _); 2]| {
                matches!(token, Token::Ident(it) if it == name)
                    && !matches!(before, Token::Dot | Token::Pipe)
            };
            let found = written.array_windows().find(is_use).map(|[_, (_, at)]| locate(range(at)));
            mistakes.add(not_defined(name, names).at(found.as_ref().unwrap_or(place)));
        }
        mistakes.take(check_filters_and_tests(&written, locate));
        let mut members = Members::default();
        members.add(0, &written);
        for (error, word) in members.wrong(sorts).into_iter().take(MAX_DIAGNOSTICS) {
            mistakes.add(error.at(&locate(word.place.clone())));
        }
        mistakes.finish()?;
        let is_variable = |word: &&str| names.contains(word) || INVENTORY_FUNCTIONS.contains(word);
        let variables = words(&bare).filter(is_variable).map(str::to_owned).collect();
        let guarded = operands::guard(text, &written);
        let ends = written.iter().filter(|(token, _)| matches!(token, Token::VariableEnd)).count();
        let expression = match tokens(&guarded, Purpose::Acting).as_slice() {
            [(Token::VariableStart, open), .., (Token::VariableEnd, close)] if ends == 1 => {
                guarded.get(open.end_offset as usize..close.start_offset as usize)
            }
            _ => None,
        };
        let source = expression.unwrap_or(&guarded).to_owned();
        let printed = tokens::printed(&written);
        Ok(Some(Self { source, is_expression: expression.is_some(), variables, printed }))
    }

    /// Without its braces, if it is one expression.
    pub fn text(&self) -> &str {
        self.source.trim()
    }

    pub fn variables(&self) -> &[String] {
        &self.variables
    }

    pub fn is_expression(&self) -> bool {
        self.is_expression
    }

    /// The variables that it writes out as they are or quoted, each with whether it always does.
    pub fn printed(&self) -> &[(String, bool)] {
        &self.printed
    }

    pub fn is_known(&self, scope: &Variables) -> bool {
        scope.has_all(&self.variables)
    }

    pub fn evaluate(&self, scope: &Variables, purpose: Purpose) -> Result<Value> {
        let (environment, context) = (environment(purpose), scope.context(&self.variables)?);
        let (outcome, notes) = tracking::watch(|| {
            let value = if self.is_expression {
                environment.compile_expression(&self.source)?.eval(context)?
            } else {
                Jinja::from(environment.render_str(&self.source, context)?)
            };
            from_jinja(&value, &|text| purpose.finish(text))
        });
        let Some(unknown) = notes.read.or(notes.inside.filter(|_| purpose != Purpose::Showing))
        else {
            return outcome.map_err(|error| explain(&error, &self.source, &self.source));
        };
        if purpose.allows(&unknown) {
            return Ok(Value::Unknown(unknown));
        }
        Err(unknown.error(&format!("`{}`", operands::unguard(&self.source).trim())))
    }
}

fn tokens(text: &str, purpose: Purpose) -> Vec<(Token<'_>, machinery::Span)> {
    tokenize(text, false, environment(purpose).syntax().clone()).map_while(Result::ok).collect()
}

fn check_length(tokens: &[(Token, machinery::Span)], place: &Span) -> Result<()> {
    let mut tags = tokens.split(|(token, _)| matches!(token, Token::VariableEnd | Token::BlockEnd));
    if tags.any(|tag| tag.len() > MAX_TOKENS) {
        return Err(invalid(format!("an expression has more than {MAX_TOKENS} parts"), place)
            .hint("write long data as YAML, in an `eval` step"));
    }
    Ok(())
}

/// `around` is what to quote if the error points at nothing useful in `source`.
fn explain(error: &minijinja::Error, source: &str, around: &str) -> Error {
    const GUIDE: &str = "docs/reference/plans.md describes the values and filters";
    let culprit = error.range().and_then(|range| source.get(range)).map(operands::unguard);
    // The name of a filter does not say what was wrong with its input.
    let culprit = culprit
        .filter(|it| it.contains(['.', '[']) && !it.contains("_volley_"))
        .unwrap_or_else(|| operands::unguard(around));
    let culprit = culprit.trim();
    let (msg, hint) = match (error.kind(), error.detail()) {
        (ErrorKind::UndefinedError, _) => (
            format!("undefined value in `{culprit}`"),
            "check the spelling, or allow for it with `| default(...)`; outside a rollout, a step \
             has a result for each target, as in `step.first.stdout`",
        ),
        (ErrorKind::OutOfFuel, _) => {
            ("the expression does too much work".into(), "move the work into a task")
        }
        (ErrorKind::UnknownMethod, Some(detail))
            if let Some((_, name)) = detail.rsplit_once(" no method named ") =>
        {
            let hint = vocabulary::no_method(name).hint.clone();
            return Error::new(kind::EVALUATION, format!("`{culprit}`: {detail}")).hint_if(hint);
        }
        (_, Some(detail)) => {
            let (msg, hint) = detail.split_once(environment::HINT).unwrap_or((detail, GUIDE));
            (format!("`{culprit}`: {msg}"), hint)
        }
        (other, None) => (format!("`{culprit}`: {other}"), GUIDE),
    };
    Error::new(kind::EVALUATION, msg).hint(hint)
}

/// `names` are the plan's variables.
fn exists(name: &str, names: &VisibleNames) -> bool {
    names.contains(name)
        || INVENTORY_FUNCTIONS.contains(&name)
        || environment(Purpose::Acting).globals().any(|(global, _)| global == name)
}

fn not_defined(name: &str, names: &VisibleNames) -> Error {
    let names = names.to_vec();
    let known = names.iter().map(String::as_str).chain(INVENTORY_FUNCTIONS);
    let otherwise = match name {
        "namespace" => {
            "Volley's Jinja lacks it; use `map`, `select`, `sum`, `join` or `loop.index`"
        }
        _ => "a plan can use its parameters and the names of earlier steps",
    };
    Error::new(kind::EVALUATION, format!("'{name}' is not defined"))
        .hint(did_you_mean(name, known, otherwise))
}

/// minijinja overlooks some uses, such as `list[:3]`, so any word that could name a variable
/// counts.
fn words<'a>(tokens: &'a [&Token]) -> impl Iterator<Item = &'a str> {
    tokens.array_windows().filter_map(|pair| match pair {
        [Token::Dot | Token::Pipe, _] => None,
        [_, Token::Ident(name)] => Some(*name),
        _ => None,
    })
}
