//! Every fenced block of the manual is tried: here, by its language, or by a test of its own.

mod form;
mod own_tests;
pub mod page;
mod references;

use std::path::Path;

use crate::support::{Outcome, Project, REPOSITORY};
use page::{Block, Page, captures};

/// Their blocks draw, build, package or measure Volley.
const OTHER_PAGES: [&str; 4] = [
    "docs/internals/design.md",
    "docs/guides/install.md",
    "docs/internals/resume-design.md",
    "docs/speed.md",
];

const LOG_SAMPLE: &str = "it is a sample of the records that tests/logs.rs checks";

/// The blocks that `try_block` leaves alone: the page, how the block starts, and what tries it.
const EXCEPTIONS: [(&str, &str, &str); 21] = [
    ("adding-a-task", "{\n  \"description\"", "tables::guide"),
    ("adding-a-task", "#!/bin/sh", "tables::guide"),
    ("adding-a-task", "task: link", "tables::guide"),
    ("builtin-tasks", "lock: ops's run", "it is a sample of a message that service::claims checks"),
    ("check", "syntax: jinja", "check::command, which expects its errors"),
    ("check", "$ volley check demo::restart", "check::command"),
    ("check", "{\n  \"yaml.schemas\"", "schemas"),
    ("connection-problems", "Cannot connect to", "own_tests"),
    ("connections", "2 hosts are not", "ssh_config::new_hosts"),
    ("endpoint", "[{\"action\"", "own_tests"),
    ("lab", "apt-get install", "own_tests"),
    ("logs", "09:30:12.101", LOG_SAMPLE),
    ("logs", "09:31:40.310", LOG_SAMPLE),
    ("logs", "09:32:05.004", LOG_SAMPLE),
    ("logs", "2026-03-02T", LOG_SAMPLE),
    ("projects", "bolt-project.yaml ", "it is a list of folders"),
    ("puppetdb", "groups:", "puppetdb::selection"),
    ("results", "{\n  \"items\"", "own_tests"),
    ("tasks", "{\n  \"description\"", "own_tests"),
    ("tasks", "#!/bin/sh", "own_tests"),
    ("windows", "param(", "own_tests"),
];

/// examples/shop, with what else the manual speaks of. No target can be reached, not even one
/// that an example makes up, since the `ssh` program is `false`.
fn stand_in() -> Project {
    let project = Project::empty();
    project.copy_from(&Path::new(REPOSITORY).join("examples/shop"), str::to_owned);
    project
        .write(
            "inventory.yaml",
            "config: {ssh: {native-ssh: true, ssh-command: 'false'}}\n\
             groups: [{name: web, targets: [web1, web2]}]\ntargets: [lb1, cp, puppet1]\n",
        )
        .write("modules/demo/tasks/mark.sh", "")
        .write("tasks/greet.sh", "")
        .plan("deploy", "parameters: {targets: {type: TargetSpec}}\nsteps: []");
    project
}

/// `Err` is why the example is wrong.
type Verdict = Result<(), String>;

fn expect(is_right: bool, outcome: &Outcome) -> Verdict {
    if is_right { Ok(()) } else { Err(format!("{}{}", outcome.stdout, outcome.stderr)) }
}

fn is_clean(outcome: Outcome) -> Verdict {
    expect(outcome.status == 0 && outcome.stderr.is_empty(), &outcome)
}

/// Its task or plan, parameters and flags are all accepted, so that it fails only in connecting.
fn gets_as_far_as_its_targets(mut words: Vec<String>) -> Verdict {
    while let Some(at) = words.iter().position(|it| it == "-t" || it == "--targets") {
        words.drain(at..at + 2);
    }
    let flags = ["--targets", "web1"].map(String::from);
    let outcome = stand_in().start_with(&[&flags[..], &words].concat(), "typed\n").finish();
    let printed = format!("{}{}", outcome.stdout, outcome.stderr);
    expect(outcome.status == 0 || printed.contains("Cannot connect"), &outcome)
}

/// The project is looked for only once the command line has been accepted, and is missing.
fn parses(words: &[String]) -> Verdict {
    let project =
        Project::empty().env("BOLT_PROJECT", "absent").env("ALL_PROXY", "http://127.0.0.1:1");
    let outcome = project.start_with(words, "").finish();
    expect(outcome.status == 0 || outcome.stderr.contains("there is no project folder"), &outcome)
}

