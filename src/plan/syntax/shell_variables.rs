//! Finds a plan's variable that is left for the target's shell to expand. The shell has no such
//! variable, so `rm -r /srv/${app}` would run as `rm -r /srv/`.

use crate::model::{Error, Span, kind};

/// Shell keywords and commands that can set variables without a visible assignment.
const ASSIGNING_COMMANDS: [&str; 8] =
    [".", "eval", "for", "foreach", "getopts", "param", "read", "source"];
/// PowerShell's automatic variables whose names a plan is likely to use too.
const AUTOMATIC_VARIABLES: [&str; 8] =
    ["args", "error", "home", "input", "matches", "pid", "profile", "pwd"];

/// Returns the name of the first `$name` or `${name}` in a command that only the plan could give a
/// value to. `is_only_in_plan` says whether a name is a variable of the plan that the step does not
/// also put in the environment.
pub fn unset_in_shell(command: &str, is_only_in_plan: impl Fn(&str) -> bool) -> Option<&str> {
    // Whether a here-document is expanded depends on how its end is quoted.
    if command.contains("<<") {
        return None;
    }
    expanded_names(command).find(|name| {
        is_only_in_plan(name) && !AUTOMATIC_VARIABLES.contains(name) && !may_assign(command, name)
    })
}

/// Returns the error for a name that `unset_in_shell` has found in the command at `span`.
/// `interpolation` is how the plan's syntax would write the variable's value into the command.
pub fn unset_error(name: &str, interpolation: &str, span: &Span) -> Error {
    let braced = format!("${{{name}}}");
    let written = if span.text().contains(&braced) { braced } else { format!("${name}") };
    let msg = format!("{written} is left to the target's shell, which lacks the plan's '{name}'");
    Error::new(kind::INVALID_PLAN, msg).at(&span.narrow(&written)).hint(format!(
        "write {interpolation}, or pass it in the environment; if the shell has its own, rename \
         the plan's"
    ))
}

/// Returns the names that a shell would expand: those that are neither escaped nor in single
/// quotes.
fn expanded_names(command: &str) -> impl Iterator<Item = &str> {
    let mut open_quote = None;
    let mut is_escaped = false;
    command.char_indices().filter_map(move |(offset, c)| {
        match (c, open_quote) {
            _ if is_escaped => is_escaped = false,
            (_, Some(quote)) if c == quote => open_quote = None,
            (_, Some('\'')) => {}
            ('\\' | '`', _) => is_escaped = true,
            ('\'' | '"', None) => open_quote = Some(c),
            ('$', _) => return name_after_dollar(&command[offset + 1..]),
            _ => {}
        }
        None
    })
}

/// Returns the name at the start of the text after a `$`, or `None` for a PowerShell scope such as
/// `env:PATH`. Braces are returned with all their content, so `${app:-shop}` matches no variable.
fn name_after_dollar(text: &str) -> Option<&str> {
    if let Some(braced) = text.strip_prefix('{') {
        return Some(braced.split_once('}')?.0);
    }
    let (name, rest) = text.split_at(text.find(|c| !is_name_char(c)).unwrap_or(text.len()));
    let is_scope = rest.strip_prefix(':').is_some_and(|it| it.starts_with(char::is_alphabetic));
    (!is_scope).then_some(name)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// Returns whether the command itself may give the variable a value.
fn may_assign(command: &str, name: &str) -> bool {
    let is_assigned_at = |offset: usize| {
        let before = &command[..offset];
        let after = &command[offset + name.len()..];
        !before.ends_with(|c| is_name_char(c) || c == '-')
            && after.trim_start().starts_with('=')
            // `[ $name = a ]` is a test, while PowerShell assigns at the start of a statement.
            && before.strip_suffix('$').is_none_or(is_at_statement_start)
    };
    let mut words = command.split(|c: char| c.is_whitespace() || ";&|()".contains(c));
    command.match_indices(name).any(|(offset, _)| is_assigned_at(offset))
        || words.any(|word| ASSIGNING_COMMANDS.contains(&word.to_ascii_lowercase().as_str()))
}

/// Returns whether a PowerShell statement can start after the given text.
fn is_at_statement_start(before: &str) -> bool {
    before.trim_end_matches(' ').chars().next_back().is_none_or(|c| ";{(]\n".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Source;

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
    fn ignores_variables_that_the_shell_may_have() {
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

    #[test]
    fn the_error_points_at_the_variable_as_it_is_written() {
        for (command, written) in [("rm -r /srv/${app}/old", "${app}"), ("ls $app/old", "$app")] {
            let span = Span::new(&Source::new("plan", command), 0..command.len());
            let error = unset_error("app", "{{ app }}", &span);
            assert!(error.msg.starts_with(&format!("{written} is left")), "{}", error.msg);
            assert_eq!(error.place.as_ref().map(Span::text), Some(written));
        }
    }
}
