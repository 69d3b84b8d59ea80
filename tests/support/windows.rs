//! A Windows host of the lab, which runs on Wine. docs/internals/wine.md describes it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::{EndpointFiles, Lab, PASSWORD, Project, wait_until};

/// The ways in which Volley can log in to a Windows host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Login {
    Winrm,
    /// SSH, with cmd.exe as the default shell.
    SshCmd,
    /// SSH, with PowerShell as the default shell.
    SshPowerShell,
}

/// One Windows host, alone in its network.
pub struct Windows {
    pub lab: Lab,
}

impl Windows {
    pub fn up() -> Self {
        Self { lab: Lab::up("windows", 1) }
    }

    /// Returns a project whose one target, `windows`, is this host.
    pub fn project(&self, login: Login) -> Project {
        self.project_with(login, "")
    }

    /// `options` are further options of the transport, in YAML's flow style.
    pub fn project_with(&self, login: Login, options: &str) -> Project {
        let ssh = |port| format!("port: {port}, user: root, login-shell: powershell");
        let (transport, login) = match login {
            Login::Winrm => ("winrm", format!("ssl: false, user: ops, password: {PASSWORD}")),
            Login::SshCmd => ("ssh", ssh(22)),
            Login::SshPowerShell => ("ssh", ssh(2222)),
        };
        let project = self.lab.project().with_powershell();
        let known_hosts = project.read("../home/.ssh/known_hosts");
        let other_port = known_hosts.replacen("10.77.0.11,", "10.77.0.11,[10.77.0.11]:2222,", 1);
        project.write("../home/.ssh/known_hosts", other_port);
        project.write(
            "inventory.yaml",
            format!(
                "config: {{transport: {transport}, {transport}: {{{login}, {options}}}}}\n\
                 targets: [{{name: windows, uri: 10.77.0.11}}]\n"
            ),
        );
        project
    }

    /// Returns where this machine finds a file of the drive C:, until the host reboots. `relative`
    /// has forward slashes, and the case of its letters counts.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.lab.root(1).join("run/wine/prefix/drive_c").join(relative)
    }

    /// Returns the text of a file of the drive C:, which is empty if there is no such file.
    pub fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into_owned()
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Runs a Windows program such as `reg` or `sc` without Volley, and returns its output. `line`
    /// is read by bash, and the program must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.lab.on(1, &format!("lab-wine {line} </dev/null"))
    }

    /// Returns the names of Volley's files and folders in the places where it puts temporary ones.
    pub fn leftovers(&self) -> Vec<String> {
        let drive = self.path("");
        let folders = ["users/ops/Temp", "windows/temp", "ProgramData"];
        let entries = folders.iter().flat_map(|folder| fs::read_dir(drive.join(folder)).unwrap());
        let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.contains("volley-")).collect()
    }

    /// Waits for the host's sshd, which is the last thing that a boot starts.
    pub fn wait_until_up(&self) {
        let mut greeting = Command::new("ip");
        greeting.args(["netns", "exec", self.lab.network(), "ssh-keyscan", "10.77.0.11"]);
        wait_until("the host is up", || {
            std::thread::sleep(Duration::from_millis(200));
            !greeting.output().unwrap().stdout.is_empty()
        });
    }

    pub fn endpoint(&self) -> EndpointFiles {
        EndpointFiles(self.lab.root(1).join("run/wine/endpoint"))
    }
}
