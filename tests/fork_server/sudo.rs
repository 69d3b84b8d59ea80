//! The steps of a plan share one sudo for each user, and cannot tell that from a sudo of their own.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{command, name_server, outputs, printed, task, values, write_plan};
use crate::support::{Lab, Project, assert_has, wait_until};

/// A host whose target `box` logs in as `ops`, and gives sudo a password.
struct Host {
    lab: Lab,
    project: Project,
}

impl Host {
    fn up() -> Self {
        let lab = Lab::up("apt", 1);
        lab.on(1, "echo 'Defaults logfile=/var/log/sudo-starts' >/etc/sudoers.d/starts");
        let project = lab.project();
        let ssh = json!({"user": "ops", "run-as": "root", "sudo-password": "ops-secret"});
        let target = json!({"name": "box", "uri": "10.77.0.11", "config": {"ssh": ssh}});
        project.write("inventory.yaml", json!({"targets": [target]}).to_string());
        Self { lab, project }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.lab.on(1, script)
    }

    /// Returns how often sudo has been started since this was last asked.
    fn take_sudo_starts(&self) -> usize {
        self.sh("cat /var/log/sudo-starts; : >/var/log/sudo-starts").matches("COMMAND=").count()
    }

    #[track_caller]
    fn assert_nothing_is_left(&self) {
        let look = "find /tmp /dev/shm -name '*volley*'; pgrep -af 'volle[y]-' || true";
        wait_until("nothing is left", || self.sh(look).is_empty());
    }
}

fn as_user(user: &str, step: &Value) -> Value {
    let mut step = step.clone();
    step["run_as"] = user.into();
    step
}

