//! Evaluates the Jinja in one host's variables, which may refer to each other.
//!
//! What cannot be evaluated becomes an unknown value that carries the cause, so that it stops only
//! what uses it. A cause's message follows the name of a variable, and `explain` completes it.
//!
//! A value is sensitive if it is encrypted, is written in an encrypted file, or is made from such a
//! value.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::store::VariableStore;
use super::vault::encrypted_text;
use super::{Variables, credentials};
use crate::inventory::index::ALL;
use crate::inventory::sensitive;
use crate::model::{Error, Hash, Json, Result, Span, Unknown, Value, Workstation, json_text, kind};
use crate::yaml::{Data, Node, Style};

/// A function that evaluates one Jinja text, given a way to get each variable that it names. The
/// engine belongs to the plans' layer, above this one, so it is passed in.
pub type EvaluateJinja =
    fn(&str, &Arc<Workstation>, &mut dyn FnMut(&str) -> Option<Value>) -> Result<Value>;

/// The most variables that a chain of references may pass through.
const MAX_DEPTH: usize = 32;
/// The limit on one evaluated value, in bytes. It needs one, since each reference can double its
/// size.
const MAX_SIZE: usize = 4 << 20;
/// The largest inventory in which `groups` is available. It is computed for each host that uses it,
/// at a cost that grows with the inventory.
const MAX_HOSTS_FOR_GROUPS: usize = 2000;
/// The key of the detail that names the variable in which a cause lies.
const THROUGH: &str = "through";
/// The variables that Ansible sets as it runs, as it does its facts.
const RUN_TIME_VARIABLES: [&str; 8] =
    ["hostvars", "groups", "vars", "omit", "playbook_dir", "play_hosts", "role_name", "role_path"];
/// The prefixes of the `ansible_` names that only an inventory sets, and that may therefore simply
/// be absent.
const CONNECTION_VARIABLES: [&str; 4] =
    ["ansible_port", "ansible_become", "ansible_ssh_", "ansible_winrm_"];

/// Evaluates one host's variables on demand, and caches their values.
pub struct VariableEvaluator<'a> {
    variables: &'a Variables<'a>,
    /// The variables that credentials are made from. It is set only when evaluating values that
    /// plans will see, which may not use them.
    hidden: Option<&'a HashSet<String>>,
    evaluated: HashMap<String, Option<Value>>,
    /// The variables that are being evaluated, outermost first, which reveals cycles.
    chain: Vec<String>,
}

impl<'a> VariableEvaluator<'a> {
    pub fn new(variables: &'a Variables<'a>, hidden: Option<&'a HashSet<String>>) -> Self {
        Self { variables, hidden, evaluated: HashMap::new(), chain: Vec::new() }
    }

    /// Returns the text of a variable that says how to connect. A number stays as it was typed.
    pub fn text(&mut self, name: &str, node: &Node) -> Result<String> {
        if let Some(typed) = node.as_typed().filter(|_| node.as_str().is_none()) {
            return Ok(typed.to_owned());
        }
        let cause = match self.known(node).map(|value| value.to_clear_json()) {
            Ok(Json::Array(_) | Json::Object(_) | Json::Null) => cause(
                "is a list, a map or null",
                "write one value; one that starts with {{ needs quotes",
            ),
            Ok(json) => return Ok(json_text(&json)),
            Err(cause) => cause,
        };
        Err(explain(name, &cause, &node.span))
    }

    /// Evaluates a node. Fails with the cause if any part of it cannot be evaluated.
    pub fn known(&mut self, node: &Node) -> Result<Value> {
        let value = self.value(node);
        match value.find_unknown().and_then(|unknown| unknown.cause.clone()) {
            Some(cause) => Err(cause),
            None => Ok(value),
        }
    }

