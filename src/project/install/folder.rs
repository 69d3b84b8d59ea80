//! The `.modules` folder. All that is new is made ready in a hidden folder inside it, which keeps
//! to one file system, and is then moved into place.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::{FOLDER, unwritable};
use crate::model::{Error, Result, is_identifier, kind, random_token};
use crate::project::Location;
use crate::project::config::PROJECT_FILE;

const STAGING: &str = ".staging";

pub struct Folder {
    pub path: PathBuf,
    is_new: bool,
    /// Cleared if the old modules could not be put back.
    may_tidy: bool,
    _lock: File,
}

impl Folder {
    pub fn open(root: &Path) -> Result<Self> {
        let path = root.join(FOLDER);
        let is_new = !path.exists();
        let lock = fs::create_dir_all(&path).and_then(|()| File::open(&path));
        let lock = lock.map_err(|error| unwritable(&path, &error))?;
        // Some network file systems have no locks, which is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::new(kind::PROJECT, "another install is running in this project")
                .hint("wait for it to end"));
        }
        Ok(Self { path, is_new, may_tidy: true, _lock: lock })
    }

    pub fn names(&self) -> Vec<String> {
        let names = Location::Disk(self.path.clone()).names().into_iter();
        names.filter(|name| is_identifier(name) && self.path.join(name).is_dir()).collect()
    }

    /// A path that is not taken, and lasts as long as this does.
    pub fn scratch(&self) -> Result<PathBuf> {
        let staging = self.path.join(STAGING);
        fs::create_dir_all(&staging).map_err(|error| unwritable(&staging, &error))?;
        Ok(staging.join(random_token()))
    }

    /// Gives each name its new folder, or none, and the Puppetfile its text: all of it, or on
    /// an error nothing. There is no `await` in it, so an interrupt comes before or after.
    pub fn commit(
        &mut self,
        modules: &[(&str, Option<&Path>)],
        puppetfile: Option<(&Path, &str)>,
    ) -> Result<()> {
        let mut moves = Vec::new();
        for (name, new) in modules {
            let place = self.path.join(name);
            if place.symlink_metadata().is_ok() {
                moves.push((place.clone(), self.scratch()?.with_extension(name)));
            }
            moves.extend(new.map(|new| (new.to_owned(), place)));
        }
        let draft = puppetfile.map(|(path, text)| Draft::write(path, text)).transpose()?;
        moves.extend(draft.iter().map(|draft| (draft.path.clone(), draft.destination.clone())));
        for (done, (from, to)) in moves.iter().enumerate() {
            if let Err(error) = fs::rename(from, to) {
                let stuck =
                    moves[..done].iter().rev().filter(|(from, to)| fs::rename(to, from).is_err());
                self.may_tidy = stuck.count() == 0;
                let staging = self.path.join(STAGING);
                let error = unwritable(if to.starts_with(&staging) { from } else { to }, &error);
                let hint =
                    format!("not all could be put back; the rest is in {}", staging.display());
                return Err(error.hint_if((!self.may_tidy).then_some(hint)));
            }
        }
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // This takes what an install that was killed has left, too.
        if self.may_tidy {
            let _ = fs::remove_dir_all(self.path.join(STAGING));
        }
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// A file's next text, beside it.
struct Draft {
    path: PathBuf,
    destination: PathBuf,
}

impl Draft {
    fn write(destination: &Path, text: &str) -> Result<Self> {
        let project_file = destination.with_file_name(PROJECT_FILE);
        // A link stays a link.
        let destination = destination.canonicalize().unwrap_or_else(|_| destination.into());
        let draft = Self { path: destination.with_file_name(".Puppetfile.volley"), destination };
        let write = || -> io::Result<()> {
            let _ = fs::remove_file(&draft.path);
            // It repeats the project's addresses, which may hold passwords, so it is no more open.
            let mode = project_file.metadata().map_or(0o666, |it| it.mode() & 0o666 | 0o600);
            let mut file =
                File::options().write(true).create_new(true).mode(mode).open(&draft.path)?;
            if let Ok(old) = draft.destination.metadata() {
                file.set_permissions(old.permissions())?;
            }
            file.write_all(text.as_bytes())?;
            file.sync_all()
        };
        write().map_err(|error| unwritable(&draft.destination, &error))?;
        Ok(draft)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
