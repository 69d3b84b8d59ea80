//! Decides, for each `run-as` user of a connection, whether a step goes to a sudo server, starts one,
//! or has a sudo to itself. A user has one server at most.

use std::collections::HashMap;

use super::fork_server::{ForkServer, ForkServerStatus};

/// A server that is asked for fewer shells than this has cost more than it has saved.
const WORTHWHILE_REQUESTS: usize = 3;
/// The most steps that go without a server before another is tried.
const MAX_PAUSE: usize = 32;

/// The sudo servers of one connection.
#[derive(Default)]
pub struct SudoServers {
    by_user: HashMap<String, UserState>,
}

/// What a step that is to run as another user may have.
pub enum SudoOffer {
    Server(Box<ForkServer>),
    /// The step may start the user's server.
    Vacancy,
}

/// One user's server, and how the earlier ones have fared.
#[derive(Default)]
struct UserState {
    idle: Option<ForkServer>,
    /// Whether a step has the server, or the vacancy.
    is_taken: bool,
    /// How many shells the latest server has been asked for, until it is found to have ended.
    requests: Option<usize>,
    /// How many servers in a row have not been worthwhile.
    futile_starts: u32,
    /// How many more steps go without a server.
    pause: usize,
}

impl SudoServers {
    /// Returns `None` if the step is to have a sudo to itself. Otherwise `vacate` must follow.
    pub fn take(&mut self, user: &str, more_follow: bool) -> Option<SudoOffer> {
        let state = self.by_user.entry(user.to_owned()).or_default();
        if state.is_taken {
            return None;
        }
        let offer = match state.idle.take().filter(|it| it.status() == ForkServerStatus::Ready) {
            Some(server) => SudoOffer::Server(Box::new(server)),
            None if state.is_worth_starting() && more_follow => SudoOffer::Vacancy,
            None => return None,
        };
        *state.requests.get_or_insert(0) += 1;
        state.is_taken = true;
        Some(offer)
    }

    /// Says that a step is done with what it took, and has left this server for the next.
    pub fn vacate(&mut self, user: &str, server: Option<ForkServer>) {
        if let Some(state) = self.by_user.get_mut(user) {
            state.is_taken = false;
            state.idle = server;
        }
    }

    pub fn has_idle(&self) -> bool {
        self.by_user.values().any(|state| state.idle.is_some())
    }

    /// Removes and returns the idle servers of the users that `is_chosen` accepts.
    pub fn remove_idle(&mut self, is_chosen: impl Fn(&str) -> bool) -> Vec<ForkServer> {
        let chosen = self.by_user.iter_mut().filter(|(user, _)| is_chosen(user));
        chosen.filter_map(|(_, state)| state.idle.take()).collect()
    }
}

impl UserState {
    /// Takes note of a step that finds no server. Where servers keep ending early, as when each step
    /// adds an account, ever more steps go without one.
    fn is_worth_starting(&mut self) -> bool {
        match self.requests.take() {
            Some(WORTHWHILE_REQUESTS..) => self.futile_starts = 0,
            Some(_) => {
                if self.futile_starts > 0 {
                    self.pause = 2_usize.saturating_pow(self.futile_starts).min(MAX_PAUSE);
                }
                self.futile_starts = self.futile_starts.saturating_add(1);
            }
            None => {}
        }
        let is_paused = self.pause > 0;
        self.pause = self.pause.saturating_sub(1);
        !is_paused
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_that_keep_ending_early_are_started_ever_more_rarely() {
        let mut servers = SudoServers::default();
        let mut starts_a_server = |_: &usize| {
            let has_offer = servers.take("app", true).is_some();
            if has_offer {
                assert!(servers.take("app", true).is_none());
                servers.vacate("app", None);
            }
            has_offer
        };
        let starts = Vec::from_iter((0..110).filter(&mut starts_a_server));
        assert_eq!(starts, [0, 1, 4, 9, 18, 35, 68, 101]);
        assert!(servers.take("root", false).is_none());
        assert!(servers.take("root", true).is_some());
    }
}
