//! What `project init`, `task new` and `plan new` print.

use std::path::PathBuf;

use serde_json::json;

use super::ModuleListing;
use super::screen::{Screen, Tone};
use super::section::section;
use crate::model::Json;
use crate::project::scaffold::Draft;

pub struct Created {
    /// `project`, `task` or `plan`.
    pub noun: &'static str,
    pub draft: Draft,
    pub modules: Option<ModuleListing>,
    /// The commands to try.
    pub next: Vec<String>,
    /// Paths inside it are shown relative to it.
    pub cwd: PathBuf,
}

impl Created {
    pub(super) fn to_json(&self) -> Json {
        let Draft { name, path, files } = &self.draft;
        let files = Vec::from_iter(files.iter().map(|(path, _)| path.display().to_string()));
        json!({"name": name, "path": path.display().to_string(), "files": files})
    }

    pub(super) fn print(&self, screen: &mut Screen) {
        if let Some(modules) = &self.modules {
            modules.print(screen);
            screen.say(Tone::Plain, "");
        }
        let files = self.draft.files.iter().map(|(path, _)| path);
        let files = files.map(|it| it.strip_prefix(&self.cwd).unwrap_or(it).display().to_string());
        section(screen, &format!("Created the {} {}", self.noun, self.draft.name), files);
        screen.say(Tone::Heading, "Try next");
        screen.block(2, Tone::Plain, &self.next.join("\n"));
    }
}
