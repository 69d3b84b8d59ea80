//! Chooses a target's transport, and merges its options. The layers are, strongest first: its URI,
//! its own entries, its groups, the flags, bolt-defaults.yaml, and the built-in defaults.
//!
//! Two kinds of flag are more than defaults. One that turns on a safeguard overrides all the
//! layers, and a `--run-as` that the inventory contradicts is refused.

use std::borrow::Cow;

use secrecy::ExposeSecret;
use serde_json::json;

use super::{Resolver, data_layers};
use crate::inventory::ansible::Variables;
use crate::inventory::index::{Host, Index};
use crate::inventory::merge::{MergeRule, maps, merge, merge_maps, values};
use crate::inventory::options;
use crate::inventory::uri::Uri;
use crate::model::{Error, Json, JsonMap, Result, Span, Warning, kind};
use crate::yaml::Node;

/// The options that protect a connection. Where a flag and the inventory differ, `true` wins.
const SAFEGUARDS: [&str; 3] = ["host-key-check", "ssl", "ssl-verify"];

/// How a host is reached, with all layers merged.
pub struct Configuration {
    /// The name of the transport.
    pub transport: String,
    pub options: Node,
    /// The value of `pool`, if any layer has one.
    pub pool: Option<Node>,
}

impl Resolver {
    /// Returns how a host is reached. The options of other transports are not resolved.
    pub fn configuration(&self, index: &Index, id: usize) -> Result<Configuration> {
        let host = &index.hosts[id];
        let data = data_layers(index, id);
        let edited = self.node(host.edits.config.clone().into());
        let ansible = Variables::of(index, id, &self.workstation)?;
        let connection = ansible.as_ref().map(Variables::transport).transpose()?.flatten();
        let layers = [vec![&edited], connection.iter().collect(), values(&data, "config")];
        let inventory = maps(&self.references, &layers.concat(), "'config'")?;
        let defaults = Vec::from_iter(&self.project.config.inventory_config);
        let defaults = maps(&self.references, &defaults, "'config'")?;

        let own_entries = host
            .entries
            .iter()
            .filter(|(_, entry)| entry.as_map().is_some_and(|it| it.contains_key("config")));
        // The host's own layers come first: a plan's edits, Ansible's connection, and its entries.
        let own_layer_count = 1 + connection.iter().count() + own_entries.count();
        let (own, groups) = inventory.split_at(own_layer_count);
        let name = self.transport_name(host, own, groups, &defaults)?;

        let mut flags = self.flags.options.clone();
        flags.retain(|option, _| options::takes(&name, option));
        let address = self.node(address(host.uri.as_ref()));
        let flag_layer = self.node(flags.clone().into());
        let mapped = ansible.map(|variables| variables.options(&name, &flags)).transpose()?;
        let built_in = options::defaults(&name);
        let mut safeguards = flags.clone();
        safeguards.retain(|option, value| SAFEGUARDS.contains(&option.as_str()) && *value == true);
        let safeguards = self.node(safeguards.into());
        let layers = [
            vec![&safeguards, &address],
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
            MergeRule::DeepWithoutNulls,
        )?;
        let merged = merged.unwrap_or(built_in);

        flags.retain(|option, _| address.get(option).is_none());
        self.check_overridden_flags(host, &name, &flags, &merged)?;
        // `localhost` takes no group's transport, and no group's pool either.
        let pools = if host.name == "localhost" && name == "local" {
            values(own, "pool")
        } else {
            [values(&inventory, "pool"), values(&defaults, "pool")].concat()
        };
        let pool = merge(&self.references, &pools, MergeRule::DeepWithoutNulls)?;
        Ok(Configuration { transport: name, options: merged, pool })
    }

