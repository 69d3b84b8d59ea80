//! Uploads and downloads on a POSIX target. An upload's destination is either untouched or complete.

use super::runner::{Runner, load};
use crate::exec::failure::was_cut_short;
use crate::exec::outcome::Sink;
use crate::exec::session::Session;
use crate::model::{Content, FileEntry, Result, kind};
use crate::shell::posix::{self, Destination};

/// `root` is the first of `files`.
pub async fn upload(
    session: &Session<'_>,
    root: &FileEntry,
    files: &[FileEntry],
    to: &str,
    sink: &mut dyn Sink,
) -> Result<()> {
    let runner = Runner(session);
    let destination = Destination::new(to, &root.path, matches!(root.content, Content::Folder));
    let doing = format!("upload to {to}");
    let parts = posix::parts(files);
    let count = parts.len();
    for (index, mut part) in parts.into_iter().enumerate() {
        session.lease.expect(count - index - 1);
        let sent = async {
            load(&mut part).await?;
            let payload = destination.upload(&part, index == 0, index + 1 == count);
            runner.run(&payload, sink, None, &doing).await
        };
        if let Err(error) = sent.await {
            if index > 0 || was_cut_short(&error) || error.kind == kind::OUTCOME_UNKNOWN {
                runner.clear_up(&destination.abandon(), &destination.staging_place()).await;
            }
            return Err(error);
        }
    }
    Ok(())
}

pub async fn download(session: &Session<'_>, source: &str, sink: &mut dyn Sink) -> Result<()> {
    let doing = format!("download {source}");
    Runner(session).run(&posix::download(source), sink, None, &doing).await.map(drop)
}
