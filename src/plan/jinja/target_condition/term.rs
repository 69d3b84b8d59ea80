//! Evaluates one term of a condition, which is a part that has no `and`, `or` or `not` at its top.

use minijinja::{ErrorKind, Value as Jinja};
use serde_json::json;

use super::comparison::{self, Operator};
use super::{Answer, FACTS, FLAG, TargetData, add_missing};
use crate::model::field_search::follow;
use crate::model::{Error, Json, Span, kind};
use crate::plan::jinja::convert::{to_jinja, to_value};
use crate::plan::jinja::environment::environment;
use crate::plan::jinja::evaluation_errors::explain_evaluation_error;
use crate::plan::jinja::{Purpose, tracking};

/// One term. Its texts have Jinja's guards in them.
pub struct Term {
    pub code: String,
    pub place: Span,
    /// The vars and facts that it names.
    pub paths: Vec<DataPath>,
    pub comparison: Option<Comparison>,
}

/// The parts of a term that compares two values.
pub struct Comparison {
    pub left: String,
    pub operator: Operator,
    pub right: String,
}

/// A var or a fact, as far as a term spells its name out.
pub struct DataPath {
    /// The first key is `vars` or `facts`.
    pub keys: Vec<String>,
    /// Whether the term says what is to happen if it is missing, as `| default(...)` does.
    pub is_optional: bool,
    /// Whether this is the `vars` of `'role' in vars`, which reads no value.
    pub is_searched_for_key: bool,
}

impl DataPath {
    pub fn is_fact(&self) -> bool {
        self.keys.first().is_some_and(|root| root == FACTS)
    }

    /// Returns whether reading this path reads any of the value that `keys` lead to.
    pub fn overlaps(&self, keys: &[String]) -> bool {
        !self.is_searched_for_key && (self.keys.starts_with(keys) || keys.starts_with(&self.keys))
    }

    fn find<'a>(&self, data: &'a TargetData) -> Option<&'a Json> {
        let (followed, value) = follow(&data.variables, &self.keys);
        (followed == self.keys.len()).then_some(value)
    }
}

impl Term {
    pub fn evaluate(&self, data: &TargetData) -> Answer {
        let is_read = |keys: &[String]| self.paths.iter().any(|path| path.overlaps(keys));
        if let Some((_, unknown)) = data.target.unreadable.iter().find(|(keys, _)| is_read(keys)) {
            return Answer::Invalid(unknown.error(FLAG));
        }
        // Of a map, the inventory may have only some of the fields.
        let needs_facts =
            |path: &DataPath| path.is_fact() && path.find(data).is_none_or(Json::is_object);
        if !data.has_gathered_facts && self.paths.iter().any(needs_facts) {
            return Answer::NeedsFacts;
        }
        let missing = self.paths.iter().find(|it| !it.is_optional && it.find(data).is_none());
        let missing = missing.map(|path| path.keys.join("."));
        // In `vars.a | default(vars.b)`, only the evaluation can tell whether `vars.b` is needed.
        let may_do_without = self.paths.iter().any(|path| path.is_optional);
        if !may_do_without && let Some(path) = missing {
            return Answer::Lacks(path);
        }
        match (tracking::track(|| self.test(&self.context(data))).0, missing) {
            (Ok(holds), _) => Answer::Is(holds),
            (Err(TermError::Undefined), Some(path)) => Answer::Lacks(path),
            (Err(error), _) => {
                let doing = format!("{FLAG}, for {}", data.target.name);
                Answer::Invalid(error.into_error().context(doing).at(&self.place))
            }
        }
    }

    /// Returns the variables to evaluate with. Jinja would fail at `vars.a.b is defined` for want
    /// of `vars.a`, so the maps above an optional value are added where they are missing.
    fn context(&self, data: &TargetData) -> Jinja {
        let mut variables = data.variables.clone();
        for path in self.paths.iter().filter(|path| path.is_optional) {
            let parents = path.keys.iter().rev().skip(1);
            add_missing(&mut variables, parents.fold(json!({}), |inner, key| json!({key: inner})));
        }
        to_jinja(&variables.into())
    }

    fn test(&self, context: &Jinja) -> Result<bool, TermError> {
        if let Some(Comparison { left, operator, right }) = &self.comparison {
            comparison::check(&evaluate(left, context)?, *operator, &evaluate(right, context)?)
                .map_err(TermError::Other)?;
        }
        match evaluate(&self.code, context)? {
            Json::Bool(holds) => Ok(holds),
            other => {
                let msg =
                    format!("this is {}, and not true or false", comparison::describe(&other));
                Err(TermError::Other(Error::new(kind::EVALUATION, msg).hint(
                    "compare it with something, as in \"vars.role == 'web'\" or \"vars.role in \
                     ['web', 'db']\"; `| bool` reads yes and no",
                )))
            }
        }
    }
}

/// Why a term is neither true nor false.
enum TermError {
    Undefined,
    Other(Error),
}

impl TermError {
    fn into_error(self) -> Error {
        match self {
            Self::Undefined => Error::new(kind::EVALUATION, "a value here is not defined").hint(
                "allow for that with `| default(...)`; `groups` is a list, as in \"'web' in groups\"",
            ),
            Self::Other(error) => error,
        }
    }
}

fn evaluate(code: &str, context: &Jinja) -> Result<Json, TermError> {
    let compiled = environment(Purpose::Testing).compile_expression(code);
    match compiled.and_then(|it| to_value(&it.eval(context.clone())?)) {
        Ok(value) => Ok(value.to_json()),
        Err(error) if error.kind() == ErrorKind::UndefinedError => Err(TermError::Undefined),
        // The message must not quote the code, which may hold a secret. The error's place shows it.
        Err(error) => {
            Err(TermError::Other(explain_evaluation_error(&error, "", "").edit(|error| {
                error.msg = error.msg.trim_start_matches("``: ").to_owned();
            })))
        }
    }
}
