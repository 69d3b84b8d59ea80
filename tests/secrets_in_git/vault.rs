//! Ansible Vault's values and files.

use serde_json::json;

use super::{
    REDACTED, VAULT_PASSWORD, VAULT_SECRET, chmod, indented, run_program, sent_and_shown,
    vault_sample,
};
use crate::support::{Outcome, Project, assert_has};

const FLAG: &str = "--vault-password-file password";
/// The password of the sample `labelled`, whose vault id is `prod`.
const PROD_PASSWORD: &str = "prod only";

/// Returns a project with the local hosts `box` and `other`, and the samples' password in a file.
fn project() -> Project {
    let project = Project::named().env("ANSIBLE_CONFIG", "ansible.cfg");
    let hosts = "all: {hosts: {box: , other: }, vars: {ansible_connection: local}}";
    project
        .write("inventory.yaml", hosts)
        .write("ansible.cfg", "")
        .write("password", VAULT_PASSWORD);
    project
}

fn tagged(name: &str, encrypted: &str) -> String {
    format!("{name}: !vault |\n{}", indented(encrypted, 10))
}

fn show(project: &Project, flags: &str) -> Outcome {
    project.run(&format!("inventory show --detail -t box {flags}"))
}

#[test]
fn what_is_made_from_a_secret_is_sensitive_and_nothing_else() {
    let project = project();
    let value = vault_sample("value");
    let variables = format!(
        "users:\n- name: ann\n  pin: !vault >\n{}\
         copy: '{{{{ users }}}}'\n\
         name: '{{{{ users[0].name }}}}'\n\
         loud: '<{{{{ users[0].pin | upper }}}}>'\n\
         exported: {}\n\
         port: '{{{{ hidden_port + 1 }}}}'\n",
        indented(&value, 4),
        json!({"__ansible_vault": value}),
    );
    project.write("host_vars/box/plain.yml", variables.replace('\n', "\r\n"));
    // It holds `hidden_port: 4710`, `is_on: false`, `greeting: "hi {{ name }}"` and an `ansible_user`.
    project.write("host_vars/box/vault.yml", vault_sample("variables").replace('\n', "\r\n"));
    let (sent, shown) = sent_and_shown(&project, FLAG);
    let expected = |pin: &str, loud: &str, ports: [serde_json::Value; 2], greeting: &str| {
        let users = json!([{"name": "ann", "pin": pin}]);
        json!({
            "ansible_connection": "local", "users": users, "copy": users, "name": "ann",
            "loud": loud, "exported": pin, "port": ports[0], "hidden_port": ports[1],
            "is_on": false, "greeting": greeting, "ansible_user": "deploy",
        })
    };
    let loud = format!("<{}>", VAULT_SECRET.to_uppercase());
    assert_eq!(sent, expected(VAULT_SECRET, &loud, [4711.into(), 4710.into()], "hi ann"));
    assert_eq!(shown, expected(REDACTED, REDACTED, [REDACTED.into(), REDACTED.into()], REDACTED));
}

#[test]
fn a_password_is_found_as_ansible_finds_it_and_only_when_it_is_needed() {
    let project = project();
    let both = tagged("a", &vault_sample("value")) + &tagged("b", &vault_sample("labelled"));
    project.write("host_vars/box.yml", both).write("host_vars/other.yml", "c: 1");
    let script =
        format!("#!/bin/sh\necho \"[$*]\" >>{}\necho '{PROD_PASSWORD}'", project.absolute("ran"));
    chmod(project.write("keys/prod-client.sh", script), "keys/prod-client.sh", 0o700);
    // Being executable does not make a password a program.
    chmod(&project, "password", 0o700);
    let program = "--vault-password-file keys/prod-client.sh";
    project.run(&format!("command run true -t other {program}")).ok();
    project.run(&format!("check --strict {program}")).ok();
    assert!(!project.has("ran"));

    let expected =
        json!({"ansible_connection": "local", "a": VAULT_SECRET, "b": "{{ as typed }}\n"});
    assert_eq!(sent_and_shown(&project, &format!("{program} {FLAG}")).0, expected);
    assert_eq!(project.read("ran"), "[--vault-id default]\n".repeat(2));

    let opens_both =
        |outcome: Outcome| assert_eq!(outcome.ok().stdout.matches(REDACTED).count(), 2);
    project.write("ansible.cfg", "[defaults]\nvault_password_file = password ; ours");
    let line = "inventory show --detail -t box --vault-password-prompt";
    opens_both(project.run_with_input(line, PROD_PASSWORD));
    let project = project.env("ANSIBLE_VAULT_PASSWORD_FILE", "keys/prod-client.sh");
    opens_both(show(&project, FLAG));
}

