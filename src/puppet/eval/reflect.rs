//! The functions that need the evaluator: those that jump, take a lambda, or look at variables.

use super::{Evaluator, Flow, FunctionCall, Scope, Stop, items};
use crate::model::Source;
use crate::puppet::eval_error;
use crate::puppet::functions::{self, Usage, follow, segments, usages};
use crate::puppet::syntax::SourceText;
use crate::puppet::types::Type;
use crate::puppet::value::{Map, Shared, Value, time};

pub const USAGES: &[Usage] = usages![
    "assert_type(Type, value) [|$expected, $actual| {}]",
    "break()",
    "call(name, arguments...)",
    "convert_to(value, Type, arguments...)",
    "defined('$variable')",
    "epp('module/file.epp', [parameters])",
    "fail(message)",
    "get(value, 'key.key', [default])",
    "getvar('variable.key', [default])",
    "inline_epp(template, [parameters])",
    "lest(value) || {}",
    "merge(hashes...), or merge(items) |$so_far, $item| {}",
    "new(Type, arguments...)",
    "next([value])",
    "return([value])",
    "strftime(time, format, [zone])",
    "then(value) |$value| {}",
    "unwrap(secret) [|$clear| {}]",
    "with(values...) |$value| {}",
];

impl Evaluator<'_> {
    pub(super) async fn reflect(self, call: FunctionCall<'_>) -> Flow {
        let first = || call.arguments.first().cloned().unwrap_or_default();
        let then = async |value: Value| match &call.block {
            Some(block) => block.run(self, vec![value]).await,
            None => Ok(value),
        };
        match (call.usage.name(), &call.arguments[..], &call.block) {
            ("return", [] | [_], None) => Err(Stop::Return(first())),
            ("next", [] | [_], None) => Err(Stop::Next(first())),
            ("break", [], None) => Err(Stop::Break),
            ("fail", parts, None) => {
                let msg = Vec::from_iter(parts.iter().map(Value::to_string)).join(" ");
                Err(eval_error(msg, "the plan stopped itself here").into())
            }
            ("with", all, Some(block)) => {
                let count = if block.takes(all.len()) { all.len() } else { block.arity() };
                block.run(self, all.iter().take(count).cloned().collect()).await
            }
            ("then", [_], Some(_)) if first().known()?.is_undef() => Ok(Value::Undef),
            ("then", [_], Some(_)) => then(first()).await,
            ("lest", [_], Some(block)) if first().known()?.is_undef() => {
                block.run(self, Vec::new()).await
            }
            ("lest", [_], Some(_)) => Ok(first()),
            ("unwrap", [secret], _) => {
                self.host.inspect(|host| host.conceal(secret));
                then(secret.unwrapped().clone()).await
            }
            ("assert_type", [Value::String(text), value], _) => {
                let kind = self
                    .definitions
                    .declared(&SourceText::within(text, call.span).expression()?)?;
                Box::pin(
                    self.reflect(FunctionCall {
                        arguments: vec![kind.into(), value.clone()],
                        ..call
                    }),
                )
                .await
            }
            // Whether the lambda runs is a decision.
            ("assert_type", [_, value], Some(_)) if let Err(error) = value.require_whole() => {
                Err(error.into())
            }
            ("assert_type", [Value::Type(kind), value], _)
                if kind.matches(value) || value.unknown().is_some() =>
            {
                Ok(value.clone())
            }
            ("assert_type", [Value::Type(_), value], Some(block)) => {
                block.run(self, vec![first(), Type::of(value, true).into()]).await
            }
            ("assert_type", [Value::Type(kind), value], None) => Err(eval_error(
                format!("this must be {kind}, not {}", value.describe()),
                "check where the value comes from",
            )
            .into()),
            ("call", [Value::String(name), ..], _)
                if name.ends_with("call") && functions::find(name).is_some() =>
            {
                Err(eval_error("call cannot call itself", "give it the function's own name").into())
            }
            ("call", [Value::String(name), rest @ ..], block) => {
                Box::pin(self.invoke(name, rest.to_vec(), block.clone(), call.span, call.scope))
                    .await
            }
            ("new", [Value::Type(kind), rest @ ..], _) => {
                then(self.make(kind, rest.to_vec(), &call).await?).await
            }
            ("convert_to", [value, Value::Type(kind), rest @ ..], _) => {
                then(self.make(kind, [std::slice::from_ref(value), rest].concat(), &call).await?)
                    .await
            }
            ("defined", names @ [_, ..], None) => {
                Ok(names.iter().any(|name| self.is_defined(name, call.scope)).into())
            }
            ("get", [value, Value::String(path), default @ ..], _) if default.len() < 2 => {
                self.get(value, &segments(path)?, default, &call).await
            }
            ("getvar", [Value::String(path), default @ ..], _) if default.len() < 2 => {
                if !path
                    .trim_start_matches("::")
                    .starts_with(|c: char| c.is_ascii_lowercase() || c == '_')
                {
                    return Err(eval_error(
                        "this does not start with a variable's name",
                        "leave out any $",
                    )
                    .into());
                }
                let path = segments(path)?;
                let variable = path.first().and_then(|name| call.scope.get(&name.to_string()));
                self.get(&variable.into(), path.get(1..).unwrap_or_default(), default, &call).await
            }
            ("strftime", [Value::Timespan(span), Value::String(format)], None) => {
                Ok(time::format_span(*span, format).into())
            }
            ("strftime", [Value::Timestamp(at), Value::String(format), zone @ ..], None)
                if zone.len() < 2 =>
            {
                Ok(time::format(
                    *at,
                    format,
                    &String::from_iter(zone.iter().map(Value::to_string)),
                )?
                .into())
            }
            ("strftime", [format @ Value::String(_), zone @ ..], None) => {
                let now =
                    Box::pin(self.invoke("Timestamp", Vec::new(), None, call.span, call.scope))
                        .await?;
                let arguments =
                    vec![now, format.clone(), zone.first().cloned().unwrap_or("current".into())];
                Box::pin(self.reflect(FunctionCall { arguments, ..call })).await
            }
            ("merge", [whole], Some(block)) => {
                let mut merged = Shared::from(Map::new());
                for (index, item) in items(whole)?.into_iter().enumerate() {
                    let given = match whole {
                        _ if block.arity() < 3 => vec![item],
                        Value::Hash(_) => items(&item)?,
                        _ => vec![index.into(), item],
                    };
                    let arguments = [vec![Value::Hash(merged.clone())], given].concat();
                    match block.run(self, arguments).await {
                        Err(Stop::Break) => break,
                        more => {
                            if let Value::Hash(more) = more?.known()? {
                                more.require_keys()?;
                                merged.update((*more).clone());
                                Value::Hash(merged.clone()).within_limits()?;
                            }
                        }
                    }
                }
                Ok(Value::Hash(merged))
            }
            ("merge", all, None) => Ok(functions::merge(all).ok_or_else(|| call.misuse())?),
            ("epp" | "inline_epp", [Value::String(text), rest @ ..], None)
                if matches!(rest, [] | [Value::Hash(_)]) =>
            {
                let is_inline = call.usage.name() != "epp";
                let source = if is_inline {
                    Source::new("the inline template", &**text)
                } else {
                    self.host()?.template(text)?
                };
                rest.iter().try_for_each(Value::require_keys)?;
                let given = rest.first().and_then(functions::to_hash);

                let scope = Scope::for_template(Some(call.scope).filter(|_| is_inline));
                self.render(&source, given.unwrap_or_default(), &scope).await
            }
            (_, all, _) => Ok(Value::unknown_among(all).ok_or_else(|| call.misuse())?),
        }
    }

    async fn make(self, kind: &Type, arguments: Vec<Value>, call: &FunctionCall<'_>) -> Flow {
        let host_functions = match (kind.base_name(), arguments.is_empty()) {
            ("Target", _) => "Target",
            ("Timestamp", true) => "Timestamp",
            ("Type", _) if let [Value::String(text)] = &arguments[..] => {
                return Ok(self
                    .definitions
                    .declared(&SourceText::within(text, call.span).expression()?)?
                    .into());
            }
            _ => {
                let made = functions::new(kind, &arguments)?;
                self.host.inspect(|host| host.conceal(&made));
                return Ok(made);
            }
        };
        self.host()?;
        Box::pin(self.invoke(host_functions, arguments, None, call.span, call.scope)).await
    }

    fn is_defined(self, name: &Value, scope: &Scope) -> bool {
        match name.as_str().and_then(|name| name.strip_prefix('$')) {
            Some(variable) => scope.get(variable).is_some(),
            None => matches!(name, Value::Type(_)),
        }
    }

    async fn get(
        self,
        value: &Value,
        path: &[Value],
        default: &[Value],
        call: &FunctionCall<'_>,
    ) -> Flow {
        match (follow(value, path), &call.block) {
            (Ok(Value::Undef), _) => Ok(default.first().cloned().unwrap_or_default()),
            (Err(error), Some(block)) => block.run(self, vec![error.into()]).await,
            (found, _) => Ok(found?),
        }
    }

    async fn render(self, source: &std::sync::Arc<Source>, given: Map, scope: &Scope) -> Flow {
        let (template, has_parameter_list) = SourceText::whole(source).template()?;
        if has_parameter_list {
            self.bind_by_name("the template", &template, &given, scope).await?;
        } else {
            given.into_iter().for_each(|(name, value)| _ = scope.set(&name.to_string(), value));
        }
        self.block(&template.body, scope).await.or_else(Stop::returned)?;
        Ok(scope.take_output())
    }
}
