//! A test touches nothing real, needs nothing of the machine, and leaves nothing for the next.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{assert_each, assert_pass, project};
use crate::support::{Project, REPOSITORY, WITHOUT_NETWORK};

/// Returns every path in the project and in the folders beside it.
fn all_paths(project: &Project) -> Vec<std::path::PathBuf> {
    let entries = walkdir::WalkDir::new(project.path("../")).sort_by_file_name();
    entries.into_iter().map(|entry| entry.unwrap().into_path()).collect()
}

/// Writes a program that leaves a file beside itself if it is ever run, and returns its path.
fn telltale(project: &Project) -> String {
    project.write("bin/telltale", "#!/bin/sh\ntouch \"$0.ran\"\n");
    fs::set_permissions(project.path("bin/telltale"), fs::Permissions::from_mode(0o755)).unwrap();
    project.absolute("bin/telltale")
}

#[test]
#[ignore = "needs root; use tests/run"]
fn nothing_is_run_asked_or_written() {
    let project = Project::local().wrapped_in(&WITHOUT_NETWORK);
    let telltale = telltale(&project);
    let project = project.env("FROM_OUTSIDE", "seen");
    project
        .write("bolt-project.yaml", format!("name: demo\npuppet-ruby: {telltale}\nlog: {{run.log: {{level: debug}}}}"))
        .write("../home/.ssh/config", format!("Match exec {telltale}\n  Port 1"))
        .write("lib/puppet/functions/demo/snapshot.rb", "")
        .write("files/note", "real")
        .write("kept", "")
        .plan("resources", "steps: [{targets: box, resources: [{package: nginx, parameters: {ensure: latest}}]}]")
        .write(
            "plans/it.pp",
            r#"plan demo::it() {
              get_targets(all)
              run_command('touch made', localhost)
              write_file('text', '/etc/motd', box)
              file::write('written', 'text')
              file::delete('kept')
              $path = download_file('/etc/hostname', 'names', box).first['path']
              apply_prep(box2)
              $port = 80
              $applied = apply(box2) { notify { "port ${port}": } }
              puppetdb_command('deactivate_node', 3, {'certname' => 'box'})
              return [
                file::read($path), file::read('demo/note'), get_target(box2).facts,
                $applied.first['changed'], get_resources(box, 'User[root]').first['resources'],
                run_container('alpine', 'cmd' => 'ls /').stdout, puppetdb_query('nodes {}'),
                demo::snapshot('box'), prompt('Name'), system::env('FROM_OUTSIDE'), system::env('OWN'),
              ]
            }"#,
        );
    let tests = "
- name: all that a Puppet plan can reach
  plan: demo::it
  env: {OWN: 1.10}
  stubs:
    - {command: touch made, targets: localhost}
    - {write_file: /etc/motd, content: text}
    - {function: file::write, arguments: [written, text]}
    - {function: file::delete}
    - {download: /etc/hostname}
    - {function: file::read, arguments: ['*/downloads/names/box/hostname'], value: stubbed}
    - {apply_prep: true, value: {kernel: Linux}}
    - {apply: '*notify*', parameters: {port: 80}, value: {changed: true}}
    - {get_resources: true, value: {resources: [root]}}
    - {container: alpine, arguments: [ls, /], stdout: bin}
    - {function: puppetdb_command, value: an id}
    - {function: puppetdb_query, value: [{certname: box}]}
    - {function: demo::snapshot, value: 7}
    - {prompt: Name, value: no}
  expect:
    return: [stubbed, real, {kernel: Linux}, true, [root], bin, [{certname: box}], 7, 'no', null, '1.10']
- name: resources
  plan: demo::resources
  stubs: [{apply_prep: true}, {apply: '*'}]
  expect:
    calls: [{apply: 'Package[nginx]', parameters: {'Package[nginx]': {ensure: latest}}}]";
    let before = all_paths(project.write("tests/it.yaml", tests));
    assert_pass(&project, 2, tests);
    assert_eq!(all_paths(&project), before);
}