#[test]
fn what_no_password_opens_stops_only_what_needs_it() {
    let project = project();
    project.write("templates/a.j2", "{{ target.vars.a }}");
    let out = project.absolute("out");
    project
        .plan("it", &format!("steps: [{{template: demo/a.j2, destination: {out}, targets: box}}]"));
    project.write("wrong", "wrong").write("empty", "\n").write("fails", "#!/bin/sh\nexit 3");
    chmod(&project, "fails", 0o700);
    let sample = vault_sample("value");
    // The last digit belongs to the ciphertext, so only the HMAC can tell.
    let (start, last) = sample.trim_end().split_at(sample.trim_end().len() - 1);
    let changed = format!("{start}{}", if last == "1" { "2" } else { "1" });
    for (encrypted, file, cause) in [
        (&sample, "", "needs a password"),
        (&sample, "wrong", "is not opened by the password from"),
        (&sample, "absent", "cannot read"),
        (&sample, "empty", "is empty"),
        (&sample, "fails", "failed (exit status: 3)"),
        (&changed, "password", "has been changed"),
        (&vault_sample("labelled"), "password", "its vault id is 'prod'"),
        (&sample[..200].to_owned(), "password", "is damaged"),
        (&sample.replace("1.1", "1.0"), "password", "format 1.1 or 1.2"),
    ] {
        let flags =
            if file.is_empty() { "".into() } else { format!("--vault-password-file {file}") };
        project.write("host_vars/box.yml", tagged("a", encrypted));
        let outcome = project.run(&format!("plan run demo::it {flags}")).failed();
        outcome.complains(&["box: a is encrypted with Ansible Vault", cause, "box.yml:"]);
        assert!(!project.has("out"));
        let outcome = show(project.write("host_vars/box.yml", encrypted), &flags).failed();
        outcome.complains(&["box: this file is encrypted", cause, "box.yml:1"]);
    }
    project.write("host_vars/box.yml", &sample).run("command run true -t other").ok();
    project.run("check --strict").ok();
    project.write("host_vars/box.yml", tagged("a", &sample)).run("check --strict").ok();
    let outcome = project.run("command run true -t box --vault-password-file wrong").ok();
    outcome.complains(&["is not opened by", "unavailable_value"]);
    project.write("inventory.yaml", vault_sample("inventory"));
    project.run("check").ok().prints(&["is not checked"]);
    project.run(&format!("check --strict {FLAG}")).ok();
}

#[test]
fn an_error_in_a_decrypted_file_quotes_none_of_it() {
    let project = project();
    // Its second line is `b: hunter2: x`.
    project.write("host_vars/box.yml", vault_sample("broken"));
    for verb in ["inventory show --detail", "check"] {
        let outcome = project.run(&format!("{verb} {FLAG}")).failed();
        let Outcome { stdout, stderr, .. } = outcome.never_shows("hunter2");
        assert_has(stdout + &stderr, &["invalid YAML", "box.yml:2:"]);
    }
}

#[test]
fn a_resume_uses_the_same_password_files() {
    let project = project();
    let both = tagged("a", &vault_sample("value")) + &tagged("b", &vault_sample("labelled"));
    project.write("host_vars/box.yml", both).write("prod", PROD_PASSWORD);
    project.write("templates/a.j2", "{{ target.vars.a }}{{ target.vars.b }}");
    let steps = "steps:\n- {targets: box, template: demo/a.j2, destination: HERE/first}\n\
                 - {targets: box, command: test -e HERE/fixed}\n\
                 - {targets: box, template: demo/a.j2, destination: HERE/second}";
    project.plan("it", &steps.replace("HERE", &project.absolute("")));
    project.run(&format!("plan run demo::it {FLAG} --vault-password-file prod")).failed();
    project.write("fixed", "").write("first", "left alone");
    let project = project.cd("templates");
    project.run("plan resume").ok();
    assert_eq!(project.read("first"), "left alone");
    assert_eq!(project.read("second"), format!("{VAULT_SECRET}{{{{ as typed }}}}\n"));
}

#[test]
#[ignore = "needs ansible-vault; use tests/run"]
fn what_ansible_vault_encrypts_is_read() {
    let project = project();
    project.write("password", "  pass é word \r\n");
    project.write("hosts", "box ansible_connection=local from_ini=5\n[web]\nbox\n");
    project.write("group_vars/web.yml", "from_group: [one, {two: 2}]\n");
    run_program(&project, "ansible-vault encrypt --vault-id ops@password hosts group_vars/web.yml");
    // This fills a block, so that the padding is a whole further one.
    let line = format!("ansible-vault encrypt_string {FLAG} --name inline 0123456789abcdef");
    project.write("host_vars/box.yml", run_program(&project, &line));
    assert!(project.read("hosts").starts_with("$ANSIBLE_VAULT;1.2;AES256;ops"));
    let expected = json!({
        "ansible_connection": "local", "from_ini": 5, "from_group": ["one", {"two": 2}],
        "inline": "0123456789abcdef",
    });
    assert_eq!(sent_and_shown(&project, &format!("-i hosts {FLAG}")).0, expected);
}
