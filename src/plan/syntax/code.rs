//! Puppet code inside a YAML plan in Bolt's syntax.
//!
//! The YAML style of a string says whether it is code. A `|` block is code, and so is an unquoted
//! value that starts with `$`. A string in double quotes is interpolated. Any other is plain text.

use std::sync::Arc;

use super::parse_context::ParseContext;
use crate::model::{Error, Result, Span, kind};
use crate::plan::puppet::effect_of;
use crate::plan::scope::Scope;
use crate::puppet::{
    self, Block, Definitions, Effect, Evaluator, SourceText, VisibleNames, is_pure,
};
use crate::yaml::{Data, Node, Style};

/// The parsed Puppet code of one YAML string.
pub struct Code {
    pub statements: Block,
    pub span: Span,
    /// The names of the plan's variables that exist at this point.
    pub visible_variables: VisibleNames,
    /// The plan's variables that the code names.
    pub used_variables: Vec<String>,
    /// Whether the code can also read variables that it does not name.
    can_read_any_variable: bool,
    /// Whether the code is a string in double quotes, whose value is always text.
    pub is_interpolation: bool,
    /// Whether the code may have effects, such as running a command. The runner evaluates such code
    /// once, at the start of its step, and keeps the value in the `Scope`. Pure code is evaluated
    /// whenever its value is wanted, even by the checker.
    pub is_deferred: bool,
    definitions: Arc<Definitions>,
}

impl Code {
    /// Parses a string, and adds its code to the context's list. Returns `None` for plain text.
    pub fn parse(
        node: &Node,
        context: &ParseContext,
        definitions: &Arc<Definitions>,
    ) -> Result<Option<Arc<Self>>> {
        let (Some(text), Data::Scalar { style, .. }) = (node.as_str(), &node.data) else {
            return Ok(None);
        };
        let source = SourceText::within(text, &node.span);
        let parse_statements = |hint| {
            source.program().map(|program| program.statements).map_err(|error| error.hint(hint))
        };
        let statements = match style {
            Style::DoubleQuoted if text.contains('$') => {
                source.interpolation().map(|string| vec![string])
            }
            Style::Plain if text.starts_with('$') => parse_statements(
                "a value that starts with $ is Puppet code; for text, put it in single quotes",
            ),
            Style::Literal => parse_statements(
                "a | block is Puppet code; for text use > or quotes, or start the plan with \
                 `syntax: jinja`",
            ),
            _ => return Ok(None),
        };
        let statements = statements.map_err(|error| error.with_kind(kind::INVALID_PLAN))?;
        let used_variables = statements
            .iter()
            .flat_map(puppet::Expr::variables)
            .filter(|name| context.variables.contains(name))
            .map(str::to_owned)
            .collect();
        let is_reflective = |call: &puppet::Call| {
            // Ruby, and the classes that an apply block includes, can read the caller's scope.
            effect_of(&call.name) == Some(Effect::ReadsAnyVariable)
                || call.lambda.as_ref().is_some_and(|it| it.as_apply_block().is_some())
                || (effect_of(&call.name).is_none()
                    && definitions.ruby_function_owner(&call.name).is_some())
        };
        let code = Arc::new(Self {
            used_variables,
            can_read_any_variable: statements.iter().any(|it| it.calls(&is_reflective)),
            is_interpolation: *style == Style::DoubleQuoted,
            is_deferred: !statements.iter().all(is_pure),
            statements,
            span: node.span.clone(),
            visible_variables: context.variables.clone(),
            definitions: definitions.clone(),
        });
        context.code.borrow_mut().push(code.clone());
        Ok(Some(code))
    }

    /// Returns the variable's name, if the code is one variable and nothing else.
    pub fn as_variable(&self) -> Option<&str> {
        let [only] = &self.statements[..] else { return None };
        only.as_variable()
    }

    /// Returns whether the code is a `|` block that holds one quoted string. That is how a plan in
    /// Bolt's syntax writes text that must be taken exactly as it is.
    pub fn is_verbatim(&self) -> bool {
        !self.is_interpolation && matches!(&self.statements[..], [only] if only.as_text().is_some())
    }

    /// Returns whether the code is pure, and the scope has a value for every variable that it uses.
    pub fn is_known(&self, scope: &Scope) -> bool {
        !self.is_deferred
            && self.used_variables.iter().all(|name| scope.puppet_value(name).is_some())
    }

    /// Returns the Puppet scope in which the code is evaluated, with the plan's variables that it
    /// can read. One that has no value in a dry run is there too, as undetermined.
    pub fn scope(&self, plan_scope: &Scope) -> puppet::Scope {
        let scope = puppet::Scope::default();
        let names = if self.can_read_any_variable {
            &self.visible_variables.to_vec()
        } else {
            &self.used_variables
        };
        for name in names {
            let value = plan_scope.puppet_value(name).unwrap_or_else(puppet::Value::undetermined);
            scope.set(name, value);
        }
        scope.inner()
    }

    /// Evaluates pure code, or returns the value that the runner has kept for deferred code.
    pub fn evaluate(&self, scope: &Scope) -> Result<puppet::Value> {
        if let Some(value) = scope.deferred_value(self) {
            return Ok(value);
        }
        Evaluator::evaluate_now(&self.definitions, &self.statements, &self.scope(scope))
            .map_err(with_yaml_error_kind)
    }
}

/// Gives an error in Puppet code the kind that Bolt reports when the code is part of a YAML plan.
pub fn with_yaml_error_kind(error: Error) -> Error {
    if error.kind == kind::PARAMETERS { error.with_kind(kind::EVALUATION) } else { error }
}
