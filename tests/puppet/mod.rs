//! Tests the language's limits and messages through the binary. The data files in this folder
//! belong to src/puppet/tests, which compares the language with Puppet itself.

mod errors;
mod limits;

use crate::support::{Outcome, Project};

/// Runs a plan whose body is the code, which starts on line 2 of plans/it.pp.
fn run(project: &Project, code: &str) -> Outcome {
    project
        .write("plans/it.pp", format!("plan demo::it() {{\n{code}\n}}\n"))
        .run("plan run demo::it")
}
