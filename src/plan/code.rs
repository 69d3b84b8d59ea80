//! Puppet code in a YAML plan. The style of a string says whether it is any.

use std::sync::Arc;

use super::names::Names;
use super::scope::Scope;
use crate::lang::{self, Block, Definitions, Machine, Text, is_pure};
use crate::model::{Error, Result, Span, kind};
use crate::yaml::{Data, Node, Style};

pub struct Code {
    pub statements: Block,
    pub span: Span,
    /// The plan's variables at this point.
    pub variables: Vec<String>,
    pub is_text: bool,
    /// Its step evaluates it first, and once. Other code is evaluated whenever it is wanted.
    pub is_deferred: bool,
    definitions: Arc<Definitions>,
}

impl Code {
    /// Gives `None` for plain text.
    pub fn parse(
        node: &Node,
        names: &Names,
        definitions: &Arc<Definitions>,
    ) -> Result<Option<Arc<Self>>> {
        let (Some(code), Data::Scalar { style, .. }) = (node.as_str(), &node.data) else {
            return Ok(None);
        };
        let text = Text::within(code, &node.span);
        let program = |hint| text.program().map(|it| it.statements).map_err(|it| it.hint(hint));
        let statements = match style {
            Style::DoubleQuoted if code.contains('$') => {
                text.interpolation().map(|text| vec![text])
            }
            Style::Plain if code.starts_with('$') => program(
                "a value that starts with $ is Puppet code; for text, put it in single quotes",
            ),
            Style::Literal => program(
                "a | block is Puppet code; for text use > or quotes, or start the plan with \
                 `syntax: jinja`",
            ),
            _ => return Ok(None),
        };
        let statements = statements.map_err(|error| error.with_kind(kind::INVALID_PLAN))?;
        let code = Arc::new(Self {
            is_text: *style == Style::DoubleQuoted,
            is_deferred: !statements.iter().all(is_pure),
            statements,
            span: node.span.clone(),
            variables: names.variables.clone(),
            definitions: definitions.clone(),
        });
        names.code.borrow_mut().push(code.clone());
        Ok(Some(code))
    }

    /// Its name, if the code is one variable and nothing else.
    pub fn as_variable(&self) -> Option<&str> {
        let [only] = &self.statements[..] else { return None };
        only.as_variable()
    }

    fn wanted(&self) -> impl Iterator<Item = &str> {
        self.statements
            .iter()
            .flat_map(lang::Expr::variables)
            .filter(|name| self.variables.iter().any(|it| it == name))
    }

    pub fn is_known(&self, scope: &Scope) -> bool {
        !self.is_deferred && self.wanted().all(|name| scope.puppet(name).is_some())
    }

    /// Those that a dry run has no value for are there too, as unknown.
    pub fn scope(&self, outer: &Scope) -> lang::Scope {
        let scope = lang::Scope::default();
        for name in &self.variables {
            scope.set(name, outer.puppet(name).unwrap_or_else(lang::Value::undetermined));
        }
        scope.inner()
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<lang::Value> {
        match scope.computed(self) {
            Some(value) => Ok(value),
            None => Machine::evaluate_now(&self.definitions, &self.statements, &self.scope(scope))
                .map_err(in_yaml),
        }
    }
}

/// Bolt has another kind for the same mistake in a YAML plan.
pub fn in_yaml(error: Error) -> Error {
    if error.kind == kind::PARAMETERS { error.with_kind(kind::EVALUATION) } else { error }
}
