//! Modules from git repositories.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::server::{Answer, Server, list, metadata};
use super::{installed, snapshot};
use crate::support::{Project, assert_has, example_in, is_running, wait_until};

/// In the repository `../repo`.
pub fn git(project: &Project, line: &str) -> String {
    let mut command = Command::new("git");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
    let output =
        command.args(line.split(' ')).current_dir(project.path("../repo")).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Commits this version of acme/kit to `main`, and gives the commit.
pub fn commit(project: &Project, version: &str, needs: &[&str]) -> String {
    project.write("../repo/metadata.json", metadata("acme/kit", version, needs).to_string());
    project.write("../repo/tasks/init.sh", format!("echo this is kit {version}\n"));
    project.write("../repo/.gitattributes", "tasks export-ignore\n");
    for line in ["init -q -b main --template=", "add .", "commit -qm next"] {
        git(project, line);
    }
    git(project, "rev-parse HEAD")
}

#[test]
#[ignore = "needs git; use tests/run"]
fn a_branch_is_pinned_to_its_commit_until_it_is_forced_or_changed() {
    let forge = Server::start();
    forge.publish("acme/base", "1.0.0", &[]);
    let project = forge.project("[{git: ../repo, ref: main}]").env("GIT_DIR", "/none").cd("sub");
    let first = commit(project.write("sub/file", ""), "1.0.0", &["acme/base 1.x"]);
    git(&project, "tag -am first 1.10");
    project.run("task run kit -t localhost").failed().complains(&["`volley module install`"]);
    project.run("module install").ok();
    assert_has(
        project.read("Puppetfile"),
        &[&format!("mod 'kit',\n  git: '../repo',\n  ref: '{first}'")],
    );
    project.run("task run kit -t localhost").ok().prints(&["this is kit 1.0.0"]);

    let second = commit(&project, "2.0.0", &[]);
    std::fs::remove_dir_all(project.path(".modules")).unwrap();
    project.run("module install").ok();
    assert_eq!(installed(&project), ["base 1.0.0", "kit 1.0.0"]);
    project
        .run("module install --force")
        .ok()
        .prints(&[&format!("../repo at {} (main)", &second[..12])]);
    assert_eq!(installed(&project), ["kit 2.0.0"]);

    for (reference, version) in
        [("1.10", "kit 1.0.0"), (&format!("'{}'", &second[..8]), "kit 2.0.0")]
    {
        list(&project, &format!("[{{git: ../repo, ref: {reference}, resolve: false}}]"));
        project.run("module install").ok();
        assert_eq!(installed(&project), [version]);
    }
    let before = snapshot(list(&project, "[{git: ../repo, ref: mian}]"));
    project.run("module install").failed().complains(&["no such tag", "did you mean 'main'?"]);
    assert_eq!(snapshot(&project), before);

    std::fs::remove_dir_all(project.path("../repo")).unwrap();
    project.run("module install --no-resolve").ok().prints(&["Nothing to do"]);
    project.run("module install").failed().complains(&["git failed", "bolt-project.yaml:2:"]);
}

#[test]
#[ignore = "needs git; use tests/run"]
fn a_repository_stands_in_for_a_dependency_if_its_version_fits() {
    let forge = Server::start();
    forge.publish("acme/web", "1.0.0", &["acme/kit 2.x"]);
    let project = forge.project("[acme/web, {git: ../repo, ref: main}]");
    commit(&project, "1.0.0", &[]);
    project
        .run("module install")
        .failed()
        .complains(&["needs acme/kit 2.x, but kit from git is 1.0.0"]);
    commit(&project, "2.0.0", &[]);
    project.run("module install").ok();
    assert_eq!(installed(&project), ["kit 2.0.0", "web 1.0.0"]);

    git(&project, "rm -q metadata.json");
    git(&project, "commit -qm bare");
    project.run("module install --force").failed().complains(&["add `name: NAME`"]);
    list(&project, "[{git: ../repo, ref: main, name: tools}]").run("module install --force").ok();
    assert_eq!(project.list(".modules"), ["tools"]);
}

#[test]
#[ignore = "needs git; use tests/run"]
fn credentials_reach_the_server_but_no_message_or_argument_list() {
    let server = Server::start();
    let project = server.folder();
    commit(&project, "1.0.0", &[]);
    git(&project, "update-server-info");
    let store = project.path("../repo/.git");
    for file in walkdir::WalkDir::new(&store).into_iter().map(Result::unwrap) {
        let path = format!("/kit.git/{}", file.path().strip_prefix(&store).unwrap().display());
        server.answer(&path, Answer::File(std::fs::read(file.path()).unwrap_or_default()));
    }
    let trace = project.absolute("../trace");
    let project = project.env("GIT_TRACE", &trace);
    let install = |login: &str| {
        let url = server.url.replace("://", &format!("://{login}@"));
        list(&project, &format!("[{{git: '{url}/kit.git', ref: main}}]"));
        let private = std::fs::Permissions::from_mode(0o600);
        std::fs::set_permissions(project.path("bolt-project.yaml"), private).unwrap();
        project.run("module install --force").never_shows("hunter")
    };
    for (login, key) in [("me:hunter%402", "bWU6aHVudGVyQDI="), ("hunter2", "aHVudGVyMjo=")] {
        server.state().key = Some(format!("Basic {key}"));
        install("me:hunter3").failed().complains(&["Authentication failed"]);
        install(login).ok();
    }
    project.run("module show").ok().prints(&["kit.git at"]).never_shows("hunter");
    assert!(!project.read(".modules/kit/.volley-module.json").contains("hunter"));
    assert_eq!(project.path("Puppetfile").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let trace = project.read("../trace");
    assert!(trace.contains("remote-http") && !trace.contains("hunter"), "{trace}");
}

#[test]
#[ignore = "needs git; use tests/run"]
fn git_and_what_it_starts_are_ended_at_the_deadline_or_an_interrupt() {
    let project = Server::start().project("[{git: 'git@127.0.0.1:kit', ref: main}]");
    let pid = project.absolute("../pid");
    let project = project.env("GIT_SSH_VARIANT", "simple");
    let project = project.env(
        "GIT_SSH_COMMAND",
        &format!("echo $$ >{pid}.new; mv {pid}.new {pid}; exec sleep 600 #"),
    );
    let running = project.start("module install");
    wait_until("ssh runs", || project.has("../pid"));
    running.interrupt();
    running.finish().exits(130);
    wait_until("ssh ends", || !is_running(&project.read("../pid")));

    project
        .run("module install --timeout 0.5")
        .failed()
        .complains(&["did not finish within 0.5 s"]);
    wait_until("ssh ends", || !is_running(&project.read("../pid")));
    assert_eq!(project.list(""), ["bolt-project.yaml"]);
}

#[test]
#[ignore = "needs git; use tests/run"]
fn a_process_that_outlives_git_holds_up_nothing() {
    let project = Server::start().project("[{git: 'git@127.0.0.1:kit', ref: main}]");
    let (repo, pid) = (project.absolute("../repo"), project.absolute("../pid"));
    commit(&project, "1.0.0", &[]);
    let ssh = format!("sleep 600 >/dev/null & echo $! >{pid}; exec git upload-pack {repo} #");
    let project = project.env("GIT_SSH_VARIANT", "simple").env("GIT_SSH_COMMAND", &ssh);
    let outcome = project.run("module install");
    let pid = Pid::from_raw(project.read("../pid").trim().parse().unwrap());
    kill(pid, Signal::SIGTERM).unwrap();
    outcome.ok();
    assert_eq!(installed(&project), ["kit 1.0.0"]);
}

#[test]
#[ignore = "needs git; use tests/run"]
fn the_manuals_example_installs() {
    let forge = Server::start();
    forge.publish("puppetlabs/apt", "9.4.0", &[]).publish("puppetlabs/stdlib", "9.7.0", &[]);
    let project = forge.folder();
    commit(&project, "1.4.0", &[]);
    git(&project, "tag v1.4.0");
    let example = example_in("reference/modules.md")
        .replace("https://git.example.com/ops/kit.git", "../repo");
    project.write("bolt-project.yaml", example).run("module install").ok();
    assert_eq!(installed(&project), ["apt 9.4.0", "kit 1.4.0", "stdlib 9.7.0"]);
}
