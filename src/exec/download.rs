//! A download from one target. The target names the files, so no name may lead out of its folder.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::download_store::{EarlierCopy, StagedDownload, unwritable};
use super::outcome::Sink;
use super::session::Session;
use super::{posix, powershell};
use crate::model::{ActionKind, Dialect, Error, JsonMap, Result, Stream, TargetResult, kind};
use crate::shell::Marker;

/// The characters that are escaped when a target's name becomes a folder's: all that a URL would
/// escape.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_PATH_LENGTH: usize = 4096;
const MAX_SKIPPED_LISTED: usize = 100;

pub async fn download(
    session: &Session<'_>,
    source: &str,
    destination: &Path,
) -> Result<TargetResult> {
    let name = &session.target.name;
    let escaped = if name.trim_matches('.').is_empty() { NON_ALPHANUMERIC } else { ESCAPED };
    let mut root = destination.join(utf8_percent_encode(name, escaped).to_string());
    let (source_path, left_out) = match session.shell.dialect {
        Dialect::Posix => (source.to_owned(), "sockets, devices or broken links"),
        Dialect::PowerShell => (source.replace('\\', "/"), "links to folders"),
    };
    root.extend(Path::new(&source_path).file_name());
    let earlier_copy =
        if session.executor.settings.is_plan { EarlierCopy::Replace } else { EarlierCopy::Merge };
    let path = root.display().to_string();
    let staged = StagedDownload::new(root, earlier_copy);
    let mut receiver =
        Receiver { staged, state: ReceiverState::Idle, skipped: Vec::new(), unlisted: 0 };
    match session.shell.dialect {
        Dialect::Posix => posix::download(session, source, &mut receiver).await?,
        Dialect::PowerShell => powershell::download(session, source, &mut receiver).await?,
    }
    let staged = receiver.staged;
    let committed = tokio::task::spawn_blocking(move || staged.commit()).await;
    committed.map_err(|error| unwritable(Path::new(&path), &error.into()))??;

    let mut value = JsonMap::from_iter([
        ("_output".into(), format!("Downloaded '{name}:{source}' to '{path}'").into()),
        ("path".into(), path.into()),
    ]);
    if !receiver.skipped.is_empty() {
        let mut warning = format!("left out {left_out}: {}", receiver.skipped.join(", "));
        if receiver.unlisted > 0 {
            warning += &format!(" and {} more", receiver.unlisted);
        }
        value.insert("warnings".into(), vec![warning].into());
    }
    Ok(TargetResult::new(session.target, ActionKind::Download, Some(source.to_owned()), value))
}

/// Writes the entries that the target sends into the staging folder.
struct Receiver {
    staged: StagedDownload,
    state: ReceiverState,
    /// The names of the first entries that are neither files nor folders.
    skipped: Vec<String>,
    /// How many more such entries there are.
    unlisted: usize,
}

/// What the next bytes from the target belong to.
enum ReceiverState {
    Idle,
    /// The bytes are an entry's path.
    Naming(Vec<u8>),
    /// The bytes are this folder's permissions, as `ls -l` lists them. PowerShell sends none.
    Listing(PathBuf, Vec<u8>),
    /// The bytes are this file's content.
    Writing(File),
}

impl Sink for Receiver {
    fn data(&mut self, stream: Stream, bytes: &[u8]) -> Result<()> {
        match (stream, &mut self.state) {
            (Stream::Stderr, _) | (_, ReceiverState::Idle) => Ok(()),
            (_, ReceiverState::Naming(text) | ReceiverState::Listing(_, text)) => {
                if text.len() + bytes.len() > MAX_PATH_LENGTH {
                    return Err(bad_name(text));
                }
                text.extend(bytes);
                Ok(())
            }
            (_, ReceiverState::Writing(file)) => {
                file.write_all(bytes).map_err(|error| unwritable(self.staged.destination(), &error))
            }
        }
    }

    fn marker(&mut self, marker: Marker) -> Result<()> {
        match (marker, std::mem::replace(&mut self.state, ReceiverState::Idle)) {
            (Marker::Entry, _) => self.state = ReceiverState::Naming(Vec::new()),
            (Marker::Folder, ReceiverState::Naming(name)) => {
                let path = self.staged_path(&name)?;
                fs::create_dir_all(&path).map_err(|error| self.unwritable(&name, &error))?;
                self.state = ReceiverState::Listing(path, Vec::new());
            }
            (Marker::Done, ReceiverState::Listing(path, listed)) => {
                // Some file systems have no permissions, and take a download all the same.
                let _ = restrict_folder(&path, &listed);
            }
            (Marker::File(mode), ReceiverState::Naming(name)) => {
                let path = self.staged_path(&name)?;
                // Two names that this file system takes for one must not overwrite each other.
                let file =
                    OpenOptions::new().write(true).create_new(true).mode(mode | 0o400).open(path);
                self.state =
                    ReceiverState::Writing(file.map_err(|error| self.unwritable(&name, &error))?);
            }
            (Marker::Other, ReceiverState::Naming(name))
                if self.skipped.len() < MAX_SKIPPED_LISTED =>
            {
                self.skipped.push(String::from_utf8_lossy(&name).into_owned());
            }
            (Marker::Other, _) => self.unlisted += 1,
            _ => {}
        }
        Ok(())
    }
}

impl Receiver {
    fn staged_path(&mut self, name: &[u8]) -> Result<PathBuf> {
        path_inside(&self.staged.open()?, name)
    }

    fn unwritable(&self, name: &[u8], error: &io::Error) -> Error {
        match path_inside(self.staged.destination(), name) {
            Ok(path) => unwritable(&path, error),
            Err(bad_name) => bad_name,
        }
    }
}

/// Joins a name that the target has sent to `root`, and refuses one that could lead out of it.
fn path_inside(root: &Path, name: &[u8]) -> Result<PathBuf> {
    let mut path = root.to_owned();
    for part in Path::new(OsStr::from_bytes(name)).components() {
        match part {
            Component::CurDir => {}
            Component::Normal(part) => path.push(part),
            _ => return Err(bad_name(name)),
        }
    }
    Ok(path)
}

/// Takes from group and others what the target's folder does not give them. The owner keeps all
/// rights, since the folder is yet to be filled.
fn restrict_folder(path: &Path, listed: &[u8]) -> io::Result<()> {
    let Some(flags) = listed.get(4..10) else { return Ok(()) };
    let granted = flags.iter().fold(0, |bits, flag| bits << 1 | u32::from(!b"-ST".contains(flag)));
    let mode = fs::metadata(path)?.permissions().mode();
    fs::set_permissions(path, Permissions::from_mode(mode & (0o7700 | granted)))
}

fn bad_name(name: &[u8]) -> Error {
    Error::new(
        kind::TASK_FILE,
        format!("The target sent the file name {:?}", String::from_utf8_lossy(name)),
    )
    .code("DOWNLOAD_ERROR")
    .hint("it is too long or leads out of the download's folder; do not trust this target")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_leave_the_folder() {
        let root = Path::new("/got");
        assert_eq!(path_inside(root, b"./a/b").unwrap(), Path::new("/got/a/b"));
        assert!(path_inside(root, b"./a/../../b").is_err());
        assert!(path_inside(root, b"/etc/b").is_err());
    }
}
