//! The addresses and names that a worker may connect to, as `--allow` lists them.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;
use nix::ifaddrs::getifaddrs;
use wildmatch::WildMatch;

use crate::model::{Error, Result, kind};

/// The `issue_code` of the error of a target that a worker may not connect to.
pub(super) const NOT_ALLOWED_CODE: &str = "NOT_ALLOWED";
pub(super) const NOT_ALLOWED_HINT: &str =
    "check the target's address and its `pool`, or add the address to the worker's --allow";

/// The networks, and the patterns of names, that may be connected to.
///
/// The worker's own addresses and link-local ones, where clouds hand out credentials, are allowed
/// only if they are listed singly. No name and no wider network leads to them.
pub struct AllowList {
    networks: Vec<IpNet>,
    names: Vec<WildMatch>,
}

/// Why a host may not be connected to.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NotAllowed {
    #[error("its address {0} is outside the worker's --allow")]
    Address(IpAddr),
    #[error(
        "its address {0} is the worker's own or link-local, and --allow does not list it singly"
    )]
    SpecialAddress(IpAddr),
    #[error("it is reached through a proxy, and its name matches nothing in the worker's --allow")]
    Name,
}

impl AllowList {
    pub fn parse(entries: &[String]) -> Result<Self> {
        let mut list = Self { networks: Vec::new(), names: Vec::new() };
        for entry in entries.iter().map(|entry| entry.trim()) {
            let invalid = |hint: String| {
                let msg = format!("'{entry}' in --allow is not an address, a network or a name");
                Error::new(kind::CLI, msg).hint(hint)
            };
            match entry.parse::<IpNet>().or(entry.parse::<IpAddr>().map(IpNet::from)) {
                Ok(network) if network != network.trunc() => {
                    let (whole, single) = (network.trunc(), network.addr());
                    return Err(invalid(format!(
                        "write {whole} for the network, or {single} alone"
                    )));
                }
                Ok(network) => list.networks.push(network),
                Err(_) if is_name_pattern(entry) => list.names.push(WildMatch::new(&normal(entry))),
                Err(_) => {
                    return Err(invalid("write 10.1.2.3, 10.1.0.0/16 or '*.example.com'".into()));
                }
            }
        }
        Ok(list)
    }

    /// Returns those of a host's addresses that may be connected to. Fails if it has only others.
    pub(super) fn filter(
        &self,
        host: &str,
        addresses: Vec<SocketAddr>,
    ) -> Result<Vec<SocketAddr>, NotAllowed> {
        let has_allowed_name = self.has_name(host);
        let mut refusal = None;
        let mut allowed = Vec::new();
        for address in addresses {
            match self.judge(address.ip(), has_allowed_name) {
                Ok(()) => allowed.push(address),
                Err(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        refusal.filter(|_| allowed.is_empty()).map_or(Ok(allowed), Err)
    }

    /// Judges a host whose name a jump host or a proxy will resolve, out of the worker's sight.
    pub(super) fn check_unresolved(&self, host: &str) -> Result<(), NotAllowed> {
        match host.parse() {
            Ok(address) => self.judge(address, false),
            Err(_) if self.has_name(host) => Ok(()),
            Err(_) => Err(NotAllowed::Name),
        }
    }

    fn has_name(&self, host: &str) -> bool {
        let name = normal(host);
        host.parse::<IpAddr>().is_err() && self.names.iter().any(|pattern| pattern.matches(&name))
    }

    fn judge(&self, address: IpAddr, has_allowed_name: bool) -> Result<(), NotAllowed> {
        let address = address.to_canonical();
        if self.networks.contains(&address.into()) {
            Ok(())
        } else if !has_allowed_name && !self.networks.iter().any(|it| it.contains(&address)) {
            Err(NotAllowed::Address(address))
        } else if is_special(address) {
            Err(NotAllowed::SpecialAddress(address))
        } else {
            Ok(())
        }
    }
}

fn normal(name: &str) -> String {
    name.trim_end_matches('.').to_ascii_lowercase()
}

/// `10.1.*` is no such pattern: it is meant as a network, and would match `10.1.example.net`.
fn is_name_pattern(entry: &str) -> bool {
    let has_letter = entry.contains(|c: char| c.is_ascii_alphabetic());
    (has_letter || entry == "*")
        && entry.chars().all(|c| c.is_ascii_alphanumeric() || "*?._-".contains(c))
}

/// Returns whether the address is link-local or this machine's own. If the interfaces cannot be
/// listed, any address may be its own.
fn is_special(address: IpAddr) -> bool {
    let is_link_local = match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    let is_own = || {
        let Ok(interfaces) = getifaddrs() else { return true };
        interfaces.filter_map(|interface| interface.address).any(|own| {
            own.as_sockaddr_in().is_some_and(|own| own.ip() == address)
                || own.as_sockaddr_in6().is_some_and(|own| own.ip() == address)
        })
    };
    is_link_local || address.is_loopback() || address.is_unspecified() || is_own()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(entries: &str) -> Result<AllowList> {
        AllowList::parse(&Vec::from_iter(entries.split(',').map(str::to_owned)))
    }

    /// Returns the addresses that are left, or the reason why none is.
    fn verdict(entries: &str, host: &str, addresses: &str) -> String {
        let addresses = addresses.split(' ').map(|it| SocketAddr::new(it.parse().unwrap(), 22));
        match list(entries).unwrap().filter(host, addresses.collect()) {
            Ok(left) => Vec::from_iter(left.iter().map(|it| it.ip().to_string())).join(" "),
            Err(reason) => reason.to_string(),
        }
    }

    #[test]
    fn a_host_is_judged_by_its_name_or_by_each_address() {
        let entries = "198.51.100.0/24, *.EU.example.com";
        assert_eq!(verdict(entries, "any", "203.0.113.1 198.51.100.7"), "198.51.100.7");
        assert_eq!(verdict(entries, "any", "::ffff:198.51.100.7"), "::ffff:198.51.100.7");
        assert_eq!(verdict(entries, "Web.eu.example.com.", "203.0.113.1"), "203.0.113.1");
        for host in ["eu.example.com", "web.eu.example.com.example.net", "203.0.113.1"] {
            assert!(verdict(entries, host, "203.0.113.1").contains("outside"), "{host}");
        }
        assert!(verdict("*", "203.0.113.1", "203.0.113.1").contains("outside"));
    }

    #[test]
    fn the_worker_itself_and_link_local_addresses_must_be_listed_singly() {
        for address in ["127.0.0.1", "::ffff:127.0.0.2", "0.0.0.0", "169.254.7.7", "::1", "fe80::1"]
        {
            assert!(verdict("*,0.0.0.0/0,::/0", "web", address).contains("singly"), "{address}");
        }
        assert_eq!(verdict("127.0.0.1", "web", "::1 127.0.0.1"), "127.0.0.1");
    }

    #[test]
    fn behind_a_proxy_a_name_counts_only_as_a_name() {
        let list = list("198.51.100.0/24,*.example.com").unwrap();
        assert_eq!(list.check_unresolved("198.51.100.7"), Ok(()));
        assert_eq!(list.check_unresolved("web.example.com"), Ok(()));
        assert_eq!(list.check_unresolved("web"), Err(NotAllowed::Name));
    }

    #[test]
    fn what_only_looks_like_a_network_is_refused() {
        for entry in ["10.1.*", "10.1.0.0/33", "10.1.0.5/16", "10.1", "", "a b", "web:22"] {
            assert!(list(entry).is_err(), "{entry}");
        }
    }
}
