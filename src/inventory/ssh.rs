//! Combines a target's SSH options with ssh_config, and follows its jump hosts. As with options on
//! ssh's command line, the inventory's win over ssh_config's, and apply to the target but not to
//! the hosts on the way.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use tracing::Level;

use super::ssh_config::{Config, Setting, Settings, file_and_line, needs_native};
use super::uri::Uri;
use crate::model::{
    AlgorithmList, Algorithms, Asking, Credentials, Error, Family, HostKeyCheck, HostKeys,
    PrivateKey, Result, Route, Secret, Span, SshServer, Workstation, kind,
};

const AGENT_VARIABLE: &str = "SSH_AUTH_SOCK";
const MAX_JUMPS: usize = 16;
/// The default seconds between keepalives, and how many may be missed. A link that stays silent for
/// a minute is dead.
const KEEPALIVE: (u64, u64) = (15, 3);
const USER_FILES: [&str; 2] = ["~/.ssh/known_hosts", "~/.ssh/known_hosts2"];
const SYSTEM_FILES: [&str; 2] = ["/etc/ssh/ssh_known_hosts", "/etc/ssh/ssh_known_hosts2"];

/// The options that the inventory and the flags set for a server. ssh_config supplies the rest.
#[derive(Default)]
pub struct InventoryOptions<'a> {
    pub host: &'a str,
    pub user: Option<&'a str>,
    pub port: Option<u16>,
    pub password: Option<Secret>,
    pub private_key: Option<PrivateKey>,
    pub host_key_check: Option<bool>,
    /// The `proxyjump` option, and where it is written.
    pub jumps: Option<(&'a str, &'a Span)>,
    pub is_jump_host: bool,
    pub load_config: bool,
    pub batch_mode: bool,
    pub connect_timeout: Option<Duration>,
    /// The connect timeout to use if neither `connect_timeout` nor ssh_config sets one.
    pub default_timeout: Duration,
    /// The lists of ciphers, host key types, key exchanges and MACs, in that order.
    pub algorithms: [Option<Vec<String>>; 4],
}

/// Resolves SSH servers for a run. It reads ssh_config once, and gives targets with the same jump
/// hosts the same values.
pub struct SshResolver {
    workstation: Arc<Workstation>,
    config: OnceLock<Result<Config>>,
    no_config: Config,
    /// The jump hosts, by the chain that leads to each and by whether ssh_config is read.
    jumps: Mutex<HashMap<(String, bool), Arc<SshServer>>>,
}

impl SshResolver {
    pub fn new(workstation: Arc<Workstation>) -> Self {
        Self {
            workstation,
            config: OnceLock::new(),
            no_config: Config::default(),
            jumps: Mutex::default(),
        }
    }

    /// Keeps `Match exec` from running anything, which leaves a target that depends on one
    /// undetermined. This must be called before the first target is resolved.
    pub fn run_no_commands(&self) {
        self.config.get_or_init(|| Config::load(&self.workstation).map(Config::without_commands));
    }

    /// Returns the settings of ssh_config that apply to a server.
    pub fn settings<'a>(&'a self, given: &InventoryOptions<'a>) -> Result<Settings<'a>> {
        let config = if given.load_config && !given.host.is_empty() {
            self.config.get_or_init(|| Config::load(&self.workstation)).as_ref()
        } else {
            Ok(&self.no_config)
        };
        config.map_err(Error::clone)?.settings(
            given.host,
            (given.user, given.port),
            &self.workstation,
        )
    }

    /// Resolves a server and its jump hosts. `open_chains` are the chains of jumps that are being
    /// followed already, by which a loop is noticed.
    pub fn server(&self, mut given: InventoryOptions, open_chains: &[&str]) -> Result<SshServer> {
        let settings = self.settings(&given)?;
        let positive = |keyword| settings.number(keyword).filter(|number| *number > 0);
        let configured = positive("connecttimeout").map(Duration::from_secs);
        let connect_timeout = given.connect_timeout.or(configured).unwrap_or(given.default_timeout);
        let route = self.route(&given, &settings, connect_timeout, open_chains)?;
        refuse_unsupported(&settings, &route)?;
        let [encryption, host_key, kex, mac] = std::mem::take(&mut given.algorithms);
        let list = |named: Option<_>, keyword| match (named, settings.word(keyword)) {
            (Some(names), _) => AlgorithmList::Named(names),
            (None, Some(patterns)) => AlgorithmList::Patterns(patterns.into()),
            (None, None) => AlgorithmList::Standard,
        };
        // The whole inventory is resolved here, so these are logged only once a server is dialled.
        let provenance = if tracing::enabled!(Level::DEBUG) {
            provenance(&given, &settings)
        } else {
            Vec::new()
        };
        Ok(SshServer {
            provenance,
            host: settings.host(),
            port: settings.port(),
            user: settings.user().into(),
            route,
            host_keys: self.host_keys(given.host_key_check, &settings)?,
            credentials: self.credentials(given, &settings)?,
            algorithms: Algorithms {
                encryption: list(encryption, "ciphers"),
                host_key: list(host_key, "hostkeyalgorithms"),
                kex: list(kex, "kexalgorithms"),
                mac: list(mac, "macs"),
            },
            connect_timeout,
            keepalive: (
                Duration::from_secs(positive("serveraliveinterval").unwrap_or(KEEPALIVE.0)),
                positive("serveralivecountmax").unwrap_or(KEEPALIVE.1) as usize,
            ),
        })
    }

