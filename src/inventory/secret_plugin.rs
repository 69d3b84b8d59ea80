//! Carries out the verbs of `volley secret`, with age or with the hooks of a module's plugin.

use secrecy::ExposeSecret;

use super::age_format::{self, Ciphertext};
use super::age_keys::{AgeKeys, CreatedKeys, RECIPIENTS_FILE};
use super::keys::AGE;
use super::plugin_hooks::{
    SECRET_CREATEKEYS, SECRET_DECRYPT, SECRET_ENCRYPT, built_in_keys, hook_task,
};
use super::plugins::References;
use crate::model::{Error, Json, Result, Secret, json_text, kind};
use crate::project::{Module, Project};
use crate::task::Task;

/// The plugin that Bolt uses if none is named.
const PKCS7: &str = "pkcs7";
/// Where that plugin keeps its keys in a project, unless it has settings.
const PKCS7_KEYS: [&str; 2] = ["keys/public_key.pkcs7.pem", "keys/private_key.pkcs7.pem"];

/// A plugin that encrypts and decrypts values.
pub enum SecretPlugin<'a> {
    Age(AgeKeys),
    Module(ModulePlugin<'a>),
}

/// A module whose tasks are a plugin's hooks.
pub struct ModulePlugin<'a> {
    module: Module,
    references: &'a References,
}

impl<'a> SecretPlugin<'a> {
    /// Returns the name of the plugin to use if none is given: the one that made the `ciphertext`,
    /// if that shows. Otherwise it is age, unless the project is set up for Bolt's default only.
    pub fn default_name(project: &Project, ciphertext: Option<&str>) -> &'static str {
        let is_set_up = |plugin: &str, files: &[&str]| {
            project.config.plugins.contains_key(plugin)
                || files.iter().any(|file| project.root.join(file).exists())
        };
        match ciphertext {
            Some(text) if age_format::is_armored(text) => AGE,
            Some(text) if text.trim_start().starts_with("ENC[PKCS7") => PKCS7,
            _ if is_set_up(PKCS7, &PKCS7_KEYS) && !is_set_up(AGE, &[RECIPIENTS_FILE]) => PKCS7,
            _ => AGE,
        }
    }

    pub fn find(name: &str, project: &Project, references: &'a References) -> Result<Self> {
        match built_in_keys(name, &project.modules) {
            Some(_) if name == AGE => references.age_keys(0).map(Self::Age),
            Some(_) => Err(unsupported_hook(format!("the plugin {name} encrypts nothing"))),
            None => Ok(Self::Module(ModulePlugin {
                module: references.plugin_module(name)?,
                references,
            })),
        }
    }

    /// Makes the keys. Only age can say what it has done. `owner` says whose they are, and `force`
    /// lets a module overwrite its keys.
    pub fn create_keys(&self, owner: &str, force: bool) -> Result<Option<CreatedKeys>> {
        match self {
            Self::Age(_) if force => {
                Err(Error::new(kind::CLI, "--force does not overwrite a key for age").hint(
                    "other projects may need it too; to start again, move its file away yourself",
                ))
            }
            Self::Age(keys) => keys.create(owner).map(Some),
            Self::Module(plugin) => {
                let task = plugin.task(SECRET_CREATEKEYS)?;
                // If the flag is absent, neither a setting nor the task's default may stand for it.
                let takes_force = force || task.signature.parameter("force").is_some();
                plugin.run(&task, takes_force.then(|| ("force", force.into()))).map(|_| None)
            }
        }
    }

    /// Fails if a value could not be encrypted, so that nobody types one in vain.
    pub fn check_can_encrypt(&self) -> Result<()> {
        match self {
            Self::Age(keys) => keys.recipients().map(drop),
            Self::Module(plugin) => plugin.task(SECRET_ENCRYPT).map(drop),
        }
    }

    pub fn encrypt(&self, plaintext: &Secret) -> Result<String> {
        match self {
            Self::Age(keys) => age_format::encrypt(plaintext.expose_secret(), &keys.recipients()?),
            Self::Module(plugin) => {
                let argument = ("plaintext_value", plaintext.expose_secret().into());
                plugin.run(&plugin.task(SECRET_ENCRYPT)?, Some(argument)).map(|it| json_text(&it))
            }
        }
    }

    pub fn decrypt(&self, ciphertext: &str) -> Result<Secret> {
        match self {
            Self::Age(keys) => {
                let ciphertext = Ciphertext::parse(ciphertext)?;
                keys.private_keys()?.decrypt(&ciphertext)
            }
            Self::Module(plugin) => {
                let argument = ("encrypted_value", ciphertext.into());
                let value = plugin.run(&plugin.task(SECRET_DECRYPT)?, Some(argument))?;
                Ok(json_text(&value).into())
            }
        }
    }
}

impl ModulePlugin<'_> {
    fn task(&self, hook: &str) -> Result<Task> {
        let name = hook_task(&self.module, hook)?;
        self.references.load_task(&name).map_err(|error| {
            if error.kind == kind::UNKNOWN_TASK && name == self.module.qualify(hook) {
                unsupported_hook(format!("the plugin {} has no hook {hook}", self.module.name))
            } else {
                error
            }
        })
    }

    /// Runs a hook's task with the project's settings and the `argument`, and returns its value,
    /// which is never cached.
    fn run(&self, task: &Task, argument: Option<(&str, Json)>) -> Result<Json> {
        let mut arguments = self.references.settings_for(&self.module, task, 0)?;
        arguments.extend(argument.map(|(name, value)| (name.to_owned(), value)));
        self.references.run_task(&task.name, arguments)
    }
}

fn unsupported_hook(msg: String) -> Error {
    Error::new(kind::PLUGIN, msg).hint("`volley plugin show` lists the plugins by their hooks")
}
