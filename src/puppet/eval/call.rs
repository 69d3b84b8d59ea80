//! Finds the function that a call means, and binds arguments to parameters.

use super::members::{all_members, is_member, members_of};
use super::{Closure, Evaluator, Flow, Scope, Stop, iterate, reflect};
use crate::model::{Error, Result, Span, closest, did_you_mean};
use crate::puppet::eval_error;
use crate::puppet::functions::{self, Usage};
use crate::puppet::syntax::{Call, Expr, Lambda, Parameter};
use crate::puppet::value::{Map, Value};

pub struct FunctionCall<'a> {
    pub usage: &'static Usage,
    pub arguments: Vec<Value>,
    pub block: Option<Closure>,
    pub span: &'a Span,
    pub scope: &'a Scope,
}

impl FunctionCall<'_> {
    pub fn misuse(&self) -> Error {
        self.usage.misuse(&self.arguments, self.block.is_some())
    }
}

/// `what` is the function, the plan or the template that is being called.
impl Lambda {
    pub fn argument_count_error(&self, what: &str, given: usize) -> Error {
        let names = Vec::from_iter(self.parameters.iter().map(|it| format!("${}", it.name)));
        eval_error(
            format!("{what} cannot take {}", crate::model::count(given, "argument")),
            format!("its parameters are ({})", names.join(", ")),
        )
    }

    /// The error, if it has no parameter of that name.
    pub fn unknown_parameter_error(&self, what: &str, name: &str) -> Option<Error> {
        let names = Vec::from_iter(self.parameters.iter().map(|it| it.name.as_str()));
        (!names.contains(&name)).then(|| {
            let hint = did_you_mean(name, &names, format!("it has {}", names.join(", ")));
            eval_error(format!("{what} has no parameter '{name}'"), hint)
        })
    }
}

impl Parameter {
    pub fn missing(&self, what: &str) -> Error {
        eval_error(format!("${} of {what} is required", self.name), "give it a value")
    }
}

