//! The `lock` of a plan or a rollout.

use std::sync::Arc;

use super::expr::Expr;
use super::keys;
use super::parse_context::ParseContext;
use crate::exec::check_supported;
use crate::inventory::Inventory;
use crate::model::{Result, Target, count};
use crate::plan::run::Run;
use crate::plan::scope::Scope;
use crate::yaml::Node;

pub struct Lock {
    name: Expr,
    host: Expr,
}

impl Lock {
    /// `owner` is the plan or the rollout. An empty `lock` is refused, lest the run go unguarded.
    pub fn parse(owner: &Node, names: &ParseContext) -> Option<Self> {
        let written = &owner.as_map()?.get("lock")?.value;
        let node = names.mend(written, "'lock'", keys::LOCK);
        let node =
            names.take(node.map_err(|it| it.hint("write `lock: {name: shop, host: lb1}`")))?;
        let text = |key| Expr::parse_text(&node, "'lock'", key, names);
        Some(Self { name: text("name"), host: text("host") })
    }

    pub fn expressions(&self) -> [&Expr; 2] {
        [&self.name, &self.host]
    }

    /// Looks at it, if its values are known.
    pub fn check(&self, scope: &Scope) -> Result<()> {
        if self.name.is_known(scope) { self.name(scope).map(drop) } else { Ok(()) }
    }

    fn name(&self, scope: &Scope) -> Result<String> {
        let name = self.name.text(scope)?;
        if name.trim().is_empty() {
            return Err(self.name.error("the lock's name is empty").hint("give it one"));
        }
        Ok(name)
    }

    /// `--limit` chooses what to work on, and so does not apply to the lock's host.
    fn host(&self, scope: &Scope, inventory: &Inventory) -> Result<Arc<Target>> {
        let found = inventory.delegates(&self.host.targets(scope)?, true);
        let found = found.map_err(|error| error.at(&self.host.span))?;
        check_supported(&found)?;
        match &found[..] {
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

impl Run<'_> {
    /// The run then holds the lock until it ends.
    pub async fn lock(&self, lock: Option<&Lock>, scope: &Scope) -> Result<()> {
        let Some(lock) = lock else { return Ok(()) };
        let host = lock.host(scope, &self.runner.inventory)?;
        let taken = self.dispatcher.lock(&lock.name(scope)?, &host).await;
        taken.map_err(|error| error.at(&lock.name.span))
    }
}
