//! Parses the steps that do one thing on their targets, such as `command`, `task` and `upload`.

use super::copy::parse_copy_options;
use super::expr::{Entries, Entry, Expr, ScalarMode};
use super::parse_context::ParseContext;
use super::resources::{ResourceSyntax, ResourcesSyntax};
use super::shell_variables::{unset_error, unset_in_shell};
use crate::exec::check_variable_name;
use crate::model::ActionKind;
use crate::plan::invalid_plan;
use crate::plan::jinja::StaticTypes;
use crate::plan::scope::Scope;
use crate::puppet::VisibleNames;
use crate::yaml::Node;

/// What a step does on its targets, with its expressions not yet evaluated. Evaluating them makes
/// an `ActionSpec` for the dispatcher.
pub enum ActionSyntax {
    Command {
        text: Expr,
        environment: Entries,
    },
    Script {
        file: Expr,
        arguments: Option<Expr>,
        /// The step's `pwsh_params`.
        named_arguments: Entries,
        environment: Entries,
    },
    Task {
        name: Expr,
        parameters: Entries,
        noop: Option<Expr>,
    },
    Upload {
        source: Expr,
        destination: Expr,
    },
    Download {
        source: Expr,
        destination: Expr,
    },
    /// Makes a destination equal to a local file or folder.
    Copy {
        source: Expr,
        /// The destination and the step's other keys.
        options: Entries,
    },
    /// Renders a Jinja template for each target, and installs it with the built-in `file` task.
    Template {
        source: Expr,
        /// The parameters for the `file` task, apart from the content.
        parameters: Entries,
        /// The names of the variables that the template may use.
        variables: VisibleNames,
        static_types: StaticTypes,
        trim_blocks: bool,
    },
    /// Prepares the targets for Puppet, and applies resources. It is the only one with several actions.
    Resources(ResourcesSyntax),
    Reconnect,
}

impl ActionSyntax {
    /// Parses a step whose kind is named by `action_key`, such as `command`. `what` is what errors
    /// call the step.
    pub fn parse(action_key: &str, step: &Node, what: &str, context: &ParseContext) -> Self {
        let text = |key| Expr::parse_required_text(step, what, key, context);
        let entries = |key, mode| Entries::parse(step.get(key), key, context, mode);
        let environment = || {
            let variables = entries("env_vars", ScalarMode::Text);
            for entry in &variables.0 {
                context.take(check_variable_name(&entry.name).map_err(|it| it.at(&entry.key_span)));
            }
            variables
        };
        match action_key {
            "command" => {
                let text = text(action_key);
                let environment = environment();
                // In Puppet code, a `$` has either been evaluated or been escaped on purpose.
                if text.as_code().is_none()
                    && let Some(command) = step.get(action_key)
                {
                    check_shell_variables(command, &environment, context);
                }
                check_unless(step, &environment, context);
                Self::Command { text, environment }
            }
            "script" => {
                let named_arguments = entries("pwsh_params", ScalarMode::Data);
                let arguments =
                    step.get("arguments").map(|node| Expr::parse(node, context, ScalarMode::Text));
                let file = text(action_key);
                let environment = environment();
                check_unless(step, &environment, context);
                Self::Script { file, arguments, named_arguments, environment }
            }
            "task" => Self::Task {
                parameters: entries("parameters", ScalarMode::Data),
                name: text(action_key),
                noop: step.get("noop").map(|node| Expr::parse_condition(node, "noop", context)),
            },
            "upload" => Self::Upload { source: text(action_key), destination: text("destination") },
            "download" => {
                Self::Download { source: text(action_key), destination: text("destination") }
            }
            "copy" => Self::Copy {
                source: text(action_key),
                options: parse_copy_options(step, what, context),
            },
            "resources" => Self::Resources(ResourcesSyntax::parse(step, what, context)),
            "template" => {
                let context = context.with_target();
                Self::Template {
                    parameters: file_task_parameters(step, what, &context),
                    source: Expr::parse_required_text(step, what, action_key, &context),
                    trim_blocks: step
                        .get("trim_blocks")
                        .is_some_and(|it| context.take(it.boolean("'trim_blocks'")) == Some(true)),
                    variables: context.variables,
                    static_types: context.static_types,
                }
            }
            _ => {
                if let Some(value) = step.get(action_key).filter(|node| node.to_json() != true) {
                    context.add_error(
                        invalid_plan("'reconnect' takes no value but true", &value.span)
                            .hint("write `reconnect: true`, with `targets` and `when` beside it"),
                    );
                }
                Self::Reconnect
            }
        }
    }

