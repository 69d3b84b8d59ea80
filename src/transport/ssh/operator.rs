//! Questions for whoever started the run. They travel as events, one at a time.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Mutex, oneshot};
use tokio::time::{Instant, timeout};

use crate::model::{Event, Events, Secret};

/// As long as sshd waits for a login.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Operator {
    events: Events,
    /// Locked while a question is open.
    state: Mutex<PromptState>,
}

#[derive(Default)]
struct PromptState {
    last_asked: Option<Instant>,
    /// After one question without an answer, no more are put.
    is_absent: bool,
}

impl Operator {
    pub fn new(events: Events) -> Self {
        Self { events, state: Mutex::default() }
    }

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

    /// Lets another program have the terminal.
    pub async fn lend_terminal<T>(&self, work: impl Future<Output = T>) -> T {
        let _guard = self.state.lock().await;
        work.await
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
