//! Turns a transport's merged options into typed settings.

use std::path::Path;
use std::time::Duration;

use super::ssh::{InventoryOptions, SshResolver};
use super::ssh_config::is_inert;
use super::{container, options};
use crate::model::{
    Dialect, Engine, Error, Json, Logon, NativeSsh, PrivateKey, Result, Secret, ShellOptions,
    SshOptions, Transport, Trust, WinrmOptions, Workstation, kind,
};
use crate::yaml::{Fields, Node};

/// Builds the settings of any transport but `ssh`, which has its own function, and `remote`, which
/// needs another target.
pub fn build(
    name: &str,
    map: &Node,
    workstation: &Workstation,
    project: &Path,
) -> Result<Transport> {
    options::check_options(name, map)?;
    let options = map.fields(name)?;
    match name {
        "local" => Ok(Transport::Local(Box::new(ShellOptions {
            login: workstation.user.clone(),
            tty: false,
            ..shell(options, workstation)?
        }))),
        // A fingerprint that was asked for must not go unchecked.
        "winrm"
            if options.get("ssl-fingerprint").is_some()
                && options.boolean("ssl")? == Some(false) =>
        {
            Err(Error::new(kind::VALIDATION, "'ssl-fingerprint' needs `ssl: true`")
                .at(&options.required("ssl-fingerprint")?.span)
                .hint(
                    "a plain HTTP listener has no certificate; turn `ssl` on, or remove the \
                     fingerprint",
                ))
        }
        "winrm" => Ok(Transport::Winrm(Box::new(winrm(options, workstation, project)?))),
        _ if let Some(engine) = Engine::named(name) => {
            let shell = shell(options, workstation)?;
            let timeout = seconds(options, "connect-timeout");
            Ok(Transport::Container(Box::new(container::build(engine, options, shell, timeout)?)))
        }
        _ => {
            Ok(Transport::Unsupported { name: name.into(), what: format!("the transport {name}") })
        }
    }
}

/// Builds the settings of an SSH target from its options and ssh_config.
pub fn ssh(
    map: &Node,
    servers: &SshResolver,
    workstation: &Workstation,
    project: &Path,
) -> Result<Transport> {
    options::check_options("ssh", map)?;
    let options = map.fields("ssh")?;
    let dialect = match options.text("login-shell")? {
        Some("powershell") => Dialect::PowerShell,
        _ => Dialect::Posix,
    };
    let private_key = options.get("private-key").map(|key| match key.get("key-data") {
        Some(data) => data.text("'key-data'").map(|data| PrivateKey::Data(data.into())),
        None => key
            .text("'private-key'")
            .map(|path| PrivateKey::File(workstation.expand(path, project))),
    });
    let non_empty = |key| options.text(key).map(|text| text.filter(|text| !text.is_empty()));
    let timeout = seconds(options, "connect-timeout");
    let mut given = InventoryOptions {
        host: non_empty("host")?.unwrap_or_default(),
        user: non_empty("user")?,
        port: port(options),
        password: options.text("password")?.map(Secret::from),
        private_key: private_key.transpose()?,
        host_key_check: options.boolean("host-key-check")?,
        jumps: non_empty("proxyjump")?.zip(options.get("proxyjump").map(|it| &it.span)),
        is_jump_host: false,
        load_config: options.boolean("load-config")? != Some(false),
        batch_mode: options.boolean("batch-mode")? != Some(false),
        connect_timeout: options
            .get("connect-timeout")
            .filter(|it| !options::is_default(it))
            .map(|_| timeout),
        default_timeout: timeout,
        algorithms: [
            options.texts("encryption-algorithms")?,
            options.texts("host-key-algorithms")?,
            options.texts("kex-algorithms")?,
            options.texts("mac-algorithms")?,
        ],
    };
    if let Some(command) = options.get("ssh-command")
        && options.get("native-ssh").is_none()
    {
        return Err(Error::new(kind::VALIDATION, "'ssh-command' is used only with `native-ssh`")
            .at(&command.span)
            .hint(
                "set `native-ssh: true` or give --native-ssh; `native-ssh: false` leaves it unused",
            ));
    }
    let mut native = None;
    if options.boolean("native-ssh")? == Some(true) {
        // What Volley cannot read in ssh_config is left to ssh.
        let settings = servers.settings(&given).ok();
        let user = settings.as_ref().map(|it| it.user()).or(given.user);
        let is_shared = settings
            .as_ref()
            .is_some_and(|it| it.get("controlpath").is_some_and(|it| !it.is_none()));
        let configured =
            settings.as_ref().and_then(|it| it.number("connecttimeout")).filter(|it| *it > 0);
        given.default_timeout = configured.map_or(timeout, Duration::from_secs);
        let user = user.unwrap_or(&workstation.user);
        let command = native_command(options, &given, user)?;
        let destination = format!("{user}@{}", given.host);
        native = Some(NativeSsh { command, destination, has_control_path: is_shared });
        let port = settings.map(|it| it.port()).or(given.port);
        given =
            InventoryOptions { user: Some(user), port, jumps: None, load_config: false, ..given };
    }
    let server = servers.server(given, &[])?;
    Ok(Transport::Ssh(Box::new(SshOptions {
        shell: ShellOptions { dialect, login: server.user.clone(), ..shell(options, workstation)? },
        server,
        native,
        disconnect_timeout: seconds(options, "disconnect-timeout"),
        start_ahead: options.boolean("start-ahead")? != Some(false),
    })))
}

