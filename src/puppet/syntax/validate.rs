//! Refuses code that fits the grammar but that Puppet's validation rejects.

use std::collections::HashSet;
use std::ops::Range;

use super::parser::Parser;
use super::{Block, Expr, ExprKind, Operator};
use crate::model::Result;
use crate::puppet::eval_error;
use crate::puppet::value::Value;

/// Returns whether a variable can have this name. The number of a match's group counts as one.
pub fn is_variable_name(name: &str) -> bool {
    let is_group = name.parse::<usize>().is_ok_and(|number| number.to_string() == name);
    let is_word = |part: &str| part.starts_with(|c: char| c.is_ascii_lowercase() || c == '_');
    is_group || name.trim_start_matches("::").split("::").all(is_word)
}

impl Parser<'_> {
    pub(super) fn check_variable(&self, name: &str, range: Range<usize>) -> Result<()> {
        if is_variable_name(name) {
            return Ok(());
        }
        let msg = format!("there is no variable ${name}: a name starts with a small letter or _");
        Err(self.text.error(range, msg, "for a shell's variable, use single quotes or write \\$"))
    }

    /// Checks the branches of a `case` or a selector that starts at the offset `start`.
    pub(super) fn check_choices(
        &self,
        start: usize,
        branches: &[(Vec<Expr>, Block)],
    ) -> Result<()> {
        if branches.is_empty() || branches.iter().any(|(options, _)| options.is_empty()) {
            let hint = "give each choice a value, or `default`";
            return Err(self.text.error(start..self.end, "a choice is missing here", hint));
        }
        let options = branches.iter().flat_map(|(options, _)| options);
        let repeated =
            options.filter(|it| matches!(it.kind, ExprKind::Literal(Value::Default))).nth(1);
        repeated.map_or(Ok(()), |it| {
            Err(eval_error("there is a default already", "remove one").at(&it.span))
        })
    }
}

/// Fails if a literal key is repeated. `entries` are keys and values in turn.
pub fn check_keys(entries: &[Expr]) -> Result<()> {
    let mut seen = HashSet::new();
    let repeated = entries
        .iter()
        .step_by(2)
        .find(|key| matches!(&key.kind, ExprKind::Literal(it) if !seen.insert(it)));
    repeated.map_or(Ok(()), |key| {
        Err(eval_error("the hash has this key already", "remove one").at(&key.span))
    })
}

/// Fails if a statement that is not the last of its block does nothing, which is always an error.
pub fn check_effect(statement: &Expr) -> Result<()> {
    if has_effect(statement) {
        return Ok(());
    }
    let hint = match &statement.kind {
        ExprKind::Array(_) => "an index follows its value with no space between",
        ExprKind::Binary(Operator::Equal, _) => "to set a variable, write one =",
        _ => "look for a missing comma or operator, or a call without brackets: write return()",
    };
    Err(eval_error("this has no effect, and its value is not used", hint).at(&statement.span))
}

fn has_effect(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Assign(_) | ExprKind::Call(_) | ExprKind::Catalog(_) | ExprKind::Render(_) => {
            true
        }
        // A match sets `$0`, `$1` and so on.
        ExprKind::Binary(Operator::Match | Operator::Mismatch, _) => true,
        other => other.children().into_iter().any(has_effect),
    }
}

/// Marks the expressions after which nothing more of the block is evaluated.
pub fn mark_tail_position(block: &mut Block) {
    let Some(last) = block.last_mut() else { return };
    last.is_in_tail_position = true;
    match &mut last.kind {
        ExprKind::If(branches, otherwise) => branches
            .iter_mut()
            .map(|(_, block)| block)
            .chain([otherwise])
            .for_each(mark_tail_position),
        ExprKind::Case { branches, .. } => {
            branches.iter_mut().for_each(|(_, block)| mark_tail_position(block))
        }
        _ => {}
    }
}
