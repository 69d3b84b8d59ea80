//! Turns a transport's merged options into typed settings.

use std::path::Path;
use std::time::Duration;

use super::options;
use crate::model::{
    Algorithms, Json, PrivateKey, Result, Secret, ShellOptions, SshOptions, Transport, Workstation,
};
use crate::yaml::{Fields, Node};

/// For any transport but `remote`, which needs another target.
pub fn build(
    name: &str,
    map: &Node,
    workstation: &Workstation,
    project: &Path,
) -> Result<Transport> {
    options::check_options(name, map)?;
    let options = map.fields(name)?;
    let unsupported =
        |what: &str| Ok(Transport::Unsupported { name: name.into(), what: what.into() });
    match name {
        "local" => Ok(Transport::Local(ShellOptions {
            login: workstation.user.clone(),
            tty: false,
            ..shell(options, workstation)?
        })),
        // Ignoring one of these could reach the wrong machine, or send it the wrong language.
        "ssh" if options.get("proxyjump").is_some() => unsupported("the option proxyjump"),
        "ssh" if options.boolean("native-ssh")? == Some(true) => {
            unsupported("the option native-ssh")
        }
        "ssh" if options.text("login-shell")? == Some("powershell") => {
            unsupported("the login shell powershell")
        }
        "ssh" => Ok(Transport::Ssh(Box::new(ssh(options, workstation, project)?))),
        _ => unsupported(&format!("the transport {name}")),
    }
}

fn ssh(options: Fields, workstation: &Workstation, project: &Path) -> Result<SshOptions> {
    let number = |key| options.get(key).and_then(Node::scalar).and_then(Json::as_u64);
    let seconds = |key| Duration::from_secs(number(key).unwrap_or_default());
    let words = |key| options.texts(key).map(Option::unwrap_or_default);
    let private_key = options.get("private-key").map(|key| match key.get("key-data") {
        Some(data) => data.text("'key-data'").map(|data| PrivateKey::Data(data.into())),
        None => key
            .text("'private-key'")
            .map(|path| PrivateKey::File(workstation.expand(path, project))),
    });
    Ok(SshOptions {
        port: number("port").and_then(|port| port.try_into().ok()).unwrap_or(22),
        password: options.text("password")?.map(Secret::from),
        private_key: private_key.transpose()?,
        host_key_check: options.boolean("host-key-check")?.unwrap_or(true),
        use_agent: options.boolean("load-config")? != Some(false),
        connect_timeout: seconds("connect-timeout"),
        disconnect_timeout: seconds("disconnect-timeout"),
        algorithms: Algorithms {
            encryption: words("encryption-algorithms")?,
            host_key: words("host-key-algorithms")?,
            kex: words("kex-algorithms")?,
            mac: words("mac-algorithms")?,
        },
        shell: shell(options, workstation)?,
    })
}

fn shell(options: Fields, workstation: &Workstation) -> Result<ShellOptions> {
    let text =
        |key| options.text(key).map(|text| text.filter(|it| !it.is_empty()).map(str::to_owned));
    let interpreters = options.get("interpreters").into_iter().flat_map(Node::entries);
    let interpreters = interpreters.map(|(extension, command)| {
        Ok((extension.trim_start_matches('.').to_owned(), command.value.texts("an interpreter")?))
    });
    Ok(ShellOptions {
        login: text("user")?.unwrap_or_else(|| workstation.user.clone()),
        tmpdir: text("tmpdir")?,
        script_dir: text("script-dir")?,
        cleanup: options.boolean("cleanup")? != Some(false),
        tty: options.boolean("tty")? == Some(true),
        interpreters: interpreters.collect::<Result<_>>()?,
        run_as: text("run-as")?,
        run_as_command: options.texts("run-as-command")?,
        sudo_executable: text("sudo-executable")?.unwrap_or_else(|| "sudo".into()),
        sudo_password: text("sudo-password")?.or(text("password")?).map(Secret::from),
    })
}
