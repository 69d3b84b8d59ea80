//! What is found in Puppet code beyond names and types.

use super::{finds, project};

#[test]
fn a_variable_is_set_once_on_each_way_through_its_scope() {
    let plan = r#"
plan demo::it(TargetSpec $targets, Boolean $flag) {
  «$targets already has a value»$targets = get_targets($targets)
  if $flag { $a = 1 } elsif !$flag { $a = 2 } else { $a = 3 }
  case $a { 1: { $b = 1 } default: { $b = 2 } }
  if $flag { $c = 1 }
  unless $flag { $c = 2 }
  [$d, «$flag already»$flag] = [1, 2]
  if $flag { ‹$d already»$d = 2 }
  [1].each |$item| { $d = 2; $e = 1; ‹$item already»$item = 3 }
  $e = 2
}"#;
    finds(&project(), &[("plans/it.pp", plan)]);
}

#[test]
fn the_literal_arguments_and_options_of_actions_are_read_as_a_run_would() {
    let plan = r#"
plan demo::it(TargetSpec $targets) {
  run_command(«takes a String here»['ls'], $targets)
  run_command('ls', $targets, _env_vars => «must be a Hash»'A=1', _run_as => undef)
  run_script('demo/scripts/go.sh', $targets, ‹ignores it…arguments»colour => true)
  «no option 'args'…`arguments`»run_script('demo/scripts/go.sh', $targets, args => ['-n'])
  wait_until_available($targets, ‹'wait_time'?»wait_tme => 3, retry_interval => «seconds»'1')
  download_file('/etc/hosts', «cannot download to»'/abs', $targets)
  run_task('demo::order', $targets, count => 1, _timeout => «seconds»-1)
  run_plan('demo::other', $targets, «its targets twice»targets => 'box')
}"#;
    let other = "plan demo::other(TargetSpec $targets) {}";
    finds(&project(), &[("plans/it.pp", plan), ("plans/other.pp", other), ("scripts/go.sh", "")]);
}

#[test]
fn a_shells_variable_or_a_repeated_key_does_not_hide_the_rest() {
    let plan = r#"
plan demo::it(TargetSpec $targets, String $version) {
  run_task(«no task»'demo::nope', $targets)
  if $version { run_command("ls «single quotes»$HOME", $targets) }
  notice({a => 1, «this key already»a => 2}, «'$version'?»$verison)
}"#;
    let project = project();
    finds(&project, &[("plans/it.pp", plan)]);
    project.run("plan run demo::it version=1 -t box").failed().complains(&["$HOME", "$verison"]);
}

#[test]
fn a_broken_hiera_yaml_stops_a_plan_that_looks_up_before_it_acts() {
    let project = project();
    let plan = "plan demo::it() { run_task('demo::order', 'box', count => 1); lookup('a') }";
    project.write("plans/it.pp", plan).write("hiera.yaml", "version: 3");
    project.run("plan run demo::it").failed().complains(&["only version 5"]);
    assert!(!project.has("ran"));
    project.run("plan run demo::inner count=1").ok();
    let hiera = "version: 5\nhierarchy: [{name: all, «'path'?»pth: common.yaml}]";
    finds(&project, &[("hiera.yaml", hiera)]);
}

#[test]
fn a_call_of_the_wrong_shape_is_not_said_to_lack_what_it_has() {
    let plan = r#"
plan demo::it(TargetSpec $targets) {
  «in one hash»run_task('demo::order', $targets, {count => 1}, {_catch_errors => true})
  «too many arguments…run_plan(plan, [»run_plan('demo::other', $targets, 'about it', {})
  «pass them here»run_plan('demo::other')
  run_task('demo::order', $targets, 'about it', count => 1, «'_run_as'?»run_as => 'root')
  run_command("ls ${«single quotes»HOME}", $targets)
}"#;
    let other = "plan demo::other(TargetSpec $targets) {}";
    finds(&project(), &[("plans/it.pp", plan), ("plans/other.pp", other)]);
}

#[test]
fn a_dry_run_that_cannot_be_had_is_refused_before_anything_acts() {
    let project = project();
    let plan =
        "plan demo::it(Boolean $noop) { run_plan('demo::inner', count => 1, _noop => $noop) }";
    project.write("plans/it.pp", plan).run("plan run demo::it noop=false").ok();
    project.run("plan run demo::it noop=true").failed().complains(&["run_plan has no dry run"]);
    let plan = r#"
plan demo::it() {
  run_command('true', 'box', _noop => false)
  run_command('true', 'box', _noop => «run_command has no dry run»true)
  run_plan('demo::inner', count => 1, _noop => «run_plan has no dry run»true)
}"#;
    finds(&project, &[("plans/it.pp", plan)]);
}

#[test]
fn a_secret_that_becomes_its_redacted_text_is_refused() {
    let code = r#"
plan demo::code(Sensitive[String] $key) {
  run_command("use «becomes the text»$key ${key.unwrap}", 'box', _env_vars => {'A' => $key})
  out::message("the key is $key")
}"#;
    let steps = r#"
parameters: {key: {type: 'Sensitive[String]'}}
steps:
  - command: "use «becomes the text»$key ${key.unwrap}"
    env_vars: {A: $key, B: "a «becomes the text»$key"}
    targets: box
  - message: "the key is $key"
"#;
    finds(&project(), &[("plans/code.pp", code), ("plans/steps.yaml", steps)]);
}

#[test]
fn what_bolt_runs_is_not_refused() {
    let code = "plan demo::code() { if defined('$extra') { notice($extra, ‹$other»$other) } }";
    let steps = "parameters: {v: {type: String, default: ‹the default of 'v'»8}}\nsteps: []";
    let project = project();
    finds(&project, &[("plans/code.pp", code), ("plans/steps.yaml", steps)]);
    project.run("plan run demo::steps v=a").ok();
    project.run("plan run demo::steps").failed().complains(&["'v' must be String"]);
}
