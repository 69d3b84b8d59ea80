//! References to `age`, and those that are marked as sensitive.

use serde_json::json;

use super::{
    KEY_FILE, REDACTED, age_reference, chmod, encrypt, indented, sent_and_shown, with_keys,
};
use crate::support::{Project, assert_has};

const LOCAL: &str = "config: {transport: local}\ntargets: [box]\n";

#[test]
fn a_value_is_read_however_it_is_pasted() {
    let project = with_keys();
    let armor = encrypt(&project, "hunter2");
    let (block, one_line) = (indented(&armor, 8), armor.trim().replace('\n', " "));
    let spellings = [
        format!("|\n{block}"),
        format!(">-\n{}", block.replace('\n', "  \n\n")),
        format!("\n{block}"),
        format!("\"\n{block}      \"\n"),
        format!("{one_line}\n"),
        format!("{}\n", json!(armor.replace('\n', "\r\n"))),
        format!("'{}'\n", armor.replace('\n', r"\n")),
    ];
    let entry = |(n, text)| format!("  v{n}:\n    _plugin: age\n    encrypted_value: {text}");
    let vars = String::from_iter(spellings.iter().enumerate().map(entry));
    project.write("inventory.yaml", format!("{LOCAL}vars:\n{vars}").replace('\n', "\r\n"));
    let (sent, shown) = sent_and_shown(&project, "");
    for name in (0..spellings.len()).map(|n| format!("v{n}")) {
        assert_eq!([&sent[&name], &shown[&name]], ["hunter2", REDACTED], "{name}");
    }
}

#[test]
fn a_check_needs_no_key_and_a_run_needs_it_only_for_its_targets() {
    let project = with_keys();
    let armor = encrypt(&project, "hunter2");
    let write = |value: &str, more: &str| {
        let reference = format!("{{_plugin: age, encrypted_value: {}{more}}}", json!(value));
        let targets = format!("targets:\n- open\n- {{name: box, vars: {{pin: {reference}}}}}");
        project.write("inventory.yaml", format!("config: {{transport: local}}\n{targets}"))
    };
    let touch = format!("command run 'touch {}' -t", project.absolute("ran"));
    let mut changed = Vec::from_iter(armor.lines().map(str::to_owned));
    let last = changed.len() - 3;
    let letter = if changed[last].ends_with('A') { "B" } else { "A" };
    changed[last].replace_range(63.., letter);
    write(&changed.join("\n"), "").run(&format!("{touch} all")).failed().complains(&["damaged"]);

    std::fs::remove_file(project.path(KEY_FILE)).unwrap();
    let mut without_a_line = Vec::from_iter(armor.lines());
    without_a_line.remove(1);
    for (value, more, cause) in [
        (&armor[..100], "", "END line"),
        (&without_a_line.join("\n"), "", "damaged"),
        ("plain text", "", "not age's"),
        ("ENC[PKCS7,a]", "", "plugin pkcs7"),
        (&armor, ", sensitive: false", "always sensitive"),
        (&armor, ", sensitve: true", "did you mean 'sensitive'?"),
    ] {
        write(value, more).run("check").failed().prints(&[cause, "inventory.yaml:4:"]);
    }
    write(&armor, "").write("templates/a.j2", "{{ target.vars.pin }}");
    project.plan("it", "steps: [{template: demo/a.j2, destination: /a, targets: box}]");
    project.run("check --strict").ok();
    project
        .run(&format!("{touch} all"))
        .failed()
        .complains(&["no private key", "inventory.yaml:4:"]);
    assert!(!project.has("ran"));
    project.run(&format!("{touch} open")).ok();
    assert!(project.has("ran"));
}

#[test]
fn each_text_and_number_of_a_sensitive_reference_is_sensitive() {
    let project = Project::named().env("FROM_ENV", "from-env");
    project.write(
        "more.yaml",
        "db: {pin: 4711, on: false, words: [alpha, null]}\ninner: {_plugin: env_var, var: FROM_ENV}",
    );
    let reference = "{_plugin: yaml, filepath: more.yaml, sensitive: true}";
    project.write("inventory.yaml", format!("{LOCAL}vars: {reference}\nfacts: {reference}"));
    let (sent, shown) = sent_and_shown(&project, "");
    let data = |pin, word, inner| json!({"db": {"pin": pin, "on": false, "words": [word, null]}, "inner": inner});
    assert_eq!(sent, data(json!(4711), "alpha", "from-env"));
    assert_eq!(shown, data(json!(REDACTED), REDACTED, REDACTED));

    project.write(
        "plans/types.pp",
        "plan demo::types() { $box = get_target('box')
         $asked = resolve_references({'_plugin' => 'env_var', 'var' => 'FROM_ENV', 'sensitive' => true})
         $before = [$asked, $box.vars['inner'], $box.facts['db']['words'][0]]
         $box.set_var('inner', 'plain').add_facts({'db' => {'words' => 1}})
         $after = [$box.vars['inner'], $box.facts['db']['words'], $box.facts['db']['pin']]
         $all = $before + $after
         return $all.map |$it| { $it =~ Sensitive } }",
    );
    let types = project.json("plan run demo::types").ok().document();
    assert_eq!(types, json!([true, true, true, false, false, true]));
    project.plan(
        "text",
        "steps: [{targets: box, rollout: {steps: [command: 'a {{ target.vars.inner }}']}}]",
    );
    project.run("plan run demo::text").failed().complains(&["sensitive value"]);

    project
        .write("more.yaml", "a: [hunter2")
        .run("inventory show --detail")
        .failed()
        .never_shows("hunter2");
    let name = "{_plugin: env_var, var: FROM_ENV, sensitive: true}";
    for targets in [format!("[{name}]"), format!("[{{name: a, uri: {name}}}]")] {
        let outcome =
            project.write("inventory.yaml", format!("targets: {targets}")).run("group show");
        outcome.failed().complains(&["cannot be sensitive"]);
    }
}

