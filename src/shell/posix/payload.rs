//! The frame that every script for a POSIX target is sent in.

use super::kept::KeepSpec;
use super::run::ProgramFiles;
use super::script::Script;
use crate::model::{Content, Error, Result, kind, random_token};

/// A script that is larger than this is worth starting `head` for; see `bulk_reader`.
const MAX_DIRECT_SCRIPT: usize = 16 << 10;

/// One script for one `sh`, which reports its progress in markers.
pub struct Payload {
    /// The random text that tells this payload's markers from other output.
    pub token: String,
    /// The files of a program, if a fork server could hold them. They are written before `body` runs.
    pub(super) files: Option<ProgramFiles>,
    pub(super) body: Script,
    /// A file's content, to be written to the script's input once it has said `Begin`.
    pub feed: Option<Content>,
    /// Whether it runs the user's own code, and so belongs on the terminal if there is one.
    pub interactive: bool,
    /// Whether it is known to leave no process behind, although it is `interactive`.
    pub leaves_no_daemon: bool,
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

/// What a payload leaves out, because the fork server that starts its shell has it. If the shell turns
/// out to lack that, the payload prints `Stale` and runs nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Omitted {
    Nothing,
    Functions,
    FunctionsAndFiles,
}

impl Payload {
    pub(super) fn new() -> Self {
        Self {
            token: random_token(),
            files: None,
            body: Script::default(),
            feed: None,
            interactive: false,
            leaves_no_daemon: false,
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

    /// Returns the size of the program's files, which may travel apart from the script.
    pub fn size_of_files(&self) -> u64 {
        self.files.as_ref().map_or(0, ProgramFiles::size)
    }

    /// Fails if no shell could run the payload as it is meant.
    pub fn check(&self) -> Result<()> {
        refuse_nul(&self.body)
    }

    /// Returns the bytes to write to the shell.
    pub fn render(&self, start_folder: StartFolder, omitted: Omitted) -> Result<Vec<u8>> {
        let mut script = Script::default();
        script.line("_v_token=@@", &[&self.token]).include(match omitted {
            Omitted::Nothing => include_str!("prelude.sh"),
            _ => include_str!("from_server.sh"),
        });
        let held_files = self.files.as_ref().filter(|_| omitted == Omitted::FunctionsAndFiles);
        if let Some(files) = held_files {
            files.take_from_server(&mut script);
        }
        script.code("_v_open_payload\n");
        if start_folder == StartFolder::Home {
            script.code("cd 2>/dev/null || cd /\n");
        }
        match &self.keep_spec {
            Some(keep_spec) => keep_spec.start(&mut script, omitted),
            None if held_files.is_some() => script.code("unset _v_offer\n_v_start\n"),
            None => script.code("_v_start\n"),
        };
        match &self.files {
            Some(files) if held_files.is_some() => files.complete(&mut script),
            Some(files) => files.write(&mut script),
            None => {}
        }
        script.append(&self.body).code("_v_end 0\n");
        refuse_nul(&script)?;
        let bytes = script.into_group();
        Ok(if self.feed.is_none() { in_bulk(bytes) } else { bytes })
    }
}

/// Shells drop NUL silently, and would run something other than what was asked.
fn refuse_nul(script: &Script) -> Result<()> {
    if !script.has_nul() {
        return Ok(());
    }
    Err(Error::new(
        kind::INVALID_INPUT,
        "A command, argument, path or variable holds a NUL character",
    )
    .hint("no program can be given one; encode the value, for instance in base64"))
}

/// Makes a large script quick to read. Nothing may follow it until it has begun to run.
pub(super) fn in_bulk(script: Vec<u8>) -> Vec<u8> {
    if script.len() > MAX_DIRECT_SCRIPT {
        [bulk_reader(script.len()), script].concat()
    } else {
        script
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
