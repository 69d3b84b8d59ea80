//! Tables of cases for the built-in tasks, and the targets that must answer each of them.

mod guide;
pub mod harness;
mod subjects;

use harness::play;
use subjects::{Linux, Windows};

use crate::file_task::implementation::Implementation;
use crate::service::{shop, windows::add_service};
use crate::support::Host;
use crate::windows_tasks::session::Session;

/// Makes a test of each line: its name, what it needs, a table, and the target to play it on.
macro_rules! tables {
    ($($name:ident, $needs:literal: $table:literal on $subject:expr;)+) => {
        $(#[test]
        #[ignore = $needs]
        fn $name() {
            play(include_str!($table), &$subject);
        })+
    };
}

mod packages;

tables! {
    package_with_apt, "needs the lab, and root; use tests/run": "package.txt" on linux(Host::up("apt"));
    package_on_windows, "needs PowerShell; use tests/run": "package.txt" on Windows(Session::start());
    service_with_systemd, "needs the lab, and root; use tests/run": "service.txt" on linux(shop("systemd"));
    service_with_openrc, "needs the lab, and root; use tests/run": "service.txt" on linux(shop("openrc"));
    service_with_sysv_and_busybox, "needs the lab, and root; use tests/run": "service.txt" on linux(plain_sysv());
    service_on_windows, "needs PowerShell; use tests/run": "service.txt" on windows_with_shop();
    awkward_units, "needs the lab, and root; use tests/run": "units.txt" on with_unit_writer();
    awkward_unit_links, "needs the lab, and root; use tests/run": "unit_links.txt" on with_unit_writer();
    awkward_watches, "needs the lab, and root; use tests/run": "watches.txt" on linux(shop("systemd"));
    real_servers, "needs the lab, and root; use tests/run": "servers.txt" on linux(Host::up("servers"));
    awkward_files, "needs the lab, and root; use tests/run": "awkward_files.txt" on linux(Host::up("servers"));
    file_with_busybox, "needs the lab, and root; use tests/run": "file.txt" on Implementation::busybox();
    file_with_stand_ins_for_bsd_tools, "needs root; use tests/run": "file.txt" on Implementation::bsd();
    file_on_windows, "needs PowerShell; use tests/run": "file.txt" on Implementation::powershell();
}

#[test]
fn file_with_the_workstations_tools() {
    play(include_str!("file.txt"), &Implementation::shell());
}

/// What the preparations and looks of package.txt and service.txt mean on Linux.
const SCRIPTS: &[(&str, &str)] = &[
    ("start the service", "systemctl daemon-reload; systemctl start shop"),
    ("hold the lock", "lab-hold-lock 600"),
    ("change the configuration", "echo new >/etc/shop.conf"),
    ("break it", "touch /etc/shop.broken"),
    ("fix it", "rm /etc/shop.broken"),
    ("the package", "cat /usr/share/shop/VERSION || echo none; cat /var/log/*-installs.log | wc -l"),
    (
        "the service",
        "pgrep -fx 'sleep 3600' | sed s/.*/running/ | grep . || echo stopped
         links=$(ls /etc/systemd/system/*.wants/shop.service /etc/runlevels/*/shop; [ -d /run/openrc ] || ls /etc/rc2.d/S??shop)
         [ -n \"$links\" ] && echo enabled || echo disabled
         wc -l </var/log/shop-starts.log",
    ),
];

fn linux(host: Host) -> Linux {
    Linux { host, scripts: SCRIPTS }
}

/// The host has the command `unit FILE LINE...`, which writes a unit's file and reloads.
fn with_unit_writer() -> Linux {
    let host = Host::up("apt");
    host.sh(r#"install /dev/stdin /usr/local/bin/unit <<'END'
#!/bin/sh
case $1 in /*) file=$1 ;; *) file=/etc/systemd/system/$1 ;; esac
shift
printf '%s\n' "$@" >"$file" && systemctl daemon-reload
END"#);
    linux(host)
}

fn plain_sysv() -> Host {
    let host = shop("sysv");
    host.sh("rm -r /run/openrc /sbin/openrc /sbin/rc-*; ln -sf busybox /bin/sh
             for tool in awk cut date env find grep head id ln mktemp readlink sed setsid sleep stat tail timeout tr xargs
             do ln -s /bin/busybox /usr/local/bin/$tool; done");
    host
}

fn windows_with_shop() -> Windows {
    let windows = Session::start();
    add_service(&windows, "shop", "Stopped");
    windows.write("C/shop.conf", "old");
    Windows(windows)
}
