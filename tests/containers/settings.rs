//! What is refused before any engine is asked. No client is on these tests' `PATH`.

use std::os::unix::fs::symlink;

use crate::support::{Project, assert_has};

fn project_without_clients() -> Project {
    let project = Project::named();
    symlink("/bin/sh", project.path("../home/sh")).unwrap();
    let path = format!("PATH={}", project.absolute("../home"));
    project.wrapped_in(&["env", &path])
}

#[test]
fn a_missing_client_or_name_is_named() {
    let project = project_without_clients();
    project.write("inventory.yaml", "targets: [{name: bare, config: {transport: docker}}]");
    let outcome = project.json("command run true -t docker://a,podman://a,lxd://a,bare").failed();
    for (target, client) in [("docker://a", "docker"), ("podman://a", "podman"), ("lxd://a", "lxc")]
    {
        assert_has(outcome.error(target), &[&format!("the program {client} is not on PATH")]);
    }
    assert_has(outcome.error("bare"), &["names no container", "docker://NAME"]);
    project.write("plans/it.pp", "plan demo::it() { run_container('a') }");
    project.run("plan run demo::it").failed().prints(&["the program docker is not on PATH"]);
}

#[test]
fn a_setting_that_could_lead_elsewhere_is_refused() {
    let project = project_without_clients();
    let cases = [
        ("'docker://--privileged'", "\"--privileged\" cannot be the name of a container"),
        ("'docker://shop/web'", "'docker://shop/web' has a port or a path"),
        ("{name: a, config: {transport: lxd, lxd: {host: 'b:c'}}}", "\"b:c\" cannot be the name"),
        (
            "{uri: 'lxd://d', config: {lxd: {remote: '-e'}}}",
            "\"-e\" cannot be the name of a remote",
        ),
        ("{uri: 'lxd://f', config: {lxd: {remot: g}}}", "did you mean 'remote'?"),
        ("'lxd://app@h'", "as root, not as app"),
        ("{uri: 'podman://i', config: {podman: {service-url: j}}}", "'service-url'"),
        ("{uri: 'podman://k', config: {podman: {shell-command: '\"'}}}", "is never closed"),
    ];
    for (target, complaint) in cases {
        project.write("inventory.yaml", format!("targets: [{target}]"));
        project.run("command run true -t all").failed().complains(&[complaint, "inventory.yaml:1"]);
    }
}

#[test]
fn check_finds_what_is_wrong_with_a_call_of_run_container() {
    let project = project_without_clients();
    let cases = [
        ("", "takes an image"),
        ("'--privileged'", "cannot be the name of an image"),
        ("'a', network => host", "has no option 'network'"),
        ("'a', _noop => true", "has no option '_noop'"),
        ("'a', cmd => ['ls']", "'cmd' must be a String"),
        ("'a', cmd => 'echo \"'", "is never closed"),
        ("'a', rm => 'false'", "any text counts as true"),
        ("'a', ports => {'80' => 80}", "a port must be an Integer"),
        ("'a', volumes => {'./data' => '/data'}", "cannot mount \"./data\""),
        ("'a', env_vars => {'A=B' => 1}", "cannot name an environment variable"),
        ("'a', env_vars => {'DOCKER_CONFIG' => \"a\\nb\"}", "must be one line"),
    ];
    let calls =
        String::from_iter(cases.map(|(arguments, _)| format!("run_container({arguments})\n")));
    project.write("plans/it.pp", format!("plan demo::it() {{\n{calls}}}"));
    project.write(
        "plans/other.pp",
        "plan demo::other() { return run_command('a', 'b').first.stdout }",
    );
    let outcome = project.run("check").failed();
    let printed = outcome.stdout + &outcome.stderr;
    assert_has(&printed, &cases.map(|(_, complaint)| complaint));
    assert_has(&printed, &["only a ContainerResult has the member 'stdout'"]);
}
