//! One script for one `sh`, which reports its progress in marks.

use super::script::Script;
use crate::model::{Content, Error, Result, kind, random_token};

/// bash takes a script from a pipe a byte at a time, never reading ahead, and so can leave the rest to
/// `cat`. The other shells read in blocks already. Variables alone might have been inherited.
const BULK_READER: &[u8] = b"if [ -n \"${BASH_VERSINFO-}\" ] && command -v shopt >/dev/null; then \
    eval \"$(cat)\"; exit; fi\n";
/// Larger scripts are worth starting `cat` for.
const MAX_DIRECT_SCRIPT: usize = 8 << 10;

pub struct Payload {
    pub token: String,
    pub(super) body: Script,
    /// A file's content, to be written to the script's input once it has said `Begin`.
    pub feed: Option<Content>,
    /// Whether it runs the user's own code, and so belongs on the terminal if there is one.
    pub interactive: bool,
    /// Whether all that it changes is a temporary folder, so that its outcome is never in doubt.
    pub harmless: bool,
}

/// The directory that a payload starts in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Inherited,
    Home,
}

impl Payload {
    pub(super) fn new() -> Self {
        let (token, body) = (random_token(), Script::default());
        Self { token, body, feed: None, interactive: false, harmless: false }
    }

    pub fn render(&self, place: Place) -> Result<Vec<u8>> {
        let mut script = Script::default();
        script.line("_v_token=@@", &[&self.token]).include(include_str!("prelude.sh"));
        if place == Place::Home {
            script.code("cd 2>/dev/null || cd /\n");
        }
        script.append(&self.body).code("_v_end 0\n");
        let bytes = script.into_group();
        // Shells drop NUL silently, and would run something other than what was asked.
        if bytes.contains(&0) {
            return Err(Error::new(
                kind::INVALID_INPUT,
                "A command, argument, path or variable holds a NUL character",
            )
            .hint("no program can be given one; encode the value, for instance in base64"));
        }
        let is_bulky = bytes.len() > MAX_DIRECT_SCRIPT && self.feed.is_none();
        Ok(if is_bulky { [BULK_READER, &bytes].concat() } else { bytes })
    }
}
