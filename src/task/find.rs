//! Finds tasks in modules.

use std::collections::BTreeSet;

use super::metadata::{self, ImplementationMetadata, Metadata};
use super::{Implementation, Task};
use crate::model::{Error, Errors, Events, Json, Result, Source, Span, Warning, kind};
use crate::project::{Module, Modules, is_task_file};

/// Loads the task called `name`, and reports all the errors in its metadata together.
pub fn load(name: &str, modules: &Modules, events: &Events) -> Result<Task> {
    let Some((module, stem)) = modules.split(name) else { return Err(unknown_task(name, modules)) };
    let modules = &modules.seen_from(&module);
    let folder = module.root.join("tasks");
    let mut executables = task_files(&module);
    executables.retain(|(of, _)| *of == stem);
    if executables.is_empty() {
        return Err(unknown_task(name, modules));
    }
    executables.retain(|(_, file)| !file.ends_with(".json"));

    let file = folder.join(&format!("{stem}.json"));
    let source = if file.is_file() { file.source()? } else { Source::new(file.to_string(), "{}") };
    let raw: Json = metadata::parse(&source)?;
    let mut errors = Errors::default();
    for warning in
        metadata::unknown_keys(&source, &raw).into_iter().chain(metadata::repeated_keys(&source))
    {
        events.warn(warning);
    }
    let read = metadata::parse_leniently(&source, &mut errors);
    // If the metadata has errors, its list of implementations may be among what was dropped.
    let is_metadata_valid = errors.is_empty();
    errors.extend(metadata::dangerous_typos(&source, &raw));
    let mut metadata = read.unwrap_or_default();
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
            if is_metadata_valid {
                errors.add(if file.is_file() {
                    error.at(&Span::new(&source, 0..1))
                } else {
                    error
                });
            }
            Vec::new()
        }
    };
    let load = |declared| {
        errors.take(Implementation::load(declared, &metadata, &source, &module, modules))
    };
    let implementations: Vec<Implementation> = declared.iter().filter_map(load).collect();
    let name = module.qualify(&stem);
    let signature = metadata.signature(&name, &source, modules);
    errors.extend(signature.as_ref().err().cloned());
    if !errors.is_empty() && implementations.iter().all(|it| it.program.is_err()) {
        errors.extend(implementations.iter().filter_map(|it| it.program.as_ref().err().cloned()));
    }
    errors.finish()?;
    Ok(Task {
        implementations,
        signature: signature?,
        name,
        module,
        description: metadata.description,
        supports_noop: metadata.supports_noop,
        metadata: raw,
    })
}

/// Returns the name and the description of every task that is not private, sorted by name.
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

/// Returns the files that belong to a module's tasks, as pairs of a task's short name and a file's
/// name.
fn task_files(module: &Module) -> Vec<(String, String)> {
    let folder = module.root.join("tasks");
    let belongs = |file: String| {
        let stem = file.rsplit_once('.').map_or(&*file, |(stem, _)| stem).to_owned();
        is_task_file(&file, &folder.join(&file)).then_some((stem, file))
    };
    folder.names().into_iter().filter_map(belongs).collect()
}

fn unknown_task(name: &str, modules: &Modules) -> Error {
    let known = list(modules, &Events::discarded());
    let hint = modules.hint_for_unknown("task", name, known.iter().map(|(name, _)| name.as_str()));
    Error::new(kind::UNKNOWN_TASK, format!("there is no task named '{name}'")).hint(hint)
}
