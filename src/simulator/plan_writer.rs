//! Writes a scenario's plans as the text of plan files, each in its own syntax.

use serde_json::json;

use super::scenario::{BALANCER, Node, Plan, PlanSyntax, Role, Scenario, WEB_HOSTS};
use crate::model::Json;

const WAIT_SECONDS: usize = 12;
const WAIT_INTERVAL: usize = 4;

/// Returns the name and the text of each plan's file. With `has_greeting`, the outermost plan
/// starts with a message, which must make no difference to a resume.
pub fn files(scenario: &Scenario, has_greeting: bool) -> Vec<(String, String)> {
    let mut writer = PlanWriter { scenario, files: Vec::new() };
    writer.plan(&scenario.plan, false, has_greeting);
    writer.files
}

/// Collects the files of a plan and of the plans that it calls.
struct PlanWriter<'a> {
    scenario: &'a Scenario,
    files: Vec<(String, String)>,
}

/// How the steps that are being written find their targets.
#[derive(Clone, Copy, PartialEq)]
enum TargetSource {
    /// Each step names its targets.
    Named,
    /// The steps are a rollout's own, and run on the target whose turn it is.
    Turn,
    /// The steps are in a plan that a rollout calls, and run on its `targets` parameter.
    Parameter,
}

impl PlanWriter<'_> {
    fn plan(&mut self, plan: &Plan, is_in_turn: bool, has_greeting: bool) {
        let Plan { number, syntax, drops_targets, nodes } = plan;
        let target_source = if is_in_turn { TargetSource::Parameter } else { TargetSource::Named };
        if *syntax == PlanSyntax::Puppet {
            let parameters = if is_in_turn { "TargetSpec $targets" } else { "" };
            let greeting = if has_greeting { "out::message('hello')\n" } else { "" };
            let body = self.statements(nodes, target_source);
            let text = format!("plan sim::p{number}({parameters}) {{\n{greeting}{body}}}\n");
            return self.files.push((format!("p{number}.pp"), text));
        }
        let mut steps = self.steps(nodes, *syntax, target_source);
        // No host knows this command, so the fleet fails the seed if it is ever sent.
        steps.insert(steps.len() / 2, json!({"command": "forbidden", "tags": ["never"]}));
        steps.splice(..0, has_greeting.then(|| json!({"message": "hello"})));
        let mut document = json!({"targets": WEB_HOSTS, "steps": steps});
        if *drops_targets {
            document["on_failure"] = "drop_target".into();
        }
        if *syntax == PlanSyntax::Jinja {
            document["syntax"] = "jinja".into();
        }
        if is_in_turn {
            document["parameters"] = json!({"targets": {"type": "TargetSpec"}});
        }
        self.files.push((format!("p{number}.yaml"), yaml(&document, "")));
    }

    fn steps(
        &mut self,
        nodes: &[Node],
        syntax: PlanSyntax,
        target_source: TargetSource,
    ) -> Vec<Json> {
        let is_jinja = syntax == PlanSyntax::Jinja;
        let mut steps = Vec::new();
        for node in nodes {
            match node {
                Node::Action(id) => steps.extend(self.action_steps(*id, is_jinja, target_source)),
                Node::Each(ids) => steps.push(self.each_step(ids, target_source)),
                Node::Call(plan) => {
                    self.plan(plan, target_source != TargetSource::Named, false);
                    let mut step = json!({"plan": format!("sim::p{}", plan.number)});
                    if target_source == TargetSource::Parameter {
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
                        "steps": self.steps(&rollout.steps, syntax, TargetSource::Turn),
                        "rollback": self.steps(&rollout.rollback, syntax, TargetSource::Turn),
                        "always": self.steps(&rollout.always, syntax, TargetSource::Turn),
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

    fn each_step(&self, ids: &[usize], target_source: TargetSource) -> Json {
        let mut step =
            self.steps_with_text(ids[0], "{{ item.text }}", true, target_source).remove(0);
        step["description"] = "{{ item.name }}".into();
        let item = |id: &usize| json!({"name": format!("s{id}"), "text": self.text_of(*id)});
        step["for_each"] = ids.iter().map(item).collect();
        step
    }

    /// Returns the words by which the fleet knows an action and its version.
    fn text_of(&self, id: usize) -> String {
        format!("{id} {}", self.scenario.actions[id].version)
    }

    fn action_steps(&self, id: usize, is_jinja: bool, target_source: TargetSource) -> Vec<Json> {
        self.steps_with_text(id, &self.text_of(id), is_jinja, target_source)
    }

    fn steps_with_text(
        &self,
        id: usize,
        text: &str,
        is_jinja: bool,
        target_source: TargetSource,
    ) -> Vec<Json> {
        let action = &self.scenario.actions[id];
        let either = |jinja: &str, puppet: &str| {
            if is_jinja { format!("{{{{ {jinja} }}}}") } else { puppet.to_owned() }
        };
        let name = format!("s{id}");
        let mut step = match action.role {
            Role::Set => json!({"task": "sim::set", "parameters": {"text": text}}),
            Role::Upload => json!({"upload": "sim/empty", "destination": format!("/{text}")}),
            Role::Drain | Role::Undrain => {
                let command = if is_jinja {
                    format!("run {text} {{{{ target.name }}}}")
                } else {
                    format!("run {text} ${{target.name}}")
                };
                json!({"command": command, "targets": BALANCER})
            }
            _ if action.is_per_target => {
                json!({"command": format!("run {text} {{{{ target.name }}}}")})
            }
            _ => json!({"command": format!("run {text}")}),
        };
        step["name"] = name.as_str().into();
        step["description"] = name.as_str().into();
        match target_source {
            // The step has the plan's targets, which are all the hosts.
            TargetSource::Named
                if action.is_per_target && !matches!(action.role, Role::Restart { .. }) =>
            {
                step["when"] = format!("{{{{ target.name in {:?} }}}}", action.owners).into()
            }
            TargetSource::Named => step["targets"] = action.owners.clone().into(),
            TargetSource::Parameter => step["targets"] = either("targets", "$targets").into(),
            TargetSource::Turn => {}
        }
        let is_rollout_step = target_source == TargetSource::Turn;
        match action.role {
            Role::Wait => {
                step["wait"] = json!({"timeout": WAIT_SECONDS, "interval": WAIT_INTERVAL})
            }
            Role::Judged => step["failed_when"] = "{{ result.exit_code == 0 }}".into(),
            Role::Guarded => step["unless"] = format!("look {text}").into(),
            Role::Drain => step["idempotent"] = true.into(),
            Role::Restart { after } => {
                let puppet = if is_rollout_step {
                    format!("$s{after}['changed']")
                } else {
                    format!("$s{after}.changed")
                };
                step["when"] = either(&format!("s{after}.changed"), &puppet).into();
            }
            Role::Check { is_gate } => {
                step["catch_errors"] = true.into();
                let when = if is_rollout_step {
                    either(&format!("{name}.exit_code != 0"), &format!("${name}['_error'] =~ Hash"))
                } else {
                    either(&format!("not {name}.ok"), &format!("${name}.ok == false"))
                };
                if is_gate {
                    return vec![step, json!({"fail": "the gate is shut", "when": when})];
                }
            }
            _ => {}
        }
        vec![step]
    }

    fn statements(&mut self, nodes: &[Node], target_source: TargetSource) -> String {
        let statement = |node: &Node| match node {
            Node::Action(id) => self.action_statement(*id, target_source),
            Node::Call(plan) => {
                self.plan(plan, target_source != TargetSource::Named, false);
                let targets =
                    if target_source == TargetSource::Parameter { ", $targets" } else { "" };
                format!("run_plan('sim::p{}'{targets})\n", plan.number)
            }
            Node::Parallel(blocks) => {
                let cases = blocks.iter().enumerate().map(|(index, block)| {
                    format!("{index}: {{\n{}}}\n", self.statements(block, target_source))
                });
                let cases = String::from_iter(cases);
                let items = Vec::from_iter(0..blocks.len());
                format!("parallelize({items:?}) |$block| {{ case $block {{\n{cases}}} }}\n")
            }
            Node::Rollout(_) | Node::Each(_) => unreachable!("only YAML has these"),
        };
        nodes.iter().map(statement).collect()
    }

    fn action_statement(&self, id: usize, target_source: TargetSource) -> String {
        let action = &self.scenario.actions[id];
        let targets = match target_source {
            TargetSource::Named => format!("'{}'", action.owners.join(",")),
            _ => "$targets".into(),
        };
        let text = self.text_of(id);
        let command = |options: &str| {
            format!("run_command('run {text}', {targets}, 's{id}', {{{options}}})\n")
        };
        match action.role {
            Role::Set => {
                format!("$s{id} = run_task('sim::set', {targets}, 's{id}', text => '{text}')\n")
            }
            Role::Upload => format!("upload_file('sim/empty', '/{text}', {targets}, 's{id}')\n"),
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

/// Writes YAML in block style, in which Puppet code can stand without quotes. In quotes it would be
/// text.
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
