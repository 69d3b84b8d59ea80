//! docs/guides/workers.md, with the server and the workers under the systemd of lab hosts.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;

use super::networks::{Networks, Region, SERVER, TARGETS, WORKER};
use crate::examples::page::{Block, Page, captures};
use crate::packaging::build_deb;
use crate::support::{Lab, Outcome, Project, Running, assert_has, wait_until};

pub const PAGE: &str = "docs/guides/workers.md";

/// apt runs this before each change. It counts them, and holds one open or fails it on request.
const APT_HOOK: &str = r#"DPkg::Pre-Invoke {
  "echo change >>/var/log/changes; while [ -e /etc/hold ]; do sleep 0.2; done; [ ! -e /etc/refuse ]";
};"#;

/// Whether the test below covers this block.
pub fn runs(block: &Block) -> bool {
    block.place.starts_with(PAGE)
}

/// The guide's machines.
struct Site {
    networks: Networks,
    /// The blocks of the guide that have not been used yet.
    untried: RefCell<BTreeSet<String>>,
}

impl Site {
    /// Returns the first block of the guide that has these words.
    fn block(&self, words: &str) -> String {
        let block = Page::read(PAGE).blocks.into_iter().find(|it| it.text.contains(words));
        let text = block.unwrap().text;
        self.untried.borrow_mut().remove(&text);
        text
    }

