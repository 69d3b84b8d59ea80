//! Payloads that run a command, a script or a task, and the one that ends them.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::files::{for_paths, write_inline};
use super::script::{Script, for_csh};
use super::{KeptFiles, Part, Payload};
use crate::model::{Content, FileEntry, ShellOptions, random_token};
use crate::shell::StopReason;

/// How many bytes a pipe always takes without a reader.
const SMALLEST_PIPE: usize = 512;

/// The private folder that a script or a task is copied to.
pub struct WorkFolder {
    pub path: String,
    pub cleanup: bool,
    /// Whether the user has chosen its name.
    is_named: bool,
}

impl WorkFolder {
    /// Chooses the folder's path. That of a step whose outcome is kept has a name that a later run
    /// can work out.
    pub fn new(shell: &ShellOptions, kept: Option<&KeptFiles>) -> Self {
        let token = kept.map_or_else(random_token, |files| files.folder_token.clone());
        let name = shell.script_dir.clone().unwrap_or_else(|| format!("volley-{token}"));
        Self {
            path: in_tmpdir(shell, &name),
            cleanup: shell.cleanup,
            is_named: shell.script_dir.is_some(),
        }
    }
}

pub(super) fn in_tmpdir(shell: &ShellOptions, name: &str) -> String {
    let tmpdir = shell.tmpdir.as_deref().unwrap_or("/tmp");
    let anchor = if tmpdir.starts_with('/') { "" } else { "./" };
    format!("{anchor}{}/{name}", tmpdir.trim_end_matches('/'))
}

/// Who has written a program, which says what it may do.
#[derive(Clone, Copy, PartialEq)]
pub enum ProgramOrigin {
    User,
    BuiltIn,
    /// The built-in task that lists the destination of a copy, which leaves no process behind.
    Survey,
}

/// The files that travel in the payload that runs a program, unless a fork server holds them.
pub(super) struct ProgramFiles {
    /// The work folder, for when no fork server has written the files to one.
    folder: String,
    opening: FolderOpening,
    entries: Vec<FileEntry>,
    /// How many of `entries`, from the first on, are the program's own. The rest are this step's.
    own_count: usize,
    /// Whether later steps of the same program may run from the same folder. Nothing in that is
    /// executable: the program is given to its interpreter, which saves a `chmod`.
    pub is_shared: bool,
}

impl ProgramFiles {
    pub fn own(&self) -> &[FileEntry] {
        self.split().0
    }

    pub fn size(&self) -> u64 {
        self.entries.iter().map(|entry| entry.content.size()).sum()
    }

    pub fn tmpdir(&self) -> &str {
        self.folder.rsplit_once('/').unwrap_or_default().0
    }

    fn split(&self) -> (&[FileEntry], &[FileEntry]) {
        self.entries.split_at(self.own_count.min(self.entries.len()))
    }

    /// Makes the work folder, and writes all of the files.
    pub fn write(&self, script: &mut Script) {
        open_folder(script, &self.folder, self.opening);
        write_inline(script, &self.entries);
        if !self.is_shared {
            make_executable(script, &self.entries);
        }
    }

    /// Finds the folder that the fork server has written the program's own files to, or else has
    /// the payload refuse to run.
    pub fn take_from_server(&self, script: &mut Script) {
        script.code(if self.is_shared {
            "_v_take_files || _v_refuse\n"
        } else {
            "_v_take_files && _v_has_umask_of_files || _v_refuse\n"
        });
    }

    /// Does what the fork server has left to do. A shared folder stays the server's.
    pub fn complete(&self, script: &mut Script) {
        if self.is_shared {
            return;
        }
        script.code("_v_owned=$_v_dir _v_ready_dir=$_v_dir\n");
        let (_, of_step) = self.split();
        if !of_step.is_empty() {
            write_inline(script, of_step);
        }
        make_executable(script, &self.entries);
    }
}

/// How to start a program that has been copied to the work folder.
pub struct ProgramSpec<'a> {
    pub path: &'a Path,
    pub origin: ProgramOrigin,
    /// How many of the files, from the first on, are the program's own and not just this step's.
    pub own_files: usize,
    /// The command from the option `interpreters`, if that has one for this kind of file.
    pub interpreter: Option<&'a [String]>,
    /// What to start it with where the folder allows nothing to be executed.
    pub fallback: &'a [String],
    pub arguments: &'a [String],
    pub environment: &'a [(String, String)],
    pub stdin: Option<&'a str>,
    /// The words of the option `shell-command`, if it is set.
    pub shell_command: &'a [String],
}

/// How to run a command.
pub struct CommandSpec<'a> {
    pub text: &'a str,
    pub environment: &'a [(String, String)],
    /// Without this the command is given to `sh`.
    pub login_shell: bool,
    /// Whether the text is to stay out of the shell's arguments, which other users can read.
    pub is_secret: bool,
    /// The words of the option `shell-command`. If it is set, it takes the place of `sh`.
    pub shell_command: &'a [String],
}

