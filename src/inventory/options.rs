//! Bolt's transports and the options that each takes.

use serde_json::json;

use super::plugins::is_reference;
use super::pool;
use crate::model::{Error, Errors, Events, Result, Span, Warning, did_you_mean, kind};
use crate::yaml::{self, Key, Node, SWITCH, Shape, TEXTS, key};

pub const TRANSPORTS: [&str; 10] =
    ["ssh", "local", "remote", "winrm", "docker", "podman", "lxd", "jail", "choria", "pcp"];
const LOGIN_SHELLS: [&str; 6] = ["sh", "bash", "zsh", "dash", "ksh", "powershell"];
/// The label of the place that default values have.
const BUILT_IN: &str = "the built-in defaults";
/// The keys that say where to connect, as whom, and whom to trust. Ignoring one that is misspelt or
/// misplaced would send the run elsewhere, so that is an error. Other unknown keys are warnings.
const DECISIVE_KEYS: [&str; 21] = [
    "config",
    "transport",
    "pool",
    "ssh",
    "winrm",
    "uri",
    "host",
    "port",
    "user",
    "run-as",
    "run-as-command",
    "proxyjump",
    "native-ssh",
    "ssh-command",
    "host-key-check",
    "ssl",
    "ssl-verify",
    "ssl-fingerprint",
    "cacert",
    "service-url",
    "remote",
];
/// The names that other tools have for some of the decisive keys, each with the name here.
const SYNONYMS: [(&str, &str); 7] = [
    ("hostname", "host"),
    ("username", "user"),
    ("remote_user", "user"),
    ("become", "run-as"),
    ("become_user", "run-as"),
    ("sudo-user", "run-as"),
    ("sudo", "run-as"),
];
/// The longest timeout that can be set, which is a day, in seconds.
const MAX_TIMEOUT: u64 = 86_400;

/// The type of an option's value, which decides both its check and its schema.
#[derive(Clone, Copy)]
enum OptionType {
    Text,
    Flag,
    Port,
    Seconds,
    /// One text, or a list of them that is not empty.
    Words,
    /// A map from file extensions to commands.
    Interpreters,
    /// A path, or a map with `key-data`.
    PrivateKey,
    LoginShell,
    /// The name of a folder, without a path.
    FolderName,
    Fingerprint,
}

/// One option of a transport: its name, its type, and the description that an editor shows.
type OptionSpec = (&'static str, OptionType, &'static str);

