//! Uploads and downloads lose nothing, and have the same outcome each time. Nothing that a task
//! prints hides its failure.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use crate::support::{Lab, Project, Sshd, assert_has};

fn mode(project: &Project, path: &str) -> u32 {
    fs::metadata(project.path(path)).unwrap().mode() & 0o7777
}

fn chmod(project: &Project, path: &str, mode: u32) {
    fs::set_permissions(project.path(path), Permissions::from_mode(mode)).unwrap();
}

/// Every file under a folder, hidden ones too, as `PATH=CONTENT`.
fn files(project: &Project, folder: &str) -> Vec<String> {
    let root = project.path(folder);
    let entries = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().map(Result::unwrap);
    let describe = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(&root).unwrap().display().to_string();
        format!("{name}={}", fs::read_to_string(entry.path()).unwrap())
    };
    entries.filter(|entry| entry.file_type().is_file()).map(describe).collect()
}

fn upload(project: &Project, source: &str, destination: &str) -> crate::support::Outcome {
    let tmp = project.absolute("../tmp");
    project.json(&format!("file upload {source} {tmp}/{destination} -t box"))
}

#[test]
#[ignore = "needs sshd and PowerShell; use tests/run"]
fn powershell_targets_are_treated_alike() {
    let sshd = Sshd::start("");
    check_replacing(&sshd.powershell_project());
    check_repeating(&sshd.powershell_project());
    check_writing_a_secret(&sshd.powershell_project());
}

#[test]
fn a_replaced_file_keeps_its_mode_and_its_links() {
    let project = Project::local();
    check_replacing(&project);

    symlink("private", project.path("../tmp/followed")).unwrap();
    project.write("new", vec![b'x'; 1 << 20]);
    upload(&project, "new", "followed").ok();
    assert!(project.path("../tmp/followed").is_symlink());
    assert_eq!(project.read("../tmp/private").len(), 1 << 20);

    let private = project.absolute("../tmp/private");
    chmod(&project, "../tmp/private", 0o640);
    let plan = format!("plan demo::write() {{ write_file('text', '{private}', 'box') }}");
    project.write("plans/write.pp", plan).run("plan run demo::write").ok();
    assert_eq!(project.read("../tmp/private"), "text");
    assert_eq!(mode(&project, "../tmp/private"), 0o640);

    symlink("loop", project.path("../tmp/loop")).unwrap();
    assert_has(upload(&project, "new", "loop").failed().error("box"), &["form a loop"]);
    fs::hard_link(project.path("../tmp/private"), project.path("../tmp/twin")).unwrap();
    assert_has(upload(&project, "new", "twin").failed().error("box"), &["hard links"]);
    assert_eq!(files(&project, "../tmp"), ["private=text", "twin=text"]);
}

fn check_replacing(project: &Project) {
    project.write("new", "new").write("../tmp/private", "old");
    chmod(project, "../tmp/private", 0o600);
    upload(project, "new", "private").ok();
    assert_eq!(files(project, "../tmp"), ["private=new"]);
    assert_eq!(mode(project, "../tmp/private"), 0o600);

    symlink("private", project.path("../tmp/link")).unwrap();
    let outcome = upload(project.write("new", "newer"), "new", "link");
    assert_eq!(outcome.status, project.pick(0, 1), "{outcome:?}");
    assert_eq!(project.read("../tmp/private"), project.pick("newer", "new"));
    assert!(project.path("../tmp/link").is_symlink());
    assert_eq!(project.list("../tmp"), ["link", "private"]);
}

#[test]
fn a_secret_is_not_written_to_a_file_that_all_can_read() {
    check_writing_a_secret(&Project::local());
}

