//! Parses the top level of a YAML plan: its syntax, its parameters and its list of steps.

use std::rc::Rc;
use std::sync::Arc;

use super::expr::{Expr, ScalarMode};
use super::lock::Lock;
use super::parse_context::ParseContext;
use super::{keys, step};
use crate::model::{Error, IDENTIFIER_HINT, Result, Source, Value, is_identifier, kind};
use crate::plan::jinja::unevaluated_jinja;
use crate::plan::{Body, Plan, invalid_plan};
use crate::project::Module;
use crate::puppet::{Definitions, ParameterType};
use crate::task::{Parameter, Signature};
use crate::yaml::{self, Entry, Node};

/// The id of the warning for a number that YAML does not read as it is written, such as `1.10`.
pub const MISREAD_NUMBER_WARNING: &str = "misread_number";
/// The id of the warning for Jinja in text that is never evaluated as Jinja.
pub const STRAY_JINJA_WARNING: &str = "stray_jinja";
/// The key under which such a warning's details name the parameter, if it is about a default.
pub const PARAMETER_DETAIL: &str = "parameter";

/// Parses a YAML plan. Fails only if the file is not a YAML map. Any other error is kept in the
/// plan's `load_errors`, so that the rest of the plan can still be checked.
pub fn parse_plan(
    name: String,
    source: &Arc<Source>,
    definitions: Arc<Definitions>,
    module: Module,
) -> Result<Plan> {
    let mut context = ParseContext::default();
    let document = yaml::load(source)
        .and_then(|node| context.correct_keys(&node, "a plan", keys::PLAN))
        .map_err(as_invalid_plan)?;
    let fields = document.fields("a plan")?;
    let step_nodes = context.take(fields.required("steps").and_then(|steps| steps.list("'steps'")));
    if let Some(syntax) = fields.get("syntax").filter(|syntax| syntax.as_str() != Some("jinja")) {
        context.add_error(
            invalid_plan("the only 'syntax' is jinja", &syntax.span)
                .hint("write `syntax: jinja`, or leave it out for Bolt's"),
        );
    }
    let is_jinja = fields.get("syntax").is_some();
    context.puppet_definitions = (!is_jinja).then(|| definitions.clone());

    let declarations =
        fields.get("parameters").filter(|node| context.take(node.fields("'parameters'")).is_some());
    let parameters: Vec<Parameter> = declarations
        .into_iter()
        .flat_map(Node::entries)
        .map(|(name, entry)| parse_parameter(name, entry, &definitions, &context))
        .collect();
    context.variables = parameters.iter().map(|parameter| parameter.name.clone()).collect();
    warn_of_jinja_in_defaults(declarations, &context);
    let lock = Lock::parse(&document, &context);
    if let Some(entry) = document.as_map().and_then(|keys| keys.get("targets")) {
        // This finds its errors even if no step needs it, and allows it only the parameters.
        context.collect_code(|| step::parse_targets(&document, "a plan", &context));
        context.default_targets = Some(Rc::new(entry.value.clone()));
    }
    let drops_targets =
        fields.get("on_failure").is_some_and(|node| parse_on_failure(node, &context));
    let steps = step::parse_steps(step_nodes.unwrap_or_default(), &mut context, false);
    let return_value =
        fields.get("return").map(|node| Expr::parse(node, &context, ScalarMode::Data));

    let description = context.take(fields.text("description")).flatten().map(str::to_owned);
    let private = context.take(fields.boolean("private")).flatten().unwrap_or(false);
    let load_errors = context.errors.take().finish().map_err(as_invalid_plan);
    // A plan that uses what Volley does not support is still well formed, and so can be shown.
    let is_describable =
        load_errors.as_ref().err().is_none_or(|error| error.kind == kind::UNSUPPORTED);
    Ok(Plan {
        signature: Signature::new("plan", &name, source, Some(parameters)),
        lock,
        drops_targets,
        summary: None,
        docstring: description.clone(),
        description,
        is_jinja,
        load_warnings: context.warnings.take(),
        definitions,
        private,
        name,
        module,
        body: Body::Steps { steps, return_value, code: context.code.take() },
        is_describable,
        load_errors,
    })
}

/// Returns whether `on_failure` says to drop targets.
fn parse_on_failure(node: &Node, context: &ParseContext) -> bool {
    if !matches!(node.as_str(), Some("stop" | "drop_target")) {
        let error = invalid_plan("'on_failure' must be stop or drop_target", &node.span);
        context.add_error(
            error.hint("with drop_target, the other targets go on without one that fails"),
        );
    }
    node.as_str() == Some("drop_target")
}

