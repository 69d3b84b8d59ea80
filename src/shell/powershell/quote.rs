//! Quotes text so that it is not interpreted: in PowerShell's source, on a program's command line,
//! and through cmd.exe.

use crate::model::{Error, Result, kind};

/// PowerShell takes typographic quotes for plain ones.
const QUOTES: [char; 5] = ['\'', '\u{2018}', '\u{2019}', '\u{201A}', '\u{201B}'];

/// Returns `text` as one PowerShell string literal.
pub fn quote(text: &str) -> String {
    let doubled =
        text.chars().flat_map(|c| std::iter::repeat_n(c, 1 + usize::from(QUOTES.contains(&c))));
    format!("'{}'", String::from_iter(doubled))
}

/// Returns `text` as one argument, by the rules of Microsoft's C runtime.
pub(super) fn argument(text: &str) -> String {
    if is_plain(text) {
        return text.into();
    }
    let mut quoted = String::from('"');
    let mut backslashes = 0;
    for c in text.chars() {
        if c == '"' {
            quoted.extend(std::iter::repeat_n('\\', backslashes + 1));
        }
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
        quoted.push(c);
    }
    quoted.extend(std::iter::repeat_n('\\', backslashes).chain(['"']));
    quoted
}

/// Returns `text` as one argument for a program that cmd.exe starts.
pub(super) fn argument_through_cmd(text: &str) -> Result<String> {
    check_for_cmd(text)?;
    Ok(argument(text))
}

/// Returns `text` as one argument for a batch file, to which a backslash means nothing.
pub(super) fn batch_argument(text: &str) -> Result<String> {
    check_for_cmd(text)?;
    Ok(if is_plain(text) { text.into() } else { format!("\"{text}\"") })
}

fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-/.".contains(c))
}

/// Refuses the characters that cmd.exe acts on even between quotes, for which no escape always works.
fn check_for_cmd(text: &str) -> Result<()> {
    if text.contains(['"', '%', '\r', '\n']) {
        return Err(Error::new(
            kind::INVALID_INPUT,
            format!("cmd.exe would interpret the argument {text:?}"),
        )
        .hint("pass the value in an environment variable, or use a .ps1 script"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_for_cmd_are_quoted_or_refused() {
        assert_eq!(argument_through_cmd(r"a & b\").unwrap(), r#""a & b\\""#);
        assert_eq!(batch_argument(r"a & b\").unwrap(), r#""a & b\""#);
        for text in ["%PATH%", "a\"&b", "a\nb"] {
            assert!(batch_argument(text).is_err() && argument_through_cmd(text).is_err());
        }
    }
}
