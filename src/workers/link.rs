//! An ordered stream of frames in each direction between one run and one worker, over a bus that may
//! lose, delay or repeat packets. Each frame arrives once and in order, or the link ends.
//!
//! The worker's end has a lease. It lasts for `LEASE` from the latest reading of the worker's own
//! clock that the controller has echoed, so no late packet can renew it. The controller gives up
//! only after a longer silence. By then the worker has stopped, and acts on nothing more.

use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::bus::Publisher;
use super::packet::{Header, MAX_HEADER_SIZE, Peer, Segment};

pub const LEASE: Duration = Duration::from_secs(8);
/// How long a controller waits for a silent worker.
pub const MAX_SILENCE: Duration = LEASE.saturating_add(Duration::from_secs(2));
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How long an end that is closing waits for its last frames to be acknowledged.
const LINGER: Duration = Duration::from_secs(3);
/// How much may be on its way, on top of what has lately arrived in a second.
const BASE_WINDOW: usize = 32 << 10;
/// The window shrinks while data takes longer than this many microseconds to be acknowledged, since
/// heartbeats wait behind it, and must be back within the lease.
const MAX_ROUND_TRIP: u64 = 1_500_000;
const MIN_WINDOW: usize = 2 << 10;
const MAX_WINDOW: usize = 4 << 20;
const QUEUE_LENGTH: usize = 1024;
/// A frame starts with the sizes of its message and of its body, in four bytes each.
const FRAME_PREFIX_SIZE: usize = 8;

/// Counts microseconds from its start.
#[derive(Clone, Copy)]
pub struct Clock(Instant);

/// Which end of a link this is.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Controller,
    Worker,
}

/// What one end needs to know to open a link.
pub struct LinkSpec {
    pub end: End,
    pub own: Peer,
    pub clock: Clock,
    /// The subject on which the other end listens.
    pub subject: String,
    pub number: u64,
    /// The other end's clock, as it has last been seen.
    pub echo: u64,
    /// When the link ends unless more is heard from the other end.
    pub deadline: Instant,
    /// The most bytes that the message of an incoming frame may have, and then its body.
    pub max_sizes: (usize, usize),
}

/// Takes the segments that arrive for one link.
pub struct LinkInbox(mpsc::Sender<(Segment, Bytes)>);

/// Sends frames. Its queue has no bound of its own: whoever can send without end waits for room.
#[derive(Clone)]
pub struct LinkSender {
    /// `None` asks for the link to be closed.
    frames: mpsc::UnboundedSender<Option<[Bytes; 2]>>,
    /// How many bytes are queued or unacknowledged.
    backlog: Arc<watch::Sender<usize>>,
}

/// Receives frames.
pub struct LinkReceiver {
    data: mpsc::Receiver<Bytes>,
    unread: BytesMut,
    max_sizes: (usize, usize),
}

/// Why a frame cannot be read. Neither reason quotes the frame, which may hold secrets.
#[derive(Debug, thiserror::Error)]
pub enum BadFrame {
    #[error("a message is too large")]
    TooLarge,
    #[error("a message is malformed")]
    Malformed,
}

/// The task that sends and acknowledges one end's segments.
struct Pump {
    spec: LinkSpec,
    publisher: Publisher,
    backlog: Arc<watch::Sender<usize>>,
    data: mpsc::Sender<Bytes>,
    /// The outgoing stream from the offset `acknowledged` on.
    unacknowledged: BytesMut,
    acknowledged: u64,
    /// How much of `unacknowledged` is on its way.
    in_flight: usize,
    /// A time, and an offset up to which all had been sent by then. If the other end has seen a later
    /// time but not that offset, something was lost.
    checkpoint: Option<(u64, u64)>,
    /// How many bytes were acknowledged since the last heartbeat, and in the interval before.
    throughput: [usize; 2],
    /// The largest window that the latest round trip allows.
    window_limit: usize,
    received: u64,
    owes_segment: bool,
    deadline: Instant,
    closing_deadline: Option<Instant>,
}

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> u64 {
        self.0.elapsed().as_micros() as u64
    }

    /// Returns when the lease ends that an echo of this clock gives.
    pub fn lease_end(self, echo: u64) -> Instant {
        self.0 + Duration::from_micros(echo.min(self.now())) + LEASE
    }
}

