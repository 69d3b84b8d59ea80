//! Turns a step that acts on targets into an action for the executor.

use std::path::{Component, Path, PathBuf};

use crate::dispatch::ActionSpec;
use crate::exec::{Action, CommandText, Environment};
use crate::model::{Error, Hash, Result, Span, Value, json_text, kind};
use crate::plan::scope::Scope;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::expr::{Entries, Expr};
use crate::plan::{Plan, Runner};

/// The built-in task that puts a rendered template in place.
pub const FILE_TASK: &str = "file";
pub const CONTENT: &str = "content";

impl Runner {
    /// Changes nothing, here or on a target.
    pub(in crate::plan) fn action_spec(
        &self,
        work: &ActionSyntax,
        step: &Span,
        plan: &Plan,
        scope: &Scope,
    ) -> Result<ActionSpec> {
        let find = |reference: &Expr| {
            let found = self
                .library
                .modules(Some(plan))
                .find_file(&reference.text(scope)?, &self.workstation);
            found.map_err(|error| error.at(&reference.span))
        };
        let (mut secrets, mut description) = (Vec::new(), None);
        let mut send = |entries: &Entries| {
            let values = entries.sendable(scope)?;
            secrets.extend(values.values().flat_map(Value::secrets));
            Ok::<_, Error>(values)
        };
        let action = match work {
            ActionSyntax::Command { text, environment } => {
                let (posix, powershell) = (text.text(scope)?, text.text(&scope.for_powershell())?);
                Action::command(CommandText { posix, powershell }, variables(send(environment)?))
            }
            ActionSyntax::Script { file, arguments, named, environment } => {
                let named = Value::Hash(send(named)?).to_clear_json();
                let arguments = arguments.as_ref().map(|list| list.texts(scope)).transpose()?;
                Action::script(
                    find(file)?,
                    arguments.unwrap_or_default(),
                    named.as_object().cloned().unwrap_or_default(),
                    variables(send(environment)?),
                )
            }
            ActionSyntax::Task { name, parameters, noop } => {
                let task = self
                    .library
                    .task(&name.text(scope)?, Some(plan))
                    .map_err(|error| error.at(&name.span))?;
                let arguments = task.signature.bind(send(parameters)?, parameters.places(step))?;
                Action::task(task, arguments, is_set(noop.as_ref(), scope)?)
            }
            ActionSyntax::Template { source, parameters, names, .. } => {
                let reference = source.text(scope)?;
                let document = self
                    .library
                    .template(&reference, Some(plan))
                    .map_err(|it| it.at(&source.span))?;
                let (task, mut arguments) =
                    (self.library.built_in_task(FILE_TASK)?, send(parameters)?);
                let content = document.render(names, &scope.jinja)?;
                content.require_unredacted().map_err(|error| error.at(&source.span))?;
                arguments.insert(CONTENT.into(), content);
                let arguments = task.signature.bind(arguments, parameters.places(step))?;
                description = Some(format!("template {reference}"));
                Action::task(task, arguments, false)
            }
            ActionSyntax::Upload { source, destination } => {
                Action::upload(find(source)?, destination.text(scope)?)
            }
            ActionSyntax::Download { source, destination } => {
                let folder = self
                    .download_folder(&destination.text(scope)?)
                    .map_err(|it| it.at(&destination.span))?;
                Action::download(source.text(scope)?, folder)
            }
            ActionSyntax::Reconnect => Ok(Action::Reconnect),
        };
        Ok(ActionSpec { secrets, description, ..action.map_err(|error| error.at(step))?.into() })
    }

    /// A plan's download replaces an earlier run's copy, so its folder must be one of ours.
    pub(in crate::plan) fn download_folder(&self, destination: &str) -> Result<PathBuf> {
        let mut parts = Path::new(destination)
            .components()
            .filter(|part| *part != Component::CurDir)
            .peekable();
        if parts.peek().is_none() || !parts.all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::new(
                kind::VALIDATION,
                format!("a plan cannot download to '{destination}'"),
            )
            .hint(
                "give a relative path without `..`; it is made inside the project's downloads \
                 folder",
            ));
        }
        Ok(self.project.root.join("downloads").join(destination).components().collect())
    }
}

pub fn is_set(flag: Option<&Expr>, scope: &Scope) -> Result<bool> {
    flag.map_or(Ok(false), |flag| flag.is_true(scope))
}

/// A null leaves its variable unset, and anything else that is not text becomes JSON.
pub fn variables(values: Hash) -> Environment {
    let values = values.into_iter().filter(|(_, value)| !value.is_null());
    values.map(|(name, value)| (name, json_text(&value.to_clear_json()))).collect()
}
