//! Renders an error for people: its cause, the line of the file that it is about, and what to do.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::redact::source_line::{MASK, masked};
use super::screen::printable;
use crate::model::{Error, position};

/// Renders an error and the others that it carries, sorted by file and line.
pub fn render(error: &Error, cwd: &Path, color: bool) -> String {
    let mut all = error.clone().into_each();
    all.sort_by(|a, b| position(a).cmp(&position(b)));
    Vec::from_iter(all.iter().map(|error| render_one(error, None, cwd, color))).join("\n")
}

/// Renders one diagnostic: as a warning if it has the `id` of one, and otherwise as an error.
pub fn render_one(error: &Error, id: Option<&str>, cwd: &Path, color: bool) -> String {
    let shown = |text: &str| printable(&relative(text, cwd));
    // An empty file has no line to show. Other sources without text are not files.
    let empty = error
        .place
        .as_ref()
        .filter(|it| it.source.text.is_empty() && it.source.name.starts_with('/'));
    let error = &empty.map_or_else(|| error.clone(), |it| error.clone().context(&it.source.name));
    let mut group = Group::with_title(match id {
        Some(id) => Level::WARNING.primary_title(format!("{} [ID: {id}]", shown(&error.msg))),
        None => Level::ERROR.primary_title(shown(&error.msg)),
    });
    if let Some(place) = error.place.as_ref().filter(|place| !place.source.text.is_empty()) {
        let line = place.line();
        let (mut text, (number, column)) = (masked(&line), place.line_column());
        // The column that is printed is the annotation's, so the mask has to reach it.
        if text.ends_with(MASK) {
            text += &"*".repeat(column.saturating_sub(text.chars().count()));
        }
        let start = text.char_indices().nth(column - 1).map_or(text.len(), |(at, _)| at);
        let end = text.floor_char_boundary(start + place.range().len());
        let lookalike_note = lookalike_note(&text);
        let snippet = Snippet::source(text).line_start(number).path(shown(&place.source.name));
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(start..end)));
        group = group.elements(lookalike_note.map(|note| Level::NOTE.message(note)));
    }
    let hint = error
        .hint
        .as_ref()
        .map(|hint| Group::with_title(Level::HELP.with_name("hint").primary_title(shown(hint))));
    let renderer = if color { Renderer::styled() } else { Renderer::plain() };
    std::iter::once(group).chain(hint).map(|group| renderer.render(&[group]) + "\n").collect()
}

/// Returns a note on the characters that make a line wrong although it looks right, as after it has
/// been through a web page or a word processor.
fn lookalike_note(line: &str) -> Option<&'static str> {
    if line.contains('\u{A0}') {
        Some("this line has a no-break space, which is not a space")
    } else {
        line.contains(['“', '‘']).then_some("this line has curly quotes, which quote nothing")
    }
}

/// Shortens the paths in a text that lie inside the working directory.
pub fn relative(text: &str, cwd: &Path) -> String {
    let prefix = format!("{}/", cwd.display());
    let words = text
        .split(' ')
        .map(|word| word.strip_prefix(&prefix).filter(|it| !it.is_empty()).unwrap_or(word));
    if cwd.is_absolute() { words.collect::<Vec<_>>().join(" ") } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Source, Span};

    /// Renders an error at the `!` in `text`.
    fn rendered(name: &str, text: &str) -> String {
        let place = Span::new(&Source::new(name, text), 0..text.len()).narrow("!");
        render(&Error::new(crate::model::kind::GENERIC, "wrong").at(&place), Path::new(""), false)
    }

    #[test]
    fn a_mask_moves_no_column() {
        let shown = rendered("a.yaml", "é: {password: hünter2 and more, port: !}");
        assert!(shown.contains("a.yaml:1:39") && !shown.contains("nter"), "{shown}");
    }

    #[test]
    fn code_is_shown_and_a_secrets_value_is_not() {
        for (above, is_shown) in [
            ("plan a(String $password) {", true),
            ("if $password {", true),
            ("$tokens.each |$it| {", true),
            ("$passwords = {", false),
            ("passwords => {", false),
            ("$passwords = $users.map |$it| {", false),
            ("$password = if $live {", false),
            ("function a::password() {", false),
        ] {
            assert_eq!(rendered("a.pp", &format!("{above}\n  !x")).contains("!x"), is_shown);
        }
    }

    #[test]
    fn characters_that_look_like_others_are_named() {
        assert!(rendered("a.yaml", "name:\u{A0}!").contains("no-break space"));
        assert!(rendered("a.json", "{“a”: !}").contains("curly quotes"));
        assert!(!rendered("a.yaml", "about: it’s !").contains("note"));
    }
}
