//! Finds what may come next on a command line.
//!
//! It goes by the definition of the command line. The name of an argument's value, such as `TARGETS`
//! or `PLAN`, says what it takes, so a new verb has its completions with no change here.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;

use clap::{Arg, ArgAction, Command, ValueHint};

use super::line::Line;
use super::names::{ProjectNames, Runnable};
use crate::cli::args::parse::{self, verbs};
use crate::cli::commands::manual;
use crate::model::Workstation;

/// The values to offer for the flags whose parsers do not list theirs.
const OFFERED_VALUES: [(&str, &[&str]); 3] = [
    ("format", &["human", "json"]),
    ("log-level", &["trace", "debug", "info", "warn", "error"]),
    ("transport", &["ssh", "winrm", "local", "docker", "podman", "lxd"]),
];
/// The names of the values that may be a path on this machine.
const PATHS: [&str; 8] =
    ["FILE", "PATH", "SCRIPT", "SOURCE", "DESTINATION", "MANIFEST", "PROGRAM", "ARGUMENTS"];

/// What a shell is to offer.
pub enum Offers {
    Words(Vec<Offer>),
    /// The shell completes these by itself.
    Files,
    Folders,
}

/// One way to complete a word.
pub struct Offer {
    /// The whole word, which starts with what has been typed of it.
    pub word: String,
    /// The part of it that is being chosen, such as the last name in a list.
    pub name: String,
    pub description: String,
}

impl Offer {
    pub fn new(name: impl Into<String>, description: impl ToString) -> Self {
        let name = name.into();
        Self { word: name.clone(), name, description: description.to_string() }
    }
}

/// Returns the offers that start with `typed`, with `start` in front of each.
fn matching(offers: impl IntoIterator<Item = Offer>, start: &str, typed: &str) -> Vec<Offer> {
    let offers = offers.into_iter().filter(|offer| offer.word.starts_with(typed));
    offers.map(|offer| Offer { word: format!("{start}{}", offer.word), ..offer }).collect()
}

/// What the complete words of a line say.
struct Reading {
    /// The noun and the verb, as far as they have been given.
    verbs: Vec<String>,
    /// The definition of the last of those.
    command: Command,
    /// The flags that can be given. Before its verb, a line may have those of any.
    flags: Vec<Arg>,
    /// The last value of each flag, by its id.
    values: HashMap<String, String>,
    positionals: Vec<String>,
    /// The flag whose value is to come next.
    open_flag: Option<Arg>,
    /// Whether `--` has ended the flags.
    is_past_flags: bool,
}

impl Reading {
    fn new<'a>(root: &Command, words: impl Iterator<Item = &'a String>) -> Option<Self> {
        let words = parse::verbs_first(root, &Vec::from_iter(words.map(OsString::from)));
        let mut words = words.into_iter().filter_map(|word| word.into_string().ok()).peekable();
        let mut command = root;
        let mut verbs = Vec::new();
        while command.has_subcommands()
            && let Some(word) = words.next_if(|word| !word.starts_with('-'))
        {
            command = command.find_subcommand(&word)?;
            verbs.push(word);
        }
        let built = |command: &Command| {
            let mut command = command.clone();
            command.build();
            command
        };
        let with_flags = if command.has_subcommands() {
            built(root.find_subcommand("plan")?.find_subcommand("run")?)
        } else {
            built(command)
        };
        let mut reading = Self {
            verbs,
            flags: with_flags.get_arguments().filter(|it| !it.is_positional()).cloned().collect(),
            command: if command.has_subcommands() { command.clone() } else { with_flags },
            values: HashMap::new(),
            positionals: Vec::new(),
            open_flag: None,
            is_past_flags: false,
        };
        words.for_each(|word| reading.add(word));
        Some(reading)
    }

    fn add(&mut self, word: String) {
        if let Some(flag) = self.open_flag.take() {
            self.values.insert(flag.get_id().to_string(), word);
        } else if self.is_past_flags || !word.starts_with('-') || word == "-" {
            self.positionals.push(word);
        } else if word == "--" {
            self.is_past_flags = true;
        } else if let Some((flag, value)) = self.flag_with_value(&word) {
            match value {
                Some(value) => _ = self.values.insert(flag.get_id().to_string(), value.to_owned()),
                None => self.open_flag = Some(flag),
            }
        }
    }

    /// Returns the flag in a word if it takes a value, and that value if it is in the same word.
    fn flag_with_value<'w>(&self, word: &'w str) -> Option<(Arg, Option<&'w str>)> {
        let takes_value = |flag: &&Arg| flag.get_action().takes_values();
        let Some(long) = word.strip_prefix("--") else {
            return word.char_indices().skip(1).find_map(|(at, letter)| {
                let flag = self.flags.iter().find(|flag| flag.get_short() == Some(letter));
                let rest = &word[at + letter.len_utf8()..];
                let value = (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest));
                Some((flag.filter(takes_value)?.clone(), value))
            });
        };
        let (name, value) =
            long.split_once('=').map_or((long, None), |(it, value)| (it, Some(value)));
        let exact = self.flags.iter().find(|flag| flag.get_long() == Some(name));
        let is_abbreviated = |flag: &&Arg| flag.get_long().is_some_and(|it| it.starts_with(name));
        let flag = exact.or_else(|| self.flags.iter().find(is_abbreviated));
        Some((flag.filter(takes_value)?.clone(), value))
    }

    /// Returns the definition of the positional argument with this index.
    fn positional(&self, index: usize) -> Option<&Arg> {
        let repeats = |argument: &&Arg| matches!(argument.get_action(), ArgAction::Append);
        let last = || self.command.get_positionals().last().filter(repeats);
        self.command.get_positionals().nth(index).or_else(last)
    }

    /// Returns the positional argument whose value has this name, if it has been given.
    fn given(&self, name: &str) -> Option<&str> {
        let index = self.command.get_positionals().position(|it| value_name(it) == name)?;
        self.positionals.get(index).map(String::as_str)
    }
}

