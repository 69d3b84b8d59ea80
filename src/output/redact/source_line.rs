//! Keeps credentials out of the lines that errors quote.

use std::collections::HashSet;

use crate::model::{Span, may_name_a_secret, names_a_secret};

/// What stands for the part of a line that is hidden.
pub const MASK: &str = "********";
/// How far back from a separator its key is looked for.
const KEY_LENGTH: usize = 40;

/// Returns the line, cut off where it may go on to hold a credential. The file may not even parse,
/// so this goes by the look of the text, and hides too much rather than too little.
pub fn masked(line: &Span) -> String {
    if line.source.is_secret {
        return MASK.into();
    }
    let text: String = line
        .text()
        .chars()
        .map(|c| if c.is_ascii_control() && c != '\t' { '?' } else { c })
        .collect();
    let indent = |line: &str| line.len() - line.trim_start().len();
    let referred = referred_to_by_passwords(&line.source.text);
    let is_secret =
        |line: &str| names_a_secret(line) || after_secret_key(line, &referred).is_some();
    let above =
        line.source.text[..line.range().start].lines().rev().filter(|it| !it.trim().is_empty());
    let parent = above.clone().find(|other| indent(other) < indent(&text));
    let parent = parent.filter(|it| !(line.source.name.ends_with(".pp") && opens_code(it)));
    // A line of a block may have the error just because it is not indented as one.
    let has_key = |line: &&str| line.contains(": ") || line.ends_with(':');
    let opens_a_block = |line: &&str| line.trim_end_matches(['-', '+', ' ']).ends_with(['|', '>']);
    let block = above.clone().find(has_key).filter(|it| !has_key(&&*text) && opens_a_block(it));
    let is_in_pem = above
        .clone()
        .find(|it| !may_be_pem_content(it))
        .is_some_and(|it| it.contains("-----BEGIN"));
    let continues_a_secret = is_in_pem && may_be_pem_content(&text)
        || parent.into_iter().chain(block).any(is_secret)
            && !text.contains("_plugin")
            && !text.contains("type:");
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
        after_secret_key(&text, &referred),
        in_uri,
        text.find("-----BEGIN"),
        sensitive_default,
        after_sensitive_literal(&text),
    ];
    match cuts.into_iter().flatten().min() {
        Some(cut) if !text[cut..].trim().is_empty() => {
            let gap = if text[cut..].starts_with(' ') { " " } else { "" };
            format!("{}{gap}{MASK}", &text[..cut])
        }
        _ => text,
    }
}

/// Returns the offset of a literal text that Puppet code makes sensitive, if the line has one.
fn after_sensitive_literal(line: &str) -> Option<usize> {
    let calls = ["Sensitive(", "Sensitive.new("];
    let ends = calls.iter().flat_map(|call| line.match_indices(call).map(|(at, it)| at + it.len()));
    ends.filter(|end| line[*end..].trim_start().starts_with(['\'', '"'])).min()
}

/// Returns whether the line opens the body of a plan, a condition or a loop. Such a body is not the
/// value of a password that its head names.
fn opens_code(line: &str) -> bool {
    let is_statement = |head: &str| {
        ["plan ", "if ", "unless ", ") "].iter().any(|start| head.starts_with(start))
            || head.trim_end().ends_with('|') && !head.contains('=')
    };
    line.trim().strip_suffix('{').is_some_and(is_statement)
}

/// Returns the offset just after the first key that may name a credential.
fn after_secret_key(line: &str, referred: &HashSet<&str>) -> Option<usize> {
    let mut separators = line.match_indices([':', '=', ' ']);
    let (at, _) = separators.find(|&(at, separator)| {
        let before = &line[line.floor_char_boundary(at.saturating_sub(KEY_LENGTH))..at];
        let key = words(before.trim_end_matches([' ', '"', '\''])).next_back().unwrap_or_default();
        names_a_secret(before)
            // Any of the headers for PuppetDB may be a credential.
            || separator == ":" && key == "headers"
            || separator != " " && (may_name_a_secret(key) || referred.contains(key))
    })?;
    Some(at + 1)
}

/// Returns the variables that an Ansible inventory's passwords are made from, since a password may
/// be `{{ any_name }}`.
fn referred_to_by_passwords(file: &str) -> HashSet<&str> {
    let expressions = file.match_indices("{{").filter_map(|(at, _)| {
        let before = file[file.floor_char_boundary(at.saturating_sub(KEY_LENGTH))..at]
            .rsplit('\n')
            .next()?;
        let (key, _) = before.rsplit_once("ansible_")?.1.split_once([':', '='])?;
        may_name_a_secret(key.trim()).then(|| file[at + 2..].split(['{', '}', '\n']).next())?
    });
    expressions.flat_map(words).filter(|word| !word.is_empty()).collect()
}

fn words(text: &str) -> impl DoubleEndedIterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '-')
}

/// Returns whether the line could stand between the `BEGIN` and `END` lines of a key.
fn may_be_pem_content(line: &str) -> bool {
    let line = line.trim();
    line.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c))
        || line.starts_with("Proc-Type:")
        || line.starts_with("DEK-Info:")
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
            ("headers:\n  Authorization: hunter2", "  ********"),
            ("a: {headers: {b: hunter2}}", "a: {headers: ********"),
            ("key-data: |\n  hunter2", "  ********"),
            ("vault_ssh_pass: @hunter2", "vault_ssh_pass: ********"),
            ("a pw=hunter2 ansible_port=x", "a pw=********"),
            ("ansible_password={{ x | d(it) }}\na it=hunter2 b", "a it=********"),
            ("  ansible_private_key: |\n    a\n  hunter2", "  ********"),
            ("a: |\n  -----BEGIN X-----\n  DEK-Info: b\n\n  c\nhunter2", "********"),
            ("a: |\n  -----BEGIN X-----\n  -----END X-----\nb", "b"),
            (
                "ansible_private_key_file: a bypass: pass it",
                "ansible_private_key_file: a bypass: pass it",
            ),
            ("f(Sensitive($a), Sensitive('hunter2'))", "f(Sensitive($a), Sensitive(********"),
            ("[a@b, u:hunter2@c]", "[a@b, u:********"),
            ("- git: https://hunter2@web/a", "- git: https://********"),
            ("- uri: ssh://me@web:x", "- uri: ssh://me@web:x"),
        ] {
            let end = Span::new(&Source::new("", text), text.len()..text.len());
            assert_eq!(masked(&end.line()), shown);
        }
    }
}
