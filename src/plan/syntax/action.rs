//! What a step does on its targets, as it is written.

use super::expr::{Entries, Entry, Expr, Position};
use super::parse::invalid;
use super::parse_context::ParseContext;
use super::shell_variables::{unset_error, unset_in_shell};
use crate::exec::check_variable_name;
use crate::model::ActionKind;
use crate::plan::jinja::StaticTypes;
use crate::plan::scope::Scope;
use crate::puppet::VisibleNames;
use crate::yaml::Node;

pub enum ActionSyntax {
    Command {
        text: Expr,
        environment: Entries,
    },
    Script {
        file: Expr,
        arguments: Option<Expr>,
        named: Entries,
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
    /// `parameters` are the `file` task's, and `names` the variables that the template may use.
    Template {
        source: Expr,
        parameters: Entries,
        names: VisibleNames,
        sorts: StaticTypes,
    },
    Reconnect,
}

impl ActionSyntax {
    /// `what` is what errors call the step.
    pub fn parse(action: &str, step: &Node, what: &str, names: &ParseContext) -> Self {
        let text = |key| Expr::parse_text(step, what, key, names);
        let entries = |key, position| Entries::parse(step.get(key), key, names, position);
        let environment = || {
            let entries = entries("env_vars", Position::Text);
            for entry in &entries.0 {
                names.take(check_variable_name(&entry.name).map_err(|error| error.at(&entry.key)));
            }
            entries
        };
        match action {
            "command" => {
                let text = text(action);
                let environment = environment();
                // In Puppet code, a `$` has either been evaluated or been escaped on purpose.
                if let Some(written) = step.get(action).filter(|_| text.as_code().is_none()) {
                    note_unset_variable(written, &environment, names);
                }
                Self::Command { text, environment }
            }
            "script" => Self::Script {
                named: entries("pwsh_params", Position::Data),
                arguments: step.get("arguments").map(|it| Expr::parse(it, names, Position::Text)),
                file: text(action),
                environment: environment(),
            },
            "task" => Self::Task {
                parameters: entries("parameters", Position::Data),
                name: text(action),
                noop: step.get("noop").map(|it| Expr::parse_flag(it, "noop", names)),
            },
            "upload" => Self::Upload { source: text(action), destination: text("destination") },
            "download" => Self::Download { source: text(action), destination: text("destination") },
            "template" => {
                let names = names.with_target();
                Self::Template {
                    parameters: file_parameters(step, what, &names),
                    source: Expr::parse_text(step, what, action, &names),
                    names: names.variables,
                    sorts: names.sorts,
                }
            }
            _ => {
                if let Some(other) = step.get(action).filter(|node| node.to_json() != true) {
                    names.note(
                        invalid("'reconnect' takes no value but true", &other.span)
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
            Self::Reconnect => ActionKind::Reconnect,
        }
    }

    /// All of its values, but for a template's own text.
    pub fn values(&self) -> Vec<&Expr> {
        match self {
            Self::Command { text, environment } => environment.values().chain([text]).collect(),
            Self::Script { file, arguments, named, environment } => {
                let entries = named.values().chain(environment.values());
                entries.chain([file]).chain(arguments).collect()
            }
            Self::Task { name, parameters, noop } => {
                parameters.values().chain([name]).chain(noop).collect()
            }
            Self::Upload { source, destination } | Self::Download { source, destination } => {
                vec![source, destination]
            }
            Self::Template { source, parameters, .. } => {
                parameters.values().chain([source]).collect()
            }
            Self::Reconnect => Vec::new(),
        }
    }

    /// A template's own text is not looked at.
    pub fn is_known(&self, scope: &Scope) -> bool {
        self.values().iter().all(|value| value.is_known(scope))
    }
}

fn note_unset_variable(command: &Node, environment: &Entries, names: &ParseContext) {
    let is_the_plans = |name: &str| {
        names.variables.contains(name) && environment.0.iter().all(|entry| entry.name != name)
    };
    if let Some(name) = command.as_str().and_then(|text| unset_in_shell(text, is_the_plans)) {
        let interpolation = match names.puppet {
            Some(_) => "the command in double quotes".to_owned(),
            None => format!("{{{{ {name} | quote }}}}"),
        };
        names.note(unset_error(name, &interpolation, &command.span));
    }
}

fn file_parameters(step: &Node, what: &str, names: &ParseContext) -> Entries {
    let mut entries = Vec::new();
    if step.get("destination").is_none() {
        let value = Expr::parse_text(step, what, "destination", names);
        entries.push(Entry { name: "path".into(), key: step.span.clone(), value });
    }
    for (key, entry) in step.entries().filter(|(_, entry)| !entry.value.is_null()) {
        let text = || Expr::parse(&entry.value, names, Position::Text);
        let (name, value) = match key.as_str() {
            "destination" => ("path", text()),
            name @ ("mode" | "owner" | "group" | "validate") => (name, text()),
            name @ ("backup" | "show_diff") => (name, Expr::parse_flag(&entry.value, name, names)),
            _ => continue,
        };
        entries.push(Entry { name: name.into(), key: entry.key.clone(), value });
    }
    Entries(entries)
}
