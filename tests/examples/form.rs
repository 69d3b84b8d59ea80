//! The manual keeps a form that people can read, in a browser and from `volley manual`.

use std::collections::BTreeSet;

use super::page::Page;

/// A longer cell is a paragraph, which belongs in prose or in a list.
const MAX_CELL_CHARACTERS: usize = 150;

/// The text that a reader sees in each cell of a table's row, without the markup of links and code.
fn cells(row: &str) -> Vec<String> {
    let link = fancy_regex::Regex::new(r"\[([^\]]*)\]\([^)\s]*\)").unwrap();
    let visible = link.replace_all(row, "$1").replace('`', "").replace("\\|", "¦");
    visible.split('|').map(|cell| cell.trim().to_owned()).collect()
}

#[test]
fn no_table_cell_is_a_paragraph() {
    let mut too_long = Vec::new();
    for page in Page::all() {
        let rows = page.prose.lines().filter(|line| line.starts_with('|'));
        let long = rows.flat_map(cells).filter(|cell| cell.chars().count() > MAX_CELL_CHARACTERS);
        too_long.extend(long.map(|cell| format!("{}: {cell}", page.path)));
    }
    assert!(too_long.is_empty(), "move these out of their tables:\n{}", too_long.join("\n"));
}

#[test]
fn a_cell_is_measured_as_it_is_seen() {
    assert_eq!(cells(r"| [`a`](b.md#c) d | `e \| f` |"), ["", "a d", "e ¦ f", ""]);
}

#[test]
fn no_two_pages_have_one_name() {
    let mut names = BTreeSet::new();
    for page in Page::all() {
        assert!(names.insert(page.stem().to_owned()), "another page is named like {}", page.path);
    }
}
