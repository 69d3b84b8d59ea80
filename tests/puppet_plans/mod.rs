//! Plans in the Puppet language and in Bolt's YAML, beyond the recorded cases: what Volley adds to
//! them, and what it refuses.

mod concurrency;
mod data;
mod inventory;
mod refusals;
mod resume;
mod wrappers;
mod yaml;

use crate::support::Project;

/// Writes the plan `demo::NAME`, whose body starts on line 2.
fn plan<'a>(project: &'a Project, name: &str, parameters: &str, body: &str) -> &'a Project {
    let body = body.trim_start_matches('\n');
    project.write(
        &format!("plans/{name}.pp"),
        format!("plan demo::{name}({parameters}) {{\n{body}\n}}\n"),
    )
}

/// Runs a plan with this body, and returns its value.
#[track_caller]
fn value_of(project: &Project, body: &str) -> serde_json::Value {
    plan(project, "it", "", body).json("plan run demo::it").ok().document()
}
