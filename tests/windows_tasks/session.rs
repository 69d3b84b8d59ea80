//! Calls the PowerShell tasks on a stand-in machine, without Volley.

use std::cell::RefCell;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::Deref;
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use super::machine::Machine;
use super::{answer, pwsh};
use crate::support::{link_built_in_modules, package_task};

pub struct Session {
    machine: Machine,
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
        link_built_in_modules(&machine.path("modules"));
        let mut command = pwsh("tests/windows_tasks/session.ps1");
        command.arg(machine.path("modules")).env("HOME", machine.path(""));
        command.envs(machine.variables.iter().map(|it| it.split_once('=').unwrap()));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { machine, powershell: child.into() }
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
        assert_eq!(self.read("processes.out"), "", "{line}");
        let mut modules = fs::read_dir(self.path("modules")).unwrap().map(Result::unwrap);
        assert!(modules.all(|module| module.path().join("tasks").is_symlink()), "{line}");
        value
    }

    #[track_caller]
    pub fn package(&self, line: &str, expected: &str, changed: bool) -> Value {
        let line = package_task(line);
        let value = self.task(&line, expected, changed);
        assert!(self.leftovers().is_empty(), "{line}: {:?}", self.leftovers());
        value
    }
}

impl Deref for Session {
    type Target = Machine;

    fn deref(&self) -> &Machine {
        &self.machine
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // This closes its input, upon which it ends.
        let _ = self.powershell.get_mut().wait();
    }
}
