//! A run that is killed in the middle of an apply.

use nix::sys::signal::Signal;
use serde_json::json;

use super::{plan, project};
use crate::support::wait_until;

#[test]
#[ignore = "needs root and Puppet; use tests/run"]
fn a_resume_collects_the_report_and_neither_compiles_nor_applies_again() {
    let project = project();
    let scratch = project.absolute("../scratch");
    let project = project.env("TMPDIR", &scratch);
    let count_gatherings = format!(
        "Facter.add(:gatherings) {{ setcode {{ File.write('{0}', 'x', mode: 'a'); File.size('{0}') }} }}",
        project.absolute("../out/gatherings")
    );
    project
        .write("../scratch/.keep", "")
        .write("lib/facter/gatherings.rb", count_gatherings)
        .write("manifests/init.pp", "class demo {}");
    plan(
        &project,
        r##"apply_prep('box')
        $result = apply('box') {
          include demo
          inline_template('<% File.write("#{@out}/compiles", "x", mode: "a") %>')
          exec { "echo >>${out}/runs; until [ -e ${out}/go ]; do sleep 0.1; done": provider => shell }
        }.first
        return [get_target('box').facts['gatherings'], $result.changed, $result.report['status'], $result.catalog]"##,
    );
    let running = project.start("plan run demo::it");
    wait_until("the command runs", || project.has("../out/runs"));
    running.signal(Signal::SIGKILL);
    drop(running);
    wait_until("Ruby has cleared up", || project.list("../scratch") == [".keep"]);
    project.write("../out/go", "");

    project.write("manifests/init.pp", "class demo { notify { 'new': } }");
    project.run("plan resume").failed().complains(&["the modules or of Hiera have changed"]);
    project.write("manifests/init.pp", "class demo {}");
    assert_eq!(project.json("plan resume").ok().document(), json!([1, true, "changed", null]));
    for counter in ["runs", "compiles", "gatherings"] {
        assert_eq!(project.read(&format!("../out/{counter}")).len(), 1, "{counter}");
    }
}
