//! Judges targets by the expression of `--where`, and gathers the facts that it needs.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::executors::Executors;
use super::facts;
use crate::dispatch::fan_out;
use crate::exec::{Executor, RunContext, Settings};
use crate::inventory::{KnownNames, TargetFilter, Verdict};
use crate::model::secret::{Scope, guess_credentials};
use crate::model::{
    Error, Event, Json, JsonMap, REDACTED, Result, Target, TargetResult, count, kind,
};
use crate::plan::{Answer, NameSurvey, TargetCondition, TargetData};

/// How long a target may take to report its facts, unless `--timeout` says otherwise. The task
/// gives Facter three minutes.
const FACTS_TIMEOUT: Duration = Duration::from_secs(300);
/// The fields of the task's result that are no facts.
const OTHER_FIELDS: [&str; 3] = ["_output", "changed", "warnings"];

/// The `TargetFilter` of a command that has `--where`.
pub struct WhereFilter {
    text: String,
    condition: TargetCondition,
    survey: Mutex<NameSurvey>,
    has_read_secret: AtomicBool,
    settings: Settings,
    executors: Executors,
    run: RunContext,
}

impl WhereFilter {
    /// Parses the expression. The other arguments say how facts are to be gathered.
    pub fn new(
        text: &str,
        settings: Settings,
        executors: Executors,
        mut run: RunContext,
    ) -> Result<Self> {
        let condition = TargetCondition::parse(text)?;
        run.limits.timeout.get_or_insert(FACTS_TIMEOUT);
        Ok(Self {
            text: text.into(),
            survey: Mutex::new(NameSurvey::new(&condition)),
            condition,
            has_read_secret: AtomicBool::new(false),
            settings,
            executors,
            run,
        })
    }

    /// Returns the expression as a journal may hold it, which is not at all if it may hold a
    /// secret.
    pub fn text_for_journal(&self) -> &str {
        let secrets = self.run.events.secrets().current();
        let is_secret = self.has_read_secret.load(Ordering::Relaxed)
            || self.condition.reads_secret(&Target::workstation(&self.executors.workstation))
            || !guess_credentials("", &self.text.as_str().into()).is_empty()
            || secrets.is_in(&self.text, Scope::Stored);
        if is_secret { REDACTED } else { &self.text }
    }

    /// Returns the verdict, or `None` if that needs facts which `data` does not have.
    fn verdict(&self, data: &TargetData) -> Option<Verdict> {
        self.survey().add(data);
        match self.condition.evaluate(data) {
            Answer::Is(true) => Some(Verdict::Chosen),
            Answer::Is(false) => Some(Verdict::LeftOut),
            Answer::Lacks(path) => Some(Verdict::Lacks(path)),
            Answer::Invalid(error) if self.has_read_secret.load(Ordering::Relaxed) => {
                // The place would quote the expression.
                Some(Verdict::Invalid(error.edit(|error| error.place = None)))
            }
            Answer::Invalid(error) => Some(Verdict::Invalid(error)),
            Answer::NeedsFacts => None,
        }
    }

    /// Gathers the facts of the targets, and judges each as its facts arrive.
    async fn judge_by_facts(&self, targets: &[&Arc<Target>]) -> Vec<Option<Verdict>> {
        let Self { run, .. } = self;
        let notice =
            format!("Gathering the facts of {}, for --where.", count(targets.len(), "target"));
        run.events.emit(Event::Notice(notice));
        let request = facts::request("basic", &run.events);
        let executor = self.executors.make(self.settings.clone(), run);
        let expected = targets.iter().copied().cloned().collect();
        executor.expect_targets(&expected);
        let started = Instant::now();
        let each_target = targets.iter().map(async |&target| {
            let checked = request.clone().and_then(|request| {
                request.action.check(std::slice::from_ref(target))?;
                target.check_run_as(None).map(|()| request)
            });
            let result = match checked {
                Ok(request) => facts::gather(&executor, &request, target, started, run).await,
                Err(error) => return Some(Verdict::Invalid(error)),
            };
            match self.facts_in(result) {
                Ok(facts) => self.verdict(&TargetData::new(target).with_facts(facts)),
                Err(error) => Some(Verdict::Undecided(error)),
            }
        });
        let verdicts = fan_out(run.limits.concurrency(), each_target).await;
        executor.close().await;
        verdicts
    }

    /// Returns the facts in a result of the task, or the error that says why there are none.
    fn facts_in(&self, mut result: TargetResult) -> Result<JsonMap> {
        if result.ok() && result.value.contains_key("os") {
            result.value.retain(|name, _| !OTHER_FIELDS.contains(&name.as_str()));
            return Ok(result.value);
        }
        let mut cause = result.error().cloned().unwrap_or(Json::Null);
        self.run.events.secrets().current().mask_json(&mut cause, Scope::Text);
        let reason = cause["msg"].as_str().unwrap_or("its answer was cut short, or held no facts");
        let msg = format!("Its facts, which --where needs, could not be gathered: {reason}");
        let hint = cause["details"]["hint"].as_str().map(str::to_owned);
        Err(Error::new(kind::UNDECIDED, msg).hint_if(hint).detail("cause", cause))
    }

    fn survey(&self) -> MutexGuard<'_, NameSurvey> {
        self.survey.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl TargetFilter for WhereFilter {
    fn judge(&self, targets: &[Arc<Target>]) -> Vec<Verdict> {
        if targets.iter().any(|target| self.condition.reads_secret(target)) {
            self.has_read_secret.store(true, Ordering::Relaxed);
        }
        let known = Vec::from_iter(targets.iter().map(|it| self.verdict(&TargetData::new(it))));
        let open = targets.iter().zip(&known).filter(|(_, verdict)| verdict.is_none());
        let open = Vec::from_iter(open.map(|(target, _)| target));
        let mut gathered = Vec::new().into_iter();
        if !open.is_empty() {
            // The inventory is asked for targets from inside expressions, which cannot be
            // suspended.
            let runtime = tokio::runtime::Handle::current();
            gathered = tokio::task::block_in_place(|| runtime.block_on(self.judge_by_facts(&open)))
                .into_iter();
        }
        let unjudged = || Verdict::Undecided(Error::new(kind::UNDECIDED, "It has not been judged"));
        let complete = |verdict: Option<Verdict>| verdict.or_else(|| gathered.next()?);
        known.into_iter().map(complete).map(|verdict| verdict.unwrap_or_else(unjudged)).collect()
    }

    fn check_names(&self, known: &KnownNames) -> Result<()> {
        self.condition.check_literals(&known.groups, &known.targets)?;
        let mut survey = self.survey();
        if survey.check().is_err() {
            // A plan that takes its targets one by one may not have come to those with the name.
            known.resolved.iter().for_each(|target| survey.add(&TargetData::new(target)));
        }
        survey.check()
    }
}

/// The `TargetFilter` of a resume whose journal does not hold the expression. It is asked only
/// about the targets that no earlier attempt has judged.
pub struct WithheldFilter;

impl TargetFilter for WithheldFilter {
    fn judge(&self, targets: &[Arc<Target>]) -> Vec<Verdict> {
        let msg = "No earlier attempt has judged it, and the journal does not hold the expression of \
                   --where, which may have a secret in it";
        let error = Error::new(kind::UNDECIDED, msg).hint("start a new run for this target");
        targets.iter().map(|_| Verdict::Undecided(error.clone())).collect()
    }

    fn check_names(&self, _: &KnownNames) -> Result<()> {
        Ok(())
    }
}
