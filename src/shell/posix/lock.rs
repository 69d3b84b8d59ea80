//! The payload that holds a lock on a host, and the tickets by which runs decide who has it.
//!
//! Each run that wants the lock first leaves a ticket and then reads all the others, so of two that
//! come at once at least one sees the other. Nobody writes to or removes another's ticket, which
//! in a shared folder another user could not. Runs of different versions must bind each other, so
//! the names and the lines are a stored format.

use sha2::{Digest, Sha256};

use super::Payload;

const MAX_HOLDER_LENGTH: usize = 1000;

/// A command for the lock's shell. The shell answers `Ready`, or `End` to the last two.
pub enum LockCommand<'a> {
    /// Notes that the lock is ours, and which runs may yet come back and find it taken.
    Hold {
        after: &'a [String],
    },
    /// Removes these earlier tickets of our own.
    Forget(&'a [String]),
    Renew,
    /// Frees the lock, and leaves the ticket for those runs to find.
    Leave,
    /// Frees the lock, and removes the ticket.
    Withdraw,
}

/// One run's request for a lock, over one connection.
#[derive(Debug, Default)]
pub struct Ticket {
    /// The id, which has only letters and digits.
    id: String,
    is_live: bool,
    holder: String,
    has_held: bool,
    is_released: bool,
    /// The tickets whose shell had died with the lock when this one took it.
    after: Vec<String>,
}

/// What the tickets mean for a run.
#[derive(Debug, PartialEq)]
pub enum LockVerdict {
    /// The lock can be taken. `after` are the tickets of runs that were cut off while holding it.
    Free { after: Vec<String> },
    /// Another run holds it, or has held it since this one first did.
    Taken(String),
    /// Another run is asking for it at this moment.
    Contended(String),
    /// The ticket that would show whether anybody else has had it is gone.
    Forgotten,
}

/// Returns the payload that leaves a ticket, prints each ticket after `Marker::Entry`, and then
/// prints `Ready`.
pub fn lock(name: &str, ticket_id: &str, holder: &str) -> Payload {
    let prefix = format!(".volley-lock-{}.", hex::encode(&Sha256::digest(name)[..16]));
    let holder = holder.chars().map(|c| if c.is_control() { ' ' } else { c });
    let holder = String::from_iter(holder.take(MAX_HOLDER_LENGTH));
    let mut payload = Payload::new();
    payload
        .body
        .line("_v_lock=@@ _v_ticket=@@ _v_holder=@@", &[&prefix, &ticket_id, &holder])
        .include(include_str!("lock.sh"));
    payload
}

impl LockCommand<'_> {
    pub fn render(&self) -> String {
        match self {
            Self::Hold { after } => format!("hold {}\n", after.join(" ")),
            Self::Forget(ids) => format!("forget {}\n", ids.join(" ")),
            Self::Renew => "renew\n".into(),
            Self::Leave => "leave\n".into(),
            Self::Withdraw => "withdraw\n".into(),
        }
    }
}

impl Ticket {
    /// Parses a ticket, which is untrusted, since any user of the host may have written it.
    pub fn parse(entry: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(entry);
        let mut lines = text.lines();
        let (state, id) = lines.next()?.split_once(' ')?;
        if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return None;
        }
        let holder = lines.nth(1).unwrap_or("another run").chars();
        let holder = holder.filter(|c| !c.is_control()).take(MAX_HOLDER_LENGTH).collect();
        let mut ticket =
            Self { id: id.into(), is_live: state == "live", holder, ..Self::default() };
        for line in lines {
            let mut words = line.split_ascii_whitespace();
            match words.next() {
                Some("held") => {
                    ticket.has_held = true;
                    ticket.after = words.map(str::to_owned).collect();
                }
                Some("released") => ticket.is_released = true,
                _ => {}
            }
        }
        Some(ticket)
    }

    pub fn is_live_as(&self, id: &str) -> bool {
        self.is_live && self.id == id
    }
}

/// Decides whether a run may take the lock. `own` are the ids of all of its tickets, and
/// `last_held` is the one with which it last held the lock.
pub fn judge_tickets(tickets: &[Ticket], own: &[String], last_held: Option<&str>) -> LockVerdict {
    let others = || tickets.iter().filter(|it| !own.contains(&it.id));
    let rivals = || others().filter(|it| it.is_live && !it.is_released);
    let successor = others().find(|it| it.after.iter().any(|id| Some(id.as_str()) == last_held));
    if let Some(holder) = rivals().find(|it| it.has_held).or(successor) {
        return LockVerdict::Taken(holder.holder.clone());
    }
    if let Some(rival) = rivals().next() {
        return LockVerdict::Contended(rival.holder.clone());
    }
    if last_held.is_some_and(|id| !tickets.iter().any(|it| it.id == id)) {
        return LockVerdict::Forgotten;
    }
    let is_told = |id: &String| others().any(|it| it.after.contains(id));
    let cut_off = others().filter(|it| it.has_held && !it.is_released && !is_told(&it.id));
    LockVerdict::Free { after: cut_off.map(|it| it.id.clone()).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The run that judges has the tickets `a1` and `a2`.
    fn verdict(entries: &[&str], last_held: Option<&str>) -> LockVerdict {
        let tickets = Vec::from_iter(entries.iter().filter_map(|it| Ticket::parse(it.as_bytes())));
        judge_tickets(&tickets, &["a1".into(), "a2".into()], last_held)
    }

    #[test]
    fn a_run_that_comes_back_learns_of_whoever_had_the_lock_meanwhile() {
        let free = |after: &[&str]| LockVerdict::Free {
            after: after.iter().map(|id| id.to_string()).collect(),
        };
        let taken = || LockVerdict::Taken("bob".into());
        let mine = "dead a1\n7\nann\nheld \n";
        let trace = "dead b1\n8\nbob\nheld a1\nreleased\n";
        assert_eq!(verdict(&[mine], Some("a1")), free(&[]));
        assert_eq!(verdict(&["live a1\n7\nann\nheld \n"], Some("a1")), free(&[]));
        assert_eq!(verdict(&[mine, trace], Some("a1")), taken());
        assert_eq!(verdict(&[], Some("a1")), LockVerdict::Forgotten);
        assert_eq!(verdict(&["live b1\n8\nbob\nheld \n"], None), taken());
        assert_eq!(verdict(&["live b1\n8\nbob\n"], None), LockVerdict::Contended("bob".into()));
        assert_eq!(verdict(&["dead c1\n9\ncy\nheld \n"], None), free(&["c1"]));
        let told = "dead b1\n8\nbob\nheld c1\nreleased\n";
        assert_eq!(verdict(&["dead c1\n9\ncy\nheld \n", told], None), free(&[]));
        assert_eq!(verdict(&["dead $(x)\n9\ncy\nheld \n"], None), free(&[]));
    }
}
