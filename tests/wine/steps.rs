//! Commands, scripts and transfers, where cmd.exe and Windows' paths make a difference.

use crate::support::{Login, Windows};

#[test]
#[ignore = "needs Wine; use tests/run"]
fn a_task_runs_through_every_login() {
    let host = Windows::up();
    for login in [Login::Winrm, Login::SshCmd, Login::SshPowerShell] {
        let project = host.project(login);
        project.write("tasks/os.ps1", "param($word) \"$word $env:OS\"; exit 3010");
        let value = project.json("task run demo::os word=é -t windows").failed().value("windows");
        assert_eq!(value["_output"], "é Windows_NT\r\n", "{login:?}");
        assert_eq!(value["_error"]["details"]["exit_code"], 3010, "{login:?}");
    }
    assert_eq!(host.leftovers(), [""; 0]);
    assert_eq!(host.endpoint().open_shells(), 0);
}
