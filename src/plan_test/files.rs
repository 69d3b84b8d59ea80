//! Finds the files of tests, and tells them from the other YAML that people keep beside them.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::invalid;
use crate::model::{Error, Events, Result, Span, Warning, kind};
use crate::project::{Location, read_source};
use crate::yaml::{self, Node};

/// The keys by which a map is known to be meant as a test, or as a file of them.
const TELLING_KEYS: [&str; 4] = ["plan", "expect", "stubs", "tests"];
const FORM_HINT: &str = "write a list of tests, each with `name`, `plan` and `expect`";

/// A file that holds tests, or is meant to.
pub struct TestFile {
    pub path: PathBuf,
    /// The tests as they are written, or else why the file cannot be read.
    pub tests: Result<Vec<Node>>,
}

/// Reads the files at `paths`, and the YAML files directly in those that are folders. A file in a
/// folder that is plainly something else is left out, with a warning.
pub fn find_files(paths: &[PathBuf], events: &Events) -> Result<Vec<TestFile>> {
    let mut files = Vec::new();
    let mut seen = IndexSet::new();
    for given in paths {
        if !given.exists() {
            let msg = format!("there is no file or folder {}", given.display());
            return Err(Error::new(kind::FILE, msg)
                .hint("give the paths of test files; --filter chooses tests by their names"));
        }
        let is_folder = given.is_dir();
        for path in if is_folder { yaml_files_in(given) } else { vec![given.clone()] } {
            if !seen.insert(path.clone()) {
                continue;
            }
            let root = read_source(&path).and_then(|source| yaml::load(&source));
            match root {
                Ok(root) if is_folder && !is_meant_as_tests(&root) => {
                    let msg = "this file holds no tests of plans, and is left out";
                    let hint = "if it is something else, move it into a subfolder";
                    let start = Span::new(&root.span.source, 0..0);
                    events
                        .warn(Warning::from_error("not_a_test", &invalid(msg, &start).hint(hint)));
                }
                root => files.push(TestFile { path, tests: root.and_then(|root| tests_in(&root)) }),
            }
        }
    }
    Ok(files)
}

fn yaml_files_in(folder: &Path) -> Vec<PathBuf> {
    let mut names = Location::Disk(folder.into()).names();
    names.retain(|name| {
        !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
    });
    names.sort();
    names.into_iter().map(|name| folder.join(name)).filter(|path| !path.is_dir()).collect()
}

/// Returns whether the file looks like tests at all. One with a mistake must be reported, and never
/// passed over, so a test counts wherever it stands at the top of the file.
fn is_meant_as_tests(root: &Node) -> bool {
    let is_test = |node: &Node| node.entries().any(|(key, _)| TELLING_KEYS.contains(&key.as_str()));
    let has_tests =
        |node: &Node| is_test(node) || node.list("").is_ok_and(|it| it.iter().any(is_test));
    has_tests(root)
        || root.find(&|node| node.get("plan").and(node.get("expect")).is_some()).is_some()
}

fn tests_in(root: &Node) -> Result<Vec<Node>> {
    if !is_meant_as_tests(root) {
        return Err(invalid("this file holds no tests of plans", &root.span).hint(FORM_HINT));
    }
    let hint = match root.get("plan") {
        Some(_) => "put `- ` before the test's first key, and indent the others",
        None => FORM_HINT,
    };
    root.list("")
        .map(<[Node]>::to_vec)
        .map_err(|_| root.mismatch("a file of tests", "a list", hint))
}
