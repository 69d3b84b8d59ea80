//! Gets a pinned module's files, unless they are there already. Nothing is changed yet.

use std::cell::OnceCell;
use std::path::PathBuf;

use semver::Version;

use super::folder::ModulesFolder;
use super::forge::Forge;
use super::git::{Git, MISSING_REF};
use super::http::HttpClient;
use super::pin::{Origin, Pin};
use super::receipt::Receipt;
use super::remote::Remote;
use super::requirement::{ForgeName, Requirement};
use super::settings::Settings;
use super::unpack::unpack;
use super::{Installer, fetch_error, solve};
use crate::model::{Error, Result, Span, Warning, count};

/// A module's files on disk, either installed already or staged and ready to be moved into place.
#[derive(Clone)]
pub struct ModuleFiles {
    pub path: PathBuf,
    pub receipt: Receipt,
    /// Whether the files have just been fetched, and so are still in the staging folder.
    pub is_new: bool,
}

/// A pin with its files. It has none if they are yet to be fetched, or are the user's to put there.
pub type PinWithFiles = (Pin, Option<ModuleFiles>);

/// Fetches modules from the Forge and from git into the staging folder. It reads the settings only
/// once the network is needed, since a plugin in them may ask for a token.
pub struct Fetcher<'a> {
    pub installer: &'a Installer<'a>,
    folder: &'a ModulesFolder,
    /// The place at which the Puppetfile names a Forge of its own, if it does.
    private_forge: Option<Span>,
    settings: OnceCell<Settings>,
    forge: OnceCell<Forge>,
}

impl<'a> Fetcher<'a> {
    pub fn new(
        installer: &'a Installer<'a>,
        folder: &'a ModulesFolder,
        private_forge: Option<Span>,
    ) -> Self {
        Self { installer, folder, private_forge, settings: OnceCell::new(), forge: OnceCell::new() }
    }

    fn settings(&self) -> Result<&Settings> {
        get_or_try_init(&self.settings, || {
            Settings::read((self.installer.settings)()?.as_ref(), self.installer.events)
        })
    }

    /// Returns the client for the Forge, which is made on first use.
    pub fn forge(&self) -> Result<&Forge> {
        // Anyone may publish a module of the same name on the public Forge.
        if let Some(place) = &self.private_forge
            && self.settings()?.is_public_forge
        {
            let msg = "the Puppetfile names a Forge, but modules would come from the public one";
            let hint = "set `forge.baseurl` under `module-install` in bolt-project.yaml";
            return Err(fetch_error(msg, hint).at(place));
        }
        get_or_try_init(&self.forge, || {
            Ok(Forge::new(HttpClient::new(self.settings()?, self.installer.timeout)?))
        })
    }

    /// Returns a pin's files, fetching them unless they are installed already. Returns `None` for a
    /// module that is the user's to put there.
    pub async fn obtain(&self, pin: &Pin) -> Result<Option<ModuleFiles>> {
        let path = self.folder.path.join(pin.name());
        let present = Receipt::of(&path, Some(&pin.origin)).filter(|_| !self.installer.force);
        if let Some(receipt) = present.clone().filter(|it| it.is_for(pin)) {
            return Ok(Some(ModuleFiles { path, receipt, is_new: false }));
        }
        let place = pin.place.as_ref();
        match &pin.origin {
            Origin::Git { remote, reference, fallback, .. } => {
                match (self.repository(remote, reference, place).await, fallback) {
                    (Err(error), Some(fallback)) if error.details.contains_key(MISSING_REF) => {
                        self.installer.show_progress(&format!(
                            "{remote} has no {reference}, so its default_branch is taken"
                        ));
                        let files = self.repository(remote, fallback, place).await?;
                        let same = present.filter(|it| {
                            it.is_from(&pin.origin) && it.version == files.receipt.version
                        });
                        Ok(Some(same.map_or(files, |receipt| ModuleFiles {
                            path,
                            receipt,
                            is_new: false,
                        })))
                    }
                    (files, _) => files.map(Some),
                }
            }
            Origin::Forge { name, version } => {
                let forge = self.forge()?;
                let files = self.release(forge, name, version.as_ref(), pin.sha256()).await;
                files
                    .map(Some)
                    .map_err(|error| install_error(error, &pin.origin.to_string(), place))
            }
            Origin::Local { .. } => Ok(None),
        }
    }