    fn password(&self, user: &str) -> String {
        let passwords = self.networks.hub.on(SERVER, "cat /etc/nats/passwords.conf");
        let name = user.to_uppercase().replace('-', "_");
        captures(&format!(r#"{name}: "(\w+)""#), &passwords).remove(0)
    }

    fn certificate(&self) -> String {
        self.networks.hub.on(SERVER, "cat /etc/nats/nats.pem")
    }

    fn set_up_server(&self) {
        let hub = &self.networks.hub;
        // The lab's repository lacks Debian's package, so its files come from this machine.
        for file in ["usr/sbin/nats-server", "lib/systemd/system/nats-server.service"] {
            fs::copy(format!("/{file}"), hub.root(SERVER).join(file)).unwrap();
        }
        hub.on(SERVER, "useradd --system --user-group nats; systemctl daemon-reload");
        hub.on(SERVER, &self.block("openssl req"));
        hub.feed(SERVER, "cat >/etc/nats-server.conf", self.block("accounts {").as_bytes());
        hub.on(SERVER, &self.block("restart nats-server"));
        wait_for_journal(hub, SERVER, "nats-server", "Server is ready");
    }

    fn set_up_worker(&self, region: &Region, deb: &str) {
        let Region { pool, lab, .. } = region;
        fs::copy(deb, lab.root(WORKER).join("root/volley_1_all.deb")).unwrap();
        lab.on(WORKER, &format!("cd; {}", self.block("ssh-keygen")));

        let key = lab.on(WORKER, "cat ~volley-worker/.ssh/id_ed25519.pub");
        for host in TARGETS {
            lab.feed(host, "cat >~deploy/.ssh/authorized_keys", key.as_bytes());
        }
        let known_hosts = lab.project().read("../home/.ssh/known_hosts");
        lab.feed(WORKER, "cat >~volley-worker/.ssh/known_hosts", known_hosts.as_bytes());
        lab.feed(WORKER, "cat >/etc/volley/nats.pem", self.certificate().as_bytes());
        let settings = self
            .block("VOLLEY_POOL=")
            .replace("=eu", &format!("={pool}"))
            .replace("the-password", &self.password(&format!("{pool}-worker")));
        lab.feed(WORKER, "cat >/etc/volley/worker.env", settings.as_bytes());
        lab.on(WORKER, &self.block("enable --now"));
        wait_for_journal(lab, WORKER, "volley-worker", "is serving the pool");
    }

    fn operator(&self, user: &str) -> Project {
        let project = self.networks.controller();
        project
            .write("nats.pem", self.certificate())
            .write("bolt-project.yaml", self.block("# bolt-project.yaml"))
            .write("inventory.yaml", self.block("# inventory.yaml"));
        project.env("NATS_USER", user).env("NATS_PASSWORD", &self.password(user))
    }

    /// Runs a script on `eu1`, `eu2`, `us1` and `us2`.
    fn on_targets(&self, script: &str) -> Vec<String> {
        let regions = self.networks.regions.iter();
        regions.flat_map(|region| TARGETS.map(|host| region.lab.on(host, script))).collect()
    }

    fn start_rollout(&self, operator: &Project) -> Running {
        let command = self.block("package::rollout").replace("\\\n", "");
        operator.start(&format!("--format json {}", command.strip_prefix("volley ").unwrap()))
    }
}

/// Waits until the unit's latest process has logged the text.
fn wait_for_journal(lab: &Lab, host: usize, unit: &str, text: &str) {
    let script = format!("journalctl _PID=$(systemctl show --value --property MainPID {unit})");
    wait_until(text, || lab.on(host, &script).contains(text));
}

fn statuses(outcome: &Outcome) -> String {
    crate::support::fleet::statuses(outcome, "eu1 eu2 us1 us2")
}

#[test]
#[ignore = "needs the lab, nats-server, and root; use tests/run"]
fn one_rollout_upgrades_two_networks_that_the_controller_cannot_reach() {
    let blocks = Page::read(PAGE).blocks.into_iter().map(|block| block.text);
    let site = Site { networks: Networks::up(), untried: RefCell::new(blocks.collect()) };
    let folder = tempfile::tempdir().unwrap();
    let deb = build_deb(folder.path());
    site.set_up_server();
    for region in &site.networks.regions {
        site.set_up_worker(region, &deb);
    }
    site.on_targets(&format!(
        "dpkg -i /srv/lab/deb/shop_1.0-1_all.deb; echo '{APT_HOOK}' >/etc/apt/apt.conf.d/hook"
    ));
    let release = site.operator("release");

    the_controller_reaches_no_host_by_itself(&site);
    each_operator_uses_the_pools_that_it_may(&site, &release);
    the_service_is_confined(&site);
    one_budget_halts_both_regions(&site, &release);
    a_killed_worker_and_a_partition_repeat_nothing(&site, &release);
    a_worker_is_drained_for_its_upgrade(&site, &release);
    assert_eq!(*site.untried.borrow(), BTreeSet::new());

    let lab = &site.networks.regions[0].lab;
    let purge = "dpkg --purge volley >/dev/null; pgrep -u volley-worker || true
                 find /etc/systemd -name 'volley*'; ls ~volley-worker/.ssh/id_ed25519";
    assert_eq!(lab.on(WORKER, purge), "/var/lib/volley-worker/.ssh/id_ed25519");
}

fn the_controller_reaches_no_host_by_itself(site: &Site) {
    let [eu, us] = &site.networks.regions;
    let addresses = ["10.77.0.11", "10.77.0.12", &eu.uplink_address, &us.uplink_address];
    let line = format!("command run true -t {}", addresses.join(","));
    let outcome = site.networks.controller().json(&line).failed();
    for address in addresses {
        assert_has(outcome.error(address), &["Network is unreachable"]);
    }
}

fn each_operator_uses_the_pools_that_it_may(site: &Site, release: &Project) {
    let printed = ["Pool eu", "eu-gate", "Pool us", "us-gate", "Successful on 4 targets"];
    release.run_script(&site.block("run hostname")).ok().prints(&printed);

    let support = site.operator("eu-support");
    let outcome = support.run_script(&site.block("run uptime")).ok();
    outcome.prints(&["eu-gate", "Successful on 2 targets"]).never_shows("us-gate");
    let outcome = support.json("command run 'echo visit >>/root/visits' -t all").failed();
    assert_has(outcome.error("us1"), &["the pool us", "does not let this user use it"]);
    assert_eq!(site.on_targets("cat /root/visits 2>/dev/null || true"), ["visit", "visit", "", ""]);
}

fn the_service_is_confined(site: &Site) {
    let process = |script: &str| {
        let folder = "/proc/$(systemctl show --value --property MainPID volley-worker)";
        site.networks.regions[0].lab.on(WORKER, &format!("cd {folder}; {script}"))
    };
    assert_eq!(process("stat -c %U ."), "volley-worker");
    assert_has(process("cat status"), &["NoNewPrivs:\t1", "CapBnd:\t0000000000000000"]);
    assert!(!process("cat cmdline").contains(&site.password("eu-worker")));

    // A file passes through the worker's temporary folder in each direction.
    let release = site.operator("release");
    release.write("large", "0123456789".repeat(150_000));
    release.run("file upload large /srv/large -t eu1").ok();
    release.run("file download /srv/large copies -t eu1").ok();
    assert!(release.read("copies/eu1/large") == release.read("large"));
}

/// Each region has only one failure, which the budget would allow.
fn one_budget_halts_both_regions(site: &Site, release: &Project) {
    for region in &site.networks.regions {
        region.lab.on(1, "touch /etc/refuse");
    }
    assert_eq!(statuses(&site.start_rollout(release).finish().failed()), "!.!.");
    assert_eq!(site.on_targets("cat /usr/share/shop/VERSION"), ["1.0"; 4]);
    assert_eq!(
        site.on_targets("cat /var/log/changes 2>/dev/null || true"),
        ["change", "", "change", ""]
    );
    site.on_targets("rm -f /etc/refuse /var/log/changes; : >/var/log/lab-calls.log");
}

fn a_killed_worker_and_a_partition_repeat_nothing(site: &Site, release: &Project) {
    let [eu, us] = &site.networks.regions;
    for region in [eu, us] {
        region.lab.on(1, "touch /etc/hold");
    }
    let service_starts = || {
        let logs = site.on_targets("journalctl --unit shop");
        logs.into_iter().map(|log| log.matches("Started").count())
    };
    let one_start_more = Vec::from_iter(service_starts().map(|starts| starts + 1));
    let rollout = site.start_rollout(release);
    for region in [eu, us] {
        wait_until("apt is at work", || region.lab.root(1).join("var/log/changes").exists());
    }
    eu.lab.on(WORKER, "systemctl kill --signal SIGKILL volley-worker");
    us.set_uplink("down");
    // One step ends while nobody is watching, and the other is still running when it is looked for.
    us.lab.on(1, "rm /etc/hold");
    rollout.wait_for("Lost the worker eu-gate of the pool eu");
    rollout.wait_for("Lost the worker us-gate of the pool us");
    us.set_uplink("up");
    wait_for_journal(&eu.lab, WORKER, "volley-worker", "is serving the pool");
    eu.lab.on(1, "rm /etc/hold");

    let outcome = rollout.finish().ok();
    assert_eq!(statuses(&outcome), "++++");
    for target in ["eu1", "eu2", "us1", "us2"] {
        // An install that was sent again would have found nothing to change.
        let change = &outcome.value(target)["steps"]["change"];
        assert!(change["changed"] == true && change["old_version"] == "1.0-1", "{change}");
    }
    assert_eq!(site.on_targets("cat /var/log/changes"), ["change"; 4]);
    assert_eq!(
        site.on_targets("cat /var/log/shop-installs.log"),
        ["install 1.0-1\ninstall 2.0-1"; 4]
    );
    assert_eq!(Vec::from_iter(service_starts()), one_start_more);
    let calls = site.on_targets("wc -l </var/log/lab-calls.log");
    assert_eq!(
        calls,
        [calls[1].as_str(); 4],
        "the disturbed hosts were asked more than the others"
    );
}

fn a_worker_is_drained_for_its_upgrade(site: &Site, release: &Project) {
    let lab = &site.networks.regions[0].lab;
    let command = "echo step >>/root/steps; until [ -e /root/go ]; do sleep 0.2; done";
    let running = release.start(&format!("command run '{command}' -t eu1"));
    wait_until("the step has started", || lab.root(1).join("root/steps").exists());
    let upgrade = format!("cd; {}", site.block("restart volley-worker"));
    std::thread::scope(|scope| {
        scope.spawn(|| lab.on(WORKER, &upgrade));
        wait_for_journal(lab, WORKER, "volley-worker", "Draining");
        release.run("worker list --pool eu").ok().prints(&["draining"]);
        lab.on(1, "touch /root/go");
    });
    running.finish().ok().never_shows("Lost");
    assert_eq!(lab.on(1, "cat /root/steps"), "step");
    wait_for_journal(lab, WORKER, "volley-worker", "is serving the pool");
    release.run("worker list --pool eu").ok().prints(&["ready"]);
}
