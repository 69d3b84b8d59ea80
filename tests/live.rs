//! The live suite: stories for any Windows host, which is the target `windows` of the project that they
//! are given. `wine::live` tells them on Wine, and `winrm::live` on a host of the caller's. They write
//! only in the user's temporary folder, and install only the package that they are given.

use serde_json::{Value, json};

use crate::support::{Outcome, Project, assert_has};

/// Makes a test of each story but that of the package. The caller has a function `tell`, which gives
/// a story its project.
macro_rules! live_suite {
    ($reason:literal) => {
        live_suite!($reason:
            commands_have_unicode_plain_errors_and_32_bit_exit_codes,
            every_input_method_keeps_text_and_the_folder_is_removed,
            a_tree_goes_up_twice_and_comes_back,
            a_silent_command_outlasts_the_polls_and_a_timeout_ends_its_children,
            facts_and_preflight_read_the_real_system,
        );
    };
    ($reason:literal: $($name:ident,)+) => {
        $(#[test]
        #[ignore = $reason]
        fn $name() {
            tell($crate::live::$name);
        })+
    };
}

fn run(project: &Project, words: &[&str]) -> Outcome {
    project.json(&format!("{} -t windows", shlex::try_join(words.iter().copied()).unwrap()))
}

fn stdout(project: &Project, command: &str) -> String {
    let value = run(project, &["command", "run", command]).ok().value("windows");
    value["stdout"].as_str().unwrap().trim().to_owned()
}

pub fn commands_have_unicode_plain_errors_and_32_bit_exit_codes(project: &Project) {
    let command = "Write-Progress busy; 'é 日本 🙂'; Write-Error 'ü <b>'; exit 3010";
    let value = run(project, &["command", "run", command]).failed().value("windows");
    assert!(value["stdout"] == "é 日本 🙂\r\n" && value["exit_code"] == 3010, "{value}");
    let stderr = value["stderr"].as_str().unwrap();
    assert!(stderr.contains("ü <b>") && !stderr.contains("CLIXML"), "{stderr}");
    assert_eq!(stdout(project, "Start-Job { 6 * 7 } | Receive-Job -Wait"), "42");
    let value = run(project, &["command", "run", "cmd /c exit -5"]).failed().value("windows");
    assert_eq!(value["exit_code"], -5);
}

pub fn every_input_method_keeps_text_and_the_folder_is_removed(project: &Project) {
    let text = "it's \"é\" %PATH% & $(1) ‘日本’\n'@\n";
    for (method, read) in [
        ("powershell", "$text"),
        ("environment", "$env:PT_text"),
        ("stdin", "(ConvertFrom-Json ([Console]::In.ReadToEnd())).text"),
    ] {
        let script =
            format!("param($text) ConvertTo-Json @{{ text = {read}; at = $PSScriptRoot }}");
        project.write("tasks/echo.ps1", script);
        project.write("tasks/echo.json", json!({"input_method": method}).to_string());
        let outcome = run(project, &["task", "run", "demo::echo", &format!("text={text}")]);
        let value = outcome.ok().value("windows");
        assert_eq!(value["text"], text, "{method}");
        let look = format!("Test-Path '{}'", value["at"].as_str().unwrap());
        assert_eq!(stdout(project, &look), "False");
    }
}

pub fn a_tree_goes_up_twice_and_comes_back(project: &Project) {
    let mut random = fastrand::Rng::with_seed(1);
    let big = Vec::from_iter((0..5 << 20).map(|_| random.u8(..)));
    project.write("tree/[é] 日本/big", &big).write("tree/empty", "");
    let there = format!("$env:TEMP\\volley-live-{}\\", fastrand::u64(..));
    for _ in 0..2 {
        run(project, &["file", "upload", "tree", &format!("{there}in\\tree")]).ok();
    }
    let download = run(project, &["file", "download", &format!("{there}in\\tree"), "back"]);
    stdout(project, &format!("Remove-Item -Recurse \"{there}\""));
    download.ok();
    assert!(std::fs::read(project.path("back/windows/tree/[é] 日本/big")).unwrap() == big);
}

pub fn a_silent_command_outlasts_the_polls_and_a_timeout_ends_its_children(project: &Project) {
    // This is longer than Windows lets any one request wait.
    assert_eq!(stdout(project, "Start-Sleep 65; 'awake'"), "awake");
    let command = "[Diagnostics.Process]::Start('ping', '-n 300 127.0.0.1').Id; Start-Sleep 300";
    let outcome = run(project, &["command", "run", command, "--timeout", "30"]).failed();
    assert_has(outcome.error("windows"), &["volley/timeout"]);
    let value = outcome.value("windows");
    let pid = value["stdout"].as_str().unwrap().lines().find_map(|it| it.parse::<u32>().ok());
    assert_eq!(stdout(project, &format!("[bool](gps | ? Id -eq {})", pid.unwrap())), "False");
}

pub fn facts_and_preflight_read_the_real_system(project: &Project) {
    let facts = run(project, &["task", "run", "facts"]).ok().value("windows");
    assert_eq!(facts["os"]["family"], "windows");
    run(project, &["task", "run", "preflight", "require_root=true", "require_os=windows"]).ok();
    let outcome = run(project, &["task", "run", "preflight", "require_stopped=EventLog"]);
    assert_has(outcome.failed().error("windows"), &["volley/preflight-failed", "EventLog"]);
}

/// `wanted` has the parameters of the task `package`.
pub fn a_package_is_installed_once_and_removed(project: &Project, wanted: Value) {
    let changes = |action: &str, mut parameters: Value| {
        parameters["action"] = action.into();
        let outcome =
            run(project, &["task", "run", "package", "--params", &parameters.to_string()]);
        outcome.ok().value("windows")["changed"] == true
    };
    assert!(changes("install", wanted.clone()), "it was installed already, and is left so");
    assert!(!changes("install", wanted.clone()));
    assert!(changes("uninstall", json!({"name": wanted["name"]})));
}
