//! One host's variables, in Ansible's order of precedence.

use std::sync::Arc;

use indexmap::IndexMap;

use super::store::{Layers, VariableStore};
use super::template::{VariableEvaluator, cause, explain, plain_setting};
use super::vault::encrypted_text;
use super::{credentials, for_host};
use crate::inventory::index::{Host, Index};
use crate::model::{Error, Errors, Hash, Result, Span, Value, Workstation, kind};
use crate::yaml::Node;

/// The variables that hold a private key itself, and not its path.
pub const KEY_DATA: [&str; 2] = ["ansible_ssh_private_key", "ansible_private_key"];

/// The variables of one host of an Ansible inventory, as layers that have not been evaluated yet.
pub struct Variables<'a> {
    pub(super) id: usize,
    pub(super) host: &'a Host,
    pub(super) workstation: &'a Arc<Workstation>,
    pub(super) index: &'a Index,
    pub(super) store: &'a VariableStore,
    layers: Layers,
}

/// The values that cannot be read, each with the keys that lead to it and the reason.
pub type UnreadableValues = Vec<(Vec<String>, Error)>;

/// A variable that says how to connect, with its Jinja evaluated.
pub struct Setting {
    pub name: &'static str,
    pub text: String,
    pub place: Span,
}

impl<'a> Variables<'a> {
    /// Gathers the variables of the host with this id. Returns `None` if the inventory is Bolt's.
    pub fn of(
        index: &'a Index,
        id: usize,
        workstation: &'a Arc<Workstation>,
    ) -> Result<Option<Self>> {
        let Some(store) = index.ansible.as_deref() else { return Ok(None) };
        let host = &index.hosts[id];
        let groups = Vec::from_iter(index.groups_of(id).into_iter().rev().map(|it| &it.name));
        let mut layers: Layers =
            groups.iter().filter_map(|group| store.written.get(*group).cloned()).collect();
        // Every folder's file for `all` is weaker than any folder's for another group.
        let mut files = Vec::from_iter(store.group_vars.iter().map(|folder| folder.layers("all")));
        for folder in &store.group_vars {
            files.extend(groups.iter().filter(|it| **it != "all").map(|it| folder.layers(it)));
        }
        files.push(Ok(host.variables.clone()));
        files.extend(store.host_vars.iter().map(|folder| folder.layers(&host.name)));
        let files = Errors::gather(files).map_err(|error| for_host(error, &host.name))?;
        layers.extend(files.into_iter().flatten());
        Ok(Some(Self { id, host, workstation, index, store, layers }))
    }

