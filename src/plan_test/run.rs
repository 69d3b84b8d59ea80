//! Runs tests, one after another.
//!
//! Plans, tasks and templates are loaded once for all of them. Each test has its own inventory,
//! workstation, secrets and clock.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::call::FileNames;
use super::executor::InMemoryExecutor;
use super::files::TestFile;
use super::invalid;
use super::judge::{Ending, Judge};
use super::names::{NameResolver, learn_if_sensitive, place_of_parameter};
use super::observed::Observed;
use super::parse::{Test, name_of, parse_test};
use super::result::{TestResult, Trace, Verdict};
use super::stubs::Stubs;
use crate::dispatch::{Attempt, Dispatcher, Mode, Setup};
use crate::exec::{Interrupt, Limits, RunContext};
use crate::hiera::Hiera;
use crate::inventory::{self, Inventory, Vault};
use crate::journal::{self, RunInvocation, Subject};
use crate::model::secret::SharedSecrets;
use crate::model::{
    Error, Errors, Event, Events, Hash, Result, Value, Workstation, describe_io, kind,
};
use crate::plan::{self, CheckOptions, CheckPhase, Library, Plan, PlanRunner};
use crate::project::Project;
use crate::yaml::Node;

/// The real time that one test may take. A plan that only loops makes no call to be counted.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// The folder that `~` stands for, from the project's.
const HOME: &str = "tests/home";
const USER: &str = "tester";
/// A stub's `unreachable` stands for a target that stays away, so no link is tried again.
const LIMITS: Limits = Limits {
    wanted_concurrency: 100,
    open_files: usize::MAX,
    timeout: None,
    reconnect_timeout: Duration::ZERO,
};

/// All that the tests of one command have in common.
pub struct Suite {
    pub project: Arc<Project>,
    /// The inventory for a test that has none of its own, and its file.
    pub inventory: Result<(Option<Node>, Option<PathBuf>)>,
    /// A vault that decrypts nothing.
    pub vault: Arc<Vault>,
    pub hiera_config: Option<PathBuf>,
    /// Only the tests whose names hold this text are run.
    pub filter: Option<String>,
    /// Whether a test that passes keeps its trace too.
    pub keeps_all_traces: bool,
}

/// A suite while it runs, with what it has loaded.
struct SuiteRun<'a> {
    suite: &'a Suite,
    library: Arc<Library>,
    /// The secrets that the library's lookups have come across, in any test.
    library_secrets: SharedSecrets,
    files: Arc<FileNames>,
    /// This is given the interrupt of each test as that starts.
    watchdog: mpsc::Sender<Interrupt>,
}

/// One test while it runs.
struct TestRun<'a> {
    shared: &'a SuiteRun<'a>,
    file: &'a Path,
    context: RunContext,
    stubs: Stubs,
    observed: Arc<Mutex<Observed>>,
    /// The secrets to be masked in the result. They are kept apart from the run's own, which must be
    /// no more than a real run would know.
    secrets: &'a SharedSecrets,
}

impl Suite {
    /// Runs the tests of these files. The thread must have no Tokio runtime, and a stack that is large
    /// enough for plans.
    pub fn run(&self, files: &[TestFile]) -> Vec<TestResult> {
        let (watchdog, started_tests) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(move || end_slow_tests(&started_tests));
            let events = Events::discarded();
            let run = SuiteRun {
                suite: self,
                library_secrets: events.secrets().clone(),
                library: Arc::new(Library::new(self.project.modules.clone(), events)),
                files: Arc::new(FileNames::of(&self.project)),
                watchdog,
            };
            files.iter().flat_map(|file| run.run_file(file)).collect()
        })
    }
}

/// Interrupts each test that has not ended within the time limit.
fn end_slow_tests(started_tests: &Receiver<Interrupt>) {
    let mut running = Interrupt::default();
    loop {
        match started_tests.recv_timeout(TIME_LIMIT) {
            Ok(next) => running = next,
            Err(RecvTimeoutError::Timeout) => while !running.request() {},
            Err(RecvTimeoutError::Disconnected) => return,
        }
    }
}

