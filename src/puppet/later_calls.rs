//! Whether code that has stopped at some point would have gone on to make certain calls.

use super::syntax::{Call, Expr, ExprKind};
use crate::model::Span;

/// These run their blocks once.
const RUN_ONCE: [&str; 6] =
    ["catch_errors", "lest", "parallelize", "then", "with", "without_default_logging"];

/// Whether a function that `is_wanted` may be called after the call at `latest`, or at all if there
/// has been none. Where that cannot be told, the answer is yes.
pub fn may_call_after(
    statements: &[Expr],
    latest: Option<&Span>,
    is_wanted: &impl Fn(&Call) -> bool,
) -> bool {
    let position = match latest {
        None => 0,
        Some(latest) if statements.iter().any(|it| it.span.source.name == latest.source.name) => {
            latest.range().end
        }
        // It was made in a function, from which the way back is not known.
        Some(_) => return true,
    };
    statements.iter().any(|statement| calls_after(statement, position, is_wanted))
}

fn calls_after(expr: &Expr, position: usize, is_wanted: &impl Fn(&Call) -> bool) -> bool {
    if let ExprKind::Call(call) = &expr.kind {
        let range = expr.span.range();
        if range.end > position && is_wanted(call) {
            return true;
        }
        // A loop that was left part of the way would have gone through its block again.
        let is_loop = !RUN_ONCE.contains(&&*call.name);
        let from = if is_loop && range.contains(&position) { 0 } else { position };
        let mut block = call.lambda.iter().flat_map(|lambda| &lambda.body);
        if block.any(|statement| calls_after(statement, from, is_wanted)) {
            return true;
        }
    }
    expr.kind.children().into_iter().any(|child| calls_after(child, position, is_wanted))
}
