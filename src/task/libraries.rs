//! Finds the libraries that a built-in task needs, by reading its scripts.
//!
//! A script needs each library that it names outside a comment, as `MODULE/FILE` or as
//! `MODULE/tasks/lib/FILE`, and all that those need in turn. The metadata therefore lists none.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::project::Location;

const FOLDER: &str = "tasks/lib";

/// Returns the paths of the libraries that a script needs, written as entries of the metadata's
/// `files`.
pub fn needed_by(script: &Location) -> Vec<String> {
    let mut needed = BTreeSet::new();
    let mut unread = vec![script.clone()];
    while let Some(file) = unread.pop() {
        let Ok(source) = file.source() else { continue };
        for path in named_in(&source.text) {
            let library = Location::BuiltIn(PathBuf::from(&path));
            if library.is_file() && needed.insert(path) {
                unread.push(library);
            }
        }
    }
    Vec::from_iter(needed)
}

/// Returns the paths of the libraries that a script seems to name, whether or not they exist.
fn named_in(script: &str) -> impl Iterator<Item = String> {
    let code =
        script.lines().filter(|line| line.contains('/') && !line.trim_start().starts_with('#'));
    let is_in_path = |c: char| c.is_ascii_alphanumeric() || "_./".contains(c);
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
    use super::*;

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
