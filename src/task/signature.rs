//! The parameters that a task or a plan declares, and the check of arguments against them.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::model::{
    Error, ErrorKind, Errors, Hash, Json, Result, Source, Span, Value, closest, did_you_mean,
    json_text, kind,
};
use crate::puppet::ParameterType;
use crate::yaml;

/// Messages name a value that is longer than this by its type, and do not quote it.
const MAX_QUOTED: usize = 60;

/// One parameter that a task or a plan declares.
pub struct Parameter {
    pub name: String,
    /// The Puppet type that an argument must match.
    pub kind: ParameterType,
    pub description: Option<String>,
    pub default: Option<Value>,
    /// The code that a Puppet plan evaluates to get the default. It is set instead of `default`.
    pub default_code: Option<String>,
    pub required: bool,
    pub sensitive: bool,
}

/// The parameters of a task or a plan, against which arguments are checked.
pub struct Signature {
    /// What messages call the owner: `task` or `plan`.
    noun: &'static str,
    name: String,
    /// The file that declares the parameters, for errors to point at.
    source: Arc<Source>,
    /// The declared parameters. If this is `None`, any arguments are accepted.
    parameters: Option<Vec<Parameter>>,
    /// Each parameter that is a key here has an effect only together with one of those that it
    /// lists.
    needs: IndexMap<String, Vec<String>>,
}

/// One problem with one argument.
struct Mismatch<'a> {
    name: &'a str,
    problem: String,
    hint: Option<String>,
}

impl Signature {
    pub fn new(
        noun: &'static str,
        name: &str,
        source: &Arc<Source>,
        parameters: Option<Vec<Parameter>>,
    ) -> Self {
        let needs = IndexMap::new();
        Self { noun, name: name.to_owned(), source: source.clone(), parameters, needs }
    }

    /// Sets which parameters have an effect only together with others.
    pub fn with_needs(self, needs: IndexMap<String, Vec<String>>) -> Self {
        Self { needs, ..self }
    }

    pub fn parameters(&self) -> &[Parameter] {
        self.parameters.as_deref().unwrap_or_default()
    }

