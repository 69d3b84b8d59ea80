//! The channels to whatever carries packets, which is NATS or the simulator, and the subjects that
//! packets are sent to. A bus may lose, delay or repeat any packet.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::model::Error;

const QUEUE_LENGTH: usize = 4096;
/// The size of the largest packet. A server that takes less gets smaller ones.
pub const MAX_PACKET_SIZE: usize = 64 << 10;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// The subject on which the workers of all pools are asked to announce themselves.
pub const EVERY_POOL: &str = "volley.list";
/// The id that stands for all of a pool's workers.
pub const EVERY_WORKER: &str = "all";

pub fn worker_subject(pool: &str, id: &str) -> String {
    format!("volley.{pool}.workers.{id}")
}

pub fn run_subject(pool: &str, id: &str) -> String {
    format!("volley.{pool}.runs.{id}")
}

/// Returns the pool that a worker's or a run's subject belongs to.
pub fn pool_of(subject: &str) -> Option<&str> {
    Some(subject.strip_prefix("volley.")?.split_once('.')?.0)
}

/// What a user of the bus asks of it.
pub enum BusCommand {
    /// A subscription lasts as long as the bus, across any outage.
    Subscribe(String),
    /// If nobody listens, a bus may say so to the subscriber of `reply`.
    Publish { subject: String, reply: Option<String>, payload: Bytes },
    /// The sender is dropped once all earlier packets have left.
    Flush(oneshot::Sender<()>),
}

/// What a bus tells its user.
pub enum BusEvent {
    /// The server has been reached, for the first time or again.
    Connected,
    /// The server cannot be used, for this reason. The bus goes on trying.
    Disconnected(Error),
    Message {
        subject: String,
        payload: Bytes,
    },
    /// Nobody listens where a packet was sent that had this `reply`.
    NoResponders(String),
    /// The server's permissions forbid the use of this subject.
    Forbidden(String),
}

/// The user's end of a bus. The bus ends when its publishers have been dropped.
pub struct Bus {
    pub publisher: Publisher,
    pub events: mpsc::Receiver<BusEvent>,
    /// The name by which the server's permissions can tell this user's runs from those of others.
    pub user: String,
}

/// The carrier's end of a bus.
pub struct Carrier {
    pub commands: mpsc::Receiver<BusCommand>,
    pub events: mpsc::Sender<BusEvent>,
    pub max_packet_size: Arc<AtomicUsize>,
}

/// Sends commands to a bus.
#[derive(Clone)]
pub struct Publisher {
    commands: mpsc::Sender<BusCommand>,
    max_packet_size: Arc<AtomicUsize>,
}

pub fn channel() -> (Bus, Carrier) {
    let (command_sender, commands) = mpsc::channel(QUEUE_LENGTH);
    let (event_sender, events) = mpsc::channel(QUEUE_LENGTH);
    let max_packet_size = Arc::new(AtomicUsize::new(MAX_PACKET_SIZE));
    let publisher =
        Publisher { commands: command_sender, max_packet_size: max_packet_size.clone() };
    (
        Bus { publisher, events, user: String::new() },
        Carrier { commands, events: event_sender, max_packet_size },
    )
}

impl Publisher {
    pub async fn subscribe(&self, subject: String) {
        let _ = self.commands.send(BusCommand::Subscribe(subject)).await;
    }

    /// Sends a packet without waiting. If the bus is behind, the packet is lost.
    pub fn publish(&self, subject: String, reply: Option<String>, payload: Bytes) {
        let _ = self.commands.try_send(BusCommand::Publish { subject, reply, payload });
    }

    pub async fn flush(&self) {
        let (flushed, has_flushed) = oneshot::channel();
        if self.commands.try_send(BusCommand::Flush(flushed)).is_ok() {
            let _ = timeout(FLUSH_TIMEOUT, has_flushed).await;
        }
    }

    pub fn max_packet_size(&self) -> usize {
        self.max_packet_size.load(Ordering::Relaxed)
    }
}
