//! `volley completions`, which prints a short script for a shell, and then answers that script.
//!
//! At each Tab the script runs `volley completions SHELL --offer`, with the line in the environment.
//! As an argument, a password on the line would be visible to other users. The answer's first line is
//! `words`, `files` or `folders`. After `words`, each line is what to insert, a tab, and what to show.
//!
//! `line` splits the line into words, `offers` finds what may come next by the definition of the
//! command line, and `names` reads the project. Any failure means that nothing is offered.

mod line;
mod names;
mod offers;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use clap::{Args, ValueEnum};

use crate::cli::args::Flags;
use crate::cli::{Conclusion, STACK_SIZE};
use crate::model::Workstation;
use crate::shell::powershell;
use line::{Line, Quote};
use offers::{Offer, Offers};

/// The variable that has the whole command which is being typed.
const LINE_VARIABLE: &str = "VOLLEY_LINE";
/// The variable that has the part of it before the cursor.
const TYPED_VARIABLE: &str = "VOLLEY_LINE_TO_CURSOR";
/// The variable that has the end of that part which bash or PowerShell will replace. They break
/// words in other places than at spaces.
const REPLACED_VARIABLE: &str = "VOLLEY_REPLACED";
/// How long the operator is kept waiting, at the most.
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_DESCRIPTION_LENGTH: usize = 70;

/// Print a shell's completions
#[derive(Args)]
#[command(after_help = "Examples:\n  \
    volley completions bash > ~/.volley.bash && . ~/.volley.bash\n  \
    volley completions fish | source")]
pub struct Completions {
    /// The shell that is to read them
    #[arg(ignore_case = true)]
    shell: Shell,
    #[arg(long, hide = true)]
    offer: bool,
    #[arg(skip)]
    pub flags: Flags,
}

/// A shell that Volley has completions for.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Shell {
    Bash,
    Zsh,
    Fish,
    #[value(alias = "pwsh")]
    Powershell,
}

pub fn run(args: &Completions, workstation: &Arc<Workstation>) -> Conclusion {
    let shell = args.shell;
    if !args.offer {
        return Conclusion::document(match shell {
            Shell::Bash => include_str!("volley.bash"),
            Shell::Zsh => include_str!("volley.zsh"),
            Shell::Fish => include_str!("volley.fish"),
            Shell::Powershell => include_str!("volley.ps1"),
        });
    }
    // A project's file may be a link to something that never ends, or be on a disk that has gone.
    let (sender, receiver) = mpsc::channel();
    let workstation = workstation.clone();
    let thread = std::thread::Builder::new().stack_size(STACK_SIZE);
    let _ = thread.spawn(move || sender.send(answer(shell, &workstation)));
    Conclusion::document(receiver.recv_timeout(TIMEOUT).unwrap_or_default())
}

fn answer(shell: Shell, workstation: &Arc<Workstation>) -> String {
    let variable = |name| workstation.var(name).unwrap_or_default();
    let typed = Line::parse(variable(TYPED_VARIABLE), shell);
    let whole = Line::parse(variable(LINE_VARIABLE), shell);
    let offers = match offers::find(&typed, &whole, workstation) {
        Offers::Files => return "files\n".into(),
        Offers::Folders => return "folders\n".into(),
        Offers::Words(offers) => offers,
    };
    let lines =
        offers.iter().filter(|offer| offer.word.chars().all(is_harmless)).filter_map(|offer| {
            let inserted = shell.insertion(&offer.word, &typed, variable(REPLACED_VARIABLE))?;
            Some(format!("{inserted}\t{}\n", shell.label(offer)))
        });
    format!("words\n{}", String::from_iter(lines))
}

/// Returns whether a character can neither drive a terminal nor reorder the text around it.
fn is_harmless(character: char) -> bool {
    !character.is_control()
        && !matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

impl Shell {
    /// Returns what the script gives its shell for a word. zsh and fish quote it themselves. Returns
    /// `None` if it cannot be written after what has been typed.
    fn insertion(self, word: &str, typed: &Line, replaced: &str) -> Option<String> {
        let rest = word.strip_prefix(&typed.last_word)?;
        match self {
            Self::Zsh | Self::Fish => Some(word.to_owned()),
            Self::Bash => Some(format!("{replaced}{}", quote_for_bash(rest, typed)?)),
            Self::Powershell => {
                let text = Line::parse(replaced, self).last_word + rest;
                Some(if text.chars().all(is_plain) { text } else { powershell::quote(&text) })
            }
        }
    }

    /// Returns what the shell shows for an offer. Only zsh does not show the word by itself.
    fn label(self, offer: &Offer) -> String {
        let first_line = offer.description.trim().lines().next().unwrap_or_default();
        let characters = first_line.chars().filter(|it| is_harmless(*it));
        let description = String::from_iter(characters.take(MAX_DESCRIPTION_LENGTH));
        match self {
            Self::Zsh if description.is_empty() => offer.name.clone(),
            Self::Zsh => format!("{:24}  {description}", offer.name),
            Self::Bash | Self::Fish | Self::Powershell => description,
        }
    }
}

/// Returns whether no shell gives a meaning to this character inside a word.
fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-./:=".contains(character)
}

/// Quotes the rest of a word, for bash to read as text where the line ends.
fn quote_for_bash(rest: &str, typed: &Line) -> Option<String> {
    let mut quoted = String::new();
    for character in rest.chars() {
        let needs_escape = match (typed.open_quote, character) {
            // Neither can be escaped there.
            (Some(Quote::Single), '\'') | (Some(Quote::Double), '!') => return None,
            (Some(Quote::Single), _) => false,
            (Some(Quote::Double), _) => "$`\"\\".contains(character),
            (None, _) => character.is_ascii() && !is_plain(character),
        };
        quoted.extend(needs_escape.then_some('\\').into_iter().chain([character]));
    }
    // bash inserts what all the offers start with, which may end in the middle of an escape.
    if typed.ends_in_escape { quoted.strip_prefix('\\').map(str::to_owned) } else { Some(quoted) }
}
