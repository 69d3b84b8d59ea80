//! Gets the passwords of Ansible Vault from files, from programs and from the operator.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use secrecy::{ExposeSecret, SecretSlice};

use super::ignored_settings::config_files;
use crate::model::{Error, Result, Secret, Workstation, describe_io, kind};
use crate::project::{read_bytes, read_source, unreadable};

/// How long a program may take to print a password. It may well have to ask for a passphrase.
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(300);
/// The most bytes that are read of what a program prints.
const MAX_PRINTED: u64 = 1 << 20;

/// A password, which to Ansible is any bytes.
pub type Password = SecretSlice<u8>;
/// A function that asks the operator a question, without echo. It belongs to a higher layer.
pub type Ask = fn(&str) -> Result<Secret>;

/// Where one password comes from.
#[derive(Clone)]
pub enum PasswordSource {
    /// A file that holds the password, or a program that prints it.
    File(PathBuf),
    Prompt(Ask),
}

impl PasswordSource {
    /// Returns the file that Ansible uses without being told to, if one is named: in the
    /// environment, or else in ansible.cfg.
    pub fn configured(workstation: &Workstation) -> Option<Self> {
        if let Some(file) = workstation.var("ANSIBLE_VAULT_PASSWORD_FILE") {
            return Some(Self::File(workstation.expand(file, &workstation.cwd)));
        }
        // In a folder that everyone can write to, anyone could name a program to be run.
        let is_trusted = |config: &PathBuf| {
            let folder = config.parent().and_then(|folder| folder.metadata().ok());
            folder.is_some_and(|folder| folder.permissions().mode() & 0o002 == 0)
        };
        let config = config_files(workstation).find(is_trusted)?;
        let source = read_source(&config).ok()?;
        let mut settings = source.text.lines().filter_map(|line| line.split_once(['=', ':']));
        let (_, value) = settings.find(|(name, _)| name.trim() == "vault_password_file")?;
        let file = value.split(" ;").next().map(str::trim).filter(|file| !file.is_empty())?;
        Some(Self::File(workstation.expand(file, config.parent()?)))
    }

    /// Returns what messages call the password.
    pub fn describe(&self) -> String {
        match self {
            Self::File(file) => format!("the password from {}", file.display()),
            Self::Prompt(_) => "the password that was typed".into(),
        }
    }

    /// Returns whether the password can be had without a question or a program, and again later.
    pub fn is_plain_file(&self) -> bool {
        matches!(self, Self::File(file) if file.is_file() && !is_program(file))
    }

    pub fn read(&self) -> Result<Password> {
        let password = match self {
            Self::Prompt(ask) => {
                let hint = "run on a terminal, or give --vault-password-file";
                let answer = ask("Vault password").map_err(|error| error.hint(hint))?;
                answer.expose_secret().as_bytes().trim_ascii().to_vec()
            }
            Self::File(file) if is_program(file) => run(file)?,
            Self::File(file) => {
                let name = file.display().to_string();
                let opened = File::open(file).map_err(|error| unreadable(&name, &error))?;
                read_bytes(opened, &name)?.trim_ascii().to_vec()
            }
        };
        if password.is_empty() {
            return Err(Error::new(kind::FILE, format!("{} is empty", self.describe()))
                .hint("check what was to supply it"));
        }
        Ok(password.into())
    }
}

/// Returns whether the file is a script or a binary that may be run. On some file systems every
/// file is executable, and a password must not be handed to a shell as if it were a command.
fn is_program(file: &Path) -> bool {
    let is_executable =
        |it: std::fs::Metadata| it.is_file() && it.permissions().mode() & 0o111 != 0;
    let mut start = Vec::new();
    file.metadata().is_ok_and(is_executable)
        && File::open(file).and_then(|it| it.take(16).read_to_end(&mut start)).is_ok()
        && (start.starts_with(b"#!") || start.contains(&0))
}

/// Runs a program, and returns what it prints, without line ends around it. The program keeps
/// standard error and the terminal, so that it can ask its own questions. It does not get standard
/// input, which may hold the command's parameters.
fn run(program: &Path) -> Result<Vec<u8>> {
    let failed = |why: String| {
        Error::new(kind::FILE, format!("the password program {} {why}", program.display()))
            .hint("try it by itself; it must print the password, and exit with 0")
    };
    let mut command = Command::new(program);
    // Ansible tells a program with such a name which password is wanted.
    if program.file_stem().is_some_and(|stem| stem.to_string_lossy().ends_with("-client")) {
        command.args(["--vault-id", "default"]);
    }
    let input = File::open("/dev/tty").map_or_else(|_| Stdio::null(), Stdio::from);
    let mut child = command
        .stdin(input)
        .stdout(Stdio::piped())
        .spawn()
        .map_err(|error| failed(format!("did not start: {}", describe_io(&error))))?;
    let Some((status, mut printed)) = wait_with_deadline(&mut child) else {
        let _ = child.kill().and_then(|()| child.wait());
        return Err(failed(format!("did not end within {} s", PROGRAM_TIMEOUT.as_secs())));
    };
    if !status.success() {
        return Err(failed(format!("failed ({status})")));
    }
    while printed.pop_if(|last| b"\r\n".contains(last)).is_some() {}
    Ok(printed.into_iter().skip_while(|byte| b"\r\n".contains(byte)).collect())
}

/// Returns how the program has ended and what it has printed, or `None` if its time is up.
fn wait_with_deadline(child: &mut Child) -> Option<(ExitStatus, Vec<u8>)> {
    let start = Instant::now();
    let output = child.stdout.take()?;
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut printed = Vec::new();
        let _ = output.take(MAX_PRINTED).read_to_end(&mut printed);
        sender.send(printed)
    });
    let printed = receiver.recv_timeout(PROGRAM_TIMEOUT).ok()?;
    while start.elapsed() < PROGRAM_TIMEOUT {
        match child.try_wait().ok()? {
            Some(status) => return Some((status, printed)),
            None => std::thread::sleep(Duration::from_millis(2)),
        }
    }
    None
}
