//! Rollouts, dry runs, the journal and what is made of it.

mod batches;
mod crashes;
mod dry_run;
mod fixing;
mod history;
mod journal;
mod lab;
mod output;
mod resume;
mod steps;
mod template;
mod undoing;

use crate::support::Project;
use crate::support::fleet::*;

/// The plan `demo::roll`: `a` and then `b` on each target, `undo` as the rollback, and `after` on
/// `lb` at the end.
fn roll(project: &Project, keys: &str) {
    project.plan(
        "roll",
        &format!(
            r#"
parameters: {{targets: {{type: TargetSpec, default: web}}}}
steps:
  - name: up
    targets: "{{{{ targets }}}}"
    rollout:
      {keys}
      steps:
        - {{name: a, task: demo::mark, parameters: {{step: a}}}}
        - {{name: b, task: demo::mark, parameters: {{step: b}}}}
      rollback:
        - {{task: demo::mark, parameters: {{step: undo}}, when: "{{{{ a.changed }}}}"}}
  - {{task: demo::mark, parameters: {{step: after}}, targets: lb}}
return: "{{{{ up }}}}""#,
            keys = keys.replace("; ", "\n      ")
        ),
    );
}
