//! Finds the function that a call means, and binds arguments to parameters.
//!
//! A name is tried as a member of the receiver, then as a function of the host, then as a built-in
//! function, and last as a function of a module.

use super::members::{all_members, is_member, members_of};
use super::{Closure, Evaluator, Flow, Scope, Stop};
use crate::model::{Error, Result, Span, closest, count, did_you_mean};
use crate::puppet::eval_error;
use crate::puppet::functions::{
    BUILT_INS, Declaration, Declarations, Implementation, NO_FUNCTIONS, Property, call_plain,
};
use crate::puppet::syntax::{Call, Expr, Lambda, Parameter};
use crate::puppet::value::{Map, Value};

/// A call whose arguments have been evaluated, as the function's body receives it.
pub struct FunctionCall<'a> {
    pub function: &'static Declaration,
    pub arguments: Vec<Value>,
    pub lambda: Option<Closure>,
    pub span: &'a Span,
    /// The caller's variables.
    pub scope: &'a Scope,
    /// The caller's evaluator, with which the body runs the lambda.
    pub evaluator: Evaluator<'a>,
}

/// A call of a function that is written in Ruby, whose arguments have been evaluated.
pub struct RubyCall<'a> {
    pub name: &'a str,
    /// The name of the module that defines the function.
    pub owner: String,
    pub arguments: Vec<Value>,
    pub lambda: Option<Closure>,
    pub span: &'a Span,
    pub scope: &'a Scope,
    pub evaluator: Evaluator<'a>,
}

impl FunctionCall<'_> {
    /// Returns the arguments and the lambda, for a body to match against the forms that it takes.
    pub fn parts(&self) -> (&[Value], Option<&Closure>) {
        (&self.arguments, self.lambda.as_ref())
    }

    /// Returns the arguments, or fails if any part of one is unknown.
    pub fn known_arguments(&self) -> Result<&[Value]> {
        self.arguments.iter().try_for_each(Value::require_whole)?;
        Ok(&self.arguments)
    }

    /// Returns the error for a call that does not fit the function's signature.
    pub fn misuse(&self) -> Error {
        let types = Vec::from_iter(self.arguments.iter().map(Value::type_name)).join(", ");
        let lambda = if self.lambda.is_some() { " and a lambda" } else { "" };
        let msg = format!("{} cannot take ({types}){lambda}", self.function.name);
        eval_error(msg, self.function.usage_hint())
    }

    /// Returns the error of an unknown argument, which may be why the call does not fit the
    /// signature, or else `misuse`.
    pub fn unknown_or_misuse(&self) -> Error {
        self.known_arguments().err().unwrap_or_else(|| self.misuse())
    }
}

impl Lambda {
    /// Returns the error for a call with `given` arguments. `callee` names the function or lambda.
    pub fn argument_count_error(&self, callee: &str, given: usize) -> Error {
        let names = Vec::from_iter(self.parameters.iter().map(|it| format!("${}", it.name)));
        eval_error(
            format!("{callee} cannot take {}", count(given, "argument")),
            format!("its parameters are ({})", names.join(", ")),
        )
    }

    /// Returns an error if no parameter has this name. `callee` names the plan or the template.
    pub fn unknown_parameter_error(&self, callee: &str, name: &str) -> Option<Error> {
        let names = Vec::from_iter(self.parameters.iter().map(|it| it.name.as_str()));
        (!names.contains(&name)).then(|| {
            let hint = did_you_mean(name, &names, format!("it has {}", names.join(", ")));
            eval_error(format!("{callee} has no parameter '{name}'"), hint)
        })
    }
}

impl Parameter {
    /// Returns the error for a call of `callee` that gives this parameter no value.
    pub fn missing_error(&self, callee: &str) -> Error {
        eval_error(format!("${} of {callee} is required", self.name), "give it a value")
    }
}

/// Replaces the error's hint if `name` looks like a misspelt member, such as `ok_sett`.
pub fn suggest_member(error: Error, name: &str) -> Error {
    error.hint_if(closest(name, all_members()).map(|near| format!("did you mean '{near}'?")))
}

