//! A real OpenSSH server on loopback, which lets the current user in.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use tempfile::TempDir;

use super::{Project, REPOSITORY, wait_until};

pub struct Sshd {
    server: Child,
    folder: TempDir,
    pub port: u16,
}

/// Makes a key pair, and gives the public key's type and data.
pub fn keygen(path: &Path, kind: &str, passphrase: &str) -> String {
    let mut command = Command::new("ssh-keygen");
    command.args(["-q", "-C", "", "-t", kind, "-N", passphrase, "-f"]).arg(path);
    assert!(command.status().unwrap().success());
    fs::read_to_string(path.with_extension("pub")).unwrap().trim().to_owned()
}

impl Sshd {
    /// `settings` come first, and so win. Its sessions have `home` in its folder as their home.
    pub fn start(settings: &str) -> Self {
        Self::start_with(|_| settings.into())
    }

    /// `prepare` is given its folder, with the keys in it, and gives the settings.
    pub fn start_with(prepare: impl FnOnce(&Path) -> String) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let here = folder.path().display().to_string();
        fs::create_dir(folder.path().join("home")).unwrap();
        keygen(&folder.path().join("host"), "ed25519", "");
        keygen(&folder.path().join("host_ecdsa"), "ecdsa", "");
        fs::write(
            folder.path().join("authorized"),
            keygen(&folder.path().join("key"), "ed25519", "") + "\n",
        )
        .unwrap();
        let settings = prepare(folder.path());
        // Only root's sshd needs this, and only root can make it.
        let _ = fs::create_dir_all("/run/sshd");
        // Another test may take the port between our finding it and sshd's binding it.
        for _ in 0..5 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let config = format!(
                "{settings}\nListenAddress 127.0.0.1:{port}\nHostKey {here}/host\nHostKey {here}/host_ecdsa\n\
                 AuthorizedKeysFile {here}/authorized\nPidFile none\nStrictModes no\nUsePAM no\n\
                 PasswordAuthentication no\nKbdInteractiveAuthentication no\nMaxStartups 500\n\
                 SetEnv HOME={here}/home PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin:{REPOSITORY}/target/tools/windows/bin\n"
            );
            fs::write(folder.path().join("config"), config).unwrap();
            let mut command = Command::new("/usr/sbin/sshd");
            command.args(["-D", "-f", &format!("{here}/config"), "-E", &format!("{here}/log")]);
            let mut server = command.spawn().unwrap();
            let listening = || {
                fs::read_to_string(folder.path().join("log"))
                    .is_ok_and(|log| log.contains("Server listening"))
            };
            wait_until("sshd listens", || listening() || server.try_wait().unwrap().is_some());
            if listening() {
                return Self { server, folder, port };
            }
            server.wait().unwrap();
        }
        panic!("sshd did not start: {:?}", fs::read_to_string(folder.path().join("log")));
    }

    pub fn id(&self) -> u32 {
        self.server.id()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The public half of a key in its folder, such as `host`, as known_hosts writes it.
    pub fn host_key(&self, name: &str) -> String {
        fs::read_to_string(self.path(name).with_extension("pub")).unwrap().trim().to_owned()
    }

    pub fn known_as(&self) -> String {
        format!("[127.0.0.1]:{}", self.port)
    }

    pub fn authorize(&self, public_key: &str) {
        let keys = fs::read_to_string(self.path("authorized")).unwrap();
        fs::write(self.path("authorized"), format!("{keys}{public_key}\n")).unwrap();
    }

    pub fn logins(&self) -> usize {
        fs::read_to_string(self.path("log")).unwrap().matches("Accepted publickey").count()
    }

    pub fn refusals(&self) -> usize {
        fs::read_to_string(self.path("log")).unwrap().matches("by authenticating user").count()
    }

    /// Like `Project::local`, but through this server, whose key it knows.
    pub fn project(&self) -> Project {
        self.project_with(&format!("private-key: '{}'", self.path("key").display()))
    }

    /// Its sessions find PowerShell as `powershell.exe`.
    pub fn powershell_project(&self) -> Project {
        let key = self.path("key");
        self.project_with(&format!("private-key: '{}', login-shell: powershell", key.display()))
            .with_powershell()
    }

    pub fn project_with(&self, options: &str) -> Project {
        let project = Project::named();
        project.inventory("ssh", &format!("host: 127.0.0.1, port: {}, {options}", self.port));
        project.write(
            "../home/.ssh/known_hosts",
            format!("{} {}\n", self.known_as(), self.host_key("host")),
        );
        project
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
