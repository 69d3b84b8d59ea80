//! The live suite on a real Windows host, on request only: docs/support.md says how.

use crate::live;
use crate::support::Project;

live_suite!("needs a Windows host; see docs/support.md");

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("set {name}; see docs/support.md"))
}

/// The project has the caller's environment, for the sake of the inventory's plugins and of Kerberos.
fn tell(story: impl Fn(&Project)) {
    let project =
        std::env::vars().fold(Project::named(), |it, (name, value)| it.env(&name, &value));
    project.write("inventory.yaml", std::fs::read(setting("VOLLEY_LIVE_INVENTORY")).unwrap());
    story(&project);
}

#[test]
#[ignore = "needs a Windows host; see docs/support.md"]
fn a_package_is_installed_once_and_removed() {
    let wanted = || serde_json::from_str(&setting("VOLLEY_LIVE_PACKAGE")).unwrap();
    tell(|project| live::a_package_is_installed_once_and_removed(project, wanted()));
}
