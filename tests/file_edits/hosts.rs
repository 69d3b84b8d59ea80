//! Edits and archives on a lab host: other users, HTTPS, a full disk, and several runs at once.

use crate::support::{Host, wait_until};

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn edits_and_archives_on_a_host() {
    let host = Host::up("apt");
    edits_at_the_same_time_are_all_kept(&host);
    a_real_sshd_gets_a_setting_for_all_connections(&host);
    an_archive_sets_no_owner_and_no_special_bit(&host);
    assert_eq!(host.leftovers(), "");
}

/// Only root has the driver's claim. The validator lets none go on until all have read the file.
fn edits_at_the_same_time_are_all_kept(host: &Host) {
    host.sh("install -d -o guest /srv/t; install -d -m 777 /srv/ready; install -o guest -g guest -m 644 /dev/null /srv/t/f");
    let runs = [("guest", "a"), ("guest", "b"), ("root", "c")].map(|(user, line)| {
        // The others would wait for root's claim, and root's validator for them.
        if user == "root" {
            let ready = host.lab.root(1).join("srv/ready");
            wait_until("the others have read it", || ready.read_dir().unwrap().count() == 2);
        }
        let validate = format!(
            "test -f %s; touch /srv/ready/{line}; until [ $(ls /srv/ready | wc -l) = 3 ]; do sleep 0.05; done"
        );
        host.project.start(&format!("task run file path=/srv/t/f line={line} 'validate={validate}' -u {user} -t h1"))
    });
    for run in runs {
        run.finish().ok();
    }
    assert_eq!(host.sh("echo $(sort /srv/t/f) $(ls -A /srv/t)"), "a b c f");
}

fn a_real_sshd_gets_a_setting_for_all_connections(host: &Host) {
    host.sh("printf 'Match User app\\n  X11Forwarding no\\n' >>/etc/ssh/sshd_config");
    let line = r"file path=/etc/ssh/sshd_config match=^MaxAuthTries 'before=^\s*Match\s' 'validate=sshd -t -f %s'";
    host.task(&format!("{line} 'line=MaxAuthTries many'"), "validation-failed", false);
    host.task(&format!("{line} 'line=MaxAuthTries 5' mode=0600"), "added the line", true);
    assert_eq!(
        host.sh("sshd -T | grep maxauthtries; stat -c %a /etc/ssh/sshd_config"),
        "maxauthtries 5\n600"
    );
}

fn an_archive_sets_no_owner_and_no_special_bit(host: &Host) {
    let checksum = host.sh("mkdir -p /tmp/s/ro; cd /tmp/s; head -c 300000 /dev/zero >ro/run; chown -R ops .; chmod 6777 ro/run; chmod 555 ro
         tar -czf /srv/lab/s.tgz -C /tmp s; lab-serve --tls 8443 ops:hunter2 >/dev/null; sha256sum </srv/lab/s.tgz | cut -c 1-64");
    let line = format!(
        "unpack source=https://ops:hunter2@h1.lab.test:8443/s.tgz sha256={checksum} strip=1 destination=/srv/t/d"
    );
    let look = || {
        host.sh("cd /srv/t; echo $(ls -A) $(stat -c '%a %U %G' d d/ro d/ro/run) $(wc -l </var/log/lab-serve-8443.log)")
    };
    host.task(&format!("{line} -u guest"), "unpacked", true);
    host.task(&format!("{line} -u guest"), "already", false);
    assert_eq!(look(), "d f 755 guest guest 755 guest guest 755 guest guest 1");
    host.task(&format!("{line} owner=app group=app"), "replaced", true);
    assert_eq!(look(), "d f 755 app app 755 app app 755 app app 2");

    host.sh("mount -t tmpfs -o size=400k tmpfs /srv/t");
    let value = host.task(&line, "file-failed", false);
    assert_eq!(value["_error"]["msg"], "Could not write in /srv/t: No space left on device.");
    assert_eq!(host.sh("ls -A /srv/t"), "");
}
