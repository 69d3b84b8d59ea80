//! A TCP relay on loopback that stops a transfer in its middle.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

pub struct Relay {
    pub port: u16,
    has_stalled: Arc<AtomicBool>,
}

impl Relay {
    /// The first stream that reaches `limit` bytes, in either direction, loses all that follows.
    pub fn start(server_port: u16, limit: u64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay =
            Self { port: listener.local_addr().unwrap().port(), has_stalled: Arc::default() };
        let has_stalled = relay.has_stalled.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Ok(server) = TcpStream::connect(("127.0.0.1", server_port)) else { continue };
                let copies = (server.try_clone().unwrap(), client.try_clone().unwrap());
                for (from, to) in [(client, server), copies] {
                    let has_stalled = has_stalled.clone();
                    thread::spawn(move || {
                        let _ = forward(&from, &to, limit, &has_stalled);
                        let _ = to.shutdown(Shutdown::Both);
                    });
                }
            }
        });
        relay
    }

    pub fn has_stalled(&self) -> bool {
        self.has_stalled.load(Ordering::Relaxed)
    }
}

fn forward(
    mut from: &TcpStream,
    mut to: &TcpStream,
    limit: u64,
    has_stalled: &AtomicBool,
) -> io::Result<u64> {
    to.set_nodelay(true)?;
    if io::copy(&mut from.take(limit), &mut to)? == limit
        && !has_stalled.swap(true, Ordering::Relaxed)
    {
        return io::copy(&mut from, &mut io::sink());
    }
    io::copy(&mut from, &mut to)
}
