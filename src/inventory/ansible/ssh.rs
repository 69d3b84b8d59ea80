//! Maps the variables of an `ssh` connection to options. Arguments for ssh that have no option here
//! are left to ssh itself, through `native-ssh`.

use std::collections::HashSet;

use serde_json::json;

use super::connection::OptionsBuilder;
use super::variables::{KEY_DATA, Setting};
use super::{sudo, words};
use crate::model::{Errors, Result};

/// ssh's flags that take a value, and the keywords that they stand for.
const FLAGS_WITH_VALUES: [(&str, &str); 6] = [
    ("-J", "ProxyJump"),
    ("-l", "User"),
    ("-p", "Port"),
    ("-i", "IdentityFile"),
    ("-c", "Ciphers"),
    ("-m", "MACs"),
];
/// ssh's flags that take no value, with the keyword and the value that each stands for.
const SWITCHES: [(&str, &str, &str); 7] = [
    ("-4", "AddressFamily", "inet"),
    ("-6", "AddressFamily", "inet6"),
    ("-A", "ForwardAgent", "yes"),
    ("-a", "ForwardAgent", "no"),
    ("-C", "Compression", "yes"),
    ("-K", "GSSAPIAuthentication", "yes"),
    ("-q", "LogLevel", "QUIET"),
];
/// The prefixes of the keywords that only affect speed and noise, and so can be dropped.
const HARMLESS_KEYWORDS: [&str; 5] =
    ["control", "compression", "loglevel", "serveralive", "tcpkeepalive"];
/// Takes the place of a keyword for `-F`, which has none.
const CONFIG_FILE: &str = "-F";
const PARAMIKO: [&str; 6] = [
    "ansible_paramiko_host",
    "ansible_paramiko_port",
    "ansible_paramiko_user",
    "ansible_paramiko_pass",
    "ansible_paramiko_password",
    "ansible_paramiko_proxy_command",
];

/// One argument for ssh, as a keyword of ssh_config and its value.
type Argument = (String, Setting);

/// Sets the options of an SSH target from the host's variables.
pub fn map(options: &mut OptionsBuilder) -> Result<()> {
    let mut address = options.address(&["ansible_ssh_host", "ansible_host"]);
    let user = address.iter_mut().flatten().find_map(take_user);
    let login = Errors::gather([
        address.and_then(|address| options.host(address)),
        options.number("port", &["ansible_ssh_port", "ansible_port"]),
        options.text("user", &["ansible_ssh_user", "ansible_user"]),
        options.text("password", &["ansible_ssh_password", "ansible_ssh_pass", "ansible_password"]),
        options.number("connect-timeout", &["ansible_ssh_timeout", "ansible_timeout"]),
        keys(options),
        refuse_paramiko(options),
    ]);
    // Which arguments are allowed depends on the login.
    Errors::gather([login.and_then(|_| apply_arguments(options, user)), shell(options)]).map(drop)
}

/// Takes the user out of an address of the form `USER@HOST`. An address with a password is left as
/// it is, to be refused later.
fn take_user(address: &mut Setting) -> Option<Setting> {
    let (user, host) = address
        .text
        .rsplit_once('@')
        .filter(|(user, _)| !user.is_empty() && !user.contains(':'))?;
    let user = Setting { name: address.name, text: user.into(), place: address.place.clone() };
    address.text = host.into();
    Some(user)
}

/// Returns whether a path has tokens that only ssh fills in, such as `%d` and `${HOME}`.
fn has_tokens(path: &Setting) -> bool {
    path.text.contains('%') || path.text.contains("${")
}

/// Sets the private key, and whether host keys are checked.
fn keys(options: &mut OptionsBuilder) -> Result<()> {
    let variables = options.variables;
    let files = ["ansible_ssh_private_key_file", "ansible_private_key_file"];
    if let Some(key) = options.setting("private-key", &KEY_DATA)? {
        options.set("private-key", json!({"key-data": key.text}), &key.place);
    } else if let Some(file) = options.setting("private-key", &files)? {
        if has_tokens(&file) {
            let hint = "write ~ for your home, or give it as -o IdentityFile=... in ansible_ssh_common_args";
            return Err(file.refuse("has % or ${, which only ssh fills in", hint));
        }
        options.path("private-key", &file);
    }
    if let Some(check) =
        variables.non_empty(&["ansible_ssh_host_key_checking", "ansible_host_key_checking"])?
        && !check.boolean()?
    {
        options.set("host-key-check", false, &check.place);
    }
    Ok(())
}

fn refuse_paramiko(options: &OptionsBuilder) -> Result<()> {
    if options
        .variables
        .non_empty(&["ansible_connection"])?
        .is_some_and(|it| it.text.contains("paramiko"))
    {
        options.refuse(&PARAMIKO, "use the variable's name without `paramiko_`")?;
    }
    Ok(())
}

/// Sets the login shell, and how privileges are raised in it.
fn shell(options: &mut OptionsBuilder) -> Result<()> {
    match options.variables.non_empty(&["ansible_shell_type"])? {
        Some(shell) if ["powershell", "cmd"].contains(&shell.plugin()) => {
            options.set("login-shell", "powershell", &shell.place);
            sudo::refuse_on_windows(options)
        }
        _ => sudo::map(options),
    }
}

