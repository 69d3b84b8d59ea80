//! `repository`, with each package manager.

use super::Server;
use crate::support::Host;
use crate::tables::harness::play;

/// Boots a host that offers the package `extra` in a repository signed with the key `vendor`, at
/// /srv/lab/vendor and behind a login at https://h1:8443/vendor. Then plays the table on it, in which
/// `VENDOR` stands for that key's fingerprint.
fn play_on(kind: &str, table: &str) {
    let host = Host::up(kind);
    let fingerprint = host.sh(r#"mkdir /srv/lab/vendor; mv "$(lab-package extra 1.0-1 key=vendor)" /srv/lab/vendor
        lab-index /srv/lab/vendor vendor
        lab-serve --tls 8443 'pat:hunter2&\/"'"'"
        gpg --show-keys --with-colons /srv/lab/keys/vendor.asc | awk -F: '$1 == "fpr" { print $10 }'"#);
    let table = table.replace("VENDOR", &fingerprint).replace("LOGIN", "pat:hunter2&%5C%2F%22%27");
    play(&table, &Server(host));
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
fn repositories_with_dnf5() {
    play_on("dnf5", include_str!("repositories_rpm.txt"));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn repositories_with_zypper() {
    play_on("zypper", include_str!("repositories_rpm.txt"));
}