const KEY_DATA: &[Key] = &[key("key-data", Shape::Text, "The key itself.").required()];
const SHELL: &[OptionSpec] = &[
    ("cleanup", OptionType::Flag, "false leaves the copies of scripts and tasks."),
    ("extensions", OptionType::Words, "Further kinds of file that a Windows target may run."),
    ("interpreters", OptionType::Interpreters, "A command for each file extension."),
    ("tmpdir", OptionType::Text, "Where scripts and tasks are copied."),
];
const ESCALATION: &[OptionSpec] = &[
    ("run-as", OptionType::Text, "The user to become."),
    ("run-as-command", OptionType::Words, "A command to use in place of sudo."),
    ("sudo-executable", OptionType::Text, "The sudo to use."),
    ("sudo-password", OptionType::Text, "By default, the password."),
];
const LOGIN: &[OptionSpec] = &[
    ("connect-timeout", OptionType::Seconds, "Seconds to reach the server."),
    ("host", OptionType::Text, "By default, that of the uri."),
    ("password", OptionType::Text, "To log in with."),
    ("port", OptionType::Port, "By default, that of the uri."),
    ("user", OptionType::Text, "Whom to log in as."),
];
const SSH: &[OptionSpec] = &[
    ("batch-mode", OptionType::Flag, "false lets a server ask you for a password."),
    ("copy-command", OptionType::Words, "Bolt's. It has no effect here."),
    ("disconnect-timeout", OptionType::Seconds, "Seconds to close a connection."),
    ("encryption-algorithms", OptionType::Words, "The ciphers to offer."),
    ("host-key-algorithms", OptionType::Words, "The kinds of host key to accept."),
    ("host-key-check", OptionType::Flag, "false accepts any host key."),
    ("kex-algorithms", OptionType::Words, "The key exchanges to offer."),
    ("load-config", OptionType::Flag, "false leaves out ssh_config and the agent."),
    ("login-shell", OptionType::LoginShell, "powershell makes it a Windows target."),
    ("mac-algorithms", OptionType::Words, "The MACs to offer."),
    ("native-ssh", OptionType::Flag, "Connect with the system's ssh."),
    ("private-key", OptionType::PrivateKey, "A path, or {key-data: TEXT}."),
    ("proxyjump", OptionType::Text, "Jump hosts: [user@]host[:port],..."),
    ("script-dir", OptionType::FolderName, "A fixed name for the folder in tmpdir."),
    ("ssh-command", OptionType::Words, "The command for native-ssh."),
    (
        "start-ahead",
        OptionType::Flag,
        "false gives each step a new session, opened only when it is due.",
    ),
    ("tty", OptionType::Flag, "Run on a terminal."),
];
const WINRM: &[OptionSpec] = &[
    ("basic-auth-only", OptionType::Flag, "Log on with Basic."),
    ("cacert", OptionType::Text, "A file of certificates to trust."),
    ("file-protocol", OptionType::Text, "Files always travel over WinRM."),
    ("realm", OptionType::Text, "Log on with Kerberos."),
    ("run-as", OptionType::Text, "Over WinRM it can only be root or the login, and has no effect."),
    ("smb-port", OptionType::Port, "Bolt's. It has no effect here."),
    ("ssl", OptionType::Flag, "false uses the HTTP listener."),
    ("ssl-fingerprint", OptionType::Fingerprint, "Trust only the certificate that has this."),
    ("ssl-verify", OptionType::Flag, "false accepts any certificate."),
];
const CONTAINER: &[OptionSpec] = &[
    ("cleanup", OptionType::Flag, "false leaves the copies of scripts and tasks."),
    (
        "connect-timeout",
        OptionType::Seconds,
        "Seconds to find the container, or start a shell in it.",
    ),
    ("host", OptionType::Text, "The container's name. By default, that of the uri."),
    ("interpreters", OptionType::Interpreters, "A command for each file extension."),
    ("shell-command", OptionType::Text, "A shell that runs each step, such as `bash -lc`."),
    ("tmpdir", OptionType::Text, "Where scripts and tasks are copied."),
    ("tty", OptionType::Flag, "Run on a terminal."),
];
const CONTAINER_USER: &[OptionSpec] =
    &[("user", OptionType::Text, "Whom to start steps as. By default, the container's own user.")];
const DOCKER: &[OptionSpec] =
    &[("service-url", OptionType::Text, "The daemon's address, as in DOCKER_HOST.")];
const LXD: &[OptionSpec] = &[("remote", OptionType::Text, "The remote that has the container.")];

/// Returns a transport's options. There are none for a transport that takes any key.
fn options(transport: &str) -> impl Iterator<Item = &'static OptionSpec> {
    let groups: &[&[_]] = match transport {
        "ssh" => &[SHELL, ESCALATION, LOGIN, SSH],
        "local" => &[
            SHELL,
            ESCALATION,
            &[(
                "bundled-ruby",
                OptionType::Flag,
                "Run .rb tasks with Puppet's Ruby. The default is true.",
            )],
        ],
        "winrm" => &[SHELL, LOGIN, WINRM],
        "docker" => &[CONTAINER, ESCALATION, CONTAINER_USER, DOCKER],
        "podman" => &[CONTAINER, ESCALATION, CONTAINER_USER],
        "lxd" => &[CONTAINER, ESCALATION, LXD],
        _ => &[],
    };
    groups.iter().copied().flatten()
}

