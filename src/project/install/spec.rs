//! Reads the `modules` list of bolt-project.yaml.

use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use super::remote::{self, Remote};
use super::requirement::{ForgeName, Requirement, short_name};
use crate::model::{Error, Errors, IDENTIFIER_HINT, Result, Span, kind};
use crate::project::keys;
use crate::puppet::VersionRange;
use crate::yaml::{Fields, Key, Node};

const ENTRY: &str = "an entry of 'modules'";

/// One entry of the project's `modules` list.
pub struct ModuleSpec {
    pub wanted: SpecSource,
    /// Whether the module's dependencies are installed too, and other modules' demands on it are
    /// respected.
    pub resolve: bool,
    pub place: Span,
}

/// What an entry of the list asks for.
pub enum SpecSource {
    Forge(Requirement),
    /// A ref of a git repository. Without a name, the repository's metadata supplies one.
    Git {
        name: Option<String>,
        remote: Remote,
        reference: String,
    },
}

/// Reads the list, and fails at its first error.
pub fn read(list: &Node) -> Result<Vec<ModuleSpec>> {
    let specs = list.list("'modules'")?.iter().map(ModuleSpec::read).collect::<Result<Vec<_>>>()?;
    refuse_duplicate_names(specs.iter().filter_map(|it| Some((it.name()?, &it.place))))?;
    Ok(specs)
}

/// Adds an error for each entry that is wrong, where `read` stops at the first.
pub fn check_list(list: &Node, errors: &mut Errors) {
    let entries = errors.take(list.list("'modules'")).unwrap_or_default();
    let specs = Vec::from_iter(entries.iter().filter_map(|it| errors.take(ModuleSpec::read(it))));
    errors
        .take(refuse_duplicate_names(specs.iter().filter_map(|it| Some((it.name()?, &it.place)))));
}

/// Fails if two modules have the same name, and so would share a folder.
pub fn refuse_duplicate_names<'a>(names: impl Iterator<Item = (&'a str, &'a Span)>) -> Result<()> {
    let mut seen = HashMap::new();
    for (name, place) in names {
        if let Some(first) = seen.insert(name, place) {
            return Err(Error::new(kind::VALIDATION, format!("two modules are named {name}"))
                .at(place)
                .hint(format!("they would share a folder; remove this or the one at {first}")));
        }
    }
    Ok(())
}

impl ModuleSpec {
    fn read(node: &Node) -> Result<Self> {
        let place = node.span.clone();
        if node.as_str().is_some() {
            let requirement = Requirement { name: forge_name(node)?, range: None };
            return Ok(Self { wanted: SpecSource::Forge(requirement), resolve: true, place });
        }
        let fields = node.fields(ENTRY).map_err(|error| {
            error.hint("write OWNER/NAME, or a map with `name` or with `git` and `ref`")
        })?;
        let is_git = ["git", "ref"].iter().any(|key| fields.get(key).is_some());
        let wanted = if is_git { from_git(fields)? } else { from_forge(fields)? };
        Ok(Self { wanted, resolve: fields.boolean("resolve")?.unwrap_or(true), place })
    }

    /// Returns the name of the module's folder, unless only its repository can tell.
    pub fn name(&self) -> Option<&str> {
        match &self.wanted {
            SpecSource::Forge(requirement) => Some(&requirement.name.short),
            SpecSource::Git { name, .. } => name.as_deref(),
        }
    }
}

impl fmt::Display for ModuleSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.wanted {
            SpecSource::Forge(requirement) => requirement.fmt(f),
            SpecSource::Git { remote, reference, .. } => write!(f, "{remote} at {reference}"),
        }
    }
}

fn from_forge(fields: Fields) -> Result<SpecSource> {
    let fields = fields.only(&Key::names(keys::MODULE))?;
    let range = |node: &Node| {
        let text = node.typed_text("'version_requirement'")?;
        VersionRange::parse(text).map(Rc::new).ok_or_else(|| {
            Error::new(kind::VALIDATION, format!("'{text}' is not a range of versions"))
                .at(&node.span)
                .hint("write 1.2.3, 1.x or '>= 1.2.0 < 2.0.0'; for the newest, leave it out")
        })
    };
    let name = forge_name(fields.required("name")?)?;
    let range = fields.get("version_requirement").map(range).transpose()?;
    Ok(SpecSource::Forge(Requirement { name, range }))
}

fn from_git(fields: Fields) -> Result<SpecSource> {
    let fields = fields.only(&["git", "ref", "name", "resolve"])?;
    let name = |node: &Node| {
        let text = node.text("'name'")?;
        short_name(text).ok_or_else(|| {
            Error::new(kind::VALIDATION, format!("'{text}' is not a module's name"))
                .at(&node.span)
                .hint(IDENTIFIER_HINT)
        })
    };
    let git = fields.required("git")?;
    let reference = fields.required("ref")?;
    Ok(SpecSource::Git {
        name: fields.get("name").map(name).transpose()?,
        remote: Remote::parse(git.text("'git'")?, &git.span)?,
        reference: remote::reference(reference.typed_text("'ref'")?, &reference.span)?,
    })
}

fn forge_name(node: &Node) -> Result<ForgeName> {
    let text = node.text("'name'")?;
    ForgeName::parse(text).ok_or_else(|| {
        let (what, hint) = if text.contains(['@', ':']) && text.contains('/') {
            ("this".into(), "for a repository, write `git: ADDRESS` and `ref: TAG`")
        } else {
            let hint = "write OWNER/NAME; a version goes in `version_requirement`, beside `name`";
            (format!("'{text}'"), hint)
        };
        Error::new(kind::VALIDATION, format!("{what} is not the name of a Forge module"))
            .at(&node.span)
            .hint(hint)
    })
}
