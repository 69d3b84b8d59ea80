//! Compares `.modules` with the project's list and the Puppetfile, without using the network.

use std::collections::BTreeSet;
use std::path::Path;

use semver::Version;

use super::puppetfile::Puppetfile;
use super::receipt::Receipt;
use super::spec::{self, ModuleSpec, SpecSource};
use super::{FOLDER, PUPPETFILE};
use crate::model::{Error, Result, kind};
use crate::yaml::Node;

/// Returns the folders that an install would make, as far as can be told without one. A repository
/// whose module has no known name yet is listed by its address.
pub fn expected(list: Option<&Node>, root: &Path) -> Vec<String> {
    let specs = valid_specs(list);
    let file = Puppetfile::read(&root.join(PUPPETFILE)).ok().flatten().unwrap_or_default();
    let unpinned = specs.iter().filter(|spec| file.pin_for(spec).is_none());
    let unpinned = unpinned.map(|spec| spec.name().map_or_else(|| spec.to_string(), str::to_owned));
    let pinned = file.pins.iter().filter(|pin| !specs.is_empty() || pin.is_bundled());
    let pinned = pinned.map(|pin| pin.name().to_owned());
    Vec::from_iter(BTreeSet::from_iter(unpinned.chain(pinned)))
}

/// Returns an error for each module that is installed, but not as it is listed or pinned. Fails, as
/// an install would, if the Puppetfile cannot be read.
pub fn stale(list: Option<&Node>, root: &Path) -> Result<Vec<Error>> {
    let specs = valid_specs(list);
    let mut file = match Puppetfile::read(&root.join(PUPPETFILE)) {
        Err(_) if specs.is_empty() => Puppetfile::default(),
        file => file?.unwrap_or_default(),
    };
    // Where the project lists nothing, the Puppetfile may well be there for another tool.
    file.pins.retain(|pin| !specs.is_empty() || pin.is_bundled());
    let folder = root.join(FOLDER);
    let differs = |wanted: String, receipt: Receipt| {
        Error::new(kind::PROJECT, format!("{wanted}, but {receipt} is installed"))
    };
    let unpinned = Vec::from_iter(specs.iter().filter(|spec| file.pin_for(spec).is_none()));
    let listed = unpinned.iter().filter_map(|spec| {
        let receipt = Receipt::of(&folder.join(spec.name()?), None).filter(|it| !fits(it, spec))?;
        Some(differs(format!("the project lists {spec}"), receipt).at(&spec.place))
    });
    let pins =
        file.pins.iter().filter(|pin| unpinned.iter().all(|it| it.name() != Some(pin.name())));
    let pinned = pins.filter(|pin| !pin.origin.may_vary()).filter_map(|pin| {
        let receipt = Receipt::of(&folder.join(pin.name()), Some(&pin.origin))
            .filter(|it| !it.is_for(pin))?;
        Some(
            differs(format!("the Puppetfile pins {}", pin.origin), receipt)
                .at(pin.place.as_ref()?),
        )
    });
    Ok(listed.chain(pinned).collect())
}

/// Returns the entries of the list, or none if it cannot be read.
fn valid_specs(list: Option<&Node>) -> Vec<ModuleSpec> {
    list.and_then(|list| spec::read(list).ok()).unwrap_or_default()
}

/// Returns whether an installed module satisfies an entry of the list.
fn fits(receipt: &Receipt, spec: &ModuleSpec) -> bool {
    match &spec.wanted {
        SpecSource::Forge(requirement) => {
            receipt.source.eq_ignore_ascii_case(&requirement.name.to_string())
                && Version::parse(&receipt.version).is_ok_and(|it| requirement.allows(&it))
        }
        SpecSource::Git { remote, reference, .. } => {
            receipt.source == remote.address
                && (receipt.reference.as_ref() == Some(reference)
                    || receipt.version.starts_with(reference))
        }
    }
}
