//! Reads and writes the Puppetfile, which pins each module. Bolt can read what Volley writes, and
//! Volley what Bolt writes.

mod parse;
mod tokens;

use std::path::Path;

use secrecy::ExposeSecret;

use super::pin::{Origin, Pin, PinNote};
use super::spec::{ModuleSpec, SpecSource};
use crate::model::{Result, Span, Warning};
use crate::project::read_source;

pub const NAME: &str = "Puppetfile";
/// The first line of a Puppetfile that Volley wrote. A file of a later format starts differently,
/// and so is never rewritten unasked.
const OUR_HEADING: &str = "# This Puppetfile is managed by Volley, format 1. Do not edit.";
const BOLTS_HEADING: &str = "# This Puppetfile is managed by Bolt.";
/// The start of the comment that holds a pin's `PinNote`.
const NOTE: &str = "# volley:";

/// The contents of a Puppetfile, which serves as the project's lock file.
#[derive(Clone, Default)]
pub struct Puppetfile {
    pub pins: Vec<Pin>,
    /// Whether Volley or Bolt wrote the file, so that it may be rewritten.
    pub is_managed: bool,
    /// The place of the `forge` line, if that names another Forge than the public one.
    pub private_forge: Option<Span>,
    pub warnings: Vec<Warning>,
}

impl Puppetfile {
    /// Reads the file, or returns `None` if it does not exist.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let source = read_source(path)?;
        let is_managed = [OUR_HEADING, BOLTS_HEADING].iter().any(|it| source.text.starts_with(it));
        Ok(Some(Self { is_managed, ..parse::parse(&source)? }))
    }

    /// Returns the pin that satisfies an entry of the project's list, if there is one.
    pub fn pin_for(&self, spec: &ModuleSpec) -> Option<&Pin> {
        self.pins.iter().find(|pin| pin.satisfies(spec))
    }

    /// Returns whether the file was written for exactly this list of modules, as far as it shows.
    pub fn is_for(&self, specs: &[ModuleSpec]) -> bool {
        let is_pinned = |spec: &ModuleSpec| {
            self.pin_for(spec).is_some_and(|pin| {
                let is_same =
                    |note: &PinNote| pin.was_listed() && note.is_unresolved != spec.resolve;
                pin.note.as_ref().is_none_or(is_same) && has_login_of(pin, spec)
            })
        };
        let is_wanted = |pin: &Pin| !pin.was_listed() || specs.iter().any(|it| pin.satisfies(it));
        specs.iter().all(is_pinned) && self.pins.iter().all(is_wanted)
    }
}

/// Returns whether a pin's git address has the same credentials as the list's entry.
fn has_login_of(pin: &Pin, spec: &ModuleSpec) -> bool {
    match (&pin.origin, &spec.wanted) {
        (Origin::Git { remote, .. }, SpecSource::Git { remote: wanted, .. }) => {
            remote.as_written.expose_secret() == wanted.as_written.expose_secret()
        }
        _ => true,
    }
}

/// Returns the text of a Puppetfile with these pins.
pub fn render<'a>(pins: impl Iterator<Item = &'a Pin>) -> String {
    let mut text = format!(
        "{OUR_HEADING}\n\
         # To change it, edit `modules` in bolt-project.yaml and run `volley module install`.\n\n\
         moduledir '{}'\n\n",
        super::FOLDER
    );
    for pin in pins {
        text += &match &pin.origin {
            Origin::Forge { name, version: Some(version) } => format!("mod '{name}', '{version}'"),
            Origin::Forge { name, version: None } => format!("mod '{name}'"),
            Origin::Git { name, remote, reference, fallback } => {
                let git = quote(remote.as_written.expose_secret());
                let reference = quote(reference);
                let fallback =
                    fallback.iter().map(|it| format!(",\n  default_branch: {}", quote(it)));
                format!(
                    "mod '{name}',\n  git: {git},\n  ref: {reference}{}",
                    String::from_iter(fallback)
                )
            }
            Origin::Local { name } => format!("mod '{name}', local: true"),
        };
        text.extend(pin.note.as_ref().map(render_note));
        text.push('\n');
    }
    text
}

fn render_note(note: &PinNote) -> String {
    let words = [
        Some(format!("for={}", note.wanted_by.join(","))),
        note.reference.as_ref().map(|it| format!("ref={it}")),
        note.is_unresolved.then(|| "resolve=false".into()),
        note.sha256.as_ref().map(|it| format!("sha256={it}")),
    ];
    format!(" {NOTE} {}", Vec::from_iter(words.into_iter().flatten()).join(" "))
}

fn read_note(comment: &str) -> Option<PinNote> {
    let words = comment.strip_prefix(NOTE)?.split_whitespace();
    let value = |key| words.clone().find_map(|word| word.strip_prefix(key)).map(str::to_owned);
    Some(PinNote {
        wanted_by: value("for=")?.split(',').map(str::to_owned).collect(),
        reference: value("ref="),
        is_unresolved: value("resolve=").is_some_and(|it| it == "false"),
        sha256: value("sha256="),
    })
}

/// Puts text in single quotes, on which Ruby and the Puppet language agree.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
