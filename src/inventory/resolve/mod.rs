//! Builds a target from its layers: its own entries, and then its groups.

mod config;
mod written;

use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::json;

use super::ansible::{Variables, hide_sensitive_settings};
use super::index::{Host, Index};
use super::merge::{MergeRule, merge_maps, values};
use super::plugins::References;
use super::ssh::SshResolver;
use super::{pool, select, sensitive, transport};
use crate::model::{
    Engine, Error, Events, Json, JsonMap, PackedJson, PoolRoute, REDACTED, RemoteOptions, Result,
    Span, Target, Transport, Unknown, Workstation, kind, redact_credentials,
};
use crate::project::Project;
use crate::yaml::Node;
use config::Configuration;

/// The options that plans read as members of a target, or that journals store. Both must know if
/// one is sensitive.
const EXPOSED_OPTIONS: [&str; 6] = ["host", "port", "proxyjump", "user", "run-as", "tmpdir"];

/// The transport settings that the command line gives.
pub struct Flags {
    pub transport: Option<String>,
    /// The values by option name. Each transport takes the ones that it knows.
    pub options: JsonMap,
}

/// Turns the index's hosts into `Target`s, by merging their layers of data and resolving plugin
/// references.
pub struct Resolver {
    pub references: References,
    pub events: Events,
    flags: Flags,
    project: Arc<Project>,
    workstation: Arc<Workstation>,
    /// Applies ssh_config to the options of SSH targets.
    servers: SshResolver,
    /// The place of values that come from no file.
    nowhere: Span,
}

impl Resolver {
    pub fn new(
        references: References,
        flags: Flags,
        project: Arc<Project>,
        workstation: Arc<Workstation>,
        events: Events,
    ) -> Self {
        let nowhere = Span::nowhere("the command line");
        let servers = SshResolver::new(workstation.clone());
        Self { references, events, flags, project, workstation, servers, nowhere }
    }

    /// Returns the target for a host, resolving it on first use.
    pub fn target(&self, index: &mut Index, id: usize) -> Result<Arc<Target>> {
        if let Some(target) = &index.hosts[id].resolved {
            return Ok(target.clone());
        }
        if let Some(conflict) = &index.hosts[id].conflict {
            return Err(conflict.clone());
        }
        let configuration = self.configuration(index, id)?;
        let (mut transport, pool) = self.route(index, id, &configuration)?;
        let Configuration { transport: name, options, .. } = configuration;
        if options.fields("the options")?.boolean("bundled-ruby")? != Some(false) {
            transport.offer_local_ruby(|| self.project.config.apply.find_ruby(&self.workstation));
        }
        let layers = data_layers(index, id);
        let data = |key: &str, rule| {
            let merged =
                merge_maps(&self.references, &values(&layers, key), &format!("'{key}'"), rule);
            merged.map(|merged| merged.unwrap_or_else(|| self.node(Json::Null)))
        };
        let mut sensitive = Vec::new();
        let mut shown = Json::Object(sensitive::redact("config", &options, &mut sensitive));
        let (vars, unreadable_vars) = match Variables::of(index, id, &self.workstation)? {
            Some(variables) => {
                let (vars, unreadable) = variables.for_plans()?;
                hide_sensitive_settings(&mut shown, &vars);
                (sensitive::redact_entries("vars", &vars, &mut sensitive), unreadable)
            }
            None => {
                let vars = data("vars", MergeRule::Shallow)?;
                let unreadable = vars.misread_numbers(&["vars".into()]);
                (sensitive::redact("vars", &vars, &mut sensitive), unreadable)
            }
        };
        let facts = data("facts", MergeRule::Deep)?;
        let unreadable_facts = facts.misread_numbers(&["facts".into()]);
        let facts = sensitive::redact("facts", &facts, &mut sensitive);
        let features = self.features(&layers)?;
        let plugin_hooks = data("plugin_hooks", MergeRule::Shallow)?;
        sensitive::collect(vec!["plugin_hooks".into()], &plugin_hooks.to_value(), &mut sensitive);
        for member in EXPOSED_OPTIONS.into_iter().filter(|it| shown[it] == REDACTED) {
            let value = options.get(member).map(|it| it.to_value().into_sensitive());
            sensitive.extend(value.map(|value| (vec![member.into()], value)));
        }
        redact_credentials(&mut shown);
        let mut shown_config =
            JsonMap::from_iter([("transport".into(), name.as_str().into()), (name, shown)]);
        shown_config.extend(pool.as_ref().map(|pool| ("pool".into(), pool.name.as_str().into())));
        let host = &index.hosts[id];
        let unreadable = unreadable_vars
            .into_iter()
            .chain(unreadable_facts)
            .map(|(path, cause)| (path, Arc::new(Unknown::unreadable(cause.context(&host.name)))));
        let mut target = Target {
            name: host.name.clone(),
            uri: host.uri.as_ref().map(|uri| uri.text.clone()),
            aliases: host.aliases.clone(),
            groups: index.groups_of(id).iter().map(|group| group.name.clone()).collect(),
            adhoc: host.adhoc,
            host: options.get("host").and_then(Node::as_str).map(str::to_owned),
            transport,
            pool,
            shown_config: PackedJson::new(shown_config.into()),
            vars,
            facts,
            unreadable: unreadable.collect(),
            sensitive,
            features,
            plugin_hooks: plugin_hooks.to_json_map(),
        };
        host.edits.apply(&mut target);
        self.events.secrets().learn_target(&target);
        let target = Arc::new(target);
        index.hosts[id].resolved = Some(target.clone());
        Ok(target)
    }

