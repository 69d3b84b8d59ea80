//! The task and the table of docs/internals/adding-a-task.md, played on a lab host.

use serde_json::Value;

use super::harness::{Call, Subject, play};
use super::linux;
use super::subjects::Linux;
use crate::support::{Host, block_in};

const PAGE: &str = "internals/adding-a-task.md";

/// The task is not built in, so it is a module of the project that lists the shared libraries.
struct Guide(Linux);

impl Subject for Guide {
    fn run(&self, call: &Call) -> Value {
        self.0.run(call)
    }

    fn prepare(&self, how: &str) {
        self.0.prepare(how);
    }

    fn look(&self, how: &str) -> String {
        self.0.look(how)
    }

    fn metadata(&self, _task: &str) -> String {
        block_in(PAGE, "json")
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn the_guides_task_answers_the_guides_table() {
    let host = Host::up("apt");
    let mut metadata: Value = serde_json::from_str(&block_in(PAGE, "json")).unwrap();
    metadata["files"] = ["volley/tasks/lib/"].into();
    host.project.write("modules/link/tasks/init.json", metadata.to_string());
    host.project.write("modules/link/tasks/init.sh", block_in(PAGE, "sh"));
    play(&block_in(PAGE, "text"), &Guide(linux(host)));
}
