//! Warns of settings that Ansible would take from outside the inventory.

use std::path::Path;

use super::store::VARS_FOLDERS;
use crate::model::{Events, Span, Warning, Workstation};
use crate::project::read_source;

/// Those that say where to connect or as whom: in ansible.cfg, and in the environment.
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

/// `folder` is the inventory's, if it is on disk.
pub fn warn(folder: Option<&Path>, project: &Path, workstation: &Workstation, events: &Events) {
    let warn = |msg: String| events.warn(Warning::new("ansible_unread", msg));
    for (folder, name) in folder.into_iter().flat_map(|it| VARS_FOLDERS.map(|name| (it, name))) {
        let read = folder.join(name).canonicalize().ok();
        for other in [project, &workstation.cwd].map(|it| it.join(name)) {
            if other.is_dir() && other.canonicalize().ok() != read {
                let other = other.display();
                warn(format!("{other} is not read, as it is not beside the inventory"));
            }
        }
    }
    let advice = "say it with the inventory's variables, or with flags";
    for (key, variable) in SETTINGS.iter().chain(&SSH_SETTINGS) {
        if workstation.var(variable).is_some_and(|value| matters(key, value)) {
            warn(format!("${variable} has no effect here; {advice}"));
        }
    }
    let usual = ["ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg"];
    let files = workstation.var("ANSIBLE_CONFIG").into_iter().chain(usual);
    let file = files.map(|it| workstation.expand(it, &workstation.cwd)).find(|it| it.is_file());
    let Some(source) = file.and_then(|file| read_source(&file).ok()) else { return };
    let mut start = 0;
    for line in source.text.split_inclusive('\n') {
        if let Some((key, value)) = line.split_once(['=', ':'])
            && matters(key.trim(), value.trim())
        {
            let place = Span::new(&source, start..start);
            warn(format!("{place}: '{}' has no effect here; {advice}", key.trim()));
        }
        start += line.len();
    }
}

/// `ssh_args` is most often set only to share connections.
fn matters(key: &str, value: &str) -> bool {
    let value = value.to_lowercase();
    let is = |settings: &[(&str, &str)]| settings.iter().any(|(name, _)| *name == key);
    let is_usual = ["false", "no", "0", "ssh", "smart", "replace", "22"].contains(&value.as_str());
    let redirects = |word: &str| {
        ["-f", "-j", "-l", "-p", "-i"].iter().any(|flag| word.starts_with(flag))
            || ["proxy", "user=", "port=", "hostname", "identity"]
                .iter()
                .any(|it| word.contains(it))
    };
    is(&SETTINGS) && !is_usual || is(&SSH_SETTINGS) && value.split_whitespace().any(redirects)
}