    pub fn kind(&self) -> ActionKind {
        match self {
            Self::Command { .. } => ActionKind::Command,
            Self::Script { .. } => ActionKind::Script,
            Self::Task { .. } | Self::Template { .. } => ActionKind::Task,
            Self::Upload { .. } => ActionKind::Upload,
            Self::Download { .. } => ActionKind::Download,
            Self::Copy { .. } => ActionKind::Copy,
            Self::Resources(_) => ActionKind::Apply,
            Self::Reconnect => ActionKind::Reconnect,
        }
    }

    /// Returns all of the action's expressions. The text of a template file is not among them.
    pub fn expressions(&self) -> Vec<&Expr> {
        match self {
            Self::Command { text, environment } => environment.values().chain([text]).collect(),
            Self::Script { file, arguments, named_arguments, environment } => {
                let entries = named_arguments.values().chain(environment.values());
                entries.chain([file]).chain(arguments).collect()
            }
            Self::Task { name, parameters, noop } => {
                parameters.values().chain([name]).chain(noop).collect()
            }
            Self::Upload { source, destination } | Self::Download { source, destination } => {
                vec![source, destination]
            }
            Self::Copy { source, options } => options.values().chain([source]).collect(),
            Self::Template { source, parameters, .. } => {
                parameters.values().chain([source]).collect()
            }
            Self::Resources(syntax) => {
                syntax.resources.iter().flat_map(ResourceSyntax::expressions).collect()
            }
            Self::Reconnect => Vec::new(),
        }
    }

    /// Returns whether the scope has a value for every variable that `expressions` use.
    pub fn is_known(&self, scope: &Scope) -> bool {
        self.expressions().iter().all(|expr| expr.is_known(scope))
    }
}

/// Records an error if a command leaves one of the plan's variables for the shell to expand.
fn check_shell_variables(command: &Node, environment: &Entries, context: &ParseContext) {
    let is_only_in_plan =
        |name: &str| context.variables.contains(name) && environment.get(name).is_none();
    if let Some(name) = command.as_str().and_then(|text| unset_in_shell(text, is_only_in_plan)) {
        let interpolation = if context.is_jinja() {
            format!("{{{{ {name} | quote }}}}")
        } else {
            "the command in double quotes".to_owned()
        };
        context.add_error(unset_error(name, &interpolation, &command.span));
    }
}

/// Makes the same check of a step's `unless`, which has the step's variables.
fn check_unless(step: &Node, environment: &Entries, context: &ParseContext) {
    if let Some(unless) = step.get("unless").filter(|_| context.is_jinja()) {
        check_shell_variables(unless, environment, context);
    }
}

/// Translates the keys of a `template` step into parameters of the built-in `file` task.
fn file_task_parameters(step: &Node, what: &str, context: &ParseContext) -> Entries {
    let mut entries = Vec::new();
    if step.get("destination").is_none() {
        // This records the error. Its placeholder saves a second one about the task's `path`.
        let value = Expr::parse_required_text(step, what, "destination", context);
        entries.push(Entry { name: "path".into(), key_span: step.span.clone(), value });
    }
    for (key, entry) in step.entries().filter(|(_, entry)| !entry.value.is_null()) {
        let text = || Expr::parse(&entry.value, context, ScalarMode::Text);
        let (name, value) = match key.as_str() {
            "destination" => ("path", text()),
            name @ ("mode" | "owner" | "group" | "validate") => (name, text()),
            name @ ("backup" | "show_diff") => {
                (name, Expr::parse_condition(&entry.value, name, context))
            }
            _ => continue,
        };
        entries.push(Entry { name: name.into(), key_span: entry.key.clone(), value });
    }
    Entries(entries)
}