#[test]
fn a_secret_that_a_plugin_hands_back_is_not_cached() {
    let project = with_keys();
    let pin = age_reference(&project, "hunter2");
    let settings =
        format!("name: demo\nplugin-cache: {{ttl: 99}}\nplugins: {{echo: {{pin: {pin}}}}}");
    project
        .write("bolt-project.yaml", settings)
        .write("modules/echo/bolt_plugin.json", "{}")
        .write(
            "modules/echo/tasks/resolve_reference.sh",
            r#"printf '{"value": "%s"}' "${PT_word:-$PT_pin}""#,
        );
    let vars = "vars:\n  a: {_plugin: echo}\n  b: {_plugin: echo, word: harmless}\n  \
                c: {_plugin: env_var, var: UNSET, default: {_plugin: echo, word: hunter3}, sensitive: true}";
    project.write("inventory.yaml", format!("{LOCAL}{vars}"));
    let (sent, shown) = sent_and_shown(&project, "");
    assert_eq!(sent, json!({"a": "hunter2", "b": "harmless", "c": "hunter3"}));
    assert_eq!(shown, json!({"a": REDACTED, "b": "harmless", "c": REDACTED}));
    let files = walkdir::WalkDir::new(project.path("../home/.cache")).into_iter().flatten();
    let cached = String::from_iter(files.filter_map(|it| std::fs::read_to_string(it.path()).ok()));
    assert!(cached.contains("harmless") && !cached.contains("hunter"), "{cached}");
}

#[test]
fn a_sensitive_address_is_neither_shown_nor_stored() {
    let project = with_keys();
    let tmpdir = project.write("../hidden-folder/.keep", "").absolute("../hidden-folder");
    let [host, user, tmpdir] =
        ["127.0.0.77", "hidden-login", &tmpdir].map(|it| age_reference(&project, it));
    let options = format!(
        "host: {host}, user: {user}, tmpdir: {tmpdir}, native-ssh: true, ssh-command: ./ssh"
    );
    project.write(
        "inventory.yaml",
        format!("targets: [{{name: box, config: {{ssh: {{{options}}}}}}}]"),
    );
    project.write(
        "ssh",
        "#!/bin/sh\necho \"$@\" >>called; for last; do :; done; exec sh -c \"$last\"",
    );
    chmod(&project, "ssh", 0o700);
    project.plan("it", "steps: [{targets: box, rollout: {steps: [command: 'true']}}]");
    for line in ["inventory show --detail", "plan run demo::it -v --log-level trace --events -"] {
        project.run(line).ok().never_shows("0.0.77").never_shows("hidden-");
    }
    assert_has(project.read("called"), &["127.0.0.77", "hidden-login"]);
    let files = walkdir::WalkDir::new(project.path(".volley")).into_iter().flatten();
    let stored = String::from_iter(files.filter_map(|it| std::fs::read_to_string(it.path()).ok()));
    assert!(
        stored.contains("box") && !stored.contains("0.0.77") && !stored.contains("hidden-"),
        "{stored}"
    );
}

#[test]
fn a_resume_repeats_nothing_and_notices_a_changed_secret() {
    let project = with_keys();
    let set_pin = |pin| {
        project.write(
            "inventory.yaml",
            format!("{LOCAL}vars: {{pin: {}}}", age_reference(&project, pin)),
        )
    };
    let steps = r#"
steps:
- targets: box
  rollout:
    steps:
    - {command: 'echo "$PIN" >>HERE/got', env_vars: {PIN: "{{ target.vars.pin }}"}}
- {targets: box, command: test -e HERE/fixed}
- {targets: box, template: demo/a.j2, destination: HERE/written}"#;
    project.plan("it", &steps.replace("HERE", &project.absolute("")));
    project.write("templates/a.j2", "pin={{ target.vars.pin }}");
    set_pin("hunter2").run("plan run demo::it").failed();
    project.write("fixed", "");
    set_pin("hunter3")
        .run("plan resume")
        .failed()
        .complains(&["--accept-changes"])
        .never_shows("hunter");
    // The ciphertext is a new one, but the secret is the same.
    set_pin("hunter2").run("plan resume").ok();
    assert_eq!([project.read("got"), project.read("written")], ["hunter2\n", "pin=hunter2"]);
}