    /// Builds the settings of a host's transport, and its route if a worker is to reach it.
    fn route(
        &self,
        index: &mut Index,
        id: usize,
        configuration: &Configuration,
    ) -> Result<(Transport, Option<Box<PoolRoute>>)> {
        let Configuration { transport: name, options, pool } = configuration;
        let pool_name = pool.as_ref().map(pool::name).transpose()?.flatten();
        let Some((node, pool_name)) = pool.as_ref().zip(pool_name) else {
            return Ok((self.transport(index, id, name, options)?, None));
        };
        let host_name = index.hosts[id].name.clone();
        let placed = |error: Error| error.at(&node.span).context(&host_name);
        if name != "remote" {
            let route = pool::route(pool_name, name, options, &self.servers, &self.workstation);
            return route.map(|(transport, route)| (transport, Some(route.into()))).map_err(placed);
        }
        let remote = self.remote(index, id, options)?;
        if remote.run_on.pool_name() != Some(pool_name) {
            let machine = &remote.run_on.name;
            let msg = format!("its tasks run on {machine}, which is not in the pool {pool_name}");
            return Err(placed(Error::new(kind::INVENTORY, msg))
                .hint("name a target of that pool in `run-on`, or give this one `pool: false`"));
        }
        Ok((Transport::Remote(remote), None))
    }

    /// Builds the settings of the transport called `name` from a host's merged options.
    fn transport(
        &self,
        index: &mut Index,
        id: usize,
        name: &str,
        options: &Node,
    ) -> Result<Transport> {
        if let (Some(_), Some(uri)) = (Engine::named(name), &index.hosts[id].uri) {
            uri.require_container_name()?;
            // The options that come from the URI have no place of their own.
            let at_uri = |error: Error| match &error.place {
                Some(place) if !place.source.text.is_empty() => error,
                _ => error.edit(|error| error.place.clone_from(&uri.place)),
            };
            return transport::build(name, options, &self.workstation, &self.project.root)
                .map_err(|error| error.map_each(at_uri));
        }
        match name {
            "remote" => self.remote(index, id, options).map(Transport::Remote),
            "ssh" => transport::ssh(options, &self.servers, &self.workstation, &self.project.root)
                .map_err(|error| match error.place {
                    Some(_) => error,
                    None => error.context(&index.hosts[id].name),
                }),
            _ => transport::build(name, options, &self.workstation, &self.project.root),
        }
    }

    /// Returns the features of all the layers, each once, starting with the weakest layer's.
    fn features(&self, layers: &[&Node]) -> Result<Vec<String>> {
        let mut features = IndexSet::new();
        for list in values(layers, "features").into_iter().rev() {
            for feature in self.references.splice(list)? {
                sensitive::refuse(&feature, "a feature")?;
                features.insert(feature.text("a feature")?.to_owned());
            }
        }
        Ok(features.into_iter().collect())
    }

    /// Builds the settings of a remote target, and resolves the target that its tasks run on.
    fn remote(&self, index: &mut Index, id: usize, options: &Node) -> Result<RemoteOptions> {
        let run_on = options.fields("'remote'")?.required("run-on")?;
        let selected = select::select(index, &[run_on.text("'run-on'")?], &self.events);
        let proxy = match selected.map_err(|error| error.at(&run_on.span))?.as_slice() {
            &[proxy] if self.configuration(index, proxy)?.transport != "remote" => proxy,
            _ => {
                let msg = format!(
                    "{}: 'run-on' must name one target that is not remote",
                    index.hosts[id].name
                );
                return Err(Error::new(kind::INVENTORY, msg)
                    .at(&run_on.span)
                    .hint("name the machine on which this target's tasks should run"));
            }
        };
        let Host { name, uri, .. } = &index.hosts[id];
        let scheme =
            uri.as_ref().and_then(|uri| uri.scheme.as_deref()).filter(|it| *it != "remote");
        let mut description = json!({
            "name": name, "uri": uri.as_ref().map(|uri| &uri.text), "protocol": scheme,
            "host": null, "port": null, "user": null, "password": null,
        });
        for (key, value) in options.to_json_map() {
            description[key] = value;
        }
        Ok(RemoteOptions {
            description: description.to_string().into(),
            run_on: self.target(index, proxy)?,
        })
    }

    /// Keeps the commands in ssh_config from being run, as a check requires.
    pub fn run_no_commands(&self) {
        self.servers.run_no_commands();
    }

    /// Wraps data that comes from no file as a node.
    pub fn node(&self, json: Json) -> Node {
        Node::from_json(json, &self.nowhere)
    }
}

/// Returns whether resolving the host may run a plugin whose answer depends on what is on disk.
pub fn reads_files(index: &Index, id: usize) -> bool {
    let reads_disk = |node: &Node| {
        node.get("_plugin")
            .is_some_and(|name| !matches!(name.as_str(), Some("age" | "env_var" | "prompt")))
    };
    index.hosts[id].resolved.is_none()
        && data_layers(index, id).iter().any(|layer| layer.find(&reads_disk).is_some())
}

/// Returns the host's own entries and then its groups' data, strongest first.
fn data_layers(index: &Index, id: usize) -> Vec<&Node> {
    let mut entries: Vec<&(usize, Node)> = index.hosts[id].entries.iter().collect();
    entries.sort_by_key(|(group, _)| index.groups[*group].rank);
    let groups = index.groups_of(id).into_iter().filter_map(|group| group.data.as_ref());
    entries.into_iter().map(|(_, entry)| entry).chain(groups).collect()
}
