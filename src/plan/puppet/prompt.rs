//! `prompt` and `prompt::menu`

use secrecy::ExposeSecret;
use tokio::sync::oneshot;

use super::fiber::Fiber;
use super::options::Options;
use crate::model::{Error, Event, Result, kind};
use crate::puppet::{Host, Value, items};

impl Fiber<'_> {
    pub(super) async fn prompt(&self, message: &str, mut options: Options) -> Result<Value> {
        let (is_secret, default) = (options.flag("sensitive")?, options.text("default")?);
        let (note, dispatcher, shared) =
            (self.next_observation_path("prompt"), self.run.dispatcher, &self.run.runner.shared);
        let context = self.context.at(&note);
        if let Some(answer) = dispatcher.recorded_observation(&context) {
            return Ok((&answer).into());
        }
        let key = format!("{note} {}", self.context.turn.map_or("", |turn| &turn.target.name));
        let known = shared.answers.borrow().get(&key).cloned();
        let answer = match known {
            Some(answer) => answer,
            None => {
                let shown =
                    default.as_ref().filter(|_| !is_secret).map(|default| format!(" [{default}]"));
                let (_turn, (answer, answered)) =
                    (shared.terminal.lock().await, oneshot::channel());
                let (text, run) =
                    (format!("{message}{}: ", shown.unwrap_or_default()), dispatcher.context());
                self.check()?;
                run.events.emit(Event::Question { text, is_secret, answer });
                let typed = tokio::select! {
                    () = dispatcher.interrupted(self.context.turn) => {
                        return self.check().map(|()| Value::Undef);
                    }
                    typed = answered => typed.ok().map(|it| it.expose_secret().to_owned()),
                };
                let unanswered = || {
                    Error::new(kind::PLUGIN, format!("no answer to '{message}'"))
                        .hint("run on a terminal, or give a line on standard input")
                };
                let text = typed
                    .clone()
                    .filter(|it| !it.is_empty())
                    .or(default)
                    .or(typed)
                    .ok_or_else(unanswered)?;
                if is_secret { Value::from(text).into_sensitive() } else { text.into() }
            }
        };
        shared.answers.borrow_mut().insert(key, answer.clone());
        self.conceal(&answer);
        answer.as_str().inspect(|&text| dispatcher.record_observation(&context, text.into()));
        Ok(answer)
    }

    pub(super) async fn menu(
        &self,
        message: &str,
        choices: &Value,
        mut options: Options,
    ) -> Result<Value> {
        let choices: Vec<(String, Value)> = match choices {
            Value::Hash(entries) => {
                entries.iter().map(|(key, item)| (key.to_string(), item.clone())).collect()
            }
            other => (1..).map(|number: usize| number.to_string()).zip(items(other)?).collect(),
        };
        let default = options.take("default");
        let default = default
            .and_then(|it| {
                choices.iter().find(|(key, item)| *item == it || it.as_str() == Some(key))
            })
            .map(|(key, _)| key.as_str());
        let list = String::from_iter(choices.iter().map(|(key, item)| format!("({key}) {item}\n")));
        loop {
            let answer = self
                .prompt(
                    &format!("{list}{message}"),
                    Options([("default".into(), default.into())].into()),
                )
                .await?;
            if let Some((_, item)) =
                choices.iter().find(|(key, _)| answer.as_str().map(str::trim) == Some(key))
            {
                return Ok(item.clone());
            }
        }
    }
}
