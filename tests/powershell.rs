//! What the PowerShell dialect adds to the contract of all transports.

use serde_json::{Value, json};

use crate::support::{Project, Sshd, assert_has};

on_every_transport!(
    ;
    powershell:
    exit_codes_have_32_bits_and_failures_fail,
    errors_are_plain_text,
    a_table_is_printed_before_an_exit_and_a_command_needs_no_folder,
    an_error_names_the_users_line_and_no_value,
    parameters_keep_their_types_and_are_never_code,
    a_task_gets_its_files_and_reports_its_own_error,
    a_script_takes_named_parameters_and_a_command_quoted_values,
    a_script_runs_however_it_was_saved,
    other_kinds_of_file_need_an_interpreter,
    no_other_user_can_be_become,
);

/// Runs the steps in one plan, so over one connection, and gives each one's value on `box`.
fn values(project: &Project, steps: &[Value]) -> Vec<Value> {
    let mut steps = steps.to_vec();
    let mut names = Vec::new();
    for (number, step) in steps.iter_mut().enumerate() {
        names.push(format!("{{{{ s{number}[0].value }}}}"));
        step["name"] = format!("s{number}").into();
        (step["targets"], step["catch_errors"]) = ("box".into(), true.into());
    }
    project.plan("all", &format!("steps: {}\nreturn: {}", json!(steps), json!(names)));
    serde_json::from_value(project.json("plan run demo::all").ok().document()).unwrap()
}

fn exit_codes_have_32_bits_and_failures_fail(project: &Project) {
    project.write("scripts/quit.ps1", "exit -2147023895");
    let cases = [
        (json!({"command": "exit 3010"}), 3010),
        (json!({"script": "demo/scripts/quit.ps1"}), -2147023895),
        (json!({"command": "sh -c 'exit 7'"}), 7),
        (json!({"command": "sh -c 'exit 7'; 'handled'"}), 0),
        (json!({"command": "Get-Item /no/such/file"}), 1),
        (json!({"command": "[Environment]::Exit(9)"}), 9),
    ];
    let (steps, codes): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    for (value, code) in values(project, &steps).iter().zip(codes) {
        assert!(value["exit_code"] == code && value["_error"].is_null() == (code == 0), "{value}");
    }
}

fn errors_are_plain_text(project: &Project) {
    let command = "Write-Progress busy\nWrite-Error 'a <b> & é'; 'fine'";
    let value = &values(project, &[json!({"command": command})])[0];
    assert!(value["stdout"] == "fine\n" && value["exit_code"] == 0, "{value}");
    let stderr = value["stderr"].as_str().unwrap();
    assert!(stderr.contains("a <b> & é") && !stderr.contains('\u{1b}'), "{stderr}");
    assert!(stderr.contains("2 |  Write-Error") && !stderr.contains("_volley"), "{stderr}");

    // A PowerShell that the command starts in this way writes its errors as CLIXML.
    let nested = "$code = [Text.Encoding]::Unicode.GetBytes('Write-Error \"x <_x000A_> é\"')\n\
                  $p = [Diagnostics.Process]::Start((gps -Id $PID).Path, \
                  '-NoProfile -EncodedCommand ' + [Convert]::ToBase64String($code))\n\
                  $p.WaitForExit()";
    let value = &values(project, &[json!({"command": nested})])[0];
    let stderr = value["stderr"].as_str().unwrap();
    assert!(stderr.contains("x <_x000A_> é") && !stderr.contains("CLIXML"), "{stderr}");
}

fn a_table_is_printed_before_an_exit_and_a_command_needs_no_folder(project: &Project) {
    project.run("command run '[pscustomobject]@{size = 42}; exit 0' -t box").ok().prints(&["42"]);
    std::fs::remove_dir(project.path("../tmp")).unwrap();
    let value = project.json("command run '\"a$Error\"; exit 3' -t box").failed().value("box");
    assert!(
        value["stdout"] == "a\n" && value["stderr"] == "" && value["exit_code"] == 3,
        "{value}"
    );
}

fn an_error_names_the_users_line_and_no_value(project: &Project) {
    let script = "param([ValidatePattern('^[a-z]+$')][string]$Word, [int]$Pin)\n\n1 / $Pin";
    project.implementation("strict", "{}", "", script);
    for (given, parts) in [
        ("word=Hunter2", ["$Word", "ValidatePattern"]),
        ("pin=Hunter2", ["$Pin", "[int]"]),
        ("pin=0", ["divide by zero", "strict.ps1:3"]),
    ] {
        let outcome = project.run(&format!("task run demo::strict {given} -t box")).failed();
        outcome.prints(&parts).never_shows("Hunter2").never_shows("_volley");
    }
}

fn parameters_keep_their_types_and_are_never_code(project: &Project) {
    let ran = project.absolute("ran");
    let mut given = json!({
        "one": ["only"], "none": [], "nested": [[1]], "map": {"a": {"b": [{"c": null}]}, "": 1},
        "date": "2026-01-02T03:04:05Z", "version": "1.10", "big": 1_u64 << 40, "half": 0.5,
        "flag": false, "dash": "-one", "empty": "",
        "code": format!("'@\ntouch {ran}\n\"@ $(touch {ran}) ’; touch {ran} #"),
    });
    let names = Vec::from_iter(given.as_object().unwrap().keys().map(|name| format!("${name}")));
    let script = format!(
        "param({}, [switch]$force)\n\
         $PSBoundParameters.force = [bool]$force\n\
         ConvertTo-Json $PSBoundParameters -Depth 9",
        names.join(", ")
    );
    project.implementation("echo", "{}", "", &script);
    given["force"] = true.into();
    let mut sent = given.clone();
    sent["undeclared"] = 1.into();
    project.write("sent.json", sent.to_string());
    let value = project.json("task run demo::echo --params @sent.json -t box").ok().value("box");
    assert_eq!(value, given);
    assert!(!project.has("ran"));
}

