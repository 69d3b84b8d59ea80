//! A value in a plan: YAML whose strings may hold Jinja, or Puppet code.

mod parse;

use std::sync::Arc;

use super::code::Code;
use crate::model::{Error, Hash, Result, Span, Value, json_text, kind};
use crate::plan::boolean_text::false_word;
use crate::plan::jinja::{FALSE_TEXT_HINT, Purpose, SECRET_HINT, Template};
use crate::plan::scope::Scope;
use crate::puppet::{self, ParameterType};

pub struct Expr {
    form: Form,
    pub span: Span,
    /// In Bolt's syntax: why this one scalar is hardly what was meant, such as `1.10` for 1.1.
    pub misreading: Option<Error>,
}

enum Form {
    Literal(Value),
    Template(Template),
    Code(Arc<Code>),
    List(Vec<Expr>),
    Map(Entries),
    Invalid(Error),
}

/// A map. Its keys are never evaluated.
#[derive(Default)]
pub struct Entries(pub Vec<Entry>);

pub struct Entry {
    pub name: String,
    pub key: Span,
    pub value: Expr,
}

/// What an unquoted number or boolean means where it stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    Data,
    /// It is text, exactly as typed: `0755`, `1.10`, `no`.
    Text,
}

impl Expr {
    pub fn is_invalid(&self) -> bool {
        matches!(self.form, Form::Invalid(_))
    }

    /// Its type, where its form tells, or it is one variable whose type is `declared`.
    pub fn kind(&self, declared: impl Fn(&str) -> Option<ParameterType>) -> Option<ParameterType> {
        match &self.form {
            Form::Template(template) if template.is_expression() => declared(template.text()),
            Form::Code(code) if !code.is_text => declared(code.as_variable()?),
            Form::Template(_) | Form::Code(_) => ParameterType::built_in("String"),
            Form::List(_) => ParameterType::built_in("Array"),
            Form::Map(_) => ParameterType::built_in("Hash"),
            Form::Literal(_) | Form::Invalid(_) => None,
        }
    }

    /// Where it makes text of a secret variable, each with whether every evaluation does. If it
    /// `is_public`, it may not be a whole one either.
    pub fn exposures(
        &self,
        is_secret: &impl Fn(&str) -> bool,
        is_public: bool,
    ) -> Vec<(Error, bool)> {
        let inner = |item: &Self| item.exposures(is_secret, is_public);
        match &self.form {
            Form::Template(template) if template.is_expression() && is_secret(template.text()) => {
                Vec::from_iter(is_public.then(|| (self.visible_secret(), true)))
            }
            Form::Template(template) => {
                let secrets = template.printed().iter().filter(|(name, _)| is_secret(name));
                let error = |name| {
                    self.error(format!(
                        "'{name}' is a sensitive value, and cannot be part of other text"
                    ))
                    .hint(SECRET_HINT)
                };
                secrets.map(|(name, is_reached)| (error(name), *is_reached)).collect()
            }
            Form::List(items) => items.iter().flat_map(inner).collect(),
            Form::Map(entries) => entries.0.iter().flat_map(|it| inner(&it.value)).collect(),
            _ => Vec::new(),
        }
    }

