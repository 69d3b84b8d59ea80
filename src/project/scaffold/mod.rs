//! The first files of a project, a task or a plan. Nothing that exists is ever overwritten.

mod content;
mod init;

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

pub use content::{plan, task};
pub use init::project;

use super::install::unwritable;
use crate::model::Result;

/// What is about to be written.
pub struct Scaffold {
    pub name: String,
    /// The project's folder, or the file that the task or plan is best known by.
    pub path: PathBuf,
    pub files: Vec<(PathBuf, String)>,
}

impl Scaffold {
    /// Writes all the files, or none.
    pub fn write(&self) -> Result<()> {
        let mut made = Vec::new();
        let written = self.files.iter().try_for_each(|(path, text)| {
            create(path, text, &mut made).map_err(|error| unwritable(path, &error))
        });
        for path in made.iter().filter(|_| written.is_err()) {
            let _ = fs::remove_file(path);
        }
        written
    }
}

fn create<'a>(path: &'a Path, text: &str, made: &mut Vec<&'a Path>) -> io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let mode = if text.starts_with("#!") { 0o777 } else { 0o666 };
    let mut file = OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
    made.push(path);
    file.write_all(text.as_bytes())
}

/// A link that leads nowhere counts.
fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}
