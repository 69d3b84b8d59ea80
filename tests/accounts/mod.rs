//! The built-in tasks `user`, `group` and `repository`.

mod repositories;
mod users;

use serde_json::Value;

use crate::support::{Host, REPOSITORY};
use crate::tables::harness::{Call, Subject};
use crate::windows_tasks::session::Session;

/// A lab host, on which a table's preparations and looks are shell scripts.
struct Server(Host);

impl Subject for Server {
    /// Every secret of these tables has `hunter2` in it, and no result may.
    fn run(&self, call: &Call) -> Value {
        let value = call.through(&self.0.project, "h1", Some("root"));
        assert!(!value.to_string().contains("hunter2"), "{value:#}");
        value
    }

    fn prepare(&self, how: &str) {
        self.0.sh(how);
    }

    /// Whatever a task has left in a temporary folder shows too.
    fn look(&self, how: &str) -> String {
        self.0.sh(&format!("set +e; echo $({how}\nfind /tmp /var/tmp -maxdepth 1 -name 'volley*')"))
    }

    /// This has the tables take an optional id for a number too.
    fn metadata(&self, task: &str) -> String {
        let text = std::fs::read_to_string(format!("{REPOSITORY}/tasks/{task}/init.json")).unwrap();
        text.replace("Optional[Integer", "Integer")
    }
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn windows_is_refused_by_name() {
    let windows = Session::start();
    for task in ["user", "group", "repository"] {
        let refusal = format!("unsupported: The task {task} does not work on Windows");
        windows.task(&format!("{task} name=shop"), &refusal, false);
    }
}
