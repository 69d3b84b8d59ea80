//! Calls the PowerShell tasks in one long-lived PowerShell, without Volley.

use std::cell::RefCell;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use super::machine::Machine;
use super::{answer, pwsh};
use crate::support::{REPOSITORY, Windows, link_built_in_modules, package_task};

/// `M` is where the tasks run: a stand-in machine, or a Windows host on Wine.
pub struct Session<M = Machine> {
    machine: M,
    /// The tasks' `_installdir`.
    modules: PathBuf,
    powershell: RefCell<Child>,
}

/// `NAME=VALUE` words and `--noop`, as on Volley's command line. Later words win.
fn parameters(words: &[String]) -> Value {
    let pairs = words.iter().map(|word| {
        let (name, text) = word.split_once('=').unwrap_or(("_noop", "true"));
        let parsed = serde_json::from_str(text).ok().filter(|_| name != "version");
        (name.to_owned(), parsed.unwrap_or_else(|| text.into()))
    });
    Value::Object(pairs.collect())
}

impl Session {
    pub fn start() -> Self {
        let machine = Machine::new();
        let modules = machine.path("modules");
        let mut command = pwsh("tests/windows_tasks/session.ps1");
        command.arg(&modules).env("HOME", machine.path(""));
        command.envs(machine.variables.iter().map(|it| it.split_once('=').unwrap()));
        Self::open(machine, modules, command)
    }

    #[track_caller]
    pub fn package(&self, line: &str, expected: &str, changed: bool) -> Value {
        let line = package_task(line);
        let value = self.task(&line, expected, changed);
        assert!(self.leftovers().is_empty(), "{line}: {:?}", self.leftovers());
        value
    }
}

impl Session<Windows> {
    pub fn on(host: Windows) -> Self {
        host.write("lab/session.ps1", include_str!("session.ps1"));
        let modules = host.path("lab/the modules");
        let line = r#"powershell.exe -NoProfile -NonInteractive -File C:\lab\session.ps1 "C:\lab\the modules""#;
        let mut command = Command::new("timeout");
        command.args([
            "600",
            &format!("{REPOSITORY}/tests/lab/lab"),
            "on",
            host.lab.network(),
            "1",
        ]);
        command.args(["lab-start", line]);
        Self::open(host, modules, command)
    }
}

impl<M> Session<M> {
    fn open(machine: M, modules: PathBuf, mut command: Command) -> Self {
        link_built_in_modules(&modules);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { machine, modules, powershell: child.into() }
    }

    /// `line` is the task and its parameters. `expected` is part of the result's `answer`.
    #[track_caller]
    pub fn task(&self, line: &str, expected: &str, changed: bool) -> Value {
        let value = self.call(line);
        assert!(
            answer(&value).contains(expected) && value["changed"] == changed,
            "{line}: expected {expected}, changed {changed}: {value:#}"
        );
        value
    }

    #[track_caller]
    pub fn call(&self, line: &str) -> Value {
        let words = shlex::split(line).unwrap();
        self.send(&words[0], &parameters(&words[1..]), false)
    }

    #[track_caller]
    pub fn send(&self, task: &str, parameters: &Value, noop: bool) -> Value {
        let mut call = json!({"task": task, "parameters": parameters});
        if noop {
            call["parameters"]["_noop"] = true.into();
        }
        let mut powershell = self.powershell.borrow_mut();
        let line = call.to_string() + "\n";
        powershell.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
        let mut printed = String::new();
        BufReader::new(powershell.stdout.as_mut().unwrap()).read_line(&mut printed).unwrap();
        assert!(printed.is_ascii(), "{printed}");
        let (code, output) = printed.split_once(' ').unwrap();
        let value: Value = serde_json::from_str(output).unwrap_or_else(|_| panic!("{output}"));

        assert_eq!(code, if value["_error"].is_null() { "0" } else { "1" }, "{line}");
        let mut modules = fs::read_dir(&self.modules).unwrap().map(Result::unwrap);
        assert!(modules.all(|module| module.path().join("tasks").is_symlink()), "{line}");
        value
    }
}

impl<M> Deref for Session<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.machine
    }
}

impl<M> Drop for Session<M> {
    fn drop(&mut self) {
        // This closes its input, upon which it ends.
        let _ = self.powershell.get_mut().wait();
    }
}