fn try_command(line: &str) -> Verdict {
    let own = fancy_regex::Regex::new(r"<\(.*\)").unwrap().replace(line, "/dev/stdin");
    let words = shlex::split(&own).ok_or("its quotes do not close")?;
    match Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["volley", _, "run" | "upload" | "download", ..] => {
            gets_as_far_as_its_targets(words[1..].to_vec())
        }
        ["volley", ..] => parses(&words[1..]),
        // These build and test Volley, and are what tests/run and tests/install.sh do.
        ref words => {
            let scripts = captures(r"((?:\btests|\.ci)/[\w./]+)", line);
            let exists = |path: &String| Path::new(REPOSITORY).join(path).is_file();
            let is_known = words.contains(&"cargo") || !scripts.is_empty();
            match words.is_empty() || is_known && scripts.iter().all(exists) {
                true => Ok(()),
                false => Err("it is not volley, cargo or a script in tests/ or .ci/".into()),
            }
        }
    }
}

fn passes_check(file: &str, text: &str) -> Verdict {
    is_clean(stand_in().write(file, text).run(&format!("check --strict {file}")))
}

fn try_yaml(text: &str) -> Verdict {
    let has = |key: &str| text.lines().any(|line| line.starts_with(&format!("{key}:")));
    if has("steps") {
        passes_check("plans/example.yaml", text)
    } else if has("  expect") {
        let project = Project::empty();
        project.copy_from(&Path::new(REPOSITORY).join("examples/shop"), str::to_owned);
        is_clean(project.write("tests/example.yaml", text).run("plan test tests/example.yaml"))
    } else if text.starts_with("- ") {
        let steps = match text.contains("{{ target.") && !text.contains("rollout:") {
            true => format!(
                "- targets: web\n  rollout:\n   steps:\n    {}",
                text.replace('\n', "\n    ")
            ),
            false => text.into(),
        };
        let head = "syntax: jinja\nparameters: {pattern: {}, log: {}, workers: {}}";
        passes_check("plans/example.yaml", &format!("{head}\nsteps:\n{steps}"))
    } else if has("name") {
        passes_check("bolt-project.yaml", text)
    } else {
        let project = stand_in();
        project.write("inventory.yaml", text);
        is_clean(project.run("check --strict inventory.yaml"))?;
        is_clean(project.run("inventory show --detail"))
    }
}

fn try_block(block: &Block) -> Verdict {
    let text = &block.text;
    match block.language.as_str() {
        "sh" | "console" => block
            .commands()
            .iter()
            .try_for_each(|(line, _)| try_command(line).map_err(|why| format!("{line}\n{why}"))),
        "yaml" => try_yaml(text),
        "puppet" => {
            let name = captures(r"^plan demo::(\w+)", text).pop().ok_or("no plan of demo")?;
            passes_check(&format!("modules/demo/plans/{name}.pp"), text)
        }
        "ssh_config" => is_clean(
            Project::named()
                .write("../home/.ssh/config", text)
                .run("inventory show --detail -t a.internal"),
        ),
        _ => Err("nothing tries this block; give it a test, and a row in EXCEPTIONS".into()),
    }
}

#[test]
fn every_block_is_tried() {
    let (mut faults, mut unused) = (Vec::new(), EXCEPTIONS.to_vec());
    for page in Page::all().iter().filter(|page| !OTHER_PAGES.contains(&page.path.as_str())) {
        let own_tests =
            [crate::tutorial::runs, crate::three_tier::runs, crate::regions::guide::runs];
        let has_own_test = |block: &Block| own_tests.iter().any(|runs| runs(block));
        for block in page.blocks.iter().filter(|block| !has_own_test(block)) {
            let is_it = |(name, start, _): &(&str, &str, &str)| {
                page.stem() == *name && block.text.starts_with(start)
            };
            if let Some(at) = unused.iter().position(is_it) {
                unused.remove(at);
            } else if let Err(why) = try_block(block) {
                faults.push(format!("{}: {why}", block.place));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert_eq!(unused, [], "no block is like these");
}

#[test]
fn a_wrong_block_is_noticed() {
    for (language, text) in [
        ("sh", "volley history list --frist 3"),
        ("sh", "volley task run package action=isntall name=shop -t web"),
        ("console", "$ volley plan run shop::upgrade -t web"),
        ("sh", "tests/absent"),
        ("sh", ".ci/absent"),
        ("sh", "make"),
        ("yaml", "groups: [{name: web, hosts: [a]}]"),
        ("yaml", "steps: [{task: absent, targets: web}]"),
        ("yaml", "- {command: '{{ absent }}', targets: web}"),
        ("yaml", "name: shop\nconcurency: 3"),
        ("yaml", "- name: it\n  plan: shop::upgrade\n  expect: {status: success}"),
        ("puppet", "plan demo::it() { return $absent }"),
        ("ssh_config", "Port many"),
        ("toml", ""),
    ] {
        let block = Block { place: String::new(), language: language.into(), text: text.into() };
        assert!(try_block(&block).is_err(), "{text}");
    }
}
