//! What a target keeps of a step until the journal has it, and the payloads that collect and
//! release that. A later Volley must find what an earlier one left, so the names and the record's
//! lines are a stored format. docs/internals/outcomes.md describes it.

use std::sync::LazyLock;
use std::time::Duration;

use super::run::in_tmpdir;
use super::script::Script;
use super::{Omitted, Payload, WorkFolder};
use crate::model::{Receipt, ShellOptions, Stream};
use crate::shell::kept::{Absence, StopReason, derived_name};

/// On the input of a step that has ended, this lets the target forget it.
pub const RELEASE: &[u8] = b"release\n";
const VERSION: &str = "1";
/// What a fork server's workspace calls the files for stdout and for stderr.
const WORKSPACE_FILES: [&str; 2] = ["stdout.kept", "stderr.kept"];
/// The extra room in an output file for markers, and for what start-up files print.
const SLACK: usize = 64 << 10;
/// The unit of `ulimit -f`.
const BLOCK_SIZE: usize = 512;

/// The names of the files in which a target keeps one step's outcome. All follow from the receipt.
#[derive(Clone)]
pub struct KeptFiles {
    /// The token of the step's markers.
    pub token: String,
    pub(super) folder_token: String,
    /// The path that all of the files' names start with.
    stem: String,
    /// What the names of the output files add to `stem`: for stdout, for stderr, and for both.
    endings: [String; 3],
}

/// How a step's outcome is to be kept.
pub struct KeepSpec {
    pub files: KeptFiles,
    pub max_output: usize,
    /// Whether the order in which the two streams were written is wanted.
    pub keeps_order: bool,
    /// Whether this user has yet to keep anything on this connection. The folder is checked then.
    pub is_first: bool,
}

/// What a collector has found out about a step.
#[derive(Debug, Default, PartialEq)]
pub struct Record {
    pub exit_code: Option<i64>,
    pub signalled: bool,
    pub leftover: bool,
    /// This is set if Volley began to end the step.
    pub stopped: Option<StopReason>,
    /// This is set if the step itself has left no record that can be used.
    pub absence: Option<Absence>,
    /// For how long the target has been up.
    pub uptime: Option<Duration>,
    /// Whether writing the kept copy of stdout, and of stderr, has failed at some point.
    pub write_failed: [bool; 2],
}

impl KeptFiles {
    pub fn new(shell: &ShellOptions, receipt: &Receipt) -> Self {
        let name = |role: &str| derived_name(receipt, role);
        Self {
            token: name("marks"),
            folder_token: name("folder"),
            stem: in_tmpdir(shell, &format!(".volley-kept-{}", name("record"))),
            endings: ["stdout", "stderr", "both"].map(name),
        }
    }

    /// Returns the size at which an output file stops growing.
    pub fn max_size(max_output: usize) -> usize {
        max_output.saturating_add(SLACK) / BLOCK_SIZE * BLOCK_SIZE
    }

    /// Returns `tmpdir`, and what the names of the files in it start with.
    pub(super) fn folder_and_name(&self) -> (&str, &str) {
        self.stem.rsplit_once('/').unwrap_or_default()
    }

    /// Adds record.sh, for this step's record.
    pub(super) fn declare<'a>(&self, script: &'a mut Script) -> &'a mut Script {
        self.locate(script.include(include_str!("record.sh")))
    }

    fn locate<'a>(&self, script: &'a mut Script) -> &'a mut Script {
        let [stdout, stderr, both] = &self.endings;
        script
            .line("_v_kept=@@", &[&self.stem])
            .line("_v_out_end=@@ _v_err_end=@@ _v_both_end=@@", &[stdout, stderr, both])
            .code("_v_locate_record\n")
    }
}

/// Returns the shell functions that keep a step's outcome. A fork server has them for its shells.
pub(super) fn runner_library() -> Script {
    let mut library = Script::default();
    library
        .include(include_str!("record.sh"))
        .include(include_str!("own_relays.sh"))
        .include(include_str!("shared_relays.sh"))
        .include(include_str!("keep.sh"));
    library
}

/// Code that defines the functions of `runner_library`, unless the shell has them already.
static LOAD_RUNNER_LIBRARY: LazyLock<Script> = LazyLock::new(|| {
    let mut script = Script::default();
    script.line(r#"[ -n "${_v_subshell-}" ] || eval @@"#, &[&runner_library().into_bytes()]);
    script
});

impl KeepSpec {
    pub(super) fn start<'a>(&self, script: &'a mut Script, omitted: Omitted) -> &'a mut Script {
        let flag = |is_set| if is_set { "yes" } else { "" };
        if omitted == Omitted::Nothing {
            script.append(&LOAD_RUNNER_LIBRARY);
        }
        self.files
            .locate(script)
            .line("_v_blocks=@@", &[&max_blocks(self.max_output).to_string()])
            .line("_v_ordered=@@ _v_first=@@", &[&flag(self.keeps_order), &flag(self.is_first)]);
        if self.is_first {
            script.include(include_str!("keep_first.sh"));
        }
        script.code("_v_keep\n")
    }
}

