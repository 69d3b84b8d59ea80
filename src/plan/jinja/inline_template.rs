//! Parses and evaluates the Jinja in one string of a plan.

use minijinja::machinery::Token;
use minijinja::{ErrorKind, Value as Jinja};

use super::backslashes::Origin;
use super::calls::check_calls;
use super::convert::from_jinja;
use super::environment::environment;
use super::evaluation_errors::{explain_evaluation_error, hint_of_unset_variable};
use super::members::{MemberUses, StaticTypes};
use super::tokens::{
    PrintedVariable, SpannedToken, byte_range, check_tag_lengths, locate, possible_variables,
    printed_variables, tokenize,
};
use super::trial::{Text, TextOrigin, Trial, Truth, Walker};
use super::variables::{Variables, is_defined, scope_key, undefined_variable_error};
use super::vocabulary::check_filters_and_tests;
use super::{Purpose, operands, syntax_errors, tracking};
use crate::model::{Error, Errors, MAX_DIAGNOSTICS, Result, Span, Value};
use crate::puppet::VisibleNames;

/// A string of a plan that holds Jinja, and that has passed the checks which need no values.
///
/// A string that is exactly one `{{ }}` is an expression, whose value keeps its type. Any other is
/// rendered to text.
pub struct InlineTemplate {
    /// The text to compile, with guard filters inserted. An expression's braces are left out.
    source: String,
    is_expression: bool,
    used_variables: Vec<String>,
    printed_variables: Vec<PrintedVariable>,
}

impl InlineTemplate {
    /// Parses `text`, which is written at `span`. Returns `None` if it holds no Jinja. `variables`
    /// are the names that will exist when it is evaluated.
    pub fn parse(
        text: &str,
        span: &Span,
        variables: &VisibleNames,
        static_types: &StaticTypes,
    ) -> Result<Option<Self>> {
        if !text.contains("{{") && !text.contains("{%") {
            return Ok(None);
        }
        let tokens = tokenize(text, Purpose::Acting);
        check_tag_lengths(&tokens, span)?;
        let locate = |part| locate(text, part, span);
        let compiled = environment(Purpose::Acting)
            .template_from_str(text)
            .map_err(|error| syntax_errors::explain(&error, text, &tokens, span, locate))?;

        let mut errors = Errors::default();
        let mut undefined = Vec::from_iter(compiled.undeclared_variables(false));
        undefined.retain(|name| !is_defined(name, variables));
        undefined.sort();
        for name in undefined {
            let first_use = find_use(&name, &tokens).map(locate);
            let error = undefined_variable_error(&name, variables);
            errors.add(error.at(first_use.as_ref().unwrap_or(span)));
        }
        errors.take(check_filters_and_tests(&tokens, locate));
        errors.take(check_calls(text, &tokens, Origin::Plan, locate));
        let mut member_uses = MemberUses::default();
        member_uses.add_file(0, &tokens);
        for (error, name) in member_uses.errors(static_types).into_iter().take(MAX_DIAGNOSTICS) {
            errors.add(error.at(&locate(name.range.clone())));
        }
        errors.finish()?;

        let guarded = operands::insert_guards(text, &tokens, Origin::Plan);
        let expression = sole_expression(&guarded);
        Ok(Some(Self {
            source: expression.unwrap_or(&guarded).to_owned(),
            is_expression: expression.is_some(),
            used_variables: possible_variables(&tokens)
                .filter_map(|name| scope_key(name, variables))
                .collect(),
            printed_variables: printed_variables(&tokens),
        }))
    }

    /// Returns the text that is compiled. For an expression that is one variable, this is its name.
    pub fn source(&self) -> &str {
        self.source.trim()
    }

    /// Returns the plan's variables that the template uses.
    pub fn used_variables(&self) -> &[String] {
        &self.used_variables
    }

    /// Returns whether the string is exactly one `{{ }}`.
    pub fn is_expression(&self) -> bool {
        self.is_expression
    }

