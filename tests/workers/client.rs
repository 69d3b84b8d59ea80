//! A small client of a test's own NATS server, and a run that is played by hand over it. They share
//! no code with Volley, so they also pin down version 1 of its messages.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{NATS_PASSWORD, Nats};

const DEADLINE: Duration = Duration::from_secs(120);

/// A connection as the user `volley`.
pub struct Client {
    socket: Arc<Mutex<TcpStream>>,
    /// `None` is the server's answer to a PING.
    incoming: mpsc::Receiver<Option<Message>>,
}

/// A message of NATS.
pub struct Message {
    pub subject: String,
    pub payload: Vec<u8>,
}

/// The parts of a payload of Volley's.
pub struct Packet<'a> {
    /// The id of the run or the worker that has sent it.
    pub sender: &'a str,
    pub header: Value,
    pub data: &'a [u8],
}

/// The controller's end of a link to the one worker of the pool `eu`.
pub struct HandMadeRun {
    pub client: Client,
    id: String,
    pub worker_subject: String,
    /// The latest reading of the worker's clock.
    echo: Value,
    sent: usize,
    /// The worker's stream, and how much of it has been returned as messages.
    received: Vec<u8>,
    taken: usize,
}

impl Client {
    /// Returns once the server has taken the subscription.
    pub fn subscribe(nats: &Nats, subject: &str) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", nats.port)).unwrap();
        socket.set_nodelay(true).unwrap();
        let reader = BufReader::new(socket.try_clone().unwrap());
        let (sender, incoming) = mpsc::channel();
        let client = Self { socket: Arc::new(Mutex::new(socket)), incoming };
        let socket = client.socket.clone();
        std::thread::spawn(move || read_messages(reader, &socket, &sender));
        let login =
            json!({"user": "volley", "pass": NATS_PASSWORD, "verbose": false, "echo": false});
        client.write(format!("CONNECT {login}\r\nSUB {subject} 1\r\n").as_bytes());
        client.take_messages();
        client
    }

    fn write(&self, bytes: &[u8]) {
        self.socket.lock().unwrap().write_all(bytes).unwrap();
    }

    pub fn publish(&self, subject: &str, payload: &[u8]) {
        self.write(
            &[format!("PUB {subject} {}\r\n", payload.len()).as_bytes(), payload, b"\r\n"].concat(),
        );
    }

    pub fn next(&self) -> Message {
        self.incoming.recv_timeout(DEADLINE).unwrap().unwrap()
    }

    /// Returns all that the server has had for this client so far.
    pub fn take_messages(&self) -> Vec<Message> {
        self.write(b"PING\r\n");
        std::iter::from_fn(|| self.incoming.recv_timeout(DEADLINE).unwrap()).collect()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = self.socket.lock().map(|socket| socket.shutdown(Shutdown::Both));
    }
}

fn read_messages(
    mut reader: BufReader<TcpStream>,
    socket: &Mutex<TcpStream>,
    sender: &mpsc::Sender<Option<Message>>,
) -> io::Result<()> {
    loop {
        let mut line = String::new();
        reader.read_line(&mut line)?;
        match Vec::from_iter(line.split_whitespace())[..] {
            [] => return Ok(()),
            ["PING"] => socket.lock().unwrap().write_all(b"PONG\r\n")?,
            ["PONG"] => drop(sender.send(None)),
            ["MSG", subject, .., size] => {
                let mut payload = vec![0; size.parse().unwrap()];
                reader.read_exact(&mut payload)?;
                reader.read_exact(&mut [0; 2])?;
                let _ = sender.send(Some(Message { subject: subject.into(), payload }));
            }
            _ => {}
        }
    }
}

impl Message {
    pub fn packet(&self) -> Packet<'_> {
        let mut parts = self.payload.splitn(3, |byte| *byte == b'\n');
        let first_line = str::from_utf8(parts.next().unwrap()).unwrap();
        Packet {
            sender: first_line.split(' ').nth(2).unwrap(),
            header: serde_json::from_slice(parts.next().unwrap()).unwrap(),
            data: parts.next().unwrap(),
        }
    }
}

/// Returns a payload from the run or the worker with this id. Its name is `by-hand`.
pub fn packet(sender: &str, header: &Value, data: &[u8]) -> Vec<u8> {
    [format!("volley 1 {sender} by-hand\n{header}\n").as_bytes(), data].concat()
}

