//! What is shipped. `packaging/release` also installs it with cargo, which takes too long for here.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::{Lab, REPOSITORY, assert_has, volley};

fn output_of(program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    // The usual level takes seconds over a debug build.
    command.env("DPKG_DEB_COMPRESSOR_LEVEL", "1");
    let output = command.args(arguments).current_dir(REPOSITORY).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Packages the binary in this folder, and returns the package's path.
pub fn build_deb(folder: &Path) -> String {
    let script = format!("{REPOSITORY}/packaging/deb");
    output_of(&script, &[&volley(), folder.to_str().unwrap()]).trim().to_owned()
}

/// tests/regions/guide.rs runs the service.
fn the_workers_service_is_there_but_off(lab: &Lab) {
    let state = "systemctl show --value -p ActiveState -p UnitFileState volley-worker";
    assert_eq!(lab.on(1, state), "inactive\ndisabled");
    assert_eq!(
        lab.on(1, "stat -c '%U %a' /etc/volley/worker.env ~volley-worker ~volley-worker/.ssh"),
        "root 600\nvolley-worker 700\nvolley-worker 700"
    );
    // An upgrade keeps the settings in such a file.
    assert_has(lab.on(1, "dpkg-query -Wf '${Conffiles}' volley"), &["/etc/volley/worker.env"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_deb_installs_and_does_real_work_on_a_host_that_has_no_checkout() {
    let folder = tempfile::tempdir().unwrap();
    let deb = build_deb(folder.path());
    let lab = Lab::up("apt", 1);
    lab.feed(1, "cat >/root/volley.deb; dpkg -i /root/volley.deb", &fs::read(deb).unwrap());
    the_workers_service_is_there_but_off(&lab);

    let rollout = "cd; volley plan run package::rollout name=shop version=2.0 -t localhost";
    assert_has(lab.on(1, rollout), &["1 changed"]);
    assert_eq!(lab.on(1, "cat /usr/share/shop/VERSION"), "2.0");
    assert_has(
        lab.on(1, "dpkg --listfiles volley"),
        &[
            "man1/volley-plan-run.1.gz",
            "completions/volley",
            "schemas/inventory",
            "docs/guides/tutorial.md",
        ],
    );
    let purge = "dpkg --purge volley >/dev/null; find /usr /etc /var/lib -name '*volley*'";
    assert_eq!(lab.on(1, purge), "");
}
