//! Any text survives as a parameter, a path, an argument, a variable and a quoted word.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::faults::{Odd, text};
use crate::support::Project;

on_every_transport!(any_text_survives);

/// Cut at `|`. Some mean something to a shell, to `printf`, to JSON, to Jinja or to our marks.
const PIECES: &str = "'|\"|\\|\\\\|\\'|`|$|$(false)|${x}|$env:x|%s|%PATH%|!|!!|#|&|;|<|>|*|?|[a]|{a,b}|(|)|~|\
    -|-n|--|--%|=|@@|'@|\"@|{{ 1 }}|\n|\r\n|\n}\n|\t| |  |\u{1}|\u{3}|\u{4}|\u{1a}|\u{1b}[0m|\u{1e}|\u{7f}|\
    \u{81}|\u{88}|\u{a0}|é|日本|🙂|‘|’|“|–|\u{2028}|\u{feff}|\\n|\\0|_x000A_|null|0755|1e3|2024-01-02T03:04:05Z|a";

/// Each piece alone, and then mixtures of them and of any characters.
fn samples() -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(11);
    let pieces = Vec::from_iter(PIECES.split('|').chain(["|"]).map(String::from));
    let mut piece = || match random.u8(..5) {
        0 => random.char('\u{1}'..).to_string(),
        _ => random.choice(&pieces).unwrap().clone(),
    };
    let mixed = Vec::from_iter((0..80).map(|n| String::from_iter((0..2 + n % 7).map(|_| piece()))));
    [pieces, mixed].concat()
}

/// Without what no file's name can hold on that kind of target.
fn as_name(text: &str, windows: bool) -> String {
    let banned = |c: char| c == '/' || windows && (c < ' ' || r#"\<>:"|?*"#.contains(c));
    text.replace(banned, "") + if windows { "x" } else { "" }
}

const PLAN: &str = r#"
parameters: {way: {}, texts: {}, file: {}, show: {}, folder: {}, name: {}}
steps:
- {name: script, script: "{{ file }}", arguments: "{{ texts }}", env_vars: NAMED, targets: "{{ way }}"}
- {name: task, task: demo::show, parameters: NAMED, targets: "{{ way }}"}
- {name: command, command: COMMAND, targets: "{{ way }}"}
- {upload: tree, destination: "{{ folder }}/{{ name }}", targets: "{{ way }}"}
- {download: "{{ folder }}/{{ name }}", destination: got, targets: "{{ way }}"}
return: "{{ [script.first.stdout, task.first.message, command.first.stdout] }}""#;

/// Every step prints what it got in hexadecimal, which no terminal or code page alters.
fn check(project: &Project, way: &str, folder: &str) {
    let texts = samples();
    let named = Map::from_iter((0..).zip(&texts).map(|(n, text)| (format!("v{n}"), json!(text))));
    let each = |pattern: &str, glue| {
        Vec::from_iter(named.keys().map(|name| pattern.replace("NAME", name))).join(glue)
    };
    let hex = "od -An -v -tx1";
    let show = "% { [BitConverter]::ToString([Text.Encoding]::UTF8.GetBytes($_ + [char]0)) }";
    project
        .write("show.sh", format!(r#"printf '%s\0' "$@" {} | {hex}"#, each("\"$NAME\"", " ")))
        .write("show.ps1", format!("$args + @({}) | {show}", each("$env:NAME", ",")))
        .implementation(
            "show",
            "{}",
            &format!(r"{{ printf '%s\0' {}; cat; }} | {hex}", each("\"$PT_NAME\"", " ")),
            &format!("param({0}) {0} | {show}", each("$NAME", ",")),
        );
    let command = project.pick(
        r#""printf '%s\\0' {{ texts | quote }} | {{ show }}""#,
        r#""& { $args } {{ texts | quote }} | {{ show }}""#,
    );
    let map = Vec::from_iter((0..texts.len()).map(|n| format!("v{n}: '{{{{ texts[{n}] }}}}'")));
    let map = format!("{{{}}}", map.join(", "));
    project.plan("text", &PLAN.replace("COMMAND", command).replace("NAMED", &map));
    let names = BTreeSet::from_iter(texts.iter().map(|it| as_name(it, project.powershell)));
    let names = Vec::from_iter(names.into_iter().filter(|name| !name.is_empty()));
    for name in &names {
        project.write(&format!("tree/{name}"), name);
    }
    let name = as_name(&format!("-{way} '\"$(false)`\\*[a]!%s‘é;\n"), project.powershell);
    let parameters = json!({
        "way": way, "texts": texts, "folder": folder, "name": name,
        "file": project.pick("show.sh", "show.ps1"), "show": project.pick(hex, show),
    });
    project.write("text.json", parameters.to_string());

    let printed = project.json("plan run demo::text --params @text.json").ok().document();
    let [script, task, command] = [0, 1, 2].map(|step| decode(&printed[step]));
    assert_same(&script, texts.iter().chain(&texts).collect(), way);
    assert_same(&task[..texts.len()], texts.iter().collect(), way);
    assert_same(&command, texts.iter().collect(), way);
    if !project.powershell {
        let mut input: Map<_, _> = serde_json::from_str(&task[texts.len()]).unwrap();
        input.shift_remove("_task");
        assert_eq!(input, named, "{way}");
    }
    let back = format!("downloads/got/{way}/{name}");
    assert_same(&project.list(&back), names.iter().collect(), way);
    assert!(names.iter().all(|name| project.read(&format!("{back}/{name}")) == *name), "{way}");
}

fn decode(printed: &Value) -> Vec<String> {
    let printed = text(printed).replace('-', " ");
    let bytes = printed.split_whitespace().map(|pair| u8::from_str_radix(pair, 16).unwrap());
    String::from_utf8(bytes.collect()).unwrap().split_terminator('\0').map(String::from).collect()
}

#[track_caller]
fn assert_same(got: &[String], sent: Vec<&String>, way: &str) {
    let altered = Vec::from_iter(sent.iter().zip(got).filter(|(sent, got)| **sent != *got));
    assert_eq!((altered, got.len()), (vec![], sent.len()), "{way}");
}

fn any_text_survives(project: &Project) {
    check(project, "box", &project.absolute("../home"));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn any_text_survives_every_login_shell_and_every_sh() {
    let odd = Odd::up();
    for way in ["bash_sudo_tty", "tcsh", "fish", "tiny"] {
        check(&odd.project, way, "/tmp");
    }
    odd.sh("ln -s /bin/bash /usr/local/bin/sh");
    check(&odd.project, "bash", "/tmp");
}
