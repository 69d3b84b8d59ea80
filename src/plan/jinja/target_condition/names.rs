//! Finds the names in a condition that no target has. A misspelt name would otherwise choose no
//! target, or after a `not` every one.

use super::lint::Literal;
use super::{FLAG, TargetCondition, TargetData};
use crate::model::field_search::FieldSearch;
use crate::model::{Error, Errors, Result, did_you_mean, kind};

/// What has been seen so far of the vars and facts that a condition names.
pub struct NameSurvey(Vec<SurveyedName>);

/// One var or fact.
struct SurveyedName {
    search: FieldSearch,
    is_fact: bool,
    /// Whether the condition expects that it may be missing.
    is_optional: bool,
    /// Whether any target has been seen that could have had it. For a fact, that takes a target
    /// whose facts have been gathered.
    was_sought: bool,
}

impl NameSurvey {
    pub fn new(condition: &TargetCondition) -> Self {
        let paths = condition.logic.paths();
        let mut names = Vec::<SurveyedName>::new();
        for path in &paths {
            if names.iter().all(|name| name.search.keys() != path.keys) {
                names.push(SurveyedName {
                    search: FieldSearch::new(path.keys.clone()),
                    is_fact: path.is_fact(),
                    is_optional: paths.iter().any(|it| it.is_optional && path.overlaps(&it.keys)),
                    was_sought: false,
                });
            }
        }
        Self(names)
    }

    pub fn add(&mut self, data: &TargetData) {
        for name in &mut self.0 {
            name.search.look_in(&data.variables);
            name.was_sought |= !name.is_fact || data.has_gathered_facts;
        }
    }

    /// Fails for each var or fact that no target has had. One that the condition allows to be
    /// missing is an error only if it looks like a typo of another.
    pub fn check(&self) -> Result<()> {
        let mut errors = Errors::default();
        for SurveyedName { search, is_optional, was_sought, .. } in &self.0 {
            if *was_sought && !search.is_found() && (!is_optional || search.suggestion().is_some())
            {
                let msg = format!("{FLAG}: none of the targets has {}", search.path());
                errors.add(Error::new(kind::CLI, msg).hint(search.hint()));
            }
        }
        errors.finish()
    }
}

impl TargetCondition {
    /// Fails if the condition spells out the name of a group or of a target that is not among
    /// these.
    pub fn check_literals(&self, groups: &[&str], targets: &[&str]) -> Result<()> {
        let mut errors = Errors::default();
        for literal in &self.literals {
            let (name, known, msg, otherwise) = match literal {
                Literal::Group(name) => (
                    name,
                    groups,
                    format!("{FLAG}: no target has '{name}' in its groups"),
                    "`volley group show` lists the groups, and `groups` has each but `all`",
                ),
                Literal::Target(name) => (
                    name,
                    targets,
                    format!("{FLAG}: no target is named '{name}'"),
                    "`volley inventory show` lists the targets",
                ),
            };
            if !known.contains(&name.as_str()) {
                errors.add(Error::new(kind::CLI, msg).hint(did_you_mean(name, known, otherwise)));
            }
        }
        errors.finish()
    }
}
