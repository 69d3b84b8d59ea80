//! The expressions of a YAML plan, and their evaluation. `parse` builds them from YAML.

mod parse;

use std::sync::Arc;

use super::code::Code;
use crate::model::{Error, Hash, Result, Span, Value, json_text, kind};
use crate::plan::boolean_text::false_word;
use crate::plan::jinja::{FALSE_TEXT_HINT, InlineTemplate, Purpose, SECRET_HINT};
use crate::plan::scope::Scope;
use crate::puppet::{self, ParameterType};

/// A value as a plan writes it: any YAML, whose strings may hold Jinja or Puppet code.
pub struct Expr {
    kind: ExprKind,
    pub span: Span,
    /// In Bolt's syntax, the reason why this scalar is unlikely to mean what was intended, as when
    /// `1.10` is the number 1.1. The checker refuses the plan if the value could reach a target.
    pub unintended_value: Option<Error>,
}

/// The forms that an expression can take.
enum ExprKind {
    /// A scalar that needs no evaluation.
    Literal(Value),
    /// A string with Jinja in it, in a plan with `syntax: jinja`.
    Jinja(InlineTemplate),
    /// A string that is Puppet code, in a plan in Bolt's syntax.
    Puppet(Arc<Code>),
    List(Vec<Expr>),
    Map(Entries),
    /// The placeholder for a value that could not be parsed. Evaluating it returns the error.
    Invalid(Error),
}

/// A YAML map whose values are expressions, such as a step's `parameters`. Its keys are never
/// evaluated.
#[derive(Default)]
pub struct Entries(pub Vec<Entry>);

/// One key of such a map, and its value.
pub struct Entry {
    pub name: String,
    pub key_span: Span,
    pub value: Expr,
}

/// How the parser reads an unquoted number or boolean, which depends on the key that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScalarMode {
    /// It is a number or a boolean, as YAML defines.
    Data,
    /// It is text, exactly as typed: `0755`, `1.10`, `no`.
    Text,
}

impl Expr {
    /// Returns whether this is the placeholder for a value that could not be parsed.
    pub fn is_invalid(&self) -> bool {
        matches!(self.kind, ExprKind::Invalid(_))
    }

    /// Returns the type of the value, if that can be told without evaluating it: from its form, or
    /// from `type_of_variable` if it is one variable. Returns `None` for a literal, which the
    /// caller can evaluate instead.
    pub fn infer_type(
        &self,
        type_of_variable: impl Fn(&str) -> Option<ParameterType>,
    ) -> Option<ParameterType> {
        match &self.kind {
            ExprKind::Jinja(template) if template.is_expression() => {
                type_of_variable(template.source())
            }
            ExprKind::Puppet(code) if !code.is_interpolation => {
                type_of_variable(code.as_variable()?)
            }
            ExprKind::Jinja(_) | ExprKind::Puppet(_) => ParameterType::built_in("String"),
            ExprKind::List(_) => ParameterType::built_in("Array"),
            ExprKind::Map(_) => ParameterType::built_in("Hash"),
            ExprKind::Literal(_) | ExprKind::Invalid(_) => None,
        }
    }

    /// Returns an error for each place where Jinja writes a secret variable into other text, paired
    /// with whether every evaluation does so. With `is_public`, the value will be visible to
    /// others, so that even a secret which is the whole value is an error.
    pub fn exposed_secrets(
        &self,
        is_secret: &impl Fn(&str) -> bool,
        is_public: bool,
    ) -> Vec<(Error, bool)> {
        let in_item = |item: &Self| item.exposed_secrets(is_secret, is_public);
        match &self.kind {
            ExprKind::Jinja(template)
                if template.is_expression() && is_secret(template.source()) =>
            {
                Vec::from_iter(is_public.then(|| (self.visible_secret_error(), true)))
            }
            ExprKind::Jinja(template) => {
                let secrets = template.printed_variables().iter().filter(|it| is_secret(&it.name));
                let error = |name| {
                    self.error(format!(
                        "'{name}' is a sensitive value, and cannot be part of other text"
                    ))
                    .hint(SECRET_HINT)
                };
                secrets.map(|secret| (error(&secret.name), secret.is_unconditional)).collect()
            }
            ExprKind::List(items) => items.iter().flat_map(in_item).collect(),
            ExprKind::Map(entries) => entries.values().flat_map(in_item).collect(),
            _ => Vec::new(),
        }
    }

