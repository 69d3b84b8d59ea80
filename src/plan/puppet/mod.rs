//! Runs plans that are written in the Puppet language, and the Puppet code in YAML plans.
//!
//! `crate::puppet` has the language itself. This module is its host: `functions` is the table of
//! Bolt's plan functions, and `fiber` gives each of their calls a stable path in the journal.

mod action_options;
mod actions;
mod apply;
pub(super) mod apply_only;
mod choices;
mod concurrency;
mod container;
mod control;
mod fiber;
mod functions;
mod glob;
mod inventory;
mod load;
mod logging;
mod lookup;
mod options;
mod prompt;
mod puppetdb;
mod resources;
mod ruby_call;
mod ruby_record;
mod workstation;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

pub use action_options::check_step_parameter;
pub use actions::{ActionFunction, Operation};
pub use container::ContainerCall;
pub use functions::{DECLARATIONS, Implementation, effect_of, find_function, may_be_action};
pub use inventory::read_target;
pub use load::load;
pub use puppetdb::{call_puppetdb, instance_argument};
pub use resources::TargetResources;

use super::apply::PluginArchives;
use super::run::Execution;
use super::run::frame::{Failure, Frame, InheritedContext};
use super::syntax::code::{Code, with_yaml_error_kind};
use super::workstation_puppet::PuppetNeed;
use super::{Plan, PlanRunner, PlanStubs};
use crate::model::{Hash, Result, Source, StepPath, Value, kind};
use crate::project::read_source;
use crate::puppet::{self, Evaluator, Lambda, Scope, Stop};

/// The state that all the Puppet code of a run shares. It lasts through the rehearsal of a resume
/// and the real pass after it.
#[derive(Default)]
pub struct PuppetRunState {
    /// The answers to prompts, by journal path and target, so that a resume asks nothing twice.
    answers: RefCell<HashMap<String, puppet::Value>>,
    /// A prompt holds this lock, so that concurrent blocks ask one question at a time.
    terminal: tokio::sync::Mutex<()>,
    /// How many blocks of `parallelize` and `background` have been started and have not ended.
    running_blocks: Cell<usize>,
    /// The calls of Ruby functions that a rehearsal has had to make again, by journal path and
    /// target, so that no later pass makes them once more.
    rehearsed_calls: RefCell<HashMap<String, ruby_record::RecordedCall>>,
    pub(super) resources: Rc<TargetResources>,
    pub(super) puppet_need: PuppetNeed,
    pub(super) plugin_archives: PluginArchives,
    /// What answers in place of the workstation, if the run is a test.
    pub(super) stubs: Option<Rc<dyn PlanStubs>>,
}

/// Reads the EPP template at an absolute path, or at `module/file` with or without `.epp`.
pub fn template(runner: &PlanRunner, plan: Option<&Plan>, reference: &str) -> Result<Arc<Source>> {
    if reference.starts_with('/') {
        return read_source(reference.as_ref());
    }
    let modules = runner.library.modules(plan);
    modules
        .find_template(&format!("{reference}.epp"))
        .or_else(|_| modules.find_template(reference))?
        .source()
}

impl Execution<'_> {
    /// Runs a Puppet plan whose parameters and body are `lambda`. Its actions are recorded in the
    /// journal under `path`.
    pub async fn run_puppet_plan(
        &self,
        plan: &Plan,
        lambda: &Lambda,
        arguments: &Hash,
        context: InheritedContext<'_>,
        path: &StepPath,
    ) -> Result<Value, Failure> {
        let is_outermost = context.depth == 0;
        let scope = Scope::default();
        let arguments =
            arguments.iter().map(|(name, value)| (name.as_str().into(), value.into())).collect();
        let main = async |evaluator: Evaluator<'_>| {
            let callee = format!("the plan {}", plan.name);
            evaluator.bind_by_name(&callee, lambda, &arguments, &scope).await?;
            // Only `return` gives a plan a value. That of its last statement is dropped.
            let outcome = evaluator.block(&lambda.body, &scope).await;
            outcome.map(|_| puppet::Value::Undef).or_else(Stop::returned)
        };
        let value = fiber::drive(self, plan, context, path.clone(), main).await?;
        // In a dry run, a calling plan can still use the known parts of a collection.
        let is_usable_in_part = !is_outermost && !matches!(value, puppet::Value::Unknown(_));
        match value.require_whole() {
            Err(error) if error.kind == kind::UNDETERMINED && !is_usable_in_part => {
                Err(error.into())
            }
            _ => Ok(value.to_model()),
        }
    }

    /// Evaluates code in a YAML plan that is not pure, and so needs a host. Any actions are
    /// recorded in the journal under `path`.
    pub async fn evaluate_deferred(
        &self,
        code: &Code,
        frame: &Frame<'_>,
        path: StepPath,
    ) -> Result<puppet::Value> {
        let scope = code.scope(&frame.scope);
        let main = async |evaluator: Evaluator<'_>| {
            evaluator.block(&code.statements, &scope).await.or_else(Stop::returned)
        };
        fiber::drive(self, frame.plan, frame.context.clone(), path, main)
            .await
            .map_err(|error| with_yaml_error_kind(error).at(&code.span))
    }
}
