//! Loads the functions and type aliases that modules define. Each is parsed once, and then cached.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::eval::arithmetic;
use super::eval_error;
use super::functions::{Declarations, all_function_names};
use super::syntax::{Definition, Expr, ExprKind, Lambda, SourceText};
use super::types::{ParameterType, Type, stdlib};
use super::value::Value;
use crate::model::{Error, Result, Source, Span, did_you_mean};

/// The most aliases that may be loading at once, each needed by the one before.
const MAX_ALIAS_DEPTH: usize = 32;

/// Finds the files in which modules define their functions and type aliases.
pub trait DefinitionSource: Send + Sync {
    /// Returns the file in a module's `folder` that should define `name`, which is in lower case.
    fn definition(&self, folder: &str, name: &str) -> Result<Option<Arc<Source>>>;

    /// Returns the name of the module that defines the function in Ruby, if one does.
    fn ruby_function_owner(&self, _name: &str) -> Option<String> {
        None
    }

    /// Returns the names of all the modules' functions, from which a hint may suggest one.
    fn function_names(&self) -> Vec<String>;

    /// Returns a hint if there is a known reason why nothing defines this function or alias.
    fn advice(&self, _name: &str) -> Option<String> {
        None
    }
}

/// The functions and type aliases of the modules that some code can see.
pub struct Definitions {
    sources: Box<dyn DefinitionSource>,
    cache: Mutex<Cache>,
}

/// The definitions that have been loaded so far.
#[derive(Default)]
struct Cache {
    /// The aliases, by their names in lower case.
    aliases: HashMap<String, Type>,
    functions: HashMap<String, Arc<Lambda>>,
    /// The answers of `ruby_function_owner`.
    ruby_owners: HashMap<String, Option<String>>,
    /// How many aliases are being loaded at this moment.
    depth: usize,
}

