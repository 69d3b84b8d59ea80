//! The targets that the tables are played on.

use fancy_regex::Regex;
use serde_json::{Value, json};

use super::harness::{Call, Subject};
use crate::file_task::implementation::{Implementation, sha256};
use crate::support::Host;
use crate::windows_tasks::machine::replacing;
use crate::windows_tasks::session::Session;

/// On a lab host, a preparation and a look are shell scripts. A table that other targets play too
/// names its preparations instead, and `scripts` has them.
pub struct Linux {
    pub host: Host,
    pub scripts: &'static [(&'static str, &'static str)],
}

/// The stand-ins for Windows, with the package or the service `shop`.
pub struct Windows(pub Session);

/// `@NAME-VERSION` stands for that package's file, wherever `place` has it.
fn package_files(case: &str, place: impl Fn(&str, &str) -> String) -> Vec<(String, String)> {
    let pattern = Regex::new(r"source=(@(\S+)-(\S+))").unwrap();
    let found = pattern.captures_iter(case).map(Result::unwrap);
    Vec::from_iter(found.map(|it| (it[1].to_owned(), place(&it[2], &it[3]))))
}

impl Linux {
    fn script<'a>(&self, how: &'a str) -> &'a str {
        self.scripts.iter().find(|(name, _)| *name == how).map_or(how, |(_, script)| script)
    }
}

impl Subject for Linux {
    fn run(&self, call: &Call) -> Value {
        call.through(&self.host.project, "h1", Some("root"))
    }

    fn prepare(&self, how: &str) {
        self.host.sh(self.script(how));
    }

    /// Whatever a task has left in a temporary folder shows too.
    fn look(&self, how: &str) -> String {
        let leftovers = "find /tmp /var/tmp -maxdepth 1 -name 'volley*'";
        self.host.sh(&format!("set +e; echo $({}\n{leftovers})", self.script(how)))
    }

    fn spellings(&self, case: &str) -> Vec<(String, String)> {
        let mut spellings = package_files(case, |name, version| {
            self.host.package_file(name, &format!("{version}-1"))
        });
        spellings.push(("CONF".into(), "/etc/shop.conf".into()));
        spellings.retain(|(word, _)| case.contains(word));
        spellings
    }

    fn generalize(&self, text: String) -> Option<String> {
        let text = Regex::new(r"(?<=\d)-1\b").unwrap().replace_all(&text, "");
        Some(text.replace(&format!(" {} ", self.host.manager), " MANAGER "))
    }
}

impl Subject for Windows {
    fn run(&self, call: &Call) -> Value {
        self.0.send(call.task, call.parameters, call.noop)
    }

    fn prepare(&self, how: &str) {
        match how {
            "start the service" => self.0.write("services/shop", "Running"),
            "hold the lock" => self.0.write("msiexec/busy", ""),
            "change the configuration" => self.0.write("C/shop.conf", "new"),
            "break it" => self.0.write("services/shop.json", r#"{"StartsAs": "Stopped"}"#),
            "fix it" => self.0.remove("services/shop.json"),
            _ => panic!("Windows cannot {how}"),
        }
    }

    fn look(&self, how: &str) -> String {
        assert!(self.0.leftovers().is_empty());
        if how == "the package" {
            let version = Some(self.0.version("shop")).filter(|it| !it.is_empty());
            let transactions = self.0.read("processes.log").lines().count();
            return format!("{} {transactions}", version.as_deref().unwrap_or("none"));
        }
        let start_type = &self.0.registry()[r"SYSTEM\CurrentControlSet\Services\shop"]["Start"];
        let boot = if start_type == 2 { "enabled" } else { "disabled" };
        let starts = self.0.read("services.log").matches("start shop").count();
        format!("{} {boot} {starts}", self.0.read("services/shop").to_lowercase())
    }

    fn spellings(&self, case: &str) -> Vec<(String, String)> {
        let mut spellings = package_files(case, |name, version| match (name, version) {
            (_, "9.9") => r"C:\missing.msi".into(),
            ("shop-rival", _) => self.0.offer(name, version, replacing("shop")),
            ("needs-reboot", _) => self.0.offer(name, version, json!({"ExitCode": 3010})),
            _ => self.0.offer(name, version, Value::Null).replace('/', r"\"),
        });
        spellings.push(("CONF".into(), "C:/shop.conf".into()));
        spellings
    }

    fn generalize(&self, text: String) -> Option<String> {
        let is_its_own = text.starts_with("warning: this package cannot go down in place");
        // Windows' nearest to a disabled service of Linux has the start type Manual.
        let text = text.replace("(manual)", "(disabled)").replace(" (start type Manual)", "");
        (!is_its_own).then(|| text.replace(" msi ", " MANAGER "))
    }
}

/// A preparation is the folder's entries, as a JSON list, and so is what a look gives.
impl Subject for Implementation {
    fn run(&self, call: &Call) -> Value {
        let stamps = self.stamps();
        let value = self.call(call.parameters, call.noop);
        let has_changed = value["changed"] == true && !call.noop;
        assert_eq!(self.stamps() != stamps, has_changed, "{}: {value:#}", call.parameters);
        if !call.noop && value.get("_error").is_none() {
            let name =
                call.parameters["path"].as_str().unwrap().strip_prefix(&self.prefix).unwrap();
            assert_eq!(value["sha256"], json!(std::fs::read(self.path(name)).ok().map(sha256)));
        }
        value
    }

    fn prepare(&self, how: &str) {
        let entries: Vec<String> = serde_json::from_str(how).unwrap();
        self.reset(&Vec::from_iter(entries.iter().map(String::as_str)));
    }

    fn look(&self, _how: &str) -> String {
        json!(self.entries()).to_string()
    }

    fn spellings(&self, _case: &str) -> Vec<(String, String)> {
        vec![("@".into(), self.prefix.clone())]
    }
}
