//! Plans in the Puppet language, and Bolt's functions for them.

mod actions;
mod blocks;
mod fiber;
mod load;
mod lookup;
mod options;
mod prompt;
mod targets;
mod workstation;

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::Arc;

pub use actions::{is_action, texts_before_targets};
pub use load::load;
pub use options::{check_option, check_option_value, check_step_parameter, ignored_option};

use super::run::Run;
use super::run::frame::{Context, Failure, Frame};
use super::syntax::code::{Code, in_yaml};
use super::{Plan, Runner};
use crate::model::{Error, Hash, Result, Source, StepPath, Value, kind};
use crate::project::read_source;
use crate::puppet::{self, Evaluator, Lambda, Scope, Stop, Usage, usages};

pub const USAGES: &[Usage] = usages![
    "Target(uri or {name, uri, alias, config, vars, facts, features})",
    "Timestamp()",
    "add_facts(target, facts)",
    "add_to_group(targets, group)",
    "alert(values...)",
    "apply()",
    "apply_prep()",
    "background([name]) || {}",
    "binary_file(file)",
    "catch_errors([kinds]) || {}",
    "config(target)",
    "contain()",
    "create_resources()",
    "crit(values...)",
    "ctrl::do_until([{limit, interval}]) || {}",
    "ctrl::sleep(seconds)",
    "debug(values...)",
    "dir::children(folder)",
    "download_file(source, destination, targets, [description], [options])",
    "emerg(values...)",
    "err(values...)",
    "facts(target)",
    "fail_plan(message, [kind], [details], [issue_code]), or fail_plan(error)",
    "features(target)",
    "file(files...)",
    "file::delete(path)",
    "file::exists(file)",
    "file::join(parts...)",
    "file::read(file)",
    "file::readable(file)",
    "file::write(path, content)",
    "find_file(files...)",
    "find_template(files...)",
    "get_module_path(module)",
    "get_resources()",
    "get_target(target)",
    "get_targets(targets)",
    "include()",
    "info(values...)",
    "inline_template()",
    "loadjson(file, [default])",
    "loadyaml(file, [default])",
    "log::debug(value)",
    "log::error(value)",
    "log::fatal(value)",
    "log::info(value)",
    "log::trace(value)",
    "log::warn(value)",
    "lookup(key, [Type], [merge], [default]), or lookup(key, {value_type, merge, default_value})",
    "module_directory(module)",
    "notice(values...)",
    "out::message(value)",
    "out::verbose(value)",
    "parallelize(array) |$item| {}",
    "password(target)",
    "prompt(message, [{sensitive, default}])",
    "prompt::menu(message, choices, [{default}])",
    "puppetdb_command()",
    "puppetdb_fact()",
    "puppetdb_query()",
    "realize()",
    "remove_from_group(target, group)",
    "require()",
    "resolve_references(data)",
    "resource()",
    "run_command(command, targets, [description], [options])",
    "run_container()",
    "run_plan(plan, [targets], [parameters])",
    "run_script(script, targets, [description], [options])",
    "run_task(task, targets, [description], [parameters])",
    "run_task_with(task, targets, [description], [options]) |$target| {}",
    "set_config(target, key or [keys], value)",
    "set_feature(target, feature, [is_on])",
    "set_resources()",
    "set_var(target, name, value)",
    "system::env(name)",
    "template()",
    "transport_config(target)",
    "upload_file(source, destination, targets, [description], [options])",
    "vars(target)",
    "wait([futures], [timeout], [options])",
    "wait_until_available(targets, [{wait_time, retry_interval, description}])",
    "warning(values...)",
    "without_default_logging() || {}",
    "write_file(content, destination, targets, [options])",
];

/// What all the Puppet code of a run has in common, through a rehearsal and the pass after it.
#[derive(Default)]
pub struct Shared {
    /// So that a resume asks nothing twice.
    answers: RefCell<HashMap<String, puppet::Value>>,
    /// One question at a time.
    terminal: tokio::sync::Mutex<()>,
    fibers: Cell<usize>,
}

/// For the functions that Volley knows only by name.
pub fn refuse_absent(name: &str) -> Result<()> {
    let (needs, hint) = match name {
        "apply" | "apply_prep" | "contain" | "create_resources" | "get_resources" | "include"
        | "realize" | "require" | "resource" | "set_resources" => (
            "Puppet's catalog",
            "use a task such as `package`, `service` or `file`, or run `puppet apply` with \
             run_command",
        ),
        "puppetdb_command" | "puppetdb_fact" | "puppetdb_query" => {
            ("PuppetDB", "query it in a task for localhost, or pass the names in --targets")
        }
        "run_container" => {
            ("a container transport", "run docker or podman on localhost with run_command")
        }
        "template" | "inline_template" => ("Ruby", "rewrite the template as EPP, and call epp()"),
        _ => return Ok(()),
    };
    Err(Error::new(kind::UNSUPPORTED, format!("{name} needs {needs}, which Volley does not have"))
        .hint(hint))
}

pub fn template(runner: &Runner, plan: Option<&Plan>, reference: &str) -> Result<Arc<Source>> {
    if reference.starts_with('/') {
        return read_source(reference.as_ref());
    }
    let modules = runner.library.modules(plan);
    modules
        .find_template(&format!("{reference}.epp"))
        .or_else(|_| modules.find_template(reference))?
        .source()
}

impl Run<'_> {
    pub async fn puppet(
        &self,
        plan: &Plan,
        lambda: &Lambda,
        arguments: &Hash,
        context: Context<'_>,
        parent: &StepPath,
    ) -> Result<Value, Failure> {
        let (scope, is_outermost) = (Scope::default(), context.depth == 0);
        let arguments =
            arguments.iter().map(|(name, value)| (name.as_str().into(), value.into())).collect();
        let work = async |evaluator: Evaluator<'_>| {
            evaluator
                .bind_by_name(&format!("the plan {}", plan.name), lambda, &arguments, &scope)
                .await?;
            // Only `return` gives a plan a value.
            evaluator
                .block(&lambda.body, &scope)
                .await
                .map(|_| puppet::Value::Undef)
                .or_else(Stop::returned)
        };
        let value = fiber::drive(self, plan, context, parent.clone(), work).await?;
        match value.require_whole() {
            Err(error)
                if error.kind == kind::UNDETERMINED
                    && (is_outermost || value.clone().known().is_err()) =>
            {
                Err(error.into())
            }
            _ => Ok(value.to_model()),
        }
    }

    /// For the deferred code of a YAML plan.
    pub async fn code(
        &self,
        code: &Code,
        frame: &Frame<'_>,
        parent: StepPath,
    ) -> Result<puppet::Value> {
        let scope = code.scope(&frame.scope);
        let work = async |evaluator: Evaluator<'_>| {
            evaluator.block(&code.statements, &scope).await.or_else(Stop::returned)
        };
        fiber::drive(self, frame.plan, frame.context.clone(), parent, work)
            .await
            .map_err(|error| in_yaml(error).at(&code.span))
    }
}
