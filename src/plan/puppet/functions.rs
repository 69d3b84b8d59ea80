//! The table of Bolt's plan functions, which both the runner and the checker read.
//!
//! To add a function, write its body in the file for its subject, and add an entry to that file's
//! `FUNCTIONS`. The functions that need nothing of a plan are in `crate::puppet`.

use futures_util::future::LocalBoxFuture;

use super::actions::{self, ActionFunction, Operation};
use super::apply_only;
use super::fiber::Fiber;
use super::{
    choices, concurrency, container, control, inventory, logging, lookup, prompt, puppetdb,
    resources, workstation,
};
use crate::model::Result;
use crate::puppet::{
    Call, Declarations, Effect, Expr, Flow, Function, FunctionCall, FunctionTable, Property, Value,
    find_declaration,
};

/// Every function that a plan has besides the language's own.
static PLAN_FUNCTIONS: FunctionTable<Implementation> = FunctionTable::new(&[
    actions::FUNCTIONS,
    choices::FUNCTIONS,
    concurrency::FUNCTIONS,
    container::FUNCTIONS,
    control::FUNCTIONS,
    inventory::FUNCTIONS,
    logging::FUNCTIONS,
    lookup::FUNCTIONS,
    prompt::FUNCTIONS,
    resources::FUNCTIONS,
    puppetdb::FUNCTIONS,
    apply_only::FUNCTIONS,
    workstation::FUNCTIONS,
]);

/// The plan functions as the language's evaluator and analysis see them.
pub static DECLARATIONS: &dyn Declarations = &PLAN_FUNCTIONS;

/// The entry of one of Bolt's plan functions.
pub type PlanFunction = Function<Implementation>;

/// How a plan function is carried out. The checker reads this too, to choose its checks of a call.
pub enum Implementation {
    /// The body takes no lambda, and returns at once.
    Immediate(ImmediateBody),
    /// The body takes no lambda, and may wait.
    Waiting(WaitingBody),
    /// The body may take a lambda, and passes on any jump out of it.
    WithLambda(LambdaBody),
    /// The function acts on targets, or runs a plan.
    Action(Operation),
    /// The function runs a container on the workstation.
    Container,
    /// The function looks a key up in Hiera, whose configuration can be checked before the run.
    Lookup,
    /// Every call is refused, since the function belongs in an apply block.
    ApplyOnly,
}

/// The body of an `Implementation::Immediate` function.
type ImmediateBody = fn(&Fiber<'_>, &FunctionCall<'_>) -> Result<Value>;
/// The body of an `Implementation::Waiting` function, which is an `async fn` in a box.
type WaitingBody =
    for<'a> fn(&'a Fiber<'_>, &'a FunctionCall<'_>) -> LocalBoxFuture<'a, Result<Value>>;
/// The body of an `Implementation::WithLambda` function, which is an `async fn` in a box.
type LambdaBody = for<'a> fn(&'a Fiber<'_>, &'a FunctionCall<'_>) -> LocalBoxFuture<'a, Flow>;

/// Makes the entry of a function that takes no lambda and returns at once.
pub const fn immediate(
    signature: &'static str,
    effect: Effect,
    body: ImmediateBody,
) -> PlanFunction {
    Function::new(signature, effect, Implementation::Immediate(body))
}

/// Makes the entry of a function that takes no lambda and may wait.
pub const fn waiting(signature: &'static str, effect: Effect, body: WaitingBody) -> PlanFunction {
    Function::new(signature, effect, Implementation::Waiting(body))
}

/// Makes the entry of a function that deals with any lambda itself.
pub const fn with_lambda(
    signature: &'static str,
    effect: Effect,
    body: LambdaBody,
) -> PlanFunction {
    Function::new(signature, effect, Implementation::WithLambda(body))
}

/// Looks up a plan function. Returns `None` for a function of the language or of a module.
pub fn find_function(name: &str) -> Option<&'static PlanFunction> {
    PLAN_FUNCTIONS.find(name)
}

/// Returns the effect of a plan function or a built-in one, and `None` for a module's function.
pub fn effect_of(name: &str) -> Option<Effect> {
    find_declaration(DECLARATIONS, name).map(|function| function.effect)
}

/// Returns the name of the function that a call reaches, which for `call('f')` is `f`. Returns
/// `None` if that name is only known once the code runs.
pub fn callee(call: &Call) -> Option<&str> {
    match find_declaration(DECLARATIONS, &call.name) {
        Some(function) if function.has(Property::CallsByName) => {
            call.arguments.first().and_then(Expr::as_text)
        }
        _ => Some(&call.name),
    }
}

/// Returns whether the call may reach a plan function that acts on targets or runs a plan.
pub fn may_be_action(call: &Call) -> bool {
    callee(call).is_none_or(|name| effect_of(name) == Some(Effect::ActsOnTargets))
}

/// Carries out a call of a plan function.
pub async fn call(fiber: &Fiber<'_>, call: FunctionCall<'_>) -> Flow {
    let name = call.function.name;
    let function = find_function(name).ok_or_else(|| call.misuse())?;
    if let Some(answer) = fiber.run.runner.stubbed_reading(name, &call.arguments) {
        return Ok((&answer?).into());
    }
    // The large futures are boxed, so that a call of any other function stays small.
    match function.implementation {
        Implementation::Immediate(_) | Implementation::Waiting(_) if call.lambda.is_some() => {
            Err(call.misuse().into())
        }
        Implementation::Immediate(body) => Ok(body(fiber, &call)?),
        Implementation::Waiting(body) => Ok(body(fiber, &call).await?),
        Implementation::WithLambda(body) => body(fiber, &call).await,
        Implementation::Action(operation) => {
            Box::pin(actions::call(fiber, ActionFunction { name, operation }, &call)).await
        }
        Implementation::Container => Box::pin(container::run_container(fiber, &call)).await,
        Implementation::Lookup => Box::pin(lookup::lookup(fiber, &call)).await,
        Implementation::ApplyOnly => Err(apply_only::refusal(name).into()),
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::puppet::all_function_names;

    #[test]
    fn no_name_is_in_the_tables_twice() {
        let mut names = HashSet::new();
        let mut repeated = all_function_names(DECLARATIONS);
        repeated.retain(|name| !names.insert(*name));
        assert!(repeated.is_empty(), "{repeated:?}");
        assert!(names.contains("run_task") && names.contains("map"));
    }

    /// A YAML plan gives its code all its variables only if the code calls one of these.
    #[test]
    fn the_functions_that_read_any_variable_say_so() {
        let mut names = all_function_names(DECLARATIONS);
        names.retain(|name| effect_of(name) == Some(Effect::ReadsAnyVariable));
        assert_eq!(names, ["call", "defined", "getvar", "inline_epp", "lookup"]);
    }
}
