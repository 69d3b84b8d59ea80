//! The names of Forge modules, and the requirements that are put on them.

use std::fmt;
use std::rc::Rc;

use semver::Version;

use crate::model::is_identifier;
use crate::project::Metadata;
use crate::puppet::VersionRange;

/// The `OWNER/NAME` of a module on the Forge. The owner's case does not matter.
#[derive(Clone)]
pub struct ForgeName {
    owner: String,
    /// The name without the owner, which is the folder that the module is installed as.
    pub short: String,
}

impl ForgeName {
    /// Parses `OWNER/NAME` or `OWNER-NAME`.
    pub fn parse(text: &str) -> Option<Self> {
        let (owner, short) = text.split_once(['/', '-'])?;
        let is_owner =
            !owner.is_empty() && owner.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        (is_owner && is_identifier(short))
            .then(|| Self { owner: owner.into(), short: short.into() })
    }

    /// Returns `OWNER-NAME`, as the Forge's addresses have it.
    pub fn slug(&self) -> String {
        format!("{}-{}", self.owner, self.short)
    }
}

impl PartialEq for ForgeName {
    fn eq(&self, other: &Self) -> bool {
        self.short == other.short && self.owner.eq_ignore_ascii_case(&other.owner)
    }
}

impl fmt::Display for ForgeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.short)
    }
}

/// Returns the folder's name for a module's name that may or may not have an owner.
pub fn short_name(text: &str) -> Option<String> {
    ForgeName::parse(text).map(|it| it.short).or_else(|| is_identifier(text).then(|| text.into()))
}

/// A dependency on a Forge module.
#[derive(Clone)]
pub struct Requirement {
    pub name: ForgeName,
    /// The versions that are acceptable. If it is `None`, any is.
    pub range: Option<Rc<VersionRange>>,
}

impl Requirement {
    /// Returns the dependencies in a module's metadata. Fails with a reason that is worded to
    /// follow the module's name.
    pub fn all_in(metadata: &Metadata) -> Result<Vec<Self>, String> {
        let requirement = |(name, range): (&str, Option<&str>)| {
            let parse = |text| {
                let reason = || format!("needs {name} '{text}', which is no range of versions");
                VersionRange::parse(text).map(Rc::new).ok_or_else(reason)
            };
            let reason = || format!("needs '{name}', which is not of the form OWNER/NAME");
            let name = ForgeName::parse(name).ok_or_else(reason)?;
            Ok(Self { name, range: range.map(parse).transpose()? })
        };
        metadata.dependencies().map(requirement).collect()
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.range.as_ref().is_none_or(|range| range.contains(version))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)?;
        match &self.range {
            Some(range) => write!(f, " {}", range.text),
            None => Ok(()),
        }
    }
}