impl Evaluator<'_> {
    /// Evaluates `expr`, which is the call `call`.
    pub(super) async fn call(self, call: &Call, expr: &Expr, scope: &Scope) -> Flow {
        let arguments = self.list(&call.arguments, scope).await?;
        if expr.is_in_tail_position
            && call.lambda.is_none()
            && BUILT_INS.declaration(&call.name).is_some_and(|it| it.has(Property::GrowsInPlace))
        {
            call.arguments.iter().for_each(|argument| scope.release(argument));
        }
        let lambda = call.lambda.clone().map(|lambda| Closure { lambda, scope: scope.clone() });
        if call.is_method
            && lambda.is_none()
            && let Some(member) = self.member(&call.name, &arguments)
        {
            return Ok(member);
        }
        // In a chain of method calls, an error underlines from the call that failed.
        let place = if call.is_method { &call.place.to(&expr.span) } else { &expr.span };
        self.invoke(&call.name, arguments, lambda, place, scope)
            .await
            .map_err(|stop| stop.at(place))
    }

    /// Calls the function that has this name.
    pub async fn invoke(
        self,
        name: &str,
        arguments: Vec<Value>,
        lambda: Option<Closure>,
        span: &Span,
        scope: &Scope,
    ) -> Flow {
        if let Some(host) = self.host
            && let Some(function) = host.functions().declaration(name)
        {
            let call = FunctionCall { function, arguments, lambda, span, scope, evaluator: self };
            return host.call(call).await;
        }
        let Some(built_in) = BUILT_INS.find(name) else {
            if let Some(owner) = self.definitions.ruby_function_owner(name) {
                let call =
                    RubyCall { name, owner, arguments, lambda, span, scope, evaluator: self };
                return self.host()?.call_ruby(call).await;
            }
            return Box::pin(self.call_module_function(name, arguments, lambda.is_some())).await;
        };
        let function = &built_in.declaration;
        let call = FunctionCall { function, arguments, lambda, span, scope, evaluator: self };
        match built_in.implementation {
            Implementation::Plain(body) => call_plain(&call, body),
            Implementation::Evaluated(body) => body(call).await,
        }
    }

    async fn call_module_function(
        self,
        name: &str,
        arguments: Vec<Value>,
        has_lambda: bool,
    ) -> Flow {
        let host_functions = self.host.map_or(&NO_FUNCTIONS as _, |host| host.functions());
        let function = self.definitions.function(name, host_functions).map_err(|error| {
            match arguments.first() {
                Some(receiver) if is_member(name) => no_such_member(receiver, name),
                _ => suggest_member(error, name),
            }
        })?;
        if has_lambda {
            let msg = format!("{name} takes no lambda");
            return Err(
                eval_error(msg, "no function that is written in the Puppet language does").into()
            );
        }
        let outcome = self.enter(name, &function, arguments, &Scope::default()).await;
        let value = outcome.or_else(Stop::returned)?;
        let describe = || format!("what {name} returns");
        self.check_type(function.returns.as_ref(), &value, describe, &Scope::default()).await?;
        Ok(value)
    }

    /// Binds the arguments by position in `scope`, and evaluates the lambda's body there.
    pub(super) async fn enter(
        self,
        callee: &str,
        lambda: &Lambda,
        arguments: Vec<Value>,
        scope: &Scope,
    ) -> Flow {
        if let Some(host) = self.host {
            host.check_running()?;
        }
        let given = arguments.len();
        let count_error = || lambda.argument_count_error(callee, given);
        let mut arguments = arguments.into_iter();
        for parameter in &lambda.parameters {
            if parameter.captures_rest {
                self.bind_rest(callee, parameter, arguments.by_ref().collect(), scope).await?;
            } else {
                self.bind(callee, parameter, arguments.next(), count_error, scope).await?;
            }
        }
        if arguments.len() > 0 {
            return Err(count_error().into());
        }
        self.block(&lambda.body, scope).await
    }

    /// Binds the arguments of a plan or a template in `scope`. An argument that is undef takes the
    /// parameter's default.
    pub async fn bind_by_name(
        self,
        callee: &str,
        lambda: &Lambda,
        arguments: &Map,
        scope: &Scope,
    ) -> Result<()> {
        let unknown = |name: &Value| lambda.unknown_parameter_error(callee, &name.to_string());
        if let Some(error) = arguments.keys().find_map(unknown) {
            return Err(error);
        }
        for parameter in &lambda.parameters {
            let given = arguments
                .get(&Value::from(&*parameter.name))
                .filter(|value| !value.is_undef() || parameter.default.is_none());
            let missing = || parameter.missing_error(callee);
            if let Err(stop) = self.bind(callee, parameter, given.cloned(), missing, scope).await {
                stop.returned()?;
            }
        }
        Ok(())
    }

    async fn bind(
        self,
        callee: &str,
        parameter: &Parameter,
        given: Option<Value>,
        missing: impl Fn() -> Error,
        scope: &Scope,
    ) -> Flow<()> {
        let value = match (given, &parameter.default) {
            (Some(value), _) => value,
            (None, Some(default)) => self.eval(default, scope).await?,
            (None, None) => return Err(missing().into()),
        };
        let describe = || format!("${} of {callee}", parameter.name);
        self.check_type(parameter.declared_type.as_ref(), &value, describe, scope).await?;
        scope.set(&parameter.name, value);
        Ok(())
    }

    /// Binds a parameter such as `*$rest`. Its type applies to each item, unless it is an `Array`.
    async fn bind_rest(
        self,
        callee: &str,
        parameter: &Parameter,
        given: Vec<Value>,
        scope: &Scope,
    ) -> Flow<()> {
        let rest = match &parameter.default {
            Some(default) if given.is_empty() => match self.eval(default, scope).await? {
                Value::Array(items) => items.to_vec(),
                item => vec![item],
            },
            _ => given,
        };
        let declared = parameter.declared_type.as_ref();
        let describe = || format!("${} of {callee}", parameter.name);
        if declared.is_some_and(|declared| declared.span.text().starts_with("Array")) {
            self.check_type(declared, &rest.clone().into(), describe, scope).await?;
        } else {
            for item in &rest {
                self.check_type(declared, item, describe, scope).await?;
            }
        }
        scope.set(&parameter.name, rest.into());
        Ok(())
    }

    /// Fails if the value is known and is not of the declared type. `describe` names the value.
    pub(super) async fn check_type(
        self,
        declared: Option<&Expr>,
        value: &Value,
        describe: impl Fn() -> String,
        scope: &Scope,
    ) -> Flow<()> {
        let Some(declared) = declared.filter(|_| value.unknown().is_none()) else { return Ok(()) };
        match self.eval(declared, scope).await? {
            Value::Type(expected) if !expected.matches(value) => {
                let msg = format!("{} must be {expected}, not {}", describe(), value.describe());
                Err(eval_error(msg, format!("the type is declared at {}", declared.span)).into())
            }
            _ => Ok(()),
        }
    }
}

/// Returns the error for a member that some values have, but this one does not.
fn no_such_member(receiver: &Value, name: &str) -> Error {
    let hint = match members_of(receiver) {
        Some(names) => format!("it has {names}"),
        None => "that is for a target, a result or an error; get_targets() makes targets of names"
            .into(),
    };
    eval_error(format!("{} has no member '{name}'", receiver.describe()), hint)
}
