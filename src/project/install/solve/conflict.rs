//! Explains why no set of versions fits.

use std::rc::Rc;

use semver::Version;

use super::{Demand, is_available, meets};
use crate::model::{Error, kind};
use crate::project::config::PROJECT_FILE;
use crate::project::install::forge::Release;

const VERSIONS_SHOWN: usize = 8;

/// The reason why the search for versions failed.
pub enum Conflict {
    /// No release meets all the demands on one module, or none does so together with the other
    /// choices.
    NoRelease {
        demands: Vec<Demand>,
        /// The versions that are available.
        versions: Vec<Version>,
        /// The newest withdrawn version that would meet the demands. If no version is available, it
        /// is the newest withdrawn one of all.
        withdrawn: Option<Version>,
    },
    /// A demand rules out this version, which a module from git has.
    WithGitModule(Box<Demand>, Version),
    /// A release's list of dependencies cannot be read. The text says why.
    Malformed(String),
}

impl Conflict {
    /// Makes the conflict for a module none of whose `releases` could be chosen.
    pub fn no_release(
        demands: Vec<Demand>,
        releases: &[Rc<Release>],
        pin: Option<&Version>,
    ) -> Self {
        let (offered, deleted): (Vec<_>, Vec<_>) =
            releases.iter().partition(|it| is_available(it, pin));
        let fits = |version: &&Version| {
            offered.is_empty() || demands.iter().all(|it| it.requirement.allows(version))
        };
        let withdrawn = deleted.iter().map(|it| &it.version).filter(fits).max().cloned();
        Self::NoRelease {
            demands,
            versions: offered.iter().map(|it| it.version.clone()).collect(),
            withdrawn,
        }
    }

    /// Returns whether the conflict can be understood by itself, without the choices made before
    /// it.
    pub fn is_self_contained(&self) -> bool {
        match self {
            Self::NoRelease { demands, versions, .. } => demands.first().is_none_or(|first| {
                !versions.iter().any(|version| meets(demands, &first.requirement.name, version))
            }),
            Self::WithGitModule(..) | Self::Malformed(_) => true,
        }
    }

    pub fn into_error(self) -> Error {
        let is_self_contained = self.is_self_contained();
        let (msg, hint, demands) = match self {
            Self::Malformed(reason) => {
                let hint = "choose another version, or list it with `resolve: false`";
                (reason, hint.into(), Vec::new())
            }
            Self::WithGitModule(demand, version) => {
                let short = &demand.requirement.name.short;
                let msg =
                    format!("{}, but {short} from git is {version}", describe_demand(&demand));
                let hint = format!("change the `ref` of {short}, or give it `resolve: false`");
                (msg, hint, vec![*demand])
            }
            Self::NoRelease { demands, versions, withdrawn } => {
                let (mut msg, hint) =
                    describe(&demands, versions, withdrawn.is_some(), is_self_contained);
                msg.extend(withdrawn.map(|it| format!("\n  its author has withdrawn {it}")));
                (msg, hint, demands)
            }
        };
        let error = Error::new(kind::MODULE_CONFLICT, msg).hint(hint);
        error.at_if(demands.iter().find_map(|it| it.place.as_ref()))
    }
}

fn describe_demand(demand: &Demand) -> String {
    format!(
        "{} needs {}",
        demand.by.as_ref().map_or(PROJECT_FILE, |by| &by.label),
        demand.requirement
    )
}

/// Returns the message and the hint for a `Conflict::NoRelease`.
fn describe(
    demands: &[Demand],
    mut versions: Vec<Version>,
    is_withdrawn: bool,
    is_self_contained: bool,
) -> (String, String) {
    let Some(first) = demands.first() else { return Default::default() };
    let name = &first.requirement.name;
    let lines = String::from_iter(demands.iter().map(|it| format!("\n  {}", describe_demand(it))));
    if versions.is_empty() {
        let (lines, hint) = match first.by {
            None if is_withdrawn => ("", "list it from git, or find a module to replace it"),
            None => ("", "check its spelling, and `baseurl` if `module-install` has one"),
            Some(_) => (&*lines, "list it from git, or give what needs it `resolve: false`"),
        };
        return (format!("the Forge has no release of {name}{lines}"), hint.into());
    }
    if first.by.is_some() && demands.iter().any(|it| it.requirement.name != *name) {
        let msg =
            format!("modules of different owners would share the folder {}{lines}", name.short);
        return (
            msg,
            "list the one that you want in the project, and it stands in for both; add \
             `resolve: false` if their versions do not agree"
                .into(),
        );
    }
    versions.sort_by(|a, b| b.cmp(a));
    let shown = Vec::from_iter(versions.iter().take(VERSIONS_SHOWN).map(Version::to_string));
    let more = if versions.len() > VERSIONS_SHOWN { " and older ones" } else { "" };
    let others = if is_self_contained { "" } else { " together with the other modules" };
    let msg = format!(
        "no release of {name} fits{others}{lines}\n  the Forge has {}{more}",
        shown.join(", ")
    );
    let hint = match demands {
        [Demand { by: None, .. }] => "change its `version_requirement`".into(),
        _ => format!(
            "change a `version_requirement`, or list {name} with `resolve: false` to overrule \
             the other modules"
        ),
    };
    (msg, hint)
}
