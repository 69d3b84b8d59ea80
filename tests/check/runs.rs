//! `plan run` reports all that is wrong, and before it asks anything.

use super::project;

const ASKING: &str = "
config: {ssh: {password: {_plugin: prompt, message: The password}}}
targets: [{name: down, uri: '127.0.0.1:1'}, {name: box, config: {transport: local}}]
";

#[test]
fn all_errors_come_before_the_password() {
    let project = project();
    project
        .write("plans/code.pp", "plan demo::code() { notice($gone) }")
        .write("inventory.yaml", ASKING);
    let steps = "
parameters: {targets: {type: TargetSpec}, count: {}}
steps:
- {command: 'true', targets: '{{ targets }}'}
- {script: demo/scripts/gone.sh, targets: 'cache*'}
- {targets: '{{ targets }}', rollout: {steps: [{task: demo::order, parameters: {count: '{{ count }}'}}]}}
- {plan: demo::code}
";
    project.plan("it", steps);
    let causes = ["there is no file", "no target matches", "must be Integer", "no variable $gone"];
    for flags in ["", "--password-prompt --sudo-password-prompt"] {
        let outcome = project.run(&format!("plan run demo::it count=x -t down {flags}")).failed();
        let outcome = outcome.complains(&causes).never_shows("assword");
        assert_eq!(outcome.stderr.matches("error: ").count(), causes.len(), "{}", outcome.stderr);
    }
    let error = project.json("plan run demo::it count=x -t down").failed().document();
    assert_eq!(error["kind"], "bolt/file-error");
    assert_eq!(error["details"]["others"].as_array().unwrap().len(), causes.len() - 1);
}

#[test]
fn a_plan_that_cannot_be_read_or_lacks_an_argument_is_still_checked_whole() {
    let project = project();
    let steps = "parameters: {size: {}}\nsteps:\n- {task: demo::ordr, targets: box}\n";
    project
        .plan("it", steps)
        .run("plan run demo::it")
        .failed()
        .complains(&["'size' is required", "no task named"]);
    project.plan("it", &format!("{steps}- {{mesage: x}}"));
    project
        .run("plan run demo::it size=1")
        .failed()
        .complains(&["unknown key 'mesage'", "no task named"]);
    project.run("plan show demo::it").failed().complains(&["unknown key 'mesage'"]);
}

#[test]
fn a_right_plan_asks_once_and_runs_each_plugin_once() {
    let project = project();
    project.task(
        "list",
        "{}",
        &format!(r#"echo run >>{}; echo '{{"value": ["box"]}}'"#, project.absolute("listed")),
    );
    let inventory = "
config: {transport: local}
vars: {pin: {_plugin: prompt, message: Your pin}}
groups: [{name: found, targets: {_plugin: task, task: demo::list}}, {name: none, targets: []}]
";
    let steps = "
parameters: {version: {type: 'Optional[String]'}}
steps:
- {targets: 'bo*', rollout: {steps: [{command: 'echo {{ target.vars.pin }} >pin'}]}}
- {targets: none, rollout: {steps: [{command: 'echo {{ version }}'}]}}
";
    project.write("inventory.yaml", inventory).plan("it", steps);
    let outcome = project.run_with_input("plan run demo::it", "4711\n").ok();
    assert_eq!(outcome.stderr.matches("Your pin").count(), 1, "{}", outcome.stderr);
    assert_eq!([project.read("listed"), project.read("pin")], ["run\n", "4711\n"]);
}

#[test]
fn what_is_not_certain_to_fail_does_not_stop_a_run() {
    let project = project();
    project
        .write("templates/odd.j2", "{{ target }} {{ gone }}")
        .write("templates/odd.epp", "<% if false { template('a') odd() } %>");
    project.write(
        "plans/code.pp",
        "plan demo::code(Integer $n = 'x') { epp('demo/odd.epp') if false { run_task('demo::order', 'box', count => 'x') } }",
    );
    let steps = "
parameters: {label: {type: String, default: x}}
steps:
- {name: first, command: 'true', targets: box}
- {task: demo::order, targets: box, parameters: {count: '{{ label }}'}, when: '{{ not first.ok }}'}
- {template: demo/odd.j2, destination: /odd, targets: '{{ first.error_set }}'}
- {targets: '{{ first.error_set }}', rollout: {steps: [{task: demo::order, parameters: {count: 'n{{ target }}'}}]}}
- {plan: demo::code, parameters: {n: 1}}
- {task: demo::order, targets: box, parameters: {count: 1}}
";
    project.plan("it", steps).run("plan run demo::it").ok().complains(&[
        "warning: plans/it.yaml:5:",
        "'gone' is not defined",
        "code.pp:1:",
    ]);
    assert!(project.has("ran"));
}
