//! `volley inventory show`

use std::sync::Arc;

use crate::cli::args::InventoryShow;
use crate::cli::context::Context;
use crate::cli::target_selection::TargetSelection;
use crate::cli::{Conclusion, ExitStatus};
use crate::inventory::ListedTarget;
use crate::model::{ActionKind, Result, TargetResult};
use crate::output::{Listing, TargetListing};

pub fn show(args: &InventoryShow, context: &Context) -> Result<Conclusion> {
    let selection_flags = TargetSelection::read(context)?;
    let inventory = context.inventory(&selection_flags)?;
    selection_flags.check_certnames(&inventory, context)?;
    let selection = selection_flags.targets.clone().unwrap_or_else(|| vec!["all".into()]);
    let field = context.flags.run.show.clone();
    let needs_data = args.detail || field.is_some() || selection_flags.filter().is_some();
    inventory.keep_undecided();
    let mut targets = inventory.list(&selection)?;
    let mut resolved = if needs_data { inventory.preview(&selection)? } else { Vec::new() };
    inventory.check_narrowing()?;
    selection_flags.warn_if_none_chosen(context);
    if targets.is_empty() && selection_flags.targets.is_some() && !selection_flags.is_narrowed() {
        inventory.warn_of_empty_selection(&selection);
    }

    let mut undecided = Vec::new();
    resolved.retain(|target| {
        let Some(error) = inventory.why_undecided(&target.name) else { return true };
        undecided.push(Arc::new(TargetResult::not_carried_out(target, ActionKind::Task, &error)));
        false
    });
    // Only a target's data shows that it is another's address, or that `--where` leaves it out.
    if needs_data {
        let listed =
            resolved.iter().map(|it| ListedTarget { name: it.name.clone(), adhoc: it.adhoc });
        targets = listed.collect();
    }
    let exit = if undecided.is_empty() { ExitStatus::Success } else { ExitStatus::Failure };
    let listing = TargetListing {
        targets,
        details: (args.detail || field.is_some()).then_some(resolved),
        field,
        undecided,
        answers: inventory.answers(),
        secrets: context.events.secrets().current(),
        file: inventory.file,
        default: context.default_inventory(),
    };
    listing.require_field()?;
    Ok(Conclusion { exit, ..Listing::Inventory(listing).into() })
}
