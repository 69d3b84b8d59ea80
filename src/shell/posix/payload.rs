//! The frame that every script for a POSIX target is sent in.

use super::kept::KeepSpec;
use super::script::Script;
use crate::model::{Content, Error, Result, kind, random_token};

/// A script that is larger than this is worth starting `head` for; see `bulk_reader`.
const MAX_DIRECT_SCRIPT: usize = 16 << 10;

/// One script for one `sh`, which reports its progress in markers.
pub struct Payload {
    /// The random text that tells this payload's markers from other output.
    pub token: String,
    pub(super) body: Script,
    /// A file's content, to be written to the script's input once it has said `Begin`.
    pub feed: Option<Content>,
    /// Whether it runs the user's own code, and so belongs on the terminal if there is one.
    pub interactive: bool,
    /// Whether the user's own code is run by a login shell of its own, which reads the start-up files.
    pub starts_login_shell: bool,
    /// Whether all that it changes is a temporary folder, so that its outcome is never in doubt.
    pub harmless: bool,
    /// Whether its shell stays after `End`, until its input brings `RELEASE` or ends.
    pub awaits_release: bool,
    pub(super) keep_spec: Option<KeepSpec>,
}

/// The directory that a payload starts in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartFolder {
    Inherited,
    Home,
}

impl Payload {
    pub(super) fn new() -> Self {
        Self {
            token: random_token(),
            body: Script::default(),
            feed: None,
            interactive: false,
            starts_login_shell: false,
            harmless: false,
            awaits_release: false,
            keep_spec: None,
        }
    }

    /// Makes the payload outlive its link, and keep its outcome on the target.
    pub fn keep(&mut self, keep_spec: KeepSpec) {
        self.token = keep_spec.files.token.clone();
        self.awaits_release = true;
        self.keep_spec = Some(keep_spec);
    }

    pub fn is_kept(&self) -> bool {
        self.keep_spec.is_some()
    }

    /// Returns the bytes to write to the shell.
    pub fn render(&self, start_folder: StartFolder) -> Result<Vec<u8>> {
        let mut script = Script::default();
        script.line("_v_token=@@", &[&self.token]).include(include_str!("prelude.sh"));
        if start_folder == StartFolder::Home {
            script.code("cd 2>/dev/null || cd /\n");
        }
        match &self.keep_spec {
            Some(keep_spec) => keep_spec.start(&mut script),
            None => script.code("_v_start\n"),
        };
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
        Ok(if is_bulky { [bulk_reader(bytes.len()), bytes].concat() } else { bytes })
    }
}

/// bash takes a script from a pipe a byte at a time, never reading ahead, and so can leave the next
/// `length` bytes to `head`. The other shells read in blocks already. Variables alone might have
/// been inherited.
fn bulk_reader(length: usize) -> Vec<u8> {
    let mut script = Script::default();
    script.code(r#"if [ -n "${BASH_VERSINFO-}" ] && command -v shopt >/dev/null; then "#);
    script.line(r#"eval "$(head -c @@)"; exit; fi"#, &[&length.to_string()]);
    script.into_bytes()
}