    fn route(
        &self,
        given: &InventoryOptions,
        settings: &Settings,
        timeout: Duration,
        open_chains: &[&str],
    ) -> Result<Route> {
        let (chain, place) = match (given.jumps, settings.proxy()) {
            (Some((chain, place)), _) if !chain.eq_ignore_ascii_case("none") => {
                (chain.to_owned(), place)
            }
            (None, Some(proxy)) if proxy.keyword == "proxyjump" => {
                (settings.text(proxy.word(), &proxy.place)?, &proxy.place)
            }
            (None, Some(proxy)) => {
                return settings.command(proxy.word(), &proxy.place).map(Route::Command);
            }
            _ if settings.is("addressfamily", "inet") => return Ok(Route::Direct(Family::V4)),
            _ if settings.is("addressfamily", "inet6") => return Ok(Route::Direct(Family::V6)),
            _ => return Ok(Route::Direct(Family::Any)),
        };
        let known = || self.jumps.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (chain.clone(), given.load_config);
        if let Some(jump) = known().get(&key) {
            return Ok(Route::Jump(jump.clone()));
        }
        let (earlier, last) = chain.rsplit_once(',').map_or((None, &*chain), |(a, b)| (Some(a), b));
        let uri = Uri::parse(last.trim(), None).map_err(|error| error.at(place))?;
        let is_plain = uri.password.is_none() && uri.scheme.as_deref().is_none_or(|it| it == "ssh");
        let Some(host) = uri.host.as_deref().filter(|_| is_plain) else {
            let msg = format!("{place}: '{}' is not a jump host", uri.text);
            return Err(Error::new(kind::VALIDATION, msg)
                .hint("write [user@]host[:port], with commas between several and no password"));
        };
        if open_chains.contains(&&*chain) || open_chains.len() >= MAX_JUMPS {
            let msg = format!("the jump hosts form a loop, or are over {MAX_JUMPS}, at {host}");
            return Err(Error::new(kind::VALIDATION, msg).at(place).hint(format!(
                "put `Host {host}` with `ProxyJump none` above this in ssh_config"
            )));
        }
        let jump = InventoryOptions {
            host,
            user: uri.user.as_deref(),
            port: uri.port,
            jumps: earlier.map(|earlier| (earlier, place)),
            is_jump_host: true,
            load_config: given.load_config,
            default_timeout: timeout,
            ..InventoryOptions::default()
        };
        let jump = Arc::new(self.server(jump, &[open_chains, &[&chain]].concat())?);
        known().insert(key, jump.clone());
        Ok(Route::Jump(jump))
    }

    fn credentials(&self, given: InventoryOptions, settings: &Settings) -> Result<Credentials> {
        let uses_keys = given.private_key.is_some()
            || !settings.is("pubkeyauthentication", "no")
                && settings
                    .word("preferredauthentications")
                    .is_none_or(|it| it.contains("publickey"));
        let paths = |keyword| -> Result<Vec<PathBuf>> {
            let named = settings.all(keyword).into_iter().filter(|it| uses_keys && !it.is_none());
            named.map(|it| settings.path(it.word(), &it.place)).collect()
        };
        let socket = |setting: &Setting| match setting.word() {
            "none" => Ok(None),
            name if name == AGENT_VARIABLE || name.starts_with('$') && !name.starts_with("${") => {
                Ok(self.workstation.var(name.trim_start_matches('$')).map(PathBuf::from))
            }
            path => settings.path(path, &setting.place).map(Some),
        };
        let fallback = self.workstation.var(AGENT_VARIABLE).filter(|_| given.load_config);
        let agent =
            settings.get("identityagent").map_or(Ok(fallback.map(PathBuf::from)), socket)?;
        let forward = settings.get("forwardagent").filter(|_| !given.is_jump_host);
        let forwarded_agent = match forward.map(|it| it.word().to_lowercase()).as_deref() {
            Some("yes" | "true") => agent.clone(),
            Some("no" | "false") => None,
            _ => forward.map_or(Ok(None), socket)?,
        };
        let files = paths("identityfile")?.into_iter().map(PrivateKey::File);
        Ok(Credentials {
            password: given.password,
            default_keys: uses_keys
                && given.private_key.is_none()
                && settings.get("identityfile").is_none(),
            keys: given.private_key.into_iter().chain(files).collect(),
            certificates: paths("certificatefile")?,
            agent: agent.filter(|_| uses_keys),
            forwarded_agent,
            identities_only: settings.is("identitiesonly", "yes"),
            asking: match (settings.is("batchmode", "yes"), given.batch_mode) {
                (true, _) => Asking::Nothing,
                (false, true) => Asking::Sparingly,
                (false, false) => Asking::Anything,
            },
        })
    }

