//! The setting `pool`, and the options of a target that workers reach.
//!
//! A worker takes only the options that concern the target. Both ends apply the same rule: the
//! controller so that a mistake has its place in the inventory, and the worker because it does not
//! rely on the controller.

use std::sync::Arc;

use serde_json::json;

use super::ssh::SshResolver;
use super::{options, sensitive, transport};
use crate::model::{
    Error, Errors, Json, JsonMap, PoolRoute, Result, Span, Transport, Workstation, kind,
};
use crate::yaml::{Data, Node};

const MAX_NAME_LENGTH: usize = 64;

/// The options that are sent to a worker, unless `obstacle` objects to their value.
const SENT_OPTIONS: &[&str] = &[
    "basic-auth-only",
    "cleanup",
    "connect-timeout",
    "disconnect-timeout",
    "encryption-algorithms",
    "extensions",
    "host",
    "host-key-check",
    "interpreters",
    "kex-algorithms",
    "login-shell",
    "mac-algorithms",
    "password",
    "port",
    "private-key",
    "realm",
    "run-as",
    "run-as-command",
    "script-dir",
    "ssl",
    "ssl-fingerprint",
    "start-ahead",
    "sudo-executable",
    "sudo-password",
    "tmpdir",
    "tty",
    "user",
];

/// Returns whether the text can name a pool. Such a name is part of NATS's subjects.
pub fn is_pool_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "_-".contains(c);
    (1..=MAX_NAME_LENGTH).contains(&name.len())
        && !name.starts_with('-')
        && name.chars().all(is_plain)
}

/// Reads the value of `pool`, which is a name, or `false` for a target that is reached directly.
pub(super) fn name(node: &Node) -> Result<Option<&str>> {
    sensitive::refuse(node, "a pool's name")?;
    // YAML takes `no` for false, but it is also a country, and must not mean "connect directly".
    let is_false = node.scalar() == Some(&Json::Bool(false));
    match node.as_typed() {
        typed if is_false && typed.is_none_or(|it| it.eq_ignore_ascii_case("false")) => Ok(None),
        Some(name) if is_pool_name(name) && name != "true" => Ok(Some(name)),
        _ => Err(Error::new(kind::VALIDATION, "'pool' is not valid").at(&node.span).hint(
            "give the name that the workers have after --pool, in lower-case letters, digits, _ and \
             -; or false, to connect directly",
        )),
    }
}

/// Builds the controller's view of a target in a pool, from its merged options.
pub(super) fn route(
    pool: &str,
    transport_name: &str,
    map: &Node,
    servers: &SshResolver,
    workstation: &Workstation,
) -> Result<(Transport, PoolRoute)> {
    let sent = sent_options(transport_name, map)?;
    let route =
        PoolRoute { name: pool.into(), options: Json::from(sent.clone()).to_string().into() };
    let has_user = map.get("user").and_then(Node::as_str).is_some_and(|user| !user.is_empty());
    // It is the worker's ssh_config that applies, and that may name the user.
    let mut own = sent;
    own.insert("load-config".into(), json!(false));
    let mut transport = build(transport_name, own, servers, workstation)?;
    if let Transport::Ssh(options) = &mut transport {
        // Only the worker's known_hosts are read, and each target would have its own copy of these.
        options.server.host_keys.user_files = Vec::new();
        options.server.host_keys.system_files = Vec::new();
        if !has_user {
            options.shell.login.clear();
        }
    }
    Ok((transport, route))
}

/// Builds the transports of the targets that a controller names to this worker.
pub struct WorkerResolver {
    servers: SshResolver,
    workstation: Arc<Workstation>,
}

impl WorkerResolver {
    pub fn new(workstation: Arc<Workstation>) -> Self {
        Self { servers: SshResolver::new(workstation.clone()), workstation }
    }

