//! The live suite, over WinRM.

use serde_json::json;

use crate::live;
use crate::support::{Login, Project, Windows};

live_suite!("needs Wine; use tests/run");

fn tell(story: fn(&Project)) {
    let host = Windows::up();
    story(&host.project(Login::Winrm));
    assert_eq!(host.leftovers(), [""; 0]);
    assert_eq!(host.endpoint().open_shells(), 0);
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_package_is_installed_once_and_removed() {
    let host = Windows::up();
    let wanted = json!({"name": "Shop", "version": "1.0.0", "source": host.msi("shop 1.0.0")});
    live::a_package_is_installed_once_and_removed(&host.project(Login::Winrm), wanted);
    assert_eq!(host.installations(), ["1.0.0"]);
    assert_eq!(host.listed_versions(), [""; 0]);
}
