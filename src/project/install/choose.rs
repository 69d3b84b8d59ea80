//! Turns the project's list into pins: a commit for each repository, and a release for each Forge
//! module and each dependency.

use semver::Version;

use super::fetch::{Fetcher, ModuleFiles, PinWithFiles};
use super::pin::{Origin, Pin, PinNote};
use super::puppetfile::Puppetfile;
use super::remote::Remote;
use super::requirement::{Requirement, short_name};
use super::solve::{self, Demand, Dependent, Problem};
use super::spec::{ModuleSpec, SpecSource, refuse_duplicate_names};
use crate::model::{Error, Result, kind};
use crate::project::{Location, Metadata};

/// Chooses a pin for every module. Each comes with its files if they had to be fetched to make the
/// choice. What `old` pins is kept where it still fits.
pub async fn pins(
    specs: &[ModuleSpec],
    old: &Puppetfile,
    fetcher: &Fetcher<'_>,
) -> Result<Vec<PinWithFiles>> {
    let pinned = old.pins.iter().filter_map(|pin| match &pin.origin {
        Origin::Forge { name, version } => Some((name.clone(), version.clone()?)),
        _ => None,
    });
    let mut problem = Problem { pinned: pinned.collect(), ..Problem::default() };
    let releases = async |name: &_| fetcher.forge()?.releases(name).await;
    let mut pins = Vec::new();
    for spec in specs {
        let (origin, files) = match &spec.wanted {
            SpecSource::Forge(requirement) if spec.resolve => {
                let place = Some(spec.place.clone());
                problem.demands.push(Demand { requirement: requirement.clone(), by: None, place });
                continue;
            }
            SpecSource::Forge(requirement) => {
                let release = solve::choose_alone(
                    requirement,
                    releases(&requirement.name).await?,
                    problem.pin(&requirement.name),
                );
                let version = Some(release.map_err(|it| it.at(&spec.place))?.version.clone());
                problem.given.insert(requirement.name.short.clone(), None);
                (Origin::Forge { name: requirement.name.clone(), version }, None)
            }
            SpecSource::Git { remote, reference, .. } => {
                let files = repository(spec, remote, reference, old, fetcher).await?;
                let name = add_git_module(spec, &files, &mut problem)?;
                let reference = files.receipt.version.clone();
                (
                    Origin::Git { name, remote: remote.clone(), reference, fallback: None },
                    Some(files),
                )
            }
        };
        let place = Some(spec.place.clone());
        pins.push((Pin { origin, note: Some(PinNote::of(spec)), place }, files));
    }
    let named = pins.iter().filter_map(|(pin, _)| Some((pin.name(), pin.place.as_ref()?)));
    let listed = problem.demands.iter().filter(|it| it.by.is_none());
    refuse_duplicate_names(
        named
            .chain(listed.filter_map(|it| Some((&*it.requirement.name.short, it.place.as_ref()?)))),
    )?;
    problem.demands.sort_by_key(|it| it.by.is_some());
    for choice in problem.solve(releases).await? {
        let spec = specs.iter().find(|it| it.name() == Some(&choice.name.short));
        let note =
            spec.map_or(PinNote { wanted_by: choice.wanted_by, ..PinNote::default() }, PinNote::of);
        let origin =
            Origin::Forge { name: choice.name, version: Some(choice.release.version.clone()) };
        pins.push((Pin { origin, note: Some(note), place: spec.map(|it| it.place.clone()) }, None));
    }
    carry_over(old, &mut pins);
    Ok(pins)
}

/// Gets the files of a module from git: those of its old pin if that still fits, or else those of
/// the ref.
async fn repository(
    spec: &ModuleSpec,
    remote: &Remote,
    reference: &str,
    old: &Puppetfile,
    fetcher: &Fetcher<'_>,
) -> Result<ModuleFiles> {
    let mut kept = old.pin_for(spec).cloned();
    // The credentials may be new.
    if let Some(Pin { origin: Origin::Git { remote: pinned, .. }, .. }) = &mut kept {
        *pinned = remote.clone();
    }
    if let Some(pin) = &kept
        && let Some(files) = fetcher.obtain(pin).await?
    {
        return Ok(files);
    }
    fetcher.repository(remote, reference, Some(&spec.place)).await
}

/// Adds a module from git to the problem, with its dependencies, and returns the module's name.
fn add_git_module(spec: &ModuleSpec, files: &ModuleFiles, problem: &mut Problem) -> Result<String> {
    let refuse = |reason: &str, hint| {
        Error::new(kind::MODULE_CONFLICT, format!("{spec} {reason}")).at(&spec.place).hint(hint)
    };
    let metadata = match Metadata::of(&Location::Disk(files.path.clone())) {
        Err(error) if spec.resolve => {
            let reason = format!("has a metadata.json that cannot be read: {}", error.msg);
            return Err(refuse(
                &reason,
                "fix it, or give the module a `name` and `resolve: false`",
            ));
        }
        metadata => metadata.unwrap_or_default(),
    };
    let name = spec.name().map(str::to_owned).or_else(|| short_name(metadata.text("name")?));
    let name = name.ok_or_else(|| {
        refuse("has no metadata.json with a module's name", "add `name: NAME` to this entry")
    })?;
    let version = metadata.text("version").and_then(|it| Version::parse(it).ok());
    problem.given.insert(name.clone(), version.filter(|_| spec.resolve));
    if spec.resolve {
        let requirements = Requirement::all_in(&metadata)
            .map_err(|reason| refuse(&reason, "fix its metadata.json, or add `resolve: false`"))?;
        let by = Some(Dependent { folder: name.clone(), label: spec.to_string() });
        let place = Some(spec.place.clone());
        let demand = |requirement| Demand { requirement, by: by.clone(), place: place.clone() };
        problem.demands.extend(requirements.into_iter().map(demand));
    }
    Ok(name)
}

/// Keeps the checksums of the releases that stay, the pins that Volley did not write, and those of
/// bundled modules. What uses a bundled module may be in a file that this checkout lacks.
fn carry_over(old: &Puppetfile, pins: &mut Vec<PinWithFiles>) {
    for before in &old.pins {
        match pins.iter_mut().find(|(pin, _)| pin.name() == before.name()) {
            Some((Pin { origin, note: Some(note), place }, _))
                if before.sha256().is_some()
                    && origin.to_string().eq_ignore_ascii_case(&before.origin.to_string()) =>
            {
                note.sha256 = before.sha256().map(str::to_owned);
                place.clone_from(&before.place);
            }
            None if before.note.is_none() || before.is_bundled() => {
                pins.push((before.clone(), None))
            }
            _ => {}
        }
    }
    pins.sort_by(|(a, _), (b, _)| a.name().cmp(b.name()));
}
