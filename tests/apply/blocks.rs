//! What a block can see, what its targets are sent, and what is reported.

use std::process::{Command, Stdio};

use serde_json::json;

use super::{journals, plan, project};
use crate::secrets_in_git::age_reference;
use crate::support::{Endpoint, assert_has, is_running, wait_until};

#[test]
#[ignore = "needs root and Puppet; use tests/run"]
fn a_target_gets_its_own_catalog_and_files_and_nothing_else() {
    let project = project();
    let work = project.absolute("../tmp");
    project
        .write("bolt-project.yaml", "name: demo\napply-settings: {show_diff: true}")
        .write("hiera.yaml", "version: 5\nhierarchy: [{name: T, path: '%{trusted.certname}.yaml'}]")
        .write("data/box.yaml", "word: from-hiera-for-box")
        .write("data/box2.yaml", "word: from-hiera-for-box2")
        .write("modules/kit/files/named", "named\n")
        .write("modules/kit/files/other", "other\n")
        .write("modules/kit/manifests/init.pp", "class kit { notify { \"batch ${::name}\": } }")
        .write("../out/word", "old line\n");
    project.run("secret createkeys").ok();
    let [pin, code] =
        ["mother-dough-pin", "mother-dough-code"].map(|it| age_reference(&project, it));
    let data = format!("vars: {{pin: {pin}}}\nfacts: {{code: {code}}}");
    project.write("inventory.yaml", project.read("inventory.yaml") + &data);
    plan(
        &project,
        &r#"$name = 7
        $secret = Sensitive('mother-dough-1871')
        $object = {'__ptype' => 'Deferred', 'name' => 'generate', 'arguments' => ['/usr/bin/touch', "${out}/ran"]}
        get_target('box').add_facts({'object' => $object, 'motd' => 'puppet:///modules/kit/other'})
        return apply('both', _catch_errors => true) {
          if $weight == undef { fail('it has no weight') }
          include kit
          notify { 'fact': message => [$facts['object']] }
          notify { 'motd': message => $motd }
          file { "${out}/named": source => 'puppet:///modules/kit/named' }
          file { "${out}/secret": content => $secret }
          file { "${out}/pin": content => assert_type(Sensitive[String], $pin) }
          file { "${out}/code": content => $facts['code'] }
          exec { "/usr/bin/find WORK -type f >${out}/sent": provider => shell }
          file { "${out}/word": content => @("END") } }
            ${lookup('word')}
            | END"#
            .replace("WORK", &work),
    );
    let outcome = project.json("plan run demo::it --log-level trace").ok();
    let results = outcome.document();
    assert_eq!(project.read("../out/word"), "from-hiera-for-box\n");
    assert_eq!(project.read("../out/named"), "named\n");
    assert_eq!(project.read("../out/secret"), "mother-dough-1871");
    assert_eq!(project.read("../out/pin"), "mother-dough-pin");
    assert_eq!(project.read("../out/code"), "mother-dough-code");
    let sent = project.read("../out/sent");
    assert!(sent.contains("kit/files/named"), "{sent}");
    assert!(["files/other", "manifests", ".yaml"].iter().all(|it| !sent.contains(it)), "{sent}");
    assert!(!project.has("../out/ran"), "a fact was taken for a function's call");

    let applied = &results[0]["value"];
    assert_eq!(applied["changed"], true);
    assert!(applied["report"]["resource_statuses"]["Notify[batch 7]"].is_object());
    assert_has(applied["diff"].as_str().unwrap(), &["-old line", "+from-hiera-for-box"]);
    let error = &results[1]["value"]["_error"];
    assert_eq!(error["kind"], "bolt/apply-error");
    assert_has(error["msg"].as_str().unwrap(), &["compile for box2", "it has no weight"]);
    assert_eq!(error["details"]["line"], 7);
    assert_eq!(error["details"]["file"], project.absolute("plans/it.pp"));

    assert!(!outcome.stderr.contains("from-hiera"));
    outcome.never_shows("mother-dough").never_shows("from-hiera-for-box2");
    let journal = journals(&project);
    assert!(["mother-dough", "from-hiera", "old line"].iter().all(|it| !journal.contains(it)));
    assert!(project.list("../tmp").is_empty());
}

