//! The `puppetdb` plugin, which makes a target of each node that a query selects.
//!
//! A node reports its own facts. So nothing that comes from PuppetDB may be a plugin reference, and
//! no name or address from there may lead to the workstation.

use std::collections::HashMap;
use std::net::Ipv6Addr;

use indexmap::{IndexMap, IndexSet};

use super::certnames::{LEAVE_OUT_HINT, misreading};
use super::uri::Uri;
use crate::model::{Error, Events, Json, JsonMap, Result, Warning, first_and_others, kind};
use crate::puppetdb::{self, FactPath, Instance};
use crate::yaml::{Data, Fields, Node};

/// What a reference to the plugin asks for.
pub struct NodeQuery {
    query: Json,
    mapping: IndexMap<String, Template>,
    /// The facts that the mapping needs.
    paths: IndexSet<FactPath>,
}

impl NodeQuery {
    /// Reads a reference. That contacts no server, so a check finds all its errors.
    pub fn read(fields: Fields) -> Result<Self> {
        let query = fields.required("query")?;
        if query.as_str().is_none() && query.list("'query'").is_err() {
            return Err(query.mismatch("'query'", "text or a list", "put a PQL query in quotes"));
        }
        let mut mapping = IndexMap::new();
        let mut paths = IndexSet::new();
        if let Some(written) = fields.get("target_mapping") {
            written.fields("'target_mapping'")?;
            mapping = Template::read_entries(written, &mut paths)?;
        }
        Ok(Self { query: query.to_json(), mapping, paths })
    }

    /// Returns the list of targets, as an inventory would have it.
    pub fn targets(self, instance: &Instance, events: &Events) -> Result<Json> {
        let certnames = puppetdb::block_on(instance.certnames(&self.query))?;
        let paths = Vec::from_iter(self.paths);
        let values = puppetdb::block_on(instance.fact_values(&certnames, &paths))?;
        let mut facts = Facts { values, missing: IndexMap::new() };
        let targets = certnames.iter().map(|certname| {
            let target = Template::fill_entries(&self.mapping, certname, &mut facts);
            checked_target(target, certname).map_err(|why| {
                let msg = format!("PuppetDB's node {certname:?} cannot be a target: {why}");
                let error = Error::new(kind::PUPPETDB, msg).detail("certname", &**certname);
                error.hint(LEAVE_OUT_HINT)
            })
        });
        let targets = targets.collect::<Result<Json>>()?;
        facts.warn_of_missing(events);
        Ok(targets)
    }
}

/// A part of `target_mapping`.
enum Template {
    Certname,
    Fact(FactPath),
    List(Vec<Template>),
    Map(IndexMap<String, Template>),
}

impl Template {
    /// Reads a value of the mapping, and adds the facts that it needs to `paths`.
    fn read(node: &Node, paths: &mut IndexSet<FactPath>) -> Result<Self> {
        match (&node.data, node.as_str()) {
            (Data::Map(_), _) => Self::read_entries(node, paths).map(Self::Map),
            (Data::List(items), _) => {
                items.iter().map(|it| Self::read(it, paths)).collect::<Result<_>>().map(Self::List)
            }
            (_, Some("certname")) => Ok(Self::Certname),
            (_, Some(text)) if let Some(keys) = text.strip_prefix("facts.") => {
                let path = FactPath::from_iter(keys.split('.').map(str::to_owned));
                paths.insert(path.clone());
                Ok(Self::Fact(path))
            }
            _ => Err(Error::new(
                kind::FACT_LOOKUP,
                "a value in 'target_mapping' must be `certname`, or start with `facts.`",
            )
            .at(&node.span)
            .hint("write facts.networking.ip, for example; a fixed value belongs on the group")),
        }
    }

    fn read_entries(map: &Node, paths: &mut IndexSet<FactPath>) -> Result<IndexMap<String, Self>> {
        map.entries().map(|(key, it)| Ok((key.clone(), Self::read(&it.value, paths)?))).collect()
    }

    fn fill(&self, certname: &str, facts: &mut Facts) -> Json {
        match self {
            Self::Certname => certname.into(),
            Self::Fact(path) => facts.get(certname, path),
            Self::List(items) => items.iter().map(|item| item.fill(certname, facts)).collect(),
            Self::Map(entries) => Self::fill_entries(entries, certname, facts).into(),
        }
    }

    fn fill_entries(
        entries: &IndexMap<String, Self>,
        certname: &str,
        facts: &mut Facts,
    ) -> JsonMap {
        entries.iter().map(|(key, item)| (key.clone(), item.fill(certname, facts))).collect()
    }
}

/// The facts that the mapping needs, as PuppetDB has returned them.
struct Facts {
    values: HashMap<(String, FactPath), Json>,
    /// The nodes that have turned out to lack each fact.
    missing: IndexMap<FactPath, IndexSet<String>>,
}

impl Facts {
    /// Returns a node's fact, or null if it has none.
    fn get(&mut self, certname: &str, path: &FactPath) -> Json {
        let value = self.values.get(&(certname.to_owned(), path.clone())).cloned();
        if value.is_none() {
            self.missing.entry(path.clone()).or_default().insert(certname.to_owned());
        }
        value.unwrap_or_default()
    }

    fn warn_of_missing(&self, events: &Events) {
        for (path, certnames) in &self.missing {
            let nodes = first_and_others(&certnames[0], certnames.len());
            let msg =
                format!("PuppetDB has no single value at facts.{} for {nodes}", path.join("."));
            events.warn(Warning::new("puppetdb_missing_fact", msg));
        }
    }
}

/// Completes a node's target. The error is the reason why it is not safe to use.
fn checked_target(mut target: JsonMap, certname: &str) -> Result<Json, String> {
    target.retain(|_, value| !value.is_null());
    if !target.contains_key("name") && !target.contains_key("uri") {
        target.insert("uri".into(), certname.into());
    }
    if let Some(misreading) = target.get("name").and_then(Json::as_str).and_then(misreading) {
        return Err(format!("its name would be read as {misreading}"));
    }
    if let Some(Json::String(uri)) = target.get_mut("uri") {
        if let Some(misreading) = misreading(certname).filter(|_| *uri == certname) {
            return Err(format!("its certname would be read as {misreading}"));
        }
        if uri.parse::<Ipv6Addr>().is_ok() {
            *uri = format!("[{uri}]");
        }
        if !is_remote_address(uri) {
            return Err("its uri is not the address of another machine, for SSH or WinRM".into());
        }
    }
    let target = Json::from(target);
    if has_reference(&target) {
        return Err("one of its facts is a plugin reference".into());
    }
    Ok(target)
}

fn is_remote_address(text: &str) -> bool {
    Uri::parse(text, None).is_ok_and(|uri| {
        uri.scheme.as_deref().is_none_or(|scheme| ["ssh", "winrm"].contains(&scheme))
            && uri.require_host().is_ok()
            && uri.host.is_some_and(|host| host.contains(':') || misreading(&host).is_none())
    })
}

fn has_reference(json: &Json) -> bool {
    match json {
        Json::Array(items) => items.iter().any(has_reference),
        Json::Object(map) => map.contains_key("_plugin") || map.values().any(has_reference),
        _ => false,
    }
}