    /// Applies this machine's ssh_config to the options, or refuses them.
    pub fn transport(&self, name: &str, options: JsonMap) -> Result<Transport> {
        let sent = sent_options(name, &node(options))?;
        build(name, sent, &self.servers, &self.workstation)
    }
}

fn node(options: JsonMap) -> Node {
    Node::from_json(options.into(), &Span::nowhere("the request"))
}

fn build(
    name: &str,
    options: JsonMap,
    servers: &SshResolver,
    workstation: &Workstation,
) -> Result<Transport> {
    let given = node(options);
    let defaults = options::defaults(name);
    let entries = defaults.entries().chain(given.entries());
    let entries = entries.map(|(key, entry)| (key.clone(), entry.clone()));
    let map = &Node { data: Data::map(entries.collect()), span: given.span.clone() };
    match name {
        "ssh" => transport::ssh(map, servers, workstation, &workstation.cwd),
        _ => transport::build(name, map, workstation, &workstation.cwd),
    }
}

/// Returns the options that a worker gets, and fails if it must not obey one of them.
fn sent_options(transport: &str, map: &Node) -> Result<JsonMap> {
    if !["ssh", "winrm"].contains(&transport) {
        let msg = format!("a worker reaches targets only by ssh and winrm, not by {transport}");
        return Err(Error::new(kind::VALIDATION, msg).hint(
            "give this target `pool: false` in its own config, to run it from this machine",
        ));
    }
    options::check_options(transport, map)?;
    let mut errors = Errors::default();
    let mut sent = JsonMap::new();
    for (name, entry) in map.entries() {
        let value = &entry.value;
        if options::is_default(value) || !options::takes(transport, name) {
            continue;
        }
        if let Some((why, hint)) = obstacle(transport, name, value, map) {
            let msg = format!("a target in a pool cannot have this '{name}': {why}");
            errors.add(Error::new(kind::VALIDATION, msg).at(&value.span).hint(hint));
        } else if name == "ssl-fingerprint" {
            // YAML may have read it as a number.
            sent.insert(name.clone(), hex::encode(options::fingerprint(value)?).into());
        } else if SENT_OPTIONS.contains(&name.as_str()) {
            sent.insert(name.clone(), value.to_json());
        }
    }
    errors.finish().map(|()| sent)
}

/// Returns why a worker must not obey an option, and what to do about it.
fn obstacle(
    transport: &str,
    name: &str,
    value: &Node,
    map: &Node,
) -> Option<(&'static str, &'static str)> {
    const RUNS_PROGRAM: &str = "it would run a program on the worker";
    const READS_FILE: &str = "it would read a file on the worker";
    const TRUSTS_HOST: &str = "the worker decides which hosts it trusts";
    const USE_SSH_CONFIG: &str =
        "set it only for the targets that are reached directly; a worker has its own ssh_config";
    let is = |node: Option<&Node>, flag: bool| node.and_then(Node::scalar) == Some(&flag.into());
    let text = value.as_str().unwrap_or_default();
    match name {
        "host" if !is_plain_host(text) => {
            Some(("it is no host name or address", "use letters, digits and the signs . - _ :"))
        }
        "user" if transport == "ssh" && !is_plain_user(text) => {
            Some(("ssh_config may make a path of it", "leave out slashes, and a leading . or -"))
        }
        "private-key" if value.get("key-data").is_none() => Some((
            READS_FILE,
            "set it only for the targets that are reached directly, since a worker has its own keys; \
             or give the key itself, as `key-data`",
        )),
        "cacert" => Some((
            READS_FILE,
            "have the workers' machines trust that authority, or pin the certificate with \
             `ssl-fingerprint`",
        )),
        "host-key-check" if is(Some(value), false) => Some((
            TRUSTS_HOST,
            "put the hosts' keys in the workers' known_hosts, and set `host-key-check: true` here",
        )),
        "ssl-verify" if is(Some(value), false) => Some((
            TRUSTS_HOST,
            "set `ssl-verify: true`, and pin the certificate with `ssl-fingerprint`",
        )),
        "ssl-fingerprint" if map.get("realm").is_some() => Some((
            "with Kerberos, the worker decides which hosts get its tickets",
            "have the workers' machines trust the certificate's authority",
        )),
        "host-key-algorithms" => Some((TRUSTS_HOST, USE_SSH_CONFIG)),
        "native-ssh" if is(Some(value), true) => Some((RUNS_PROGRAM, USE_SSH_CONFIG)),
        "ssh-command" if !is(map.get("native-ssh"), false) => Some((RUNS_PROGRAM, USE_SSH_CONFIG)),
        "load-config" if is(Some(value), false) => {
            Some(("a worker always goes by its own ssh_config", "set `load-config: true` here"))
        }
        "proxyjump" if !text.is_empty() && !text.eq_ignore_ascii_case("none") => Some((
            "the worker chooses its own routes",
            "set `proxyjump: none` here, and put ProxyJump in the workers' ssh_config if they need it",
        )),
        // With the values that are left, these have no effect on a worker.
        "batch-mode" | "copy-command" | "file-protocol" | "load-config" | "native-ssh"
        | "proxyjump" | "smb-port" | "ssh-command" | "ssl-verify" => None,
        _ if SENT_OPTIONS.contains(&name) => None,
        _ => Some((
            "workers do not take it",
            "set it only for the targets that are reached directly",
        )),
    }
}

