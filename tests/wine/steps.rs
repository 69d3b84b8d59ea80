//! Commands, scripts and transfers, where cmd.exe, drives and Windows' policies make a difference.

use serde_json::{Value, json};

use crate::support::{Login, Windows, assert_has};

const ENVIRONMENT: &str = r"'HKLM\System\CurrentControlSet\Control\Session Manager\Environment'";

#[test]
#[ignore = "needs Wine; use tests/run"]
fn either_default_shell_of_sshd_runs_a_task_and_tells_why_it_runs_none() {
    let host = Windows::up();
    let projects = [Login::SshCmd, Login::SshPowerShell].map(|login| host.project(login));
    for project in &projects {
        project.write("tasks/os.ps1", "param($word) \"$word $env:OS\"; exit 3010");
        let value = project.json("task run demo::os word=é -t windows").failed().value("windows");
        assert_eq!(value["_output"], "é Windows_NT\r\n");
        assert_eq!(value["_error"]["details"]["exit_code"], 3010);
    }
    assert_eq!(host.leftovers(), [""; 0]);

    host.run(&format!("reg add {ENVIRONMENT} /v __PSLockdownPolicy /d 4"));
    let outcome = projects[1].json("command run 1 -t windows").failed().never_shows("antivirus");
    assert_has(outcome.error("windows"), &["Nothing was run", "constrained language mode"]);
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_batch_file_gets_its_arguments_as_typed_and_a_drive_alone_is_no_place() {
    let host = Windows::up();
    host.write("100% %OS% & co/.keep", "");
    let options = r"extensions: [.bat], tmpdir: 'C:\100% %OS% & co'";
    let project = host.project_with(Login::Winrm, options);
    project.write("args.bat", "@echo [%~1] [%~2]\r\n@exit /b 5\r\n");
    let outcome = project.json(r"script run args.bat 'C:\my dir\' '' -t windows").failed();
    let value = outcome.value("windows");
    assert!(value["stdout"] == "[C:\\my dir\\] []\r\n" && value["exit_code"] == 5, "{value}");

    for (line, advice) in [
        ("file upload args.bat C:", r"write C:\ to"),
        ("file download '$env:SystemDrive' back", r"write C:\ to"),
        ("file upload args.bat c:lab", r"write c:\lab to"),
    ] {
        let error = project.json(&format!("{line} -t windows")).failed().error("windows");
        assert_has(error, &["is not a full path", advice]);
    }
    assert!(!host.path("users/ops/args.bat").exists() && !host.path("args.bat").exists());
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn tables_are_whole_and_errors_are_plain_and_point_at_the_users_code() {
    let host = Windows::up();
    let project = host.project_with(Login::Winrm, "interpreters: {.ps1: pwsh.exe}");
    let row = "[pscustomobject]@{ wide = 'x' * 200; last = 'column' }";
    project.write("tasks/table.ps1", format!("{row}; Write-Error oops; exit 1"));
    let steps = json!([
        {"name": "command", "command": format!("Write-Error oops; cmd /c echo raw; {row}; throw 'up'")},
        {"name": "task", "task": "demo::table"},
    ]);
    let steps = Vec::from_iter(steps.as_array().unwrap().iter().cloned().map(|mut step| {
        step["targets"] = "windows".into();
        step["catch_errors"] = true.into();
        step
    }));
    let returned = "'{{ [command.first.value, task.first.value] }}'";
    project.plan("it", &format!("steps: {}\nreturn: {returned}", Value::from(steps)));
    let outcome =
        project.json("plan run demo::it").ok().never_shows("_volley").never_shows("u001b");
    let values = outcome.document();
    let whole_row = format!("{} column\r\n", "x".repeat(200));
    assert_has(values[0]["stdout"].as_str().unwrap(), &["raw\r\n", &whole_row]);
    assert_has(values[0]["stderr"].as_str().unwrap(), &["oops", "up"]);
    assert_eq!(values[0]["exit_code"], 1);
    assert_has(values[1]["_output"].as_str().unwrap(), &[&whole_row]);
}

#[test]
#[ignore = "needs Wine; use tests/run"]
fn an_execution_policy_from_group_policy_is_named_and_commands_still_run() {
    let host = Windows::up();
    let project = host.project(Login::Winrm);
    let policy = r"'HKLM\Software\Policies\Microsoft\PowerShellCore'";
    host.run(&format!("reg add {policy} /v EnableScripts /t REG_DWORD /d 0"));
    let error = project.json("task run facts -t windows").failed().error("windows");
    assert_has(error, &["START_ERROR", "Group Policy", "Restricted", "Turn on Script Execution"]);
    let value = project.json("command run \"'a'; exit 3010\" -t windows").failed().value("windows");
    assert!(value["stdout"] == "a\r\n" && value["exit_code"] == 3010, "{value}");
    assert_eq!(host.leftovers(), [""; 0]);
}
