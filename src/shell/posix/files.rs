//! Writes files into the folder `$_v_dir`: small ones from the script itself, large ones streamed.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::Payload;
use super::script::Script;
use crate::model::{Content, FileEntry};

const MAX_INLINE_FILE: u64 = 256 << 10;
const MAX_INLINE_TOTAL: u64 = 1 << 20;
/// What an entry costs in a script besides its content, roughly.
const ENTRY_OVERHEAD: u64 = 200;
const MAX_PATHS_PER_COMMAND: usize = 200;
/// Defines the function that reports a failed write. dash's `printf` calls every failure an I/O
/// error, so `cat` is run to get the reason.
const UNWRITTEN: &str =
    "_v_unwritten() { echo | cat >\"$_v_dir/$_v_token\"; _v_fault WRITE_ERROR; }\n";

/// The files that one payload carries.
pub enum Part<'a> {
    /// Small files, which go in the script. Their content must be in memory by the time the payload
    /// is built.
    Inline(Vec<FileEntry>),
    /// One large file, which follows the script on its input.
    Streamed(&'a FileEntry),
}

/// Divides files among payloads. The inline parts come last, so that the payload which finishes the
/// action can carry one.
pub fn parts(files: &[FileEntry]) -> Vec<Part<'_>> {
    let (large, small): (Vec<_>, Vec<_>) =
        files.iter().partition(|file| file.content.size() > MAX_INLINE_FILE);
    let mut parts: Vec<Part> = large.into_iter().map(Part::Streamed).collect();
    let mut room = 0;
    for file in small {
        let size = file.content.size() + ENTRY_OVERHEAD;
        match parts.last_mut() {
            Some(Part::Inline(batch)) if size <= room => batch.push(file.clone()),
            _ => {
                parts.push(Part::Inline(vec![file.clone()]));
                room = MAX_INLINE_TOTAL;
            }
        }
        room -= size;
    }
    parts
}

impl Part<'_> {
    pub(super) fn files(&self) -> &[FileEntry] {
        match self {
            Self::Inline(files) => files,
            Self::Streamed(file) => std::slice::from_ref(file),
        }
    }

    pub(super) fn write(&self, payload: &mut Payload) {
        let script = &mut payload.body;
        match self {
            Self::Inline(files) => write_inline(script, files),
            // A lost connection looks to `cat` like the end of the file, hence the count.
            Self::Streamed(file) => {
                let path = file.path.as_os_str().as_bytes();
                let size = file.content.size().to_string();
                make_folders(script, self.files());
                script
                    .include(include_str!("receive.sh"))
                    .code("_v_mark_both begin\n")
                    .line(r#"_v_receive "$_v_dir"/@@"#, &[&path])
                    .line(
                        r#"[ $(wc -c <"$_v_dir"/@@) -eq @@ ] || _v_fault SIZE_ERROR"#,
                        &[&path, &size],
                    );
                payload.feed = Some(file.content.clone());
            }
        }
    }
}

/// Writes files whose content is in memory.
pub(super) fn write_inline(script: &mut Script, files: &[FileEntry]) {
    make_folders(script, files);
    script.code(UNWRITTEN);
    for file in files {
        if let Content::Bytes(bytes) = &file.content {
            let path = file.path.as_os_str().as_bytes();
            script.print(bytes).line(r#" >"$_v_dir"/@@ || _v_unwritten"#, &[&path]);
        }
    }
}

fn make_folders(script: &mut Script, files: &[FileEntry]) {
    let folders = files.iter().filter_map(|file| match file.content {
        Content::Folder => Some(file.path.as_path()),
        _ => file.path.parent().filter(|parent| *parent != Path::new("")),
    });
    for_paths(script, folders.collect::<BTreeSet<_>>(), " || _v_fault MKDIR_ERROR\n", |script| {
        script.code("mkdir -p");
    });
}

/// Runs a command on paths inside `$_v_dir`, as often as their number requires.
pub(super) fn for_paths<'a>(
    script: &mut Script,
    paths: impl IntoIterator<Item = &'a Path>,
    ending: &'static str,
    command: impl Fn(&mut Script),
) {
    for chunk in Vec::from_iter(paths).chunks(MAX_PATHS_PER_COMMAND) {
        command(script);
        for path in chunk {
            script.code(r#" "$_v_dir"/"#).word(path.as_os_str().as_bytes());
        }
        script.code(ending);
    }
}
