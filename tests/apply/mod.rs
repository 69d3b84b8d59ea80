//! `apply`, its relatives and modules' Ruby functions, with Debian's Puppet on both ends. Each run of
//! Puppet costs seconds, so a test is a story that checks several things.

mod blocks;
mod lab;
mod refusals;
mod resuming;
mod ruby_functions;

use std::fs;

use crate::support::{Project, WITHOUT_NETWORK};

/// A project named `demo`, whose local targets `box` and `box2` write under `../out`.
fn project() -> Project {
    let project = Project::local().wrapped_in(&WITHOUT_NETWORK);
    project.write("../out/.keep", "");
    project
}

/// Writes the Puppet plan `demo::it`, in which `$out` is the folder `../out`.
fn plan<'a>(project: &'a Project, body: &str) -> &'a Project {
    let out = project.absolute("../out");
    project.write("plans/it.pp", format!("plan demo::it() {{ $out = '{out}'\n{body}\n}}\n"))
}

/// Returns the text of all the project's journals.
fn journals(project: &Project) -> String {
    let files = fs::read_dir(project.path(".volley/runs")).unwrap().map(|it| it.unwrap().path());
    files.filter_map(|file| fs::read_to_string(file).ok()).collect()
}
