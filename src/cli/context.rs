//! Builds the inventory and the executor from the project and the flags.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde_json::json;

use super::args::Flags;
use super::args::flags::switch;
use super::plugin_host::Host;
use super::system;
use super::target_selection::TargetSelection;
use crate::dispatch::ResumeOverrides;
use crate::exec::{self, DirectExecutor, Interrupt, Limits, RunContext};
use crate::inventory::{self, Inventory, Narrowing};
use crate::journal::{Journal, ResumeState, RunInvocation, Store};
use crate::model::{Error, Events, Result, Source, Warning, Workstation, kind};
use crate::output::prompt;
use crate::plan;
use crate::project::Project;
use crate::yaml::{Document, Node};

const DEFAULT_CONCURRENCY: usize = 100;
const DEFAULT_RECONNECT_SECONDS: u32 = 60;

pub struct Context<'a> {
    pub flags: &'a Flags,
    /// Those that a resume needs.
    pub kept_flags: &'a [String],
    pub resumed: Option<Resumed>,
    pub workstation: Arc<Workstation>,
    pub project: Arc<Project>,
    pub events: Events,
}

/// A run that has been taken over.
pub struct Resumed {
    pub journal: Rc<Journal>,
    pub recorded: ResumeState,
    pub overrides: ResumeOverrides,
}

impl Context<'_> {
    /// How the run that is being resumed was last started.
    pub fn earlier(&self) -> Option<&RunInvocation> {
        self.resumed.as_ref()?.recorded.invocation.as_ref()
    }

    pub fn store(&self) -> Store {
        Store::of(&self.project.root, &self.workstation)
    }

    pub fn default_inventory(&self) -> PathBuf {
        self.project.root.join("inventory.yaml")
    }

    /// Asks for any passwords that the flags call for.
    pub fn inventory(&self, choice: &TargetSelection) -> Result<Inventory> {
        Inventory::load(self.inventory_inputs(self.inventory_document()?, choice, true)?)
    }

    pub fn inventory_inputs(
        &self,
        (document, file): (Option<Node>, Option<PathBuf>),
        choice: &TargetSelection,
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
            events: self.events.clone(),
            narrowing: Narrowing::new(choice.limit.as_deref(), &choice.exclude),
            pinned: self.resumed.as_ref().map(|it| it.recorded.members.clone()).unwrap_or_default(),
        })
    }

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

    pub fn executor(&self, is_plan: bool, run: &RunContext) -> DirectExecutor {
        let settings = exec::Settings { is_plan, ..self.settings() };
        DirectExecutor::new(settings, self.workstation.clone(), run)
    }

    pub fn plugin_host(&self) -> Box<Host> {
        let (project, workstation) = (self.project.clone(), self.workstation.clone());
        Box::new(Host::new(project, workstation, self.settings(), self.run_context()))
    }

    fn settings(&self) -> exec::Settings {
        let (run, config) = (&self.flags.run, &self.project.config);
        exec::Settings {
            max_output: run.max_output,
            stream: run.stream || config.stream == Some(true),
            script_interpreter: config.script_interpreter,
            is_plan: false,
        }
    }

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
        let read = |file: &PathBuf| inventory::read_either(file, &self.events);
        Ok((file.as_ref().map(read).transpose()?, file))
    }

    /// For a project without an inventory: what to say of a file that seems to be meant as one.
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
