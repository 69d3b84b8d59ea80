//! Uploads and downloads behave the same over every transport.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use crate::support::{Project, assert_has};

on_every_transport!(
    a_tree_goes_up_and_comes_back_the_same,
    an_upload_replaces_a_file_or_goes_into_a_folder,
    a_failed_download_keeps_the_earlier_copy;
    posix:
    a_refused_upload_leaves_nothing_behind,
    a_download_names_what_it_left_out;
    powershell:
    an_upload_makes_its_parents_and_merges_into_a_folder,
    a_path_may_start_with_a_variable,
    a_file_does_not_replace_a_folder,
    a_download_follows_no_link_to_a_folder;
    ssh_powershell:
    a_tree_goes_up_and_comes_back_the_same,
);

fn mode(project: &Project, path: &str) -> u32 {
    fs::metadata(project.path(path)).unwrap().permissions().mode() & 0o777
}

fn a_tree_goes_up_and_comes_back_the_same(project: &Project) {
    let mut random = fastrand::Rng::with_seed(5);
    let odd = ["-rf", "it's $HOME", "a\nb", "*", "é/日本", ".hidden"];
    let sizes = odd
        .into_iter()
        .map(|name| (name.to_owned(), 50))
        .chain([("big".into(), 5 << 20), ("empty".into(), 0)]);
    for (name, size) in sizes.chain((0..600).map(|n| (format!("many/{}/{n}", n % 7), 3000))) {
        project.write(&format!("tree/{name}"), Vec::from_iter((0..size).map(|_| random.u8(..))));
    }
    fs::create_dir(project.path("tree/hollow")).unwrap();
    fs::set_permissions(project.path("tree/big"), fs::Permissions::from_mode(0o700)).unwrap();
    fs::set_permissions(project.path("tree/-rf"), fs::Permissions::from_mode(0o600)).unwrap();

    let there = project.absolute("../tmp/new place");
    project.run(&format!("file upload tree '{there}' -t box")).ok();
    project.run(&format!("file download '{there}' back -t box")).ok();
    for copy in ["../tmp/new place", "back/box/new place"] {
        let mut diff = Command::new("diff");
        assert!(
            diff.arg("-r")
                .args([project.path("tree"), project.path(copy)])
                .status()
                .unwrap()
                .success()
        );
        let modes = ["big", "-rf"].map(|name| mode(project, &format!("{copy}/{name}")));
        assert!(project.powershell || modes == [0o700, 0o600], "{modes:?}");
    }
    assert_eq!(project.list("../tmp"), ["new place"]);
}

fn an_upload_replaces_a_file_or_goes_into_a_folder(project: &Project) {
    project.write("motd", "#!/bin/sh\r\nnew\r\n").write("../tmp/old", "old");
    project.run(&format!("file upload motd {} -t box", project.absolute("../tmp/old"))).ok();
    project
        .run(&format!("file upload motd {} -t box", project.absolute("../tmp")))
        .ok()
        .prints(&["/tmp/motd'"]);
    assert_eq!(project.list("../tmp"), ["motd", "old"]);
    assert_eq!(project.read("../tmp/old"), project.read("motd"));
}

