//! Packages from a file or a URL.

use crate::support::{Host, assert_has};

with_every_manager!(
    a_source_is_installed_only_if_it_is_what_was_asked_for,
    a_url_is_fetched_without_showing_its_password
);

fn a_source_is_installed_only_if_it_is_what_was_asked_for(manager: &str) {
    let host = Host::up(manager);
    let file = host.package_file("shop", "3.0-1");
    let source = format!("source={file} sha256={}", host.sha256(&file));
    host.package(&format!("source={file} sha256={}", "a".repeat(64)), "checksum-mismatch", false);
    host.package(&format!("{source} version=2.0"), "source-mismatch", false);
    host.package(&format!("{source} name=ledger"), "source-mismatch", false);
    host.package("source=/etc/passwd", "source-invalid", false);
    host.package("source=http://10.77.0.11/shop", "invalid-parameter", false);
    assert_eq!(host.version("shop"), "");

    host.sh(&format!("cp {file} '/root/odd $name*'"));
    let odd = source.replace(&format!("source={file}"), "'source=/root/odd $name*'");
    host.package(&odd, "installed shop 3.0-1", true);
    host.package(&format!("{source} action=upgrade"), "up to date", false);
    assert_eq!(
        host.sh("cat /usr/share/shop/VERSION /var/log/shop-installs.log"),
        "3.0\ninstall 3.0-1"
    );
}

fn a_url_is_fetched_without_showing_its_password(manager: &str) {
    let host = Host::up(manager);
    host.sh("lab-serve 8080 ops:right-one");
    let file = host.package_file("shop", "1.2-1");
    let line = |password: &str| {
        let path = file.trim_start_matches("/srv/lab");
        format!("source=http://ops:{password}@10.77.0.11:8080{path} sha256={}", host.sha256(&file))
    };
    let refused = host.package(&line("wrong-one"), "download-failed", false).to_string();
    assert_has(&refused, &["401"]);
    let installed = host.package(&line("right-one"), "installed shop 1.2-1", true).to_string();
    assert!(!refused.contains("wrong-one") && !installed.contains("right-one"));
    assert_eq!(host.version("shop"), "1.2");
}
