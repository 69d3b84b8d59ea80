//! PuppetDB: against a mock on loopback for what can go wrong, and against Debian's real server.

mod client;
mod mock;
mod plans;
mod real;
mod selection;

use crate::support::Project;

/// Writes the plan `demo::it`, whose body starts on line 2.
fn plan<'a>(project: &'a Project, body: &str) -> &'a Project {
    project.write("plans/it.pp", format!("plan demo::it() {{\n{body}\n}}\n"))
}

/// Returns the names of the targets that `inventory show` lists with these flags.
#[track_caller]
fn listed(project: &Project, flags: &str) -> serde_json::Value {
    project.json(&format!("inventory show {flags}")).ok().document()["targets"].clone()
}
