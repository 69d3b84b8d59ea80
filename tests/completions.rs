//! Completions: what is offered, and what each real shell makes of it.

use std::process::Command;

use crate::manual::run;
use crate::support::{Project, REPOSITORY, volley};

const INVENTORY: &str = r#"
config: {transport: local}
groups:
- name: web
  targets: [{name: web1, alias: front}, 'ssh://ops:hunter2@far:22', "x$(>ran)`>ran`;'\"\\*!~"]
- name: found
  targets: {_plugin: task, task: demo::spy}
"#;

/// What has been typed when Tab is pressed, and the last argument that Volley gets if the line is
/// then entered.
const CASES: [(&str, &str); 16] = [
    ("volley pla", "plan"),
    ("volley -i inventory.yaml plan res", "resume"),
    ("volley task run --noo", "--noop"),
    ("volley inventory show --format j", "json"),
    ("volley plan run demo::rel", "demo::release"),
    ("volley task run demo::s", "demo::spy"),
    ("volley plan run demo::release sp", "speed="),
    ("volley plan run demo::release speed=sl", "speed=slow"),
    ("volley plan run demo::release speed=a", "speed=a b $(>ran) '\u{2019}"),
    ("volley plan run demo::release -t web1,fr", "web1,front"),
    ("volley plan run demo::release --limit=web1,fo", "--limit=web1,found"),
    ("volley command run id -t ssh://ops@f", "ssh://ops@far:22"),
    ("volley command run id -t x", "x$(>ran)`>ran`;'\"\\*!~"),
    ("volley command run id -t 'web1,!fr", "web1,!front"),
    ("volley check -i inventory.y", "inventory.yaml"),
    ("volley check --inventoryfile=inventory.y", "--inventoryfile=inventory.yaml"),
];

fn project() -> Project {
    let project = Project::named();
    let parameters = r#"
parameters:
  speed: {type: "Enum[slow, fast, \"a b \\$(>ran) '\u2019\", \"bell\\u0007\"]", default: fast}
  force: {type: 'Optional[Boolean]'}
  hosts: {type: TargetSpec, default: web}
steps: [{fail: no}, {command: 'true', targets: web1}]
"#;
    project
        .write("inventory.yaml", INVENTORY)
        .write("templates/app.j2", "")
        .task(
            "spy",
            r#"{"description": "$(>ran)\u001b[2J"}"#,
            &format!(">{}", project.absolute("ran")),
        )
        .plan("release", parameters)
        .plan("reload", "private: true\nsteps: []");
    project
}

/// Returns the words that are offered where the line has a `|`, or else at its end.
fn offers(project: &Project, line: &str) -> Vec<String> {
    let output = Command::new(volley())
        .args(["completions", "fish", "--offer"])
        .current_dir(project.path(""))
        .env_clear()
        .env("HOME", project.path("../home"))
        .env("VOLLEY_LINE", format!("volley {}", line.replace('|', "")))
        .env("VOLLEY_LINE_TO_CURSOR", format!("volley {}", line.split('|').next().unwrap()))
        .output()
        .unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let answer = String::from_utf8(output.stdout).unwrap();
    assert!(!answer.contains(|c: char| c.is_control() && !"\t\n".contains(c)), "{answer:?}");
    let words = answer.strip_prefix("words\n").unwrap_or(&answer).lines();
    words.map(|line| line.split('\t').next().unwrap().to_owned()).collect()
}

#[test]
fn names_come_from_the_project_that_the_line_is_about() {
    let project = project();
    project
        .write("other/bolt-project.yaml", "name: other")
        .write("other/plans/init.yaml", "steps: []")
        .write("elsewhere/extra/tasks/init.sh", "")
        .write("hosts", "[db]\ndb[1:2]\n");
    for (line, expected) in [
        ("plan run demo::", &["demo::release"][..]),
        ("plan show demo", &["demo::release"]),
        ("plan new demo", &[]),
        ("task show --filte", &["--filter"]),
        ("task show --run-a", &[]),
        ("manual pupp", &["puppet-agent", "puppet-plans", "puppetdb"]),
        ("plan run demo::release speed=fast ", &["force=", "hosts="]),
        ("plan run demo::release force=", &["force=true", "force=false"]),
        ("plan run demo::release hosts=web1,w", &["hosts=web1,web"]),
        ("plan run demo::release speed=b", &[]),
        ("task run service -t web action=rest", &["action=restart"]),
        ("apply --exclude s", &["ssh://ops@far:22"]),
        ("template render demo/", &["demo/app.j2"]),
        ("template render templates/", &["files"]),
        ("check --project ", &["folders"]),
        ("--project other plan run oth", &["other"]),
        ("plan run oth| --proj=other", &["other"]),
        ("task run -m elsewhere ex", &["extra"]),
        ("command run id -ihosts -t d", &["db1", "db2", "db"]),
        ("command run id -i absent -t w", &[]),
        ("plan run --project absent ", &[]),
        ("nonsense ", &[]),
    ] {
        let mut expected = Vec::from(expected);
        expected.sort();
        let mut offered = offers(&project, line);
        offered.sort();
        assert_eq!(offered, expected, "{line}");
    }
    assert!(!project.has("ran") && !project.has(".volley"));
    assert_eq!(project.list("../home"), [""; 0]);
}

