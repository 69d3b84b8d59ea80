//! Parses the address and the ref of a git module. Whatever passes here is safe to hand to `git` as
//! an argument.

use std::fmt;

use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::model::{Error, Result, Secret, Span, kind};

/// The address of a git repository, with any credentials held apart.
#[derive(Clone)]
pub struct Remote {
    /// The address with its credentials, for the Puppetfile. Bolt compares it letter by letter with
    /// the project's.
    pub as_written: Secret,
    /// The address without credentials, which is safe to show.
    pub address: String,
    pub login: Option<Login>,
}

/// The credentials that were written in an HTTP address.
#[derive(Clone)]
pub struct Login {
    /// The scheme, host and port that the credentials are for.
    pub origin: String,
    pub user: Secret,
    pub password: Option<Secret>,
}

impl Login {
    /// Removes the credentials from an address, and returns them.
    pub fn take(url: &mut Url) -> Option<Self> {
        let decode = |text| Secret::from(percent_decode_str(text).decode_utf8_lossy().as_ref());
        let login = (!url.username().is_empty() || url.password().is_some()).then(|| Self {
            origin: url.origin().ascii_serialization(),
            user: decode(url.username()),
            password: url.password().map(decode),
        });
        let _ = url.set_username("");
        let _ = url.set_password(None);
        login
    }
}

impl Remote {
    pub fn parse(text: &str, place: &Span) -> Result<Self> {
        let invalid = |hint| {
            Error::new(kind::VALIDATION, "this is not the address of a git repository")
                .at(place)
                .hint(hint)
        };
        if text.is_empty() || text.starts_with('-') || text.contains(char::is_control) {
            return Err(invalid("write https://HOST/PATH, USER@HOST:PATH, or a folder"));
        }
        let mut remote = Self { as_written: text.into(), address: text.into(), login: None };
        let Some((scheme, rest)) = text.split_once("://") else { return Ok(remote) };
        let userinfo = rest.split('/').next().and_then(|it| it.rsplit_once('@')).map(|it| it.0);
        if ["http", "https"].contains(&scheme.to_ascii_lowercase().as_str()) {
            let hint = "check the host and the port; in a password, write / as %2F and # as %23";
            let mut url = Url::parse(text).map_err(|_| invalid(hint))?;
            remote.login = Login::take(&mut url);
            if remote.login.is_some() {
                remote.address = url.into();
            }
        } else if userinfo.is_some_and(|it| it.contains(':')) {
            return Err(invalid("git takes a password only over HTTP; for SSH, use a key"));
        }
        Ok(remote)
    }
}

impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.address)
    }
}

/// Accepts a branch, a tag or a commit, and nothing that git would take for an option or a refspec.
pub fn reference(text: &str, place: &Span) -> Result<String> {
    let is_odd = |c: char| c.is_control() || c.is_whitespace() || "~^:?*[\\".contains(c);
    let is_range = text.contains("..") || text.contains("@{");
    if text.is_empty() || text.starts_with(['-', '+']) || text.contains(is_odd) || is_range {
        return Err(Error::new(kind::VALIDATION, format!("'{text}' is not a git ref"))
            .at(place)
            .hint("name a tag, a branch or a commit"));
    }
    Ok(text.to_owned())
}

/// Returns whether the ref is a commit's whole id.
pub fn is_commit(reference: &str) -> bool {
    reference.len() == 40 && reference.chars().all(|c| c.is_ascii_hexdigit())
}
