//! A plan's variables as Jinja sees them, and the functions that look up targets in the inventory.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::value::Object;
use minijinja::{ErrorKind, State, Value as Jinja};

use super::ansible::{LOOKUP, LookupSources};
use super::convert::{Converted, to_jinja, to_value};
use super::environment::environment;
use super::evaluation_errors::jinja_error;
use super::filters::POWERSHELL_FLAG;
use super::lazy_collection::LazyCollection;
use super::{Purpose, tracking};
use crate::inventory::Inventory;
use crate::model::{Error, List, Result, TargetResult, Unknown, Value, did_you_mean, kind};
use crate::plan::layered_map::LayeredMap;
use crate::puppet::VisibleNames;

/// The functions that need the inventory. They are kept among the variables, and like a step's
/// result they have a value only while a plan runs.
const INVENTORY_FUNCTIONS: [&str; 2] = ["get_targets", "get_target"];
/// The key under which the function `lookup` is kept among the variables. It is no name, since a
/// plan may have a parameter or a step of its own that is called `lookup`.
const LOOKUP_KEY: &str = "lookup()";

/// Finds the targets that `get_targets` and `get_target` are given the names of.
type TargetFinder = Arc<dyn Fn(&State, &Value) -> Result<List, minijinja::Error> + Send + Sync>;

/// The values of a plan's variables, converted for Jinja. A variable that a check or a dry run has
/// no value for is left out.
#[derive(Clone, Default)]
pub struct Variables(LayeredMap<Converted>);

/// The variables of one evaluation, as the object in which minijinja looks names up.
#[derive(Debug)]
pub struct EvaluationContext(pub HashMap<String, Converted>);

impl Object for EvaluationContext {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.0.get(key.as_str()?).map(Converted::read)
    }
}

impl Variables {
    /// Returns a set that has only `get_targets` and `get_target`.
    pub fn with_inventory(inventory: &Arc<Inventory>) -> Self {
        let inventory = inventory.clone();
        let mut variables = Self::default();
        variables.set_target_finder(Arc::new(move |_, spec| {
            inventory.look_up_list(spec, || spec.target_names()).map_err(selection_error)
        }));
        variables
    }

    /// Has `get_targets` and `get_target` answer from what is known before a run. Their value is
    /// unknown wherever `find` returns `None`.
    pub fn foresee_targets(
        &mut self,
        find: impl Fn(&[String]) -> Option<List> + Send + Sync + 'static,
    ) {
        self.set_target_finder(Arc::new(move |state, spec| {
            let Some(targets) = find(&spec.target_names().map_err(selection_error)?) else {
                tracking::record_read(&Arc::new(Unknown::not_tried()));
                return Err(ErrorKind::UndefinedError.into());
            };
            state.consume_fuel(targets.len() as u64).map(|()| targets)
        }));
    }

    fn set_target_finder(&mut self, find: TargetFinder) {
        let functions = [get_targets(find.clone()), get_target(find)];
        for (name, function) in INVENTORY_FUNCTIONS.into_iter().zip(functions) {
            self.0.insert(name, Converted::Known(function));
        }
    }

    /// Returns a copy without the functions that read the inventory or the workstation.
    pub(super) fn without_functions(&self) -> Self {
        let mut variables = self.clone();
        INVENTORY_FUNCTIONS.into_iter().chain([LOOKUP_KEY]).for_each(|key| variables.unset(key));
        variables
    }

    /// Gives the function `lookup` its sources. With `None`, what it would return is not known.
    pub fn set_lookup(&mut self, sources: Option<LookupSources>) {
        match sources {
            Some(sources) => self.0.insert(LOOKUP_KEY, Converted::Known(sources.into_function())),
            None => self.0.remove(LOOKUP_KEY),
        }
    }

    pub fn set(&mut self, name: &str, value: &Value) {
        self.0.insert(name, Converted::new(value));
    }

    /// Binds the name of a step inside a rollout to its result for the current target. The result
    /// is `None` if the step did not run for that target.
    pub fn set_target_result(&mut self, name: &str, result: Option<Arc<TargetResult>>) {
        let fields = result.map_or(LazyCollection::SkippedStep, LazyCollection::StepResult);
        self.0.insert(name, Converted::Known(Jinja::from_object(fields)));
    }