    /// Returns the place at which the inventory first lists the host, if it does.
    pub(super) fn place(&self) -> Option<&'a Span> {
        self.host.variables.first().map(|first| &first.span)
    }

    /// Returns a variable's strongest value, as it is written.
    pub(super) fn written(&self, name: &str) -> Option<&Node> {
        self.layers.iter().rev().find_map(|layer| Some(&layer.as_map()?.get(name)?.value))
    }

    /// Like `written`, but a null counts as no value. It still hides the weaker values.
    pub(super) fn get(&self, name: &str) -> Option<&Node> {
        self.written(name).filter(|value| !value.is_null())
    }

    /// Fails for a variable that Ansible, as it is configured, would merge from several maps.
    pub(super) fn check_merging(&self, name: &str) -> Result<()> {
        let maps = self.layers.iter().filter(|it| it.get(name).and_then(Node::as_map).is_some());
        if self.store.ignored.iter().any(|it| it.key == "hash_behaviour") && maps.count() > 1 {
            let why = "is set in several places, which hash_behaviour has Ansible merge";
            return Err(cause(why, "write it whole in one place"));
        }
        Ok(())
    }

    /// Evaluates the first of the variables `names` that is set, in whatever layer.
    pub(super) fn setting(&self, names: &[&'static str]) -> Result<Option<Setting>> {
        let Some((name, node)) = names.iter().find_map(|name| Some((*name, self.get(name)?)))
        else {
            return Ok(None);
        };
        let text = VariableEvaluator::new(self, None).text(name, node)?;
        Ok(Some(Setting { name, text, place: node.span.clone() }))
    }

    /// Like `setting`, but empty text counts as no value.
    pub(super) fn non_empty(&self, names: &[&'static str]) -> Result<Option<Setting>> {
        Ok(self.setting(names)?.filter(|setting| !setting.text.is_empty()))
    }

    /// Returns the target's `vars`, and the values among them that cannot be read. Credentials, and
    /// the variables that they are made from, are left out. Fails only in a check, if a value stays
    /// encrypted there that a run could read.
    pub fn for_plans(&self) -> Result<(Hash, UnreadableValues)> {
        let (vars, unreadable) = self.readable_part();
        match unreadable.iter().find(|(_, cause)| cause.kind == kind::UNDETERMINED) {
            Some((_, cause)) => Err(cause.clone()),
            None => Ok((vars, unreadable)),
        }
    }

    /// Like `for_plans`, but what stays encrypted in a check is one more value that cannot be read.
    pub fn readable_part(&self) -> (Hash, UnreadableValues) {
        let entries = self.layers.iter().flat_map(|layer| layer.entries());
        let mut all: IndexMap<&String, &Node> =
            entries.map(|(name, it)| (name, &it.value)).collect();
        let hidden = self.store.hidden.get_or_init(|| credentials::sources(self.index, self.store));
        all.retain(|name, _| !credentials::is_credential(name) && !hidden.contains(*name));
        let mut evaluator = VariableEvaluator::new(self, Some(hidden));
        let mut unreadable = Vec::new();
        let mut vars = Hash::with_capacity(all.len());
        for (name, node) in all {
            let path = vec!["vars".to_owned(), name.clone()];
            if let Err(cause) = self.check_merging(name) {
                unreadable.push((path, explain(name, &cause, &node.span)));
            } else if let Some(value) = plain_setting(name, node)
                .or_else(|| read(&mut evaluator, node, path, &mut unreadable))
            {
                vars.insert(name.clone(), value);
            }
        }
        (vars, unreadable)
    }
}

/// Evaluates a variable for plans. A part that cannot be evaluated is added to `unreadable`. It
/// stays as it is written, or is left out if it is encrypted.
fn read(
    evaluator: &mut VariableEvaluator,
    node: &Node,
    path: Vec<String>,
    unreadable: &mut UnreadableValues,
) -> Option<Value> {
    if let Some(map) = node.as_map().filter(|_| encrypted_text(node).is_none()) {
        let entries = map.iter().filter_map(|(key, entry)| {
            let path = [&path[..], std::slice::from_ref(key)].concat();
            Some((key.clone(), read(evaluator, &entry.value, path, unreadable)?))
        });
        return Some(Value::Hash(entries.collect()));
    }
    evaluator.known(node).map(Some).unwrap_or_else(|cause| {
        let error = explain(&path[1..].join("."), &cause, &node.span);
        unreadable.push((path, error));
        let is_secret = |it: &Node| it.span.source.is_secret || encrypted_text(it).is_some();
        node.find(&is_secret).is_none().then(|| node.to_value())
    })
}

impl Setting {
    /// Returns the error for a value that Ansible takes and Volley cannot honour. `why` follows the
    /// variable's name.
    pub fn refuse(&self, why: &str, hint: &str) -> Error {
        Error::new(kind::UNSUPPORTED, format!("{} {why}", self.name)).at(&self.place).hint(hint)
    }

    /// Returns the error for a value that Ansible could not use either.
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

    /// Returns the name of a connection or a become method, without the prefix of Ansible's own
    /// collection.
    pub fn plugin(&self) -> &str {
        let short = ["ansible.builtin.", "ansible.legacy."].map(|it| self.text.strip_prefix(it));
        short.into_iter().flatten().next().unwrap_or(&self.text)
    }
}
