//! Reads a plan in the Puppet language, and the comment that describes it.

use std::sync::Arc;

use crate::model::{Result, Source, Span, Value};
use crate::plan::{Body, Plan};
use crate::project::Module;
use crate::puppet::{Definition, Definitions, ParameterType, SourceText, Type, eval_error};
use crate::task::{Parameter, Signature};

pub fn load(
    name: String,
    source: &Arc<Source>,
    definitions: Arc<Definitions>,
    module: Module,
) -> Result<Plan> {
    let (program, mut load_errors) = SourceText::whole(source).draft()?;
    let plan = program.definitions.into_iter().find_map(|definition| match definition {
        Definition::Plan { name, place, lambda } => Some((name, place, lambda)),
        _ => None,
    });
    let misnamed = |place: &Span| {
        eval_error(
            format!("this file should define the plan {name}"),
            format!("write `plan {name}() {{ ... }}`, or move the file"),
        )
        .at(place)
    };
    let (written, place, lambda) = plan.ok_or_else(|| misnamed(&Span::new(source, 0..0).line()))?;
    if written != name {
        load_errors.add(misnamed(&place));
    }
    if let Some(stray) = program.statements.first() {
        load_errors.add(
            eval_error("this stands outside the plan", "look for a } too many above it")
                .at(&stray.span),
        );
    }
    let is_describable = load_errors.is_empty();
    let tags = tags(&source.text[..place.line().range().start]);
    let tag = |start: &str| {
        tags.iter()
            .find_map(|text| Some(text.strip_prefix(start)?.trim().to_owned()))
            .filter(|it| !it.is_empty())
    };
    let parameters = lambda.parameters.iter().map(|parameter| {
        // A type from a module that is missing does not stop the plan from being shown.
        let kind = parameter.declared_type.as_ref().map_or_else(ParameterType::any, |written| {
            let kind = load_errors.take(definitions.declared(written));
            ParameterType::new(kind.unwrap_or_else(Type::any), written.span.text())
        });
        Parameter {
            name: parameter.name.clone(),
            description: tags.iter().find_map(|text| describes(text, &parameter.name)),
            default: None,
            default_code: parameter.default.as_ref().map(|default| default.span.text().to_owned()),
            required: parameter.default.is_none()
                && (parameter.declared_type.is_none() || !kind.matches(&Value::Null)),
            sensitive: kind.is_only_sensitive(),
            kind,
        }
    });
    let signature = Signature::new("plan", &name, source, Some(parameters.collect()));
    let docstring = tags.first().map(|text| text.trim().to_owned()).filter(|text| !text.is_empty());
    let summary = tag("@summary").map(|text| Vec::from_iter(text.split_whitespace()).join(" "));
    Ok(Plan {
        lock: None,
        description: summary.clone().or(docstring.clone()),
        private: tag("@private").as_deref() == Some("true")
            || tag("@api").as_deref() == Some("private"),
        is_jinja: false,
        load_warnings: Vec::new(),
        name,
        module,
        summary,
        docstring,
        definitions,
        signature,
        body: Body::Puppet(lambda),
        load_errors: load_errors.finish(),
        is_describable,
    })
}

/// The comment's own text, and then each `@tag` with the lines that are indented under it.
fn tags(before: &str) -> Vec<String> {
    let comment = Vec::from_iter(
        before.trim_end().lines().rev().map_while(|line| line.trim_start().strip_prefix('#')),
    );
    let (mut tags, mut current) = (vec![String::new()], 0);
    for line in comment.into_iter().rev().map(|line| line.strip_prefix(' ').unwrap_or(line)) {
        if line.starts_with('@') {
            current = tags.len();
            tags.push(String::new());
        } else if !line.is_empty() && !line.starts_with([' ', '\t']) {
            current = 0;
        }
        tags[current].extend([if current == 0 { line } else { line.trim() }, "\n"]);
    }
    tags
}

/// `@param name text`, perhaps with a type in brackets before or after the name.
fn describes(tag: &str, name: &str) -> Option<String> {
    fn skip_type(text: &str) -> &str {
        let mut depth = 0;
        let is_inside = |c: char| {
            let was_inside = depth > 0;
            depth += i32::from(c == '[') - i32::from(c == ']');
            was_inside || depth > 0
        };
        text.trim_start().trim_start_matches(is_inside).trim_start()
    }
    let rest = skip_type(tag.strip_prefix("@param")?).trim_start_matches('$').strip_prefix(name)?;
    rest.starts_with(char::is_whitespace)
        .then(|| skip_type(rest).trim().to_owned())
        .filter(|text| !text.is_empty())
}
