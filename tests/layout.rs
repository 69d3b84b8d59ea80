//! Imports point one way: down the table in docs/internals/design.md, and from left to right within a row.

use std::fs;
use std::path::Path;

use crate::support::REPOSITORY;

fn layers() -> Vec<String> {
    let page = fs::read_to_string(format!("{REPOSITORY}/docs/internals/design.md")).unwrap();
    let table = page.split("| Folder in `src/` |").nth(1).unwrap().split("\n\n").next().unwrap();
    let cells = table.lines().skip(2).map(|row| row.split('|').nth(1).unwrap());
    cells.flat_map(|cell| cell.split(',')).map(|it| it.trim().replace('`', "")).collect()
}

/// What a file in `src/` names of the crate's root, by `crate::` or by enough `super::`s. A `*`
/// there hides its names, and so is given as it is.
fn imports(path: &Path, code: &str) -> Vec<String> {
    let depth = path.components().count() - usize::from(path.ends_with("mod.rs"));
    let (outer, tests) = code.split_once("mod tests {").unwrap_or((code, ""));
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let named = |(code, depth): (&str, usize)| {
        let roots = ["crate::".to_owned(), "super::".repeat(depth)];
        let rests = roots.iter().flat_map(|root| code.split(root.as_str()).skip(1));
        let paths = rests.flat_map(|rest| match rest.strip_prefix('{') {
            Some(list) => items(list),
            None => vec![rest],
        });
        Vec::from_iter(paths.map(|it| it[..it.find(|c| !is_word(c)).unwrap().max(1)].to_owned()))
    };
    [(outer, depth), (tests, depth + 1)].into_iter().flat_map(named).collect()
}

/// The text from the start of each item of a braced list.
fn items(list: &str) -> Vec<&str> {
    let (mut depth, mut starts) = (0, vec![list.trim_start()]);
    for (at, c) in list.char_indices() {
        match c {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => starts.push(list[at + 1..].trim_start()),
            _ => {}
        }
    }
    starts.retain(|start| !start.starts_with('}'));
    starts
}

#[test]
fn imports_point_one_way() {
    let (layers, root) = (layers(), Path::new(REPOSITORY).join("src"));
    let mut wrong = Vec::new();
    for entry in walkdir::WalkDir::new(&root).min_depth(2).into_iter().map(Result::unwrap) {
        let path = entry.path().strip_prefix(&root).unwrap();
        if path.extension().is_some_and(|it| it == "rs") {
            let own = layers.iter().position(|layer| path.starts_with(layer));
            let own =
                own.unwrap_or_else(|| panic!("docs/internals/design.md has no row for {path:?}"));
            let names = imports(path, &fs::read_to_string(entry.path()).unwrap());
            let upward = names.into_iter().filter(|name| !layers[own..].contains(name));
            wrong.extend(upward.map(|name| format!("src/{} uses crate::{name}", path.display())));
        }
    }
    assert!(wrong.is_empty(), "these point up, or hide their names:\n{}", wrong.join("\n"));
}

#[test]
fn every_spelling_of_an_import_is_seen() {
    let code =
        "use crate::cli::X; use crate::{a::{x, y}, b,}; use super::near; fn f() { super::super::plan::g() }
                mod tests { use super::super::near; use super::super::super::exec; }";
    assert_eq!(imports(Path::new("model/file.rs"), code), ["cli", "a", "b", "plan", "exec"]);
    assert_eq!(imports(Path::new("model/mod.rs"), "use super::yaml::Node;"), ["yaml"]);
}
