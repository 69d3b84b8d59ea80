//! Reads an instance's settings from `puppetdb`, `puppetdb-instances` and puppetdb.conf.
//!
//! As in Bolt, the layers of `puppetdb` are merged key by key, over those of puppetdb.conf. A named
//! instance is taken whole from the last layer that has it.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use super::puppetdb_error;
use crate::model::{
    Error, Errors, Events, Json, Result, Span, Warning, Workstation, describe_io, did_you_mean,
    kind,
};
use crate::project::{Config, PUPPETDB_KEYS, Project, read_bytes, read_source};
use crate::yaml::{Data, Key, Map, Node};

const USER_FILE: &str = ".puppetlabs/client-tools/puppetdb.conf";
const SYSTEM_FILE: &str = "/etc/puppetlabs/client-tools/puppetdb.conf";
const DEFAULT_TOKEN: &str = ".puppetlabs/token";
const DEFAULT_PORT: u16 = 8081;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_TIMEOUT_SECONDS: u64 = 86_400;

/// Resolves every plugin reference in a tree.
pub type ResolveReferences<'a> = &'a dyn Fn(&Node) -> Result<Node>;

/// The checked settings of one instance.
pub struct Settings {
    /// Each server's address, which has a port. There is at least one.
    pub server_urls: Vec<Url>,
    pub cacert: Option<NamedFile>,
    pub cert: Option<NamedFile>,
    pub key: Option<NamedFile>,
    pub token: Option<NamedFile>,
    /// Whether `token` is the user's own file, which no setting has asked for.
    pub is_default_token: bool,
    pub headers: HeaderMap,
    pub connect_timeout: Duration,
    pub read_timeout: Duration,
}

/// A file that a setting names.
pub struct NamedFile {
    setting: &'static str,
    path: PathBuf,
    place: Option<Span>,
}

impl NamedFile {
    pub fn read(&self) -> Result<Vec<u8>> {
        let unreadable = |why: &str| {
            self.error(
                &format!("cannot be read: {why}"),
                "give the path of a file that you can read",
            )
        };
        let file = File::open(&self.path).map_err(|error| unreadable(&describe_io(&error)))?;
        read_bytes(file, "it").map_err(|error| unreadable(&error.msg))
    }

    /// Returns an error about the file. It does not quote the setting of a token or a key, where
    /// the secret itself may have been written in place of its path.
    pub fn error(&self, problem: &str, hint: &str) -> Error {
        let Self { setting, path, place } = self;
        let file = match *setting {
            "token" | "key" if place.is_some() => format!("the file of PuppetDB's '{setting}'"),
            _ => format!("PuppetDB's '{setting}', {},", path.display()),
        };
        puppetdb_error(format!("{file} {problem}"), hint).at_if(place.as_ref())
    }
}

impl Settings {
    /// Reads the settings of a named instance, or else those under `puppetdb`.
    pub fn load(
        name: Option<&str>,
        project: &Project,
        workstation: &Workstation,
        events: &Events,
        resolve: ResolveReferences,
    ) -> Result<Self> {
        let written = match name {
            Some(name) => named_instance(name, &project.config, resolve)?,
            None => default_instance(&project.config, workstation, events, resolve)?,
        };
        let node = resolve(&written)?;
        let mut settings =
            Self::read(&node, events, |path| workstation.expand(path, &project.root))?;
        // `token: null` is how a project does without the user's token.
        let path = workstation.home.join(DEFAULT_TOKEN);
        if node.entries().all(|(key, _)| key != "token") && path.is_file() {
            settings.token = Some(NamedFile { setting: "token", path, place: None });
            settings.is_default_token = true;
        }
        settings.require_complete(name)?;
        Ok(settings)
    }

    /// Reads the values that a map has, without asking whether they are enough.
    fn read(node: &Node, events: &Events, expand: impl Fn(&str) -> PathBuf) -> Result<Self> {
        let fields = node.fields("PuppetDB's settings")?;
        for error in fields.unknown_keys(&Key::names(PUPPETDB_KEYS)) {
            events.warn(Warning::from_error("unknown_option", &error));
        }
        let file = |setting: &'static str| -> Result<Option<NamedFile>> {
            let place = fields.get(setting).map(|node| node.span.clone());
            Ok(fields.text(setting)?.map(|path| NamedFile { setting, path: expand(path), place }))
        };
        let timeout = |key: &str| match fields.get(key) {
            Some(node) => {
                node.integer(&format!("'{key}'"), 1, MAX_TIMEOUT_SECONDS).map(Duration::from_secs)
            }
            None => Ok(DEFAULT_TIMEOUT),
        };
        Ok(Self {
            server_urls: fields
                .get("server_urls")
                .map(server_urls)
                .transpose()?
                .unwrap_or_default(),
            cacert: file("cacert")?,
            cert: file("cert")?,
            key: file("key")?,
            token: file("token")?,
            is_default_token: false,
            headers: fields.get("headers").map(headers).transpose()?.unwrap_or_default(),
            connect_timeout: timeout("connect_timeout")?,
            read_timeout: timeout("read_timeout")?,
        })
    }

    fn require_complete(&self, name: Option<&str>) -> Result<()> {
        let (instance, section) = match name {
            Some(name) => (format!("the PuppetDB instance '{name}'"), "`puppetdb-instances`"),
            None => ("PuppetDB".to_owned(), "`puppetdb`"),
        };
        let missing = match (&self.cert, &self.key) {
            _ if self.server_urls.is_empty() => "server_urls",
            _ if self.cacert.is_none() && self.server_urls.iter().any(is_https) => "cacert",
            (Some(_), None) => "key",
            (None, Some(_)) => "cert",
            _ => return Ok(()),
        };
        Err(puppetdb_error(
            format!("{instance} needs the setting '{missing}'"),
            format!("add it under {section} in bolt-project.yaml; see `volley manual puppetdb`"),
        ))
    }
}

