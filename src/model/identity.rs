//! Identifies the machine that a target's name stands for. Journals store these identities, so
//! their wording must not change.

use sha2::{Digest, Sha256};

use super::{Engine, Route, SshServer, Target, Transport};

impl Target {
    /// Returns a text that is the same for the same address, whatever the target is called and
    /// whoever logs in.
    pub fn machine_identity(&self) -> String {
        let mut identity = self.identity_in_clear();
        // The networks of two pools may use the same addresses.
        identity.extend(self.pool.as_ref().map(|pool| format!(" in the pool {}", pool.name)));
        let is_sensitive = ["host", "port", "proxyjump"].iter().any(|it| self.is_sensitive(it));
        if is_sensitive { stand_in("address", &identity) } else { identity }
    }

    /// Returns the value of an option, such as `user`, in the form in which a journal may hold it.
    pub fn stored_option(&self, option: &str, value: &str) -> String {
        if self.is_sensitive(option) { stand_in(option, value) } else { value.to_owned() }
    }

    fn is_sensitive(&self, option: &str) -> bool {
        self.sensitive.iter().any(|(path, _)| path == &[option])
    }

    fn identity_in_clear(&self) -> String {
        let host = self.host.as_deref().unwrap_or_default();
        match &self.transport {
            Transport::Local(_) => "the workstation".into(),
            Transport::Ssh(options) => ssh_identity(&options.server),
            Transport::Winrm(options) => format!("winrm://{}", address(host, options.port)),
            Transport::Container(options) => match (options.engine, &options.daemon) {
                (engine, None) => format!("{}://{host}", engine.name()),
                (Engine::Lxd, Some(remote)) => format!("lxd://{host} on the remote {remote}"),
                (engine, Some(url)) => {
                    format!("{}://{host} at the service-url {}", engine.name(), short_hash(url))
                }
            },
            Transport::Remote(remote) => {
                let mut config = self.shown_config.unpack();
                config.sort_all_objects();
                let name = self.uri.as_deref().unwrap_or("a remote target");
                let proxy = remote.run_on.machine_identity();
                format!("{name} with the settings {} from {proxy}", short_hash(&config.to_string()))
            }
            Transport::Unsupported { name, .. } => format!("{name}://{host}"),
        }
    }
}

/// Returns what is stored in place of a sensitive text, and still tells it from any other.
fn stand_in(what: &str, text: &str) -> String {
    format!("the sensitive {what} {}", hex::encode(&Sha256::digest(text)[..8]))
}

fn ssh_identity(server: &SshServer) -> String {
    let own = format!("ssh://{}", address(&server.host, server.port));
    match &server.route {
        Route::Direct(_) => own,
        Route::Jump(jump_host) => format!("{own} by way of {}", ssh_identity(jump_host)),
        Route::Command(command) => format!("{own} by the proxy command {}", short_hash(command)),
    }
}

fn address(host: &str, port: u16) -> String {
    let host = host.to_lowercase();
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}

/// Returns a hash that is long enough to show a change, but too short to confirm a guess at a
/// password in the text.
fn short_hash(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..2])
}