impl SuiteRun<'_> {
    fn run_file(&self, file: &TestFile) -> Vec<TestResult> {
        let path = &file.path;
        let tests = match &file.tests {
            Ok(tests) => tests,
            Err(error) => {
                return vec![result_of("the whole file".into(), path, 1, |_| Err(error.clone()))];
            }
        };
        let mut names = HashSet::new();
        let mut results = Vec::new();
        for node in tests {
            let line = node.span.line_column().0;
            let name = name_of(node).map_or_else(|| format!("the test on line {line}"), Into::into);
            let is_repeated = !names.insert(name.clone());
            if self.suite.filter.as_ref().is_some_and(|text| !name.contains(text)) {
                continue;
            }
            results.push(result_of(name, path, line, |secrets| {
                if is_repeated {
                    let error =
                        invalid("an earlier test of this file has the same name", &node.span);
                    return Err(error.hint("give each test a `name` of its own"));
                }
                self.run_test(parse_test(node)?, path, secrets)
            }));
        }
        results
    }

    fn run_test(&self, test: Test, file: &Path, secrets: &SharedSecrets) -> Result<Judgement> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let runtime = runtime.map_err(|error| {
            Error::new(kind::GENERIC, format!("cannot start the test: {}", describe_io(&error)))
        })?;
        runtime.block_on(async {
            let run = TestRun::new(self, &test, file, secrets);
            let _ = self.watchdog.send(run.context.interrupt.clone());
            let judgement = Box::pin(run.run(test)).await;
            run.keep_secrets();
            judgement
        })
    }
}

/// The expectations of a test that do not hold, and its trace if that is wanted.
type Judgement = (Vec<Error>, Option<Trace>);

/// Calls `run` with an empty set of secrets, and returns the result of the test that it runs.
fn result_of(
    name: String,
    file: &Path,
    line: usize,
    run: impl FnOnce(&SharedSecrets) -> Result<Judgement>,
) -> TestResult {
    let started = Instant::now();
    let secrets = SharedSecrets::default();
    let (verdict, errors, trace) = match run(&secrets) {
        Ok((errors, trace)) if errors.is_empty() => (Verdict::Passed, errors, trace),
        Ok((errors, trace)) => (Verdict::Failed, errors, trace),
        Err(error) => (Verdict::Invalid, error.into_each(), None),
    };
    let duration = started.elapsed();
    TestResult { name, file: file.into(), line, verdict, duration, errors, secrets, trace }
}

impl<'a> TestRun<'a> {
    fn new(shared: &'a SuiteRun, test: &Test, file: &'a Path, secrets: &'a SharedSecrets) -> Self {
        let interrupt = Interrupt::default();
        let variables = test.env.keys().cloned().collect();
        let stubs = Stubs::new(interrupt.clone(), shared.files.clone(), variables);
        let observed = Arc::<Mutex<Observed>>::default();
        let events = Events::with_handler({
            let stubs = stubs.clone();
            let observed = observed.clone();
            move |event| match event {
                Event::Question { text, answer, .. } => {
                    let _ = stubs.answer_question(&text).map(|typed| answer.send(typed));
                }
                event => observed.lock().unwrap_or_else(PoisonError::into_inner).add(&event),
            }
        });
        for (name, value) in &test.env {
            events.secrets().learn_guesses(name, &value.as_str().into());
        }
        let wanted_concurrency =
            shared.suite.project.config.concurrency.unwrap_or(LIMITS.wanted_concurrency);
        let context =
            RunContext { events, interrupt, limits: Limits { wanted_concurrency, ..LIMITS } };
        Self { shared, file, context, stubs, observed, secrets }
    }

    /// Adds the secrets that the run has come to know to those of the result.
    fn keep_secrets(&self) {
        self.secrets.learn_all(&self.context.events.secrets().current());
        self.secrets.learn_all(&self.shared.library_secrets.current());
    }

