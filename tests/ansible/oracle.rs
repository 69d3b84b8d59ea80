//! Groups and variables, compared with `ansible-inventory --list`. It is slow to start, so the
//! written cases and the generated ones make up one inventory, a folder.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::support::{Project, REPOSITORY};

const GROUPS: usize = 8;
const HOSTS: usize = 12;
/// Pieces of INI values, which may or may not add up to a Python literal.
const PIECES: [&str; 18] =
    ["1", "0", "7", ".", "e", "_", ",", " ", "'", "\"", "[", "]", "(", ")", "#", "True", "a", "\\"];

/// Few names and many layers, so that most are contested. A value says where it was set.
fn variables(rng: &mut Rng, place: &str) -> Map<String, Value> {
    (0..rng.usize(..3)).map(|_| (format!("v{}", rng.u8(..4)), json!(place))).collect()
}

fn generate(project: &Project, seed: u64) {
    let rng = &mut Rng::with_seed(seed);
    let mut groups = Vec::from_iter((0..GROUPS).map(|n| format!("{}{seed}_{n}", rng.alphabetic())));
    rng.shuffle(&mut groups);
    let (mut yaml, mut sections) = (Map::new(), Vec::new());
    for (n, group) in groups.iter().enumerate() {
        let children = Vec::from_iter(groups[n + 1..].iter().filter(|_| rng.u8(..4) == 0));
        let first = rng.usize(..HOSTS);
        let range = format!("h{seed}-[{first}:{}:{}]", rng.usize(first..HOSTS), rng.u8(1..4));
        let (own, mut vars) = (variables(rng, &format!("line_{group}")), variables(rng, group));
        if rng.bool() {
            vars.insert("ansible_group_priority".into(), rng.u8(..3).into());
        }
        let pairs = |map: &Map<_, _>, gap| {
            String::from_iter(map.iter().map(|(k, v)| format!("{gap}{k}={v}")))
        };
        let lines = String::from_iter(children.iter().map(|child| format!("\n{child}")));
        sections.push(format!("[{group}]\n{range}{}", pairs(&own, " ")));
        sections.push(format!("[{group}:vars]{}\n[{group}:children]{lines}", pairs(&vars, "\n")));
        let children = Map::from_iter(children.into_iter().map(|it| (it.clone(), Value::Null)));
        yaml.insert(
            group.clone(),
            json!({"hosts": {range: own}, "vars": vars, "children": children}),
        );
        for file in [format!("group_vars/{group}"), format!("host_vars/h{seed}-{n}")] {
            project.write(&format!("{file}.yml"), json!(variables(rng, &file)).to_string());
        }
    }
    rng.shuffle(&mut sections);
    let text = if seed.is_multiple_of(2) { sections.join("\n") } else { json!(yaml).to_string() };
    project.write(&format!("seed{seed}"), text);
}

fn generate_values(project: &Project) {
    let mut rng = Rng::with_seed(0);
    let lines = (0..3000).map(|n| {
        let value = String::from_iter((0..rng.u8(1..6)).map(|_| PIECES[rng.usize(..PIECES.len())]));
        // Python's `...` is a value that Ansible cannot print.
        format!("v{n}={}\n", value.replace("...", ".."))
    });
    project.write("values", format!("[values]\nv\n[values:vars]\n{}", String::from_iter(lines)));
}

fn members<'a>(listed: &'a Value, group: &str) -> BTreeSet<&'a str> {
    let names = |key| listed[group][key].as_array().into_iter().flatten().filter_map(Value::as_str);
    names("hosts").chain(names("children").flat_map(|child| members(listed, child))).collect()
}

fn ansible(project: &Project, program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program)
        .args(["-i", "."])
        .args(arguments)
        .current_dir(project.path(""))
        .env("HOME", project.path("../home"))
        .envs([("LC_ALL", "C.UTF-8"), ("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED", "1")])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs ansible-inventory; use tests/run"]
fn groups_and_variables_are_ansibles() {
    let project = Project::empty();
    project.copy_from(&Path::new(REPOSITORY).join("tests/ansible/cases"), str::to_owned);
    (1..=8).for_each(|seed| generate(&project, seed));
    generate_values(&project);
    let listed = ansible(&project, "ansible-inventory", &["--list"]);
    let mut theirs: Value = serde_json::from_str(&listed).unwrap();
    // The list has a variable's Jinja as it is written. `debug` evaluates it, without connecting.
    let debug = ["with.dot-dash", "--one-line", "-m", "debug", "-a", "var=template"];
    for line in ansible(&project, "ansible", &debug).lines() {
        let (host, shown) = line.split_once(" | SUCCESS =>").unwrap();
        let shown: Value = serde_json::from_str(shown).unwrap();
        theirs["_meta"]["hostvars"][host]["template"] = shown["template"].clone();
    }

    let ours = project.json("inventory show --detail -i .").ok().document();
    let targets = ours["targets"].as_array().unwrap();
    assert!(targets.len() > 100);
    for target in targets {
        let (name, ours) = (target["name"].as_str().unwrap(), &target["vars"]);
        let theirs = &theirs["_meta"]["hostvars"][name];
        for key in [ours, theirs].into_iter().flat_map(|it| it.as_object().unwrap().keys()) {
            assert_eq!(ours.get(key), theirs.get(key), "{key} of {name}");
        }
    }
    let groups = project.json("group show -i .").ok().document()["groups"].clone();
    let groups = BTreeSet::from_iter(groups.as_array().unwrap().iter().filter_map(Value::as_str));
    let mut listed = theirs.as_object().unwrap().keys();
    assert!(listed.all(|group| group == "_meta" || groups.contains(&**group)));
    for group in groups {
        let inside =
            targets.iter().filter(|it| it["groups"].as_array().unwrap().contains(&json!(group)));
        let inside = BTreeSet::from_iter(inside.filter_map(|it| it["name"].as_str()));
        assert_eq!(inside, members(&theirs, group), "{group}");
    }
}
