//! A worker: it announces itself, and has a session for each run that opens a link to it. Sessions
//! share nothing but the process, so what goes wrong in one ends only that one.

mod calls;
mod router;
mod session;
mod store;

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::bus::Bus;
use super::packet::{MAX_SESSIONS, Peer};
use crate::exec::{Executor, Interrupt, RunContext, Settings};
use crate::model::{Error, Event, Events, Result, Workstation, count, kind, random_token};
use router::Router;

/// What a worker is, and what it works with.
pub struct Worker<'a> {
    pub pool: String,
    pub name: String,
    /// The machine whose ssh_config applies.
    pub workstation: Arc<Workstation>,
    /// How many files the process may have open.
    pub open_files: usize,
    /// Makes the executor that carries out one run's actions.
    pub new_executor: &'a dyn Fn(Settings, &RunContext) -> Box<dyn Executor>,
    /// The first request drains the worker, and the second ends it.
    pub stop: Interrupt,
    /// How long the actions that are running may take once the worker is draining.
    pub drain_timeout: Duration,
    /// Where the worker's own news goes. Nothing of a run's does.
    pub events: Events,
}

/// Serves the pool until the worker has been drained. Fails if the server cannot be used at first,
/// or forbids the pool's subjects.
pub async fn serve(worker: &Worker<'_>, bus: Bus) -> Result<()> {
    if !Peer::is_name(&worker.name) {
        return Err(Error::new(kind::CLI, format!("{:?} cannot name a worker", worker.name))
            .hint("give --name up to 100 letters, digits and the signs . _ - @"));
    }
    let own = Peer { id: random_token(), name: worker.name.clone() };
    let publisher = bus.publisher.clone();
    let (link_sender, mut links) = mpsc::channel(MAX_SESSIONS);
    // With a task of its own, the router keeps links alive while a session holds up this thread.
    let mut router = JoinSet::new();
    router.spawn(Router::new(worker, own, publisher.clone(), link_sender).run(bus.events));

    let mut sessions = FuturesUnordered::new();
    let mut is_draining = false;
    let mut out_of_time = std::pin::pin!(async {
        worker.stop.stopping().await;
        tokio::select! {
            biased;
            () = worker.stop.ending() => {}
            () = sleep(worker.drain_timeout) => {}
        }
    });
    while !(is_draining && sessions.is_empty()) {
        tokio::select! {
            biased;
            () = &mut out_of_time => {
                let msg = format!("The worker has stopped in the middle of {}", count(sessions.len(), "run"));
                return Err(Error::new(kind::CANCELLED, msg)
                    .hint("the steps go on on their targets, and another worker collects their outcomes"));
            }
            () = worker.stop.stopping(), if !is_draining => {
                is_draining = true;
                let text = "Draining: no new action is taken. A second signal stops at once.";
                worker.events.emit(Event::Notice(text.into()));
            }
            Some(()) = sessions.next() => {}
            Some(link) = links.recv() => sessions.push(session::serve(worker, link)),
            Some(ended) = router.join_next() => {
                return Err(ended.unwrap_or_else(|_| Error::new(kind::GENERIC, "The worker failed internally")));
            }
        }
    }
    publisher.flush().await;
    Ok(())
}
