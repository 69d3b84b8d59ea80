//! Calls a function that is written in Ruby, and carries out what it asks of the plan.
//!
//! A module's function may do anything, such as take a snapshot of a machine. So a dry run leaves it
//! out, and a resume does not run it again once it has ended: `ruby_record` has the messages that it
//! sent, and they go through the same loop in its place.

use std::time::Duration;

use serde_json::json;
use tokio::sync::SemaphorePermit;

use super::fiber::{Fiber, end_of_rehearsal, is_fatal};
use super::ruby_record::{CallRecorder, CallState, Resumption};
use crate::dispatch::Mode;
use crate::model::{Error, Event, Json, JsonMap, Result, Warning, kind};
use crate::plan::workstation_puppet::WorkstationPuppet;
use crate::puppet::{
    Evaluator, Flow, Host, Parameter, RubyCall, Stop, Type, Value, eval_error, new, read_member,
};
use crate::ruby::{Codec, Message, MessageBody, Question, Role, RubyFailure, Worker};

/// The module whose functions are known to change nothing.
const HARMLESS_MODULE: &str = "stdlib";
/// How long Ruby may run without a word, if neither the step nor the run has a timeout.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);
/// How much a call counts towards the limit on nesting. Each level holds a Ruby process, so a function
/// that calls itself without end must meet that limit early.
const DEPTH_OF_A_CALL: usize = 40;
/// The most workers that are kept for later calls.
const MAX_IDLE_WORKERS: usize = 16;

pub async fn call(fiber: &Fiber<'_>, call: RubyCall<'_>) -> Flow {
    fiber.check_running()?;
    let is_harmless = call.owner == HARMLESS_MODULE;
    if is_harmless && let Some(unknown) = Value::unknown_among(&call.arguments) {
        return Ok(unknown);
    }
    if !is_harmless && fiber.run.dispatcher.mode() == Mode::DryRun {
        let why = format!("{} is written in Ruby, and may act", call.name);
        fiber.report_skipped(call.span, &Error::new(kind::UNDETERMINED, why));
        return Ok(Value::undetermined());
    }
    if let Some(answer) = fiber.run.runner.stubbed_function(call.name, &call.arguments) {
        return Ok((&answer?).into());
    }
    let mut conversation = Conversation {
        fiber,
        call: &call,
        codec: Codec::new(call.evaluator.definitions),
        errors: Vec::new(),
        stop: None,
    };
    let job = conversation.job()?;
    let mut recorder =
        (!is_harmless).then(|| CallRecorder::new(fiber, call.name, &job["arguments"]));
    let mut speaker = match recorder.as_mut().map(CallRecorder::resumption).transpose()? {
        Some(Resumption::Replay(messages)) => {
            recorder.iter_mut().for_each(CallRecorder::stop_recording);
            Speaker::Journal(messages.into_iter())
        }
        Some(Resumption::Run) | None => Speaker::Ruby(RubyProcess::take(fiber).await?),
    };
    if let Some(recorder) = &mut recorder {
        recorder.write(CallState::Running).await?;
    }
    speaker.send(&job).await?;
    let outcome = conversation.run(&mut speaker, &mut recorder).await?;
    speaker.release();
    if let Some(recorder) = &mut recorder {
        let has_failed = matches!(outcome, Err(Stop::Error(_)));
        recorder.write(if has_failed { CallState::Failed } else { CallState::Ended }).await?;
    }
    outcome
}

/// Where a call's messages come from.
enum Speaker<'a> {
    Ruby(RubyProcess<'a>),
    /// These are the messages of an earlier attempt's call.
    Journal(std::vec::IntoIter<Message>),
}

/// A worker that has been taken for one call.
struct RubyProcess<'a> {
    puppet: &'a WorkstationPuppet,
    worker: Worker,
    /// This is given up while the worker waits for the plan, which may call further functions.
    slot: Option<SemaphorePermit<'a>>,
}

impl<'a> RubyProcess<'a> {
    async fn take(fiber: &Fiber<'a>) -> Result<Self> {
        let puppet = &**fiber.run.runner.workstation_puppet();
        let slot = puppet.function_slots.acquire().await.ok();
        let idle = puppet.idle_workers.borrow_mut().pop();
        let worker = match idle {
            Some(worker) => worker,
            None => puppet.server.fork(Role::Functions).await?,
        };
        Ok(Self { puppet, worker, slot })
    }
}

