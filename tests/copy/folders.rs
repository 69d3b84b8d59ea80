//! What a copy changes and reports, on this machine.

use serde_json::json;

use super::{error, foretold, project, run, sh, snapshot, write_plan};
use crate::support::assert_has;

const SITE: &str = "copy: demo/site, destination: '@/site'";

#[test]
fn a_folder_is_made_equal_and_then_left_alone() {
    let project = project();
    sh(
        &project,
        r#"cd files/site; mkdir empty; echo run >run.sh; chmod 755 run.sh
           for name in '-rf' "it's \$HOME" 'a\b *' 'é ' "$(printf '\377')"; do echo odd >"./$name"; done
           head -c 300000 /dev/urandom >large"#,
    );
    let value = foretold(&project, SITE);
    assert_has(
        value["_output"].as_str().unwrap(),
        &["changed @/site: 9 files written, 3 folders created\n", "\ncreated @/site/run.sh"],
    );
    assert_eq!((&value["written"][0], &value["written_count"]), (&json!("@/site"), &json!(12)));
    sh(&project, "diff -r files/site srv/site; test -x srv/site/run.sh; test ! -x srv/site/large");
    assert_eq!(foretold(&project, SITE)["_output"], "@/site is already as wanted");

    // The drift keeps the file's size and time.
    sh(
        &project,
        "cd srv/site; cp -p index.html ../old; echo two >index.html; touch -r ../old index.html
         rm ../old; chmod 664 index.html; chmod 640 run.sh; echo mine >css/extra; echo odd2 >'a\\b *'",
    );
    let untouched = snapshot(&project, "srv/site/css srv/site/large");
    let value = foretold(&project, SITE);
    assert_eq!(value["written"], json!([r"@/site/a\b *", "@/site/index.html", "@/site/run.sh"]));
    assert_has(
        value["diff"].as_str().unwrap(),
        &["+odd\n\n--- @/site/index.html\n+++ @/site/index.html\n@@ -1 +1 @@\n-two\n+one\n"],
    );
    assert_eq!(sh(&project, "cd srv/site; stat -c %a index.html run.sh | xargs"), "664 750");
    assert_eq!(snapshot(&project, "srv/site/css srv/site/large"), untouched);
    assert_eq!(project.list("../tmp"), [""; 0]);
}

#[test]
fn delete_removes_links_and_never_what_they_lead_to() {
    let project = project();
    sh(
        &project,
        "mkdir -p srv/outside srv/site/index.html/deep srv/site/old srv/site/lost+found
         echo kept >srv/outside/main.css; cd srv/site; echo lost >index.html/deep/file
         ln -s ../outside css; ln -s ../../outside old/link; mkfifo pipe; echo odd >'two\nlines'",
    );
    let outside = snapshot(&project, "srv/outside");
    assert_eq!(
        error(&foretold(&project, SITE)),
        "wrong-file-type: @/site/css is a link, not a folder."
    );

    let value = foretold(&project, &format!("{SITE}, delete: true, backup: true"));
    let removed =
        ["css", "index.html", "old", "pipe", "two\nlines"].map(|it| format!("@/site/{it}"));
    assert_eq!(value["removed"], json!(removed));
    sh(&project, "rmdir srv/site/lost+found; diff -r files/site srv/site; test ! -L srv/site/css");
    assert_eq!(snapshot(&project, "srv/outside"), outside);
    let backup = value["backup_path"].as_str().unwrap().replace('@', "srv");
    assert!(backup.starts_with("srv/.site."), "{backup}");
    let kept = format!("cd {backup}; stat -c %a .; cat index.html/deep/file; readlink css");
    assert_eq!(sh(&project, &kept), "700\nlost\n../outside");
}

#[test]
fn a_mode_is_that_of_plain_files_and_its_drift_is_put_right() {
    let project = project();
    sh(&project, "echo run >files/site/run.sh; chmod 700 files/site/run.sh");
    let keys = format!("{SITE}, mode: 0640");
    let modes = "cd srv/site; stat -c %a . css css/main.css run.sh | xargs";
    run(&project, &keys).ok();
    assert_eq!(sh(&project, modes), "750 750 640 750");
    sh(&project, "cd srv/site; chmod 2777 css; chmod 4666 css/main.css");
    let value = foretold(&project, &keys);
    assert_has(value["_output"].as_str().unwrap(), &["set mode 0640 on @/site/css/main.css"]);
    assert_eq!(sh(&project, modes), "750 2750 640 750");
}

