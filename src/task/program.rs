//! Loads a script or a task's executable, and prepares its text for the target's system.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};

use crate::model::{Content, Dialect, Error, FileEntry, Result, kind};
use crate::project::{Location, read_source_from, unreadable};

/// A program that is larger than this is taken for a binary, and sent as it is.
const MAX_SCRIPT_SIZE: u64 = 8 << 20;

/// An executable that is ready to be sent to a target, with the files that travel with it.
#[derive(Clone)]
pub struct Program {
    /// The executable's path among `files`.
    pub path: PathBuf,
    /// The command that the `#!` line names, or `sh` for text without one. It is empty for a
    /// binary.
    pub interpreter: Vec<String>,
    /// All the files to send. The executable comes first.
    pub(super) files: Vec<FileEntry>,
    /// The content that a PowerShell target gets in place of the executable in `files`.
    pub(super) for_windows: Content,
}

impl Program {
    /// Loads the executable at `location`. `path` is where it goes, relative to the folder that is
    /// made for it on the target.
    pub fn load(location: &Location, path: &Path) -> Result<Self> {
        let mut files = location.entries(path)?;
        let [
            FileEntry {
                content: content @ (Content::Bytes(_) | Content::OnDisk { .. }), mode, ..
            },
        ] = files.as_mut_slice()
        else {
            return Err(Error::new(kind::FILE, format!("{location} is a folder"))
                .hint("name the file to run"));
        };
        *mode = 0o700;
        if let Content::OnDisk { path, size: ..=MAX_SCRIPT_SIZE } = &*content {
            let mut bytes = Vec::new();
            File::open(path)
                .and_then(|file| file.take(MAX_SCRIPT_SIZE).read_to_end(&mut bytes))
                .map_err(|error| unreadable(&location.to_string(), &error))?;
            *content = Content::Bytes(bytes.into());
        }
        let for_windows = match &*content {
            Content::Bytes(script) if is_ps1(path) => Content::Bytes(add_byte_order_mark(script)),
            other => other.clone(),
        };
        let interpreter = match content {
            Content::Bytes(bytes) => {
                convert_windows_text(bytes);
                interpreter(bytes)
            }
            _ => Vec::new(),
        };
        Ok(Self { path: path.into(), interpreter, files, for_windows })
    }

    /// Returns the same program, to be sent with these files too.
    pub fn with_files(&self, files: &[FileEntry]) -> Self {
        let mut program = self.clone();
        program.files.extend_from_slice(files);
        program
    }

    /// Returns the files to send to a target of this dialect.
    pub fn files(&self, dialect: Dialect) -> Vec<FileEntry> {
        let mut files = self.files.clone();
        if dialect == Dialect::PowerShell
            && let Some(executable) = files.first_mut()
        {
            executable.content = self.for_windows.clone();
        }
        files
    }

    /// Returns whether the program's text reads an environment variable by name, as in `$NAME`,
    /// `${NAME}`, `$env:NAME` or `ENV['NAME']`.
    pub fn reads_variable(&self, name: &str) -> bool {
        let Some(FileEntry { content: Content::Bytes(text), .. }) = self.files.first() else {
            return false;
        };
        let is_in_a_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        memchr::memmem::find_iter(text, name).any(|at| {
            text[..at].last().is_some_and(|before| b"${:'\"%.".contains(before))
                && !text.get(at + name.len()).is_some_and(is_in_a_name)
        })
    }

    /// Returns the executable's text, unless it is a binary.
    pub(super) fn text(&self) -> Option<&str> {
        let Content::Bytes(bytes) = &self.files.first()?.content else { return None };
        str::from_utf8(bytes).ok()
    }

    pub fn is_powershell(&self) -> bool {
        is_ps1(&self.path)
    }

    pub fn extension(&self) -> Option<&str> {
        self.path.extension()?.to_str()
    }
}

fn is_ps1(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ps1"))
}

/// Adds a byte order mark to a UTF-8 script, without which Windows PowerShell would read it in the
/// machine's own code page. A signed script must stay as it is.
fn add_byte_order_mark(script: &Bytes) -> Bytes {
    let unsigned_utf8 = str::from_utf8(script).is_ok_and(|text| !text.contains("# SIG # Begin"));
    if unsigned_utf8 && !script.is_ascii() && Encoding::for_bom(script).is_none() {
        ["\u{FEFF}".as_bytes(), script].concat().into()
    } else {
        script.clone()
    }
}

fn shebang(script: &[u8]) -> Option<&[u8]> {
    script.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()
}

/// Converts a script that was saved on Windows for a POSIX target. Left as it is, it would name an
/// interpreter that ends in CR, hide its `#!` line behind a byte order mark, pass a CR to each
/// command, or be taken for a binary.
fn convert_windows_text(script: &mut Bytes) {
    match Encoding::for_bom(script) {
        // The rest is not decoded, since a shell script need not be valid UTF-8.
        Some((encoding, bom_length)) if encoding == UTF_8 && !script.contains(&0) => {
            *script = script.slice(bom_length..);
        }
        Some(_) if let Ok(source) = read_source_from(&script[..], "") => {
            *script = source.text.clone().into();
        }
        _ => {}
    }
    let is_text = !script.contains(&0);
    let first_line = script.split(|&byte| byte == b'\n').next().unwrap_or_default();
    if is_text && first_line.ends_with(b"\r") {
        let lines = script.split_inclusive(|&byte| byte == b'\n');
        let converted = lines.flat_map(|line| match line.strip_suffix(b"\r\n") {
            Some(text) => [text, b"\n"],
            None => [line, b""],
        });
        *script = converted.collect::<Vec<_>>().concat().into();
    }
}

fn interpreter(script: &[u8]) -> Vec<String> {
    let Some(line) = shebang(script) else {
        return if script.contains(&0) { Vec::new() } else { vec!["sh".into()] };
    };
    // The kernel reads the line as a program and at most one argument.
    let line = String::from_utf8_lossy(line);
    line.trim().splitn(2, [' ', '\t']).map(|word| word.trim().to_owned()).collect()
}
