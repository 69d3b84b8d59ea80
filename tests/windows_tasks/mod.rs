//! The PowerShell implementations of the built-in tasks, with tests/windows/standins in place of Windows.
//!
//! Most call the scripts in one long-lived PowerShell, where a case costs a twentieth of a run
//! through the binary. tests/wine has the stories with real workers, services and MSI files.

mod lint;
pub mod machine;
mod msiexec;
mod preflight;
mod products;
pub mod session;
pub mod sources;
mod wiring;

use std::process::Command;

use serde_json::Value;

use crate::support::REPOSITORY;

/// Runs a script of this repository, and ends it if it hangs.
fn pwsh(script: &str) -> Command {
    let mut command = Command::new("timeout");
    command.arg("600").arg(format!("{REPOSITORY}/target/tools/windows/bin/pwsh"));
    command.args(["-NoProfile", "-NonInteractive", "-File", script]).current_dir(REPOSITORY);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("LANG", "C.UTF-8");
    command.env("POWERSHELL_TELEMETRY_OPTOUT", "1").env("POWERSHELL_UPDATECHECK", "Off");
    command
}

/// A result's `_output`, or its error as `KIND: MESSAGE`, less `volley/`.
pub fn answer(value: &Value) -> String {
    let error = &value["_error"];
    match error["kind"].as_str().and_then(|kind| kind.strip_prefix("volley/")) {
        Some(kind) => format!("{kind}: {}", error["msg"].as_str().unwrap()),
        None => value["_output"].as_str().unwrap_or_else(|| panic!("{value:#}")).to_owned(),
    }
}

pub fn failed_checks(value: &Value) -> Vec<&str> {
    let checks = value["_error"]["details"]["checks"].as_array().into_iter().flatten();
    checks.filter(|it| it["ok"] == false).map(|it| it["name"].as_str().unwrap()).collect()
}
