//! Finds the problems in a task that can be seen without running it.

use super::{Implementation, Task, load, metadata};
use crate::model::{Diagnostics, Error, Errors, Events, Span, kind};
use crate::project::{Location, Modules};
use crate::yaml;

/// Checks the task called `name`. `file` is its metadata, which need not exist.
pub fn check(name: &str, file: &Location, modules: &Modules, diagnostics: &mut Diagnostics) {
    let source = file.source().ok();
    for error in source.iter().flat_map(metadata::all_unknown_keys) {
        diagnostics.warn_from_error(metadata::UNKNOWN_KEYS, error);
    }
    source.iter().flat_map(metadata::repeated_keys).for_each(|warning| diagnostics.warn(warning));
    let task = match load(name, modules, &Events::discarded()) {
        Ok(task) => task,
        // Files without metadata may be there only for other tasks to use.
        Err(error) if !file.is_file() => return diagnostics.warn_from_error("invalid_task", error),
        Err(error) => return diagnostics.errors.add(error),
    };
    let programs = task.implementations.iter().map(|it| it.program.as_ref().map_err(Error::clone));
    if let Err(error) = Errors::gather(programs) {
        if task.implementations.iter().any(|it| it.program.is_ok()) {
            diagnostics.warn_from_error("invalid_task", error)
        } else {
            diagnostics.errors.add(error)
        }
    }
    for error in task.implementations.iter().filter_map(|it| unsent_helper_error(&task, it)) {
        diagnostics.warn_from_error("invalid_task", error);
    }
    for parameter in task.signature.parameters() {
        if let Some(source) = &source
            && let Some(error) = parameter.wrong_default(kind::INVALID_TASK)
        {
            let place = yaml::locate(source, &["parameters", &parameter.name, "default"]);
            diagnostics.warn_from_error("invalid_task", error.at(&place));
        }
    }
}

/// Returns an error if an executable loads a helper module that its task does not send.
fn unsent_helper_error(task: &Task, implementation: &Implementation) -> Option<Error> {
    let (helper, hint) = implementation.unsent_helper()?;
    let module = helper.module.name;
    // The executable may be meant to run only as an implementation of another task.
    let folder = task.module.root.join("tasks");
    let names = folder.names().into_iter().filter(|name| name.ends_with(".json"));
    let mut metadata = names.filter_map(|name| folder.join(&name).source().ok());
    if metadata.any(|it| it.text.contains(&implementation.name) && it.text.contains(module)) {
        return None;
    }
    let source = implementation.location.source().ok()?;
    let place = Span::new(&source, 0..source.text.len()).narrow(module);
    let msg =
        format!("the task {} loads the module {module}, which is not sent with it", task.name);
    Some(Error::new(kind::INVALID_TASK, msg).at(&place).hint(hint))
}
