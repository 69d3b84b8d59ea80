//! The journal's file: who may have it, and what happens when it is damaged or cannot be written.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{fleet, kind, latest_id, latest_journal, remove, roll, take_log, wait_for_log};
use crate::support::{Project, REPOSITORY, assert_has};

/// A run in which `web1` is done, `web2` has been rolled back and `web3` is skipped.
fn halted() -> (Project, String) {
    let project = fleet(3);
    roll(&project, "batch: 1");
    project.write("fail-web2-b", "").run("plan run demo::roll").failed();
    remove(&project, "fail-web2-b");
    take_log(&project);
    let journal = fs::read_to_string(latest_journal(&project)).unwrap();
    (project, journal)
}

const THE_REST: &str = "web2 a, web2 b, web3 a, web3 b, lb after";

#[test]
fn is_private_and_ignored_by_git() {
    let (project, _) = halted();
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([project.path(".volley"), latest_journal(&project)].map(mode), [0o700, 0o600]);
    assert_eq!(project.read(".volley/.gitignore"), "*\n");
}

#[test]
fn a_torn_last_line_is_tolerated() {
    let (project, journal) = halted();
    for cut in [1, 2, 30] {
        fs::write(latest_journal(&project), &journal[..journal.len() - cut]).unwrap();
        project.run("plan resume").ok();
        assert_eq!(take_log(&project), THE_REST);
        project.run("history show").ok().prints(&["The run succeeded"]);
    }
}

#[test]
fn other_damage_is_named_and_nothing_runs() {
    let (project, journal) = halted();
    let lines = Vec::from_iter(journal.split_inclusive('\n'));
    let with = |index: usize, line: &str| {
        [&lines[..index], &[line], &lines[index + 1..]].concat().concat()
    };
    let last = lines.len() - 1;
    for (text, cause) in [
        (with(4, ""), "line 5: it was written as line 6".to_owned()),
        (
            with(4, &lines[4].replace("web1", "web3")),
            "line 5: it does not match its checksum".into(),
        ),
        (with(4, "\0\0\0\n"), "line 5: it is not JSON".into()),
        (with(4, &lines[4][..40]), "line 5: it is not JSON".into()),
        (with(last, "{\"version\":1,\n"), format!("line {}: it is not JSON", last + 1)),
        (
            with(0, &lines[0].replace(r#""version":2"#, r#""version":3"#)),
            "the format 3, which is newer".into(),
        ),
    ] {
        fs::write(latest_journal(&project), &text).unwrap();
        for verb in ["plan resume", "history show"] {
            assert_eq!(
                kind(&project.json(verb).failed().prints(&[&cause])),
                "volley/journal-error"
            );
        }
        project.run("history list").ok().prints(&["unreadable", &cause]);
        assert_eq!(fs::read_to_string(latest_journal(&project)).unwrap(), text);
    }
    fs::write(latest_journal(&project), "").unwrap();
    project.run("plan resume").failed().complains(&["has no run to resume"]);
    let line = format!("plan resume {}", latest_id(&project));
    project.run(&line).failed().complains(&["died before it did anything"]);
    assert_eq!(take_log(&project), "");
}

#[test]
fn two_resumes_of_one_run_cannot_both_proceed() {
    let (project, _) = halted();
    let first = project.write("hold-web2-a", "").start("plan resume");
    wait_for_log(&project, "web2 a");
    project.run("plan resume").failed().complains(&["is still going on"]);
    project.run("history show").ok().prints(&["web2: running", "The run is running"]);
    project.run("history prune --keep 0").ok().prints(&["Removed 0 runs"]);
    remove(&project, "hold-web2-a");
    first.finish().ok();
    assert_eq!(take_log(&project), THE_REST);
}

#[test]
fn one_that_cannot_be_written_stops_new_work() {
    let project = fleet(30);
    project.plan("each", r#"steps: [{targets: web, rollout: {batch: 1, steps: [{command: "echo {{ target.name }} >>log"}]}}]"#);
    let project = project.wrapped_in(&[
        "sh",
        "-c",
        r#"[ -e roomy ] || ulimit -f 12; exec "$@" >/dev/null"#,
        "sh",
    ]);
    project
        .run("plan run demo::each")
        .failed()
        .complains(&["nothing more was started", "cannot be written: File too large"]);
    let (done, journal) = (
        project.read("log").lines().count(),
        fs::read_to_string(latest_journal(&project)).unwrap(),
    );
    assert!((1..30).contains(&done));
    assert_eq!(
        journal
            .split_inclusive('\n')
            .filter(|it| it.contains(r#""type":"intent""#) && it.ends_with('\n'))
            .count(),
        done
    );

    project.write("roomy", "").run("plan resume").ok();
    assert_eq!(
        take_log(&project),
        Vec::from_iter((1..=30).map(|it| format!("web{it}"))).join(", ")
    );
}

#[test]
fn one_that_cannot_be_made_stops_the_run_before_it_starts() {
    let project = fleet(1);
    let outcome = project.write(".volley/runs", "").json("task run demo::mark -t web").failed();
    assert_eq!((kind(&outcome), take_log(&project)), ("volley/journal-error".into(), "".into()));
}

/// A sample may never be rewritten: it stands for what users have on their disks.
fn sample(format: usize) -> Project {
    let project = fleet(3);
    let folder = format!("{REPOSITORY}/tests/rollouts/format-{format}");
    project.copy_from(folder.as_ref(), str::to_owned);
    fs::create_dir(project.path(".volley")).unwrap();
    fs::rename(project.path("runs"), project.path(".volley/runs")).unwrap();
    project
}

#[test]
fn format_2_can_be_read_and_resumed() {
    let project = sample(2);
    let shown = project.json("history show").ok().document();
    assert_eq!((&shown["status"], &shown["attempts"]), (&"failed".into(), &3.into()));
    let differences = |key: &str| {
        let outcome = project.json(&format!("plan resume key={key}"));
        outcome.document()["details"]["changes"].to_string()
    };
    assert_has(differences("hunter23"), &["another value of the parameter key"]);
    let script = project.read("scripts/hello.sh");
    project.write("scripts/hello.sh", script.clone() + "#");
    let changes = differences("hunter22");
    assert!(
        changes.contains("hello.sh have changed") && !changes.contains("another value"),
        "{changes}"
    );
    // The sample was made by root, and a login is among what an action rests on.
    let flags = if nix::unistd::geteuid().is_root() { "" } else { "--accept-changes" };
    project
        .write("scripts/hello.sh", script)
        .run(&format!("plan resume key=hunter22 {flags}"))
        .ok();
    assert_eq!(take_log(&project), "drain web3, deploy web3, admit web3, after");
}

#[test]
fn format_1_can_be_read_and_resumed() {
    let project = sample(1);
    let shown = project.json("history show").ok().document();
    assert_eq!(
        (&shown["id"], &shown["status"], &shown["attempts"]),
        (&latest_id(&project).into(), &"failed".into(), &2.into())
    );
    // The run uploaded this, and has lost the copy that it downloaded.
    project.write("copy.sh", "").run("plan resume key=hunter22").ok();
    assert_eq!(take_log(&project), "lb drain-web3, web3 a, lb after");
}