    /// The scalars in it.
    pub fn leaves(&self) -> Vec<&Self> {
        match &self.form {
            Form::List(items) => items.iter().flat_map(Self::leaves).collect(),
            Form::Map(entries) => entries.values().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    /// The plan's variables that a scalar names.
    pub fn variables(&self) -> &[String] {
        match &self.form {
            Form::Template(template) => template.variables(),
            Form::Code(code) => &code.used,
            _ => &[],
        }
    }

    pub fn as_code(&self) -> Option<&Code> {
        if let Form::Code(code) = &self.form { Some(code) } else { None }
    }

    /// Whether the scope has every variable that it uses.
    pub fn is_known(&self, scope: &Scope) -> bool {
        match &self.form {
            Form::Literal(_) => true,
            Form::Invalid(_) => false,
            Form::Template(template) => template.is_known(&scope.jinja),
            Form::Code(code) => code.is_known(scope),
            Form::List(items) => items.iter().all(|item| item.is_known(scope)),
            Form::Map(entries) => entries.is_known(scope),
        }
    }

    pub fn evaluate(&self, scope: &Scope, purpose: Purpose) -> Result<Value> {
        match &self.form {
            Form::Literal(value) => Ok(value.clone()),
            Form::Invalid(error) => Err(error.clone()),
            Form::Template(template) => {
                template.evaluate(&scope.jinja, purpose).map_err(|it| it.at(&self.span))
            }
            Form::Code(code) => {
                let value = code.evaluate(scope).map_err(|it| it.at(&self.span))?;
                match (&value, value.unknown()) {
                    (_, Some(unknown)) if unknown.is_not_tried() => Err(unknown.error("this")),
                    (puppet::Value::Unknown(unknown), _) if !purpose.allows(unknown) => {
                        Err(unknown.error("this").at(&self.span))
                    }
                    _ => Ok(value.to_model()),
                }
            }
            Form::List(items) => items
                .iter()
                .map(|it| it.evaluate(scope, purpose))
                .collect::<Result<_>>()
                .map(Value::Array),
            Form::Map(entries) => entries.evaluate(scope, purpose).map(Value::Hash),
        }
    }

    pub fn is_true(&self, scope: &Scope) -> Result<bool> {
        Ok(match self.evaluate(scope, Purpose::Testing)?.unwrapped() {
            Value::Unknown(unknown) => return Err(unknown.error("this").at(&self.span)),
            Value::Null => false,
            Value::Bool(flag) => *flag,
            Value::String(text) if let Some(word) = false_word(text) => {
                let hint = match self.form {
                    Form::Code(_) => "read it with `.str2bool`, or compare it with ==",
                    _ => FALSE_TEXT_HINT,
                };
                let msg = format!("this is the text '{word}', and any text counts as true");
                return Err(self.error(msg).hint(hint));
            }
            _ if matches!(self.form, Form::Code(_)) => true,
            Value::Integer(number) => *number != 0,
            Value::Float(number) => *number != 0.0,
            Value::String(text) => !text.is_empty(),
            Value::Array(items) => !items.is_empty(),
            Value::Hash(entries) => !entries.is_empty(),
            Value::ResultSet(set) => !set.results().is_empty(),
            _ => true,
        })
    }

    /// Text that will be shown and may reach an argument list, and so cannot be secret.
    pub fn text(&self, scope: &Scope) -> Result<String> {
        self.public_text(&self.evaluate(scope, Purpose::Acting)?)
    }

    /// A list of such texts.
    pub fn texts(&self, scope: &Scope) -> Result<Vec<String>> {
        match self.evaluate(scope, Purpose::Acting)? {
            Value::Array(items) => items.iter().map(|item| self.public_text(item)).collect(),
            other => Err(self
                .error(format!("this must be a list, but is {}", other.type_name()))
                .hint("write [a, b]")),
        }
    }

    /// Text for people.
    pub fn message(&self, scope: &Scope) -> Result<String> {
        Ok(json_text(&self.evaluate(scope, Purpose::Showing)?.to_json()))
    }

    /// Target expressions, from text, targets, results, or lists of those.
    pub fn targets(&self, scope: &Scope) -> Result<Vec<String>> {
        self.evaluate(scope, Purpose::Acting)?.target_names().map_err(|error| error.at(&self.span))
    }

    fn public_text(&self, value: &Value) -> Result<String> {
        value.require_unredacted().map_err(|error| error.at(&self.span))?;
        match value {
            Value::String(_)
            | Value::Target(_)
            | Value::Bool(_)
            | Value::Integer(_)
            | Value::Float(_) => Ok(json_text(&value.to_json())),
            Value::Foreign(plain, _) => self.public_text(plain),
            Value::Unknown(unknown) => Err(unknown.error("this").at(&self.span)),
            Value::Sensitive(_) => Err(self.visible_secret()),
            other => {
                Err(self.error(format!("this must be text, but is {}", other.type_name())).hint(
                    "`| default('...', true)` replaces a null, and `| tojson` turns data into text",
                ))
            }
        }
    }

    fn visible_secret(&self) -> Error {
        self.error("a sensitive value here would be visible in output and in the list of processes")
            .hint("pass it in `env_vars` instead")
    }

    pub fn error(&self, msg: impl Into<String>) -> Error {
        Error::new(kind::EVALUATION, msg).at(&self.span)
    }
}

impl Entries {
    pub fn values(&self) -> impl Iterator<Item = &Expr> {
        self.0.iter().map(|entry| &entry.value)
    }

    pub fn is_known(&self, scope: &Scope) -> bool {
        self.0.iter().all(|entry| entry.value.is_known(scope))
    }

    pub fn evaluate(&self, scope: &Scope, purpose: Purpose) -> Result<Hash> {
        self.0
            .iter()
            .map(|entry| Ok((entry.name.clone(), entry.value.evaluate(scope, purpose)?)))
            .collect()
    }

    /// For values that go to a target.
    pub fn sendable(&self, scope: &Scope) -> Result<Hash> {
        let values = self.evaluate(scope, Purpose::Acting)?;
        for (entry, value) in self.0.iter().zip(values.values()) {
            let outcome = value.require_whole().and_then(|()| value.require_unredacted());
            outcome.map_err(|error| error.at(&entry.value.span))?;
        }
        Ok(values)
    }

    /// Where each entry was written; for one that is missing, the step.
    pub fn places(&self, step: &Span) -> impl Fn(&str) -> Option<Span> {
        |name| {
            let entry = self.0.iter().find(|entry| entry.name == name);
            Some(entry.map_or_else(|| step.clone(), |entry| entry.key.to(&entry.value.span)))
        }
    }
}
