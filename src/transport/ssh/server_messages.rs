//! Keeps the banners and messages that a server sends before a login is complete, to explain a
//! failure.
//!
//! The text is untrusted. Only a bounded part is kept, on one line and without control characters.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const MAX_CHARACTERS: usize = 600;

/// Collects one server's messages. The task that reads from the server and the one that logs in
/// share it.
#[derive(Clone, Default)]
pub struct ServerMessages(Arc<Mutex<MessageState>>);

/// What `ServerMessages` has collected so far.
#[derive(Default)]
struct MessageState {
    words: ServerText,
    is_greeting_over: bool,
    is_unreadable: bool,
}

/// The text that a server has sent. It is displayed as the continuation of a failure's description.
#[derive(Clone, Debug, Default)]
pub struct ServerText {
    /// The banner that came before any answer. It is the same for everyone, and mostly a legal
    /// notice.
    pub greeting: String,
    /// The text that came later, and so is about this login.
    pub reason: String,
}

impl ServerMessages {
    pub fn note_banner(&self, text: &str) {
        let mut state = self.state();
        if state.is_greeting_over {
            append(&mut state.words.reason, text);
        } else {
            append(&mut state.words.greeting, text);
        }
    }

    pub fn note_reason(&self, text: &str) {
        append(&mut self.state().words.reason, text);
    }

    /// Notes that the server has answered a request, so that later banners count as being about
    /// this login.
    pub fn end_greeting(&self) {
        self.state().is_greeting_over = true;
    }

    /// Notes that the server has sent a message that could not be decoded.
    pub fn note_unreadable(&self) {
        self.state().is_unreadable = true;
    }

    pub fn is_unreadable(&self) -> bool {
        self.state().is_unreadable
    }

    pub fn words(&self) -> ServerText {
        self.state().words.clone()
    }

    fn state(&self) -> MutexGuard<'_, MessageState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl fmt::Display for ServerText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.reason.is_empty() {
            write!(f, "; the server said: {}", self.reason)?;
        }
        if !self.greeting.is_empty() {
            write!(f, "\nThe server's banner: {}", self.greeting)?;
        }
        Ok(())
    }
}

fn append(kept: &mut String, text: &str) {
    *kept = excerpt(&format!("{kept} {text}"));
}

/// Returns a server's text as one line. Of a long text, only the start and the end are kept.
pub fn excerpt(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ");
    let length = line.chars().count();
    if length <= MAX_CHARACTERS {
        return line;
    }
    let start = String::from_iter(line.chars().take(MAX_CHARACTERS / 2));
    let end = String::from_iter(line.chars().skip(length - MAX_CHARACTERS / 2));
    format!("{start} [...] {end}")
}

/// Returns advice for a login that was accepted but got no shell, if what the server printed shows
/// why.
pub fn account_hint(printed: &str) -> Option<&'static str> {
    if printed.contains("Password change required") {
        Some("log in with `ssh` and change the password, or have its expiry lifted with `chage`")
    } else if printed.contains("This account is currently not available") {
        Some("this user's shell is nologin; log in as another, and become this one with --run-as")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_messages_keep_their_start_and_their_end() {
        let messages = ServerMessages::default();
        messages.note_reason("first\r\n\x1b[2J\u{9b}");
        (0..100).for_each(|_| messages.note_reason(&"é".repeat(1000)));
        messages.note_reason("last\n");
        let reason = messages.words().reason;
        assert!(reason.starts_with("first [2J é") && reason.ends_with("é last"), "{reason}");
        assert!(reason.chars().count() < MAX_CHARACTERS + 10);
    }
}
