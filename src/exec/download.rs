//! A download from one target. The target names the files, so no name may lead out of its folder.

use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::download_store::{EarlierCopy, StagedDownload, unwritable};
use super::outcome::Sink;
use super::session::Session;
use super::{posix, powershell};
use crate::model::{
    ActionKind, Dialect, Error, JsonMap, Result, Stream, Target, TargetResult, kind,
};
use crate::shell::Marker;

/// The characters that are escaped when a target's name becomes a folder's: all that a URL would
/// escape.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MAX_PATH_LENGTH: usize = 4096;
const MAX_SKIPPED_LISTED: usize = 100;
/// The most files that may be named ahead of their content. Volley's script names far fewer.
const MAX_QUEUED: usize = 1000;

pub async fn download(
    session: &Session<'_>,
    source: &str,
    destination: &Path,
) -> Result<TargetResult> {
    if let Some(recording) = &session.recording {
        let mut recorder = recording.recorder();
        fetch(session, source, &mut recorder).await?;
        recorder.finish()?;
        return Ok(TargetResult::untouched(session.target, ActionKind::Download));
    }
    let is_plan = session.executor.settings.is_plan;
    let mut receiver = Receiver::for_target(session.target, source, destination, is_plan);
    fetch(session, source, &mut receiver).await?;
    receiver.commit(session.target, source).await
}

async fn fetch(session: &Session<'_>, source: &str, sink: &mut impl Sink) -> Result<()> {
    match session.shell.dialect {
        Dialect::Posix => posix::download(session, source, sink).await,
        Dialect::PowerShell => powershell::download(session, source, sink).await,
    }
}

/// Writes the entries that the target sends into the staging folder.
pub struct Receiver {
    staged: StagedDownload,
    state: ReceiverState,
    /// The names and the permission bits of the files whose content is yet to come, in its order.
    queued: VecDeque<(Vec<u8>, u32)>,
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
    /// The next byte is the NUL that follows a `Marker::Next`, and then this file's content begins.
    Opening(File),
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
            (_, ReceiverState::Opening(_)) => {
                match (std::mem::replace(&mut self.state, ReceiverState::Idle), bytes) {
                    (ReceiverState::Opening(file), [0, content @ ..]) => {
                        self.state = ReceiverState::Writing(file);
                        self.data(stream, content)
                    }
                    _ => Err(out_of_step()),
                }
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
                self.state = ReceiverState::Writing(self.create_file(&name, mode)?);
            }
            (Marker::Queued(mode), ReceiverState::Naming(name))
                if self.queued.len() < MAX_QUEUED =>
            {
                self.queued.push_back((name, mode));
            }
            (Marker::Queued(_), _) => return Err(out_of_step()),
            (Marker::Next, _) => {
                let (name, mode) = self.queued.pop_front().ok_or_else(out_of_step)?;
                self.state = ReceiverState::Opening(self.create_file(&name, mode)?);
            }
            (Marker::Done, _) => self.require_none_queued()?,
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
    /// Makes the receiver of one target's download, which goes in that target's folder in
    /// `destination`.
    pub fn for_target(target: &Target, source: &str, destination: &Path, is_plan: bool) -> Self {
        let name = &target.name;
        let escaped = if name.trim_matches('.').is_empty() { NON_ALPHANUMERIC } else { ESCAPED };
        let mut root = destination.join(utf8_percent_encode(name, escaped).to_string());
        let source_path = match target.dialect() {
            Dialect::Posix => source.to_owned(),
            Dialect::PowerShell => source.replace('\\', "/"),
        };
        root.extend(Path::new(&source_path).file_name());
        let earlier_copy = if is_plan { EarlierCopy::Replace } else { EarlierCopy::Merge };
        Self::new(StagedDownload::new(root, earlier_copy))
    }

