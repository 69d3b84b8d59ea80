//! Writes a scenario's plans, each in its own syntax.

use serde_json::json;

use super::scenario::{BALANCER, Node, Plan, Role, Scenario, Spelling};
use crate::model::Json;

const WAIT_SECONDS: usize = 12;
const WAIT_INTERVAL: usize = 4;

/// The name and the text of each plan's file. With `has_greeting`, the outermost plan starts with a
/// message, which must make no difference to a resume.
pub fn files(scenario: &Scenario, has_greeting: bool) -> Vec<(String, String)> {
    let mut writer = Writer { scenario, files: Vec::new() };
    writer.plan(&scenario.plan, false, has_greeting);
    writer.files
}

struct Writer<'a> {
    scenario: &'a Scenario,
    files: Vec<(String, String)>,
}

/// How the steps that are being written find their targets.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    Named,
    /// They are a rollout's own steps.
    Turn,
    /// They are those of a plan that a rollout calls.
    Parameter,
}

impl Writer<'_> {
    fn plan(&mut self, plan: &Plan, is_in_turn: bool, has_greeting: bool) {
        let Plan { number, spelling, nodes } = plan;
        let reach = if is_in_turn { Reach::Parameter } else { Reach::Named };
        if *spelling == Spelling::Puppet {
            let parameters = if is_in_turn { "TargetSpec $targets" } else { "" };
            let greeting = if has_greeting { "out::message('hello')\n" } else { "" };
            let body = self.statements(nodes, reach);
            let text = format!("plan sim::p{number}({parameters}) {{\n{greeting}{body}}}\n");
            return self.files.push((format!("p{number}.pp"), text));
        }
        let mut steps = Vec::from_iter(has_greeting.then(|| json!({"message": "hello"})));
        steps.extend(self.steps(nodes, *spelling, reach));
        let mut document = json!({"steps": steps});
        if *spelling == Spelling::Jinja {
            document["syntax"] = "jinja".into();
        }
        if is_in_turn {
            document["parameters"] = json!({"targets": {"type": "TargetSpec"}});
        }
        self.files.push((format!("p{number}.yaml"), yaml(&document, "")));
    }

    fn steps(&mut self, nodes: &[Node], spelling: Spelling, reach: Reach) -> Vec<Json> {
        let is_jinja = spelling == Spelling::Jinja;
        let mut steps = Vec::new();
        for node in nodes {
            match node {
                Node::Action(id) => steps.extend(self.action_steps(*id, is_jinja, reach)),
                Node::Call(plan) => {
                    self.plan(plan, reach != Reach::Named, false);
                    let mut step = json!({"plan": format!("sim::p{}", plan.number)});
                    if reach == Reach::Parameter {
                        step["targets"] =
                            if is_jinja { "{{ targets }}" } else { "$targets" }.into();
                    }
                    steps.push(step);
                }
                Node::Rollout(rollout) => {
                    let mut keys = json!({
                        "batch": rollout.batch,
                        "max_failures": rollout.max_failures,
                        "pause": rollout.pause,
                        "steps": self.steps(&rollout.steps, spelling, Reach::Turn),
                        "rollback": self.steps(&rollout.rollback, spelling, Reach::Turn),
                        "always": self.steps(&rollout.always, spelling, Reach::Turn),
                    });
                    if rollout.is_locked {
                        keys["lock"] = json!({"name": "shop", "host": BALANCER});
                    }
                    steps.push(json!({"targets": rollout.targets, "rollout": keys}));
                }
                Node::Parallel(_) => unreachable!("only Puppet code has `parallelize`"),
            }
        }
        steps
    }

    fn action_steps(&self, id: usize, is_jinja: bool, reach: Reach) -> Vec<Json> {
        let action = &self.scenario.actions[id];
        let either = |jinja: &str, puppet: &str| match is_jinja {
            true => format!("{{{{ {jinja} }}}}"),
            false => puppet.to_owned(),
        };
        let name = format!("s{id}");
        let text = format!("{id} {}", action.version);
        let mut step = match action.role {
            Role::Set => json!({"task": "sim::set", "parameters": {"text": text}}),
            Role::Drain | Role::Undrain => {
                let command = match is_jinja {
                    true => format!("run {text} {{{{ target.name }}}}"),
                    false => format!("run {text} ${{target.name}}"),
                };
                json!({"command": command, "targets": BALANCER})
            }
            _ => json!({"command": format!("run {text}")}),
        };
        step["name"] = name.as_str().into();
        step["description"] = name.as_str().into();
        match reach {
            Reach::Named => step["targets"] = action.owners.clone().into(),
            Reach::Parameter => step["targets"] = either("targets", "$targets").into(),
            Reach::Turn => {}
        }
        let is_own = reach == Reach::Turn;
        match action.role {
            Role::Wait => {
                step["wait"] = json!({"timeout": WAIT_SECONDS, "interval": WAIT_INTERVAL})
            }
            Role::Drain => step["idempotent"] = true.into(),
            Role::Restart { after } => {
                let puppet = if is_own {
                    format!("$s{after}['changed']")
                } else {
                    format!("$s{after}.changed")
                };
                step["when"] = either(&format!("s{after}.changed"), &puppet).into();
            }
            Role::Check { is_gate } => {
                step["catch_errors"] = true.into();
                let when = match is_own {
                    true => either(
                        &format!("{name}.exit_code != 0"),
                        &format!("${name}['_error'] =~ Hash"),
                    ),
                    false => either(&format!("not {name}.ok"), &format!("${name}.ok == false")),
                };
                if is_gate {
                    return vec![step, json!({"fail": "the gate is shut", "when": when})];
                }
            }
            _ => {}
        }
        vec![step]
    }

    fn statements(&mut self, nodes: &[Node], reach: Reach) -> String {
        let statement = |node: &Node| match node {
            Node::Action(id) => self.action_statement(*id, reach),
            Node::Call(plan) => {
                self.plan(plan, reach != Reach::Named, false);
                let targets = if reach == Reach::Parameter { ", $targets" } else { "" };
                format!("run_plan('sim::p{}'{targets})\n", plan.number)
            }
            Node::Parallel(blocks) => {
                let cases = blocks.iter().enumerate().map(|(index, block)| {
                    format!("{index}: {{\n{}}}\n", self.statements(block, reach))
                });
                let cases = String::from_iter(cases);
                let items = Vec::from_iter(0..blocks.len());
                format!("parallelize({items:?}) |$block| {{ case $block {{\n{cases}}} }}\n")
            }
            Node::Rollout(_) => unreachable!("only YAML has rollouts"),
        };
        nodes.iter().map(statement).collect()
    }

    fn action_statement(&self, id: usize, reach: Reach) -> String {
        let action = &self.scenario.actions[id];
        let targets = match reach {
            Reach::Named => format!("'{}'", action.owners.join(",")),
            _ => "$targets".into(),
        };
        let text = format!("{id} {}", action.version);
        let command = |options: &str| {
            format!("run_command('run {text}', {targets}, 's{id}', {{{options}}})\n")
        };
        match action.role {
            Role::Set => {
                format!("$s{id} = run_task('sim::set', {targets}, 's{id}', text => '{text}')\n")
            }
            Role::Wait => command(&format!(
                "_wait => {{timeout => {WAIT_SECONDS}, interval => {WAIT_INTERVAL}}}"
            )),
            Role::Restart { after } => format!("if $s{after}.changed {{ {} }}\n", command("")),
            Role::Check { is_gate: false } => command("_catch_errors => true"),
            Role::Check { is_gate: true } => format!(
                "$s{id} = {}unless $s{id}.ok {{ fail_plan('the gate is shut') }}\n",
                command("_catch_errors => true")
            ),
            _ => command(""),
        }
    }
}

/// Block style, in which Puppet code can stand without quotes. In quotes it would be text.
fn yaml(json: &Json, indent: &str) -> String {
    let inner = &format!("{indent}  ");
    match json {
        Json::String(code) if code.starts_with('$') => code.clone(),
        Json::Array(items) if items.iter().any(Json::is_object) => items
            .iter()
            .map(|item| format!("\n{indent}- {}", yaml(item, inner).trim_start()))
            .collect(),
        Json::Object(entries) => entries
            .iter()
            .map(|(key, it)| format!("\n{indent}{key}: {}", yaml(it, inner)))
            .collect(),
        other => other.to_string(),
    }
}
