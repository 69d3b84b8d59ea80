//! A server on loopback that answers as it is told to, and keeps the requests.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::fleet::fleet;
use crate::support::{Project, wait_until};

/// An address that refuses connections.
pub const DOWN: &str = "http://127.0.0.1:1";

pub struct Mock {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The replies to the next requests. The last one is repeated.
    replies: VecDeque<Reply>,
    requests: Vec<Request>,
    unanswered: Vec<TcpStream>,
}

#[derive(Debug)]
pub struct Request {
    /// The path, with its parameters.
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: Value,
}

#[derive(Clone)]
pub enum Reply {
    Json(Value),
    Status(u16, &'static str),
    /// These bytes, after which the connection is closed.
    Raw(String),
    /// An answer that never ends.
    Flood,
    Silence,
}

impl Reply {
    /// The rows of a query that selects these nodes.
    pub fn nodes(certnames: &[&str]) -> Self {
        Self::Json(certnames.iter().map(|name| json!({"certname": name})).collect())
    }

    /// The answer to a command that has been queued.
    pub fn queued(uuid: &str) -> Self {
        Self::Json(json!({"uuid": uuid}))
    }
}

impl Mock {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                if let Some(request) = read_request(&stream) {
                    shared.lock().unwrap().serve(request, stream);
                }
            }
        });
        Self { url, state }
    }

    pub fn reply(&self, replies: impl IntoIterator<Item = Reply>) -> &Self {
        self.state.lock().unwrap().replies = replies.into_iter().collect();
        self
    }

    /// Returns the requests since this was last called.
    pub fn requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    pub fn wait_for_request(&self) {
        wait_until("a request arrives", || !self.state.lock().unwrap().requests.is_empty());
    }

    /// Returns a fleet of three that has this server as its PuppetDB.
    pub fn project(&self) -> Project {
        let project = fleet(3);
        // This keeps the machine's own puppetdb.conf from being read.
        project.write("../home/.puppetlabs/client-tools/puppetdb.conf", "{}");
        configure(&project, &format!("server_urls: ['{}']", self.url));
        project
    }
}

/// Replaces what the project has under `puppetdb`.
pub fn configure<'a>(project: &'a Project, settings: &str) -> &'a Project {
    project.write("bolt-project.yaml", format!("name: demo\npuppetdb: {{{settings}}}\n"))
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|it| !it.is_empty());
    let path = lines.next()?.split(' ').nth(1)?.to_owned();
    let header =
        |line: String| line.split_once(": ").map(|(a, b)| (a.to_lowercase(), b.to_owned()));
    let headers: HashMap<_, _> = lines.filter_map(header).collect();
    let body = serde_json::from_reader(reader.take(headers.get("content-length")?.parse().ok()?));
    Some(Request { path, headers, body: body.ok()? })
}

impl State {
    fn serve(&mut self, request: Request, mut stream: TcpStream) {
        self.requests.push(request);
        let reply = match self.replies.len() {
            0 | 1 => self.replies.front().cloned(),
            _ => self.replies.pop_front(),
        };
        let whole = |status: u16, body: &str| {
            format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len())
        };
        let text = match reply.unwrap_or(Reply::Status(500, "the test has set no reply")) {
            Reply::Json(body) => whole(200, &body.to_string()),
            Reply::Status(status, body) => whole(status, body),
            Reply::Raw(text) => text,
            Reply::Flood => {
                let _ = stream.write_all(b"HTTP/1.1 200 X\r\n\r\n[");
                let spaces = vec![b' '; 1 << 20];
                while stream.write_all(&spaces).is_ok() {}
                return;
            }
            Reply::Silence => return self.unanswered.push(stream),
        };
        let _ = stream.write_all(text.as_bytes());
    }
}
