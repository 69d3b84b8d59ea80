//! What is found wrong before anything runs. None of it needs Puppet.

use super::plan;
use crate::support::Project;

#[test]
fn a_plan_that_needs_puppet_is_refused_before_its_first_action_and_still_checked() {
    let project = Project::local();
    let first = format!("run_command('touch {}', 'box')", project.absolute("acted"));
    project
        .write("modules/kit/lib/puppet/functions/kit/colour.rb", "")
        .write("plans/steps.yaml", "steps:\n  - {resources: [{package: nginx}], targets: box}");
    for (ruby, why) in [("/bin/false", "does not have it"), ("/no/ruby", "cannot load it")] {
        project.write("bolt-project.yaml", format!("name: demo\npuppet-ruby: {ruby}"));
        for (code, place) in [
            (
                "apply('box') { class { 'a': } -> file { '/b': * => $c; } File <| |> }.first.report",
                "it.pp:3:12",
            ),
            ("kit::colour('red')", "it.pp:3:12"),
            ("run_plan('demo::steps')", "steps.yaml:2:6"),
        ] {
            plan(&project, &format!("{first}\nif false {{ {code} }}"));
            project.run("check --strict").ok();
            project.run("plan run demo::it").failed().complains(&[why, place, "openvox-agent"]);
        }
        let refusal = project.json("apply -e 'include ntp' -t box").failed().document();
        assert_eq!(refusal["kind"], "volley/no-puppet");
    }
    assert!(!project.has("acted"));
}

#[test]
fn mistakes_in_a_call_or_a_step_are_found_by_check() {
    let project = Project::local();
    for (code, cause) in [
        ("apply('box')", "apply needs a block in braces"),
        ("apply('box') { class a {} }", "a class cannot be defined in an apply block"),
        ("apply('box', noop => true) {}", "did you mean '_noop'?"),
        ("apply('box', _required_module => ['a']) {}", "did you mean '_required_modules'?"),
        ("apply_prep('box', _noop => true)", "apply_prep has no dry run"),
        ("apply_prep('box', _required_modules => 1)", "must hold the names of modules"),
    ] {
        plan(&project, code).run("check").failed().prints(&[cause, "it.pp:2:"]);
    }
    plan(&project, "");
    for (entry, cause) in [
        ("nginx", "a resource must be a map"),
        ("{package: nginx, ensure: latest}", "a resource needs one type and one title"),
        ("{type: package}", "a resource needs one type and one title"),
    ] {
        project
            .write("plans/steps.yaml", format!("steps: [{{targets: box, resources: [{entry}]}}]"));
        project.run("check").failed().prints(&[cause, "steps.yaml:1:", "`- package: nginx`"]);
    }
    project.run("apply -e 'file { \"/a\": ' -t box").failed().complains(&["--execute:1:"]);
}

#[test]
fn glob_finds_what_rubys_would() {
    let project = Project::local();
    for file in ["b.txt", "a.txt", ".hidden.txt", "a.md", "deep/er/c.txt", ".git/d.txt"] {
        project.write(&format!("../out/{file}"), "");
    }
    let patterns = ["*.txt", "**/*.txt", "a.{txt,md}", "*/", "[!a].t?t", "none/*", ".h*"];
    let calls = patterns.map(|it| {
        format!("glob(\"${{out}}/{it}\").map |$it| {{ $it.delete(\"${{out}}/\") }}.join(' ')")
    });
    let found =
        plan(&project, &format!("return [{}]", calls.join(", "))).json("plan run demo::it").ok();
    let expected = [
        "a.txt b.txt",
        "a.txt b.txt deep/er/c.txt",
        "a.txt a.md",
        "deep/",
        "b.txt",
        "",
        ".hidden.txt",
    ];
    assert_eq!(found.document(), serde_json::json!(expected));
}
