//! What we ship must run on Windows PowerShell 5.1, which the tests do not have.

use std::fs;

use super::pwsh;
use crate::support::REPOSITORY;

fn lint(arguments: &[String]) -> (Option<i32>, String) {
    let home = tempfile::tempdir().unwrap();
    let mut command = pwsh("tests/windows/lint.ps1");
    let output = command.env("HOME", home.path()).args(arguments).output().unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn shipped_scripts_use_nothing_newer_than_windows_powershell() {
    for folder in ["tasks", "src"] {
        let entries = walkdir::WalkDir::new(format!("{REPOSITORY}/{folder}")).into_iter();
        let files = entries.map(|entry| entry.unwrap().path().display().to_string());
        let scripts = Vec::from_iter(files.filter(|file| file.ends_with(".ps1")));
        assert_eq!(lint(&scripts), (Some(0), String::new()));
    }
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn every_rule_fires_and_a_finding_fails_the_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\n$IsWindows\n").unwrap();
    let path = file.path().display().to_string();
    let finding = format!("{path}:2: a newer variable\n");
    assert_eq!(lint(&["-SelfTest".into(), path]), (Some(1), finding));
}
