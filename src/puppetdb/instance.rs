//! One PuppetDB: the queries that Volley makes of it, and the failover between its servers.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use indexmap::IndexSet;
use reqwest::StatusCode;
use reqwest::header::HeaderValue;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::server::{Failure, MAX_ANSWER, Server, Stage};
use super::settings::{NamedFile, Settings};
use super::{puppetdb_error, tls};
use crate::model::{
    Error, Events, Json, JsonMap, MAX_VALUES, Result, Warning, count_json_values, json_text,
};

const QUERY_PATH: &str = "/pdb/query/v4";
/// How many requests a plan's concurrent blocks may have under way at once.
const MAX_CONCURRENT_REQUESTS: usize = 16;
/// How many nodes one query names. PuppetDB's work grows with the square of that number.
const NAMES_PER_QUERY: usize = 250;

/// The keys that lead from a node's facts to one value. A position in a list is a number in text.
pub type FactPath = Vec<String>;

/// A PuppetDB that is ready to be asked.
pub struct Instance {
    /// Its name under `puppetdb-instances`. That of the `puppetdb` setting has none.
    pub name: Option<String>,
    servers: Vec<Server>,
    /// The position of the server that answered last, which is asked first.
    preferred: AtomicUsize,
    slots: Semaphore,
    events: Events,
}

/// A request that no server has answered.
pub(super) struct RequestFailure {
    /// How far the request got on the last server that it was tried on.
    pub stage: Stage,
    /// What went wrong on each server that was tried.
    pub error: Error,
}

/// The size of an answer that is put together from several. It has the same limits as one.
#[derive(Default)]
struct AnswerSize {
    bytes: usize,
    values: usize,
}

impl AnswerSize {
    fn add(&mut self, rows: &[Json]) -> Result<()> {
        for text in rows.iter().map(Json::to_string) {
            self.bytes += text.len();
            self.values += count_json_values(&text);
        }
        if self.bytes > MAX_ANSWER || self.values > MAX_VALUES {
            let msg = "the facts of these nodes are more than one answer from PuppetDB may hold";
            return Err(puppetdb_error(msg, "ask for fewer nodes at a time, or for fewer facts"));
        }
        Ok(())
    }
}

impl Instance {
    pub(super) fn new(name: Option<String>, settings: &Settings, events: &Events) -> Result<Self> {
        let tls = tls::client_config(settings)?;
        let token = settings.token.as_ref().map(read_token).transpose()?.flatten();
        let server =
            |url| Server::new(url, settings, tls.clone(), token.as_ref(), events.secrets());
        Ok(Self {
            name,
            servers: settings.server_urls.iter().map(server).collect::<Result<_>>()?,
            preferred: AtomicUsize::new(0),
            slots: Semaphore::new(MAX_CONCURRENT_REQUESTS),
            events: events.clone(),
        })
    }

    /// Returns the hosts and ports of the servers, which tell this PuppetDB from another.
    pub fn hosts(&self) -> String {
        let hosts = BTreeSet::from_iter(self.servers.iter().map(Server::host));
        Vec::from_iter(hosts).join(",")
    }

