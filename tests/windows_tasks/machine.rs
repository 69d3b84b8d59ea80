//! The state of one stand-in Windows machine. tests/windows/standins/README.md describes it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::{Endpoint, REPOSITORY};

pub const UNINSTALL: &str = r"SOFTWARE\Microsoft\Windows\CurrentVersion\Uninstall";
pub const UNINSTALL_32: &str = r"SOFTWARE\WOW6432Node\Microsoft\Windows\CurrentVersion\Uninstall";

pub struct Machine {
    folder: TempDir,
    /// `NAME=VALUE`, for a PowerShell that is to see this machine.
    pub variables: Vec<String>,
}

pub fn sha256(content: &str) -> String {
    hex::encode(Sha256::digest(content))
}

/// A product's upgrade code is that of its name, and its product code that of `NAME VERSION`.
pub fn code(of: &str) -> String {
    let digits = sha256(of).to_uppercase();
    let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|range| &digits[range]);
    format!("{{{}}}", groups.join("-"))
}

/// Windows Installer's spelling of a code in its own keys.
fn packed(code: &str) -> String {
    let mut digits = code.replace(['{', '}', '-'], "").into_bytes();
    let mut rest = &mut digits[..];
    for length in [8, 4, 4, 2, 2, 2, 2, 2, 2, 2, 2] {
        rest.split_off_mut(..length).unwrap().reverse();
    }
    String::from_utf8(digits).unwrap()
}

/// The `Upgrade` table of a package that replaces every version of another.
pub fn replacing(name: &str) -> Value {
    let row =
        json!({"UpgradeCode": code(name), "VersionMin": "0", "VersionMax": "", "Attributes": 256});
    json!({"Upgrade": [row]})
}

/// Like most real packages, it replaces its older versions and refuses to replace newer ones.
/// `extra` adds to it, or replaces its keys.
pub fn msi(name: &str, version: &str, extra: Value) -> String {
    let family = code(name);
    let mut package = json!({
        "Property": {
            "ProductName": name,
            "ProductVersion": version,
            "ProductCode": code(&format!("{name} {version}")),
            "UpgradeCode": family,
        },
        "Upgrade": [
            {"UpgradeCode": family, "VersionMin": "", "VersionMax": version, "Attributes": 0},
            {"UpgradeCode": family, "VersionMin": version, "VersionMax": "", "Attributes": 2},
        ],
    });
    for (key, value) in extra.as_object().into_iter().flatten() {
        package[key] = value.clone();
    }
    package.to_string()
}

impl Machine {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut prepare = Command::new(format!("{REPOSITORY}/tests/windows/standins/prepare"));
        let printed = String::from_utf8(prepare.arg(folder.path()).output().unwrap().stdout);
        Self { folder, variables: printed.unwrap().lines().map(str::to_owned).collect() }
    }

    /// Puts it behind WinRM. No task that needs a worker can run there.
    pub fn serve(&self) -> Endpoint {
        let options = self.variables.iter().flat_map(|it| ["--env", it.as_str()]);
        Endpoint::start(&Vec::from_iter(options))
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: &str) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
    }

    /// A missing file reads as empty.
    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    pub fn remove(&self, relative: &str) {
        fs::remove_file(self.path(relative)).unwrap();
    }

    pub fn registry(&self) -> Value {
        serde_json::from_str(&self.read("registry.json")).unwrap()
    }

    /// Null removes the key.
    pub fn set_key(&self, key: &str, values: Value) {
        let mut registry = self.registry();
        registry[key] = values;
        registry.as_object_mut().unwrap().retain(|_, values| !values.is_null());
        self.write("registry.json", &registry.to_string());
    }

    /// Writes an MSI file, and gives its path on the machine.
    pub fn offer(&self, name: &str, version: &str, extra: Value) -> String {
        self.write(&format!("C/{name}-{version}.msi"), &msi(name, version, extra));
        format!("C:/{name}-{version}.msi")
    }

    /// Leaves what msiexec would have left, some time ago.
    pub fn install(&self, name: &str, version: &str) {
        let product = code(&format!("{name} {version}"));
        self.set_key(
            &format!(r"{UNINSTALL}\{product}"),
            json!({"DisplayName": name, "DisplayVersion": version, "WindowsInstaller": 1, "InstallDate": "20200101"}),
        );
        let family = format!(r"SOFTWARE\Classes\Installer\UpgradeCodes\{}", packed(&code(name)));
        self.set_key(&family, json!({packed(&product): ""}));
        self.write(&format!("C/Program Files/{name}/VERSION"), version);
    }

    /// The version whose files are on the disk, or nothing.
    pub fn version(&self, name: &str) -> String {
        self.read(&format!("C/Program Files/{name}/VERSION"))
    }

    /// msiexec's command lines since this was last asked.
    pub fn take_calls(&self) -> Vec<String> {
        let calls = self.read("msiexec/calls.log");
        self.write("msiexec/calls.log", "");
        calls.lines().map(str::to_owned).collect()
    }

    pub fn leftovers(&self) -> Vec<PathBuf> {
        let folders = ["C/Temp", "C/Windows/Temp"].map(|it| fs::read_dir(self.path(it)).unwrap());
        folders.into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
    }
}
