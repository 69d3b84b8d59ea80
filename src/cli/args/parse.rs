//! Parses the command line.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, Command, CommandFactory, FromArgMatches};

use super::ambiguity;
use super::flags::{CONNECTION, RUN, SELECTION, switch};
use super::usage_error::{explain, stray_version};
use super::{Cli, PlanVerb};
use crate::cli::commands::history::HistoryVerb;
use crate::cli::run::resume::PlanResume;
use crate::cli::run::resume_flags;
use crate::cli::run::rollback::PlanRollback;
use crate::model::Error;
use crate::output::Settings;

/// The reason why a command line does not lead to running a verb.
pub enum ParseError {
    /// Help or the version was asked for.
    Help(clap::Error),
    /// The command line is wrong.
    Usage(Error),
}

/// A command line that has been parsed.
pub struct CommandLine {
    pub cli: Cli,
    /// The flags that a resume needs, as words.
    pub flags_for_resume: Vec<String>,
}

/// Parses what the operator has typed, and refuses it if it is ambiguous.
pub fn parse_strictly(arguments: &[OsString]) -> Result<CommandLine, ParseError> {
    // The definition takes milliseconds to make or to copy, so that is done only once.
    let command = command();
    let verdict = ambiguity::check(&command, &verbs_first(&command, arguments));
    let line = parse_by(command, arguments)?;
    verdict.map(|()| line).map_err(ParseError::Usage)
}

/// Parses a line in which a later flag may override an earlier one, as a resume's flags do those
/// that its journal has kept.
pub fn parse(arguments: &[OsString]) -> Result<CommandLine, ParseError> {
    parse_by(command(), arguments)
}

fn parse_by(mut command: Command, arguments: &[OsString]) -> Result<CommandLine, ParseError> {
    let arguments = verbs_first(&command, arguments);
    let line = std::iter::once(OsString::from("volley")).chain(arguments.iter().cloned());
    let parsed = command.try_get_matches_from_mut(line.clone()).and_then(|matches| {
        Ok(CommandLine {
            cli: fix_up(Cli::from_arg_matches(&matches)?)?,
            flags_for_resume: resume_flags::flags(&command, &matches),
        })
    });
    parsed.map_err(|error| match error.kind() {
        ErrorKind::DisplayVersion if let Some(error) = stray_version(&arguments) => {
            ParseError::Usage(error)
        }
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => ParseError::Help(error),
        // As in Bolt, a bare `volley` or `volley task` is a request for help, and not an error.
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => ParseError::Help(
            self::command()
                .try_get_matches_from(line.chain(["--help".into()]))
                .err()
                .unwrap_or(error),
        ),
        _ => ParseError::Usage(explain(&error, &self::command(), &arguments)),
    })
}

/// Applies the rules that cannot be expressed to clap, such as that the first word after `plan
/// resume` is a parameter if it has a `=`.
fn fix_up(mut cli: Cli) -> Result<Cli, clap::Error> {
    match &mut cli {
        Cli::History(HistoryVerb::Report(args)) => args.flags.common.project = args.project.take(),
        Cli::Plan(PlanVerb::Test(args)) => args.fill_shared_flags(),
        Cli::Plan(
            PlanVerb::Resume(PlanResume { id, parameters, .. })
            | PlanVerb::Rollback(PlanRollback { id, parameters, .. }),
        ) => {
            if let Some(assignment) = id.take_if(|word| word.contains('=')) {
                if parameters.params.is_some() {
                    return Err(clap::Error::raw(
                        ErrorKind::ArgumentConflict,
                        "--params cannot be used with NAME=VALUE",
                    ));
                }
                parameters.assignments.insert(0, assignment);
            }
        }
        _ => {}
    }
    Ok(cli)
}

/// Returns the settings for printing help or an error, guessed from a command line that may not
/// parse.
pub fn fallback_settings(arguments: &[OsString]) -> Settings {
    let words = arguments.iter().filter_map(|it| it.to_str()).take_while(|word| *word != "--");
    let words: Vec<&str> = words.flat_map(|word| word.splitn(2, '=')).collect();
    let named =
        words.windows(2).rev().find(|pair| pair[0].len() > 3 && "--format".starts_with(pair[0]));
    let format = named.and_then(|pair| pair[1].parse().ok()).unwrap_or_default();
    let color = words.iter().rev().find_map(|word| {
        let is = |flag: &str, unique: usize| word.len() >= unique && flag.starts_with(word);
        switch(is("--color", "--col".len()), is("--no-color", "--no-co".len()))
    });
    Settings { format, color, ..Settings::default() }
}

/// Returns the value of `--events` in a command line that cannot be parsed. A script that is waiting
/// for the events must be told of that error too.
pub fn fallback_events_path(arguments: &[OsString]) -> Option<PathBuf> {
    let words = Vec::from_iter(arguments.iter().take_while(|word| *word != "--"));
    words.iter().enumerate().rev().find_map(|(index, word)| {
        let value = match word.to_str()?.strip_prefix("--events")? {
            "" => words.get(index + 1)?.to_str()?,
            rest => rest.strip_prefix('=')?,
        };
        let is_flag = value.starts_with('-') && value != "-";
        (!is_flag && !value.trim().is_empty()).then(|| value.into())
    })
}

/// Returns the command lines at the end of a verb's help.
pub fn examples(command: &Command) -> Vec<String> {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    text.lines().map(str::trim).filter(|it| it.starts_with("volley ")).map(str::to_owned).collect()
}

