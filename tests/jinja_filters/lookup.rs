//! `lookup`: when it reads, what it refuses, and what a resume makes of a change.

use crate::support::{Project, assert_has};

#[test]
fn what_is_missing_stops_a_run_before_its_first_step_unless_a_step_may_write_it() {
    let project = Project::local();
    // Nothing is sent to `down`, so the error is that of the check before the run.
    for (code, reason) in [
        ("lookup('env', 'BASE')", "$BASE is empty or not set"),
        ("lookup('file', 'demo/key')", "there is no file 'demo/key'"),
        ("lookup('file', 'plans')", "is not a regular file"),
        ("lookup('file', 'vault')", "encrypted with Ansible Vault"),
    ] {
        project.write("vault", "$ANSIBLE_VAULT;1.1;AES256\n3031\n");
        let steps = format!(
            "steps:\n- {{command: a, targets: down}}\n- message: \"{{{{ {code} }}}}/logs\""
        );
        project.plan("it", &steps).run("plan run demo::it").failed().complains(&[reason]);
        project.run("check --strict").ok();
    }
    let plan = format!(
        "steps: [{{command: 'mkdir {0}; echo new >{0}/key', targets: box}}]\n\
         return: \"{{{{ lookup('file', 'demo/key') }}}}\"",
        project.absolute("files")
    );
    assert_eq!(project.plan("it", &plan).json("plan run demo::it").ok().document(), "new");
}

#[test]
fn a_step_may_still_be_named_lookup_and_a_credential_is_masked() {
    let project = Project::local().env("API_TOKEN", "hunter-two-three");
    let plan =
        "steps: [{name: lookup, command: echo a, targets: box}]\nreturn: '{{ lookup.count }}'";
    assert_eq!(project.plan("it", plan).json("plan run demo::it").ok().document(), 1);
    project.plan("it", r#"steps: [{message: "it is {{ lookup('env', 'API_TOKEN') }}"}]"#);
    project.run("plan run demo::it").ok().prints(&["it is"]).never_shows("hunter-two");
}

#[test]
fn a_resume_notices_that_what_was_looked_up_has_changed() {
    let mut project = Project::local().env("DB_PASSWORD", "first-secret");
    let plan = r#"
steps:
- {command: "echo {{ lookup('file', 'release') }} >>FOLDER/log", targets: box}
- {template: demo/it.j2, destination: FOLDER/conf, targets: box}
- {command: test -e FOLDER/mended, targets: box}
"#;
    project.plan("it", &plan.replace("FOLDER", &project.absolute("")));
    project.write("release", "1\n").write("templates/it.j2", "{{ lookup('env', 'DB_PASSWORD') }}");
    project.run("plan run demo::it").failed();

    project.write("mended", "").write("release", "2\n");
    let refused = project.run("plan resume").failed();
    assert_has(&refused.stderr, &["it.yaml:3", "is now command 'echo 2"]);
    project.write("release", "1\n");
    project = project.env("DB_PASSWORD", "second-secret");
    let refused = project.run("plan resume").failed().never_shows("-secret");
    assert_has(&refused.stderr, &["it.yaml:4"]);

    project = project.env("DB_PASSWORD", "first-secret");
    project.run("plan resume").ok();
    assert_eq!([project.read("log"), project.read("conf")], ["1\n", "first-secret"]);
}
