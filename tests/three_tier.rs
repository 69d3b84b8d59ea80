//! docs/guides/three-tier.md, docs/guides/ci.md and their example, on five lab hosts with Debian's
//! real packages.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};

use crate::examples::page::{Block, Page};
use crate::support::{Lab, Outcome, Project, REPOSITORY, assert_has, wait_until};

const PAGE: &str = "docs/guides/three-tier.md";
const CI_PAGE: &str = "docs/guides/ci.md";
const BALANCER: usize = 1;
const WEB: [usize; 3] = [2, 3, 4];
const CACHE: usize = 5;
const PASSWORD: &str = r#"r3dis & "pass\word/"#;

/// Whether the tests below cover this block.
pub fn runs(block: &Block) -> bool {
    block.place.starts_with(PAGE) || block.place.starts_with(CI_PAGE)
}

/// The example, on its hosts.
struct Site {
    lab: Lab,
    project: Project,
    /// The commands of the first guide, and the scripts of the second, that have not been run yet.
    untried: RefCell<BTreeSet<String>>,
}

/// A visitor who asks the balancer for a page and for a count, several times a second.
struct Visitor<'a> {
    curl: Child,
    project: &'a Project,
}

impl Site {
    fn new() -> Self {
        let lab = Lab::up("tiers", 5);
        let project = lab.project();
        project.copy_from(&Path::new(REPOSITORY).join("examples/three-tier"), str::to_owned);
        project.write("../home/.ssh/id_ed25519.pub", lab.on(1, "cat ~deploy/.ssh/authorized_keys"));
        let blocks = Page::read(PAGE).blocks.into_iter().filter(|block| block.language == "sh");
        let commands = blocks.flat_map(|block| block.commands()).map(|(line, _)| line);
        let scripts = Page::read(CI_PAGE).blocks.into_iter().map(|block| block.text);
        Self { lab, project, untried: RefCell::new(commands.chain(scripts).collect()) }
    }

    fn volley(&self, line: &str) -> Outcome {
        self.untried.borrow_mut().remove(&format!("volley {line}"));
        self.project.run(line).never_shows("r3dis")
    }

    /// Runs the script of the CI guide that has these words.
    fn job_step(&self, words: &str) -> Outcome {
        let block = Page::read(CI_PAGE).blocks.into_iter().find(|it| it.text.contains(words));
        let script = block.unwrap().text;
        self.untried.borrow_mut().remove(&script);
        self.project.run_script(&script).never_shows("r3dis")
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        let text = self.project.read(file);
        assert_has(&text, &[old]);
        self.project.write(file, text.replace(old, new));
    }

    fn on_web(&self, script: &str) -> [String; 3] {
        WEB.map(|host| self.lab.on(host, script))
    }

    fn versions(&self) -> [String; 3] {
        self.on_web("curl -fsS localhost/ | grep -o 'version [0-9.]*[0-9]'")
    }

    /// Returns what the balancer thinks of each web host.
    fn balancer_states(&self) -> String {
        let script =
            "echo 'show stat' | socat - /run/haproxy/admin.sock | grep ^web,web | cut -d, -f18";
        self.lab.on(BALANCER, script).replace('\n', " ")
    }

    /// Returns, for each host, what would show that a run has changed or restarted anything.
    fn fingerprints(&self) -> Vec<String> {
        let script = "find /etc /srv/site /home /var/lib/dpkg/status -printf '%p %C@\\n' 2>/dev/null | sort | sha256sum
                      pgrep '^(nginx|haproxy|redis-server)$' || true";
        (1..=5).map(|host| self.lab.on(host, script)).collect()
    }
}

impl<'a> Visitor<'a> {
    fn start(site: &'a Site) -> Self {
        let log = File::create(site.project.path("../requests")).unwrap();
        let curl = Command::new("ip")
            .args(["netns", "exec", site.lab.network(), "curl", "--silent", "--noproxy", "*"])
            .args(["--rate", "20/s", "--max-time", "30", "--header", "Connection: close"])
            .args(["--write-out", "%{stderr}%{http_code} %header{x-host}\n"])
            // The last pattern changes fastest, so the two pages take turns.
            .arg("http://visitor[1-100000]@10.77.0.11/{index.html,visits}")
            .stdout(File::create(site.project.path("../pages")).unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let visitor = Self { curl, project: &site.project };
        visitor.assert_served("at first");
        visitor
    }

    /// Waits for a few more requests, and asserts that every one so far has succeeded.
    #[track_caller]
    fn assert_served(&self, when: &str) {
        let requests = || self.project.read("../requests");
        let so_far = requests().lines().count();
        wait_until("more requests", || requests().lines().count() > so_far + 6);
        let requests = requests();
        let (whole_lines, _) = requests.rsplit_once('\n').unwrap();
        let failed =
            Vec::from_iter(whole_lines.lines().filter(|line| !line.starts_with("200 web")));
        assert_eq!(failed, [""; 0], "of {so_far} requests {when}");
    }
}

impl Drop for Visitor<'_> {
    fn drop(&mut self) {
        let _ = self.curl.kill();
        let _ = self.curl.wait();
    }
}