impl Definitions {
    pub fn new(sources: impl DefinitionSource + 'static) -> Self {
        Self { sources: Box::new(sources), cache: Mutex::default() }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the name of the module that defines the function in Ruby, if one does. As in Puppet,
    /// such a function hides one of the same name in the Puppet language.
    pub fn ruby_function_owner(&self, name: &str) -> Option<String> {
        let find = || self.sources.ruby_function_owner(name);
        self.cache().ruby_owners.entry(name.to_owned()).or_insert_with(find).clone()
    }

    /// Loads a module's function. If there is none, the hint may suggest one of `host_functions`.
    pub fn function(&self, name: &str, host_functions: &dyn Declarations) -> Result<Arc<Lambda>> {
        if let Some(cached) = self.cache().functions.get(name) {
            return Ok(cached.clone());
        }
        let Some(source) = self.sources.definition("functions", name)? else {
            let built_in = all_function_names(host_functions).into_iter().map(str::to_owned);
            let otherwise = match name.split_once("::") {
                Some((module, _)) => {
                    format!("check that the module '{module}' is on the module path")
                }
                None => "`volley manual puppet-plans` lists the functions that Volley has".into(),
            };
            let hint = did_you_mean(name, built_in.chain(self.sources.function_names()), otherwise);
            let error = eval_error(format!("there is no function '{name}'"), hint);
            return Err(error.hint_if(self.sources.advice(name)));
        };
        let lambda = find(&source, "function", name, |definition| match definition {
            Definition::Function { name, lambda } => Some((name, lambda)),
            _ => None,
        })?;
        Ok(self.cache().functions.entry(name.to_owned()).or_insert(lambda).clone())
    }

    /// Parses the type of a task's or a YAML plan's parameter. `place` is called only after an
    /// error, to find where the text stands in its file.
    pub fn declare(&self, text: &str, place: impl FnOnce() -> Span) -> Result<ParameterType> {
        let read = |place: &Span| self.parse_type(text, place);
        let alone = Span::new(&Source::new("the type", text), 0..text.len());
        let declared = read(&alone)
            .or_else(|_| read(&place()))
            .map_err(|error| error.context("invalid type"))?;
        Ok(ParameterType::new(declared, text))
    }

    /// Parses the text of a type, which stands at `place`.
    pub fn parse_type(&self, text: &str, place: &Span) -> Result<Type> {
        self.declared(&SourceText::within(text, place).expression()?)
    }

    /// Evaluates a type as it is written in a declaration, where no variable can be used.
    pub fn declared(&self, expr: &Expr) -> Result<Type> {
        match self.constant(expr)? {
            Value::Type(declared) => Ok(declared),
            Value::String(word) => Err(Type::unknown(&word).at(&expr.span)),
            _ => Err(not_constant(&expr.span)),
        }
    }

    /// Evaluates a literal, or a collection, an arithmetic expression or a type that is made of
    /// literals. It fails for any other expression.
    pub fn constant(&self, expr: &Expr) -> Result<Value> {
        let all = |items: &[Expr]| {
            items.iter().map(|item| self.constant(item)).collect::<Result<Vec<_>>>()
        };
        let value = match &expr.kind {
            ExprKind::Literal(value) => Ok(value.clone()),
            ExprKind::Regex(regexp) => Ok(Value::Regexp(regexp.clone())),
            ExprKind::TypeName(name) => self.named(name).map(Value::Type),
            ExprKind::Array(items) => Ok(all(items)?.into()),
            ExprKind::Hash(entries) => Ok(Value::hash(
                all(entries)?.as_chunks().0.iter().map(|[key, item]| (key.clone(), item.clone())),
            )),
            ExprKind::Access(name, parameters) => {
                self.declared(name)?.with(&all(parameters)?).map(Value::Type)
            }
            ExprKind::Negate(number) => match self.constant(number)? {
                Value::Integer(number) => Ok(Value::Integer(number.saturating_neg())),
                Value::Float(number) => Ok(Value::Float(-number)),
                _ => Err(not_constant(&expr.span)),
            },
            // Puppet evaluates a signature's types, so `Integer[7-8]` is `Integer[-1]`.
            ExprKind::Binary(operator, operands) if operator.is_arithmetic() => {
                arithmetic(*operator, &self.constant(&operands[0])?, &self.constant(&operands[1])?)
            }
            _ => Err(not_constant(&expr.span)),
        };
        value.and_then(Value::within_limits).map_err(|error| error.at(&expr.span))
    }

    /// Returns the built-in type or the alias that has this name, loading the alias if need be.
    pub fn named(&self, name: &str) -> Result<Type> {
        let key = name.to_ascii_lowercase();
        if let Some(cached) =
            Type::built_in(name).or_else(|| self.cache().aliases.get(&key).cloned())
        {
            return Ok(cached);
        }
        if self.cache().depth >= MAX_ALIAS_DEPTH {
            let msg = format!("type aliases are nested more than {MAX_ALIAS_DEPTH} deep");
            return Err(eval_error(msg, "write some of them out"));
        }
        let source = self.sources.definition("types", &key)?.or_else(|| stdlib::source(name));
        let source = source.ok_or_else(|| {
            let may_be_in_module = key.contains("::") && !stdlib::is_misspelt(name);
            Type::unknown(name)
                .hint_if(may_be_in_module.then(|| self.sources.advice(&key)).flatten())
        })?;
        let body = find(&source, "type", name, |definition| match definition {
            Definition::Alias { name, value } => Some((name, value)),
            _ => None,
        })?;
        let alias = Type::alias(name);
        self.cache().aliases.insert(key, alias.clone());
        self.cache().depth += 1;
        let defined = self.declared(&body).and_then(|body| alias.define(body));
        self.cache().depth -= 1;
        // Other cached aliases may refer to the one that was left undefined, so all are dropped.
        defined.map(|()| alias).map_err(|error| {
            self.cache().aliases.clear();
            error.at(&body.span)
        })
    }
}

fn not_constant(place: &Span) -> Error {
    eval_error(
        "this is not a type",
        "types look like String[1], Optional[Integer] or Enum[small, large]",
    )
    .at(place)
}

/// Parses the file, and returns the definition of `name` among those that `pick` accepts. `noun` is
/// the keyword that starts such a definition.
fn find<T>(
    source: &Arc<Source>,
    noun: &str,
    name: &str,
    pick: impl Fn(Definition) -> Option<(String, T)>,
) -> Result<T> {
    let mut found = SourceText::whole(source).program()?.definitions.into_iter().filter_map(pick);
    found.find(|(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, it)| it).ok_or_else(|| {
        eval_error(
            format!("this file does not define {name}"),
            format!("start it with `{noun} {name}`, or rename the file"),
        )
        .at(&Span::new(source, 0..0).line())
    })
}