fn parse_parameter(
    name: &str,
    entry: &Entry,
    definitions: &Definitions,
    context: &ParseContext,
) -> Parameter {
    if !is_identifier(name) {
        let error = invalid_plan(format!("'{name}' is not a parameter name"), &entry.key);
        context.add_error(error.hint(IDENTIFIER_HINT));
    }
    let node = context
        .correct_keys(&entry.value, &format!("the parameter '{name}'"), keys::PARAMETER)
        .map_err(|error| error.hint("write `{type: String}`"));
    let node = context.take(node);
    let get = |key| node.as_ref()?.get(key);
    let declared_type = get("type").map(|node| {
        let parsed =
            node.text("'type'").and_then(|text| definitions.declare(text, || node.span.clone()));
        context.take(parsed).unwrap_or_else(ParameterType::any)
    });
    let default = get("default");

    // Without a type or a default, nothing says that the plan can do without the parameter.
    let accepts_null = declared_type.as_ref().is_some_and(|kind| kind.matches(&Value::Null));
    let kind = declared_type.unwrap_or_else(ParameterType::any);
    let parameter = Parameter {
        name: name.to_owned(),
        description: get("description")
            .and_then(|node| context.take(node.text("'description'")))
            .map(str::to_owned),
        default: default.map(|default| default.to_json().into()),
        required: default.is_none() && !accepts_null,
        default_code: None,
        sensitive: if context.is_jinja() { kind.is_sensitive() } else { kind.is_only_sensitive() },
        kind,
    };
    if let (Some(node), Some(error)) = (default, parameter.wrong_default(kind::INVALID_PLAN)) {
        context.add_error_or_warning("invalid_plan", error.at(&node.span));
    } else if let Some(number) = default.and_then(|node| node.find(&Node::is_misread_number)) {
        let error = number.misread_number_error().detail(PARAMETER_DETAIL, name);
        context.add_error_or_warning(MISREAD_NUMBER_WARNING, error);
    }
    parameter
}

/// Warns of each default that has Jinja braces around another parameter's name. Defaults are never
/// evaluated, in either syntax. The context must already have all the parameters as variables.
fn warn_of_jinja_in_defaults(declarations: Option<&Node>, context: &ParseContext) {
    let jinja_in = |node: &Node| {
        unevaluated_jinja(node.as_str()?, &node.span, |name| context.variables.contains(name))
    };
    for (parameter, entry) in declarations.into_iter().flat_map(Node::entries) {
        let Some(default) = entry.value.get("default") else { continue };
        if let Some(jinja) = default.find(&|node| jinja_in(node).is_some()).and_then(jinja_in) {
            let error = jinja.error_in_default().detail(PARAMETER_DETAIL, parameter.as_str());
            context.add_warning(STRAY_JINJA_WARNING, &error);
        }
    }
}

/// Gives the YAML reader's general errors the kind that a broken plan has.
fn as_invalid_plan(error: Error) -> Error {
    error.map_each(|error| match error.kind {
        kind::VALIDATION | kind::PARSE => error.with_kind(kind::INVALID_PLAN),
        _ => error,
    })
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::plan::syntax::step::Step;
    use crate::project::{Location, Modules};

    fn parse(text: &str) -> Plan {
        let definitions = Arc::new(Definitions::new(Modules::default()));
        let module = Module { name: "demo".into(), root: Location::Disk("demo".into()) };
        parse_plan("demo".into(), &Source::new("init.yaml", text), definitions, module).unwrap()
    }

    /// Parses a YAML list of steps in Bolt's syntax, which must have no errors.
    pub fn parse_steps(list: &str) -> Vec<Step> {
        let plan = parse(&format!("steps:\n{list}"));
        plan.require_runnable().unwrap();
        let Body::Steps { steps, .. } = plan.body else { unreachable!("this is a YAML plan") };
        steps
    }

    /// Returns the text that each of the plan's errors points at.
    fn error_texts(plan: &Plan) -> Vec<String> {
        let errors = plan.require_runnable().unwrap_err().into_each();
        errors.iter().map(|error| error.place.as_ref().unwrap().text().to_owned()).collect()
    }

    #[test]
    fn every_error_is_reported_once() {
        let plan = parse(
            "syntax: jinja\nsteps:\n\
             - {name: first, comand: uptime, targets: web}\n\
             - message: '{{ first.ok }} {{ second }}'\n",
        );
        assert_eq!(error_texts(&plan), ["comand", "second"]);
    }

    #[test]
    fn a_misread_number_is_an_error_with_jinja_and_a_warning_in_bolts_syntax() {
        let text = "parameters:\n  version: {default: 1.10}\nsteps: []\n";
        assert_eq!(error_texts(&parse(&format!("syntax: jinja\n{text}"))), ["1.10"]);

        let plan = parse(text);
        plan.require_runnable().unwrap();
        let ids = Vec::from_iter(plan.load_warnings.iter().map(|warning| warning.id));
        assert_eq!(ids, [MISREAD_NUMBER_WARNING]);
    }
}
