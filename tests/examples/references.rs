//! The manual's links lead somewhere, and its lists are whole.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use super::page::{Page, captures};
use crate::support::{Project, REPOSITORY};

fn links(text: &str) -> Vec<String> {
    captures(r"\]\((?!https?:)([^)\s]+)\)", text)
}

#[test]
fn every_link_and_anchor_resolves() {
    let mut broken = Vec::new();
    for page in Page::all() {
        for link in links(&page.prose) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let own = Path::new(&page.path);
            let path = if file.is_empty() { own.into() } else { own.with_file_name(file) };
            let has_anchor =
                || Page::read(path.to_str().unwrap()).anchors().contains(&anchor.into());
            if !(Path::new(REPOSITORY).join(&path).exists() && (anchor.is_empty() || has_anchor()))
            {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_readmes_table_has_every_page() {
    let readme = Page::read("README.md").prose;
    let listed = links(readme.split_once("## Documentation").unwrap().1);
    let listed = BTreeSet::from_iter(listed.into_iter().filter(|it| it.starts_with("docs/")));
    let pages = Page::all().into_iter().map(|page| page.path);
    assert_eq!(listed, BTreeSet::from_iter(pages.filter(|it| it.starts_with("docs/"))));
}

/// The names in the first column of the table under that heading, in the list of built-ins.
fn listed_built_ins(heading: &str) -> BTreeSet<String> {
    let page = Page::read("docs/reference/builtin-tasks.md").prose;
    let section = page.split("\n## ").find(|it| it.lines().next() == Some(heading)).unwrap();
    let first_cells = captures(r"(?m)^\| ([^|]+)", section).concat();
    BTreeSet::from_iter(captures(r"`([\w:]+)`", &first_cells))
}

#[test]
fn every_public_plan_in_the_source_is_listed_and_no_other() {
    let root = Path::new(REPOSITORY).join("plans");
    let mut plans = BTreeSet::new();
    for entry in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap) {
        if entry.file_type().is_dir() {
            continue;
        }
        let text = fs::read_to_string(entry.path()).unwrap();
        if !text.lines().any(|line| ["private: true", "# @api private"].contains(&line)) {
            let path = entry.path().strip_prefix(&root).unwrap().with_extension("");
            plans.insert(path.to_str().unwrap().trim_end_matches("/init").replace('/', "::"));
        }
    }
    assert_eq!(listed_built_ins("Plans"), plans);
}

#[test]
fn every_task_that_the_binary_shows_is_listed_and_no_other() {
    let shown = Project::named().json("task show").ok().document();
    let tasks = shown["tasks"].as_array().unwrap().iter();
    let names = tasks.map(|task| task[0].as_str().unwrap().to_owned());
    assert_eq!(listed_built_ins("Tasks"), BTreeSet::from_iter(names));
}

fn text_of(folder: &str) -> String {
    let entries = walkdir::WalkDir::new(Path::new(REPOSITORY).join(folder)).into_iter();
    entries.filter_map(|entry| fs::read_to_string(entry.unwrap().path()).ok()).collect()
}

#[test]
fn every_error_kind_is_listed() {
    let page = Page::read("docs/reference/results.md").prose;
    let kinds = captures(r#"Own\("(.+)"\);"#, &text_of("src/model/kind.rs"));
    let unlisted = Vec::from_iter(kinds.iter().filter(|it| !page.contains(&format!("`{it}`"))));
    // No run ends with this one.
    assert_eq!(unlisted, ["volley/undetermined"]);
}

#[test]
fn every_message_that_the_connection_guide_quotes_is_in_the_source() {
    let page = Page::read("docs/guides/connection-problems.md").prose;
    let source = text_of("src");
    let quoted = captures(r"(?m)^\| `([^`]+)`", &page);
    assert!(!quoted.is_empty());
    assert_eq!(Vec::from_iter(quoted.iter().filter(|it| !source.contains(*it))), [""; 0]);
}

#[test]
fn every_warning_is_listed_and_no_other() {
    let (page, source) = (Page::read("docs/reference/results.md").prose, text_of("src"));
    let rows = captures(r"(?m)^\| ([^|]+)", page.split_once("## Warnings").unwrap().1);
    let listed = captures(r"`(\w+)`", &rows.concat());
    let call = r"(?:Warning::new|Warning::from_error|\.warn_from_error|\bwarn|\.add_warning)\(\s*";
    let mut given = captures(&format!(r#"{call}"(\w+)""#), &source);
    for constant in captures(&format!(r"{call}(?:\w+::)*([A-Z_]+),"), &source) {
        given.extend(captures(&format!(r#"const {constant}: &str = "(\w+)""#), &source));
    }
    let (listed, given) = (BTreeSet::from_iter(listed), BTreeSet::from_iter(given));
    assert_eq!(Vec::from_iter(listed.symmetric_difference(&given)), [""; 0]);
}