fn is_plain_host(host: &str) -> bool {
    !host.starts_with(['.', '-'])
        && host.chars().all(|c| c.is_ascii_alphanumeric() || "._-:".contains(c))
}

fn is_plain_user(user: &str) -> bool {
    !user.starts_with(['.', '-']) && !user.contains(|c: char| c == '/' || c.is_control())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(transport: &str, options: Json) -> Result<Json> {
        sent_options(transport, &node(options.as_object().unwrap().clone())).map(Json::from)
    }

    #[test]
    fn no_option_makes_a_worker_run_a_program_read_a_file_or_trust_a_host() {
        let pin = "ab".repeat(32);
        for (transport, options) in [
            ("local", json!({})),
            ("docker", json!({"host": "web"})),
            ("remote", json!({})),
            ("ssh", json!({"native-ssh": true})),
            ("ssh", json!({"ssh-command": ["touch", "made"]})),
            ("ssh", json!({"private-key": "/etc/key"})),
            ("ssh", json!({"private-key": {"_plugin": "env_var", "var": "KEY"}})),
            ("ssh", json!({"host-key-check": false})),
            ("ssh", json!({"host-key-algorithms": ["ssh-rsa"]})),
            ("ssh", json!({"load-config": false})),
            ("ssh", json!({"proxyjump": "gate"})),
            ("ssh", json!({"host": "../key"})),
            ("ssh", json!({"host": "-oProxyCommand=x"})),
            ("ssh", json!({"user": "../root"})),
            ("winrm", json!({"cacert": "/etc/ca.pem"})),
            ("winrm", json!({"ssl-verify": false})),
            ("winrm", json!({"ssl-fingerprint": pin, "realm": "EXAMPLE.COM"})),
        ] {
            let error = sent(transport, options.clone()).unwrap_err();
            assert!(
                error.msg.contains("pool") || error.msg.contains("worker"),
                "{options}: {error:?}"
            );
        }
    }

    #[test]
    fn options_that_concern_the_target_are_sent_and_those_without_effect_are_not() {
        let own = json!({"host": "::1", "user": "CORP\\ops", "private-key": {"key-data": "x"}, "tty": true});
        let mut all = own.clone();
        all["native-ssh"] = false.into();
        all["ssh-command"] = "ssh".into();
        all["proxyjump"] = "none".into();
        all["cacert"] = "/etc/ca.pem".into();
        assert_eq!(sent("ssh", all).unwrap(), own);
    }
}
