//! `volley man`, whose pages are made from the definition of the command line.

use std::io;
use std::path::PathBuf;

use clap::{Args, Command};
use clap_mangen::roff::{Roff, bold, roman};

use crate::cli::Conclusion;
use crate::cli::args::Flags;
use crate::cli::args::parse::{self, verbs};
use crate::model::{Error, Result, Workstation, count, describe_io, did_you_mean, kind};
use crate::project::install::write_error;

/// Print a man page, or write them all
#[derive(Args)]
#[command(after_help = "Examples:\n  \
    volley man plan run | man -l -\n  \
    volley man --output ~/.local/share/man/man1")]
pub struct Man {
    /// The verb whose page to print [default: the page of volley itself]
    verb: Vec<String>,
    /// Write every page into this folder
    #[arg(short, long, value_name = "FOLDER", conflicts_with = "verb")]
    output: Option<PathBuf>,
    #[arg(skip)]
    pub flags: Flags,
}

pub fn run(args: &Man, workstation: &Workstation) -> Result<Conclusion> {
    let mut root = parse::command().disable_help_subcommand(true);
    root.build();
    let Some(folder) = &args.output else {
        let page = page(find(&root, &args.verb)?);
        let page = page.map_err(|error| Error::new(kind::GENERIC, describe_io(&error)))?;
        return Ok(Conclusion::document(String::from_utf8_lossy(&page)));
    };
    let folder = workstation.expand(folder, &workstation.cwd);
    let mut pending = vec![&root];
    let mut written = 0;
    while let Some(command) = pending.pop() {
        let file = folder.join(format!("{}.1", title(command)));
        let write =
            std::fs::create_dir_all(&folder).and_then(|()| std::fs::write(&file, page(command)?));
        write.map_err(|error| {
            write_error(&file, &error).hint("give --output a folder that you may write in")
        })?;
        pending.extend(verbs(command));
        written += 1;
    }
    Ok(Conclusion::document(format!("Wrote {}\n", count(written, "man page"))))
}

fn find<'a>(root: &'a Command, words: &[String]) -> Result<&'a Command> {
    words.iter().try_fold(root, |command, word| {
        command.find_subcommand(word).ok_or_else(|| {
            let parent = command.get_bin_name().unwrap_or("volley");
            let known = verbs(command).map(Command::get_name);
            let otherwise = format!("see `{parent} --help`");
            Error::new(kind::CLI, format!("`{parent}` has no verb '{word}'"))
                .hint(did_you_mean(word, known, otherwise))
        })
    })
}

fn title(command: &Command) -> &str {
    command.get_display_name().unwrap_or(command.get_name())
}

/// Renders one verb's page. clap_mangen's own has every flag in its synopsis, and runs the examples
/// together.
fn page(command: &Command) -> io::Result<Vec<u8>> {
    let synopsis = command.clone().render_usage().to_string().replacen("Usage:", "", 1);
    let man = clap_mangen::Man::new(command.clone().override_usage(synopsis))
        .title(title(command).to_uppercase())
        // An empty argument would vanish, and the next would take its place.
        .date("\"\"")
        .source(concat!("Volley ", env!("CARGO_PKG_VERSION")))
        .manual("Volley Manual");
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    let mut end = Roff::new();
    end.control("SH", ["EXAMPLES"]).control("nf", []);
    for example in parse::examples(command) {
        end.text([roman(example)]);
    }
    end.control("fi", []);
    if let Some((parent, _)) = command.get_bin_name().and_then(|name| name.rsplit_once(' ')) {
        end.control("SH", ["SEE ALSO"]).text([bold(parent.replace(' ', "-")), roman("(1)")]);
    }
    end.to_writer(&mut page)?;
    Ok(page)
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;

    use super::*;

    /// Returns what is wrong with the examples of a verb and of those below it.
    fn errors(command: &Command, path: &str) -> Vec<String> {
        let examples = parse::examples(command);
        let mut errors = Vec::new();
        if !examples.iter().any(|example| example.starts_with(path)) {
            errors.push(format!("`{path} --help` has no example"));
        }
        for example in examples {
            let words = shlex::split(&example).unwrap().into_iter().skip(1);
            let words = words.take_while(|word| !["|", ">", "&&", "||"].contains(&word.as_str()));
            if parse::parse(&Vec::from_iter(words.map(OsString::from))).is_err() {
                errors.push(format!("`{example}` does not parse"));
            }
        }
        for verb in verbs(command) {
            errors.extend(self::errors(verb, &format!("{path} {}", verb.get_name())));
        }
        errors
    }

    #[test]
    fn every_help_has_an_example_that_parses() {
        assert_eq!(errors(&parse::command(), "volley"), [""; 0]);
    }
}
