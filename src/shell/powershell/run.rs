//! The payloads that run a command, a script or a task.

use std::time::Duration;

use serde_json::json;

use super::kept::{KeepSpec, SLACK};
use super::payload::{OPTIONS, Payload, RECEIVE, RECORD, VALUES, one_line};
use super::quote::{argument, argument_through_cmd, batch_argument};
use super::values;
use crate::model::{Error, FileEntry, Json, JsonMap, Result, ShellOptions, kind, random_token};

const SCRIPTS: [&str; 5] =
    [RECEIVE, RECORD, include_str!("keep.ps1"), include_str!("watch.ps1"), include_str!("run.ps1")];
/// The variable that gives cmd.exe the script's path. On its command line, a `%` in the path would
/// be expanded, but what a variable expands to is left alone.
const SCRIPT_VARIABLE: &str = "VOLLEY_SCRIPT";
/// The child's whole program. It reads host.ps1 and its values from its input.
const HOST: &str =
    "$_volley = @($input); . ([ScriptBlock]::Create($_volley[0].Replace([char]9, [char]10)))";
/// Windows' limit for a whole command line, less room for the paths.
const MAX_COMMAND_LINE: usize = 30_000;

/// Text that the target replaces with a path which only it knows.
pub struct Placeholder(pub String);

impl Default for Placeholder {
    fn default() -> Self {
        Self(format!("volley path {}", random_token()))
    }
}

/// The arguments of a script or a task.
pub enum Arguments<'a> {
    Listed(&'a [String]),
    /// Named parameters, which only a .ps1 script can take.
    Named(&'a JsonMap),
    /// The parameters of a .ps1 task, which gets only those that it declares.
    Declared(&'a JsonMap),
}

/// How to run a command, a script or a task on a PowerShell target.
pub struct ProgramSpec<'a> {
    pub shell: &'a ShellOptions,
    pub environment: &'a [(String, String)],
    pub stdin: Option<&'a str>,
    /// Stands for the work folder in `environment` and `stdin`.
    pub folder: &'a Placeholder,
    /// How long the target may collect output before it sends it.
    pub hold: Duration,
    /// This is set if the target is to keep the outcome.
    pub keep: Option<KeepSpec>,
}

/// The process that a payload starts for the user's code.
struct Child {
    /// The program to start. `None` means the same PowerShell that runs the payload.
    program: Option<String>,
    arguments: String,
    /// The parameters of host.ps1, if that runs the user's code.
    hosted: Option<Json>,
    /// Whether the arguments name the script by `SCRIPT_VARIABLE`.
    needs_script_variable: bool,
}

impl Child {
    fn hosted(program: Option<&String>, parameters: Json) -> Self {
        let arguments = format!("{OPTIONS} -Command {}", argument(HOST));
        let hosted = Some(parameters);
        Self { program: program.cloned(), arguments, hosted, needs_script_variable: false }
    }

    fn new<'a>(program: Option<&str>, words: impl IntoIterator<Item = &'a str>) -> Self {
        let arguments = Vec::from_iter(words.into_iter().map(argument)).join(" ");
        let program = program.map(str::to_owned);
        Self { program, arguments, hosted: None, needs_script_variable: false }
    }

    /// Has cmd.exe run `command`, which may be empty, with the script and then `arguments`. With
    /// /s, it removes the outer quotes and no others.
    fn through_cmd(
        command: &str,
        arguments: &[String],
        quote: fn(&str) -> Result<String>,
    ) -> Result<Self> {
        let mut line = format!("{command}\"%{SCRIPT_VARIABLE}%\"");
        for argument in arguments {
            line += &format!(" {}", quote(argument)?);
        }
        let arguments = format!("/d /v:off /s /c \"{line}\"");
        let program = Some("cmd.exe".into());
        Ok(Self { program, arguments, hosted: None, needs_script_variable: true })
    }
}