    fn host_keys(&self, check: Option<bool>, settings: &Settings) -> Result<HostKeys> {
        let files = |keyword, fallback: [&str; 2]| match settings.get(keyword) {
            Some(setting) if setting.is_none() => Ok(Vec::new()),
            Some(Setting { words, place, .. }) => {
                words.iter().map(|it| settings.path(it, place)).collect()
            }
            None => {
                Ok(fallback.map(|it| self.workstation.expand(it, &self.workstation.cwd)).into())
            }
        };
        Ok(HostKeys {
            check: match (check, settings.word("stricthostkeychecking")) {
                (Some(false), _) => HostKeyCheck::Off,
                (None, Some("no" | "off" | "accept-new")) => HostKeyCheck::AcceptNew,
                (None, None | Some("ask")) if !settings.is("batchmode", "yes") => HostKeyCheck::Ask,
                _ => HostKeyCheck::Strict,
            },
            alias: settings.word("hostkeyalias").map(str::to_lowercase),
            user_files: files("userknownhostsfile", USER_FILES)?,
            system_files: files("globalknownhostsfile", SYSTEM_FILES)?,
            hash_names: settings.is("hashknownhosts", "yes"),
        })
    }
}

/// Says, for the debug log, where the settings that decide which server is reached came from. No line
/// of ssh_config is quoted, since a command in one may hold a password.
fn provenance(given: &InventoryOptions, settings: &Settings) -> Vec<String> {
    let mut lines = Vec::new();
    if !given.load_config {
        lines.push("ssh_config: not read, since `load-config` is false".to_owned());
    }
    for header in settings.applied_headers() {
        lines.push(format!("ssh_config: the block at {} applies", file_and_line(header)));
    }
    let from_given = if given.is_jump_host {
        "from the list of jump hosts"
    } else {
        "from the inventory or the command line"
    };
    let from_config = |setting: &Setting| format!("from {}", file_and_line(&setting.place));
    let source = |is_given: bool, keyword| match settings.get(keyword) {
        _ if is_given => from_given.to_owned(),
        Some(setting) => from_config(setting),
        None => "by default".to_owned(),
    };
    let host_source = source(settings.get("hostname").is_none(), "hostname");
    lines.push(format!("the host is {}, {host_source}", settings.host()));
    lines.push(format!(
        "the port is {}, {}",
        settings.port(),
        source(given.port.is_some(), "port")
    ));
    lines.push(format!(
        "the user is {}, {}",
        settings.user(),
        source(given.user.is_some(), "user")
    ));
    if given.jumps.is_some() {
        lines.push(format!("the route is {from_given}"));
    } else if let Some(proxy) = settings.proxy() {
        lines.push(format!("the route is {}", from_config(proxy)));
    }
    lines
}

/// Refuses the keywords that Volley does not implement and cannot ignore, since that could reach
/// the wrong machine or trust the wrong key.
fn refuse_unsupported(settings: &Settings, route: &Route) -> Result<()> {
    let host = settings.host();
    let is_short = host.parse::<IpAddr>().is_err()
        && host.matches('.').count() as u64 <= settings.number("canonicalizemaxdots").unwrap_or(1);
    let is_completed = settings.is("canonicalizehostname", "always")
        || settings.is("canonicalizehostname", "yes") && matches!(route, Route::Direct(_));
    let passes_socket = settings.is("proxyusefdpass", "yes") && matches!(route, Route::Command(_));
    for (name, matters) in [
        ("CanonicalDomains", is_short && is_completed),
        ("ProxyUseFdpass", passes_socket),
        ("RevokedHostKeys", true),
    ] {
        if matters
            && let Some(setting) = settings.get(&name.to_lowercase()).filter(|it| !it.is_none())
        {
            return Err(needs_native(&setting.place, name));
        }
    }
    Ok(())
}