    /// Waits until one more request may be made beside the others. A caller that blocks its thread
    /// must not wait here, since those who hold the slots may need that thread.
    pub async fn slot(&self) -> Option<SemaphorePermit<'_>> {
        self.slots.acquire().await.ok()
    }

    /// Returns the rows that a query selects. It is PQL in a string, or an array in the AST form.
    pub async fn query(&self, query: &Json) -> Result<Vec<Json>> {
        self.query_endpoint("", query).await
    }

    /// Returns the certnames in the rows that a query selects, each once.
    pub async fn certnames(&self, query: &Json) -> Result<Vec<String>> {
        let rows = self.query(query).await?;
        let certnames = rows.iter().map(|row| certname_of(row).map(str::to_owned));
        Ok(certnames.collect::<Result<IndexSet<_>>>()?.into_iter().collect())
    }

    /// Returns all the facts of these nodes, by certname. A node that PuppetDB lacks is left out.
    pub async fn facts(&self, certnames: &[String]) -> Result<JsonMap> {
        let rows = self.query_nodes("/inventory", certnames, None).await?;
        let entry = |mut row: Json| Ok((certname_of(&row)?.to_owned(), row["facts"].take()));
        let mut facts = rows.into_iter().map(entry).collect::<Result<JsonMap>>()?;
        // The server's order may differ from one time to the next.
        facts.sort_keys();
        Ok(facts)
    }

    /// Returns the values that these nodes have at these paths, by certname and path. PuppetDB
    /// finds only single values in this way, and no map or list.
    pub async fn fact_values(
        &self,
        certnames: &[String],
        paths: &[FactPath],
    ) -> Result<HashMap<(String, FactPath), Json>> {
        if paths.is_empty() {
            return Ok(HashMap::new());
        }
        // PuppetDB tells a position in a list from a map's key that looks like one.
        let as_position = |key: &String| key.parse::<u32>().map_or_else(|_| json!(key), Json::from);
        let mut is_wanted = vec![json!("or")];
        for path in paths {
            is_wanted.push(json!(["=", "path", path]));
            is_wanted.push(json!(["=", "path", Json::from_iter(path.iter().map(as_position))]));
        }
        is_wanted.dedup();
        let rows = self.query_nodes("/fact-contents", certnames, Some(is_wanted.into())).await?;
        let entry = |row: Json| {
            let path = row["path"].as_array().into_iter().flatten().map(json_text).collect();
            Ok(((certname_of(&row)?.to_owned(), path), row["value"].clone()))
        };
        rows.into_iter().map(entry).collect()
    }

    /// Returns an endpoint's rows about these nodes, or only those that meet `condition`. The names
    /// are data in the queries, and are never written into PQL.
    async fn query_nodes(
        &self,
        endpoint: &str,
        certnames: &[String],
        condition: Option<Json>,
    ) -> Result<Vec<Json>> {
        let mut rows = Vec::new();
        let mut size = AnswerSize::default();
        for batch in certnames.chunks(NAMES_PER_QUERY) {
            let is_in_batch = json!(["in", "certname", ["array", batch]]);
            let query = match &condition {
                Some(condition) => json!(["and", is_in_batch, condition]),
                None => is_in_batch,
            };
            let answer = self.query_endpoint(endpoint, &query).await?;
            size.add(&answer)?;
            rows.extend(answer);
        }
        Ok(rows)
    }

    async fn query_endpoint(&self, endpoint: &str, query: &Json) -> Result<Vec<Json>> {
        // Another server would find the same fault in the query, and have as large an answer.
        let may_fail_over =
            |stage| !matches!(stage, Stage::Refused(StatusCode::BAD_REQUEST) | Stage::Unusable);
        let path = format!("{QUERY_PATH}{endpoint}");
        match self.post(&path, &[], &json!({"query": query}), may_fail_over).await {
            Ok(Json::Array(rows)) => Ok(rows),
            Ok(_) => Err(puppetdb_error(
                "the answer to a PuppetDB query is not a list",
                "check that `server_urls` leads to PuppetDB",
            )),
            Err(failure) => Err(failure.error.context("the PuppetDB query failed")),
        }
    }

    /// Posts to one server after another, for as long as `may_fail_over` allows. Each is tried at
    /// most once.
    pub(super) async fn post(
        &self,
        path: &str,
        parameters: &[(&str, &str)],
        body: &Json,
        may_fail_over: fn(Stage) -> bool,
    ) -> Result<Json, RequestFailure> {
        let body = Bytes::from(body.to_string());
        let servers = self.servers.iter().enumerate().cycle();
        let servers = servers.skip(self.preferred.load(Ordering::Relaxed)).take(self.servers.len());
        let mut clauses = Vec::new();
        let mut last_stage = Stage::Unsent;
        let mut last_hint = "";
        for (position, server) in servers {
            let Failure { stage, why, hint } = match server.post(path, parameters, &body).await {
                Ok(answer) => {
                    self.preferred.store(position, Ordering::Relaxed);
                    for clause in clauses {
                        let msg = format!("PuppetDB at {clause}; {} answered", server.address());
                        self.events.warn(Warning::new("puppetdb_failover", msg));
                    }
                    return Ok(answer);
                }
                Err(failure) => failure,
            };
            clauses.push(format!("{} {why}", server.address()));
            last_stage = stage;
            last_hint = hint;
            if !may_fail_over(stage) {
                break;
            }
        }
        Err(RequestFailure {
            stage: last_stage,
            error: puppetdb_error(clauses.join("; "), last_hint),
        })
    }
}

/// Reads a token as the value of a header. An empty file holds none.
fn read_token(file: &NamedFile) -> Result<Option<HeaderValue>> {
    let mut token = HeaderValue::from_bytes(file.read()?.trim_ascii())
        .map_err(|_| file.error("is not one line of text", "it must hold the token alone"))?;
    token.set_sensitive(true);
    Ok((!token.is_empty()).then_some(token))
}

fn certname_of(row: &Json) -> Result<&str> {
    row["certname"].as_str().ok_or_else(|| {
        puppetdb_error(
            "a row that the PuppetDB query selects has no 'certname'",
            "ask for that field, as in `nodes[certname] {}`",
        )
    })
}
