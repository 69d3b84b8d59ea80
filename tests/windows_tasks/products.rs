//! What `package` makes of the registry's Uninstall keys.

use serde_json::{Value, json};

use super::machine::{UNINSTALL, UNINSTALL_32, code, replacing};
use super::session::Session;
use crate::support::assert_has;

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn what_is_already_right_needs_no_source_lock_or_privilege() {
    let windows = Session::start();
    windows.install("shop", "1.2.0.77");
    windows.set_key(
        &format!(r"{UNINSTALL_32}\Old"),
        json!({"DisplayName": "Café [x86] $(1)\0\0junk", "DisplayVersion": " 7 beta "}),
    );
    windows.set_key(&format!(r"{UNINSTALL}\Closed"), json!({"(denied)": true}));
    windows.write("not-elevated", "");
    windows.write("msiexec/busy", "");

    for line in ["", "version=1.2", "version=1.2.0", "version=1.2.0.77", "name=SHOP"] {
        let line = format!("{line} source=C:/missing.msi min_free_mb=999999999");
        windows.package(&line, " 1.2.0.77 is already installed", false);
    }
    for line in ["version=1.2.0.78", "version=1.2.1", "version=latest", "name=sho*", "name=sho"] {
        windows.package(line, "preflight-failed", false);
    }
    let value = windows.package("action=status 'name=CAFÉ [x86] $(1)'", "is installed", false);
    assert_eq!(value["version"], "7 beta");
    assert_has(value["warnings"].to_string(), &["may not read", "Closed"]);
    assert_eq!(windows.read("processes.log"), "");
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn what_msiexec_cannot_do_safely_is_refused() {
    let windows = Session::start();
    let source = format!("source={}", windows.offer("shop", "3.0", Value::Null));
    windows.package("", "package-not-found: Windows has no repository to take shop from", false);

    let foreign = format!(r"{UNINSTALL}\shop_is1");
    windows.set_key(&foreign, json!({"DisplayName": "shop", "DisplayVersion": "1.0"}));
    for line in ["action=uninstall", &format!("action=upgrade {source}")] {
        windows.package(line, "Windows Installer did not install 1.0 (shop_is1)", false);
    }
    windows.set_key(&foreign, Value::Null);

    windows.install("shop", "beta");
    windows.package(&format!("version=3.0 {source}"), "only numbers have an order", false);
    windows.install("shop", "10.0");
    windows.install("shop", "9.0");
    let value = windows.package("action=status", "shop 10.0 is installed", false);
    assert_has(value["warnings"].to_string(), &["3 products are named shop"]);
    windows.package("action=uninstall", "package-unresolvable: msi cannot tell which", false);
    windows.package("version=3.0 source=C:/missing.msi", "downgrade-refused", false);
    windows.package(&format!("version=latest {source}"), "downgrade-refused", false);
    let by_code = format!("action=uninstall name={}", code("shop 9.0"));
    windows.package(&by_code, "only resembles the installed shop 9.0", false);
    windows.package("action=uninstall version=9 --noop", "would uninstall shop 9.0", true);
    assert_eq!(windows.read("processes.log"), "");

    windows.package("action=uninstall version=9", "uninstalled shop 9.0", true);
    assert_has(windows.take_calls().concat(), &[&format!("/x {} /qn", code("shop 9.0"))]);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn an_upgrade_can_be_minor_beside_the_old_version_or_in_place_of_another_product() {
    let windows = Session::start();
    windows.install("shop", "1.0");
    let upgrade = |version: &str, extra: Value, expected: &str| {
        let source = windows.offer("shop", version, extra);
        windows.package(&format!("action=upgrade source={source}"), expected, true);
    };
    let same_code = json!({"Property": {
        "ProductName": "shop", "ProductVersion": "1.1", "ProductCode": code("shop 1.0"), "UpgradeCode": code("shop"),
    }});
    upgrade("1.1", same_code, "upgraded shop 1.0 -> 1.1");
    assert_has(windows.take_calls().concat(), &["REINSTALL=ALL REINSTALLMODE=vomus"]);
    upgrade("2.0", json!({"Upgrade": null, "Is32Bit": true}), "installed shop 2.0 beside 1.1");

    let line = format!("name=mall source={}", windows.offer("mall", "1.0", replacing("shop")));
    let value = windows.package(&line, "removal-refused", false);
    assert_eq!(value["_error"]["details"]["removals"], json!(["shop"]));
    let value = windows.package(&format!("{line} allow_removals=true"), "installed mall", true);
    assert_eq!(value["warnings"], json!(["also removed: shop"]));
    assert_eq!([windows.version("shop"), windows.version("mall")], ["", "1.0"]);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn a_downgrade_is_in_place_only_if_the_package_removes_the_newer_version_and_overwrites_its_files()
{
    let windows = Session::start();
    let mut refusing = replacing("shop");
    let detection = json!({"UpgradeCode": code("shop"), "VersionMin": "1.0", "VersionMax": "", "Attributes": 2});
    refusing["Upgrade"].as_array_mut().unwrap().push(detection);
    windows.install("shop", "2.0");
    for (tables, mode, is_in_place) in [
        (replacing("shop"), "omus", false),
        (refusing, "amus", false),
        (json!({"Upgrade": null}), "amus", false),
        (replacing("shop"), "dmus", true),
    ] {
        let source = windows.offer("shop", "1.0", tables);
        let line = format!(
            "version=1.0 source={source} allow_downgrade=true manager_options=REINSTALLMODE={mode} --noop"
        );
        let warnings = windows.package(&line, "would downgrade", true)["warnings"].to_string();
        assert_eq!(warnings.contains("2.0 would be uninstalled first"), !is_in_place, "{line}");
    }
}
