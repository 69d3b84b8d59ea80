//! Unpacks a module's archive, which is not trusted.
//!
//! Nothing is written outside the folder: names are checked, and symbolic links are made only
//! after every file and folder, so that nothing is ever written through one.

use std::cell::Cell;
use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use flate2::read::MultiGzDecoder;
use tar::{Archive, EntryType};

use super::fetch_error;
use crate::model::{Result, describe_io};

const MAX_SIZE: u64 = 512 << 20;
const MAX_ENTRIES: usize = 100_000;
const MAX_DEPTH: usize = 64;
/// The limit on an entry's header. It needs one of its own, since long names and the like are held
/// in memory.
const MAX_HEADER: u64 = 1 << 20;

/// Makes `folder` from the archive's one top folder. Returns the links that were left out because
/// they lead out of it or nowhere. The folder's name must be one that the archive cannot guess.
pub fn unpack(archive: &[u8], folder: &Path) -> Result<Vec<PathBuf>> {
    let mut unpacker = Unpacker { folder, top: None, links: Vec::new() };
    unpacker.read(archive).and_then(|()| unpacker.link()).map_err(|error| {
        let hint = match error.raw_os_error() {
            Some(_) => "check the room and the permissions in .modules",
            None => "choose another version, and tell the module's author",
        };
        fetch_error(format!("cannot unpack it: {}", describe_io(&error)), hint)
    })
}

/// The state of unpacking one archive.
struct Unpacker<'a> {
    folder: &'a Path,
    /// The name of the archive's top folder, once the first entry has shown it.
    top: Option<OsString>,
    /// The symbolic links that are still to be made: the path of each, and what it points to.
    links: Vec<(PathBuf, PathBuf)>,
}

impl Unpacker<'_> {
    fn read(&mut self, archive: &[u8]) -> io::Result<()> {
        fs::create_dir(self.folder)?;
        let entry_budget = Cell::new(MAX_HEADER);
        let total_budget = Cell::new(MAX_SIZE);
        let input = LimitedReader { inner: MultiGzDecoder::new(archive), budget: &total_budget };
        let input = LimitedReader { inner: input, budget: &entry_budget };
        let mut archive = Archive::new(input);
        for (count, entry) in archive.entries()?.enumerate() {
            let mut entry = entry?;
            if count >= MAX_ENTRIES || entry.size() > total_budget.get() {
                return Err(too_large());
            }
            entry_budget.set(entry.size());
            let name = entry.path()?.into_owned();
            self.entry(&mut entry, &name).map_err(|error| name_clash(error, &name))?;
            entry_budget.set(MAX_HEADER);
        }
        if self.top.is_none() {
            return Err(io::Error::other("it is empty"));
        }
        Ok(())
    }

    fn entry(&mut self, entry: &mut tar::Entry<impl Read>, name: &Path) -> io::Result<()> {
        let kind = entry.header().entry_type();
        let refuse = |why| io::Error::other(format!("{} {why}", name.display()));
        // macOS adds a `._` file for each entry, even the top folder.
        let is_sidecar =
            name.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"._"));
        if kind == EntryType::XGlobalHeader || is_sidecar {
            return Ok(());
        }
        let path = self.place(name).ok_or_else(|| refuse("lies outside the module's folder"))?;
        match path.parent() {
            _ if kind.is_dir() => return fs::create_dir_all(path),
            Some(parent) if path != self.folder => fs::create_dir_all(parent)?,
            _ => return Err(refuse("lies outside the module's folder")),
        }
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match kind {
            EntryType::Regular | EntryType::Continuous => {
                let mode = if entry.header().mode()? & 0o111 == 0 { 0o644 } else { 0o755 };
                let mut file =
                    OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?;
                if io::copy(entry, &mut file)? < entry.size() {
                    return Err(refuse("is cut short"));
                }
            }
            EntryType::Link => {
                let original = self.place(&target).filter(|it| it.is_file());
                fs::hard_link(
                    original.ok_or_else(|| refuse("links to no file of the module"))?,
                    path,
                )?;
            }
            EntryType::Symlink if target.as_os_str().len() < nix::libc::PATH_MAX as usize => {
                self.links.push((path, target));
            }
            _ => return Err(refuse("is neither a file, a folder nor a link")),
        }
        Ok(())
    }

    /// Returns the path to which an entry of this name is unpacked, or `None` if it lies outside
    /// the top folder.
    fn place(&mut self, name: &Path) -> Option<PathBuf> {
        let parts = name.components().filter(|part| *part != Component::CurDir);
        let parts =
            parts.map(|it| if let Component::Normal(name) = it { Some(name) } else { None });
        let parts: Vec<_> =
            parts.collect::<Option<_>>().filter(|it: &Vec<_>| it.len() <= MAX_DEPTH)?;
        let Some((first, inside)) = parts.split_first() else { return Some(self.folder.into()) };
        let is_within = self.top.get_or_insert_with(|| first.into()) == first;
        is_within.then(|| inside.iter().fold(self.folder.to_owned(), |path, part| path.join(part)))
    }

    /// Makes the symbolic links. Returns those that were left out.
    fn link(&self) -> io::Result<Vec<PathBuf>> {
        for (path, target) in self.links.iter().filter(|(_, target)| target.is_relative()) {
            let name = path.strip_prefix(self.folder).unwrap_or(path);
            symlink(target, path).map_err(|error| name_clash(error, name))?;
        }
        // Where one link leads can depend on the others, so they are judged once all are there.
        let root = self.folder.canonicalize()?;
        let left_out = |path: &&PathBuf| !path.canonicalize().is_ok_and(|it| it.starts_with(&root));
        let left_out = Vec::from_iter(self.links.iter().map(|(path, _)| path).filter(left_out));
        for path in left_out.iter().filter(|path| path.is_symlink()) {
            fs::remove_file(path)?;
        }
        Ok(left_out
            .iter()
            .filter_map(|it| Some(it.strip_prefix(self.folder).ok()?.into()))
            .collect())
    }
}

/// A reader that subtracts what it reads from a shared budget, and fails once that is
/// overdrawn.
struct LimitedReader<'a, R> {
    inner: R,
    budget: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        let remaining = self.budget.get().checked_sub(length as u64).ok_or_else(too_large)?;
        self.budget.set(remaining);
        Ok(length)
    }
}

/// Rewords the error for an entry whose path is taken. The folder is new, so whatever is in the way
/// came from the archive too.
fn name_clash(error: io::Error, name: &Path) -> io::Error {
    match error.kind() {
        io::ErrorKind::AlreadyExists | io::ErrorKind::NotADirectory => {
            io::Error::other(format!("{} clashes with another entry", name.display()))
        }
        _ => error,
    }
}

fn too_large() -> io::Error {
    let size = MAX_SIZE >> 20;
    let header = MAX_HEADER >> 20;
    io::Error::other(format!(
        "it holds more than {size} MiB, {MAX_ENTRIES} entries, or {header} MiB in one header"
    ))
}
