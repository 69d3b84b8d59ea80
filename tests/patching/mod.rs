//! Upgrading many packages at once: the task `package` with dnf and zypper, and the plan
//! `package::patch`. The cases for apt are in tests/tables.

mod plan;
mod rpm;

use serde_json::Value;

use crate::support::Lab;

/// Gives the host the command `advise`, which marks a package as a security fix.
pub fn install_advise(lab: &Lab, host: usize) {
    lab.feed(host, "install /dev/stdin /usr/local/bin/advise", include_bytes!("advise"));
}

/// Returns the values of each entry of `packages` or `held_back`, as one text.
fn rows(list: &Value) -> Vec<String> {
    let row = |entry: &Value| {
        let values = entry.as_object().unwrap().values();
        Vec::from_iter(values.map(|value| value.as_str().unwrap_or("none"))).join(" ")
    };
    Vec::from_iter(list.as_array().unwrap().iter().map(row))
}
