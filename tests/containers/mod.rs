//! Real containers of Docker, Podman and LXD. An engine takes long to start, so each has one test,
//! which goes through the contract of all transports and then through what only containers have.

mod run_container;
mod settings;
mod targets;

use crate::support::{ContractTest, Engine};
use crate::{properties, running, safe_defaults, stopping, transfers};

const CONTRACT: [&[ContractTest]; 6] = [
    running::POSIX_CONTRACT,
    stopping::POSIX_CONTRACT,
    transfers::POSIX_CONTRACT,
    properties::text::POSIX_CONTRACT,
    safe_defaults::in_flight::POSIX_CONTRACT,
    safe_defaults::secrets::POSIX_CONTRACT,
];

fn keeps_the_contract(engine: &Engine) {
    engine.sh("launch full debian");
    let namespace = engine.inside("full", "readlink /proc/1/ns/pid");
    for (name, test) in CONTRACT.concat() {
        println!("{name}");
        test(&engine.project("full", "").with_pid_namespace(&namespace));
    }
}

fn try_engine(name: &'static str) -> Engine {
    let engine = Engine::start(name);
    keeps_the_contract(&engine);
    targets::try_all(&engine);
    engine
}

#[test]
#[ignore = "needs the container engines, and root; use tests/run"]
fn docker() {
    let engine = try_engine("docker");
    targets::try_what_only_docker_has(&engine);
    run_container::try_all(&engine);
}

#[test]
#[ignore = "needs the container engines, and root; use tests/run"]
fn podman() {
    try_engine("podman");
}

#[test]
#[ignore = "needs the container engines, and root; use tests/run"]
fn lxd() {
    let engine = try_engine("lxd");
    targets::an_unknown_remote_is_named(&engine);
}
