//! Lines, blocks and URLs, as far as a table cannot tell of them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::file_task::implementation::{Implementation, sha256};
use crate::support::assert_has;
use crate::windows_tasks::sources::serve;

pub fn requests_that_make_no_sense_are_refused(implementation: &Implementation) {
    implementation.reset(&["f=a\n"]);
    for (mut request, complaint) in [
        (json!({"line": "a\nb"}), "line must be one line"),
        (json!({"line": "\n", "ensure": "absent"}), "line must be one line"),
        (json!({"block": "a", "ensure": "absent"}), "marker must be a comment"),
        (json!({"before": "a", "ensure": "absent"}), "before needs line or block"),
        (json!({"match": "a"}), "match needs line"),
        (json!({"line": "a", "content": "b"}), "line cannot be given with content"),
    ] {
        request["path"] = "@f".into();
        implementation.task(request, complaint, false);
    }
    assert_eq!(implementation.entries(), ["f=a\n"]);
}

pub fn encodings_are_kept(implementation: &Implementation) {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let edit = |before: &[u8], line: &str, answer: &str, after: &[u8]| {
        fs::write(implementation.path("f"), before).unwrap();
        let request = json!({"path": "@f", "match": "^x=", "line": line});
        let value = implementation.task(request, answer, before != after);
        assert_eq!(fs::read(implementation.path("f")).unwrap(), after);
        assert_eq!(value["sha256"], sha256(after));
        value
    };
    implementation.reset(&[]);
    edit(b"caf\xe9\nx=\xff\n", "x=1", "replaced line 2", b"caf\xe9\nx=1\n");
    edit(b"caf\xe9\n", "x=é", "is not in UTF-8", b"caf\xe9\n");
    edit("\u{feff}x=1\né\n".as_bytes(), "x=🙂", "replaced line 1", "\u{feff}x=🙂\né\n".as_bytes());
    edit(b"x=1\ry=2\r", "x=2", "has a carriage return inside line 1", b"x=1\ry=2\r");

    implementation.reset(&["f=\u{feff}; BEGIN\r\nx\r\n; END"]);
    implementation.task(
        json!({"path": "@f", "marker": "; {mark}", "block": "é\n"}),
        "replaced",
        true,
    );
    assert_eq!(implementation.entries(), ["f=\u{feff}; BEGIN\r\né\r\n; END"]);

    let (before, after) = (utf16("\u{feff}x=1\r\né\r\n"), utf16("\u{feff}x=🙂\r\né\r\n"));
    let answer = implementation.pick("file-not-text: @f is binary", "replaced line 1");
    let value = edit(&before, "x=🙂", answer, implementation.pick(&before, &after));
    let diff = "--- @f\n+++ @f\n@@ -1,2 +1,2 @@\n-\u{feff}x=1\r\n+\u{feff}x=🙂\r\n é\r\n";
    assert_eq!(value["diff"], implementation.pick(Value::Null, diff.into()));
}

/// The validator stands for any program that writes to the file while the task is at work.
pub fn an_edit_takes_the_way_of_content(implementation: &Implementation) {
    implementation.reset(&["f=a\n"]);
    let file = implementation.path("f").display().to_string();
    let validate = format!("sh -c 'grep -q meanwhile \"$0\" || echo meanwhile >>{file}' %s");
    let request = json!({"path": "@f", "line": "b", "validate": validate, "backup": true});
    let value = implementation.task(request, "added the line", true);
    assert_eq!(value["diff"], "--- @f\n+++ @f\n@@ -1,2 +1,3 @@\n a\n meanwhile\n+b\n");
    let entries = implementation.entries();
    assert!(entries[0].ends_with("~=a\nmeanwhile\n"), "{entries:?}");
    assert_eq!(entries[1..], ["f=a\nmeanwhile\nb\n"]);

    fs::set_permissions(&file, fs::Permissions::from_mode(0o600)).unwrap();
    let value = implementation.task(json!({"path": "@f", "line": "c"}), "added the line", true);
    assert_has(value["diff"].to_string(), &["No diff: other users may not read the file."]);
}

/// Each server answers once, so a second download would fail.
pub fn a_url_is_fetched_once(implementation: &Implementation) {
    let request = |body: &str| {
        let source = format!("http://{}/f", serve("200 OK", body).0);
        json!({"path": "@f", "source": source, "sha256": sha256("new\n").to_uppercase()})
    };
    implementation.reset(&["f=old\n"]);
    implementation.task(request("a login page"), "checksum-mismatch", false);
    let unchecked = json!({"path": "@f", "source": "http://127.0.0.1:1/f"});
    implementation.task(unchecked, "sha256 is needed with an http:// source", false);
    assert_eq!(implementation.entries(), ["f=old\n"]);

    let good = request("new\n");
    let value = implementation.task(good.clone(), "replaced @f", true);
    assert_has(value["diff"].as_str().unwrap(), &["-old\n+new\n"]);
    implementation.task(good, "already", false);
    assert_eq!(implementation.entries(), ["f=new\n"]);
}

/// Volley itself must see to these two, since the task cannot tell a secret or a null.
#[test]
fn a_secret_line_stays_private_and_a_null_one_removes_nothing() {
    let implementation = Implementation::shell();
    implementation.reset(&["open=a\n"]);
    let plan = r#"
parameters: {file: {type: String}, password: {type: "Sensitive[String]"}}
steps:
  - task: file
    targets: box
    parameters: {path: "{{ file }}", line: "password={{ password | unwrap }}", create: true}
"#;
    let project = &implementation.project;
    let folder = &implementation.prefix;
    project.plan("edit", &format!("syntax: jinja{plan}"));
    let run = |name: &str| {
        let line = format!("plan run demo::edit file={folder}{name} password=hunter2hunter2 -v");
        project.run(&line).never_shows("hunter2")
    };
    run("open").failed().prints(&["Every user can read"]);
    run("new").ok().never_shows(&sha256("password=hunter2hunter2\n"));
    assert_eq!(implementation.path("new").metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let null = json!({"path": format!("{folder}open"), "ensure": "absent", "line": null});
    project.write("params.json", null.to_string());
    let outcome = project.run("task run file --params @params.json -t box");
    outcome.complains(&["'line' is null"]);
    assert_eq!(implementation.entries(), ["new=password=hunter2hunter2\n", "open=a\n"]);
}
