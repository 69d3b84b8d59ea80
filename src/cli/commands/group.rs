//! `volley group show`

use crate::cli::Conclusion;
use crate::cli::context::Context;
use crate::cli::target_selection::TargetSelection;
use crate::model::Result;
use crate::output::Listing;

pub fn show(context: &Context) -> Result<Conclusion> {
    Ok(Listing::Groups(context.inventory(&TargetSelection::default())?.group_names()).into())
}
