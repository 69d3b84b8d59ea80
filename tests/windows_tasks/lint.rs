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
    let folders = ["tasks", "src"].map(|folder| format!("{REPOSITORY}/{folder}"));
    let entries = folders.iter().flat_map(walkdir::WalkDir::new);
    let files = entries.map(|entry| entry.unwrap().path().display().to_string());
    let scripts = Vec::from_iter(files.filter(|file| file.ends_with(".ps1")));
    let (status, findings) = lint(&scripts);
    assert!(status == Some(0) && findings.is_empty(), "{findings}");
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn every_rule_fires_and_a_finding_fails_the_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "\n$IsWindows\n").unwrap();
    let path = file.path().display().to_string();
    let finding = format!(
        "{path}:2: the variable $IsWindows is not known to be in 5.1\n\
         docs/internals/powershell-lint.md says what to do about each finding.\n"
    );
    assert_eq!(lint(&["-SelfTest".into(), path]), (Some(1), finding));
}
