//! A run acts on the targets, and as the user, that were asked for.

use serde_json::json;

use crate::support::fleet::{fleet, take_sorted_log};
use crate::support::{Endpoint, Project, Sshd};

const SPELLINGS: [&str; 3] = ["jinja", "bolt", "puppet"];

/// Writes a plan in each spelling that marks the targets: its parameter's, or else these.
fn marking_plans(project: &Project, targets: Option<&str>) {
    let (yaml, puppet) = match targets {
        Some(_) => ("", ""),
        None => ("parameters: {targets: {type: TargetSpec}}\n", "TargetSpec $targets"),
    };
    let steps = |targets: &str| {
        format!("{yaml}steps:\n- task: demo::mark\n  parameters: {{step: a}}\n  targets: {targets}")
    };
    project.plan("jinja", &steps(targets.unwrap_or("'{{ targets }}'")));
    let targets = targets.unwrap_or("$targets");
    project.write("plans/bolt.yaml", steps(targets));
    let body = format!("run_task('demo::mark', {targets}, step => 'a')");
    project.write("plans/puppet.pp", format!("plan demo::puppet({puppet}) {{ {body} }}"));
}

#[track_caller]
fn refused(project: &Project, line: &str, parts: &[&str]) {
    project.run(line).failed().complains(parts);
    assert_eq!(take_sorted_log(project), "", "{line}");
}

