//! An error for people: its cause, the line at fault, and what to do.

use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::screen::printable;
use crate::model::{Error, Span, names_a_secret, position};

const MASK: &str = "********";
/// How far back from a separator its key is looked for.
const KEY_LENGTH: usize = 40;

/// With its others, by file and line.
pub fn render(error: &Error, cwd: &Path, color: bool) -> String {
    let mut all = error.clone().into_each();
    all.sort_by(|a, b| position(a).cmp(&position(b)));
    Vec::from_iter(all.iter().map(|error| render_one(error, None, cwd, color))).join("\n")
}

/// As a warning, if it has the id of one.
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
        let text = masked(&line);
        let offset = |at: usize| text.floor_char_boundary(at.saturating_sub(line.range().start));
        let range = offset(place.range().start)..offset(place.range().end);
        let snippet =
            Snippet::source(text).line_start(place.line_column().0).path(shown(&place.source.name));
        group = group.element(snippet.annotation(AnnotationKind::Primary.span(range)));
    }
    let hint = error
        .hint
        .as_ref()
        .map(|hint| Group::with_title(Level::HELP.with_name("hint").primary_title(shown(hint))));
    let renderer = if color { Renderer::styled() } else { Renderer::plain() };
    std::iter::once(group).chain(hint).map(|group| renderer.render(&[group]) + "\n").collect()
}

/// Shortens the paths in a text that lie inside the working directory.
pub fn relative(text: &str, cwd: &Path) -> String {
    let prefix = format!("{}/", cwd.display());
    let words = text
        .split(' ')
        .map(|word| word.strip_prefix(&prefix).filter(|it| !it.is_empty()).unwrap_or(word));
    if cwd.is_absolute() { words.collect::<Vec<_>>().join(" ") } else { text.to_owned() }
}

/// The line, cut off where it may go on to hold a credential. The file may not even parse, so
/// this goes by the look of the text, and hides too much rather than too little.
fn masked(line: &Span) -> String {
    let text: String = line
        .text()
        .chars()
        .map(|c| if c.is_ascii_control() && c != '\t' { '?' } else { c })
        .collect();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut above = line.source.text[..line.range().start].lines().rev();
    let parent = above.find(|other| !other.trim().is_empty() && indent(other) < indent(&text));
    let continues_a_secret =
        parent.is_some_and(names_a_secret) && !text.contains("_plugin") && !text.contains("type:");
    let after_key = text.char_indices().find(|&(at, c)| {
        matches!(c, ':' | '=' | ' ')
            && names_a_secret(&text[text.floor_char_boundary(at.saturating_sub(KEY_LENGTH))..at])
    });
    let in_uri = text.match_indices('@').find_map(|(at, _)| {
        let word = text[..at].rfind([' ', '"', '\'']).map_or(0, |before| before + 1);
        let login = text[word..at].find("://").map_or(word, |scheme| word + scheme + 3);
        // Over HTTP, a user name alone is often a token.
        let is_token = text[word..login].contains("http").then_some(login);
        is_token.or(text[login..at].find(':').map(|colon| login + colon + 1))
    });
    let sensitive_default =
        text.find("default").filter(|_| text.contains("ensitive")).map(|at| at + "default".len());
    let cuts = [
        continues_a_secret.then(|| indent(&text)),
        after_key.map(|(at, _)| at + 1),
        in_uri,
        text.find("-----BEGIN"),
        sensitive_default,
    ];
    match cuts.into_iter().flatten().min() {
        Some(cut) if !text[cut..].trim().is_empty() => {
            let gap = if text[cut..].starts_with(' ') { " " } else { "" };
            format!("{}{gap}{MASK}", &text[..cut])
        }
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Source;

    #[test]
    fn credentials_are_cut_from_the_quoted_line() {
        for (text, shown) in [
            ("  sudo-password: hunter2: x", "  sudo-password: ********"),
            ("  password hunter2", "  password ********"),
            ("é: {user: a, password: hunter2, port: x}", "é: {user: a, password: ********"),
            ("- uri: ssh://me:hunter2@web:x", "- uri: ssh://me:********"),
            ("key-data: |\n  hunter2", "  ********"),
            ("[a@b, u:hunter2@c]", "[a@b, u:********"),
            ("- git: https://hunter2@web/a", "- git: https://********"),
            ("- uri: ssh://me@web:x", "- uri: ssh://me@web:x"),
        ] {
            let end = Span::new(&Source::new("", text), text.len()..text.len());
            assert_eq!(masked(&end.line()), shown);
        }
    }
}