pub fn is_https(url: &Url) -> bool {
    url.scheme() == "https"
}

/// Checks the values of every instance as they are written. It leaves out what a plugin will
/// supply, and reads no file, since those may exist only where the project is run.
pub fn check_settings(config: &Config, events: &Events, errors: &mut Errors) {
    let mut instances = Vec::from_iter(&config.puppetdb);
    for layer in config.puppetdb_instances.iter().filter(|layer| !is_reference(layer)) {
        errors.take(layer.fields("'puppetdb-instances'"));
        instances.extend(layer.entries().map(|(_, entry)| &entry.value));
    }
    for instance in instances.into_iter().filter(|instance| !is_reference(instance)) {
        errors.take(instance.fields("PuppetDB's settings"));
        let literal = instance.entries().filter(|(_, it)| it.value.find(&is_reference).is_none());
        // Each key is read by itself, so that one error does not hide another.
        for (key, entry) in literal {
            let data = Data::map(Map::from([(key.clone(), entry.clone())]));
            let alone = Node { data, span: instance.span.clone() };
            errors.take(Settings::read(&alone, events, |path| path.into()));
        }
    }
}

fn is_reference(node: &Node) -> bool {
    node.get("_plugin").is_some()
}

/// Merges the keys of the layers. Only a layer that is itself a reference is resolved, so that no
/// plugin runs for a value that is overridden.
fn merge<'a>(
    layers: impl IntoIterator<Item = &'a Node>,
    what: &str,
    resolve: ResolveReferences,
) -> Result<Map> {
    let mut merged = Map::new();
    for layer in layers {
        let layer = if is_reference(layer) { resolve(layer)? } else { layer.clone() };
        layer.fields(what)?;
        merged.extend(layer.entries().map(|(key, entry)| (key.clone(), entry.clone())));
    }
    Ok(merged)
}

fn named_instance(name: &str, config: &Config, resolve: ResolveReferences) -> Result<Node> {
    let instances = merge(&config.puppetdb_instances, "'puppetdb-instances'", resolve)?;
    instances.get(name).map(|entry| entry.value.clone()).ok_or_else(|| {
        let otherwise = "add it under `puppetdb-instances` in bolt-project.yaml";
        let hint = did_you_mean(name, instances.keys(), otherwise);
        puppetdb_error(format!("there is no PuppetDB instance named '{name}'"), hint)
    })
}

fn default_instance(
    config: &Config,
    workstation: &Workstation,
    events: &Events,
    resolve: ResolveReferences,
) -> Result<Node> {
    let files = [workstation.home.join(USER_FILE), SYSTEM_FILE.into()];
    let file = files.iter().find(|path| path.exists());
    // The project's own settings may be enough, so a broken file does not stop the run.
    let defaults = file.and_then(|path| {
        let warn = |error: &Error| events.warn(Warning::from_error("puppetdb_conf", error));
        read_client_tools_file(path).inspect_err(warn).ok()
    });
    let merged = merge(defaults.iter().chain(&config.puppetdb), "'puppetdb'", resolve)?;
    Ok(Node { data: Data::map(merged), span: Span::nowhere("the settings of PuppetDB") })
}

/// Reads the `puppetdb` section of a puppetdb.conf, without the keys that are for other programs.
fn read_client_tools_file(path: &Path) -> Result<Node> {
    let source = read_source(path)?;
    let document: Json = serde_json::from_str(&source.text).map_err(|error| {
        source.json_error(kind::PARSE, &error).hint("the file is ignored until it holds JSON")
    })?;
    let mut section = document["puppetdb"].as_object().cloned().unwrap_or_default();
    section.retain(|name, _| PUPPETDB_KEYS.iter().any(|key| key.name == name));
    Ok(Node::from_json(section.into(), &Span::nowhere(source.name.clone())))
}

fn server_urls(node: &Node) -> Result<Vec<Url>> {
    let parse = |text: &str| {
        let mut url =
            Url::parse(text).ok().filter(|it| ["http", "https"].contains(&it.scheme()))?;
        // The parser forgets a port that is its scheme's default, but not under an unknown scheme.
        let written_port = Url::parse(&format!("x{text}")).ok()?.port();
        url.set_port(Some(written_port.unwrap_or(DEFAULT_PORT))).ok()?;
        Some(url)
    };
    let invalid = || {
        Error::new(kind::VALIDATION, "'server_urls' has something that is not a web address")
            .at(&node.span)
            .hint("write https://HOST:8081")
    };
    node.texts("'server_urls'")?.iter().map(|text| parse(text.trim()).ok_or_else(invalid)).collect()
}

fn headers(node: &Node) -> Result<HeaderMap> {
    node.fields("'headers'")?;
    let mut headers = HeaderMap::new();
    for (name, entry) in node.entries().filter(|(_, entry)| !entry.value.is_null()) {
        let invalid = || {
            Error::new(kind::VALIDATION, "this cannot be sent as a header")
                .at(&entry.key)
                .hint("a name is one word, and a value is one line of text")
        };
        let name = HeaderName::try_from(name).map_err(|_| invalid())?;
        let text = entry.value.typed_text("a header")?.trim();
        let mut value = HeaderValue::from_str(text).map_err(|_| invalid())?;
        value.set_sensitive(true);
        headers.try_insert(name, value).map_err(|_| invalid())?;
    }
    Ok(headers)
}
