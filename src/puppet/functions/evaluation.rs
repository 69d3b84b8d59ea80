//! The functions that need the evaluator and are no loops: those that jump, run a lambda once,
//! read variables, or resolve types, templates and other functions by name.

use std::sync::Arc;

use super::Effect::{ControlsPlan, NeedsHost, Pure, ReadsAnyVariable, UsesWorkstation};
use super::Property::{
    CallsByName, Constructs, Fails, GrowsInPlace, RendersTemplateFile, Returns, RunsLambdaOnce,
    TestsVariables,
};
use super::{BUILT_INS, BuiltIn, evaluated, follow, merging, segments, to_hash};
use crate::model::{Result, Source};
use crate::puppet::eval::{Flow, FunctionCall, Scope, Stop};
use crate::puppet::eval_error;
use crate::puppet::syntax::SourceText;
use crate::puppet::types::Type;
use crate::puppet::value::{Value, time};

pub const FUNCTIONS: &[BuiltIn] = &[
    evaluated("assert_type(Type, value) [|$expected, $actual| {}]", Pure, |call| {
        Box::pin(assert_type(call))
    }),
    evaluated("break()", Pure, |call| Box::pin(break_loop(call))),
    evaluated("call(name, arguments...)", ReadsAnyVariable, |call| Box::pin(call_by_name(call)))
        .with(&[CallsByName]),
    evaluated("convert_to(value, Type, arguments...)", NeedsHost, |call| {
        Box::pin(convert_to(call))
    }),
    evaluated("defined('$variable')", ReadsAnyVariable, |call| Box::pin(defined(call)))
        .with(&[TestsVariables]),
    evaluated("epp('module/file.epp', [parameters])", UsesWorkstation, |call| Box::pin(epp(call)))
        .with(&[RendersTemplateFile]),
    evaluated("fail(message)", ControlsPlan, |call| Box::pin(fail(call))).with(&[Fails]),
    evaluated("get(value, 'key.key', [default])", Pure, |call| Box::pin(get(call))),
    evaluated("getvar('variable.key', [default])", ReadsAnyVariable, |call| Box::pin(getvar(call))),
    evaluated("inline_epp(template, [parameters])", ReadsAnyVariable, |call| {
        Box::pin(inline_epp(call))
    }),
    evaluated("lest(value) || {}", Pure, |call| Box::pin(lest(call))).with(&[RunsLambdaOnce]),
    evaluated("merge(hashes...), or merge(items) |$so_far, $item| {}", Pure, |call| {
        Box::pin(merging::call_merge(call))
    })
    .with(&[GrowsInPlace]),
    evaluated("new(Type, arguments...)", NeedsHost, |call| Box::pin(new(call))).with(&[Constructs]),
    evaluated("next([value])", Pure, |call| Box::pin(jump(call, Stop::Next))),
    evaluated("return([value])", Pure, |call| Box::pin(jump(call, Stop::Return))).with(&[Returns]),
    evaluated("strftime(time, format, [zone])", UsesWorkstation, |call| Box::pin(strftime(call))),
    evaluated("then(value) |$value| {}", Pure, |call| Box::pin(then(call))).with(&[RunsLambdaOnce]),
    evaluated("unwrap(secret) [|$clear| {}]", NeedsHost, |call| Box::pin(unwrap(call))),
    evaluated("with(values...) |$value| {}", Pure, |call| Box::pin(with(call)))
        .with(&[RunsLambdaOnce]),
];

/// Ends a call whose arguments fit no form of its function. An unknown argument may be the cause,
/// and then the call's value is unknown too.
pub fn unknown_or_misuse(call: &FunctionCall) -> Flow {
    Ok(Value::unknown_among(&call.arguments).ok_or_else(|| call.misuse())?)
}

/// Passes the value through the call's lambda, if it has one.
async fn through_lambda(call: &FunctionCall<'_>, value: Value) -> Flow {
    match &call.lambda {
        Some(lambda) => lambda.run(call.evaluator, vec![value]).await,
        None => Ok(value),
    }
}

/// Implements `next` and `return`, which differ only in the `Stop` that carries the value.
async fn jump(call: FunctionCall<'_>, stop: fn(Value) -> Stop) -> Flow {
    match call.parts() {
        ([], None) => Err(stop(Value::Undef)),
        ([value], None) => Err(stop(value.clone())),
        _ => unknown_or_misuse(&call),
    }
}

async fn break_loop(call: FunctionCall<'_>) -> Flow {
    let ([], None) = call.parts() else { return unknown_or_misuse(&call) };
    Err(Stop::Break)
}

