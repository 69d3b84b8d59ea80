//! A target as a worker is told of it: no more than it needs to connect.

use std::sync::Arc;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};

use crate::inventory::WorkerResolver;
use crate::model::{Error, JsonMap, RemoteOptions, Result, Target, Transport, kind};

/// A machine, and the remote target whose task is to run on it, if there is one.
#[derive(Clone, Deserialize, Serialize)]
pub struct SentTarget {
    name: String,
    transport: String,
    /// The JSON text of the transport's options.
    options: String,
    /// The remote target's name, and what its tasks get as `_target`.
    remote: Option<(String, String)>,
    /// The texts of the options that the inventory marks as sensitive.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<String>,
}

impl SentTarget {
    pub fn new(target: &Target) -> Self {
        let machine = target.machine();
        let options = machine.pool.as_ref().map(|pool| pool.options.expose_secret());
        let remote = match &target.transport {
            Transport::Remote(remote) => {
                Some((target.name.clone(), remote.description.expose_secret().to_owned()))
            }
            _ => None,
        };
        let in_config = machine
            .sensitive
            .iter()
            .filter(|(path, _)| path.first().is_some_and(|it| it == "config"));
        Self {
            sensitive: in_config.flat_map(|(_, value)| value.secrets()).collect(),
            name: machine.name.clone(),
            transport: machine.transport.name().into(),
            options: options.unwrap_or_default().into(),
            remote,
        }
    }

    /// Builds the target with the worker's own settings, or refuses it.
    pub fn resolve(self, resolver: &WorkerResolver) -> Result<Arc<Target>> {
        let options: JsonMap = serde_json::from_str(&self.options)
            .map_err(|_| Error::new(kind::VALIDATION, "the target's options are malformed"))?;
        let host = options.get("host").and_then(|host| host.as_str()).map(str::to_owned);
        let transport = resolver.transport(&self.transport, options)?;
        let machine = Arc::new(Target { host, adhoc: false, ..Target::bare(self.name, transport) });
        let Some((name, description)) = self.remote else { return Ok(machine) };
        let remote = RemoteOptions { run_on: machine, description: description.into() };
        Ok(Arc::new(Target::bare(name, Transport::Remote(remote))))
    }
}
