//! Finds the settings that Ansible takes from ansible.cfg and the environment, and that Volley
//! ignores. A host is refused if one of them would have Ansible connect elsewhere, or act as
//! another user.

use std::path::PathBuf;

use super::connection::OptionsBuilder;
use crate::model::{Error, Events, Result, Span, Warning, Workstation, kind};
use crate::project::read_source;

/// The settings that say where to connect or as whom, by their names in ansible.cfg and in the
/// environment.
const SETTINGS: [(&str, &str); 7] = [
    ("remote_user", "ANSIBLE_REMOTE_USER"),
    ("remote_port", "ANSIBLE_REMOTE_PORT"),
    ("private_key_file", "ANSIBLE_PRIVATE_KEY_FILE"),
    ("transport", "ANSIBLE_TRANSPORT"),
    ("become", "ANSIBLE_BECOME"),
    ("become_user", "ANSIBLE_BECOME_USER"),
    ("hash_behaviour", "ANSIBLE_HASH_BEHAVIOUR"),
];
const SSH_SETTINGS: [(&str, &str); 3] = [
    ("ssh_args", "ANSIBLE_SSH_ARGS"),
    ("ssh_common_args", "ANSIBLE_SSH_COMMON_ARGS"),
    ("ssh_extra_args", "ANSIBLE_SSH_EXTRA_ARGS"),
];

/// A setting of Ansible's that Volley ignores, and that has other than its usual value.
pub struct IgnoredSetting {
    /// The setting's key in ansible.cfg.
    pub key: &'static str,
    /// How messages name the setting: by that key, or by the environment variable that sets it.
    name: String,
    place: Option<Span>,
}

/// Finds the ignored settings that matter, in the environment and in the first ansible.cfg that
/// exists.
pub fn find(workstation: &Workstation, events: &Events) -> Vec<IgnoredSetting> {
    let known = || SETTINGS.iter().chain(&SSH_SETTINGS);
    let mut found = Vec::new();
    for (key, variable) in known() {
        if workstation.var(variable).is_some_and(|value| matters(key, value)) {
            found.push(IgnoredSetting { key, name: format!("${variable}"), place: None });
        }
    }
    let file = config_files(workstation).next();
    if let Some(source) = file.and_then(|file| read_source(&file).ok()) {
        let mut start = 0;
        for line in source.text.split_inclusive('\n') {
            if let Some((name, value)) = line.split_once(['=', ':'])
                && let Some((key, variable)) = known().find(|(key, _)| *key == name.trim())
                && workstation.var(variable).is_none()
                && matters(key, value.split(" ;").next().unwrap_or_default().trim())
            {
                let place = Some(Span::new(&source, start..start + name.trim_end().len()));
                found.push(IgnoredSetting { key, name: format!("'{key}'"), place });
            }
            start += line.len();
        }
    }
    // Ignoring a private key can only make a login fail, so a warning is enough.
    for setting in found.iter().filter(|setting| setting.key == "private_key_file") {
        let error = setting.error("ansible_private_key_file, or give --private-key");
        events.warn(Warning::from_error("ansible_unread", &error));
    }
    found
}

/// Returns the files that Ansible could take for its ansible.cfg, in the order in which it looks.
pub fn config_files(workstation: &Workstation) -> impl Iterator<Item = PathBuf> {
    let usual = ["ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg"];
    let files = workstation.var("ANSIBLE_CONFIG").into_iter().chain(usual);
    let files = files.map(|file| workstation.expand(file, &workstation.cwd));
    files.filter(|file| file.exists() && !file.is_dir())
}

/// Refuses a host of the inventory to which Ansible would apply one of the ignored settings.
pub fn check(options: &OptionsBuilder, transport: &str) -> Result<()> {
    let variables = options.variables;
    if variables.place().is_none() {
        return Ok(());
    }
    let lacks_option = |name| options.get(name).is_none() && !options.flags.contains_key(name);
    let lacks = |name: &str| variables.get(name).is_none();
    let lacks_run_as = !options.flags.contains_key("run-as");
    let is_remote = transport != "local";
    for setting in &variables.store.ignored {
        let instead = match setting.key {
            "remote_user" if is_remote && lacks_option("user") => "ansible_user, or give --user",
            "remote_port" if is_remote && lacks_option("port") => "ansible_port",
            "transport" if lacks("ansible_connection") => "ansible_connection",
            "become" if lacks("ansible_become") && lacks_run_as => {
                "ansible_become, or give --run-as"
            }
            "become_user"
                if options.get("run-as").is_some()
                    && lacks("ansible_become_user")
                    && lacks("ansible_sudo_user") =>
            {
                "ansible_become_user, or give --run-as"
            }
            key if key.starts_with("ssh_")
                && transport == "ssh"
                && lacks(&format!("ansible_{key}")) =>
            {
                &format!("ansible_{key}")
            }
            _ => continue,
        };
        return Err(setting.error(instead));
    }
    Ok(())
}

impl IgnoredSetting {
    fn error(&self, instead: &str) -> Error {
        let msg = format!("Ansible would obey {}, which Volley does not read", self.name);
        let error = Error::new(kind::UNSUPPORTED, msg).hint(format!("set the variable {instead}"));
        error.at_if(self.place.as_ref())
    }
}

/// Returns whether this value of a setting could change where or as whom Ansible acts. `ssh_args`
/// is most often set only to share connections, which does not.
fn matters(key: &str, value: &str) -> bool {
    let value = value.to_lowercase();
    let is = |settings: &[(&str, &str)]| settings.iter().any(|(name, _)| *name == key);
    let is_usual = match key {
        "become" => ["false", "no", "off", "0"].contains(&value.as_str()),
        "become_user" => value == "root",
        "remote_port" => value == "22",
        "transport" => ["ssh", "smart", "paramiko"].contains(&value.as_str()),
        "hash_behaviour" => value == "replace",
        _ => value.is_empty(),
    };
    let redirects = |word: &str| {
        ["-f", "-j", "-l", "-p", "-i"].iter().any(|flag| word.starts_with(flag))
            || ["proxy", "user=", "port=", "hostname", "identity"]
                .iter()
                .any(|it| word.contains(it))
    };
    is(&SETTINGS) && !is_usual || is(&SSH_SETTINGS) && value.split_whitespace().any(redirects)
}
