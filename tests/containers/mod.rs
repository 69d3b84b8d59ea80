//! Real containers of Docker, Podman and LXD. An engine takes long to start, so each has one test,
//! which goes through the contract of all transports and then through what only containers have.

mod run_container;
mod settings;
mod targets;

use crate::support::{ContractTest, Engine};
use crate::{properties, running, safe_defaults, stopping, transfers};

pub const CONTRACT: [&[ContractTest]; 6] = [
    running::POSIX_CONTRACT,
    stopping::POSIX_CONTRACT,
    transfers::POSIX_CONTRACT,
    properties::text::POSIX_CONTRACT,
    safe_defaults::in_flight::POSIX_CONTRACT,
    safe_defaults::secrets::POSIX_CONTRACT,
];

/// The parts of the contract that depend on how a client moves bytes and starts processes. The
/// payloads are the same for every engine, so the other parts are tried with Docker alone.
const FOR_EVERY_ENGINE: [&str; 9] = [
    "a_step_never_waits_for_input",
    "a_step_ends_with_its_process_though_a_child_keeps_the_output",
    "death_by_a_signal_has_an_exit_code",
    "output_past_the_limit_is_dropped_and_flagged",
    "streaming_shows_a_line_before_the_step_ends",
    "a_timeout_ends_all_that_the_step_started",
    "a_second_interrupt_ends_running_work",
    "a_step_may_signal_its_own_group",
    "a_step_runs_to_its_end_without_volley_and_later_steps_get_its_result",
];
/// These cost more than all the rest together.
const ONLY_ON_REQUEST: [&str; 6] = [
    "large_input_and_output_pass_at_once",
    "a_flood_of_output_does_not_put_off_a_timeout",
    "a_tree_goes_up_and_comes_back_the_same",
    "any_text_survives",
    "a_collected_result_is_the_one_that_the_link_would_have_given",
    "a_resume_ends_a_step_that_is_still_running_at_its_timeout",
];

/// With `$VOLLEY_WHOLE_CONTRACT`, every engine goes through all of the contract.
fn is_tried(engine: &Engine, test: &str) -> bool {
    std::env::var_os("VOLLEY_WHOLE_CONTRACT").is_some()
        || FOR_EVERY_ENGINE.contains(&test)
        || (engine.name == "docker" && !ONLY_ON_REQUEST.contains(&test))
}

#[expect(clippy::print_stdout, reason = "a failure's output then says which part has failed")]
fn keeps_the_contract(engine: &Engine) {
    engine.sh("launch full debian");
    let namespace = engine.inside("full", "readlink /proc/1/ns/pid");
    let contract = CONTRACT.concat();
    assert!(FOR_EVERY_ENGINE.iter().all(|wanted| contract.iter().any(|(name, _)| name == wanted)));
    for (name, test) in contract.into_iter().filter(|(name, _)| is_tried(engine, name)) {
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