    pub fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.parameters().iter().find(|parameter| parameter.name == name)
    }

    /// Converts the text of a `name=text` argument to a value. The text is read as JSON if the
    /// result suits the parameter's type, and is otherwise kept as text.
    pub fn coerce(&self, name: &str, text: &str) -> Value {
        let parsed = serde_json::from_str::<Json>(text).ok().map(Value::from);
        // A whole number too long for 64 bits would be rounded.
        let exact =
            |value: &Value| !matches!(value, Value::Float(_)) || text.contains(['.', 'e', 'E']);
        // If the type takes no text either, the parsed value makes for the clearer error.
        let suits = |value: &Value| {
            self.parameter(name).is_none_or(|it| it.accepts(value) || !it.kind.takes_text())
        };
        // The version 1.10 is not the number 1.1, so it stays text wherever text will do.
        let loses_zeros = |value: &Value| {
            matches!(value, Value::Float(_))
                && text.chars().all(|c| c.is_ascii_digit() || c == '.')
                && json_text(&value.to_json()) != text
                && self.parameter(name).is_none_or(|it| it.accepts(&text.into()))
        };
        let parsed = parsed.filter(|value| exact(value) && suits(value) && !loses_zeros(value));
        parsed.unwrap_or_else(|| text.into())
    }

    /// Checks the arguments, fills in defaults and marks what is sensitive. `place` returns where
    /// an argument was written.
    pub fn bind(&self, arguments: Hash, place: impl Fn(&str) -> Option<Span>) -> Result<Hash> {
        self.check(&arguments, &[], place)?;
        Ok(self.complete(arguments))
    }

    /// Fills in defaults and marks what is sensitive, without checking the arguments.
    pub fn complete(&self, mut arguments: Hash) -> Hash {
        // Names that start with an underscore are the runner's own.
        arguments.retain(|name, _| !name.starts_with('_'));
        for parameter in self.parameters() {
            if let Some(default) = &parameter.default
                && arguments.get(&parameter.name).is_none_or(Value::is_null)
            {
                arguments.insert(parameter.name.clone(), default.clone());
            }
            if let Some(value) = arguments.get_mut(&parameter.name)
                && parameter.sensitive
                && !value.is_null()
            {
                *value = std::mem::replace(value, Value::Null).into_sensitive();
            }
        }
        arguments
    }

    /// Reports every mismatch in one error. `pending` names arguments whose values are not known
    /// yet. `place` says where an argument was written; without one, the declaration is shown.
    pub fn check(
        &self,
        arguments: &Hash,
        pending: &[&str],
        place: impl Fn(&str) -> Option<Span>,
    ) -> Result<()> {
        refuse_noop(arguments, pending, &place)?;
        refuse_run_as(arguments, &place)?;
        let mismatches = self.mismatches(arguments, pending, &place);
        let Some(first) = mismatches.first() else { return Ok(()) };
        let separator = if mismatches.len() == 1 { " " } else { "\n- " };
        let problems: String = mismatches.iter().flat_map(|it| [separator, &it.problem]).collect();
        let hint = mismatches.iter().find_map(|it| it.hint.clone());
        Err(self.error(&problems, hint, first.name, &place))
    }

    /// Like `check`, but with one error for each mismatch, for arguments that have places of their
    /// own.
    pub fn check_each(
        &self,
        arguments: &Hash,
        pending: &[&str],
        place: impl Fn(&str) -> Option<Span>,
    ) -> Result<()> {
        let mismatches = self.mismatches(arguments, pending, &place);
        let names = || self.parameters().iter().map(|it| &it.name);
        let unknown_names = mismatches.iter().filter(|it| self.parameter(it.name).is_none());
        let misspelt = Vec::from_iter(unknown_names.filter_map(|it| closest(it.name, names())));
        // A parameter that is missing only because it is misspelt needs no error of its own.
        let errors = mismatches
            .iter()
            .filter(|it| {
                arguments.contains_key(it.name) || !misspelt.iter().any(|name| name == it.name)
            })
            .map(|it| {
                Err(self.error(&format!(" {}", it.problem), it.hint.clone(), it.name, &place))
            });
        Errors::gather(std::iter::once(refuse_noop(arguments, pending, &place)).chain(errors))
            .map(drop)
    }

    /// Checks an argument of which only the type is known. Returns an error if no value of that
    /// type, except perhaps null, would be accepted. The boolean is true if null would not be
    /// either.
    pub fn type_mismatch(
        &self,
        name: &str,
        given: &ParameterType,
        place: &Span,
    ) -> Option<(Error, bool)> {
        let parameter = self.parameter(name).filter(|it| it.kind.excludes(given))?;
        let problem = format!(" '{name}' must be {}, but this is {given}", parameter.kind);
        let hint = Some("convert the value, or change one of the types".into());
        let is_certain = parameter.required || !given.matches(&Value::Null);
        Some((self.error(&problem, hint, name, &|_| Some(place.clone())), is_certain))
    }

    fn mismatches<'a>(
        &'a self,
        arguments: &'a Hash,
        pending: &[&'a str],
        place: &impl Fn(&str) -> Option<Span>,
    ) -> Vec<Mismatch<'a>> {
        let Some(parameters) = &self.parameters else { return Vec::new() };
        let given = arguments.keys().map(String::as_str).chain(pending.iter().copied());
        let undeclared =
            given.filter(|name| !name.starts_with('_') && self.parameter(name).is_none());
        let undeclared = undeclared.map(|name| Mismatch {
            name,
            problem: format!("there is no parameter '{name}'"),
            hint: Some(match (name, place(name)) {
                ("run_as" | "catch_errors", Some(_)) => format!("did you mean '_{name}'?"),
                ("run_as" | "noop", None) => format!("did you mean --{}?", name.replace('_', "-")),
                _ => did_you_mean(name, parameters.iter().map(|it| &it.name), self.show_hint()),
            }),
        });
        let known = parameters.iter().filter(|it| !pending.contains(&it.name.as_str()));
        let wrong = known.filter_map(|it| it.mismatch(arguments.get(&it.name), place));
        undeclared.chain(wrong).chain(self.without_effect(arguments, pending)).collect()
    }

    /// Finds the arguments that are set without any of the parameters that they need. Naming the
    /// other parameter is enough, since a plan may compute whether it applies.
    fn without_effect(&self, arguments: &Hash, pending: &[&str]) -> Vec<Mismatch<'_>> {
        let is_named = |name: &String| arguments.contains_key(name) || pending.contains(&&**name);
        let is_set = |name: &str| {
            let default = self.parameter(name).and_then(|it| it.default.as_ref());
            let given = arguments.get(name).filter(|value| !value.is_null());
            given.is_some_and(|value| Some(value.to_json()) != default.map(Value::to_json))
        };
        let lacks_companion =
            |(name, others): &(&String, &Vec<String>)| is_set(name) && !others.iter().any(is_named);
        Vec::from_iter(self.needs.iter().filter(lacks_companion).map(|(name, others)| Mismatch {
            name,
            problem: format!("'{name}' has no effect without {}", others.join(" or ")),
            hint: Some(format!("add that, or leave {name} out")),
        }))
    }

    /// Returns the hint that says how to list the parameters.
    fn show_hint(&self) -> String {
        format!("`volley {} show {}` lists its parameters", self.noun, self.name)
    }

    fn error(
        &self,
        problems: &str,
        hint: Option<String>,
        name: &str,
        place: &impl Fn(&str) -> Option<Span>,
    ) -> Error {
        let declaration = || {
            if self.source.name.ends_with(".pp") {
                Span::new(&self.source, 0..usize::MAX).narrow(&format!("plan {}", self.name))
            } else {
                yaml::locate(&self.source, &["parameters", name, "type"])
            }
        };
        Error::new(kind::PARAMETERS, format!("{} {}:{problems}", self.noun, self.name))
            .at(&place(name).unwrap_or_else(declaration))
            .hint(hint.unwrap_or_else(|| self.show_hint()))
    }
}

