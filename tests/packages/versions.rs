//! Which version ends up installed, and when nothing is done.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::Host;

with_every_manager!(
    moves_up_by_the_platforms_order_and_down_only_when_allowed,
    what_is_already_right_needs_no_manager_lock_or_privilege,
    epochs_and_releases_count_only_where_they_are_named,
    a_dry_run_sees_the_repository_and_writes_nothing,
    other_packages_and_local_settings_are_left_alone,
);

fn moves_up_by_the_platforms_order_and_down_only_when_allowed(manager: &str) {
    let host = Host::up(manager);
    host.package("action=upgrade", "nothing to upgrade", false);
    for version in ["1.2", "1.2.3", "1.10", "2.0~rc1"] {
        let value = host.package(&format!("version={version}"), "shop", true);
        assert_eq!(
            (host.version("shop").as_str(), &value["version"]),
            (version, &json!(format!("{version}-1")))
        );
    }
    host.package("action=upgrade", "upgraded shop 2.0~rc1-1 -> 2.0-1", true);
    host.package("version=latest", "up to date", false);
    host.package("version=1.0", "downgrade-refused", false);
    assert_eq!(host.version("shop"), "2.0");
    host.package("version=1.0 allow_downgrade=true", "downgraded shop 2.0-1 -> 1.0-1", true);
    for line in ["version=1.1", "name=nope", "name=storefront", "name=sho."] {
        host.package(line, "package-not-found", false);
    }
    assert_eq!(host.version("shop"), "1.0");
    assert_eq!(host.package("action=uninstall", "uninstalled", true)["status"], "uninstalled");
    host.package("action=uninstall", "not installed", false);
    assert_eq!(host.version("shop"), "");
}

fn what_is_already_right_needs_no_manager_lock_or_privilege(manager: &str) {
    let host = Host::up(manager);
    host.package("version=1.2", "installed shop 1.2-1", true);
    host.sh(": >/var/log/lab-calls.log; sleep 2; lab-hold-lock 600; [ ! -d /var/lib/rpm ] || lab-hold-lock 600 rpm");
    for line in [
        "",
        "version=1.2",
        "version=1.2-1",
        "version=0:1.2",
        "version=null",
        "min_free_mb=99999999 -u guest",
    ] {
        host.package(line, "already installed", false);
    }
    host.package("version=1.2 source=https://10.77.0.11:1/shop", "already installed", false);
    assert_eq!(host.package("action=status", "is installed", false)["version"], "1.2-1");
    assert_eq!(host.sh("cat /var/log/lab-calls.log"), "");
}

fn epochs_and_releases_count_only_where_they_are_named(manager: &str) {
    let host = Host::up(manager);
    for (version, expected, changed) in [
        ("2.0", "installed ledger 2.0-1", true),
        ("1:0.9", "upgraded ledger 2.0-1 -> 1:0.9-1", true),
        ("2.0", "downgrade-refused", false),
        ("3:1.4.0-2", "upgraded", true),
        ("1.4.0", "already", false),
        ("3:1.4.1-1", "upgraded ledger 3:1.4.0-2 -> 3:1.4.1-1", true),
        ("1.4.1", "already", false),
        ("1.4.1-2", "-> 3:1.4.1-2", true),
    ] {
        host.package(&format!("name=ledger version={version}"), expected, changed);
    }
    assert_eq!(host.sh("wc -l </var/log/ledger-installs.log"), "5");
}

fn a_dry_run_sees_the_repository_and_writes_nothing(manager: &str) {
    let host = Host::up(manager);
    host.package("version=1.0", "installed", true);
    host.sh(&format!("lab-publish {}", host.package_file("shop", "3.0-1")));
    // Left out: rpm's shared memory, and a note of the present state that zypper's own dry run
    // keeps.
    let files = || {
        host.sh("find /etc /usr/share /var/lib /var/cache -type f ! -name '*-shm' ! -name AutoInstalled -printf '%p %s %T@\\n' | sort")
    };
    let before = files();
    host.package("action=upgrade --noop", "would upgrade shop 1.0-1 -> 3.0-1", true);
    host.package("action=uninstall --noop", "would uninstall", true);
    host.package("version=9 --noop", "package-not-found", false);
    host.package("version=2.0 min_free_mb=99999999 --noop", "preflight-failed", false);
    let value = host.package("version=3.0 --noop -u guest", "would upgrade", true);
    assert!(value["warnings"].to_string().contains("a real run needs root"));
    let after = files();
    let [before, after] = [&before, &after].map(|files| BTreeSet::from_iter(files.lines()));
    assert_eq!(Vec::from_iter(before.symmetric_difference(&after).copied()), [""; 0]);
}

fn other_packages_and_local_settings_are_left_alone(manager: &str) {
    let host = Host::up(manager);
    host.package(
        "name=shop-plugin --noop",
        "would install shop-plugin 1.0-1, with shop 2.0-1",
        true,
    );
    host.package("name=shop-plugin", "installed shop-plugin 1.0-1, with shop 2.0-1", true);
    host.package("name=shop-rival", "removal-refused", false);
    host.package("action=uninstall", "removal-refused", false);
    assert_eq!(host.version("shop"), "2.0");
    host.package("name=shop-rival allow_removals=true", "installed", true);
    assert_eq!(host.version("shop"), "");

    host.package("name=settings version=1.0", "installed", true);
    host.sh("echo mine >/etc/settings.conf");
    host.package("name=settings version=2.0", "upgraded", true);
    assert_eq!(host.sh("cat /etc/settings.conf"), "mine");
    assert_eq!(host.package("name=needs-reboot", "installed", true)["reboot_required"], true);
}
