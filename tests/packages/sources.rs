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

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn https_needs_a_trusted_certificate_all_the_way_with_curl_and_with_either_wget() {
    let host = Host::up("apt");
    host.sh("lab-serve 8080; lab-serve --tls 8443; lab-serve --untrusted-tls 8444");
    for (version, choose_tool) in
        [("1.0", "true"), ("1.2", "rm /usr/bin/curl"), ("2.0", "ln -sf /bin/busybox /usr/bin/wget")]
    {
        host.sh(choose_tool);
        let before = host.version("shop");
        let file = format!("deb/shop_{version}-1_all.deb");
        let line = |server: &str| format!("version={version} source={server}/{file}");
        for (server, reason) in [
            ("https://h1:8444", "certificate is not trusted"),
            ("https://h1:8443/redirect/https://h1:8444", "certificate is not trusted"),
            ("https://h1:8443/redirect/http://h1:8080", "a protocol that is not allowed"),
        ] {
            let value = host.package(&line(server), "download-failed", false);
            assert_has(value["_error"]["msg"].as_str().unwrap(), &[reason]);
        }
        assert_eq!(host.version("shop"), before);
        // Only BusyBox cannot be kept from making the request.
        assert_eq!(host.sh("cat /var/log/lab-serve-8080.log").is_empty(), version != "2.0");
        let server = "https://h1:8443/redirect/https://h1.lab.test:8443";
        host.package(&line(server), &format!("{version}-1"), true);
        assert_eq!(host.version("shop"), version);
    }

    // Without OpenSSL, BusyBox would take any certificate.
    host.sh("rm /usr/bin/openssl");
    let line = "version=3.0 source=https://h1:8444/unpublished/shop_3.0-1_all.deb";
    assert_has(
        host.package(line, "download-failed", false).to_string(),
        &["checks no certificate"],
    );
}
