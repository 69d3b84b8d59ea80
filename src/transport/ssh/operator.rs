//! Puts questions to whoever started the run. They travel as events, one at a time.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, timeout};

use crate::model::{Event, Events, Secret};

/// This is as long as sshd waits for a login.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

/// The person who started the run, as a source of passphrases and other answers.
pub struct Operator {
    events: Events,
    /// This is locked while a question is open.
    state: Mutex<PromptState>,
}

/// What earlier questions have shown about the operator.
#[derive(Default)]
struct PromptState {
    last_asked: Option<Instant>,
    /// Whether a question has gone unanswered, after which no more are asked.
    is_absent: bool,
}

impl Operator {
    pub fn new(events: Events) -> Self {
        Self { events, state: Mutex::default() }
    }

    /// Returns the answer, or `None` if nobody gives one.
    pub async fn ask(&self, text: String, is_secret: bool) -> Option<Secret> {
        let mut state = self.state.lock().await;
        if std::mem::replace(&mut state.is_absent, true) {
            return None;
        }
        let (answer, answered) = oneshot::channel();
        self.events.emit(Event::Question { text, is_secret, answer });
        let answer = timeout(ANSWER_TIMEOUT, answered).await.ok().and_then(Result::ok);
        *state = PromptState { last_asked: Some(Instant::now()), is_absent: answer.is_none() };
        answer
    }

    /// Asks no question while `work` runs, so that another program can use the terminal.
    pub async fn lend_terminal<T>(&self, work: impl Future<Output = T>) -> T {
        let _guard = self.state.lock().await;
        self.events.emit(Event::TerminalLent);
        work.await
    }

    /// Asks no question while `work` asks its own. Returns `None` at once if an earlier one has gone
    /// unanswered, since that is still reading the terminal.
    pub async fn unless_absent<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let state = self.state.lock().await;
        if state.is_absent { None } else { Some(work.await) }
    }

    /// Gives up on `work` once `limit` has passed with no question open.
    pub async fn timeout_except_prompts<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let mut work = pin!(work);
        loop {
            if let Ok(outcome) = timeout(limit, &mut work).await {
                return Some(outcome);
            }
            if self
                .state
                .try_lock()
                .is_ok_and(|it| it.last_asked.is_none_or(|at| at.elapsed() >= limit))
            {
                return None;
            }
        }
    }
}