#[test]
fn the_guide_quotes_the_example() {
    let plans = fs::read_dir(Path::new(REPOSITORY).join("examples/three-tier/plans")).unwrap();
    let plans = String::from_iter(plans.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()));
    for block in Page::read(PAGE).blocks.iter().filter(|block| block.language != "sh") {
        assert_has(&plans, &[&block.text]);
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_service_is_built_kept_released_to_and_patched_and_drops_no_request() {
    let site = Site::new();
    is_built_once(&site);
    a_ci_job_reviews_without_keys(&site);
    drift_is_found_and_put_right(&site);

    let visitor = Visitor::start(&site);
    a_ci_job_releases_reports_and_undoes(&site);
    visitor.assert_served("during the CI job");
    takes_a_release_and_refuses_a_bad_one(&site);
    visitor.assert_served("during the releases");
    takes_a_configuration_and_refuses_a_bad_one(&site);
    visitor.assert_served("during the reloads");
    is_patched_and_rebooted(&site);
    visitor.assert_served("during the patching");
    assert!(!site.project.read("../pages").contains("version 1.2"));
    assert_eq!(*site.untried.borrow(), BTreeSet::new());
}

fn is_built_once(site: &Site) {
    site.volley("secret createkeys").ok();
    let encrypted = site.project.run_with_input("secret encrypt", PASSWORD).ok().stdout;
    site.project.write("secrets/redis_password.age", encrypted);
    assert!(site.untried.borrow_mut().remove("volley secret encrypt >secrets/redis_password.age"));
    site.volley("check").ok();

    let fresh = site.fingerprints();
    site.volley("plan run site --noop")
        .ok()
        .prints(&["depend on an earlier step", "Finished: plan site in"]);
    assert_eq!(site.fingerprints(), fresh);

    site.volley("plan run site").ok().prints(&["5 changed"]);
    assert_eq!(site.versions(), ["version 1.0"; 3]);
    assert_eq!(site.balancer_states(), "UP UP UP");
    let counts = site.lab.on(BALANCER, "curl -fsS localhost/visits localhost/visits");
    let counts = Vec::from_iter(counts.lines().map(|line| line.parse::<u32>().unwrap()));
    assert_eq!(counts[1], counts[0] + 1);
    assert_has(site.lab.on(CACHE, "redis-cli ping"), &["NOAUTH"]);
    site.project.write("keys.yaml", "targets: [{name: web1, uri: oncall@10.77.0.12}]");
    site.volley("command run 'id -nG' -i keys.yaml -t web1").ok().prints(&["oncall adm"]);

    let built = site.fingerprints();
    site.volley("plan run site --detailed-exitcodes").ok().prints(&["0 changed, 5 unchanged"]);
    assert_eq!(site.fingerprints(), built);
}

fn drift_is_found_and_put_right(site: &Site) {
    site.lab
        .on(WEB[0], "echo defaced >/srv/site/current/index.html; touch /srv/site/current/extra");
    site.lab.on(WEB[1], "gpasswd --delete oncall adm; systemctl stop nginx");
    site.lab.on(CACHE, "sed -i 's/^MaxAuthTries.*/MaxAuthTries 50/' /etc/ssh/sshd_config");
    site.lab
        .on(BALANCER, "echo 'set server web/web3 state maint' | socat - /run/haproxy/admin.sock");
    let check = "plan run site --noop --detailed-exitcodes";
    site.job_step("--changes-only").exits(2).prints(&[
        "-defaced",
        "oncall",
        "start",
        "-MaxAuthTries 50",
        "admit on lb",
    ]);

    site.volley("plan run site").ok();
    assert_eq!(site.versions(), ["version 1.0"; 3]);
    assert_eq!(site.balancer_states(), "UP UP UP");
    assert_eq!(site.on_web("id -nG oncall; ls /srv/site/current/"), ["oncall adm\nindex.html"; 3]);
    assert_has(site.lab.on(CACHE, "sshd -T"), &["maxauthtries 5\n"]);
    site.volley(check).ok();
}

fn a_ci_job_reviews_without_keys(site: &Site) {
    let (home, aside) = (site.project.path("../home"), site.project.path("../aside"));
    fs::rename(&home, &aside).unwrap();
    site.job_step("plan test").ok();
    assert_has(site.project.read("plan-tests.xml"), &["<testcase", r#"failures="0""#]);

    site.edit("templates/nginx.conf.j2", "vars.workers", "vars.wrokers");
    site.job_step("plan test").failed().prints(&["wrokers", "nginx.conf.j2"]);
    site.edit("templates/nginx.conf.j2", "vars.wrokers", "vars.workers");
    fs::rename(&aside, &home).unwrap();
    site.job_step("template render").ok().prints(&["requirepass"]);
}

fn a_ci_job_releases_reports_and_undoes(site: &Site) {
    let nginx = site.lab.on(WEB[0], "dpkg-query --show --showformat='${Version}' nginx");
    site.job_step("--where").ok().prints(&[&nginx, "web1, web2, web3"]);

    site.edit("inventory.yaml", r#""1.0""#, r#""1.1""#);
    let followed = site.job_step("--events -").ok().stdout;
    assert_eq!(followed, "web1: changed\nweb2: changed\nweb3: changed\n");
    assert_eq!(site.versions(), ["version 1.1"; 3]);
    site.job_step("history report").ok();
    assert_has(site.project.read("release.html"), &["releases/1.1, in place of", "releases/1.0"]);
    assert_eq!(site.project.read("release.xml").matches(r#"name="web"#).count(), 3);

    site.job_step("plan rollback").ok();
    assert_eq!(site.versions(), ["version 1.0"; 3]);
    assert_eq!(site.balancer_states(), "UP UP UP");
    site.job_step("plan rollback").failed().complains(&["undone"]);
    site.job_step("history report").ok();
    assert_has(site.project.read("release.html"), &["It has since been rolled back"]);
}

fn takes_a_release_and_refuses_a_bad_one(site: &Site) {
    site.volley("plan run site::release").ok();
    assert_eq!(site.versions(), ["version 1.1"; 3]);

    site.edit("inventory.yaml", r#""1.1""#, r#""1.2""#);
    site.volley("plan run site::release").failed().prints(&["web1 (rolled back)", "Skipped on 2"]);
    assert_eq!(site.versions(), ["version 1.1"; 3]);
    assert_eq!(site.balancer_states(), "UP UP UP");
}

fn takes_a_configuration_and_refuses_a_bad_one(site: &Site) {
    let line = "plan run site --tags web,balancer";
    let masters =
        || (site.on_web("cat /run/nginx.pid"), site.lab.on(BALANCER, "pgrep -ox haproxy"));
    let before = masters();
    site.edit("inventory.yaml", "workers: 2", "workers: 3");
    site.edit("templates/haproxy.cfg.j2", "global\n", "global\n    maxconn 321\n");
    site.volley(line).ok().prints(&["4 changed"]);
    wait_until("the old workers have gone", || {
        site.on_web("pgrep -fc '^nginx: worker'") == ["3"; 3]
    });
    assert_has(
        site.lab.on(BALANCER, "echo 'show info' | socat - /run/haproxy/admin.sock"),
        &["Maxconn: 321"],
    );
    assert_eq!(masters(), before);

    site.edit("inventory.yaml", "workers: 3", "workers: many");
    site.volley(line).failed().prints(&["nginx.conf was left as it was"]);
    assert_eq!(
        site.on_web("grep ^worker_processes /etc/nginx/nginx.conf"),
        ["worker_processes 3;"; 3]
    );
}

fn is_patched_and_rebooted(site: &Site) {
    site.on_web("dpkg -i /srv/lab/deb/needs-reboot_1.0-1_all.deb; rm -f /run/reboot-required*");
    let update =
        site.lab.on(WEB[0], "lab-package needs-reboot 2.0-1 postinst='touch /run/reboot-required'");
    let update = fs::read(site.lab.root(WEB[0]).join(update.trim_start_matches('/'))).unwrap();
    for host in WEB {
        site.lab.feed(host, "cat >/tmp/update.deb; lab-publish /tmp/update.deb", &update);
    }
    let boots = WEB.map(|host| site.lab.boot_id(host));

    site.volley("plan run site::patch").ok();
    assert_eq!(site.on_web("cat /usr/share/needs-reboot/VERSION"), ["2.0"; 3]);
    assert!(WEB.iter().zip(boots).all(|(host, before)| site.lab.boot_id(*host) != before));
    wait_until("all are back in the balancer", || site.balancer_states() == "UP UP UP");
    site.volley("history show").ok().prints(&["needs-reboot 1.0-1 -> 2.0-1"]);
}
