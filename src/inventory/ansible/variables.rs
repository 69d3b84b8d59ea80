//! One host's variables, in Ansible's order of precedence.

use indexmap::IndexMap;

use super::store::{Layers, Store};
use super::{credentials, for_host, is_encrypted, template};
use crate::inventory::index::{Host, Index};
use crate::model::{
    Error, Events, Json, JsonMap, Mistakes, Result, Span, Warning, Workstation, kind,
    may_name_a_secret,
};
use crate::yaml::Node;

pub const KEY_DATA: [&str; 2] = ["ansible_ssh_private_key", "ansible_private_key"];

pub struct Variables<'a> {
    pub(super) host: &'a Host,
    pub(super) workstation: &'a Workstation,
    index: &'a Index,
    store: &'a Store,
    layers: Layers,
}

/// A variable that says how to connect, with its references filled in.
pub struct Setting {
    pub name: &'static str,
    pub text: String,
    pub place: Span,
}

impl<'a> Variables<'a> {
    /// Gives `None` if the inventory is Bolt's.
    pub fn of(index: &'a Index, id: usize, workstation: &'a Workstation) -> Result<Option<Self>> {
        let Some(store) = index.ansible.as_deref() else { return Ok(None) };
        let (host, groups) = (&index.hosts[id], index.groups_of(id));
        let groups = groups.iter().rev().map(|group| &group.name);
        let mut layers: Layers =
            groups.clone().filter_map(|it| store.written.get(it).cloned()).collect();
        let own = [Ok(host.variables.clone()), store.host_vars.layers(&host.name)];
        let rest = Mistakes::gather(groups.map(|it| store.group_vars.layers(it)).chain(own));
        layers.extend(rest.map_err(|error| for_host(error, &host.name))?.into_iter().flatten());
        Ok(Some(Self { host, workstation, index, store, layers }))
    }

    /// Where the inventory first lists the host, if it does.
    pub(super) fn place(&self) -> Option<&'a Span> {
        self.host.variables.first().map(|first| &first.span)
    }

    /// A null hides the weaker values, and counts as none.
    pub(super) fn get(&self, name: &str) -> Option<&Node> {
        let entry = self.layers.iter().rev().find_map(|layer| layer.as_map()?.get(name))?;
        Some(&entry.value).filter(|value| !value.is_null())
    }

    /// The first of the names that is set, at whatever level.
    pub(super) fn setting(&self, names: &[&'static str]) -> Result<Option<Setting>> {
        let Some((name, node)) = names.iter().find_map(|name| Some((*name, self.get(name)?)))
        else {
            return Ok(None);
        };
        let text = template::render(self, name, node)?;
        Ok(Some(Setting { name, text, place: node.span.clone() }))
    }

    /// The same, where empty text counts as none.
    pub(super) fn filled(&self, names: &[&'static str]) -> Result<Option<Setting>> {
        Ok(self.setting(names)?.filter(|setting| !setting.text.is_empty()))
    }

    /// The target's `vars`: all but the credentials, and the variables that those are made from.
    pub fn for_plans(&self, events: &Events) -> JsonMap {
        let entries = self.layers.iter().flat_map(|layer| layer.entries());
        let mut all: IndexMap<&str, &Node> =
            entries.map(|(name, it)| (&**name, &it.value)).collect();
        let hidden = self.store.hidden.get_or_init(|| credentials::sources(self.index, self.store));
        all.retain(|name, _| !credentials::is_credential(name) && !hidden.contains(*name));
        let warn = |id, name: &str, error: Error| {
            if self.store.is_first_warning(name) {
                events.warn(Warning::from_error(id, &error));
            }
        };
        let mut vars = JsonMap::with_capacity(all.len());
        for (name, node) in all {
            if let Some(secret) = node.find(&|it| it.as_str().is_some_and(is_encrypted)) {
                let msg =
                    format!("'{name}' is encrypted with Ansible Vault, so targets go without it");
                warn("ansible_vault", name, Error::new(kind::UNSUPPORTED, msg).at(&secret.span));
                continue;
            }
            if node.scalar().is_some_and(Json::is_f64)
                && node.is_misread_number()
                && !may_name_a_secret(name)
            {
                let hint = "quote it to keep it as typed; on a host's line of an INI file, \
                            twice: \"'1.10'\"";
                warn("misread_number", name, node.misreading().hint(hint));
            }
            vars.insert(name.to_owned(), node.to_json());
        }
        vars
    }
}

impl Setting {
    /// For a value that Ansible takes and Volley cannot honour. `why` follows the name.
    pub fn refuse(&self, why: &str, hint: &str) -> Error {
        Error::new(kind::UNSUPPORTED, format!("{} {why}", self.name)).at(&self.place).hint(hint)
    }

    pub fn invalid(&self, hint: &str) -> Error {
        self.refuse("is not valid", hint).with_kind(kind::VALIDATION)
    }

    pub fn boolean(&self) -> Result<bool> {
        match self.text.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" | "y" | "t" => Ok(true),
            "false" | "no" | "off" | "0" | "n" | "f" => Ok(false),
            _ => Err(self.invalid("write true or false")),
        }
    }

    pub fn number(&self) -> Result<u16> {
        let number = self.text.trim().parse().ok().filter(|number| *number > 0);
        number.ok_or_else(|| self.invalid("write a whole number from 1 to 65535"))
    }

    /// The name of a connection or a become method, without the collection that comes with Ansible.
    pub fn plugin(&self) -> &str {
        let short = ["ansible.builtin.", "ansible.legacy."].map(|it| self.text.strip_prefix(it));
        short.into_iter().flatten().next().unwrap_or(&self.text)
    }
}