    pub fn unset(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// Returns a copy with which the `quote` filter quotes for PowerShell.
    pub fn for_powershell(&self) -> Self {
        let mut variables = self.clone();
        variables.set(POWERSHELL_FLAG, &Value::Bool(true));
        variables
    }

    pub fn has_all(&self, names: &[String]) -> bool {
        names.iter().all(|name| self.0.get(name).is_some())
    }

    /// Returns the context for evaluating a template that uses the variables `names`. Fails as
    /// undetermined if any of them has no value.
    pub(super) fn context_for(&self, names: &[String]) -> Result<Jinja> {
        if let Some(name) = names.iter().find(|name| self.0.get(name).is_none()) {
            let msg = format!("it needs `{name}`, which is undetermined");
            return Err(Error::new(kind::UNDETERMINED, msg));
        }
        let names = names.iter().map(String::as_str).chain([POWERSHELL_FLAG]);
        let values = names.filter_map(|key| {
            let name = if key == LOOKUP_KEY { LOOKUP } else { key };
            Some((name.to_owned(), self.0.get(key)?.clone()))
        });
        Ok(Jinja::from_object(EvaluationContext(values.collect())))
    }

    /// Returns the variables `names` for a trial, in which one that has no value is unknown.
    pub(super) fn for_trial(&self, names: &[String]) -> HashMap<String, Converted> {
        let entry = |key: &String| {
            let name = if key == LOOKUP_KEY { LOOKUP } else { key };
            let unknown = || Converted::Unknown(Unknown::not_tried().into());
            (name.to_owned(), self.0.get(key).cloned().unwrap_or_else(unknown))
        };
        names.iter().map(entry).collect()
    }
}

/// Returns the key under which `Variables` has the value of a name, if it is one of the plan's
/// variables, an inventory function or `lookup`.
pub fn scope_key(name: &str, plan_variables: &VisibleNames) -> Option<String> {
    if plan_variables.contains(name) || INVENTORY_FUNCTIONS.contains(&name) {
        Some(name.to_owned())
    } else {
        (name == LOOKUP).then(|| LOOKUP_KEY.to_owned())
    }
}

/// Returns whether a template can use a name, which it also can if that is one of Jinja's globals.
pub fn is_defined(name: &str, plan_variables: &VisibleNames) -> bool {
    scope_key(name, plan_variables).is_some()
        || environment(Purpose::Acting).globals().any(|(global, _)| global == name)
}

pub fn undefined_variable_error(name: &str, plan_variables: &VisibleNames) -> Error {
    let plan_variables = plan_variables.to_vec();
    let candidates =
        plan_variables.iter().map(String::as_str).chain(INVENTORY_FUNCTIONS).chain([LOOKUP]);
    let fallback_hint = match name {
        "namespace" => {
            "Volley's Jinja lacks it; use `map`, `select`, `sum`, `join` or `loop.index`"
        }
        _ => "a plan can use its parameters and the names of earlier steps",
    };
    let hint = did_you_mean(name, candidates, fallback_hint);
    Error::new(kind::EVALUATION, format!("'{name}' is not defined")).hint(hint)
}

fn get_targets(find: TargetFinder) -> Jinja {
    Jinja::from_function(move |state: &State, spec: &Jinja| {
        find(state, &to_value(spec)?).map(|targets| to_jinja(&Value::Array(targets)))
    })
}

fn get_target(find: TargetFinder) -> Jinja {
    Jinja::from_function(move |state: &State, spec: &Jinja| {
        match &find(state, &to_value(spec)?)?[..] {
            [only] => Ok(to_jinja(only)),
            others => {
                let msg = format!("that names {} targets, not one", others.len());
                Err(jinja_error(msg, "use get_targets"))
            }
        }
    })
}

fn selection_error(error: Error) -> minijinja::Error {
    jinja_error(&error.msg, error.hint.as_deref().unwrap_or_default())
}
