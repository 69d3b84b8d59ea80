//! Which targets the flags choose; on a resume, those that the run began with.

use super::context::Context;
use super::{input, rerun};
use crate::inventory::canonical;
use crate::model::{Error, Result, Warning, kind};

#[derive(Default)]
pub struct Choice {
    /// The target expressions, if any were given.
    pub targets: Option<Vec<String>>,
    pub limit: Option<String>,
    pub exclude: String,
}

impl Choice {
    pub fn read(context: &Context) -> Result<Self> {
        let flags = &context.flags.selection;
        if flags.query.is_some() {
            return Err(Error::new(
                kind::UNSUPPORTED,
                "--query needs PuppetDB, which Volley does not support",
            )
            .hint("pipe the names into `--targets -`"));
        }
        let read = |lists: &[String]| {
            let read = lists.iter().map(|list| input::target_list(list, &context.workstation));
            Ok::<_, Error>(Some(read.collect::<Result<Vec<_>>>()?).filter(|it| !it.is_empty()))
        };
        let mut exclude = read(&flags.exclude)?.unwrap_or_default();
        let (targets, limit) = match (context.earlier(), flags.rerun) {
            (Some(earlier), _) => {
                exclude.insert(0, earlier.exclude.clone());
                (
                    earlier.targets.clone().map(|it| vec![it]),
                    earlier.limit.clone().map(|it| vec![it]),
                )
            }
            (None, Some(outcome)) => (Some(rerun::read(context, outcome)?), read(&flags.limit)?),
            (None, None) => (read(&flags.targets)?, read(&flags.limit)?),
        };
        Ok(Self { targets, limit: limit.map(|it| canonical(&it)), exclude: canonical(&exclude) })
    }

    /// The targets on one line, with no passwords.
    pub fn canonical(&self) -> Option<String> {
        self.targets.as_deref().map(canonical)
    }

    pub fn is_narrowed(&self) -> bool {
        self.limit.is_some() || !self.exclude.is_empty()
    }

    pub fn warn_of_emptiness(&self, context: &Context) {
        let msg = match context.flags.selection.rerun {
            // The inventory says so itself.
            _ if self.is_narrowed() => return,
            Some(_) => "no target of the last run ended that way, so the selection is empty",
            None => "the selection matches no targets; `volley inventory show` lists them",
        };
        context.events.warn(Warning::new("no_targets", msg));
    }
}
