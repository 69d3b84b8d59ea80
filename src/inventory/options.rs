//! Bolt's transports and the options that each takes.

use serde_json::json;

use super::plugins::is_reference;
use crate::model::{Error, Events, Result, Source, Span, Warning, did_you_mean, kind};
use crate::yaml::Node;

const TRANSPORTS: [&str; 10] =
    ["ssh", "local", "remote", "winrm", "docker", "podman", "lxd", "jail", "choria", "pcp"];
const LOGIN_SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", "ksh", "powershell"];
const BUILT_IN: &str = "the built-in defaults";
/// A day, in seconds.
const MAX_TIMEOUT: u64 = 86_400;

#[derive(Clone, Copy)]
enum Kind {
    Text,
    Flag,
    Port,
    Seconds,
    Words,
    Interpreters,
    PrivateKey,
    LoginShell,
    FolderName,
    Fingerprint,
}

const SHELL: &[(&str, Kind)] = &[
    ("cleanup", Kind::Flag),
    ("extensions", Kind::Words),
    ("interpreters", Kind::Interpreters),
    ("tmpdir", Kind::Text),
];
const ESCALATION: &[(&str, Kind)] = &[
    ("run-as", Kind::Text),
    ("run-as-command", Kind::Words),
    ("sudo-executable", Kind::Text),
    ("sudo-password", Kind::Text),
];
const LOGIN: &[(&str, Kind)] = &[
    ("connect-timeout", Kind::Seconds),
    ("host", Kind::Text),
    ("password", Kind::Text),
    ("port", Kind::Port),
    ("user", Kind::Text),
];
const SSH: &[(&str, Kind)] = &[
    ("batch-mode", Kind::Flag),
    ("copy-command", Kind::Words),
    ("disconnect-timeout", Kind::Seconds),
    ("encryption-algorithms", Kind::Words),
    ("host-key-algorithms", Kind::Words),
    ("host-key-check", Kind::Flag),
    ("kex-algorithms", Kind::Words),
    ("load-config", Kind::Flag),
    ("login-shell", Kind::LoginShell),
    ("mac-algorithms", Kind::Words),
    ("native-ssh", Kind::Flag),
    ("private-key", Kind::PrivateKey),
    ("proxyjump", Kind::Text),
    ("script-dir", Kind::FolderName),
    ("ssh-command", Kind::Words),
    ("start-ahead", Kind::Flag),
    ("tty", Kind::Flag),
];
const WINRM: &[(&str, Kind)] = &[
    ("basic-auth-only", Kind::Flag),
    ("cacert", Kind::Text),
    ("file-protocol", Kind::Text),
    ("realm", Kind::Text),
    // Taken only to warn that it has no effect.
    ("run-as", Kind::Text),
    ("smb-port", Kind::Port),
    ("ssl", Kind::Flag),
    ("ssl-fingerprint", Kind::Fingerprint),
    ("ssl-verify", Kind::Flag),
];

/// Empty for a transport that takes any key.
fn options(transport: &str) -> impl Iterator<Item = &'static (&'static str, Kind)> {
    let groups: &[&[_]] = match transport {
        "ssh" => &[SHELL, ESCALATION, LOGIN, SSH],
        "local" => &[SHELL, ESCALATION, &[("bundled-ruby", Kind::Flag)]],
        "winrm" => &[SHELL, LOGIN, WINRM],
        _ => &[],
    };
    groups.iter().copied().flatten()
}

pub fn is_transport(name: &str) -> bool {
    TRANSPORTS.contains(&name)
}

pub fn takes(transport: &str, option: &str) -> bool {
    options(transport).any(|(name, _)| *name == option)
}

pub fn defaults(transport: &str) -> Node {
    let values = match transport {
        "ssh" => json!({
            "batch-mode": true, "cleanup": true, "connect-timeout": 10, "disconnect-timeout": 5,
            "load-config": true, "login-shell": "bash", "tty": false,
        }),
        "winrm" => json!({
            "basic-auth-only": false, "cleanup": true, "connect-timeout": 10, "ssl": true,
            "ssl-verify": true, "file-protocol": "winrm",
        }),
        "local" => json!({"cleanup": true}),
        "remote" => json!({"run-on": "localhost"}),
        _ => json!({}),
    };
    Node::from_json(values, &Span::new(&Source::new(BUILT_IN, ""), 0..0))
}

/// Whether nobody has set it.
pub fn is_default(value: &Node) -> bool {
    value.span.source.name == BUILT_IN
}