#[test]
fn targets_that_a_plan_would_not_get_are_refused() {
    let project = fleet(2);
    marking_plans(&project, Some("'web'"));
    project.write(".rerun.json", r#"[{"target": "web1", "status": "failure"}]"#);
    for plan in SPELLINGS {
        for flag in ["-t web1", "--rerun failure"] {
            refused(&project, &format!("plan run demo::{plan} {flag}"), &["would not", "--limit"]);
        }
    }
    project.run("plan run demo::puppet --limit web1").ok();
    assert_eq!(take_sorted_log(&project), "web1 a");
    let both = "parameters: {nodes: {default: web}, targets: {default: web}}";
    project.plan("both", &format!("{both}\nsteps: [{{task: demo::mark, targets: web}}]"));
    refused(&project, "plan run demo::both -t web1", &["ambiguous", "nodes=NAMES"]);
}

#[test]
fn ansibles_operators_have_ansibles_meaning() {
    let project = fleet(3);
    project.write("list", "!web2\nweb\n");
    for (flags, expected) in [
        ("-t 'all,!web,!down'", json!(["lb"])),
        ("-t '!web2,web'", json!(["web1", "web3"])),
        ("-t 'web,!web2' -t web2", json!(["web1", "web3"])),
        ("-t @list", json!(["web1", "web3"])),
        ("-t 'lb:web:&*1'", json!(["web1"])),
        ("-t 'all:!web*'", json!(["lb", "down"])),
        ("-t 'a.test,b.test,!a.test'", json!(["b.test"])),
        ("-t web --limit '!web1'", json!(["web2", "web3"])),
        ("-t all --limit 'web:lb:!web[12]' --exclude lb:down", json!(["web3"])),
    ] {
        let shown = project.json(&format!("inventory show {flags}")).ok().document();
        assert_eq!(shown["targets"], expected, "{flags}");
    }
    project.run("task run demo::mark step=a -t 'all,!web,!down'").ok();
    assert_eq!(take_sorted_log(&project), "lb a");
}

#[test]
fn operators_work_in_every_spelling_of_a_plan() {
    let project = fleet(2);
    for (written, flags) in [(None, "-t 'web,!web1'"), (Some("['web', '!web1']"), "")] {
        marking_plans(&project, written);
        for plan in SPELLINGS {
            project.run(&format!("plan run demo::{plan} {flags}")).ok();
            assert_eq!(take_sorted_log(&project), "web2 a", "{plan} {flags}");
        }
    }
    // The `!` of one expression takes nothing from another.
    let body = "return get_targets(['web,!web1', 'web1']).map |$it| { $it.name }";
    project.write("plans/list.pp", format!("plan demo::list() {{ {body} }}"));
    assert_eq!(project.json("plan run demo::list").ok().document(), json!(["web2", "web1"]));
}

#[test]
fn text_that_cannot_be_a_host_never_becomes_one() {
    let project = fleet(2);
    for (targets, cause) in [
        ("web,!wbe1", "did you mean 'web1'?"),
        ("web,! web1", "no space after"),
        (",!web1", "'all,!db'"),
        ("web,~web.+", "regular expressions"),
        ("web,v=1", "cannot be a host"),
        ("web,127.0.0.0/24", "netmask"),
        ("web1..web2", "cannot be a host"),
        ("web[1:2]", "'web{1,2,3}'"),
        ("WEB1", "did you mean 'web1'?"),
    ] {
        refused(&project, &format!("task run demo::mark -t '{targets}'"), &[cause]);
    }
    refused(&project, "task run demo::mark -t web --exclude 'web,!web1'", &["takes no !"]);
    marking_plans(&project, Some("'web,a;b'"));
    for plan in SPELLINGS {
        refused(&project, &format!("plan run demo::{plan}"), &["'a;b'", "cannot be a host"]);
    }
    project.write("inventory.yaml", "groups: [{name: g, targets: [a, '!b']}]");
    refused(&project, "task run demo::mark -t g", &["inventory.yaml:1:", "cannot be a host"]);
}

#[test]
fn an_empty_value_is_refused() {
    let project = fleet(1);
    project.write("empty", "").write("comments", "# web1\n");
    for flag in ["-t", "-t web --limit", "-t web --exclude"] {
        for (value, cause) in [
            ("''", "empty value"),
            ("' , '", "names no target"),
            ("@comments", "comments names no target"),
            ("-", "standard input names no target"),
        ] {
            refused(&project, &format!("task run demo::mark {flag} {value}"), &[cause]);
        }
    }
    for flag in ["--run-as", "--user", "--tmpdir", "--modulepath"] {
        refused(&project, &format!("task run demo::mark -t web {flag} ''"), &[flag, "variable"]);
    }
    marking_plans(&project, None);
    refused(&project, "plan run demo::puppet -t @empty", &["names no target"]);
    refused(&project, "plan run demo::jinja targets=,", &["names no target"]);
    refused(&project, "plan resume ''", &["id is empty"]);
}

#[test]
fn a_step_on_an_empty_group_is_warned_of() {
    let project = fleet(0);
    marking_plans(&project, Some("'web'"));
    project.write("plans/each.pp", "plan demo::each() { run_command('true', get_targets('web')) }");
    for plan in SPELLINGS.into_iter().chain(["each"]) {
        let outcome = project.run(&format!("plan run demo::{plan}")).ok();
        assert_eq!(outcome.stderr.matches("'web' matches no targets").count(), 1, "{outcome:?}");
    }
}

#[test]
fn a_value_that_is_given_twice_is_refused() {
    let project = fleet(1);
    for (rest, cause) in [
        ("step=1 step=2", "parameter 'step' is given twice"),
        (r#"--params '{"step": 1, "step": 2}'"#, "gives 'step' twice"),
        (r#"--params '{"step": 1}' --params '{}'"#, "--params is given twice"),
        ("--run-as root --run nobody", "--run-as is given twice"),
        ("-i inventory.yaml -i other.yaml", "--inventoryfile is given twice"),
        ("--host-key-check --no-host-key-check", "contradict"),
    ] {
        refused(&project, &format!("task run demo::mark -t web {rest}"), &[cause]);
    }
    let line = "command run 'echo $A >>log' -t web --env-var A=hunter2 --env-var A=2";
    project.run(line).failed().complains(&["'A' is given twice"]).never_shows("hunter2");
    refused(&project, "history prune -t web", &["does not choose"]);
    project.json("task run demo::mark step=a step=a -t web -c 1 -c 1 --format human").ok();
    assert_eq!(take_sorted_log(&project), "web1 a");
}

#[test]
fn a_resume_still_overrides_the_flags_of_its_run() {
    let project = fleet(2);
    marking_plans(&project, None);
    project.write("fail-web2-a", "");
    project.run("plan run demo::jinja -t 'all,!lb,!down' -c 1 --cleanup").failed();
    assert_eq!(take_sorted_log(&project), "web1 a, web2 a");
    std::fs::remove_file(project.path("fail-web2-a")).unwrap();
    project.run("plan resume -c 2 --no-cleanup").ok();
    assert_eq!(take_sorted_log(&project), "web2 a");
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_target_and_its_address_are_acted_on_once() {
    let sshd = Sshd::start("");
    let project = sshd.project();
    let address = format!("127.0.0.1:{}", sshd.port);
    let command = format!("echo ran >>{}", project.absolute("log"));
    let body = format!("get_targets($targets).each |$it| {{ run_command('{command}', $it) }}");
    project.write("plans/each.pp", format!("plan demo::each(TargetSpec $targets) {{ {body} }}"));
    for (verb, targets, runs) in [
        (format!("command run '{command}'"), format!("{address},box"), 1),
        (format!("command run '{command}'"), format!("{address},ssh://{address}"), 1),
        ("plan run demo::each".into(), format!("box,{address}"), 1),
        // These two have names of their own.
        (format!("command run '{command}'"), format!("both,{address}"), 2),
    ] {
        let outcome = project.write("log", "").run(&format!("{verb} -t {targets}")).ok();
        outcome.complains(&["is the address of", "same_target"]);
        assert_eq!(project.read("log").lines().count(), runs, "{verb} -t {targets}");
    }
    let line = format!("command run true --no-host-key-check -t box,localhost:{}", sshd.port);
    project.run(&line).ok().complains(&[&format!("are both the server at {address}")]);
    let shown = project.json(&format!("inventory show --detail -t box,other@{address}")).ok();
    assert_eq!(shown.complains(&["seems to be the same machine as box"]).document()["count"], 2);
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_winrm_target_beside_its_address_is_pointed_out() {
    let endpoint = Endpoint::start(&[]);
    let address = format!("127.0.0.1:{}", endpoint.get("http"));
    let outcome =
        endpoint.project().run(&format!("command run exit -t box,winrm://{address}")).ok();
    outcome.complains(&[&format!("are both the server at {address}"), "same_target"]);
}

#[test]
fn a_run_as_that_the_inventory_contradicts_is_refused() {
    let project = fleet(1);
    marking_plans(&project, Some("'web'"));
    let bolt = "groups: [{name: web, targets: [a]}]\n\
                config: {transport: local, local: {run-as: root}}";
    let ansible = "[web]\na ansible_connection=local ansible_become=yes ansible_become_user=root";
    for inventory in [bolt, ansible] {
        project.write("hosts", inventory);
        let plans = SPELLINGS.map(|plan| format!("plan run demo::{plan}"));
        for verb in plans.iter().map(String::as_str).chain(["task run demo::mark -t web"]) {
            let line = format!("{verb} -i hosts --run-as nobody");
            refused(&project, &line, &["hosts:2:", "'root'", "--run-as nobody"]);
        }
        project.run("inventory show --detail -i hosts --run-as root").ok();
    }
}

#[test]
#[ignore = "needs the WinRM endpoint; use tests/run"]
fn a_user_that_a_powershell_target_cannot_become_is_refused() {
    let endpoint = Endpoint::start(&[]);
    let project = endpoint.project();
    let touch = format!("New-Item {}", project.absolute("ran"));
    project.plan("jinja", &format!("steps: [{{command: {touch}, targets: box, run_as: deploy}}]"));
    let body = format!("run_command('{touch}', 'box', _run_as => 'deploy')");
    project.write("plans/puppet.pp", format!("plan demo::puppet() {{ {body} }}"));
    for line in ["plan run demo::jinja", "plan run demo::puppet"] {
        let outcome = project.json(line).failed();
        assert!(outcome.stdout.contains("box cannot run as deploy"), "{outcome:?}");
    }
    assert!(!project.has("ran"));
}

#[test]
#[ignore = "needs sshd; use tests/run"]
fn a_flag_that_asks_for_a_check_beats_the_inventory() {
    let sshd = Sshd::start("");
    let key = sshd.path("key");
    let project =
        sshd.project_with(&format!("private-key: '{}', host-key-check: false", key.display()));
    project.write("../home/.ssh/known_hosts", "");
    let error = project.json("command run true -t box --host-key-check").failed().error("box");
    assert!(error.contains("HOST_KEY_ERROR") && sshd.logins() == 0, "{error}");

    for (written, flags) in [(false, "--ssl --ssl-verify"), (true, "--no-ssl --no-ssl-verify")] {
        let options = format!("{{ssl: {written}, ssl-verify: {written}}}");
        project.write("inventory.yaml", format!("config: {{winrm: {options}}}"));
        let shown = project.json(&format!("inventory show --detail -t winrm://a {flags}")).ok();
        let winrm = &shown.document()["targets"][0]["config"]["winrm"];
        assert_eq!([&winrm["ssl"], &winrm["ssl-verify"]], [true, true], "{flags}");
    }
    project.write("hosts", "a ansible_ssh_common_args='-o StrictHostKeyChecking=accept-new'");
    let outcome = project.run("inventory show --detail -i hosts --host-key-check").failed();
    outcome.complains(&["hosts:1:", "StrictHostKeyChecking"]);
}

/// An inventory of Ansible's whose one local host, `a.test`, has these variables.
fn with_variables(variables: &str) -> Project {
    let project = Project::named().env("ANSIBLE_CONFIG", "/dev/null").env("STAGE", "live");
    project.write("inventory.yaml", "web: {hosts: {a.test: {ansible_connection: local}}}");
    project.write("group_vars/all.yml", variables);
    project
}

/// Writes a plan in each spelling, and one with a template, that puts a variable in the file `out`.
fn printing_plans(project: &Project, target: &str, name: &str) {
    let step = |value: &str| {
        format!(
            "steps:\n- command: printf %s $V >out\n  targets: {target}\n  env_vars:\n    V: {value}"
        )
    };
    project.plan("jinja", &step(&format!("\"{{{{ get_target('{target}').vars.{name} }}}}\"")));
    let value = format!("get_target('{target}').vars['{name}']");
    project.write("plans/bolt.yaml", step(&format!("\"${{{value}}}\"")));
    let body =
        format!("run_command('printf %s $V >out', '{target}', _env_vars => {{'V' => {value}}})");
    project.write("plans/puppet.pp", format!("plan demo::puppet() {{ {body} }}"));
    project.write("templates/it", format!("{{{{ target.vars.{name} | default('x') }}}}"));
    let destination = project.absolute("out");
    let step = format!("{{template: demo/it, destination: {destination}, targets: {target}}}");
    project.plan("template", &format!("steps: [{step}]"));
}

#[test]
fn ansibles_variables_are_evaluated() {
    let project = with_variables(
        r#"base: /srv/{{ inventory_hostname_short }}
logdir: "{{ base }}/logs"
port: 80
app: {ports: ["{{ port + 1 }}"], stage: "{{ lookup('env', 'STAGE') | upper }}"}
first: "{{ groups['web'][0] if 'web' in group_names else broken }}"
fallback: "{{ absent | default(lookup('env', 'UNSET')) or app.ports[0] }}"
lines: "{% for n in [1, 2] %}\n{{ n }},{% endfor %}"
kept: !unsafe {format: "{{ .State }}"}
broken: "{{ nowhere }}"
"#,
    );
    let shown = project.json("inventory show --detail").ok();
    assert_eq!(shown.stderr, "");
    let vars = &shown.document()["targets"][0]["vars"];
    assert_eq!(
        json!(["app", "first", "fallback", "lines", "kept", "broken"].map(|name| &vars[name])),
        json!([{"ports": [81], "stage": "LIVE"}, "a.test", 81, "1,2,", {"format": "{{ .State }}"},
               "{{ nowhere }}"])
    );
    printing_plans(&project, "a.test", "logdir");
    for plan in SPELLINGS.into_iter().chain(["template"]) {
        project.write("out", "").run(&format!("plan run demo::{plan}")).ok();
        assert_eq!(project.read("out"), "/srv/a/logs", "{plan}");
    }
}

#[test]
fn a_variable_that_cannot_be_evaluated_stops_what_uses_it() {
    let doubling = (1..30).map(|n| format!("d{n}: '{{{{ d{0} }}}}{{{{ d{0} }}}}'\n", n - 1));
    let doubling = format!("v: '{{{{ d29 }}}}'\nd0: xxxxxxxx\n{}", String::from_iter(doubling));
    for (variables, cause) in [
        ("v: '{{ base }}/logs'\nbase: '{{ nowhere }}'", "through 'base', needs 'nowhere'"),
        ("v: '{{ ansible_fqdn | default(1) }}'", "only Ansible sets"),
        ("v: \"{{ lookup('env', 'UNSET') }}/logs\"", "$UNSET, which is not set"),
        ("v: \"{{ lookup('file', 'x') | default(1) }}\"", "the lookup 'file'"),
        ("v: '{{ 1 | no_such_filter }}'", "no_such_filter"),
        ("v: '{{ v }}'", "refers to itself"),
        ("v: '{{ ansible_password }}'\nansible_password: hunter2", "part of a login"),
        ("v: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  31", "Ansible Vault"),
        ("v: 1.10", "quote it"),
        (&doubling, "more than 4 MiB"),
    ] {
        let project = with_variables(variables);
        printing_plans(&project, "a.test", "v");
        let plans: &[&str] = if cause.contains("nowhere") { &SPELLINGS } else { &[] };
        for plan in plans.iter().chain(&["template"]) {
            let outcome = project.run(&format!("plan run demo::{plan}")).failed();
            outcome.complains(&["a.test: v", cause, "all.yml:"]).never_shows("hunter2");
            assert!(!project.has("out"), "{plan}");
        }
    }
}

#[test]
fn a_number_that_an_inventory_misreads_reaches_no_target() {
    let project = Project::named();
    let vars = "vars: {v: 1.10, fine: 1.5, db_password: 0123}";
    project.write("inventory.yaml", format!("config: {{transport: local}}\ntargets: [a]\n{vars}"));
    printing_plans(&project, "a", "v");
    for plan in SPELLINGS {
        let outcome = project.run(&format!("plan run demo::{plan}")).failed();
        outcome.complains(&["cannot be read", "write '1.10'"]).never_shows("0123");
        assert!(!project.has("out"), "{plan}");
    }
    let body = "set_var(get_target('a'), 'v', 2)\n$vars = get_target('a').vars\n\
                return [$vars['v'], $vars['fine'], $vars.dig('fine'), 'v' in $vars]";
    project.write("plans/set.pp", format!("plan demo::set() {{ {body} }}"));
    assert_eq!(project.json("plan run demo::set").ok().document(), json!([2, 1.5, 1.5, true]));
}

#[test]
fn a_repeated_key_is_read_as_bolt_reads_it() {
    let project = Project::named();
    let metadata = |first: &str| {
        format!(
            r#"{{"input_method": "{first}", "input_method": "environment",
                 "parameters": {{"v": {{"default": "a", "default": "a"}}}}}}"#
        )
    };
    let inventory =
        |first: &str| format!("config: {{transport: local}}\ntargets: [{first}]\ntargets: [box]");
    project.task("say", &metadata("environment"), "printf %s \"$PT_v\"");
    project.write("inventory.yaml", inventory("box"));
    assert_eq!(project.run("task run demo::say -t all").ok().stderr, "");
    project.run("check --strict").ok();

    project.write("tasks/say.json", metadata("stdin")).write("inventory.yaml", inventory("other"));
    let outcome = project.json("task run demo::say -t all").ok();
    assert_eq!(outcome.document()["target_count"], 1);
    assert_eq!(outcome.value("box")["_output"], "a");
    outcome.complains(&["say.json:1:", "inventory.yaml:3:1", "[ID: repeated_key]"]);
    project.run("task show").ok().prints(&["demo::say"]);
    project.run("check").failed().prints(&["'input_method' appears twice", "2 errors"]);

    let project = with_variables("v: 1\nv: 2");
    let outcome = project.json("inventory show --detail").ok().complains(&["all.yml:2:1"]);
    assert_eq!(outcome.document()["targets"][0]["vars"]["v"], 2);
    project.run("check").failed().prints(&["'v' appears twice"]);
}

#[test]
fn a_setting_that_says_where_or_as_whom_is_never_ignored() {
    let project = Project::named();
    for (inventory, cause) in [
        ("targets: [a]\nconfig: {ssh: {run_as: app}}", "did you mean 'run-as'?"),
        ("targets: [a]\nconfig: {ssh: {username: app}}", "named 'user'"),
        ("targets: [a]\nconfig: {user: app}", "config: {ssh: {user: ...}}"),
        ("targets:\n- {name: a, url: b}", "did you mean 'uri'?"),
        ("targets: [{name: a, uri: b},\n{name: a, uri: c}]", "defined earlier"),
        ("targets:\n- {name: localhost, uri: '127.0.0.1:2222'}", "is this machine"),
        ("targets: [a]\nconfig: {ssh: {ssh-command: tsh}}", "only with `native-ssh`"),
        ("targets: [a]\nconfig: {ssh: {native-ssh: true, ssh-command: [ssh, -F, x]}}", "--user"),
        ("a:1\na:2", "listed earlier"),
        ("all: {hosts: {a: },\n  var: {ansible_user: app}}", "did you mean 'vars'?"),
    ] {
        let outcome = project.write("hosts", inventory).run("inventory show --detail -i hosts");
        outcome.failed().complains(&["hosts:2:", cause]);
    }
    for settings in ["ssh: {user: app}", "inventory-config: {}", "concurency: 1"] {
        let outcome = project.write("bolt-project.yaml", settings).run("group show");
        outcome.failed().complains(&["bolt-project.yaml:1:1"]);
    }
}

#[test]
fn a_misspelt_sensitive_is_refused() {
    let project = Project::local();
    project.task("use", r#"{"parameters": {"pin": {"sensitve": true}}}"#, "touch ran");
    project.run("task run demo::use pin=1 -t box").failed().complains(&["'sensitive'?"]);
    assert!(!project.has("ran"));
}

#[test]
fn what_ansible_would_take_from_elsewhere_is_read_or_refused() {
    let project = Project::named().env("ANSIBLE_CONFIG", "ansible.cfg");
    project
        .write("ansible.cfg", "[defaults]\nremote_user = deploy\nbecome = True")
        .write("site/hosts", "a\nb ansible_user=own ansible_become=no\n[web]\na")
        .write("site/group_vars/all.yml", "x: inventory\ny: inventory")
        .write("site/group_vars/web.yml", "y: web")
        .write("group_vars/all.yml", "x: project\ny: project");
    let show = |rest| project.json(&format!("inventory show --detail -i site/hosts -t {rest}"));
    show("a").failed().prints(&["'remote_user'", "ansible.cfg", "--user"]);
    show("a --user deploy").failed().prints(&["'become'", "--run-as"]);
    show("b").ok();
    let shown = show("a --user deploy --run-as root").ok().document();
    assert_eq!(shown["targets"][0]["vars"], json!({"x": "project", "y": "web"}));
}

#[test]
fn a_name_from_an_inventory_that_is_not_read_is_no_host() {
    let project = Project::named();
    project.write("inventory.yml", "targets: [{name: web1, uri: 127.0.0.9}]");
    project.run("inventory show -t web1").failed().complains(&["inventory.yml", "ssh://web1"]);
    project.run("inventory show -t localhost,ssh://web1").ok();
}