#[test]
fn what_is_private_is_neither_shown_nor_opened() {
    let project = project();
    sh(
        &project,
        "cd files/site; mkdir -m 700 keys; echo hunter1 | tee key keys/inner; chmod 600 key
         mkdir -p ../../srv/site/keys",
    );
    let value = foretold(&project, SITE);
    assert_has(value["diff"].as_str().unwrap(), &["No diff for 2 files that other users may not"]);
    assert!(!value.to_string().contains("hunter1"), "{value}");
    assert_eq!(sh(&project, "cd srv/site; stat -c %a key keys/inner | xargs"), "600 600");

    sh(&project, "chmod 644 srv/site/key");
    let value = run(&project, SITE).ok().value("box");
    assert_has(value["warnings"][0].as_str().unwrap(), &["Other users can read", "site/key,"]);
    sh(&project, "echo hunter2 >files/site/key");
    assert_has(error(&run(&project, SITE).value("box")), &["file-not-private", "site/key,"]);
    let key = "copy: demo/site/key, destination: '@/site/key', mode: 0600, show_diff: true";
    assert_has(run(&project, key).value("box")["diff"].as_str().unwrap(), &["+hunter2"]);
    assert_eq!(sh(&project, "stat -c %a srv/site/key; ! grep -r hunter .volley"), "600");
}

#[test]
fn one_file_is_validated_and_backed_up() {
    let project = project();
    sh(&project, "echo old >srv/page; echo one >srv/wanted");
    let keys = "copy: demo/site/index.html, destination: '@/page', backup: true";
    let value = run(&project, &format!("{keys}, validate: 'echo no; grep two %s'")).value("box");
    assert_has(error(&value), &["validation-failed", "was left as it was.\nno"]);
    assert_eq!((&value["changed"], &value["written"]), (&json!(false), &json!([])));
    assert_eq!(sh(&project, "ls -A srv | xargs; cat srv/page"), "page wanted\nold");

    let value = foretold(&project, &format!("{keys}, validate: 'cmp %s $(dirname %s)/wanted'"));
    assert_eq!(value["_output"], "replaced @/page");
    assert_eq!(project.read(&value["backup_path"].as_str().unwrap().replace('@', "srv")), "old\n");
    assert_eq!((project.read("srv/page"), project.list("srv").len()), ("one\n".into(), 3));
}

#[test]
fn the_result_of_many_files_is_bounded() {
    let project = project();
    sh(
        &project,
        "cd files/site; for n in $(seq 450); do echo $n >a-page-with-a-long-name-$n; done",
    );
    run(&project, SITE).ok();
    sh(&project, "cd srv/site; for n in $(seq 450); do echo >a-page-with-a-long-name-$n; done");
    let value = run(&project, SITE).ok().value("box");
    sh(&project, "diff -r files/site srv/site");
    assert_eq!(value["written_count"], 450);
    assert!((100..450).contains(&value["written"].as_array().unwrap().len()));
    assert!(value["_output"].as_str().unwrap().ends_with("\nand 430 more"));
    assert!(
        value["diff"].as_str().unwrap().ends_with("\nNo diff for 430 files beyond those above.\n")
    );
}

#[test]
fn the_summary_of_a_dry_run_has_the_diffs_with_credentials_masked() {
    let project = project();
    sh(
        &project,
        "cp -R files/site srv; echo 'password = hunter2' | tee srv/site/index.html srv/site/css/main.css",
    );
    write_plan(&project, "box", SITE);
    let heading = format!("+++ {}/site/css/main.css", project.absolute("srv"));
    project
        .run("plan run demo::copy --noop")
        .ok()
        .prints(&["Dry run: this would change.", "would replace", &heading, "+red", "+one"])
        .never_shows("hunter2");
}

#[test]
fn a_rollout_and_its_events_know_whether_a_copy_changed_anything() {
    let project = project();
    sh(&project, "cp -R files/site srv/box");
    let plan = format!(
        "steps:
           - targets: both
             rollout:
               steps:
                 - {{name: site, copy: demo/site, destination: '{}/{{{{ target.name }}}}'}}
                 - {{command: 'echo {{{{ target.name }}}} >>restarted', when: '{{{{ site.changed }}}}'}}",
        project.absolute("srv")
    );
    project.plan("roll", &plan).run("plan run demo::roll --events events").ok();
    assert_eq!(project.read("restarted"), "box2\n");
    assert_has(project.read("events"), &[r#""action":"copy""#, r#""written_count":4"#]);
}