#[test]
fn runs_are_offered_and_for_a_resume_only_the_unfinished() {
    let project = project();
    project.write("inventory.yaml", "targets: [{name: web1, config: {transport: local}}]");
    project.run("plan run demo::release").failed();
    project.run("command run true -t web1").ok();
    let ids = project.list(".volley/runs").into_iter().map(|file| file.replace(".jsonl", ""));
    let [failed, succeeded] = &Vec::from_iter(ids)[..] else { panic!("there are two runs") };
    assert_eq!(offers(&project, "history show "), [&**succeeded, failed]);
    assert_eq!(offers(&project, "plan resume "), [&**failed]);
    assert_eq!(offers(&project, &format!("plan resume {failed} sp")), ["speed="]);
}

#[test]
fn an_inventory_is_neither_run_nor_decrypted() {
    let project = project();
    let script = format!("#!/bin/sh\n>{}\n", project.absolute("ran"));
    project
        .write("script", script)
        .write("ansible.cfg", "[defaults]\nvault_password_file = script\n")
        .write("locked", "$ANSIBLE_VAULT;1.1;AES256\n3030\n");
    assert!(
        Command::new("chmod").arg("+x").arg(project.path("script")).status().unwrap().success()
    );
    for inventory in ["script", "locked", "locked --vault-password-file script", "/dev/zero"] {
        assert_eq!(offers(&project, &format!("apply -i {inventory} -t ")), ["localhost"]);
    }
    assert!(!project.has("ran"));
}

/// Installs the completions as the manual says, and goes through the cases. `press_tab` is code that
/// prints, for each line of the file `~/typed`, the last argument that it has after a Tab.
fn completes(shell: &[&str], name: &str, prelude: &str, press_tab: &str) {
    let manual = std::fs::read_to_string(format!("{REPOSITORY}/docs/reference/shell.md")).unwrap();
    let row = manual.lines().find(|line| line.starts_with(&format!("| {name} |"))).unwrap();
    let install = row.split('`').nth(3).unwrap().replace("\\|", "|");
    let project = project();
    // PowerShell completes a path only where it is a word of its own.
    let cases = CASES.iter().filter(|(line, _)| name != "PowerShell" || !line.contains("file="));
    let typed = cases.clone().map(|(line, _)| format!("{line}\n"));
    project.write("../home/typed", String::from_iter(typed));
    let script = format!("{prelude}\n{press_tab}").replace("INSTALL", &install);
    let output = run(&project, shell[0], &[&shell[1..], &[&script]].concat());
    assert_eq!(
        Vec::from_iter(output.lines()),
        Vec::from_iter(cases.map(|(_, argument)| *argument))
    );
    assert!(!project.has("ran"));
}

/// An interactive bash edits its lines even if they come from a pipe.
#[test]
#[ignore = "needs bash; use tests/run"]
fn bash_completes() {
    let prelude = r#"cat >~/.bashrc <<'RC'
INSTALL
volley() { printf '%s\n' "${@: -1}" >&3; }
RC"#;
    let press_tab =
        r"sed 's/$/\t/' ~/typed | TERM=xterm bash --rcfile ~/.bashrc -i 3>&1 &>/dev/null";
    completes(&["bash", "-c"], "bash", prelude, press_tab);
}

/// zsh completes only in its line editor, so this types at a second zsh, on a terminal.
#[test]
#[ignore = "needs zsh; use tests/run"]
fn zsh_completes() {
    let prelude = r#"cat >~/.zshrc <<'RC'
autoload -U compinit; compinit -u -D
INSTALL
volley() { print -r -- "$@[-1]" >>~/entered }
zle-line-init() { print READY }
zle -N zle-line-init
RC
zmodload zsh/zpty; TERM=xterm zpty inner zsh -d -i; zpty -r inner seen '*READY*'"#;
    let press_tab = r#"for line in "${(@f)$(<~/typed)}"; do
  zpty -wn inner "$line"$'\t\r'; zpty -r inner seen '*READY*'
done; cat ~/entered"#;
    completes(&["zsh", "-fc"], "zsh", prelude, press_tab);
}

/// fish quotes what it inserts by itself, so this prints what it offers.
#[test]
#[ignore = "needs fish; use tests/run"]
fn fish_completes() {
    let press_tab = "for line in (cat ~/typed); complete -C $line | cut -f1; end";
    completes(&["fish", "--no-config", "-c"], "fish", "INSTALL", press_tab);
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn powershell_completes() {
    let press_tab = r#"foreach ($line in Get-Content ~/typed) {
  $found = TabExpansion2 $line $line.Length
  $line = $line.Remove($found.ReplacementIndex) + $found.CompletionMatches[0].CompletionText
  @(Invoke-Expression ($line -replace '^volley', 'printf ''%s\n'''))[-1] -replace '^\./'
}"#;
    completes(&["powershell.exe", "-NoProfile", "-Command"], "PowerShell", "INSTALL", press_tab);
}
