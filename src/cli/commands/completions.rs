//! `volley completions`, which is made from the definition of the command line.

use clap::builder::{PossibleValuesParser, ValueParser};
use clap::{Arg, Args, Command, ValueEnum, ValueHint};

use super::manual;
use crate::cli::Conclusion;
use crate::cli::args::Flags;
use crate::cli::args::parse::{self, verbs};

/// The values to offer for the flags whose parsers do not list theirs.
const OFFERED_VALUES: [(&str, &[&str]); 3] = [
    ("format", &["human", "json"]),
    ("log-level", &["trace", "debug", "info", "warn", "error"]),
    ("transport", &["ssh", "winrm", "local", "docker", "podman", "lxd"]),
];

/// Print a shell's completions
#[derive(Args)]
#[command(after_help = "Examples:\n  \
    volley completions bash > ~/.volley.bash && . ~/.volley.bash\n  \
    volley completions fish | source")]
pub struct Completions {
    /// The shell that is to read them
    #[arg(ignore_case = true)]
    shell: Shell,
    #[arg(skip)]
    pub flags: Flags,
}

/// A shell that Volley has completions for.
#[derive(Clone, Copy, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    #[value(alias = "pwsh")]
    Powershell,
}

pub fn run(args: &Completions) -> Conclusion {
    let shell = match args.shell {
        Shell::Bash => clap_complete::Shell::Bash,
        Shell::Zsh => clap_complete::Shell::Zsh,
        Shell::Fish => clap_complete::Shell::Fish,
        Shell::Powershell => clap_complete::Shell::PowerShell,
    };
    // clap takes only names that live for ever.
    let command = Box::leak(Box::new(parse::command()));
    let mut command = visible_part(command).version(env!("CARGO_PKG_VERSION"));
    // The pages are offered as verbs, since not every shell's script completes an argument.
    let pages = manual::pages().into_iter().map(|page| Command::new(page.name).about(page.title()));
    command = command.mut_subcommand("manual", |verb| {
        let about = verb.get_about().cloned().unwrap_or_default();
        Command::new("manual").about(about).disable_help_subcommand(true).subcommands(pages)
    });
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "volley", &mut script);
    Conclusion::document(String::from_utf8_lossy(&script))
}

/// Returns a copy of the command without the flags that help hides, which clap_complete would
/// offer.
fn visible_part(command: &'static Command) -> Command {
    let flags = command.get_arguments().filter(|flag| !flag.is_hide_set()).map(|flag| {
        let names = flag.get_value_names().unwrap_or_default();
        let offer = OFFERED_VALUES.iter().find(|(long, _)| flag.get_long() == Some(long));
        let parser: ValueParser = match offer.filter(|_| flag.get_possible_values().is_empty()) {
            Some((_, values)) => PossibleValuesParser::new(*values).into(),
            None => flag.get_value_parser().clone(),
        };
        let plain = Arg::new(flag.get_id())
            .short(flag.get_short())
            .long(flag.get_long())
            .help(flag.get_help().cloned().unwrap_or_default())
            .action(flag.get_action().clone())
            .required(flag.is_required_set());
        if !flag.get_action().takes_values() {
            return plain;
        }
        let is_folder = names.iter().any(|name| name == "FOLDER");
        let hint = if is_folder { ValueHint::DirPath } else { flag.get_value_hint() };
        plain.value_names(names).value_parser(parser).value_hint(hint)
    });
    Command::new(command.get_name())
        .about(command.get_about().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .args(flags)
        .subcommands(verbs(command).map(visible_part))
}
