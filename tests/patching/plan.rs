//! The plan `package::patch`, and the check that `package::rollout` makes of the old version.

use super::rows;
use crate::support::{Host, Lab, Project, assert_has};

/// Hosts `h1` and `h2` with the shop 1.0. h1 also has a kernel to come, of which Debian leaves no
/// marker. The workstation stands for the load balancer.
fn fleet() -> (Lab, Project) {
    let lab = Lab::up("apt", 2);
    for host in [1, 2] {
        lab.on(host, "dpkg -i /srv/lab/deb/shop_1.0-1_all.deb");
    }
    lab.on(
        1,
        "dpkg -i $(lab-package linux-image-amd64 1-1)
         lab-publish $(lab-package linux-image-amd64 2-1 depends=linux-image-6) $(lab-package linux-image-6 2-1)",
    );
    let project = lab.project();
    project.write(
        "inventory.yaml",
        "config: {ssh: {user: root, connect-timeout: 2}}\n\
         targets: [{name: h1, uri: 10.77.0.11}, {name: h2, uri: 10.77.0.12}]\n",
    );
    (lab, project)
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn hosts_are_drained_upgraded_and_rebooted_once_and_the_reports_say_what_moved_even_after_a_failure()
 {
    let (lab, project) = fleet();
    let log = project.absolute("balancer.log");
    let line = format!(
        "plan run package::patch -t h1,h2 'health=test ! -e /etc/ill' health_timeout=0 balancer=localhost \
         'drain=echo out $TARGET_NAME >>{log}' 'admit=echo in $TARGET_HOST >>{log}'"
    );
    let boots = || [1, 2].map(|host| lab.boot_id(host).unwrap());
    let first_boots = boots();

    project.run(&format!("{line} --noop")).ok().prints(&["would upgrade shop", "would reboot"]);
    assert!(!project.has("balancer.log"));
    assert_eq!(lab.on(1, "cat /usr/share/shop/VERSION"), "1.0");

    lab.on(1, "touch /etc/ill");
    let outcome = project.json(&line).failed();
    let moved = ["linux-image-6 none 2-1", "linux-image-amd64 1-1 2-1", "shop 1.0-1 2.0-1"];
    assert_eq!(outcome.value("h1")["failed_step"], "healthy");
    assert_eq!(rows(&outcome.value("h1")["steps"]["upgrade"]["packages"]), moved);
    assert_eq!(project.read("balancer.log"), "out h1\n");
    let later_boots = boots();
    assert!(later_boots[0] != first_boots[0] && later_boots[1] == first_boots[1]);
    project.run("history show").ok().prints(&["shop 1.0-1 -> 2.0-1", "linux-image-6 none -> 2-1"]);
    project.run("history report --format junit").ok().prints(&["shop 1.0-1 -&gt; 2.0-1"]);
    project
        .run("history report")
        .ok()
        .prints(&[
            "shop</th><td>1.0-1</td><td>2.0-1</td>",
            "It was not rolled back, and keeps the changes",
        ])
        .never_shows("Reboot, unless");

    // The cure is a further upgrade. h2 owes a reboot from before.
    lab.on(1, "rm /etc/ill; lab-publish /srv/lab/unpublished/shop_3.0*");
    lab.on(2, "dpkg -i /srv/lab/deb/shop_2.0-1_all.deb; touch /run/reboot-required");
    project.run("plan resume").ok();
    assert_eq!(
        project.read("balancer.log"),
        "out h1\nout h1\nin 10.77.0.11\nout h2\nin 10.77.0.12\n"
    );
    let last_boots = boots();
    assert!(last_boots[0] == later_boots[0] && last_boots[1] != later_boots[1]);
    let targets = project.json("history show").ok().document()["targets"].clone();
    assert_eq!(rows(&targets[0]["packages"]), [moved[0], moved[1], "shop 1.0-1 3.0-1"]);
    assert_eq!(rows(&targets[1]["packages"]), [""; 0]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_rollout_changes_nothing_if_its_rollback_could_not_get_the_old_version() {
    let host = Host::up("apt");
    host.sh("dpkg -i $(lab-package shop 0.5-1)");
    let line = "plan run package::rollout name=shop version=2.0 -u root -t h1";
    let refusal = |more: &str| host.project.run(&format!("{line} {more}")).failed().stdout;
    assert_has(refusal(""), &["offers shop 0.5-1 any more", "rollback_source"]);
    assert_has(
        refusal("rollback_source=/srv/{version}.deb"),
        &["/srv/0.5-1.deb is not a readable"],
    );
    assert_eq!(host.version("shop"), "0.5");
    host.project.run(&format!("{line} rollback=false")).ok();
    assert_eq!(host.version("shop"), "2.0");
}
