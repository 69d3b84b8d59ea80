//! One plan and one inventory against five hosts, each in a different state.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::{Lab, Project, REPOSITORY, assert_has};

with_every_manager!(installs_upgrades_skips_refuses_and_reports_then_changes_nothing);

const COMMAND: &str = "plan run shop::upgrade version=2.0 --targets web";

/// web1 lacks the package, web2 has an older one, web3 is right, web4 is not ready and web5 is not
/// there.
fn five_hosts(manager: &str) -> (Lab, Project) {
    let lab = Lab::up(manager, 4);
    for (host, version) in [(2, "1.2"), (3, "2.0"), (4, "1.2")] {
        let install = match manager {
            "apt" => format!("dpkg -i /srv/lab/deb/shop_{version}-1_all.deb"),
            _ => format!("rpm -i /srv/lab/rpm/shop-{version}-1.noarch.rpm"),
        };
        lab.on(
            host,
            &format!("{install}; : >/var/log/lab-calls.log; : >/var/log/shop-installs.log"),
        );
    }
    lab.on(
        4,
        "systemctl daemon-reload; systemctl start shop
         mount -t tmpfs -o size=$(($(du -sm /var | cut -f1) + 40))m tmpfs /mnt; cp -a /var/. /mnt; mount --bind /mnt /var
         lab-hold-lock 600",
    );
    let project = lab.project();
    project.copy_from(&Path::new(REPOSITORY).join("examples/shop"), str::to_owned);
    (lab, project)
}

fn installs_upgrades_skips_refuses_and_reports_then_changes_nothing(manager: &str) {
    let (lab, project) = five_hosts(manager);
    let on_each = |script: &str| [1, 2, 3, 4].map(|host| lab.on(host, script));
    let state = || on_each("cat /usr/share/shop/VERSION /var/log/shop-installs.log");
    let expected = ["2.0\ninstall 2.0-1", "2.0\ninstall 2.0-1", "2.0", "1.2"];

    let first = project.json(COMMAND).failed();
    assert_eq!(first.document()["kind"], "bolt/run-failure");
    let fields =
        |target| ["changed", "old_version", "version"].map(|key| first.value(target)[key].clone());
    assert_eq!(fields("web1"), [json!(true), json!(null), json!("2.0-1")]);
    assert_eq!(fields("web2"), [json!(true), json!("1.2-1"), json!("2.0-1")]);
    assert_eq!(fields("web3"), [json!(false), json!("2.0-1"), json!("2.0-1")]);
    assert_eq!(fields("web4"), [json!(false), json!("1.2-1"), json!("1.2-1")]);
    assert_has(
        first.error("web4"),
        &["volley/preflight-failed", "disk: /var", "service: shop", "lock: lab-hold-lock (pid"],
    );
    assert_has(first.error("web5"), &["connect-error CONNECT_ERROR", "deploy@10.77.0.15:22"]);
    assert_eq!(state(), expected);
    let calls = on_each("cat /var/log/lab-calls.log; : >/var/log/lab-calls.log");
    assert_eq!(calls.map(|log| log.is_empty()), [false, false, true, true]);
    assert_eq!(
        project.json("inventory show --rerun failure").document()["targets"],
        json!(["web4", "web5"])
    );

    project
        .run(COMMAND)
        .failed()
        .prints(&["Unchanged on 3 targets: web1, web2, web3", "0 changed, 3 unchanged, 2 failed"]);
    assert_eq!(state(), expected);
    assert_eq!(on_each("cat /var/log/lab-calls.log; find /tmp /var/tmp -name 'volley*'"), [""; 4]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_readme_shows_this_runs_real_output() {
    let readme = fs::read_to_string(Path::new(REPOSITORY).join("README.md")).unwrap();
    let (_lab, project) = five_hosts("apt");
    assert_has(&readme, &[&project.read("inventory.yaml"), &project.read("plans/upgrade.yaml")]);

    let outcome = project.run(COMMAND).failed();
    let printed = outcome.stdout + &outcome.stderr;
    let shown = readme
        .split_once(&format!("$ volley {COMMAND}\n"))
        .and_then(|(_, rest)| rest.split("```").next());
    // Times, ids, free space and the order of finishing differ from run to run.
    let varying = fancy_regex::Regex::new(r"[\d.]+ sec|pid \d+|has \d+ MB|\d{8}-[\d-]+").unwrap();
    let lines = |text: &str| {
        let mut lines =
            Vec::from_iter(text.lines().map(|line| varying.replace_all(line, "N").into_owned()));
        lines.sort();
        lines
    };
    assert!(
        lines(shown.unwrap_or_default()) == lines(&printed),
        "the README should show:\n{printed}"
    );
}
