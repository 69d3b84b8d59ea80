//! The keys with which a plan sets up whole servers: steps for each target and item, guards,
//! conditions on results, tags, and going on without a target.

mod conditions;
mod dropping;
mod each;
mod errors;
mod guards;
mod tags;

use crate::support::Project;
use crate::support::fleet::fleet;

/// Returns a fleet of two, and the plan `demo::it`, whose steps are for `web` unless they say otherwise.
fn with_plan(text: &str) -> Project {
    let project = fleet(2);
    project.plan("it", &format!("targets: web\n{}", text.trim_start_matches('\n')));
    project
}
