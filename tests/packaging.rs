//! What is shipped. `packaging/release` also installs it with cargo, which takes too long for here.

use std::fs;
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

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_deb_installs_and_does_real_work_on_a_host_that_has_no_checkout() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("{REPOSITORY}/packaging/deb");
    let deb = output_of(&script, &[&volley(), folder.path().to_str().unwrap()]);
    let lab = Lab::up("apt", 1);
    lab.feed(1, "cat >/root/volley.deb; dpkg -i /root/volley.deb", &fs::read(deb.trim()).unwrap());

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
    assert_eq!(lab.on(1, "dpkg --purge volley >/dev/null; find /usr -name '*volley*'"), "");
}
