//! Pins the modules that Bolt bundles, where a project uses one without listing it.
//!
//! As in Bolt, each has one fixed version, and gives way to any other copy of the module. So these
//! pins take no part in choosing versions, and cannot conflict with anything.

use std::collections::VecDeque;
use std::path::Path;

use semver::Version;

use super::fetch::{Fetcher, ModuleFiles, PinWithFiles};
use super::pin::{BUNDLED, Origin, Pin, PinNote};
use super::puppetfile::Puppetfile;
use super::receipt::Receipt;
use super::requirement::{ForgeName, Requirement};
use super::{FOLDER, Installer, PUPPETFILE, obtain};
use crate::model::{Error, Result, Warning, kind};
use crate::project::bundled::{self, BundledModule};
use crate::project::bundled_uses::{self, BundledUse};
use crate::project::{Location, Metadata};

/// The id of the warning for a bundled module that is used, and is not installed.
pub const MISSING_BUNDLED: &str = "bundled_module";

impl Installer<'_> {
    /// Returns the bundled modules that the project or its `pins` use, and that the install would
    /// leave it without. `old_pins` are those of the Puppetfile as it was.
    pub(super) fn missing_bundled(
        &self,
        pins: &[PinWithFiles],
        old_pins: &[Pin],
    ) -> Vec<BundledUse> {
        let files = pins.iter().filter_map(|(_, files)| files.as_ref());
        let in_pins = files.flat_map(|it| bundled_uses::in_tasks(&Location::Disk(it.path.clone())));
        let mut missing: Vec<BundledUse> = Vec::new();
        for used in self.modules.own_bundled_uses().into_iter().chain(in_pins) {
            let is_known = missing.iter().any(|it| it.module.name == used.module.name);
            if !is_known && !self.will_have(used.module, pins, old_pins) {
                missing.push(used);
            }
        }
        missing
    }

    /// Returns whether the project has a module of this name once the `pins` are installed.
    fn will_have(&self, module: &BundledModule, pins: &[PinWithFiles], old_pins: &[Pin]) -> bool {
        let installed = self.root.join(FOLDER).join(module.name);
        let old_origin = old_pins.iter().find(|it| it.name() == module.name).map(|it| &it.origin);
        // What an install has put there is removed once it is no longer pinned.
        let stays = |root: &Path| root != installed || Receipt::of(root, old_origin).is_none();
        let found = self.modules.find(module.name).map(|it| it.root);
        pins.iter().any(|(pin, _)| pin.name() == module.name)
            || matches!(found, Some(Location::Disk(root)) if stays(&root))
    }

    /// Fetches the `missing` modules and the bundled ones that they need, and adds them to `pins`.
    /// Returns whether it has added any. If one cannot be fetched, that is an error only where the
    /// project itself uses it.
    pub(super) async fn add_bundled(
        &self,
        missing: Vec<BundledUse>,
        pins: &mut Vec<PinWithFiles>,
        old_pins: &[Pin],
        fetcher: &Fetcher<'_>,
    ) -> Result<bool> {
        let count_before = pins.len();
        let mut pending = VecDeque::from(missing);
        while let Some(used) = pending.pop_front() {
            let Some(pin) = pin_for(&used).filter(|_| !self.will_have(used.module, pins, old_pins))
            else {
                continue;
            };
            match obtain([(pin, None)].into_iter(), fetcher).await {
                Ok(obtained) => {
                    let files = obtained.iter().filter_map(|(_, files)| files.as_ref());
                    let needed = files.flat_map(needed_by);
                    pending.extend(needed.map(|module| BundledUse { module, ..used.clone() }));
                    pins.extend(obtained);
                }
                Err(error) if used.is_direct => return Err(error),
                Err(error) => self.events.warn(Warning::from_error(MISSING_BUNDLED, &error)),
            }
        }
        pins.sort_by(|(a, _), (b, _)| a.name().cmp(b.name()));
        Ok(pins.len() > count_before)
    }

    /// Warns of the `missing` modules, for a Puppetfile that an install may not add them to.
    pub(super) fn warn_of_bundled(&self, missing: &[BundledUse]) {
        for used in missing {
            self.events.warn(Warning::from_error(MISSING_BUNDLED, &not_installed(used, self.root)));
        }
    }
}

fn pin_for(used: &BundledUse) -> Option<Pin> {
    let name = ForgeName::parse(&used.module.to_string())?;
    let version = Some(Version::parse(used.module.version).ok()?);
    let note = PinNote { wanted_by: vec![BUNDLED.into()], ..PinNote::default() };
    let place = Some(used.place.clone());
    Some(Pin { origin: Origin::Forge { name, version }, note: Some(note), place })
}

/// Returns the bundled modules that a module depends on, or that its tasks use.
fn needed_by(files: &ModuleFiles) -> Vec<&'static BundledModule> {
    let root = Location::Disk(files.path.clone());
    let requirements = Requirement::all_in(&Metadata::of(&root).unwrap_or_default());
    let listed = requirements.into_iter().flatten().filter_map(|it| bundled::find(&it.name.short));
    listed.chain(bundled_uses::in_tasks(&root).into_iter().map(|it| it.module)).collect()
}

/// Returns the error for a use of a bundled module that the project in `root` does not have.
pub fn not_installed(used: &BundledUse, root: &Path) -> Error {
    let msg = format!("this needs the module {}, which is not installed", used.module.name);
    Error::new(kind::UNKNOWN_MODULE, msg).at(&used.place).hint(hint_for_bundled(
        used.module,
        root,
        || true,
    ))
}

/// Returns the hint that says how the project in `root` gets a bundled module. `is_seen_in_use`
/// tells whether an install would find by itself that the module is needed.
pub fn hint_for_bundled(
    module: &BundledModule,
    root: &Path,
    is_seen_in_use: impl FnOnce() -> bool,
) -> String {
    let file = Puppetfile::read(&root.join(PUPPETFILE));
    let pins = file.iter().flatten().flat_map(|file| &file.pins);
    let is_pinned = pins.into_iter().any(|pin| pin.name() == module.name);
    let may_be_rewritten = file.is_ok_and(|file| file.is_none_or(|it| it.is_managed));
    let remedy = match (may_be_rewritten, is_pinned) {
        (true, _) if is_seen_in_use() => "run `volley module install`".into(),
        (_, true) => "run `volley module install --no-resolve`".into(),
        (true, false) => format!("run {}", module.add_command()),
        (false, false) => format!(
            "add `mod '{module}', '{}'` to the Puppetfile, and run `volley module install \
             --no-resolve`",
            module.version
        ),
    };
    format!("Bolt bundles the module {}, and Volley does not: {remedy}", module.name)
}