/// Returns a transport's options as a table of keys, for the schema.
pub fn keys(transport: &str) -> Vec<Key> {
    let shape = |kind| match kind {
        OptionType::Text | OptionType::FolderName => Shape::Text,
        OptionType::Flag => SWITCH,
        OptionType::Port => Shape::Integer(1, u16::MAX.into()),
        OptionType::Seconds => Shape::Integer(1, MAX_TIMEOUT),
        OptionType::Words => TEXTS,
        OptionType::Interpreters => Shape::Map(&TEXTS),
        OptionType::PrivateKey => Shape::Either(&[Shape::Text, Shape::Fields(KEY_DATA)]),
        OptionType::LoginShell => Shape::Word(&LOGIN_SHELLS),
        OptionType::Fingerprint => Shape::Either(&[Shape::Text, Shape::Number]),
    };
    options(transport).map(|&(name, kind, about)| key(name, shape(kind), about)).collect()
}

pub fn is_transport(name: &str) -> bool {
    TRANSPORTS.contains(&name)
}

/// Returns whether the transport has an option of this name.
pub fn takes(transport: &str, option: &str) -> bool {
    options(transport).any(|(name, ..)| *name == option)
}

/// Returns the built-in defaults of a transport's options.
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
        "docker" | "podman" => json!({"cleanup": true, "connect-timeout": 60}),
        "lxd" => json!({"cleanup": true, "connect-timeout": 60, "remote": "local"}),
        "remote" => json!({"run-on": "localhost"}),
        _ => json!({}),
    };
    Node::from_json(values, &Span::nowhere(BUILT_IN))
}

/// Returns whether an option's value is the built-in default, which nobody has set.
pub fn is_default(value: &Node) -> bool {
    value.span.source.name == BUILT_IN
}

pub fn check_transport_name(name: &str) -> Result<()> {
    if is_transport(name) {
        return Ok(());
    }
    Err(Error::new(kind::UNKNOWN_TRANSPORT, format!("there is no transport named '{name}'")).hint(
        did_you_mean(name, TRANSPORTS, "use ssh, winrm, local, remote, docker, podman or lxd"),
    ))
}

/// Returns the hint for `pool`, or a transport's option, that has been written in the wrong map.
pub fn place_of_option(key: &str) -> Option<String> {
    if key == "pool" {
        return Some("it goes beside `transport`: `config: {pool: ...}`".into());
    }
    let has_it = |transport: &&str| options(transport).any(|(option, ..)| *option == key);
    let transport = ["ssh", "winrm"].into_iter().find(has_it)?;
    Some(format!("it is a transport's option: `config: {{{transport}: {{{key}: ...}}}}`"))
}

/// Fails if the unknown key of this error may have been meant as one of the decisive keys.
pub fn refuse_decisive(unknown: &Error) -> Result<()> {
    let key = yaml::key_of(unknown).unwrap_or_default();
    if let Some((_, meant)) = SYNONYMS.iter().find(|(synonym, _)| *synonym == key) {
        return Err(unknown.clone().hint(format!("the transport's option is named '{meant}'")));
    }
    if DECISIVE_KEYS.contains(&key) || yaml::is_typo_of(key, &DECISIVE_KEYS) {
        Err(unknown.clone())
    } else {
        Ok(())
    }
}

/// Checks a `config` map as it is written, leaving out whatever a plugin will supply.
pub fn check_config(config: &Node, events: &Events) -> Result<()> {
    if is_reference(config) {
        return Ok(());
    }
    let mut errors = Errors::default();
    let keys = [&["transport", "pool"][..], &TRANSPORTS].concat();
    for unknown in config.fields("'config'")?.misplaced_keys(&keys, place_of_option) {
        if errors.take(refuse_decisive(&unknown)).is_some() {
            events.warn(Warning::from_error("unknown_option", &unknown));
        }
    }
    for (name, entry) in
        config.entries().filter(|(_, it)| !is_reference(&it.value) && !it.value.is_null())
    {
        if name == "transport" {
            let checked = entry.value.text("'transport'").and_then(check_transport_name);
            errors.take(checked.map_err(|error| error.at(&entry.value.span)));
        } else if name == "pool" {
            errors.take(pool::name(&entry.value));
        } else if is_transport(name) {
            errors.take(check_options(name, &entry.value));
            for unknown in unknown_options(name, &entry.value) {
                if refuse_unknown_option(&unknown).is_ok() {
                    events.warn(Warning::from_error("unknown_option", &unknown));
                }
            }
        }
    }
    errors.finish()
}

