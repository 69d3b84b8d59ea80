//! Verifies what a Puppetfile's own text cannot show: that its commits are those of the listed
//! refs, and that its modules have their dependencies.

use std::collections::HashSet;

use semver::Version;

use super::fetch::{Fetcher, ModuleFiles, PinWithFiles};
use super::pin::{Origin, Pin};
use super::puppetfile::Puppetfile;
use super::requirement::Requirement;
use super::spec::{ModuleSpec, SpecSource};
use crate::model::{Error, Result, kind};
use crate::project::{Location, Metadata};

/// The shortest ref that is taken for the start of a commit's id. A shorter one may well be a tag's
/// name.
const MIN_ABBREVIATION: usize = 7;

/// Checks each commit that Volley did not pin against the ref that the project lists. A commit that
/// is not from its ref is dropped from a managed file, and refused in any other. Returns the name
/// and the ref of each module that was confirmed.
pub async fn commits<'a>(
    file: &mut Puppetfile,
    specs: &'a [ModuleSpec],
    fetcher: &Fetcher<'_>,
) -> Result<Vec<(String, &'a str)>> {
    let mut confirmed = Vec::new();
    for spec in specs {
        let SpecSource::Git { remote, reference, .. } = &spec.wanted else { continue };
        while let Some(pin) = file.pin_for(spec)
            && pin.note.as_ref().is_none_or(|note| note.reference.is_none())
            && let Origin::Git { reference: commit, .. } = &pin.origin
            && commit != reference
        {
            let name = pin.name().to_owned();
            let is_its_start = reference.len() >= MIN_ABBREVIATION && commit.starts_with(reference);
            if is_its_start || fetcher.confirm(pin, remote, reference, commit).await? {
                confirmed.push((name, reference.as_str()));
                break;
            }
            if !file.is_managed {
                let msg = format!(
                    "the Puppetfile was written by hand, and pins {name} to a commit that is not \
                     from {reference}"
                );
                let hint = "correct it, or the `ref` in the project's list; or --force replaces \
                            the Puppetfile, and --no-resolve installs it as it is";
                let place = pin.place.as_ref().unwrap_or(&spec.place);
                return Err(Error::new(kind::PUPPETFILE_MISMATCH, msg).at(place).hint(hint));
            }
            file.pins.retain(|pin| pin.name() != name);
        }
    }
    Ok(confirmed)
}

/// Returns a message for each dependency of the listed modules, direct or not, that the pins do not
/// meet.
pub fn unmet_requirements(specs: &[ModuleSpec], pins: &[PinWithFiles]) -> Vec<String> {
    let is_listed =
        |pin: &Pin, resolve| specs.iter().any(|it| it.resolve == resolve && pin.satisfies(it));
    let mut pending = Vec::from_iter(pins.iter().filter(|(pin, _)| is_listed(pin, true)));
    let mut seen = HashSet::new();
    let mut unmet = Vec::new();
    while let Some((pin, files)) = pending.pop() {
        let Some(files) = files.as_ref().filter(|_| seen.insert(pin.name())) else { continue };
        for requirement in Requirement::all_in(&metadata(files)).unwrap_or_default() {
            let mut lacks = |has: &str| {
                unmet.push(format!(
                    "{} needs {requirement}, but the Puppetfile {has}",
                    files.receipt
                ));
            };
            match pins.iter().find(|(pin, _)| pin.name() == requirement.name.short) {
                None => lacks("lacks it"),
                Some((pin, _)) if is_listed(pin, false) => {}
                Some(given @ (_, files)) => {
                    let version = files.as_ref().and_then(version);
                    if let Some(version) = version.filter(|it| !requirement.allows(it)) {
                        lacks(&format!("has {version}"));
                    }
                    pending.push(given);
                }
            }
        }
    }
    unmet
}

fn metadata(files: &ModuleFiles) -> Metadata {
    Metadata::of(&Location::Disk(files.path.clone())).unwrap_or_default()
}

fn version(files: &ModuleFiles) -> Option<Version> {
    let own = || Version::parse(metadata(files).text("version")?).ok();
    Version::parse(&files.receipt.version).ok().or_else(own)
}
