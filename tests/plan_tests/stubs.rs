//! What stubs answer, for each kind of call.

use serde_json::json;

use super::{assert_pass, project};
use crate::support::Project;

#[test]
fn the_three_spellings_get_the_same_answers() {
    let project = project();
    project
        .plan(
            "jinja",
            "parameters: {targets: {type: TargetSpec}}
steps: [{name: it, command: ask, targets: '{{ targets }}', env_vars: {N: 1}}]
return: '{{ it.first.stdout }}'",
        )
        .write(
            "plans/bolt.yaml",
            "parameters: {targets: {type: TargetSpec}}
steps: [{name: it, command: ask, targets: $targets, env_vars: {N: 1}}]
return: $it.first['stdout']",
        )
        .write(
            "plans/puppet.pp",
            "plan demo::puppet(TargetSpec $targets) {
               return run_command('ask', $targets, '_env_vars' => {'N' => 1}).first['stdout']
             }",
        );
    let test = |plan| {
        format!(
            "- {{name: {plan}, plan: 'demo::{plan}', targets: web,
   stubs: [{{command: ask, targets: web1, env_vars: {{N: 1}}, stdout: one}}, {{command: 'a*'}}],
   expect: {{return: one, calls: [{{command: ask, targets: web, times: 1}}]}}}}\n"
        )
    };
    assert_pass(&project, 3, &["jinja", "bolt", "puppet"].map(test).concat());
}

/// A plan that passes its tests must not then meet results of another shape.
#[test]
fn a_stubs_result_is_that_of_a_real_target() {
    let project = Project::local();
    project
        .task("json", "{}", r#"echo '{"changed": true, "_sensitive": "x"}'"#)
        .task("text", "{}", "printf out; exit 2")
        .task("silent", "{}", "printf oops >&2; exit 3")
        .write("scripts/it.sh", "#!/bin/sh\nprintf err >&2; exit 4")
        .write("files/note", "")
        .write(
            "plans/it.pp",
            "plan demo::it(String $folder) {
               $catch = {'_catch_errors' => true}
               return [
                 run_command('printf out', box),
                 run_command('exit 1', box, $catch),
                 run_script('demo/scripts/it.sh', box, $catch),
                 run_task('demo::json', box),
                 run_task('demo::text', box, $catch),
                 run_task('demo::silent', box, $catch),
                 upload_file('demo/note', \"${folder}/note\", box),
                 download_file(\"${folder}/note\", 'notes', box),
                 wait_until_available(box),
               ].map |$results| { $results.first.to_data }
             }",
        );
    let folder = project.absolute("../tmp");
    let real = project.json(&format!("plan run demo::it folder={folder}")).ok().document();
    let stubs = json!([
        {"command": "printf out", "stdout": "out"},
        {"command": "exit 1", "exit_code": 1},
        {"script": "scripts/it.sh", "stderr": "err", "exit_code": 4},
        {"task": "demo::json", "value": {"changed": true, "_sensitive": "x"}},
        {"task": "demo::text", "stdout": "out", "exit_code": 2},
        {"task": "demo::silent", "stderr": "oops", "exit_code": 3},
        {"upload": "demo/files/note", "destination": "*/note"},
        {"download": "*/note", "destination": "notes"},
        {"wait_until_available": true},
    ]);
    let test = json!([{
        "name": "alike", "plan": "demo::it", "parameters": {"folder": folder}, "stubs": stubs,
        "expect": {"return": real},
    }]);
    assert_pass(&project, 1, &test.to_string());
}

#[test]
fn answers_change_with_times_and_waiting_takes_no_time() {
    let project = project();
    project
        .plan(
            "steps",
            "steps:
  - targets: web
    rollout:
      batch: 1
      pause: 86400
      lock: {name: it, host: web1}
      steps:
        - {command: init, creates: /var/db}
        - {command: slow, timeout: 3600, wait: {timeout: 86400, interval: 600}}
        - {reconnect: true}",
        )
        .write(
            "plans/clock.pp",
            "plan demo::clock() {
               $start = Timestamp()
               $future = background() || { ctrl::sleep(7200) }
               parallelize(get_targets(web)) |$target| {
                 wait_until_available($target, 'wait_time' => 86400, 'retry_interval' => 60)
               }
               wait($future)
               return [$start.strftime('%F'), Integer(Timestamp() - $start), shuffle([1, 2, 3, 4, 5])]
             }",
        );
    let tests = "
- &steps
  name: tried again after a timeout and a failure
  plan: demo::steps
  stubs: &stubs
    - {creates: /var/db, targets: web1, value: false, times: 1}
    - {creates: /var/db, value: true}
    - {command: slow, duration: 4000, times: 1}
    - {command: slow, exit_code: 1, times: 2}
    - {command: '*', duration: 3000}
    - {reconnect: true}
  expect:
    calls: [{command: slow, targets: web, times: 4}, {command: init, times: 1}]
- <<: *steps
  name: too slow every time
  stubs: [{command: slow, duration: 4000}, *stubs]
  expect: {error: {kind: volley/timeout}, targets: {web1: failure, web2: skipped}}
- name: the clock
  plan: demo::clock
  stubs: [{targets: web, unreachable: true, times: 100}, {wait_until_available: true}]
  expect:
    calls: [{wait_until_available: true, targets: web, times: 101}]
    return: ['2025-01-01', 7200, [1, 2, 3, 4, 5]]";
    assert_pass(&project, 3, tests);
}

#[test]
fn a_called_plan_runs_unless_a_stub_fits() {
    let project = project();
    project
        .plan(
            "inner",
            "parameters: {targets: {type: TargetSpec}, word: {type: String}}
steps: [{command: '{{ word }}', targets: '{{ targets }}', run_as: root}]
return: real",
        )
        .plan(
            "outer",
            "steps:
  - {name: one, plan: demo::inner, targets: web1, parameters: {word: one}}
  - {name: two, plan: demo::inner, targets: web, parameters: {word: two}}
return: ['{{ one }}', '{{ two }}']",
        );
    let tests = "
- name: by its targets
  plan: demo::outer
  stubs: [{plan: demo::inner, targets: web1, value: stubbed}, {command: two, run_as: root}]
  expect:
    return: [stubbed, real]
    calls: [{plan: demo::inner, targets: web1, times: 2}, {plan: demo::inner, targets: web2, times: 1}]
- name: by its parameters, with an error
  plan: demo::outer
  stubs: [{plan: demo::inner, parameters: {word: two}, error: {kind: demo/no, msg: never}}, {command: one}]
  expect: {error: {kind: demo/no, msg: never}, targets: {web: failure}}";
    assert_pass(&project, 2, tests);
}

#[test]
fn a_step_on_many_targets_has_more_events_than_any_queue_holds() {
    let project = project();
    project.plan("it", "steps: [{command: it, targets: all, concurrency: 2000}]");
    let names = Vec::from_iter((0..1200).map(|number| format!("host{number}")));
    let test = json!([{
        "name": "many", "plan": "demo::it", "inventory": {"targets": names},
        "stubs": [{"command": "it"}], "expect": {"calls": [{"command": "it", "times": 1200}]},
    }]);
    assert_pass(&project, 1, &test.to_string());
}
