//! `volley inventory show`

use crate::cli::Conclusion;
use crate::cli::args::InventoryShow;
use crate::cli::context::Context;
use crate::cli::target_selection::TargetSelection;
use crate::inventory::ListedTarget;
use crate::model::Result;
use crate::output::{Listing, TargetListing};

pub fn show(args: &InventoryShow, context: &Context) -> Result<Conclusion> {
    let selection_flags = TargetSelection::read(context)?;
    let inventory = context.inventory(&selection_flags)?;
    selection_flags.check_certnames(&inventory, context)?;
    let selection = selection_flags.targets.clone().unwrap_or_else(|| vec!["all".into()]);
    let mut targets = inventory.list(&selection)?;
    inventory.check_narrowing()?;
    selection_flags.warn_if_none_chosen(context);
    if targets.is_empty() && selection_flags.targets.is_some() && !selection_flags.is_narrowed() {
        inventory.warn_of_empty_selection(&selection);
    }
    let details = args.detail.then(|| inventory.preview(&selection)).transpose()?;
    // Only a target's settings show that it is another's address.
    if let Some(details) = &details {
        let listed =
            details.iter().map(|it| ListedTarget { name: it.name.clone(), adhoc: it.adhoc });
        targets = listed.collect();
    }
    let answers = inventory.answers();
    let secrets = context.events.secrets().current();
    let default = context.default_inventory();
    let listing =
        TargetListing { targets, details, answers, secrets, file: inventory.file, default };
    Ok(Listing::Inventory(listing).into())
}