pub fn frame(message: &Value, body: &[u8]) -> Vec<u8> {
    let message = message.to_string();
    let sizes = [message.len(), body.len()].map(|size| u32::try_from(size).unwrap().to_be_bytes());
    [&sizes.concat(), message.as_bytes(), body].concat()
}

pub fn hello() -> Vec<u8> {
    let settings =
        json!({"max_output": 1000, "stream": false, "script_interpreter": false, "is_plan": false});
    frame(&json!({"hello": {"settings": settings, "concurrency": 1}}), b"")
}

pub fn command(text: &str) -> Value {
    json!({"command": {"posix": text, "powershell": text, "environment": []}})
}

pub fn target(transport: &str, options: &Value) -> Value {
    json!({"name": "box", "transport": transport, "options": options.to_string()})
}

/// Returns the frames that have a worker connect to the target, and carry the action out at once.
pub fn act(call: usize, target: &Value, action: &Value) -> Vec<u8> {
    start(call, target, action, &json!({"send": {}}))
}

/// With a null `order`, the worker connects and then waits.
pub fn start(call: usize, target: &Value, action: &Value, order: &Value) -> Vec<u8> {
    let request = json!({"action": action, "secrets": []}).to_string();
    let operation = json!({"act": {
        "target": target,
        "request": hex::encode(Sha256::digest(&request)),
        "failed_within": {"secs": 0, "nanos": 0},
        "upcoming_actions": 0,
        "order": order,
    }});
    let start = json!({"start": {"call": call, "operation": operation}});
    [frame(&json!("hold"), request.as_bytes()), frame(&start, b"")].concat()
}

impl HandMadeRun {
    /// Finds the worker. The link opens with the first segment.
    pub fn new(nats: &Nats) -> Self {
        let id = format!("{:x}", fastrand::u64(..));
        let client = Client::subscribe(nats, &format!("volley.eu.runs.{id}"));
        client.publish("volley.eu.workers.all", &packet(&id, &json!("ask"), b""));
        let answer = client.next();
        let Packet { sender, header, .. } = answer.packet();
        let worker_subject = format!("volley.eu.workers.{sender}");
        let echo = header["announce"]["clock"].clone();
        Self { client, id, worker_subject, echo, sent: 0, received: Vec::new(), taken: 0 }
    }

    /// Returns the payload that has these bytes of the run's stream.
    pub fn segment(&self, offset: usize, data: &[u8]) -> Vec<u8> {
        let segment = json!({
            "link": 0, "offset": offset, "received": self.received.len(),
            "clock": 0, "echo": self.echo, "is_last": false,
        });
        packet(&self.id, &json!({"segment": segment}), data)
    }

    /// Sends the next bytes of the run's stream.
    pub fn send(&mut self, bytes: &[u8]) {
        self.client.publish(&self.worker_subject, &self.segment(self.sent, bytes));
        self.sent += bytes.len();
    }

    /// Returns the worker's next message, or `None` if it has ended the link.
    pub fn next(&mut self) -> Option<Value> {
        loop {
            if let Some((prefix, rest)) = self.received[self.taken..].split_first_chunk::<8>() {
                let size = |bytes: &[u8]| u32::from_be_bytes(bytes.try_into().unwrap()) as usize;
                let message_size = size(&prefix[..4]);
                let frame_size = message_size + size(&prefix[4..]);
                if rest.len() >= frame_size {
                    self.taken += prefix.len() + frame_size;
                    return Some(serde_json::from_slice(&rest[..message_size]).unwrap());
                }
            }
            let message = self.client.next();
            let Packet { header, data, .. } = message.packet();
            let segment = &header["segment"];
            if segment["is_last"] == true {
                return None;
            }
            if segment["offset"] == self.received.len() {
                self.received.extend(data);
            }
            self.echo = segment["clock"].clone();
            self.send(b"");
        }
    }

    /// Returns what the worker next says of a call.
    pub fn answer(&mut self) -> Value {
        let message = self.next().unwrap();
        assert!(message["answer"].is_object(), "{message}");
        message["answer"]["answer"].clone()
    }

    /// Ends the run, and returns the messages that the worker still had for it.
    pub fn close(mut self) -> Vec<Value> {
        self.send(&frame(&json!("close"), b""));
        std::iter::from_fn(|| self.next()).collect()
    }
}
