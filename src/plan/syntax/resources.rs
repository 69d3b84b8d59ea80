//! Parses the list of a `resources` step.

use super::expr::{Entries, Expr, ScalarMode};
use super::parse_context::ParseContext;
use crate::model::Result;
use crate::plan::invalid_plan;
use crate::puppet::VisibleNames;
use crate::yaml::Node;

const ENTRY_HINT: &str = "write `- package: nginx`, or give `type` and `title`; the rest goes under \
                          `parameters`";

/// The Puppet resources of one step, in the order in which they are applied.
pub struct ResourcesSyntax {
    pub resources: Vec<ResourceSyntax>,
    /// The names of the plan's variables that exist at this step.
    pub variables: VisibleNames,
}

/// One resource, with its expressions not yet evaluated.
pub struct ResourceSyntax {
    pub resource_type: Expr,
    pub title: Expr,
    pub parameters: Entries,
}

impl ResourcesSyntax {
    /// Parses the key `resources` of a step. `what` is what errors call the step.
    pub fn parse(step: &Node, what: &str, context: &ParseContext) -> Self {
        let list = step.fields(what).and_then(|it| it.required("resources")?.list("'resources'"));
        let nodes = context.take(list).unwrap_or_default();
        let parse = |node| context.take(ResourceSyntax::parse(node, context));
        let resources = nodes.iter().filter_map(parse).collect();
        Self { resources, variables: context.variables.clone() }
    }
}

impl ResourceSyntax {
    fn parse(node: &Node, context: &ParseContext) -> Result<Self> {
        let fields = node.fields("a resource").map_err(|error| error.hint(ENTRY_HINT))?;
        let text = |node: &Node| Expr::parse(node, context, ScalarMode::Text);
        let keys = Vec::from_iter(node.entries().filter(|(key, _)| *key != "parameters"));
        let (resource_type, title) = match (fields.get("type"), fields.get("title"), &keys[..]) {
            (Some(resource_type), Some(title), [_, _]) => (text(resource_type), text(title)),
            (None, None, [(key, entry)]) if !entry.value.is_null() => {
                (text(&Node::from_json(key.as_str().into(), &entry.key)), text(&entry.value))
            }
            _ => {
                let msg = "a resource needs one type and one title";
                return Err(invalid_plan(msg, &node.span).hint(ENTRY_HINT));
            }
        };
        let parameters =
            Entries::parse(fields.get("parameters"), "parameters", context, ScalarMode::Data);
        Ok(Self { resource_type, title, parameters })
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        [&self.resource_type, &self.title].into_iter().chain(self.parameters.values())
    }
}
