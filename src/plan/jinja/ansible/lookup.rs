//! The function `lookup`, which reads a file or an environment variable on the controller.
//!
//! Nothing that it reads is recorded. A resume reads it again, and if that changes what an action
//! sends, the action's digest no longer fits the journal's.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{State, Value as Jinja};

use super::{Arguments, BYTES_PER_FUEL, Parameters, Result, refuse_lost_secret, require_known};
use crate::model::{Error, Events, Value, Workstation, kind};
use crate::plan::jinja::convert::{from_jinja, to_jinja};
use crate::plan::jinja::evaluation_errors::{as_jinja_error, jinja_error};
use crate::plan::jinja::tracking;
use crate::project::{Location, Modules, read_bytes, unreadable};

/// The function's name.
pub const LOOKUP: &str = "lookup";

const PARAMETERS: Parameters = Parameters("plugin! name! * default lstrip rstrip errors");
/// What a file that Ansible Vault has encrypted starts with.
const VAULT_HEADER: &str = "$ANSIBLE_VAULT;";

/// What `lookup` reads from.
pub struct LookupSources {
    pub workstation: Arc<Workstation>,
    /// The modules whose files the plan can refer to.
    pub modules: Modules,
    /// The run's events, which are told of whatever looks like a credential, so that it is masked.
    pub events: Events,
}

/// What a call looks up.
#[derive(PartialEq, Eq)]
enum Plugin {
    Env,
    File,
}

/// Checks a call as it is written. An argument is `None` unless it is a literal.
pub fn check_lookup_call(
    positional: Vec<Option<Value>>,
    named: Vec<(String, Option<Value>)>,
) -> Result<()> {
    let arguments = PARAMETERS.bind(LOOKUP, positional, named)?.literals();
    arguments.get("plugin").map_or(Ok(()), |_| plugin_of(&arguments).map(drop))
}

/// Returns the plugin that a call names. Fails if the other arguments do not suit it.
fn plugin_of(arguments: &Arguments) -> Result<Plugin> {
    let name = arguments.text("plugin", "")?;
    let (plugin, foreign_options) = match name.strip_prefix("ansible.builtin.").unwrap_or(&name) {
        "env" => (Plugin::Env, &["lstrip", "rstrip", "errors"][..]),
        "file" => (Plugin::File, &["default"][..]),
        _ => {
            let hint = "only 'file' and 'env' can be looked up; for the rest, use a step";
            return Err(jinja_error(format!("there is no lookup '{name}'"), hint));
        }
    };
    if let Some(option) = foreign_options.iter().find(|option| arguments.get(option).is_some()) {
        let msg = format!("the lookup '{name}' has no argument '{option}'");
        return Err(jinja_error(msg, "leave it out"));
    }
    if !arguments.rest.is_empty() {
        return Err(jinja_error("lookup takes one name", "call it once for each"));
    }
    arguments.choice("errors", &["strict", "ignore"])?;
    Ok(plugin)
}

impl LookupSources {
    pub(in crate::plan::jinja) fn into_function(self) -> Jinja {
        Jinja::from_function(move |state: &State, arguments: Rest<ValueOrKwargs>| {
            self.look_up(state, &arguments.into_values())
        })
    }

    fn look_up(&self, state: &State, arguments: &[Jinja]) -> Result<Jinja> {
        let arguments = PARAMETERS.bind_values(LOOKUP, arguments)?.try_map(|argument| {
            let value = from_jinja(&argument, &refuse_lost_secret)?;
            require_known(&value).map(|()| value)
        })?;
        let name = arguments.text("name", "")?;
        if plugin_of(&arguments)? == Plugin::Env {
            return Ok(self.variable(&name, arguments.get("default")));
        }
        let location = match self.modules.find_file(&name, &self.workstation) {
            Ok((location, _)) => location,
            Err(_) if arguments.text("errors", "")? == "ignore" => return Ok(Jinja::from(())),
            Err(error) => return Err(as_jinja_error(error)),
        };
        let content = read_text(&location).map_err(as_jinja_error)?;
        state.consume_fuel((content.len() / BYTES_PER_FUEL) as u64)?;
        let stem = Path::new(&name).file_stem().unwrap_or_default().to_string_lossy();
        self.events.secrets().learn_guesses(&stem, &content.trim().into());
        let mut text = content.as_str();
        if arguments.flag("lstrip", false)? {
            text = text.trim_start();
        }
        if arguments.flag("rstrip", true)? {
            text = text.trim_end();
        }
        Ok(text.into())
    }

    /// For Ansible, a variable that is not set is empty text. Here it is undefined, so that
    /// `{{ lookup('env', 'BASE') }}/logs` cannot become `/logs`.
    fn variable(&self, name: &str, default: Option<&Value>) -> Jinja {
        match (self.workstation.env.get(name), default) {
            (Some(value), _) if !value.is_empty() || default.is_some() => {
                self.events.secrets().learn_guesses(name, &value.as_str().into());
                value.into()
            }
            (_, Some(default)) => to_jinja(default),
            _ => {
                tracking::record_unset_variable(name);
                Jinja::UNDEFINED
            }
        }
    }
}

/// Reads a file with its line ends as they are.
fn read_text(location: &Location) -> Result<String, Error> {
    let name = location.to_string();
    let refuse = |what, hint| Error::new(kind::FILE, format!("{name} {what}")).hint(hint);
    // Opening a named pipe could wait for ever.
    if !location.is_file() {
        return Err(refuse("is not a regular file", "name one file"));
    }
    let Location::Disk(path) = location else { return Ok(location.source()?.text.clone()) };
    let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
    match String::from_utf8(read_bytes(file, &name)?) {
        Ok(text) if text.starts_with(VAULT_HEADER) => Err(refuse(
            "is encrypted with Ansible Vault, which lookup does not read",
            "keep the secret in one of the inventory's variables",
        )),
        Ok(text) => Ok(text),
        Err(_) => Err(refuse("is not UTF-8 text", "send it with an `upload` step")),
    }
}
