//! Decides whether a `Host` or `Match` line applies.

use std::net::IpAddr;
use std::process::{Command, Stdio};
use std::sync::PoisonError;
use std::time::{Duration, Instant};

use tracing::debug;
use wildmatch::WildMatch;

use super::{Config, Settings, file_and_line, invalid, needs_native};
use crate::model::{Error, Result, Span, describe_io, kind};

/// A `Match exec` command may fetch a certificate, and wait for a login in a browser.
const EXEC_TIMEOUT: Duration = Duration::from_secs(120);

/// A list of wildcard patterns, each with whether it is negated.
pub struct Patterns(Vec<(bool, WildMatch)>);

/// One test of a `Match` line, such as `host *.example.com`.
pub struct Criterion {
    negated: bool,
    name: String,
    argument: String,
}

impl Patterns {
    pub fn new<'a>(patterns: impl Iterator<Item = &'a str>) -> Self {
        let compile =
            |it: &str| (it.starts_with('!'), WildMatch::new(it.strip_prefix('!').unwrap_or(it)));
        Self(patterns.map(compile).collect())
    }

    pub fn matches(&self, name: &str) -> bool {
        let mut hits = self.0.iter().filter(|(_, pattern)| pattern.matches(name)).peekable();
        hits.peek().is_some() && hits.all(|(negated, _)| !negated)
    }
}

pub fn parse(words: Vec<String>, place: &Span) -> Result<Vec<Criterion>> {
    let mut words = words.into_iter();
    let mut criteria = Vec::new();
    while let Some(word) = words.next() {
        let (name, joined) = word.split_once('=').map_or((&*word, None), |(a, b)| (a, Some(b)));
        let negated = name.starts_with('!');
        let name = name.trim_start_matches('!').to_lowercase();
        let argument = match joined {
            Some(argument) => argument.to_owned(),
            None if ["all", "canonical", "final"].contains(&&*name) => String::new(),
            None => {
                words.next().ok_or_else(|| invalid(place, format!("Match {name} has no value")))?
            }
        };
        criteria.push(Criterion { negated, name, argument });
    }
    Ok(criteria)
}

impl Criterion {
    pub fn wants_final_pass(&self) -> bool {
        self.name == "final"
    }
}

impl Config {
    /// Returns whether all criteria hold. It stops at the first that fails, so that a command after
    /// that is not run.
    pub(super) fn matches_criteria(
        &self,
        criteria: &[Criterion],
        place: &Span,
        settings: &Settings,
    ) -> Result<bool> {
        for Criterion { negated, name, argument } in criteria {
            let lists = |value: &str| Patterns::new(argument.split(',')).matches(value);
            let lists_host = |host: &str| {
                Patterns::new(argument.to_lowercase().split(',')).matches(&host.to_lowercase())
            };
            let holds = match name.as_str() {
                "all" => true,
                "canonical" | "final" => settings.host.is_some(),
                "host" => lists_host(&settings.host()),
                "originalhost" => lists_host(settings.name),
                "user" => lists(settings.user()),
                "localuser" => lists(&settings.workstation.user),
                "tagged" => lists(settings.word("tag").unwrap_or_default()),
                "sessiontype" => lists("exec"),
                "localnetwork" => is_on_network(argument).ok_or_else(|| {
                    invalid(place, "localnetwork takes networks, such as 10.0.0.0/8")
                })?,
                "exec" => self.succeeds(settings.command(argument, place)?, place, settings)?,
                _ => return Err(needs_native(place, &format!("`Match {name}`"))),
            };
            if holds == *negated {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub fn without_commands(self) -> Self {
        Self { runs_no_commands: true, ..self }
    }

    fn succeeds(&self, command: String, place: &Span, settings: &Settings) -> Result<bool> {
        if self.runs_no_commands {
            return Err(Error::new(kind::UNDETERMINED, "a check runs no `Match exec`"));
        }
        let mut exec_results = self.exec_results.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(succeeded) = exec_results.get(&command) {
            return Ok(*succeeded);
        }
        let failed = |why: &str| invalid(place, format!("the command of `Match exec` {why}"));
        let mut shell = Command::new(settings.workstation.shell());
        shell
            .args(["-c", &command])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let mut child = shell
            .spawn()
            .map_err(|error| failed(&format!("did not start: {}", describe_io(&error))))?;
        let start = Instant::now();
        let status = loop {
            match child.try_wait() {
                Ok(Some(status)) => break status,
                Ok(None) if start.elapsed() < EXEC_TIMEOUT => {
                    std::thread::sleep(Duration::from_micros(200) + start.elapsed() / 20);
                }
                _ => {
                    let _ = child.kill().and_then(|()| child.wait());
                    return Err(failed(&format!(
                        "did not end within {} s",
                        EXEC_TIMEOUT.as_secs()
                    )));
                }
            }
        };
        let code = status.code().ok_or_else(|| failed("was killed"))?;
        debug!(
            "ssh_config: `Match exec` at {} exited with {code} ({:.1?})",
            file_and_line(place),
            start.elapsed()
        );
        Ok(*exec_results.entry(command).or_insert(code == 0))
    }
}

/// Returns whether this machine has an address in one of the networks, or `None` if they are
/// malformed.
fn is_on_network(networks: &str) -> Option<bool> {
    let bits = |address: IpAddr| match address {
        IpAddr::V4(address) => (32, u128::from(address.to_bits())),
        IpAddr::V6(address) => (128, address.to_bits()),
    };
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let own = Vec::from_iter(interfaces.filter_map(|interface| {
        let address = interface.address?;
        let v4 = address.as_sockaddr_in().map(|it| IpAddr::V4(it.ip()));
        v4.or(address.as_sockaddr_in6().map(|it| IpAddr::V6(it.ip()))).map(bits)
    }));
    let mut found = false;
    for network in networks.split(',') {
        let (address, length) =
            network.split_once('/').map_or((network, None), |(a, b)| (a, Some(b)));
        let (width, network): (u32, _) = bits(address.parse().ok()?);
        let spare = width.checked_sub(length.map_or(Ok(width), str::parse).ok()?)?;
        found |= own.iter().any(|it| it.0 == width && (it.1 ^ network).unbounded_shr(spare) == 0);
    }
    Some(found)
}
