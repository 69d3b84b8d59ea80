//! A pseudo-terminal for runs whose standard streams lead elsewhere, so that a test can tell what
//! went to which.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::pty::openpty;
use nix::unistd::ttyname;

use crate::support::{Project, wait_until};

pub struct Terminal {
    master: File,
    slave: OwnedFd,
}

impl Terminal {
    pub fn open() -> Self {
        let pair = openpty(None, None).unwrap();
        fcntl(&pair.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).unwrap();
        Self { master: pair.master.into(), slave: pair.slave }
    }

    /// Makes this the terminal of the project's runs. Each leads a new session, which gets the first
    /// terminal that it opens.
    pub fn attach(&self, project: Project) -> Project {
        let path = ttyname(&self.slave).unwrap();
        project.wrapped_in(&["sh", "-c", r#"exec 3<>"$0"; exec "$@""#, path.to_str().unwrap()])
    }

    pub fn type_keys(&self, keys: &str) {
        (&self.master).write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until `end` is shown, and returns all that has been shown since the last call.
    #[track_caller]
    pub fn read_until(&self, end: &str) -> String {
        let mut shown = String::new();
        wait_until(&format!("the terminal shows {end:?}"), || {
            shown += &self.read();
            shown.contains(end)
        });
        shown
    }

    /// Returns what has been shown since the last call.
    pub fn read(&self) -> String {
        let mut shown = Vec::new();
        // This ends with an error once there is nothing more for now.
        let _ = (&self.master).read_to_end(&mut shown);
        String::from_utf8_lossy(&shown).into_owned()
    }
}
