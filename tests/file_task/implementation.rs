//! Either implementation of the task, with a folder to work in that the test can look at.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Lab, Project, REPOSITORY};
use crate::tables::harness::Call;
use crate::windows_tasks::session::Session;

pub struct Implementation {
    pub project: Project,
    /// The folder to work in, as the task knows it, with a separator at its end.
    pub prefix: String,
    /// A long-lived PowerShell, where a call costs a tenth as much as through Volley.
    session: Option<Session>,
}

pub fn sha256(content: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(content))
}

impl Implementation {
    pub fn shell() -> Self {
        let project = Project::local();
        let scratch = project.absolute("../tmp");
        let prefix = project.absolute("C/work") + "/";
        Self::new(project.env("TMPDIR", &scratch), prefix, None)
    }

    /// The shell implementation, in the lab's BusyBox and with its tools.
    pub fn busybox() -> Self {
        let program = Lab::up("apt", 1).on(1, "base64 -w0 /bin/busybox");
        let project = Project::named();
        project.write("bin/program", BASE64_STANDARD.decode(program).unwrap());
        // A file that this process has written cannot be run while a fork of it has it open.
        let install = "install program busybox && ./busybox --install -s .";
        let mut command = Command::new("sh");
        assert!(
            command
                .args(["-c", install])
                .current_dir(project.path("bin"))
                .status()
                .unwrap()
                .success()
        );
        Self::with_tools(project, "")
    }

    /// The shell implementation, with stand-ins for the tools in which the BSDs and macOS differ from GNU.
    pub fn bsd() -> Self {
        let project = Project::named();
        fs::create_dir(project.path("bin")).unwrap();
        let link =
            |target: &str, name: &str| symlink(target, project.path("bin").join(name)).unwrap();
        link("/bin/sh", "sh");
        for tool in "chmod chown cp date dd df ln ls mkdir mv readlink sha256 stat".split(' ') {
            link(&format!("{REPOSITORY}/tests/file_task/bsd-tool"), tool);
        }
        // The tasks also look in /usr/bin, so what those systems lack is hidden there.
        let hide = "for tool in getent getfacl lsattr setsid sha256sum timeout
                    do /bin/mount --bind /dev/null /usr/bin/$tool 2>/dev/null; done; exec \"$@\"";
        let unshared = ["/usr/bin/unshare", "--mount", "/bin/sh", "-c", hide, "sh"];
        Self::with_tools(project.wrapped_in(&unshared), ":/usr/bin")
    }

    /// The tools in the project's folder `bin` come first on the PATH.
    fn with_tools(project: Project, rest_of_path: &str) -> Self {
        let (tools, scratch) = (project.absolute("bin"), project.absolute("../tmp"));
        let local = json!({"tmpdir": scratch, "interpreters": {".sh": format!("{tools}/sh")}});
        let target = json!({"name": "box", "config": {"transport": "local", "local": local}});
        project.write("inventory.yaml", json!({"targets": [target]}).to_string());
        let prefix = project.absolute("C/work") + "/";
        Self::new(
            project.env("PATH", &(tools + rest_of_path)).env("TMPDIR", &scratch),
            prefix,
            None,
        )
    }

