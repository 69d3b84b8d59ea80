//! Completions in real shells, man pages in `man`, and the embedded manual. A unit test checks the
//! examples in help.

use std::process::Command;

use crate::support::{Project, REPOSITORY, assert_has};

/// What has been typed, what must be offered, and what must not.
const CASES: [(&str, &str, &str); 6] = [
    ("volley pl", "plan", "task"),
    ("volley plan r", "resume", "show"),
    ("volley task run --no", "--noop", "--no-tty"),
    ("volley task show --", "--filter", "--run-as"),
    ("volley man --", "--output", "--targets"),
    ("volley manual p", "puppet-plans", "tasks"),
];

/// With `volley` on its path. Nothing may go to standard error.
fn run(project: &Project, program: &str, arguments: &[&str]) -> String {
    let built = std::path::Path::new(env!("CARGO_BIN_EXE_volley")).parent().unwrap().display();
    let path =
        format!("{built}:{}:{REPOSITORY}/target/tools/windows/bin", std::env::var("PATH").unwrap());
    let mut command = Command::new("timeout");
    command.args(["120", program]).args(arguments).current_dir(project.path("")).env_clear();
    command.env("HOME", project.path("../home")).env("PATH", path).env("LANG", "C.UTF-8");
    let output = command.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

/// Installs the completions as the manual says. `offer` is code that prints what the shell offers
/// for the text `LINE`. `values` is whether the shell completes the values of flags.
fn completes(shell: &[&str], name: &str, prelude: &str, offer: &str, values: bool) {
    let manual = std::fs::read_to_string(format!("{REPOSITORY}/docs/reference/shell.md")).unwrap();
    let row = manual.lines().find(|line| line.starts_with(&format!("| {name} |"))).unwrap();
    let install = row.split('`').nth(3).unwrap().replace("\\|", "|");
    let value = ("volley inventory show --format j", "json", "human");
    let cases = Vec::from_iter(CASES.into_iter().chain(values.then_some(value)));
    let offers = cases.iter().map(|(line, ..)| offer.replace("LINE", line) + "\necho END\n");
    let script = prelude.replace("INSTALL", &install) + "\n" + &String::from_iter(offers);
    let output = run(&Project::empty(), shell[0], &[&shell[1..], &[&script]].concat());
    let answers = Vec::from_iter(output.split_terminator("END\n"));
    assert_eq!(answers.len(), cases.len(), "{output}");
    for ((line, wanted, unwanted), answer) in cases.into_iter().zip(answers) {
        let has = |word| answer.split_whitespace().any(|it| it == word);
        assert!(has(wanted) && !has(unwanted), "{line}: {answer}");
    }
}

#[test]
#[ignore = "needs bash; use tests/run"]
fn bash_completes() {
    let offer = r#"COMP_WORDS=(LINE); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        [[ $(complete -p volley) =~ -F\ ([^ ]+) ]]
        "${BASH_REMATCH[1]}" volley "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}""#;
    completes(&["bash", "-c"], "bash", "INSTALL", offer, true);
}

/// zsh completes only in its line editor, so this types at a second zsh, on a terminal.
#[test]
#[ignore = "needs zsh; use tests/run"]
fn zsh_completes() {
    let prelude = r#"cat >~/.zshrc <<'RC'
autoload -U compinit; compinit -u -D
INSTALL
compadd() { local -a found; [[ ${@[1,(i)(-|--)]} = *-[OAD]\ * ]] || builtin compadd -O found "$@"
  print -rl -- $found >>~/offers; builtin compadd "$@" }
offer() { zle complete-word; BUFFER=; print FINISHED }
zle -N offer; bindkey '^I' offer; unsetopt auto_list; PS1=READY
RC
zmodload zsh/zpty; TERM=xterm zpty inner zsh -d -i; zpty -r inner seen '*READY*'"#;
    let offer =
        r#": >~/offers; zpty -wn inner $'LINE\t'; zpty -r inner seen '*FINISHED*'; cat ~/offers"#;
    completes(&["zsh", "-fc"], "zsh", prelude, offer, true);
}

#[test]
#[ignore = "needs fish; use tests/run"]
fn fish_completes() {
    completes(
        &["fish", "--no-config", "-c"],
        "fish",
        "INSTALL",
        "complete -C 'LINE' | cut -f1",
        true,
    );
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn powershell_completes() {
    let offer = "(TabExpansion2 'LINE' 'LINE'.Length).CompletionMatches.CompletionText";
    completes(&["powershell.exe", "-NoProfile", "-Command"], "PowerShell", "INSTALL", offer, false);
}

#[test]
#[ignore = "needs man; use tests/run"]
fn man_finds_and_shows_the_pages() {
    let project = Project::empty();
    project.run("man --output man/man1").ok().prints(&["man pages"]);
    let page = run(&project, "man", &["--warnings", "-M", "man", "volley", "volley-task-run"]);
    assert_has(
        page,
        &[
            "VOLLEY(1)",
            "Volley Manual",
            "volley-completions(1)",
            "volley task run [OPTIONS] <TASK>",
            "--run-as",
            "EXAMPLES\n       volley task run package",
        ],
    );
    let all = "cat man/man1/* | groff -man -ww -z -Tutf8; volley man plan run | man -l -";
    assert_has(run(&project, "sh", &["-c", all]), &["VOLLEY-PLAN-RUN(1)", "volley-plan(1)"]);
}

#[test]
fn there_is_a_page_for_every_verb_in_help() {
    let project = Project::empty();
    project.run("man -o pages").ok();
    let help = project.run("--help").ok().stdout;
    let verbs = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    for verb in verbs.lines().filter_map(|line| line.split_whitespace().next()) {
        assert_eq!(project.has(&format!("pages/volley-{verb}.1")), verb != "help", "{verb}");
    }
    assert_eq!(
        project.run("man history show").ok().stdout,
        project.read("pages/volley-history-show.1")
    );
    assert!(!project.read("pages/volley-task-show.1").contains("sudo"));
}

#[test]
fn the_manual_is_in_the_binary_and_needs_no_project() {
    let project = Project::empty().env("BOLT_PROJECT", "absent");
    let list = project.run("manual").ok().prints(&["\n  plans ", "\n  connections "]);
    list.never_shows("resume-design");
    let page = std::fs::read_to_string(format!("{REPOSITORY}/docs/reference/events.md")).unwrap();
    for name in ["events", "../reference/events.md#steps"] {
        assert_eq!(project.run(&format!("manual {name}")).ok().stdout, page);
    }
    project.run("manual resluts").failed().complains(&["no page 'resluts'", "'results'?"]);
    project.run("manual xyzzy").failed().complains(&["`volley manual` lists the pages"]);
}

#[test]
fn a_wrong_request_gets_a_hint() {
    let project = Project::empty();
    project.run("man plan rnu").failed().complains(&["`volley plan` has no verb", "'run'?"]);
    project.run("completions tcsh").failed().complains(&["bash, zsh, fish, powershell"]);
    project.write("file", "").run("man -o file").failed().complains(&["cannot write", "hint"]);
}