/// Starts one end of a link. It lasts until it is closed, or the other end ends or falls silent.
pub fn open(spec: LinkSpec, publisher: Publisher) -> (LinkInbox, LinkSender, LinkReceiver) {
    let (segment_sender, segments) = mpsc::channel(QUEUE_LENGTH);
    let (frame_sender, frames) = mpsc::unbounded_channel();
    let (data_sender, data) = mpsc::channel(QUEUE_LENGTH);
    let backlog = Arc::new(watch::Sender::new(0));
    let receiver = LinkReceiver { data, unread: BytesMut::new(), max_sizes: spec.max_sizes };
    let pump = Pump {
        deadline: spec.deadline,
        spec,
        publisher,
        backlog: backlog.clone(),
        data: data_sender,
        unacknowledged: BytesMut::new(),
        acknowledged: 0,
        in_flight: 0,
        checkpoint: None,
        throughput: [0; 2],
        window_limit: MAX_WINDOW,
        received: 0,
        owes_segment: false,
        closing_deadline: None,
    };
    tokio::spawn(pump.run(segments, frames));
    (LinkInbox(segment_sender), LinkSender { frames: frame_sender, backlog }, receiver)
}

impl LinkInbox {
    /// Passes a segment on. If the link is behind, the segment is lost, and will be sent again.
    pub fn push(&self, segment: Segment, data: Bytes) {
        let _ = self.0.try_send((segment, data));
    }

    pub fn has_ended(&self) -> bool {
        self.0.is_closed()
    }
}

impl LinkSender {
    /// Queues a frame. After the link's end it is dropped.
    pub fn send(&self, message: &impl Serialize, body: Bytes) {
        let message = serde_json::to_vec(message).unwrap_or_default();
        // The receiver refuses a size that does not fit.
        let sizes = [message.len(), body.len()].map(|it| u32::try_from(it).unwrap_or(u32::MAX));
        let start = [&sizes[0].to_be_bytes()[..], &sizes[1].to_be_bytes(), &message].concat();
        self.backlog.send_modify(|backlog| *backlog += start.len() + body.len());
        let _ = self.frames.send(Some([start.into(), body]));
    }

    pub fn backlog(&self) -> usize {
        *self.backlog.borrow()
    }

    /// Waits until less than `limit` bytes are unacknowledged, or the link has ended.
    pub async fn room(&self, limit: usize) {
        let mut backlog = self.backlog.subscribe();
        tokio::select! {
            biased;
            _ = backlog.wait_for(|backlog| *backlog < limit) => {}
            () = self.ended() => {}
        }
    }

    /// Ends the link once the frames that are queued have arrived.
    pub fn close(&self) {
        let _ = self.frames.send(None);
    }

    pub fn has_ended(&self) -> bool {
        self.frames.is_closed()
    }

    pub async fn ended(&self) {
        self.frames.closed().await;
    }
}

impl LinkReceiver {
    /// Returns the next message and its body, or `None` after the link's end. Dropping the future
    /// loses nothing.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<(T, Bytes)>, BadFrame> {
        loop {
            if let Some(mut prefix) = self.unread.get(..FRAME_PREFIX_SIZE) {
                let message_size = prefix.get_u32() as usize;
                let body_size = prefix.get_u32() as usize;
                if message_size > self.max_sizes.0 || body_size > self.max_sizes.1 {
                    return Err(BadFrame::TooLarge);
                }
                if self.unread.len() >= FRAME_PREFIX_SIZE + message_size + body_size {
                    self.unread.advance(FRAME_PREFIX_SIZE);
                    let message = serde_json::from_slice(&self.unread.split_to(message_size));
                    let body = self.unread.split_to(body_size).freeze();
                    return Ok(Some((message.map_err(|_| BadFrame::Malformed)?, body)));
                }
            }
            let Some(data) = self.data.recv().await else { return Ok(None) };
            self.unread.extend_from_slice(&data);
        }
    }
}