/// Defines `_v_hide_behind CODE`, which moves a command that has a secret to the environment, as
/// `_v_hidden`, and puts CODE in `_v_command`. CODE is to take it out again and run it. `_v_hide`
/// does that with the code for a shell like `sh`.
const HIDE: &str = concat!(
    r#"_v_hide_behind() { [ -z "$_v_is_secret" ] || "#,
    r#"{ export _v_hidden="$_v_command"; _v_command=$1; }; }"#,
    "\n",
    r#"_v_hide() { _v_hide_behind '_v_command=$_v_hidden; unset _v_hidden; eval " $_v_command"'; }"#,
    "\n"
);

/// Returns the payload that runs a command.
pub fn command(spec: &CommandSpec, tty: bool) -> Payload {
    let CommandSpec { text, environment, login_shell, is_secret, shell_command } = *spec;
    let mut payload =
        Payload { interactive: true, starts_login_shell: login_shell, ..Payload::new() };
    let script = &mut payload.body;
    script.line("_v_command=@@", &[&text]).code(before_user_code(tty));
    script.code(if is_secret { "_v_is_secret=yes\n" } else { "_v_is_secret=\n" }).code(HIDE);
    if login_shell {
        script.line("_v_for_csh=@@", &[&for_csh(text).unwrap_or_default()]);
        if is_secret {
            let encoded = utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
            script.line("_v_percent_encoded=@@", &[&encoded]);
        }
        script.include(include_str!("login.sh"));
        script.code("_v_run_command").code(no_input(tty)).code("\n_v_end $?\n");
    } else if !shell_command.is_empty() {
        define_shell_command(script, shell_command).code("(\n_v_hide\n");
        export(script, environment).code("_v_run_in_shell eval \" $_v_command\"\n");
        finish(script.code(")").code(no_input(tty)));
    } else {
        script.code("(\n_v_hide\n_v_mark_both begin\n");
        // The space keeps a leading dash from making an option of it.
        export(script, environment).code("exec /bin/sh -c \" $_v_command\" sh\n");
        finish(script.code(")").code(no_input(tty)));
    }
    payload
}

/// Returns the payload that copies some of a program's files, and leaves them for a later payload.
pub fn stage(folder: &WorkFolder, part: &Part, first: bool) -> Payload {
    let opening = if first { FolderOpening::New } else { FolderOpening::Staged };
    let mut payload = Payload { harmless: true, ..copy(folder, Some(part), opening) };
    payload.body.code("_v_owned=\n");
    payload
}