    /// Runs the plan, and judges what it did. Fails if the test itself has a mistake.
    async fn run(&self, mut test: Test) -> Result<Judgement> {
        let place = test.plan.span.clone();
        let plan = self.shared.library.plan_with_errors(test.plan.text("'plan'")?, None);
        let plan = plan.map_err(|error| error.at(&place))?;
        for (name, entry) in test.parameters.iter().flat_map(Node::entries) {
            learn_if_sensitive(&plan.signature, name, &entry.value, self.secrets);
        }
        plan.require_runnable()?;
        self.stubs.set(test.stubs.clone());
        let runner = self.runner(&test)?;
        let mut names = NameResolver {
            runner: &runner,
            files: &self.shared.files,
            secrets: self.secrets,
            unknown_targets: Vec::new(),
        };
        // Looking up a name that the inventory lacks adds a target of that name.
        runner.inventory.with_changes_undone(async { names.resolve(&mut test) }).await?;
        self.stubs.set(test.stubs.clone());

        let arguments = given_arguments(&test, &plan)?;
        let ending =
            self.run_plan(&runner, &plan, arguments, &test).await.unwrap_or_else(|error| Ending {
                has_succeeded: false,
                value: Value::Null,
                error: Some(error),
            });
        let (calls, stop_reason) = self.stubs.finish();
        let stop_reason =
            stop_reason.or_else(|| self.context.interrupt.is_stopping().then(too_slow));
        let mut observed =
            std::mem::take(&mut *self.observed.lock().unwrap_or_else(PoisonError::into_inner));
        observed.add_stubbed_plans(&calls);
        if stop_reason.is_none() {
            let was_made = |name: &String| {
                observed.has_target(name) || calls.iter().any(|it| it.call.targets.contains(name))
            };
            let never_made = names.unknown_targets.into_iter().filter(|(name, _)| !was_made(name));
            Errors::gather(never_made.map(|(_, error)| Err::<(), _>(error)))?;
        }

        self.keep_secrets();
        let secrets = self.secrets;
        let judge =
            Judge { test: &test, ending: &ending, calls: &calls, observed: &observed, secrets };
        let was_stopped = stop_reason.is_some();
        let errors = stop_reason.map_or_else(|| judge.unmet_expectations(), |reason| vec![reason]);
        let keeps_trace = !errors.is_empty() || self.shared.suite.keeps_all_traces;
        Ok((errors, keeps_trace.then(|| judge.trace(was_stopped))))
    }

    /// Returns a runner that sees nothing of this machine's user, folder and environment, so that a
    /// test has the same outcome everywhere.
    fn runner(&self, test: &Test) -> Result<PlanRunner> {
        let Suite { project, hiera_config, .. } = self.shared.suite;
        let mut env = test.env.clone();
        env.insert("VOLLEY_SYSTEM_SSH_CONFIG".into(), "/dev/null".into());
        let home = project.root.join(HOME);
        let workstation =
            Arc::new(Workstation { cwd: project.root.clone(), home, user: USER.into(), env });
        let runner = PlanRunner {
            library: self.shared.library.clone(),
            inventory: Arc::new(self.inventory(test, &workstation)?),
            project: project.clone(),
            workstation,
            hiera: Hiera::new(hiera_config.clone(), project),
            tags: Default::default(),
            shared: Default::default(),
        };
        Ok(runner.with_stubs(Rc::new(self.stubs.clone())))
    }

    /// Reads the test's inventory as a check does, which runs no program and fetches no password.
    fn inventory(&self, test: &Test, workstation: &Arc<Workstation>) -> Result<Inventory> {
        let suite = self.shared.suite;
        let events = &self.context.events;
        let (document, file) = match &test.inventory {
            None => suite.inventory.clone()?,
            Some(node) if let Some(path) = node.as_str() => {
                let path = self.file.with_file_name("").join(path);
                let document = inventory::read_either(&path, &suite.vault, events);
                (Some(document.map_err(|error| error.at(&node.span))?), Some(path))
            }
            Some(node) => (Some(node.clone()), None),
        };
        let (inventory, errors) = Inventory::load_for_check(inventory::Inputs {
            document,
            file,
            unread: None,
            flags: inventory::Flags { transport: None, options: Default::default() },
            project: suite.project.clone(),
            workstation: workstation.clone(),
            host: Box::new(self.stubs.clone()),
            evaluate_jinja: plan::evaluate_inventory_variable,
            vault: suite.vault.clone(),
            events: events.clone(),
            narrowing: Default::default(),
            pinned: Default::default(),
        })?;
        errors.finish().map(|()| inventory)
    }

