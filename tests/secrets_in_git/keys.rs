//! The verbs of `volley secret`, and the keys that they use.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{KEY_FILE, chmod, encrypt, run_program, sent_and_shown, with_keys};
use crate::support::Project;

const RECIPIENTS: &str = "age-recipients.txt";

fn last_line(project: &Project, file: &str) -> String {
    project.read(file).lines().last().unwrap().to_owned()
}

#[test]
fn a_key_is_made_once_and_kept_outside_the_project() {
    let project = Project::named();
    project.run_with_input("secret encrypt", "a").failed().complains(&["secret createkeys"]);
    project.run("secret createkeys").ok().prints(&["Made your", "Added"]).never_shows("SECRET-KEY");
    let mode = |file| project.path(file).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(KEY_FILE), mode("../home/.config/volley")), (0o600, 0o700));
    assert_eq!(project.list(""), [RECIPIENTS, "bolt-project.yaml"]);

    let before = (project.read(KEY_FILE), project.read(RECIPIENTS));
    let again = project.json("secret createkeys").ok().document();
    assert_eq!([&again["created"], &again["added"]], [false, false]);
    assert_eq!(again["public_key"], last_line(&project, RECIPIENTS));
    project.run("secret createkeys --force").failed().complains(&["does not overwrite"]);
    assert_eq!((project.read(KEY_FILE), project.read(RECIPIENTS)), before);
    project.write(KEY_FILE, "").run("secret createkeys").failed().complains(&["holds no private"]);
    assert_eq!(project.read(KEY_FILE), "");

    let home = project.absolute("home");
    let project = project.env("HOME", &home);
    project.run("secret createkeys").failed().complains(&["would be in the project"]);
    assert!(!project.has("home"));
}

#[test]
fn a_value_is_read_by_those_who_were_recipients_when_it_was_encrypted() {
    let first = with_keys();
    let old = encrypt(&first, "for the team\n");
    let second = Project::named();
    second.write(RECIPIENTS, first.read(RECIPIENTS).replace('\n', "\r\n").trim_end());
    second.run_with_input("secret decrypt", &old).failed().complains(&["there is no private key"]);
    second.run("secret createkeys").ok().prints(&["encrypts them again"]);
    let public_key = last_line(&second, RECIPIENTS);
    second
        .run_with_input("secret decrypt", &old)
        .failed()
        .complains(&["not encrypted for", &public_key]);

    first.write(RECIPIENTS, second.read(RECIPIENTS));
    let new = encrypt(&first, &first.run_with_input("secret decrypt", &old).ok().stdout);
    let ci = Project::named().env("VOLLEY_AGE_KEY", &second.read(KEY_FILE));
    let elsewhere = Project::named();
    let settings = json!({"plugins": {"age": {"private_key": second.absolute(KEY_FILE)}}});
    elsewhere.write("bolt-project.yaml", settings.to_string());
    for project in [&first, &second, &ci, &elsewhere] {
        assert_eq!(project.run(&format!("secret decrypt '{new}'")).ok().stdout, "for the team\n");
    }
    ci.run("command run 'echo $VOLLEY_AGE_KEY' -t localhost").ok().never_shows("SECRET-KEY");
}

#[test]
fn only_the_end_of_a_single_line_is_dropped() {
    let project = with_keys();
    for (input, value) in [(" a b \r\n", " a b "), ("a\r\nb\n", "a\r\nb\n"), ("a\nb", "a\nb")] {
        let outcome =
            project.run_with_input("secret decrypt --format json", &encrypt(&project, input));
        assert_eq!(outcome.ok().document()["value"], value);
    }
    let given = project.run("secret encrypt @word").ok().stdout;
    assert_eq!(project.run_with_input("secret decrypt", &given).ok().stdout, "@word\n");
    for input in ["", "\n"] {
        project.run_with_input("secret encrypt", input).failed().complains(&["is empty"]);
    }
}

#[test]
fn a_key_that_is_no_key_is_refused_and_not_quoted() {
    let project = with_keys();
    let (private, public) = (last_line(&project, KEY_FILE), last_line(&project, RECIPIENTS));
    let value = encrypt(&project, "a");
    // This is the point zero, with a correct checksum.
    let zero = "age1qqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqqq5cu47z";
    for (line, cause) in [
        (&public[..61], "no public key"),
        (zero, "no public key"),
        ("ssh-ed25519 AAAAC3NzaC1lZDI1NTE5", "SSH keys"),
        (&private, "is a private key"),
    ] {
        let listed = format!("{public}\n{line}\n");
        project.write(RECIPIENTS, &listed);
        for verb in ["encrypt a", "createkeys"] {
            let outcome = project.run(&format!("secret {verb}")).failed().never_shows(line);
            outcome.complains(&["line 2 of", RECIPIENTS, cause]);
        }
        assert_eq!(project.read(RECIPIENTS), listed);
    }
    let decrypt = |project: &Project| project.run_with_input("secret decrypt", &value).failed();
    for (line, cause) in [(&private[..70], "no private key"), (&public, "that is a public key")] {
        decrypt(project.write(KEY_FILE, line)).complains(&["line 1 of", cause]).never_shows(line);
    }
    chmod(project.write(KEY_FILE, &private), KEY_FILE, 0o640);
    decrypt(&project).complains(&["other users can read", "chmod 600"]);
    let confused = project.env("VOLLEY_AGE_KEY_FILE", &private);
    decrypt(&confused).complains(&["takes the key itself"]).never_shows(&private);
}

