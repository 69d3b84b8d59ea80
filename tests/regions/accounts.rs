//! What the accounts of docs/guides/workers.md let each user see and send, on a server of the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::guide::PAGE;
use crate::examples::page::Page;
use crate::support::{NATS_PASSWORD, Nats};

const USERS: [&str; 4] = ["eu-worker", "us-worker", "release", "eu-support"];
const SUBJECTS: [&str; 6] = [
    "volley.eu.workers.1",
    "volley.us.workers.1",
    "volley.eu.runs.release.1",
    "volley.eu.runs.eu-support.1",
    "volley.us.runs.release.1",
    "volley.list",
];

/// A client that speaks NATS's text protocol.
struct Client(BufReader<TcpStream>);

impl Client {
    fn log_in(nats: &Nats, user: &str) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", nats.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        let mut client = Self(BufReader::new(stream));
        client.send(&format!(r#"CONNECT {{"user":"{user}","pass":"{NATS_PASSWORD}"}}"#));
        client
    }

    /// Sends a command. Returns, once the server has dealt with it, the messages that have come, each
    /// as `PAYLOAD SUBJECT`.
    fn send(&mut self, command: &str) -> Vec<String> {
        self.0.get_mut().write_all(format!("{command}\r\nPING\r\n").as_bytes()).unwrap();
        let mut lines = (&mut self.0).lines().map(Result::unwrap);
        let mut messages = Vec::new();
        loop {
            match Vec::from_iter(lines.next().unwrap().split(' '))[..] {
                ["PONG"] => return messages,
                ["MSG", subject, ..] => {
                    messages.push(format!("{} {subject}", lines.next().unwrap()))
                }
                _ => {}
            }
        }
    }
}

#[test]
#[ignore = "needs nats-server; use tests/run"]
fn requests_reach_only_their_pools_workers_and_answers_only_their_operator() {
    let page = Page::read(PAGE);
    let (_, accounts) = page.only("text").split_once("\n\n").unwrap();
    let passwords =
        USERS.map(|user| format!("{}: {NATS_PASSWORD:?}\n", user.to_uppercase().replace('-', "_")));
    let nats = Nats::start_with(&(passwords.concat() + accounts));

    // Everybody listens to every subject, and then sends its own name to every subject.
    let mut listeners = USERS.map(|user| Client::log_in(&nats, user));
    for listener in &mut listeners {
        for (id, subject) in
            SUBJECTS.iter().chain(&[">", "volley.>", "volley.eu.runs.>"]).enumerate()
        {
            listener.send(&format!("SUB {subject} {id}"));
        }
    }
    for user in USERS {
        let mut sender = Client::log_in(&nats, user);
        for subject in SUBJECTS {
            sender.send(&format!("PUB {subject} {}\r\n{user}", user.len()));
        }
    }

    let heard = listeners.map(|mut listener| listener.send("PONG").join(", "));
    let expected = [
        "release volley.eu.workers.1, release volley.list, eu-support volley.eu.workers.1",
        "release volley.us.workers.1, release volley.list",
        "eu-worker volley.eu.runs.release.1, us-worker volley.us.runs.release.1",
        "eu-worker volley.eu.runs.eu-support.1",
    ];
    assert_eq!(heard, expected);
}