fn a_refused_upload_leaves_nothing_behind(project: &Project) {
    project
        .write("site/big", vec![1; 1 << 20])
        .write("site/small", "new")
        .write("../tmp/site/small/mine", "mine");
    let outcome =
        project.json(&format!("file upload site {} -t box", project.absolute("../tmp"))).failed();
    assert_has(outcome.error("box"), &["MV_ERROR", "never replaces a folder"]);
    assert_eq!([project.list("../tmp"), project.list("../tmp/site")], [["site"], ["small"]]);

    nix::unistd::mkfifo(&project.path("../tmp/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let outcome =
        project.json(&format!("file upload site/small {} -t box", project.absolute("../tmp/pipe")));
    assert_has(outcome.failed().error("box"), &["device, pipe or socket"]);
}

fn a_download_names_what_it_left_out(project: &Project) {
    project.write("logs/a.log", "a");
    symlink("a.log", project.path("logs/latest")).unwrap();
    symlink("gone", project.path("logs/dangling")).unwrap();
    project
        .run(&format!("file download {} got -t box", project.absolute("logs")))
        .ok()
        .prints(&["warning:", "./dangling"]);
    assert_eq!(project.list("got/box/logs"), ["a.log", "latest"]);
    for number in 0..102 {
        symlink("gone", project.path(&format!("logs/dangling-{number}"))).unwrap();
    }
    let download = format!("file download {} got -t box", project.absolute("logs"));
    project.run(&download).ok().prints(&[" and 3 more"]);
}

fn a_failed_download_keeps_the_earlier_copy(project: &Project) {
    project.write("got/box/gone", "earlier");
    let outcome =
        project.json(&format!("file download {} got -t box", project.absolute("gone"))).failed();
    assert_has(outcome.error("box"), &["DOWNLOAD_ERROR", "no such file"]);
    assert_eq!(
        (project.list("got/box"), project.read("got/box/gone")),
        (vec!["gone".into()], "earlier".into())
    );
}

fn an_upload_makes_its_parents_and_merges_into_a_folder(project: &Project) {
    project.write("site/a", "new").write("site/css/b", "new");
    let parent = project.absolute("../tmp/srv/[www]");
    project.run(&format!("file upload site '{parent}\\site' -t box")).ok();
    project.write("../tmp/srv/[www]/site/a", "old").write("../tmp/srv/[www]/site/css/mine", "");
    let private = fs::Permissions::from_mode(0o600);
    fs::set_permissions(project.path("../tmp/srv/[www]/site/a"), private).unwrap();
    project.run(&format!("file upload site '{parent}' -t box")).ok();
    assert_eq!(mode(project, "../tmp/srv/[www]/site/a"), 0o600);
    assert_eq!(project.list("../tmp/srv/[www]/site"), ["a", "css"]);
    assert_eq!(project.read("../tmp/srv/[www]/site/a"), "new");
    assert_eq!(project.list("../tmp/srv/[www]/site/css"), ["b", "mine"]);
    assert_eq!([project.list("../tmp"), project.list("../tmp/srv/[www]")], [["srv"], ["site"]]);
}

fn a_path_may_start_with_a_variable(project: &Project) {
    let home = project.json("command run '$env:HOME' -t box").ok().value("box");
    let home = std::path::Path::new(home["stdout"].as_str().unwrap().trim());
    project.write("motd", "hi");
    for (number, start) in ["~", "$env:HOME", "${env:HOME}", "%HOME%"].into_iter().enumerate() {
        project.run(&format!("file upload motd '{start}\\{number} $(x)' -t box")).ok();
        assert!(home.join(format!("{number} $(x)")).is_file(), "{start}");
    }
}

fn a_file_does_not_replace_a_folder(project: &Project) {
    project.write("motd", vec![1; 1 << 20]).write("../tmp/motd/mine", "mine");
    let outcome = project.json(&format!("file upload motd {} -t box", project.absolute("../tmp")));
    assert_has(outcome.failed().error("box"), &["MV_ERROR", "is a folder"]);
    assert_eq!([project.list("../tmp"), project.list("../tmp/motd")], [["motd"], ["mine"]]);
}

fn a_download_follows_no_link_to_a_folder(project: &Project) {
    project.write("logs/a.log", "a");
    symlink(".", project.path("logs/again")).unwrap();
    symlink("gone", project.path("logs/dangling")).unwrap();
    let outcome = project.run(&format!("file download {} got -t box", project.absolute("logs")));
    outcome.ok().prints(&["warning:", "./again", "./dangling"]);
    assert_eq!(project.list("got/box/logs"), ["a.log"]);
}

/// Files in /proc have another size than they claim, like one that changes while it is read.
#[test]
fn a_download_has_all_that_can_be_read_whether_or_not_files_are_sent_in_groups() {
    let in_groups = Project::local();
    let one_by_one = Project::local();
    let stat = format!(": >{}; false", one_by_one.absolute("asked"));
    // The `find` of BusyBox forgets a failure like this, in any batch but its last.
    for (name, script) in [("bin/stat", stat.as_str()), ("bin/find", "/usr/bin/find \"$@\"; true")]
    {
        one_by_one.write(name, format!("#!/bin/sh\n{script}"));
        fs::set_permissions(one_by_one.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let path = format!("{}:/usr/bin:/bin", one_by_one.absolute("bin"));
    let one_by_one = one_by_one.env("PATH", &path);
    let files = [("$(x) \"`y`\\", "\0\0"), ("private/a\n", "\x1e"), ("empty", ""), ("*", "\n")];
    for project in [&in_groups, &one_by_one] {
        for (name, content) in files {
            project.write(&format!("logs/{name}"), content);
        }
        for (name, mode) in [("logs/private", 0o700), ("logs/empty", 0o600), ("logs/*", 0o500)] {
            fs::set_permissions(project.path(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        symlink("/proc/version", project.path("logs/version")).unwrap();
        nix::unistd::mkfifo(&project.path("logs/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let download = format!("file download {} got -t box", project.absolute("logs"));
        project.run(&download).ok().prints(&["./pipe"]);
        for (name, content) in files {
            assert_eq!(project.read(&format!("got/box/logs/{name}")), content);
        }
        assert_eq!(project.read("got/box/logs/version"), project.read("logs/version"));
        let modes =
            ["private", "empty", "*"].map(|it| mode(project, &format!("got/box/logs/{it}")));
        assert_eq!(modes, [0o700, 0o600, 0o500]);

        // Not even root can read the start of this.
        symlink("/proc/self/mem", project.path("logs/unreadable")).unwrap();
        project.write("logs/empty", "new");
        assert_has(project.json(&download).failed().error("box"), &["./unreadable"]);
        assert_eq!(project.read("got/box/logs/empty"), "");
    }
    assert!(one_by_one.has("asked"));
}

#[test]
fn a_link_to_what_separates_the_files_cannot_mix_up_their_contents() {
    let project = Project::local();
    project.write("logs/a", "a").write("logs/z", "z");
    symlink("/proc/self/environ", project.path("logs/m")).unwrap();
    let outcome = project.json(&format!("file download {} got -t box", project.absolute("logs")));
    assert_has(outcome.failed().error("box"), &["DOWNLOAD_ERROR", "does not fit"]);
    assert!(!project.has("got/box/logs"));
}
