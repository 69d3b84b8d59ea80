//! The `.modules` folder. New modules are prepared in a hidden staging folder inside it, which
//! keeps them on the same file system, and are then moved into place.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use super::{FOLDER, write_error};
use crate::model::{Error, Result, is_identifier, kind, random_token};
use crate::project::Location;
use crate::project::config::PROJECT_FILE;

const STAGING: &str = ".staging";
const REPLACED: &str = ".replaced";

/// One module that is to be added, replaced or removed.
pub struct Replacement<'a> {
    pub name: &'a str,
    /// The folder that takes the module's place, or `None` if the module is removed.
    pub new: Option<&'a Path>,
    /// Where the old folder goes if it is to be kept. Otherwise it is deleted.
    pub backup: Option<PathBuf>,
}

/// The project's `.modules` folder, locked against other installs. Dropping it removes the staging
/// folder.
pub struct ModulesFolder {
    pub path: PathBuf,
    /// Whether this install created the folder, which is then removed again if it stays empty.
    is_new: bool,
    /// Whether the staging folder may be removed. It may not if it holds old modules that could not
    /// be put back.
    may_remove_staging: bool,
    _lock: File,
}

impl ModulesFolder {
    /// Creates the folder in the project `root` if need be, and locks it.
    pub fn open(root: &Path) -> Result<Self> {
        let path = root.join(FOLDER);
        let is_new = !path.exists();
        let lock = fs::create_dir_all(&path).and_then(|()| File::open(&path));
        let lock = lock.map_err(|error| write_error(&path, &error))?;
        // Some network file systems have no locks, which is no reason to refuse.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::new(kind::PROJECT, "another install is running in this project")
                .hint("wait for it to end"));
        }
        Ok(Self { path, is_new, may_remove_staging: true, _lock: lock })
    }

    /// Returns the names of the modules in the folder.
    pub fn names(&self) -> Vec<String> {
        let names = Location::Disk(self.path.clone()).names().into_iter();
        names.filter(|name| is_identifier(name) && self.path.join(name).is_dir()).collect()
    }

    /// Returns an unused path in the staging folder.
    pub fn scratch(&self) -> Result<PathBuf> {
        let staging = self.path.join(STAGING);
        fs::create_dir_all(&staging).map_err(|error| write_error(&staging, &error))?;
        Ok(staging.join(random_token()))
    }

    /// Returns an unused path at which the module's old folder can be kept.
    pub fn backup_path(&self, name: &str) -> Result<PathBuf> {
        let replaced = self.path.join(REPLACED);
        fs::create_dir_all(&replaced).map_err(|error| write_error(&replaced, &error))?;
        Ok(replaced.join(format!("{name}-{}", &random_token()[..8])))
    }

    /// Carries out the replacements, and gives each of the `files` its new content. On an error, all
    /// of that is undone. There is no `await` in it, so an interrupt comes before it or after it.
    pub fn commit(&mut self, modules: &[Replacement], files: &[(&Path, &[u8])]) -> Result<()> {
        let mut moves = Vec::new();
        for Replacement { name, new, backup } in modules {
            let place = self.path.join(name);
            if place.symlink_metadata().is_ok() {
                let discarded = self.scratch()?.with_extension(name);
                moves.push((place.clone(), backup.clone().unwrap_or(discarded)));
            }
            moves.extend(new.map(|new| (new.to_owned(), place)));
        }
        let pending = files.iter().map(|(path, content)| PendingFile::write(path, content));
        let pending = pending.collect::<Result<Vec<_>>>()?;
        moves.extend(
            pending.iter().map(|pending| (pending.path.clone(), pending.destination.clone())),
        );
        for (done, (from, to)) in moves.iter().enumerate() {
            if let Err(error) = fs::rename(from, to) {
                let stuck =
                    moves[..done].iter().rev().filter(|(from, to)| fs::rename(to, from).is_err());
                self.may_remove_staging = stuck.count() == 0;
                // Moving a new file back has left its place empty.
                pending.iter().for_each(PendingFile::restore_missing);
                let staging = self.path.join(STAGING);
                let error = write_error(if to.starts_with(&staging) { from } else { to }, &error);
                let hint =
                    format!("not all could be put back; the rest is in {}", staging.display());
                return Err(error.hint_if((!self.may_remove_staging).then_some(hint)));
            }
        }
        Ok(())
    }
}

impl Drop for ModulesFolder {
    fn drop(&mut self) {
        // This also removes what an earlier install left when it was killed.
        if self.may_remove_staging {
            let _ = fs::remove_dir_all(self.path.join(STAGING));
        }
        // Neither folder is removed unless it is empty.
        let _ = fs::remove_dir(self.path.join(REPLACED));
        if self.is_new {
            let _ = fs::remove_dir(&self.path);
        }
    }
}

/// A temporary file that holds the next content of `destination`, and is removed unless it has been
/// renamed to that.
struct PendingFile {
    path: PathBuf,
    destination: PathBuf,
    /// What the destination held, and its permissions, if it existed.
    old: Option<(Vec<u8>, fs::Permissions)>,
}

impl PendingFile {
    fn write(destination: &Path, content: &[u8]) -> Result<Self> {
        let project_file = destination.with_file_name(PROJECT_FILE);
        // If the destination is a link, the file that it points to is replaced, so that it stays a
        // link.
        let destination = destination.canonicalize().unwrap_or_else(|_| destination.into());
        let name = destination.file_name().unwrap_or_default().to_string_lossy();
        let path = destination.with_file_name(format!(".{name}.volley"));
        let old =
            fs::read(&destination).ok().zip(destination.metadata().ok().map(|it| it.permissions()));
        let pending = Self { path, destination, old };
        let write = || -> io::Result<()> {
            let _ = fs::remove_file(&pending.path);
            // The Puppetfile repeats the project file's addresses, which may hold passwords, so it
            // must not be more widely readable.
            let mode = project_file.metadata().map_or(0o666, |it| it.mode() & 0o666 | 0o600);
            let mut file =
                File::options().write(true).create_new(true).mode(mode).open(&pending.path)?;
            if let Ok(old) = pending.destination.metadata() {
                // Only root can keep another user's ownership, and only root needs to.
                let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
                file.set_permissions(old.permissions())?;
            }
            file.write_all(content)?;
            file.sync_all()
        };
        write().map_err(|error| write_error(&pending.destination, &error))?;
        Ok(pending)
    }

    /// Writes the destination's old content again, if the destination has gone.
    fn restore_missing(&self) {
        let Some((content, permissions)) = &self.old else { return };
        let mut options = File::options();
        if let Ok(mut file) =
            options.write(true).create_new(true).mode(0o600).open(&self.destination)
        {
            let _ =
                file.write_all(content).and_then(|()| file.set_permissions(permissions.clone()));
        }
    }
}

impl Drop for PendingFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
