//! A machine to act on, with every configuration layer and plugin already applied.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::{Error, Json, JsonMap, Result, Secret, SshOptions, Unknown, Value, Workstation, kind};

#[derive(Debug)]
pub struct Target {
    /// Unique within a run. Neither this nor `uri` ever holds the password of a URI.
    pub name: String,
    pub uri: Option<String>,
    pub aliases: Vec<String>,
    pub groups: Vec<String>,
    /// Named on the command line or in a plan, but not in the inventory.
    pub adhoc: bool,
    pub host: Option<String>,
    pub transport: Transport,
    /// The transport's name and options as `inventory show` gives them: without secrets.
    pub shown_config: JsonMap,
    pub vars: JsonMap,
    pub facts: JsonMap,
    /// The vars and facts that have no true value, each with what plans get in its place. A path
    /// starts with `vars` or `facts`, and goes on by the keys of maps. Those two fields have such a
    /// value as it is written, or not at all.
    pub unreadable: Vec<(Vec<String>, Arc<Unknown>)>,
    pub features: Vec<String>,
    pub plugin_hooks: JsonMap,
}

#[derive(Debug)]
pub enum Transport {
    Local(Box<ShellOptions>),
    Ssh(Box<SshOptions>),
    Winrm(Box<WinrmOptions>),
    Remote(RemoteOptions),
    /// Can be listed but not run on. `what` names the missing feature.
    Unsupported {
        name: String,
        what: String,
    },
}

/// The language that a target is spoken to in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Posix,
    PowerShell,
}

/// How to run things once a shell is reached.
#[derive(Debug, Default)]
pub struct ShellOptions {
    pub dialect: Dialect,
    /// Who we are before any `run-as`.
    pub login: String,
    pub tmpdir: Option<String>,
    pub script_dir: Option<String>,
    pub cleanup: bool,
    pub tty: bool,
    /// By file extension, without its dot.
    pub interpreters: IndexMap<String, Vec<String>>,
    /// Further kinds of file that a PowerShell target may run, without their dots.
    pub extensions: Vec<String>,
    pub run_as: Option<String>,
    pub run_as_command: Option<Vec<String>>,
    pub sudo_executable: String,
    pub sudo_password: Option<Secret>,
}

#[derive(Debug)]
pub struct WinrmOptions {
    pub port: u16,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub logon: Logon,
    /// Without it the connection is plain HTTP, and each message is sealed.
    pub tls: Option<Trust>,
    pub connect_timeout: Duration,
    pub shell: ShellOptions,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Logon {
    Ntlm,
    Basic,
    Kerberos { realm: String },
}

/// What makes a listener's certificate acceptable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    /// The workstation's own authorities.
    System,
    File(PathBuf),
    /// Its SHA-256 or SHA-1 digest, and nothing else.
    Fingerprint(Vec<u8>),
    Anything,
}

#[derive(Debug)]
pub struct RemoteOptions {
    /// Where this target's tasks run. Never itself remote.
    pub run_on: Arc<Target>,
    /// The JSON text that tasks receive as `_target`; it holds the credentials.
    pub description: Secret,
}

impl Target {
    /// The workstation, as it is with no inventory to say otherwise.
    pub fn workstation(workstation: &Workstation) -> Self {
        let shell = ShellOptions {
            login: workstation.user.clone(),
            cleanup: true,
            ..ShellOptions::default()
        };
        Self {
            name: "localhost".into(),
            uri: None,
            aliases: Vec::new(),
            groups: Vec::new(),
            adhoc: true,
            host: None,
            transport: Transport::Local(Box::new(shell)),
            shown_config: JsonMap::new(),
            vars: JsonMap::new(),
            facts: JsonMap::new(),
            unreadable: Vec::new(),
            features: Vec::new(),
            plugin_hooks: JsonMap::new(),
        }
    }

    /// What `member` has.
    pub const MEMBERS: &str =
        "name safe_name uri target_alias host port user transport protocol vars facts features";

    /// What a plan of any syntax can ask of it.
    pub fn member(&self, name: &str) -> Option<Value> {
        let json: Json = match name {
            "name" | "safe_name" => self.name.as_str().into(),
            "uri" => self.uri.clone().into(),
            "target_alias" => self.aliases.clone().into(),
            "host" => self.host.clone().into(),
            "port" => match &self.transport {
                Transport::Ssh(options) => options.server.port.into(),
                Transport::Winrm(options) => options.port.into(),
                Transport::Local(_) | Transport::Remote(_) | Transport::Unsupported { .. } => {
                    Json::Null
                }
            },
            "user" => self.transport.shell().map(|shell| shell.login.clone()).into(),
            "transport" | "protocol" => self.transport.name().into(),
            "features" => self.features.clone().into(),
            "vars" => self.vars.clone().into(),
            "facts" => self.facts.clone().into(),
            _ => return None,
        };
        let mut value = Value::from(json);
        for (path, unknown) in &self.unreadable {
            if let Some((_, keys)) = path.split_first().filter(|(first, _)| *first == name) {
                set_unreadable(&mut value, keys, unknown);
            }
        }
        Some(value)
    }

    /// Where this target's work runs: on itself, unless it is remote.
    pub fn machine(&self) -> &Target {
        match &self.transport {
            Transport::Remote(remote) => &remote.run_on,
            _ => self,
        }
    }

    pub fn dialect(&self) -> Dialect {
        self.machine().transport.shell().map(|shell| shell.dialect).unwrap_or_default()
    }

    /// Refuses a user that this target cannot become. `step_user` is the step's own `run_as`.
    /// Windows has no root, so there `root` means the login, and one plan serves both kinds of target.
    pub fn check_run_as(&self, step_user: Option<&str>) -> Result<()> {
        let Some(shell) = self.machine().transport.shell() else { return Ok(()) };
        let Some(user) = step_user.or(shell.run_as.as_deref()) else { return Ok(()) };
        let is_login = user == "root" || user.eq_ignore_ascii_case(&shell.login);
        if shell.dialect == Dialect::Posix || is_login {
            return Ok(());
        }
        let msg = format!(
            "{} cannot run as {user}: a PowerShell target runs every step as its login",
            self.name
        );
        Err(Error::new(kind::UNSUPPORTED, msg)
            .hint(format!("log in as {user}, with `user`; or leave run-as out for this target")))
    }
}

fn set_unreadable(value: &mut Value, keys: &[String], unknown: &Arc<Unknown>) {
    match (keys, value) {
        ([key, rest @ ..], Value::Hash(entries)) => {
            set_unreadable(entries.entry(key.clone()).or_insert(Value::Null), rest, unknown);
        }
        (_, value) => *value = Value::Unknown(unknown.clone()),
    }
}

impl Transport {
    pub fn name(&self) -> &str {
        match self {
            Self::Local(_) => "local",
            Self::Ssh(_) => "ssh",
            Self::Winrm(_) => "winrm",
            Self::Remote(_) => "remote",
            Self::Unsupported { name, .. } => name,
        }
    }

    pub fn shell(&self) -> Option<&ShellOptions> {
        match self {
            Self::Local(shell) => Some(shell),
            Self::Ssh(ssh) => Some(&ssh.shell),
            Self::Winrm(winrm) => Some(&winrm.shell),
            Self::Remote(_) | Self::Unsupported { .. } => None,
        }
    }
}
