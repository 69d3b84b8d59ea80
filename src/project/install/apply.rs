//! Works out what changes once everything has been fetched, and makes those changes. Only
//! what an install has put there is ever replaced or removed.

use std::path::{Path, PathBuf};

use super::fetch::{ModuleFiles, PinWithFiles};
use super::folder::{ModulesFolder, Replacement};
use super::pin::{Origin, Pin};
use super::receipt::{Receipt, content_digest};
use super::{fetch_error, write_error};
use crate::model::{Errors, Events, Result, Warning};
use crate::project::Location;

/// One module that an install has added, replaced or removed.
pub struct Change {
    pub name: String,
    /// What was installed before, if anything was and it can be identified.
    pub old: Option<Receipt>,
    /// What is installed now, or `None` if the module was removed.
    pub new: Option<Receipt>,
}

/// Moves the fetched modules into place, removes those that are no longer pinned, and gives each of the
/// project's `files` its new content.
pub fn apply(
    folder: &mut ModulesFolder,
    pins: &[PinWithFiles],
    old_pins: &[Pin],
    files: &[(&Path, &[u8])],
    events: &Events,
) -> Result<Vec<Change>> {
    let origin = |name: &str| old_pins.iter().find(|pin| pin.name() == name).map(|pin| &pin.origin);
    let mut unpinned = folder.names();
    unpinned.retain(|name| pins.iter().all(|(pin, _)| pin.name() != name));
    let (unwanted, unmanaged): (Vec<_>, Vec<_>) =
        unpinned.iter().partition(|name| was_installed(folder, name, origin(name)));
    let fetched = pins.iter().filter(|(_, files)| files.as_ref().is_some_and(|it| it.is_new));
    Errors::gather(
        fetched.clone().map(|(pin, _)| refuse_occupied(folder, pin, origin(pin.name()))),
    )?;
    let fetched = fetched.map(|(pin, files)| (pin.name(), files.as_ref()));
    let mut moves = Vec::new();
    let mut changes = Vec::new();
    for (name, files) in fetched.chain(unwanted.iter().map(|name| (name.as_str(), None))) {
        let backup = protect_edits(folder, name)?;
        if let Some(ModuleFiles { path, receipt, .. }) = files {
            let content = Some(content_digest(path).map_err(|error| write_error(path, &error))?);
            Receipt { folder: Some(name.into()), content, ..receipt.clone() }.write(path)?;
        }
        let old = Receipt::of(&folder.path.join(name), origin(name));
        changes.push(Change { name: name.into(), old, new: files.map(|it| it.receipt.clone()) });
        moves.push(Replacement { name, new: files.map(|it| it.path.as_path()), backup });
    }
    folder.commit(&moves, files)?;
    for ModuleFiles { path, receipt, is_new } in pins.iter().filter_map(|(_, files)| files.as_ref())
    {
        if !is_new && Receipt::read(path).and_then(|it| it.reference) != receipt.reference {
            // If this write fails, the next install merely looks the ref up again.
            let _ = receipt.write(path);
        }
    }

    for path in unmanaged.iter().map(|name| folder.path.join(name)) {
        let msg = format!("{} is not in the Puppetfile, and is left as it is", path.display());
        events.warn(Warning::new("unmanaged_module", msg));
    }
    for Replacement { name, backup, .. } in &moves {
        if let Some(backup) = backup {
            let msg = format!(
                "the old copy of {name} is kept in {}, since it may have been edited; delete it \
                 if you do not need it",
                backup.display()
            );
            events.warn(Warning::new("kept_module", msg));
        }
    }
    for Replacement { name, .. } in moves.iter().filter(|it| it.new.is_some()) {
        if Location::built_in_modules().any(|built_in| built_in == *name) {
            let msg = format!("the module {name} now hides the built-in one of that name");
            events.warn(Warning::new("hidden_built_in", msg));
        }
    }
    Ok(changes)
}

/// Returns whether an install put the module there. Bolt leaves no receipt, so a module that Bolt
/// installed is recognised by matching what was `pinned`.
fn was_installed(folder: &ModulesFolder, name: &str, pinned: Option<&Origin>) -> bool {
    match (Receipt::of(&folder.path.join(name), pinned), pinned) {
        (None, _) | (_, Some(Origin::Local { .. })) => false,
        (Some(Receipt { folder: Some(folder), .. }), _) => folder == name,
        (Some(receipt), _) => pinned.is_some_and(|origin| receipt.is_from(origin)),
    }
}

/// Keeps the user's edits to a module from being lost when it is replaced or removed. Fails if it is
/// known to have been edited. If it has no digest to show that, as when Bolt installed it, returns
/// the path at which its old copy is to be kept.
fn protect_edits(folder: &ModulesFolder, name: &str) -> Result<Option<PathBuf>> {
    let module = folder.path.join(name);
    let Some(installed) = Receipt::read(&module).and_then(|it| it.content) else {
        let has_files = module.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        return has_files.then(|| folder.backup_path(name)).transpose();
    };
    if content_digest(&module).is_ok_and(|digest| digest == installed) {
        return Ok(None);
    }
    let msg = format!("{} has been edited since it was installed", module.display());
    Err(fetch_error(msg, "move it to modules/ to keep the edits, or delete it"))
}

/// Fails if something of the user's is where the module goes.
fn refuse_occupied(folder: &ModulesFolder, pin: &Pin, pinned: Option<&Origin>) -> Result<()> {
    let path = folder.path.join(pin.name());
    let is_empty = path.read_dir().is_ok_and(|mut entries| entries.next().is_none());
    if path.symlink_metadata().is_err() || is_empty || was_installed(folder, pin.name(), pinned) {
        return Ok(());
    }
    let msg = format!(
        "cannot install {}: {} is in the way, and no install is known to have put it there",
        pin.origin,
        path.display()
    );
    let error = fetch_error(msg, "move it to modules/ to go on using it, or delete it");
    Err(error.at_if(pin.place.as_ref()))
}
