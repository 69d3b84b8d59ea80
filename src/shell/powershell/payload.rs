//! What is written to the input of one PowerShell, and the payloads that run no code of the user's.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::json;

use super::kept::KeptNames;
use super::values;
use crate::model::{FileEntry, Json, random_token};
use crate::shell::{StopReason, UploadSpec};

pub(super) const OPTIONS: &str = "-NoLogo -NoProfile -NonInteractive -ExecutionPolicy Bypass";
pub(super) const VALUES: &str = include_str!("values.ps1");
pub(super) const RECEIVE: &str = include_str!("receive.ps1");
pub(super) const RECORD: &str = include_str!("record.ps1");

/// Returns the command that starts every payload. It has no character that cmd.exe, PowerShell or a
/// POSIX shell would interpret.
pub fn command_line() -> &'static str {
    static LINE: LazyLock<String> = LazyLock::new(|| {
        let script = one_line(&[include_str!("bootstrap.ps1")]).replace('\t', "\n");
        let wide = Vec::from_iter(script.encode_utf16().flat_map(u16::to_le_bytes));
        format!("powershell.exe {OPTIONS} -EncodedCommand {}", BASE64_STANDARD.encode(wide))
    });
    &LINE
}

/// Joins our scripts into one line, without their comments and with tabs for line ends.
pub(super) fn one_line(scripts: &[&str]) -> String {
    let lines = scripts.iter().flat_map(|script| script.lines()).map(str::trim);
    Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.starts_with('#'))).join("\t")
}

/// The whole input of one PowerShell process: a script of ours, its parameters and its files. It
/// holds secrets in clear text, so it has no `Debug`.
pub struct Payload {
    /// The random text that starts each frame of the output.
    pub token: String,
    /// The line with the scripts, and the start of the line with their parameters.
    start: String,
    pub files: Vec<FileEntry>,
    /// Whether it has the code to release the outcomes of earlier steps.
    pub can_release: bool,
}

/// What a payload is told that is known only as it is sent. Its scripts have it as `$step.delivery`.
#[derive(Serialize)]
pub struct DeliveryNotes<'a> {
    /// The address of the WinRM shell that it runs in.
    pub shell: Option<&'a str>,
    /// The outcomes that it removes before it starts.
    pub released: &'a [KeptNames],
}

/// One of the lines that follow a payload's opening.
pub enum Line<'a> {
    /// Makes a folder. Paths have forward slashes.
    Folder(&'a str),
    File(&'a str),
    Data(&'a [u8]),
    /// Ends a file with its SHA-256.
    Digest(&'a [u8]),
    /// Ends the input, and says how many bytes came before. Its last byte is the one that lets the
    /// payload run, so it has no line end.
    Go(usize),
}

impl Line<'_> {
    pub fn render(&self) -> String {
        let (kind, bytes) = match *self {
            Self::Folder(path) => ("folder", path.as_bytes()),
            Self::File(path) => ("file", path.as_bytes()),
            Self::Data(bytes) => ("data", bytes),
            Self::Digest(bytes) => ("digest", bytes),
            Self::Go(length) => return format!("go {length};"),
        };
        format!("{kind} {};\n", BASE64_STANDARD.encode(bytes))
    }
}

impl Payload {
    /// Joins the scripts and their `parameters`, an object which Open-Step and Invoke-Step know as
    /// `$job`.
    pub(super) fn new(scripts: &[&str], parameters: Json, files: Vec<FileEntry>) -> Self {
        Self::with_token(random_token(), scripts, parameters, files)
    }

    pub(super) fn with_token(
        token: String,
        scripts: &[&str],
        mut parameters: Json,
        files: Vec<FileEntry>,
    ) -> Self {
        parameters["token"] = token.as_str().into();
        let script = one_line(&[&[VALUES, include_str!("prelude.ps1")], scripts].concat());
        Self {
            token,
            start: format!("#\t{script}\t;\njob {}", values::encode(&parameters)),
            files,
            can_release: scripts.contains(&RECORD),
        }
    }

    /// Returns the first lines of the input. The `files` follow, and then `Line::Go`.
    pub fn opening(&self, notes: &DeliveryNotes) -> String {
        format!("{} {};\n", self.start, values::encode(&json!(notes)))
    }

    pub fn upload(spec: &UploadSpec, files: &[FileEntry]) -> Self {
        let parameters = json!({
            "destination": spec.destination,
            "name": spec.name.to_string_lossy(),
            "kind": spec.kind.name(),
            "isSecret": spec.is_secret,
            "prefix": spec.staging_prefix,
        });
        let scripts = [RECEIVE, include_str!("upload_files.ps1"), include_str!("upload.ps1")];
        Self::new(&scripts, parameters, files.into())
    }

    pub fn download(source: &str) -> Self {
        Self::new(&[include_str!("download.ps1")], json!({"source": source}), Vec::new())
    }

    /// Returns the payload that asks the one with this token, which runs as `process`, to stop.
    pub fn stop(token: &str, process: u32, reason: StopReason) -> Self {
        let reason = match reason {
            StopReason::Timeout => "timeout",
            StopReason::Interrupt => "interrupt",
        };
        let parameters = json!({"step": token, "process": process, "reason": reason});
        Self::new(&[include_str!("stop.ps1")], parameters, Vec::new())
    }

    /// Returns the payload that waits for a step which was sent earlier, and repeats its frames.
    pub fn collect(names: &KeptNames) -> Self {
        let parameters = json!({"step": names.token, "names": names});
        Self::new(&[RECORD, include_str!("collect.ps1")], parameters, Vec::new())
    }

    /// Returns a payload that is sent only for the sake of what it releases, `names` among them.
    pub fn release(names: &KeptNames) -> Self {
        let parameters = json!({"tmpdir": names.tmpdir});
        Self::new(&[RECORD, include_str!("release.ps1")], parameters, Vec::new())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_command_line_fits_cmd() {
        assert!(super::command_line().len() < 8000);
    }
}
