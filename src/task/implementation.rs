//! One way of running a task, and the files that it needs.

use std::collections::HashSet;
use std::path::{Component, Path};
use std::sync::Arc;

use super::metadata::{ImplementationMetadata, Metadata};
use super::{Input, InputMethod, Program, libraries};
use crate::model::{
    Dialect, Error, Errors, JsonMap, Result, ShellOptions, Source, Span, did_you_mean, kind,
};
use crate::project::bundled::{self, HelperUse};
use crate::project::{Location, Module, Modules};

/// The folders of a module from which a task's `files` may come.
const SHARED_FOLDERS: [&str; 4] = ["files", "lib", "scripts", "tasks"];

/// The built-in module whose tasks drive the target's Puppet.
pub const APPLY_HELPERS: &str = "apply_helpers";

/// One of a task's executables, with the conditions under which a target uses it.
pub struct Implementation {
    /// The executable's name in the `tasks` folder.
    pub name: String,
    pub location: Location,
    /// The features that a target must have.
    pub requirements: Vec<String>,
    pub(super) input_method: Option<InputMethod>,
    /// Whether this implementation is for targets with the remote transport.
    pub remote: bool,
    /// Whether the implementation has `files`, and so runs from a copy of its module's layout.
    pub(super) has_installdir: bool,
    /// The name of the task's module, if that is built in.
    pub(super) built_in_module: Option<String>,
    /// The files to send. A missing one is an error only once a target needs this implementation.
    pub program: Result<Program>,
}

impl Implementation {
    /// Loads one declared implementation. `task` supplies what that leaves out, and errors point
    /// into `source`.
    pub(super) fn load(
        declared: &ImplementationMetadata,
        task: &Metadata,
        source: &Arc<Source>,
        module: &Module,
        modules: &Modules,
    ) -> Result<Self> {
        let name = &declared.name;
        let place =
            |text: &str| Span::new(source, 0..source.text.len()).narrow(&format!("\"{text}\""));
        let folder = module.root.join("tasks");
        let location = folder.join(name);
        if name.contains('/') || !location.is_file() {
            return Err(Error::new(
                kind::INVALID_TASK,
                format!("there is no file '{name}' in {folder}"),
            )
            .at(&place(name))
            .hint(did_you_mean(
                name,
                folder.names(),
                "an implementation names a file in that folder",
            )));
        }
        let libraries =
            if module.is_built_in() { libraries::needed_by(&location) } else { Vec::new() };
        let references: Vec<&String> =
            declared.files.iter().chain(&task.files).chain(&libraries).collect();
        let has_installdir = !references.is_empty();
        let path =
            if has_installdir { format!("{}/tasks/{name}", module.name) } else { name.clone() };
        let program = Program::load(&location, Path::new(&path)).and_then(|mut program| {
            let entries = |reference: &String| {
                shared_file(reference, modules)
                    .map_err(|error| error.at(&place(reference)))?
                    .entries(Path::new(reference))
            };
            program
                .files
                .extend(Errors::gather(references.into_iter().map(entries))?.into_iter().flatten());
            let mut seen = HashSet::new();
            program.files.retain(|file| seen.insert(file.path.clone()));
            if module.is_built_in() {
                program.files.iter_mut().for_each(libraries::remove_comments);
            }
            Ok(program)
        });
        Ok(Self {
            name: name.clone(),
            location,
            requirements: declared.requirements.clone(),
            input_method: declared.input_method.or(task.input_method),
            remote: declared.remote.unwrap_or(task.remote),
            has_installdir,
            built_in_module: module.is_built_in().then(|| module.name.clone()),
            program,
        })
    }

    /// Returns the first helper module that the executable loads although its `files` do not send
    /// it, together with a hint.
    pub fn unsent_helper(&self) -> Option<(HelperUse, String)> {
        let program = self.program.as_ref().ok()?;
        let is_sent = |name| program.files.iter().any(|file| file.path.starts_with(name));
        let helper =
            bundled::helpers_loaded_by(program.text()?).find(|it| !is_sent(it.module.name))?;
        let hint = format!(
            "list \"{}/{}/\" under \"files\" in the task's metadata, and run `volley module install`",
            helper.module.name, helper.folder
        );
        Some((helper, hint))
    }

    /// Encodes the arguments for this implementation. `folder` is where its files will be on the
    /// target.
    pub fn input(
        &self,
        mut arguments: JsonMap,
        folder: &str,
        shell: &ShellOptions,
    ) -> Result<Input> {
        let dialect = shell.dialect;
        if self.has_installdir {
            arguments.insert("_installdir".into(), folder.into());
        }
        let takes_named = dialect == Dialect::PowerShell
            && self.program.as_ref().is_ok_and(Program::is_powershell);
        let usual = if takes_named { InputMethod::Powershell } else { InputMethod::Both };
        let method = self.input_method.unwrap_or(usual);
        if method == InputMethod::Powershell && !takes_named {
            return Err(Error::new(kind::INVALID_INPUT, "The task takes PowerShell arguments")
                .hint(
                    "only a .ps1 on a PowerShell target can be given them; otherwise its input \
                     method must be stdin, environment or both",
                ));
        }
        let reads = |name: &str| self.program.as_ref().is_ok_and(|it| it.reads_variable(name));
        let mut input = Input::encode(arguments, method, dialect, reads)?;
        match self.built_in_module.as_deref() {
            // That task reads its content from its input.
            Some("file") => input.environment.retain(|(name, _)| name != "PT_content"),
            // These start Puppet's Ruby, and so must be told the target's own.
            Some(APPLY_HELPERS) if let Some(ruby) = shell.interpreters.get("rb") => {
                input.environment.push(("VOLLEY_RUBY".into(), ruby.join("\n")));
            }
            _ => {}
        }
        Ok(input)
    }
}

/// Finds the file or folder that an entry of `files` names as `MODULE/FOLDER/PATH`.
fn shared_file(reference: &str, modules: &Modules) -> Result<Location> {
    let invalid =
        |why: &str| Error::new(kind::INVALID_TASK, format!("the task's file '{reference}' {why}"));
    let stays_inside =
        Path::new(reference).components().all(|part| matches!(part, Component::Normal(_)));
    let shared =
        |rest: &&str| rest.split_once('/').is_some_and(|(top, _)| SHARED_FOLDERS.contains(&top));
    let Some((name, rest)) =
        reference.split_once('/').filter(|(_, rest)| stays_inside && shared(rest))
    else {
        return Err(invalid("is not a module's file")
            .hint("write MODULE/FOLDER/PATH, where FOLDER is files, lib, scripts or tasks"));
    };
    let module = modules.find(name).ok_or_else(|| {
        invalid("is in a module that is not installed")
            .hint(format!("put the module '{name}' in the project's modules folder"))
            .hint_if(modules.hint_to_install(name))
    })?;
    let found = module.root.join(rest);
    if found.is_file() || found.is_dir() {
        Ok(found)
    } else {
        Err(invalid("does not exist")
            .hint(format!("it should be at {found}"))
            .hint_if(modules.hint_if_replaced(name)))
    }
}