impl Evaluator<'_> {
    pub(super) async fn call(self, call: &Call, expr: &Expr, scope: &Scope) -> Flow {
        let (span, arguments) = (&expr.span, self.list(&call.arguments, scope).await?);
        if expr.is_in_tail_position && call.lambda.is_none() && functions::grows(&call.name) {
            call.arguments.iter().for_each(|argument| scope.release(argument));
        }
        let block = call.lambda.clone().map(|lambda| Closure { lambda, scope: scope.clone() });
        if call.is_method
            && block.is_none()
            && let Some(member) = self.member(&call.name, &arguments)?
        {
            return Ok(member);
        }
        // A chain of calls is underlined from the one at fault.
        let place = if call.is_method { &call.place.to(span) } else { span };
        self.invoke(&call.name, arguments, block, place, scope).await.map_err(|stop| stop.at(place))
    }

    pub(super) async fn invoke(
        self,
        name: &str,
        mut arguments: Vec<Value>,
        block: Option<Closure>,
        span: &Span,
        scope: &Scope,
    ) -> Flow {
        let host_functions = self.host.map(|host| host.usages()).unwrap_or_default();
        let find = |usages: &'static [Usage]| Usage::find(usages, name);
        let Some(usage) = find(host_functions).or_else(|| functions::find(name)) else {
            return Box::pin(self.module_function(
                name,
                arguments,
                block.is_some(),
                host_functions,
            ))
            .await;
        };
        if block.is_none()
            && let Some(grown) = functions::grow(usage.name(), &mut arguments)
        {
            return Ok(grown);
        }
        let call = FunctionCall { usage, arguments, block, span, scope };
        if find(host_functions).is_some() {
            self.host()?.call(self, call).await
        } else if call.block.is_some() && ["min", "max"].contains(&usage.name()) {
            Box::pin(self.extreme(call)).await
        } else if find(iterate::USAGES).is_some() {
            Box::pin(self.iterate(call)).await
        } else if find(reflect::USAGES).is_some() {
            Box::pin(self.reflect(call)).await
        } else if call.block.is_some() {
            Err(call.misuse().into())
        } else {
            Ok(functions::call(usage, &call.arguments)?)
        }
    }

    async fn module_function(
        self,
        name: &str,
        arguments: Vec<Value>,
        has_block: bool,
        host_functions: &[Usage],
    ) -> Flow {
        let explain = |error| match arguments.first() {
            Some(receiver) if is_member(name) => {
                let hint = members_of(receiver).map(|names| format!("it has {names}"));
                let otherwise = "that is for a target, a result or an error; get_targets() makes \
                                 targets of names";
                let msg = format!("{} has no member '{name}'", receiver.describe());
                eval_error(msg, hint.unwrap_or(otherwise.into()))
            }
            _ => Self::suggest_member(error, name),
        };
        let lambda = self.definitions.function(name, host_functions).map_err(explain)?;
        if has_block {
            return Err(eval_error(
                format!("{name} takes no lambda"),
                "no function of a module does",
            )
            .into());
        }
        let value = self
            .enter(name, &lambda, arguments, &Scope::default())
            .await
            .or_else(Stop::returned)?;
        self.check_type(
            lambda.returns.as_ref(),
            &value,
            || format!("what {name} returns"),
            &Scope::default(),
        )
        .await?;
        Ok(value)
    }

    pub fn suggest_member(error: Error, name: &str) -> Error {
        error.hint_if(closest(name, all_members()).map(|near| format!("did you mean '{near}'?")))
    }

    pub(super) async fn enter(
        self,
        what: &str,
        lambda: &Lambda,
        arguments: Vec<Value>,
        scope: &Scope,
    ) -> Flow {
        self.host.map_or(Ok(()), |host| host.check())?;
        let (given, mut arguments) = (arguments.len(), arguments.into_iter());
        let argument_count_error = || lambda.argument_count_error(what, given);
        for parameter in &lambda.parameters {
            let describe = || format!("${} of {what}", parameter.name);
            if parameter.captures_rest {
                let rest = match &parameter.default {
                    Some(default) if arguments.len() == 0 => match self.eval(default, scope).await?
                    {
                        Value::Array(all) => all.to_vec(),
                        one => vec![one],
                    },
                    _ => Vec::from_iter(arguments.by_ref()),
                };
                let is_array = parameter
                    .kind
                    .as_ref()
                    .is_some_and(|kind| kind.span.text().starts_with("Array"));
                for item in &if is_array { vec![rest.clone().into()] } else { rest.clone() } {
                    self.check_type(parameter.kind.as_ref(), item, describe, scope).await?;
                }
                scope.set(&parameter.name, rest.into());
            } else {
                self.bind(parameter, arguments.next(), describe, argument_count_error, scope)
                    .await?;
            }
        }
        if arguments.len() > 0 {
            return Err(argument_count_error().into());
        }
        self.block(&lambda.body, scope).await
    }

    /// For a plan or a template. An argument that is undef takes the default.
    pub async fn bind_by_name(
        self,
        what: &str,
        lambda: &Lambda,
        arguments: &Map,
        scope: &Scope,
    ) -> Result<()> {
        if let Some(error) =
            arguments.keys().find_map(|key| lambda.unknown_parameter_error(what, &key.to_string()))
        {
            return Err(error);
        }
        for parameter in &lambda.parameters {
            let describe = || format!("${} of {what}", parameter.name);
            let given = arguments
                .get(&Value::from(&*parameter.name))
                .filter(|it| !it.is_undef() || parameter.default.is_none());
            let missing = || parameter.missing(what);
            self.bind(parameter, given.cloned(), describe, missing, scope)
                .await
                .or_else(|stop| stop.returned().map(drop))?;
        }
        Ok(())
    }

    async fn bind(
        self,
        parameter: &Parameter,
        given: Option<Value>,
        describe: impl Fn() -> String,
        missing: impl Fn() -> Error,
        scope: &Scope,
    ) -> Flow<()> {
        let value = match (given, &parameter.default) {
            (Some(value), _) => value,
            (None, Some(default)) => self.eval(default, scope).await?,
            (None, None) => return Err(missing().into()),
        };
        self.check_type(parameter.kind.as_ref(), &value, describe, scope).await?;
        scope.set(&parameter.name, value);
        Ok(())
    }

    pub(super) async fn check_type(
        self,
        kind: Option<&Expr>,
        value: &Value,
        describe: impl Fn() -> String,
        scope: &Scope,
    ) -> Flow<()> {
        let Some(written) = kind.filter(|_| value.unknown().is_none()) else { return Ok(()) };
        match self.eval(written, scope).await? {
            Value::Type(kind) if !kind.matches(value) => {
                let msg = format!("{} must be {kind}, not {}", describe(), value.describe());
                Err(eval_error(msg, format!("the type is declared at {}", written.span)).into())
            }
            _ => Ok(()),
        }
    }
}
