//! A secret, however it is given, is in no output, file, log or argument list.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::secrets_in_git::{VAULT_PASSWORD, VAULT_SECRET, age_reference, vault_sample};
use crate::support::{Endpoint, Lab, PASSWORD, Project, assert_has};

const STYLES: [&str; 4] = [
    "--no-verbose",
    "-v --stream --color --log-level trace",
    "--format json -v --log-level trace --stream --events events.jsonl",
    "--events - --stream --log-level trace",
];

/// Gives the project a log file that takes every record.
fn logged(project: Project) -> Project {
    let settings = project.read("bolt-project.yaml");
    project.write("bolt-project.yaml", settings + "\nlog: {run.log: {level: trace}}\n");
    project
}

/// Leaves on the target a proof that it got the secret, and every argument list that it can see.
const USE: &str = r#"printf %s "$PT_pin$PIN" >>"$PROOF.got"; cat /proc/[0-9]*/cmdline >>"$PROOF.seen" 2>/dev/null"#;

/// What Volley tells of past runs and of the project, and all that it has written.
#[track_caller]
fn assert_forgotten(project: &Project, secret: &str) {
    for line in
        ["history show -v", "history report", "history report --format junit", "history list"]
    {
        project.run(line).ok().never_shows(secret);
    }
    let written = [".volley", ".rerun.json", "events.jsonl", "run.log", "../tmp", "../home"]
        .map(|it| project.path(it));
    assert!(project.has("run.log"));
    for file in written.iter().flat_map(walkdir::WalkDir::new).flatten() {
        let content = std::fs::read(file.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&content).contains(secret), "{file:?}");
    }
}

