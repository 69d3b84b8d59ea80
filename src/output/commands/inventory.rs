//! What `inventory show` prints.

use std::path::PathBuf;
use std::sync::Arc;

use secrecy::ExposeSecret;
use serde_json::json;

use super::section::section;
use crate::inventory::ListedTarget;
use crate::model::secret::{Scope, SecretKind, Secrets, redact_guesses};
use crate::model::{Json, REDACTED, Result, Secret, Target, TargetResult, count};
use crate::output::run::result::ResultText;
use crate::output::run::shown_field::ShownField;
use crate::output::screen::{Screen, Tone, readable};

/// The targets that a selection names, and the inventory that they come from.
pub struct TargetListing {
    pub targets: Vec<ListedTarget>,
    /// The same targets with all their data, for `--detail`. Each is described only as it is
    /// printed, since there may be very many.
    pub details: Option<Vec<Arc<Target>>>,
    /// The field of `details` that `--show` asks for, whose values are then all that is printed.
    pub field: Option<String>,
    /// A failure for each target whose facts `--where` needs and could not gather.
    pub undecided: Vec<Arc<TargetResult>>,
    /// What was typed without echo, and so is not echoed afterwards either.
    pub answers: Vec<Secret>,
    /// The secrets that the command has come to know, such as those in a plugin's settings.
    pub secrets: Secrets,
    /// The inventory's file, if there is one.
    pub file: Option<PathBuf>,
    /// Where the project's inventory would be.
    pub default: PathBuf,
}

impl TargetListing {
    /// Fails if `--show` asks for a field that no target has.
    pub fn require_field(&self) -> Result<()> {
        let Some(error) = self.shown_field().and_then(|it| it.not_found_error("target")) else {
            return Ok(());
        };
        let fact = self.field.as_deref().and_then(|field| field.strip_prefix("facts."));
        let asking =
            |fact| format!("`volley task run facts --show {fact}` asks the targets themselves");
        let hint = fact
            .map(|fact| format!("{}; {}", error.hint.as_deref().unwrap_or_default(), asking(fact)));
        Err(error.hint_if(hint))
    }

    /// Groups the targets by their values of the field, if `--show` names one.
    fn shown_field(&self) -> Option<ShownField> {
        let mut shown = ShownField::new(self.field.as_ref()?);
        shown.begin_table("inventory");
        for target in self.details.iter().flatten() {
            if target.unreadable.iter().any(|(keys, _)| shown.keys().starts_with(keys)) {
                shown.add_unknown(&target.name);
            } else {
                shown.add_target(&target.name, &self.describe(target));
            }
        }
        self.undecided.iter().for_each(|result| shown.add_failure(result));
        Some(shown)
    }

    pub(in crate::output) fn to_json(&self) -> Json {
        if let Some(shown) = self.shown_field() {
            return shown.to_json(false);
        }
        let all: Vec<Json> = match &self.details {
            Some(details) => self.describe_all(details).collect(),
            None => self.targets.iter().map(|it| it.name.as_str().into()).collect(),
        };
        let part = |adhoc: bool| {
            let part = all.iter().zip(&self.targets).filter(|(_, it)| it.adhoc == adhoc);
            let part = Vec::from_iter(part.map(|(json, _)| json));
            json!({"count": part.len(), "targets": part})
        };
        let path = |path: &PathBuf| path.display().to_string();
        let mut document = json!({});
        document["adhoc"] = part(true);
        document["inventory"] = part(false);
        document["inventory"]["file"] = self.file.as_ref().map(path).into();
        document["inventory"]["default"] = path(&self.default).into();
        document["targets"] = all.into();
        document["count"] = self.targets.len().into();
        if !self.undecided.is_empty() {
            document["failed"] = self.undecided.iter().map(|result| result.to_json()).collect();
        }
        document
    }

    pub(in crate::output) fn print(&self, screen: &mut Screen) {
        for result in &self.undecided {
            ResultText::full(result).print_section(screen, &result.target.name);
        }
        if let Some(shown) = self.shown_field() {
            return shown.print(screen, false);
        }
        let name = |it: &ListedTarget| {
            format!("{}{}", it.name, if it.adhoc { " (not in the inventory)" } else { "" })
        };
        match &self.details {
            Some(details) => {
                section(screen, "Targets", self.describe_all(details).map(|it| readable(&it)))
            }
            None => section(screen, "Targets", self.targets.iter().map(name)),
        }
        let missing = || format!("none; the project's would be {}", self.default.display());
        let file = self.file.as_ref().map_or_else(missing, |file| file.display().to_string());
        section(screen, "Inventory", [file]);
        let failed = match self.undecided.len() {
            0 => String::new(),
            number => format!(", and {number} failed"),
        };
        screen.say(Tone::Plain, &format!("{}{failed}", count(self.targets.len(), "target")));
    }

    fn describe_all(&self, targets: &[Arc<Target>]) -> impl Iterator<Item = Json> {
        targets.iter().map(move |target| self.describe(target))
    }

    fn describe(&self, target: &Target) -> Json {
        let mut json = json!({
            "name": target.name,
            "uri": target.uri,
            "alias": target.aliases,
            "config": target.shown_config.unpack(),
            "vars": target.vars,
            "features": target.features,
            "facts": target.facts,
            "plugin_hooks": target.plugin_hooks,
            "groups": target.groups,
        });
        for key in ["vars", "facts", "plugin_hooks"] {
            redact_guesses(key, &mut json[key]);
            // Another variable may have been made from a credential.
            self.secrets.mask_json(&mut json[key], Scope::Content(SecretKind::Guessed));
        }
        redact_guesses("config", &mut json["config"]);
        self.hide_answers(&mut json);
        json
    }

    fn hide_answers(&self, json: &mut Json) {
        match json {
            Json::String(text) if self.answers.iter().any(|it| it.expose_secret() == text) => {
                *text = REDACTED.into()
            }
            Json::Array(items) => items.iter_mut().for_each(|item| self.hide_answers(item)),
            Json::Object(entries) => entries.values_mut().for_each(|item| self.hide_answers(item)),
            _ => {}
        }
    }
}
