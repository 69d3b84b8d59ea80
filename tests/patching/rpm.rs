//! Lists, `all` and `security` with dnf and zypper. A call of dnf is dear, so one host has every case.

use super::{install_advise, rows};
use crate::support::Host;

fn with_old_packages(manager: &str) -> Host {
    let host = Host::up(manager);
    install_advise(&host.lab, 1);
    host.sh("cd /srv/lab/rpm; rpm -i shop-1.0-1.* settings-1.0-1.* ledger-2.0-1.*");
    host
}

fn only_fixes_are_taken_for_security(host: &Host) {
    let line = "package action=upgrade security=true";
    host.task(line, "no-security-metadata", false);
    host.sh("advise shop 1.2-1; advise ledger 1:0.9-1");
    let value = host.task(&format!("{line} 'exclude=led*'"), "upgraded shop", true);
    assert_eq!(rows(&value["packages"]), ["shop 1.0-1 2.0-1"]);
    assert_eq!(rows(&value["held_back"]), ["ledger 2.0-1 1:0.9-1 excluded"]);
    assert_eq!(["shop", "settings", "ledger"].map(|it| host.version(it)), ["2.0", "1.0", "2.0"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn dnf_takes_fixes_and_adds_a_kernel_beside_the_old_one() {
    let host = with_old_packages("dnf");
    only_fixes_are_taken_for_security(&host);

    // The old kernel is recorded without its files, which the new one would conflict with.
    host.sh("rpm -e settings; rpm -i --excludepath /usr $(lab-package kernel 1-1 key=none)
         lab-publish $(lab-package kernel 2-1); echo exclude=ledger >>/etc/dnf/dnf.conf");
    let value = host.foretold("package action=upgrade all=true", "1 held back", true);
    assert_eq!(rows(&value["packages"]), ["kernel none 2-1"]);
    assert_eq!(rows(&value["held_back"]), ["ledger 2.0-1 3:1.4.1-2 held"]);
    assert_eq!(value["reboot_required"], true);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn zypper_takes_fixes_and_installs_a_list() {
    let host = with_old_packages("zypper");
    only_fixes_are_taken_for_security(&host);

    let line = r#"package action=install version=latest 'name=["ledger", "shop", "shop-plugin"]'"#;
    let value = host.task(line, "installed ledger", true);
    assert_eq!(rows(&value["packages"]), ["ledger 2.0-1 3:1.4.1-2", "shop-plugin none 1.0-1"]);
}
