//! Installs the modules that a project lists: chooses their versions, pins them in the Puppetfile,
//! and brings `.modules` into line with it. Nothing is changed until everything has been fetched.

mod add;
mod apply;
mod choose;
mod fetch;
mod folder;
mod forge;
mod git;
mod http;
mod pin;
mod puppetfile;
mod receipt;
mod remote;
mod requirement;
mod settings;
mod solve;
mod spec;
mod status;
mod undeclared;
mod unpack;
mod verify;

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};

pub use add::{NewEntry, ProjectFileEdit};
pub use apply::Change;
pub(super) use puppetfile::{NAME as PUPPETFILE, quote};
pub use receipt::Receipt;
pub use settings::check_settings;
pub use spec::check_list;
pub(super) use status::{expected, stale};
pub(super) use undeclared::{MISSING_BUNDLED, hint_for_bundled, not_installed};

use super::config::PROJECT_FILE;
use super::{Modules, read_source};
use crate::model::{Error, Event, Events, Result, Warning, Workstation, describe_io, kind};
use crate::yaml::Node;
use fetch::{Fetcher, ModuleFiles, PinWithFiles};
use folder::ModulesFolder;
use pin::Pin;
use puppetfile::Puppetfile;
use spec::ModuleSpec;

/// The folder in the project that modules are installed in.
pub const FOLDER: &str = ".modules";
const MAX_ARCHIVE: usize = 128 << 20;
const FETCHES_AT_ONCE: usize = 4;
const TIMEOUT_HINT: &str = "check the network; --timeout SECONDS allows a slow transfer more time";

/// One run of `volley module install`: its options, and what it needs from its caller.
pub struct Installer<'a> {
    /// The project's folder.
    pub root: &'a Path,
    /// The `modules` list of bolt-project.yaml.
    pub list: Option<&'a Node>,
    /// The change to bolt-project.yaml that gives it this list. It is written only if all else is.
    pub edit: Option<&'a ProjectFileEdit>,
    /// The modules that the project has now.
    pub modules: &'a Modules,
    /// Returns the `module-install` settings, with their plugin references resolved.
    pub settings: &'a dyn Fn() -> Result<Option<Node>>,
    /// Whether to choose, pin and fetch everything again.
    pub force: bool,
    /// Whether to choose versions. If not, the Puppetfile is taken as it is, and the list is not
    /// read.
    pub resolve: bool,
    /// The time limit for each request, and for each run of git.
    pub timeout: Duration,
    /// Makes a command start in a process group of its own, with no terminal.
    pub detach: fn(&mut tokio::process::Command),
    pub workstation: &'a Workstation,
    pub events: &'a Events,
}

/// What an install did, for showing to the user.
pub struct Report {
    pub puppetfile: PathBuf,
    pub folder: PathBuf,
    pub wrote_puppetfile: bool,
    /// The number of modules that are pinned.
    pub total: usize,
    pub changes: Vec<Change>,
    /// The modules that were left as they were, although their pins name no commit or version.
    pub loose: Vec<String>,
}

