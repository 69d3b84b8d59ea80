//! Payloads that upload and download.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::files::for_paths;
use super::{Part, Payload};
use crate::model::{Content, random_token};
use crate::shell::{UploadKind, UploadSpec};

/// Builds the payloads of one attempt at an upload, which may take several.
pub struct Destination<'a> {
    spec: &'a UploadSpec<'a>,
    path: &'a str,
    staging_name: String,
}

impl<'a> Destination<'a> {
    pub fn new(spec: &'a UploadSpec<'a>) -> Self {
        let trimmed = spec.destination.trim_end_matches('/');
        let keeps_slash = spec.kind == UploadKind::File || trimmed.is_empty();
        let path = if keeps_slash { spec.destination } else { trimmed };
        Self { spec, path, staging_name: format!("{}-{}", spec.staging_prefix, random_token()) }
    }

    /// Returns the payload for one part. The first makes the staging folder, and the last moves its
    /// content into place.
    pub fn upload(&self, part: &Part, first: bool, last: bool) -> Payload {
        let mut payload = self.staging(if first { "_v_open\n" } else { "_v_reopen\n" });
        payload.harmless = !last;
        part.write(&mut payload);
        let mut by_mode = BTreeMap::<u32, Vec<&Path>>::new();
        for file in part.files() {
            // A folder must stay writable, to be filled and moved.
            let mode =
                if matches!(file.content, Content::Folder) { file.mode | 0o700 } else { file.mode };
            by_mode.entry(mode).or_default().push(&file.path);
        }
        for (mode, paths) in by_mode {
            for_paths(&mut payload.body, paths, "\n", |script| {
                script.code("_v_chmod ").word(format!("{mode:o}"));
            });
        }
        if last {
            let name = self.spec.name.as_os_str().as_bytes();
            payload
                .body
                .line("_v_name=@@ _v_kind=@@", &[&name, &self.spec.kind.name()])
                .line("_v_is_secret=@@", &[&self.spec.is_secret.to_string()])
                .include(include_str!("upload_place.sh"))
                .code("_v_commit\ncd /\n");
        } else {
            payload.body.code("_v_owned=\n");
        }
        payload
    }

    /// Returns the payload that removes what an upload which stopped part way has left.
    pub fn abandon(&self) -> Payload {
        self.staging("_v_abandon\n")
    }

    /// Describes where the staging folder is, for a warning.
    pub fn staging_place(&self) -> String {
        format!("{} in or beside {}", self.staging_name, self.path)
    }

    fn staging(&self, then: &'static str) -> Payload {
        let mut payload = Payload::new();
        payload
            .body
            .line("_v_path=@@ _v_stage=@@", &[&self.path, &self.staging_name])
            .line("_v_prefix=@@", &[&self.spec.staging_prefix])
            .include(include_str!("path.sh"))
            .include(include_str!("upload_links.sh"))
            .include(include_str!("upload.sh"))
            .code(then);
        payload
    }
}

pub fn download(source: &str) -> Payload {
    let mut payload = Payload { harmless: true, ..Payload::new() };
    payload
        .body
        .line("_v_path=@@", &[&source])
        .include(include_str!("path.sh"))
        .include(include_str!("download.sh"));
    payload
}