    fn value(&mut self, node: &Node) -> Value {
        let VariableStore { vault, events, .. } = self.variables.store;
        let value = match &node.data {
            // As in Ansible, the text that comes out is not searched for Jinja.
            _ if let Some(text) = encrypted_text(node) => {
                let decrypted = vault.decrypt_value(text, &node.span, events);
                decrypted.unwrap_or_else(|cause| Unknown::unreadable(cause).into())
            }
            Data::List(items) => Value::Array(items.iter().map(|item| self.value(item)).collect()),
            Data::Map(map) => Value::Hash(
                map.iter().map(|(key, it)| (key.clone(), self.value(&it.value))).collect(),
            ),
            Data::Scalar { value: Json::String(text), style, .. }
                if *style != Style::Unsafe && has_jinja(text) =>
            {
                self.evaluate(text)
            }
            Data::Scalar { .. } if node.is_misread_number() => unreadable(
                "is read as another number than the one that is typed",
                "quote it to keep it as typed; on a host's line of an INI file, twice: \"'1.10'\"",
            ),
            Data::Scalar { value, .. } => value.clone().into(),
        };
        let is_secret = node.scalar().is_some() && node.span.source.is_secret;
        if is_secret { sensitive::mark_value(value) } else { value }
    }

    /// Evaluates a text with Jinja. Filters need secrets in clear text, and so cannot tell what they
    /// make from them. If the text names any, it is therefore evaluated again with unknown values
    /// in their place, and whatever is then no longer known is sensitive.
    fn evaluate(&mut self, text: &str) -> Value {
        let mut has_secrets = false;
        let value = self.evaluate_with(text, &mut |secret| {
            has_secrets = true;
            secret
        });
        if !has_secrets {
            return value;
        }
        let without_secrets = self.evaluate_with(text, &mut |_| Unknown::not_tried().into());
        sensitive::mark_differences(value, &without_secrets)
    }

    /// Evaluates a text with Jinja, which is given what `replace` returns for each secret.
    fn evaluate_with(&mut self, text: &str, replace: &mut impl FnMut(Value) -> Value) -> Value {
        let Variables { store, workstation, .. } = *self.variables;
        let mut variable = |name: &str| Some(self.variable(name)?.replace_secrets(replace));
        match (store.evaluate_jinja)(text, workstation, &mut variable) {
            Ok(value) if value.to_json().to_string().len() > MAX_SIZE => {
                unreadable(&format!("comes to more than {} MiB", MAX_SIZE >> 20), "use a file")
            }
            Ok(value) => value,
            Err(cause) => Unknown::unreadable(cause).into(),
        }
    }

    /// Returns the value of a variable that a template names, or `None` if it is undefined.
    fn variable(&mut self, name: &str) -> Option<Value> {
        if let Some(value) = self.evaluated.get(name) {
            return value.clone();
        }
        if self.chain.iter().any(|outer| outer == name) {
            return Some(unreadable("refers to itself", "give it a value of its own"));
        }
        if self.chain.len() >= MAX_DEPTH {
            let why = format!("leads through more than {MAX_DEPTH} variables");
            return Some(unreadable(&why, "shorten the chain"));
        }
        let value = match self.variables.written(name) {
            Some(node) => Some(self.written_variable(name, node)),
            None => self.built_in_variable(name),
        };
        self.evaluated.insert(name.to_owned(), value.clone());
        value
    }

    fn written_variable(&mut self, name: &str, node: &Node) -> Value {
        if self.hidden.is_some_and(|it| it.contains(name) || credentials::is_credential(name)) {
            let why = format!("needs '{name}', which is kept from plans as part of a login");
            return unreadable(&why, "give it a variable of its own");
        }
        self.chain.push(name.to_owned());
        let value = match self.variables.check_merging(name) {
            Ok(()) => plain_setting(name, node).unwrap_or_else(|| self.value(node)),
            Err(cause) => Unknown::unreadable(cause).into(),
        };
        self.chain.pop();
        match value.as_unknown().and_then(|unknown| unknown.cause.clone()) {
            Some(cause) if !cause.details.contains_key(THROUGH) => {
                Unknown::unreadable(cause.detail(THROUGH, name)).into()
            }
            _ => value,
        }
    }

