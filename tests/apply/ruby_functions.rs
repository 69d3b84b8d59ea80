//! Modules' Ruby functions in plans, and Ruby tasks on the workstation.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{journals, plan, project};
use crate::support::{Project, wait_until};

/// Writes the function `demo::NAME`, which is given the caller's scope and may take a block.
fn function(project: &Project, name: &str, body: &str) {
    let text = format!(
        "require 'bolt/error'
        Puppet::Functions.create_function(:'demo::{name}', Puppet::Functions::InternalFunction) do
          dispatch(:run) {{ scope_param; repeated_param 'Any', :arguments; optional_block_param }}
          def run(scope, *arguments)
            {body}
          end
        end"
    );
    project.write(&format!("lib/puppet/functions/demo/{name}.rb"), text);
}

#[test]
#[ignore = "needs root and Puppet; use tests/run"]
fn a_function_runs_blocks_calls_back_and_shares_the_callers_variables() {
    let project = project();
    project.write(
        "functions/shout.pp",
        "function demo::shout($t) { run_command('printf hi', $t).first['stdout'] }",
    );
    function(
        &project,
        "step",
        "scope['seen'] = scope['out'].class.name if scope.bound?('out') && !scope.bound?('seen'); yield(*arguments)",
    );
    function(
        &project,
        "ask",
        "target = arguments.first; puts 'noise'
        [target.name, target.vars['weight'], call_function('demo::shout', target), Bolt::VERSION]",
    );
    function(
        &project,
        "try",
        "call_function('run_command', 'exit 3', 'box')
        rescue Bolt::Error => e
        [e.kind, e.details['result_set'].first['exit_code']]",
    );
    function(
        &project,
        "wrap",
        "Bolt::ResultSet.new([Bolt::Result.new(arguments.first, value: { 'a' => 1 })])",
    );
    function(&project, "refuse", "raise Bolt::Error.new('no', 'demo/refused')");
    function(&project, "crash", "arguments.fetch(5)");
    project.write(
        "functions/early.pp",
        "function demo::early() { demo::step() || { return('early') } 'late' }",
    );
    plan(
        &project,
        r#"$box = get_target('box')
        $nested = demo::step(1) |$a| { demo::step($a, 2) |$b, $c| { $b + $c } }
        $both = parallelize(get_targets('both')) |$target| { demo::step() || { demo::ask($target)[0] } }
        return [$nested, getvar('seen'), $both, demo::ask($box), demo::try(), demo::wrap($box).first['a'],
                catch_errors() || { demo::refuse() }.kind, demo::early()]"#,
    );
    let expected = json!([
        3,
        "String",
        ["box", "box2"],
        ["box", 3, "hi", "5.6.0"],
        ["bolt/run-failure", 3],
        1,
        "demo/refused",
        "early"
    ]);
    assert_eq!(project.json("plan run demo::it").ok().document(), expected);

    plan(&project, "demo::crash()").run("plan run demo::it").failed().complains(&[
        "demo::crash has failed: index 5 outside",
        "it.pp:2:1",
        "crash.rb:5",
    ]);
}

#[test]
#[ignore = "needs root and Puppet; use tests/run"]
fn a_function_that_may_act_is_left_out_of_a_dry_run_and_not_called_twice() {
    let project = project();
    let count = "File.write(\"#{scope['out']}/#{arguments.first}\", 'x', mode: 'a')";
    function(&project, "snapshot", &format!("{count}; block_given? ? yield : 'snap-1'"));
    function(
        &project,
        "hang",
        &format!("{count}; sleep 0.1 until File.exist?(\"#{{scope['out']}}/go\")"),
    );
    function(
        &project,
        "token",
        &format!("{count}; Puppet::Pops::Types::PSensitiveType::Sensitive.new('hunter2-token')"),
    );
    plan(
        &project,
        r#"$first = demo::snapshot('plain')
        $second = demo::snapshot('wrapping') || { run_command("printf x >>${out}/inner; printf in", 'box').first['stdout'] }
        $token = demo::token('token')
        run_command("printf x >>${out}/after", 'box')
        demo::hang('hang')
        return [$first, $second, $token.unwrap.length]"#,
    );
    project.run("plan run demo::it --noop").ok().prints(&["demo::snapshot is written in Ruby"]);
    assert_eq!(project.list("../out"), [".keep"]);

    let running = project.start("plan run demo::it");
    wait_until("the function runs", || project.has("../out/hang"));
    running.signal(Signal::SIGKILL);
    drop(running);
    project.write("../out/go", "");
    project.run("plan resume").failed().complains(&["demo::token gave something secret"]);
    let resumed = project.json("plan resume --accept-changes --retry-unknown").ok();
    assert_eq!(resumed.document(), json!(["snap-1", "in", 13]));
    let counts = ["plain", "wrapping", "inner", "after", "token", "hang"]
        .map(|name| project.read(&format!("../out/{name}")).len());
    assert_eq!(counts, [1, 1, 1, 1, 2, 2]);
    assert!(!journals(&project).contains("hunter2"));
}

#[test]
#[ignore = "needs root and Puppet; use tests/run"]
fn ruby_tasks_and_plugins_on_localhost_run_with_the_ruby_that_was_found() {
    let project = project();
    let script = "#!/opt/puppetlabs/bolt/bin/ruby\nputs '{\"value\": [\"from-plugin\"]}'";
    project
        .write("tasks/hosts.rb", script)
        .write(
            "tasks/hosts.json",
            r#"{"implementations": [{"name": "hosts.rb", "requirements": ["puppet-agent"]}]}"#,
        )
        .write("inventory.yaml", "targets: [{_plugin: task, task: 'demo::hosts'}]");
    project.run("inventory show").ok().prints(&["from-plugin"]);
    project.run("task run demo::hosts -t localhost").ok().prints(&["from-plugin"]);
    project.write("inventory.yaml", "config: {local: {bundled-ruby: false}}");
    project.run("task run demo::hosts -t localhost").failed().prints(&["No implementation"]);
}
