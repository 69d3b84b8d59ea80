//! Puppet code in a YAML plan. The style of a string says whether it is any.

use std::sync::Arc;

use super::parse_context::ParseContext;
use crate::model::{Error, Result, Span, kind};
use crate::plan::scope::Scope;
use crate::puppet::{self, Block, Definitions, Evaluator, SourceText, VisibleNames, is_pure};
use crate::yaml::{Data, Node, Style};

/// These functions can read any variable.
const REFLECTIVE: [&str; 5] = ["call", "defined", "getvar", "inline_epp", "lookup"];

pub struct Code {
    pub statements: Block,
    pub span: Span,
    /// The plan's variables at this point.
    pub variables: VisibleNames,
    /// Those of them that it names.
    pub used: Vec<String>,
    /// Whether it can also read variables that it does not name.
    sees_all: bool,
    pub is_text: bool,
    /// Its step evaluates it first, and once. Other code is evaluated whenever it is wanted.
    pub is_deferred: bool,
    definitions: Arc<Definitions>,
}

impl Code {
    /// Gives `None` for plain text.
    pub fn parse(
        node: &Node,
        names: &ParseContext,
        definitions: &Arc<Definitions>,
    ) -> Result<Option<Arc<Self>>> {
        let (Some(code), Data::Scalar { style, .. }) = (node.as_str(), &node.data) else {
            return Ok(None);
        };
        let text = SourceText::within(code, &node.span);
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
        let named = statements.iter().flat_map(puppet::Expr::variables);
        let used = named.filter(|name| names.variables.contains(name)).map(str::to_owned).collect();
        let is_reflective = |name: &str| REFLECTIVE.contains(&name.trim_start_matches("stdlib::"));
        let code = Arc::new(Self {
            used,
            sees_all: statements.iter().any(|statement| statement.calls(&is_reflective)),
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

    /// Whether it is a `|` block with one quoted string, which is the way to write any text at all.
    pub fn is_verbatim(&self) -> bool {
        !self.is_text && matches!(&self.statements[..], [only] if only.as_text().is_some())
    }

    pub fn is_known(&self, scope: &Scope) -> bool {
        !self.is_deferred && self.used.iter().all(|name| scope.puppet(name).is_some())
    }

    /// Those that a dry run has no value for are there too, as unknown.
    pub fn scope(&self, outer: &Scope) -> puppet::Scope {
        let scope = puppet::Scope::default();
        let names = if self.sees_all { &self.variables.to_vec() } else { &self.used };
        for name in names {
            scope.set(name, outer.puppet(name).unwrap_or_else(puppet::Value::undetermined));
        }
        scope.inner()
    }

    pub fn evaluate(&self, scope: &Scope) -> Result<puppet::Value> {
        match scope.computed(self) {
            Some(value) => Ok(value),
            None => {
                Evaluator::evaluate_now(&self.definitions, &self.statements, &self.scope(scope))
                    .map_err(in_yaml)
            }
        }
    }
}

/// Bolt has another kind for the same mistake in a YAML plan.
pub fn in_yaml(error: Error) -> Error {
    if error.kind == kind::PARAMETERS { error.with_kind(kind::EVALUATION) } else { error }
}
