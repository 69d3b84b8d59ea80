//! The shell implementation on a lab host: owners, other users, and file systems that refuse.

use crate::support::{Host, assert_has};

/// Runs the checks with GNU's tools, then with BusyBox's, each time in an empty `/srv/t`.
fn with_both_tool_sets(checks: fn(&Host)) {
    let host = Host::up("apt");
    host.sh("mkdir /srv/t; mount -t tmpfs -o size=256k,mode=755 tmpfs /srv/t");
    checks(&host);
    host.sh("umount -R /srv/t; mount -t tmpfs -o size=256k,mode=755 tmpfs /srv/t
             for tool in $(busybox --list); do
               if [ -e /usr/bin/$tool ]; then busybox ln -sf /bin/busybox /usr/bin/$tool; fi
             done
             rm /usr/bin/getent");
    checks(&host);
    assert_eq!(host.leftovers(), "");
}

fn stat(host: &Host, name: &str) -> String {
    host.sh(&format!("stat -c '%a %U %G' /srv/t/{name}"))
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn owners_are_set_and_kept() {
    with_both_tool_sets(|host| {
        let line = "file path=/srv/t/f content=a owner=app group=guest mode=4750";
        host.task(line, "created /srv/t/f with mode 4750, owner app, group guest", true);
        host.task(line, "already", false);
        host.task("file path=/srv/t/f content=b backup=true", "replaced", true);
        assert_eq!([stat(host, "f"), stat(host, ".f.*~")], ["4750 app guest"; 2]);
        host.task("file path=/srv/t/f owner=0", "set owner 0 on /srv/t/f", true);
        assert_eq!(stat(host, "f"), "4750 root guest");

        host.task("file path=/srv/t/d ensure=directory group=app mode=2775", "created", true);
        host.task("file path=/srv/t/d/f content=a", "created", true);
        assert_eq!([stat(host, "d"), stat(host, "d/f")], ["2775 root app", "644 root app"]);
    });
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_write_that_cannot_be_made_leaves_the_old_file_and_says_why() {
    with_both_tool_sets(|host| {
        host.sh("cd /srv/t; printf old >f; head -c 150000 /dev/zero >big; mkdir -m 700 closed");
        let fails = |line: &str, parts: &[&str]| {
            let value = host.foretold(&format!("file {line}"), "file-failed", false);
            assert_has(value["_error"].to_string(), parts);
            assert_eq!(host.sh("cd /srv/t; echo $(ls -A) $(cat f)"), "big closed f old");
        };
        let change = "path=/srv/t/f content=new";
        fails("path=/srv/t/f source=/srv/t/big", &["write /srv/t/f: No space left", "make room"]);
        fails("path=/srv/t/big content=new backup=true", &["back up /srv/t/big: No space left"]);
        fails(
            &format!("{change} -u guest"),
            &["folder of /srv/t/f: Permission denied", "--run-as"],
        );
        fails("path=/srv/t/closed/f ensure=absent -u guest", &["read /srv/t/closed/f: Permission"]);

        host.sh("chmod 777 /srv/t");
        fails(&format!("{change} -u guest"), &["its owner and mode: Operation not permitted"]);
        host.sh("mount --bind /srv/t/f /srv/t/f");
        fails(&format!("{change} backup=true"), &["replace /srv/t/f", "a mount point cannot"]);
        host.sh("mount -o remount,ro /srv/t");
        fails(change, &["Read-only file system", "mount that file system for writing"]);
    });
}
