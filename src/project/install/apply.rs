//! Works out what changes once everything has been fetched, and makes those changes.

use std::path::Path;

use super::fetch::Files;
use super::folder::Folder;
use super::pin::{Origin, Pin};
use super::receipt::Receipt;
use crate::model::{Events, Result, Warning};
use crate::project::Location;

pub struct Change {
    pub name: String,
    /// What was there, if that is known.
    pub old: Option<Receipt>,
    /// None if it was removed.
    pub new: Option<Receipt>,
}

pub fn apply(
    folder: &mut Folder,
    pins: &[(Pin, Option<Files>)],
    old_pins: &[Pin],
    puppetfile: Option<(&Path, &str)>,
    events: &Events,
) -> Result<Vec<Change>> {
    let origin = |name: &str| old_pins.iter().find(|pin| pin.name() == name).map(|pin| &pin.origin);
    let mut unpinned = folder.names();
    unpinned.retain(|name| pins.iter().all(|(pin, _)| pin.name() != name));
    let (unwanted, by_hand): (Vec<_>, Vec<_>) = unpinned.iter().partition(|name| {
        let was_pinned = origin(name).is_some_and(|it| !matches!(it, Origin::Local { .. }));
        was_pinned || Receipt::read(&folder.path.join(name)).is_some()
    });
    let fetched = pins.iter().filter(|(_, files)| files.as_ref().is_some_and(|it| it.is_new));
    let fetched = fetched.map(|(pin, files)| (pin.name(), files.as_ref()));
    let (mut moves, mut changes) = (Vec::new(), Vec::new());
    for (name, files) in fetched.chain(unwanted.iter().map(|name| (name.as_str(), None))) {
        let old = Receipt::of(&folder.path.join(name), origin(name));
        changes.push(Change { name: name.into(), old, new: files.map(|it| it.receipt.clone()) });
        moves.push((name, files.map(|it| it.path.as_path())));
    }
    folder.commit(&moves, puppetfile)?;

    for path in by_hand.iter().map(|name| folder.path.join(name)) {
        let msg = format!("{} is not in the Puppetfile, and is left as it is", path.display());
        events.warn(Warning::new("unmanaged_module", msg));
    }
    for (name, _) in moves.iter().filter(|(_, new)| new.is_some()) {
        if Location::built_in_modules().any(|built_in| built_in == *name) {
            let msg = format!("the module {name} now hides the built-in one of that name");
            events.warn(Warning::new("hidden_built_in", msg));
        }
    }
    Ok(changes)
}
