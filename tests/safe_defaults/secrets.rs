//! Secrets stay out of what Volley prints and writes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{PASSWORD, Project, assert_has};
use crate::windows_tasks::machine::Machine;

const REDACTED: &str = "Sensitive [value redacted]";
const SENSITIVE_PIN: &str = r#"{"parameters": {"pin": {"type": "String", "sensitive": true}}}"#;

/// A project whose target `box` is this machine, with these vars.
fn project_with_vars(vars: serde_json::Value) -> Project {
    let project = Project::named();
    let target = json!({"name": "box", "config": {"transport": "local"}, "vars": vars});
    project.write("inventory.yaml", json!({"targets": [target]}).to_string());
    // Other users can then reach the project's files.
    for folder in ["..", ""] {
        set_mode(&project, folder, 0o755);
    }
    project
}

fn set_mode(project: &Project, file: &str, mode: u32) {
    fs::set_permissions(project.path("").join(file), Permissions::from_mode(mode)).unwrap();
}

fn mode(project: &Project, file: &str) -> u32 {
    project.path(file).metadata().unwrap().permissions().mode() & 0o7777
}

#[test]
fn a_credential_in_the_inventory_is_in_no_diff_or_listing() {
    let project = project_with_vars(json!({
        "db_password": "canary-new", "db_pw": "c3", "dsn": "app/canary-new@db",
        "cache": "redis://app:canary@cache", "token_ttl": 3600,
    }));
    let template =
        "port=81\nlogin=app/{{ target.vars.db_password }}\nttl={{ target.vars.token_ttl }}\n";
    let step = format!(
        "{{name: conf, template: demo/app.j2, destination: {}, targets: box}}",
        project.absolute("app")
    );
    project
        .write("templates/app.j2", template)
        .plan("conf", &format!("steps: [{step}]\nreturn: '{{{{ conf }}}}'"));
    for flags in ["--noop", "--noop --format json", "-v", "--format json"] {
        project.write("app", "port=80\nlogin=app/canary-old\napi_token = canary-gone\n");
        let outcome =
            project.run(&format!("plan run demo::conf {flags}")).ok().never_shows("canary");
        let lines = ["-port=80", "+port=81", "-login=app/Sens", "+login=app/Sens", "+ttl=3600"];
        assert_has(outcome.stdout + &outcome.stderr, &lines);
    }
    assert_eq!(project.read("app"), "port=81\nlogin=app/canary-new\nttl=3600\n");
    assert_eq!(mode(&project, "app"), 0o644);

    fs::remove_file(project.path("app")).unwrap();
    project
        .run("plan run demo::conf -v")
        .ok()
        .never_shows("canary")
        .prints(&["closed to other users"]);
    assert_eq!(mode(&project, "app"), 0o600);

    project.run("inventory show --detail").ok().never_shows("canary").never_shows("\"c3\"");
    let listing = project.json("inventory show --detail").ok().document();
    let shown = json!({
        "db_password": REDACTED, "db_pw": REDACTED, "dsn": format!("app/{REDACTED}@db"),
        "cache": format!("redis://app:{REDACTED}@cache"), "token_ttl": 3600,
    });
    assert_eq!(listing["targets"][0]["vars"], shown);
}

#[test]
fn a_credential_from_any_other_data_is_masked_too() {
    let project = Project::local().env("API_TOKEN", "canary-env");
    let key = "-----BEGIN PRIVATE KEY-----\\ncanary-key\\n-----END PRIVATE KEY-----";
    let plan = format!(
        "plan demo::a() {{
           $box = get_target('box')
           add_facts($box, {{api_key => 'canary-fact'}})
           set_var($box, 'tls', \"{key}\")
           out::message([lookup('shop::db::pass'), system::env('API_TOKEN'), $box.facts, $box.vars])
           out::message(lookup('shop::db::user'))
           run_plan('demo::b') }}"
    );
    project
        .write("hiera.yaml", "{version: 5, plan_hierarchy: [{name: all, path: all.yaml}]}")
        .write("data/all.yaml", "shop::db::pass: canary-hiera\nshop::db::user: keeper")
        .write("plans/a.pp", plan)
        .plan(
            "b",
            "parameters: {db_pw: {default: canary-default}}\nsteps: [{message: '{{ db_pw }}'}]",
        );
    project.run("plan run demo::a").ok().never_shows("canary").prints(&["keeper", REDACTED]);
}

