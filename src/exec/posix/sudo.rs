//! Works out from sudo's output why it did not start the shell. The original sudo and sudo-rs word
//! each refusal differently.

use crate::model::{Error, kind};
use crate::shell::posix::Elevation;

/// sudo-rs prints `[sudo: PROMPT] QUESTION`, where the question is PAM's, and does so for every
/// hidden question. The original prints the prompt alone, and only when PAM asks for the password.
const BEFORE_PROMPT: &str = "[sudo:";
const AFTER_PROMPT: char = ']';

/// Why sudo did not start a shell as the step's user.
pub enum Refusal {
    NoPassword,
    BadPassword,
    /// The password was not refused, but something else was asked for.
    FurtherQuestion,
    /// Any other cause, in sudo's words.
    Other(String),
}

impl Refusal {
    /// Interprets a prompt that follows the password. `printed` is what came between the two
    /// prompts.
    pub fn of_second_prompt(printed: &str) -> Self {
        let wrapped = printed.strip_suffix(BEFORE_PROMPT);
        let message = without_question(wrapped.unwrap_or(printed));
        if mentions(message, &["expired", "change your password", "changing password"]) {
            Self::Other(message.into())
        } else if wrapped.is_some() && message.is_empty() {
            Self::FurtherQuestion
        } else {
            Self::BadPassword
        }
    }

    /// Interprets the output of a sudo that has ended. Where sudoers allows one try, there is no
    /// second prompt.
    pub fn of_final_output(printed: &str, has_password: bool) -> Self {
        if !has_password {
            Self::Other(printed.into())
        } else if mentions(printed, &["incorrect password", "incorrect authentication attempt"]) {
            Self::BadPassword
        } else {
            Self::Other(without_question(printed).into())
        }
    }

    pub fn into_error(self, Elevation { user, shell }: Elevation) -> Error {
        let (code, why, hint) = match &self {
            Self::NoPassword => (
                "NO_PASSWORD",
                "sudo wants a password, and none was given",
                "pass --sudo-password-prompt, or set `sudo-password` in the inventory",
            ),
            Self::BadPassword => (
                "BAD_PASSWORD",
                "sudo refused the password",
                "check `sudo-password`; without one, the login password is used",
            ),
            Self::FurtherQuestion => (
                "SUDO_DENIED",
                "sudo asks for more than the password",
                "the password may have expired (see `chage -l`), or PAM wants a second factor",
            ),
            // Only a container has no login of its own.
            Self::Other(printed) if shell.login.is_empty() && printed.ends_with("not found") => (
                "SUDO_DENIED",
                printed.as_str(),
                "set `user` in place of `run-as`, which needs no sudo in the container",
            ),
            Self::Other(printed) => {
                let (code, hint) = classify(printed);
                (code, printed.as_str(), hint)
            }
        };
        let msg = format!("{} cannot become {user}: {why}", shell.describe_login());
        Error::new(kind::ESCALATE, msg).code(code).hint(hint)
    }
}

/// Returns the issue code and the hint for a refusal in sudo's words.
fn classify(printed: &str) -> (&'static str, &'static str) {
    if mentions(printed, &["password is required", "authentication is required"])
        || mentions(printed, &["terminal is required to"])
    {
        ("NO_PASSWORD", "a `run-as-command` is given no password; leave it out, or use NOPASSWD")
    } else if mentions(printed, &["unknown user", "sudo: user '", "sudo-rs: user '"]) {
        ("SUDO_DENIED", "check `run-as`, and that the target has this user")
    } else if mentions(
        printed,
        &["not in the sudoers", "not allowed to", "may not run", "I'm afraid"],
    ) {
        ("SUDO_DENIED", "sudoers must let this login run `sh` as that user; see `sudo -l`")
    } else if mentions(printed, &["expired", "change your password", "account locked"]) {
        ("SUDO_DENIED", "renew this login's password or account; see `chage -l`")
    } else {
        let hint = "check that sudo is installed and lets this login run `sh` as that user; if it \
                    requires a terminal, set `tty: true`";
        ("SUDO_DENIED", hint)
    }
}

/// Removes the rest of sudo-rs's prompt, such as `] Password: `, from the start of the text.
fn without_question(printed: &str) -> &str {
    match printed.strip_prefix(AFTER_PROMPT) {
        Some(rest) => rest.split_once('\n').map_or("", |(_, message)| message.trim()),
        None => printed,
    }
}

fn mentions(printed: &str, phrases: &[&str]) -> bool {
    let printed = printed.to_lowercase();
    phrases.iter().any(|phrase| printed.contains(&phrase.to_lowercase()))
}
