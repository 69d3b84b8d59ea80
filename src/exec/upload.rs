//! An upload to one target. The destination is either untouched or complete.

use super::session::{Session, load};
use crate::model::{ActionKind, Content, FileEntry, JsonMap, Result, TargetResult};
use crate::shell::posix::{self, Destination};

pub async fn upload(
    session: &Session<'_>,
    name: &str,
    files: &[FileEntry],
    to: &str,
) -> Result<TargetResult> {
    if let Some(root) = files.first() {
        let destination = Destination::new(to, &root.path, matches!(root.content, Content::Folder));
        let doing = format!("upload to {to}");
        let parts = posix::parts(files);
        let count = parts.len();
        for (index, mut part) in parts.into_iter().enumerate() {
            let sent = async {
                load(&mut part).await?;
                let payload = destination.upload(&part, index == 0, index + 1 == count);
                session.run(&payload, &mut (), None, &doing).await
            };
            if let Err(error) = sent.await {
                if index > 0 {
                    session.aftercare(&destination.abandon()).await;
                }
                return Err(error);
            }
        }
    }
    let output = format!("Uploaded '{name}' to '{}:{to}'", session.target.name);
    let value = JsonMap::from_iter([("_output".into(), output.into())]);
    Ok(TargetResult::new(session.target, ActionKind::Upload, Some(name.to_owned()), value))
}
