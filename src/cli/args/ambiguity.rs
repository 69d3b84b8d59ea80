//! Refuses a command line that clap would take, but that may not say what was meant: a flag with an
//! empty value, as from an unset variable, and flags that contradict each other.

use std::ffi::{OsStr, OsString};

use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};

use super::flags::SELECTION;
use crate::model::{Error, Result, kind};

/// The flags that say what is done, where, with which privilege, or how safely. Of any other flag
/// the last one wins, as in Bolt, so that an alias or a wrapper can be overruled.
const SINGLE_VALUED_FLAGS: [&str; 12] = [
    "inventoryfile",
    "params",
    "query",
    "puppetdb",
    "rerun",
    "where",
    "run-as",
    "batch",
    "max-failures",
    "host-key-check",
    "ssl",
    "ssl-verify",
];
/// The hint for a value that is empty.
pub const UNSET_HINT: &str = "if it comes from a shell variable, check that the variable is set";
/// The flags for which an empty value means something.
const MAY_BE_EMPTY: [&str; 3] = ["password", "sudo-password", "filter"];

/// Fails if the line is ambiguous. Its verb must come first. A line that `command` does not accept
/// passes.
pub fn check(command: &Command, arguments: &[OsString]) -> Result<()> {
    let mut verb = command;
    let mut rest = arguments;
    while let [word, after @ ..] = rest
        && let Some(inner) = verb.find_subcommand(word)
    {
        verb = inner;
        rest = after;
    }
    // A verb by itself lacks what it would inherit from the whole command.
    let alone = verb.clone().no_binary_name(true).infer_long_args(true).args_override_self(true);
    let Ok(matches) = keep_every_occurrence(alone).try_get_matches_from(rest) else {
        return Ok(());
    };
    let mut given = verb.get_arguments().filter(|flag| is_given(flag, &matches));
    given.try_for_each(|flag| check_flag(flag, verb, &matches))
}

/// Changes the definition so that a repeated flag keeps all its values, and no flag overrides
/// another.
fn keep_every_occurrence(command: Command) -> Command {
    let keep = |flag: Arg| match flag.get_action() {
        ArgAction::Set if !flag.is_positional() => flag.action(ArgAction::Append),
        _ => flag.overrides_with(Resettable::Reset),
    };
    command.mut_args(keep)
}

fn is_given(flag: &Arg, matches: &ArgMatches) -> bool {
    matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
}

/// Checks one flag that was given. No value is quoted back, since it may be a password.
fn check_flag(flag: &Arg, verb: &Command, matches: &ArgMatches) -> Result<()> {
    let values = Vec::from_iter(matches.get_raw(flag.get_id().as_str()).into_iter().flatten());
    let has_blank = values.iter().any(|value| is_blank(value));
    let refuse = |msg: String, hint: &str| Err(Error::new(kind::CLI, msg).hint(hint));
    let Some(long) = flag.get_long() else {
        return match flag.get_id().as_str() {
            "id" if has_blank => refuse("the run's id is empty".into(), UNSET_HINT),
            _ => Ok(()),
        };
    };
    if has_blank && !MAY_BE_EMPTY.contains(&long) {
        return refuse(format!("--{long} is given an empty value"), UNSET_HINT);
    }
    if verb.get_name() == "prune" && flag.get_help_heading() == Some(SELECTION) {
        let msg = format!("--{long} does not choose which journals are removed");
        return refuse(msg, "leave it out; `volley history prune --help` lists what does");
    }
    if !SINGLE_VALUED_FLAGS.contains(&long) {
        return Ok(());
    }
    let takes_one_value = matches!(flag.get_action(), ArgAction::Set);
    if takes_one_value && values.iter().any(|value| *value != values[0]) {
        let hint = match long {
            "inventoryfile" => "give one file, or one folder of Ansible's inventory files",
            "where" => "give one expression, and join its parts with `and` or `or`",
            _ => "keep the one that you mean",
        };
        return refuse(format!("--{long} is given twice, with different values"), hint);
    }
    let opposite = format!("no-{long}");
    if verb.get_arguments().any(|it| it.get_long() == Some(&opposite) && is_given(it, matches)) {
        let msg = format!("--{long} and --{opposite} contradict each other");
        return refuse(msg, "keep the one that you mean");
    }
    Ok(())
}

fn is_blank(value: &OsStr) -> bool {
    value.to_string_lossy().trim().is_empty()
}
