//! A pin, which is one module's entry in a Puppetfile.

use std::fmt;

use semver::Version;

use super::remote::{Remote, is_commit};
use super::requirement::ForgeName;
use super::spec::{ModuleSpec, SpecSource};
use crate::model::Span;
use crate::project::config::PROJECT_FILE;

/// What a pin's `wanted_by` has if the module is one that Bolt bundles, and that the project uses
/// without listing it. No module can have this name.
pub const BUNDLED: &str = "bundled-by-Bolt";

/// One `mod` line of a Puppetfile, which says exactly what to install under one name.
#[derive(Clone)]
pub struct Pin {
    pub origin: Origin,
    /// Volley's own record of the pin. Only the pins that Volley wrote have one.
    pub note: Option<PinNote>,
    /// The line that asks for the module, in the Puppetfile or in the project's list.
    pub place: Option<Span>,
}

/// Where a pinned module comes from.
#[derive(Clone)]
pub enum Origin {
    /// A release on the Forge. Without a version, any will do.
    Forge { name: ForgeName, version: Option<Version> },
    /// A commit, tag or branch of a git repository.
    Git {
        name: String,
        remote: Remote,
        reference: String,
        /// The ref to use if the repository lacks `reference`. It is r10k's `default_branch`.
        fallback: Option<String>,
    },
    /// A folder that the user puts there.
    Local { name: String },
}

/// The facts about a pin that a Puppetfile has no syntax for. They are kept in a comment on its
/// line.
#[derive(Clone, Default)]
pub struct PinNote {
    /// The modules that depend on this one, and the project's file if that lists it.
    pub wanted_by: Vec<String>,
    /// The tag or branch that led to the commit.
    pub reference: Option<String>,
    /// Whether the project lists the module with `resolve: false`.
    pub is_unresolved: bool,
    /// The checksum of the release's archive.
    pub sha256: Option<String>,
}

impl PinNote {
    /// Makes the note for a module that the project lists.
    pub fn of(spec: &ModuleSpec) -> Self {
        let reference = match &spec.wanted {
            SpecSource::Git { reference, .. } => Some(reference.clone()),
            SpecSource::Forge(_) => None,
        };
        let wanted_by = vec![PROJECT_FILE.into()];
        Self { wanted_by, reference, is_unresolved: !spec.resolve, sha256: None }
    }
}

impl Pin {
    pub fn name(&self) -> &str {
        match &self.origin {
            Origin::Forge { name, .. } => &name.short,
            Origin::Git { name, .. } | Origin::Local { name } => name,
        }
    }

    pub fn sha256(&self) -> Option<&str> {
        self.note.as_ref()?.sha256.as_deref()
    }

    /// Returns whether the project listed the module when the pin was written.
    pub fn was_listed(&self) -> bool {
        self.note.iter().flat_map(|note| &note.wanted_by).any(|it| it == PROJECT_FILE)
    }

    /// Returns whether the pin is there only because Bolt bundles the module.
    pub fn is_bundled(&self) -> bool {
        self.note.iter().flat_map(|note| &note.wanted_by).any(|it| it == BUNDLED)
    }

    /// Returns whether this pin is a valid choice for an entry of the project's list.
    pub fn satisfies(&self, spec: &ModuleSpec) -> bool {
        match (&self.origin, &spec.wanted) {
            (Origin::Forge { name, version }, SpecSource::Forge(requirement)) => {
                *name == requirement.name
                    && version
                        .as_ref()
                        .map_or(requirement.range.is_none(), |it| requirement.allows(it))
            }
            (
                Origin::Git { name, remote, reference: pinned, .. },
                SpecSource::Git { remote: wanted, reference, .. },
            ) => {
                let fits = match self.note.as_ref().and_then(|note| note.reference.as_ref()) {
                    Some(noted) => noted == reference,
                    // Bolt does not say which tag or branch it was, so an install looks that up.
                    None => pinned == reference || (is_commit(pinned) && !is_commit(reference)),
                };
                fits && remote.address == wanted.address && spec.name().is_none_or(|it| it == name)
            }
            _ => false,
        }
    }
}

impl Origin {
    /// Returns whether the origin names no exact version or commit, and so may lead to other files
    /// on another day.
    pub fn is_loose(&self) -> bool {
        match self {
            Self::Forge { version, .. } => version.is_none(),
            Self::Git { reference, .. } => !is_commit(reference),
            Self::Local { .. } => false,
        }
    }

    /// Returns whether the origin leaves open what is installed, so that a receipt cannot be
    /// compared with it.
    pub fn may_vary(&self) -> bool {
        matches!(self, Self::Local { .. } | Self::Git { fallback: Some(_), .. })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forge { name, version: Some(version) } => write!(f, "{name} {version}"),
            Self::Forge { name, version: None } => name.fmt(f),
            Self::Git { remote, reference, .. } => write!(f, "{remote} at {reference}"),
            Self::Local { name } => f.write_str(name),
        }
    }
}
