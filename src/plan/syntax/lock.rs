//! The `lock` key of a plan or a rollout.

use std::sync::Arc;

use super::expr::Expr;
use super::keys;
use super::parse_context::ParseContext;
use crate::exec::check_supported;
use crate::inventory::Inventory;
use crate::model::{Result, Target, count};
use crate::plan::scope::Scope;
use crate::yaml::Node;

/// A named lock that a run takes on one target, so that other runs which ask for it are kept out.
pub struct Lock {
    pub name: Expr,
    /// The target that holds the lock.
    host: Expr,
}

impl Lock {
    /// Parses the `lock` key of `owner`, which is a plan or a rollout. An empty `lock` is an error,
    /// because ignoring it would let the run go unguarded.
    pub fn parse(owner: &Node, context: &ParseContext) -> Option<Self> {
        let written = &owner.as_map()?.get("lock")?.value;
        let node = context
            .correct_keys(written, "'lock'", keys::LOCK)
            .map_err(|error| error.hint("write `lock: {name: shop, host: lb1}`"));
        let node = context.take(node)?;
        let text = |key| Expr::parse_required_text(&node, "'lock'", key, context);
        Some(Self { name: text("name"), host: text("host") })
    }

    pub fn expressions(&self) -> [&Expr; 2] {
        [&self.name, &self.host]
    }

    /// Checks the lock's name, if its value is already known.
    pub fn check(&self, scope: &Scope) -> Result<()> {
        if self.name.is_known(scope) { self.evaluate_name(scope).map(drop) } else { Ok(()) }
    }

    pub fn evaluate_name(&self, scope: &Scope) -> Result<String> {
        let name = self.name.text(scope)?;
        if name.trim().is_empty() {
            return Err(self.name.error("the lock's name is empty").hint("give it one"));
        }
        Ok(name)
    }

    /// Returns the one target that holds the lock. `--limit` chooses which targets to work on, and
    /// so does not apply to this one.
    pub fn select_host(&self, scope: &Scope, inventory: &Inventory) -> Result<Arc<Target>> {
        let selected = inventory
            .delegates(&self.host.target_names(scope)?, true)
            .map_err(|error| error.at(&self.host.span))?;
        check_supported(&selected)?;
        match &selected[..] {
            [host] => Ok(host.clone()),
            others => {
                let named = count(others.len(), "target");
                Err(self
                    .host
                    .error(format!("a lock is held on one target, but this names {named}"))
                    .hint("name one that every operator can reach"))
            }
        }
    }
}
