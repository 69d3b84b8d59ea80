//! Two lab networks that only their own workers can reach, and a third place for the NATS server and
//! the controller.

use std::process::Command;

use crate::support::{Lab, Project};

/// The hosts of a region that are targets.
pub const TARGETS: [usize; 2] = [1, 2];
/// The host of a region that has a link to the hub.
pub const WORKER: usize = 3;
/// The hub's only host.
pub const SERVER: usize = 1;
const SERVER_NAME: &str = "nats.example.com";

/// One lab network. Every one has the addresses 10.77.0.x.
pub struct Region {
    pub pool: &'static str,
    pub lab: Lab,
    /// The worker's address on its link to the hub.
    pub uplink_address: String,
}

pub struct Networks {
    /// Its host is cut off from its own lab network, and has only the links to the workers.
    pub hub: Lab,
    pub regions: [Region; 2],
}

fn namespace(lab: &Lab, host: usize) -> String {
    format!("{}.h{host}", lab.network())
}

#[track_caller]
fn ip(namespace: &str, commands: &[&str]) {
    for command in commands {
        let status = Command::new("ip").args(["-n", namespace]).args(command.split(' ')).status();
        assert!(status.unwrap().success(), "ip {command}");
    }
}

impl Networks {
    pub fn up() -> Self {
        let hub = Lab::up("apt", 1);
        // Nothing but the server's own packets can leave the hub, so not even a worker's sshd is in reach.
        ip(
            &namespace(&hub, SERVER),
            &[
                "link delete eth0",
                "rule add priority 1 ipproto tcp sport 4222 lookup main",
                "rule add priority 2 iif lo unreachable",
            ],
        );
        let regions = [("eu", 1), ("us", 2)].map(|(pool, number)| Region::up(pool, number, &hub));
        Self { hub, regions }
    }

    /// Returns a project that runs beside the server, and has no SSH key.
    pub fn controller(&self) -> Project {
        let project = Project::empty();
        project.write("../hosts", format!("127.0.0.1 localhost {SERVER_NAME}\n"));
        let hosts = project.absolute("../hosts");
        // `ip netns exec` gives its command a mount namespace of its own.
        project.wrapped_in(&["ip", "netns", "exec", &namespace(&self.hub, SERVER)]).wrapped_in(&[
            "sh",
            "-c",
            r#"mount --bind "$0" /etc/hosts && exec "$@""#,
            &hosts,
        ])
    }
}

impl Region {
    fn up(pool: &'static str, number: usize, hub: &Lab) -> Self {
        let lab = Lab::up("apt", 3);
        let [server_address, uplink_address] = [1, 2].map(|end| format!("10.78.{number}.{end}"));
        let worker = namespace(&lab, WORKER);
        ip(
            &namespace(hub, SERVER),
            &[
                &format!("link add to-{pool} type veth peer name uplink netns {worker}"),
                &format!("address add {server_address}/30 dev to-{pool}"),
                &format!("link set to-{pool} up"),
            ],
        );
        ip(
            &worker,
            &[&format!("address add {uplink_address}/30 dev uplink"), "link set uplink up"],
        );
        lab.on(
            WORKER,
            &format!("echo {server_address} {SERVER_NAME} >>/etc/hosts; hostname {pool}-gate"),
        );
        Self { pool, lab, uplink_address }
    }

    /// Sets the worker's link to the hub `up` or `down`.
    pub fn set_uplink(&self, state: &str) {
        ip(&namespace(&self.lab, WORKER), &[&format!("link set uplink {state}")]);
    }
}