pub fn check_transport_name(name: &str) -> Result<()> {
    if is_transport(name) {
        return Ok(());
    }
    Err(Error::new(kind::UNKNOWN_TRANSPORT, format!("there is no transport named '{name}'"))
        .hint(did_you_mean(name, TRANSPORTS, "use ssh, winrm, local or remote")))
}

/// Checks a `config` map as it is written, leaving out whatever a plugin will supply.
pub fn check_config(config: &Node, events: &Events) -> Result<()> {
    if is_reference(config) {
        return Ok(());
    }
    let mut unknown =
        config.fields("'config'")?.unknown_keys(&[&["transport"][..], &TRANSPORTS].concat());
    for (name, entry) in
        config.entries().filter(|(_, it)| !is_reference(&it.value) && !it.value.is_null())
    {
        if name == "transport" {
            let transport = entry.value.text("'transport'")?;
            check_transport_name(transport).map_err(|error| error.at(&entry.value.span))?;
        } else if is_transport(name) {
            check_options(name, &entry.value)?;
            let known: Vec<&str> = options(name).map(|(option, _)| *option).collect();
            if !known.is_empty() {
                unknown.extend(entry.value.fields(&format!("'{name}'"))?.unknown_keys(&known));
            }
        }
    }
    for error in unknown {
        events.warn(Warning::from_error("unknown_option", &error));
    }
    Ok(())
}

/// Checks the types of one transport's options.
pub fn check_options(transport: &str, map: &Node) -> Result<()> {
    map.fields(&format!("'{transport}'"))?;
    for (name, kind) in options(transport) {
        if let Some(value) = map.get(name).filter(|value| value.find(&is_reference).is_none()) {
            check_value(value, &format!("'{name}'"), *kind)?;
        }
    }
    Ok(())
}

/// Takes it as OpenSSL and Windows show it. A copy from the latter starts with an invisible mark.
pub fn fingerprint(value: &Node) -> Result<Vec<u8>> {
    let text = value.as_typed().map_or_else(|| value.text("'ssl-fingerprint'"), Ok)?;
    let digest = hex::decode(text.replace([':', ' ', '\u{200E}'], "")).ok();
    digest.filter(|digest| [20, 32].contains(&digest.len())).ok_or_else(|| {
        Error::new(kind::VALIDATION, "'ssl-fingerprint' is not valid")
            .at(&value.span)
            .hint("give the certificate's SHA-256 (64 hexadecimal digits) or its thumbprint (40)")
    })
}

fn check_value(value: &Node, what: &str, kind: Kind) -> Result<()> {
    let refuse = |hint: &str| {
        Err(Error::new(kind::VALIDATION, format!("{what} is not valid")).at(&value.span).hint(hint))
    };
    match kind {
        Kind::Text => value.text(what).map(drop),
        Kind::Flag => value.boolean(what).map(drop),
        Kind::Port => value.integer(what, 1, u16::MAX.into()).map(drop),
        Kind::Seconds => value.integer(what, 1, MAX_TIMEOUT).map(drop),
        Kind::Words if value.texts(what)?.is_empty() => {
            refuse("give at least one item, or leave it out")
        }
        Kind::Words => Ok(()),
        Kind::Interpreters => {
            value.fields(what)?;
            value
                .entries()
                .try_for_each(|(_, it)| check_value(&it.value, "an interpreter", Kind::Words))
        }
        Kind::PrivateKey if value.as_map().is_some() => value
            .fields(what)?
            .only(&["key-data"])?
            .required("key-data")?
            .text("'key-data'")
            .map(drop),
        Kind::PrivateKey
            if ["\n", "-----BEGIN"]
                .iter()
                .any(|it| value.as_str().is_some_and(|path| path.contains(it))) =>
        {
            refuse("it takes a path; the key itself goes in `private-key: {key-data: ...}`")
        }
        Kind::PrivateKey => value.text(what).map(drop),
        Kind::LoginShell if LOGIN_SHELLS.contains(&value.text(what)?) => Ok(()),
        Kind::LoginShell => refuse(&format!("choose from {}", LOGIN_SHELLS.join(", "))),
        Kind::Fingerprint => fingerprint(value).map(drop),
        Kind::FolderName => match value.text(what)? {
            name if name.contains('/') || ["", ".", ".."].contains(&name) => {
                refuse("give a folder's name, not a path; it is made inside `tmpdir`")
            }
            _ => Ok(()),
        },
    }
}