impl Installer<'_> {
    /// Runs the install. It keeps the Puppetfile's pins if they still fit the project's list, and
    /// otherwise chooses versions again.
    pub async fn run(&self) -> Result<Report> {
        let specs = self.list.filter(|_| self.resolve).map_or(Ok(Vec::new()), spec::read)?;
        let mut folder = ModulesFolder::open(self.root)?;
        let path = self.root.join(PUPPETFILE);
        let old = match Puppetfile::read(&path) {
            Err(_) if self.resolve && (self.force || specs.is_empty()) => None,
            old => old?,
        };
        let report = Report {
            puppetfile: path.clone(),
            folder: folder.path.clone(),
            wrote_puppetfile: false,
            total: 0,
            changes: Vec::new(),
            loose: Vec::new(),
        };
        let old_pins = old.as_ref().map_or(&[][..], |it| &it.pins);
        let is_ours = |pin: &Pin| pin.was_listed() || pin.is_bundled();
        if self.resolve && specs.is_empty() && !old_pins.iter().any(is_ours) {
            let mut missing = self.missing_bundled(&[], &[]);
            // With nothing listed, not even `--force` replaces a Puppetfile that is the user's own.
            if path.exists() && !old.as_ref().is_some_and(|it| it.is_managed) {
                self.warn_of_bundled(&std::mem::take(&mut missing));
            }
            if missing.is_empty() {
                return Ok(report);
            }
        }

        let fetcher =
            Fetcher::new(self, &folder, old.as_ref().and_then(|it| it.private_forge.clone()));
        let mut kept = old.clone();
        let confirmed = match kept.as_mut().filter(|_| !self.force) {
            Some(file) => verify::commits(file, &specs, &fetcher).await?,
            None => Vec::new(),
        };
        let mut must_choose = self.must_choose(&specs, kept.as_ref())?;
        let mut pins = Vec::new();
        if let Some(file) = kept.as_ref().filter(|_| !must_choose) {
            file.warnings.iter().for_each(|it| self.events.warn(it.clone()));
            pins = obtain(file.pins.iter().map(|pin| (pin.clone(), None)), &fetcher).await?;
            for unmet in verify::unmet_requirements(&specs, &pins) {
                must_choose = file.is_managed;
                if must_choose {
                    self.show_progress(&unmet)
                } else {
                    self.events.warn(Warning::new("unmet_dependency", unmet))
                }
            }
        }
        if must_choose {
            self.show_progress("Choosing versions");
            let kept = kept.filter(|_| !self.force).unwrap_or_default();
            let chosen = choose::pins(&specs, &kept, &fetcher).await?;
            let chosen = chosen.into_iter().map(|(pin, files)| {
                let files = files.or_else(|| already_obtained(&pins, &pin));
                (pin, files)
            });
            pins = obtain(chosen, &fetcher).await?;
        }
        // A project that lists nothing gets a Puppetfile only once there is something to pin.
        let mut has_new_pins = must_choose && (old.is_some() || !specs.is_empty());
        if self.resolve {
            let missing = self.missing_bundled(&pins, old_pins);
            if must_choose || old.as_ref().is_some_and(|it| it.is_managed) {
                has_new_pins |= self.add_bundled(missing, &mut pins, old_pins, &fetcher).await?;
            } else {
                self.warn_of_bundled(&missing);
            }
        }
        for (name, reference) in confirmed {
            if let Some((_, Some(files))) = pins.iter_mut().find(|(pin, _)| pin.name() == name) {
                files.receipt.reference = Some(reference.into());
            }
        }
        // An interrupt that came while an archive was being unpacked is seen here.
        tokio::task::yield_now().await;

        let text = has_new_pins.then(|| puppetfile::render(pins.iter().map(|(pin, _)| pin)));
        let text = text.filter(|text| !read_source(&path).is_ok_and(|it| it.text == *text));
        let mut files = Vec::from_iter(text.as_ref().map(|text| (path.as_path(), text.as_bytes())));
        if let Some(edit) = self.edit {
            edit.require_current()?;
            files.push((&edit.path, &edit.new_bytes));
        }
        let changes = apply::apply(&mut folder, &pins, old_pins, &files, self.events)?;
        let kept = pins.iter().filter(|(_, files)| files.as_ref().is_some_and(|it| !it.is_new));
        let loose = kept.filter(|(pin, _)| pin.origin.is_loose()).map(|(pin, _)| pin.name().into());
        let total = pins.len();
        let loose = loose.collect();
        Ok(Report { wrote_puppetfile: text.is_some(), total, changes, loose, ..report })
    }

    /// Returns whether versions must be chosen again. Fails if that is needed but not allowed.
    fn must_choose(&self, specs: &[ModuleSpec], old: Option<&Puppetfile>) -> Result<bool> {
        match old {
            None if !self.resolve => Err(Error::new(kind::FILE, "the project has no Puppetfile")
                .hint(format!("leave out --no-resolve to make one from {PROJECT_FILE}"))),
            Some(_) if !self.resolve => Ok(false),
            Some(old) if !self.force && old.is_managed => Ok(!old.is_for(specs)),
            Some(old) if !self.force => {
                specs.iter().find(|it| old.pin_for(it).is_none()).map_or(Ok(false), |spec| {
                    let msg = format!("the Puppetfile was written by hand, and lacks {spec}");
                    let hint = if self.edit.is_some() {
                        "add it there, and run this again; or `volley module install --force` \
                         replaces the Puppetfile with one that Volley keeps up"
                    } else {
                        "add it there; or --force replaces the Puppetfile, and --no-resolve \
                         installs it as it is"
                    };
                    Err(Error::new(kind::PUPPETFILE_MISMATCH, msg).at(&spec.place).hint(hint))
                })
            }
            _ => Ok(true),
        }
    }

    /// Shows a line of progress.
    fn show_progress(&self, text: &str) {
        self.events.emit(Event::Message { value: text.into(), verbose: false, target: None });
    }
}

/// Returns the files for `pin`, if they are among those that have been obtained already.
fn already_obtained(obtained: &[PinWithFiles], pin: &Pin) -> Option<ModuleFiles> {
    let same_name = obtained.iter().filter(|(earlier, _)| earlier.name() == pin.name());
    same_name.filter_map(|(_, files)| files.clone()).find(|files| files.receipt.is_for(pin))
}

/// Gets the files that are still missing, and notes their checksums.
async fn obtain(
    pins: impl Iterator<Item = PinWithFiles>,
    fetcher: &Fetcher<'_>,
) -> Result<Vec<PinWithFiles>> {
    let one = async |(mut pin, files): PinWithFiles| {
        let files = if files.is_some() { files } else { fetcher.obtain(&pin).await? };
        if let Some((note, files)) = pin.note.as_mut().zip(files.as_ref()) {
            note.sha256 = note.sha256.take().or(files.receipt.sha256.clone());
        }
        Ok((pin, files))
    };
    stream::iter(pins).map(one).buffered(FETCHES_AT_ONCE).try_collect().await
}

/// Returns the error for a module that could not be fetched.
fn fetch_error(msg: impl Into<String>, hint: impl Into<String>) -> Error {
    Error::new(kind::MODULE_FETCH, msg).hint(hint)
}

/// Returns the error for a file or a folder that cannot be written.
pub fn write_error(path: &Path, error: &io::Error) -> Error {
    Error::new(kind::FILE, format!("cannot write {}: {}", path.display(), describe_io(error)))
        .hint("check the permissions there, and the room on the disk")
}
