//! What the tests are written with: a scratch project, an sshd and a WinRM
//! endpoint on loopback, and the lab.

mod endpoint;
mod engine;
pub mod fleet;
mod foretelling;
mod lab;
mod msi;
mod nats;
mod project;
mod run;
mod sshd;
mod windows;

use std::time::{Duration, Instant};

pub use endpoint::{Endpoint, EndpointFiles, PASSWORD};
pub use engine::Engine;
pub use foretelling::assert_foretold;
pub use lab::{Host, Lab};
pub use nats::{NATS_PASSWORD, Nats, start_worker};
pub use project::Project;
pub use run::{Outcome, Running};
pub use sshd::{Sshd, keygen};
pub use windows::{Login, Windows};

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// A function of the contract of all transports, with its name.
pub type ContractTest = (&'static str, fn(&Project));

/// The contract of all transports. Makes a test for each out of each function, which is given a
/// project whose target `box` is this machine. The `posix` and `powershell` ones hold for that
/// dialect only. PowerShell is reached over WinRM. It gets the same payloads over SSH, so only the
/// tests that depend on how bytes travel are named again under `ssh_powershell`.
/// tests/containers goes through each `POSIX_CONTRACT`, and tests/workers through each
/// `POWERSHELL_CONTRACT` too.
macro_rules! on_every_transport {
    (
        $($name:ident),* $(,)?
        $(; posix: $($posix:ident),+ $(,)?)?
        $(; powershell: $($powershell:ident),+ $(,)?)?
        $(; ssh_powershell: $($ssh_powershell:ident),+ $(,)?)?
    ) => {
        on_every_transport!(@ posix: $($name)* $($($posix)+)?);
        on_every_transport!(@ powershell: $($name)* $($($powershell)+)?);
        on_every_transport!(@ ssh_powershell: $($($ssh_powershell)+)?);
    };
    (@ $dialect:ident:) => {};
    (@ posix: $($name:ident)+) => {
        pub const POSIX_CONTRACT: &[$crate::support::ContractTest] =
            &[$((stringify!($name), $name)),+];
        mod local {
            $(#[test]
            fn $name() {
                super::$name(&$crate::support::Project::local());
            })+
        }
        mod ssh {
            $(#[test]
            #[ignore = "needs sshd; use tests/run"]
            fn $name() {
                super::$name(&$crate::support::Sshd::start("").project());
            })+
        }
    };
    (@ ssh_powershell: $($name:ident)+) => {
        mod ssh_powershell {
            $(#[test]
            #[ignore = "needs sshd and PowerShell; use tests/run"]
            fn $name() {
                super::$name(&$crate::support::Sshd::start("").powershell_project());
            })+
        }
    };
    (@ powershell: $($name:ident)+) => {
        pub const POWERSHELL_CONTRACT: &[$crate::support::ContractTest] =
            &[$((stringify!($name), $name)),+];
        mod winrm {
            $(#[test]
            #[ignore = "needs the WinRM endpoint; use tests/run"]
            fn $name() {
                let endpoint = $crate::support::Endpoint::start(&[]);
                super::$name(&endpoint.project());
                assert_eq!(endpoint.open_shells(), 0);
            })+
        }
    };
}

/// Makes a test for each package manager out of each function, which is given the manager's name.
macro_rules! with_every_manager {
    ($($name:ident),+ $(,)?) => {
        with_every_manager!(@ apt: $($name),+);
        with_every_manager!(@ dnf: $($name),+);
        with_every_manager!(@ zypper: $($name),+);
    };
    (@ $manager:ident: $($name:ident),+) => {
        mod $manager {
            $(#[test]
            #[ignore = "needs the lab, and root; use tests/run"]
            fn $name() {
                super::$name(stringify!($manager));
            })+
        }
    };
}

/// The words that run a command with no network. Facter would probe the addresses of clouds.
pub const WITHOUT_NETWORK: [&str; 2] = ["unshare", "--net"];

/// The binary to test: the one just built, unless `$VOLLEY` names one that has been installed.
pub fn volley() -> String {
    std::env::var("VOLLEY").unwrap_or(env!("CARGO_BIN_EXE_volley").into())
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    let mut asked = Instant::now();
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        // A condition that starts programs is asked less often, to leave the cores to the others.
        let pause = asked.elapsed() * 3;
        std::thread::sleep(pause.clamp(Duration::from_millis(10), Duration::from_millis(500)));
        asked = Instant::now();
    }
}

#[track_caller]
pub fn assert_has(text: impl AsRef<str>, parts: &[&str]) {
    let text = text.as_ref();
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

/// The first YAML block of a page of the manual, which is named by its path under docs/.
pub fn example_in(page: &str) -> String {
    block_in(page, "yaml")
}

/// The first block in that language of a page of the manual.
pub fn block_in(page: &str, language: &str) -> String {
    let text = std::fs::read_to_string(format!("{REPOSITORY}/docs/{page}")).unwrap();
    text.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap().to_owned()
}

/// Lays the repository's tasks out in a folder as a task finds them under `_installdir`.
pub fn link_built_in_modules(folder: &std::path::Path) {
    for tasks in std::fs::read_dir(format!("{REPOSITORY}/tasks")).unwrap().map(Result::unwrap) {
        if tasks.path().is_dir() {
            let module = folder.join(tasks.file_name());
            std::fs::create_dir_all(&module).unwrap();
            std::os::unix::fs::symlink(tasks.path(), module.join("tasks")).unwrap();
        }
    }
}

/// Whether a process on this machine is still running, and no mere zombie.
pub fn is_running(pid: &str) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    stat.is_ok_and(|stat| !stat.contains(") Z "))
}

/// The task `package` with these words, which installs `shop` unless they say otherwise.
pub fn package_task(line: &str) -> String {
    let is_given = |key: &str| line.split(' ').any(|word| word.starts_with(key));
    let defaults = [("action=", "install"), ("name=", "shop")];
    let missing = defaults.into_iter().filter(|(key, _)| !is_given(key));
    format!("package {}{line}", String::from_iter(missing.map(|(key, it)| format!("{key}{it} "))))
}
