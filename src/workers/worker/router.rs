//! Answers those who ask for workers, and passes each segment to its link.

use std::collections::HashMap;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tracing::debug;

use super::Worker;
use crate::exec::Interrupt;
use crate::model::{Error, Event, Events, Warning};
use crate::workers::bus::{
    BusEvent, EVERY_POOL, EVERY_WORKER, Publisher, run_subject, worker_subject,
};
use crate::workers::link::{
    self, Clock, End, LEASE, LinkInbox, LinkReceiver, LinkSender, LinkSpec,
};
use crate::workers::packet::{Announcement, Header, MAX_SESSIONS, Packet, Peer, Segment, VERSION};
use crate::workers::protocol::MAX_SIZES_TO_WORKER;
use crate::workers::{link_failure, refusal};

/// The most links that are remembered, with those that have only just ended.
const MAX_LINKS: usize = 16 * MAX_SESSIONS;

/// A link that a run has opened.
pub struct NewLink {
    pub run: Peer,
    pub sender: LinkSender,
    pub receiver: LinkReceiver,
}

/// The task that reads a worker's bus.
pub struct Router {
    pool: String,
    own: Peer,
    clock: Clock,
    publisher: Publisher,
    stop: Interrupt,
    events: Events,
    new_links: mpsc::Sender<NewLink>,
    /// The links by their run's id and their number.
    links: HashMap<(String, u64), KnownLink>,
}

/// A link that is open, or has ended so lately that a late segment could otherwise open it again.
struct KnownLink {
    inbox: LinkInbox,
    /// When the link was first seen to have ended.
    ended_at: Option<Instant>,
}

impl Router {
    pub fn new(
        worker: &Worker,
        own: Peer,
        publisher: Publisher,
        new_links: mpsc::Sender<NewLink>,
    ) -> Self {
        Self {
            pool: worker.pool.clone(),
            own,
            clock: Clock::start(),
            publisher,
            stop: worker.stop.clone(),
            events: worker.events.clone(),
            new_links,
            links: HashMap::new(),
        }
    }

    /// Returns only if the worker cannot go on, with the reason.
    pub async fn run(mut self, mut bus_events: mpsc::Receiver<BusEvent>) -> Error {
        for id in [&self.own.id, EVERY_WORKER] {
            self.publisher.subscribe(worker_subject(&self.pool, id)).await;
        }
        self.publisher.subscribe(EVERY_POOL.into()).await;
        let mut has_connected = false;
        let mut last_failure = None;
        while let Some(event) = bus_events.recv().await {
            match event {
                BusEvent::Connected => {
                    has_connected = true;
                    last_failure = None;
                    self.publisher.flush().await;
                    let text =
                        format!("The worker {} is serving the pool {}.", self.own.name, self.pool);
                    self.events.emit(Event::Notice(text));
                }
                BusEvent::Disconnected(error) if !has_connected => return error,
                BusEvent::Disconnected(error) => {
                    if last_failure.replace(error.msg.clone()).as_ref() != Some(&error.msg) {
                        self.events.emit(Event::Notice(format!(
                            "Not serving, as {}. Trying again...",
                            error.msg
                        )));
                    }
                }
                BusEvent::Forbidden(subject) if subject == EVERY_POOL => {
                    debug!(
                        "the server forbids {subject}, so `worker list` needs --pool to see this worker"
                    );
                }
                BusEvent::Forbidden(subject) => {
                    let hint = format!(
                        "let it subscribe to {}, and publish to {}",
                        worker_subject(&self.pool, "*"),
                        run_subject(&self.pool, ">")
                    );
                    return refusal(format!(
                        "the NATS server does not let this user use {subject}"
                    ))
                    .hint(hint);
                }
                BusEvent::Message { subject, payload } => self.receive(&subject, &payload),
                BusEvent::NoResponders(_) => {}
            }
        }
        link_failure("the connection to the NATS server has ended")
    }

    fn receive(&mut self, subject: &str, payload: &Bytes) {
        let Some(Packet { sender, version, header, data }) = Packet::parse(payload) else {
            return debug!("ignoring a message on {subject} that is not one of Volley's");
        };
        match header {
            // Only those who may use the pool can publish on the worker's own subject. Anyone may
            // be allowed to ask for the list.
            Some(Header::Segment(segment))
                if subject == worker_subject(&self.pool, &self.own.id) =>
            {
                self.route(sender, segment, data);
            }
            Some(Header::Segment(_) | Header::Announce(_)) => {}
            Some(Header::Ask) => self.announce(&sender),
            None => {
                let msg = format!(
                    "a controller speaks version {version} of Volley's messages, and this worker \
                     version {VERSION}; install the same release on both"
                );
                self.events.warn(Warning::new("worker", msg));
                self.announce(&sender);
            }
        }
    }

    fn announce(&self, asker: &Peer) {
        let announcement = Announcement {
            release: env!("CARGO_PKG_VERSION").into(),
            clock: self.clock.now(),
            runs: self.open_links(),
            is_draining: self.stop.is_stopping(),
        };
        self.reply(asker, &Header::Announce(announcement));
    }

    /// The subject is made from the id, so no request can have the worker publish anywhere else.
    fn reply(&self, to: &Peer, header: &Header) {
        self.publisher.publish(run_subject(&self.pool, &to.id), None, self.own.packet(header, &[]));
    }

    fn open_links(&self) -> usize {
        self.links.values().filter(|link| !link.inbox.has_ended()).count()
    }

    fn route(&mut self, run: Peer, segment: Segment, data: Bytes) {
        let key = (run.id.clone(), segment.link);
        if !self.links.contains_key(&key) && self.may_open(&segment) {
            let inbox = self.open(&run, &segment);
            self.links.insert(key.clone(), KnownLink { inbox, ended_at: None });
        }
        match self.links.get(&key).filter(|link| !link.inbox.has_ended()) {
            Some(link) => link.inbox.push(segment, data),
            None if segment.is_last => {}
            None => self.reply(&run, &Header::Segment(Segment { is_last: true, ..segment })),
        }
    }

    /// A link is opened only by an echo that gives it a lease. One that has ended is remembered until
    /// no such echo can be left, so its segments are never acted on twice.
    fn may_open(&mut self, segment: &Segment) -> bool {
        let now = Instant::now();
        self.links.retain(|_, link| {
            !link.inbox.has_ended() || now < *link.ended_at.get_or_insert(now) + 2 * LEASE
        });
        !segment.is_last
            && segment.received == 0
            && now < self.clock.lease_end(segment.echo)
            && !self.stop.is_stopping()
            && self.links.len() < MAX_LINKS
            && self.open_links() < MAX_SESSIONS
    }

    fn open(&self, run: &Peer, first: &Segment) -> LinkInbox {
        let spec = LinkSpec {
            end: End::Worker,
            own: self.own.clone(),
            clock: self.clock,
            subject: run_subject(&self.pool, &run.id),
            number: first.link,
            echo: first.clock,
            deadline: self.clock.lease_end(first.echo),
            max_sizes: MAX_SIZES_TO_WORKER,
        };
        let (inbox, sender, receiver) = link::open(spec, self.publisher.clone());
        // If there is no room, dropping the sender ends the link.
        let _ = self.new_links.try_send(NewLink { run: run.clone(), sender, receiver });
        inbox
    }
}
