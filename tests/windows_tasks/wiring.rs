//! The two implementations through Volley: which one a target gets, and what reaches it.

use serde_json::json;

use super::answer;
use super::machine::Machine;
use crate::file_task::both::awkward_text;
use crate::support::{Project, assert_has};

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn one_plan_serves_both_platforms_and_a_task_gets_its_lists_texts_and_libraries() {
    let windows = Machine::new();
    let endpoint = windows.serve();
    let project = endpoint.project();
    let outcome = project.run("plan run volley::checkup package=bash -t box,localhost");
    outcome.ok().prints(&["windows 2022 on x86_64", "is already installed"]);

    windows.write("services/MSSQL$Shop", "StopPending");
    let line = r#"task run preflight 'require_os=["Debian", "windows 2022"]' 'disk_paths=C:\Temp'
                  'require_stopped=["Print Spooler", "MSSQL$Shop"]' require_free_ports=1 -t box"#;
    assert_eq!(
        answer(&project.json(line).failed().value("box")),
        "preflight-failed: 1 of 5 preflight checks failed:\n\
         service: MSSQL$Shop is still stopping (StopPending); wait until it has stopped"
    );

    // It loads all of its files before it looks for the program.
    let outcome = project.json("task run puppet_agent::certificate action=request -t box");
    assert_has(outcome.error("box"), &["there is no puppet"]);

    // These are declared as the `content` of `file` is. PowerShell likes to take the last two for a
    // date, and for no value at all.
    let texts = json!({"long": awkward_text(1), "date": "2024-01-01T00:00:00Z", "empty": ""});
    let script = r#"param([object] $long, [object] $date, [object] $empty)
        foreach ($name in 'long', 'date', 'empty') {
            $bytes = [Text.Encoding]::UTF8.GetBytes($PSBoundParameters[$name])
            [IO.File]::WriteAllBytes("$env:WINDOWS_STATE/$name", $bytes)
        }"#;
    project.implementation("save", r#"{"input_method": "powershell"}"#, "", script);
    project.write("params.json", texts.to_string());
    project.run("task run demo::save --params @params.json -t box").ok();
    for (name, text) in texts.as_object().unwrap() {
        assert!(windows.path(name).exists() && *text == windows.read(name), "{name}");
    }
}

#[test]
fn the_shell_implementations_refuse_what_only_windows_can_take() {
    let status = "package action=status name=shop";
    for (line, expected) in [
        (
            "package action=status 'name=Shop Server'".into(),
            "name must be one package's exact name",
        ),
        ("package action=status name=-shop".into(), "name must be one package's exact name"),
        (format!("{status} manager_options=PASSWORD=hunter2"), "must start with an option"),
        (format!("{status} source=C:/shop.msi"), "source must be"),
        (format!("{status} 'require_stopped=a $(b)'"), "which is not a service's name"),
        (r#"preflight 'require_stopped=["a", "b c"]'"#.into(), "which is not a service's name"),
        ("preflight disk_paths=C:".into(), "which is not an absolute path"),
        (format!("{status} provider=msi"), "has no msi; leave provider out"),
    ] {
        let outcome = Project::local().json(&format!("task run {line} -t box"));
        assert_has(outcome.failed().never_shows("hunter2").error("box"), &[expected]);
    }
}
