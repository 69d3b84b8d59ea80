//! Uploads and downloads on a POSIX target.

use super::runner::{Runner, load};
use crate::exec::failure::was_cut_short;
use crate::exec::outcome::Sink;
use crate::exec::session::Session;
use crate::model::{FileEntry, Result, kind};
use crate::shell::UploadSpec;
use crate::shell::posix::{self, Destination};

pub async fn upload(
    session: &Session<'_>,
    spec: &UploadSpec<'_>,
    files: &[FileEntry],
    sink: &mut dyn Sink,
) -> Result<()> {
    let runner = Runner { session };
    let destination = Destination::new(spec);
    let activity = format!("upload to {}", spec.destination);
    let parts = posix::parts(files);
    let count = parts.len();
    for (index, mut part) in parts.into_iter().enumerate() {
        session.lease.expect_shells(count - index - 1);
        let sent = async {
            load(&mut part).await?;
            let payload = destination.upload(&part, index == 0, index + 1 == count);
            runner.run(&payload, sink, None, &activity).await
        };
        if let Err(error) = sent.await {
            // A file that could not be read has broken off the payload that was waiting for it.
            let was_unreadable = error.issue_code.as_deref() == Some("READ_ERROR");
            let was_cut = was_cut_short(&error) || error.kind == kind::OUTCOME_UNKNOWN;
            if index > 0 || was_unreadable || was_cut {
                runner.clean_up(&destination.abandon(), &destination.staging_place()).await;
            }
            return Err(error);
        }
    }
    Ok(())
}

pub async fn download(session: &Session<'_>, source: &str, sink: &mut dyn Sink) -> Result<()> {
    let activity = format!("download {source}");
    Runner { session }.run(&posix::download(source), sink, None, &activity).await.map(drop)
}
