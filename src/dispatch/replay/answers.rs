//! Makes a resume keep to what a service outside the run, such as PuppetDB, has answered.
//!
//! An answer is an observation in the journal. One that holds a secret or is too large is recorded
//! only as a hash. A resume then asks again, and is refused if the answer differs.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::digest::{FAST_PREFIX, sha256, shortened};
use super::slow_hash::SlowHasher;
use crate::dispatch::{Dispatcher, Mode, StepContext};
use crate::journal::is_storable;
use crate::model::secret::Scope;
use crate::model::{Json, Result};

/// The most bytes of an answer that are recorded.
const MAX_ANSWER: usize = 16 << 20;

/// The value of the observation. Journals hold it, so the names of its fields may not change.
#[derive(Deserialize, Serialize)]
struct RecordedQuestion {
    /// A hash of the question.
    question: String,
    #[serde(flatten)]
    answer: RecordedAnswer,
}

/// What the journal has of an answer.
#[derive(Deserialize, Serialize)]
enum RecordedAnswer {
    #[serde(rename = "answer")]
    Whole(Json),
    #[serde(rename = "answer_hash")]
    Hash(String),
}

impl Dispatcher {
    /// Returns the answer that an earlier attempt got to this question at this point of the plan,
    /// and otherwise awaits `ask`, which must change nothing. `label` names the question for the
    /// operator.
    ///
    /// A failure is not recorded. If the plan went on from one, and takes another way now, the
    /// resume is refused for the actions that it no longer comes to.
    pub async fn answer(
        &self,
        step: &StepContext<'_>,
        label: &str,
        question: &Json,
        ask: impl Future<Output = Result<Json>>,
    ) -> Result<Json> {
        let recorded = self.recorded_observation(step);
        let recorded = recorded.and_then(|it| serde_json::from_value::<RecordedQuestion>(it).ok());
        // A question that has been edited since is a new one.
        let earlier = recorded.filter(|it| self.may_be_hash_of(&it.question, question));
        let answer = match earlier.map(|it| it.answer) {
            Some(RecordedAnswer::Whole(answer)) => return Ok(answer),
            Some(RecordedAnswer::Hash(hash)) => {
                let answer = ask.await?;
                if !SlowHasher::is_withheld(&hash) && self.may_be_hash_of(&hash, &answer) {
                    return Ok(answer);
                }
                self.require_difference_accepted(step, label)?;
                answer
            }
            None => ask.await?,
        };
        if self.has_journal() {
            self.record_answer(step, question, &answer);
        }
        Ok(answer)
    }

    fn record_answer(&self, step: &StepContext, question: &Json, answer: &Json) {
        let can_be_stored = is_storable(answer)
            && answer.to_string().len() <= MAX_ANSWER
            && !self.secrets().is_in_json(answer, Scope::Stored);
        let answer = if can_be_stored {
            RecordedAnswer::Whole(answer.clone())
        } else {
            RecordedAnswer::Hash(self.hash_of(step, answer))
        };
        let recorded = RecordedQuestion { question: self.hash_of(step, question), answer };
        self.deferred.borrow_mut().add_observation(step, json!(recorded));
    }

    /// Notes that an answer has changed. A rehearsal goes on, so that it can list every difference.
    fn require_difference_accepted(&self, step: &StepContext, label: &str) -> Result<()> {
        let clause = format!(
            "the answer to {label} is not known to be the same, and was too large or too \
             sensitive for the journal"
        );
        self.replay.borrow_mut().differences.extend(vec![clause]);
        if self.mode() == Mode::Rehearsal {
            return Ok(());
        }
        let accepted = self.replay.borrow().differences.require_accepted(&self.setup.overrides);
        accepted.inspect_err(|refusal| self.stop(step.turn, refusal.clone()))
    }

    /// Returns a hash for the journal, which is a slow one if the data holds a secret.
    fn hash_of(&self, step: &StepContext, data: &Json) -> String {
        let digest = sha256(data.clone());
        if self.secrets().is_in_json(data, Scope::Stored) {
            self.setup.hasher.hash(step.path, &digest)
        } else {
            format!("{FAST_PREFIX}{}", shortened(&digest))
        }
    }

    fn may_be_hash_of(&self, hash: &str, data: &Json) -> bool {
        let digest = sha256(data.clone());
        match hash.strip_prefix(FAST_PREFIX) {
            Some(fast) => fast == shortened(&digest),
            None => self.setup.hasher.matches(hash, &digest),
        }
    }
}
