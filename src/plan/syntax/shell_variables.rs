//! Finds a plan's variable that is left for the target's shell to expand. The shell has no such
//! variable, so `rm -r /srv/${app}` would run as `rm -r /srv/`.

use crate::model::{Error, Span, kind};

/// After one of these words, a shell may have variables that the command does not assign in sight.
const SETTING_WORDS: [&str; 8] =
    [".", "eval", "for", "foreach", "getopts", "param", "read", "source"];
/// PowerShell's own variables that a plan is likely to have too.
const AUTOMATIC: [&str; 8] = ["args", "error", "home", "input", "matches", "pid", "profile", "pwd"];

/// The first `$name` or `${name}` in a command that only the plan could give a value to.
/// `is_the_plans` is false for a name that the step puts in the environment.
pub fn unset_in_shell(command: &str, is_the_plans: impl Fn(&str) -> bool) -> Option<&str> {
    // Whether a here-document is expanded depends on how its end is quoted.
    if command.contains("<<") {
        return None;
    }
    expanded_names(command)
        .find(|name| is_the_plans(name) && !AUTOMATIC.contains(name) && !may_set(command, name))
}

/// The error for such a name. `interpolation` is how the plan's syntax would write its value.
pub fn unset_error(name: &str, interpolation: &str, place: &Span) -> Error {
    let braced = format!("${{{name}}}");
    let written = if place.text().contains(&braced) { braced } else { format!("${name}") };
    let msg = format!("{written} is left to the target's shell, which lacks the plan's '{name}'");
    Error::new(kind::INVALID_PLAN, msg).at(&place.narrow(&written)).hint(format!(
        "write {interpolation}, or pass it in the environment; if the shell has its own, rename \
         the plan's"
    ))
}

/// Of the variables that a shell would expand, without a default or a scope.
fn expanded_names(command: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    let mut is_escaped = false;
    command.char_indices().filter_map(move |(at, c)| {
        match (c, quote) {
            _ if std::mem::take(&mut is_escaped) => {}
            (_, Some(open)) if c == open => quote = None,
            (_, Some('\'')) => {}
            ('\\' | '`', _) => is_escaped = true,
            ('\'' | '"', None) => quote = Some(c),
            ('$', _) => return name_at(&command[at + 1..]),
            _ => {}
        }
        None
    })
}

fn name_at(text: &str) -> Option<&str> {
    if let Some(inside) = text.strip_prefix('{') {
        return Some(inside.split_once('}')?.0);
    }
    let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
    let is_scope = rest.strip_prefix(':').is_some_and(|it| it.starts_with(char::is_alphabetic));
    (!is_scope).then_some(name)
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Whether the command itself may give the variable a value.
fn may_set(command: &str, name: &str) -> bool {
    let is_assigned = |(at, _): (usize, &str)| {
        !command[..at].ends_with(|c| is_in_name(c) || c == '-')
            && command[at + name.len()..].trim_start().starts_with('=')
            // `[ $name = a ]` is a test, while PowerShell assigns at the start of a statement.
            && command[..at].strip_suffix('$').is_none_or(|before| {
                before.trim_end_matches(' ').chars().next_back().is_none_or(|c| ";{(]\n".contains(c))
            })
    };
    let mut words = command.split(|c: char| c.is_whitespace() || ";&|()".contains(c));
    command.match_indices(name).any(is_assigned)
        || words.any(|word| SETTING_WORDS.contains(&word.to_ascii_lowercase().as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_found(command: &str) -> bool {
        unset_in_shell(command, |name| ["app", "env", "args"].contains(&name)).is_some()
    }

    #[test]
    fn finds_a_variable_that_only_the_plan_has() {
        for command in [
            "rm -r /srv/${app}",
            "rm -r /srv/app/$app/é",
            "echo \"it's $app\"",
            "deploy --app=$app",
            "[ $app = a ]",
            "curl $app:8080",
        ] {
            assert!(is_found(command), "{command}");
        }
    }

    #[test]
    fn leaves_the_shells_own() {
        for command in [
            "echo $apps $APP ${app:-shop} $ ${",
            "awk '{print $app}' \\$app",
            "app=$(hostname); echo $app",
            "for app in a b; do echo $app; done",
            "ls | while read -r app; do echo $app; done",
            ". /etc/shop; echo $app",
            "$app = 1; $app",
            "echo $env:PATH $args",
            "cat <<'END'\n$app\nEND",
        ] {
            assert!(!is_found(command), "{command}");
        }
    }
}
