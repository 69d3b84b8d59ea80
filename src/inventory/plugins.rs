//! Resolves plugin references, which are maps of the form `{_plugin: NAME, ...}`. Each reference
//! runs at most once in a run.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use secrecy::ExposeSecret;
use serde_json::json;

use super::age_format::Ciphertext;
use super::age_keys::{AgeKeys, KEY_VARIABLE, PrivateKeys};
use super::keys::{AGE, ANY_PLUGIN, PLUGINS, SENSITIVE};
use super::plugin_hooks::{
    RESOLVE_REFERENCE, built_in_keys, has_hook_with_parameter, hook_task, is_plugin,
};
use super::puppetdb_plugin::NodeQuery;
use super::{PluginCache, sensitive};
use crate::model::secret::{Scope, SecretKind};
use crate::model::{Error, Events, Json, JsonMap, Result, Secret, Workstation, did_you_mean, kind};
use crate::project::{Module, Project, cache_ttl, read_source};
use crate::puppetdb::{Instance, Instances};
use crate::task::{self, Task};
use crate::yaml::{Data, Document, Entry, Fields, Key, Node};

/// The key of the error detail that names an environment variable which is not set.
pub const UNSET: &str = "unset_variable";
/// The deepest nesting that is resolved. It counts levels of data as well as references, so it
/// bounds the stack too.
const MAX_DEPTH: usize = 150;

/// The services that plugins need from the layers above the inventory.
pub trait PluginHost: Send + Sync {
    /// Asks the operator a question, without echoing the answer.
    fn prompt(&self, message: &str) -> Result<Secret>;

    /// Runs a task on the workstation, and returns its result's value.
    fn run_task(&self, name: &str, arguments: JsonMap, meta: JsonMap) -> Result<JsonMap>;

    /// Returns the project's PuppetDBs. A host that must contact no server keeps this refusal.
    fn puppetdb_instances(&self) -> Result<&Instances> {
        Err(Error::new(kind::UNDETERMINED, "a check contacts no server"))
    }

    /// Returns whether the operator's private key may be read. A check does without it.
    fn may_decrypt(&self) -> bool {
        false
    }

    /// Returns a value that takes the place of a reference's own, as a plan's test has them. Neither
    /// the plugin nor the references among its arguments are then run.
    fn replace_reference(&self, _reference: &Node) -> Option<Result<Json>> {
        None
    }

    /// Returns the values that earlier runs have cached, if this host uses them.
    fn cache(&self) -> Option<&PluginCache> {
        None
    }
}

/// Returns whether the node is a plugin reference.
pub fn is_reference(node: &Node) -> bool {
    node.get("_plugin").is_some()
}

/// Resolves plugin references, and remembers their results.
pub struct References {
    host: Box<dyn PluginHost>,
    project: Arc<Project>,
    workstation: Arc<Workstation>,
    events: Events,
    resolved: Mutex<Resolved>,
    /// The operator's keys for age. They are read only once, since they may come through a pipe.
    private_keys: OnceLock<Result<PrivateKeys>>,
}

/// What the plugins have returned so far in this run.
#[derive(Default)]
struct Resolved {
    /// The result of each reference, by its file, offset and arguments. Two prompts with the same
    /// wording are still two questions.
    results: HashMap<(String, usize, String), Node>,
    /// The answers to prompts, which must be masked as secrets.
    answers: Vec<Secret>,
}

impl References {
    pub fn new(
        host: Box<dyn PluginHost>,
        project: Arc<Project>,
        workstation: Arc<Workstation>,
        events: Events,
    ) -> Self {
        // Local steps inherit this variable, and may print it.
        events.secrets().learn(SecretKind::Login, workstation.var(KEY_VARIABLE).map(str::to_owned));
        let private_keys = OnceLock::new();
        Self { host, project, workstation, events, resolved: Mutex::default(), private_keys }
    }

    /// Resolves every reference in the tree.
    pub fn resolve(&self, node: &Node) -> Result<Node> {
        if node.find(&is_reference).is_none() {
            Ok(node.clone())
        } else {
            self.resolve_deep(node, 0)
        }
    }

