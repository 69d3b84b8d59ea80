//! A project and a home folder of their own for one test.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::{Outcome, REPOSITORY, Running, is_running, volley};

pub struct Project {
    scratch: TempDir,
    env: Vec<(String, String)>,
    /// Words that go in front of `volley`.
    wrapper: Vec<String>,
    cwd: String,
    /// Whether `box` and `box2` speak PowerShell.
    pub powershell: bool,
    /// Whether they are this machine, and no container.
    pub(super) is_on_this_machine: bool,
    /// The namespace of their process ids, as /proc names it, if that is not the test's own.
    pid_namespace: Option<PathBuf>,
}

impl Project {
    pub fn empty() -> Self {
        Self::within(&std::env::temp_dir())
    }

    /// An empty project somewhere in this folder.
    pub(super) fn within(folder: &Path) -> Self {
        let scratch = tempfile::tempdir_in(folder).unwrap();
        let (env, wrapper, cwd, pid_namespace) = Default::default();
        let project = Self {
            scratch,
            env,
            wrapper,
            cwd,
            powershell: false,
            is_on_this_machine: true,
            pid_namespace,
        };
        for folder in ["", "../home", "../tmp"] {
            fs::create_dir_all(project.path(folder)).unwrap();
        }
        project
    }

    /// The module `demo`, with no inventory.
    pub fn named() -> Self {
        let project = Self::empty();
        project.write("bolt-project.yaml", "name: demo\n");
        project
    }

    /// Its targets `box` and `box2` are this machine, and `down` cannot be reached.
    pub fn local() -> Self {
        let project = Self::named();
        project.inventory("local", "");
        project
    }

    pub(super) fn inventory(&self, transport: &str, options: &str) {
        let tmpdir = self.absolute("../tmp");
        self.write(
            "inventory.yaml",
            format!(
                "config: {{transport: {transport}, {transport}: {{tmpdir: '{tmpdir}', {options}}}}}\n\
                 groups:\n\
                 - {{name: both, targets: [{{name: box, vars: {{weight: 3}}}}, {{name: box2}}]}}\n\
                 - {{name: broken, targets: [{{name: down, uri: 'ssh://127.0.0.1:1'}}]}}\n\
                 - {{name: spare, targets: []}}\n"
            ),
        );
    }

    pub(super) fn with_powershell(mut self) -> Self {
        self.powershell = true;
        self
    }

    pub fn with_pid_namespace(mut self, namespace: &str) -> Self {
        self.pid_namespace = Some(namespace.into());
        self
    }

    /// The id by which the test knows the process that has the id `pid` on `box`, unless that is in
    /// another namespace and has gone.
    pub fn own_pid(&self, pid: &str) -> Option<String> {
        let Some(namespace) = &self.pid_namespace else { return Some(pid.trim().into()) };
        let is_it = |process: &fs::DirEntry| {
            let ids = || fs::read_to_string(process.path().join("status")).unwrap_or_default();
            let ends_ids = |line: &str| line.ends_with(&format!("\t{}", pid.trim()));
            fs::read_link(process.path().join("ns/pid")).is_ok_and(|it| it == *namespace)
                && ids().lines().any(|line| line.starts_with("NSpid:") && ends_ids(line))
        };
        fs::read_dir("/proc").unwrap().flatten().find(is_it)?.file_name().into_string().ok()
    }

    /// Whether the process that has this id on `box` is still running.
    pub fn is_running(&self, pid: &str) -> bool {
        self.own_pid(pid).is_some_and(|pid| is_running(&pid))
    }

    /// The one that is meant for the dialect of `box`.
    pub fn pick<T>(&self, posix: T, powershell: T) -> T {
        if self.powershell { powershell } else { posix }
    }