    /// Returns the value of a variable that Ansible itself defines.
    fn built_in_variable(&self, name: &str) -> Option<Value> {
        let Variables { host, index, id, .. } = *self.variables;
        let file = self.variables.place().map(|place| Path::new(&place.source.name));
        let is_address = host.name.parse::<std::net::IpAddr>().is_ok();
        Some(match name {
            "inventory_hostname" | "ansible_host" => host.name.as_str().into(),
            "inventory_hostname_short" if is_address => host.name.as_str().into(),
            "inventory_hostname_short" => host.name.split('.').next()?.into(),
            "inventory_file" => Value::String(file?.display().to_string()),
            "inventory_dir" => Value::String(file?.parent()?.display().to_string()),
            "group_names" => {
                let groups = index.groups_of(id).into_iter().map(|group| group.name.as_str());
                let mut names = Vec::from_iter(groups.filter(|name| *name != "all"));
                names.sort();
                Value::Array(names.into_iter().map(Value::from).collect())
            }
            "groups" if index.hosts.len() <= MAX_HOSTS_FOR_GROUPS => self.groups(),
            "ansible_user" => return None,
            // A test cannot read the encrypted files, in which Ansible's users give such names.
            _ if name.starts_with("vault_") => return self.variables.store.vault.placeholder(),
            _ if CONNECTION_VARIABLES.iter().any(|start| name.starts_with(start)) => return None,
            _ if name.starts_with("ansible_") || RUN_TIME_VARIABLES.contains(&name) => unreadable(
                &format!("needs '{name}', which only Ansible sets"),
                "write the value itself, or work it out in the plan",
            ),
            _ => return None,
        })
    }

    /// Returns the variable `groups`. As in Ansible, a group has its own hosts, then its
    /// children's, and so on, level by level.
    fn groups(&self) -> Value {
        let index = self.variables.index;
        let hosts_of = |group: usize| {
            let mut family = indexmap::IndexSet::from([group]);
            let mut hosts = indexmap::IndexSet::<usize>::new();
            let mut next = 0;
            while let Some(&group) = family.get_index(next) {
                family.extend(&index.groups[group].children);
                // Here `all` lists every host itself, but in Ansible only its children do.
                hosts.extend(index.groups[group].members.iter().filter(|_| group != ALL));
                next += 1;
            }
            let listed = hosts.into_iter().map(|id| &index.hosts[id]).filter(|host| !host.adhoc);
            Value::Array(listed.map(|host| host.name.as_str().into()).collect())
        };
        let groups = index.groups.iter().enumerate();
        Value::Hash(Hash::from_iter(groups.map(|(id, group)| (group.name.clone(), hosts_of(id)))))
    }
}

/// Returns the value of an `ansible_*` variable that an encrypted file simply spells out, unless it
/// is a credential. It is not sensitive, or words such as `root` and `ssh` would be masked in all
/// output.
pub fn plain_setting(name: &str, node: &Node) -> Option<Value> {
    let is_setting = name.starts_with("ansible_") && !credentials::is_credential(name);
    let is_plain = node.as_typed().is_some_and(|text| !has_jinja(text))
        && encrypted_text(node).is_none()
        && !node.is_misread_number();
    (node.span.source.is_secret && is_setting && is_plain).then(|| node.to_value())
}

pub fn has_jinja(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

/// Turns a cause into the error of the variable `name`. The error points at that variable, and not
/// at one that it refers to, whose name may not show that its line holds a secret.
pub fn explain(name: &str, cause: &Error, place: &Span) -> Error {
    let through = cause.details.get(THROUGH).and_then(Json::as_str).filter(|it| *it != name);
    let through = through.map(|other| format!(", through '{other}',")).unwrap_or_default();
    let kind =
        if cause.kind == kind::UNDETERMINED { kind::UNDETERMINED } else { kind::UNSUPPORTED };
    let error = Error::new(kind, format!("{name}{through} {}", cause.msg));
    let details = cause.details.iter().filter(|(key, _)| *key != THROUGH);
    let error = details.fold(error, |error, (key, detail)| error.detail(key, detail.clone()));
    error.at(place).hint_if(cause.hint.clone())
}

/// Makes the cause of an unreadable value. `why` is worded to follow a variable's name.
pub fn cause(why: &str, hint: &str) -> Error {
    Error::new(kind::UNSUPPORTED, why).hint(hint)
}

fn unreadable(why: &str, hint: &str) -> Value {
    Unknown::unreadable(cause(why, hint)).into()
}
