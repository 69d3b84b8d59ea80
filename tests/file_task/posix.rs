//! What only the shell implementation does, as far as it needs no root.

use std::fs::{self, Permissions};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};

use serde_json::{Value, json};

use super::implementation::Implementation;
use crate::support::{assert_has, wait_until};

pub fn permissions_are_kept_unless_asked_for(implementation: &Implementation) {
    let stat = |name: &str| fs::metadata(implementation.path(name)).unwrap();
    let mode = |name: &str| stat(name).mode() & 0o7777;
    implementation.reset(&[]);
    implementation.task(json!({"path": "@f", "content": "a"}), "created @f", true);
    assert_eq!(mode("f"), 0o644);

    let (inode, private) = (stat("f").ino(), json!({"path": "@f", "content": "a", "mode": "600"}));
    assert_eq!(implementation.run(private.clone(), true)["_output"], "would set mode 0600 on @f");
    assert_eq!(mode("f"), 0o644);
    let value = implementation.task(private.clone(), "set mode 0600 on @f", true);
    assert_eq!((mode("f"), stat("f").ino(), &value["diff"]), (0o600, inode, &Value::Null));
    implementation.task(private, "already", false);

    // A secret that is removed and brought back is still one.
    let value =
        implementation.task(json!({"path": "@f", "ensure": "absent", "backup": true}), "", true);
    implementation.task(json!({"path": "@f", "source": value["backup_path"]}), "created @f", true);
    assert_eq!(mode("f"), 0o600);

    implementation.task(
        json!({"path": "@f", "content": "b", "mode": "4575"}),
        "@f with mode 4575",
        true,
    );
    implementation.task(json!({"path": "@f", "content": "c"}), "replaced @f", true);
    implementation.task(json!({"path": "@g", "source": "@f"}), "created @g", true);
    assert_eq!([mode("f"), mode("g")], [0o4575, 0o555]);

    implementation.task(
        json!({"path": "@d/e", "ensure": "directory", "mode": "2770"}),
        "created",
        true,
    );
    assert_eq!([mode("d"), mode("d/e")], [0o755, 0o2770]);
    implementation.task(json!({"path": "@d/e", "mode": "0750"}), "set mode 0750 on @d/e", true);
    assert_eq!(mode("d/e"), 0o750);
}

#[test]
fn modes() {
    permissions_are_kept_unless_asked_for(&Implementation::shell());
}

#[test]
fn what_it_cannot_or_should_not_change_is_named() {
    let implementation = Implementation::shell();
    implementation.reset(&["f=a"]);
    fs::hard_link(implementation.path("f"), implementation.path("g")).unwrap();
    implementation.task(json!({"path": "@f", "content": "b"}), "@f has other hard links", false);
    fs::remove_file(implementation.path("g")).unwrap();
    implementation.task(json!({"path": "@f", "content": "b", "owner": null}), "replaced", true);

    implementation.task(
        json!({"path": "@f", "content": "c", "owner": "no such"}),
        "unknown-account",
        false,
    );
    implementation.task(
        json!({"path": "@f", "content": "c", "group": "no such"}),
        "unknown-account",
        false,
    );
    implementation.task(json!({"path": r"C:\f", "content": "c"}), "is not an absolute path", false);
    assert_eq!(implementation.entries(), ["f=b"]);

    nix::unistd::mkfifo(&implementation.path("p"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    implementation.task(
        json!({"path": "@p", "content": "c"}),
        "@p is a device, a pipe or a socket",
        false,
    );
    implementation.task(json!({"path": "@p", "ensure": "absent"}), "wrong-file-type", false);
    implementation.task(json!({"path": "@f", "source": "@p"}), "source-invalid", false);
    assert!(fs::metadata(implementation.path("p")).unwrap().file_type().is_fifo());
}

#[test]
fn content_is_in_no_argument_list_and_a_stopped_run_leaves_nothing() {
    let implementation = Implementation::shell();
    implementation.reset(&["f=old"]);
    fs::set_permissions(implementation.path("f"), Permissions::from_mode(0o600)).unwrap();
    let (secret, seen) =
        (format!("secret-{}", fastrand::u64(..)), implementation.project.absolute("seen"));
    let validate = format!(
        "{{ stat -c 'mode %a' %s; env; cat /proc/$PPID/cmdline; }} >{seen}.new; mv {seen}.new {seen}; sleep 300"
    );
    let parameters =
        json!({"path": implementation.path("f"), "content": secret, "validate": validate});
    implementation.project.write("params.json", parameters.to_string());
    let running = implementation.project.start("task run file --params @params.json -t box");
    wait_until("the validator runs", || implementation.project.has("seen"));
    running.interrupt();
    running.wait_for("Starting nothing new");
    running.interrupt();
    running.finish().exits(130);

    let seen = String::from_utf8_lossy(&fs::read(seen).unwrap()).into_owned();
    assert!(seen.starts_with("mode 600\n") && seen.contains("init.sh") && !seen.contains(&secret));
    assert_eq!(implementation.entries(), ["f=old"]);
    assert_eq!(implementation.project.list("../tmp"), [""; 0]);
}

#[test]
fn a_plan_rolls_back_with_the_backup() {
    let implementation = Implementation::shell();
    implementation.reset(&["f=old"]);
    let plan = r#"
parameters: {file: {type: String}}
steps:
  - name: change
    task: file
    targets: box
    parameters: {path: "{{ file }}", content: new, backup: true}
  - name: back
    task: file
    targets: box
    parameters: {path: "{{ file }}", source: "{{ change.results[0].value.backup_path }}"}
return: "{{ back }}"
"#;
    implementation.project.plan("undo", plan);
    let outcome = implementation
        .project
        .json(&format!("plan run demo::undo file={}f", implementation.prefix))
        .ok();
    assert_has(outcome.value("box")["diff"].as_str().unwrap(), &["-new", "+old"]);
    assert_eq!(implementation.entries()[1..], ["f=old"]);
}
