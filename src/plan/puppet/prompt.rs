//! The functions that ask the user a question.
//!
//! An answer is recorded in the journal, so that a resume does not ask again. A secret is not
//! recorded: a resume asks for it once, and keeps it in memory.

use secrecy::ExposeSecret;
use tokio::sync::oneshot;

use super::fiber::Fiber;
use super::functions::{PlanFunction, waiting};
use super::options::Options;
use crate::model::{Error, Event, Result, kind};
use crate::puppet::Effect::UsesWorkstation;
use crate::puppet::Value::{self, Hash, String as Text};
use crate::puppet::{FunctionCall, Host, items};

pub const FUNCTIONS: &[PlanFunction] = &[
    waiting("prompt(message, [{sensitive, default}])", UsesWorkstation, |fiber, call| {
        Box::pin(prompt(fiber, call))
    }),
    waiting("prompt::menu(message, choices, [{default}])", UsesWorkstation, |fiber, call| {
        Box::pin(menu(fiber, call))
    }),
];

/// A question that the user answers with one line.
struct Question<'a> {
    message: &'a str,
    is_secret: bool,
    /// The answer if the user enters an empty line, or cannot be asked.
    default: Option<&'a str>,
}

async fn prompt(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let ([Text(message)] | [Text(message), Hash(_)]) = call.known_arguments()? else {
        return Err(call.misuse());
    };
    let mut options = Options::trailing(&call.arguments);
    let is_secret = options.flag("sensitive")?;
    let default = options.text("default")?;
    Question { message, is_secret, default: default.as_deref() }.answer(fiber).await
}

/// Lists the choices, and asks until the user enters the key of one. An array's keys count from 1.
async fn menu(fiber: &Fiber<'_>, call: &FunctionCall<'_>) -> Result<Value> {
    let [Text(message), choices, rest @ ..] = call.known_arguments()? else {
        return Err(call.misuse());
    };
    let choices: Vec<(String, Value)> = match choices {
        _ if rest.len() > 1 => return Err(call.misuse()),
        Hash(entries) => {
            entries.iter().map(|(key, item)| (key.to_string(), item.clone())).collect()
        }
        other => (1..).map(|number: usize| number.to_string()).zip(items(other)?).collect(),
    };
    // The default may be given as a choice or as its key.
    let default = Options::trailing(rest).take("default").and_then(|default| {
        choices.iter().find(|(key, item)| *item == default || default.as_str() == Some(key))
    });
    let list = String::from_iter(choices.iter().map(|(key, item)| format!("({key}) {item}\n")));
    let question = Question {
        message: &format!("{list}{message}"),
        is_secret: false,
        default: default.map(|(key, _)| key.as_str()),
    };
    loop {
        let answer = question.answer(fiber).await?;
        let entered = answer.as_str().map(str::trim);
        if let Some((_, item)) = choices.iter().find(|(key, _)| entered == Some(key)) {
            return Ok(item.clone());
        }
    }
}

impl Question<'_> {
    /// Returns the answer from the journal or from the rehearsal, and otherwise asks the user.
    async fn answer(&self, fiber: &Fiber<'_>) -> Result<Value> {
        let path = fiber.next_observation_path("prompt");
        let context = fiber.context.at(&path);
        let dispatcher = fiber.run.dispatcher;
        if let Some(recorded) = dispatcher.recorded_observation(&context) {
            return Ok((&recorded).into());
        }
        let answers = &fiber.run.runner.shared.answers;
        let key = format!("{path} {}", fiber.context.turn.map_or("", |turn| &turn.target.name));
        let remembered = answers.borrow().get(&key).cloned();
        let answer = match remembered {
            Some(answer) => answer,
            None => match self.ask(fiber).await? {
                Some(answer) => answer,
                None => return Ok(Value::Undef),
            },
        };
        answers.borrow_mut().insert(key, answer.clone());
        fiber.conceal(&answer);
        if let Some(text) = answer.as_str() {
            dispatcher.record_observation(&context, text.into());
        }
        Ok(answer)
    }

    /// Asks on the terminal. Returns `None` if an interrupt ends the wait but not the plan.
    async fn ask(&self, fiber: &Fiber<'_>) -> Result<Option<Value>> {
        let Self { message, is_secret, default } = *self;
        let dispatcher = fiber.run.dispatcher;
        let text = match default {
            Some(default) if !is_secret => format!("{message} [{default}]: "),
            _ => format!("{message}: "),
        };
        let _terminal = fiber.run.runner.shared.terminal.lock().await;
        fiber.check_running()?;
        let (answer, answered) = oneshot::channel();
        dispatcher.context().events.emit(Event::Question { text, is_secret, answer });
        let entered = tokio::select! {
            () = dispatcher.interrupted(fiber.context.turn) => {
                return fiber.check_running().map(|()| None);
            }
            entered = answered => entered.ok().map(|line| line.expose_secret().to_owned()),
        };
        let answer = match (entered.as_deref(), default) {
            (None | Some(""), Some(default)) => Value::from(default),
            (Some(line), _) => Value::from(line),
            (None, None) => {
                let error = Error::new(kind::PLUGIN, format!("no answer to '{message}'"));
                return Err(error.hint("run on a terminal, or give a line on standard input"));
            }
        };
        Ok(Some(if is_secret { answer.into_sensitive() } else { answer }))
    }
}
