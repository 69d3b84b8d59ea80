//! The variables of one run of a YAML plan, or of one target's way through a rollout.

use std::collections::HashMap;
use std::sync::Arc;

use crate::inventory::Inventory;
use crate::model::{Hash, Target, TargetResult, Value};
use crate::plan::Plan;
use crate::plan::jinja::Variables;
use crate::plan::layered_map::LayeredMap;
use crate::plan::syntax::code::Code;
use crate::puppet;

pub const TARGET: &str = "target";

/// A variable that a check or a dry run has no value for is left out. A copy is cheap.
#[derive(Clone, Default)]
pub struct Scope {
    /// A plan in Bolt's syntax needs these too, for its templates.
    pub jinja: Variables,
    puppet: Option<LayeredMap<puppet::Value>>,
    /// The values of a step's deferred code, by its address.
    computed: HashMap<usize, puppet::Value>,
}

impl Scope {
    pub fn new(plan: &Plan, inventory: Option<&Arc<Inventory>>) -> Self {
        let jinja = inventory.map(Variables::with_inventory).unwrap_or_default();
        Self { jinja, puppet: (!plan.is_jinja).then(LayeredMap::default), computed: HashMap::new() }
    }

    pub fn set(&mut self, name: &str, value: &Value) {
        self.jinja.set(name, value);
        if let Some(all) = &mut self.puppet {
            all.insert(name, value.into());
        }
    }

    /// For a rollout's step: one target's own result, if the step ran for it.
    pub fn set_own(&mut self, name: &str, result: Option<Arc<TargetResult>>) {
        if let Some(all) = &mut self.puppet {
            all.insert(name, (&own_fields(result.as_deref())).into());
        }
        self.jinja.set_own(name, result);
    }

    pub fn for_target(&self, target: Option<&Arc<Target>>) -> Self {
        let mut scope = self.clone();
        scope.jinja.unset(TARGET);
        if let Some(all) = &mut scope.puppet {
            all.remove(TARGET);
        }
        target.inspect(|&target| scope.set(TARGET, &Value::Target(target.clone())));
        scope
    }

    /// The same variables, for text that PowerShell will read.
    pub fn for_powershell(&self) -> Self {
        Self { jinja: self.jinja.for_powershell(), ..self.clone() }
    }

    pub fn puppet(&self, name: &str) -> Option<puppet::Value> {
        self.puppet.as_ref()?.get(name).cloned()
    }

    pub fn computed(&self, code: &Code) -> Option<puppet::Value> {
        self.computed.get(&std::ptr::from_ref(code).addr()).cloned()
    }

    pub fn keep(&mut self, code: &Code, value: puppet::Value) {
        self.computed.insert(std::ptr::from_ref(code).addr(), value);
    }
}

/// What the name of a rollout's step stands for in Bolt's syntax.
fn own_fields(result: Option<&TargetResult>) -> Value {
    let changed = result.map_or(Some(Value::Bool(false)), |result| result.field("changed"));
    let mut fields = result.map_or(Value::Hash(Hash::new()), TargetResult::fields);
    if let (Value::Hash(entries), Some(changed)) = (&mut fields, changed) {
        entries.entry("changed".into()).or_insert(changed);
    }
    fields
}
