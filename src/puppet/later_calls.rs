//! Tells whether code that stopped at some point might have gone on to make certain calls.

use super::functions::{Declarations, Property, find_declaration};
use super::syntax::{Call, Expr, ExprKind};
use crate::model::Span;

/// Returns whether a call that `is_wanted` may be made after the call at `latest`, or at all if
/// there has been none. Where that cannot be told, the answer is yes.
pub fn may_call_after(
    statements: &[Expr],
    latest: Option<&Span>,
    host_functions: &dyn Declarations,
    is_wanted: &impl Fn(&Call) -> bool,
) -> bool {
    let position = match latest {
        None => 0,
        Some(latest) if statements.iter().any(|it| it.span.source.name == latest.source.name) => {
            latest.range().end
        }
        // The call was made in a module's function, and where that returns to is not known.
        Some(_) => return true,
    };
    statements.iter().any(|statement| calls_after(statement, position, host_functions, is_wanted))
}

/// Returns whether `expr` has a wanted call that can run after the byte offset `position`.
fn calls_after(
    expr: &Expr,
    position: usize,
    host_functions: &dyn Declarations,
    is_wanted: &impl Fn(&Call) -> bool,
) -> bool {
    if let ExprKind::Call(call) = &expr.kind {
        let range = expr.span.range();
        if range.end > position && is_wanted(call) {
            return true;
        }
        // A loop that stopped midway would have gone through the whole of its lambda again.
        let function = find_declaration(host_functions, &call.name);
        let is_loop = !function.is_some_and(|function| function.has(Property::RunsLambdaOnce));
        let from = if is_loop && range.contains(&position) { 0 } else { position };
        let mut body = call.lambda.iter().flat_map(|lambda| &lambda.body);
        if body.any(|statement| calls_after(statement, from, host_functions, is_wanted)) {
            return true;
        }
    }
    let mut children = expr.kind.children().into_iter();
    children.any(|child| calls_after(child, position, host_functions, is_wanted))
}
