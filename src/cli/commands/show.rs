//! What `task show` and `plan show` have in common.

use wildmatch::WildMatch;

use crate::cli::args::Show;
use crate::output::Listing;
use crate::project::Project;

/// Returns a list of tasks or plans, narrowed by the project's globs, if it has any, and by
/// `--filter`.
pub fn content(
    noun: &'static str,
    mut items: Vec<(String, Option<String>)>,
    globs: &Option<Vec<String>>,
    args: &Show,
    project: &Project,
) -> Listing {
    items.retain(|(name, _)| {
        globs
            .as_ref()
            .is_none_or(|globs| globs.iter().any(|glob| WildMatch::new(glob).matches(name)))
            && args.filter.as_ref().is_none_or(|text| name.contains(text))
    });
    Listing::Content { noun, items, modulepath: project.modules.path.clone() }
}
