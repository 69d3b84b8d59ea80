//! Copies to a lab host: owners, attributes, mounts and other users, with GNU's tools and BusyBox's.

use serde_json::Value;

use super::{assert_same_changes, error, sh, write_plan};
use crate::support::{Host, assert_has};

const SITE: &str = "copy: demo/site, destination: /srv/t/site";
const AS_ROOT: &str = "--user deploy --run-as root";

fn copy(host: &Host, flags: &str, keys: &str) -> Value {
    write_plan(&host.project, "h1", keys);
    host.project.json(&format!("plan run demo::copy {flags}")).value("h1")
}

/// Returns the error, which a dry run must foretell.
#[track_caller]
fn refusal(host: &Host, flags: &str, keys: &str) -> String {
    let dry = copy(host, &format!("{flags} --noop"), keys);
    let real = copy(host, flags, keys);
    assert_same_changes(&dry, &real);
    assert_eq!(real["changed"], false);
    error(&real)
}

fn owners_and_attributes_are_set_and_kept(host: &Host) {
    host.sh("rm -rf /srv/t; mkdir -m 2755 /srv/t; chgrp guest /srv/t");
    let owned = format!("{SITE}, owner: app, delete: true");
    let look = "cd /srv/t/site; stat -c '%a %U %G' index.html css/main.css; cat index.html";
    assert_eq!(copy(host, AS_ROOT, &owned)["written_count"], 4);
    assert_eq!(host.sh(look), "644 app guest\n644 app guest\none");

    host.sh("cd /srv/t/site; echo two >index.html; chmod 640 index.html; touch 'old\nfile'");
    assert_eq!(copy(host, AS_ROOT, &owned)["removed_count"], 1);
    assert_eq!(host.sh(look), "640 app guest\n644 app guest\none");

    host.sh("cd /srv/t/site; echo two >index.html; chown root index.html css css/main.css
             setfacl -m u:ops:r index.html; setfattr -n user.note -v kept index.html
             setcap cap_net_bind_service=ep index.html cap_net_raw=ep css/main.css");
    assert_eq!(copy(host, AS_ROOT, &owned)["written_count"], 3);
    assert_eq!(host.sh(look), "640 app guest\n644 app guest\none");
    assert_has(
        host.sh("cd /srv/t/site; getfacl index.html; getfattr -d index.html; getcap -r ."),
        &["user:ops:r", "kept", "cap_net_bind_service", "cap_net_raw"],
    );
    assert_eq!(copy(host, AS_ROOT, &owned)["changed"], false);
    assert_eq!(host.sh("find /srv/t | wc -l"), "5");
}

fn what_must_not_or_cannot_be_done_is_refused(host: &Host) {
    let deleting = format!("{SITE}, delete: true");
    host.sh("cd /srv/t/site; mkdir -p 'old/a b' /srv/data; touch /srv/data/precious
             mount --bind /srv/data 'old/a b'; echo two >index.html");
    assert_has(
        refusal(host, AS_ROOT, &deleting),
        &["unsafe-delete", "mounted on /srv/t/site/old/a b"],
    );
    host.sh("cd /srv/t/site; umount 'old/a b'; mount --bind /srv/data css");
    assert_has(error(&copy(host, AS_ROOT, &deleting)), &["would remove /srv/t/site/css/precious"]);
    host.sh("cd /srv/t/site; umount css; test -e /srv/data/precious");

    assert_has(
        refusal(host, "--user guest", "copy: demo/site, destination: /srv/t/new"),
        &["denied"],
    );
    let given_away = "copy: demo/site, destination: /home/guest/site, owner: app";
    assert_has(refusal(host, "--user guest", given_away), &["Operation not permitted"]);
    let home = "copy: demo/site, destination: /home/app, delete: true";
    assert_has(error(&copy(host, AS_ROOT, home)), &["unsafe-delete"]);

    host.sh("ln -s /etc /home/guest/link; chown -h guest /home/guest/link");
    let through_link = "copy: demo/site, destination: /home/guest/link/site";
    assert_has(error(&copy(host, AS_ROOT, through_link)), &["is a link of user"]);

    host.sh("mkdir /srv/small; mount -t tmpfs -o size=4k tmpfs /srv/small");
    let value = copy(host, AS_ROOT, "copy: demo/site, destination: /srv/small");
    assert_has(error(&value), &["No space left on device"]);
    assert_eq!((value["changed"].as_bool(), host.sh("ls -A /srv/small")), (Some(false), "".into()));
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_copy_under_run_as_with_gnu_and_with_busybox() {
    let host = Host::up("apt");
    host.project.write("files/site/index.html", "one\n").write("files/site/css/main.css", "red\n");
    sh(&host.project, "chmod -R u=rwX,go=rX files");
    owners_and_attributes_are_set_and_kept(&host);
    what_must_not_or_cannot_be_done_is_refused(&host);
    host.sh("for tool in sh $(busybox --list); do
               if [ -e /usr/bin/$tool ]; then busybox ln -sf /bin/busybox /usr/bin/$tool; fi
             done");
    owners_and_attributes_are_set_and_kept(&host);
    assert_eq!(host.leftovers(), "");
}
