//! Reads which targets the flags choose. A resume has those that its run began with.

use std::sync::Arc;

use super::args::input;
use super::context::Context;
use super::run::rerun;
use super::where_filter::{WhereFilter, WithheldFilter};
use crate::inventory::{Inventory, TargetFilter, canonical};
use crate::model::{Error, REDACTED, Result, Warning, kind};
use crate::puppetdb;

/// How the expression of `--where` starts among the flags that a journal keeps.
const WHERE_FLAG: &str = "--where=";

/// What `--targets`, `--query` or `--rerun`, `--limit`, `--exclude` and `--where` say, with their
/// files read.
#[derive(Default)]
pub struct TargetSelection {
    /// The target expressions, if any were given.
    pub targets: Option<Vec<String>>,
    pub limit: Option<String>,
    pub exclude: String,
    condition: Option<Condition>,
}

/// The expression of `--where`.
enum Condition {
    Parsed(Arc<WhereFilter>),
    /// The run that is being resumed had one, which its journal does not hold.
    Withheld,
}

impl Condition {
    /// Reads the flag. A resume has it from the journal, and may not be given another.
    fn read(context: &Context) -> Result<Option<Self>> {
        let given = context.flags.selection.condition.as_deref();
        if let Some(earlier) = context.earlier_invocation() {
            if given != earlier.flags.iter().find_map(|flag| flag.strip_prefix(WHERE_FLAG)) {
                let msg =
                    format!("a resume of {} cannot be given --where", earlier.subject.title());
                return Err(Error::new(kind::CLI, msg)
                    .hint("it keeps the targets that it began with; --exclude leaves some out"));
            }
            if given == Some(REDACTED) {
                return Ok(Some(Self::Withheld));
            }
        }
        given.map(|text| Ok(Self::Parsed(context.where_filter(text)?.into()))).transpose()
    }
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
        let condition = Condition::read(context)?;
        let mut exclude = Vec::from_iter(read_list("--exclude", &flags.exclude, context)?);
        if let Some(earlier) = context.earlier_invocation() {
            exclude.insert(0, earlier.exclude.clone());
            return Ok(Self {
                targets: earlier.targets.clone().map(|list| vec![list]),
                limit: earlier.limit.clone(),
                exclude: canonical(&exclude),
                condition,
            });
        }
        let targets = match (flags.rerun, &flags.query) {
            (Some(outcome), _) => Some(rerun::read(context, outcome)?),
            (None, Some(query)) => Some(query_certnames(context, query)?),
            (None, None) => read_list("--targets", &flags.targets, context)?.map(|list| vec![list]),
        };
        let limit = read_list("--limit", &flags.limit, context)?.map(|list| canonical(&[list]));
        Ok(Self { targets, limit, exclude: canonical(&exclude), condition })
    }

    /// Returns the target expressions on one line, with no passwords.
    pub fn canonical(&self) -> Option<String> {
        self.targets.as_deref().map(canonical)
    }

    /// Returns whether `--limit`, `--exclude` or `--where` applies.
    pub fn is_narrowed(&self) -> bool {
        self.limit.is_some() || !self.exclude.is_empty() || self.condition.is_some()
    }

    /// Returns what judges the targets for `--where`, if that was given.
    pub fn filter(&self) -> Option<Arc<dyn TargetFilter>> {
        match self.condition.as_ref()? {
            Condition::Parsed(filter) => Some(filter.clone()),
            Condition::Withheld => Some(Arc::new(WithheldFilter)),
        }
    }

    /// Returns `--where` as a word for the flags that a journal keeps. A release that does not know
    /// the flag thus refuses to resume the run, and does not act on the targets that it left out.
    pub fn where_flag_for_resume(&self) -> Option<String> {
        let text = match self.condition.as_ref()? {
            Condition::Parsed(filter) => filter.text_for_journal(),
            Condition::Withheld => REDACTED,
        };
        Some(format!("{WHERE_FLAG}{text}"))
    }

    /// Fails if `--query` has returned a name that the inventory would not take for one target. It
    /// must be called before the names are selected.
    pub fn check_certnames(&self, inventory: &Inventory, context: &Context) -> Result<()> {
        let certnames = self.targets.as_ref().filter(|_| context.flags.selection.query.is_some());
        certnames.map_or(Ok(()), |certnames| inventory.check_certnames(certnames))
    }

    /// Warns if `--query` or `--rerun` has chosen no target. The inventory warns of any other
    /// selection that turns out to be empty.
    pub fn warn_if_none_chosen(&self, context: &Context) {
        if self.targets.as_ref().is_some_and(Vec::is_empty) {
            let msg = match context.flags.selection.query {
                Some(_) => "the query selects no node in PuppetDB, so the selection is empty",
                None => "no target of the last run ended that way, so the selection is empty",
            };
            context.events.warn(Warning::new("no_targets", msg));
        }
    }
}

/// Returns the names of the nodes that a query selects in the default PuppetDB.
fn query_certnames(context: &Context, query: &str) -> Result<Vec<String>> {
    puppetdb::block_on(context.references().puppetdb(None)?.certnames(&query.into()))
}

/// Joins all the values of a flag into one expression, so that a `!` in one applies to the others.
fn read_list(flag: &str, values: &[String], context: &Context) -> Result<Option<String>> {
    let lists = values.iter().map(|value| input::target_list(flag, value, &context.workstation));
    let lists = lists.collect::<Result<Vec<_>>>()?;
    Ok((!lists.is_empty()).then(|| lists.join(" ")))
}