#[test]
fn the_inventory_is_read_without_keys_programs_or_questions() {
    let project = project();
    project
        .task("hosts", "{}", &telltale(&project))
        .write("data.yaml", "from a file")
        .plan("it", "steps: []\nreturn: \"{{ get_target('a').vars }}\"")
        .write(
            "inventory.yaml",
            "config: {ssh: {password: {_plugin: task, task: demo::hosts}}}
targets: {_plugin: task, task: demo::hosts}
vars:
  encrypted: {_plugin: age, encrypted_value: {_plugin: yaml, filepath: absent.age}}
  asked: {_plugin: prompt, message: Word}
  marked: {_plugin: uninstalled, sensitive: true}
  named: {_plugin: env_var, var: API_TOKEN}
  file: {_plugin: yaml, filepath: data.yaml}
  fallback: {_plugin: env_var, var: HOME, default: none}
  region: {_plugin: env_var, var: REGION}",
        );
    let hosts = "stubs: [{plugin: task, parameters: {task: demo::hosts}, value: [a]}]";
    let test = format!(
        "- {{name: it, plan: demo::it, env: {{REGION: eu}}, {hosts}, expect: {{return: {{
     encrypted: test-secret, asked: test-secret, marked: test-secret, named: test-secret,
     file: from a file, fallback: none, region: eu}}}}}}"
    );
    assert_pass(&project, 1, &test);
    let common = "plan: demo::it, expect: {status: failure}";
    assert_each(&project, "invalid", common, &[("noop: false", "no stub fits plugin 'task'")]);
    assert_each(&project, "failed", common, &[(hosts, "no stub fits plugin 'env_var'")]);
    assert!(!project.has("bin/telltale.ran"));
}

#[test]
fn ansible_vault_is_not_opened() {
    let project = project();
    let telltale = telltale(&project);
    let project = project.env("ANSIBLE_VAULT_PASSWORD_FILE", &telltale);
    let sample = |name| {
        fs::read_to_string(format!("{REPOSITORY}/tests/secrets_in_git/samples/{name}.vault"))
            .unwrap()
    };
    let variables = format!(
        "ansible_become_pass: '{{{{ vault_sudo }}}}'\nindirect: 'a-{{{{ vault_db }}}}'\ninline: !vault |\n  {}",
        sample("value").replace('\n', "\n  ")
    );
    project
        .write("ansible/hosts", "[web]\na\n")
        .write("ansible/group_vars/web/vault.yml", sample("variables"))
        .write("ansible/group_vars/web/vars.yml", variables)
        .write("ansible/locked", sample("inventory"))
        .plan("it", "steps: []\nreturn: \"{{ get_target('a').vars }}\"");
    let test = "- {name: it, plan: demo::it, inventory: ../ansible/hosts,
   expect: {return: {indirect: a-test-secret, inline: test-secret}}}";
    assert_pass(&project, 1, test);
    project.write("tests/it.yaml", "- {name: it, plan: demo::it, expect: {status: success}}");
    project.run("plan test -i ansible/hosts").ok();
    project.run("plan test -i ansible/locked").failed().prints(&["a test decrypts nothing"]);
    assert!(!project.has("bin/telltale.ran"));
}

#[test]
fn one_test_leaves_nothing_for_the_next() {
    let project = project();
    project.write(
        "plans/it.pp",
        "plan demo::it() {
           $seen = [get_targets(all), get_target(web1).vars, prompt('Word'), run_command(a, web1).first['stdout']]
           run_command(a, Target.new('made'))
           set_var(get_target(web1), 'mark', 1)
           return $seen
         }",
    );
    let test = |word| {
        format!(
            "- {{name: {word}, plan: demo::it,
   stubs: [{{prompt: Word, value: {word}}}, {{command: a, stdout: first, times: 1}}, {{command: a}}],
   expect: {{return: [[web1, web2], {{}}, {word}, first], targets: {{made: success}}}}}}\n"
        )
    };
    assert_pass(&project, 2, &["one", "two"].map(test).concat());
}
