//! Reloads, with every manager and with Debian's nginx, and `validate` in a plan's dry run.

use serde_json::json;

use super::shop;
use crate::support::{Host, assert_has};
use crate::windows_tasks::answer;
use crate::windows_tasks::session::Session;

const WATCH: &str = "ensure=running watch=/etc/shop.conf on_change=reload";

/// A host with the service `shop`, which cannot reload yet, and the command `shop-reload`. That notes
/// the configuration, fails while /etc/shop.refuses exists, and lasts while /etc/shop.held does.
fn shop_to_reload(manager: &str) -> Host {
    let host = shop(manager);
    let script = "#!/bin/sh\n[ ! -e /etc/shop.refuses ] || exit 1\n\
                  cat /etc/shop.conf >>/var/log/shop-reloads.log\n\
                  while [ -e /etc/shop.held ]; do sleep 0.05; done\n";
    host.lab.feed(1, "install /dev/stdin /usr/local/bin/shop-reload", script.as_bytes());
    host
}

/// A failed reload stays owed, and one that has succeeded is not made again.
fn fail_and_then_reload(host: &Host, content: &str) {
    host.sh(&format!("echo {content} >/etc/shop.conf; touch /etc/shop.refuses"));
    host.service(WATCH, "service-failed", true);
    host.sh("rm /etc/shop.refuses");
    host.service(WATCH, "reloaded shop, as /etc/shop.conf has changed", true);
    host.service(WATCH, "already running", false);
    assert_eq!(host.sh("cat /var/log/shop-reloads.log; : >/var/log/shop-reloads.log"), content);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn systemd_reloads_for_a_configuration_and_restarts_for_a_unit_or_a_program() {
    let host = shop_to_reload("systemd");
    host.service(&format!("{WATCH} validate=false"), "validation-failed", false);
    host.sh("systemctl start shop; sleep 0.05; echo one >/etc/shop.conf");
    host.foretold(&format!("service name=shop {WATCH}"), "service-cannot-reload", false);

    host.sh("cd /etc/systemd/system; mkdir shop.service.d
             printf '[Service]\nExecReload=/usr/local/bin/shop-reload\n' >shop.service.d/reload.conf");
    let with_unit = r#"'watch=["/etc/shop.conf", "/etc/systemd/system/shop.service.d"]'"#;
    let line = format!("service name=shop {with_unit} on_change=reload");
    host.foretold(&line, "which a reload would not take up", true);
    fail_and_then_reload(&host, "two");

    host.sh("echo three >/etc/shop.conf; touch /etc/shop.held /usr/local/bin/shopd");
    host.service(&format!("{WATCH} timeout=1"), "service-timeout", true);
    host.sh("rm /etc/shop.held");
    let value = host.service(WATCH, "reloaded shop", true);
    assert_has(
        value["warnings"].to_string(),
        &["/usr/local/bin/shopd has changed", "restart shop"],
    );
    let line = "watch=/usr/local/bin on_change=reload";
    host.service(line, "restarted shop, as /usr/local/bin/shopd has changed", true);
    assert_eq!(host.take_starts(), "old\none\nthree");

    // The signal that a reload sends is the end of a daemon that does not expect it.
    host.sh("printf '[Service]\nExecReload=/bin/kill -HUP $MAINPID\nRestart=always\n' \
             >/etc/systemd/system/shop.service.d/reload.conf");
    let value = host.service("action=reload", "service-failed", true);
    assert_has(answer(&value), &["Could not reload shop"]);
}

#[test]
#[ignore = "needs the lab, and root; use tests/run"]
fn an_init_script_reloads_only_if_it_has_a_reload_of_its_own() {
    let host = shop_to_reload("openrc");
    host.sh("printf 'extra_started_commands=reload\nreload() { /usr/local/bin/shop-reload; }\n' >>/etc/init.d/shop");
    host.service("ensure=running", "started shop", true);
    fail_and_then_reload(&host, "one");

    host.sh("rc-service shop stop; rm -r /run/openrc");
    host.lab.feed(1, "cat >/etc/init.d/shop", include_bytes!("shop/sysv"));
    host.sh("/etc/init.d/shop start </dev/null >/dev/null 2>&1");
    let value = host.service("action=reload", "service-cannot-reload", false);
    assert_has(answer(&value), &["/etc/init.d/shop has no action reload", "action=restart"]);
    host.sh("sed -i 's/^  restart)/  restart | reload)/' /etc/init.d/shop");
    let value = host.service("action=reload", "service-cannot-reload", false);
    assert_has(answer(&value), &["/etc/init.d/shop would restart it"]);
    host.sh("sed -i '/^  restart/i reload|force-reload) shop-reload ;;' /etc/init.d/shop");
    fail_and_then_reload(&host, "two");
    assert_eq!([host.take_starts(), host.leftovers()], ["old\none", ""]);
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
