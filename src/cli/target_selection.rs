//! Reads which targets the flags choose. A resume has those that its run began with.

use super::args::input;
use super::context::Context;
use super::run::rerun;
use crate::inventory::canonical;
use crate::model::{Error, Result, Warning, kind};

/// What `--targets` or `--rerun`, `--limit` and `--exclude` say, with their files read.
#[derive(Default)]
pub struct TargetSelection {
    /// The target expressions, if any were given.
    pub targets: Option<Vec<String>>,
    pub limit: Option<String>,
    pub exclude: String,
}

impl TargetSelection {
    /// Returns the expressions that select the targets, or fails if none were given.
    pub fn require_targets(&self) -> Result<&[String]> {
        self.targets.as_deref().ok_or_else(|| {
            Error::new(kind::CLI, "no targets were given")
                .hint("add --targets NAMES (try localhost), or --rerun failure")
        })
    }

    pub fn read(context: &Context) -> Result<Self> {
        let flags = &context.flags.selection;
        if flags.query.is_some() {
            return Err(Error::new(
                kind::UNSUPPORTED,
                "--query needs PuppetDB, which Volley does not support",
            )
            .hint("pipe the names into `--targets -`"));
        }
        let mut exclude = Vec::from_iter(read_list("--exclude", &flags.exclude, context)?);
        if let Some(earlier) = context.earlier_invocation() {
            exclude.insert(0, earlier.exclude.clone());
            return Ok(Self {
                targets: earlier.targets.clone().map(|list| vec![list]),
                limit: earlier.limit.clone(),
                exclude: canonical(&exclude),
            });
        }
        let targets = match flags.rerun {
            Some(outcome) => Some(rerun::read(context, outcome)?),
            None => read_list("--targets", &flags.targets, context)?.map(|list| vec![list]),
        };
        let limit = read_list("--limit", &flags.limit, context)?.map(|list| canonical(&[list]));
        Ok(Self { targets, limit, exclude: canonical(&exclude) })
    }

    /// Returns the target expressions on one line, with no passwords.
    pub fn canonical(&self) -> Option<String> {
        self.targets.as_deref().map(canonical)
    }

    /// Returns whether `--limit` or `--exclude` applies.
    pub fn is_narrowed(&self) -> bool {
        self.limit.is_some() || !self.exclude.is_empty()
    }

    /// Warns if `--rerun` has chosen no target. The inventory warns of any other selection that
    /// turns out to be empty.
    pub fn warn_of_empty_rerun(&self, context: &Context) {
        if self.targets.as_ref().is_some_and(Vec::is_empty) {
            let msg = "no target of the last run ended that way, so the selection is empty";
            context.events.warn(Warning::new("no_targets", msg));
        }
    }
}

/// Joins all the values of a flag into one expression, so that a `!` in one applies to the others.
fn read_list(flag: &str, values: &[String], context: &Context) -> Result<Option<String>> {
    let lists = values.iter().map(|value| input::target_list(flag, value, &context.workstation));
    let lists = lists.collect::<Result<Vec<_>>>()?;
    Ok((!lists.is_empty()).then(|| lists.join(" ")))
}
