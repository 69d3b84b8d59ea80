//! An upload to one target. The destination is either untouched or complete.

use std::path::Path;

use super::exchange::Sink;
use super::session::{Session, load};
use crate::model::{ActionKind, Content, FileEntry, JsonMap, Result, TargetResult};
use crate::shell::posix::{self, Destination, Mark};

pub async fn upload(
    session: &Session<'_>,
    name: &str,
    files: &[FileEntry],
    to: &str,
) -> Result<TargetResult> {
    let mut landing = Landing { in_folder: false };
    if let Some(root) = files.first() {
        let destination = Destination::new(to, &root.path, matches!(root.content, Content::Folder));
        let doing = format!("upload to {to}");
        let parts = posix::parts(files);
        let count = parts.len();
        for (index, mut part) in parts.into_iter().enumerate() {
            let sent = async {
                load(&mut part).await?;
                let payload = destination.upload(&part, index == 0, index + 1 == count);
                session.run(&payload, &mut landing, None, &doing).await
            };
            if let Err(error) = sent.await {
                if index > 0 {
                    session.clear_up(&destination.abandon()).await;
                }
                return Err(error);
            }
        }
    }
    let inside =
        files.first().filter(|_| landing.in_folder).map(|root| Path::new(to).join(&root.path));
    let path = inside.unwrap_or_else(|| to.into());
    let output = format!("Uploaded '{name}' to '{}:{}'", session.target.name, path.display());
    let value = JsonMap::from_iter([("_output".into(), output.into())]);
    Ok(TargetResult::new(session.target, ActionKind::Upload, Some(name.to_owned()), value))
}

/// Learns whether the source went inside the destination.
struct Landing {
    in_folder: bool,
}

impl Sink for Landing {
    fn mark(&mut self, mark: Mark) -> Result<()> {
        self.in_folder |= mark == Mark::Folder;
        Ok(())
    }
}
