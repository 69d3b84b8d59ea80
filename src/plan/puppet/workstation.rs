//! The functions that use the workstation: its files, its clock, its terminal and its data.

use std::fs::{File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::fiber::Fiber;
use super::options::{Options, seconds};
use crate::dispatch::Mode;
use crate::model::secret::{Scope, SecretKind};
use crate::model::{Error, Event, Json, Result, Span, Warning, describe_io, kind};
use crate::project::{Location, read_bytes, read_yaml, unreadable};
use crate::puppet::{FunctionCall, Host, Value, eval_error};
use crate::yaml::Node;

impl Fiber<'_> {
    pub(super) async fn on_workstation(&self, call: &FunctionCall<'_>) -> Result<Value> {
        use Value::String as Text;
        let (name, arguments, runner) = (call.usage.name(), &call.arguments[..], self.run.runner);
        if self.say(name, arguments, call.span) {
            return Ok(Value::Undef);
        }
        arguments.iter().try_for_each(Value::require_whole)?;
        let (modules, here) = (runner.library.modules(Some(self.plan)), |path: &str| {
            runner.workstation.expand(path, &runner.workstation.cwd)
        });
        let secrets = self.run.dispatcher.events.secrets();
        let find = |reference: &str| {
            modules
                .find_file(reference, &runner.workstation)
                .map(|(found, _)| PathBuf::from(found.to_string()))
        };
        let first = |all: &[Value]| {
            Value::flatten(all)
                .iter()
                .map(|it| find(&it.to_string()))
                .reduce(Result::or)
                .unwrap_or_else(|| Err(call.misuse()))
        };
        Ok(match (name, arguments) {
            ("Timestamp", []) => {
                let now = self.observe(name, || Ok(jiff::Timestamp::now().to_string().into()))?;
                now.as_str().and_then(|now| now.parse().ok()).map(Value::Timestamp).into()
            }
            ("system::env", [Text(name)]) => {
                let value = runner.workstation.env.get(&**name).map(String::as_str);
                secrets.learn_guesses(name, &value.into());
                value.into()
            }
            ("file::join", [_, ..]) => {
                let join = |path: String, part: String| {
                    format!("{}/{}", path.trim_end_matches('/'), part.trim_start_matches('/'))
                };
                Value::flatten(arguments).iter().map(Value::to_string).reduce(join).into()
            }
            ("file::exists", [Text(file)]) => {
                (&self.observe(name, || Ok(find(file).is_ok().into()))?).into()
            }
            ("file::readable", [Text(file)]) => (&self.observe(name, || {
                Ok(find(file).is_ok_and(|it| std::fs::File::open(it).is_ok()).into())
            })?)
                .into(),
            ("dir::children", [Text(folder)]) => {
                let module = || {
                    folder
                        .split_once('/')
                        .or(Some((folder, "")))
                        .and_then(|(name, rest)| Some(modules.find(name)?.root.join(rest)))
                };
                let found = find(folder)
                    .map(Location::Disk)
                    .or_else(|error| module().filter(Location::is_dir).ok_or(error));
                (&self.observe(name, || Ok(found?.names().into()))?).into()
            }
            ("find_file", all) => first(all).ok().map(|path| path.display().to_string()).into(),
            ("find_template", all) => Value::flatten(all)
                .iter()
                .find_map(|it| modules.find_template(&it.to_string()).ok())
                .map(|it| it.to_string())
                .into(),
            ("get_module_path" | "module_directory", [Text(module)]) => {
                modules.find(module).map(|module| module.root.to_string()).into()
            }
            ("binary_file", [Text(file)]) => Value::Binary(read(find(file)?)?.into()),
            ("file::read" | "file", all) => String::from_utf8(read(first(all)?)?)
                .map_err(|_| {
                    Error::new(kind::FILE, "this file is not UTF-8 text")
                        .hint("use binary_file, or upload_file")
                })?
                .into(),
            ("loadjson" | "loadyaml", [Text(file), default @ ..]) if default.len() < 2 => {
                match (read_yaml(&here(file)), default) {
                    (Ok(ref document), _)
                        if name == "loadyaml"
                            && let Some(number) = document.find(&Node::is_misread_number) =>
                    {
                        return Err(number.misreading().with_kind(kind::PARAMETERS));
                    }
                    // The default is for a file that is missing, and must not hide a broken one.
                    (Err(error), _) if here(file).exists() => return Err(error),
                    (Ok(document), _) => {
                        let data = document.to_json();
                        secrets.learn_guesses("", &data);
                        (&data).into()
                    }
                    (Err(_), [default]) => default.clone(),
                    (Err(error), _) => {
                        self.run.dispatcher.events.warn(Warning::from_error("plan_log", &error));
                        Value::Undef
                    }
                }
            }
            ("file::write", [Text(path), text @ Text(content)]) => {
                // A later step may upload the file.
                text.sendable_text()?;
                if secrets.current().is_in(content, Scope::Content(SecretKind::Guessed)) {
                    self.change(call, path, || write_private(&here(path), content))?
                } else {
                    self.change(call, path, || std::fs::write(here(path), content.as_bytes()))?
                }
            }
            ("file::delete", [Text(path)]) => {
                self.change(call, path, || std::fs::remove_file(here(path)))?
            }
            ("ctrl::sleep", [length]) if let Some(length) = seconds(length) => {
                self.sleep(length).await.map(|()| Value::Undef)?
            }
            ("prompt", [Text(message)] | [Text(message), Value::Hash(_)]) => {
                self.prompt(message, Options::split(arguments).1).await?
            }
            ("prompt::menu", [Text(message), choices, rest @ ..]) if rest.len() < 2 => {
                self.menu(message, choices, Options::split(rest).1).await?
            }
            _ => return Err(call.misuse()),
        })
    }

    /// Gives false for a function that prints nothing.
    fn say(&self, name: &str, values: &[Value], place: &Span) -> bool {
        let (events, target) =
            (&self.run.dispatcher.events, self.context.turn.map(|turn| turn.target.clone()));
        let text = || Vec::from_iter(values.iter().map(Value::to_string)).join(" ");
        let value = || match values {
            [one] if one.unknown().is_none() && !one.is_undef() => one.to_model().to_json(),
            [Value::Unknown(unknown)] if unknown.partial_text.is_none() => {
                format!("[the message at {place} is not known]").into()
            }
            _ => text().into(),
        };
        match name {
            "out::message" => {
                events.emit(Event::Message { value: value(), verbose: false, target })
            }
            "out::verbose" | "notice" | "info" | "debug" | "log::info" | "log::debug"
            | "log::trace" => {
                events.emit(Event::Message { value: value(), verbose: true, target });
            }
            "warning" | "err" | "alert" | "crit" | "emerg" | "log::warn" | "log::error"
            | "log::fatal" => events.warn(Warning::new("plan_log", text())),
            _ => return false,
        }
        true
    }

    /// What an earlier attempt saw here, if it went on to act on it.
    fn observe(&self, what: &str, look: impl FnOnce() -> Result<Json>) -> Result<Json> {
        let note = self.next_observation_path(what);
        let (context, dispatcher) = (self.context.at(&note), self.run.dispatcher);
        match dispatcher.recorded_observation(&context) {
            Some(seen) => Ok(seen),
            None => look().inspect(|seen| dispatcher.record_observation(&context, seen.clone())),
        }
    }

    fn change(
        &self,
        call: &FunctionCall,
        path: &str,
        change: impl FnOnce() -> std::io::Result<()>,
    ) -> Result<Value> {
        let (name, dispatcher) = (call.usage.name(), self.run.dispatcher);
        let done = self.observe(name, || match dispatcher.mode() {
            Mode::Rehearsal => Err(Error::new(kind::CANCELLED, "the run stopped before this")),
            Mode::DryRun => {
                self.report_skipped(
                    call.span,
                    &eval_error(format!("{name} of {path} was left out"), ""),
                );
                Ok(true.into())
            }
            Mode::Real => self
                .check()
                .and_then(|()| {
                    change().map_err(|error| {
                        let hint = if error.kind() == ErrorKind::NotFound {
                            "check that the path exists"
                        } else {
                            "check its permissions"
                        };
                        Error::new(
                            kind::FILE,
                            format!("{name} of {path} failed: {}", describe_io(&error)),
                        )
                        .hint(hint)
                    })
                })
                .map(|()| true.into()),
        });
        dispatcher.expect_changed_sources();
        done.map(|_| Value::Undef)
    }

    pub(super) async fn sleep(&self, length: Duration) -> Result<()> {
        let (note, dispatcher) = (self.next_observation_path("sleep"), self.run.dispatcher);
        let context = self.context.at(&note);
        match dispatcher.mode() {
            _ if dispatcher.recorded_observation(&context).is_some() => return Ok(()),
            Mode::Rehearsal => {
                return Err(Error::new(kind::CANCELLED, "the run stopped before this"));
            }
            Mode::DryRun => return Ok(()),
            Mode::Real => dispatcher.sleep(self.context.turn, length).await,
        };
        self.check().map(|()| dispatcher.record_observation(&context, true.into()))
    }
}

fn read(path: PathBuf) -> Result<Vec<u8>> {
    let failed = |error: std::io::Error| unreadable(&path.display().to_string(), &error);
    read_bytes(std::fs::File::open(&path).map_err(failed)?, &path.display().to_string())
}

/// Writes a secret. A new file is this user's alone, and an old one is first closed to others.
fn write_private(path: &Path, content: &str) -> std::io::Result<()> {
    let mut file =
        File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let found = file.metadata()?;
    if found.is_file() {
        let mode = found.permissions().mode();
        if mode & 0o004 != 0 {
            file.set_permissions(Permissions::from_mode(mode & !0o077))?;
        }
        file.set_len(0)?;
    }
    file.write_all(content.as_bytes())
}
