//! Lets `plan test` answer what a plan does without the dispatcher: its calls of other plans, and
//! of the functions that reach beyond the plan.
//!
//! A runner that has stubs starts no Puppet and no Ruby, asks no PuppetDB, and changes no file. The
//! code that would do one of these asks here first.

use std::rc::Rc;
use std::sync::Arc;

use super::PlanRunner;
use crate::model::{Error, Hash, Result, Value, did_you_mean, kind};
use crate::puppet;
use crate::task::Task;

/// The functions that a test never carries out, apart from those that are written in Ruby.
const FUNCTIONS_WITH_EFFECTS: [&str; 5] =
    ["file::delete", "file::write", "puppetdb_command", "puppetdb_fact", "puppetdb_query"];
/// The functions that only read the workstation's files. A test may answer them, or let them read.
const READING_FUNCTIONS: [&str; 9] = [
    "dir::children",
    "file",
    "file::exists",
    "file::read",
    "file::readable",
    "glob",
    "loadjson",
    "loadyaml",
    "lookup",
];

/// The stubs of one test, as the plan's runner sees them.
pub trait PlanStubs {
    /// Answers a call of another plan. With `None`, that plan runs.
    fn plan(&self, name: &str, targets: Vec<String>, arguments: &Hash) -> Option<Result<Value>>;

    /// Answers a call of a function that only reads. With `None`, that function runs.
    fn reading_function(&self, name: &str, arguments: Vec<Value>) -> Option<Result<Value>>;

    /// Answers a call of a function that must not run.
    fn function(&self, name: &str, arguments: Vec<Value>) -> Result<Value>;

    /// Returns the time by the test's own clock.
    fn now(&self) -> jiff::Timestamp;
}

impl PlanRunner {
    pub fn with_stubs(mut self, stubs: Rc<dyn PlanStubs>) -> Self {
        self.shared.stubs = Some(stubs);
        self
    }

    /// Returns the stubs, if this runner is a test's.
    pub(super) fn stubs(&self) -> Option<&dyn PlanStubs> {
        self.shared.stubs.as_deref()
    }

    /// Returns what a stub answers for a function that has effects, or `None` outside a test.
    pub(super) fn stubbed_function(
        &self,
        name: &str,
        arguments: &[puppet::Value],
    ) -> Option<Result<Value>> {
        Some(self.stubs()?.function(name, to_model(arguments)))
    }

    /// Returns what a stub answers for a function that only reads, if one does.
    pub(super) fn stubbed_reading(
        &self,
        name: &str,
        arguments: &[puppet::Value],
    ) -> Option<Result<Value>> {
        let stubs = self.stubs().filter(|_| READING_FUNCTIONS.contains(&name))?;
        stubs.reading_function(name, to_model(arguments))
    }

    /// Returns what a stub answers for a call of the plan `name`, if one does. `targets` is the
    /// argument that names the plan's targets.
    pub(super) fn stubbed_plan(
        &self,
        name: &str,
        targets: Option<&Value>,
        arguments: &Hash,
    ) -> Option<Result<Value>> {
        let stubs = self.stubs()?;
        // If they cannot be listed, the called plan says so once it uses them.
        let listed = targets.and_then(|it| self.inventory.list(&it.target_names().ok()?).ok());
        stubs.plan(name, listed.into_iter().flatten().map(|it| it.name).collect(), arguments)
    }

    /// Fails unless the calls of this function go to a test's stubs.
    pub fn require_stubbable_function(&self, name: &str) -> Result<()> {
        let known = [&FUNCTIONS_WITH_EFFECTS[..], &READING_FUNCTIONS].concat();
        let is_ruby = || {
            puppet::find_declaration(super::puppet::DECLARATIONS, name).is_none()
                && self.library.definitions(None).ruby_function_owner(name).is_some()
        };
        if known.contains(&name) || is_ruby() {
            return Ok(());
        }
        let all = format!("those are a module's functions in Ruby, and {}", known.join(", "));
        let msg = format!("'{name}' is not one of the functions that a test can answer or expect");
        Err(Error::new(kind::VALIDATION, msg).hint(did_you_mean(name, &known, all)))
    }

    /// Returns the task that the project's plans mean by this name, and then the one that built-in
    /// plans do, if there is one.
    pub fn tasks_named(&self, name: &str) -> Result<(Arc<Task>, Option<Arc<Task>>)> {
        Ok((self.library.task(name, None)?, self.library.built_in_task(name).ok()))
    }
}

fn to_model(arguments: &[puppet::Value]) -> Vec<Value> {
    arguments.iter().map(puppet::Value::to_model).collect()
}
