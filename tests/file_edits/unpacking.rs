//! The task `unpack`, as far as it needs no other users.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::process::Command;

use serde_json::{Value, json};

use super::archives::{gzip, offer, tar, zip};
use super::entries_without_records;
use crate::file_task::implementation::{Implementation, sha256};

fn request(strip: usize) -> Value {
    json!({"source": "@../a", "destination": "@d", "strip": strip})
}

pub fn unsafe_and_damaged_archives_are_refused(implementation: &Implementation) {
    let before = ["outside/", "outside/f=kept"];
    implementation.reset(&before);
    let outside = implementation.path("outside").display().to_string();
    let whole = tar(&["s/a=a", "s/b=b"]);
    let mut altered = zip(&["s/a=a"]);
    let directory = altered.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    altered[14] ^= 1;
    altered[directory + 16] ^= 1;
    for (archive, kind) in [
        (tar(&["s/../../../outside/f=lost"]), "archive-unsafe"),
        (tar(&[&format!("{outside}/f=lost")]), "archive-unsafe"),
        (tar(&[&format!("s/l->{outside}"), "s/l/f=lost"]), "archive-unsafe"),
        (tar(&["s/f=a", "s/l=>../../outside/f", "s/l=lost"]), "archive-unsafe"),
        // Each of these links stays inside, and together they leave the stripped folder.
        (tar(&["s/a/up->..", "s/l->a/up/.."]), "archive-unsafe"),
        (tar(&["s/null%"]), "archive-unsafe: Nothing was unpacked from @../a, because s/null is a"),
        (zip(&[r"s\..\..\..\outside\f=lost"]), "archive-unsafe"),
        (zip(&[&format!("s/l->{outside}")]), "archive-unsafe"),
        (tar(&["s/a=a", "README=b"]), "strip-mismatch"),
        (whole[..1024].to_vec(), "archive-invalid"),
        (gzip(&whole)[..60].to_vec(), "archive-invalid"),
        (altered, "archive-invalid"),
    ] {
        offer(implementation, &archive);
        implementation.task(request(1), kind, false);
        assert_eq!(implementation.entries(), before);
    }
}

/// With a checksum, a folder that is right needs no archive.
pub fn the_first_format_of_record_is_read(implementation: &Implementation) {
    implementation.reset(&["d/", "d/a b/", "d/a b/f=text"]);
    let stat = |name: &str| {
        let metadata = fs::metadata(implementation.path(name)).unwrap();
        let stat = format!(" {:o} {} {}", metadata.mode() & 0o777, metadata.uid(), metadata.gid());
        implementation.pick(stat, String::new())
    };
    let (archive, content) = (sha256("an archive"), sha256("text"));
    let (folder, file) = (stat("d/a b"), stat("d/a b/f"));
    implementation.add(&[&format!(
        "d/.volley-unpack=volley-unpack 1 {archive} 1 - -\na b\tfolder{folder}\na b/f\tfile{file} {content}\n"
    )]);
    let mut request = request(1);
    request["source"] = "http://127.0.0.1:1/a.zip".into();
    request["sha256"] = archive.into();
    implementation.task(request.clone(), "@d already holds the archive", false);
    implementation.add(&["d/a b/f=texT"]);
    implementation.task(request, "download-failed", false);
}

/// This `mv` kills the task after its nth call. The stage's name ends in the task's id and start time.
const KILLING_MV: &str = r#"#!/bin/sh
/bin/mv "$@" || exit
left=$(($(cat "$0.left") - 1))
echo $left >"$0.left"
[ $left = 0 ] || exit 0
kill -9 "$(echo "$PWD $*" | sed -n 's/.*\.volley-unpack\.[0-9a-f]*\.\([0-9][0-9]*\)\..*/\1/p')"
"#;

#[test]
fn a_run_that_is_killed_at_any_rename_loses_nothing_and_the_next_finishes() {
    let mut implementation = Implementation::shell();
    let tools = implementation.project.absolute("bin");
    implementation.project = implementation.project.env("PATH", &format!("{tools}:/usr/bin:/bin"));
    let project = &implementation.project;
    project.write("bin/mv.new", KILLING_MV);
    // A file that this process has written cannot be run while a fork of it has it open.
    let install = Command::new("install").args(["mv.new", "mv"]).current_dir(&tools).status();
    assert!(install.unwrap().success());

    let mut replace = request(0);
    replace["replace"] = true.into();
    let line = format!(
        "task run unpack source={0}../a destination={0}d replace=true -t box",
        implementation.prefix
    );
    // The renames are those of the tree, the old folder, the new one and the backup.
    for renames in 1..=4 {
        implementation.reset(&[]);
        project.write("bin/mv.left", "0");
        offer(&implementation, &tar(&["f=old"]));
        implementation.task(request(0), "unpacked", true);
        implementation.add(&["d/f=by hand"]);
        offer(&implementation, &tar(&["f=new"]));
        project.write("bin/mv.left", renames.to_string());
        project.json(&line).failed();

        let value = implementation.run(replace.clone(), false);
        assert!(value.get("_error").is_none(), "{renames}: {value:#}");
        assert_eq!(value["backup_path"].is_string(), renames < 4, "{renames}: {value:#}");
        let entries = entries_without_records(&implementation);
        assert!(entries[1].ends_with("~/f=by hand"), "{renames}: {entries:?}");
        assert_eq!(entries[2..], ["d/", "d/f=new"], "{renames}");
    }
}

/// This is not for Windows, which allows neither.
pub fn links_and_odd_names_are_kept_and_watched(implementation: &Implementation) {
    implementation.reset(&[]);
    offer(implementation, &zip(&["é=zipped", "l->é"]));
    implementation.task(request(0), "unpacked", true);
    assert_eq!(entries_without_records(implementation), ["d/", "d/l->é", "d/é=zipped"]);

    let long = format!("{}/{}=long", "d".repeat(90), "f".repeat(90));
    offer(implementation, &tar(&["-a\\b\tc=odd", "bin/run->../-a\\b", &long]));
    implementation.task(request(0), "replaced", true);
    let entries = entries_without_records(implementation);
    assert_eq!(entries[1..4], ["d/-a\\b\tc=odd", "d/bin/", "d/bin/run->../-a\\b"]);
    assert_eq!(entries[5..], [format!("d/{long}")]);

    fs::remove_file(implementation.path("d/bin/run")).unwrap();
    implementation.add(&["d/bin/run->/bin/sh", "d/-a\\b\tc=ODD"]);
    let long_folder = implementation.path("d").join("d".repeat(90));
    fs::set_permissions(long_folder, fs::Permissions::from_mode(0o700)).unwrap();
    implementation.task(request(0), "there (-a\\b\tc, bin/run, ddd", false);
}

#[test]
#[ignore = "needs bzip2, xz and zstd; use tests/run"]
fn each_compression_is_told_from_the_content() {
    let implementation = Implementation::shell();
    for program in ["bzip2", "xz", "zstd"] {
        implementation.reset(&[]);
        offer(&implementation, &tar(&[&format!("f={program}")]));
        let packed = Command::new(program).arg("-c").arg(implementation.path("../a")).output();
        offer(&implementation, &packed.unwrap().stdout);
        implementation.task(request(0), "unpacked", true);
        assert_eq!(entries_without_records(&implementation), ["d/", &format!("d/f={program}")]);
    }
}