/// Returns the largest size of an output file, as `ulimit -f` takes it.
pub(super) fn max_blocks(max_output: usize) -> usize {
    KeptFiles::max_size(max_output) / BLOCK_SIZE
}

/// Returns the payload that prints the record, and then the files for stdout, stderr and both, each
/// after `Marker::Entry`. It removes `folder` if the step never started.
pub fn collect(files: &KeptFiles, folder: Option<&WorkFolder>) -> Payload {
    let mut payload = Payload { awaits_release: true, ..Payload::new() };
    let folder = folder.map_or("", |folder| &folder.path);
    files
        .declare(&mut payload.body)
        .line("_v_step_token=@@ _v_dir=@@", &[&files.token, &folder])
        .include(include_str!("collect.sh"));
    payload
}

/// Returns the payload that removes what is kept of a step whose own shell can no longer be told
/// to.
pub fn release(files: &KeptFiles) -> Payload {
    let mut payload = Payload::new();
    files
        .declare(&mut payload.body)
        .code("if _v_open_record; then _v_dismiss; fi\n_v_with_files rm -rf\n");
    payload
}

impl StopReason {
    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Timeout => "timeout",
            Self::Interrupt => "interrupt",
        }
    }
}

impl Record {
    pub fn parse(text: &[u8], files: &KeptFiles) -> Self {
        let mut record = Self::default();
        for line in String::from_utf8_lossy(text).split_inclusive('\n') {
            // A line that a crash has cut short may hold half an exit code.
            if !line.ends_with('\n') {
                break;
            }
            match Vec::from_iter(line.split_ascii_whitespace()).as_slice() {
                ["volley", version] if *version != VERSION => {
                    return Self { absence: Some(Absence::LaterFormat), ..Self::default() };
                }
                ["exit", code, flags @ ..] => {
                    record.exit_code = code.parse().ok();
                    record.signalled = flags.contains(&"signalled");
                    record.leftover = flags.contains(&"leftover");
                }
                ["stopped", "timeout"] => record.stopped = Some(StopReason::Timeout),
                ["stopped", _] => record.stopped = Some(StopReason::Interrupt),
                ["never"] => record.absence = Some(Absence::NeverStarted),
                ["lost", why] => record.absence = Some(Absence::named(why)),
                ["uptime", hundredths] => {
                    let hundredths = hundredths.parse::<u64>().ok();
                    record.uptime =
                        hundredths.map(|count| Duration::from_millis(count.saturating_mul(10)));
                }
                // All else that names an output file is a complaint of tee's.
                _ => {
                    for stream in [Stream::Stdout, Stream::Stderr].map(|stream| stream as usize) {
                        let names = [&files.endings[stream], WORKSPACE_FILES[stream]];
                        record.write_failed[stream] |= names.iter().any(|it| line.contains(it));
                    }
                }
            }
        }
        record
    }
}

impl Absence {
    fn named(word: &str) -> Self {
        match word {
            "removed" => Self::Removed,
            "session" => Self::PerSession,
            "foreign" => Self::Foreign,
            "unwritable" => Self::Unwritable,
            _ => Self::Unprovable,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This sample may never be rewritten: it stands for what an earlier Volley has left on a target.
    #[test]
    fn format_1_is_found_and_read() {
        let receipt = Receipt::try_from("abc123".to_owned()).unwrap();
        let files = KeptFiles::new(&ShellOptions::default(), &receipt);
        assert_eq!(files.stem, "/tmp/.volley-kept-d7ca55c6d4dd79eb0a40639bc20e48c8");
        assert_eq!(files.token, "650a4f47a7909492fbcaa83728143f33");
        assert_eq!(files.endings[0], "6cb1f803b1210e9e8d3ad365cd99b6f0");

        let text = b"volley 1\nrunner 70\n\nrelay 71\n\nstopped timeout\n\nexit 143 signalled \n";
        let expected = Record {
            exit_code: Some(143),
            signalled: true,
            stopped: Some(StopReason::Timeout),
            ..Record::default()
        };
        assert_eq!(Record::parse(text, &files), expected);
        assert_eq!(
            Record::parse(b"volley 2\nexit 0\n", &files).absence,
            Some(Absence::LaterFormat)
        );
    }
}
