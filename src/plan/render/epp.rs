//! Renders an EPP template as `epp()` does in a plan. Of the functions that only a plan has, it can
//! call those that read a target's data.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::{RenderRequest, Rendering, require_known_names};
use crate::model::secret::SecretKind;
use crate::model::{self, Error, Hash, Result, Source, Span, Target, json_text, kind};
use crate::plan::PlanRunner;
use crate::plan::puppet::{self, DECLARATIONS, read_target};
use crate::plan::scope::TARGET_VARIABLE;
use crate::project::Location;
use crate::puppet::{
    Declarations, Evaluator, Flow, FunctionCall, Host, Lambda, ParameterType, RubyCall, Scope,
    SourceText, Stop, Value,
};
use crate::task::{Parameter, Signature};

pub fn render(
    runner: &PlanRunner,
    request: &RenderRequest,
    file: &Location,
) -> Result<Vec<Rendering>> {
    if request.plan.is_some() || request.trim_blocks {
        return Err(Error::new(kind::CLI, "--plan and --trim-blocks are for Jinja templates")
            .hint("give an EPP template's parameters as NAME=VALUE"));
    }
    let source = file.source()?;
    let (template, has_parameter_list) = SourceText::whole(&source).template()?;
    let signature = signature_of(runner, &template, &source);
    let given = (request.read_variables)(&|name, text| signature.coerce(name, text))?;
    let declared = Vec::from_iter(template.parameters.iter().map(|it| it.name.clone()));
    if has_parameter_list {
        require_known_names(&given, &declared)?;
    }
    let given = signature.complete(given);
    runner.learn_secrets_in(&given);
    let takes_target = !has_parameter_list || signature.parameter(TARGET_VARIABLE).is_some();
    request.for_each_target(|target| {
        let mut arguments = given.clone();
        if let Some(target) = target.filter(|_| takes_target) {
            arguments.insert(TARGET_VARIABLE.into(), model::Value::Target(target.clone()));
        }
        let text = evaluate(runner, &template, has_parameter_list, &arguments);
        text.map_err(|error| error.at(&Span::new(&source, 0..0).line()))
    })
}

/// Returns the template's parameters, so that `NAME=VALUE` is read as it is for a plan.
fn signature_of(runner: &PlanRunner, template: &Lambda, source: &Arc<Source>) -> Signature {
    let parameters = template.parameters.iter().map(|parameter| {
        let declared = parameter.declared_type.as_ref().and_then(|written| {
            let declared = runner.library.definitions(None).declared(written).ok()?;
            Some(ParameterType::new(declared, written.span.text()))
        });
        let kind = declared.unwrap_or_else(ParameterType::any);
        Parameter {
            name: parameter.name.clone(),
            description: None,
            default: None,
            default_code: None,
            required: parameter.default.is_none(),
            sensitive: kind.is_sensitive(),
            kind,
        }
    });
    Signature::new("template", &source.name, source, Some(parameters.collect()))
}

fn evaluate(
    runner: &PlanRunner,
    template: &Lambda,
    has_parameter_list: bool,
    arguments: &Hash,
) -> Result<String> {
    let host = OfflineHost(runner);
    let definitions = runner.library.definitions(None);
    let evaluator = Evaluator { definitions, host: Some(&host), depth: 0 };
    let scope = Scope::for_template(None);
    let rendering = async {
        if has_parameter_list {
            let arguments = arguments.iter().map(|(name, it)| (name.as_str().into(), it.into()));
            evaluator.bind_by_name("the template", template, &arguments.collect(), &scope).await?;
        } else {
            arguments.iter().for_each(|(name, value)| _ = scope.set(name, value.into()));
        }
        evaluator.block(&template.body, &scope).await.or_else(Stop::returned)
    };
    // The host answers every call at once.
    rendering.now_or_never().unwrap_or_else(|| Err(needs_a_run("this")))?;
    Ok(json_text(&scope.take_output().to_model().to_clear_json()))
}

fn needs_a_run(function: &str) -> Error {
    Error::new(kind::UNSUPPORTED, format!("{function} can be called only while a plan runs"))
        .hint("have the plan call it, and pass its value to the template as a parameter")
}

/// The host of Puppet code that is evaluated without a run.
struct OfflineHost<'a>(&'a PlanRunner);

impl OfflineHost<'_> {
    fn call_now(&self, call: &FunctionCall) -> Result<Value> {
        let PlanRunner { inventory, library, .. } = self.0;
        let name = call.function.name;
        let value = match (name, &call.arguments[..]) {
            ("get_targets", [selection]) => {
                let targets = inventory.look_up(&selection.to_model().target_names()?)?;
                Some(targets.into_iter().map(Value::Target).collect())
            }
            (_, [Value::Target(target)]) => read_target(inventory, &library.events, name, target)?,
            _ => None,
        };
        value.ok_or_else(|| needs_a_run(name))
    }
}

impl Host for OfflineHost<'_> {
    fn functions(&self) -> &'static dyn Declarations {
        DECLARATIONS
    }

    fn call<'a>(&'a self, call: FunctionCall<'a>) -> LocalBoxFuture<'a, Flow> {
        Box::pin(async move { Ok(self.call_now(&call)?) })
    }

    fn call_ruby<'a>(&'a self, call: RubyCall<'a>) -> LocalBoxFuture<'a, Flow> {
        Box::pin(async move { Err(needs_a_run(call.name).into()) })
    }

    fn check_running(&self) -> Result<()> {
        Ok(())
    }

    fn current(&self, target: &Arc<Target>) -> Arc<Target> {
        target.clone()
    }

    fn conceal(&self, secret: &Value) {
        self.0.library.events.secrets().learn(SecretKind::Declared, secret.to_model().secrets());
    }

    fn report_skipped(&self, _: &Span, _: &Error) {}

    fn template(&self, reference: &str) -> Result<Arc<Source>> {
        puppet::template(self.0, None, reference)
    }
}
