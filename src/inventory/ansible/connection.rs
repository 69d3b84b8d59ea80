//! Turns a host's variables into a transport and its options. Lists of names have the strongest
//! first, as Ansible ranks a variable's aliases.

use super::variables::Setting;
use super::{
    UNSUPPORTED_CONNECTION, Variables, for_host, ignored_settings, map_node, pair, ssh, sudo, winrm,
};
use crate::model::{Hash, Json, JsonMap, REDACTED, Result, Span, json_text};
use crate::yaml::{Entry, Map, Node};

/// Collects the options of a transport from one host's variables. Each option keeps the place of
/// the variable that it came from.
pub struct OptionsBuilder<'a> {
    pub variables: &'a Variables<'a>,
    /// The options that the command line gives.
    pub flags: &'a JsonMap,
    map: Map,
}

impl Variables<'_> {
    /// Returns a `config` that names the host's transport, or `None` if that is left to the URI,
    /// the flags or the defaults.
    pub fn transport(&self) -> Result<Option<Node>> {
        let is_localhost = self.host.name == "localhost";
        if self.host.uri.as_ref().is_some_and(|uri| is_localhost || uri.scheme.is_some()) {
            return Ok(None);
        }
        let named = |name: &str, place| pair("transport", Node::from_json(name.into(), place));
        let setting = self.non_empty(&["ansible_connection"]);
        let Some(setting) = setting.map_err(|error| for_host(error, &self.host.name))? else {
            // Ansible reaches a localhost that is listed like any other host.
            return Ok(self.place().filter(|_| is_localhost).map(|place| named("ssh", place)));
        };
        match setting.plugin() {
            "ssh" | "smart" | "paramiko" | "paramiko_ssh" => Ok(Some(named("ssh", &setting.place))),
            name @ ("local" | "winrm") => Ok(Some(named(name, &setting.place))),
            other => {
                let hint = "use ssh, winrm or local, or leave the host out with --exclude";
                let why = format!("is '{other}', which is not supported");
                let error = setting.refuse(&why, hint).detail(UNSUPPORTED_CONNECTION, other);
                Err(for_host(error, &self.host.name))
            }
        }
    }

    /// Returns the options of `transport` that the host's variables set.
    pub fn options(&self, transport: &str, flags: &JsonMap) -> Result<Node> {
        let mut options = OptionsBuilder { variables: self, flags, map: Map::new() };
        let mapped = match transport {
            "ssh" => ssh::map(&mut options),
            "winrm" => winrm::map(&mut options),
            "local" => sudo::map(&mut options),
            _ => Ok(()),
        };
        let mapped = mapped.and_then(|()| ignored_settings::check(&options, transport));
        mapped.map_err(|error| for_host(error, &self.host.name))?;
        let nowhere = || Span::nowhere("the inventory");
        Ok(map_node(options.map, &self.place().cloned().unwrap_or_else(nowhere)))
    }
}

/// Redacts each option that has been made from a sensitive `ansible_*` variable.
pub fn hide_sensitive_settings(options: &mut Json, vars: &Hash) {
    for (name, value) in vars.iter().filter(|(name, _)| name.starts_with("ansible_")) {
        for secret in value.secrets() {
            hide(options, &|option| match name.rsplit('_').next() {
                // Several options may come from ssh's arguments, or from `USER@HOST`.
                Some("args" | "host") => option.as_str().is_some_and(|it| secret.contains(it)),
                Some("file" | "path") => option
                    .as_str()
                    .is_some_and(|it| it.ends_with(secret.trim_start_matches(['~', '.']))),
                _ => json_text(option) == secret,
            });
        }
    }
}

fn hide(option: &mut Json, is_sensitive: &impl Fn(&Json) -> bool) {
    match option {
        Json::Array(items) => items.iter_mut().for_each(|item| hide(item, is_sensitive)),
        Json::Object(entries) => entries.values_mut().for_each(|item| hide(item, is_sensitive)),
        _ if is_sensitive(option) => *option = REDACTED.into(),
        _ => {}
    }
}

impl OptionsBuilder<'_> {
    pub fn get(&self, option: &str) -> Option<&Node> {
        self.map.get(option).map(|entry| &entry.value)
    }

    pub fn set(&mut self, option: &str, value: impl Into<Json>, place: &Span) {
        let value = Node::from_json(value.into(), place);
        self.map.insert(option.to_owned(), Entry { key: place.clone(), value });
    }

    /// Returns the first of the variables `names` that is set, for use as `option`. If it cannot be
    /// read but a flag gives that option, returns `None`.
    pub fn setting(&self, option: &str, names: &[&'static str]) -> Result<Option<Setting>> {
        match self.variables.non_empty(names) {
            Err(_) if self.flags.contains_key(option) => Ok(None),
            Err(error) if option.ends_with("password") => {
                let hint = error.hint.as_deref().unwrap_or_default();
                let hint = format!("{hint}; or pass --{option}-prompt");
                Err(error.hint(hint))
            }
            setting => setting,
        }
    }

    /// Sets a text option from the first of the variables that is set.
    pub fn text(&mut self, option: &str, names: &[&'static str]) -> Result<()> {
        if let Some(setting) = self.setting(option, names)? {
            self.set(option, setting.text, &setting.place);
        }
        Ok(())
    }

    /// Sets a numeric option from the first of the variables that is set.
    pub fn number(&mut self, option: &str, names: &[&'static str]) -> Result<()> {
        if let Some(setting) = self.setting(option, names)? {
            self.set(option, setting.number()?, &setting.place);
        }
        Ok(())
    }

    /// Sets an option to a path. Like Ansible, it resolves a relative one against the working
    /// directory.
    pub fn path(&mut self, option: &str, setting: &Setting) {
        let workstation = self.variables.workstation;
        let path = workstation.expand(&setting.text, &workstation.cwd);
        self.set(option, path.display().to_string(), &setting.place);
    }

    /// Returns the host's address, which is its name unless a variable gives another.
    pub fn address(&self, names: &[&'static str]) -> Result<Option<Setting>> {
        // A target that the inventory does not list has its address in its URI.
        let Some(place) = self.variables.place() else { return Ok(None) };
        let name = &self.variables.host.name;
        Ok(Some(self.variables.setting(names)?.unwrap_or_else(|| Setting {
            name: "the host's name",
            text: name.clone(),
            place: place.clone(),
        })))
    }

    /// Sets the option `host`, and fails if the setting holds more than an address.
    pub fn host(&mut self, setting: Option<Setting>) -> Result<()> {
        let Some(setting) = setting else { return Ok(()) };
        let address = setting.text.trim_start_matches('[').trim_end_matches(']');
        let is_ipv6 = address.split('%').take(1).all(|it| it.parse::<std::net::Ipv6Addr>().is_ok());
        let is_odd = |c: char| c.is_whitespace() || "@/:".contains(c);
        if address.is_empty() || !is_ipv6 && address.contains(is_odd) {
            let hint = "give the address alone, and the rest in ansible_user and ansible_port";
            return Err(setting.invalid(hint));
        }
        self.set("host", address, &setting.place);
        Ok(())
    }

    /// Fails if any of these variables, which are not supported, is set.
    pub fn refuse(&self, names: &[&'static str], hint: &str) -> Result<()> {
        let setting = self.variables.non_empty(names)?;
        setting.map_or(Ok(()), |setting| Err(setting.refuse("is not supported", hint)))
    }
}
