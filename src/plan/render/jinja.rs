//! Renders a Jinja template with what its step would give it: the plan's defaults, the `eval` steps
//! that follow from those, and `trim_blocks`.

use std::path::PathBuf;
use std::sync::Arc;

use super::{RenderRequest, Rendering, require_known_names};
use crate::model::{Error, Errors, Hash, Result, Source, Value, is_identifier, kind};
use crate::plan::jinja::{
    LookupSources, Purpose, TemplateFile, UNDEFINED_DETAIL, Variables, is_of_facts,
};
use crate::plan::scope::{Scope, TARGET_VARIABLE};
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::step::{Step, StepKind};
use crate::plan::{Body, Plan, PlanRunner};
use crate::project::Location;
use crate::puppet::VisibleNames;
use crate::task::Signature;

const FACTS_HINT: &str = "this connects to nothing, and so has only the inventory's facts; save the \
    output of `volley task run facts -t TARGETS --format json`, and give it as --facts @FILE";

/// A `template` step that names the file, or that may do so.
struct TemplateStep {
    plan: Arc<Plan>,
    variables: VisibleNames,
    trim_blocks: bool,
}

/// All that a template is rendered with, apart from its target.
struct Inputs {
    /// Whether these are a step's. If not, the operator may give any variable.
    has_step: bool,
    trim_blocks: bool,
    /// The names that the template may use.
    visible: VisibleNames,
    values: Hash,
}

pub fn render(
    runner: &PlanRunner,
    request: &RenderRequest,
    file: &Location,
) -> Result<Vec<Rendering>> {
    let modules = runner.library.modules(None);
    let find = |name: &str| {
        if name == request.template { Ok(file.clone()) } else { modules.find_template(name) }
    };
    let load = |trim_blocks| TemplateFile::load(request.template, trim_blocks, find);
    let untrimmed = load(false)?;
    untrimmed.require_valid()?;
    let inputs = choose_inputs(runner, request, file, &untrimmed)?;
    let template = if inputs.trim_blocks { load(true)? } else { untrimmed };
    runner.learn_secrets_in(&inputs.values);
    require_values(&template, &inputs, request)?;

    let mut variables = Variables::with_inventory(&runner.inventory);
    variables.set_lookup(Some(LookupSources {
        workstation: runner.workstation.clone(),
        modules: modules.clone(),
        events: runner.library.events.clone(),
    }));
    inputs.values.iter().for_each(|(name, value)| variables.set(name, value));
    // Whatever else the template mentions, it does not read.
    let has_value = |name: &String| inputs.values.contains_key(name);
    let with_target = request.targets.is_some().then(|| TARGET_VARIABLE.to_owned());
    let visible =
        inputs.visible.to_vec().into_iter().filter(has_value).chain(with_target).collect();
    request.for_each_target(|target| {
        let mut variables = variables.clone();
        if let Some(target) = target {
            variables.set(TARGET_VARIABLE, &Value::Target(target.clone()));
        }
        template.render_masked(&visible, &variables).map_err(|error| advise(error, &inputs))
    })
}

/// Returns the inputs of the template's steps, which must agree. If it has no step, it gets only what
/// the operator has given.
fn choose_inputs(
    runner: &PlanRunner,
    request: &RenderRequest,
    file: &Location,
    template: &TemplateFile,
) -> Result<Inputs> {
    let steps = find_steps(runner, request, file)?;
    let untyped = Signature::new("template", request.template, &Source::new("", ""), None);
    // Standard input can be read only once, so the first plan's types serve for all.
    let given = (request.read_variables)(&|name, text| match steps.first() {
        Some(step) => step.plan.coerce(name, text),
        None => untyped.coerce(name, text),
    })?;
    if given.contains_key(TARGET_VARIABLE) {
        return Err(Error::new(kind::CLI, "'target' is not given as a variable")
            .hint("name it with --targets"));
    }
    let mut known = template.read_variables();
    known.extend(given.keys().filter(|name| template.mentions(name)).cloned());
    known.extend(steps.iter().flat_map(|step| step.variables.to_vec()));
    require_known_names(&given, &known)?;

    let all = steps.iter().map(|step| step.inputs(runner, request, &given));
    let mut all = all.collect::<Result<Vec<_>>>()?.into_iter();
    let Some(first) = all.next() else {
        let names = given.keys().map(String::as_str).chain([TARGET_VARIABLE]);
        let visible = names.collect();
        let trim_blocks = request.trim_blocks;
        return Ok(Inputs { has_step: false, trim_blocks, visible, values: given });
    };
    let summary = |inputs: &Inputs| {
        let value_of =
            |name: &String| inputs.values.get(name).map(|it| (it.to_json(), it.secrets()));
        (inputs.trim_blocks, Vec::from_iter(template.read_variables().iter().map(value_of)))
    };
    if all.all(|other| summary(&other) == summary(&first)) {
        return Ok(first);
    }
    let mut plans = Vec::from_iter(steps.iter().map(|step| step.plan.name.as_str()));
    plans.dedup();
    let msg = format!("the steps that use {} give it different values", request.template);
    Err(Error::new(kind::CLI, msg).hint(match plans[..] {
        [_] => "give those that differ as NAME=VALUE, or add --trim-blocks".into(),
        _ => format!("choose with --plan, from {}", plans.join(", ")),
    }))
}

