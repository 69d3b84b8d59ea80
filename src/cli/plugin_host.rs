//! Lets the inventory's plugins ask the operator, run tasks on the workstation, and reach PuppetDB.

use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use tokio::time::Instant;

use crate::exec::{
    Action, ConnectOptions, Delivery, DirectExecutor, Executor, Request, RunContext, Settings,
};
use crate::inventory::{PluginCache, PluginHost};
use crate::model::secret::SecretKind;
use crate::model::{
    Error, Events, Json, JsonMap, Result, Secret, Target, Value, Workstation, kind,
};
use crate::project::Project;
use crate::puppetdb::Instances;
use crate::{output, task};

const TASK_TIMEOUT: Duration = Duration::from_secs(600);
/// The most output that a plugin's task may have. A cloud's whole list of machines is one answer.
const MAX_ANSWER: usize = 256 << 20;

/// The `PluginHost` of a real command, which uses the terminal and an executor of its own.
pub struct LocalPluginHost {
    project: Arc<Project>,
    workstation: Arc<Workstation>,
    puppetdb: Arc<Instances>,
    settings: Settings,
    run: RunContext,
    cache: PluginCache,
}

impl LocalPluginHost {
    pub fn new(
        project: Arc<Project>,
        workstation: Arc<Workstation>,
        puppetdb: Arc<Instances>,
        settings: Settings,
        run: RunContext,
    ) -> Self {
        let settings = Settings { max_output: MAX_ANSWER, stream: false, ..settings };
        let cache = PluginCache::of(&project.root, &workstation);
        cache.remove_expired();
        Self { project, workstation, puppetdb, settings, run, cache }
    }
}

impl PluginHost for LocalPluginHost {
    fn cache(&self) -> Option<&PluginCache> {
        Some(&self.cache)
    }

    fn may_decrypt(&self) -> bool {
        true
    }

    fn prompt(&self, message: &str) -> Result<Secret> {
        let answer = output::prompt(message)?;
        // It is typed without echo, but it may be no more than a user's name.
        self.run.events.secrets().learn(SecretKind::Guessed, [answer.expose_secret().to_owned()]);
        Ok(answer)
    }

    fn puppetdb_instances(&self) -> Result<&Instances> {
        Ok(&self.puppetdb)
    }

    fn run_task(&self, name: &str, arguments: JsonMap, meta: JsonMap) -> Result<JsonMap> {
        let task = Arc::new(task::load(name, &self.project.modules, &self.run.events)?);
        let arguments =
            arguments.into_iter().map(|(name, value)| (name, Value::from(value))).collect();
        let arguments = task.signature.bind(arguments, |_| None)?;
        let action = Action::Task { task, arguments, meta, noop: false };
        // What it prints may be secret, so nobody is shown its events.
        let run = RunContext { events: Events::discarded(), ..self.run.clone() };
        let executor = DirectExecutor::new(self.settings.clone(), self.workstation.clone(), &run);
        let mut target = Target::workstation(&self.workstation);
        target
            .transport
            .offer_local_ruby(|| self.project.config.apply.find_ruby(&self.workstation));
        let target = Arc::new(target);
        action.check(std::slice::from_ref(&target))?;
        let request = Arc::new(Request { action, run_as: None });
        let options =
            ConnectOptions { request, target, since: Instant::now(), upcoming_actions: 0 };
        let running =
            async { Ok(executor.connect(options).await?.send(None, Some(TASK_TIMEOUT)).await) };
        let failed = |msg: &str| {
            Error::new(kind::PLUGIN, format!("the plugin's task {name} failed: {msg}"))
                .hint(format!("try it by itself: `volley task run {name} --targets localhost`"))
        };
        // The inventory is asked for targets from inside expressions, which cannot be suspended.
        let delivery: Result<Delivery> =
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(running));
        let result = match delivery.map_err(|error| failed(&error.msg))? {
            Delivery::Finished(result) | Delivery::LinkLost(result) => result,
            Delivery::CannotKeep => return Err(failed("it was not started")),
        };
        match result.error().and_then(|error| error.get("msg")).and_then(Json::as_str) {
            Some(msg) => Err(failed(msg)),
            None => Ok(result.value),
        }
    }
}
