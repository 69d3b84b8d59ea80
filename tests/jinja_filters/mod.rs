//! The filters, tests, methods and lookups that Jinja has from Ansible.

mod ansible;
mod comparisons;
mod lookup;
mod rules;

use serde_json::json;

use crate::support::{Outcome, Project};

/// The parameters of the plans that the helpers below run.
const PARAMETERS: &str = "parameters:
  pw: {type: 'Sensitive[String]', default: hunter-two}
  login: {type: 'Sensitive[Hash]', default: {user: ann-other, pin: nine-nine}}";

/// Runs a plan that returns the value of an expression, which it has computed as if for a target.
fn evaluate(project: &Project, code: &str) -> Outcome {
    let text = json!(format!("{{{{ {code} }}}}"));
    let plan = format!("{PARAMETERS}\nsteps: [{{name: it, eval: {text}}}]\nreturn: '{{{{ it }}}}'");
    project.plan("it", &plan).json("plan run demo::it")
}

/// Returns what a template renders to for the target `box`, as the new file `rendered`.
fn render(project: &Project, template: &str) -> String {
    let destination = project.absolute("rendered");
    let _ = std::fs::remove_file(&destination);
    let step = json!({"template": "demo/it.j2", "destination": destination, "targets": "box"});
    project
        .write("templates/it.j2", template)
        .plan("it", &format!("{PARAMETERS}\nsteps: [{step}]"));
    project.run("plan run demo::it").ok();
    project.read("rendered")
}
