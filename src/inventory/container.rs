//! Builds the settings of a target that is a container. Whatever later becomes an argument of the
//! engine's client is checked here, so that it cannot be taken for an option or another container.

use std::time::Duration;

use crate::model::{ContainerOptions, Engine, Error, Result, ShellOptions, kind, split_words};
use crate::yaml::Fields;

/// Builds the settings from the transport's merged options. `shell` has those that every POSIX
/// transport shares.
pub fn build(
    engine: Engine,
    options: Fields,
    shell: ShellOptions,
    connect_timeout: Duration,
) -> Result<ContainerOptions> {
    name(options, "host", "a container")?;
    let daemon = match engine {
        Engine::Docker => options.text("service-url")?.filter(|url| !url.is_empty()),
        Engine::Podman => None,
        Engine::Lxd => Some(name(options, "remote", "a remote of LXD")?.unwrap_or("local")),
    };
    let shell = ShellOptions {
        login: login(engine, options)?,
        shell_command: shell_command(options)?,
        ..shell
    };
    Ok(ContainerOptions { engine, daemon: daemon.map(str::to_owned), connect_timeout, shell })
}

/// Reads an option that is the name of `what`.
fn name<'a>(options: Fields<'a>, key: &str, what: &str) -> Result<Option<&'a str>> {
    let Some(name) = options.text(key)?.filter(|name| !name.is_empty()) else { return Ok(None) };
    if name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    {
        return Ok(Some(name));
    }
    Err(Error::new(kind::VALIDATION, format!("{name:?} cannot be the name of {what}"))
        .at(&options.required(key)?.span)
        .hint("a name starts with a letter or a digit, and may also have _ . and -"))
}

/// Returns the user that processes start as, or nothing if the container decides that.
fn login(engine: Engine, options: Fields) -> Result<String> {
    let user = options.text("user")?.unwrap_or_default();
    match (engine, user) {
        (Engine::Docker | Engine::Podman, _) => Ok(user.into()),
        (Engine::Lxd, "" | "root") => Ok("root".into()),
        (Engine::Lxd, _) => {
            Err(Error::new(kind::VALIDATION, format!("lxd starts steps as root, not as {user}"))
                .at(&options.required("user")?.span)
                .hint("leave the user out, and set `run-as`"))
        }
    }
}

fn shell_command(options: Fields) -> Result<Vec<String>> {
    match split_words(options.text("shell-command")?.unwrap_or_default()) {
        Some(words) => Ok(words),
        None => Err(Error::new(kind::VALIDATION, "a quote in 'shell-command' is never closed")
            .at(&options.required("shell-command")?.span)
            .hint("write a shell and the flag that gives it a command, such as `bash -lc`")),
    }
}
