//! Has the workstation's Puppet compile one manifest for each target, and answers its questions.
//!
//! The compiler is sent the code and the target's own facts. It asks for each variable, and for each
//! member of a target or a result, only as the code reads it.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use serde_json::json;
use tracing::debug;

use super::{APPLY_TASK, Manifest, helper_task, module_files};
use crate::dispatch::CatalogCompiler;
use crate::exec::{Apply, Catalog};
use crate::inventory::Inventory;
use crate::model::{
    Error, ErrorKind, Event, Events, FileEntry, Json, JsonMap, Result, Target, kind,
};
use crate::plan::Library;
use crate::plan::puppet::{TargetResources, call_puppetdb, effect_of, read_target};
use crate::plan::run::Execution;
use crate::plan::workstation_puppet::WorkstationPuppet;
use crate::project::{Project, bundled};
use crate::puppet::{Type, Value, eval_error, new, read_member};
use crate::ruby::{Codec, MessageBody, Question, Role, RubyFailure, Worker};

/// How long a compile may take if the step has no timeout.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// The modules are looked at again after a compile, but at most this often.
const SOURCE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The most warnings that one catalog's result has.
const MAX_WARNINGS: usize = 100;
/// The errors that say nothing against the code, and so keep their own kinds.
const NOT_COMPILE_ERRORS: [ErrorKind; 5] =
    [kind::UNDETERMINED, kind::NOT_RESUMABLE, kind::NO_PUPPET, kind::SOURCE_CHANGED, kind::TIMEOUT];

/// Compiles one manifest for any number of targets.
pub struct BlockCompiler {
    manifest: Rc<Manifest>,
    /// The manifest's file as an absolute path, which Puppet requires.
    file: PathBuf,
    plugins: FileEntry,
    puppet: Rc<WorkstationPuppet>,
    project: Arc<Project>,
    library: Arc<Library>,
    inventory: Arc<Inventory>,
    resources: Rc<TargetResources>,
    hiera_config: Option<PathBuf>,
    events: Events,
    /// The hash of the modules and the data, and when it was taken.
    sources_sha256: RefCell<String>,
    hashed_at: Cell<Option<Instant>>,
}

impl BlockCompiler {
    pub fn new(run: &Execution, manifest: Rc<Manifest>, plugins: FileEntry) -> Self {
        let runner = run.runner;
        Self {
            file: runner.workstation.cwd.join(&manifest.file),
            manifest,
            plugins,
            puppet: runner.workstation_puppet().clone(),
            project: runner.project.clone(),
            library: runner.library.clone(),
            inventory: runner.inventory.clone(),
            resources: runner.shared.resources.clone(),
            hiera_config: runner.hiera.config_file().map(Into::into),
            events: run.dispatcher.events.clone(),
            sources_sha256: RefCell::default(),
            hashed_at: Cell::default(),
        }
    }

    /// Returns the hash of all that the catalogs may be made from, as it was a moment ago.
    pub fn sources_sha256(&self) -> String {
        if self.hashed_at.get().is_none_or(|time| time.elapsed() > SOURCE_CHECK_INTERVAL) {
            let hash = module_files::sources_sha256(&self.project, self.hiera_config.as_deref());
            self.sources_sha256.replace(hash);
            self.hashed_at.set(Some(Instant::now()));
        }
        self.sources_sha256.borrow().clone()
    }

    async fn compile_for(
        &self,
        apply: &Apply,
        target: &Arc<Target>,
        timeout: Duration,
    ) -> Result<Apply> {
        let target = &self.inventory.current(target);
        let mut codec = Codec::new(self.library.definitions(None));
        let facts = codec.encode(&(&target.facts_for_puppet()).into())?;
        let _slot = self.puppet.compile_slots.acquire().await;
        let mut worker = self.puppet.server.fork(Role::Compiler).await?;
        let started = Instant::now();
        let job = self.converse(&mut worker, &mut codec, target, &facts, apply.noop);
        let (text, warnings) = tokio::time::timeout(timeout, job).await.map_err(|_| {
            let seconds = timeout.as_secs_f64();
            let msg = format!("Nothing was run: the catalog did not compile within {seconds} s");
            Error::new(kind::TIMEOUT, msg)
                .hint("raise --timeout or the step's `timeout`, or find the function that is slow")
        })??;
        debug!(
            "{}: compiled a catalog of {} bytes in {:.3?}",
            target.name,
            text.len(),
            started.elapsed()
        );

        let mut files =
            module_files::named_files(&self.project.modules, &text, &facts.to_string())?;
        files.push(self.plugins.clone());
        if self.sources_sha256() != apply.sources_sha256 {
            let msg =
                "the modules or Hiera's data have changed during the step, so nothing was sent";
            return Err(Error::new(kind::SOURCE_CHANGED, msg).hint(
                "put them back and resume, so that all targets get the same; or start a new run",
            ));
        }
        let catalog = Catalog { json: Arc::new(text.into()), warnings };
        let task = Arc::new(helper_task(APPLY_TASK, &files)?);
        Ok(Apply { task, catalog: Some(catalog), ..apply.clone() })
    }

