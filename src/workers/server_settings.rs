//! Which NATS server to use and how to log in, from NATS's usual variables or the setting `workers`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use async_nats::ServerAddr;
use percent_encoding::percent_decode_str;
use secrecy::ExposeSecret;

use super::refusal;
use crate::model::secret::{SecretKind, SharedSecrets};
use crate::model::{Error, Result, Secret, Workstation};
use crate::yaml::Node;

/// The servers of one NATS cluster, and the credentials for them.
pub struct ServerSettings {
    /// The addresses to try, in order. There is at least one, and none has a user or a password.
    pub(super) addresses: Vec<ServerAddr>,
    /// A user without a password is a token, as it is to NATS's own tools.
    pub(super) user: Option<Secret>,
    pub(super) password: Option<Secret>,
    /// The user, if that is no token, or else the name of the account on this machine.
    pub(super) public_user: String,
    pub(super) creds: Option<PathBuf>,
    pub(super) ca: Option<PathBuf>,
    /// The client's certificate, and its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
}

impl ServerSettings {
    /// Reads the settings, and adds their secrets to the run's. A variable overrides the key of its
    /// name in `setting`, whose plugin references are resolved only where they are needed.
    pub fn load(
        workstation: &Workstation,
        setting: Option<(&Node, &Path)>,
        resolve: impl Fn(&Node) -> Result<Node>,
        secrets: &SharedSecrets,
    ) -> Result<Self> {
        // Each value comes with the folder from which a relative path is taken.
        let value = |key: &str| -> Result<Option<(String, &Path)>> {
            if let Some(text) = workstation.var(&format!("NATS_{}", key.to_uppercase())) {
                return Ok(Some((text.to_owned(), &workstation.cwd)));
            }
            let Some((node, root)) = setting.and_then(|(map, root)| Some((map.get(key)?, root)))
            else {
                return Ok(None);
            };
            Ok(Some((resolve(node)?.text(&format!("'{key}'"))?.to_owned(), root)))
        };
        let secret = |key| Ok::<_, Error>(value(key)?.map(|(text, _)| Secret::from(text)));
        let path =
            |key| Ok::<_, Error>(value(key)?.map(|(text, base)| workstation.expand(text, base)));

        let urls = secret("url")?.ok_or_else(|| {
            refusal("no NATS server is named")
                .hint("set NATS_URL, or `url` under `workers` in bolt-project.yaml")
        })?;
        let mut user = secret("user")?;
        let mut password = secret("password")?;
        let mut addresses = Vec::new();
        for url in urls.expose_secret().split(',') {
            let address = parse_address(url.trim())?;
            let decoded = |text| Secret::from(&*percent_decode_str(text).decode_utf8_lossy());
            user = user.or(address.username().map(decoded));
            password = password.or(address.password().map(decoded));
            addresses.push(parse_address(&describe(&address))?);
        }
        let credential = password.as_ref().or(user.as_ref());
        secrets.learn(SecretKind::Login, credential.map(|it| it.expose_secret().to_owned()));
        if user.is_none() && password.is_some() {
            return Err(refusal("NATS has a password, but no user").hint("set NATS_USER too"));
        }
        let identity = match (path("cert")?, path("key")?) {
            (None, None) => None,
            (Some(cert), Some(key)) => Some((cert, key)),
            _ => {
                return Err(refusal("a client's certificate for NATS needs its key")
                    .hint("set both NATS_CERT and NATS_KEY, or neither"));
            }
        };
        let named_user = user.as_ref().filter(|_| password.is_some());
        let public_user = named_user.map_or(&*workstation.user, |it| it.expose_secret()).to_owned();
        Ok(Self {
            addresses,
            user,
            password,
            public_user,
            creds: path("creds")?,
            ca: path("ca")?,
            identity,
        })
    }
}

/// The error does not quote the URL, which may hold a password.
fn parse_address(url: &str) -> Result<ServerAddr> {
    let address = url.parse::<ServerAddr>().ok();
    address.filter(|it| !it.is_websocket() && !it.host().is_empty()).ok_or_else(|| {
        refusal("the URL of the NATS server is not valid").hint(
            "write tls://HOST:PORT, with commas between several; WebSockets are not supported",
        )
    })
}

/// Returns the URL without its user and password.
pub(super) fn describe(address: &ServerAddr) -> String {
    let (scheme, host, port) = (address.scheme(), address.host(), address.port());
    if host.contains(':') {
        format!("{scheme}://[{host}]:{port}")
    } else {
        format!("{scheme}://{host}:{port}")
    }
}

/// No name but `localhost` counts, since any other may lead elsewhere by the time it is dialled.
pub(super) fn is_loopback(address: &ServerAddr) -> bool {
    let host = address.host();
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::Span;
    use crate::model::secret::Scope;

    fn load(variables: &[(&str, &str)], secrets: &SharedSecrets) -> Result<ServerSettings> {
        let env = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let workstation = Workstation {
            cwd: "/here".into(),
            home: "/".into(),
            user: "me".into(),
            env: env.collect(),
        };
        let setting = json!({"url": "tls://project.example.com", "ca": "ca.pem"});
        let setting = Node::from_json(setting, &Span::nowhere("the test"));
        let setting = Some((&setting, Path::new("/project")));
        ServerSettings::load(&workstation, setting, |node| Ok(node.clone()), secrets)
    }

    #[test]
    fn a_variable_overrides_the_setting_and_a_password_leaves_its_url() {
        let secrets = SharedSecrets::default();
        let url = "nats://ops:p%40ss-w0rd@[::1]:5222, localhost";
        let settings = load(&[("NATS_URL", url), ("NATS_CREDS", "my.creds")], &secrets).unwrap();
        let urls = Vec::from_iter(settings.addresses.iter().map(ServerAddr::as_url_str));
        assert_eq!(urls, ["nats://[::1]:5222", "nats://localhost:4222"]);
        assert!(settings.addresses.iter().all(is_loopback));
        assert_eq!(settings.password.unwrap().expose_secret(), "p@ss-w0rd");
        assert!(secrets.current().is_in("p@ss-w0rd", Scope::Text));
        assert_eq!(settings.creds.unwrap(), Path::new("/here/my.creds"));
        assert_eq!(settings.ca.unwrap(), Path::new("/project/ca.pem"));
        assert!(!is_loopback(&load(&[], &secrets).unwrap().addresses[0]));
    }

    #[test]
    fn half_a_credential_and_a_bad_url_are_refused_without_being_quoted() {
        for variable in
            [("NATS_PASSWORD", "hunter"), ("NATS_KEY", "hunter"), ("NATS_URL", "http://a:hunter@b")]
        {
            let error = load(&[variable], &SharedSecrets::default()).err().unwrap();
            assert!(!format!("{error:?}").contains("hunter"));
        }
    }
}
