//! Files whose signature the host cannot check. A deb has none of its own, so apt is left out.

use crate::support::{Host, assert_has};

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn on_dnf_a_checksum_vouches_for_a_file_and_for_nothing_else() {
    let host = Host::up("dnf");
    // Unless it is told to, dnf checks no file.
    let line = "name=stranger source=/srv/lab/unpublished/stranger-1.0-1.noarch.rpm";
    host.package(&format!("{line} --noop"), "would install", true);
    host.sh("echo 'localpkg_gpgcheck = True' >>/etc/dnf/dnf.conf");
    a_checksum_vouches_for_a_file_and_for_nothing_else(&host, "--nogpgcheck");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn on_zypper_a_checksum_vouches_for_a_file_and_for_nothing_else() {
    let host = Host::up("zypper");
    // Unless it is told to, zypper checks no package of a repository whose index is signed.
    host.sh("echo pkg_gpgcheck=1 >>/etc/zypp/repos.d/lab.repo");
    a_checksum_vouches_for_a_file_and_for_nothing_else(&host, "--no-gpg-checks");
}

fn a_checksum_vouches_for_a_file_and_for_nothing_else(host: &Host, no_checks: &str) {
    let trust =
        || host.sh("rpm -q gpg-pubkey; grep -rs '' /etc/yum.repos.d /etc/zypp/repos.d | cat");
    let before = trust();
    let source =
        |name: &str| format!("name={name} source=/srv/lab/unpublished/{name}-1.0-1.noarch.rpm");
    let vouched = |name: &str| {
        let file = format!("/srv/lab/unpublished/{name}-1.0-1.noarch.rpm");
        format!("{} sha256={}", source(name), host.sha256(&file))
    };
    host.sh("lab-publish $(lab-package forged 1.0-1 key=stranger)
         lab-package needs-forged 1.0-1 key=stranger depends=forged
         lab-package needs-ledger 1.0-1 key=stranger depends=ledger");

    for (name, reason) in
        [("stranger", "which the target does not trust"), ("unsigned", "not signed")]
    {
        let value = host.foretold(
            &format!("package action=install {}", source(name)),
            "source-invalid",
            false,
        );
        assert_has(value["_error"]["msg"].as_str().unwrap(), &[reason, "sha256"]);
        assert_eq!(host.version(name), "");
    }

    host.foretold(
        &format!("package action=install {}", vouched("needs-ledger")),
        "with ledger",
        true,
    );
    host.package(&vouched("unsigned"), "installed unsigned", true);
    host.package(&vouched("needs-forged"), "package-failed", false);
    host.package(&format!("{} manager_options={no_checks}", source("stranger")), "installed", true);
    assert_eq!(
        ["needs-ledger", "ledger", "unsigned", "stranger", "needs-forged", "forged"]
            .map(|it| host.version(it)),
        ["1.0", "1.4.1", "1.0", "1.0", "", ""]
    );
    assert_eq!(trust(), before);
}