fn check_writing_a_secret(project: &Project) {
    let open = project.write("../tmp/open", "old").absolute("../tmp/open");
    chmod(project, "../tmp/open", 0o644);
    let body = format!(r#"write_file("pw=${{pw.unwrap}}", '{open}', 'box')"#);
    project.write("plans/write.pp", format!("plan demo::write(Sensitive $pw) {{ {body} }}"));
    let error = project.json("plan run demo::write pw=hunter2").failed().error("box");
    assert_has(error, &["every user can read"]);
    assert_eq!(files(project, "../tmp"), ["open=old"]);
}

#[test]
fn a_folder_has_the_same_outcome_each_time() {
    check_repeating(&Project::local());

    for (source, destination, lands_in) in [
        ("site", "site/", "site"),
        ("site/", "www", "www"),
        ("site", "", "site"),
        ("site/.", "www", "www"),
        ("demo/site/.", "www", "www"),
    ] {
        let project = Project::local();
        for folder in ["site", "files/site"] {
            project.write(&format!("{folder}/a"), "1").write(&format!("{folder}/site/b"), "2");
        }
        let expected = [format!("{lands_in}/a=1"), format!("{lands_in}/site/b=2")];
        for _ in 0..3 {
            upload(&project, source, destination).ok();
            assert_eq!(files(&project, "../tmp"), expected, "{source} to {destination}");
        }
        if source.ends_with('.') {
            upload(project.write("site/a", "3").write("files/site/a", "3"), source, "www").ok();
            assert_eq!(files(&project, "../tmp"), ["www/a=3", "www/site/b=2"], "{source}");
        }
    }
}

fn check_repeating(project: &Project) {
    project.write("site/a", "1").write("site/css/b", "2");
    upload(project, "site", "site").ok();
    upload(project, "site", "www").ok();
    upload(project, "site", "www").ok();
    project.write("site/a", "3").write("site/css/c", "4").write("../tmp/site/mine", "5");
    chmod(project, "../tmp/site/a", 0o600);
    upload(project, "site", "site").ok();
    assert_eq!(mode(project, "../tmp/site/a"), 0o600);
    let error = upload(project, "site", "www").failed().error("box");
    assert_has(error, &["may be an earlier copy", "(to update it, end the source with /."]);
    assert_eq!(
        files(project, "../tmp"),
        ["site/a=3", "site/css/b=2", "site/css/c=4", "site/mine=5", "www/a=1", "www/css/b=2"]
    );
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn another_users_file_stays_that_users() {
    let lab = Lab::up("apt", 1);
    let project = lab.project();
    project.write("conf/key", "new").write("conf/added", "new");
    lab.on(1, "mkdir /opt/busybox; busybox --install -s /opt/busybox; usermod -s /bin/bash root");
    for tools in ["/usr/bin", "/opt/busybox"] {
        lab.on(
            1,
            &format!(
                "echo 'PATH={tools}:$PATH' >/root/.bashrc; rm -rf /srv/conf
                install -d -o app -g guest -m 2777 /srv/conf; cd /srv/conf
                install -o app -g app -m 600 /etc/hostname key; echo root >/root/own
                ln -s /root/own planted; chown -h app planted"
            ),
        );
        let error = |line: &str| project.json(&format!("{line} -t h1")).failed().error("h1");
        assert_has(error("file upload conf/key /srv/conf -u deploy"), &["cannot be kept"]);
        assert_has(error("file upload conf/key /srv/conf/planted -u root"), &["not that user's"]);
        assert_eq!(lab.on(1, "cmp /etc/hostname /srv/conf/key; cat /root/own"), "root");
        for source in ["conf/key /srv/conf/key", "conf /srv/conf"] {
            lab.on(1, "echo old >/srv/conf/key");
            project.run(&format!("file upload {source} -t h1 -u root")).ok();
            let state = lab.on(1, "cd /srv/conf; stat -c '%U:%G %a' key; cat key");
            assert_eq!(state, "app:app 600\nnew", "{tools}");
        }
        assert_eq!(lab.on(1, "ls -A /srv/conf"), "added\nkey\nplanted");
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_file_keeps_the_attributes_that_busybox_cannot_copy() {
    let lab = Lab::up("apt", 1);
    let project = lab.project();
    project.write("page", "uploaded");
    lab.on(
        1,
        "cd /srv; echo old >f; setfacl -m u:app:rw f; setfattr -n user.tag -v 'a b' f
         setcap cap_net_bind_service=ep f
         for tool in cp ls mv; do busybox ln -sf /bin/busybox /usr/bin/$tool; done",
    );
    let attributes = || lab.on(1, "cd /srv; getfattr -d -m - -e hex f");
    let before = attributes();
    assert_has(&before, &["posix_acl_access", "user.tag", "capability"]);
    for (line, content) in
        [("file upload page /srv/f", "uploaded"), ("task run file path=/srv/f content=new", "new")]
    {
        project.run(&format!("{line} -t h1 -u root")).ok();
        assert_eq!(lab.on(1, "cat /srv/f"), content);
        assert_eq!(attributes(), before, "{line}");
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn an_upload_heeds_a_default_access_list_and_keeps_capabilities() {
    let lab = Lab::up("apt", 1);
    let project = lab.project();
    project.write("site/page", "new");
    chmod(&project, "site", 0o755);
    chmod(&project, "site/page", 0o644);
    lab.on(1, "mkdir -p /srv/shut/site; setfacl -R -d -m o::-,u:app:rw /srv/shut; mkdir /srv/open
               setfacl -d -m o::rx /srv/open; mkdir /srv/open/site; setfacl -d -m o::- /srv/open/site");
    for line in
        ["site/page /srv/shut/page", "site /srv/shut/new", "site /srv/shut", "site /srv/open"]
    {
        project.run(&format!("file upload {line} -t h1 -u root")).ok();
    }
    let modes = "cd /srv/shut; echo $(stat -c %a page new new/page site/page ../open/site/page)";
    assert_eq!(lab.on(1, modes), "640 750 640 640 640");

    lab.on(
        1,
        "install -d -o guest /srv/own; install -o guest -g guest /bin/true /srv/own/program
               setcap cap_net_bind_service=ep /srv/own/program",
    );
    let upload =
        |user| project.json(&format!("file upload site/page /srv/own/program -t h1 -u {user}"));
    assert_has(upload("guest").failed().error("h1"), &["the capabilities of /srv/own/program"]);
    lab.on(1, "cmp /bin/true /srv/own/program");
    upload("root").ok();
    assert_eq!(
        lab.on(1, "cd /srv/own; getcap program; cat program"),
        "program cap_net_bind_service=ep\nnew"
    );
}

#[test]
fn a_source_that_changes_during_a_step_is_not_sent() {
    for size in [10, 1 << 20] {
        let project = Project::local();
        project.write("app", vec![b'1'; size]);
        // The second target's shell starts after the first has its copy, and rebuilds the source.
        let rebuild = "[ ! -e copy ] || { tr 1 2 <app >next; mv next app; }\nshift\nexec \"$@\"";
        project.write("become", rebuild).write(
            "inventory.yaml",
            "config: {transport: local, local: {run-as: other, run-as-command: [sh, become]}}\n\
             targets: [{name: box}, {name: box2}, {name: box3}]",
        );
        let outcome = project.json("file upload app copy -t all -c 1").failed();
        assert_has(outcome.error("box3"), &["READ_ERROR", "has changed"]);
        assert!(project.read("copy") == "1".repeat(size));
        assert!(project.list("").iter().all(|name| !name.starts_with(".volley-")));
    }
}

#[test]
fn a_run_never_deletes_what_it_has_downloaded() {
    let project = Project::local();
    project.write("a/log", "a").write("b/log", "b").write("b/other", "o").write(
        "plans/each.pp",
        "plan demo::each() {
           return get_targets('both').map |$it| { download_file('a/log', 'each', $it).first['path'] }
         }",
    );
    let paths = project.json("plan run demo::each").ok().document();
    assert_eq!(paths[0], project.absolute("downloads/each/box/log"));
    assert_eq!(files(&project, "downloads/each"), ["box/log=a", "box2/log=a"]);

    let step = |source| format!("- {{download: {source}, destination: steps, targets: box}}\n");
    let steps = format!("steps:\n{}", ["a/log", "b/other", "a/log", "b/log"].map(step).concat());
    project.write("plans/bolt.yaml", &steps).plan("jinja", &steps);
    for plan in ["bolt", "jinja"] {
        let error = project.json(&format!("plan run demo::{plan}")).failed().error("box");
        assert_has(error, &["this run has already downloaded", "a destination of its own"]);
        assert_eq!(files(&project, "downloads/steps"), ["box/log=a", "box/other=o"]);
    }
}

#[test]
fn the_last_copy_stays_until_a_new_one_has_arrived() {
    let project = Project::local();
    project.plan("fetch", "steps: [{download: data, destination: last, targets: 'box,down'}]");
    project.write("downloads/last/down/data/a", "only copy");
    project.write("data/a", "1").write("data/b", "1").run("plan run demo::fetch").failed();
    let first = ["box/data/a=1", "box/data/b=1", "down/data/a=only copy"];
    assert_eq!(files(&project, "downloads/last"), first);

    // The loop fails the download after some of its files have come.
    symlink(".", project.path("data/loop")).unwrap();
    project.write("data/a", "2").run("plan run demo::fetch").failed();
    assert_eq!(files(&project, "downloads/last"), first);

    fs::remove_file(project.path("data/loop")).unwrap();
    fs::remove_file(project.path("data/b")).unwrap();
    project.run("plan run demo::fetch").failed();
    assert_eq!(files(&project, "downloads/last"), ["box/data/a=2", "down/data/a=only copy"]);
}

#[test]
fn noise_hides_no_error() {
    let project = Project::local();
    project.task("say", "{}", "cat said");
    let error = r#"{"_error": {"msg": "disk full", "kind": "demo/full"}}"#;
    for (said, expected) in [
        (format!("Reading lists\n{error}\n"), "demo/full -: disk full"),
        (format!("{error}\r\nbye\r\n"), "demo/full -: disk full"),
        (format!("\u{FEFF}{error}\r\n"), "demo/full -: disk full"),
        (error[..30].to_owned(), "an `_error` that is not valid JSON"),
        (format!("{}{error}", "noise\n".repeat(100)), "cut short before an `_error`"),
    ] {
        let outcome = project.write("said", said).json("task run demo::say -t box --max-output 99");
        assert_has(outcome.failed().error("box"), &[expected]);
    }
}

#[test]
fn nothing_is_decided_on_a_changed_that_could_not_be_read() {
    let project = Project::local();
    project.task("say", "{}", r#"echo Reading lists; echo '{"changed": true}'"#);
    let steps = |when: &str| {
        format!(
            "steps:\n- {{name: said, task: demo::say, targets: box}}\n\
             - {{command: touch restarted, targets: box, when: {when}}}"
        )
    };
    project.plan("jinja", &steps("'{{ said.changed }}'"));
    project.write("plans/bolt.yaml", steps("$said.changed")).write(
        "plans/puppet.pp",
        "plan demo::puppet() {
           if run_task('demo::say', 'box').first['changed'] { run_command('touch restarted', 'box') }
         }",
    );
    for plan in ["jinja", "bolt", "puppet"] {
        let outcome = project.run(&format!("plan run demo::{plan}")).failed();
        outcome.complains(&["needs `changed`", "standard error"]);
        assert!(!project.has("restarted"));
    }
}

#[test]
fn a_result_with_too_many_values_fails_its_target_alone() {
    let project = Project::local().wrapped_in(&["prlimit", "--data=400000000"]);
    project.write("said", format!(r#"{{"a":[{}0]}}"#, "0,".repeat(7_000_000)));
    project.task("say", "{}", "if mkdir first; then cat said; else echo fine; fi");
    let outcome = project.json("task run demo::say -t both -c 1").failed();
    assert_has(outcome.error("box"), &["more than 500000 values", "write large data to a file"]);
    assert_eq!(outcome.value("box2")["_output"], "fine\n");
}

#[test]
fn a_task_never_finds_a_large_parameter_unset() {
    let project = Project::local();
    project.task("save", "{}", r#"printf %s "$PT_text" >saved"#).write("saved", "old");
    project.write("big.json", format!(r#"{{"text": "{}"}}"#, "x".repeat(200_000)));
    let error = project.json("task run demo::save --params @big.json -t box").failed().error("box");
    assert_has(error, &["volley/invalid-input", "'text'", "too large"]);
    assert_eq!(project.read("saved"), "old");
}

#[test]
fn output_that_was_cut_short_is_not_passed_on_as_if_whole() {
    let project = Project::local();
    project.write("copy", "old").write(
        "plans/copy.pp",
        "plan demo::copy() {
           write_file(run_command('seq 100', 'box').first['stdout'], 'copy', 'box')
         }",
    );
    let outcome = project.run("plan run demo::copy --max-output 99").failed();
    outcome.complains(&["needs `stdout`", "raise --max-output"]);
    assert_eq!(project.read("copy"), "old");
}
