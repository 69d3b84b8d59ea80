//! Builds expressions from YAML. An error is recorded in the `ParseContext`, and leaves an invalid
//! expression in the value's place.

use std::sync::Arc;

use super::{Entries, Entry, Expr, ExprKind, ScalarMode};
use crate::model::{Error, Result, Span, Value};
use crate::plan::invalid_plan;
use crate::plan::jinja::{InlineTemplate, unevaluated_jinja};
use crate::plan::syntax::code::Code;
use crate::plan::syntax::parse::{MISREAD_NUMBER_WARNING, STRAY_JINJA_WARNING};
use crate::plan::syntax::parse_context::ParseContext;
use crate::puppet::Definitions;
use crate::yaml::{self, Data, Node};

impl Expr {
    /// Parses any YAML value.
    pub fn parse(node: &Node, context: &ParseContext, mode: ScalarMode) -> Self {
        let parsed = match (&node.data, node.as_str()) {
            (Data::List(items), _) => {
                let items = items.iter().map(|item| Self::parse(item, context, mode)).collect();
                Ok(Self::new(ExprKind::List(items), node))
            }
            (Data::Map(_), _) => {
                Ok(Self::new(ExprKind::Map(Entries::parse(Some(node), "", context, mode)), node))
            }
            (_, Some(text)) => match &context.puppet_definitions {
                Some(definitions) => Self::parse_puppet_string(node, text, context, definitions),
                None => Self::parse_jinja_string(node, text, context),
            },
            (_, None) => Self::parse_other_scalar(node, context, mode),
        };
        parsed.unwrap_or_else(|error| Self::invalid(error, &node.span, context))
    }

    fn new(kind: ExprKind, node: &Node) -> Self {
        Self { kind, span: node.span.clone(), unintended_value: None }
    }

    fn parse_jinja_string(node: &Node, text: &str, context: &ParseContext) -> Result<Self> {
        let template =
            InlineTemplate::parse(text, &node.span, &context.variables, &context.static_types)?;
        Ok(Self::new(template.map_or(ExprKind::Literal(text.into()), ExprKind::Jinja), node))
    }

    fn parse_puppet_string(
        node: &Node,
        text: &str,
        context: &ParseContext,
        definitions: &Arc<Definitions>,
    ) -> Result<Self> {
        let code = Code::parse(node, context, definitions)?;
        let is_verbatim = code.as_ref().is_some_and(|code| code.is_verbatim());
        let kind = code.map_or(ExprKind::Literal(text.into()), ExprKind::Puppet);
        let mut expr = Self::new(kind, node);
        let is_variable = |name: &str| context.variables.contains(name);
        if !is_verbatim && let Some(jinja) = unevaluated_jinja(text, &node.span, is_variable) {
            expr.warn_of_unintended_value(STRAY_JINJA_WARNING, jinja.error_in_yaml(), context);
        }
        Ok(expr)
    }

    /// Parses a number, a boolean or a null.
    fn parse_other_scalar(node: &Node, context: &ParseContext, mode: ScalarMode) -> Result<Self> {
        if mode == ScalarMode::Text
            && let Some(typed) = node.as_typed()
        {
            return Ok(Self::new(ExprKind::Literal(typed.into()), node));
        }
        let mut expr = Self::new(ExprKind::Literal(node.to_json().into()), node);
        if node.is_misread_number() {
            if context.is_jinja() {
                return Err(node.misread_number_error());
            }
            expr.warn_of_unintended_value(
                MISREAD_NUMBER_WARNING,
                node.misread_number_error(),
                context,
            );
        }
        Ok(expr)
    }

    fn warn_of_unintended_value(&mut self, id: &'static str, error: Error, context: &ParseContext) {
        context.add_warning(id, &error);
        self.unintended_value = Some(error);
    }

    /// Records an error, and returns the placeholder for the value that could not be parsed.
    pub fn invalid(error: Error, span: &Span, context: &ParseContext) -> Self {
        context.add_error(error.clone());
        Self { kind: ExprKind::Invalid(error), span: span.clone(), unintended_value: None }
    }

    /// Parses the value of a key that the map must have. `what` is what errors call the map.
    pub fn parse_required(
        map: &Node,
        what: &str,
        key: &str,
        context: &ParseContext,
        mode: ScalarMode,
    ) -> Self {
        if let Some(entry) = map.as_map().and_then(|entries| entries.get(key))
            && entry.value.is_null()
        {
            let error = invalid_plan(format!("'{key}' is empty"), &entry.key);
            let hint = "give it a value; one that starts with # needs quotes";
            return Self::invalid(error.hint(hint), &map.span, context);
        }
        match map.fields(what).and_then(|fields| fields.required(key)) {
            Ok(node) => Self::parse(node, context, mode),
            Err(error) => Self::invalid(error, &map.span, context),
        }
    }

    /// Parses the value of a required key that must be a scalar, and reads it as text.
    pub fn parse_required_text(map: &Node, what: &str, key: &str, context: &ParseContext) -> Self {
        if let Some(node) = map.get(key)
            && node.as_typed().is_none()
            && let Err(error) = node.text(&format!("'{key}'"))
        {
            return Self::invalid(error, &map.span, context);
        }
        Self::parse_required(map, what, key, context, ScalarMode::Text)
    }

    /// Parses a condition, which must be a boolean or one whole expression. Any other text would
    /// always be true.
    pub fn parse_condition(node: &Node, key: &str, context: &ParseContext) -> Self {
        // A block scalar ends in a line feed, which would turn a Jinja expression into text.
        let trimmed = node
            .as_str()
            .filter(|_| context.is_jinja())
            .map(|text| Node::from_json(text.trim().into(), &node.span));
        let expr = Self::parse(trimmed.as_ref().unwrap_or(node), context, ScalarMode::Data);
        match &expr.kind {
            ExprKind::Literal(Value::Bool(_)) | ExprKind::Invalid(_) => expr,
            ExprKind::Jinja(template) if template.is_expression() => expr,
            ExprKind::Puppet(code) if !code.is_interpolation => expr,
            _ => {
                let hint = if context.is_jinja() {
                    "put the whole condition in one pair of braces: \"{{ a and b }}\""
                } else {
                    "write it without quotes, starting with a variable, or in a | block"
                };
                let msg = format!("'{key}' must be true, false or one expression");
                Self::invalid(invalid_plan(msg, &node.span).hint(hint), &node.span, context)
            }
        }
    }
}

impl Entries {
    /// Parses the value of `key`, which must be a map if it is present.
    pub fn parse(node: Option<&Node>, key: &str, context: &ParseContext, mode: ScalarMode) -> Self {
        let map = node.filter(|node| context.take(node.fields(&format!("'{key}'"))).is_some());
        let parse_entry = |(name, entry): (&String, &yaml::Entry)| Entry {
            name: name.clone(),
            key_span: entry.key.clone(),
            value: Expr::parse(&entry.value, context, mode),
        };
        Self(map.into_iter().flat_map(Node::entries).map(parse_entry).collect())
    }
}