/// Returns the subcommands that help shows, in the order in which it shows them.
pub fn verbs(command: &Command) -> impl Iterator<Item = &Command> {
    let mut verbs = Vec::from_iter(command.get_subcommands().filter(|it| !it.is_hide_set()));
    verbs.sort_by_key(|verb| verb.get_display_order());
    verbs.into_iter()
}

/// Ends the help of a noun, such as `task`, with the first example of each of its verbs.
fn with_examples(noun: Command) -> Command {
    let lines = Vec::from_iter(verbs(&noun).filter_map(|it| examples(it).into_iter().next()));
    match lines.as_slice() {
        [] => noun,
        [line] => noun.after_help(format!("Example:\n  {line}")),
        _ => noun.after_help(format!("Examples:\n  {}", lines.join("\n  "))),
    }
}

/// Returns the definition of the whole command line.
pub fn command() -> Command {
    const ALL: &[&str] = &[SELECTION, CONNECTION, RUN];
    // Every verb takes every flag. Help leaves out those that have no effect there.
    let hide = |unused: &'static [&str]| {
        move |verb: Command| {
            verb.mut_args(|flag| {
                let names = [flag.get_help_heading().unwrap_or_default(), flag.get_id().as_str()];
                if names.iter().any(|name| unused.contains(name)) { flag.hide(true) } else { flag }
            })
        }
    };
    let show = |id: &'static str, help: &'static str| {
        move |verb: Command| verb.mut_arg(id, |flag| flag.hide(false).help_heading(None).help(help))
    };
    let show_and_new =
        |noun: Command| noun.mut_subcommand("show", hide(ALL)).mut_subcommand("new", hide(ALL));
    Cli::command()
        .mut_subcommand("task", show_and_new)
        .mut_subcommand("plan", |noun| {
            show_and_new(noun)
                .mut_subcommand(
                    "resume",
                    hide(&["targets", "query", "rerun", "limit", "condition", "batch"]),
                )
                .mut_subcommand("rollback", |verb| {
                    let budget = "Halt when more than this number or percentage fail [default: \
                                  the rollout's]";
                    hide(&["targets", "query", "rerun", "condition", "tags", "skip_tags"])(verb)
                        .mut_arg("max_failures", |flag| flag.help(budget))
                })
        })
        .mut_subcommand("inventory", |noun| {
            let field =
                show("show", "List each value of this field, such as vars.role, with its targets");
            noun.mut_subcommands(hide(&[CONNECTION, RUN])).mut_subcommand("show", field)
        })
        .mut_subcommand("group", |noun| noun.mut_subcommands(hide(ALL)))
        .mut_subcommand("project", |noun| noun.mut_subcommands(hide(ALL)))
        .mut_subcommand("check", hide(ALL))
        .mut_subcommand("template", |noun| {
            noun.mut_subcommands(hide(&[CONNECTION, RUN, "condition"]))
        })
        .mut_subcommand("module", |noun| {
            let timeout = show("timeout", "For each download [default: 600]");
            let noun = noun.mut_subcommands(hide(ALL));
            noun.mut_subcommand("add", timeout).mut_subcommand("install", timeout)
        })
        .mut_subcommand("plugin", |noun| noun.mut_subcommands(hide(ALL)))
        .mut_subcommand("worker", |noun| noun.mut_subcommands(hide(ALL)))
        .mut_subcommand("secret", |noun| noun.mut_subcommands(hide(ALL)))
        .mut_subcommand("lookup", hide(&["events", "stream", "verbose", "no_verbose"]))
        .mut_subcommand("history", |noun| {
            let verbose = show("verbose", "Show every action's output");
            noun.mut_subcommands(hide(ALL)).mut_subcommand("show", verbose)
        })
        .mut_subcommands(with_examples)
}

/// Moves the words of the verb to the front. Bolt takes flags before and between them, and clap
/// only after.
pub fn verbs_first(command: &Command, arguments: &[OsString]) -> Vec<OsString> {
    let nouns = command.get_subcommands();
    let flags_with_values: Vec<&Arg> = (nouns
        .flat_map(|noun| noun.get_subcommands().chain([noun])))
    .flat_map(Command::get_arguments)
    .filter(|it| it.get_action().takes_values())
    .collect();
    let takes_next = |word: &str| match (word.strip_prefix("--"), word.chars().last()) {
        (Some(name), _) => flags_with_values
            .iter()
            .any(|flag| flag.get_long().is_some_and(|long| long.starts_with(name))),
        (None, last) => {
            word.chars().find(|&c| flags_with_values.iter().any(|flag| flag.get_short() == Some(c)))
                == last
                && word.len() <= 3
        }
    };
    let mut verbs = Vec::new();
    let mut flags = Vec::new();
    let mut rest = arguments.iter().cloned().peekable();
    let is_complete = |verbs: &[OsString]| match verbs {
        [] => false,
        [first] => command.find_subcommand(first).is_some_and(|it| !it.has_subcommands()),
        _ => true,
    };
    while !is_complete(&verbs)
        && let Some(word) = rest.next_if(|word| word != "--")
    {
        match word.to_str().filter(|text| text.starts_with('-')).map(takes_next) {
            None => verbs.push(word),
            Some(false) => flags.push(word),
            Some(true) => flags.extend(std::iter::once(word).chain(rest.next())),
        }
    }
    verbs.into_iter().chain(flags).chain(rest).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        super::command().debug_assert();
    }
}
