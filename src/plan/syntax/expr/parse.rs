//! Reads values. A mistake is noted in `names`, and leaves an invalid expression in its place.

use super::{Entries, Entry, Expr, Form, Position};
use crate::model::{Error, Span, Value};
use crate::plan::check::unintended_values::{MISREAD_NUMBER, STRAY_JINJA};
use crate::plan::jinja::{Template, unevaluated_jinja};
use crate::plan::syntax::code::Code;
use crate::plan::syntax::parse::invalid;
use crate::plan::syntax::parse_context::ParseContext;
use crate::yaml::{Data, Node};

impl Expr {
    pub fn parse(node: &Node, names: &ParseContext, position: Position) -> Self {
        let literal = |text: &str| Form::Literal(text.into());
        let mut misreading = None;
        let form = match (&node.data, node.as_str()) {
            (Data::List(items), _) => {
                Ok(Form::List(items.iter().map(|it| Self::parse(it, names, position)).collect()))
            }
            (Data::Map(_), _) => Ok(Form::Map(Entries::parse(Some(node), "", names, position))),
            (_, Some(text)) if let Some(definitions) = &names.puppet => {
                Code::parse(node, names, definitions).map(|code| {
                    if !code.as_ref().is_some_and(|code| code.is_verbatim()) {
                        let exists = |name: &str| names.variables.contains(name);
                        misreading = unevaluated_jinja(text, &node.span, exists)
                            .map(|found| (STRAY_JINJA, found.error_in_yaml()));
                    }
                    code.map_or(literal(text), Form::Code)
                })
            }
            (_, Some(text)) => Template::parse(text, &node.span, &names.variables, &names.sorts)
                .map(|template| template.map_or(literal(text), Form::Template)),
            (_, None) => match node.as_typed() {
                Some(typed) if position == Position::Text => Ok(literal(typed)),
                _ if node.is_misread_number() && names.puppet.is_none() => Err(node.misreading()),
                _ => {
                    misreading =
                        node.is_misread_number().then(|| (MISREAD_NUMBER, node.misreading()));
                    Ok(Form::Literal(node.to_json().into()))
                }
            },
        };
        let misreading = misreading.map(|(id, error)| {
            names.note_unless_bolts(id, error.clone());
            error
        });
        form.map_or_else(
            |error| Self::invalid(error, &node.span, names),
            |form| Self { form, span: node.span.clone(), misreading },
        )
    }

    pub fn invalid(error: Error, place: &Span, names: &ParseContext) -> Self {
        names.note(error.clone());
        Self { form: Form::Invalid(error), span: place.clone(), misreading: None }
    }

    /// A key that the step must have.
    pub fn parse_required(
        step: &Node,
        what: &str,
        key: &str,
        names: &ParseContext,
        position: Position,
    ) -> Self {
        if let Some(entry) = step.as_map().and_then(|map| map.get(key))
            && entry.value.is_null()
        {
            let error = invalid(format!("'{key}' is empty"), &entry.key);
            let hint = "give it a value; one that starts with # needs quotes";
            return Self::invalid(error.hint(hint), &step.span, names);
        }
        match step.fields(what).and_then(|fields| fields.required(key)) {
            Ok(node) => Self::parse(node, names, position),
            Err(error) => Self::invalid(error, &step.span, names),
        }
    }

    /// The same, and it must be text.
    pub fn parse_text(step: &Node, what: &str, key: &str, names: &ParseContext) -> Self {
        match step
            .get(key)
            .filter(|node| node.as_typed().is_none())
            .map(|it| it.text(&format!("'{key}'")))
        {
            Some(Err(error)) => Self::invalid(error, &step.span, names),
            _ => Self::parse_required(step, what, key, names, Position::Text),
        }
    }

    /// A boolean or one whole expression. Any other text would always be true.
    pub fn parse_flag(node: &Node, key: &str, names: &ParseContext) -> Self {
        // A block scalar ends in a line feed, which would make text of its expression.
        let trimmed = node
            .as_str()
            .filter(|_| names.puppet.is_none())
            .map(|text| Node::from_json(text.trim().into(), &node.span));
        let expr = Self::parse(trimmed.as_ref().unwrap_or(node), names, Position::Data);
        match &expr.form {
            Form::Literal(Value::Bool(_)) | Form::Invalid(_) => expr,
            Form::Template(template) if template.is_expression() => expr,
            Form::Code(code) if !code.is_text => expr,
            _ => {
                let error =
                    invalid(format!("'{key}' must be true, false or one expression"), &node.span)
                        .hint(match names.puppet {
                            Some(_) => {
                                "write it without quotes, starting with a variable, or in a | block"
                            }
                            None => {
                                "put the whole condition in one pair of braces: \"{{ a and b }}\""
                            }
                        });
                Self::invalid(error, &node.span, names)
            }
        }
    }
}

impl Entries {
    pub fn parse(node: Option<&Node>, key: &str, names: &ParseContext, position: Position) -> Self {
        let node = node.filter(|node| names.take(node.fields(&format!("'{key}'"))).is_some());
        let parse = |(name, entry): (&String, &crate::yaml::Entry)| Entry {
            name: name.clone(),
            key: entry.key.clone(),
            value: Expr::parse(&entry.value, names, position),
        };
        Self(node.into_iter().flat_map(Node::entries).map(parse).collect())
    }
}
