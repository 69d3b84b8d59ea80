//! `repository`, with each package manager.

use super::Server;
use crate::support::{Host, assert_has};
use crate::tables::harness::play;

/// The login to the repository, as a URL spells it.
const LOGIN: &str = "pat:hunter2&%5C%2F%22%27";

/// Boots a host that offers the package `extra` in a repository signed with the key `vendor`, at
/// /srv/lab/vendor and behind a login at https://h1:8443/vendor.
fn with_repository(kind: &str) -> Host {
    let host = Host::up(kind);
    host.sh(r#"mkdir /srv/lab/vendor; mv "$(lab-package extra 1.0-1 key=vendor)" /srv/lab/vendor
        lab-index /srv/lab/vendor vendor
        lab-serve --tls 8443 'pat:hunter2&\/"'"'""#);
    host
}

/// In a table, `VENDOR` stands for the fingerprint that gpg gives for that key.
fn play_on(kind: &str, table: &str) {
    let host = with_repository(kind);
    let fingerprint = host
        .sh("gpg --show-keys --with-colons /srv/lab/keys/vendor.asc | grep ^fpr | cut -d: -f10");
    play(&table.replace("VENDOR", &fingerprint).replace("LOGIN", LOGIN), &Server(host));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn repositories_with_apt() {
    play_on("apt", include_str!("repositories_apt.txt"));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn repositories_with_dnf() {
    play_on("dnf", include_str!("repositories_rpm.txt"));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_login_stays_private_and_dnf5_still_runs_for_other_users() {
    let host = with_repository("dnf5");
    let parameters = format!("url=https://{LOGIN}@h1:8443/vendor key=/srv/lab/keys/vendor.asc");
    host.task(&format!("repository name=our-vendor {parameters}"), "added", true);
    assert_eq!(
        host.sh("grep -rl hunter2 /etc/dnf /etc/yum.repos.d /var/log | xargs stat -c %a"),
        "600"
    );
    assert_has(host.sh("cd /; runuser -u guest -- dnf repolist"), &["our-vendor"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn repositories_with_zypper() {
    play_on("zypper", include_str!("repositories_rpm.txt"));
}
