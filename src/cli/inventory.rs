//! `volley inventory show`

use super::Conclusion;
use super::args::InventoryShow;
use super::choice::Choice;
use super::context::Context;
use crate::model::Result;
use crate::output::{Listing, TargetListing};

pub fn show(args: &InventoryShow, context: &Context) -> Result<Conclusion> {
    let choice = Choice::read(context)?;
    let inventory = context.inventory(&choice)?;
    let selection = choice.targets.clone().unwrap_or_else(|| vec!["all".into()]);
    let targets = inventory.list(&selection)?;
    inventory.check_narrowing()?;
    if targets.is_empty() && choice.targets.is_some() {
        choice.warn_of_emptiness(context);
    }
    let details = args.detail.then(|| inventory.preview(&selection)).transpose()?;
    let (answers, default) = (inventory.answers(), context.default_inventory());
    let listing = TargetListing { targets, details, answers, file: inventory.file, default };
    Ok(Listing::Inventory(listing).into())
}
