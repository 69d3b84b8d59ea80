//! What the scripts of both languages are told about an upload.

use std::path::Path;

/// Where an upload goes.
pub struct UploadSpec<'a> {
    /// The path on the target, as the user wrote it.
    pub destination: &'a str,
    /// The name of the uploaded file or folder.
    pub name: &'a Path,
    pub kind: UploadKind,
    /// Whether it is text that holds a secret, and so may not replace a file that all can read.
    pub is_secret: bool,
    /// Starts the name of the staging folder. A repeat of the upload has the same prefix, by which
    /// it finds and cancels the earlier one.
    pub staging_prefix: &'a str,
}

/// What is uploaded, which decides what it means if the destination is a folder already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UploadKind {
    /// A file, which goes inside the destination.
    File,
    /// A folder, which goes inside unless the destination looks like an earlier copy of it.
    Folder,
    /// The contents of a folder, which are merged into the destination.
    Contents,
}

impl UploadKind {
    /// Returns the word that the scripts know this kind by.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::File => "file",
            Self::Folder => "folder",
            Self::Contents => "contents",
        }
    }
}