#[test]
fn a_traced_task_shows_no_declared_secret_and_its_plan_gets_the_truth() {
    let project = Project::local();
    let plan = |steps: &str| format!("parameters: {{pin: {{type: 'Sensitive[String]'}}}}\n{steps}");
    let step = r#"task: demo::traced, parameters: {pin: "{{ pin }}"}"#;
    let phases =
        ["steps", "rollback", "always"].map(|it| format!("{it}: [{{name: in_{it}, {step}}}]"));
    let phases = phases.join(", ");
    project
        .task("traced", SENSITIVE_PIN, r#"set -x; echo "got $PT_pin"; test "$PT_pin" = other"#)
        .task("data", SENSITIVE_PIN, r#"echo "{\"_output\": \"$PT_pin\", \"own\": \"$PT_pin\"}""#)
        .plan("jinja", &plan(&format!("steps: [{{{step}, targets: box}}]")))
        .plan("rolled", &plan(&format!("steps: [{{targets: box, rollout: {{{phases}}}}}]")))
        .write("plans/bolt.yaml", plan("steps: [{task: demo::traced, targets: box, parameters: {pin: $pin}}]"))
        .write(
            "plans/puppet.pp",
            "plan demo::puppet(Sensitive[String] $pin) {
               $all = parallelize(['box']) |$it| { run_task('demo::traced', $it, pin => $pin, _catch_errors => true) }
               $said = $all[0].first.message
               out::message($said)  log::warn($said)  fail_plan($said, 'demo/told', {said => $said}) }",
        )
        .plan(
            "truth",
            &plan(r#"steps: [{name: a, command: 'printf %s "$P"', env_vars: {P: "{{ pin }}"}, targets: box}]
return: "{{ a.first.stdout }}""#),
        );
    let plans = ["jinja", "rolled", "bolt", "puppet"].map(|name| format!("plan run demo::{name}"));
    for line in plans.iter().map(String::as_str).chain(["task run demo::traced -t box"]) {
        for style in ["-v --stream", "--format json"] {
            let outcome = project.run(&format!("{line} pin=canary-1 {style}")).failed();
            outcome.never_shows("canary").prints(&[&format!("got {REDACTED}")]);
        }
        project.run("history show -v").ok().never_shows("canary");
    }
    project.run("task run demo::traced -t box pin=x9z").failed().never_shows("x9z");
    project.run("history show -v").ok().never_shows("x9z");

    assert_eq!(project.json("plan run demo::truth pin=canary-1").ok().document(), "canary-1");
    let value = project.json("task run demo::data -t box pin=canary-1").ok().value("box");
    assert_eq!(value, json!({"_output": REDACTED, "own": "canary-1"}));

    // Live output is cut into pieces of 8 KiB, and the first cut goes through the secret.
    let line = r#"command run 'printf "%8185s$DB_PASSWORD $COLOUR"' -t box --stream"#;
    let outcome =
        project.run(&format!("{line} --env-var DB_PASSWORD=canary-bird --env-var COLOUR=teal"));
    outcome.ok().never_shows("canary").never_shows("bird").prints(&["teal"]);
}

#[test]
fn a_secret_goes_only_into_a_private_file_unless_a_mode_is_given() {
    let project = project_with_vars(json!({}));
    let plan = |step: &str| {
        let step = step.replace("FILE", &project.absolute("f"));
        format!(
            "parameters: {{pin: {{type: 'Sensitive[String]'}}}}\nsteps:\n- {{{step}, targets: box}}\n- {{command: echo port=8080, targets: box}}"
        )
    };
    project
        .write("templates/f.j2", "port=8080\n{{ pin }}\n")
        .plan("template", &plan("template: demo/f.j2, destination: FILE"))
        .plan("content", &plan(r#"task: file, parameters: {path: FILE, content: "{{ pin }}"}"#))
        .plan(
            "unwrapped",
            &plan(r#"task: file, parameters: {path: FILE, content: "a {{ pin | unwrap }}"}"#),
        )
        .plan("group", &plan("template: demo/f.j2, destination: FILE, mode: '0640', backup: true"));
    let run = |plan: &str, pin: &str| {
        project.run(&format!("plan run demo::{plan} pin={pin} -v")).never_shows("canary")
    };
    for plan in ["template", "content", "unwrapped"] {
        // The other lines of a rendered template have not become secrets.
        run(plan, "canary-1").ok().prints(&["\n    port=8080"]);
        assert_eq!(mode(&project, "f"), 0o600, "{plan}");
        fs::remove_file(project.path("f")).unwrap();
    }

    project.write("f", "old");
    run("template", "canary-1").failed().prints(&["Every user can read", "give a mode"]);
    assert_eq!(project.read("f"), "old");
    run("group", "canary-1").ok();
    let backup = project.list("").into_iter().find(|name| name.starts_with(".f.")).unwrap();
    assert_eq!([mode(&project, "f"), mode(&project, &backup)], [0o640, 0o600]);
    run("template", "canary-2").ok();
    assert_eq!((mode(&project, "f"), project.read("f")), (0o640, "port=8080\ncanary-2\n".into()));
}

#[test]
fn puppet_code_writes_a_secret_only_into_private_files() {
    let project = project_with_vars(json!({}));
    let plan = "plan demo::write(Sensitive[String] $pin, String $dir) {
        run_task('file', 'box', path => \"${dir}/task\", content => $pin)
        write_file($pin.unwrap, \"${dir}/upload\", 'box')
        ['new', 'old'].each |$name| { file::write(\"${dir}/${name}\", \"pin=${$pin.unwrap}\") } }";
    project.write("plans/write.pp", plan).write("old", "longer than what replaces it");
    let line = format!("plan run demo::write pin=canary-1 dir={} -v", project.absolute(""));
    project.run(&line).ok().never_shows("canary");
    for name in ["task", "upload", "new", "old"] {
        assert_eq!(mode(&project, name), 0o600, "{name}");
    }
    assert_eq!(project.read("old"), "pin=canary-1");
    // A checksum of the secret alone would let guesses be tried.
    let checksum = hex::encode(Sha256::digest("canary-1"));
    project.run("history show -v").ok().never_shows(&checksum);
}

#[test]
fn an_error_does_not_quote_a_secret_from_the_plan() {
    let project = Project::local();
    project
        .task("fails", SENSITIVE_PIN, "exit 1")
        .write("plans/a.pp", "plan demo::a() { run_task('demo::fails', 'box', pin => 'canary-1') }")
        .plan("b", "steps: [{task: demo::fails, targets: box, parameters: {pin: canary-1}}]");
    for plan in ["a", "b"] {
        let outcome = project.run(&format!("plan run demo::{plan}")).failed();
        outcome.never_shows("canary").prints(&["demo::fails"]);
    }
}

#[test]
fn a_password_in_a_command_is_not_recorded_and_no_mask_is_sent_in_its_place() {
    let project = project_with_vars(json!({"db_password": "canary-1"}));
    let log = project.absolute("log");
    for word in ["canary-1", "https://ops:canary-2@shop"] {
        project.write("log", "");
        let line = format!("command run 'echo {word} >>{log}; false' -t box");
        project.run(&line).failed().never_shows("canary");
        for line in ["history show -v", "history list", "history report"] {
            project.run(line).ok().never_shows("canary");
        }
        let id = project.json("history show").document()["id"].as_str().unwrap().to_owned();
        project
            .run(&format!("plan resume {id}"))
            .failed()
            .complains(&["has a password in its text"]);
        assert_eq!(project.read("log"), format!("{word}\n"));
    }
}

on_every_transport!(; posix: a_command_with_a_secret_is_in_no_argument_list);

fn a_command_with_a_secret_is_in_no_argument_list(project: &Project) {
    let file = project.absolute("");
    let text = format!(
        "echo https://ops:canary-1@shop $# >{file}/got\n{{ cat /proc/$$/cmdline; env; }} >{file}/seen; exit 3"
    );
    let outcome = project.json(&format!("command run '{text}' -t box")).failed();
    assert_eq!(outcome.value("box")["exit_code"], 3);
    assert_eq!(project.read("got"), "https://ops:canary-1@shop 0\n");
    let seen = project.read("seen");
    assert!(seen.contains("-c") && !seen.contains("canary"), "{seen}");
}

#[test]
fn a_resumed_plan_never_gets_masked_text() {
    let project = project_with_vars(json!({"db_password": "canary-1"}));
    let gate = project.absolute("gate");
    let got = project.absolute("got");
    let plan = format!(
        "plan demo::a(String $part) {{
           $r = run_task('demo::says', 'box', _catch_errors => true).first
           run_command('true', 'box')
           run_command('test -e {gate}', 'box')
           $said = if $part == 'error' {{ $r.error.msg }} else {{ $r['own'] }}
           run_command('echo $SAID >{got}', 'box', _env_vars => {{'SAID' => $said}}) }}"
    );
    let says = r#"echo '{"own": "canary-1", "_error": {"kind": "a/b", "msg": "no canary-1"}}'"#;
    project.task("says", "{}", says).write("plans/a.pp", plan).write("got", "");
    for part in ["error", "own"] {
        project.run(&format!("plan run demo::a part={part}")).failed();
        project.write("gate", "").run("plan resume").failed().complains(&["the journal left out"]);
        assert_eq!(project.read("got"), "");
        fs::remove_file(&gate).unwrap();
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn on_a_powershell_target_a_secret_is_masked_and_its_file_is_private() {
    let machine = Machine::new();
    let endpoint = machine.serve();
    let project = endpoint.project();
    let script = format!(r#"param($pin) Write-Output "login {PASSWORD}"; throw "bad $pin""#);
    project
        .implementation("throws", SENSITIVE_PIN, "", &script)
        .write("templates/f.j2", "{{ pin }}")
        .plan(
            "a",
            r#"parameters: {pin: {type: 'Sensitive[String]'}}
steps:
- {template: demo/f.j2, destination: 'C:\f', targets: box}
- {task: demo::throws, parameters: {pin: "{{ pin }}"}, targets: box}"#,
        );
    for line in ["plan run demo::a pin=canary-1 -v --stream", "history show -v"] {
        let outcome = project.run(line).never_shows("canary").never_shows(PASSWORD);
        outcome.prints(&[&format!("bad {REDACTED}"), &format!("login {REDACTED}")]);
    }
    assert_eq!(machine.read("C/f"), "canary-1");
    assert_eq!(machine.path("C/f").metadata().unwrap().permissions().mode() & 0o77, 0);
}