    /// Returns all the scalars in the expression, however deeply they are nested.
    pub fn scalars(&self) -> Vec<&Self> {
        match &self.kind {
            ExprKind::List(items) => items.iter().flat_map(Self::scalars).collect(),
            ExprKind::Map(entries) => entries.values().flat_map(Self::scalars).collect(),
            _ => vec![self],
        }
    }

    /// Returns the plan's variables that a scalar uses. A list or a map uses none by itself.
    pub fn used_variables(&self) -> &[String] {
        match &self.kind {
            ExprKind::Jinja(template) => template.used_variables(),
            ExprKind::Puppet(code) => &code.used_variables,
            _ => &[],
        }
    }

    pub fn as_jinja(&self) -> Option<&InlineTemplate> {
        if let ExprKind::Jinja(template) = &self.kind { Some(template) } else { None }
    }

    pub fn as_code(&self) -> Option<&Code> {
        if let ExprKind::Puppet(code) = &self.kind { Some(code) } else { None }
    }

    /// Returns whether the expression can be evaluated now: it has no effects, and the scope has a
    /// value for every variable that it uses.
    pub fn is_known(&self, scope: &Scope) -> bool {
        match &self.kind {
            ExprKind::Literal(_) => true,
            ExprKind::Invalid(_) => false,
            ExprKind::Jinja(template) => template.is_known(&scope.jinja),
            ExprKind::Puppet(code) => code.is_known(scope),
            ExprKind::List(items) => items.iter().all(|item| item.is_known(scope)),
            ExprKind::Map(entries) => entries.values().all(|value| value.is_known(scope)),
        }
    }

    /// Evaluates the expression. The `purpose` decides whether nulls, secrets and unknown values
    /// are allowed in it.
    pub fn evaluate(&self, scope: &Scope, purpose: Purpose) -> Result<Value> {
        match &self.kind {
            ExprKind::Literal(value) => Ok(value.clone()),
            ExprKind::Invalid(error) => Err(error.clone()),
            ExprKind::Jinja(template) => {
                template.evaluate(&scope.jinja, purpose).map_err(|error| error.at(&self.span))
            }
            ExprKind::Puppet(code) => {
                let value = code.evaluate(scope).map_err(|error| error.at(&self.span))?;
                match (&value, value.unknown()) {
                    (_, Some(unknown)) if unknown.is_not_tried() => Err(unknown.error("this")),
                    (puppet::Value::Unknown(unknown), _) if !purpose.allows_unknown(unknown) => {
                        Err(unknown.error("this").at(&self.span))
                    }
                    _ => Ok(value.to_model()),
                }
            }
            ExprKind::List(items) => items
                .iter()
                .map(|item| item.evaluate(scope, purpose))
                .collect::<Result<_>>()
                .map(Value::Array),
            ExprKind::Map(entries) => entries.evaluate(scope, purpose).map(Value::Hash),
        }
    }

    /// Evaluates a condition by the rules of its own language. Text that spells false is an error,
    /// because both languages would count it as true.
    pub fn is_true(&self, scope: &Scope) -> Result<bool> {
        let is_puppet = matches!(self.kind, ExprKind::Puppet(_));
        Ok(match self.evaluate(scope, Purpose::Testing)?.unwrapped() {
            Value::Unknown(unknown) => return Err(unknown.error("this").at(&self.span)),
            Value::Null => false,
            Value::Bool(flag) => *flag,
            Value::String(text) if let Some(word) = false_word(text) => {
                let hint = if is_puppet {
                    "read it with `.str2bool`, or compare it with =="
                } else {
                    FALSE_TEXT_HINT
                };
                let msg = format!("this is the text '{word}', and any text counts as true");
                return Err(self.error(msg).hint(hint));
            }
            // In Puppet, unlike Jinja, zero and empty values are true.
            _ if is_puppet => true,
            Value::Integer(number) => *number != 0,
            Value::Float(number) => *number != 0.0,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Hash(entries) => !entries.is_empty(),
            Value::ResultSet(set) => !set.results().is_empty(),
            _ => true,
        })
    }

