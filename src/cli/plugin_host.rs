//! Lends the inventory's plugins the terminal and an executor.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::exec::{Action, Attempt, Executor, Request, Settings};
use crate::inventory::PluginHost;
use crate::model::{
    Error, Events, Json, JsonMap, Result, Secret, Target, Value, Workstation, kind,
};
use crate::project::Project;
use crate::{output, task};

const TASK_TIME_LIMIT: Duration = Duration::from_secs(600);
/// A cloud's whole list of machines is one answer.
const MAX_ANSWER: usize = 256 << 20;

pub struct Host {
    project: Arc<Project>,
    workstation: Arc<Workstation>,
    settings: Settings,
    events: Events,
}

impl Host {
    pub fn new(
        project: Arc<Project>,
        workstation: Arc<Workstation>,
        run: Settings,
        events: Events,
    ) -> Self {
        let settings = Settings { max_output: MAX_ANSWER, stream: false, ..run };
        Self { project, workstation, settings, events }
    }
}

impl PluginHost for Host {
    fn prompt(&self, message: &str) -> Result<Secret> {
        output::prompt(message)
    }

    fn run_task(&self, name: &str, arguments: JsonMap, meta: JsonMap) -> Result<JsonMap> {
        let task = Arc::new(task::load(name, &self.project.modules, &self.events)?);
        let arguments =
            arguments.into_iter().map(|(name, value)| (name, Value::from(value))).collect();
        let arguments = task.signature.bind(arguments, |_| None)?;
        let action = Action::Task { task, arguments, meta, noop: false };
        // What it prints may be secret, so nobody is shown its events.
        let executor =
            Executor::new(self.settings.clone(), self.workstation.clone(), Events::discarded());
        let target = Arc::new(Target::workstation(&self.workstation));
        action.check(std::slice::from_ref(&target))?;
        let running = executor.perform(Attempt {
            request: Arc::new(Request { action, run_as: None }),
            target,
            since: Instant::now(),
            timeout: Some(TASK_TIME_LIMIT),
            further: 0,
            gate: Box::pin(async { true }),
        });
        // The inventory is asked for targets from inside expressions, which cannot be suspended.
        let result =
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(running));
        match result.error().and_then(|error| error.get("msg")).and_then(Json::as_str) {
            Some(msg) => {
                Err(Error::new(kind::PLUGIN, format!("the plugin's task {name} failed: {msg}"))
                    .hint(format!(
                        "try it by itself: `volley task run {name} --targets localhost`"
                    )))
            }
            None => Ok(result.value),
        }
    }
}
