//! The MSI files of a Windows host, and what the registry and the service manager say of them.

use super::Windows;

impl Windows {
    /// Builds an MSI file on the host, and returns its Windows path. `words` are those of
    /// tests/lab/windows/bin/lab-msi, such as `shop 1.0.0` or `agent 8.9.0 fails`. The products are
    /// named `Shop` and `Puppet Agent (64-bit)`.
    #[track_caller]
    pub fn msi(&self, words: &str) -> String {
        self.lab.on(1, &format!("lab-msi {words}"));
        let name = Vec::from_iter(words.split(' ').take(2)).join("-");
        format!(r"C:\lab\{name}.msi")
    }

    /// Builds an MSI file as `msi` does, and installs it without Volley.
    #[track_caller]
    pub fn install(&self, words: &str, properties: &str) {
        self.run(&format!("msiexec /i '{}' /qn {properties}", self.msi(words)));
    }

    /// Returns the version of each installation that has reached its last action, in order. While
    /// the file `lab/hold` exists, an installation waits there.
    pub fn installations(&self) -> Vec<String> {
        self.read("lab/installs.log").lines().map(str::to_owned).collect()
    }

    /// Returns whether a task's worker still has its folder.
    pub fn has_worker(&self) -> bool {
        self.leftovers().iter().any(|name| name.starts_with("volley-work."))
    }

    /// Returns the version of each product in the registry's list of installed programs.
    #[track_caller]
    pub fn listed_versions(&self) -> Vec<String> {
        let key = r"HKLM\SOFTWARE\Microsoft\Windows\CurrentVersion\Uninstall";
        values(&self.run(&format!("reg query '{key}' /s")), "DisplayVersion")
    }

    /// Returns a value of a key under HKEY_LOCAL_MACHINE as `reg` prints it, if the key has it.
    #[track_caller]
    pub fn registry_value(&self, key: &str, name: &str) -> Option<String> {
        values(&self.run(&format!(r"reg query 'HKLM\{key}'")), name).pop()
    }

    /// Returns a service's state and start type, such as `RUNNING Automatic`.
    #[track_caller]
    pub fn service(&self, name: &str) -> String {
        let key = format!(r"HKLM\SYSTEM\CurrentControlSet\Services\{name}");
        let printed = self.run(&format!("sc query {name}; lab-wine reg query '{key}'"));
        let state = printed.lines().find(|line| line.contains("STATE")).unwrap();
        let start_type = match values(&printed, "Start").concat().as_str() {
            "0x2" => "Automatic",
            "0x3" => "Manual",
            "0x4" => "Disabled",
            _ => panic!("no known start type in {printed}"),
        };
        format!("{} {start_type}", state.split_whitespace().last().unwrap())
    }
}

/// `reg query` prints a value as its name, type and data, each after four spaces.
fn values(printed: &str, name: &str) -> Vec<String> {
    let rows = printed.lines().filter_map(|line| line.strip_prefix(&format!("    {name}    ")));
    rows.map(|row| row.split_once("    ").map_or("", |(_, data)| data).trim().to_owned()).collect()
}