    /// Fetches and stages a repository's files at `reference`.
    pub async fn repository(
        &self,
        remote: &Remote,
        reference: &str,
        place: Option<&Span>,
    ) -> Result<ModuleFiles> {
        let proxy = self.settings()?.git_proxy.as_ref();
        let store = self.folder.scratch()?;
        let label = format!("{remote} at {reference}");
        self.installer.show_progress(&format!("Fetching {label}"));
        let export =
            Git { installer: self.installer, remote, proxy, store: &store }.export(reference).await;
        let files = export.and_then(|(commit, archive)| {
            let reference = Some(reference.to_owned());
            self.stage(&archive, Receipt { reference, ..Receipt::new(remote, commit) })
        });
        files.map_err(|error| install_error(error, &label, place))
    }

    /// Returns whether the ref leads to the pinned commit. No lookup is needed if the module's
    /// receipt records that it once did.
    pub async fn confirm(
        &self,
        pin: &Pin,
        remote: &Remote,
        reference: &str,
        commit: &str,
    ) -> Result<bool> {
        let present = Receipt::read(&self.folder.path.join(pin.name()));
        if present.is_some_and(|it| it.is_for(pin) && it.reference.as_deref() == Some(reference)) {
            return Ok(true);
        }
        let proxy = self.settings()?.git_proxy.as_ref();
        let store = self.folder.scratch()?;
        let label = format!("{remote} at {reference}");
        self.installer.show_progress(&format!("Looking up {label}"));
        let git = Git { installer: self.installer, remote, proxy, store: &store };
        git.leads_to(reference, commit)
            .await
            .map_err(|it| install_error(it, &label, pin.place.as_ref()))
    }

    /// Downloads and stages a release from the Forge. `pinned` is the SHA-256 that its archive must
    /// have.
    async fn release(
        &self,
        forge: &Forge,
        name: &ForgeName,
        version: Option<&Version>,
        pinned: Option<&str>,
    ) -> Result<ModuleFiles> {
        let release = match version {
            Some(version) => forge.release(name, version).await?,
            None => {
                let requirement = Requirement { name: name.clone(), range: None };
                solve::choose_alone(&requirement, forge.releases(name).await?, None)?
            }
        };
        let receipt = Receipt::new(name, &release.version);
        if release.is_deleted {
            let msg = format!("the author of {receipt} has withdrawn that release");
            self.installer.events.warn(Warning::new("deleted_release", msg));
        }
        if release.is_deprecated {
            let msg = format!("{name} is deprecated; its page on the Forge may name a successor");
            self.installer.events.warn(Warning::new("deprecated_module", msg));
        }
        self.installer.show_progress(&format!("Fetching {receipt}"));
        let (archive, sha256) = forge.download(&release).await?;
        if let Some(pinned) = pinned.filter(|pinned| *pinned != sha256) {
            let msg =
                format!("the archive's SHA-256 is {sha256}, but the Puppetfile pins {pinned}");
            let hint = "it is not the archive that was first installed; find out why, and if all \
                        is well, remove `sha256=` from that line";
            return Err(fetch_error(msg, hint));
        }
        self.stage(&archive, Receipt { sha256: Some(sha256), ..receipt })
    }

    /// Unpacks an archive into the staging folder.
    fn stage(&self, archive: &[u8], receipt: Receipt) -> Result<ModuleFiles> {
        let path = self.folder.scratch()?;
        let left_out = unpack(archive, &path)?;
        if let Some(first) = left_out.first() {
            let links = count(left_out.len(), "link");
            let first = first.display();
            let msg =
                format!("{receipt}: left out {links} to nothing in the module, such as {first}");
            self.installer.events.warn(Warning::new("module_link", msg));
        }
        Ok(ModuleFiles { path, receipt, is_new: true })
    }
}

/// Adds to an error the module that could not be installed, and the line that asks for it.
fn install_error(error: Error, module: &str, place: Option<&Span>) -> Error {
    error.context(format!("cannot install {module}")).at_if(place)
}

/// Returns the cell's value, first filling the cell with `make` if it is empty.
fn get_or_try_init<T>(cell: &OnceCell<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(made) => Ok(made),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}
