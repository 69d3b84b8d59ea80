//! The terminal on which the operator can be asked a question.

use std::fs::File;

use nix::unistd::{getpgrp, tcgetpgrp};

/// The name of a process's own terminal, whatever its standard streams lead to.
pub const TERMINAL_PATH: &str = "/dev/tty";

/// Opens this process's terminal, unless it has none or is a job in the background. The system
/// would stop such a job as soon as it read an answer.
pub fn foreground_terminal() -> Option<File> {
    let terminal = File::options().read(true).write(true).open(TERMINAL_PATH).ok()?;
    (tcgetpgrp(&terminal) == Ok(getpgrp())).then_some(terminal)
}