async fn fail(call: FunctionCall<'_>) -> Flow {
    let (parts, None) = call.parts() else { return unknown_or_misuse(&call) };
    let msg = Vec::from_iter(parts.iter().map(Value::to_string)).join(" ");
    Err(eval_error(msg, "the plan stopped itself here").into())
}

async fn with(call: FunctionCall<'_>) -> Flow {
    let (values, Some(lambda)) = call.parts() else { return unknown_or_misuse(&call) };
    let count = if lambda.takes(values.len()) { values.len() } else { lambda.arity() };
    lambda.run(call.evaluator, values.iter().take(count).cloned().collect()).await
}

async fn then(call: FunctionCall<'_>) -> Flow {
    let ([value], Some(lambda)) = call.parts() else { return unknown_or_misuse(&call) };
    match value.clone().known()? {
        Value::Undef => Ok(Value::Undef),
        value => lambda.run(call.evaluator, vec![value]).await,
    }
}

async fn lest(call: FunctionCall<'_>) -> Flow {
    let ([value], Some(lambda)) = call.parts() else { return unknown_or_misuse(&call) };
    match value.clone().known()? {
        Value::Undef => lambda.run(call.evaluator, Vec::new()).await,
        value => Ok(value),
    }
}

async fn unwrap(call: FunctionCall<'_>) -> Flow {
    let [secret] = &call.arguments[..] else { return unknown_or_misuse(&call) };
    if let Some(host) = call.evaluator.host {
        host.conceal(secret);
    }
    through_lambda(&call, secret.unwrapped().clone()).await
}

async fn assert_type(call: FunctionCall<'_>) -> Flow {
    let [expected, value] = &call.arguments[..] else { return unknown_or_misuse(&call) };
    let expected = match expected {
        Value::String(text) => Some(parse_type(&call, text)?),
        Value::Type(expected) => Some(expected.clone()),
        _ => None,
    };
    // Whether the lambda runs is a decision, which must not rest on an unknown value.
    if call.lambda.is_some() {
        value.require_whole()?;
    }
    let Some(expected) = expected else { return unknown_or_misuse(&call) };
    if expected.matches(value) || value.unknown().is_some() {
        return Ok(value.clone());
    }
    let Some(lambda) = &call.lambda else {
        let msg = format!("this must be {expected}, not {}", value.describe());
        return Err(eval_error(msg, "check where the value comes from").into());
    };
    lambda.run(call.evaluator, vec![expected.into(), Type::of(value, true).into()]).await
}

fn parse_type(call: &FunctionCall, text: &str) -> Result<Type> {
    call.evaluator.definitions.declared(&SourceText::within(text, call.span).expression()?)
}

async fn call_by_name(call: FunctionCall<'_>) -> Flow {
    let [Value::String(name), arguments @ ..] = &call.arguments[..] else {
        return unknown_or_misuse(&call);
    };
    // Such calls would nest without passing the evaluator's limit on depth.
    if BUILT_INS.find(name).is_some_and(|called| called.declaration.name == call.function.name) {
        return Err(eval_error("call cannot call itself", "give it the function's own name").into());
    }
    call.evaluator
        .invoke(name, arguments.to_vec(), call.lambda.clone(), call.span, call.scope)
        .await
}

async fn new(call: FunctionCall<'_>) -> Flow {
    let [Value::Type(wanted), arguments @ ..] = &call.arguments[..] else {
        return unknown_or_misuse(&call);
    };
    let made = construct(&call, wanted, arguments.to_vec()).await?;
    through_lambda(&call, made).await
}

async fn convert_to(call: FunctionCall<'_>) -> Flow {
    let [value, Value::Type(wanted), rest @ ..] = &call.arguments[..] else {
        return unknown_or_misuse(&call);
    };
    let made = construct(&call, wanted, [std::slice::from_ref(value), rest].concat()).await?;
    through_lambda(&call, made).await
}

/// Makes a value of the type. A target and the present time come from the host, which has a
/// function named after each of those types.
async fn construct(call: &FunctionCall<'_>, wanted: &Type, arguments: Vec<Value>) -> Flow {
    match (wanted.base_name(), &arguments[..]) {
        (name @ "Target", _) | (name @ "Timestamp", []) => {
            call.evaluator.host()?;
            call.evaluator.invoke(name, arguments, None, call.span, call.scope).await
        }
        ("Type", [Value::String(text)]) => Ok(parse_type(call, text)?.into()),
        _ => {
            let made = super::new(wanted, &arguments)?;
            if let Some(host) = call.evaluator.host {
                host.conceal(&made);
            }
            Ok(made)
        }
    }
}

