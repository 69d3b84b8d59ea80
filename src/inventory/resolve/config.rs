//! Chooses a target's transport, and merges its options. Strongest first: its URI, its own entries,
//! its groups, the flags, bolt-defaults.yaml, and the built-in defaults.

use std::borrow::Cow;

use secrecy::ExposeSecret;
use serde_json::json;

use super::{Resolver, data_layers};
use crate::inventory::ansible::Variables;
use crate::inventory::index::{Host, Index};
use crate::inventory::merge::{Rule, maps, merge, merge_maps, values};
use crate::inventory::options;
use crate::inventory::uri::Uri;
use crate::model::{Json, Result, Span, Warning};
use crate::yaml::Node;

impl Resolver {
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

    /// Where the target's transport is named, if that is written out.
    pub fn transport_place(&self, index: &Index, id: usize) -> Option<Span> {
        let uri = index.hosts[id].uri.as_ref().filter(|uri| uri.scheme.is_some());
        let configured =
            data_layers(index, id).into_iter().find_map(|it| it.get("config")?.get("transport"));
        uri.and_then(|uri| uri.place.clone()).or(configured.map(|node| node.span.clone()))
    }
}

fn address(uri: Option<&Uri>) -> Json {
    let Some(Uri { host, port, user, password, .. }) = uri else { return Json::Null };
    let password = password.as_ref().map(ExposeSecret::expose_secret);
    json!({"host": host, "port": port, "user": user, "password": password})
}
