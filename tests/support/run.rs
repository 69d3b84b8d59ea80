//! A run of the binary, and what came of it.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{assert_has, wait_until};

pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub(super) fn start(command: Command, input: &str) -> Self {
        let mut running = Self::spawn(command);
        // It may well end without reading.
        let _ = running.child.stdin.take().unwrap().write_all(input.as_bytes());
        running
    }

    pub(super) fn converse(command: Command, prompt: &str, keys: &str) -> Outcome {
        let mut running = Self::spawn(command);
        running.wait_for(prompt);
        // Echo is switched off only just after the prompt is printed.
        std::thread::sleep(std::time::Duration::from_millis(if keys.is_empty() {
            0
        } else {
            1000
        }));
        let _ = running.child.stdin.as_mut().unwrap().write_all(keys.as_bytes());
        running.finish()
    }

    fn spawn(mut command: Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::piped())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    fn printed(&self) -> [String; 2] {
        [&self.stdout, &self.stderr]
            .map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned())
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        wait_until(&format!("{text:?} is printed"), || self.printed().concat().contains(text));
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn interrupt(&self) {
        self.signal(Signal::SIGINT);
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.child.id() as i32), signal).unwrap();
    }

    pub fn finish(mut self) -> Outcome {
        wait_until("volley ends", || self.child.try_wait().unwrap().is_some());
        let [stdout, stderr] = self.printed();
        assert!(!stderr.contains("panicked"), "{stderr}");
        Outcome { status: self.child.wait().unwrap().code().unwrap_or(-1), stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn failed(self) -> Self {
        self.exits(1)
    }

    #[track_caller]
    pub fn prints(self, parts: &[&str]) -> Self {
        assert_has(&self.stdout, parts);
        self
    }

    #[track_caller]
    pub fn complains(self, parts: &[&str]) -> Self {
        assert_has(&self.stderr, parts);
        self
    }

    #[track_caller]
    pub fn never_shows(self, text: &str) -> Self {
        // A run's id is the time, in which any digits may turn up by chance.
        let run_id = fancy_regex::Regex::new(r"\b\d{8}-\d{6}-\d{3}\b").unwrap();
        let shows = |stream: &str| run_id.replace_all(stream, "ID").contains(text);
        assert!(!shows(&self.stdout) && !shows(&self.stderr), "{text:?} is in {self:#?}");
        self
    }

    /// Returns standard error without the line that gives the run's id, which must be there.
    #[track_caller]
    pub fn stderr_without_id(&self) -> String {
        let (before, rest) = self.stderr.split_once("Run id: ").unwrap();
        format!("{before}{}", rest.split_once('\n').unwrap().1)
    }

    #[track_caller]
    pub fn document(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in {self:#?}"))
    }

    /// A target's result, from an action, a plan's return value or a plan's failure.
    #[track_caller]
    pub fn result(&self, target: &str) -> Value {
        let document = self.document();
        let results = [&document["items"], &document, &document["details"]["result_set"]];
        let mut results = results.into_iter().filter_map(Value::as_array).flatten();
        results
            .find(|it| it["target"] == target)
            .unwrap_or_else(|| panic!("no {target} in {document}"))
            .clone()
    }

    #[track_caller]
    pub fn value(&self, target: &str) -> Value {
        self.result(target)["value"].clone()
    }

    /// A target's error as `KIND ISSUE_CODE: MESSAGE (HINT)`.
    #[track_caller]
    pub fn error(&self, target: &str) -> String {
        let error = &self.value(target)["_error"];
        let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
        let (kind, code) = (text(&error["kind"]), text(&error["issue_code"]));
        format!("{kind} {code}: {} ({})", text(&error["msg"]), text(&error["details"]["hint"]))
    }
}