#[test]
fn the_hooks_of_a_module_are_run_as_bolt_runs_them() {
    let project = Project::named();
    let hook = |name: &str, parameters, value: &str| {
        let metadata = json!({"parameters": parameters}).to_string();
        let script =
            format!("#!/bin/sh\ncd \"$PT__boltdir\"\nprintf '{{\"value\": \"%s\"}}' {value}");
        project.write(&format!("modules/pkcs7/tasks/secret_{name}.json"), metadata);
        project.write(&format!("modules/pkcs7/tasks/secret_{name}.sh"), script);
    };
    let rotate = "tr a-z n-za-m";
    hook(
        "createkeys",
        json!({"force": {}, "keysize": {}}),
        "\"$(echo $PT_force $PT_keysize >made)\"",
    );
    hook(
        "encrypt",
        json!({"plaintext_value": {}}),
        &format!("\"ENC[PKCS7,$(echo $PT_plaintext_value | {rotate})]\""),
    );
    hook(
        "decrypt",
        json!({"encrypted_value": {}}),
        &format!("\"$(echo $PT_encrypted_value | tr -cd a-z | {rotate})\""),
    );
    let manifest = json!({"hooks": {"resolve_reference": {"task": "pkcs7::secret_decrypt"}}});
    project.write("modules/pkcs7/bolt_plugin.json", manifest.to_string());
    assert_eq!(project.run("secret encrypt word --plugin pkcs7").ok().stdout, "ENC[PKCS7,jbeq]\n");
    assert_eq!(project.run("secret decrypt ENC[PKCS7,jbeq]").ok().stdout, "word\n");

    project.write("bolt-project.yaml", "name: demo\nplugins: {pkcs7: {keysize: 4096}}");
    for (flags, made) in [("", "false 4096\n"), ("--force", "true 4096\n")] {
        project.run(&format!("secret createkeys {flags}")).ok();
        assert_eq!(project.read("made"), made);
    }
    assert!(!project.has(RECIPIENTS));
    assert_eq!(encrypt(&project, "word\n"), "ENC[PKCS7,jbeq]\n");
    project.write(
        "inventory.yaml",
        "config: {transport: local}\ntargets: [box]\nvars:\n\
         \x20 plain: {_plugin: pkcs7, encrypted_value: 'ENC[PKCS7,jbeq]'}\n\
         \x20 marked: {_plugin: pkcs7, encrypted_value: 'ENC[PKCS7,bgure]', sensitive: true}",
    );
    let (sent, shown) = sent_and_shown(&project, "");
    assert_eq!(sent, json!({"plain": "word", "marked": "other"}));
    assert_eq!(shown, json!({"plain": "word", "marked": super::REDACTED}));

    project.write("modules/bare/bolt_plugin.json", "{}");
    for (plugin, cause) in
        [("bare", "has no hook secret_encrypt"), ("yaml", "encrypts nothing"), ("agee", "'age'?")]
    {
        project.run(&format!("secret encrypt a --plugin {plugin}")).failed().complains(&[cause]);
    }
    project.write("modules/age/bolt_plugin.json", "{}");
    project.run("secret encrypt a --plugin age").failed().complains(&["age has no hook"]);
}

#[test]
#[ignore = "needs age; use tests/run"]
fn age_itself_takes_what_volley_makes_and_the_other_way_round() {
    let project = with_keys();
    run_program(&project, &format!("age-keygen -o theirs; age-keygen -y theirs >>{RECIPIENTS}"));
    // This is more than one of age's chunks.
    let text = "é line\n".repeat(9000);
    project.write("plain", &text).write("ours.age", encrypt(&project, &text));
    for key in ["theirs", KEY_FILE] {
        assert!(run_program(&project, &format!("age -d -i {key} ours.age")) == text);
    }
    let project = project.env("VOLLEY_AGE_KEY_FILE", "theirs");
    for line in ["age -a -R age-recipients.txt plain", "age -R age-recipients.txt plain | base64"] {
        let theirs = run_program(&project, line);
        assert!(project.run_with_input("secret decrypt", &theirs).ok().stdout == text);
    }
    let binary = run_program(&project, r"printf '\377' | age -a -R age-recipients.txt");
    project.run_with_input("secret decrypt", &binary).failed().complains(&["not UTF-8"]);
}
