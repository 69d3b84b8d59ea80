//! Copies that are killed, or whose source or destination changes under them.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::json;

use super::{error, project, run, sh, write_plan};
use crate::support::fleet::{fleet, take_log};
use crate::support::{Project, REPOSITORY, assert_has, wait_until};

const SITE: &str = "copy: demo/site, destination: '@/site', delete: true";

/// Has the target run `script` in the project's folder just before its first call of `program`.
fn before_first(project: Project, program: &str, script: &str) -> Project {
    let folder = project.absolute("");
    let wrapper = format!(
        "#!/bin/sh\nif /bin/mkdir {folder}/once 2>/dev/null; then (cd {folder}; {script}); fi\n\
         exec /usr/bin/{program} \"$@\"\n"
    );
    sh(project.write(&format!("bin/{program}"), wrapper), "chmod +x bin/*");
    project.env("PATH", &format!("{folder}/bin:/usr/bin:/bin"))
}

#[test]
fn only_what_differs_is_sent_and_a_change_after_the_listing_is_noticed() {
    // Only the task that changes something calls mktemp.
    let script = "find $PT__installdir/copy_helpers/files/content -type f -printf %f >sent
                  echo drift >srv/site/css/main.css";
    let project = before_first(project(), "mktemp", script);
    sh(&project, "cp -R files/site srv; echo two >srv/site/index.html");
    assert_eq!(run(&project, SITE).ok().value("box")["written_count"], 2);
    assert_eq!(project.read("sent"), "index.html");
    sh(&project, "diff -r files/site srv/site");
    assert_eq!(project.list("../tmp"), [""; 0]);
}

#[test]
fn a_source_that_changes_during_the_step_is_not_sent() {
    let project = before_first(project(), "stat", "echo newer >files/site/index.html");
    assert_has(run(&project, SITE).failed().error("box"), &["READ_ERROR", "index.html"]);
    assert_eq!(project.list("srv"), [""; 0]);
}

#[test]
fn a_folder_that_is_swapped_for_a_link_is_not_followed() {
    let swap = "mv srv/site/css srv/moved; ln -s ../outside srv/site/css";
    let project = before_first(project(), "mv", swap);
    sh(&project, "mkdir -p srv/site/css srv/outside; touch srv/site/css/old srv/outside/old");
    let value = run(&project, SITE).failed().value("box");
    assert_has(error(&value), &["destination-changed", "A part of the copy has been made."]);
    assert_eq!((&value["changed"], &value["written"]), (&json!(true), &json!(null)));
    assert_eq!(project.list("srv/outside"), ["old"]);
}

#[test]
fn a_resume_collects_the_true_result_after_volley_is_killed() {
    let hold = "touch held; while [ -e held ]; do sleep 0.02; done";
    let project = before_first(project(), "mv", hold);
    write_plan(&project, "box", SITE);
    let running = project.start("plan run demo::copy");
    wait_until("the copy is about to rename", || project.has("held"));
    running.signal(Signal::SIGKILL);
    running.finish();
    assert!(!project.has("srv/site"));
    fs::remove_file(project.path("held")).unwrap();
    let value = project.json("plan resume").ok().value("box");
    assert_eq!((&value["changed"], &value["written_count"]), (&json!(true), &json!(4)));
    sh(&project, "diff -r files/site srv/site");
}

#[test]
fn a_copy_that_is_killed_on_the_target_is_finished_by_the_next() {
    // It kills the task, with any subshell of that between it and the wrapper.
    let kill = "doomed=$$ pid=$PPID
                while grep -qa change.sh /proc/$pid/cmdline; do
                  doomed=\"$pid $doomed\" pid=$(cut -d ' ' -f 4 /proc/$pid/stat)
                done; kill -9 $doomed";
    let project = before_first(project(), "mv", kill);
    let scratch = project.absolute("scratch");
    let project = project.env("TMPDIR", &scratch);
    sh(&project, "mkdir scratch; cp -R files/site srv; echo old >srv/site/index.html");
    let value = run(&project, SITE).failed().value("box");
    assert!(value.get("changed").is_none(), "{value}");
    assert_eq!(
        (project.read("srv/site/index.html"), project.list("srv/site").len()),
        ("old\n".into(), 3)
    );
    let value = project.json("plan resume").ok().value("box");
    assert_eq!((&value["changed"], &value["removed_count"]), (&json!(true), &json!(0)));
    sh(&project, "diff -r files/site srv/site");
}

#[test]
fn the_copy_in_the_sample_of_journal_format_2_is_replayed_unless_it_has_changed() {
    let project = fleet(1);
    project.copy_from(format!("{REPOSITORY}/tests/rollouts/format-2").as_ref(), str::to_owned);
    sh(&project, "mkdir .volley; mv runs .volley");
    let resume = "plan resume 20261231-075000-000";
    let page = project.read("files/site/index.html");
    let plan = project.read("plans/copy.yaml");
    project.write("files/site/index.html", "other").json(resume).failed().prints(&["have changed"]);
    project.write("files/site/index.html", page);
    project.write("plans/copy.yaml", plan.replace("0644", "0600")).run(resume).failed();
    assert_eq!(take_log(&project), "");

    // The sample was made by root, and a login is among what an action rests on.
    let flags = if nix::unistd::geteuid().is_root() { "" } else { "--accept-changes" };
    project.write("plans/copy.yaml", plan).run(&format!("{resume} {flags}")).ok();
    assert_eq!(take_log(&project), "wrote 2");
}
