//! Reads a Puppetfile's statements as r10k would, which is what Bolt installs modules with.

use std::sync::Arc;

use semver::Version;

use super::tokens::{Statement, Token, not_understood, statements};
use super::{Puppetfile, read_note};
use crate::model::{Error, IDENTIFIER_HINT, Result, Source, Span, Warning, kind};
use crate::project::install::FOLDER;
use crate::project::install::pin::{Origin, Pin};
use crate::project::install::remote::{self, Remote};
use crate::project::install::requirement::{ForgeName, short_name};
use crate::project::install::spec::refuse_duplicate_names;

/// A token, and its place in the file.
type SpannedToken = (Token, Span);

/// The keys that name a git ref or a version, in order of precedence.
const REFERENCE_KEYS: [&str; 6] = ["ref", "commit", "tag", "branch", "version", "default_branch"];
const OTHER_KEYS: [&str; 5] = ["git", "source", "type", "local", "exclude_spec"];

pub fn parse(source: &Arc<Source>) -> Result<Puppetfile> {
    let mut file = Puppetfile::default();
    for Statement { tokens, comment } in statements(source)? {
        let mut ignore = |place: &Span, why| {
            let msg = format!("{place}: this line is ignored; {why}");
            file.warnings.push(Warning::new("ignored_directive", msg));
        };
        match tokens.as_slice() {
            [] => {}
            [(Token::Word(call), place), (Token::Text(argument), name_place), rest @ ..] => {
                match (call.as_str(), rest) {
                    ("mod", _) => file.pins.push(Pin {
                        origin: origin(argument, name_place, &Options::read(rest)?)?,
                        note: read_note(&comment),
                        place: Some(name_place.clone()),
                    }),
                    ("moduledir", []) if argument == FOLDER => {}
                    ("moduledir", []) => ignore(place, "modules are installed in .modules"),
                    ("forge", []) => {
                        ignore(place, "the Forge is set under `module-install`");
                        file.private_forge = (!is_public_forge(argument)).then(|| place.clone());
                    }
                    _ => return Err(not_understood(place)),
                }
            }
            [(_, place), ..] => return Err(not_understood(place)),
        }
    }
    refuse_duplicate_names(
        file.pins.iter().filter_map(|pin| Some((pin.name(), pin.place.as_ref()?))),
    )?;
    Ok(file)
}

fn is_public_forge(address: &str) -> bool {
    let host = address.rsplit("://").next().and_then(|rest| rest.split('/').next());
    host.is_some_and(|host| host.ends_with(".puppet.com") || host.ends_with(".puppetlabs.com"))
}

/// The keys and values that follow a module's name in a `mod` line. A lone value is its `version`.
struct Options<'a>(Vec<(&'a str, &'a SpannedToken)>);

impl<'a> Options<'a> {
    fn read(mut rest: &'a [SpannedToken]) -> Result<Self> {
        let mut options = Vec::new();
        loop {
            let (key, value, after) = match rest {
                [] => return Ok(Self(options)),
                [(Token::Comma, _), (Token::Key(key), place), value, after @ ..] => {
                    check_key(key, place)?;
                    (key.as_str(), value, after)
                }
                [(Token::Comma, _), value] if options.is_empty() => ("version", value, &[][..]),
                [(Token::Comma, _), _, (Token::Comma, _), (Token::Key(key), place), ..]
                    if options.is_empty() =>
                {
                    check_key(key, place)?;
                    let msg = format!("'{key}' cannot follow a version that stands by itself");
                    let hint = "give the version a key too: `version: '1.2.3'`";
                    return Err(Error::new(kind::PUPPETFILE, msg).at(place).hint(hint));
                }
                [(Token::Comma, _), (_, place), ..] | [(_, place), ..] => {
                    return Err(not_understood(place));
                }
            };
            match &value.0 {
                Token::Text(_) => options.push((key, value)),
                Token::Word(word) if word == "true" => options.push((key, value)),
                // These values mean the same as leaving the option out.
                Token::Word(word) if word == "false" => {}
                Token::Symbol(word) if word == "latest" || word == "control_branch" => {}
                _ => return Err(not_understood(&value.1)),
            }
            rest = after;
        }
    }

    fn text(&self, key: &str) -> Option<(&'a str, &'a Span)> {
        self.0.iter().find_map(|(name, (token, place))| match token {
            Token::Text(text) | Token::Word(text) if *name == key => Some((text.as_str(), place)),
            _ => None,
        })
    }
}

fn check_key(key: &str, place: &Span) -> Result<()> {
    if REFERENCE_KEYS.contains(&key) || OTHER_KEYS.contains(&key) {
        return Ok(());
    }
    let msg = format!("Volley does not install modules with '{key}'");
    let hint = "it takes Forge releases, and `git` with a `ref`, `tag`, `branch` or `commit`";
    Err(Error::new(kind::PUPPETFILE, msg).at(place).hint(hint))
}

/// Works out where the module of a `mod` line comes from.
fn origin(title: &str, place: &Span, options: &Options) -> Result<Origin> {
    let misnamed = |hint| {
        Error::new(kind::PUPPETFILE, format!("'{title}' is not a module's name"))
            .at(place)
            .hint(hint)
    };
    let name = || short_name(title).ok_or_else(|| misnamed(IDENTIFIER_HINT));
    if options.text("local").is_some() {
        return Ok(Origin::Local { name: name()? });
    }
    let git = match (options.text("type"), options.text("source")) {
        (Some(("git", _)), Some(source)) => Some(source),
        (None | Some(("forge", _)), None) => options.text("git"),
        (Some((_, place)), _) | (_, Some((_, place))) => return Err(not_understood(place)),
    };
    let reference = REFERENCE_KEYS.into_iter().find_map(|key| options.text(key));
    if let Some((address, at)) = git {
        let (reference, reference_at) = reference.unwrap_or(("HEAD", place));
        let reference = remote::reference(reference, reference_at)?;
        let fallback = options.text("default_branch").filter(|(text, _)| *text != reference);
        let fallback = fallback.map(|(text, at)| remote::reference(text, at)).transpose()?;
        let name = name()?;
        let remote = Remote::parse(address, at)?;
        return Ok(Origin::Git { name, remote, reference, fallback });
    }
    let name =
        ForgeName::parse(title).ok_or_else(|| misnamed("write OWNER/NAME, or add `git:`"))?;
    let version = |(text, place): (&str, &Span)| {
        Version::parse(text.trim_start_matches(['=', ' '])).map_err(|_| {
            Error::new(kind::PUPPETFILE, format!("'{text}' is not a version"))
                .at(place)
                .hint("a Puppetfile takes 1.2.3 or :latest; ranges go in bolt-project.yaml")
        })
    };
    Ok(Origin::Forge { name, version: reference.map(version).transpose()? })
}
