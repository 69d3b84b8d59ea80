//! The language's limits and messages, through the binary. The data files in this folder belong
//! to src/puppet/tests, which holds the language against Puppet itself.

mod limits;
mod mistakes;

use crate::support::{Outcome, Project};

/// The code starts on line 2 of plans/it.pp.
fn run(project: &Project, code: &str) -> Outcome {
    project
        .write("plans/it.pp", format!("plan demo::it() {{\n{code}\n}}\n"))
        .run("plan run demo::it")
}
