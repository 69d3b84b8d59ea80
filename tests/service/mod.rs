//! The task `service`, the claims that keep two runs apart, and `package::rollout`'s service.

mod claims;
mod reload;
mod rollout;
mod scripts;
mod systemd;
pub mod windows;

use serde_json::Value;

use crate::support::{Host, Running, wait_until};

/// A host with the service `shop`, neither started nor enabled. `manager` is a file in shop/.
pub fn shop(manager: &str) -> Host {
    let host = Host::up(if manager == "systemd" { "apt" } else { "openrc" });
    let (path, text) = match manager {
        "systemd" => {
            ("-m 644 /dev/stdin /etc/systemd/system/shop.service", include_str!("shop/systemd"))
        }
        "openrc" => ("/dev/stdin /etc/init.d/shop", include_str!("shop/openrc")),
        _ => ("/dev/stdin /etc/init.d/shop", include_str!("shop/sysv")),
    };
    host.lab.feed(1, &format!("install {path}"), text.as_bytes());
    let script = "install /dev/stdin /usr/local/bin/shopd; echo old >/etc/shop.conf; : >/var/log/shop-starts.log";
    host.lab.feed(1, script, include_bytes!("shop/shopd"));
    if manager != "systemd" {
        // sshd answers before the boot has ended.
        host.sh("while pgrep -x openrc >/dev/null; do sleep 0.05; done");
    }
    host
}

impl Host {
    #[track_caller]
    fn service(&self, line: &str, expected: &str, changed: bool) -> Value {
        self.task(&format!("service name=shop {line}"), expected, changed)
    }

    fn begin_service(&self, line: &str) -> Running {
        self.project
            .start(&format!("--format json -u root task run service name=shop {line} -t h1"))
    }

    /// The configuration that each start has read, since this was last asked.
    fn take_starts(&self) -> String {
        self.sh("cut -d' ' -f2- /var/log/shop-starts.log; : >/var/log/shop-starts.log")
    }

    fn shop_runs(&self) -> bool {
        self.sh("pgrep -cfx 'sleep 3600' || true") == "1"
    }

    #[track_caller]
    fn wait_for(&self, condition: &str) {
        let script = format!("if {{ {condition}; }} >/dev/null 2>&1; then echo yes; fi");
        wait_until(condition, || self.sh(&script) == "yes");
    }
}
