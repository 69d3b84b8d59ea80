//! Builds a target from its layers. Strongest first: its URI, its own entries, its groups,
//! the flags, bolt-defaults.yaml, and the built-in defaults.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;
use secrecy::ExposeSecret;
use serde_json::json;

use super::ansible::Variables;
use super::index::{Host, Index};
use super::merge::{Rule, maps, merge, merge_maps, values};
use super::plugins::References;
use super::ssh::Servers;
use super::uri::Uri;
use super::{options, select, transport};
use crate::model::{
    Error, Events, Json, JsonMap, RemoteOptions, Result, Span, Target, Transport, Warning,
    Workstation, find_credentials, kind, redact_credentials,
};
use crate::project::Project;
use crate::yaml::Node;

/// Transport settings from the command line.
pub struct Flags {
    pub transport: Option<String>,
    /// By option name. Each transport takes the ones it knows.
    pub options: JsonMap,
}

pub struct Resolver {
    pub references: References,
    pub events: Events,
    flags: Flags,
    project: Arc<Project>,
    workstation: Arc<Workstation>,
    servers: Servers,
    nowhere: Span,
    /// What looks like a credential in the vars of targets, until it is taken.
    secrets: Mutex<Vec<String>>,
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
        let (servers, secrets) = (Servers::new(workstation.clone()), Mutex::default());
        Self { references, events, flags, project, workstation, servers, nowhere, secrets }
    }

    pub fn target(&self, index: &mut Index, id: usize) -> Result<Arc<Target>> {
        if let Some(target) = &index.hosts[id].resolved {
            return Ok(target.clone());
        }
        let (name, options) = self.configuration(index, id)?;
        let transport = match name.as_str() {
            "remote" => Transport::Remote(self.remote(index, id, &options)?),
            "ssh" => transport::ssh(&options, &self.servers, &self.workstation, &self.project.root)
                .map_err(|error| match error.place {
                    Some(_) => error,
                    None => error.context(&index.hosts[id].name),
                })?,
            _ => transport::build(&name, &options, &self.workstation, &self.project.root)?,
        };
        let layers = data_layers(index, id);
        let data = |key: &str, rule| -> Result<JsonMap> {
            let merged =
                merge_maps(&self.references, &values(&layers, key), &format!("'{key}'"), rule)?;
            Ok(merged.map(|it| it.to_json_map()).unwrap_or_default())
        };
        let mut features = IndexSet::new();
        for list in values(&layers, "features").into_iter().rev() {
            for feature in self.references.splice(list)? {
                features.insert(feature.text("a feature")?.to_owned());
            }
        }
        let mut shown = options.to_json();
        redact_credentials(&mut shown);
        let host = &index.hosts[id];
        let mut target = Target {
            name: host.name.clone(),
            uri: host.uri.as_ref().map(|uri| uri.text.clone()),
            aliases: host.aliases.clone(),
            groups: index.groups_of(id).iter().map(|group| group.name.clone()).collect(),
            adhoc: host.adhoc,
            host: options.get("host").and_then(Node::as_str).map(str::to_owned),
            transport,
            shown_config: JsonMap::from_iter([
                ("transport".into(), name.as_str().into()),
                (name, shown),
            ]),
            vars: match Variables::of(index, id, &self.workstation)? {
                Some(variables) => variables.for_plans(&self.events),
                None => data("vars", Rule::Shallow)?,
            },
            facts: data("facts", Rule::Deep)?,
            features: features.into_iter().collect(),
            plugin_hooks: data("plugin_hooks", Rule::Shallow)?,
        };
        host.edits.apply(&mut target);
        find_credentials(&target.vars.clone().into(), false, &mut self.secrets());
        let target = Arc::new(target);
        index.hosts[id].resolved = Some(target.clone());
        Ok(target)
    }

    /// The transport's name and its merged options. Those of other transports are not touched.
    pub fn configuration(&self, index: &Index, id: usize) -> Result<(String, Node)> {
        let host = &index.hosts[id];
        let data = data_layers(index, id);
        let edited = self.node(host.edits.config.clone().into());
        let ansible = Variables::of(index, id, &self.workstation)?;
        let connection = ansible.as_ref().map(Variables::transport).transpose()?.flatten();
        let layers = [vec![&edited], connection.iter().collect(), values(&data, "config")];
        let inventory = maps(&self.references, &layers.concat(), "'config'")?;
        let defaults = Vec::from_iter(&self.project.config.inventory_config);
        let defaults = maps(&self.references, &defaults, "'config'")?;

        let own = host
            .entries
            .iter()
            .filter(|(_, entry)| entry.as_map().is_some_and(|it| it.contains_key("config")));
        let own = 1 + connection.iter().count() + own.count();
        let name = self.transport_name(host, inventory.split_at(own), &defaults)?;

        let mut flags = self.flags.options.clone();
        flags.retain(|option, _| options::takes(&name, option));
        let (address, flag_layer) =
            (self.node(address(host.uri.as_ref())), self.node(flags.clone().into()));
        let mapped = ansible.map(|variables| variables.options(&name, &flags)).transpose()?;
        let built_in = options::defaults(&name);
        let layers = [
            vec![&address],
            values(&inventory, &name),
            mapped.iter().collect(),
            vec![&flag_layer],
            values(&defaults, &name),
            vec![&built_in],
        ];
        let merged = merge_maps(
            &self.references,
            &layers.concat(),
            &format!("'{name}'"),
            Rule::DeepWithoutNulls,
        )?;
        let merged = merged.unwrap_or(built_in);

        for (option, flag) in flags {
            if let Some(winner) = merged.get(&option).filter(|value| value.to_json() != flag)
                && host.edits.config.is_empty()
                && address.get(&option).is_none()
            {
                let msg =
                    format!("{}: '{option}' is set here, which overrides --{option}", winner.span);
                self.events.warn(Warning::new("cli_overrides", msg));
            }
        }
        Ok((name, merged))
    }

    fn transport_name(
        &self,
        host: &Host,
        (own, groups): (&[Cow<Node>], &[Cow<Node>]),
        defaults: &[Cow<Node>],
    ) -> Result<String> {
        let localhost = (host.name == "localhost").then(|| self.node(json!("local")));
        let flag = self.flags.transport.as_deref().map(|name| self.node(name.into()));
        let layers = [
            values(own, "transport"),
            localhost.iter().collect(),
            values(groups, "transport"),
            flag.iter().collect(),
            values(defaults, "transport"),
        ];
        let configured = merge(&self.references, &layers.concat(), Rule::DeepWithoutNulls)?;
        let (name, place) = match (&configured, &host.uri) {
            // A remote target's URI has whatever scheme its device speaks.
            (Some(node), _) if node.as_str() == Some("remote") => ("remote", None),
            (_, Some(Uri { scheme: Some(scheme), place, .. })) => (scheme.as_str(), place.as_ref()),
            (Some(node), _) => (node.text("'transport'")?, Some(&node.span)),
            (None, _) => ("ssh", None),
        };
        options::check_transport_name(name)
            .map_err(|error| error.context(&host.name).at(place.unwrap_or(&self.nowhere)))?;
        if let Some(Uri { host: Some(address), place: Some(place), .. }) = &host.uri
            && localhost.is_some()
            && name == "local"
            && !["localhost", "127.0.0.1", "::1"].contains(&address.as_str())
        {
            let msg = format!(
                "{place}: a target named localhost is this machine, not {address}; rename it, or \
                 write ssh://{address}"
            );
            self.events.warn(Warning::new("localhost_uri", msg));
        }
        Ok(name.to_owned())
    }

    fn remote(&self, index: &mut Index, id: usize, options: &Node) -> Result<RemoteOptions> {
        let run_on = options.fields("'remote'")?.required("run-on")?;
        let selected = select::select(index, &[run_on.text("'run-on'")?], &self.events);
        let proxy = match selected.map_err(|error| error.at(&run_on.span))?.as_slice() {
            &[proxy] if self.configuration(index, proxy)?.0 != "remote" => proxy,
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

    pub fn run_no_commands(&self) {
        self.servers.run_no_commands();
    }

    /// Where the target's transport is named, if that is written out.
    pub fn transport_place(&self, index: &Index, id: usize) -> Option<Span> {
        let uri = index.hosts[id].uri.as_ref().filter(|uri| uri.scheme.is_some());
        let configured =
            data_layers(index, id).into_iter().find_map(|it| it.get("config")?.get("transport"));
        uri.and_then(|uri| uri.place.clone()).or(configured.map(|node| node.span.clone()))
    }

    pub fn secrets(&self) -> MutexGuard<'_, Vec<String>> {
        self.secrets.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn node(&self, json: Json) -> Node {
        Node::from_json(json, &self.nowhere)
    }
}

/// Whether resolving the target may run a plugin whose answer depends on what is on disk.
pub fn reads_files(index: &Index, id: usize) -> bool {
    let does = |node: &Node| {
        node.get("_plugin").is_some_and(|name| !matches!(name.as_str(), Some("env_var" | "prompt")))
    };
    index.hosts[id].resolved.is_none()
        && data_layers(index, id).iter().any(|layer| layer.find(&does).is_some())
}

/// The target's own entries and then its groups, strongest first.
fn data_layers(index: &Index, id: usize) -> Vec<&Node> {
    let mut entries: Vec<&(usize, Node)> = index.hosts[id].entries.iter().collect();
    entries.sort_by_key(|(group, _)| index.groups[*group].rank);
    let groups = index.groups_of(id).into_iter().filter_map(|group| group.data.as_ref());
    entries.into_iter().map(|(_, entry)| entry).chain(groups).collect()
}

fn address(uri: Option<&Uri>) -> Json {
    let Some(Uri { host, port, user, password, .. }) = uri else { return Json::Null };
    let password = password.as_ref().map(ExposeSecret::expose_secret);
    json!({"host": host, "port": port, "user": user, "password": password})
}
