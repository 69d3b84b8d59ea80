//! Turns the text of a type into a `Type`, reading each alias that it names once.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::build::{BUILT_IN, build};
use super::{MAX_ALIAS_HOPS, Shape, Type};
use crate::lang::parser::{parse_alias, parse_expression};
use crate::lang::{Problem, SyntaxError};
use crate::model::{Error, Result, Source, Span, did_you_mean, kind};

/// Finds the file that defines an alias such as `Kit::Port`.
pub type AliasSource<'a> = &'a dyn Fn(&str) -> Result<Option<Arc<Source>>>;

pub struct TypeScope<'a> {
    source: AliasSource<'a>,
    aliases: HashMap<String, Arc<OnceLock<Shape>>>,
    depth: usize,
}

impl<'a> TypeScope<'a> {
    pub fn new(source: AliasSource<'a>) -> Self {
        Self { source, aliases: HashMap::new(), depth: 0 }
    }

    /// `place` says where the text was written, and is only asked after an error.
    pub fn parse(&mut self, text: &str, place: impl FnOnce() -> Span) -> Result<Type> {
        match parse_expression(text).and_then(|expr| build(&expr, self)) {
            Ok(shape) => Ok(Type { shape: Arc::new(shape), text: text.to_owned() }),
            Err(error) => {
                let place = match text.get(error.range.clone()) {
                    Some(culprit) if culprit.len() > 1 => place().narrow(culprit),
                    _ => place(),
                };
                Err(explain(error, &place))
            }
        }
    }

    pub(super) fn alias(&mut self, name: &str) -> Result<Shape, Problem> {
        let key = name.to_ascii_lowercase();
        if let Some(cell) = self.aliases.get(&key) {
            return Ok(Shape::Alias(cell.clone()));
        }
        if self.depth >= MAX_ALIAS_HOPS {
            return Err(Problem::TooDeep);
        }
        let source = (self.source)(&key).map_err(Problem::InAlias)?;
        let source = source.ok_or_else(|| Problem::UnknownType(name.to_owned()))?;
        let cell = Arc::new(OnceLock::new());
        self.aliases.insert(key, cell.clone());
        self.depth += 1;
        let shape = parse_alias(&source.text, name).and_then(|expr| build(&expr, self));
        self.depth -= 1;
        let shape = shape.map_err(|error| {
            let place = Span::new(&source, error.range.clone());
            Problem::InAlias(explain(error, &place))
        })?;
        if stands_for(&shape, &cell) {
            let error = Error::new(kind::PARAMETERS, format!("the type {name} stands for itself"))
                .hint("an alias may refer to itself only inside an Array, Hash, Tuple or Struct");
            return Err(Problem::InAlias(error.at(&Span::new(&source, 0..0))));
        }
        cell.get_or_init(|| shape);
        Ok(Shape::Alias(cell))
    }
}

/// Whether matching `shape` would reach `alias` with the very same value.
fn stands_for(shape: &Shape, alias: &Arc<OnceLock<Shape>>) -> bool {
    match shape {
        Shape::Optional(inner) | Shape::NotUndef(inner) => stands_for(inner, alias),
        Shape::Variant(choices) => choices.iter().any(|choice| stands_for(choice, alias)),
        Shape::Alias(cell) => {
            Arc::ptr_eq(cell, alias) || cell.get().is_some_and(|inner| stands_for(inner, alias))
        }
        _ => false,
    }
}

fn explain(error: SyntaxError, place: &Span) -> Error {
    let hint = match &error.problem {
        Problem::InAlias(inner) => return inner.clone().at(place),
        Problem::UnknownType(name) => match name.to_lowercase().split_once("::") {
            Some((module, rest)) => format!(
                "an alias of that name belongs in types/{}.pp of the module '{module}'",
                rest.replace("::", "/")
            ),
            None => {
                let known = BUILT_IN.iter().map(|(name, _)| name);
                did_you_mean(name, known, "the usual types are String, Integer and Boolean")
            }
        },
        Problem::Parameters { usage, .. } => format!("write {usage}"),
        _ => "types look like String[1], Optional[Integer] or Enum[small, large]".into(),
    };
    Error::new(kind::PARAMETERS, error.to_string()).context("invalid type").at(place).hint(hint)
}