fn file(path: &str, content: &str) -> Value {
    json!({"task": "file", "parameters": {"path": path, "content": content}})
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn further_built_in_steps_start_no_sudo_and_cost_under_4_kb() {
    let host = Host::up();
    host.sh("echo old >/home/app/conf; chown app /home/app/conf");
    let package = json!({"task": "package", "parameters": {"action": "install", "name": "sudo"}});
    let pair = [package, file("/home/app/conf", "old\n")];
    // These are the bytes of the SSH connection, both ways, as its socket has counted them.
    let count = [command(
        r"ss -Htni state established 'sport = :22' | grep -oE 'bytes_(sent|received):[0-9]+'",
    )];
    let steps = [&pair[..], &count, &pair, &pair, &count].concat();
    let bytes = |value: &Value| -> usize {
        let counts = Vec::from_iter(printed(value).lines().map(str::to_owned));
        assert_eq!(counts.len(), 2, "{counts:?}");
        counts.iter().map(|it| it.split_once(':').unwrap().1.parse::<usize>().unwrap()).sum()
    };
    for (user, sudo_starts) in [("root", 1), ("app", 1), ("ops", 0)] {
        let steps = Vec::from_iter(steps.iter().map(|step| as_user(user, step)));
        let got = values(&host.project, "box", &steps);
        for value in &got[3..7] {
            assert_eq!((value.get("_error"), &value["changed"]), (None, &json!(false)), "{user}");
        }
        let each = (bytes(&got[7]) - bytes(&got[2])) / 5;
        assert!(each <= 4000, "a step of {user}'s costs {each} bytes");
        assert_eq!(host.take_sudo_starts(), sudo_starts, "{user}");
        host.assert_nothing_is_left();
    }
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn no_step_alters_the_files_or_the_surroundings_of_a_later_one() {
    let host = Host::up();
    let project = &host.project;
    let vandal = r#"cd "$PT__installdir/demo"; echo $(id -un) $(find . | sort) $(cksum <files/data)
        grep -c "\"_installdir\":\"$PT__installdir\""; stat -c %a .. files/data
        echo more >>files/data; touch files/added; rm tasks/vandal.sh"#;
    project.task("vandal", r#"{"files": ["demo/files/data"]}"#, vandal);
    project.write("files/data", Vec::from_iter((0..=255).cycle().take(5000)));
    let look = "env | grep -vE '^(SUDO_COMMAND|_)=' | sort; pwd; umask; ulimit -a; ls /proc/self/fd
        grep -E 'SigIgn|SigBlk' /proc/self/status; [ $(cut -d' ' -f6 /proc/$$/stat) != $$ ]";
    let look = task(project, "look", look);
    let vandal = json!({"task": "demo::vandal"});
    let alone = |name: &str| {
        printed(&project.json(&format!("task run demo::{name} -t box")).ok().value("box"))
    };
    let (whole, usual) = (alone("vandal"), alone("look"));
    let steps = [
        vandal.clone(),
        command("umask 077; ulimit -n 50; cd /; export A=b; trap '' INT"),
        look,
        vandal.clone(),
        as_user("app", &vandal),
        as_user("app", &vandal),
    ];
    let apps = whole.replacen("root", "app", 1);
    assert_eq!(outputs(project, &steps), [&whole, "", &usual, &whole, &apps, &apps]);

    let mut steps = vec![file("/tmp/conf", "first")];
    for harm in [
        "echo exit >>$F",
        "cp -p $F /tmp/was; printf 'exit 9\\n#' 1<>$F; touch -r /tmp/was $F",
        "ln -sf /tmp/bystander $F",
        "rm $F",
        "rm -r ${F%/*}; ln -s /tmp/bystanders ${F%/*}",
        "touch ${F%/*}/.added",
    ] {
        let find = "set -e; F=$(ls /tmp/volley-*/*/volley/tasks/lib/task.sh)";
        steps.extend([command(&format!("{find}; {harm}")), file("/tmp/conf", harm)]);
    }
    steps.push(command("find /tmp -name .added; ls /tmp/bystanders; cat /tmp/bystander"));
    host.sh("mkdir /tmp/bystanders; echo untouched >/tmp/bystander");
    host.take_sudo_starts();
    let got = values(project, "box", &steps);
    for pair in got.chunks(2) {
        assert_eq!(pair[0]["changed"], true, "{got:#?}");
        assert_eq!(pair[1]["exit_code"], 0, "{got:#?}");
    }
    assert_eq!(printed(&got[13]), "untouched");
    assert_eq!(host.take_sudo_starts(), 1);

    // Once a step has removed the workspace, anybody can make a folder of its name.
    let plant = "W=$(find /tmp -maxdepth 1 -name 'volley-*' -user root); echo $W
        echo ops-secret | sudo -S chown ops $W";
    let place = task(project, "place", &format!("echo $0\n{}", "#\n".repeat(2000)));
    let seen = outputs(project, &[place.clone(), as_user("ops", &command(plant)), place]);
    assert!(seen[0].starts_with(&seen[1]) && !seen[2].starts_with(&seen[1]), "{seen:?}");

    // The login tries every descriptor that it can reach, while root's server waits.
    let pipe = task(project, "pipe", "readlink /proc/$(cut -d' ' -f4 /proc/$PPID/stat)/fd/0");
    let pry = command("readlink /proc/[0-9]*/fd/*; cat /tmp/volley-*/*/file/tasks/init.sh; true");
    let got = values(project, "box", &[pipe, file("/tmp/conf", ""), as_user("ops", &pry)]);
    let (pipe, seen) = (printed(&got[0]), printed(&got[2]));
    assert!(pipe.starts_with("pipe:") && seen.contains("pipe:"), "{got:#?}");
    assert!(!seen.contains(&pipe) && !seen.contains("#!"), "{seen}");
    host.assert_nothing_is_left();
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_step_gets_what_a_new_sudo_would_give_it() {
    let host = Host::up();
    host.sh("echo 'session required pam_env.so' >>/etc/pam.d/sudo
             echo 'Defaults env_keep+=SHADE' >/etc/sudoers.d/shade
             echo COLOUR=blue >/etc/environment.old; touch -d 2001-01-01 /etc/environment.old
             echo '. \"$HOME/first\"' >/home/ops/.bashrc; echo '[ -e /x ] || source /etc/second' >/home/ops/first
             touch /etc/second");
    let look = command("echo $COLOUR $SHADE $(ulimit -n) $(id -Gn)");
    // Each case is a run of its own, since servers that keep ending are no longer started.
    for (user, change, expected) in [
        ("root", "echo 'root - nofile 500' >/etc/security/limits.d/few.conf", "500 root"),
        ("root", "usermod -aG adm root", "500 root adm"),
        ("root", "echo COLOUR=red >/etc/environment", "red 500 root adm"),
        ("root", "cp -p /etc/environment.old /etc/environment", "blue 500 root adm"),
        ("root", "echo export SHADE=dark >/etc/second", "blue dark 500 root adm"),
        (
            "app",
            "echo 'app - nofile 400' >>/etc/security/limits.conf; rm /etc/second",
            "blue 400 app",
        ),
    ] {
        let look = as_user(user, &look);
        let steps = [as_user(user, &command(&name_server())), command(change), look];
        let seen = outputs(&host.project, &steps);
        assert_ne!(seen[0], "none", "{change}");
        assert_eq!(seen[2], expected, "{change}");
    }

    // No idle process of the account's is in the way.
    let steps = [as_user("app", &file("/home/app/conf", "")), command("userdel app")];
    assert_eq!(outputs(&host.project, &steps)[1], "");

    let revoke = command("sed -i /^ops/d /etc/sudoers.d/lab");
    let got = values(&host.project, "box", &[revoke, file("/tmp/ran", "")]);
    assert_eq!(got[1]["_error"]["issue_code"], "SUDO_DENIED");
    host.sh("test ! -e /tmp/ran");
    host.assert_nothing_is_left();
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn a_built_in_step_is_ended_or_collected_and_nothing_outlasts_the_connection() {
    let host = Host::up();
    let project = &host.project;
    let gate = "echo ran >>/home/app/log; until [ -e /tmp/go ]; do sleep 0.05; done; : %s";
    let mut gated = file("/home/app/conf", "new");
    gated["parameters"]["validate"] = gate.into();
    let log = || host.sh("cat /home/app/log 2>/dev/null || true");
    let reset = || host.sh("rm -f /tmp/go /home/app/log /home/app/conf /home/app/other");
    let other = file("/home/app/other", "");

    for (user, harm) in [("root", "volley"), ("app", "volley"), ("root", "server")] {
        reset();
        let steps = [&other, &gated, &other].map(|step| as_user(user, step));
        write_plan(project, "box", &steps);
        let mut running = project.start("plan run demo::steps --format json");
        wait_until("the step starts", || log() == "ran");
        if harm == "volley" {
            running.signal(Signal::SIGKILL);
            running.finish();
            running = project.start("plan resume --format json");
        } else {
            host.sh("kill -9 $(pgrep -of 'volley-fork-serve[r]')");
        }
        host.sh("touch /tmp/go");
        let got = running.finish().ok().document();
        assert_eq!([&got[1]["changed"], &got[2]["changed"]], [true, false], "{user} {harm}: {got}");
        assert_eq!([log(), host.sh("cat /home/app/conf")], ["ran", "new"]);
        host.assert_nothing_is_left();
    }

    // Volley is killed, and the step then ends with nobody to tell.
    reset();
    write_plan(project, "box", &[other.clone(), gated.clone()]);
    let running = project.start("plan run demo::steps");
    wait_until("the step starts", || log() == "ran");
    running.signal(Signal::SIGKILL);
    running.finish();
    host.sh("touch /tmp/go");
    let files = "find /tmp -name '*.sh'; pgrep -f 'volley-(fork-serve[r]|janito[r])' || true";
    wait_until("the server and the tasks' files are gone", || host.sh(files).is_empty());
    project.run("plan resume").ok();
    host.assert_nothing_is_left();

    // The server is killed between two steps, with its files in place.
    let kill = as_user("deploy", &command("sudo pkill -9 -f 'volley-fork-serve[r]' -u root"));
    let got = values(project, "box", &[other.clone(), kill, other.clone()]);
    assert_eq!([&got[1]["exit_code"], &got[2]["changed"]], [&json!(0), &json!(false)]);
    host.assert_nothing_is_left();

    reset();
    gated["timeout"] = 3.into();
    let got = values(project, "box", &[other.clone(), gated, other]);
    assert_has(got[1]["_error"].to_string(), &["volley/timeout", "ended part way"]);
    assert_eq!(got[2]["changed"], false);
    assert_eq!(host.sh("pgrep -af 'tmp/g[o]' || true; ls /home/app | grep conf || true"), "");
    host.assert_nothing_is_left();
}