impl ProgramSpec<'_> {
    pub fn command(&self, text: &str) -> Result<Payload> {
        let child = Child::hosted(None, json!({"command": text}));
        self.payload(child, None, &Placeholder::default(), Vec::new())
    }

    /// Returns the payload that copies `files` and runs the one at `path`. `interpreter` is from
    /// the option `interpreters`.
    pub fn program(
        &self,
        path: &str,
        files: Vec<FileEntry>,
        interpreter: Option<&[String]>,
        arguments: &Arguments,
    ) -> Result<Payload> {
        let file = Placeholder::default();
        let name = path.rsplit('/').next().unwrap_or(path);
        let extension = name.rsplit_once('.').map(|(_, it)| it.to_lowercase()).unwrap_or_default();
        let (listed, named) = match *arguments {
            Arguments::Listed(listed) => (listed, None),
            Arguments::Named(named) | Arguments::Declared(named) => (&[][..], Some(named)),
        };
        let words = || std::iter::once(&file.0).chain(listed).map(String::as_str);
        let is_enabled = || {
            let mut enabled = self.shell.extensions.iter().chain(self.shell.interpreters.keys());
            enabled.any(|it| it.eq_ignore_ascii_case(&extension))
        };
        let child = match (extension.as_str(), interpreter) {
            ("ps1", _) if self.stdin.is_none() => {
                let is_task = matches!(arguments, Arguments::Declared(_));
                let named = named.cloned().unwrap_or_default();
                let parameters = json!({"arguments": listed, "named": named, "isTask": is_task});
                Child::hosted(interpreter.and_then(<[_]>::first), parameters)
            }
            (_, Some([program, options @ ..])) => {
                Child::new(Some(program), options.iter().map(String::as_str).chain(words()))
            }
            ("ps1", _) => Child::new(None, OPTIONS.split(' ').chain(["-File"]).chain(words())),
            ("rb", _) => Child::new(Some("ruby.exe"), words()),
            ("pp", _) => Child::through_cmd("puppet.bat apply ", listed, argument_through_cmd)?,
            ("exe", _) if is_enabled() => Child::new(Some(&file.0), words().skip(1)),
            ("bat" | "cmd", _) if is_enabled() => Child::through_cmd("", listed, batch_argument)?,
            _ if is_enabled() => Child::through_cmd("", listed, argument_through_cmd)?,
            _ => return Err(not_enabled(name, &extension)),
        };
        self.payload(child, Some(path), &file, files)
    }

    fn payload(
        &self,
        child: Child,
        path: Option<&str>,
        file: &Placeholder,
        files: Vec<FileEntry>,
    ) -> Result<Payload> {
        let mut texts = self.environment.iter().map(|(_, value)| value).chain([&child.arguments]);
        if texts.any(|text| text.contains('\0')) {
            return Err(Error::new(
                kind::INVALID_INPUT,
                "An argument or variable holds a NUL character",
            )
            .hint("no program can be given one; encode the value, for instance in base64"));
        }
        if child.arguments.encode_utf16().count() > MAX_COMMAND_LINE {
            return Err(Error::new(kind::INVALID_INPUT, "The arguments are too long for Windows")
                .hint("upload the data as a file, or pass it to a task on stdin"));
        }
        let stdin = match &child.hosted {
            Some(parameters) => {
                let read =
                    ["$_volleyValues = & {", VALUES, "Read-Values $_volley[1].Split(' ')", "}"];
                let host = ["$_volley = @{}", include_str!("tables.ps1"), include_str!("host.ps1")];
                let script = one_line(&[&read[..], &host].concat());
                format!("{script}\n{}", values::encode(parameters))
            }
            None => ascii_json(self.stdin.unwrap_or_default()),
        };
        let shell = self.shell;
        let mut environment = self.environment.to_vec();
        if child.needs_script_variable {
            environment.push((SCRIPT_VARIABLE.into(), file.0.clone()));
        }
        let kept = self.keep.as_ref().map(|keep| {
            let limit = keep.max_output.saturating_add(SLACK);
            json!({"names": keep.names, "limit": limit})
        });
        let parameters = json!({
            "path": path,
            "tmpdir": shell.tmpdir,
            "folder": shell.script_dir.clone().unwrap_or_else(|| format!("volley-{}", random_token())),
            "cleanup": shell.cleanup || path.is_none(),
            "program": child.program,
            "arguments": child.arguments,
            "hosted": child.hosted.is_some(),
            "environment": environment,
            "stdin": stdin,
            "folderMark": self.folder.0,
            "fileMark": file.0,
            "hold": self.hold.as_millis() as u64,
            "kept": kept,
        });
        let token = self.keep.as_ref().map_or_else(random_token, |keep| keep.names.token.clone());
        Ok(Payload::with_token(token, &SCRIPTS, parameters, files))
    }
}

/// Escapes all but ASCII in a JSON text, so that it reads alike in every code page.
fn ascii_json(json: &str) -> String {
    let mut ascii = String::with_capacity(json.len());
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(byte.into()),
            _ => ascii += &format!("\\u{unit:04x}"),
        }
    }
    ascii
}

fn not_enabled(name: &str, extension: &str) -> Error {
    let hint = match extension {
        "" | "sh" => "give it an implementation in PowerShell, or leave this target out".into(),
        _ => format!("name its program under `interpreters`, or add .{extension} to `extensions`"),
    };
    Error::new(
        kind::TASK_FILE,
        format!("{name} is not a kind of file that this PowerShell target runs"),
    )
    .code("FILETYPE_ERROR")
    .hint(hint)
}
