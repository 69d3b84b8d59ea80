//! An archive writes nothing outside its module's folder.

use std::os::unix::fs::PermissionsExt;

use tar::EntryType::{Directory, Fifo, GNULongName, Link, Regular, Symlink, XGlobalHeader};

use super::server::{Server, archive, gzip, header, metadata};
use super::snapshot;

#[test]
fn a_hostile_or_broken_archive_is_refused() {
    let forge = Server::start();
    let project = forge.project("[acme/bad]");
    let (kept, beside) = (project.absolute("../tmp/kept"), project.absolute("../tmp"));
    let before = snapshot(project.write("../tmp/kept", "mine"));
    let long_name =
        [header(GNULongName, "././@LongLink", 1 << 40).as_bytes(), &[b'a'; 1 << 21][..]].concat();
    for (archive, said) in [
        (archive(&[(Regular, "m/../../../../../tmp/new", "x")]), "outside"),
        (archive(&[(Regular, &format!("{beside}/new"), "x")]), "outside"),
        (archive(&[(Regular, "m/a", "x"), (Regular, "other/a", "x")]), "outside"),
        (archive(&[(Symlink, "m", &beside), (Regular, "m/new", "x")]), "outside"),
        (archive(&[(Symlink, "m/a", "../../../../tmp"), (Regular, "m/a/new", "x")]), "a clashes"),
        (archive(&[(Symlink, "m/a", "../../../../tmp"), (Symlink, "m/a/new", "x")]), "a clashes"),
        (archive(&[(Symlink, "m/a", "../../../../tmp/kept"), (Regular, "m/a", "x")]), "a clashes"),
        (archive(&[(Regular, "m/a", "x"), (Regular, "m/a", "y")]), "m/a clashes with another"),
        (archive(&[(Link, "m/a", &kept)]), "links to no file"),
        (archive(&[(Fifo, "m/a", "")]), "neither a file"),
        (archive(&[]), "it is empty"),
        (gzip(header(Regular, "m/a", 1 << 40).as_bytes()), "more than 512 MiB"),
        (gzip(&long_name), "1 MiB in one header"),
        (gzip(header(Regular, "m/a", 9).as_bytes()), "cut short"),
        (b"no archive at all".into(), "gzip"),
    ] {
        forge.publish_archive(metadata("acme/bad", "1.0.0", &[]), archive);
        project.run("module install").failed().complains(&["cannot unpack it", said]);
        assert_eq!(snapshot(&project), before, "{said}");
    }
}

#[test]
fn links_are_kept_only_if_they_stay_inside() {
    let forge = Server::start();
    let project = forge.project("[acme/kit]");
    let entries = [
        (XGlobalHeader, "pax_global_header", "13 comment=x\n"),
        (Regular, "./._m", "from macOS"),
        (Directory, "./m/", ""),
        (Regular, "m/tasks/init.sh", "echo inside"),
        (Link, "m/tasks/hard.sh", "m/tasks/init.sh"),
        (Symlink, "m/tasks/soft.sh", "init.sh"),
        (Symlink, "m/tasks/top", ".."),
        (Symlink, "m/tasks/chain", "top/.."),
        (Symlink, "m/absolute", &project.absolute("bolt-project.yaml")),
        (Symlink, "m/later", "../../bolt-project.yaml"),
        (Symlink, "m/.volley-module.json", "tasks/init.sh"),
    ];
    forge.publish_archive(metadata("acme/kit", "1.0.0", &[]), archive(&entries));
    project.run("module install").ok().complains(&["left out 3 links"]);
    assert_eq!(project.list(".modules/kit"), [".volley-module.json", "tasks"]);
    assert_eq!(project.list(".modules/kit/tasks"), ["hard.sh", "init.sh", "soft.sh", "top"]);
    for name in ["hard", "soft"] {
        assert_eq!(project.read(&format!(".modules/kit/tasks/{name}.sh")), "echo inside");
    }
    let mode = project.path(".modules/kit/tasks/init.sh").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o7122, 0o100);
}
