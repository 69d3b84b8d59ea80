//! Rollouts on real hosts.

use std::path::Path;

use serde_json::json;

use super::{latest_id, statuses};
use crate::support::{Lab, Project, REPOSITORY, assert_has};

/// `web1` to `web3` have shop 1.2 and its configuration. `web4` and `web5` are down.
fn shops() -> (Lab, Project) {
    let lab = Lab::up("apt", 3);
    on_each(
        &lab,
        "dpkg -i /srv/lab/deb/shop_1.2-1_all.deb; echo 'workers = 2' >/etc/shop.conf
                   : >/var/log/lab-calls.log; : >/var/log/shop-installs.log",
    );
    let project = lab.project();
    project.copy_from(&Path::new(REPOSITORY).join("examples/shop"), |text| {
        text.replace("{user:", "{connect-timeout: 2, user:")
    });
    (lab, project)
}

fn on_each(lab: &Lab, script: &str) -> [String; 3] {
    [1, 2, 3].map(|host| lab.on(host, script))
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_bad_release_stops_at_the_canary_and_a_good_one_stops_at_the_budget() {
    let (lab, project) = shops();
    let manual =
        std::fs::read_to_string(Path::new(REPOSITORY).join("docs/reference/rollouts.md")).unwrap();
    assert_has(manual, &[&project.read("plans/release.yaml")]);
    let state =
        || on_each(&lab, "cat /usr/share/shop/VERSION /etc/shop.conf /var/log/shop-installs.log");
    let line = "plan run shop::release version=2.0";
    project.run(&format!("{line} -t 'web[123]' --noop")).ok().prints(&[
        "shop 1.2-1 -> 2.0-1",
        "-workers = 2",
        "+name = web3",
    ]);
    on_each(&lab, ": >/var/log/lab-calls.log");

    let outcome = project.json(&format!("{line} workers=0 -t web")).failed();
    assert_eq!(statuses(&outcome, "web1 web2 web3 web4 web5"), "!....");
    assert_eq!(outcome.value("web1")["failed_step"], "health");
    assert_eq!(
        state(),
        ["1.2\nworkers = 2\ninstall 2.0-1\ninstall 1.2-1", "1.2\nworkers = 2", "1.2\nworkers = 2"]
    );
    assert_eq!(
        on_each(&lab, "cat /var/log/lab-calls.log").map(|calls| calls.is_empty()),
        [false, true, true]
    );

    let outcome = project
        .json(&format!("{line} -t web1,web4,web5,web2,web3"))
        .failed()
        .prints(&["more than 1 target failed"]);
    assert_eq!(statuses(&outcome, "web1 web2 web3 web4 web5"), "++.!!");
    assert_has(outcome.error("web4"), &["connect-error"]);
    assert_eq!(on_each(&lab, "cat /usr/share/shop/VERSION"), ["2.0", "2.0", "1.2"]);

    project.run(&format!("plan resume {} --exclude web4,web5", latest_id(&project))).ok();
    assert_eq!(
        state()[1..],
        [2, 3].map(|it| format!("2.0\nname = web{it}\nworkers = 4\ninstall 2.0-1"))
    );
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_built_in_plan_checks_all_first_and_puts_each_target_back_on_its_own_version() {
    let (lab, project) = shops();
    lab.on(2, "dpkg -i /srv/lab/deb/shop_1.0-1_all.deb");
    lab.on(3, "dpkg -P shop");
    on_each(&lab, ": >/var/log/shop-installs.log");
    let installs =
        || on_each(&lab, "cat /var/log/shop-installs.log; : >/var/log/shop-installs.log");
    let line = "plan run package::rollout name=shop version=2.0";

    project
        .run(&format!("{line} batch=0 -t web"))
        .failed()
        .complains(&["'batch' cannot be '0'"])
        .never_shows("Starting");
    project
        .run(&format!("{line} max_failures=39% -t web"))
        .failed()
        .complains(&["nothing was changed, as preflight failed on web4, web5"]);
    assert_eq!(installs(), [""; 3]);

    let health = "health='grep -q ^1 /usr/share/shop/VERSION' health_timeout=0";
    let outcome = project.json(&format!("{line} {health} batch=100% -t 'web[123]'")).failed();
    assert_eq!(outcome.value("web2")["rollback"]["status"], "success");
    assert_eq!(
        installs(),
        ["install 1.2-1", "install 1.0-1", "remove 2.0-1"]
            .map(|back| format!("install 2.0-1\n{back}"))
    );

    let outcome =
        project.json(&format!("{line} health=true max_failures=1 -t 'web[1234]'")).failed();
    assert_eq!(statuses(&outcome, "web1 web2 web3 web4"), "+++!");
    assert_eq!(
        project.json("inventory show --rerun failure").document()["targets"],
        json!(["web4"])
    );
    assert_eq!(installs(), ["install 2.0-1"; 3]);
    project.run(&format!("{line} --rerun success")).ok().prints(&["0 changed, 3 unchanged"]);
    assert_eq!(installs(), [""; 3]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_built_in_plan_rolls_back_to_a_version_that_no_repository_has() {
    let lab = Lab::up("dnf", 1);
    lab.on(1, "rpm -i /srv/lab/unpublished/shop-3.0-1.noarch.rpm");
    let line = "plan run package::rollout name=shop version=2.0 allow_downgrade=true -t h1 --user root \
                health='grep -q ^3 /usr/share/shop/VERSION' health_timeout=0 \
                rollback_source=/srv/lab/unpublished/shop-{version}.noarch.rpm";
    lab.project().run(line).failed().prints(&["h1 (rolled back)"]);
    assert_eq!(
        lab.on(1, "cat /var/log/shop-installs.log"),
        "install 3.0-1\ninstall 2.0-1\ninstall 3.0-1"
    );
}
