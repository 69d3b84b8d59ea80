//! Targets, and the options of the transports that reach them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::{
    ContainerOptions, Error, Json, JsonMap, PackedJson, Result, Secret, SshOptions, Unknown, Value,
    Workstation, kind,
};

/// A machine to act on, with every configuration layer and plugin already applied.
#[derive(Debug)]
pub struct Target {
    /// The name, which is unique within a run. Neither it nor `uri` ever holds the password of a
    /// URI.
    pub name: String,
    pub uri: Option<String>,
    pub aliases: Vec<String>,
    pub groups: Vec<String>,
    /// Whether it is named on the command line or in a plan, but not in the inventory.
    pub adhoc: bool,
    pub host: Option<String>,
    pub transport: Transport,
    /// This is set if a worker reaches the target. `transport` then has only what the inventory says,
    /// without anybody's ssh_config.
    pub pool: Option<Box<PoolRoute>>,
    /// The transport's name and options as `inventory show` prints them, without secrets.
    pub shown_config: PackedJson,
    pub vars: JsonMap,
    pub facts: JsonMap,
    /// The vars and facts whose value could not be worked out, each with the unknown that plans get
    /// in its place. A path starts with `vars` or `facts`, and goes on by the keys of maps. The
    /// fields `vars` and `facts` hold such a value as it is written, or not at all.
    pub unreadable: Vec<(Vec<String>, Arc<Unknown>)>,
    /// The parts of the target's data that are sensitive, or are lists that hold something
    /// sensitive. A path starts with `vars`, `facts`, `config` or `plugin_hooks`, or is the name of an
    /// option such as `host`. The fields `vars`, `facts` and `shown_config` hold these parts only
    /// in redacted form.
    pub sensitive: Vec<(Vec<String>, Value)>,
    pub features: Vec<String>,
    pub plugin_hooks: JsonMap,
}

/// The pool whose workers reach a target, and what they are told of it.
#[derive(Debug)]
pub struct PoolRoute {
    pub name: String,
    /// The JSON text of the transport's options; it holds the credentials.
    pub options: Secret,
}

/// How a target is reached, with that transport's options. `transport::Capabilities` says what each
/// can do.
#[derive(Debug)]
pub enum Transport {
    Local(Box<ShellOptions>),
    Ssh(Box<SshOptions>),
    Winrm(Box<WinrmOptions>),
    Container(Box<ContainerOptions>),
    Remote(RemoteOptions),
    /// A target that can be listed but not acted on. `what` names the missing feature.
    Unsupported {
        name: String,
        what: String,
    },
}

/// The language of the scripts that are sent to a target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Posix,
    PowerShell,
}

/// The options that say how steps are run once a shell is reached, whatever the transport.
#[derive(Debug, Default)]
pub struct ShellOptions {
    pub dialect: Dialect,
    /// The user who logs in, before any `run-as`. It is empty where a container or a worker
    /// decides that.
    pub login: String,
    pub tmpdir: Option<String>,
    pub script_dir: Option<String>,
    pub cleanup: bool,
    pub tty: bool,
    /// The command that runs each kind of file, by its extension without the dot.
    pub interpreters: IndexMap<String, Vec<String>>,
    /// Further kinds of file that a PowerShell target may run, without their dots.
    pub extensions: Vec<String>,
    /// The words of a container's `shell-command`, which is given each command, script and task.
    pub shell_command: Vec<String>,
    pub run_as: Option<String>,
    pub run_as_command: Option<Vec<String>>,
    pub sudo_executable: String,
    pub sudo_password: Option<Secret>,
}

impl ShellOptions {
    /// Returns what messages call the user who logs in.
    pub fn describe_login(&self) -> &str {
        if self.login.is_empty() { "the container's user" } else { &self.login }
    }
}

/// The options of a target whose transport is `winrm`.
#[derive(Debug)]
pub struct WinrmOptions {
    pub port: u16,
    pub user: Option<String>,
    pub password: Option<Secret>,
    pub logon: Logon,
    /// Without this the connection is plain HTTP, and each message is sealed.
    pub tls: Option<Trust>,
    pub connect_timeout: Duration,
    pub shell: ShellOptions,
}

/// How a WinRM connection authenticates.
#[derive(Debug, PartialEq, Eq)]
pub enum Logon {
    Ntlm,
    Basic,
    Kerberos { realm: String },
}

/// What makes a listener's certificate acceptable.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Trust {
    /// It is signed by one of the workstation's own authorities.
    System,
    /// It is signed by an authority in this file, or is in the file itself.
    File(PathBuf),
    /// It has this SHA-256 or SHA-1 digest. Nothing else is checked.
    Fingerprint(Vec<u8>),
    Anything,
}

/// The options of a remote target: a device or a service, whose tasks run on another machine.
#[derive(Debug)]
pub struct RemoteOptions {
    /// The target on which the tasks run, which is never itself remote.
    pub run_on: Arc<Target>,
    /// The JSON text that tasks receive as `_target`; it holds the credentials.
    pub description: Secret,
}