    /// `command run` on the one that is meant for the dialect of `box`, as a command line.
    pub fn command(&self, posix: &str, powershell: &str) -> String {
        format!("command run {}", shlex::try_quote(self.pick(posix, powershell)).unwrap())
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn wrapped_in(mut self, words: &[&str]) -> Self {
        self.wrapper.extend(words.iter().map(|word| word.to_string()));
        self
    }

    pub fn cd(mut self, folder: &str) -> Self {
        self.cwd = folder.into();
        self
    }

    /// `../home` is the home folder, and `../tmp` the targets' `tmpdir`.
    pub fn path(&self, relative: &str) -> PathBuf {
        let scratch = self.scratch.path().canonicalize().unwrap();
        match relative.strip_prefix("../") {
            Some(beside) => scratch.join(beside),
            None => scratch.join("project").join(relative).components().collect(),
        }
    }

    pub fn absolute(&self, relative: &str) -> String {
        self.path(relative).display().to_string()
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Writes the task `demo::NAME`.
    pub fn task(&self, name: &str, metadata: &str, script: &str) -> &Self {
        self.write(&format!("tasks/{name}.json"), metadata);
        self.write(&format!("tasks/{name}.sh"), format!("#!/bin/sh\n{script}\n"))
    }

    /// Writes the task `demo::NAME` in the dialect of `box`.
    pub fn implementation(
        &self,
        name: &str,
        metadata: &str,
        posix: &str,
        powershell: &str,
    ) -> &Self {
        if !self.powershell {
            return self.task(name, metadata, posix);
        }
        self.write(&format!("tasks/{name}.json"), metadata);
        self.write(&format!("tasks/{name}.ps1"), powershell)
    }

    /// Writes the plan `demo::NAME`, whose text starts on line 2.
    pub fn plan(&self, name: &str, text: &str) -> &Self {
        let text = text.trim_start_matches('\n');
        self.write(&format!("plans/{name}.yaml"), format!("syntax: jinja\n{text}\n"))
    }

    /// Copies a folder's content in, passing each file's text through `edit`.
    pub fn copy_from(&self, folder: &Path, edit: impl Fn(&str) -> String) {
        for entry in walkdir::WalkDir::new(folder).into_iter().map(Result::unwrap) {
            if entry.file_type().is_file() {
                let relative = entry.path().strip_prefix(folder).unwrap().to_str().unwrap();
                self.write(relative, edit(&fs::read_to_string(entry.path()).unwrap()));
            }
        }
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    pub fn has(&self, relative: &str) -> bool {
        self.path(relative).exists()
    }

    /// What a folder holds, sorted.
    pub fn list(&self, relative: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(relative)).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The command line is split as a shell would split it.
    pub fn run(&self, line: &str) -> Outcome {
        self.start(line).finish()
    }

    pub fn json(&self, line: &str) -> Outcome {
        self.run(&format!("--format json {line}"))
    }

    pub fn start(&self, line: &str) -> Running {
        self.start_with(&shlex::split(line).unwrap(), "")
    }

    pub fn run_with_input(&self, line: &str, input: &str) -> Outcome {
        self.start_with(&shlex::split(line).unwrap(), input).finish()
    }

    pub fn start_with(&self, arguments: &[String], input: &str) -> Running {
        // In a session of its own it has no terminal to ask questions on.
        let mut command = Command::new("setsid");
        command.args(&self.wrapper).arg(volley()).args(arguments);
        Running::start(self.prepare(command), input)
    }

    /// Runs a script as a CI server does, with `volley` on its path.
    pub fn run_script(&self, script: &str) -> Outcome {
        let mut command = Command::new("setsid");
        let script = format!("volley() {{ \"$0\" \"$@\"; }}\n{script}");
        command.args(&self.wrapper).args(["bash", "-ec", &script]).arg(volley());
        Running::start(self.prepare(command), "").finish()
    }

    /// Runs a command line on a terminal, typing `keys` once `prompt` has been printed.
    pub fn run_on_terminal(&self, line: &str, prompt: &str, keys: &str) -> Outcome {
        let line = format!("stty cols 100 rows 30; '{}' {line}", volley());
        let mut command = Command::new("script");
        command.args(["-qec", &line, "/dev/null"]);
        let mut command = self.prepare(command);
        command.env("TERM", "xterm");
        Running::converse(command, prompt, keys)
    }

    fn prepare(&self, mut command: Command) -> Command {
        command.current_dir(self.path(&self.cwd)).env_clear();
        let path = format!("{REPOSITORY}/tests/support/bin:{}", std::env::var("PATH").unwrap());
        command.env("PATH", path).env("HOME", self.path("../home"));
        command.env("VOLLEY_SYSTEM_SSH_CONFIG", "/dev/null");
        command.env("LANG", "C.UTF-8").envs(self.env.iter().cloned());
        command
    }
}

/// A step whose run was killed leaves a process that waits 20 hours to remove its kept outcome.
impl Drop for Project {
    fn drop(&mut self) {
        let folders = ["tmp", "fleet"].map(|name| self.scratch.path().join(name));
        let files = folders.into_iter().flat_map(|it| walkdir::WalkDir::new(it).max_depth(2));
        for file in files.flatten().filter(|it| it.path().extension() == Some("record".as_ref())) {
            // Those in a container have other ids, and end with it.
            if self.is_on_this_machine {
                dismiss_sleepers(&fs::read_to_string(file.path()).unwrap_or_default());
            }
            let witness = Path::new("/dev/shm").join(file.file_name()).with_extension("witness");
            let _ = fs::remove_file(witness);
        }
    }
}

/// Ends those that a kept outcome's record names.
pub fn dismiss_sleepers(record: &str) {
    for id in record.lines().filter_map(|line| line.strip_prefix("sleeper ")?.parse().ok()) {
        let arguments = fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default();
        if arguments.contains("volley-expiry") {
            let _ = kill(Pid::from_raw(id), Signal::SIGUSR1);
        }
    }
}
