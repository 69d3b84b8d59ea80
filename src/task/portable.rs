//! Tasks and programs in the form in which they go to a worker, which has none of the project's
//! files. `F` is how the caller describes one file.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Implementation, InputMethod, Program, Signature, Task};
use crate::model::{Error, FileEntry, Json, Result, Source, kind};
use crate::project::{Location, Module};

/// An executable and the files that go with it.
#[derive(Deserialize, Serialize)]
pub struct PortableProgram<F> {
    interpreter: Vec<String>,
    /// The executable comes first.
    files: Vec<F>,
    for_windows: F,
}

/// All that is needed to run one implementation of a task, once its arguments have been checked.
#[derive(Deserialize, Serialize)]
pub struct PortableTask<F> {
    name: String,
    module: String,
    is_built_in: bool,
    implementation: String,
    input_method: Option<InputMethod>,
    remote: bool,
    has_installdir: bool,
    program: PortableProgram<F>,
}

impl<F> PortableProgram<F> {
    pub fn new(
        program: &Program,
        mut describe: impl FnMut(&FileEntry) -> Result<F>,
    ) -> Result<Self> {
        let content = program.for_windows.clone();
        let for_windows = FileEntry { path: program.path.clone(), mode: 0o700, content };
        Ok(Self {
            interpreter: program.interpreter.clone(),
            files: program.files.iter().map(&mut describe).collect::<Result<_>>()?,
            for_windows: describe(&for_windows)?,
        })
    }

    pub fn into_program(self, find: impl Fn(F) -> Result<FileEntry>) -> Result<Program> {
        let files: Vec<FileEntry> = self.files.into_iter().map(&find).collect::<Result<_>>()?;
        let executable = files
            .first()
            .ok_or_else(|| Error::new(kind::INVALID_TASK, "the program has no file"))?;
        Ok(Program {
            path: executable.path.clone(),
            interpreter: self.interpreter,
            for_windows: find(self.for_windows)?.content,
            files,
        })
    }
}

impl<F> PortableTask<F> {
    pub fn new(
        task: &Task,
        implementation: &Implementation,
        describe: impl FnMut(&FileEntry) -> Result<F>,
    ) -> Result<Self> {
        let program = implementation.program.as_ref().map_err(Error::clone)?;
        Ok(Self {
            name: task.name.clone(),
            module: task.module.name.clone(),
            is_built_in: task.module.is_built_in(),
            implementation: implementation.name.clone(),
            input_method: implementation.input_method,
            remote: implementation.remote,
            has_installdir: implementation.has_installdir,
            program: PortableProgram::new(program, describe)?,
        })
    }

    /// Returns a task whose one implementation suits any target. Its locations lead nowhere.
    pub fn into_task(self, find: impl Fn(F) -> Result<FileEntry>) -> Result<Task> {
        let location = if self.is_built_in { Location::BuiltIn } else { Location::Disk };
        let module = Module { name: self.module, root: location(PathBuf::new()) };
        let implementation = Implementation {
            name: self.implementation,
            location: module.root.clone(),
            requirements: Vec::new(),
            input_method: self.input_method,
            remote: self.remote,
            has_installdir: self.has_installdir,
            built_in_module: self.is_built_in.then(|| module.name.clone()),
            program: Ok(self.program.into_program(find)?),
        };
        Ok(Task {
            signature: Signature::new("task", &self.name, &Source::new("the request", ""), None),
            name: self.name,
            module,
            description: None,
            supports_noop: false,
            implementations: vec![implementation],
            metadata: Json::Null,
        })
    }
}
