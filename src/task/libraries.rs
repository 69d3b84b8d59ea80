//! Finds the libraries that a built-in task needs, by reading its scripts, and trims them for sending.
//!
//! A script needs each library that it names outside a comment, as `MODULE/FILE` or as
//! `MODULE/tasks/lib/FILE`, and all that those need in turn. The metadata therefore lists none.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::model::{Content, FileEntry};
use crate::project::Location;

const FOLDER: &str = "tasks/lib";

/// Returns the paths of the libraries that a script needs, written as entries of the metadata's
/// `files`.
pub fn needed_by(script: &Location) -> Vec<String> {
    let mut needed = BTreeSet::new();
    let mut unread = vec![script.clone()];
    while let Some(file) = unread.pop() {
        // Unlike `source`, this neither copies nor converts the text.
        let entries = file.entries(Path::new("")).unwrap_or_default();
        for path in entries.iter().filter_map(text_of).flat_map(named_in) {
            let library = Location::BuiltIn(PathBuf::from(&path));
            if !needed.contains(&path) && library.is_file() {
                needed.insert(path);
                unread.push(library);
            }
        }
    }
    Vec::from_iter(needed)
}

/// Empties the lines of an `sh` file that start with a comment, which are a quarter of its bytes. The
/// lines themselves stay, so that the shell's messages give the right numbers.
pub fn remove_comments(file: &mut FileEntry) {
    let is_sh = file.path.extension().is_some_and(|extension| extension == "sh");
    let Some(text) = text_of(file).filter(|_| is_sh) else { return };
    let is_comment = |line: &str| line.starts_with('#') && !line.starts_with("#!");
    let lines = text.split_inclusive('\n').map(|line| if is_comment(line) { "\n" } else { line });
    file.content = Content::Bytes(String::from_iter(lines).into());
}

fn text_of(file: &FileEntry) -> Option<&str> {
    let Content::Bytes(bytes) = &file.content else { return None };
    str::from_utf8(bytes).ok()
}

/// Returns the paths of the libraries that a script seems to name, whether or not they exist.
fn named_in(script: &str) -> impl Iterator<Item = String> {
    let code =
        script.lines().filter(|line| line.contains('/') && !line.trim_start().starts_with('#'));
    let is_in_path = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '/');
    let words = code.flat_map(move |line| line.split(move |c| !is_in_path(c)));
    words.filter_map(|word| {
        let (folder, file) = word.rsplit_once('/').filter(|(_, file)| file.contains('.'))?;
        let module = match folder.strip_suffix(FOLDER) {
            Some(above) => above.rsplit('/').nth(1)?,
            None => folder,
        };
        let is_module = Location::built_in_modules().any(|known| known == module);
        is_module.then(|| format!("{module}/{FOLDER}/{file}"))
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::Command;

    use super::*;

    /// Returns the code as bash prints it once it has parsed it. None of it is run.
    fn as_parsed(file: &FileEntry) -> String {
        let mut script = tempfile::NamedTempFile::new().unwrap();
        write!(script, "whole() {{\n{}\n}}\ndeclare -f whole", text_of(file).unwrap()).unwrap();
        let output = Command::new("bash").arg(script.path()).output().unwrap();
        assert!(output.status.success(), "{}", file.path.display());
        String::from_utf8(output.stdout).unwrap()
    }

    /// A line of a quoted text that starts with `#` would be taken for a comment.
    #[test]
    fn removing_comments_changes_no_built_in_code() {
        let mut shortened = 0;
        for module in BTreeSet::from_iter(Location::built_in_modules()) {
            let folder = Location::BuiltIn(PathBuf::from(module)).join("tasks");
            for whole in folder.entries(Path::new(module)).unwrap_or_default() {
                let mut trimmed = whole.clone();
                remove_comments(&mut trimmed);
                if trimmed.content.size() != whole.content.size() {
                    assert_eq!(as_parsed(&trimmed), as_parsed(&whole), "{}", whole.path.display());
                    shortened += 1;
                }
            }
        }
        assert!(shortened > 0);
    }

    #[test]
    fn both_spellings_count_and_comments_do_not() {
        let script = "load volley/a.sh file/b.sh\n  # See volley/c.sh.\n\
                      awk -f \"$PT__installdir/file/tasks/lib/d.awk\" /run/volley/e.log other/f.sh";
        assert_eq!(
            Vec::from_iter(named_in(script)),
            ["volley/tasks/lib/a.sh", "file/tasks/lib/b.sh", "file/tasks/lib/d.awk"]
        );
    }

    #[test]
    fn every_library_that_is_named_exists_and_every_library_is_needed() {
        let mut libraries = BTreeSet::new();
        let mut needed = BTreeSet::new();
        for module in Location::built_in_modules() {
            let folder = Location::BuiltIn(PathBuf::from(module)).join("tasks");
            for file in folder.files().into_iter().filter(|file| !file.ends_with(".json")) {
                let script = folder.join(&file);
                for path in named_in(&script.source().unwrap().text) {
                    assert!(Location::BuiltIn(path.clone().into()).is_file(), "{script}: {path}");
                }
                if file.starts_with("lib/") {
                    libraries.insert(format!("{module}/tasks/{file}"));
                    continue;
                }
                let other_dialect = if file.ends_with(".sh") { ".ps1" } else { ".sh" };
                let own = needed_by(&script);
                assert!(!own.iter().any(|path| path.ends_with(other_dialect)), "{script}: {own:?}");
                needed.extend(own);
            }
        }
        assert_eq!(needed, libraries);
    }
}