    /// Gives the worker its job, and answers it until it has a catalog. Returns the catalog's JSON
    /// text, and the warnings.
    async fn converse(
        &self,
        worker: &mut Worker,
        codec: &mut Codec<'_>,
        target: &Arc<Target>,
        facts: &Json,
        is_dry_run: bool,
    ) -> Result<(String, Vec<String>)> {
        let vars = self.inventory.vars(target);
        let mut variables = self.manifest.variables.clone();
        for (name, value) in &vars {
            variables.entry(name.clone()).or_insert_with(|| value.into());
        }
        let known =
            variables.iter().map(|(name, it)| (name.clone(), it.unknown().is_none().into()));
        let job = json!({
            "name": target.name,
            "code": self.manifest.code,
            "file": self.file.to_string_lossy(),
            "facts": facts,
            "variables": JsonMap::from_iter(known),
            "named": self.manifest.named,
            "dry_run": is_dry_run,
        });
        worker.send(&job).await?;
        let mut warnings = Vec::new();
        loop {
            let answer = match worker.receive().await?.body {
                MessageBody::Return { value: Json::String(text) } => return Ok((text, warnings)),
                MessageBody::Return { .. } | MessageBody::Yield(_) => {
                    return Err(eval_error("it gave no catalog", "look for a stray `return`"));
                }
                MessageBody::Failure(failure) => return Err(self.explain(failure)),
                MessageBody::Log { level, text } => {
                    self.log(target, &level, text, &mut warnings);
                    continue;
                }
                MessageBody::Variable(Question { name, .. }) => {
                    Ok(variables.get(&name).cloned().unwrap_or_default())
                }
                MessageBody::New(Question { name, arguments }) => new(
                    &Type::built_in(&name).unwrap_or_else(Type::any),
                    &codec.decode_all(&arguments)?,
                ),
                MessageBody::Member(Question { name, arguments })
                | MessageBody::Call(Question { name, arguments }) => {
                    self.answer(&name, &codec.decode_all(&arguments)?).await
                }
            };
            let reply = match answer.and_then(|value| codec.encode(&value)) {
                Ok(value) => json!({"value": value}),
                Err(error) if NOT_COMPILE_ERRORS.contains(&error.kind) => return Err(error),
                // Ruby raises it, and so adds the place in the manifest.
                Err(error) => json!({"error": {"msg": error.msg, "kind": error.kind.as_str()}}),
            };
            worker.send(&reply).await?;
        }
    }

    /// Returns a member of an object, or the value of one of the functions that a block can call.
    async fn answer(&self, name: &str, arguments: &[Value]) -> Result<Value> {
        let found = match arguments {
            _ if name.starts_with("puppetdb_") => {
                let as_data = |argument: &Value| Ok(argument.sendable()?.to_clear_json());
                let arguments = arguments.iter().map(as_data).collect::<Result<Vec<_>>>()?;
                let instance = self.manifest.puppetdb.as_deref();
                Some((&call_puppetdb(&self.inventory, name, &arguments, instance).await?).into())
            }
            [Value::Target(target), Value::String(resource_type), Value::String(title)]
                if name == "resource" =>
            {
                Some(self.resources.find(target, resource_type, title))
            }
            [Value::Target(target)] if name == "resources" => Some(self.resources.all(target)),
            [Value::Target(target)] => {
                match read_target(&self.inventory, &self.events, name, target)? {
                    Some(value) => Some(value),
                    None => read_member(name, &[Value::Target(self.inventory.current(target))])?,
                }
            }
            _ => read_member(name, arguments)?,
        };
        found.ok_or_else(|| {
            let types = Vec::from_iter(arguments.iter().map(Value::type_name)).join(", ");
            eval_error(
                format!("{name} cannot take ({types}) in an apply block"),
                "call it in the plan",
            )
        })
    }

    fn log(&self, target: &Arc<Target>, level: &str, text: String, warnings: &mut Vec<String>) {
        if !MessageBody::is_warning_level(level) {
            let target = Some(target.clone());
            self.events.emit(Event::Message { value: text.into(), verbose: true, target });
        } else if warnings.len() < MAX_WARNINGS {
            warnings.push(text);
        }
    }

    /// Returns the error for an exception in the compiler, with a hint where its cause is a common
    /// one.
    fn explain(&self, failure: RubyFailure) -> Error {
        let RubyFailure { text, file, line, .. } = failure;
        let quoted_after = |phrase| text.split_once(phrase)?.1.split('\'').next();
        let plan_function =
            quoted_after("Unknown function: '").filter(|it| effect_of(it).is_some());
        let hint = plan_function.map(|name| {
            format!("{name} is for plans; call it before the block, and use its value inside")
        });
        let module = [
            quoted_after("Unknown function: '").and_then(bundled::of_function),
            quoted_after("Unknown resource type: '").and_then(bundled::of_resource_type),
        ];
        let class = ["Could not find class ", "Could not find declared class "]
            .into_iter()
            .find_map(|phrase| text.split_once(phrase)?.1.split(' ').next());
        let namespace = class.or_else(|| quoted_after("Unknown resource type: '"));
        let namespace = namespace.and_then(|name| name.split("::").find(|part| !part.is_empty()));
        let module = module.into_iter().flatten().map(|module| module.name).chain(namespace).next();
        let hint = hint.or_else(|| self.project.modules.hint_to_install(module?));
        let mut error = Error::new(kind::APPLY, &text).hint_if(hint);
        if let Some((file, line)) = file.zip(line) {
            error = error.detail("file", file).detail("line", line);
        }
        error
    }
}

impl CatalogCompiler for BlockCompiler {
    fn compile<'a>(
        &'a self,
        apply: &'a Apply,
        target: &'a Arc<Target>,
        timeout: Option<Duration>,
    ) -> LocalBoxFuture<'a, Result<Apply>> {
        Box::pin(async move {
            let compiled =
                self.compile_for(apply, target, timeout.unwrap_or(DEFAULT_TIMEOUT)).await;
            compiled.map_err(|error| {
                if NOT_COMPILE_ERRORS.contains(&error.kind) {
                    return error;
                }
                error
                    .with_kind(kind::APPLY)
                    .context(format!("Apply failed to compile for {}", target.name))
            })
        })
    }
}
