//! Packages from a file or a URL, on Windows.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::thread::{self, JoinHandle};

use serde_json::{Value, json};

use super::machine::{msi, sha256};
use super::session::Session;

/// Answers one request with a status, perhaps headers, and a body. Gives its address, and the request.
pub fn serve(head: &str, body: &str) -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let response = format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n{body}");
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).join("\n");
        stream.write_all(response.as_bytes()).unwrap();
        request
    });
    (address, server)
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn a_url_is_fetched_without_showing_or_passing_on_its_secrets() {
    let windows = Session::start();
    let package = msi("shop", "2.0", Value::Null);
    let fetch = |address: &str, expected: &str, changed: bool| {
        let source = format!("http://ops:hunter2%40@{address}/shop.msi?key=hunter2");
        let line = format!("source={source} sha256={}", sha256(&package).to_uppercase());
        let value = windows.package(&line, expected, changed);
        let traces = [value.to_string(), windows.read("processes.log")];
        assert!(![&traces[..], &windows.take_calls()].concat().concat().contains("hunter2"));
    };
    for (head, body, expected) in [
        ("404 Not Found", "", "/shop.msi: the server answered HTTP 404."),
        ("200 OK\r\nContent-Length: 9999", "half", ": the connection broke."),
        ("302 Found\r\nLocation: file:///C:/shop.msi", "", "a protocol that is not allowed"),
        ("200 OK", "a login page", "checksum-mismatch"),
    ] {
        fetch(&serve(head, body).0, expected, false);
    }
    fetch(
        "127.0.0.1:1",
        "download-failed: Could not download http://127.0.0.1:1/shop.msi: the server could not be reached",
        false,
    );
    fetch("127.0.0.1:port", "the URL is malformed", false);

    let (mirror, at_mirror) = serve("200 OK", &package);
    let (origin, at_origin) = serve(&format!("302 Found\r\nLocation: http://{mirror}/a.msi"), "");
    fetch(&origin, "installed shop 2.0", true);
    let [origin, mirror] = [at_origin, at_mirror].map(|server| server.join().unwrap());
    assert!(origin.starts_with("GET /shop.msi?key=hunter2 "), "{origin}");
    assert!(origin.contains("Authorization: Basic b3BzOmh1bnRlcjJA"), "{origin}");
    assert!(!mirror.contains("Authorization"), "{mirror}");
    assert_eq!(windows.version("shop"), "2.0");
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn a_file_is_installed_only_if_it_is_what_was_asked_for() {
    let windows = Session::start();
    windows.write("C/notes.msi", "no package");
    for (source, expected) in [
        ("shop.msi", "invalid-parameter"),
        ("/srv/shop.msi", "invalid-parameter"),
        ("C:notes.msi", "invalid-parameter"),
        ("'https://localhost/a b'", "invalid-parameter"),
        ("C:/Temp", "source-invalid: C:/Temp is not a readable file"),
        ("C:/*.msi", "source-invalid: C:/*.msi is not a readable file"),
        (r"'\\localhost\share\shop.msi'", "cannot pass its credentials on to a share"),
        ("C:/notes.msi", "source-invalid: C:/notes.msi is not a binary .msi package"),
    ] {
        windows.package(&format!("source={source}"), expected, false);
    }
    let source = windows.offer("ledger", "2.0", Value::Null);
    let value = windows.package(&format!("source={source}"), "source-mismatch", false);
    assert_eq!(value["_error"]["details"], json!({"name": "ledger", "version": "2.0"}));

    let name = "Café's [Shop] $(exit 7); & `x";
    let source = windows.offer(name, "1.0", Value::Null);
    let words = [format!("name={name}"), format!("source={source}")];
    let line = shlex::try_join(words.iter().map(String::as_str)).unwrap();
    windows.write("not-elevated", "");
    windows.package(&format!("{line} --noop"), "would install", true);
    windows.package(&line, "\nprivilege: ", false);
    assert_eq!(windows.read("processes.log"), "");
    windows.remove("not-elevated");
    windows.package(&line, &format!("installed {name} 1.0"), true);
    assert_eq!(windows.version(name), "1.0");
}
