//! Tests the errors that are found before the first action, and how a plan describes itself.

use serde_json::json;

use super::plan;
use crate::support::fleet::{fleet, kind, take_log};

const FIRST: &str = "run_task('demo::mark', 'web1', step => 'a')";

#[test]
fn what_belongs_in_an_apply_block_is_refused_by_name_even_where_it_may_not_run() {
    let project = fleet(1);
    project
        .write("functions/deep.pp", "function demo::deep() {\n  create_resources('file', {})\n}");
    for (code, cause, place) in [
        ("package { 'nginx': }", "a resource can only stand in an apply block", "it.pp:3:12"),
        ("include ntp", "include can only be used in an apply block", "it.pp:3:12"),
        ("demo::deep()", "create_resources can only be used in", "deep.pp:2:3"),
    ] {
        plan(&project, "it", "", &format!("{FIRST}\nif false {{ {code} }}"));
        project.run("plan run demo::it").failed().complains(&[cause, place, "hint: "]);
        assert_eq!(kind(&project.json("plan run demo::it")), "volley/unsupported");
        project.run("plan show demo::it").ok();
    }
    assert_eq!(take_log(&project), "");
}

#[test]
fn an_error_is_refused_if_it_will_be_reached_and_otherwise_warned_of() {
    let project = fleet(1);
    project.task("typed", r#"{"parameters": {"size": {"type": "Integer"}}}"#, "");
    plan(&project, "sub", "$size", "");
    for (code, cause, hint) in [
        ("notice($sise)", "there is no variable $sise", "did you mean '$size'?"),
        ("run_task('demo::typde', 'web')", "demo::typde", "did you mean 'demo::typed'?"),
        (
            "run_task('demo::typed', 'web', 'Go', sise => 1)",
            "there is no parameter 'sise'",
            "did you mean 'size'?",
        ),
        ("run_plan('demo::sub')", "'size' is required", "plan show"),
        ("notice(1 =~ Intger)", "unknown type 'Intger'", "did you mean 'Integer'?"),
        ("epp('demo/none.epp')", "there is no template", "templates folder"),
    ] {
        plan(&project, "it", "$size = 1", &format!("{FIRST}\n{code}"))
            .run("plan run demo::it")
            .failed()
            .complains(&[cause, "it.pp:3:", hint]);
        assert_eq!(take_log(&project), "");
        plan(&project, "it", "$size = 1", &format!("{FIRST}\nif $size > 0 {{ return 1 }} {code}"))
            .run("plan run demo::it")
            .ok()
            .complains(&["warning: ", cause]);
        assert_eq!(take_log(&project), "web1 a");
    }
    plan(&project, "it", "", "if false { run_comand('x', 'web') }")
        .run("plan run demo::it")
        .failed()
        .complains(&["did you mean 'run_command'?"]);
}

#[test]
fn a_typo_in_an_option_does_not_run_the_step_another_way() {
    let project = fleet(1);
    for (code, place) in [
        ("run_task('demo::mark', 'web', '_nop' => true)", "it.pp:2:1"),
        ("run_command('echo x >>log', 'web', 'run_as' => 'app')", "it.pp:2:1"),
        ("run_command('echo x >>log', 'web', '_noop' => true)", "it.pp:2:47"),
    ] {
        plan(&project, "it", "", code).run("plan run demo::it").failed().complains(&[place]);
    }
    assert_eq!(take_log(&project), "");
}

#[test]
fn plans_and_blocks_that_never_end_meet_limits() {
    let project = fleet(1);
    project.write(
        "functions/fork.pp",
        "function demo::fork() { parallelize([1, 2]) |$n| { demo::fork() } }",
    );
    for (code, limit) in [
        ("run_plan('demo::it')", "more than 32 deep"),
        ("demo::fork()", "nested too deeply"),
        ("parallelize(100001) |$n| {}", "more than 100000 blocks"),
    ] {
        plan(&project, "it", "", code).run("plan run demo::it").failed().complains(&[limit]);
    }
    let running = plan(&project, "it", "", "out::message('begun') ctrl::do_until() || { false }")
        .start("plan run demo::it");
    running.wait_for("begun");
    running.interrupt();
    running.finish().exits(130);
}

#[test]
fn show_reads_the_comment_and_needs_no_missing_module() {
    let project = fleet(1);
    project.write("plans/it.pp", "# Not this.\n\n# Does it\n# well.\n# @summary Do it\n#   now\n# @param [Array[String]] hosts The\n#   hosts\n# @param host One\n\
        plan demo::it(Gone::Host $host, $hosts = 4 + 5, Sensitive[String] $key = Sensitive('hunter22')) {}");
    let shown = project
        .json("plan show demo::it")
        .ok()
        .complains(&["unknown type 'Gone::Host'"])
        .never_shows("hunter22")
        .document();
    assert_eq!(
        (&shown["summary"], &shown["docstring"]),
        (&json!("Do it now"), &json!("Does it\nwell."))
    );
    assert_eq!(
        shown["parameters"]["hosts"],
        json!({"type": "Any", "sensitive": false, "default_value": "4 + 5", "description": "The\nhosts"})
    );
    assert_eq!(shown["parameters"]["host"]["description"], "One");
    project
        .run("plan run demo::it host=a")
        .failed()
        .complains(&["types/host.pp of the module 'gone'"]);
    project
        .write("plans/it.pp", "plan demo::other() {}")
        .run("plan run demo::it")
        .failed()
        .complains(&["should define the plan demo::it"]);
}

#[test]
fn the_wrong_part_of_a_nested_parameter_is_named() {
    let project = fleet(1);
    let sites = "Hash[String, Struct[{ports => Array[Integer[1, 99]], Optional[host] => String}]]";
    plan(&project, "it", &format!("{sites} $sites"), "return $sites");
    for (site, hint) in [
        (r#"{"ports": [80, 443]}"#, "['a']['ports'][1] must be Integer[1, 99]"),
        (r#"{"host": "x"}"#, "['a']['ports'] is missing"),
        (r#"{"ports": [], "hots": "x"}"#, "['a']['hots'] is not a known key; did you mean 'host'?"),
    ] {
        project
            .run(&format!(r#"plan run demo::it 'sites={{"a": {site}}}'"#))
            .failed()
            .complains(&[hint]);
    }
}