async fn defined(call: FunctionCall<'_>) -> Flow {
    let (names @ [_, ..], None) = call.parts() else { return unknown_or_misuse(&call) };
    let is_defined = |name: &Value| match name.as_str().and_then(|name| name.strip_prefix('$')) {
        Some(variable) => call.scope.get(variable).is_some(),
        None => matches!(name, Value::Type(_)),
    };
    Ok(names.iter().any(is_defined).into())
}

async fn get(call: FunctionCall<'_>) -> Flow {
    match &call.arguments[..] {
        [value, Value::String(path), default @ ..] if default.len() < 2 => {
            follow_or_default(&call, value, &segments(path)?, default.first()).await
        }
        _ => unknown_or_misuse(&call),
    }
}

async fn getvar(call: FunctionCall<'_>) -> Flow {
    let (path, default) = match &call.arguments[..] {
        [Value::String(path), default @ ..] if default.len() < 2 => (path, default.first()),
        _ => return unknown_or_misuse(&call),
    };
    if !path.trim_start_matches("::").starts_with(|c: char| c.is_ascii_lowercase() || c == '_') {
        let msg = "this does not start with a variable's name";
        return Err(eval_error(msg, "leave out any $").into());
    }
    let keys = segments(path)?;
    let variable = keys.first().and_then(|name| call.scope.get(&name.to_string()));
    follow_or_default(&call, &variable.into(), keys.get(1..).unwrap_or_default(), default).await
}

/// Follows the keys into the value. The call's lambda, if it has one, handles an error on the way.
async fn follow_or_default(
    call: &FunctionCall<'_>,
    value: &Value,
    keys: &[Value],
    default: Option<&Value>,
) -> Flow {
    match (follow(value, keys), &call.lambda) {
        (Ok(Value::Undef), _) => Ok(default.cloned().unwrap_or_default()),
        (Err(error), Some(lambda)) => lambda.run(call.evaluator, vec![error.into()]).await,
        (found, _) => Ok(found?),
    }
}

async fn strftime(mut call: FunctionCall<'_>) -> Flow {
    // Without a time, the function formats the present, by default in the workstation's zone.
    if let ([format @ Value::String(_), zone @ ..], None) = call.parts() {
        let now =
            call.evaluator.invoke("Timestamp", Vec::new(), None, call.span, call.scope).await?;
        let zone = zone.first().cloned().unwrap_or("current".into());
        call.arguments = vec![now, format.clone(), zone];
    }
    match call.parts() {
        ([Value::Timespan(span), Value::String(format)], None) => {
            Ok(time::format_span(*span, format).into())
        }
        ([Value::Timestamp(at), Value::String(format), zone @ ..], None) if zone.len() < 2 => {
            let zone = zone.first().map(Value::to_string).unwrap_or_default();
            Ok(time::format(*at, format, &zone)?.into())
        }
        _ => unknown_or_misuse(&call),
    }
}

async fn epp(call: FunctionCall<'_>) -> Flow {
    let Some(reference) = template_argument(&call) else { return unknown_or_misuse(&call) };
    let source = call.evaluator.host()?.template(reference)?;
    render(&call, &source, &Scope::for_template(None)).await
}

async fn inline_epp(call: FunctionCall<'_>) -> Flow {
    let Some(text) = template_argument(&call) else { return unknown_or_misuse(&call) };
    let source = Source::new("the inline template", text);
    render(&call, &source, &Scope::for_template(Some(call.scope))).await
}

/// Returns the first argument, if the call has the form that `epp` and `inline_epp` share.
fn template_argument<'c>(call: &'c FunctionCall) -> Option<&'c str> {
    match call.parts() {
        ([Value::String(text)] | [Value::String(text), Value::Hash(_)], None) => Some(text),
        _ => None,
    }
}

/// Evaluates a template in `scope`, with the parameters in the call's second argument.
async fn render(call: &FunctionCall<'_>, source: &Arc<Source>, scope: &Scope) -> Flow {
    let parameters = call.arguments.get(1);
    parameters.map_or(Ok(()), Value::require_keys)?;
    let parameters = parameters.and_then(to_hash).unwrap_or_default();
    let (template, has_parameter_list) = SourceText::whole(source).template()?;
    if has_parameter_list {
        call.evaluator.bind_by_name("the template", &template, &parameters, scope).await?;
    } else {
        for (name, value) in parameters {
            scope.set(&name.to_string(), value);
        }
    }
    call.evaluator.block(&template.body, scope).await.or_else(Stop::returned)?;
    Ok(scope.take_output())
}
