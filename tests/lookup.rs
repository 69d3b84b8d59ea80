//! `volley lookup`. The tests of the function `lookup` cover Hiera itself.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::Project;

const FACTS: &str = r#"{"facterversion": "4.3.0", "virtual": "kvm", "os": {"family": "Debian", "architecture": "amd64"}}"#;

/// Its targets `box` and `box2` have a Facter that prints `FACTS`.
fn project_with_facter() -> Project {
    let project = Project::local();
    project.write("../bin/facter", format!("#!/bin/sh\necho '{FACTS}'\n"));
    fs::set_permissions(project.path("../bin/facter"), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:/usr/bin:/bin", project.absolute("../bin"));
    project.env("PATH", &path)
}

fn hierarchy<'a>(project: &'a Project, paths: &str) -> &'a Project {
    let plans = "plan_hierarchy: [{name: plans, paths: ['%{stage}.yaml', plans.yaml]}]";
    project.write(
        "hiera.yaml",
        format!("version: 5\nhierarchy: [{{name: all, paths: [{paths}]}}]\n{plans}"),
    )
}

#[test]
fn a_plans_hierarchy_needs_no_target() {
    let project = Project::named();
    hierarchy(&project, "common.yaml").write("data/common.yaml", "db: for catalogs");
    project.write("data/test.yaml", "db: {host: '%{stage}-db', ports: [1]}");
    project.write(
        "data/plans.yaml",
        "db: live\npw: hunter2\nlookup_options: {pw: {convert_to: Sensitive}}",
    );
    assert_eq!(project.run("lookup db --plan-hierarchy").ok().stdout, "live\n");
    assert_eq!(
        project.json("lookup db stage=test --plan-hierarchy").ok().document(),
        json!({"host": "test-db", "ports": [1]})
    );
    assert_eq!(project.json("lookup --plan-hierarchy db.ports.0 stage=test").ok().document(), 1);
    project.run("lookup pw --plan-hierarchy").ok().prints(&["redacted"]).never_shows("hunter2");
    for (line, cause) in [
        ("absent --plan-hierarchy", "no value for 'absent'"),
        ("db stage --plan-hierarchy", "NAME=VALUE"),
        ("db --plan-hierarchy -t localhost", "cannot be used with"),
        ("db", "--plan-hierarchy"),
        ("db -t localhost --events -", "has no events"),
    ] {
        project.run(&format!("lookup {line}")).failed().complains(&[cause]);
    }
}

#[test]
fn each_target_gets_the_value_for_its_facts_and_variables() {
    let project = project_with_facter();
    hierarchy(
        &project,
        "'%{trusted.certname}.yaml', '%{facts.absent}.yaml', '%{facts.virtual}.yaml'",
    );
    project.write("data/box2.yaml", "key: [own]").write("data/plans.yaml", "key: for plans");
    project.write("data/kvm.yaml", "key: '%{weight} %{virtual} %{::architecture} %{stage}'");

    let outcome = project.json("lookup key stage=test virtual=hidden -t box,box2,down").failed();
    let mut result = outcome.result("box");
    result.as_object_mut().unwrap().remove("duration");
    let value = json!({"value": "3 kvm amd64 test"});
    assert_eq!(
        result,
        json!({"target": "box", "action": "lookup", "object": "key", "status": "success", "value": value})
    );
    assert_eq!(outcome.value("box2"), json!({"value": ["own"]}));
    assert!(outcome.error("down").starts_with("puppetlabs.tasks/connect-error"));

    let again = project.run("lookup key weight=9 --rerun success").ok().never_shows("down");
    again.prints(&["Finished on box:\n  9 kvm amd64", "Finished on box2:", "2 successful"]);
    project
        .run("lookup absent -t box")
        .failed()
        .prints(&["Failed on box:", "no value for 'absent'"]);
    assert!(!project.has(".volley"));
}

#[test]
fn a_fact_that_only_a_catalog_would_have_is_not_taken_for_empty() {
    let project = project_with_facter();
    project.write("data/common.yaml", "key: common").write("data/db.yaml", "key: db");
    project.write("modules/site/lib/facter/all.rb", "Facter.add(:role) { setcode { 'db' } }");
    let error = |path: &str| {
        hierarchy(&project, &format!("'{path}', common.yaml"))
            .json("lookup key -t box")
            .failed()
            .error("box")
    };
    assert!(error("%{facts.role}.yaml").contains("the facts of the module site"));
    assert!(error("%{::clientcert}.yaml").contains("only Puppet itself"));

    // This Facter, unlike a real one, reports nothing of its own.
    project.write("../bin/facter", "#!/bin/sh\necho '{\"a\": 1}'\n");
    assert!(error("%{facts.os.release.major}.yaml").contains("box has no Facter"));
    project.write("inventory.yaml", "targets: [{name: localhost, facts: {role: db}}]");
    hierarchy(&project, "'%{facts.os.family}.yaml', '%{facts.role}.yaml', common.yaml");
    assert_eq!(project.json("lookup key -t localhost").ok().value("localhost")["value"], "db");
}
