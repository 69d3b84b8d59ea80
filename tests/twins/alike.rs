//! Runs the table in alike.txt against both `package` twins.

use std::collections::BTreeSet;

use fancy_regex::{Captures, Regex};
use serde_json::{Value, json};

use super::machine::{Machine, replacing};
use super::{answer, failed_checks};
use crate::support::{Host, Project, package_task};

const FIELDS: [&str; 5] = ["changed", "status", "old_version", "version", "reboot_required"];

trait Twin {
    /// The command line's end that picks the target, and the target's name.
    const TARGET: (&str, &str);
    const MANAGER: &str;
    fn file(&self, name: &str, version: &str) -> String;
    fn start_service(&self);
    fn hold_lock(&self);
    /// The shop's version on the disk, and the transactions since this was last asked.
    fn look(&self) -> (String, usize);
}

impl Twin for Host {
    const TARGET: (&str, &str) = ("-u root -t h1", "h1");
    const MANAGER: &str = "apt";

    fn file(&self, name: &str, version: &str) -> String {
        self.package_file(name, &format!("{version}-1"))
    }

    fn start_service(&self) {
        self.sh("systemctl daemon-reload; systemctl start shop");
    }

    fn hold_lock(&self) {
        self.sh("lab-hold-lock 600");
    }

    fn look(&self) -> (String, usize) {
        assert_eq!(self.leftovers(), "");
        let log = self.sh("cat /var/log/*-installs.log || true; rm -f /var/log/*-installs.log");
        (self.version("shop"), log.lines().count())
    }
}

impl Twin for Machine {
    const TARGET: (&str, &str) = ("-t box", "box");
    const MANAGER: &str = "msi";

    fn file(&self, name: &str, version: &str) -> String {
        match (name, version) {
            (_, "9.9") => r"C:\missing.msi".into(),
            ("shop-rival", _) => self.offer(name, version, replacing("shop")),
            ("needs-reboot", _) => self.offer(name, version, json!({"ExitCode": 3010})),
            _ => self.offer(name, version, Value::Null).replace('/', r"\"),
        }
    }

    fn start_service(&self) {
        self.write("services/shop", "Running");
    }

    fn hold_lock(&self) {
        self.write("msiexec/busy", "");
    }

    fn look(&self) -> (String, usize) {
        assert!(self.leftovers().is_empty());
        let transactions = self.read("processes.log").lines().count();
        self.write("processes.log", "");
        (self.version("shop"), transactions)
    }
}

/// Runs one case, and gives its two other lines.
fn play<T: Twin>(twin: &T, project: &Project, parameters: &str) -> [String; 2] {
    let mut file = None;
    let line = Regex::new(r"@(\S+)-(\S+)").unwrap().replace(parameters, |found: &Captures<_>| {
        let (path, _) = file.insert((twin.file(&found[1], &found[2]), found[0].to_owned()));
        format!("'{path}'")
    });
    let (flags, target) = T::TARGET;
    let outcome = project.json(&format!("task run {} {flags}", package_task(&line)));
    let value = outcome.value(target);
    let failed = value.get("_error").is_some();
    outcome.exits(failed.into());

    let keys = value.as_object().unwrap().keys().filter(|key| *key != "warnings");
    let last = if failed { "_error" } else { "_output" };
    let expected = BTreeSet::from_iter(FIELDS.into_iter().chain([last]));
    assert_eq!(BTreeSet::from_iter(keys.map(String::as_str)), expected, "{parameters}");

    let mut said = match failed_checks(&value).join(", ") {
        names if names.is_empty() => answer(&value),
        names => format!("preflight-failed: {names}"),
    };
    if let Some((path, word)) = file {
        said = said.replace(&path, &word);
    }
    let fields = FIELDS.map(|key| value[key].to_string().replace('"', "")).join(" ");
    let (on_disk, transactions) = twin.look();
    let on_disk = if on_disk.is_empty() { "none" } else { &on_disk };
    let release = Regex::new(r"(?<=\d)-1\b").unwrap();
    [said.replace(T::MANAGER, "MANAGER"), format!("{fields} | {on_disk} {transactions}")]
        .map(|text| release.replace_all(&text, "").into_owned())
}

fn answers_the_table(twin: &impl Twin, project: &Project) {
    let table = include_str!("alike.txt").lines();
    let mut lines = table.filter(|line| !line.is_empty() && !line.starts_with('#'));
    while let Some(line) = lines.next() {
        match line {
            "! start the service" => twin.start_service(),
            "! hold the lock" => twin.hold_lock(),
            _ => {
                let expected = [lines.next().unwrap(), lines.next().unwrap()];
                let mut found = play(twin, project, line);
                if expected[0].strip_suffix("...").is_some_and(|it| found[0].starts_with(it)) {
                    found[0] = expected[0].into();
                }
                assert_eq!(found, expected, "{line}");
            }
        }
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_shell_twin_answers_the_table() {
    let host = Host::up("apt");
    answers_the_table(&host, &host.project);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn the_powershell_twin_answers_the_table() {
    let machine = Machine::new();
    let endpoint = machine.serve(&[]);
    let project = endpoint.project();
    answers_the_table(&machine, &project);
    assert_eq!(project.list("../tmp"), [""; 0]);
}