impl Speaker<'_> {
    async fn send(&mut self, message: &Json) -> Result<()> {
        let Self::Ruby(process) = self else { return Ok(()) };
        if process.slot.is_none() {
            process.slot = process.puppet.function_slots.acquire().await.ok();
        }
        process.worker.send(message).await
    }

    async fn receive(&mut self) -> Result<Message> {
        match self {
            Self::Ruby(process) => process.worker.receive().await,
            Self::Journal(messages) => messages.next().ok_or_else(end_of_rehearsal),
        }
    }

    fn give_up_slot(&mut self) {
        if let Self::Ruby(process) = self {
            process.slot = None;
        }
    }

    /// Keeps the worker of a call that has ended for a later one.
    fn release(self) {
        if let Self::Ruby(RubyProcess { puppet, worker, .. }) = self {
            let mut idle = puppet.idle_workers.borrow_mut();
            idle.push(worker);
            idle.truncate(MAX_IDLE_WORKERS);
        }
    }
}

/// The plan's side of one call.
struct Conversation<'a, 'run> {
    fiber: &'a Fiber<'run>,
    call: &'a RubyCall<'a>,
    codec: Codec<'a>,
    /// The errors that Ruby has been told of, each at the index that is its id.
    errors: Vec<Error>,
    /// What the call must end with, whatever Ruby does: a jump out of its lambda, or an error that no
    /// plan may catch.
    stop: Option<Stop>,
}

impl Conversation<'_, '_> {
    /// Returns the message that starts the call.
    fn job(&mut self) -> Result<Json> {
        let RubyCall { name, arguments, lambda, scope, .. } = self.call;
        let kind_of = |parameter: &Parameter| match (parameter.captures_rest, &parameter.default) {
            (true, _) => "rest",
            (false, Some(_)) => "opt",
            (false, None) => "req",
        };
        let block =
            lambda.as_ref().map(|it| Vec::from_iter(it.lambda().parameters.iter().map(kind_of)));
        let known =
            scope.visible().into_iter().map(|(name, it)| (name, it.unknown().is_none().into()));
        Ok(json!({
            "name": name,
            "arguments": self.codec.encode(&arguments.clone().into())?,
            "block": block,
            "variables": JsonMap::from_iter(known),
        }))
    }

    /// Answers the function until it ends, and returns its outcome. An error means that it has not
    /// been seen to end.
    async fn run(
        &mut self,
        speaker: &mut Speaker<'_>,
        recorder: &mut Option<CallRecorder<'_, '_>>,
    ) -> Result<Flow> {
        let mut unanswered_error = None;
        loop {
            let message = self.receive(speaker).await?;
            recorder.iter_mut().for_each(|recorder| recorder.add(&message));
            for (name, value) in &message.assigned {
                self.call.scope.set(name, self.decode(value)?);
            }
            // A function that goes on after an error has caught it, as a resume must know.
            if let Some(error) = unanswered_error.take()
                && !matches!(message.body, MessageBody::Failure(_))
            {
                self.fiber.catch(error)?;
            }
            let may_act = matches!(message.body, MessageBody::Call(_) | MessageBody::Yield(_));
            let (MessageBody::Variable(question)
            | MessageBody::Member(question)
            | MessageBody::New(question)
            | MessageBody::Call(question)
            | MessageBody::Yield(question)) = &message.body
            else {
                let outcome = self.outcome(message.body);
                return Ok(self.stop.take().map_or(outcome, Err));
            };
            let arguments =
                question.arguments.iter().map(|it| self.decode(it)).collect::<Result<_>>();
            if may_act {
                speaker.give_up_slot();
                if let Some(recorder) = recorder {
                    recorder.write(CallState::Waiting).await?;
                }
            }
            let answer = match arguments {
                Ok(arguments) => Box::pin(self.answer(&message.body, question, arguments)).await,
                Err(error) => Err(error.into()),
            };
            let reply = self.reply(answer, &mut unanswered_error);
            if let Some(recorder) = recorder.as_mut().filter(|_| may_act) {
                recorder.write(CallState::Running).await?;
            }
            speaker.send(&reply).await?;
        }
    }

