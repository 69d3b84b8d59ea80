//! Reads the `module-install` settings, which say how the Forge and git servers are reached.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Url;
use reqwest::header::HeaderValue;
use secrecy::ExposeSecret;

use super::remote::Login;
use crate::model::{Error, Events, Json, Result, Warning, kind};
use crate::project::keys;
use crate::yaml::{self, Data, Fields, Key, Node};

const PUBLIC_FORGE: &str = "https://forgeapi.puppet.com";

/// The checked `module-install` settings.
pub struct Settings {
    /// The Forge's address. It has no credentials, and ends in a slash.
    pub forge: Url,
    /// Whether `forge` is the default, because no `baseurl` is set.
    pub is_public_forge: bool,
    /// The `Authorization` header for requests to the Forge.
    pub authorization: Option<HeaderValue>,
    pub forge_proxy: Option<Url>,
    pub git_proxy: Option<Url>,
}

impl Settings {
    /// Reads the settings from a node whose plugin references have been resolved.
    pub fn read(node: Option<&Node>, events: &Events) -> Result<Self> {
        let top = section(node, "'module-install'", keys::MODULE_INSTALL, events)?;
        let forge = section(top.and_then(|it| it.get("forge")), "'forge'", keys::FORGE, events)?;
        let url = |fields: Option<Fields>, key| {
            fields.and_then(|it| it.get(key)).map(|node| address(node, key)).transpose()
        };
        let configured = url(forge, "baseurl")?;
        let is_public_forge = configured.is_none();
        let mut base = match configured {
            Some(base) => base,
            None => {
                Url::parse(PUBLIC_FORGE).map_err(|it| Error::new(kind::GENERIC, it.to_string()))?
            }
        };
        base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
        let basic = Login::take(&mut base).and_then(|login| basic(&login));
        let token = forge.and_then(|it| it.get("authorization_token")).map(token).transpose()?;
        let mut authorization = token.or(basic);
        if let Some(header) = &mut authorization {
            header.set_sensitive(true);
        }
        let git_proxy = url(top, "proxy")?;
        let forge_proxy = url(forge, "proxy")?.or_else(|| git_proxy.clone());
        Ok(Self { forge: base, is_public_forge, authorization, forge_proxy, git_proxy })
    }
}

/// Checks the settings as they are written, leaving out whatever a plugin will supply.
pub fn check_settings(written: &Node, events: &Events) -> Result<()> {
    let mut node = written.clone();
    blank_references(&mut node);
    Settings::read(Some(&node), events).map(drop)
}

/// Replaces each plugin reference with null.
fn blank_references(node: &mut Node) {
    if node.get("_plugin").is_some() {
        *node = Node::from_json(Json::Null, &node.span);
    } else if let Data::Map(map) = &mut node.data {
        Arc::make_mut(map).values_mut().for_each(|entry| blank_references(&mut entry.value));
    }
}

/// Reads one map of the settings. An unknown key is only a warning, unless ignoring it would make
/// modules come from the public Forge.
fn section<'a>(
    node: Option<&'a Node>,
    what: &'a str,
    keys: &[Key],
    events: &Events,
) -> Result<Option<Fields<'a>>> {
    let fields = node.map(|it| it.fields(what)).transpose()?;
    for error in fields.iter().flat_map(|it| it.unknown_keys(&Key::names(keys))) {
        let is_source = |key| key == "baseurl" || yaml::is_typo_of(key, &["baseurl", "forge"]);
        if yaml::key_of(&error).is_some_and(is_source) {
            return Err(error);
        }
        events.warn(Warning::from_error("unknown_option", &error));
    }
    Ok(fields)
}

fn address(node: &Node, key: &str) -> Result<Url> {
    let url = Url::parse(node.text(&format!("'{key}'"))?).ok();
    url.filter(|it| ["http", "https"].contains(&it.scheme())).ok_or_else(|| {
        Error::new(kind::VALIDATION, format!("'{key}' is not a web address"))
            .at(&node.span)
            .hint("write https://HOST or http://HOST:PORT")
    })
}

/// Makes the `Authorization` header from a token. Bolt takes the header's whole value, but one word
/// alone can only be a bearer token.
fn token(node: &Node) -> Result<HeaderValue> {
    let text = node.text("'authorization_token'")?.trim();
    let scheme = if text.contains(' ') { "" } else { "Bearer " };
    HeaderValue::from_str(&format!("{scheme}{text}")).map_err(|_| {
        Error::new(kind::VALIDATION, "'authorization_token' holds a control character")
            .at(&node.span)
            .hint("it must be one line")
    })
}

fn basic(login: &Login) -> Option<HeaderValue> {
    let password = login.password.as_ref().map_or("", ExposeSecret::expose_secret);
    let pair = BASE64_STANDARD.encode(format!("{}:{password}", login.user.expose_secret()));
    HeaderValue::from_str(&format!("Basic {pair}")).ok()
}
