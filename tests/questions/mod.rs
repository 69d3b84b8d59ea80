//! Questioning a fleet: `--where`, `--show`, `--changes-only`, and the labels of steps.

mod changes_only;
mod labels;
mod selecting;
mod showing;

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::Project;
use crate::support::fleet::fleet;

/// Returns a fleet of `web1`, `web2`, `db1`, `lb` and the unreachable `down`, with the tasks of
/// `fleet`. Facter adds `facter` to the file `gathered`, and gives the file `stage` as that fact.
fn fleet_with_data() -> Project {
    let project = fleet(2);
    let target = |name: &str, data: &str| {
        let tmpdir = project.absolute(&format!("../fleet/{name}"));
        std::fs::create_dir_all(&tmpdir).unwrap();
        format!("{{name: {name}, config: {{local: {{tmpdir: '{tmpdir}'}}}}, {data}}}")
    };
    let inventory = format!(
        "config: {{transport: local}}\n\
         targets: [{}, {}, {{name: down, uri: 'ssh://127.0.0.1:1', vars: {{role: spare}}}}]\n\
         groups: [{{name: web, vars: {{role: web}}, targets: [{}, {}]}}]\n",
        target("db1", "vars: {role: db, db_password: hunter2x}"),
        target("lb", "vars: {}"),
        target("web1", "vars: {}"),
        target("web2", "facts: {stage: pinned}"),
    );
    let facter = format!(
        "#!/bin/sh\n[ \"$1\" != --version ] || exec echo 4.3.0\necho facter >>'{}'\n\
         printf '{{\"stage\": \"%s\"}}' \"$(cat '{}')\"\n",
        project.absolute("gathered"),
        project.absolute("stage"),
    );
    project.write("inventory.yaml", inventory).write("bin/facter", facter);
    project.write("stage", "old").write("gathered", "");
    set_permissions(project.path("bin/facter"), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.absolute("bin"), std::env::var("PATH").unwrap());
    project.env("PATH", &path)
}

/// Returns how many times facts have been gathered.
fn times_gathered(project: &Project) -> usize {
    project.read("gathered").lines().count()
}