    /// Resolves the node if it is itself a reference, and leaves those inside it for later.
    pub fn resolve_top<'a>(&self, node: &'a Node) -> Result<Cow<'a, Node>> {
        self.resolve_top_at(node, 0)
    }

    /// Returns the items of a list or a reference, with nested lists flattened and nulls dropped.
    pub fn splice(&self, node: &Node) -> Result<Vec<Node>> {
        let mut items = Vec::new();
        self.splice_into(&mut items, node, 0)?;
        Ok(items)
    }

    /// Checks that a reference names a plugin that exists, without needing its arguments.
    pub fn check_name(&self, reference: &Node) -> Result<()> {
        match reference.get("_plugin").and_then(|node| Some((node.as_str()?, &node.span))) {
            Some((name, place)) if built_in_keys(name, &self.project.modules).is_none() => {
                self.plugin_module(name).map(drop).map_err(|error| error.at(place))
            }
            _ => Ok(()),
        }
    }

    /// Returns the PuppetDB of this name, or else the default one.
    pub fn puppetdb(&self, name: Option<&str>) -> Result<Arc<Instance>> {
        self.puppetdb_at(name, 0)
    }

    fn puppetdb_at(&self, name: Option<&str>, depth: usize) -> Result<Arc<Instance>> {
        self.host.puppetdb_instances()?.get(name, &|node| self.resolve_deep(node, depth + 1))
    }

    /// Returns the secrets that have been typed at prompts.
    pub fn answers(&self) -> Vec<Secret> {
        self.resolved().answers.clone()
    }

    fn resolved(&self) -> MutexGuard<'_, Resolved> {
        self.resolved.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Like `splice`, but appends the items to `items`.
    pub fn splice_into(&self, items: &mut Vec<Node>, node: &Node, depth: usize) -> Result<()> {
        let node = self.resolve_top_at(node, depth)?;
        match &node.data {
            Data::List(inner) => {
                inner.iter().try_for_each(|it| self.splice_into(items, it, depth + 1))?
            }
            _ if node.is_null() => {}
            _ => items.push(node.into_owned()),
        }
        Ok(())
    }

    /// Resolves the node, and every reference inside the result.
    fn resolve_deep(&self, node: &Node, depth: usize) -> Result<Node> {
        self.resolve_children(self.resolve_top_at(node, depth)?.as_ref(), depth)
    }

    /// Resolves the references inside the node, but not the node itself.
    fn resolve_children(&self, node: &Node, depth: usize) -> Result<Node> {
        let data = match &node.data {
            Data::Scalar { .. } => node.data.clone(),
            Data::List(items) => Data::List(
                items.iter().map(|it| self.resolve_deep(it, depth + 1)).collect::<Result<_>>()?,
            ),
            Data::Map(map) => {
                let entry = |(name, entry): (&String, &Entry)| {
                    let value = self.resolve_deep(&entry.value, depth + 1)?;
                    Ok((name.clone(), Entry { key: entry.key.clone(), value }))
                };
                Data::map(map.iter().map(entry).collect::<Result<_>>()?)
            }
        };
        Ok(Node { data, span: node.span.clone() })
    }

    /// Resolves the node for as long as it is itself a reference.
    fn resolve_top_at<'a>(&self, node: &'a Node, depth: usize) -> Result<Cow<'a, Node>> {
        if !is_reference(node) {
            return Ok(Cow::Borrowed(node));
        }
        if depth > MAX_DEPTH {
            return Err(endless_references(node));
        }
        let key =
            (node.span.source.name.clone(), node.span.range().start, node.to_json().to_string());
        let known = self.resolved().results.get(&key).cloned();
        let result = match known {
            Some(result) => result,
            None => {
                let result = self.evaluate(node, depth).map_err(|it| it.at(&node.span))?;
                self.resolved().results.insert(key, result.clone());
                result
            }
        };
        Ok(Cow::Owned(self.resolve_top_at(&result, depth + 1)?.into_owned()))
    }

    /// Resolves a reference's arguments and runs its plugin. A sensitive value is marked as such,
    /// and becomes one of the run's secrets.
    fn evaluate(&self, reference: &Node, depth: usize) -> Result<Node> {
        let asks_for_secrecy =
            |it: &Node| Ok::<_, Error>(it.fields("a reference")?.boolean(SENSITIVE)? == Some(true));
        let (mut value, is_sensitive) = match self.host.replace_reference(reference) {
            Some(value) => {
                let is_age = reference.get("_plugin").and_then(Node::as_str) == Some(AGE);
                (Node::from_json(value?, &reference.span), is_age || asks_for_secrecy(reference)?)
            }
            None => {
                let reference =
                    self.resolve_children(&sensitive::pass_to_default(reference), depth)?;
                let is_sensitive = asks_for_secrecy(&reference)?;
                (self.call(&reference, is_sensitive, depth)?, is_sensitive)
            }
        };
        if is_sensitive {
            sensitive::mark(&mut value);
        }
        if value.find(&Node::is_sensitive).is_some() {
            self.events.secrets().learn(SecretKind::Declared, value.to_value().secrets());
        }
        Ok(value)
    }

    /// Runs the plugin of a reference whose arguments have been resolved.
    fn call(&self, reference: &Node, is_sensitive: bool, depth: usize) -> Result<Node> {
        let name = reference.fields("a reference")?.required("_plugin")?;
        let what = format!("the {} plugin", name.text("'_plugin'")?);
        let fields = reference.fields(&what)?;
        let built_in_keys = built_in_keys(name.text("'_plugin'")?, &self.project.modules);
        if let Some(keys) = built_in_keys {
            fields.only(&Key::names(&[keys, ANY_PLUGIN].concat()))?;
        }
        let ttl = fields.get("_cache").map(|it| cache_ttl(it, "'_cache'")).transpose()?;
        let ttl =
            if is_sensitive { 0 } else { ttl.unwrap_or(self.project.config.plugin_cache_ttl) };
        // A variable or a file costs nothing to read again, and what is typed is never stored.
        let value = match name.text("'_plugin'")? {
            AGE if built_in_keys.is_some() => return self.age(fields, depth),
            "env_var" => return self.env_var(fields),
            "yaml" => {
                let path = fields.required("filepath")?.text("'filepath'")?;
                let source = read_source(&self.workstation.expand(path, &self.project.root))?;
                let source = if is_sensitive { source.to_secret() } else { source };
                return Ok(Document::read(&source)?.accept(&self.events));
            }
            "prompt" => {
                let answer = self.host.prompt(fields.required("message")?.text("'message'")?)?;
                self.resolved().answers.push(answer.clone());
                answer.expose_secret().into()
            }
            "puppetdb" => {
                let query = NodeQuery::read(fields)?;
                let instance = self.puppetdb_at(fields.text("instance")?, depth)?;
                let inputs = || json!([instance.hosts(), reference.to_json()]);
                self.cached(ttl, inputs, || query.targets(&instance, &self.events))?
            }
            "task" => {
                let arguments =
                    fields.get("parameters").map(|it| it.fields("'parameters'").map(|_| it));
                let arguments = arguments.transpose()?.map(Node::to_json_map).unwrap_or_default();
                self.task(
                    &self.load_task(fields.required("task")?.text("'task'")?)?,
                    arguments,
                    ttl,
                )?
            }
            other => {
                let module = self.plugin_module(other).map_err(|error| error.at(&name.span))?;
                let task = self.load_task(&hook_task(&module, RESOLVE_REFERENCE)?)?;
                let mut arguments = self.settings_for(&module, &task, depth)?;
                let is_for_task =
                    |name: &String| name != SENSITIVE || task.signature.parameter(name).is_some();
                arguments
                    .extend(reference.to_json_map().into_iter().filter(|it| is_for_task(&it.0)));
                self.task(&task, arguments, ttl)?
            }
        };
        Ok(Node::from_json(value, &reference.span))
    }

    /// Decrypts the value of a reference to `age`. A check goes as far as it can without a key.
    fn age(&self, fields: Fields, depth: usize) -> Result<Node> {
        if let Some(switch) = fields.get(SENSITIVE).filter(|it| it.to_json() == false) {
            return Err(Error::new(
                kind::VALIDATION,
                "a value that age decrypts is always sensitive",
            )
            .at(&switch.span)
            .hint("remove this key; a plan can `unwrap` the value"));
        }
        let encrypted = fields.required("encrypted_value")?;
        let ciphertext = Ciphertext::parse(encrypted.text("'encrypted_value'")?)
            .map_err(|error| error.at(&encrypted.span))?;
        let keys = self.age_keys(depth)?;
        if !self.host.may_decrypt() {
            return Err(Error::new(kind::UNDETERMINED, "a check decrypts nothing"));
        }
        let private_keys = self.private_keys.get_or_init(|| keys.private_keys());
        let plaintext = private_keys.as_ref().map_err(Error::clone)?.decrypt(&ciphertext)?;
        let mut value = Node::from_json(plaintext.expose_secret().into(), &encrypted.span);
        sensitive::mark(&mut value);
        Ok(value)
    }

    /// Returns where the keys for age are, by the project's settings.
    pub(super) fn age_keys(&self, depth: usize) -> Result<AgeKeys> {
        AgeKeys::locate(self.settings(AGE, depth)?.as_ref(), &self.project.root, &self.workstation)
    }

    fn env_var(&self, fields: Fields) -> Result<Node> {
        let var = fields.required("var")?;
        let name = var.text("'var'")?;
        let value = match (self.workstation.env.get(name), fields.get("default")) {
            (Some(text), _) if fields.boolean("json")? == Some(true) => serde_json::from_str(text)
                .map_err(|error| {
                    Error::new(kind::VALIDATION, format!("${name} does not hold JSON: {error}"))
                        .hint("correct the variable, or remove `json: true` to take it as text")
                })?,
            (Some(text), _) => text.as_str().into(),
            (None, Some(default)) => return Ok(default.clone()),
            (None, None) if fields.boolean("optional")? == Some(true) => Json::Null,
            (None, None) => {
                return Err(Error::new(
                    kind::VALIDATION,
                    format!("the variable ${name} is not set"),
                )
                .at(&var.span)
                .detail(UNSET, name)
                .hint("export it, or add `default: VALUE` or `optional: true` to the reference"));
            }
        };
        Ok(Node::from_json(value, &var.span))
    }

    /// Returns what `compute` gives, or what it gave for the same `inputs` in the last `ttl` seconds.
    fn cached(
        &self,
        ttl: u32,
        inputs: impl FnOnce() -> Json,
        compute: impl FnOnce() -> Result<Json>,
    ) -> Result<Json> {
        // A task may hand back a secret that it was given.
        let may_keep = |value: &Json| {
            let scope = Scope::Content(SecretKind::Declared);
            !self.events.secrets().current().is_in_json(value, scope)
        };
        match self.host.cache().filter(|_| ttl > 0) {
            Some(cache) => cache.get_or_compute(&inputs(), ttl, &self.events, compute, may_keep),
            None => compute(),
        }
    }

    pub(super) fn load_task(&self, name: &str) -> Result<Task> {
        task::load(name, &self.project.modules, &Events::discarded())
    }

    /// Returns the value of a plugin's task, which is cached for `ttl` seconds.
    fn task(&self, task: &Task, mut arguments: JsonMap, ttl: u32) -> Result<Json> {
        arguments.retain(|name, _| !name.starts_with('_'));
        let inputs = || json!([task.name, task.digest(), arguments]);
        self.cached(ttl, inputs, || self.run_task(&task.name, arguments.clone()))
    }

    pub(super) fn run_task(&self, name: &str, arguments: JsonMap) -> Result<Json> {
        let boltdir = self.project.root.to_string_lossy().into_owned();
        let meta = JsonMap::from_iter([("_boltdir".into(), boltdir.into())]);
        self.host.run_task(name, arguments, meta)?.remove("value").ok_or_else(|| {
            Error::new(kind::PLUGIN, format!("the task {name} gave no 'value'"))
                .hint(r#"a plugin's task must print one JSON object: {"value": ...}"#)
        })
    }

    pub(super) fn plugin_module(&self, name: &str) -> Result<Module> {
        self.project.modules.find(name).filter(is_plugin).ok_or_else(|| {
            let modules =
                self.project.modules.all().into_iter().filter(is_plugin).map(|it| it.name);
            let built_in = PLUGINS.map(|(name, _)| name);
            let otherwise = format!(
                "{} are built in; any other is a module with a bolt_plugin.json, on the module \
                 path",
                built_in.join(", ")
            );
            let otherwise = self.project.modules.hint_to_install(name).unwrap_or(otherwise);
            Error::new(kind::UNKNOWN_PLUGIN, format!("there is no plugin named '{name}'"))
                .hint(did_you_mean(name, modules.chain(built_in.map(String::from)), otherwise))
                .hint_if(self.project.modules.hint_if_missing(name))
        })
    }

    /// Returns the project's settings for a plugin, with their references resolved.
    fn settings(&self, plugin: &str, depth: usize) -> Result<Option<Node>> {
        let settings = self.project.config.plugins.get(plugin);
        settings.map(|settings| self.resolve_deep(settings, depth + 1)).transpose()
    }

    /// Returns those of the project's settings for a module's plugin that the task of one of its
    /// hooks is given.
    pub(super) fn settings_for(
        &self,
        module: &Module,
        task: &Task,
        depth: usize,
    ) -> Result<JsonMap> {
        let settings = self.settings(&module.name, depth)?;
        let mut arguments = settings.as_ref().map(Node::to_json_map).unwrap_or_default();
        // The settings are for all the plugin's hooks, as `keysize` is for pkcs7's making of keys.
        arguments.retain(|name, _| {
            task.signature.parameter(name).is_some()
                || !has_hook_with_parameter(module, name, &self.project.modules)
        });
        Ok(arguments)
    }
}

/// Returns the error for references that are nested too deeply, as those in a cycle are.
pub fn endless_references(node: &Node) -> Error {
    Error::new(kind::PLUGIN, "plugin references never come to an end")
        .at(&node.span)
        .hint("look for a file or a plugin setting that refers to itself")
}
