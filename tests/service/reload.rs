//! Reloads, with every manager and with Debian's nginx, and `validate` in a plan's dry run.

use serde_json::{Value, json};

use super::shop;
use crate::support::{Host, assert_has};
use crate::tables::harness::{Call, Subject, play};
use crate::windows_tasks::answer;
use crate::windows_tasks::session::Session;

/// A host on which a table's preparations and looks are shell scripts.
struct Scripted<'a>(&'a Host);

impl Subject for Scripted<'_> {
    fn run(&self, call: &Call) -> Value {
        call.through(&self.0.project, "h1", Some("root"))
    }

    fn prepare(&self, how: &str) {
        self.0.sh(how);
    }

    fn look(&self, how: &str) -> String {
        self.0.sh(&format!("set +e; echo $({how})"))
    }
}

/// `teaching` is a script that gives the service in the file `unit` a reload, with `shop-reload`.
fn play_reloads(manager: &str, unit: &str, teaching: &str) -> Host {
    let host = shop(manager);
    let script = "#!/bin/sh\n[ ! -e /etc/shop.refuses ] || exit 1\n\
                  cat /etc/shop.conf >>/var/log/shop-reloads.log\n\
                  while [ -e /etc/shop.held ]; do sleep 0.05; done\n";
    host.lab.feed(1, "install /dev/stdin /usr/local/bin/shop-reload", script.as_bytes());
    let table = include_str!("reload.txt").replace("teach it to reload", teaching);
    play(&table.replace("UNIT", unit), &Scripted(&host));
    assert_eq!(host.leftovers(), "");
    host
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn with_systemd_also_after_a_timeout_a_crash_and_a_new_program() {
    let teaching = "sed -i '/^ExecStart=/a ExecReload=/usr/local/bin/shop-reload' UNIT";
    let host = play_reloads("systemd", "/etc/systemd/system/shop.service", teaching);
    let watch = r#"'watch=["/etc/shop.conf", "/usr/local/bin"]' on_change=reload"#;

    host.sh("echo four >/etc/shop.conf; touch /etc/shop.held");
    host.service(&format!("{watch} timeout=1"), "service-timeout", true);
    host.sh("rm /etc/shop.held");
    host.service(watch, "reloaded shop", true);
    host.service(watch, "shop is running", false);

    host.sh("touch /usr/local/bin/shopd");
    host.service(watch, "restarted shop, as /usr/local/bin/shopd has changed", true);

    // The signal that a reload sends is the end of a daemon that does not expect it.
    host.sh("sed -i 's|^ExecReload=.*|ExecReload=/bin/kill -HUP $MAINPID\\nRestart=always|' /etc/systemd/system/shop.service");
    let value = host.service("action=reload", "service-failed", true);
    assert_has(answer(&value), &["Could not reload shop"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn with_openrc() {
    let teaching = r"printf 'extra_started_commands=reload\nreload() { /usr/local/bin/shop-reload; }\n' >>UNIT";
    play_reloads("openrc", "/etc/init.d/shop", teaching);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn with_an_init_script_unless_its_reload_is_a_restart() {
    let teaching =
        "rm -r /run/openrc; sed -i '/^  status)/i reload|force-reload) shop-reload ;;' UNIT";
    let host = play_reloads("sysv", "/etc/init.d/shop", teaching);
    host.sh("sed -i '/shop-reload/d; s/^  restart)/  restart | reload)/' /etc/init.d/shop");
    let value = host.service("action=reload", "service-cannot-reload", false);
    assert_has(answer(&value), &["/etc/init.d/shop would restart it", "action=restart"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn nginx_drops_no_request_and_outlives_a_bad_configuration() {
    let host = Host::up("servers");
    host.project.plan(
        "site",
        r#"
parameters: {site: {}, timeout: {default: 120}}
steps:
- {task: file, targets: h1, parameters: {path: /etc/nginx/conf.d/site.conf, content: "server { listen 81; {{ site }} }"}}
- name: nginx
  task: service
  targets: h1
  parameters: {name: nginx, ensure: running, watch: /etc/nginx, on_change: reload, validate: nginx -t, timeout: "{{ timeout }}"}
return: "{{ nginx }}"
"#,
    );
    let run = |line: &str| host.project.json(&format!("plan run demo::site -u root {line}"));
    let served = || host.sh("curl -fsS localhost:81");
    assert_eq!(run("'site=return 200 one;'").ok().value("h1")["actions"], json!(["start"]));
    let master = host.sh("cat /run/nginx.pid");
    // One curl makes all the requests, each on a new connection, until the host goes.
    host.sh("setsid -f curl -sS --rate 40/s -H 'Connection: close' -w ' %{http_code}\\n' 'localhost:81/[1-99999]' -N </dev/null >/run/answers 2>&1");
    host.wait_for("grep one /run/answers");

    let dry = run("'site=return 200 two;' --noop").ok().value("h1");
    assert_has(answer(&dry), &["would reload nginx", "validate was not run"]);
    assert_eq!(run("'site=return 200 two;'").ok().value("h1")["actions"], json!(["reload"]));
    assert_eq!(served(), "two");
    assert_eq!(run("'site=return 200 two;'").ok().value("h1")["changed"], false);

    let error = run("'site=nonsense;'").failed().error("h1");
    assert_has(error, &["volley/validation-failed", "nginx was not reloaded", "nonsense"]);
    // `nginx -t` passes a port that is taken, and so does the reload command.
    let error = run("'site=listen 22; return 200 three;' timeout=4").failed().error("h1");
    assert_has(error, &["volley/service-failed", "nginx has started no new worker"]);
    assert_eq!([served(), host.sh("cat /run/nginx.pid")], ["two".to_owned(), master]);
    assert_eq!(host.sh("head -n -1 /run/answers | sort -u"), "one 200\ntwo 200");
}

#[test]
#[ignore = "needs PowerShell; use tests/run"]
fn windows_refuses_a_reload_by_name() {
    let windows = Session::start();
    for (line, parameter) in
        [("action=reload", "action"), ("watch=C:/a on_change=reload", "on_change")]
    {
        let expected =
            format!("invalid-parameter: The parameter {parameter} cannot be reload on Windows");
        windows.task(&format!("service name=shop {line}"), &expected, false);
    }
}