    /// Puts what has arrived in place, and returns the download's result.
    pub async fn commit(self, target: &Arc<Target>, source: &str) -> Result<TargetResult> {
        self.require_none_queued()?;
        let Self { staged, skipped, unlisted, .. } = self;
        let path = staged.destination().display().to_string();
        let committed = tokio::task::spawn_blocking(move || staged.commit()).await;
        committed.map_err(|error| unwritable(Path::new(&path), &error.into()))??;

        let mut value = JsonMap::from_iter([
            ("_output".into(), format!("Downloaded '{}:{source}' to '{path}'", target.name).into()),
            ("path".into(), path.into()),
        ]);
        if !skipped.is_empty() {
            let left_out = match target.dialect() {
                Dialect::Posix => "sockets, devices or broken links",
                Dialect::PowerShell => "links to folders",
            };
            let mut warning = format!("left out {left_out}: {}", skipped.join(", "));
            if unlisted > 0 {
                warning += &format!(" and {unlisted} more");
            }
            value.insert("warnings".into(), vec![warning].into());
        }
        Ok(TargetResult::new(target, ActionKind::Download, Some(source.to_owned()), value))
    }

    fn new(staged: StagedDownload) -> Self {
        Self {
            staged,
            state: ReceiverState::Idle,
            queued: VecDeque::new(),
            skipped: Vec::new(),
            unlisted: 0,
        }
    }

    fn create_file(&mut self, name: &[u8], mode: u32) -> Result<File> {
        let path = self.staged_path(name)?;
        // Two names that this file system takes for one must not overwrite each other.
        let file =
            OpenOptions::new().write(true).create_new(true).mode(mode & 0o777 | 0o400).open(path);
        file.map_err(|error| self.unwritable(name, &error))
    }

    fn require_none_queued(&self) -> Result<()> {
        if self.queued.is_empty() { Ok(()) } else { Err(out_of_step()) }
    }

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

pub fn out_of_step() -> Error {
    Error::new(
        kind::TASK_FILE,
        "The content that the target sent does not fit the files that it named",
    )
    .code("DOWNLOAD_ERROR")
    .hint("nothing was replaced here; look for a link into /proc in the folder, and try again")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Receives a folder in which files of these names are queued, and then this many contents.
    fn receive_group(names: &[&str], contents: usize) -> Result<()> {
        let folder = tempfile::tempdir().unwrap();
        let staged = StagedDownload::new(folder.path().join("got"), EarlierCopy::Replace);
        let mut receiver = Receiver::new(staged);
        let files = names.iter().map(|name| (*name, Marker::Queued(0o644)));
        for (name, kind) in [(".", Marker::Folder)].into_iter().chain(files) {
            receiver.marker(Marker::Entry)?;
            receiver.data(Stream::Stdout, name.as_bytes())?;
            receiver.marker(kind)?;
        }
        for _ in 0..contents {
            receiver.marker(Marker::Next)?;
            receiver.data(Stream::Stdout, b"\0text")?;
        }
        receiver.marker(Marker::Done)
    }

    #[test]
    fn a_group_must_have_one_content_for_each_of_its_own_names() {
        let refusal =
            |names: &[&str], contents| receive_group(names, contents).unwrap_err().msg.clone();
        receive_group(&["./a", "./b"], 2).unwrap();
        assert!(refusal(&["./a", "./b"], 1).contains("does not fit"));
        assert!(refusal(&["./a", "./b"], 3).contains("does not fit"));
        assert!(refusal(&["./a"; MAX_QUEUED + 1], 1).contains("does not fit"));
        assert!(refusal(&["../a"], 1).contains("sent the file name"));
        assert!(refusal(&["./a", "./a"], 2).contains("Cannot write"));
    }

    #[test]
    fn names_cannot_leave_the_folder() {
        let root = Path::new("/got");
        assert_eq!(path_inside(root, b"./a/b").unwrap(), Path::new("/got/a/b"));
        assert!(path_inside(root, b"./a/../../b").is_err());
        assert!(path_inside(root, b"/etc/b").is_err());
    }
}
