//! Writes the first files of a project, a task or a plan. Nothing that exists is ever overwritten.

mod content;
mod init;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use content::{plan, task};
pub use init::project;

use super::install::write_error;
use crate::model::Result;

/// The files of a new project, task or plan, which have not been written yet.
pub struct Scaffold {
    pub name: String,
    /// The project's folder, or the main file of the task or plan.
    pub path: PathBuf,
    /// The path and the text of each file.
    pub files: Vec<(PathBuf, String)>,
}

impl Scaffold {
    /// Writes all the files, or none.
    pub fn write(&self) -> Result<()> {
        let mut created = Vec::new();
        let written = self.files.iter().try_for_each(|(path, text)| {
            create(path, text, &mut created).map_err(|error| write_error(path, &error))
        });
        if written.is_err() {
            for path in created {
                let _ = fs::remove_file(path);
            }
        }
        written
    }
}

/// Writes a new file, and adds it to `created` as soon as it exists.
fn create<'a>(path: &'a Path, text: &str, created: &mut Vec<&'a Path>) -> io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    let mode = if text.starts_with("#!") { 0o777 } else { 0o666 };
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    created.push(path);
    file.write_all(text.as_bytes())
}

/// Returns whether anything is at the path, even a link that leads nowhere.
fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