    /// Waits for the next message that is not for the log, within the step's time limit.
    async fn receive(&self, speaker: &mut Speaker<'_>) -> Result<Message> {
        let dispatcher = self.fiber.run.dispatcher;
        let limit = self.fiber.context.timeout.or(dispatcher.context().limits.timeout);
        let limit = limit.unwrap_or(DEFAULT_TIMEOUT);
        let next = async {
            loop {
                let message = speaker.receive().await?;
                let MessageBody::Log { level, text } = message.body else { return Ok(message) };
                if MessageBody::is_warning_level(&level) {
                    dispatcher.events.warn(Warning::new("plan_log", text));
                } else {
                    let target = self.fiber.context.turn.map(|turn| turn.target.clone());
                    dispatcher.events.emit(Event::Message {
                        value: text.into(),
                        verbose: true,
                        target,
                    });
                }
            }
        };
        let name = self.call.name;
        let hint = "it may have done part of its work; check that before you resume";
        tokio::select! {
            biased;
            message = next => message,
            () = dispatcher.ending() => {
                Err(Error::new(kind::CANCELLED, format!("{name} was interrupted")).hint(hint))
            }
            () = tokio::time::sleep(limit) => {
                let seconds = limit.as_secs_f64();
                Err(eval_error(format!("{name} was ended at the time limit of {seconds} s"), hint))
            }
        }
    }

    /// Decodes a value from Ruby, and learns its secrets before anything is recorded.
    fn decode(&self, json: &Json) -> Result<Value> {
        let value = self.codec.decode(json)?;
        self.fiber.run.dispatcher.learn_secrets(value.to_model().secrets());
        Ok(value)
    }

    async fn answer(&self, body: &MessageBody, question: &Question, arguments: Vec<Value>) -> Flow {
        let RubyCall { lambda, span, scope, evaluator, .. } = self.call;
        let evaluator = Evaluator { depth: evaluator.depth + DEPTH_OF_A_CALL, ..*evaluator };
        let name = question.name.as_str();
        match (body, lambda) {
            (MessageBody::Variable(_), _) => return Ok(scope.get(name).unwrap_or_default()),
            (MessageBody::New(_), _) => {
                return Ok(new(&Type::built_in(name).unwrap_or_else(Type::any), &arguments)?);
            }
            (MessageBody::Yield(_), Some(lambda)) => return lambda.run(evaluator, arguments).await,
            (MessageBody::Member(_), _) => {
                if let Some(member) = evaluator.member(name, &arguments) {
                    return Ok(member);
                } else if let Some(member) = read_member(name, &arguments)? {
                    return Ok(member);
                }
            }
            _ => {}
        }
        evaluator.invoke(name, arguments, None, span, scope).await
    }

    /// Returns what Ruby is told of an answer. An error that Ruby may catch is also put in
    /// `unanswered_error`.
    fn reply(&mut self, answer: Flow, unanswered_error: &mut Option<Error>) -> Json {
        match answer.and_then(|value| Ok(self.codec.encode(&value)?)) {
            Ok(value) => json!({"value": value}),
            Err(Stop::Error(error)) if !is_fatal(&error) => {
                let details = self.codec.encode(&Value::details_of(&error)).unwrap_or(json!({}));
                let reply = json!({"error": {
                    "id": self.errors.len(),
                    "msg": error.msg,
                    "kind": error.kind.as_str(),
                    "details": details,
                    "issue_code": error.issue_code,
                }});
                *unanswered_error = Some(error.clone());
                self.errors.push(error);
                reply
            }
            Err(stop) => {
                self.stop.get_or_insert(stop);
                json!({"unwind": true})
            }
        }
    }

    /// Returns the function's value or its error, given its last message.
    fn outcome(&self, last: MessageBody) -> Flow {
        let name = self.call.name;
        let MessageBody::Failure(RubyFailure { text, file, line, error, id }) = last else {
            let MessageBody::Return { value } = last else { return Ok(Value::Undef) };
            let value = self.decode(&value)?;
            self.fiber.run.dispatcher.events.secrets().learn_guesses_in(name, &value.to_model());
            return Ok(value);
        };
        if let Some(error) = id.and_then(|id| self.errors.get(id)) {
            return Err(error.clone().into());
        }
        if let Some(Value::Error(error)) = error.and_then(|error| self.decode(&error).ok()) {
            return Err((*error).clone().into());
        }
        let hint = match file.zip(line) {
            Some((file, line)) => format!("it was raised at {file}:{line}"),
            None => "check the arguments against the function's documentation".into(),
        };
        Err(eval_error(format!("{name} has failed: {text}"), hint).into())
    }
}
