//! The expression of `--where`: a condition on one target's `vars`, `facts`, `name` and `groups`.
//!
//! It chooses the machines that a run acts on, so it is stricter than Jinja. A target is never
//! chosen because a value is missing or has another type than was thought.
//!
//! To that end the condition is cut at its `and`, `or` and `not` into terms. Jinja evaluates each
//! term, and a term that lacks a value is neither true nor false. The others may still decide the
//! whole, in whichever order they stand, which is also how a target is spared having its facts
//! gathered.
//!
//! - `parse` makes the terms, and `lint` refuses what is almost surely a slip.
//! - `term` evaluates one term, and `comparison` checks what it compares.
//! - `names` finds the names in the condition that no target has.

mod comparison;
mod lint;
mod names;
mod parse;
mod term;
#[cfg(test)]
mod tests;

pub use names::NameSurvey;

use serde_json::json;

use crate::model::{Error, Json, JsonMap, Result, Target, may_name_a_secret};
use lint::Literal;
use term::{DataPath, Term};

/// What messages call the condition.
const FLAG: &str = "--where";
const VARS: &str = "vars";
const FACTS: &str = "facts";
/// The variables that a condition can use. Each is the target's member of that name.
const VARIABLES: [&str; 4] = [VARS, FACTS, "name", "groups"];

/// A condition that has passed the checks which need no target.
pub struct TargetCondition {
    logic: Logic,
    /// The names of groups and targets that the condition spells out.
    literals: Vec<Literal>,
}

/// The structure of a condition.
enum Logic {
    Any(Vec<Logic>),
    All(Vec<Logic>),
    Not(Box<Logic>),
    Term(Box<Term>),
}

/// What a condition, or a part of one, says of a target.
#[derive(Debug)]
pub enum Answer {
    Is(bool),
    /// The answer depends on this var or fact, which the target does not have.
    Lacks(String),
    /// The condition cannot be evaluated with this target's values.
    Invalid(Error),
    /// The answer depends on facts that have not been gathered.
    NeedsFacts,
}

/// All that a condition can read of one target, with its secrets in clear text. Only true or false
/// is ever made of it.
pub struct TargetData<'a> {
    target: &'a Target,
    /// The value of each of `VARIABLES`.
    variables: Json,
    has_gathered_facts: bool,
}

impl<'a> TargetData<'a> {
    /// Returns what the inventory knows of the target.
    pub fn new(target: &'a Target) -> Self {
        let member = |name: &str| target.member(name).map(|it| it.to_clear_json());
        let variables = Json::from_iter(VARIABLES.map(|name| (name, member(name))));
        Self { target, variables, has_gathered_facts: false }
    }

    /// Adds the facts that the target has reported. Those of the inventory override them.
    pub fn with_facts(mut self, gathered: JsonMap) -> Self {
        add_missing(&mut self.variables, json!({FACTS: gathered}));
        Self { has_gathered_facts: true, ..self }
    }
}

/// Adds to a map the fields of `other` that it lacks, at every level.
fn add_missing(value: &mut Json, other: Json) {
    let (Json::Object(fields), Json::Object(other)) = (value, other) else { return };
    for (key, addition) in other {
        match fields.get_mut(&key) {
            Some(field) => add_missing(field, addition),
            None => drop(fields.insert(key, addition)),
        }
    }
}

impl TargetCondition {
    pub fn parse(text: &str) -> Result<Self> {
        parse::parse(text)
    }

    pub fn evaluate(&self, data: &TargetData) -> Answer {
        self.logic.evaluate(data)
    }

    /// Returns whether the condition reads a value of this target that is sensitive, or is named
    /// like a credential. Its own text may then hold a secret, to compare that value with.
    pub fn reads_secret(&self, target: &Target) -> bool {
        self.logic.paths().into_iter().any(|path| {
            path.keys.iter().any(|key| may_name_a_secret(key))
                || target.sensitive.iter().any(|(keys, _)| path.overlaps(keys))
        })
    }
}

impl Logic {
    fn evaluate(&self, data: &TargetData) -> Answer {
        match self {
            Self::Any(parts) => combine(parts, true, data),
            Self::All(parts) => combine(parts, false, data),
            Self::Not(inner) => match inner.evaluate(data) {
                Answer::Is(holds) => Answer::Is(!holds),
                open => open,
            },
            Self::Term(term) => term.evaluate(data),
        }
    }

    /// Returns the vars and facts that the condition names.
    fn paths(&self) -> Vec<&DataPath> {
        match self {
            Self::Any(parts) | Self::All(parts) => parts.iter().flat_map(Self::paths).collect(),
            Self::Not(inner) => inner.paths(),
            Self::Term(term) => term.paths.iter().collect(),
        }
    }
}

/// Evaluates the operands of `and` or `or`. One that is `decisive` settles the answer, whatever is
/// wrong with the others.
fn combine(parts: &[Logic], decisive: bool, data: &TargetData) -> Answer {
    // Facts may yet settle what an error leaves open, and an error must not pass for a lack.
    let precedence = |answer: &Answer| match answer {
        Answer::Is(_) => 0,
        Answer::Lacks(_) => 1,
        Answer::Invalid(_) => 2,
        Answer::NeedsFacts => 3,
    };
    let mut combined = Answer::Is(!decisive);
    for part in parts {
        match part.evaluate(data) {
            Answer::Is(holds) if holds == decisive => return Answer::Is(decisive),
            answer if precedence(&answer) > precedence(&combined) => combined = answer,
            _ => {}
        }
    }
    combined
}