    /// Warns of each flag that the inventory overrides, and fails if that flag is `--run-as`.
    fn check_overridden_flags(
        &self,
        host: &Host,
        transport: &str,
        flags: &JsonMap,
        merged: &Node,
    ) -> Result<()> {
        let set_by_plan = host.edits.config.get(transport);
        for (option, flag) in flags {
            let winner = merged.get(option).filter(|value| value.to_json() != *flag);
            let is_plans = set_by_plan.is_some_and(|options| options.get(option).is_some());
            let Some(winner) = winner.filter(|_| !is_plans) else { continue };
            if option == "run-as" {
                let user = winner.text("'run-as'")?;
                let asked = flag.as_str().unwrap_or_default();
                let msg = format!(
                    "{}: the inventory sets run-as to '{user}', which contradicts --run-as {asked}",
                    host.name
                );
                let hint = "make the two agree, or leave this target out with --exclude";
                return Err(Error::new(kind::CLI, msg).at(&winner.span).hint(hint));
            }
            self.warn_of_override(option, &winner.span);
        }
        Ok(())
    }

    fn warn_of_override(&self, option: &str, place: &Span) {
        let msg = format!("{place}: '{option}' is set here, which overrides --{option}");
        self.events.warn(Warning::new("cli_overrides", msg));
    }

    /// Chooses the transport, from the `config` maps of the host itself, of its groups and of the
    /// defaults.
    fn transport_name(
        &self,
        host: &Host,
        own: &[Cow<Node>],
        groups: &[Cow<Node>],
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
        let configured = merge(&self.references, &layers.concat(), MergeRule::DeepWithoutNulls)?;
        let (name, place) = match (&configured, &host.uri) {
            // A remote target's URI has whatever scheme its device speaks.
            (Some(node), _) if node.as_str() == Some("remote") => ("remote", None),
            (_, Some(Uri { scheme: Some(scheme), place, .. })) => (scheme.as_str(), place.as_ref()),
            (Some(node), _) => (node.text("'transport'")?, Some(&node.span)),
            (None, _) => ("ssh", None),
        };
        options::check_transport_name(name)
            .map_err(|error| error.context(&host.name).at(place.unwrap_or(&self.nowhere)))?;
        if let Some(place) = place.filter(|place| !place.source.text.is_empty())
            && self.flags.transport.as_deref().is_some_and(|flag| flag != name)
        {
            self.warn_of_override("transport", place);
        }
        if localhost.is_some() && name == "local" && values(own, "transport").is_empty() {
            refuse_remote_localhost(host, own)?;
        }
        Ok(name.to_owned())
    }

    /// Returns the place at which the host's transport is named, if it is written out.
    pub fn transport_place(&self, index: &Index, id: usize) -> Option<Span> {
        let uri = index.hosts[id].uri.as_ref().filter(|uri| uri.scheme.is_some());
        let configured =
            data_layers(index, id).into_iter().find_map(|it| it.get("config")?.get("transport"));
        uri.and_then(|uri| uri.place.clone()).or(configured.map(|node| node.span.clone()))
    }
}

/// Fails if the entry of a target named localhost gives it another address. Such a target is always
/// this machine.
fn refuse_remote_localhost(host: &Host, own_configs: &[Cow<Node>]) -> Result<()> {
    let is_elsewhere = |address: &str| !["localhost", "127.0.0.1", "::1"].contains(&address);
    let uri = host.uri.as_ref().filter(|uri| {
        uri.scheme.is_none()
            && (uri.port.is_some()
                || uri.user.is_some()
                || uri.host.as_deref().is_some_and(is_elsewhere))
    });
    let option = values(own_configs, "ssh").into_iter().find_map(|ssh| {
        let address = ssh.get("host").filter(|it| it.as_str().is_none_or(is_elsewhere));
        address.or(ssh.get("port"))
    });
    let place = uri.and_then(|uri| uri.place.as_ref()).or(option.map(|option| &option.span));
    place.map_or(Ok(()), |place| {
        let msg = "a target named localhost is this machine, so this address would be ignored";
        let hint = "rename the target, or give its own config a `transport`";
        Err(Error::new(kind::INVENTORY, msg).at(place).hint(hint))
    })
}

/// Returns the options that a URI sets.
fn address(uri: Option<&Uri>) -> Json {
    let Some(Uri { host, port, user, password, .. }) = uri else { return Json::Null };
    let password = password.as_ref().map(ExposeSecret::expose_secret);
    json!({"host": host, "port": port, "user": user, "password": password})
}
