//! Builds the inventory and the executor from the project and the flags.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::json;

use super::args::Flags;
use super::args::flags::switch;
use super::executors::Executors;
use super::plugin_host::LocalPluginHost;
use super::run::rollback::PendingRollback;
use super::system;
use super::target_selection::TargetSelection;
use super::where_filter::WhereFilter;
use crate::dispatch::ResumeOverrides;
use crate::exec::{self, Interrupt, Limits, RunContext};
use crate::hiera::Hiera;
use crate::inventory::{self, Inventory, Narrowing, References, Vault};
use crate::journal::{Journal, ResumeState, RunInvocation, Store};
use crate::model::{Error, Events, Result, Source, Warning, Workstation, kind};
use crate::output::prompt;
use crate::plan;
use crate::project::Project;
use crate::puppetdb::Instances;
use crate::workers::RoutingExecutor;
use crate::yaml::{Document, Node};

const DEFAULT_CONCURRENCY: usize = 100;
const DEFAULT_RECONNECT_SECONDS: u32 = 60;

/// What a verb works with: its flags, the workstation and the loaded project.
pub struct Context<'a> {
    pub flags: &'a Flags,
    /// The flags that the journal keeps for a resume, as words of a command line.
    pub flags_for_resume: &'a [String],
    /// The run that is being resumed, if this is a resume.
    pub resumed: Option<ResumedRun>,
    pub workstation: Arc<Workstation>,
    pub project: Arc<Project>,
    pub events: Events,
    /// The PuppetDBs that all plugin hosts share. It starts empty.
    pub puppetdb: OnceCell<Arc<Instances>>,
    pub vault: Arc<Vault>,
}

/// Returns the `Vault` with the passwords that the flags name. None of them is read yet.
pub fn vault(flags: &Flags, workstation: &Arc<Workstation>) -> Vault {
    let files = flags.common.vault_password_file.iter();
    let files = files.map(|file| workstation.expand(file, &workstation.cwd));
    Vault::new(files.collect(), flags.common.vault_password_prompt.then_some(prompt), workstation)
}

/// A run whose journal has been locked and read, in order to resume it or to undo it.
pub struct ResumedRun {
    pub journal: Rc<Journal>,
    pub recorded: ResumeState,
    pub overrides: ResumeOverrides,
    /// The rollback that is to undo the run, if it is not the run itself that goes on.
    pub rollback: Option<PendingRollback>,
}

