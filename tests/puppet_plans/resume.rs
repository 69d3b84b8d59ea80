//! Dry runs and resumes of Puppet plans.

use std::fs;

use serde_json::json;

use super::plan;
use crate::support::fleet::{
    crash_and_reboot, fleet, kind, latest_journal, remove, take_log, take_sorted_log,
};

#[test]
fn a_dry_run_goes_on_past_what_it_cannot_decide() {
    let project = fleet(2);
    plan(&project, "it", "String $folder", "
$free = run_command('echo free >>log', 'web1').first['stdout'].strip
out::message(\"free: ${free}\")
if Integer($free) < 5 { $note = 'low' fail_plan('full') }
run_command(\"echo ${note}\", 'web1')
get_targets('web').each |$t| { run_task('file', $t, path => \"${folder}/${t.name}\", content => \"new\\n\") }
file::write('written', 'x')
ctrl::sleep(600)
return $free");
    project.run(&format!("plan run demo::it folder={} --noop", project.absolute(""))).ok().prints(
        &[
            "free: [not known]",
            &format!("  file {} (dry run) on web2\n", project.absolute("web2")),
            "+new",
            "command 'echo free >>log' on web1",
            "  plans/it.pp:4:1: it needs `stdout` of a step that was not tried",
            "plans/it.pp:5:1: it needs",
            "file::write of written was left out",
            "what the plan returns: it needs",
        ],
    );
    assert_eq!(
        (take_log(&project), project.has("web1"), project.has("written")),
        ("".into(), false, false)
    );
}

#[test]
fn loops_sub_plans_and_parallel_blocks_are_resumed_where_they_stopped() {
    let project = fleet(2);
    plan(
        &project,
        "sub",
        "TargetSpec $targets",
        "['b', 'c'].each |$step| { run_task('demo::mark', $targets, step => $step) }",
    );
    plan(
        &project,
        "it",
        "",
        "
$first = catch_errors() || { run_task('demo::mark', 'lb', step => 'a') }
parallelize(get_targets('web')) |$t| { run_plan('demo::sub', $t) }
run_task('demo::mark', 'lb', step => $first.kind.split('/')[0])",
    );
    project.write("fail-lb-a", "").write("fail-web2-c", "").run("plan run demo::it").failed();
    ["fail-lb-a", "fail-web2-c"].iter().for_each(|file| remove(&project, file));
    crash_and_reboot(project.write("log", ""), "plan resume", "web2 c");
    assert_eq!(kind(&project.json("plan resume").failed()), "bolt/run-failure");
    project.run("plan resume --assume-done web2").ok();
    assert_eq!(take_log(&project), "lb bolt");
}

#[test]
fn what_was_seen_on_the_workstation_and_acted_on_is_kept() {
    let project = fleet(1);
    plan(&project, "it", "", "
$stamp = Timestamp().strftime('%s%N')
$word = prompt('Word')
$key = prompt('Key', sensitive => true)
unless file::exists('done') { run_task('demo::mark', 'web1', step => $word, at => $stamp, key => $key.unwrap) file::write('done', '') }
run_task('demo::mark', 'web1', step => 'b')
unless file::exists('licence') { fail_plan('no licence') }
return $word");
    project
        .run_with_input("plan run demo::it", "one\nhunter22\n")
        .failed()
        .complains(&["Word: ", "no licence"]);
    assert_eq!(take_log(&project), "web1 one, web1 b");
    project.write("licence", "").write("done", "mine");
    let outcome = project
        .run_with_input("plan resume --format json", "hunter22\n")
        .ok()
        .never_shows("Word: ");
    assert_eq!(
        (outcome.document(), take_log(&project), project.read("done")),
        ("one".into(), "".into(), "mine".into())
    );
    assert!(!fs::read_to_string(latest_journal(&project)).unwrap().contains("hunter22"));
}

#[test]
fn a_result_that_was_left_out_stops_a_resume_only_if_it_is_acted_on() {
    let project = fleet(1);
    project
        .task("make", "{}", r#"echo '{"_sensitive": "hunter22", "plain": "b"}'"#)
        .write("fail-web1-b", "");
    let code = "$made = run_task('demo::make', 'web1').first\nout::message(\"${made.sensitive}\")\nrun_task('demo::mark', 'web1', step => $made.value['plain'])";
    plan(&project, "it", "", code).run("plan run demo::it").failed();
    remove(&project, "fail-web1-b");
    plan(&project, "it", "", &code.replace("value['plain']", "sensitive.unwrap"))
        .run("plan resume")
        .failed()
        .complains(&["the journal left out", "it.pp:4:1"]);
    plan(&project, "it", "", code).run("plan resume").ok();
}

#[test]
fn changes_to_the_inventory_are_made_again_as_they_were() {
    let project = fleet(2);
    plan(
        project.write("fail-lb-b", ""),
        "it",
        "",
        "
run_task('demo::mark', 'web', step => 'a')
$count = get_target('web1').vars['count'].lest || { 0 }
get_target('web1').set_var('count', $count + 1)
remove_from_group('web2', 'web')
add_to_group('lb', 'web')
run_task('demo::mark', 'web', step => 'b')
return [get_targets('web'), get_target('web1').vars['count']]",
    )
    .run("plan run demo::it")
    .failed();
    remove(&project, "fail-lb-b");
    assert_eq!(
        project.write("log", "").json("plan resume").ok().document(),
        json!([["web1", "lb"], 1])
    );
    assert_eq!(take_log(&project), "lb b");
}

#[test]
fn limit_narrows_the_targets_that_the_plan_goes_through() {
    let project = fleet(3);
    plan(
        &project,
        "it",
        "TargetSpec $targets",
        "return get_targets($targets).map |$t| { run_task('demo::mark', $t, step => 'a').first['by'] }",
    );
    project.write("fail-web3-a", "").run("plan run demo::it -t web --exclude web1").failed();
    remove(&project, "fail-web3-a");
    assert_eq!(project.json("plan resume").ok().document(), json!(["web2", "web3"]));
    assert_eq!(take_sorted_log(&project), "web2 a, web3 a, web3 a");
}