/// Refuses an argument called `_noop`. If it were dropped, like other names that start with an
/// underscore, an intended dry run would become a real one.
fn refuse_noop(
    arguments: &Hash,
    pending: &[&str],
    place: &impl Fn(&str) -> Option<Span>,
) -> Result<()> {
    if !arguments.contains_key("_noop") && !pending.contains(&"_noop") {
        return Ok(());
    }
    let error = Error::new(kind::PARAMETERS, "'_noop' cannot be given as a parameter")
        .hint("use --noop, or `noop: true` on a plan's step");
    Err(error.at_if(place("_noop").as_ref()))
}

/// Refuses `_run_as` on the command line. Only a plan's step reads it, so there it would be
/// dropped, and the wrong user would act.
fn refuse_run_as(arguments: &Hash, place: &impl Fn(&str) -> Option<Span>) -> Result<()> {
    if arguments.contains_key("_run_as") && place("_run_as").is_none() {
        let msg = "'_run_as' cannot be given as a parameter";
        return Err(Error::new(kind::PARAMETERS, msg).hint("use --run-as"));
    }
    Ok(())
}

impl Parameter {
    /// Returns whether the value matches the parameter's type. Being sensitive never decides a
    /// match: the wrapper is added or looked through as needed.
    pub fn accepts(&self, value: &Value) -> bool {
        self.kind.matches(value)
            || self.kind.matches(&value.to_clear_json().into())
            || (self.kind.is_sensitive() && self.kind.matches(&value.clone().into_sensitive()))
    }

    /// Returns an error of the given kind if the parameter's default does not match its type.
    pub fn wrong_default(&self, kind: ErrorKind) -> Option<Error> {
        let value = self.default.as_ref().filter(|value| !self.accepts(value))?;
        let hint = self.kind.advice(value).unwrap_or("change the default or the type".into());
        Some(
            Error::new(kind, format!("the default of '{}' is not {}", self.name, self.kind))
                .hint(hint),
        )
    }

    fn mismatch(
        &self,
        given: Option<&Value>,
        place: &impl Fn(&str) -> Option<Span>,
    ) -> Option<Mismatch<'_>> {
        let Self { name, kind, .. } = self;
        let Some(value) = given.filter(|value| !value.is_null()).or(self.default.as_ref()) else {
            let problem = format!("'{name}' is required ({kind})");
            let is_targets = kind.is_target_spec() && ["targets", "nodes"].contains(&name.as_str());
            let hint = is_targets.then(|| match place(name) {
                Some(_) => {
                    "pass them here; a plan does not get those of the one that calls it".into()
                }
                None => format!("give --targets, or {name}=NAMES"),
            });
            return self.required.then_some(Mismatch { name, problem, hint });
        };
        if self.accepts(value) {
            return None;
        }
        let secret = self.sensitive || matches!(value, Value::Sensitive(_));
        let text = value.to_json().to_string();
        let found = value.unwrapped().type_name();
        let given = if secret || text.len() > MAX_QUOTED {
            format!("given {found}")
        } else {
            format!("{found} {text}")
        };
        // A long type says less than the description does.
        let (problem, described) = match &self.description {
            Some(description) if kind.to_string().len() > MAX_QUOTED => (
                format!("'{name}' does not take the {given}"),
                Some(format!("{name}: {description}")),
            ),
            _ => (format!("'{name}' must be {kind}, not the {given}"), None),
        };
        let advice = (!secret).then(|| kind.advice(value)).flatten();
        Some(Mismatch { name, problem, hint: advice.or(described) })
    }
}