    pub fn powershell() -> Self {
        Self::new(Project::empty(), r"C:\work\".into(), Some(Session::start()))
    }

    fn new(project: Project, prefix: String, session: Option<Session>) -> Self {
        let this = Self { project, prefix, session };
        this.reset(&[]);
        this
    }

    pub fn pick<T>(&self, posix: T, powershell: T) -> T {
        if self.session.is_some() { powershell } else { posix }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.on_machine("C/work").join(name)
    }

    fn on_machine(&self, relative: &str) -> PathBuf {
        self.session.as_ref().map_or_else(|| self.project.path(relative), |it| it.path(relative))
    }

    /// Leaves only these in the folder, each `NAME=CONTENT`, `NAME/` or `NAME->TARGET`.
    pub fn reset(&self, entries: &[&str]) {
        let _ = fs::remove_dir_all(self.path(""));
        fs::create_dir_all(self.path("")).unwrap();
        self.add(entries);
    }

    /// Adds entries as `reset` does, or overwrites them.
    pub fn add(&self, entries: &[&str]) {
        for entry in entries {
            match (entry.split_once('='), entry.split_once("->")) {
                (Some((name, content)), _) => fs::write(self.path(name), content),
                (_, Some((name, target))) => symlink(target, self.path(name)),
                _ => fs::create_dir(self.path(entry)),
            }
            .unwrap();
        }
    }

    fn walk(&self) -> impl Iterator<Item = walkdir::DirEntry> {
        walkdir::WalkDir::new(self.path("")).sort_by_file_name().into_iter().map(Result::unwrap)
    }

    /// All that the folder holds, as `reset` takes it.
    pub fn entries(&self) -> Vec<String> {
        let describe = |entry: walkdir::DirEntry| {
            let name = entry.path().strip_prefix(self.path("")).unwrap().display();
            if entry.path_is_symlink() {
                format!("{name}->{}", fs::read_link(entry.path()).unwrap().display())
            } else if entry.file_type().is_dir() {
                format!("{name}/")
            } else {
                format!("{name}={}", fs::read_to_string(entry.path()).unwrap())
            }
        };
        self.walk().skip(1).map(describe).collect()
    }

    /// Differs once the folder, or anything in it, has been touched.
    pub fn stamps(&self) -> Vec<[i64; 5]> {
        let all = self.walk().map(|entry| entry.metadata().unwrap());
        all.map(|it| [it.ino() as i64, it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()])
            .collect()
    }

    /// Runs `file`, or with a `destination`, `unpack`. In paths and the result, `@` stands for the folder.
    #[track_caller]
    pub fn run(&self, mut parameters: Value, noop: bool) -> Value {
        let task = if parameters.get("destination").is_some() { "unpack" } else { "file" };
        for (name, value) in parameters.as_object_mut().unwrap() {
            if let ("path" | "source" | "to" | "destination", Some(text)) =
                (name.as_str(), value.as_str())
                && text.starts_with('@')
            {
                *value = text.replace('@', &self.prefix).into();
            }
        }
        let prefix = self.prefix.replace('\\', r"\\");
        serde_json::from_str(
            &self.call_task(task, &parameters, noop).to_string().replace(&prefix, "@"),
        )
        .unwrap()
    }

    #[track_caller]
    pub fn call(&self, parameters: &Value, noop: bool) -> Value {
        self.call_task("file", parameters, noop)
    }

    /// Runs a task, which must leave nothing in the temporary folder.
    #[track_caller]
    pub fn call_task(&self, task: &str, parameters: &Value, noop: bool) -> Value {
        let value = match &self.session {
            Some(session) => session.send(task, parameters, noop),
            None => Call { task, parameters, user: None, noop }.through(&self.project, "box", None),
        };
        let temporary = self.on_machine(self.pick("../tmp", "C/Temp"));
        assert_eq!(fs::read_dir(temporary).unwrap().count(), 0, "{value:#}");
        value
    }

    /// A real run, whose `answer` must hold `expected`.
    #[track_caller]
    pub fn task(&self, parameters: Value, expected: &str, changed: bool) -> Value {
        let value = self.run(parameters, false);
        assert!(
            answer(&value).contains(expected) && value["changed"] == changed,
            "expected {expected}, changed {changed}: {value:#}"
        );
        value
    }
}

/// A result's `_output`, or its error as `KIND: MESSAGE (HINT)`, less `volley/`.
pub fn answer(value: &Value) -> String {
    let error = &value["_error"];
    let Some(kind) = error["kind"].as_str() else {
        return value["_output"].as_str().unwrap().to_owned();
    };
    let hint = error["details"]["hint"].as_str().map(|hint| format!(" ({hint})"));
    let (kind, message) = (kind.trim_start_matches("volley/"), error["msg"].as_str().unwrap());
    format!("{kind}: {message}{}", hint.unwrap_or_default())
}
