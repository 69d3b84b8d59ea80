//! Notices a selection that has a machine twice: by its name, and by an address that is not in the
//! inventory. Targets that have been given names of their own are always kept apart.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::{Events, Route, SshServer, Target, Transport, Warning};

/// The machine on which a target's steps run, as far as its settings tell.
#[derive(PartialEq, Eq, Hash)]
enum Machine {
    Workstation,
    Server {
        pool: Option<String>,
        host: String,
        port: u16,
    },
    /// A container, by its `machine_identity`.
    Container(String),
}

/// Removes each bare address that is the same login on the same machine as another of the targets.
/// Warns of one that is only on the same machine.
pub fn drop_repeated_addresses(
    targets: &mut Vec<(usize, Arc<Target>)>,
    is_bare_address: impl Fn(usize) -> bool,
    events: &Events,
) {
    if targets.len() < 2 || !targets.iter().any(|(id, _)| is_bare_address(*id)) {
        return;
    }
    let mut seen: HashMap<Machine, Vec<Arc<Target>>> = HashMap::new();
    for (_, named) in targets.iter().filter(|(id, _)| !is_bare_address(*id)) {
        if let Some(machine) = machine(named) {
            seen.entry(machine).or_default().push(named.clone());
        }
    }
    targets.retain(|(id, target)| {
        let Some(machine) = machine(target).filter(|_| is_bare_address(*id)) else { return true };
        let others = seen.entry(machine).or_default();
        let warn = |msg| events.warn(Warning::new("same_target", msg));
        let name = &target.name;
        if let Some(same) = others.iter().find(|other| is_same_login(target, other)) {
            warn(format!("{name} is the address of {0}, so only {0} is acted on", same.name));
            return false;
        }
        if let Some(other) = others.first() {
            warn(format!(
                "{name} seems to be the same machine as {}, and both are acted on; name only one \
                 of them to act there once",
                other.name
            ));
        }
        others.push(target.clone());
        true
    });
}

fn machine(target: &Target) -> Option<Machine> {
    let (host, port) = match &target.transport {
        Transport::Local(_) => return Some(Machine::Workstation),
        Transport::Ssh(options) => (options.server.host.as_str(), options.server.port),
        Transport::Winrm(options) => (target.host.as_deref()?, options.port),
        Transport::Container(_) => return Some(Machine::Container(target.machine_identity())),
        Transport::Remote(_) | Transport::Unsupported { .. } => return None,
    };
    let pool = target.pool_name().map(str::to_owned);
    Some(Machine::Server { pool, host: normalized_host(host), port })
}

/// Returns a spelling of the host that is the same for equal names and equal addresses.
fn normalized_host(host: &str) -> String {
    host.parse::<std::net::IpAddr>().map_or_else(|_| host.to_lowercase(), |it| it.to_string())
}

/// Returns whether two targets log in to the same place as the same user. Local targets never do,
/// since each may stand for something else on this machine. Nor do two different aliases from
/// ssh_config, which are names of their own.
fn is_same_login(one: &Target, other: &Target) -> bool {
    let run_as = |target: &Target| target.transport.shell().map(|shell| shell.run_as.clone());
    let is_same_route = match (&one.transport, &other.transport) {
        (Transport::Ssh(one), Transport::Ssh(other)) => {
            one.native.as_ref().map(|it| &it.command) == other.native.as_ref().map(|it| &it.command)
                && is_same_server(&one.server, &other.server)
        }
        (Transport::Winrm(ours), Transport::Winrm(theirs)) => {
            ours.user == theirs.user
                && one.host.as_deref().map(normalized_host)
                    == other.host.as_deref().map(normalized_host)
        }
        (Transport::Container(one), Transport::Container(other)) => {
            one.shell.login == other.shell.login
        }
        _ => false,
    };
    let are_two_aliases = is_alias(one) && is_alias(other) && one.host != other.host;
    is_same_route && !are_two_aliases && run_as(one) == run_as(other)
}

/// Returns whether ssh_config maps the target's host to another one.
fn is_alias(target: &Target) -> bool {
    let Transport::Ssh(options) = &target.transport else { return false };
    target.host.as_deref().map(normalized_host) != Some(normalized_host(&options.server.host))
}

fn is_same_server(one: &SshServer, other: &SshServer) -> bool {
    let is_same_route = match (&one.route, &other.route) {
        (Route::Direct(_), Route::Direct(_)) => true,
        (Route::Jump(one), Route::Jump(other)) => is_same_server(one, other),
        (Route::Command(one), Route::Command(other)) => one == other,
        _ => false,
    };
    is_same_route
        && normalized_host(&one.host) == normalized_host(&other.host)
        && one.port == other.port
        && one.user == other.user
}
