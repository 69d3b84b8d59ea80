//! Finds out whether a TLS handshake failed because the listener is too old.
//!
//! Windows resets the connection whatever the reason, and rustls cannot offer what it does not
//! implement. So this module writes a few greetings (ClientHello) of its own, and sees which of them
//! the listener answers. It never finishes a handshake, and sends nothing about the user.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::rustls::pki_types::ServerName;

use super::failure::OutdatedTls;

const TIME_LIMIT: Duration = Duration::from_secs(5);

const HANDSHAKE: u8 = 22;
const CLIENT_HELLO: u8 = 1;
const SERVER_HELLO: u8 = 2;
const TLS_1_0: u16 = 0x0301;
const TLS_1_1: u16 = 0x0302;
const TLS_1_2: u16 = 0x0303;

const SERVER_NAME: u16 = 0;
const SUPPORTED_GROUPS: u16 = 10;
const POINT_FORMATS: u16 = 11;
const SIGNATURE_ALGORITHMS: u16 = 13;
const EXTENDED_MASTER_SECRET: u16 = 23;
const RENEGOTIATION_INFO: u16 = 0xFF01;

/// These are rustls's suites for TLS 1.2: ECDHE, with AES-GCM or ChaCha20.
const CURRENT_SUITES: &[u16] = &[0xC02B, 0xC02C, 0xC02F, 0xC030, 0xCCA8, 0xCCA9];
/// These are ECDHE with CBC, and DHE or RSA with CBC or GCM.
const OLD_SUITES: &[u16] = &[
    0xC009, 0xC00A, 0xC013, 0xC014, 0xC023, 0xC024, 0xC027, 0xC028, 0x0033, 0x0039, 0x009E, 0x009F,
    0x000A, 0x002F, 0x0035, 0x003C, 0x003D, 0x009C, 0x009D,
];
/// These are ECDSA, RSA-PSS and RSA with SHA-2, and Ed25519.
const CURRENT_SIGNATURES: &[u16] =
    &[0x0403, 0x0503, 0x0603, 0x0804, 0x0805, 0x0806, 0x0401, 0x0501, 0x0601, 0x0807];
const SHA_1_SIGNATURES: &[u16] = &[0x0201, 0x0203];
/// These are X25519, P-256 and P-384.
const GROUPS: &[u16] = &[29, 23, 24];

/// Returns what is too old about a listener. It returns `None` unless the answers show that, as when
/// the listener has no certificate, or a firewall cuts every connection.
pub async fn diagnose(peer: SocketAddr, name: &ServerName<'_>) -> Option<OutdatedTls> {
    let all_suites = [CURRENT_SUITES, OLD_SUITES].concat();
    let all_signatures = [CURRENT_SIGNATURES, SHA_1_SIGNATURES].concat();
    let ask = |suites, signatures| chosen_version(peer, client_hello(name, suites, signatures));
    let questions = async {
        match ask(&all_suites, &all_signatures).await? {
            TLS_1_0 => Some(OutdatedTls::Version("1.0")),
            TLS_1_1 => Some(OutdatedTls::Version("1.1")),
            // The listener takes what rustls offers, so the handshake failed for another reason.
            TLS_1_2 if ask(CURRENT_SUITES, CURRENT_SIGNATURES).await.is_some() => None,
            TLS_1_2 if ask(CURRENT_SUITES, &all_signatures).await.is_some() => {
                Some(OutdatedTls::Sha1)
            }
            TLS_1_2 => Some(OutdatedTls::CipherSuites),
            _ => None,
        }
    };
    timeout(TIME_LIMIT, questions).await.ok().flatten()
}

/// Returns the version of TLS in the listener's answer, or `None` if it refuses the greeting.
async fn chosen_version(peer: SocketAddr, hello: Vec<u8>) -> Option<u16> {
    let mut stream = TcpStream::connect(peer).await.ok()?;
    stream.write_all(&hello).await.ok()?;
    if stream.read_u8().await.ok()? != HANDSHAKE {
        return None;
    }
    // The rest of the record's header comes first, and then the message's type and length.
    let mut start = [0; 10];
    stream.read_exact(&mut start).await.ok()?;
    let [_, _, _, _, message, _, _, _, major, minor] = start;
    (message == SERVER_HELLO).then_some(u16::from_be_bytes([major, minor]))
}

/// Writes a ClientHello of TLS 1.2, as in section 7.4.1.2 of RFC 5246.
fn client_hello(name: &ServerName, suites: &[u16], signatures: &[u16]) -> Vec<u8> {
    let extension = |kind: u16, data: &[u8]| [&kind.to_be_bytes(), &with_length(data)[..]].concat();
    let mut extensions = vec![
        extension(SUPPORTED_GROUPS, &list(GROUPS)),
        // The list has one format, which is uncompressed.
        extension(POINT_FORMATS, &[1, 0]),
        extension(SIGNATURE_ALGORITHMS, &list(signatures)),
        extension(EXTENDED_MASTER_SECRET, &[]),
        extension(RENEGOTIATION_INFO, &[0]),
    ];
    if let ServerName::DnsName(name) = name {
        let host = with_length(name.as_ref().trim_end_matches('.').as_bytes());
        extensions.insert(0, extension(SERVER_NAME, &with_length(&[&[0], &host[..]].concat())));
    }
    let no_session = [0];
    let no_compression = [1, 0];
    let hello = [
        &TLS_1_2.to_be_bytes()[..],
        &rand::random::<[u8; 32]>(),
        &no_session,
        &list(suites),
        &no_compression,
        &with_length(&extensions.concat()),
    ];
    // A message's length has three bytes, of which the first is zero here.
    let message = [&[CLIENT_HELLO, 0], &with_length(&hello.concat())[..]].concat();
    [&[HANDSHAKE][..], &TLS_1_0.to_be_bytes(), &with_length(&message)].concat()
}

fn list(codes: &[u16]) -> Vec<u8> {
    with_length(&Vec::from_iter(codes.iter().flat_map(|code| code.to_be_bytes())))
}

/// A host's name has at most 253 bytes, so every length here fits in two.
fn with_length(data: &[u8]) -> Vec<u8> {
    [&(data.len() as u16).to_be_bytes(), data].concat()
}
