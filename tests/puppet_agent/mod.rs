//! The module `puppet_agent`: installing agents, and getting them their certificates.

mod enroll;
mod linux;
mod windows;
mod windows_certificate;
mod windows_worker;

use crate::support::REPOSITORY;

/// The command line in docs/reference/puppet-agent.md that has `word` in it, less `volley`.
fn example(word: &str) -> String {
    let page =
        std::fs::read_to_string(format!("{REPOSITORY}/docs/reference/puppet-agent.md")).unwrap();
    let mut lines = page.lines().filter_map(|line| line.strip_prefix("volley "));
    lines.find(|line| line.contains(word)).unwrap().to_owned()
}