/// Returns the command line of the system's ssh for `native-ssh`, without the destination.
fn native_command(options: Fields, given: &InventoryOptions, user: &str) -> Result<Vec<String>> {
    // ssh puts these into the commands of its configuration, and old releases do not check them.
    let jumps = given.jumps.iter().flat_map(|(chain, _)| chain.split([',', '[', ']']));
    if let Some(word) = jumps.chain([given.host]).chain(user.split('\\')).find(|it| !is_inert(it)) {
        return Err(Error::new(kind::VALIDATION, format!("{word:?} is not safe to give to ssh"))
            .hint("a host or user may have letters, digits and ._-:@+/ only, and no leading -"));
    }
    let mut command = options.texts("ssh-command")?.unwrap_or_else(|| vec!["ssh".into()]);
    let file = command.iter().position(|word| word.starts_with("-F")).map(|at| &command[at..]);
    let reads_other_file = file.is_some_and(|words| {
        let file = words[0].strip_prefix("-F").filter(|it| !it.is_empty());
        !matches!(file.or(words.get(1).map(String::as_str)), Some("none" | "/dev/null"))
    });
    // Volley always gives ssh a user, which would override the one in that file.
    if reads_other_file && given.user.is_none() {
        return Err(Error::new(kind::VALIDATION, "'ssh-command' has -F, so the user is not known")
            .at(&options.required("ssh-command")?.span)
            .hint("set `user`, or give --user"));
    }
    // ssh takes the first value that it is given.
    let weakens_check = |word: &String| {
        let word = word.to_lowercase();
        word.contains("stricthostkeychecking") && !word.ends_with("yes")
    };
    if given.host_key_check == Some(true) && command.iter().any(weakens_check) {
        let msg =
            "these arguments set StrictHostKeyChecking, which would override `host-key-check`";
        return Err(Error::new(kind::VALIDATION, msg)
            .at(&options.required("ssh-command")?.span)
            .hint("take that argument out"));
    }
    let word = |flag| if flag { "yes" } else { "no" };
    let settings = [
        Some(format!("BatchMode={}", word(given.batch_mode))),
        given.port.map(|port| format!("Port={port}")),
        given.host_key_check.map(|check| format!("StrictHostKeyChecking={}", word(check))),
        given.jumps.map(|(chain, _)| format!("ProxyJump={chain}")),
    ];
    command.extend(settings.into_iter().flatten().flat_map(|setting| ["-o".into(), setting]));
    match &given.private_key {
        Some(PrivateKey::File(path)) => command.extend(["-i".into(), path.display().to_string()]),
        Some(PrivateKey::Data(_)) => {
            return Err(Error::new(kind::VALIDATION, "`native-ssh` cannot use 'key-data'")
                .hint("give `private-key` a path, or put the key in the agent"));
        }
        None => {}
    }
    Ok(command)
}

fn winrm(options: Fields, workstation: &Workstation, project: &Path) -> Result<WinrmOptions> {
    let trust = match (options.get("ssl-fingerprint"), text(options, "cacert")?) {
        (Some(pin), _) => Trust::Fingerprint(options::fingerprint(pin)?),
        _ if options.boolean("ssl-verify")? == Some(false) => Trust::Anything,
        (_, Some(file)) => Trust::File(workstation.expand(file, project)),
        (_, None) => Trust::System,
    };
    let tls = (options.boolean("ssl")? != Some(false)).then_some(trust);
    Ok(WinrmOptions {
        port: port(options).unwrap_or(if tls.is_some() { 5986 } else { 5985 }),
        user: text(options, "user")?,
        password: options.text("password")?.map(Secret::from),
        logon: match text(options, "realm")? {
            Some(realm) => Logon::Kerberos { realm },
            None if options.boolean("basic-auth-only")? == Some(true) => Logon::Basic,
            None => Logon::Ntlm,
        },
        tls,
        connect_timeout: seconds(options, "connect-timeout"),
        shell: ShellOptions { dialect: Dialect::PowerShell, ..shell(options, workstation)? },
    })
}

fn shell(options: Fields, workstation: &Workstation) -> Result<ShellOptions> {
    let text = |key| text(options, key);
    let extensions = options.texts("extensions")?.unwrap_or_default();
    let interpreters = options.get("interpreters").into_iter().flat_map(Node::entries);
    let interpreters = interpreters.map(|(extension, command)| {
        Ok((extension.trim_start_matches('.').to_owned(), command.value.texts("an interpreter")?))
    });
    Ok(ShellOptions {
        dialect: Dialect::Posix,
        login: text("user")?.unwrap_or_else(|| workstation.user.clone()),
        tmpdir: text("tmpdir")?,
        script_dir: text("script-dir")?,
        cleanup: options.boolean("cleanup")? != Some(false),
        tty: options.boolean("tty")? == Some(true),
        interpreters: interpreters.collect::<Result<_>>()?,
        extensions: extensions.iter().map(|it| it.trim_start_matches('.').to_owned()).collect(),
        shell_command: Vec::new(),
        run_as: text("run-as")?,
        run_as_command: options.texts("run-as-command")?,
        sudo_executable: text("sudo-executable")?.unwrap_or_else(|| "sudo".into()),
        sudo_password: text("sudo-password")?.or(text("password")?).map(Secret::from),
    })
}

/// Reads an option's text, and treats empty text as absent.
fn text(options: Fields, key: &str) -> Result<Option<String>> {
    Ok(options.text(key)?.filter(|text| !text.is_empty()).map(str::to_owned))
}

fn number(options: Fields, key: &str) -> Option<u64> {
    options.get(key).and_then(Node::scalar).and_then(Json::as_u64)
}

fn port(options: Fields) -> Option<u16> {
    number(options, "port")?.try_into().ok()
}

fn seconds(options: Fields, key: &str) -> Duration {
    Duration::from_secs(number(options, key).unwrap_or_default())
}
