//! Loads a plan that is written in the Puppet language, with the comment that documents it.
//!
//! A plan with errors is loaded as far as it can be, so that `plan show` can still describe it and
//! the checker can report all its errors at once.

use std::sync::Arc;

use crate::model::{Error, Errors, Result, Source, Span, Value};
use crate::plan::{Body, Plan};
use crate::project::Module;
use crate::puppet::{self, Definition, Definitions, ParameterType, SourceText, Type, eval_error};
use crate::task::{Parameter, Signature};

/// Parses the file that should define the plan `name`. Errors that leave the plan readable go into
/// its `load_errors`.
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
    let Some((declared_name, place, lambda)) = plan else {
        return Err(plan_not_defined(&name).at(&Span::new(source, 0..0).line()));
    };
    if declared_name != name {
        load_errors.add(plan_not_defined(&name).at(&place));
    }
    if let Some(statement) = program.statements.first() {
        let error = eval_error("this stands outside the plan", "look for a } too many above it");
        load_errors.add(error.at(&statement.span));
    }
    // A type from a module that is missing is reported below, and does not stop `plan show`.
    let is_describable = load_errors.is_empty();
    let comment = DocComment::parse(&source.text[..place.line().range().start]);
    let parameters = lambda.parameters.iter();
    let parameters =
        parameters.map(|it| load_parameter(it, &comment, &definitions, &mut load_errors));
    let signature = Signature::new("plan", &name, source, Some(parameters.collect()));
    let docstring = non_empty(&comment.text).map(str::to_owned);
    let summary =
        comment.tag("@summary").map(|text| Vec::from_iter(text.split_whitespace()).join(" "));
    Ok(Plan {
        lock: None,
        drops_targets: false,
        description: summary.clone().or(docstring.clone()),
        private: comment.tag("@private") == Some("true") || comment.tag("@api") == Some("private"),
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

fn plan_not_defined(name: &str) -> Error {
    eval_error(
        format!("this file should define the plan {name}"),
        format!("write `plan {name}() {{ ... }}`, or move the file"),
    )
}

/// Describes a parameter for the plan's signature. A type that cannot be resolved is added to
/// `errors`, and accepts any value.
fn load_parameter(
    parameter: &puppet::Parameter,
    comment: &DocComment,
    definitions: &Definitions,
    errors: &mut Errors,
) -> Parameter {
    let declared = parameter.declared_type.as_ref();
    let parameter_type = declared.map_or_else(ParameterType::any, |declared| {
        let resolved = errors.take(definitions.declared(declared));
        ParameterType::new(resolved.unwrap_or_else(Type::any), declared.span.text())
    });
    let is_declared_optional = declared.is_some() && parameter_type.matches(&Value::Null);
    Parameter {
        name: parameter.name.clone(),
        description: comment.parameter(&parameter.name).map(str::to_owned),
        // The default is code, which the evaluator runs when it binds the arguments.
        default: None,
        default_code: parameter.default.as_ref().map(|default| default.span.text().to_owned()),
        required: parameter.default.is_none() && !is_declared_optional,
        sensitive: parameter_type.is_only_sensitive(),
        kind: parameter_type,
    }
}

/// The comment directly above a plan, in the format of Puppet Strings.
#[derive(Default)]
struct DocComment {
    /// The lines that belong to no tag.
    text: String,
    /// Each line that starts with `@`, together with the lines that are indented under it.
    tags: Vec<String>,
}

impl DocComment {
    /// Reads the comment that ends `before`, which is the file's text up to the plan.
    fn parse(before: &str) -> Self {
        let lines = before.trim_end().lines().rev();
        let lines = Vec::from_iter(lines.map_while(|line| line.trim_start().strip_prefix('#')));
        let mut comment = Self::default();
        let mut is_in_tag = false;
        for line in lines.into_iter().rev().map(|line| line.strip_prefix(' ').unwrap_or(line)) {
            if line.starts_with('@') {
                is_in_tag = true;
                comment.tags.push(String::new());
            } else if !line.is_empty() && !line.starts_with([' ', '\t']) {
                is_in_tag = false;
            }
            match comment.tags.last_mut() {
                Some(tag) if is_in_tag => tag.extend([line.trim(), "\n"]),
                _ => comment.text.extend([line, "\n"]),
            }
        }
        comment
    }

    /// Returns the text of the first tag with this name, such as `@summary`.
    fn tag(&self, name: &str) -> Option<&str> {
        self.tags.iter().find_map(|tag| tag.strip_prefix(name)).and_then(non_empty)
    }

    /// Returns the text of `@param name text`. A type in brackets may stand before or after the
    /// name.
    fn parameter(&self, name: &str) -> Option<&str> {
        self.tags.iter().find_map(|tag| {
            let named = skip_type(tag.strip_prefix("@param")?).trim_start_matches('$');
            let rest =
                named.strip_prefix(name).filter(|rest| rest.starts_with(char::is_whitespace))?;
            non_empty(skip_type(rest))
        })
    }
}

/// Skips white space, and a type in brackets such as `[Array[String]]` if one comes next.
fn skip_type(text: &str) -> &str {
    let mut depth = 0;
    let is_in_brackets = |c: char| {
        let was_inside = depth > 0;
        depth += i32::from(c == '[') - i32::from(c == ']');
        was_inside || depth > 0
    };
    text.trim_start().trim_start_matches(is_in_brackets).trim_start()
}

/// Trims the text, and returns `None` if nothing is left.
fn non_empty(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}