impl Context<'_> {
    /// Returns how the run that is being resumed was last started, or `None` for a new run.
    pub fn earlier_invocation(&self) -> Option<&RunInvocation> {
        self.resumed.as_ref()?.recorded.invocation.as_ref()
    }

    pub fn store(&self) -> Store {
        Store::of(&self.project.root, &self.workstation)
    }

    pub fn default_inventory(&self) -> PathBuf {
        self.project.root.join("inventory.yaml")
    }

    /// Loads the inventory, and asks for any passwords that the flags call for.
    pub fn inventory(&self, selection_flags: &TargetSelection) -> Result<Inventory> {
        Inventory::load(self.inventory_inputs(self.inventory_document()?, selection_flags, true)?)
    }

    /// Gathers all that an inventory is built from. Unless `may_ask` is set, no password is asked
    /// for, and `--where` is not applied, since that may log in to targets.
    pub fn inventory_inputs(
        &self,
        (document, file): (Option<Node>, Option<PathBuf>),
        selection_flags: &TargetSelection,
        may_ask: bool,
    ) -> Result<inventory::Inputs> {
        Ok(inventory::Inputs {
            unread: self.unread_inventory().filter(|_| file.is_none()),
            document,
            file,
            flags: self.transport_flags(may_ask)?,
            project: self.project.clone(),
            workstation: self.workstation.clone(),
            host: self.plugin_host(),
            evaluate_jinja: plan::evaluate_inventory_variable,
            vault: self.vault.clone(),
            events: self.events.clone(),
            narrowing: Narrowing::new(selection_flags.limit.as_deref(), &selection_flags.exclude)
                .with_filter(selection_flags.filter().filter(|_| may_ask)),
            pinned: self.resumed.as_ref().map(|it| it.recorded.members.clone()).unwrap_or_default(),
        })
    }

    /// Returns the limits and the interrupt of a new run. This raises the process's limit on open
    /// files.
    pub fn run_context(&self) -> RunContext {
        let run = &self.flags.run;
        let concurrency = run.concurrency.map(|it| it as usize).or(self.project.config.concurrency);
        let reconnect_timeout =
            self.flags.connection.reconnect_timeout.unwrap_or(DEFAULT_RECONNECT_SECONDS);
        let limits = Limits {
            wanted_concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
            open_files: system::raise_open_file_limit(),
            timeout: run.timeout,
            reconnect_timeout: Duration::from_secs(reconnect_timeout.into()),
        };
        RunContext { events: self.events.clone(), interrupt: Interrupt::default(), limits }
    }

    pub fn executor(&self, is_plan: bool, run: &RunContext) -> RoutingExecutor {
        self.executors().make(exec::Settings { is_plan, ..self.settings() }, run)
    }

    /// Returns an executor for actions whose output is not meant to be seen.
    pub fn silent_executor(&self, run: &RunContext) -> RoutingExecutor {
        self.executors().make(exec::Settings { stream: false, ..self.settings() }, run)
    }

    pub fn executors(&self) -> Executors {
        Executors {
            workstation: self.workstation.clone(),
            project: self.project.clone(),
            events: self.events.clone(),
            references: Arc::new(self.references()),
        }
    }

    /// Returns what resolves the plugin references in settings.
    pub fn references(&self) -> References {
        let Self { project, workstation, events, .. } = self;
        References::new(self.plugin_host(), project.clone(), workstation.clone(), events.clone())
    }

    /// Returns what judges targets by this expression of `--where`.
    pub fn where_filter(&self, expression: &str) -> Result<WhereFilter> {
        let settings = exec::Settings { stream: false, ..self.settings() };
        WhereFilter::new(expression, settings, self.executors(), self.run_context())
    }

    /// Returns the data of the hiera.yaml that the flags or the settings choose.
    pub fn hiera(&self) -> Hiera {
        let Self { flags, workstation, project, .. } = self;
        let chosen = flags.common.hiera_config.as_ref();
        let chosen = chosen.map(|file| workstation.expand(file, &workstation.cwd));
        Hiera::new(chosen.or(project.config.hiera_file.clone()), project)
    }

    pub fn plugin_host(&self) -> Box<LocalPluginHost> {
        let project = self.project.clone();
        let workstation = self.workstation.clone();
        let default_instance = self.flags.common.puppetdb.clone();
        let instances = || Instances::new(&project, &workstation, &self.events, default_instance);
        let puppetdb = self.puppetdb.get_or_init(|| instances().into()).clone();
        let run = self.run_context();
        Box::new(LocalPluginHost::new(project, workstation, puppetdb, self.settings(), run))
    }

    fn settings(&self) -> exec::Settings {
        let run = &self.flags.run;
        let config = &self.project.config;
        exec::Settings {
            max_output: run.max_output,
            stream: run.stream || config.stream == Some(true),
            script_interpreter: config.script_interpreter,
            is_plan: false,
        }
    }

    /// Reads the inventory from `$BOLT_INVENTORY`, `--inventoryfile` or the project. Returns its
    /// content and its file, if there is one.
    pub fn inventory_document(&self) -> Result<(Option<Node>, Option<PathBuf>)> {
        const VARIABLE: &str = "$BOLT_INVENTORY";
        let file = match (self.workstation.var(&VARIABLE[1..]), &self.flags.common.inventoryfile) {
            (Some(_), Some(_)) => {
                return Err(Error::new(
                    kind::CLI,
                    format!("both {VARIABLE} and --inventoryfile are set"),
                )
                .hint("unset the variable, or leave out the flag"));
            }
            (Some(text), None) => {
                let document = Document::read(&Source::new(VARIABLE, text))?.accept(&self.events);
                let hint = "it holds the inventory's text; for a file, use --inventoryfile";
                document.fields(VARIABLE).map_err(|error| error.hint(hint))?;
                return Ok((Some(document), Some(VARIABLE.into())));
            }
            (None, Some(file)) => Some(self.workstation.expand(file, &self.workstation.cwd)),
            (None, None) if self.default_inventory().exists() => Some(self.default_inventory()),
            (None, None) => {
                if let Some(msg) = self.unread_inventory() {
                    self.events.warn(Warning::new("unread_inventory", msg));
                }
                None
            }
        };
        let read = |file: &PathBuf| inventory::read_either(file, &self.vault, &self.events);
        Ok((file.as_ref().map(read).transpose()?, file))
    }

    /// Returns a warning about a file that seems to be meant as the inventory, for a project that
    /// has none.
    fn unread_inventory(&self) -> Option<&'static str> {
        if self.workstation.cwd.join("inventory.yaml").exists() {
            return Some(
                "./inventory.yaml is not read, as this folder is not the project; put a \
                 bolt-project.yaml beside it, or pass -i",
            );
        }
        let is_misnamed = self.default_inventory().with_extension("yml").exists();
        is_misnamed.then_some("inventory.yml is not read; rename it to inventory.yaml, or pass -i")
    }

    /// Returns the connection flags as options of a transport.
    fn transport_flags(&self, may_ask: bool) -> Result<inventory::Flags> {
        let flags = &self.flags.connection;
        let password =
            |given: &Option<String>, ask: bool, question: &str| -> Result<Option<String>> {
                Ok(match (ask, may_ask) {
                    (true, true) => Some(prompt(question)?.expose_secret().to_owned()),
                    // There will be one by the time that it is used.
                    (true, false) => Some(String::new()),
                    (false, _) => given.clone(),
                })
            };
        let key = flags
            .private_key
            .as_ref()
            .map(|key| self.workstation.expand(key, &self.workstation.cwd));
        let login = password(&flags.password, flags.password_prompt, "Login password")?;
        let sudo = password(&flags.sudo_password, flags.sudo_password_prompt, "Password for sudo")?;
        let options = json!({
            "user": flags.user,
            "password": login,
            "private-key": key.map(|key| key.display().to_string()),
            "host-key-check": switch(flags.host_key_check, flags.no_host_key_check),
            "run-as": flags.run_as,
            "sudo-password": sudo,
            "sudo-executable": flags.sudo_executable,
            "connect-timeout": flags.connect_timeout,
            "tty": switch(flags.tty, flags.no_tty),
            "tmpdir": flags.tmpdir,
            "cleanup": switch(flags.cleanup, flags.no_cleanup),
            "ssl": switch(flags.ssl, flags.no_ssl),
            "ssl-verify": switch(flags.ssl_verify, flags.no_ssl_verify),
            "native-ssh": switch(flags.native_ssh, flags.no_native_ssh),
            "ssh-command": flags.ssh_command,
            "copy-command": flags.copy_command,
        });
        let mut options = options.as_object().cloned().unwrap_or_default();
        options.retain(|_, value| !value.is_null());
        Ok(inventory::Flags { transport: flags.transport.clone(), options })
    }
}
