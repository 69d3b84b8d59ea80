//! Masks credentials in a unified diff.
//!
//! The old lines come from the target, and hold the credentials that are being replaced, which
//! Volley has never been told. So those are found by their place and by the look of their lines.

use crate::model::REDACTED;
use crate::model::secret::{Scope, Secrets, looks_like_credential, redact_url_passwords};

/// One line of a diff.
struct Line<'a> {
    /// `-`, `+` or a space; empty for the diff's own headings and notes.
    sign: &'a str,
    text: String,
    /// Whether a secret that Volley knows has been masked in it.
    held_secret: bool,
}

/// Masks the secrets that Volley knows, the old values that they replace, private keys, and
/// whatever is named like a credential.
pub fn mask_diff(diff: &str, secrets: &Secrets) -> String {
    let mut lines = Vec::new();
    let mut is_in_key = false;
    // The diffs of several files have an empty line between them.
    let mut start_of_file = 0;
    for (index, line) in diff.split('\n').enumerate() {
        if line.is_empty() {
            start_of_file = index + 1;
        }
        let is_heading =
            index < start_of_file + 2 && (line.starts_with("--- ") || line.starts_with("+++ "));
        let has_sign = line.starts_with(['-', '+', ' ']) && !is_heading;
        let (sign, text) = line.split_at(usize::from(has_sign));
        let masked = secrets.mask(text, Scope::Text).into_owned();
        let mut line = Line { sign, held_secret: masked != text, text: masked };
        if text.contains("PRIVATE KEY-----") {
            is_in_key = !text.contains("-----END");
        } else if has_sign && is_in_key {
            line.text = REDACTED.into();
        }
        lines.push(line);
    }
    // Each run of changed lines is the old ones and then the new, perhaps with a note between.
    let is_changed =
        |line: &Line| ["-", "+"].contains(&line.sign) || line.text.starts_with("\\ No");
    for run in lines.chunk_by_mut(|a, b| is_changed(a) && is_changed(b)) {
        mask_replaced_secrets(run);
    }
    let shown = lines.iter().map(|line| match line.sign {
        "" => line.text.clone(),
        sign => format!("{sign}{}", mask_named_credential(&line.text)),
    });
    Vec::from_iter(shown).join("\n")
}

/// Masks the old values in one run of changed lines. Where a new line has a secret, the old line
/// that starts alike has its predecessor. If there is no such line, any old line may, unless a new
/// one has the same first word.
fn mask_replaced_secrets(run: &mut [Line]) {
    let added = || run.iter().filter(|line| line.sign == "+");
    let starts =
        added().filter(|line| line.held_secret).filter_map(|it| it.text.split(REDACTED).next());
    let starts = Vec::from_iter(starts.map(str::to_owned));
    let plain = added().filter(|line| !line.held_secret);
    let first_words = Vec::from_iter(plain.map(|line| first_word(&line.text).to_owned()));
    let begins =
        |line: &Line, start: &str| !start.trim().is_empty() && line.text.starts_with(start);
    let has_no_predecessor =
        starts.iter().any(|start| !run.iter().any(|line| line.sign == "-" && begins(line, start)));
    for line in run.iter_mut().filter(|line| line.sign == "-" && !line.text.trim().is_empty()) {
        if let Some(start) = starts.iter().filter(|it| begins(line, it)).min_by_key(|it| it.len()) {
            line.text = format!("{start}{REDACTED}");
        } else if has_no_predecessor
            && !first_words.iter().any(|word| word == first_word(&line.text))
        {
            line.text = REDACTED.into();
        }
    }
}

fn is_name_part(character: char) -> bool {
    character.is_alphanumeric() || "_-.".contains(character)
}

fn first_word(text: &str) -> &str {
    text.split(|it| !is_name_part(it)).find(|word| !word.is_empty()).unwrap_or_default()
}

/// Cuts the line off after the name of a credential, as in `password = x`, `"token": "x"`,
/// `<secret>x` or `password x`.
fn mask_named_credential(line: &str) -> String {
    let is_two_words = line.split_whitespace().count() == 2;
    let is_separator = |it: char| "=:>,".contains(it) || is_two_words && it.is_whitespace();
    for (at, separator) in line.match_indices(is_separator) {
        let before = line[..at].trim_end_matches([' ', '\t', '"', '\'', ']']);
        let name = before.rsplit(|it| !is_name_part(it)).next().unwrap_or_default();
        // Only a quoted name is one before a comma, as in PHP's `define('DB_PASSWORD', 'x')`.
        if name.is_empty() || separator == "," && before.len() == at {
            continue;
        }
        let rest =
            line[at..].trim_start_matches(|it: char| "=:>,".contains(it) || it.is_whitespace());
        let value = rest.trim_matches(|it: char| "\"',;{[|".contains(it) || it.is_whitespace());
        if looks_like_credential(name, value) && !value.starts_with(REDACTED) {
            return format!("{}{REDACTED}", redact_url_passwords(&line[..line.len() - rest.len()]));
        }
    }
    redact_url_passwords(line)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::secret::{SecretKind, SharedSecrets};

    #[test]
    fn old_and_new_credentials_are_masked_and_other_lines_are_not() {
        let secrets = SharedSecrets::default();
        secrets.learn(SecretKind::Guessed, ["new-1".to_owned()]);
        for (diff, shown) in [
            (
                "-port=1\n-login=app/old\n+port=2\n+login=app/new-1\n",
                "-port=1\n-login=app/X\n+port=2\n+login=app/X\n",
            ),
            (
                "-port=1\n-old\n\\ No newline\n+port=2\n+new-1\n",
                "-port=1\n-X\n\\ No newline\n+port=2\n+X\n",
            ),
            ("-a\n b\n+c new-1\n", "-a\n b\n+c X\n"),
            (" db_pw = old\n-  \"token\": \"old\",\n", " db_pw = X\n-  \"token\": X\n"),
            ("-<secret>old</secret>\n-password old\n", "-<secret>X\n-password X\n"),
            (
                "-define('DB_PASSWORD', 'old');\n-url pg://a:old@b\n",
                "-define('DB_PASSWORD', X\n-url pg://a:X@b\n",
            ),
            (
                "------BEGIN PRIVATE KEY-----\n-old\n------END PRIVATE KEY-----\n-a\n",
                "------BEGIN PRIVATE KEY-----\n-X\n------END PRIVATE KEY-----\n-a\n",
            ),
        ] {
            assert_eq!(mask_diff(diff, &secrets.current()).replace(REDACTED, "X"), shown);
        }
        let plain = "--- /a/secret: b\n+++ /a\n-PasswordAuthentication yes\n+proxy_pass http://a;\n \
                     password_file = /a\n # The password, if any, is long.\n secrets:\n";
        assert_eq!(mask_diff(plain, &secrets.current()), plain);
    }
}