    /// Evaluates to text that will be shown and may reach an argument list, and so cannot be
    /// secret.
    pub fn text(&self, scope: &Scope) -> Result<String> {
        self.to_public_text(&self.evaluate(scope, Purpose::Acting)?)
    }

    /// Evaluates to a list, each of whose items follows the rules of `text`.
    pub fn text_list(&self, scope: &Scope) -> Result<Vec<String>> {
        match self.evaluate(scope, Purpose::Acting)? {
            Value::Array(items) => items.iter().map(|item| self.to_public_text(item)).collect(),
            other => Err(self
                .error(format!("this must be a list, but is {}", other.type_name()))
                .hint("write [a, b]")),
        }
    }

    /// Evaluates to text for people to read. Any value will do, and secrets are redacted.
    pub fn message(&self, scope: &Scope) -> Result<String> {
        Ok(json_text(&self.evaluate(scope, Purpose::Showing)?.to_json()))
    }

    /// Evaluates to the names, groups and globs that select targets. The value may be text, a
    /// target, results, or a list of those.
    pub fn target_names(&self, scope: &Scope) -> Result<Vec<String>> {
        self.evaluate(scope, Purpose::Acting)?.target_names().map_err(|error| error.at(&self.span))
    }

    fn to_public_text(&self, value: &Value) -> Result<String> {
        value.require_unredacted().map_err(|error| error.at(&self.span))?;
        match value {
            Value::String(_)
            | Value::Target(_)
            | Value::Bool(_)
            | Value::Integer(_)
            | Value::Float(_) => Ok(json_text(&value.to_json())),
            Value::Foreign(plain, _) => self.to_public_text(plain),
            Value::Unknown(unknown) => Err(unknown.error("this").at(&self.span)),
            Value::Sensitive(_) => Err(self.visible_secret_error()),
            other => {
                Err(self.error(format!("this must be text, but is {}", other.type_name())).hint(
                    "`| default('...', true)` replaces a null, and `| tojson` turns data into text",
                ))
            }
        }
    }

    fn visible_secret_error(&self) -> Error {
        self.error("a sensitive value here would be visible in output and in the list of processes")
            .hint("pass it in `env_vars` instead")
    }

    /// Returns an evaluation error that points at this expression.
    pub fn error(&self, msg: impl Into<String>) -> Error {
        Error::new(kind::EVALUATION, msg).at(&self.span)
    }
}

/// Evaluates an optional condition such as `catch_errors`, which is false if it is absent.
pub fn is_enabled(condition: Option<&Expr>, scope: &Scope) -> Result<bool> {
    condition.map_or(Ok(false), |condition| condition.is_true(scope))
}

impl Entries {
    pub fn get(&self, name: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.name == name)
    }

    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().map(|entry| &entry.value)
    }

    pub fn evaluate(&self, scope: &Scope, purpose: Purpose) -> Result<Hash> {
        self.0
            .iter()
            .map(|entry| Ok((entry.name.clone(), entry.value.evaluate(scope, purpose)?)))
            .collect()
    }

    /// Evaluates values that will be sent to a target. Fails if any part of one is unknown, or is
    /// the redacted form of a secret.
    pub fn evaluate_for_sending(&self, scope: &Scope) -> Result<Hash> {
        let values = self.evaluate(scope, Purpose::Acting)?;
        for (entry, value) in self.0.iter().zip(values.values()) {
            let outcome = value.require_known().and_then(|()| value.require_unredacted());
            outcome.map_err(|error| error.at(&entry.value.span))?;
        }
        Ok(values)
    }

    /// Returns a function that finds where an entry is written, for errors about it. For an entry
    /// that is missing, the function returns `step_span`.
    pub fn span_finder(&self, step_span: &Span) -> impl Fn(&str) -> Option<Span> {
        |name| Some(self.get(name).map_or_else(|| step_span.clone(), Entry::span))
    }
}

impl Entry {
    /// Returns the span from the start of the key to the end of the value.
    pub fn span(&self) -> Span {
        self.key_span.to(&self.value.span)
    }
}
