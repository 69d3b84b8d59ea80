//! What `project init`, `task new` and `plan new` print.

use std::path::PathBuf;

use serde_json::json;

use super::section::section;
use crate::model::Json;
use crate::output::ModuleListing;
use crate::output::screen::{Screen, Tone};
use crate::project::scaffold::Scaffold;

/// The files that a command has created, and what to try next.
pub struct ScaffoldReport {
    /// What was created: `project`, `task` or `plan`.
    pub noun: &'static str,
    pub scaffold: Scaffold,
    /// The modules that were installed for a new project, if any were.
    pub modules: Option<ModuleListing>,
    /// The commands to try.
    pub next: Vec<String>,
    /// The working directory. Paths inside it are shown relative to it.
    pub cwd: PathBuf,
}

impl ScaffoldReport {
    pub(in crate::output) fn to_json(&self) -> Json {
        let Scaffold { name, path, files } = &self.scaffold;
        let files = Vec::from_iter(files.iter().map(|(path, _)| path.display().to_string()));
        json!({"name": name, "path": path.display().to_string(), "files": files})
    }

    pub(in crate::output) fn print(&self, screen: &mut Screen) {
        if let Some(modules) = &self.modules {
            modules.print(screen);
            screen.say(Tone::Plain, "");
        }
        let files = self.scaffold.files.iter().map(|(path, _)| path);
        let files = files.map(|it| it.strip_prefix(&self.cwd).unwrap_or(it).display().to_string());
        section(screen, &format!("Created the {} {}", self.noun, self.scaffold.name), files);
        screen.say(Tone::Heading, "Try next");
        screen.block(2, Tone::Plain, &self.next.join("\n"));
    }
}
