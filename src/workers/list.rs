//! Asks which workers there are.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::bus::{Bus, BusEvent, EVERY_POOL, EVERY_WORKER, pool_of, run_subject, worker_subject};
use super::packet::{Announcement, Header, Packet, Peer, VERSION};
use super::refusal;
use crate::model::Result;

/// How long workers are given to answer.
const ANSWER_TIME: Duration = Duration::from_secs(1);

/// A worker that has answered.
pub struct ListedWorker {
    pub name: String,
    pub pool: String,
    /// The version of its messages.
    pub version: u32,
    /// This is `None` if that is not this Volley's version.
    pub announcement: Option<Announcement>,
}

impl ListedWorker {
    pub fn status(&self) -> &'static str {
        match &self.announcement {
            _ if self.version != VERSION => "incompatible",
            Some(Announcement { is_draining: true, .. }) => "draining",
            _ => "ready",
        }
    }
}

/// Returns the workers of these pools, or else of all, in the order of their pools and names.
pub async fn list(bus: Bus, pools: &[String]) -> Result<Vec<ListedWorker>> {
    let Bus { publisher, mut events, user } = bus;
    if let Some(BusEvent::Disconnected(error)) = events.recv().await {
        return Err(error);
    }
    let own = Peer::of_run(&user, "list");
    let mut questions =
        Vec::from_iter(pools.iter().map(|it| (it.as_str(), worker_subject(it, EVERY_WORKER))));
    questions.extend(pools.is_empty().then(|| ("*", EVERY_POOL.into())));
    for (pool, subject) in questions {
        publisher.subscribe(run_subject(pool, &own.id)).await;
        publisher.publish(subject, None, own.packet(&Header::Ask, &[]));
    }
    let mut workers = BTreeMap::new();
    let deadline = Instant::now() + ANSWER_TIME;
    while let Ok(Some(event)) = timeout_at(deadline, events.recv()).await {
        match event {
            BusEvent::Message { subject, payload } => {
                let Some((pool, packet)) = pool_of(&subject).zip(Packet::parse(&payload)) else {
                    continue;
                };
                let Packet { sender: Peer { id, name }, version, header, .. } = packet;
                let announcement = match header {
                    Some(Header::Announce(announcement)) => Some(announcement),
                    Some(_) => continue,
                    None => None,
                };
                let key = (pool.to_owned(), name.clone(), id);
                workers
                    .insert(key, ListedWorker { name, pool: pool.into(), version, announcement });
            }
            BusEvent::Forbidden(subject) => {
                let hint = "name a pool that this user is allowed, with --pool";
                return Err(refusal(format!(
                    "the NATS server does not let this user use {subject}"
                ))
                .hint(hint));
            }
            BusEvent::Disconnected(error) => return Err(error),
            BusEvent::Connected | BusEvent::NoResponders(_) => {}
        }
    }
    Ok(workers.into_values().collect())
}
