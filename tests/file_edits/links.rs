//! `ensure=link`.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::file_task::implementation::Implementation;
use crate::support::assert_foretold;

fn link_to(to: impl Into<Value>) -> Value {
    json!({"path": "@current", "ensure": "link", "to": to.into()})
}

pub fn a_link_is_flipped_and_rolled_back(implementation: &Implementation) {
    let version = || fs::read_to_string(implementation.path("current/v")).unwrap();
    implementation.reset(&["-1/", "-1/v=one", "2|b/", "2|b/v=two", "current=a file"]);
    implementation.task(link_to("-1"), "@current is a file, not a link", false);
    let mut request = link_to("-1");
    request["backup"] = true.into();
    let value = implementation.task(request, "pointed @current at -1", true);
    assert!(value["old_to"].is_null() && value["backup_path"].is_string(), "{value:#}");
    assert!(implementation.entries().iter().any(|it| it.ends_with("~=a file")));
    implementation.task(link_to("-1"), "already leads to -1", false);

    let before = implementation.entries();
    implementation.task(link_to("3"), "link-target-missing", false);
    implementation.task(link_to("current/v"), "leads back to @current itself", false);
    assert_eq!(implementation.entries(), before);

    let foretold = implementation.run(link_to("2|b"), true);
    let flipped = implementation.task(link_to("2|b"), "pointed @current at 2|b, in place of", true);
    assert_foretold(&foretold, &flipped, "a flip");
    assert_eq!(version(), "two");
    implementation.task(link_to(flipped["old_to"].clone()), "pointed", true);
    assert_eq!(implementation.entries(), before);
}

#[test]
fn a_validator_sees_the_new_link_and_a_reader_never_misses_one() {
    let implementation = Implementation::shell();
    implementation.reset(&["1/", "1/v=good", "2/", "2/v=bad", "3/", "3/v=good", "current->1"]);
    let checked = |to: &str| {
        let mut request = link_to(to);
        request["validate"] = "grep -q good %s/v".into();
        request
    };
    implementation.task(checked("2"), "validation-failed", false);

    let (link, is_done) = (implementation.path("current"), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                fs::read_link(&link).unwrap();
                std::thread::sleep(std::time::Duration::from_micros(200));
            }
        });
        let value = implementation.run(checked("3"), false);
        is_done.store(true, Ordering::Relaxed);
        reader.join().unwrap();
        assert_eq!(value["old_to"], "1");
    });
    assert_eq!(implementation.entries()[6..], ["current->3"]);
}
