//! The functions that use the workstation's files, environment and clock.
//!
//! What a plan may well change by running, such as the time or whether a file exists, goes through
//! `Fiber::observe`, so that a resume takes the same branches. So does each change to a file, which
//! a resume therefore does not repeat.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::fiber::{Fiber, end_of_rehearsal};
use super::functions::{PlanFunction, immediate, waiting};
use super::options::seconds;
use crate::dispatch::Mode;
use crate::model::secret::{Scope, SecretKind};
use crate::model::{Error, Result, Warning, describe_io, kind};
use crate::project::{Location, read_bytes, read_yaml, unreadable};
use crate::puppet::Effect::UsesWorkstation;
use crate::puppet::Value::{self, String as Text};
use crate::puppet::{FunctionCall, Host, eval_error};
use crate::yaml::Node;

pub const FUNCTIONS: &[PlanFunction] = &[
    immediate("Timestamp()", UsesWorkstation, now),
    immediate("binary_file(file)", UsesWorkstation, binary_file),
    waiting("ctrl::sleep(seconds)", UsesWorkstation, |fiber, call| Box::pin(sleep(fiber, call))),
    immediate("dir::children(folder)", UsesWorkstation, dir_children),
    immediate("file(files...)", UsesWorkstation, file_read),
    immediate("file::delete(path)", UsesWorkstation, file_delete),
    immediate("file::exists(file)", UsesWorkstation, file_exists),
    immediate("file::join(parts...)", UsesWorkstation, file_join),
    immediate("file::read(file)", UsesWorkstation, file_read),
    immediate("file::readable(file)", UsesWorkstation, file_readable),
    immediate("file::write(path, content)", UsesWorkstation, file_write),
    immediate("find_file(files...)", UsesWorkstation, find_file),
    immediate("find_template(files...)", UsesWorkstation, find_template),
    immediate("get_module_path(module)", UsesWorkstation, module_directory),
    immediate("glob(pattern or [patterns])", UsesWorkstation, glob),
    immediate("loadjson(file, [default])", UsesWorkstation, loadjson),
    immediate("loadyaml(file, [default])", UsesWorkstation, loadyaml),
    immediate("module_directory(module)", UsesWorkstation, module_directory),
    immediate("system::env(name)", UsesWorkstation, system_env),
];

/// Returns the argument of a function that takes one string and nothing else.
fn text_argument<'c>(call: &'c FunctionCall) -> Result<&'c str> {
    let [Text(text)] = call.known_arguments()? else { return Err(call.misuse()) };
    Ok(text)
}

/// Resolves a path against the working directory.
fn local_path(fiber: &Fiber, path: &str) -> PathBuf {
    let workstation = &fiber.run.runner.workstation;
    workstation.expand(path, &workstation.cwd)
}

/// Finds a file that exists, in a module or on the workstation.
fn locate(fiber: &Fiber, reference: &str) -> Result<PathBuf> {
    let runner = fiber.run.runner;
    let modules = runner.library.modules(Some(fiber.plan));
    let (location, _) = modules.find_file(reference, &runner.workstation)?;
    Ok(PathBuf::from(location.to_string()))
}

/// Finds the first of the call's files that exists. If none does, the error is about the last.
fn locate_first(fiber: &Fiber, call: &FunctionCall) -> Result<PathBuf> {
    let references = Value::flatten(&call.arguments);
    let located = references.iter().map(|reference| locate(fiber, &reference.to_string()));
    located.reduce(Result::or).unwrap_or_else(|| Err(call.misuse()))
}

fn now(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let [] = call.known_arguments()? else { return Err(call.misuse()) };
    let now = fiber.run.runner.stubs().map_or_else(jiff::Timestamp::now, |stubs| stubs.now());
    let now = fiber.observe(call.function.name, || Ok(now.to_string().into()))?;
    Ok(now.as_str().and_then(|now| now.parse().ok()).map(Value::Timestamp).into())
}

async fn sleep(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let [duration] = call.known_arguments()? else { return Err(call.misuse()) };
    fiber.sleep(seconds(duration).ok_or_else(|| call.misuse())?).await?;
    Ok(Value::Undef)
}

fn system_env(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let name = text_argument(call)?;
    let value = fiber.run.runner.workstation.env.get(name).map(String::as_str);
    fiber.run.dispatcher.events.secrets().learn_guesses(name, &value.into());
    Ok(value.into())
}

fn file_join(_: &Fiber, call: &FunctionCall) -> Result<Value> {
    let parts @ [_, ..] = call.known_arguments()? else { return Err(call.misuse()) };
    let join = |path: String, part: String| {
        format!("{}/{}", path.trim_end_matches('/'), part.trim_start_matches('/'))
    };
    Ok(Value::flatten(parts).iter().map(Value::to_string).reduce(join).into())
}

fn file_exists(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let reference = text_argument(call)?;
    let exists =
        fiber.observe(call.function.name, || Ok(locate(fiber, reference).is_ok().into()))?;
    Ok((&exists).into())
}

fn file_readable(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let reference = text_argument(call)?;
    let is_readable = fiber.observe(call.function.name, || {
        Ok(locate(fiber, reference).is_ok_and(|path| File::open(path).is_ok()).into())
    })?;
    Ok((&is_readable).into())
}

/// Lists a folder. Unlike a file, it may be named from the root of a module.
fn dir_children(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let reference = text_argument(call)?;
    let in_module = || {
        let (module, path) = reference.split_once('/').unwrap_or((reference, ""));
        let module = fiber.run.runner.library.modules(Some(fiber.plan)).find(module)?;
        Some(module.root.join(path)).filter(Location::is_dir)
    };
    let folder =
        locate(fiber, reference).map(Location::Disk).or_else(|error| in_module().ok_or(error));
    let names = fiber.observe(call.function.name, || Ok(folder?.names().into()))?;
    Ok((&names).into())
}

