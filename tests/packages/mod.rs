//! The built-in task `package`, against the real apt, dnf and zypper.

mod faults;
mod signatures;
mod sources;
mod versions;

use serde_json::Value;

use crate::support::{Host, package_task};

impl Host {
    /// The line can name another action or package.
    #[track_caller]
    fn package(&self, line: &str, expected: &str, changed: bool) -> Value {
        let value = self.task(&package_task(line), expected, changed);
        assert_eq!(self.leftovers(), "", "{line}");
        value
    }

    fn sha256(&self, file: &str) -> String {
        self.sh(&format!("sha256sum {file} | cut -c1-64"))
    }
}
