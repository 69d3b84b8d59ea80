//! Renders one template outside any run, as a plan's step would, so that it can be looked at.
//!
//! `jinja` gets a template's variables from the step that uses it, and `epp` stands in for the run
//! that an EPP template may call on.

mod epp;
mod jinja;

use std::path::Path;
use std::sync::Arc;

use super::PlanRunner;
use crate::model::secret::{Scope, SecretKind};
use crate::model::{Error, Errors, Hash, Result, Target, Value, did_you_mean, kind};
use crate::project::Location;

/// Reads the variables that the operator has given. Its argument converts the name and the text of
/// one `NAME=VALUE` to a value.
pub type ReadVariables<'a> = &'a dyn Fn(&dyn Fn(&str, &str) -> Value) -> Result<Hash>;

/// What the operator has asked to see.
pub struct RenderRequest<'a> {
    /// The template, as `MODULE/FILE` or as a path.
    pub template: &'a str,
    /// The plan whose step is meant, if the operator has said.
    pub plan: Option<&'a str>,
    pub trim_blocks: bool,
    /// The selection as it was typed, and its targets, if there is one.
    pub targets: Option<(String, &'a [Arc<Target>])>,
    pub read_variables: ReadVariables<'a>,
}

/// A template's text for one target, or for none, with its secrets masked.
pub struct Rendering {
    pub target: Option<String>,
    pub text: String,
}

impl PlanRunner {
    /// Renders a template for each of the request's targets, or once if it has no selection.
    pub fn render_template(&self, request: &RenderRequest) -> Result<Vec<Rendering>> {
        let file = self.find_template_file(request.template)?;
        let extension = file.file_name().and_then(Path::extension).and_then(|it| it.to_str());
        let mut renderings = match extension {
            Some("epp") => epp::render(self, request, &file)?,
            Some("erb") => {
                return Err(Error::new(kind::UNSUPPORTED, "ERB templates are not supported")
                    .hint("only Puppet renders those; a plan's templates are Jinja or EPP"));
            }
            _ => jinja::render(self, request, &file)?,
        };
        let secrets = self.library.events.secrets().current();
        renderings.iter_mut().for_each(|it| secrets.mask_string(&mut it.text, Scope::Text));
        Ok(renderings)
    }

    /// Finds a template as a step does, or else by its path.
    fn find_template_file(&self, name: &str) -> Result<Location> {
        let modules = self.library.modules(None);
        let path = self.workstation.expand(name, &self.workstation.cwd);
        modules.find_template(name).or_else(|error| {
            let on_disk = path.is_file().then_some(Location::Disk(path));
            on_disk.or_else(|| modules.find_template(&format!("{name}.epp")).ok()).ok_or(error)
        })
    }

    /// Has the secrets among a template's variables masked, as a run does those of a plan.
    fn learn_secrets_in(&self, variables: &Hash) {
        let secrets = self.library.events.secrets();
        for (name, value) in variables {
            secrets.learn(SecretKind::Declared, value.secrets());
            secrets.learn_guesses_in(name, value);
        }
    }
}

impl RenderRequest<'_> {
    /// Calls `render` for each target, or once with none. Fails if it does for any of them.
    fn for_each_target(
        &self,
        render: impl Fn(Option<&Arc<Target>>) -> Result<String>,
    ) -> Result<Vec<Rendering>> {
        let Some((_, targets)) = self.targets else {
            return Ok(vec![Rendering { target: None, text: render(None)? }]);
        };
        let mut errors = Errors::default();
        let mut renderings = Vec::new();
        for target in targets {
            match render(Some(target)) {
                Ok(text) => renderings.push(Rendering { target: Some(target.name.clone()), text }),
                Err(error) => errors.add_if_new_place(error.context(&target.name)),
            }
        }
        errors.finish().map(|()| renderings)
    }
}

/// Fails if a variable is given that nothing would read. It is most likely misspelt, and the text
/// would then show a default in its place.
fn require_known_names(given: &Hash, known: &[String]) -> Result<()> {
    let unknown = given.keys().filter(|name| !known.contains(name)).map(|name| {
        let hint = did_you_mean(name, known, "leave it out");
        Err(Error::new(kind::CLI, format!("the template has no use for '{name}'")).hint(hint))
    });
    Errors::gather::<()>(unknown).map(drop)
}
