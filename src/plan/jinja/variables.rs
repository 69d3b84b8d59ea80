//! A plan's variables as Jinja sees them.

use std::collections::HashMap;
use std::sync::Arc;

use minijinja::Value as Jinja;
use minijinja::value::Object;

use super::convert::Converted;
use super::environment::inventory_functions;
use super::filters::FOR_POWERSHELL;
use super::lazy_collection::Fields;
use crate::inventory::Inventory;
use crate::model::{Error, Result, TargetResult, Value, kind};
use crate::plan::layered_map::LayeredMap;

/// Functions that need the inventory, and so exist only while a plan runs.
pub const INVENTORY_FUNCTIONS: [&str; 2] = ["get_targets", "get_target"];

/// A variable that a check or a dry run has no value for is left out.
#[derive(Clone, Default)]
pub struct Variables(LayeredMap<Converted>);

/// The variables of one evaluation.
#[derive(Debug)]
struct Context(HashMap<String, Converted>);

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Jinja) -> Option<Jinja> {
        self.0.get(key.as_str()?).map(Converted::read)
    }
}

impl Variables {
    pub fn with_inventory(inventory: &Arc<Inventory>) -> Self {
        let mut variables = Self::default();
        for (name, function) in INVENTORY_FUNCTIONS.into_iter().zip(inventory_functions(inventory))
        {
            variables.0.insert(name, Converted::Known(function));
        }
        variables
    }

    pub fn set(&mut self, name: &str, value: &Value) {
        self.0.insert(name, Converted::new(value));
    }

    /// For a rollout's step: one target's own result, if the step ran for it.
    pub fn set_own(&mut self, name: &str, result: Option<Arc<TargetResult>>) {
        let fields = Jinja::from_object(result.map_or(Fields::NotRun, Fields::Own));
        self.0.insert(name, Converted::Known(fields));
    }

    pub fn unset(&mut self, name: &str) {
        self.0.remove(name);
    }

    /// The same variables, for text that PowerShell will read.
    pub fn for_powershell(&self) -> Self {
        let mut variables = self.clone();
        variables.set(FOR_POWERSHELL, &Value::Bool(true));
        variables
    }

    pub(super) fn has_all(&self, names: &[String]) -> bool {
        names.iter().all(|name| self.0.get(name).is_some())
    }

    pub(super) fn context(&self, names: &[String]) -> Result<Jinja> {
        if let Some(name) = names.iter().find(|name| self.0.get(name).is_none()) {
            return Err(Error::new(
                kind::UNDETERMINED,
                format!("it needs `{name}`, which is undetermined"),
            ));
        }
        let names = names.iter().map(String::as_str).chain([FOR_POWERSHELL]);
        let values = names.filter_map(|name| Some((name.to_owned(), self.0.get(name)?.clone())));
        Ok(Jinja::from_object(Context(values.collect())))
    }
}
