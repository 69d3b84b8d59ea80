//! Keeps the names that PuppetDB returns from being read as anything but the name of one machine.
//!
//! A node chooses its own certname. One that is called `all`, `*` or `local://x` would otherwise
//! turn a step for that node into a step for the whole fleet, or for the workstation.

use std::collections::HashMap;

use super::Inventory;
use super::index::{Index, NameRef};
use crate::model::{Error, Json, Result, kind};

pub const LEAVE_OUT_HINT: &str = "leave that node out in the query, or deactivate it in PuppetDB";

/// The certnames that a plan has been given, and that a selection would misread. A plan passes them
/// on as plain text, so from then on any selection that has one of their words is refused.
#[derive(Clone, Default)]
pub struct MisleadingCertnames(HashMap<String, Error>);

impl MisleadingCertnames {
    /// Fails if any of the texts may have been made from such a certname.
    pub fn refuse<S: AsRef<str>>(&self, texts: &[S]) -> Result<()> {
        let mut words = texts.iter().flat_map(|text| words(text.as_ref()));
        words.find_map(|word| self.0.get(word)).cloned().map_or(Ok(()), Err)
    }
}

impl Inventory {
    /// Fails unless a selection would take each certname for one target.
    pub fn check_certnames(&self, certnames: &[String]) -> Result<()> {
        let index = self.index();
        certnames.iter().try_for_each(|certname| check(&index, certname))
    }

    /// Notes the certnames that a plan has been given, in case it selects targets by them.
    pub fn note_certnames<'a>(&self, certnames: impl Iterator<Item = &'a str>) {
        let mut index = self.index();
        for certname in certnames {
            if let Err(error) = check(&index, certname) {
                let refusals = words(certname).map(|word| (word.to_owned(), error.clone()));
                index.misleading_certnames.0.extend(refusals);
                index.look_ups.clear();
            }
        }
    }

    /// Does the same for the targets that the plugin has given a plan. The plugin has checked their
    /// names and addresses for all but being the name of a group.
    pub fn note_targets_from_puppetdb(&self, targets: &Json) {
        let targets = targets.as_array().into_iter().flatten();
        let texts = targets.flat_map(|it| [&it["name"], &it["uri"]]).filter_map(Json::as_str);
        self.note_certnames(texts.filter(|text| misreading(text).is_none()));
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty())
}

fn check(index: &Index, certname: &str) -> Result<()> {
    let misreading = match index.names.get(certname) {
        Some(NameRef::Group(_)) => Some("a group"),
        Some(&(NameRef::Host(id) | NameRef::Alias(id)))
            if !index.hosts[id].adhoc && certname != "localhost" =>
        {
            None
        }
        _ => misreading(certname),
    };
    let Some(misreading) = misreading else { return Ok(()) };
    let msg =
        format!("PuppetDB has a node named {certname:?}, which would be read as {misreading}");
    Err(Error::new(kind::PUPPETDB, msg).detail("certname", certname).hint(LEAVE_OUT_HINT))
}

/// Returns what a name would be taken for in any inventory, unless that is one other machine.
pub fn misreading(name: &str) -> Option<&'static str> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c));
    if !is_plain {
        Some("an address, a pattern or an option")
    } else if name.split('.').next().is_some_and(|label| label.eq_ignore_ascii_case("localhost")) {
        Some("this machine")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_name_of_another_machine_is_taken_as_it_is() {
        for name in ["web-1.example.com", "_a_b", "10.0.0.5", "localhost2", "WEB1"] {
            assert_eq!(misreading(name), None, "{name}");
        }
        let others = "|*|web?|web{1,2}|a,b|a b|!db|&db|@file|-|-oProxyCommand=x|web:db|web:22|me@web|\
                      local://x|a/b|é|a\nb|localhost|LocalHost|localhost.localdomain";
        for name in others.split('|') {
            assert!(misreading(name).is_some(), "{name}");
        }
    }
}
