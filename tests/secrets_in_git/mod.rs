//! Values that are encrypted with age or with Ansible Vault, and other sensitive references.
//! `properties::secrets` looks for them in all that Volley prints and writes.

mod keys;
mod references;
mod vault;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Project, REPOSITORY};

/// The password of the samples, except for `labelled`.
pub const VAULT_PASSWORD: &str = "open sesame\n";
/// What the sample `value` holds, as does `pin` in the sample `inventory`.
pub const VAULT_SECRET: &str = "canary-from-git'\"\\ é";
const KEY_FILE: &str = "../home/.config/volley/age-key.txt";
const REDACTED: &str = "Sensitive [value redacted]";

/// Returns a file that ansible-vault 2.14 has encrypted.
pub fn vault_sample(name: &str) -> String {
    fs::read_to_string(format!("{REPOSITORY}/tests/secrets_in_git/samples/{name}.vault")).unwrap()
}

/// Returns a reference to the text, encrypted for the project's recipients, as one line of YAML.
#[track_caller]
pub fn age_reference(project: &Project, text: &str) -> String {
    json!({"_plugin": "age", "encrypted_value": encrypt(project, text)}).to_string()
}

#[track_caller]
fn encrypt(project: &Project, text: &str) -> String {
    project.run_with_input("secret encrypt", text).ok().stdout
}

/// Returns a project whose user has a key.
fn with_keys() -> Project {
    let project = Project::named();
    project.run("secret createkeys").ok();
    project
}

fn chmod(project: &Project, file: &str, mode: u32) {
    fs::set_permissions(project.path(file), Permissions::from_mode(mode)).unwrap();
}

fn indented(text: &str, width: usize) -> String {
    text.lines().map(|line| format!("{}{line}\n", " ".repeat(width))).collect()
}

/// Returns the variables of `box` as a task gets them, and as `inventory show` prints them.
#[track_caller]
fn sent_and_shown(project: &Project, flags: &str) -> (Value, Value) {
    let metadata = r#"{"input_method": "stdin", "parameters": {"all": {"type": "Hash"}}}"#;
    project.task("keep", metadata, &format!("cat >{}", project.absolute("sent.json"))).write(
        "plans/keep.pp",
        "plan demo::keep() { run_task('demo::keep', 'box', all => get_target('box').vars) }",
    );
    project.run(&format!("plan run demo::keep {flags}")).ok();
    let sent: Value = serde_json::from_str(&project.read("sent.json")).unwrap();
    let shown = project.json(&format!("inventory show --detail -t box {flags}")).ok().document();
    (sent["all"].clone(), shown["targets"][0]["vars"].clone())
}

/// Runs another program in the project, and returns what it prints.
#[track_caller]
fn run_program(project: &Project, line: &str) -> String {
    let output = Command::new("sh")
        .args(["-c", line])
        .current_dir(project.path(""))
        .envs([("HOME", project.absolute("../home")), ("LC_ALL", "C.UTF-8".into())])
        .output()
        .unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
