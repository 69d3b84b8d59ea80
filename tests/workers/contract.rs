//! The contract of all transports, through a worker. The payloads are the same as without one, so
//! only the parts that depend on what a worker passes on are tried, unless `$VOLLEY_WHOLE_CONTRACT`
//! is set.

use super::{EDGE, SshPool, Worker, winrm_project};
use crate::support::{ContractTest, Endpoint, Nats, Project};
use crate::{containers, powershell, properties, running, stopping, transfers};

const POWERSHELL_CONTRACT: [&[ContractTest]; 5] = [
    running::POWERSHELL_CONTRACT,
    stopping::POWERSHELL_CONTRACT,
    transfers::POWERSHELL_CONTRACT,
    properties::text::POWERSHELL_CONTRACT,
    powershell::POWERSHELL_CONTRACT,
];

const OVER_SSH: [&str; 12] = [
    "a_parameter_from_the_command_line_survives_both_input_methods",
    "output_past_the_limit_is_dropped_and_flagged",
    "secrets_are_in_no_argument_list",
    "a_command_with_a_secret_is_in_no_argument_list",
    "a_failed_target_hides_no_other",
    "streaming_shows_a_line_before_the_step_ends",
    "a_timeout_ends_all_that_the_step_started",
    "one_interrupt_lets_running_work_finish_and_starts_no_more",
    "a_second_interrupt_ends_running_work",
    "a_download_names_what_it_left_out",
    "a_failed_download_keeps_the_earlier_copy",
    "a_command_runs_once_where_nothing_can_be_kept",
];
const OVER_WINRM: [&str; 2] =
    ["streaming_shows_a_line_before_the_step_ends", "a_second_interrupt_ends_running_work"];

#[expect(clippy::print_stdout, reason = "a failure's output then says which part has failed")]
fn try_parts(contract: &[&[ContractTest]], sample: &[&str], new_project: impl Fn() -> Project) {
    let contract = contract.concat();
    assert!(sample.iter().all(|wanted| contract.iter().any(|(name, _)| name == wanted)));
    let is_whole = std::env::var_os("VOLLEY_WHOLE_CONTRACT").is_some();
    for (name, test) in contract.into_iter().filter(|(name, _)| is_whole || sample.contains(name)) {
        println!("{name}");
        test(&new_project());
    }
}

#[test]
#[ignore = "needs nats-server and sshd; use tests/run"]
fn a_worker_keeps_the_contract_over_ssh() {
    let pool = SshPool::start();
    try_parts(&containers::CONTRACT, &OVER_SSH, || pool.project());
    pool.worker.assert_keeps_no_file();
    pool.worker.stop();
}

#[test]
#[ignore = "needs nats-server and the WinRM endpoint; use tests/run"]
fn a_worker_keeps_the_contract_over_winrm() {
    let nats = Nats::start();
    let endpoint = Endpoint::start(&[]);
    let worker = Worker::for_endpoint(&nats, &endpoint, EDGE);
    try_parts(&POWERSHELL_CONTRACT, &OVER_WINRM, || winrm_project(&nats, &endpoint));
    assert_eq!(endpoint.open_shells(), 0);
    worker.assert_keeps_no_file();
    worker.stop();
}
