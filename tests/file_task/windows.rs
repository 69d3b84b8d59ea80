//! What only the PowerShell implementation does, with tests/windows/standins in place of Windows.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::implementation::Implementation;

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn names_and_permissions_follow_windows() {
    let implementation = Implementation::powershell();
    for (path, expected) in [
        ("/etc/f", "which is not an absolute path"),
        ("C:", "which is not an absolute path"),
        ("C:f", "which is not an absolute path"),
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