/// Applies the three lists of arguments for ssh, which takes the first value of each keyword.
/// Ansible gives it `ansible_ssh_args`, then what the variables say, and then the other two lists.
/// The `user` of the address comes last.
fn apply_arguments(options: &mut OptionsBuilder, user: Option<Setting>) -> Result<()> {
    let mut seen = HashSet::new();
    let mut unmapped = Vec::new();
    for name in ["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"] {
        let Some(setting) = options.variables.non_empty(&[name])? else { continue };
        for (keyword, value) in parse(&setting)? {
            let key = keyword.to_lowercase();
            let is_first = seen.insert(key.replace("proxycommand", "proxyjump"));
            let is_ignored = !is_first && key != "identityfile"
                || HARMLESS_KEYWORDS.iter().any(|it| key.starts_with(it));
            if !is_ignored && !take(options, &key, &value, name == "ansible_ssh_args")? {
                unmapped.push((keyword, value));
            }
        }
    }
    if let Some(user) = user {
        take(options, "user", &user, false)?;
    }
    if options.get("host-key-check").is_some_and(|check| check.to_json() == false) {
        unmapped.retain(|(keyword, it)| {
            !keyword.eq_ignore_ascii_case("UserKnownHostsFile") || it.text != "/dev/null"
        });
    }
    unmapped.extend(
        options
            .variables
            .non_empty(&["ansible_ssh_pkcs11_provider"])?
            .map(|it| ("PKCS11Provider".into(), it)),
    );
    use_native_ssh(options, &unmapped)
}

/// Sets the option that stands for an ssh keyword, and returns `false` if there is none.
/// `overrides` says whether it replaces a value that a variable has set.
fn take(
    options: &mut OptionsBuilder,
    keyword: &str,
    value: &Setting,
    overrides: bool,
) -> Result<bool> {
    let (option, json) = match (keyword, value.text.to_lowercase().as_str()) {
        ("user", _) => ("user", json!(value.text)),
        ("port", _) => ("port", json!(value.number()?)),
        ("connecttimeout", _) => ("connect-timeout", json!(value.number()?)),
        ("proxyjump", _) => ("proxyjump", json!(value.text)),
        ("stricthostkeychecking", "no" | "off" | "false") => ("host-key-check", json!(false)),
        ("stricthostkeychecking", "yes" | "true") => ("host-key-check", json!(true)),
        ("identityfile", _) if options.get("private-key").is_none() && !has_tokens(value) => {
            options.path("private-key", value);
            return Ok(true);
        }
        _ => return Ok(false),
    };
    if overrides || options.get(option).is_none() {
        options.set(option, json, &value.place);
    }
    Ok(true)
}

/// Switches to the system's ssh, if there are arguments that only it understands or the host names
/// another program.
fn use_native_ssh(options: &mut OptionsBuilder, arguments: &[Argument]) -> Result<()> {
    let program =
        options.variables.non_empty(&["ansible_ssh_executable"])?.filter(|it| it.text != "ssh");
    let Some(cause) = arguments.first().map(|(_, value)| value).or(program.as_ref()) else {
        return Ok(());
    };
    let is_given = |option| options.get(option).is_some() || options.flags.contains_key(option);
    if options.get("password").is_some() && !is_given("private-key") {
        let hint = "log in with a key, or move these settings to ~/.ssh/config";
        return Err(cause.refuse("needs the ssh program, which cannot be given a password", hint));
    }
    let mut command = vec![program.as_ref().map_or("ssh", |it| &it.text).to_owned()];
    for (keyword, value) in arguments {
        command.extend(match keyword.as_str() {
            // Volley always gives ssh a user, which would override the one in that file.
            CONFIG_FILE if !is_given("user") => {
                return Err(value.refuse("has -F, so the user is not known", "set ansible_user"));
            }
            CONFIG_FILE => [keyword.clone(), value.text.clone()],
            _ => ["-o".to_owned(), format!("{keyword}={}", value.text)],
        });
    }
    options.set("native-ssh", true, &cause.place);
    options.set("ssh-command", command, &cause.place);
    Ok(())
}

/// Parses a variable that holds arguments for ssh.
fn parse(setting: &Setting) -> Result<Vec<Argument>> {
    let words =
        words::split(&setting.text, false).ok_or_else(|| setting.invalid("close the quote"))?;
    let mut words = words.into_iter().map(|word| word.text);
    let mut arguments = Vec::new();
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_at_checked(2).unwrap_or((&word, ""));
        let mut value = || {
            let value =
                Some(attached.to_owned()).filter(|it| !it.is_empty()).or_else(|| words.next());
            value.ok_or_else(|| setting.invalid(&format!("give {flag} a value")))
        };
        let (keyword, text) =
            if let Some((_, keyword, text)) = SWITCHES.iter().find(|it| it.0 == word) {
                (keyword.to_string(), text.to_string())
            } else if let Some((_, keyword)) = FLAGS_WITH_VALUES.iter().find(|it| it.0 == flag) {
                (keyword.to_string(), value()?)
            } else if flag == CONFIG_FILE {
                (flag.to_owned(), value()?)
            } else if flag == "-o" {
                let both = value()?;
                let (keyword, text) = both
                    .trim()
                    .split_once(['=', ' ', '\t'])
                    .ok_or_else(|| setting.invalid("write -o Keyword=value"))?;
                (keyword.to_owned(), text.trim_start_matches(['=', ' ', '\t']).to_owned())
            } else {
                let what = if flag.starts_with('-') { flag } else { "a word that is no flag" };
                let why = format!("has {what}, which is not supported");
                return Err(setting.refuse(&why, "write each setting as -o Keyword=value"));
            };
        arguments
            .push((keyword, Setting { name: setting.name, text, place: setting.place.clone() }));
    }
    Ok(arguments)
}