fn unknown_options(transport: &str, map: &Node) -> Vec<Error> {
    let known = Vec::from_iter(options(transport).map(|(option, ..)| *option));
    match map.fields(&format!("'{transport}'")) {
        Ok(fields) if !known.is_empty() => fields.unknown_keys(&known),
        _ => Vec::new(),
    }
}

/// Like `refuse_decisive`, but allows another transport's option, since one map is often merged
/// into several transports.
fn refuse_unknown_option(unknown: &Error) -> Result<()> {
    match yaml::key_of(unknown).filter(|key| *key != "pool").and_then(place_of_option) {
        Some(_) if unknown.place.as_ref().is_some_and(|key| !key.text().contains(':')) => Ok(()),
        _ => refuse_decisive(unknown),
    }
}

/// Checks the types of one transport's options.
pub fn check_options(transport: &str, map: &Node) -> Result<()> {
    map.fields(&format!("'{transport}'"))?;
    let mut errors = Errors::default();
    for unknown in unknown_options(transport, map) {
        errors.take(refuse_unknown_option(&unknown));
    }
    for (name, kind, _) in options(transport) {
        if let Some(value) = map.get(name).filter(|value| value.find(&is_reference).is_none()) {
            errors.take(check_value(value, &format!("'{name}'"), *kind));
        }
    }
    errors.finish()
}

/// Reads a certificate's fingerprint as OpenSSL or Windows shows it. A copy from Windows starts
/// with an invisible direction mark.
pub fn fingerprint(value: &Node) -> Result<Vec<u8>> {
    let text = value.typed_text("'ssl-fingerprint'")?;
    let digest = hex::decode(text.replace([':', ' ', '\u{200E}'], "")).ok();
    digest.filter(|digest| [20, 32].contains(&digest.len())).ok_or_else(|| {
        Error::new(kind::VALIDATION, "'ssl-fingerprint' is not valid")
            .at(&value.span)
            .hint("give the certificate's SHA-256 (64 hexadecimal digits) or its thumbprint (40)")
    })
}

fn check_value(value: &Node, what: &str, kind: OptionType) -> Result<()> {
    let refuse = |hint: &str| {
        Err(Error::new(kind::VALIDATION, format!("{what} is not valid")).at(&value.span).hint(hint))
    };
    match kind {
        OptionType::Text => value.text(what).map(drop),
        OptionType::Flag => value.boolean(what).map(drop),
        OptionType::Port => value.integer(what, 1, u16::MAX.into()).map(drop),
        OptionType::Seconds => value.integer(what, 1, MAX_TIMEOUT).map(drop),
        OptionType::Words if value.texts(what)?.is_empty() => {
            refuse("give at least one item, or leave it out")
        }
        OptionType::Words => Ok(()),
        OptionType::Interpreters => {
            value.fields(what)?;
            value
                .entries()
                .try_for_each(|(_, it)| check_value(&it.value, "an interpreter", OptionType::Words))
        }
        OptionType::PrivateKey if value.as_map().is_some() => value
            .fields(what)?
            .only(&Key::names(KEY_DATA))?
            .required("key-data")?
            .text("'key-data'")
            .map(drop),
        OptionType::PrivateKey
            if ["\n", "-----BEGIN"]
                .iter()
                .any(|it| value.as_str().is_some_and(|path| path.contains(it))) =>
        {
            refuse("it takes a path; the key itself goes in `private-key: {key-data: ...}`")
        }
        OptionType::PrivateKey => value.text(what).map(drop),
        OptionType::LoginShell if LOGIN_SHELLS.contains(&value.text(what)?) => Ok(()),
        OptionType::LoginShell => refuse(&format!("choose from {}", LOGIN_SHELLS.join(", "))),
        OptionType::Fingerprint => fingerprint(value).map(drop),
        OptionType::FolderName => match value.text(what)? {
            name if name.contains('/') || ["", ".", ".."].contains(&name) => {
                refuse("give a folder's name, not a path; it is made inside `tmpdir`")
            }
            _ => Ok(()),
        },
    }
}
