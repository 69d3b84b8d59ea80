//! Tests `lookup`, and the functions that read files and ask questions.

use serde_json::json;

use super::{plan, value_of};
use crate::support::Project;

fn project() -> Project {
    let project = Project::local();
    project.write("hiera.yaml", "version: 5\nhierarchy: [{name: never, path: never.yaml}]\nplan_hierarchy:
  - {name: stage, path: 'stages/%{stage}.yaml'}\n  - {name: parts, glob: 'parts/*.json', data_hash: json_data}\n  - {name: common, path: common.yaml}");
    project
        .write("data/never.yaml", "size: 0")
        .write("data/stages/live.yaml", "size: 9\nports: [443]")
        .write("data/parts/a.json", r#"{"ports": [22]}"#);
    project.write("data/common.yaml", "size: 1\nports: [80]\nsame: \"%{alias('ports')}\"\nkey: hunter22\nloop: \"%{lookup('loop')}\"\nsealed: ENC[PKCS7,x]
lookup_options: {ports: {merge: unique}, '^ke': {convert_to: Sensitive}}");
    project
        .write("modules/kit/hiera.yaml", "version: 5")
        .write("modules/kit/data/common.yaml", "kit::size: 5");
    project
}

#[test]
fn lookup_follows_the_plans_variables_the_options_and_a_modules_own_data() {
    let project = project();
    let code = "$early = lookup('size') $stage = 'live'
return [$early, lookup('size', Integer), lookup('same'), lookup('kit::size'), lookup('key'), lookup(['none', 'size']), lookup('none') |$key| { $key }]";
    assert_eq!(
        value_of(&project, code),
        json!([1, 9, [443, 22, 80], 5, "Sensitive [value redacted]", 9, "none"])
    );
    plan(
        project.write("other.yaml", "version: 5\nhierarchy: [{name: a, path: never.yaml}]"),
        "it",
        "",
        "return lookup('size')",
    );
    assert_eq!(project.json("plan run demo::it --hiera-config other.yaml").ok().document(), 0);
}

#[test]
fn a_lookup_that_fails_says_why() {
    let project = project();
    for (code, cause) in [
        ("lookup('none')", "no value for 'none'"),
        ("lookup('size', String)", "the Integer 1, which is not String"),
        ("lookup('size', Any, 'hash')", "one is not a hash"),
        ("lookup('loop')", "too many others"),
        ("lookup('sealed')", "encrypted with eyaml"),
    ] {
        plan(&project, "it", "", code)
            .run("plan run demo::it")
            .failed()
            .complains(&[cause, "it.pp:2:1"]);
    }
    project
        .write("hiera.yaml", "version: 5\nhierarchy:\n- {name: a, lookup_key: vault}")
        .run("plan run demo::it")
        .failed()
        .complains(&["vault", "hiera.yaml:3"]);
}

#[test]
fn files_are_loaded_and_questions_asked() {
    let project = project();
    let code = "return [loadyaml('data/stages/live.yaml')['size'], loadjson('data/parts/a.json'), loadyaml('none', 1), find_file('none'), file('none', 'data/never.yaml'),
  prompt::menu('Which', ['a', 'b']), prompt('Name', default => 'x'), prompt('More', default => 'y')]";
    let outcome = plan(&project, "it", "", code)
        .run_with_input("plan run demo::it --format json", "3\n2\n\n")
        .ok()
        .complains(&["(2) b\nWhich: ", "Name [x]: "]);
    assert_eq!(outcome.document(), json!([9, {"ports": [22]}, 1, null, "size: 0", "b", "x", "y"]));
    plan(&project, "it", "", "return prompt('Key', sensitive => true).unwrap.length")
        .run_on_terminal("plan run demo::it", "Key: ", "hunter22\n")
        .ok()
        .prints(&["8"])
        .never_shows("hunter22");
}
