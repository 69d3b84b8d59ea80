//! The values of a YAML plan's variables, against which its expressions are evaluated.

use std::collections::HashMap;
use std::sync::Arc;

use super::Plan;
use super::jinja::Variables;
use super::layered_map::LayeredMap;
use super::syntax::code::Code;
use crate::inventory::Inventory;
use crate::model::{Hash, Target, TargetResult, Value};
use crate::puppet;

/// The variable that holds the current target, in a rollout's steps and in a step that is evaluated
/// for each of its targets.
pub const TARGET_VARIABLE: &str = "target";
/// The variable that holds the current item, in a step with `for_each`.
pub const ITEM_VARIABLE: &str = "item";
/// The variable that holds an action's result, in `changed_when` and `failed_when`.
pub const RESULT_VARIABLE: &str = "result";

/// The variables that have a value at one point of a YAML plan. Cloning a scope is cheap.
///
/// A check or a dry run cannot know every value. A variable whose value is not known is left out.
#[derive(Clone, Default)]
pub struct Scope {
    /// The variables as Jinja values. A plan in Bolt's syntax needs these too, for its templates.
    pub jinja: Variables,
    /// The same variables as Puppet values. Only a plan in Bolt's syntax, or with a `resources` step,
    /// has these.
    puppet: Option<LayeredMap<puppet::Value>>,
    /// The values of the current step's deferred code, keyed by the address of each `Code`.
    deferred_values: HashMap<usize, puppet::Value>,
}

impl Scope {
    /// Returns a scope with no variables. With an inventory, Jinja can also look up targets.
    pub fn new(plan: &Plan, inventory: Option<&Arc<Inventory>>) -> Self {
        Self {
            jinja: inventory.map(Variables::with_inventory).unwrap_or_default(),
            puppet: plan.needs_puppet_values().then(LayeredMap::default),
            deferred_values: HashMap::new(),
        }
    }

    pub fn set(&mut self, name: &str, value: &Value) {
        self.jinja.set(name, value);
        if let Some(variables) = &mut self.puppet {
            variables.insert(name, value.into());
        }
    }

    /// Binds the name of a step inside a rollout to its result for the current target. The result
    /// is `None` if the step did not run for that target.
    pub fn set_target_result(&mut self, name: &str, result: Option<Arc<TargetResult>>) {
        if let Some(variables) = &mut self.puppet {
            variables.insert(name, (&result_as_hash(result.as_deref())).into());
        }
        self.jinja.set_target_result(name, result);
    }

    /// Returns a copy in which `target` is the given target. With `None`, its value is not known.
    pub fn for_target(&self, target: Option<&Arc<Target>>) -> Self {
        self.with(TARGET_VARIABLE, target.cloned().map(Value::Target).as_ref())
    }

    /// Returns a copy in which a variable has this value. With `None`, its value is not known.
    pub fn with(&self, name: &str, value: Option<&Value>) -> Self {
        let mut scope = self.clone();
        scope.jinja.unset(name);
        if let Some(variables) = &mut scope.puppet {
            variables.remove(name);
        }
        if let Some(value) = value {
            scope.set(name, value);
        }
        scope
    }

    /// Returns a copy in which the `quote` filter quotes for PowerShell.
    pub fn for_powershell(&self) -> Self {
        Self { jinja: self.jinja.for_powershell(), ..self.clone() }
    }

    /// Returns whether a variable has a value.
    pub fn has(&self, name: &String) -> bool {
        self.jinja.has_all(std::slice::from_ref(name))
    }

    /// Returns a variable as Puppet code sees it, or `None` if its value is not known.
    pub fn puppet_value(&self, name: &str) -> Option<puppet::Value> {
        self.puppet.as_ref()?.get(name).cloned()
    }

    /// Returns the value that deferred code had when its step evaluated it.
    pub fn deferred_value(&self, code: &Code) -> Option<puppet::Value> {
        self.deferred_values.get(&std::ptr::from_ref(code).addr()).cloned()
    }

    pub fn set_deferred_value(&mut self, code: &Code, value: puppet::Value) {
        self.deferred_values.insert(std::ptr::from_ref(code).addr(), value);
    }
}

/// Returns what the name of a rollout's step stands for in Bolt's syntax: a hash of the result's
/// fields, or only `changed => false` if the step did not run.
fn result_as_hash(result: Option<&TargetResult>) -> Value {
    let changed = result.map_or(Some(Value::Bool(false)), |result| result.field("changed"));
    let mut fields = result.map_or(Value::Hash(Hash::new()), TargetResult::fields);
    if let (Value::Hash(entries), Some(changed)) = (&mut fields, changed) {
        entries.entry("changed".into()).or_insert(changed);
    }
    fields
}