fn value_name(argument: &Arg) -> &str {
    argument.get_value_names().and_then(<[_]>::first).map_or("", |name| name.as_str())
}

/// Returns what can complete the last word of `typed`, which is the start of the line `whole`.
pub fn find(typed: &Line, whole: &Line, workstation: &Arc<Workstation>) -> Offers {
    let root = parse::command();
    let Some(reading) = Reading::new(&root, typed.arguments()) else {
        return Offers::Words(Vec::new());
    };
    // A flag that says where the project is may stand after the cursor.
    let all = Reading::new(&root, whole.arguments().chain([&whole.last_word]));
    let mut flags = all.map(|all| all.values).unwrap_or_default();
    flags.extend(reading.values.clone());
    let completer = Completer { reading, names: ProjectNames::new(flags, workstation) };
    completer.complete(&typed.last_word)
}

struct Completer<'a> {
    reading: Reading,
    names: ProjectNames<'a>,
}

impl Completer<'_> {
    fn complete(&self, word: &str) -> Offers {
        let reading = &self.reading;
        if let Some(flag) = &reading.open_flag {
            return self.value(flag, "", word);
        }
        if word.starts_with('-') && !reading.is_past_flags {
            return match reading.flag_with_value(word) {
                Some((flag, Some(value))) => {
                    self.value(&flag, &word[..word.len() - value.len()], value)
                }
                _ => Offers::Words(matching(self.flags(), "", word)),
            };
        }
        if reading.command.has_subcommands() {
            return Offers::Words(matching(verbs_of(&reading.command), "", word));
        }
        match reading.positional(reading.positionals.len()) {
            Some(argument) => self.value(argument, "", word),
            None => Offers::Words(Vec::new()),
        }
    }

    /// Returns the flags that help shows.
    fn flags(&self) -> Vec<Offer> {
        if self.reading.command.has_subcommands() {
            return vec![
                Offer::new("--help", "Print help"),
                Offer::new("--version", "Print version"),
            ];
        }
        let shown = self.reading.flags.iter().filter(|flag| !flag.is_hide_set());
        let offer = |flag: &Arg| {
            let help = flag.get_help().cloned().unwrap_or_default();
            Some(Offer::new(format!("--{}", flag.get_long()?), help))
        };
        shown.filter_map(offer).collect()
    }

    /// Completes the value of an argument. `start` is what comes before the value in its word.
    fn value(&self, argument: &Arg, start: &str, typed: &str) -> Offers {
        let Self { reading, names } = self;
        let plain =
            |words: Vec<String>| Vec::from_iter(words.into_iter().map(|it| Offer::new(it, "")));
        let listed = argument.get_possible_values().into_iter().filter(|it| !it.is_hide_set());
        let listed = Vec::from_iter(listed.map(|value| value.get_name().to_owned()));
        let known = OFFERED_VALUES.iter().find(|(long, _)| argument.get_long() == Some(long));
        let verbs = Vec::from_iter(reading.verbs.iter().map(String::as_str));
        let name = value_name(argument);
        let offers = match (name, &verbs[..]) {
            _ if !listed.is_empty() => plain(listed),
            _ if let Some((_, values)) = known => {
                plain(values.iter().map(|&it| it.into()).collect())
            }
            ("TARGETS", _) => self.targets(typed),
            ("TASK", _) | ("NAME", ["task", "show"]) => names.list(Runnable::Task),
            ("PLAN", _) | ("NAME", ["plan", "show"]) => names.list(Runnable::Plan),
            ("WHAT", _) => {
                [Runnable::Plan, Runnable::Task].into_iter().flat_map(|it| names.list(it)).collect()
            }
            ("TEMPLATE", _) => names.templates(),
            ("ID", [_, "resume"]) if typed.contains('=') => self.parameters(typed),
            ("ID", _) => names.runs(typed, verbs.last() == Some(&"resume")),
            ("NAME=VALUE", _) if argument.is_positional() => self.parameters(typed),
            ("PAGE", _) => {
                manual::pages().iter().map(|it| Offer::new(it.name, it.title())).collect()
            }
            ("VERB", _) => {
                let root = parse::command();
                let parent =
                    reading.positionals.iter().try_fold(&root, |it, verb| it.find_subcommand(verb));
                parent.map(verbs_of).unwrap_or_default()
            }
            ("FOLDER" | "FOLDERS", _) => return Offers::Folders,
            _ if PATHS.contains(&name) || argument.get_value_hint() != ValueHint::Unknown => {
                return Offers::Files;
            }
            _ => Vec::new(),
        };
        let offers = matching(offers, start, typed);
        // These take a path as well as a name.
        if offers.is_empty() && ["WHAT", "TEMPLATE"].contains(&name) {
            return Offers::Files;
        }
        Offers::Words(offers)
    }

    /// Completes the last name in a selection of targets, and leaves out those that it has already.
    fn targets(&self, selection: &str) -> Vec<Offer> {
        let last = selection.rsplit([',', ' ']).next().unwrap_or_default();
        let typed = last.trim_start_matches(['!', '&']);
        let earlier = &selection[..selection.len() - typed.len()];
        let is_new = |offer: &Offer| earlier.split([',', ' ']).all(|name| name != offer.name);
        matching(self.names.targets().into_iter().filter(is_new), earlier, typed)
    }

    /// Completes `NAME=VALUE` for the task, the plan or the run on the line.
    fn parameters(&self, word: &str) -> Vec<Offer> {
        let Self { reading, names } = self;
        let owner = match (reading.given("TASK"), reading.given("PLAN")) {
            (Some(task), _) => Some((Runnable::Task, task.to_owned())),
            (_, Some(plan)) => Some((Runnable::Plan, plan.to_owned())),
            _ if let Some(plan) = reading.values.get("plan") => {
                Some((Runnable::Plan, plan.clone()))
            }
            _ if reading.verbs.last().is_some_and(|verb| verb == "resume") => {
                names.subject_of_run(reading.given("ID").filter(|id| !id.contains('=')))
            }
            _ => None,
        };
        let parameters = owner.and_then(|(kind, name)| names.parameters(kind, &name));
        let mut parameters = parameters.into_iter().flatten();
        let Some((name, typed)) = word.split_once('=') else {
            let offers = parameters.map(|it| Offer::new(format!("{}=", it.name), it.description));
            let is_given =
                |offer: &Offer| reading.positionals.iter().any(|it| it.starts_with(&offer.word));
            return offers.filter(|offer| !is_given(offer)).collect();
        };
        let values = match parameters.find(|parameter| parameter.name == name) {
            Some(parameter) if parameter.kind.is_target_spec() => self.targets(typed),
            Some(parameter) => {
                parameter.kind.choices().into_iter().map(|it| Offer::new(it, "")).collect()
            }
            None => Vec::new(),
        };
        matching(values, &format!("{name}="), typed)
    }
}

fn verbs_of(command: &Command) -> Vec<Offer> {
    let offer =
        |verb: &Command| Offer::new(verb.get_name(), verb.get_about().cloned().unwrap_or_default());
    verbs(command).map(offer).collect()
}
