//! `plugin show`, and the cache of plugins' values.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::json;

use crate::support::Project;

/// Gives a name that tells how often it has run, and what it was given.
const COUNT: &str =
    r#"echo >>runs; printf '{"value": "run%s-%s"}' $(wc -l <runs) "$PT_zone$PROFILE""#;

/// Its one target is named by a reference with these keys to the plugin `cloud`.
fn project(keys: &str) -> Project {
    let project = Project::named();
    project.write("modules/cloud/bolt_plugin.json", "{}");
    project.write("modules/cloud/tasks/resolve_reference.sh", COUNT);
    refer(&project, keys);
    project
}

fn refer<'a>(project: &'a Project, keys: &str) -> &'a Project {
    project.write("inventory.yaml", format!("targets: [{{_plugin: cloud, {keys}}}]"))
}

#[track_caller]
fn target(project: &Project, flags: &str) -> String {
    let shown = project.json(&format!("inventory show {flags}")).ok().document();
    shown["targets"][0].as_str().unwrap().to_owned()
}

/// The folders and files of the cache, without its `.gitignore`.
fn cached(project: &Project) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(project.path("../home/.cache/volley")).min_depth(1);
    let paths = entries.into_iter().flatten().map(|entry| entry.into_path());
    paths.filter(|path| !path.ends_with(".gitignore")).collect()
}

#[test]
fn a_value_is_used_again_until_anything_that_it_depends_on_changes() {
    let project = project("zone: a, _cache: {ttl: 3600}");
    assert_eq!([target(&project, ""), target(&project, "")], ["run1-a", "run1-a"]);
    assert_eq!(target(&project, "--clear-cache"), "run2-a");
    assert_eq!(target(refer(&project, "zone: b, _cache: {ttl: 3600}"), ""), "run3-b");
    assert_eq!(target(refer(&project, "zone: b, _cache: {ttl: 0}"), ""), "run4-b");
    assert_eq!(target(refer(&project, "zone: b"), ""), "run5-b");

    let settings =
        |zone| format!("plugin-cache: {{ttl: 3600}}\nplugins: {{cloud: {{zone: {zone}}}}}");
    refer(&project, "").write("bolt-project.yaml", settings("c"));
    assert_eq!([target(&project, ""), target(&project, "")], ["run6-c", "run6-c"]);
    project.write("bolt-project.yaml", settings("{_plugin: yaml, filepath: zone.yaml}"));
    assert_eq!(target(project.write("zone.yaml", "d"), ""), "run7-d");
    assert_eq!(target(project.write("zone.yaml", "e"), ""), "run8-e");
    project.write("modules/cloud/tasks/resolve_reference.sh", format!("{COUNT} # New."));
    assert_eq!(target(&project, ""), "run9-e");
    let project = project.env("OLDPWD", "/");
    assert_eq!(target(&project, ""), "run9-e");
    assert_eq!(target(&project.env("PROFILE", "live"), ""), "run10-elive");
}

#[test]
fn the_cache_is_private_outside_the_project_and_emptied_in_time() {
    let project = project("zone: {_plugin: prompt, message: Zone}, _cache: {ttl: 3600}");
    let project = project.wrapped_in(&["sh", "-c", "umask 0; exec \"$@\"", "sh"]);
    project.write(
        "modules/cloud/tasks/resolve_reference.sh",
        r#"echo >>runs; echo '{"value": "web1"}'"#,
    );
    project.write("bolt-project.yaml", "plugin-cache: {ttl: 3600}");
    let show = || project.run_with_input("inventory show", "hunter2\n").ok();
    show();
    assert_eq!(project.list(""), ["bolt-project.yaml", "inventory.yaml", "modules", "runs"]);
    let [folder, file] = <[PathBuf; 2]>::try_from(cached(&project)).unwrap();
    let mode = |path: &PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&folder), mode(&file)), (0o700, 0o600));
    assert_eq!(fs::read_to_string(folder.join(".gitignore")).unwrap(), "*\n");
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.contains("web1") && !text.contains("hunter2"), "{text}");

    // What others could have put there is not believed, and nothing is added to it.
    fs::write(&file, text.replace("web1", "planted")).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    show().prints(&["web1"]).complains(&["[ID: plugin_cache]"]);
    assert!(!fs::read_to_string(&file).unwrap().contains("web1"));

    fs::set_permissions(&folder, Permissions::from_mode(0o700)).unwrap();
    fs::write(&file, "{\"format\":1,\"written\":1000,\"ttl\":3600}\n\"old\"\n").unwrap();
    project.write("inventory.yaml", "").run("group show").ok();
    assert_eq!(cached(&project), [folder]);
}

#[test]
fn a_failure_is_not_cached_and_a_check_leaves_the_cache_alone() {
    let project = project("_cache: {ttl: 3600}");
    project
        .write("modules/cloud/tasks/resolve_reference.sh", format!("[ -e up ] || exit 1\n{COUNT}"));
    project.run("inventory show").failed();
    project.write("up", "").run("check --strict").ok();
    assert!(cached(&project).is_empty());
    assert_eq!(target(&project, ""), "run1-");

    for (cache, cause) in
        [("60", "a map"), ("{tll: 60}", "needs 'ttl'"), ("{ttl: -1}", "out of range")]
    {
        refer(&project, &format!("_cache: {cache}")).run("check").failed().prints(&[cause]);
    }
    project.write("bolt-project.yaml", "plugin-cache: {ttl: soon}");
    project.run("group show").failed().complains(&["bolt-project.yaml:1:21"]);
}

#[test]
fn plugins_are_listed_by_hook_and_a_hook_gets_only_its_own_settings() {
    let project = project("");
    let metadata = |about: &str, parameter: &str| {
        json!({"description": about, "parameters": {parameter: {}}}).to_string()
    };
    project.write("modules/cloud/tasks/resolve_reference.json", metadata("Lists machines", "zone"));
    project.write(
        "modules/cloud/bolt_plugin.json",
        r#"{"hooks": {"secret_createkeys": {"task": "cloud::keys"}}}"#,
    );
    project.write("modules/cloud/tasks/keys.json", metadata("Makes keys", "size"));
    project.write("modules/cloud/tasks/keys.sh", "").write("modules/broken/bolt_plugin.json", "{");
    project.write("modules/plain/tasks/resolve_reference.sh", "");

    let shown =
        project.json("plugin show").ok().complains(&["broken/bolt_plugin.json:1:"]).document();
    let plugins = &shown["plugins"];
    let names = |hook: &str| Vec::from_iter(plugins[hook].as_object().unwrap().keys().cloned());
    assert_eq!(names("secret_createkeys"), ["age", "cloud"]);
    assert_eq!(plugins["secret_createkeys"]["cloud"], "Makes keys");
    assert_eq!(plugins["resolve_reference"]["cloud"], "Lists machines");
    assert!(plugins["resolve_reference"]["env_var"].is_string());
    assert_eq!(plugins["resolve_reference"].get("plain"), None);
    assert_eq!(names("secret_decrypt"), ["age"]);
    assert_eq!(shown["modulepath"][0], project.absolute("modules"));
    project
        .run("plugin show")
        .ok()
        .prints(&["secret_createkeys\n  age    Make your key", "\n  cloud  Makes keys\n"]);
    assert!(!project.has("runs"));

    assert_eq!(
        target(project.write("bolt-project.yaml", "plugins: {cloud: {zone: a, size: 9}}"), ""),
        "run1-a"
    );
    project.write("bolt-project.yaml", "plugins: {cloud: {zone: a, zoen: b}}");
    project.run("inventory show").failed().complains(&["zoen"]);
}
