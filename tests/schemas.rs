//! `volley schema`, held against the repository's own files by a real validator.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Project, REPOSITORY, block_in};

const NAMES: [&str; 6] = ["defaults", "inventory", "plan", "project", "task", "test"];

/// Its arguments are schemas and files in turn. It prints each file that is refused.
const VALIDATE: &str = "
import functools, json, sys, jsonschema, yaml
@functools.cache
def validator(path):
    schema = json.load(open(path))
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    return kind(schema)
for schema, path in zip(sys.argv[1::2], sys.argv[2::2]):
    read = json.load if path.endswith('.json') else yaml.safe_load
    if not validator(schema).is_valid(read(open(path))):
        print(path)
";

/// Those of the files, each with its schema's name, that are refused.
fn refused(project: &Project, files: &[(&str, String)]) -> Vec<String> {
    project.run("schema --output schemas").ok();
    let arguments = files.iter().flat_map(|(name, file)| {
        [project.absolute(&format!("schemas/{name}.schema.json")), file.clone()]
    });
    let output =
        Command::new("/usr/bin/python3").args(["-c", VALIDATE]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

fn schema_of(path: &str) -> Option<&'static str> {
    let folder = Path::new(path).parent()?;
    match Path::new(path).extension()?.to_str()? {
        "json" if path.contains("/tasks/") => Some("task"),
        "yaml" if path.contains("/plans/") => Some("plan"),
        "yaml" if path.contains("/built_in/") || folder.ends_with("tests") => Some("test"),
        "yaml" if path.ends_with("/bolt-project.yaml") => Some("project"),
        "yaml" if path.ends_with("/inventory.yaml") || path.starts_with("/inventory/") => {
            Some("inventory")
        }
        _ => None,
    }
}

#[test]
#[ignore = "needs python3-jsonschema and python3-yaml; use tests/run"]
fn the_first_files_are_valid() {
    let project = Project::empty();
    for line in ["project init demo", "task new demo::greet", "plan new demo::deploy"] {
        project.run(line).ok();
    }
    let files = [
        "bolt-project.yaml",
        "inventory.yaml",
        "tasks/greet.json",
        "plans/deploy.yaml",
        "tests/deploy.yaml",
    ];
    let files = files.map(|it| project.absolute(it)).map(|it| (schema_of(&it).unwrap(), it));
    assert_eq!(refused(&project, &files), [""; 0]);
}

#[test]
fn one_is_printed_or_all_are_written() {
    let project = Project::empty();
    project.run("schema --output .schemas").ok().prints(&["Wrote plan.schema.json"]);
    assert_eq!(project.list(".schemas"), NAMES.map(|name| format!("{name}.schema.json")));
    assert_eq!(project.run("schema task").ok().stdout, project.read(".schemas/task.schema.json"));
    project.run("schema").failed().complains(&["<NAME>"]);
    project.run("schema plans").failed().complains(&["did you mean 'plan'?"]);
    project
        .write("file", "")
        .run("schema -o file")
        .failed()
        .complains(&["cannot write", "a folder"]);

    let settings: Value = serde_json::from_str(&block_in("reference/check.md", "json")).unwrap();
    let named = settings["yaml.schemas"].as_object().unwrap().keys().map(String::as_str);
    assert!(named.chain(settings["json.schemas"][0]["url"].as_str()).all(|file| project.has(file)));
}

#[test]
#[ignore = "needs python3-jsonschema and python3-yaml; use tests/run"]
fn the_repositorys_files_are_valid() {
    let project = Project::empty();
    for folder in
        ["tasks", "plans", "inventory", "examples", "tests/conformance/project", "tests/plan_tests"]
    {
        for entry in walkdir::WalkDir::new(Path::new(REPOSITORY).join(folder)) {
            let path = entry.unwrap().path().display().to_string();
            let relative = path.strip_prefix(REPOSITORY).unwrap();
            if schema_of(relative).is_some() {
                let text = std::fs::read_to_string(&path).unwrap();
                project.write(
                    &relative[1..],
                    text.replace("@PORT@", "22").replace("@KEY@", "key").replace("@PROJECT@", "."),
                );
            }
        }
    }
    let paths = walkdir::WalkDir::new(project.path(""))
        .into_iter()
        .map(|it| it.unwrap().path().display().to_string());
    let files =
        Vec::from_iter(paths.filter_map(|path| {
            Some((schema_of(path.strip_prefix(&project.absolute(""))?)?, path))
        }));
    assert!(
        NAMES[1..].iter().all(|name| files.iter().any(|(it, _)| it == name)) && files.len() > 50
    );
    assert_eq!(
        refused(&project, &files),
        [project.absolute("tests/conformance/project/plans/y/invalid_two_actions.yaml")]
    );
}

/// Each is right with what stands before `|` inside `«»`, and wrong with what stands after it.
const MISTAKES: &[(&str, &str)] = &[
    ("project", "«name|nmae»: demo"),
    ("project", "name: «demo|Demo»"),
    ("project", "concurrency: «5|0»"),
    ("project", "log: {console: {level: «warn|loud»}}"),
    ("project", "modules: [a/b, {git: x, «ref|branch»: main}]"),
    ("project", "modules: [{git: x, ref: «1.10|[main]»}]"),
    ("project", "module-install: {forge: {«baseurl|url»: 'https://forge.example.com'}}"),
    ("project", "module-install: {proxy: {«_plugin|plugin»: env_var, var: PROXY}}"),
    ("project", "workers: {«url|server»: x, password: {_plugin: env_var, var: PASSWORD}}"),
    ("defaults", "«color: no|name: demo»"),
    ("defaults", "inventory-config: {ssh: {port: «22|ssh»}}"),
    ("inventory", "«targets|nodes»: [a]"),
    ("inventory", "groups: [{«name: web, |»targets: [a]}]"),
    ("inventory", "targets: [{«uri|alias»: a}]"),
    ("inventory", "config: {transport: «winrm|telnet»}"),
    ("inventory", "config: {pool: «eu-1|eu.1»}"),
    ("inventory", "targets: [{uri: a, config: {«pool|pol»: false}}]"),
    ("inventory", "groups: [{name: a, groups: [{name: b, config: {winrm: {«ssl|tty»: true}}}]}]"),
    ("inventory", "config: {ssh: {port: {_plugin: env_var, «var|name»: PORT}}}"),
    ("inventory", "targets: {«_plugin|plugin»: terraform, dir: .}"),
    ("task", r#"{"«private|privat»": true}"#),
    ("task", r#"{"input_method": "«stdin|env»"}"#),
    ("task", r#"{"parameters": {"«a|A»": {}}}"#),
    ("task", r#"{"parameters": {"a": «{"type": "String"}|"String"»}}"#),
    ("task", r#"{"implementations": [{«"name": "a.sh"|»}]}"#),
    ("plan", "«steps: []|description: x»"),
    ("plan", "steps: [{«command|comand»: x, targets: a}]"),
    ("plan", "steps: [{command: x«, targets: a|»}]"),
    ("plan", "steps: [{«task|command»: x, targets: a, noop: true}]"),
    ("plan", "steps: [{upload: x, targets: a«, destination: y|»}]"),
    ("plan", "steps: [{«eval: 1|name: a»}]"),
    ("plan", "steps: [{targets: a, rollout: {steps: [{«command: x|rollout: {steps: []}»}]}}]"),
    ("plan", "steps: [{eval: 1, when: «'{{ n > 1 }}'|n > 1»}]"),
    ("plan", "steps: [{targets: a, command: x, timeout: «$limit|30s»}]"),
    ("plan", "steps: [{targets: a, script: x, arguments: «[-a, -b]|-a -b»}]"),
    ("plan", "steps: [{targets: a, rollout: {steps: [], batch: «[1, 10%]|ten», pause: confirm}}]"),
    ("project", "modules: [«puppetlabs-|»stdlib]"),
    ("plan", "steps: [{targets: a, command: x, wait: {«timeout|tries»: 3}}]"),
    ("test", "[{name: a, plan: b, expect: {«status: success|»}}]"),
    ("test", "[{name: a, plan: b, expect: {targets: {web: «failure|failed»}}}]"),
    ("test", "[{name: a, plan: b, expect: {calls: [{command: c, «times|exit_code»: 1}]}}]"),
    (
        "test",
        "[{name: a, plan: b, stubs: [[{«task|command»: c, value: {}}]], expect: {return: 1}}]",
    ),
];

#[test]
#[ignore = "needs python3-jsonschema and python3-yaml; use tests/run"]
fn errors_are_refused() {
    let project = Project::empty();
    let (mut files, mut wrong) = (Vec::new(), Vec::new());
    for (index, (name, marked)) in MISTAKES.iter().enumerate() {
        let [before, right, mistake, after] = marked.split(['«', '|', '»']).collect::<Vec<_>>()[..]
        else {
            panic!()
        };
        for (folder, middle) in [("right", right), ("wrong", mistake)] {
            let file = format!("{folder}/{index}.yaml");
            project.write(&file, [before, middle, after].concat());
            files.push((*name, project.absolute(&file)));
        }
        wrong.push(project.absolute(&format!("wrong/{index}.yaml")));
    }
    assert_eq!(refused(&project, &files), wrong);
}
