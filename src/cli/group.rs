//! `volley group show`

use super::Conclusion;
use super::context::Context;
use super::target_selection::TargetSelection;
use crate::model::Result;
use crate::output::Listing;

pub fn show(context: &Context) -> Result<Conclusion> {
    Ok(Listing::Groups(context.inventory(&TargetSelection::default())?.group_names()).into())
}
