//! Asks the operator for a secret.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};

use super::screen::printable;
use crate::model::{Error, Result, Secret, describe_io, kind};

const MAX_ANSWER: u64 = 64 << 10;

/// On the terminal and without echo. With no terminal, the answer is the next line of
/// standard input.
pub fn prompt(message: &str) -> Result<Secret> {
    let question = format!("{}: ", printable(message.trim_end_matches([':', ' '])));
    let answer = if File::open("/dev/tty").is_ok() {
        rpassword::prompt_password(&question)
    } else {
        from_stdin(&question)
    };
    answer.map(Secret::from).map_err(|error| {
        Error::new(kind::PLUGIN, format!("no answer to '{message}': {}", describe_io(&error)))
            .hint("run on a terminal, or supply the value with the env_var plugin")
    })
}

fn from_stdin(question: &str) -> io::Result<String> {
    let _ = writeln!(io::stderr(), "{question}");
    let mut line = String::new();
    if io::stdin().lock().take(MAX_ANSWER).read_line(&mut line)? == 0 {
        return Err(io::Error::other("there is no terminal, and standard input is empty"));
    }
    Ok(line.lines().next().unwrap_or_default().to_owned())
}