fn glob(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let patterns @ [_] = call.known_arguments()? else { return Err(call.misuse()) };
    let paths = fiber.observe(call.function.name, || {
        let mut paths = Vec::new();
        for pattern in Value::flatten(patterns) {
            let pattern = pattern.as_str().ok_or_else(|| call.misuse())?;
            paths.extend(super::glob::glob(pattern, &fiber.run.runner.workstation.cwd)?);
        }
        Ok(paths.into())
    })?;
    Ok((&paths).into())
}

fn find_file(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    call.known_arguments()?;
    Ok(locate_first(fiber, call).ok().map(|path| path.display().to_string()).into())
}

fn find_template(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let references = Value::flatten(call.known_arguments()?);
    let modules = fiber.run.runner.library.modules(Some(fiber.plan));
    let found = references.iter().find_map(|it| modules.find_template(&it.to_string()).ok());
    Ok(found.map(|location| location.to_string()).into())
}

fn module_directory(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let module = fiber.run.runner.library.modules(Some(fiber.plan)).find(text_argument(call)?);
    Ok(module.map(|module| module.root.to_string()).into())
}

fn binary_file(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    Ok(Value::Binary(read(&locate(fiber, text_argument(call)?)?)?.into()))
}

fn file_read(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    call.known_arguments()?;
    let text = String::from_utf8(read(&locate_first(fiber, call)?)?).map_err(|_| {
        Error::new(kind::FILE, "this file is not UTF-8 text")
            .hint("use binary_file, or upload_file")
    })?;
    Ok(text.into())
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
    read_bytes(file, &name)
}

fn loadjson(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    load_data(fiber, call, |_| Ok(()))
}

fn loadyaml(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    load_data(fiber, call, |document| match document.find(&Node::is_misread_number) {
        Some(number) => Err(number.misread_number_error().with_kind(kind::PARAMETERS)),
        None => Ok(()),
    })
}

/// Loads a YAML or JSON file that passes `check`. For a file that is missing, it returns the
/// call's default, or else undef with a warning.
fn load_data(fiber: &Fiber, call: &FunctionCall, check: fn(&Node) -> Result<()>) -> Result<Value> {
    let ([Text(file)] | [Text(file), _]) = call.known_arguments()? else {
        return Err(call.misuse());
    };
    let path = local_path(fiber, file);
    let events = &fiber.run.dispatcher.events;
    match (read_yaml(&path), call.arguments.get(1)) {
        (Ok(document), _) => {
            check(&document)?;
            let data = document.to_json();
            events.secrets().learn_guesses("", &data);
            Ok((&data).into())
        }
        // The default must not hide a file that is broken.
        (Err(error), _) if path.exists() => Err(error),
        (Err(_), Some(default)) => Ok(default.clone()),
        (Err(error), None) => {
            events.warn(Warning::from_error("plan_log", &error));
            Ok(Value::Undef)
        }
    }
}

fn file_write(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    let [Text(path), value @ Text(content)] = call.known_arguments()? else {
        return Err(call.misuse());
    };
    // A later step may upload the file, so it must not hold the redacted form of a secret.
    value.sendable_text()?;
    let secrets = fiber.run.dispatcher.events.secrets();
    if secrets.current().is_in(content, Scope::Content(SecretKind::Guessed)) {
        change_file(fiber, call, path, |path| write_private(path, content))
    } else {
        change_file(fiber, call, path, |path| std::fs::write(path, content.as_bytes()))
    }
}

fn file_delete(fiber: &Fiber, call: &FunctionCall) -> Result<Value> {
    change_file(fiber, call, text_argument(call)?, |path| std::fs::remove_file(path))
}

/// Applies `change` to a file, unless an earlier attempt has done so. A dry run only reports it.
fn change_file(
    fiber: &Fiber,
    call: &FunctionCall,
    path: &str,
    change: impl FnOnce(&Path) -> io::Result<()>,
) -> Result<Value> {
    let name = call.function.name;
    let dispatcher = fiber.run.dispatcher;
    let outcome = fiber.observe(name, || {
        match dispatcher.mode() {
            Mode::Rehearsal => return Err(end_of_rehearsal()),
            Mode::DryRun => {
                let reason = eval_error(format!("{name} of {path} was left out"), "");
                fiber.report_skipped(call.span, &reason);
            }
            Mode::Real => {
                fiber.check_running()?;
                match fiber.run.runner.stubbed_function(name, &call.arguments) {
                    Some(answer) => drop(answer?),
                    None => change(&local_path(fiber, path))
                        .map_err(|error| change_error(name, path, &error))?,
                }
            }
        }
        Ok(true.into())
    });
    dispatcher.expect_changed_sources();
    outcome.map(|_| Value::Undef)
}

fn change_error(function: &str, path: &str, error: &io::Error) -> Error {
    let hint = match error.kind() {
        ErrorKind::NotFound => "check that the path exists",
        _ => "check its permissions",
    };
    Error::new(kind::FILE, format!("{function} of {path} failed: {}", describe_io(error)))
        .hint(hint)
}

/// Writes text that holds a secret. A new file is readable only by this user. An existing file
/// that everyone can read is closed to others before anything is written.
fn write_private(path: &Path, content: &str) -> io::Result<()> {
    let mut file =
        File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() {
        let mode = metadata.permissions().mode();
        if mode & 0o004 != 0 {
            file.set_permissions(Permissions::from_mode(mode & !0o077))?;
        }
        file.set_len(0)?;
    }
    file.write_all(content.as_bytes())
}