fn a_task_gets_its_files_and_reports_its_own_error(project: &Project) {
    let metadata = json!({
        "supports_noop": true,
        "implementations": [
            {"name": "pick.sh", "requirements": ["shell"]},
            {"name": "pick.ps1", "requirements": ["powershell"], "files": ["demo/files/lib.ps1"]},
        ],
    });
    project.task("pick", &metadata.to_string(), "exit 5").write("files/lib.ps1", "$word = 'lib'");
    project.write(
        "tasks/pick.ps1",
        "param($_installdir, $_noop, $_task)\n. \"$_installdir/demo/files/lib.ps1\"\n\
         ConvertTo-Json @{ _error = @{ kind = 'demo/no'; msg = \"$word $_noop $_task\" } }\nexit 2",
    );
    let error = project.json("task run demo::pick --noop -t box").failed().error("box");
    assert_has(error, &["demo/no", "lib True demo::pick"]);

    project.implementation("boom", "{}", "", "'before'; throw 'it broke'; 'after'");
    let value = project.json("task run demo::boom -t box").failed().value("box");
    assert_eq!(value["_output"], "before\n");
    assert_eq!(value["_error"]["details"]["exit_code"], 1);
    assert_has(project.run("task run demo::boom -t box").stdout, &["it broke"]);
}

fn a_script_takes_named_parameters_and_a_command_quoted_values(project: &Project) {
    project.write("scripts/greet.ps1", "param([string[]]$Name, [switch]$Loud) \"$Name $Loud\"");
    let text = "it's ‘so’ $(1) `n";
    let quoted = format!("Write-Output {{{{ {} | quote }}}}", json!(text));
    let named = json!({"Name": ["a", "b"], "Loud": true});
    let steps = [
        json!({"script": "demo/scripts/greet.ps1", "pwsh_params": named, "arguments": ["c"]}),
        json!({"script": "demo/scripts/greet.ps1", "arguments": ["c d"]}),
        json!({"command": quoted}),
    ];
    let printed = Vec::from_iter(values(project, &steps).iter().map(|it| it["stdout"].clone()));
    assert_eq!(printed, ["a b True\n", "c d False\n", &format!("{text}\n")]);
}

fn a_script_runs_however_it_was_saved(project: &Project) {
    let text = "'é'\r\n(Get-Content $PSCommandPath -AsByteStream)[0]\r\n";
    let wide = format!("\u{FEFF}{text}");
    let wide = Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes));
    project.write("scripts/bare.ps1", text).write("scripts/Wide one.PS1", wide);
    let steps =
        ["bare.ps1", "Wide one.PS1"].map(|it| json!({"script": format!("demo/scripts/{it}")}));
    let printed = Vec::from_iter(values(project, &steps).iter().map(|it| it["stdout"].clone()));
    // Without a byte order mark, Windows PowerShell would read the first in its ANSI code page.
    assert_eq!(printed, ["é\n239\n", "é\n255\n"]);
}

fn other_kinds_of_file_need_an_interpreter(project: &Project) {
    project.write("tasks/snake.py", "import json, sys\nprint(json.load(sys.stdin)['word'])");
    project.write("tasks/gone.odd", "");
    let error = project.json("task run demo::snake word=hi -t box").failed().error("box");
    assert_has(error, &["FILETYPE_ERROR", "snake.py", "`interpreters`"]);

    let interpreters = "interpreters: {.py: [python3, -I], .odd: no-such-program}, tmpdir:";
    project
        .write("inventory.yaml", project.read("inventory.yaml").replace("tmpdir:", interpreters));
    let value = project.json("task run demo::snake word=hi -t box").ok().value("box");
    assert_eq!(value["_output"], "hi\n");
    let error = project.json("task run demo::gone -t box").failed().error("box");
    assert_has(error, &["START_ERROR", "no-such-program", "install the program"]);
    assert_eq!(project.list("../tmp"), [""; 0]);
}

fn no_other_user_can_be_become(project: &Project) {
    let outcome = project.run("command run 'echo hi' --run-as deploy -t box").failed();
    assert_eq!(outcome.complains(&["box cannot run as deploy"]).stdout, "");
    project.run("command run 'echo hi' --run-as root -t box").ok().prints(&["hi"]);
}

#[test]
#[ignore = "needs sshd and PowerShell; use tests/run"]
fn the_login_shell_may_itself_be_powershell_with_a_noisy_profile_and_input_that_is_cut_off() {
    let sshd = Sshd::start("ForceCommand powershell.exe -c \"'Welcome'; $SSH_ORIGINAL_COMMAND\"");
    let cut_once = "if mkdir ~/cut 2>/dev/null; then exec < <(head -c -20); fi";
    std::fs::write(sshd.path("home/.bashrc"), cut_once).unwrap();
    let outcome = sshd.powershell_project().json("command run \"'é'; exit 3010\" -t box");
    let value = outcome.failed().value("box");
    assert!(value["stdout"] == "é\n" && value["exit_code"] == 3010, "{value}");
    assert!(sshd.path("home/cut").exists());
}
