//! A container engine of the test's own, in namespaces with no route out; see tests/containers/engine.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::{Project, REPOSITORY};

pub struct Engine {
    /// The name of its transport.
    pub name: &'static str,
    script: Child,
    folder: TempDir,
}

impl Engine {
    pub fn start(name: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut command = Command::new(format!("{REPOSITORY}/tests/containers/engine"));
        command.arg(name).arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut engine = Self { name, script: command.spawn().unwrap(), folder };
        let mut line = String::new();
        BufReader::new(engine.script.stdout.take().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "ready\n", "{:?}", fs::read_to_string(engine.path("log")));
        engine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The variables that lead a client to this engine, and to no other.
    fn environment(&self) -> [(&str, String); 4] {
        let folder = self.folder.path().display();
        [
            ("PATH", format!("{folder}/bin:/usr/bin:/bin")),
            ("DOCKER_HOST", format!("unix://{folder}/docker.sock")),
            ("LXD_DIR", format!("{folder}/lxd")),
            ("LXD_CONF", format!("{folder}/lxc")),
        ]
    }

    /// Runs shell code that has the engine's client, and `launch`. Returns what it prints.
    #[track_caller]
    pub fn sh(&self, code: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", code]).env_clear().envs(self.environment());
        let output = command.env("HOME", self.path("home")).output().unwrap();
        assert!(output.status.success(), "{code}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().into()
    }

    /// Runs shell code in a container, without Volley.
    #[track_caller]
    pub fn inside(&self, container: &str, code: &str) -> String {
        let code = shlex::try_quote(code).unwrap();
        self.sh(&match self.name {
            "lxd" => format!("lxc exec {container} -- sh -c {code}"),
            client => format!("{client} exec {container} sh -c {code}"),
        })
    }

    /// Like `Project::local`, but `box` and `box2` are this container, which has the project's
    /// folders at the same paths.
    pub fn project(&self, container: &str, options: &str) -> Project {
        let mut project = Project::within(&self.path("shared"));
        project.is_on_this_machine = false;
        project.write("bolt-project.yaml", "name: demo\n");
        project.inventory(self.name, &format!("host: {container}, {options}"));
        // By this a test finds the clients that the project's runs have started.
        let root = project.absolute("");
        let project = project.env("TEST_PROJECT", &root);
        self.environment().iter().fold(project, |project, (name, value)| project.env(name, value))
    }
}

/// The end of its input ends the script, and every process in its namespaces.
impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.script.wait();
    }
}
