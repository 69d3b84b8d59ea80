//! Fills in `%h` and its like, `${VARIABLE}` and `~`. Names come from inventories and their
//! plugins, so one that a shell would read as more than a word never enters a command.

use std::path::{Path, PathBuf};

use nix::unistd::{User, gethostname, getuid};
use sha1::{Digest, Sha1};

use super::{Settings, invalid};
use crate::model::{Result, Span, Workstation};

/// What a text is used as. Only a path has variables, and only a command has its tokens checked.
#[derive(Clone, Copy, PartialEq)]
enum Expansion {
    Text,
    Path,
    Command,
}

/// Returns whether `word` means only itself to any shell, quoted or not, and is no option to any
/// program.
pub fn is_inert(word: &str) -> bool {
    !word.starts_with(['-', '%'])
        && word.chars().all(|c| c.is_alphanumeric() || "._-:@+/%".contains(c))
}

/// Expands `~` and `~user`, and takes a relative path from `base`.
pub fn with_home(path: &str, base: &Path, workstation: &Workstation) -> PathBuf {
    let other =
        path.strip_prefix('~').and_then(|path| path.split_once('/')).and_then(|(user, rest)| {
            Some(User::from_name(Some(user).filter(|it| !it.is_empty())?).ok()??.dir.join(rest))
        });
    other.unwrap_or_else(|| workstation.expand(path, base))
}

impl Settings<'_> {
    pub fn text(&self, text: &str, place: &Span) -> Result<String> {
        self.expand(text, place, Expansion::Text)
    }

    pub fn command(&self, text: &str, place: &Span) -> Result<String> {
        self.expand(text, place, Expansion::Command)
    }

    pub fn path(&self, text: &str, place: &Span) -> Result<PathBuf> {
        Ok(with_home(
            &self.expand(text, place, Expansion::Path)?,
            &self.workstation.cwd,
            self.workstation,
        ))
    }

    fn expand(&self, mut text: &str, place: &Span, expansion: Expansion) -> Result<String> {
        let mut expanded = String::new();
        while let Some(c) = text.chars().next() {
            if expansion == Expansion::Path
                && let Some((name, rest)) =
                    text.strip_prefix("${").and_then(|it| it.split_once('}'))
            {
                let unset = || invalid(place, format!("the variable {name} is not set"));
                expanded += self.workstation.env.get(name).ok_or_else(unset)?;
                text = rest;
            } else if let Some(rest) = text.strip_prefix('%') {
                let letter = rest.chars().next().unwrap_or(' ');
                let value = self.token(letter).ok_or_else(|| {
                    invalid(
                        place,
                        format!("'%{letter}' is not a token; write %% for a percent sign"),
                    )
                })?;
                if expansion == Expansion::Command && "hjknr".contains(letter) && !is_inert(&value)
                {
                    let why =
                        format!("{value:?} is not safe to put in a shell command as %{letter}");
                    let hint = "a host or user there may have letters, digits and ._-:@+/ only, \
                                and no leading -";
                    return Err(invalid(place, why).hint(hint));
                }
                expanded += &value;
                text = &rest[letter.len_utf8()..];
            } else {
                expanded.push(c);
                text = &text[c.len_utf8()..];
            }
        }
        Ok(expanded)
    }

    fn token(&self, letter: char) -> Option<String> {
        Some(match letter {
            '%' => "%".into(),
            'C' => hex::encode(Sha1::digest(String::from_iter(
                "lhpr".chars().filter_map(|it| self.token(it)),
            ))),
            'd' => self.workstation.home.display().to_string(),
            'h' => self.host(),
            'i' => getuid().to_string(),
            'j' => self
                .proxy()
                .filter(|it| it.keyword == "proxyjump")
                .map_or("", |it| it.word())
                .into(),
            'k' => self.word("hostkeyalias").unwrap_or(self.name).into(),
            'L' => self.token('l')?.split('.').next()?.into(),
            'l' => gethostname().unwrap_or_default().to_string_lossy().into(),
            'n' => self.name.into(),
            'p' => self.port().to_string(),
            'r' => self.user().into(),
            'u' => self.workstation.user.clone(),
            _ => return None,
        })
    }
}