impl Target {
    /// Returns the workstation as a target, as it is with no inventory to say otherwise.
    pub fn workstation(workstation: &Workstation) -> Self {
        let shell = ShellOptions {
            login: workstation.user.clone(),
            cleanup: true,
            ..ShellOptions::default()
        };
        Self::bare("localhost".into(), Transport::Local(Box::new(shell)))
    }

    /// Returns a target that is in no inventory, and has no data.
    pub fn bare(name: String, transport: Transport) -> Self {
        Self {
            name,
            uri: None,
            aliases: Vec::new(),
            groups: Vec::new(),
            adhoc: true,
            host: None,
            transport,
            pool: None,
            shown_config: PackedJson::new(JsonMap::new().into()),
            vars: JsonMap::new(),
            facts: JsonMap::new(),
            unreadable: Vec::new(),
            sensitive: Vec::new(),
            features: Vec::new(),
            plugin_hooks: JsonMap::new(),
        }
    }

    /// The names that `member` knows, separated by spaces.
    pub const MEMBERS: &str = "name safe_name uri target_alias host port user transport protocol vars facts features \
         groups";

    /// Returns the value of `target.NAME` in a plan of any syntax.
    pub fn member(&self, name: &str) -> Option<Value> {
        let json: Json = match name {
            "name" | "safe_name" => self.name.as_str().into(),
            "uri" => self.uri.clone().into(),
            "target_alias" => self.aliases.clone().into(),
            "host" => self.host.clone().into(),
            "port" => match &self.transport {
                Transport::Ssh(options) => options.server.port.into(),
                Transport::Winrm(options) => options.port.into(),
                Transport::Local(_)
                | Transport::Container(_)
                | Transport::Remote(_)
                | Transport::Unsupported { .. } => Json::Null,
            },
            "user" => {
                let login = self.transport.shell().map(|shell| shell.login.clone());
                login.filter(|login| !login.is_empty()).into()
            }
            "transport" | "protocol" => self.transport.name().into(),
            "features" => self.features.clone().into(),
            "groups" => {
                // These are Ansible's `group_names`.
                let mut names =
                    Vec::from_iter(self.groups.iter().filter(|name| *name != "all").cloned());
                names.sort();
                names.into()
            }
            "vars" => self.vars.clone().into(),
            "facts" => self.facts.clone().into(),
            _ => return None,
        };
        let mut value = Value::from(json);
        for (path, part) in self.sensitive.iter().filter(|(path, _)| is_in_member(path, name)) {
            set_part(&mut value, &path[1..], part.clone());
        }
        for (path, unknown) in self.unreadable.iter().filter(|(path, _)| is_in_member(path, name)) {
            set_part(&mut value, &path[1..], Value::Unknown(unknown.clone()));
        }
        Some(value)
    }

    /// Returns the facts for Puppet's compiler and for Hiera, with sensitive ones in clear text.
    /// Puppet has no sensitive facts, and would use the redacted form as the value.
    pub fn facts_for_puppet(&self) -> Value {
        self.member("facts").unwrap_or(Value::Null).replace_secrets(&mut |secret| secret)
    }

    /// Returns the target on which this one's work runs, which is itself unless it is remote.
    pub fn machine(&self) -> &Target {
        match &self.transport {
            Transport::Remote(remote) => &remote.run_on,
            _ => self,
        }
    }

    /// Returns the name of the pool whose workers carry out this target's actions, if there is one.
    pub fn pool_name(&self) -> Option<&str> {
        Some(&self.machine().pool.as_ref()?.name)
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

fn is_in_member(path: &[String], member: &str) -> bool {
    path.first().is_some_and(|first| first == member)
}

/// Replaces what the keys lead to with `part`.
fn set_part(value: &mut Value, keys: &[String], part: Value) {
    match (keys, value) {
        ([key, rest @ ..], Value::Hash(entries)) => {
            set_part(entries.entry(key.clone()).or_insert(Value::Null), rest, part);
        }
        (_, value) => *value = part,
    }
}

impl Transport {
    pub fn name(&self) -> &str {
        match self {
            Self::Local(_) => "local",
            Self::Ssh(_) => "ssh",
            Self::Winrm(_) => "winrm",
            Self::Container(container) => container.engine.name(),
            Self::Remote(_) => "remote",
            Self::Unsupported { name, .. } => name,
        }
    }

    /// Has a local transport run `.rb` files with the Ruby that `find` returns, unless
    /// `interpreters` names another.
    pub fn offer_local_ruby(&mut self, find: impl FnOnce() -> Option<PathBuf>) {
        if let Self::Local(shell) = self
            && !shell.interpreters.contains_key("rb")
            && let Some(ruby) = find()
        {
            shell.interpreters.insert("rb".into(), vec![ruby.to_string_lossy().into_owned()]);
        }
    }

    /// Returns the shell's options, unless the transport reaches no shell of its own.
    pub fn shell(&self) -> Option<&ShellOptions> {
        match self {
            Self::Local(shell) => Some(shell),
            Self::Ssh(ssh) => Some(&ssh.shell),
            Self::Winrm(winrm) => Some(&winrm.shell),
            Self::Container(container) => Some(&container.shell),
            Self::Remote(_) | Self::Unsupported { .. } => None,
        }
    }
}
