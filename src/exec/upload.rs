//! An upload to one target. No file at the destination is ever half written, and sending an upload
//! again has the same outcome as sending it once.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use sha2::{Digest, Sha256};

use super::outcome::Sink;
use super::session::Session;
use super::{posix, powershell};
use crate::model::secret::{Scope, SecretKind};
use crate::model::{ActionKind, Content, Dialect, FileEntry, JsonMap, Result, TargetResult};
use crate::shell::{Marker, UploadKind, UploadSpec};

/// Uploads `files`, the first of which is the source itself. `source` is the user's name for that.
pub async fn upload(
    session: &Session<'_>,
    source: &str,
    files: &[FileEntry],
    destination: &str,
) -> Result<TargetResult> {
    let dialect = session.shell.dialect;
    let mut path = destination.to_owned();
    if let Some(root) = files.first() {
        let staging_prefix = &staging_prefix(&session.target.name, &root.path, destination);
        let kind = upload_kind(source, root, destination, dialect);
        let is_secret = holds_secret(session, &root.content);
        let spec = UploadSpec { destination, name: &root.path, kind, is_secret, staging_prefix };
        let lock = lock_for(staging_prefix);
        let _turn = tokio::select! {
            turn = lock.lock() => turn,
            stop = session.stop() => return Err(stop.context("Nothing was run")),
        };
        let mut placement = Placement { is_inside: false };
        match dialect {
            Dialect::Posix => posix::upload(session, &spec, files, &mut placement).await,
            Dialect::PowerShell => powershell::upload(session, &spec, files, &mut placement).await,
        }?;
        if placement.is_inside {
            path = join(destination, &root.path, dialect);
        }
    }
    let output = format!("Uploaded '{source}' to '{}:{path}'", session.target.name);
    let value = JsonMap::from_iter([("_output".into(), output.into())]);
    Ok(TargetResult::new(session.target, ActionKind::Upload, Some(source.to_owned()), value))
}

/// Returns whether the content holds a declared secret. Only the text of `write_file` is searched.
fn holds_secret(session: &Session, content: &Content) -> bool {
    let Content::Bytes(text) = content else { return false };
    let secrets = session.executor.events.secrets().current();
    secrets.is_in(&String::from_utf8_lossy(text), Scope::Content(SecretKind::Declared))
}

/// A folder is the destination itself if the two have one name, or if the source ends in `/.`.
fn upload_kind(source: &str, root: &FileEntry, destination: &str, dialect: Dialect) -> UploadKind {
    if !matches!(root.content, Content::Folder) {
        return UploadKind::File;
    }
    let name = root.path.to_string_lossy();
    let has_same_name = match dialect {
        Dialect::Posix => destination.rsplit('/').find(|part| !part.is_empty()) == Some(&name),
        Dialect::PowerShell => {
            let last = destination.rsplit(['/', '\\']).find(|part| !part.is_empty());
            last.is_some_and(|last| last.to_lowercase() == name.to_lowercase())
        }
    };
    if has_same_name || source.ends_with("/.") { UploadKind::Contents } else { UploadKind::Folder }
}

/// Returns the start of the staging folder's name. It depends on the target's name, since several
/// targets may share a file system.
fn staging_prefix(target: &str, name: &Path, destination: &str) -> String {
    let identity = [target.as_bytes(), name.as_os_str().as_bytes(), destination.as_bytes()];
    format!(".volley-{}", hex::encode(&Sha256::digest(identity.join(&0))[..6]))
}

/// Returns the lock for a prefix. An upload cancels any other with its prefix, so those of one run
/// take turns.
fn lock_for(staging_prefix: &str) -> Arc<tokio::sync::Mutex<()>> {
    static LOCKS: Mutex<BTreeMap<String, Weak<tokio::sync::Mutex<()>>>> =
        Mutex::new(BTreeMap::new());
    let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
    locks.retain(|_, lock| lock.strong_count() > 0);
    let lock = locks.get(staging_prefix).and_then(Weak::upgrade).unwrap_or_default();
    locks.insert(staging_prefix.to_owned(), Arc::downgrade(&lock));
    lock
}

fn join(folder: &str, name: &Path, dialect: Dialect) -> String {
    if dialect == Dialect::PowerShell && folder.contains('\\') {
        return format!("{}\\{}", folder.trim_end_matches('\\'), name.display());
    }
    Path::new(folder).join(name).display().to_string()
}

/// Learns whether the source went inside the destination.
struct Placement {
    is_inside: bool,
}

impl Sink for Placement {
    fn marker(&mut self, marker: Marker) -> Result<()> {
        self.is_inside |= marker == Marker::Folder;
        Ok(())
    }
}
