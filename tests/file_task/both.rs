//! What holds for both implementations: what takes several runs, or more text than a table can.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::implementation::{Implementation, answer, sha256};
use crate::support::assert_has;

macro_rules! with_every_implementation {
    ($($name:ident),+ $(,)?) => {
        mod shell {
            $(#[test]
            fn $name() {
                super::$name(&super::Implementation::shell());
            })+
        }

        #[test]
        #[ignore = "needs the lab, and root; use tests/run"]
        fn busybox() {
            let implementation = Implementation::busybox();
            $($name(&implementation);)+
            super::posix::permissions_are_kept_unless_asked_for(&implementation);
        }

        #[test]
        #[ignore = "needs root; use tests/run"]
        fn bsd() {
            let implementation = Implementation::bsd();
            $($name(&implementation);)+
            super::posix::permissions_are_kept_unless_asked_for(&implementation);
        }

        #[test]
        #[ignore = "needs PowerShell; use tests/run"]
        fn powershell() {
            let implementation = Implementation::powershell();
            $($name(&implementation);)+
        }
    };
}

with_every_implementation!(
    content_is_exact_and_replaced_in_one_step,
    a_long_diff_is_cut_at_a_line,
    a_backup_rolls_a_change_back,
    only_valid_content_is_put_in_place,
    a_private_file_has_no_diff_unless_asked,
);

/// Lines of an odd length, so that its escapes and characters straddle every buffer's end.
pub fn awkward_text(mebibytes: usize) -> String {
    let ascii = String::from_iter((1..128u8).map(char::from));
    let line = format!("{ascii}\\n\\u0041\",\"content\":\"é€🙂\u{2028}%s{}\r\n", "x".repeat(201));
    assert_eq!(line.len() % 2, 1);
    format!("\u{feff}{}no end", line.repeat((mebibytes << 20) / line.len() + 1))
}

fn content_is_exact_and_replaced_in_one_step(implementation: &Implementation) {
    implementation.reset(&["f=old"]);
    let mut reader = fs::File::open(implementation.path("f")).unwrap();
    let content = awkward_text(3);
    let value = implementation.task(json!({"path": "@f", "content": content}), "replaced @f", true);
    assert!(implementation.entries() == [format!("f={content}")]);
    assert_eq!(value["sha256"], sha256(&content));
    assert_eq!(value["diff"], "No diff: the content is larger than 1 MiB.\n");
    let mut old = String::new();
    reader.read_to_string(&mut old).unwrap();
    assert_eq!(old, "old");

    fs::write(implementation.path("s"), b"caf\xe9\n").unwrap();
    let value = implementation.task(json!({"path": "@g", "source": "@s"}), "created @g", true);
    assert_eq!(fs::read(implementation.path("g")).unwrap(), b"caf\xe9\n");
    assert_eq!(value["diff"], "--- /dev/null\n+++ @g\n@@ -0,0 +1 @@\n+caf\u{fffd}\n");
}

fn a_long_diff_is_cut_at_a_line(implementation: &Implementation) {
    let lines =
        |sign: &str, count| String::from_iter((0..count).map(|it| format!("{sign}{it:08}\n")));
    implementation.reset(&[&format!("f={}", lines("", 3000))]);
    let value = implementation.task(json!({"path": "@f", "content": "new\n"}), "replaced @f", true);
    let head = "--- @f\n+++ @f\n@@ -1,3000 +1 @@\n";
    assert_eq!(
        value["diff"],
        format!("{head}{}The rest of the diff is left out.\n", lines("-", 1636))
    );
}

