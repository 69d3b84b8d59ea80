//! From a host with no agent to one that a real module manages.

use serde_json::json;

use crate::support::{Lab, assert_has};

const PLAN: &str = "
plan demo::clock(TargetSpec $targets) {
  apply_prep($targets)
  return apply($targets) { include ntp }.first.changed
}";

#[test]
#[ignore = "needs the lab and Puppet; use tests/run"]
fn one_plan_installs_the_agent_and_applies_ntp_with_hiera_and_then_changes_nothing() {
    let lab = Lab::of(&["agentless"]);
    lab.on(1, "lab-serve 8080");
    let project = lab.project();
    let settings = "name: demo\nmodulepath: [modules]\n";
    let hook = "plugin-hooks: {puppet_library: {plugin: puppet_agent, collection: openvox8, \
                stop_service: true, apt_source: 'http://h1.lab.test:8080/apt'}}";
    std::fs::create_dir(project.path("modules")).unwrap();
    for module in ["ntp", "stdlib"] {
        let link = project.path(&format!("modules/{module}"));
        std::os::unix::fs::symlink(format!("/usr/share/puppet/modules/{module}"), link).unwrap();
    }
    project
        .write("bolt-project.yaml", settings)
        .write("plans/clock.pp", PLAN)
        .write("hiera.yaml", "version: 5\nhierarchy: [{name: OS, path: '%{facts.os.family}.yaml'}]")
        // The host shares this machine's clock, so the daemon must never start.
        .write("data/Debian.yaml", "ntp::servers: [time.lab.test]\nntp::service_manage: false");
    let run = "plan run demo::clock -t h1 --user ops --run-as root --sudo-password ops-secret";

    project.write("plans/bare.pp", "plan demo::bare() { apply('h1') {} }");
    project.run("plan run demo::bare").failed().prints(&["Puppet was not found on h1"]);

    project.write("bolt-project.yaml", format!("{settings}{hook}"));
    let foretold = project.run(&format!("{run} --noop")).ok();
    assert_has(&foretold.stdout, &["openvox-agent", "Puppet is not installed yet"]);
    lab.on(1, "! command -v puppet");

    assert_eq!(project.json(run).ok().document(), json!(true));
    assert_has(
        lab.on(1, "cat /etc/ntp.conf /etc/ntpsec/ntp.conf 2>/dev/null || true"),
        &["server time.lab.test"],
    );
    lab.on(1, "dpkg-query -W openvox-agent ntpsec");

    // Without a hook of the user's, an agent that is there is left alone.
    project.write("bolt-project.yaml", settings);
    let again = project.run(run).ok().prints(&["Puppet is installed", "changed: 0, failed: 0"]);
    again.never_shows("install the agent").prints(&["1 unchanged"]);
}
