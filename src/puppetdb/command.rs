//! A command for PuppetDB, which changes what it holds and so must not arrive twice.

use std::sync::Arc;

use super::instance::RequestFailure;
use super::server::Stage;
use super::{Instance, puppetdb_error};
use crate::model::{Error, Json, Result, kind};

const COMMAND_PATH: &str = "/pdb/cmd/v1";
const DOUBT_HINT: &str = "query PuppetDB to see whether it has arrived; a resume asks you that";

/// A command that is ready to be sent to its instance.
pub struct Command {
    pub instance: Arc<Instance>,
    /// The kind of command, such as `replace_facts`.
    pub name: String,
    /// The version of the payload's format.
    pub version: i64,
    /// The node that the payload is about.
    pub certname: String,
    pub payload: Json,
}

impl Command {
    pub fn new(instance: Arc<Instance>, name: &str, version: i64, payload: Json) -> Result<Self> {
        let certname =
            payload["certname"].as_str().filter(|it| !it.is_empty()).ok_or_else(|| {
                Error::new(
                    kind::PUPPETDB_COMMAND,
                    "the payload of a PuppetDB command has no 'certname'",
                )
                .hint("add the name of the node that the command is about")
            })?;
        Ok(Self { instance, name: name.into(), version, certname: certname.into(), payload })
    }

    /// Sends the command, and returns the id under which PuppetDB has queued it. After an error of
    /// the kind `OUTCOME_UNKNOWN` it may have been queued; after any other it has not.
    pub async fn send(&self) -> Result<String> {
        let version = self.version.to_string();
        let parameters =
            [("command", &*self.name), ("version", &*version), ("certname", &*self.certname)];
        let may_fail_over = |stage| stage == Stage::Unsent;
        let _slot = self.instance.slot().await;
        match self.instance.post(COMMAND_PATH, &parameters, &self.payload, may_fail_over).await {
            Ok(answer) => answer["uuid"]
                .as_str()
                .map(str::to_owned)
                .ok_or_else(|| in_doubt(puppetdb_error("the answer has no 'uuid'", DOUBT_HINT))),
            Err(RequestFailure { stage: Stage::Unsent | Stage::Refused(_), error }) => {
                Err(error.context("PuppetDB has not taken the command"))
            }
            Err(RequestFailure { error, .. }) => Err(in_doubt(error)),
        }
    }
}

fn in_doubt(error: Error) -> Error {
    let error = error.context("PuppetDB may have taken the command, so it was not sent again");
    error.with_kind(kind::OUTCOME_UNKNOWN).hint(DOUBT_HINT)
}