fn a_backup_rolls_a_change_back(implementation: &Implementation) {
    implementation.reset(&["f=one"]);
    let replace = |content: &str| json!({"path": "@f", "content": content, "backup": true});
    assert_eq!(implementation.run(replace("two"), true)["backup_path"], Value::Null);
    let remove = json!({"path": "@f", "ensure": "absent", "backup": true});
    let backups = [replace("two"), replace("three"), remove]
        .map(|parameters| implementation.task(parameters, "@f", true)["backup_path"].clone());
    assert_eq!(implementation.entries().len(), 3);

    let name = fancy_regex::Regex::new(r"\A@\.f\.\d{8}T\d{6}Z-\d~\z").unwrap();
    for (backup, content) in backups.iter().zip(["one", "two", "three"]) {
        assert!(name.is_match(backup.as_str().unwrap()).unwrap(), "{backup}");
        implementation.task(json!({"path": "@f", "source": backup}), "@f", true);
        assert_eq!(implementation.entries()[3..], [format!("f={content}")]);
    }
}

fn only_valid_content_is_put_in_place(implementation: &Implementation) {
    let before = ["a $b'/", "a $b'/f=old"];
    implementation.reset(&before);
    let request = |content: &str, validate: &str| json!({"path": "@a $b'/f", "content": content, "validate": validate, "backup": true});
    let check = implementation.pick(
        r#"grep -q good '%s' || { echo "$(basename "%s"): $(cat %s) 100%%s" >&2; exit 3; }"#,
        r#"if ((Get-Content '%s') -ne 'good') { "$(Split-Path -Leaf "%s"): $(Get-Content %s) 100%%s"; exit 3 }"#,
    );
    let foretold = implementation.run(request("hunter2", check), true);
    assert_eq!(foretold["_output"], "would replace @a $b'/f; validate was not run");

    let refused =
        "validation-failed: The validate command ended with 3, so @a $b'/f was left as it was.";
    let value = implementation.task(
        request("hunter2", check),
        &format!("{refused}\nf: hunter2 100%s ("),
        false,
    );
    let details = &value["_error"]["details"];
    assert_eq!(
        [&details["exit_code"], &details["output"]],
        [&json!(3), &json!("f: hunter2 100%s")]
    );
    assert_eq!([&value["sha256"], &value["diff"]], [&json!(sha256("old")), &Value::Null]);

    let mut secret = request("hunter2", check);
    secret["show_diff"] = false.into();
    assert!(!implementation.task(secret, refused, false).to_string().contains("hunter2"));
    let value = implementation.task(request("good", "nosuch %s"), "ended with 127", false);
    assert_has(answer(&value), &["nosuch", "(check that the validate command is installed"]);
    implementation.task(
        request("good", "echo more >>%s"),
        "verify-failed: The validate command altered",
        false,
    );
    assert_eq!(implementation.entries(), before);

    implementation.task(request("good", check), "replaced", true);
    assert_eq!(implementation.entries()[2..], ["a $b'/f=good"]);

    // The draft has the file's own name, and its neighbours.
    implementation.reset(&["d/", "d/other=seen"]);
    let check = implementation.pick(
        r#"cd "$(dirname %s)" && grep -q new shop.conf && grep -q seen other ../d/other"#,
        "Set-Location (Split-Path %s); if ((Get-Content shop.conf, other) -join '' -ne 'newseen') { exit 1 }",
    );
    implementation.task(
        json!({"path": "@d/shop.conf", "content": "new", "validate": check}),
        "created",
        true,
    );
    assert_eq!(implementation.entries(), ["d/", "d/other=seen", "d/shop.conf=new"]);
}

fn a_private_file_has_no_diff_unless_asked(implementation: &Implementation) {
    implementation.reset(&["open=old", "private=old"]);
    fs::set_permissions(implementation.path("private"), fs::Permissions::from_mode(0o640)).unwrap();
    for mut request in [
        json!({"path": "@private", "content": "new"}),
        json!({"path": implementation.pick("@open", "@new"), "content": "new", "mode": "0600"}),
        json!({"path": "@copy", "source": "@private"}),
    ] {
        let diff = implementation.run(request.clone(), true)["diff"].to_string();
        assert_has(diff, &["No diff: other users may not read the file."]);
        request["show_diff"] = true.into();
        assert_has(implementation.run(request, true)["diff"].to_string(), &["@@ -"]);
    }
}