    /// Does what `plan run` does. Fails if that would refuse the plan before its first step.
    async fn run_plan(
        &self,
        runner: &PlanRunner,
        plan: &Plan,
        given: Hash,
        test: &Test,
    ) -> Result<Ending> {
        let written = test.parameters.as_ref().unwrap_or(&test.plan);
        let arguments = plan.signature.bind(given, |name| place_of_parameter(written, name))?;
        if let Some(targets) = &test.targets {
            runner.inventory.select(&targets.expressions)?;
        }
        let options = CheckOptions { phase: CheckPhase::BeforeRun, knows_targets: true };
        let found = runner.check(plan, &plan.variables(arguments.clone()), options).errors;
        // The check cannot tell whether a PuppetDB is set up, and a test needs none.
        let certain = found.all().iter().filter(|error| error.kind != kind::UNDETERMINED);
        Errors::gather(certain.cloned().map(Err::<(), _>))?;

        let setup = Setup {
            mode: if test.is_dry_run { Mode::DryRun } else { Mode::Real },
            executor: Rc::new(InMemoryExecutor(Rc::new(self.stubs.clone()))),
            context: self.context.clone(),
            inventory: runner.inventory.clone(),
            overrides: Default::default(),
            given_secrets: Vec::new(),
            hasher: Rc::default(),
            claims: None,
            operator: USER.into(),
        };
        let work = async |dispatcher: &Dispatcher| {
            dispatcher.learn_secrets(arguments.values().flat_map(Value::secrets).collect());
            runner.run(plan, arguments.clone(), dispatcher).await
        };
        let outcome = Attempt::first(setup).run(Rc::default(), invocation(plan), &work).await?;
        Ok(Ending {
            has_succeeded: outcome.ending == journal::Ending::Succeeded && outcome.error.is_none(),
            value: outcome.value,
            error: outcome.error,
        })
    }
}

/// Returns the test's parameters, with its targets among them as `--targets` would put them.
fn given_arguments(test: &Test, plan: &Plan) -> Result<Hash> {
    let entries = test.parameters.iter().flat_map(Node::entries);
    let mut given = Hash::from_iter(entries.map(|(name, it)| (name.clone(), it.value.to_value())));
    let Some(targets) = &test.targets else {
        let parameter = plan.targets_parameter().and_then(|name| plan.signature.parameter(name));
        if parameter.is_some_and(|it| it.required && !given.contains_key(&it.name)) {
            let msg = format!("the plan {} needs targets", plan.name);
            return Err(invalid(msg, &test.plan.span).hint("give the test `targets`"));
        }
        return Ok(given);
    };
    if plan.targets_parameter().is_none() {
        let msg = format!("the plan {} has no `targets` parameter", plan.name);
        return Err(invalid(msg, &targets.place).hint("its steps name their own; leave this out"));
    }
    let text = if inventory::has_operators(&targets.expressions) {
        Vec::from_iter(targets.names.iter().cloned()).join(",")
    } else {
        inventory::canonical(&targets.expressions)
    };
    plan.add_targets_argument(&mut given, Value::String(text))
        .map_err(|it| it.at(&targets.place))?;
    Ok(given)
}

fn too_slow() -> Error {
    let msg = format!("the plan was stopped after {} s of real time", TIME_LIMIT.as_secs());
    Error::new(kind::TEST_FAILURE, msg).hint("look for a loop whose condition never holds")
}

/// Returns what a journal would record of the command line.
fn invocation(plan: &Plan) -> RunInvocation {
    RunInvocation {
        volley: env!("CARGO_PKG_VERSION").into(),
        user: USER.into(),
        folder: PathBuf::new(),
        subject: Subject::Plan(plan.name.clone()),
        parameters: Default::default(),
        withheld: Vec::new(),
        variables: Vec::new(),
        targets: None,
        limit: None,
        exclude: String::new(),
        flags: Vec::new(),
    }
}
