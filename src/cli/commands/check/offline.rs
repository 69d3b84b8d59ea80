//! Builds an inventory and a plan runner for checks, which may ask no question and run no plugin.

use std::path::PathBuf;
use std::sync::Arc;

use crate::cli::context::Context;
use crate::cli::target_selection::TargetSelection;
use crate::inventory::{self, Inputs, Inventory, PluginHost};
use crate::model::{Error, Errors, Events, JsonMap, Result, Secret, kind};
use crate::plan::{Library, PlanRunner};
use crate::project::Project;
use crate::task;
use crate::yaml::Node;

/// The inventory's content, and its file.
pub type Document = (Option<Node>, Option<PathBuf>);

/// Returns whether reading the inventory or its targets could lead to a question.
pub fn may_ask(context: &Context, (document, _): &Document) -> bool {
    let flags = &context.flags.connection;
    let defaults = &context.project.config.inventory_config;
    flags.password_prompt
        || flags.sudo_password_prompt
        || context.flags.common.vault_password_prompt
        || document.iter().chain(defaults).any(inventory::may_ask)
}

/// Returns as much of the inventory as can be had offline, and an error for each part that cannot.
pub fn inventory(
    context: &Context,
    document: Document,
    selection_flags: &TargetSelection,
) -> Result<(Inventory, Errors)> {
    let host = Box::new(OfflinePluginHost(context.project.clone()));
    Inventory::load_for_check(Inputs {
        host,
        vault: context.vault.for_check().into(),
        ..context.inventory_inputs(document, selection_flags, false)?
    })
}

pub fn runner(context: &Context, library: Arc<Library>, inventory: Arc<Inventory>) -> PlanRunner {
    let project = context.project.clone();
    let workstation = context.workstation.clone();
    let hiera = context.hiera();
    PlanRunner {
        library,
        inventory,
        project,
        workstation,
        hiera,
        tags: Default::default(),
        shared: Default::default(),
    }
}

/// A `PluginHost` that checks what a plugin asks of it, and does none of it.
struct OfflinePluginHost(Arc<Project>);

impl PluginHost for OfflinePluginHost {
    fn prompt(&self, _: &str) -> Result<Secret> {
        Err(Error::new(kind::UNDETERMINED, "a check asks nothing"))
    }

    fn run_task(&self, name: &str, arguments: JsonMap, _: JsonMap) -> Result<JsonMap> {
        let task = task::load(name, &self.0.modules, &Events::discarded())?;
        let arguments = arguments.into_iter().map(|(name, value)| (name, value.into())).collect();
        // An error that has no place gets that of the plugin's reference.
        let unplaced =
            |error: Error| Error::new(error.kind.clone(), &error.msg).hint_if(error.hint.clone());
        task.signature
            .check_each(&arguments, &[], |_| None)
            .map_err(|error| error.map_each(unplaced))?;
        Err(Error::new(kind::UNDETERMINED, "a check runs nothing"))
    }
}
