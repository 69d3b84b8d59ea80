//! Asks the operator for a secret, or a plan's question.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::sync::oneshot;

use super::screen::printable;
use crate::model::secret::{SecretKind, SharedSecrets};
use crate::model::{Error, Result, Secret, describe_io, kind};

/// The longest answer that is read, in bytes.
const MAX_ANSWER: u64 = 64 << 10;

/// How many threads of `ask` are waiting for a line.
static OPEN_QUESTIONS: AtomicUsize = AtomicUsize::new(0);

/// Asks for a secret on the terminal, without echo, and waits for it. With no terminal, the answer
/// is the next line of standard input.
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

/// Asks a question on the terminal, or else takes the next line of standard input, and sends that
/// to `answer`. If there is none, `answer` is dropped. The wait is on a thread of its own, so that
/// an interrupt can still end the run.
///
/// If `secrets` are given, the answer is a secret: it is not echoed, and is added to them.
pub fn ask(question: &str, secrets: Option<SharedSecrets>, answer: oneshot::Sender<Secret>) {
    let question = printable(question);
    OPEN_QUESTIONS.fetch_add(1, SeqCst);
    std::thread::spawn(move || {
        let line = match File::options().read(true).write(true).open("/dev/tty") {
            Ok(_) if secrets.is_some() => rpassword::prompt_password(&question),
            Ok(mut terminal) => {
                write!(terminal, "{question}").and_then(|()| read_line(BufReader::new(terminal)))
            }
            Err(_) => from_stdin(&question),
        };
        OPEN_QUESTIONS.fetch_sub(1, SeqCst);
        if let (Some(secrets), Ok(line)) = (secrets, &line) {
            secrets.learn(SecretKind::Declared, [line.clone()]);
        }
        line.map(|line| answer.send(line.into()))
    });
}

/// Returns whether a question of `ask` is still waiting for its answer.
pub fn is_open() -> bool {
    OPEN_QUESTIONS.load(SeqCst) > 0
}

fn from_stdin(question: &str) -> io::Result<String> {
    let _ = writeln!(io::stderr(), "{question}");
    read_line(io::stdin().lock())
}

fn read_line(input: impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    if input.take(MAX_ANSWER).read_line(&mut line)? == 0 {
        return Err(io::Error::other("there is no terminal, and standard input is empty"));
    }
    Ok(line.lines().next().unwrap_or_default().to_owned())
}