/// Returns the payload that copies the last of a program's files, if any are left, and runs it.
pub fn program(
    folder: &WorkFolder,
    part: Option<&Part>,
    first: bool,
    run: &ProgramSpec,
    tty: bool,
) -> Payload {
    // A program in a module's layout has been told the folder's path.
    let is_alone = run.path.components().count() == 1;
    let is_movable = first && folder.cleanup && !folder.is_named;
    let opening = if !first {
        FolderOpening::Staged
    } else if is_alone && is_movable {
        FolderOpening::NewOrReady
    } else {
        FolderOpening::New
    };
    let mut payload = match part {
        Some(Part::Inline(entries)) if is_movable => {
            let files = ProgramFiles {
                folder: folder.path.clone(),
                opening,
                entries: entries.clone(),
                own_count: run.own_files,
                is_shared: run.origin == ProgramOrigin::BuiltIn
                    && entries.len() == run.own_files
                    && !run.fallback.is_empty(),
            };
            Payload { files: Some(files), ..Payload::new() }
        }
        _ => copy(folder, part, opening),
    };
    payload.interactive = true;
    payload.leaves_no_daemon = run.origin == ProgramOrigin::Survey;
    let may_move = payload.files.is_some() && !is_alone;
    let script = &mut payload.body;
    // Only the shell knows whether a fork server has chosen another folder in `tmpdir`. So wherever
    // the program's input has the folder's name, which is random, the shell puts in the real one.
    let (tmpdir, name) = folder.path.rsplit_once('/').unwrap_or_default();
    let folder_name = may_move.then_some(name);
    if may_move {
        script.line("_v_dir_name=${_v_dir#@@/}", &[&tmpdir]);
    }
    script.line(r#"set -- "$_v_dir"/@@"#, &[&run.path.as_os_str().as_bytes()]);
    script.include(include_str!("runnable.sh"));
    match (run.interpreter, run.fallback) {
        (Some(interpreter), _) => script.code("set --").words(interpreter).code(" \"$1\"\n"),
        (None, []) => script.code("_v_runnable \"$1\" || _v_fault NOEXEC_ERROR\n"),
        (None, fallback) => {
            script.code("_v_runnable \"$1\" || set --").words(fallback).code(" \"$1\"\n")
        }
    };
    if !folder.cleanup {
        script.code("_v_owned=\n");
    }
    script.code(before_user_code(tty));
    let start = if run.shell_command.is_empty() {
        script.code("_v_mark_both begin\n");
        // A fork server's subshell has no session of its own, which a step needs to be ended alone.
        "exec ${_v_subshell:+setsid} \"$@\""
    } else {
        define_shell_command(script, run.shell_command);
        "_v_run_in_shell exec \"$@\""
    };
    if let Some(input) = run.stdin {
        // In the background, or a child that keeps the pipe open without reading would hold us up.
        let waits = input.len() > SMALLEST_PIPE;
        script.code("{ { ");
        for (index, piece) in split_at_name(input, folder_name).enumerate() {
            script.code(if index > 0 { r#"printf %s "$_v_dir_name"; "# } else { "" });
            script.print(piece.as_bytes()).code("; ");
        }
        script.code(if waits { "} & }" } else { "}; }" }).code(" 2>/dev/null | ");
    }
    script.code("(\n");
    for (name, value) in run.environment {
        script.code("export ");
        for (index, piece) in split_at_name(&format!("{name}={value}"), folder_name).enumerate() {
            script.code(if index > 0 { r#""$_v_dir_name""# } else { "" }).word(piece);
        }
        script.code("\n");
    }
    script.code(start).words(run.arguments).code("\n)");
    finish(script.code(if run.stdin.is_some() { "" } else { no_input(tty) }));
    payload
}

/// Returns the pieces of the text between the places where it has this name, if one is given.
fn split_at_name<'a>(text: &'a str, name: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    text.splitn(if name.is_some() { usize::MAX } else { 1 }, name.unwrap_or_default())
}

/// Returns the payload that ends the step which runs as `pid`, and removes its folder.
pub fn kill(
    pid: u32,
    folder: Option<&WorkFolder>,
    kept: Option<&KeptFiles>,
    reason: StopReason,
) -> Payload {
    let mut payload = Payload::new();
    payload.body.code("_v_reason=\n");
    if let Some(files) = kept {
        files.declare(&mut payload.body).line("_v_open_record && _v_reason=@@", &[&reason.word()]);
    }
    payload.body.line("_v_pid=@@", &[&pid.to_string()]).include(include_str!("kill.sh"));
    if let Some(folder) = folder {
        payload.body.append(&remove(folder).body);
    }
    payload
}

/// Returns the payload that removes a work folder, unless `cleanup` is off.
pub fn remove(folder: &WorkFolder) -> Payload {
    let mut payload = Payload::new();
    if folder.cleanup {
        payload.body.line("_v_owned=@@", &[&folder.path]);
    }
    payload
}

/// How a payload comes by its work folder.
#[derive(Clone, Copy)]
enum FolderOpening {
    New,
    /// A new folder is made, unless a fork server has one ready.
    NewOrReady,
    /// An earlier payload has made it.
    Staged,
}

fn copy(folder: &WorkFolder, part: Option<&Part>, opening: FolderOpening) -> Payload {
    let mut payload = Payload::new();
    open_folder(&mut payload.body, &folder.path, opening);
    if let Some(part) = part {
        part.write(&mut payload);
        make_executable(&mut payload.body, part.files());
    }
    payload
}

fn open_folder(script: &mut Script, path: &str, opening: FolderOpening) {
    // Without -p, so that a folder which somebody else has put there is never used.
    const MAKE: &str = "mkdir -m 700 \"$_v_dir\" || _v_fault TMPDIR_ERROR\n";
    script.line("_v_dir=@@", &[&path]);
    match opening {
        FolderOpening::New => script.code(MAKE),
        FolderOpening::NewOrReady => {
            script.code("[ -n \"$_v_ready_dir\" ] && _v_dir=$_v_ready_dir || ").code(MAKE)
        }
        FolderOpening::Staged => script.code("[ -d \"$_v_dir\" ] || _v_fault GONE_ERROR\n"),
    };
    script.code("_v_owned=$_v_dir\n");
}

fn make_executable(script: &mut Script, files: &[FileEntry]) {
    let executables = files.iter().filter(|file| file.mode & 0o100 != 0);
    let executables = executables.filter(|file| !matches!(file.content, Content::Folder));
    let paths = executables.map(|file| file.path.as_path());
    for_paths(script, paths, " || _v_fault CHMOD_ERROR\n", |script| {
        script.code("chmod u+x");
    });
}

fn define_shell_command<'a>(script: &'a mut Script, words: &[String]) -> &'a mut Script {
    script.code("_v_in_shell() { exec").words(words).code(" \"$1\"; }\n");
    script.include(include_str!("shell_command.sh"))
}

fn export<'a>(script: &'a mut Script, environment: &[(String, String)]) -> &'a mut Script {
    for (name, value) in environment {
        script.line("export @@", &[&format!("{name}={value}")]);
    }
    script
}

/// Nobody types at the terminal, so a read from it is made to find the end of input at once.
fn before_user_code(tty: bool) -> &'static str {
    if tty { "stty -icanon min 0 time 0 <&1 2>/dev/null\n_v_outlast\n" } else { "_v_outlast\n" }
}

/// The step must never read the payload's own input.
fn no_input(tty: bool) -> &'static str {
    if tty { " <&1" } else { " </dev/null" }
}

/// Descriptor 7 is the record of a step whose outcome is kept, which only its helpers may hold.
fn finish(script: &mut Script) {
    script.code(" 7>&-\n_v_end $?\n");
}
