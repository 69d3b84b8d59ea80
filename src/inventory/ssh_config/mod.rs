//! OpenSSH's client configuration: read once, then asked about each host. For each keyword the
//! first value that applies wins. The tests compare the answers with those of `ssh -G`.

mod criteria;
mod keywords;
mod parse;
#[cfg(test)]
mod tests;
mod tokens;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Mutex;

pub use tokens::is_inert;

use crate::model::{Error, Result, Span, Workstation, kind};
use criteria::{Criterion, Patterns};

const SYSTEM_FILE: &str = "/etc/ssh/ssh_config";

/// The blocks of the user's and the system's files, and of those that they include, in order.
#[derive(Default)]
pub struct Config {
    blocks: Vec<Block>,
    /// The `Host` blocks that have no wildcard, so that a long file costs each host little.
    by_name: HashMap<String, Vec<usize>>,
    /// The indices of all the other blocks, which are tried for every host.
    general: Vec<usize>,
    /// Whether a `Match final` asks for the blocks to be applied a second time.
    has_final_pass: bool,
    /// Whether each `Match exec` command succeeded. None is run twice.
    exec_results: Mutex<HashMap<String, bool>>,
    runs_no_commands: bool,
}

/// A run of settings that apply together.
struct Block {
    /// The block that holds this one's `Include`, and must apply too.
    parent: Option<usize>,
    condition: Condition,
    settings: Vec<Setting>,
}

/// When a block applies. A span is the place of its `Host` or `Match` line.
enum Condition {
    Always,
    Host(Patterns, Span),
    Match(Vec<Criterion>, Span),
}

/// One line of ssh_config that Volley acts on.
pub struct Setting {
    pub keyword: &'static str,
    /// The values, of which there is at least one. A value from a fixed choice has its usual
    /// spelling.
    pub words: Vec<String>,
    pub place: Span,
}

/// The settings that apply to one host.
pub struct Settings<'a> {
    workstation: &'a Workstation,
    /// The host's name as it was asked for, before any `HostName`.
    name: &'a str,
    user: Option<&'a str>,
    port: Option<u16>,
    /// The real host name, which is fixed once the first pass has ended.
    host: Option<String>,
    found: Vec<&'a Setting>,
    /// The `Host` and `Match` lines whose blocks applied.
    applied_headers: Vec<&'a Span>,
}

impl Config {
    pub fn load(workstation: &Workstation) -> Result<Self> {
        let system = Path::new(workstation.var("VOLLEY_SYSTEM_SSH_CONFIG").unwrap_or(SYSTEM_FILE));
        parse::files(&[&workstation.home.join(".ssh/config"), system], workstation)
    }

    /// Returns the settings for the host `name`. `user` and `port` win over the files', as they do
    /// on ssh's command line.
    pub fn settings<'a>(
        &'a self,
        name: &'a str,
        (user, port): (Option<&'a str>, Option<u16>),
        workstation: &'a Workstation,
    ) -> Result<Settings<'a>> {
        let mut settings = Settings {
            workstation,
            name,
            user,
            port,
            host: None,
            found: Vec::new(),
            applied_headers: Vec::new(),
        };
        self.apply(name, &mut settings)?;
        let host = settings.host();
        let is_address = host.split('%').next().is_some_and(|it| it.parse::<IpAddr>().is_ok());
        let host = if is_address { host } else { host.to_lowercase() };
        settings.host = Some(host.clone());
        if self.has_final_pass || settings.word("canonicalizehostname").is_some_and(|it| it != "no")
        {
            self.apply(&host, &mut settings)?;
        }
        Ok(settings)
    }

    fn apply<'a>(&'a self, name: &str, settings: &mut Settings<'a>) -> Result<()> {
        let named = self.by_name.get(name).into_iter().flatten();
        let mut candidates: Vec<usize> = named.chain(&self.general).copied().collect();
        candidates.sort();
        candidates.dedup();
        let mut applied = Vec::new();
        for id in candidates {
            let block = &self.blocks[id];
            let applies = block.parent.is_none_or(|parent| applied.binary_search(&parent).is_ok())
                && match &block.condition {
                    Condition::Always => true,
                    Condition::Host(patterns, _) => patterns.matches(name),
                    Condition::Match(criteria, place) => {
                        self.matches_criteria(criteria, place, settings)?
                    }
                };
            if applies {
                applied.push(id);
                settings.found.extend(&block.settings);
                if let Condition::Host(_, header) | Condition::Match(_, header) = &block.condition {
                    settings.applied_headers.push(header);
                }
            }
        }
        Ok(())
    }
}