#[test]
#[ignore = "needs root and Puppet; use tests/run"]
fn a_dry_run_changes_nothing_and_says_what_it_cannot_tell() {
    let project = project();
    project
        .write("manifests/init.pp", "class demo { notify { inline_template('<%= @said %>'): } }");
    plan(
        &project,
        r#"$said = run_command('echo hello', 'box').first['stdout']
        $results = apply('both') {
          if $weight {
            file::write("${out}/written", 'text')
            file { "${out}/forced": content => 'text', noop => false }
          } else {
            include demo
          }
        }
        return $results.map |$result| { $result.message }"#,
    );
    let messages = project.json("plan run demo::it --noop").ok().document();
    assert_eq!(messages[0], "changed: 0, failed: 0, unchanged: 1 skipped: 0, noop: 1");
    assert_has(messages[1].as_str().unwrap(), &["`stdout` of a step that was not tried"]);
    assert_eq!(project.list("../out"), [".keep"]);
}

#[test]
#[ignore = "needs root and Puppet; use tests/run"]
fn a_timeout_ends_a_compile_and_a_command_and_a_dead_compiler_fails_one_target() {
    let project = project();
    plan(
        &project,
        r##"$compiled = apply('both', _timeout => 3, _catch_errors => true) {
          inline_template('<%= @weight ? File.write("#{@out}/fork", $$) && sleep : exit!(1) %>')
        }
        $applied = background() || {
          apply('box') { exec { "echo \$\$ >${out}/exec; exec sleep 600": provider => shell, timeout => 0 } }
        }
        out::message($compiled.map |$result| { $result.error.msg })
        wait($applied)"##,
    );
    let running = project.start("plan run demo::it");
    wait_until("the command runs", || project.has("../out/exec"));
    assert!(!is_running(&project.read("../out/fork")));
    running.interrupt();
    running.wait_for("again");
    running.interrupt();
    running.finish().exits(130).prints(&["did not compile within 3 s", "box2: the Ruby process"]);
    assert!(!is_running(project.read("../out/exec").trim()));
}

#[test]
#[ignore = "needs root and Puppet; use tests/run"]
fn a_resources_step_has_changed_in_a_rollout_and_its_text_stays_text() {
    let project = project();
    let out = project.absolute("../out");
    project.plan(
        "it",
        &format!(
            r#"
steps:
  - name: rolled
    targets: box
    rollout:
      steps:
        - name: made
          resources:
            - file: "{out}/{{{{ target.name }}}}"
              parameters: {{content: "${{x}} '}} fail('no')", mode: '0600'}}
            - {{type: exec, title: /bin/false}}
            - notify: never
      rollback:
        - command: echo {{{{ target.facts.kernel }}}} >{out}/undone
          when: "{{{{ made.changed }}}}"
"#
        ),
    );
    project.run("plan run demo::it").failed().prints(&["Exec[/bin/false]", "rolled back"]);
    assert_eq!(project.read("../out/box"), "${x} '} fail('no')");
    assert_eq!(project.read("../out/undone"), "Linux\n");
}

#[test]
#[ignore = "needs root, Puppet, PowerShell and the WinRM endpoint; use tests/run"]
fn a_powershell_target_applies_a_catalog() {
    // The endpoint and Volley share a network that has only loopback, for as long as `cat` runs.
    let mut holder = Command::new("unshare");
    holder.args(["--net", "sh", "-c", "ip link set lo up && echo && exec cat"]);
    let mut holder = holder.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(holder.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    let enter = ["nsenter", &format!("--net=/proc/{}/ns/net", holder.id())];
    let endpoint = Endpoint::start_within(&enter, &[]);
    let options = "user: ops, password: ops-secret, interpreters: {.rb: /usr/bin/ruby}";
    let project = endpoint.project_with("http", options).wrapped_in(&enter);
    project.write("files/card", "crème\n").write("../out/.keep", "");
    plan(
        &project,
        r#"return apply('box') {
          file { "${out}/card": source => 'puppet:///modules/demo/card' }
          notify { 'brûlée': }
        }.first.report['resource_statuses'].keys[1]"#,
    );
    assert_eq!(project.json("plan run demo::it").ok().document(), json!("Notify[brûlée]"));
    assert_eq!(project.read("../out/card"), "crème\n");
    drop(holder.stdin.take());
    holder.wait().unwrap();
}
