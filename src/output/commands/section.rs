//! Prints a heading, and the items under it.

use crate::output::screen::{Screen, Tone};

/// The greatest width of the column of names.
const MAX_COLUMN: usize = 80;

/// Prints a section of names, each with the first line of its description.
pub fn table(screen: &mut Screen, title: &str, items: &[(String, Option<String>)]) {
    let width = items.iter().map(|(name, _)| name.len()).max().unwrap_or(0).min(MAX_COLUMN);
    let row = |(name, description): &(String, Option<String>)| {
        let summary = description.as_deref().and_then(|it| it.lines().next()).unwrap_or_default();
        format!("{name:width$}  {summary}").trim_end().to_owned()
    };
    section(screen, title, items.iter().map(row));
}

/// Prints a title, and then each item indented, or `none`.
pub fn section(screen: &mut Screen, title: &str, items: impl IntoIterator<Item = String>) {
    screen.say(Tone::Heading, title);
    let mut items = items.into_iter().peekable();
    if items.peek().is_none() {
        screen.block(2, Tone::Plain, "none");
    }
    for item in items {
        screen.block(2, Tone::Plain, &item);
    }
    screen.say(Tone::Plain, "");
}
