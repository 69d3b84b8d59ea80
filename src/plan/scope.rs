//! The variables of one run of a YAML plan, or of one target's way through a rollout.

use std::collections::HashMap;
use std::sync::Arc;

use super::Plan;
use super::code::Code;
use super::jinja::Variables;
use crate::inventory::Inventory;
use crate::lang;
use crate::model::{Target, TargetResult, Value};

pub const TARGET: &str = "target";

/// A variable whose value is not known is left out.
#[derive(Clone, Default)]
pub struct Scope {
    /// A plan in Bolt's syntax needs these too, for its templates.
    pub jinja: Variables,
    puppet: Option<HashMap<String, lang::Value>>,
    /// The values of a step's deferred code, by its address.
    computed: HashMap<usize, lang::Value>,
}

impl Scope {
    pub fn new(plan: &Plan, inventory: Option<&Arc<Inventory>>) -> Self {
        let jinja = inventory.map(Variables::with_inventory).unwrap_or_default();
        Self { jinja, puppet: (!plan.is_jinja).then(HashMap::new), computed: HashMap::new() }
    }

    pub fn set(&mut self, name: &str, value: &Value) {
        self.jinja.set(name, value);
        self.puppet.as_mut().map(|all| all.insert(name.to_owned(), value.into()));
    }

    /// For a rollout's step: one target's own result, if the step ran for it.
    pub fn set_own(&mut self, name: &str, result: Option<Arc<TargetResult>>) {
        let not_run = || lang::Value::hash([("changed", false.into())]);
        let value = || result.as_deref().map_or_else(not_run, |it| (&it.fields()).into());
        self.puppet.as_mut().map(|all| all.insert(name.to_owned(), value()));
        self.jinja.set_own(name, result);
    }

    pub fn for_target(&self, target: Option<&Arc<Target>>) -> Self {
        let mut scope = self.clone();
        scope.jinja.unset(TARGET);
        scope.puppet.as_mut().map(|all| all.remove(TARGET));
        target.inspect(|&target| scope.set(TARGET, &Value::Target(target.clone())));
        scope
    }

    /// The same variables, for text that PowerShell will read.
    pub fn for_powershell(&self) -> Self {
        Self { jinja: self.jinja.for_powershell(), ..self.clone() }
    }

    pub fn puppet(&self, name: &str) -> Option<lang::Value> {
        self.puppet.as_ref()?.get(name).cloned()
    }

    pub fn computed(&self, code: &Code) -> Option<lang::Value> {
        self.computed.get(&std::ptr::from_ref(code).addr()).cloned()
    }

    pub fn keep(&mut self, code: &Code, value: lang::Value) {
        self.computed.insert(std::ptr::from_ref(code).addr(), value);
    }
}
