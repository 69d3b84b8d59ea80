//! The payload of one NATS message: a first line, a line of JSON, and then any data.
//!
//! The first line is `volley VERSION ID NAME`, in every version of the protocol. So any two
//! releases can tell each other who they are, even if they can say nothing else.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::bus::MAX_PACKET_SIZE;
use super::refusal;
use crate::model::{Error, random_token};

/// The version of all that controllers and workers say to each other. Any change to it, or to what
/// an action means, needs a new one.
pub const VERSION: u32 = 1;
/// The room that a packet needs for its two lines.
pub const MAX_HEADER_SIZE: usize = 512;
/// The most runs that a worker serves at once.
pub const MAX_SESSIONS: usize = 256;
const MAX_USER_LENGTH: usize = 64;
const MAX_ID_LENGTH: usize = MAX_USER_LENGTH + 33;
const MAX_NAME_LENGTH: usize = 100;

/// A run or a worker.
#[derive(Clone)]
pub struct Peer {
    /// The end of the subject on which it listens. A worker's is random. A run's is its user, a dot,
    /// and a random part.
    pub id: String,
    /// What messages call it.
    pub name: String,
}

/// A packet that has arrived.
pub struct Packet {
    pub sender: Peer,
    pub version: u32,
    /// This is `None` if the packet is of another version.
    pub header: Option<Header>,
    pub data: Bytes,
}

/// What a packet is for.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Header {
    /// Asks workers to announce themselves.
    Ask,
    Announce(Announcement),
    Segment(Segment),
}

/// What a worker says of itself.
#[derive(Clone, Deserialize, Serialize)]
pub struct Announcement {
    /// The release of Volley that it runs.
    pub release: String,
    /// Its clock, which a link's first segments must echo.
    pub clock: u64,
    /// How many runs have a link to it.
    pub runs: usize,
    pub is_draining: bool,
}

/// The header of a piece of a link's stream. One without data is an acknowledgement or a heartbeat.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Segment {
    /// The number of the link among those of its run.
    pub link: u64,
    /// The position of the data in the sender's stream.
    pub offset: u64,
    /// How much of the other stream the sender has taken.
    pub received: u64,
    /// The sender's clock, in microseconds.
    pub clock: u64,
    /// The latest reading of the other end's clock that the sender has seen.
    pub echo: u64,
    /// Whether the sender has ended the link.
    pub is_last: bool,
}

impl Peer {
    /// Makes the peer of a new run. Whoever knew its id could read its results and use its links, so
    /// the id starts with the `user`, to which permissions can then confine each subscriber.
    pub fn of_run(user: &str, name: &str) -> Self {
        let plain = user.chars().map(|c| if is_id_character(c) { c } else { '_' });
        let user = String::from_iter(plain.take(MAX_USER_LENGTH));
        let id = format!("{}.{}", if user.is_empty() { "_" } else { &user }, random_token());
        Self { id, name: if Self::is_name(name) { name } else { "an-operator" }.into() }
    }

    /// Returns whether the text can name a worker.
    pub fn is_name(name: &str) -> bool {
        (1..=MAX_NAME_LENGTH).contains(&name.len())
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte))
    }

    /// Returns a packet from this peer.
    pub fn packet(&self, header: &Header, data: &[u8]) -> Bytes {
        let header = serde_json::to_string(header).unwrap_or_default();
        let lines = format!("volley {VERSION} {} {}\n{header}\n", self.id, self.name);
        [lines.as_bytes(), data].concat().into()
    }

    /// Returns the error for a worker that has another version.
    pub fn mismatch(&self, version: u32) -> Error {
        let msg = format!(
            "the worker {} speaks version {version} of Volley's messages, and this Volley version \
             {VERSION}",
            self.name
        );
        refusal(msg).hint("install the same release of Volley here and on the workers")
    }
}

impl Announcement {
    /// Returns why the worker takes no new run, in words that follow its name.
    pub fn obstacle(&self) -> Option<&'static str> {
        let full = (self.runs >= MAX_SESSIONS).then_some("has as many runs as it can serve");
        self.is_draining.then_some("is draining").or(full)
    }
}

impl Packet {
    /// Returns `None` for anything that is not a packet of Volley's.
    pub fn parse(payload: &Bytes) -> Option<Self> {
        let mut parts = payload.splitn(3, |byte| *byte == b'\n');
        let mut words = str::from_utf8(parts.next()?).ok()?.strip_prefix("volley ")?.split(' ');
        let version = words.next()?.parse().ok()?;
        let id = words.next().filter(|id| is_id(id))?;
        let name = words.next().filter(|name| Peer::is_name(name))?;
        let sender = Peer { id: id.into(), name: name.into() };
        if version != VERSION {
            return Some(Self { sender, version, header: None, data: Bytes::new() });
        }
        let line = parts.next().filter(|_| payload.len() <= MAX_PACKET_SIZE)?;
        let header = Some(serde_json::from_slice(line).ok()?);
        let data = payload.slice_ref(parts.next().unwrap_or_default());
        Some(Self { sender, version, header, data })
    }
}

/// An id becomes the end of a subject, so it must hold no wildcard, space or empty part.
fn is_id(id: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && part.chars().all(is_id_character);
    id.len() <= MAX_ID_LENGTH && id.splitn(2, '.').all(is_part)
}

fn is_id_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-@".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<Packet> {
        Packet::parse(&text.to_owned().into())
    }

    #[test]
    fn the_largest_header_fits_its_room_and_reads_back() {
        let peer = Peer { id: "f".repeat(MAX_ID_LENGTH), name: "n".repeat(MAX_NAME_LENGTH) };
        let most = u64::MAX;
        let segment = Segment {
            link: most,
            offset: most,
            received: most,
            clock: most,
            echo: most,
            is_last: false,
        };
        let payload = peer.packet(&Header::Segment(segment), b"a\nb");
        assert!(payload.len() <= MAX_HEADER_SIZE);
        assert_eq!(Packet::parse(&payload).unwrap().data, "a\nb");
    }

    #[test]
    fn a_run_has_a_valid_id_whatever_its_user_is_called() {
        for (user, start) in [("eu-support", "eu-support."), ("a.b *>é", "a_b____."), ("", "_.")] {
            let id = Peer::of_run(user, "me").id;
            assert!(id.starts_with(start) && is_id(&id), "{id}");
        }
        assert!(is_id(&Peer::of_run(&"x".repeat(500), "me").id));
    }

    #[test]
    fn another_version_still_has_a_name_and_no_id_can_choose_a_subject() {
        let packet = parse("volley 7 ab12 edge-1 more\nanything").unwrap();
        assert_eq!((packet.version, packet.sender.name.as_str()), (7, "edge-1"));
        assert!(packet.header.is_none());
        assert!(parse("volley 1 ab12 edge\n\"ask\"\n").is_some());
        for first_line in [
            "volley 1 a.b.c edge",
            "volley 1 a. edge",
            "volley 1 > edge",
            "volley 1 ab \x1b[2J",
            "volley",
        ] {
            assert!(parse(&format!("{first_line}\n\"ask\"\n")).is_none(), "{first_line}");
        }
    }
}