impl Pump {
    async fn run(
        mut self,
        mut segments: mpsc::Receiver<(Segment, Bytes)>,
        mut frames: mpsc::UnboundedReceiver<Option<[Bytes; 2]>>,
    ) {
        let mut heartbeat = interval(HEARTBEAT_INTERVAL);
        heartbeat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let deadline = self.closing_deadline.unwrap_or(self.deadline).min(self.deadline);
            tokio::select! {
                biased;
                () = sleep_until(deadline) => break,
                _ = heartbeat.tick() => {
                    self.throughput = [0, self.throughput[0]];
                    self.owes_segment = true;
                }
                segment = segments.recv() => match segment {
                    // The timer may not have fired yet in a process that has been suspended.
                    _ if Instant::now() >= self.deadline => break,
                    Some((segment, _)) if segment.is_last => return,
                    Some((segment, data)) => self.receive(segment, data),
                    None => break,
                },
                frame = frames.recv(), if self.closing_deadline.is_none() => self.enqueue(frame.flatten()),
            }
            while self.closing_deadline.is_none()
                && let Ok(frame) = frames.try_recv()
            {
                self.enqueue(frame);
            }
            if self.closing_deadline.is_some() && self.unacknowledged.is_empty() {
                break;
            }
            self.transmit();
        }
        // The link's users must see its end before the other end does.
        frames.close();
        self.publish(0, true);
    }

    fn enqueue(&mut self, frame: Option<[Bytes; 2]>) {
        match frame {
            Some(parts) => {
                parts.iter().for_each(|part| self.unacknowledged.extend_from_slice(part))
            }
            None => self.closing_deadline = Some(Instant::now() + LINGER),
        }
    }

    fn receive(&mut self, segment: Segment, data: Bytes) {
        match self.spec.end {
            End::Worker => {
                self.deadline = self.deadline.max(self.spec.clock.lease_end(segment.echo))
            }
            End::Controller => self.deadline = Instant::now() + MAX_SILENCE,
        }
        self.spec.echo = self.spec.echo.max(segment.clock);
        self.take_acknowledgement(segment);

        // Data that comes after a gap, or finds the reader behind, is dropped and will come again.
        let known = self.received.checked_sub(segment.offset);
        if let Some(known) = known.filter(|known| *known < data.len() as u64) {
            let new = data.slice(known as usize..);
            let length = new.len() as u64;
            if self.data.try_send(new).is_ok() {
                self.received += length;
                self.owes_segment = true;
            }
        }
    }

    fn take_acknowledgement(&mut self, segment: Segment) {
        let arrived = segment.received.saturating_sub(self.acknowledged);
        let arrived = arrived.min(self.unacknowledged.len() as u64) as usize;
        let window = self.window() as u64;
        if arrived > 0 {
            self.unacknowledged.advance(arrived);
            self.acknowledged += arrived as u64;
            self.in_flight = self.in_flight.saturating_sub(arrived);
            self.throughput[0] += arrived;
            self.backlog.send_modify(|backlog| *backlog -= arrived);
        }
        if let Some((time, offset)) = self.checkpoint {
            let is_missing = self.acknowledged < offset;
            if is_missing && segment.echo > time {
                self.in_flight = 0;
            } else if !is_missing {
                let round_trip = self.spec.clock.now() - time;
                let limit = window * MAX_ROUND_TRIP / round_trip.max(1);
                self.window_limit = limit.clamp(MIN_WINDOW as u64, MAX_WINDOW as u64) as usize;
            }
            self.checkpoint.take_if(|_| !is_missing || segment.echo > time);
        }
    }

    /// Returns how much may be on its way.
    fn window(&self) -> usize {
        (BASE_WINDOW + self.throughput[0].max(self.throughput[1])).min(self.window_limit)
    }

    fn transmit(&mut self) {
        let window = self.window();
        let max_length = self.publisher.max_packet_size().saturating_sub(MAX_HEADER_SIZE).max(1);
        let end = self.unacknowledged.len().min(window).min(max_length * QUEUE_LENGTH / 2);
        while self.in_flight < end {
            self.publish((end - self.in_flight).min(max_length), false);
        }
        if self.in_flight > 0 && self.checkpoint.is_none() {
            self.checkpoint =
                Some((self.spec.clock.now(), self.acknowledged + self.in_flight as u64));
        }
        if self.owes_segment {
            self.publish(0, false);
        }
    }

    /// Sends a segment with the next `length` bytes.
    fn publish(&mut self, length: usize, is_last: bool) {
        let LinkSpec { own, clock, subject, number, echo, .. } = &self.spec;
        let segment = Segment {
            link: *number,
            offset: self.acknowledged + self.in_flight as u64,
            received: self.received,
            clock: clock.now(),
            echo: *echo,
            is_last,
        };
        let data = &self.unacknowledged[self.in_flight..][..length];
        self.publisher.publish(subject.clone(), None, own.packet(&Header::Segment(segment), data));
        self.in_flight += length;
        self.owes_segment = false;
    }
}
