//! Finds tasks in modules.

use std::collections::BTreeSet;

use super::metadata::{self, ImplementationMetadata, Metadata};
use super::{Implementation, Task};
use crate::model::{Error, Events, Json, Result, Source, Span, Warning, is_identifier, kind};
use crate::project::{Module, Modules};

pub fn load(name: &str, modules: &Modules, events: &Events) -> Result<Task> {
    let Some((module, stem)) = modules.split(name) else { return Err(unknown(name, modules)) };
    let modules = &modules.seen_from(&module);
    let folder = module.root.join("tasks");
    let mut executables = task_files(&module);
    executables.retain(|(of, _)| *of == stem);
    if executables.is_empty() {
        return Err(unknown(name, modules));
    }
    executables.retain(|(_, file)| !file.ends_with(".json"));

    let file = folder.join(&format!("{stem}.json"));
    let source = if file.is_file() { file.source()? } else { Source::new(file.to_string(), "{}") };
    let mut metadata: Metadata = metadata::parse(&source)?;
    let raw: Json = metadata::parse(&source)?;
    for warning in metadata::unknown_keys(&source, &raw) {
        events.warn(warning);
    }
    let declared = match (metadata.implementations.take(), executables.as_slice()) {
        (Some(declared), _) if !declared.is_empty() => declared,
        (_, [(_, only)]) => {
            vec![ImplementationMetadata { name: only.clone(), ..Default::default() }]
        }
        (_, found) => {
            let problem = if found.is_empty() { "no executable" } else { "several executables" };
            let error = Error::new(
                kind::INVALID_TASK,
                format!("the task {name} has {problem} in {folder}"),
            )
            .hint(format!(
                "keep one file named {stem}.EXTENSION, or list \"implementations\" in {stem}.json"
            ));
            return Err(if file.is_file() { error.at(&Span::new(&source, 0..1)) } else { error });
        }
    };
    let load = |declared| Implementation::load(declared, &metadata, &source, &module, modules);
    let name = module.qualify(&stem);
    Ok(Task {
        implementations: declared.iter().map(load).collect::<Result<_>>()?,
        signature: metadata.signature(&name, &source, modules)?,
        name,
        module,
        description: metadata.description,
        supports_noop: metadata.supports_noop,
        metadata: raw,
    })
}

/// The name and description of every task that is not private, sorted.
pub fn list(modules: &Modules, events: &Events) -> Vec<(String, Option<String>)> {
    let mut tasks = Vec::new();
    for module in modules.all() {
        for stem in task_files(&module).into_iter().map(|(stem, _)| stem).collect::<BTreeSet<_>>() {
            let file = module.root.join(&format!("tasks/{stem}.json"));
            let metadata = if file.is_file() {
                file.source().and_then(|source| metadata::parse(&source))
            } else {
                Ok(Metadata::default())
            };
            match metadata {
                Ok(Metadata { private: true, .. }) => {}
                Ok(metadata) => tasks.push((module.qualify(&stem), metadata.description)),
                Err(error) => events.warn(Warning::from_error("invalid_task", &error)),
            }
        }
    }
    tasks.sort();
    tasks
}

/// The files that belong to tasks, each with its task's short name.
fn task_files(module: &Module) -> Vec<(String, String)> {
    let folder = module.root.join("tasks");
    let belongs = |file: String| {
        let (stem, extension) = file.rsplit_once('.').unwrap_or((&file, ""));
        let ignored = ["md", "conf"].contains(&extension) || extension.ends_with('~');
        (is_identifier(stem) && !ignored && folder.join(&file).is_file())
            .then(|| (stem.to_owned(), file.clone()))
    };
    folder.names().into_iter().filter_map(belongs).collect()
}

fn unknown(name: &str, modules: &Modules) -> Error {
    let known = list(modules, &Events::discarded());
    let hint = modules.hint_for_unknown("task", name, known.iter().map(|(name, _)| name.as_str()));
    Error::new(kind::UNKNOWN_TASK, format!("there is no task named '{name}'")).hint(hint)
}
