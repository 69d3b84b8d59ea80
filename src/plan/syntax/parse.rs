//! Reads a YAML plan's top level. What is wrong is noted and left out, so that the rest can be
//! checked.

use std::rc::Rc;
use std::sync::Arc;

use super::expr::{Expr, Position};
use super::lock::Lock;
use super::parse_context::ParseContext;
use super::{keys, step};
use crate::model::{Error, IDENTIFIER_HINT, Result, Source, Span, Value, is_identifier, kind};
use crate::plan::check::unintended_values;
use crate::plan::jinja::StaticTypes;
use crate::plan::{Body, Plan};
use crate::project::Module;
use crate::puppet::{Definitions, ParameterType};
use crate::task::{Parameter, Signature};
use crate::yaml::{self, Entry, Node};

pub fn plan(
    name: String,
    source: &Arc<Source>,
    definitions: Arc<Definitions>,
    module: Module,
) -> Result<Plan> {
    let mut names = ParseContext {
        variables: Default::default(),
        sorts: StaticTypes::default(),
        puppet: None,
        code: Rc::default(),
        load_warnings: Rc::default(),
        mistakes: Rc::default(),
    };
    let document = yaml::load(source)
        .and_then(|it| names.mend(&it, "a plan", keys::PLAN))
        .map_err(as_invalid)?;
    let fields = document.fields("a plan")?;
    let nodes = names.take(fields.required("steps").and_then(|steps| steps.list("'steps'")));
    if let Some(syntax) = fields.get("syntax").filter(|syntax| syntax.as_str() != Some("jinja")) {
        names.note(
            invalid("the only 'syntax' is jinja", &syntax.span)
                .hint("write `syntax: jinja`, or leave it out for Bolt's"),
        );
    }
    let is_jinja = fields.get("syntax").is_some();
    names.puppet = (!is_jinja).then(|| definitions.clone());

    let declared =
        fields.get("parameters").filter(|all| names.take(all.fields("'parameters'")).is_some());
    let entries = declared.into_iter().flat_map(Node::entries);
    let parameters =
        Vec::from_iter(entries.map(|(name, entry)| parameter(name, entry, &definitions, &names)));
    names.variables = parameters.iter().map(|parameter| parameter.name.clone()).collect();
    unintended_values::note_braces_in_defaults(declared, &names);
    let lock = Lock::parse(&document, &names);
    let steps = step::parse_all(nodes.unwrap_or_default(), &mut names, false);
    let result = fields.get("return").map(|node| Expr::parse(node, &names, Position::Data));

    let description = names.take(fields.text("description")).flatten().map(str::to_owned);
    let private = names.take(fields.boolean("private")).flatten().unwrap_or(false);
    let load_errors = names.mistakes.take().finish().map_err(as_invalid);
    Ok(Plan {
        signature: Signature::new("plan", &name, source, Some(parameters)),
        lock,
        summary: None,
        docstring: description.clone(),
        description,
        is_jinja,
        load_warnings: names.load_warnings.take(),
        definitions,
        private,
        name,
        module,
        body: Body::Steps { steps, result, code: names.code.take() },
        is_describable: load_errors
            .as_ref()
            .err()
            .is_none_or(|error| error.kind == kind::UNSUPPORTED),
        load_errors,
    })
}

fn parameter(name: &str, entry: &Entry, types: &Definitions, names: &ParseContext) -> Parameter {
    if !is_identifier(name) {
        names.note(
            invalid(format!("'{name}' is not a parameter name"), &entry.key).hint(IDENTIFIER_HINT),
        );
    }
    let node = names.mend(&entry.value, &format!("the parameter '{name}'"), keys::PARAMETER);
    let node = names.take(node.map_err(|error| error.hint("write `{type: String}`")));
    let get = |key| node.as_ref()?.get(key);
    let written = get("type").map(|node| {
        let declared =
            node.text("'type'").and_then(|text| types.declare(text, || node.span.clone()));
        names.take(declared).unwrap_or_else(ParameterType::any)
    });
    let default = get("default");

    // Without a type or a default, nothing says that the plan can do without it.
    let optional = written.as_ref().is_some_and(|kind| kind.matches(&Value::Null));
    let kind = written.unwrap_or_else(ParameterType::any);
    let parameter = Parameter {
        name: name.to_owned(),
        description: get("description")
            .and_then(|it| names.take(it.text("'description'")))
            .map(str::to_owned),
        default: default.map(|default| default.to_json().into()),
        required: default.is_none() && !optional,
        default_code: None,
        sensitive: if names.puppet.is_none() {
            kind.is_sensitive()
        } else {
            kind.is_only_sensitive()
        },
        kind,
    };
    if let (Some(node), Some(error)) = (default, parameter.wrong_default(kind::INVALID_PLAN)) {
        names.note_unless_bolts("invalid_plan", error.at(&node.span));
    } else if let Some(number) = default.and_then(|it| it.find(&Node::is_misread_number)) {
        unintended_values::note_number_in_default(name, number, names);
    }
    parameter
}

fn as_invalid(error: Error) -> Error {
    error.map_each(|error| match error.kind {
        kind::VALIDATION | kind::PARSE => error.with_kind(kind::INVALID_PLAN),
        _ => error,
    })
}

pub fn invalid(msg: impl Into<String>, place: &Span) -> Error {
    Error::new(kind::INVALID_PLAN, msg).at(place)
}