/// Returns the steps that name the file. In a plan that the operator has chosen, a step that
/// computes its template's name counts if there is no other.
fn find_steps(
    runner: &PlanRunner,
    request: &RenderRequest,
    file: &Location,
) -> Result<Vec<TemplateStep>> {
    let library = &runner.library;
    let plans = match request.plan {
        Some(name) => vec![library.plan(name, None)?],
        None => library.project_plans(),
    };
    let mut named = Vec::new();
    let mut computed = Vec::new();
    for plan in &plans {
        let Body::Steps { steps, .. } = &plan.body else { continue };
        for step in with_inner_steps(steps) {
            let StepKind::Action { action, .. } = &step.kind else { continue };
            let ActionSyntax::Template { source, variables, trim_blocks, .. } = action else {
                continue;
            };
            let found = TemplateStep {
                plan: plan.clone(),
                variables: variables.clone(),
                trim_blocks: *trim_blocks,
            };
            let modules = library.modules(Some(plan));
            if !source.is_known(&Scope::default()) {
                computed.push(found);
            } else if let Ok(name) = source.text(&Scope::default())
                && modules.find_template(&name).is_ok_and(|it| real_path(&it) == real_path(file))
            {
                named.push(found);
            }
        }
    }
    match request.plan {
        Some(_) if named.is_empty() && !computed.is_empty() => Ok(computed),
        Some(plan) if named.is_empty() => {
            let msg = format!("the plan {plan} has no step with the template {}", request.template);
            Err(Error::new(kind::CLI, msg)
                .hint("name the plan that has the step, or leave out --plan"))
        }
        _ => Ok(named),
    }
}

fn with_inner_steps(steps: &[Step]) -> Vec<&Step> {
    let mut all = Vec::new();
    for step in steps {
        match &step.kind {
            StepKind::Rollout(it) => {
                all.extend(it.steps.iter().chain(&it.rollback).chain(&it.always))
            }
            _ => all.push(step),
        }
    }
    all
}

fn real_path(file: &Location) -> Option<PathBuf> {
    let Location::Disk(path) = file else { return None };
    path.canonicalize().ok()
}

impl TemplateStep {
    fn inputs(&self, runner: &PlanRunner, request: &RenderRequest, given: &Hash) -> Result<Inputs> {
        let Self { plan, variables, trim_blocks } = self;
        let signature = &plan.signature;
        let mut arguments = given.clone();
        arguments.retain(|name, _| signature.parameter(name).is_some());
        if let Some((name, (selection, _))) = plan.targets_parameter().zip(request.targets.as_ref())
        {
            arguments.entry(name.into()).or_insert_with(|| selection.as_str().into());
        }
        // A parameter that the template does not use need not be given.
        let required = signature.parameters().iter().filter(|it| it.required).map(|it| &*it.name);
        let missing = Vec::from_iter(required.filter(|name| !arguments.contains_key(*name)));
        signature.check(&arguments, &missing, |_| None)?;
        let mut values = plan.variables(signature.complete(arguments));
        values.retain(|name, _| !missing.contains(&name.as_str()));
        for (name, value) in given {
            values.entry(name.clone()).or_insert_with(|| value.clone());
        }
        self.add_evaluated_steps(runner, &mut values);
        // A variable that the step lacks is not to be had from the command line either.
        values.retain(|name, _| variables.contains(name) && name != TARGET_VARIABLE);
        let trim_blocks = *trim_blocks || request.trim_blocks;
        Ok(Inputs { has_step: true, trim_blocks, visible: variables.clone(), values })
    }

    /// Adds the value of each of the plan's own `eval` steps that follows from the `values` so far.
    fn add_evaluated_steps(&self, runner: &PlanRunner, values: &mut Hash) {
        let Body::Steps { steps, .. } = &self.plan.body else { return };
        let mut scope = Scope::new(&self.plan, Some(&runner.inventory));
        scope.jinja.set_lookup(Some(runner.lookup_sources(&self.plan)));
        values.iter().for_each(|(name, value)| scope.set(name, value));
        for step in steps.iter().filter(|step| step.when.is_none() && !step.repetition.varies()) {
            if let (Some(name), StepKind::Eval(expr)) = (&step.name, &step.kind)
                && self.variables.contains(name)
                && !values.contains_key(name)
                && expr.is_known(&scope)
                && let Ok(value) = expr.evaluate(&scope, Purpose::Acting)
            {
                scope.set(name, &value);
                values.insert(name.clone(), value);
            }
        }
    }
}

/// Fails if the template reads a variable that its step would have, and that has no value here. A
/// `default` would otherwise hide that.
fn require_values(template: &TemplateFile, inputs: &Inputs, request: &RenderRequest) -> Result<()> {
    let lacks_value = |name: &String| match name.as_str() {
        TARGET_VARIABLE => request.targets.is_none(),
        _ => inputs.visible.contains(name) && !inputs.values.contains_key(name),
    };
    let errors = template.read_variables().into_iter().filter(lacks_value).map(|name| {
        let hint = match name.as_str() {
            TARGET_VARIABLE => "say which, with --targets".into(),
            _ => how_to_give(&name),
        };
        let msg = format!("the template needs '{name}', which a run would supply");
        Err(Error::new(kind::CLI, msg).at_if(template.first_use(&name)).hint(hint))
    });
    Errors::gather::<()>(errors).map(drop)
}

/// Replaces a hint that is meant for the author of a plan.
fn advise(error: Error, inputs: &Inputs) -> Error {
    let undefined = error.details.get(UNDEFINED_DETAIL).and_then(|path| path.as_str());
    let hint = match undefined {
        _ if error.hint.as_ref().is_some_and(|hint| hint.starts_with("did you mean")) => None,
        Some(path) if is_of_facts(path) => Some(FACTS_HINT.to_owned()),
        Some(name) if is_identifier(name) && !inputs.has_step => Some(how_to_give(name)),
        _ => None,
    };
    error.hint_if(hint)
}

fn how_to_give(name: &str) -> String {
    format!("give it as {name}=VALUE, in JSON if it is a list or a map")
}
