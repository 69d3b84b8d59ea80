//! Guesses the likely cause of a YAML syntax error, since the parser's own messages seldom say it.

use crate::model::Span;

/// Returns the hint for a syntax error at `place`.
pub fn syntax_hint(place: &Span) -> &'static str {
    let before = &place.source.text[..place.range().start];
    let line = place.line();
    let line = line.text();
    let has_no_break_space = |line: &str| {
        line.contains(":\u{A0}") || line.trim_start_matches([' ', '-']).starts_with('\u{A0}')
    };
    let open_brackets =
        before.chars().rev().take_while(|c| "[{ ".contains(*c)).filter(|c| *c != ' ').count();
    if before.lines().rev().take(3).chain([line]).any(has_no_break_space) {
        "there is a no-break space here or just above, as in text copied from a web page; type a \
         plain one"
    } else if line.split('"').skip(1).step_by(2).any(has_wrong_escape) {
        "in double quotes a backslash starts an escape; put a path or a pattern in single quotes"
    } else if line.starts_with("```") {
        "take out the lines of ``` around the text"
    } else if open_brackets > 100 {
        "it is nested too deeply"
    } else if line.trim_start_matches(' ').starts_with('\t') {
        "indent with spaces, not tabs"
    } else if [": {{", "- {{", "[{{", ", {{"].iter().any(|start| line.contains(start)) {
        "a value that starts with {{ needs quotes: \"{{ name }}\""
    } else {
        "check the indentation and brackets here and just above; quote text that holds `: ` or ` #`"
    }
}

/// Returns whether double-quoted text has a backslash that starts no valid escape, as most Windows
/// paths and regular expressions do.
fn has_wrong_escape(quoted: &str) -> bool {
    let is_wrong = |after: &str| match after.split_at_checked(1) {
        Some(("x" | "u" | "U", code)) => !code.bytes().take(2).all(|it| it.is_ascii_hexdigit()),
        _ => after.starts_with(|c| !"0abtnvfre/NLP_ \t".contains(c)),
    };
    quoted.replace("\\\\", "").split('\\').skip(1).any(is_wrong)
}