impl<'a> Settings<'a> {
    /// Returns the places of the `Host` and `Match` lines that applied, in order. One that applied in
    /// both passes is there twice.
    pub fn applied_headers(&self) -> &[&'a Span] {
        &self.applied_headers
    }

    pub fn get(&self, keyword: &str) -> Option<&'a Setting> {
        self.found.iter().copied().find(|it| it.keyword == keyword)
    }

    pub fn word(&self, keyword: &str) -> Option<&'a str> {
        self.get(keyword).map(Setting::word)
    }

    pub fn is(&self, keyword: &str, value: &str) -> bool {
        self.word(keyword) == Some(value)
    }

    pub fn number(&self, keyword: &str) -> Option<u64> {
        self.word(keyword)?.parse().ok()
    }

    /// Returns every distinct setting of a keyword whose values add up, such as `IdentityFile`.
    pub fn all(&self, keyword: &str) -> Vec<&'a Setting> {
        let mut all: Vec<&Setting> = Vec::new();
        for setting in self.found.iter().filter(|it| it.keyword == keyword) {
            if !all.iter().any(|other| other.words == setting.words) {
                all.push(setting);
            }
        }
        all
    }

    /// Returns the `ProxyJump` or `ProxyCommand` in force. The first of either overrides the other,
    /// even if it is `none`.
    pub fn proxy(&self) -> Option<&'a Setting> {
        let first =
            self.found.iter().find(|it| ["proxyjump", "proxycommand"].contains(&it.keyword));
        first.copied().filter(|it| !it.is_none())
    }

    pub fn host(&self) -> String {
        self.host.clone().unwrap_or_else(|| {
            let parts = self.word("hostname").unwrap_or("%h").split("%%");
            Vec::from_iter(parts.map(|part| part.replace("%h", self.name))).join("%")
        })
    }

    pub fn user(&self) -> &'a str {
        self.user.or(self.word("user")).unwrap_or(&self.workstation.user)
    }

    pub fn port(&self) -> u16 {
        self.port.or_else(|| self.word("port")?.parse().ok()).unwrap_or(22)
    }
}

impl Setting {
    pub fn word(&self) -> &str {
        self.words.first().map_or("", String::as_str)
    }

    pub fn is_none(&self) -> bool {
        self.word().eq_ignore_ascii_case("none")
    }
}

/// Formats a place as `file:line`.
pub fn file_and_line(place: &Span) -> String {
    format!("{}:{}", place.source.name, place.line_column().0)
}

/// Makes the error for a bad line. The line is not quoted, since a command in it may hold a
/// password.
pub fn invalid(place: &Span, why: impl std::fmt::Display) -> Error {
    Error::new(kind::VALIDATION, format!("{}: {why}", file_and_line(place)))
        .hint("correct the line, or set `load-config: false` to do without ssh_config")
}

/// Makes the error for a feature that only the ssh program has.
pub fn needs_native(place: &Span, what: &str) -> Error {
    invalid(place, format!("Volley's own SSH client does not support {what}"))
        .with_kind(kind::UNSUPPORTED)
        .hint("pass --native-ssh, or set `load-config: false` to do without ssh_config")
}