    /// Returns the variables that the template writes out as they are, or only quoted.
    pub fn printed_variables(&self) -> &[PrintedVariable] {
        &self.printed_variables
    }

    /// Returns whether every variable that the template uses has a value.
    pub fn is_known(&self, variables: &Variables) -> bool {
        variables.has_all(&self.used_variables)
    }

    /// Evaluates the template. If it depends on an unknown value, its own value is unknown too,
    /// which is an error unless the `purpose` allows it.
    pub fn evaluate(&self, variables: &Variables, purpose: Purpose) -> Result<Value> {
        let environment = environment(purpose);
        let context = variables.context_for(&self.used_variables)?;
        let (outcome, record) = tracking::track(|| {
            let value = if self.is_expression {
                environment.compile_expression(&self.source)?.eval(context)?
            } else {
                Jinja::from(environment.render_str(&self.source, context)?)
            };
            from_jinja(&value, &|text| purpose.resolve_secret_markers(text))
        });
        let nested_unknown = record.nested_unknown.filter(|_| purpose != Purpose::Showing);
        match record.read_unknown.or(nested_unknown) {
            None => outcome.map_err(|error| {
                self.explain(&error, variables, purpose)
                    .hint_if(hint_of_unset_variable(&error, record.unset_variable.as_deref()))
            }),
            Some(unknown) if purpose.allows_unknown(&unknown) => Ok(Value::Unknown(unknown)),
            Some(unknown) => {
                let written = operands::remove_guards(&self.source);
                Err(unknown.error(&format!("`{}`", written.trim())))
            }
        }
    }

    /// Tries the template with those of its variables that have values. `span` is where it is
    /// written. Also returns whether its value is true, if it is one expression.
    pub fn try_out(&self, variables: &Variables, purpose: Purpose, span: &Span) -> (Trial, Truth) {
        let text = Text { name: "this", guarded: &self.source, origin: TextOrigin::Plan(span) };
        let variables = variables.for_trial(&self.used_variables);
        let walker = Walker::new(environment(purpose), purpose, variables, text);
        if self.is_expression {
            walker.try_expression()
        } else {
            (walker.try_template(), Truth::Unknown)
        }
    }

    /// Converts an error from evaluating the template. The caller gives it its place.
    fn explain(&self, error: &minijinja::Error, variables: &Variables, purpose: Purpose) -> Error {
        let explained = explain_evaluation_error(error, &self.source, &self.source);
        if error.kind() != ErrorKind::UndefinedError {
            return explained;
        }
        let (trial, _) = self.try_out(&variables.without_functions(), purpose, &Span::nowhere(""));
        trial.improve(explained).edit(|error| error.place = None)
    }
}

/// Returns whether the Jinja in a string of a plan reads a variable that it does not set itself.
pub fn reads_variable(text: &str, span: &Span, name: &str) -> bool {
    text.contains(name)
        && check_tag_lengths(&tokenize(text, Purpose::Acting), span).is_ok()
        && environment(Purpose::Acting)
            .template_from_str(text)
            .is_ok_and(|compiled| compiled.undeclared_variables(false).contains(name))
}

/// Returns where `name` is first used as a variable, and not as a member or a filter.
fn find_use(name: &str, tokens: &[SpannedToken]) -> Option<std::ops::Range<usize>> {
    tokens.array_windows().find_map(|[(before, _), (token, span)]| {
        let is_use = matches!(token, Token::Ident(word) if *word == name)
            && !matches!(before, Token::Dot | Token::Pipe);
        is_use.then(|| byte_range(span))
    })
}

/// Returns what is between the braces, if the text is exactly one `{{ }}`.
fn sole_expression(text: &str) -> Option<&str> {
    let tokens = tokenize(text, Purpose::Acting);
    let ends = tokens.iter().filter(|(token, _)| matches!(token, Token::VariableEnd)).count();
    match tokens.as_slice() {
        [(Token::VariableStart, open), .., (Token::VariableEnd, close)] if ends == 1 => {
            text.get(byte_range(open).end..byte_range(close).start)
        }
        _ => None,
    }
}
