//! Turns clap's errors into Volley's own, each with a hint.

use std::ffi::OsString;

use clap::Command;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::model::{Error, kind};

/// Bolt's other verbs, which are refused by name.
const ABSENT_VERBS: [&str; 5] = ["guide", "policy", "convert", "migrate", "generate-types"];

/// Returns the error to show for a command line that clap has refused.
pub fn explain(error: &clap::Error, command: &Command, arguments: &[OsString]) -> Error {
    let mut verb = vec!["volley"];
    let mut level = command;
    while let Some(deeper) =
        arguments.get(verb.len() - 1).and_then(|word| level.find_subcommand(word))
    {
        verb.push(deeper.get_name());
        level = deeper;
    }
    let verb = verb.join(" ");
    let context = |kind| error.get(kind).map(ToString::to_string);
    if let Some(word) =
        context(ContextKind::InvalidSubcommand).filter(|word| ABSENT_VERBS.contains(&word.as_str()))
    {
        let whole = format!("{verb} {word}").replacen("volley ", "", 1);
        let hint = format!("`{verb} --help` lists what it has");
        let msg = format!("Volley does not have Bolt's `{whole}`");
        return Error::new(kind::UNSUPPORTED, msg).hint(hint);
    }
    let rendered = error.render().to_string();
    let cause = rendered.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
    let unknown_flag = context(ContextKind::InvalidArg)
        .filter(|flag| error.kind() == ErrorKind::UnknownArgument || flag == "--version");
    let suggestion =
        [ContextKind::SuggestedArg, ContextKind::SuggestedSubcommand, ContextKind::SuggestedValue];
    // Of several, clap puts the nearest last.
    let suggestion = suggestion.into_iter().find_map(|kind| match error.get(kind)? {
        ContextValue::Strings(names) => names.last().cloned(),
        name => Some(name.to_string()),
    });
    let has_flag = |long| level.get_arguments().any(|flag| flag.get_long() == Some(long));
    let is_run_verb = level.get_name() == "run" && verb != "volley script run";
    // What other tools call them comes first, since the nearest spelling means something else.
    let hint = match (unknown_flag.as_deref(), suggestion) {
        (Some("--dry-run" | "--check"), _) if has_flag("noop") => "a dry run is --noop".into(),
        (Some(flag), _)
            if flag == "--noop" || is_run_verb && ["--dry-run", "--check"].contains(&flag) =>
        {
            "only `task run`, `plan run` and `apply` have a dry run".into()
        }
        (Some("--sudo" | "--become"), _) if is_run_verb => "to use sudo, give --run-as root".into(),
        (Some("--ask-vault-pass" | "--ask-vault-password" | "--vault-id"), _) => {
            "give --vault-password-file for each password, or --vault-password-prompt".into()
        }
        (Some("--hosts" | "--nodes"), _) if is_run_verb => {
            "machines are chosen with --targets".into()
        }
        (Some("--batch" | "--max-failures"), _) if verb == "volley plan run" => {
            "a plan sets its own batches, in a `rollout` step; --limit tries it on a few targets"
                .into()
        }
        (Some("--batch" | "--max-failures"), _) if verb == "volley apply" => {
            "for batches, put a `resources` step in a plan's `rollout`".into()
        }
        (Some(_), suggestion) if verb == "volley script run" => {
            let ours = suggestion
                .map(|suggestion| format!(", or did you mean '{suggestion}'?"))
                .unwrap_or_default();
            format!("the script's own flags go after `--`{ours}")
        }
        (Some(flag), suggestion) if has_flag("params") && flag.starts_with("--") => {
            let ours =
                suggestion.map(|suggestion| format!("did you mean '{suggestion}'? If not, "));
            format!("{}{}", ours.unwrap_or_default(), as_parameter(flag))
        }
        (_, Some(suggestion)) => format!("did you mean '{suggestion}'?"),
        (Some(_), _) if verb == "volley command run" => {
            "the whole command goes in one pair of quotes, and targets are joined by commas".into()
        }
        _ => match context(ContextKind::InvalidSubcommand) {
            Some(word) => other_verbs(&word, level, &verb),
            None => format!("see `{verb} --help`"),
        },
    };
    Error::new(kind::CLI, cause.split_whitespace().collect::<Vec<_>>().join(" ")).hint(hint)
}

/// Returns an error if `--version` was given to a verb that acts. To print the version instead
/// would let a deployment succeed with nothing done.
pub fn stray_version(arguments: &[OsString]) -> Option<Error> {
    let [noun, verb, _, _, ..] = arguments else { return None };
    let hint = match (noun.to_str()?, verb.to_str()?) {
        ("task" | "plan", "run" | "resume" | "rollback") => as_parameter("--version"),
        ("script", "run") => "the script's own flags go after `--`".into(),
        ("command", "run") => "the whole command goes in one pair of quotes".into(),
        _ => return None,
    };
    Some(Error::new(kind::CLI, "nothing was run, as --version asks for Volley's own").hint(hint))
}

fn as_parameter(flag: &str) -> String {
    format!("a parameter is written {}=VALUE", flag.trim_start_matches('-').replace('-', "_"))
}

/// Returns the hint for a word that is no verb of `level`: the verbs of that name elsewhere, or
/// else those that `level` has.
fn other_verbs(word: &str, level: &Command, path: &str) -> String {
    let under = |noun: &&Command| noun.find_subcommand(word).is_some();
    let nouns = level.get_subcommands().filter(under);
    let mut lines =
        Vec::from_iter(nouns.map(|noun| format!("`{path} {} {word}`", noun.get_name())));
    if lines.is_empty() && path != "volley" {
        let mut verbs = Vec::from_iter(level.get_subcommands());
        verbs.sort_by_key(|verb| verb.get_display_order());
        lines.extend(verbs.iter().map(|verb| format!("`{path} {}`", verb.get_name())));
    }
    match lines.split_last() {
        None => format!("see `{path} --help`"),
        Some((only, [])) => format!("did you mean {only}?"),
        Some((last, others)) => format!("did you mean {} or {last}?", others.join(", ")),
    }
}
