//! The tables of `package` for Linux, whose words for architectures each manager spells in its own way.

use serde_json::Value;

use super::harness::{Call, Subject, play};
use super::subjects::Linux;
use crate::support::Host;

tables! {
    moves_with_apt, "needs the lab, and root; use tests/run": "package_managers.txt" on up("apt");
    moves_with_dnf, "needs the lab, and root; use tests/run": "package_managers.txt" on up("dnf");
    moves_with_dnf5, "needs the lab, and root; use tests/run": "package_managers.txt" on up("dnf5");
    moves_with_yum, "needs the lab, and root; use tests/run": "package_managers.txt" on up("yum");
    moves_with_zypper, "needs the lab, and root; use tests/run": "package_managers.txt" on up("zypper");
    dependency_with_apt, "needs the lab, and root; use tests/run": "package_dependency.txt" on up("apt");
    dependency_with_dnf, "needs the lab, and root; use tests/run": "package_dependency.txt" on up("dnf");
    dependency_with_dnf5, "needs the lab, and root; use tests/run": "package_dependency.txt" on up("dnf5");
    dependency_with_zypper, "needs the lab, and root; use tests/run": "package_dependency.txt" on up("zypper");
    exclusions_with_dnf, "needs the lab, and root; use tests/run": "package_exclusions.txt" on up("dnf");
    exclusions_with_dnf5, "needs the lab, and root; use tests/run": "package_exclusions.txt" on up("dnf5");
    exclusions_with_yum, "needs the lab, and root; use tests/run": "package_exclusions.txt" on up("yum");
    version_locks_with_dnf, "needs the lab, and root; use tests/run": "package_version_locks.txt" on up("versionlock");
    version_locks_with_dnf5, "needs the lab, and root; use tests/run": "package_version_locks.txt" on up("dnf5");
    only_apt, "needs the lab, and root; use tests/run": "package_apt.txt" on up("apt");
    lists_with_apt, "needs the lab, and root; use tests/run": "package_lists.txt" on up("apt");
    everything_with_apt, "needs the lab, and root; use tests/run": "package_everything_apt.txt" on with_advisories("apt");
    only_dnf4, "needs the lab, and root; use tests/run": "package_dnf4.txt" on up("versionlock");
    only_dnf5, "needs the lab, and root; use tests/run": "package_dnf5.txt" on up("dnf5");
    restarts, "needs the lab, and root; use tests/run": "package_restarts.txt" on up("servers");
    names_with_apt, "needs the lab, and root; use tests/run": "package_names.txt" on up("apt");
    libraries_with_apt, "needs the lab, and root; use tests/run": "package_libraries.txt" on up("apt");
}

// rpm takes the lab's foreign packages only there.
#[cfg(target_arch = "x86_64")]
tables! {
    names_with_dnf, "needs the lab, and root; use tests/run": "package_names.txt" on up("dnf");
    names_with_zypper, "needs the lab, and root; use tests/run": "package_names.txt" on up("zypper");
    libraries_with_dnf, "needs the lab, and root; use tests/run": "package_libraries.txt" on up("dnf");
    libraries_with_dnf5, "needs the lab, and root; use tests/run": "package_libraries.txt" on up("dnf5");
    libraries_with_yum, "needs the lab, and root; use tests/run": "package_libraries.txt" on up("yum");
    only_zypper, "needs the lab, and root; use tests/run": "package_zypper.txt" on up("zypper");
}

struct PackageHost {
    linux: Linux,
    words: Vec<(String, String)>,
}

fn up(kind: &str) -> PackageHost {
    let mut host = Host::up(kind);
    host.manager = match kind {
        "servers" => "apt",
        "dnf5" | "versionlock" => "dnf",
        _ => kind,
    }
    .into();
    let (separator, all, foreign, native) = match host.manager.as_str() {
        "apt" => (':', "all", "i386", host.sh("dpkg --print-architecture")),
        _ => ('.', "noarch", "i686", host.sh("uname -m")),
    };
    let words = [
        ("@foreign", host.sh(&format!("ls /srv/lab/*/libshop?1.0-1?{foreign}.*"))),
        ("+ALL", format!("{separator}{all}")),
        ("+FOREIGN", format!("{separator}{foreign}")),
        ("+NATIVE", format!("{separator}{native}")),
        ("FOREIGN", foreign.into()),
        ("NATIVE", native),
    ];
    PackageHost {
        linux: Linux { host, scripts: &[] },
        words: Vec::from_iter(words.map(|(word, spelling)| (word.to_owned(), spelling))),
    }
}

fn with_advisories(kind: &str) -> PackageHost {
    let host = up(kind);
    crate::patching::install_advise(&host.linux.host.lab, 1);
    host
}

impl Subject for PackageHost {
    fn run(&self, call: &Call) -> Value {
        self.linux.run(call)
    }

    fn prepare(&self, how: &str) {
        self.linux.prepare(how);
    }

    fn look(&self, how: &str) -> String {
        self.linux.look(how)
    }

    fn spellings(&self, case: &str) -> Vec<(String, String)> {
        [self.linux.spellings(case), self.words.clone()].concat()
    }

    fn generalize(&self, text: String) -> Option<String> {
        self.linux.generalize(text)
    }
}
