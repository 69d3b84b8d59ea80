//! Remembers what the steps of a dry run would have changed on each machine, and corrects later
//! steps for that.
//!
//! The built-in task `service` restarts a service if a path that it watches has changed. In a dry
//! run none has, so the task is told of those that would have. And if a step fails for want of
//! something that an earlier one would have provided, its failure says nothing of a real run, and so
//! is reported as "not tried".

mod dependence;
mod machine;

use std::collections::HashMap;
use std::sync::Arc;

use super::PreparedAction;
use crate::exec::{Action, Request};
use crate::model::{Json, Target, TargetResult, Value};
use machine::MachineChanges;

/// The changes that a dry run has predicted so far, by the identity of their machine.
#[derive(Default)]
pub(super) struct PredictedChanges {
    by_machine: HashMap<String, MachineChanges>,
    /// Whether a service would have been started on any machine. Others may download from it.
    has_service_change: bool,
}

impl PredictedChanges {
    /// Adds the changes that the result of an action predicts.
    pub fn add(&mut self, action: &PreparedAction, result: &TargetResult) {
        if !action.is_explicit_noop && result.ok() {
            let changes = self.on_machine_of(&result.target);
            changes.add(action, result);
            self.has_service_change |= changes.has_service_change;
        }
    }

    /// Notes that a step would have done something on the target, and that nobody knows what.
    pub fn add_unknown(&mut self, target: &Target) {
        self.on_machine_of(target).add_unknown();
    }

    /// Turns a result into "not tried" if an earlier step would have changed the source that its
    /// action read, or may have provided what that lacks.
    pub fn revise(&mut self, action: &PreparedAction, result: TargetResult) -> TargetResult {
        let may_have_server = self.has_service_change;
        let changes = self.on_machine_of(&result.target);
        let Some(message) = dependence::explain(changes, may_have_server, action, &result) else {
            return result;
        };
        let mut untried = TargetResult::untried(&result.target, action.kind(), false);
        untried.value.insert("_output".into(), message.into());
        untried
    }

    /// Returns the request to send to this target. A dry run of `service` is told of the changes
    /// that have been predicted there.
    pub fn request_for(&self, request: &Arc<Request>, target: &Target) -> Arc<Request> {
        let is_service = matches!(&request.action, Action::Task { task, noop: true, .. }
            if task.module.is_built_in() && task.name == "service");
        if !is_service {
            return request.clone();
        }
        let Some(changes) = self.by_machine.get(&target.machine().machine_identity()) else {
            return request.clone();
        };
        let mut action = request.action.clone();
        if let Action::Task { meta, .. } = &mut action {
            meta.insert("_foreseen_paths".into(), Json::from_iter(changes.paths.clone()));
            meta.insert("_foreseen_packages".into(), Json::from_iter(changes.packages.clone()));
        }
        Arc::new(Request { action, run_as: request.run_as.clone() })
    }

    fn on_machine_of(&mut self, target: &Target) -> &mut MachineChanges {
        self.by_machine.entry(target.machine().machine_identity()).or_default()
    }
}

/// Returns a parameter of the action's task, if it is text.
fn text_argument(action: &PreparedAction, name: &str) -> Option<String> {
    let Action::Task { arguments, .. } = action.action() else { return None };
    match arguments.get(name).map(Value::to_clear_json) {
        Some(Json::String(text)) => Some(text),
        _ => None,
    }
}

/// Returns the path that a copy, or the task `file` or `unpack`, is about.
fn managed_path(action: &PreparedAction) -> Option<String> {
    match action.action() {
        Action::Copy(copy) => Some(copy.options.destination.clone()),
        _ => text_argument(action, "path").or_else(|| text_argument(action, "destination")),
    }
}