#[test]
fn a_parameter_is_kept_secret_however_it_is_given() {
    let core = format!("canary{}", fastrand::u64(..));
    let secret = format!("{core}'\"\\ é");
    let project = logged(Project::local());
    let proof = project.absolute("proof");
    let work = format!("PROOF={proof}; {USE}");
    let given = json!({"pin": secret}).to_string();
    let declared = |more: &str| format!(r#"{{"parameters": {{"pin": {{{more}}}}}}}"#);
    (project.write("pin.json", &given).write("use.sh", format!("{work}; exit 1")))
        .task(
            "flagged",
            &declared(r#""type": "String", "sensitive": true"#),
            &format!("{work}; exit 1"),
        )
        .task("typed", &declared(r#""type": "Sensitive[String]""#), &format!("{work}; true"))
        .task(
            "preset",
            &declared(&format!(r#""sensitive": true, "default": {}"#, json!(secret))),
            &work,
        )
        .task("picky", &declared(r#""type": "Enum[a]", "sensitive": true"#), "")
        .task(
            "give",
            "{}",
            &format!(r#"printf '{{"_sensitive":'; cat {}; echo }}"#, project.absolute("pin.json")),
        )
        .write("templates/pin.j2", "{{ pin }}")
        .plan(
            "pass",
            r#"
parameters: {pin: {type: 'Sensitive[String]'}}
steps:
- {name: given, task: demo::give, targets: box}
- {task: demo::typed, parameters: {pin: "{{ given.first.sensitive.pin }}"}, targets: box}
- {template: demo/pin.j2, destination: PROOF.file, targets: box}
- {message: "{{ [pin, given] }}"}
- {script: use.sh, env_vars: {PIN: "{{ pin }}"}, targets: box}"#
                .replace("PROOF", &proof)
                .as_str(),
        )
        .write(
            "plans/puppet.pp",
            "plan demo::puppet(Sensitive[String] $pin) {
            run_task('demo::typed', 'box', pin => $pin)  out::message(\"${pin}\")  log::warn([$pin])
            run_script('demo/files/use.sh', 'box', _env_vars => {'PIN' => $pin.unwrap}) }",
        )
        .write("files/use.sh", project.read("use.sh"));
    let word = shlex::try_quote(&secret).unwrap();
    // The command line, its input, and how many steps get the secret.
    let cases = [
        ("task run demo::flagged --params @pin.json -t box", "", 1),
        ("task run demo::typed --params - -t box", &given, 1),
        ("task run demo::preset -t box", "", 1),
        ("task run demo::picky --params @pin.json -t box", "", 0),
        ("task run demo::typed --params - -t box", &given[..given.len() - 1], 0),
        ("task run demo::give -t box", "", 0),
        ("task show demo::preset", "", 0),
        ("plan run demo::pass --params @pin.json", "", 2),
        ("plan run demo::puppet --params -", &given, 2),
        // From here on it is in Volley's own argument list.
        (&format!("task run demo::flagged pin={word} -t box"), "", 1),
        (&format!("plan run demo::pass pin={word}"), "", 2),
        (&format!("script run use.sh --env-var PIN={word} -t box"), "", 1),
    ];
    for (line, input, uses) in cases {
        project.write("proof.got", "").write("proof.seen", "");
        for style in STYLES {
            project.run_with_input(&format!("{line} {style}"), input).never_shows(&core);
        }
        assert_eq!(project.read("proof.got"), secret.repeat(uses * STYLES.len()), "{line}");
        let seen = std::fs::read(project.path("proof.seen")).unwrap();
        let own = if line.contains(&core) { uses * STYLES.len() } else { 0 };
        assert_eq!(String::from_utf8_lossy(&seen).matches(&core).count(), own, "{line}");
        assert_forgotten(&project, &core);
    }
    assert_eq!(project.read("proof.file"), secret);
    assert_has(project.read("events.jsonl"), &["target_finished", "redacted"]);
}

/// The secret's name, `pin`, gives nothing away, so only its being sensitive can protect it.
#[test]
fn a_sensitive_variable_is_kept_secret_wherever_it_comes_from() {
    let core = "canary-from-git";
    let project = logged(Project::named());
    project
        .write("bolt-project.yaml", project.read("bolt-project.yaml") + "plugin-cache: {ttl: 99}");
    let proof = project.absolute("proof");
    let work = format!(r#"PROOF={proof}; {USE}; echo "$PT_pin$PIN"; echo "$PT_pin$PIN" >&2"#);
    project
        .write("answer.json", json!({"value": VAULT_SECRET}).to_string())
        .task("fetch", "{}", &format!("cat {}", project.absolute("answer.json")))
        .task("use", r#"{"parameters": {"pin": {"type": "String"}}}"#, &work)
        .write("files/use.sh", format!("{work}; exit 1"))
        .write("templates/pin.j2", "{{ target.vars.pin }}")
        .write("password", VAULT_PASSWORD)
        .write(
            "plans/inner.pp",
            "plan demo::inner() { $pin = get_target('box').vars['pin']
             out::message([$pin, get_target('box').vars])  log::warn($pin.unwrap)
             run_task('demo::use', 'box', pin => $pin) }",
        )
        .plan(
            "pass",
            &r#"
steps:
- plan: demo::inner
- {template: demo/pin.j2, destination: PROOF.file, targets: box}
- targets: box
  rollout:
    steps:
    - {task: demo::use, parameters: {pin: "{{ target.vars.pin }}"}}
    - {message: "{{ target.vars }}"}
    - {script: demo/use.sh, env_vars: {PIN: "{{ target.vars.pin }}"}}"#
                .replace("PROOF", &proof),
        );
    project.run("secret createkeys").ok();
    let bolts =
        |pin: &str| format!("config: {{transport: local}}\ntargets: [box]\nvars: {{pin: {pin}}}");
    let ansibles = "all:\n  hosts: {box: {ansible_connection: local}}\n  vars:\n";
    let inventories = [
        bolts(&age_reference(&project, VAULT_SECRET)),
        bolts("{_plugin: task, task: demo::fetch, sensitive: true}"),
        format!("{ansibles}    pin: !vault {}", json!(vault_sample("value"))),
        vault_sample("inventory"),
    ];
    for inventory in inventories {
        project.write("inventory.yaml", &inventory).write("proof.got", "").write("proof.seen", "");
        // The file's old content differs, so that there is a diff to show.
        project.write("proof.file", "old\n");
        std::fs::set_permissions(project.path("proof.file"), Permissions::from_mode(0o600))
            .unwrap();
        let run = |line: &str| {
            project.run(&format!("{line} --vault-password-file password")).never_shows(core)
        };
        run("plan run demo::pass --noop -v").ok();
        for style in &STYLES[1..3] {
            run(&format!("plan run demo::pass {style}")).failed();
        }
        run("inventory show --detail").ok().prints(&[r#""pin": "Sensitive [value redacted]""#]);
        assert_eq!(project.read("proof.got"), VAULT_SECRET.repeat(3 * 2), "{inventory}");
        assert_eq!(project.read("proof.file"), VAULT_SECRET);
        let seen = std::fs::read(project.path("proof.seen")).unwrap();
        assert!(!String::from_utf8_lossy(&seen).contains(core));
        assert_forgotten(&project, core);
    }
}

/// The console never shows most of these events, so only `--events` could give them away.
#[test]
fn a_secret_is_masked_in_the_events_inside_a_rollout_and_a_parallelize() {
    let project = logged(Project::local());
    project.write("pin.json", r#"{"pin": "canary4"}"#).plan(
        "roll",
        r#"
parameters: {pin: {type: 'Sensitive[String]'}}
steps:
- targets: box
  rollout:
    steps:
    - {command: 'echo $PIN; echo $PIN >&2', env_vars: {PIN: "{{ pin }}"}}
    - {command: 'true', description: canary4, when: "{{ false }}"}
    - {command: 'echo canary4; false'}
    rollback: [{command: echo canary4}]
    always: [{message: canary4}]"#,
    );
    project.write(
        "plans/beside.pp",
        "plan demo::beside(Sensitive[String] $pin) {
           parallelize(['box', 'box2']) |$t| { run_command(\"echo ${pin.unwrap}; false\", $t) } }",
    );
    for plan in ["roll", "beside"] {
        for style in STYLES {
            let line = format!("plan run demo::{plan} --params @pin.json {style}");
            project.run(&line).failed().never_shows("canary");
        }
    }
    assert_has(project.read("events.jsonl"), &[r#""phase":"rollback""#, r#""concurrent":true"#]);
    assert_forgotten(&project, "canary");
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_password_or_key_is_kept_secret_however_it_is_given() {
    let secret = format!("canary{}", fastrand::u64(..));
    let lab = Lab::up("apt", 1);
    lab.feed(1, "chpasswd -c SHA256; rm /home/ops/.ssh/*", format!("ops:{secret}\n").as_bytes());
    let project = logged(lab.project().env("FROM_ENV", &secret));
    let metadata = r#"{"parameters": {"pin": {"sensitive": true}}}"#;
    project
        .task("use", metadata, &format!("PROOF=/tmp/proof; {USE}; true"))
        .task("vault", "{}", &format!(r#"echo '{{"value": "{secret}"}}'"#))
        .write("pin.json", json!({"pin": secret}).to_string())
        .write("vault.yaml", &secret);
    let key = project.read("../home/.ssh/id_ed25519");
    let password =
        |value: &str| format!("uri: ops@10.77.0.11, config: {{ssh: {{password: {value}}}}}");
    let plain = "uri: ops@10.77.0.11".to_owned();
    project.run("secret createkeys").ok();
    let cases = [
        (password(&secret), "--tty".to_owned()),
        (password("{_plugin: env_var, var: FROM_ENV}"), "".into()),
        (password("{_plugin: prompt, message: Password}"), "".into()),
        (password("{_plugin: yaml, filepath: vault.yaml}"), "".into()),
        (password("{_plugin: task, task: demo::vault}"), "".into()),
        (password(&age_reference(&project, &secret)), "".into()),
        (format!("uri: 'ssh://ops:{secret}@10.77.0.11'"), "".into()),
        (plain.clone(), "--password-prompt --sudo-password-prompt".into()),
        (plain, format!("--password {secret} --sudo-password={secret}")),
        (
            format!(
                "uri: deploy@10.77.0.11, config: {{ssh: {{private-key: {{key-data: {key:?}}}}}}}"
            ),
            "".into(),
        ),
    ];
    let (input, key_line) = (format!("{secret}\n{secret}\n"), key.lines().nth(3).unwrap());
    for (target, flags) in &cases {
        project.write("inventory.yaml", format!("targets: [{{name: h1, {target}}}]"));
        let task = format!("task run demo::use --params @pin.json -t h1 --run-as root {flags}");
        let lines = STYLES[1..].iter().map(|style| format!("{task} {style}"));
        for line in lines.chain(["inventory show --detail".into()]) {
            project.run_with_input(&line, &input).ok().never_shows(&secret).never_shows(key_line);
        }
    }
    assert_eq!(lab.on(1, "cat /tmp/proof.got"), secret.repeat(cases.len() * STYLES[1..].len()));
    let traces = lab.on(1, "journalctl --sync; journalctl; cat /tmp/proof.seen");
    assert!(traces.contains("COMMAND=") && traces.contains("use.sh") && !traces.contains(&secret));
    assert_forgotten(&project, &secret);
    assert_forgotten(project.write("../home/.ssh/id_ed25519", ""), key_line);
}

#[test]
fn an_error_near_a_password_does_not_show_it() {
    let project = logged(Project::named());
    for inventory in [
        "config: {ssh: {password: canary, prot: 22}}",
        "config: {ssh: {password: canary, port: x}}",
        "config: {ssh: {password: [canary]}}",
        "config: {ssh: {pasword: canary}}",
        "config:\n  ssh:\n    password: 'canary\n    port: 1",
        "config:\n  ssh:\n    password: canary: x",
        "config:\n  ssh:\n    password: *canary",
        "config:\n  ssh:\n    password: !canary",
        "targets: ['ssh://ops:canary@127.0.0.1:x']",
        "targets: ['shh://ops:canary@127.0.0.1:1']",
        "targets: [{uri: 'ssh://ops:canary@127.0.0.1:1', nmae: a}]",
        "",
    ] {
        project.write("inventory.yaml", inventory);
        for style in STYLES {
            let line = format!("command run true -t all,ssh://ops:canary@127.0.0.1:1 {style}");
            project.run(&line).failed().never_shows("canary");
        }
    }
    assert_forgotten(&project, "canary");
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_winrm_password_is_kept_secret_whether_or_not_it_is_right() {
    let endpoint = Endpoint::start(&[]);
    let wrong = logged(endpoint.project_with("http", "user: ops, password: canary"));
    for style in STYLES {
        wrong.run(&format!("command run 1 -t box {style}")).failed().never_shows("canary");
    }
    assert_forgotten(&wrong, "canary");
    let right = logged(endpoint.project());
    for style in &STYLES[1..3] {
        right.run(&format!("command run 1 -t box {style}")).ok().never_shows(PASSWORD);
    }
    assert_forgotten(&right, PASSWORD);
}

#[test]
fn a_password_that_a_step_prints_is_masked_in_every_spelling() {
    let password = "canary/é&'s <1";
    let spellings = [
        password.as_bytes(),
        br"'canary/\303\251&'\''s <1'",
        br#"{"a":"canary\/\u00e9\u0026's <1"}"#,
        b"canary/\xe9&'s <1",
        b"canary%2F%C3%A9%26%27s+%3C1",
        b"canary/&#233;&amp;&apos;s &lt;1",
        b"Y2FuYXJ5L8OpJidzIDwx",
    ];
    let project = logged(Project::named().env("FROM_ENV", password));
    project.write("printed", spellings.join(&b'\n'));
    project.task("data", "{}", &format!("cat <<'END'\n{}\nEND", json!({"own": password})));
    let print = format!("command run 'cat {0}; cat {0} >&2; false'", project.absolute("printed"));
    let uri = "ops:canary%2F%C3%A9%26%27s%20%3C1@127.0.0.1:1";
    // The step runs on `box`, which is this machine. The password is that of `other`.
    for (other, flags, input) in [
        (json!({"uri": format!("ssh://{uri}")}), "", ""),
        (json!({"uri": format!("winrm://{uri}")}), "", ""),
        (
            json!({"config": {"ssh": {"sudo-password": {"_plugin": "env_var", "var": "FROM_ENV"}}}}),
            "",
            "",
        ),
        (json!({"config": {"ssh": {"private-key": {"key-data": password}}}}), "", ""),
        (json!({}), "--password-prompt", password),
    ] {
        let mut target = json!({"name": "other", "uri": "127.0.0.1:1"});
        target.as_object_mut().unwrap().extend(other.as_object().unwrap().clone());
        let targets =
            json!({"targets": [{"name": "box", "config": {"transport": "local"}}, target]});
        project.write("inventory.yaml", targets.to_string());
        for line in [
            format!("{print} {}", STYLES[1]),
            format!("{print} {}", STYLES[3]),
            format!("task run demo::data {}", STYLES[2]),
        ] {
            let outcome = project.run_with_input(&format!("{line} -t box,other {flags}"), input);
            outcome.failed().never_shows("canary").never_shows("Y2Fu").prints(&["redacted"]);
        }
    }
    assert_forgotten(&project, "canary");
    assert_forgotten(&project, "Y2Fu");
}

#[test]
fn a_password_that_is_a_common_word_mangles_no_other_word() {
    let project = Project::local();
    let line = "command run 'echo latest vagrant test' -t box,down --user vagrant";
    for (password, shown) in [
        ("test", "latest vagrant Sensitive [value redacted]\n"),
        ("vagrant", "latest vagrant test\n"),
    ] {
        assert_eq!(
            project.json(&format!("{line} --password {password}")).value("box")["stdout"],
            shown
        );
    }
}
