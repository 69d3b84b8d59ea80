//! What only the PowerShell implementation does, with tests/windows/standins in place of Windows.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::both::awkward_text;
use super::implementation::{Implementation, sha256, stand_in};
use crate::support::{Endpoint, Project};

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn names_and_permissions_follow_windows() {
    let implementation = Implementation::powershell();
    for (path, expected) in [
        ("/etc/f", "which is not an absolute path"),
        (r"\\.\pipe\f", "which is not an absolute path"),
        ("@f:stream", "a character that Windows does not allow"),
        ("@f*", "a character that Windows does not allow"),
        ("@nul.txt", "is a device, a pipe or a socket"),
    ] {
        implementation.task(json!({"path": path, "content": "a"}), expected, false);
    }
    assert_eq!(implementation.entries(), [""; 0]);

    let value = implementation.task(
        json!({"path": "C:/work/f", "content": "a", "mode": "0644"}),
        "created",
        true,
    );
    assert_eq!(value["warnings"], json!(["The parameter mode has no effect on Windows."]));
    implementation.task(json!({"path": "@f", "owner": "app"}), "@f was left as it is", false);

    let request = |validate: &str| json!({"path": "@f", "content": "<a>", "validate": validate});
    implementation.task(request("[xml] (Get-Content %s)"), "validation-failed", false);
    implementation.task(request("grep -q b %s"), "The validate command ended with 1", false);
    assert_eq!(implementation.entries(), ["f=a"]);

    let secret = |path: &str| json!({"path": path, "content": "b", "_secret_content": "declared"});
    implementation.task(secret("@f"), "file-not-private", false);
    implementation.task(secret("@g"), "created @g, closed to other users", true);
    assert_eq!(implementation.path("g").metadata().unwrap().permissions().mode() & 0o77, 0);

    implementation.task(
        json!({"path": "@f", "content": "c", "mode": "0600"}),
        "file-not-private",
        false,
    );
    implementation.task(
        json!({"path": "@h", "content": "c", "mode": "0640"}),
        "closed to other users",
        true,
    );
    assert_eq!(implementation.path("h").metadata().unwrap().permissions().mode() & 0o77, 0);
    std::fs::hard_link(implementation.path("f"), implementation.path("i")).unwrap();
    implementation.task(json!({"path": "@f", "content": "c"}), "@f has other hard links", false);
    assert_eq!(implementation.entries(), ["f=a", "g=b", "h=c", "i=a"]);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn content_crosses_winrm_unchanged() {
    let machine = Project::empty();
    let variables = stand_in(&machine.path(""));
    let endpoint = Endpoint::start(&Vec::from_iter(variables.lines().flat_map(|it| ["--env", it])));
    let project = endpoint.project();
    // PowerShell likes to take the last two for a date, and for no value at all.
    for content in [awkward_text(1).as_str(), "2024-01-01T00:00:00Z", ""] {
        let parameters = json!({"path": r"C:\f", "content": content});
        project.write("params.json", parameters.to_string());
        let value = project.json("task run file --params @params.json -t box").ok().value("box");
        assert!(machine.read("C/f") == content, "{value:#}");
        assert_eq!(value["sha256"], sha256(content));
    }
    let line = r"task run file 'path=C:\f' content=a 'validate=Get-Content %s' -t box";
    project.run(line).ok();
    assert_eq!(machine.read("C/f"), "a");
    assert_eq!(machine.list("C"), ["Temp", "Windows", "f"]);
}
