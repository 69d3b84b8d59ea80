//! Evaluates an action step to the work that each of its targets is to do. All of it is evaluated
//! before any is sent, so that an error for the last target or item does not leave the others half
//! done.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use super::Execution;
use super::action::evaluate_action;
use super::conditions::{BoundConditions, evaluate_guards};
use super::frame::Frame;
use crate::dispatch::{ActionSpec, Item, PreparedAction, ResultConditions, Work};
use crate::model::{Error, Event, Result, Target, Value, json_text, kind};
use crate::plan::scope::ITEM_VARIABLE;
use crate::plan::syntax::action::ActionSyntax;
use crate::plan::syntax::repetition::Level;
use crate::plan::syntax::step::Step;

/// An item whose name is longer than this is labelled by its position.
const MAX_ITEM_NAME_LENGTH: usize = 60;

/// Makes the work of one action step.
pub struct WorkBuilder<'a> {
    run: &'a Execution<'a>,
    step: &'a Step,
    action: &'a ActionSyntax,
    frame: &'a Frame<'a>,
    /// The work of every target, if it is the same for all and has been evaluated.
    common: OnceCell<Work>,
    /// The first error in `changed_when` or `failed_when`, which shows only as the step runs.
    pub condition_error: Rc<OnceCell<Error>>,
}

impl<'a> WorkBuilder<'a> {
    /// Work that is the same for all targets is evaluated at once, even if there prove to be none,
    /// unless a condition on the target may be what keeps it valid.
    pub fn new(
        run: &'a Execution<'a>,
        step: &'a Step,
        action: &'a ActionSyntax,
        frame: &'a Frame<'a>,
    ) -> Result<Self> {
        let builder = Self {
            run,
            step,
            action,
            frame,
            common: OnceCell::new(),
            condition_error: Rc::default(),
        };
        if !builder.differs_by_target() && step.when_at(Level::Target).is_none() {
            builder.common_work()?;
        }
        Ok(builder)
    }

    /// Returns the work of each target for which the step's `when` holds.
    pub fn work_for(&self, targets: &[Arc<Target>]) -> Result<Vec<(Arc<Target>, Work)>> {
        let mut all = Vec::new();
        let mut undetermined = None;
        for target in targets {
            let work = match self.own_work(target) {
                Err(error) if error.kind == kind::UNDETERMINED => {
                    undetermined.get_or_insert(error);
                    Some(Work::Undetermined(self.action.kind()))
                }
                work => work.map_err(|error| error.context(&target.name))?,
            };
            all.extend(work.map(|work| (target.clone(), work)));
        }
        if let Some(reason) = undetermined {
            let label = self.frame.label_of(self.step);
            self.run
                .dispatcher
                .events
                .emit(Event::StepUndetermined { label, why: reason.msg.clone() });
        }
        Ok(all)
    }

    /// Returns the step's label, which is that of its actions if they share one, and otherwise
    /// names their subjects if it can.
    pub fn label(&self, work: &[(Arc<Target>, Work)]) -> Result<String> {
        let work = || work.iter().map(|(_, work)| work).chain(self.common.get());
        let mut labels = work().flat_map(Work::actions).map(|action| &action.label);
        let has_items = self.step.repetition.for_each.is_some();
        Ok(match labels.next() {
            None if !has_items => self.frame.label_of(self.step),
            Some(first) if !has_items && labels.all(|label| label == first) => first.clone(),
            _ => self
                .frame
                .description_of(self.step)?
                .or_else(|| {
                    PreparedAction::label_by_subject(
                        self.run.dispatcher,
                        work().flat_map(Work::actions),
                    )
                })
                .unwrap_or_else(|| self.step.written_label.clone()),
        })
    }

    /// A template may name `target` in its file. Inside a rollout, that is the target whose turn it
    /// is, whichever target the step runs on.
    fn renders_for_each_target(&self) -> bool {
        matches!(self.action, ActionSyntax::Template { .. }) && !self.frame.is_rollout_body
    }

    fn differs_by_target(&self) -> bool {
        self.step.repetition.is_per_target || self.renders_for_each_target()
    }

    fn own_work(&self, target: &Arc<Target>) -> Result<Option<Work>> {
        if let Some(when) = self.step.when_at(Level::Target)
            && !when.is_true(&self.frame.scope.for_target(Some(target)))?
        {
            return Ok(None);
        }
        let work = if self.step.repetition.is_per_target {
            self.evaluate(&self.frame.for_target(target), Some(target))
        } else if self.renders_for_each_target() {
            self.evaluate(self.frame, Some(target))
        } else {
            self.common_work()
        };
        work.map(Some)
    }

    fn common_work(&self) -> Result<Work> {
        if let Some(work) = self.common.get() {
            return Ok(work.clone());
        }
        let work = self.evaluate(self.frame, None)?;
        Ok(self.common.get_or_init(|| work).clone())
    }

    fn evaluate(&self, frame: &Frame, target: Option<&Arc<Target>>) -> Result<Work> {
        let Some(values) = self.step.repetition.items(&frame.scope)? else {
            return self.prepare(frame, target, None).map(Work::Action);
        };
        let item = |(value, number): (Value, usize)| {
            // The target's result repeats the item, although the action may use only a part of it.
            self.run.dispatcher.events.secrets().learn_guesses_in(ITEM_VARIABLE, &value);
            let frame = &frame.for_item(&value);
            let action = self.step.holds_at(Level::Item, &frame.scope).and_then(|holds| {
                holds
                    .then(|| self.prepare(frame, target, Some(item_name(&value, number))))
                    .transpose()
            });
            let action = action.map_err(|error| match error.kind {
                kind::UNDETERMINED => error,
                _ => error.context(format!("item {number}")),
            })?;
            Ok(Item { value, action })
        };
        Ok(Work::Items(
            self.action.kind(),
            values.into_iter().zip(1..).map(item).collect::<Result<_>>()?,
        ))
    }

    fn prepare(
        &self,
        frame: &Frame,
        target: Option<&Arc<Target>>,
        item: Option<String>,
    ) -> Result<Rc<PreparedAction>> {
        let Self { run, step, action, .. } = *self;
        let scope = &frame.scope;
        let context = frame.context_for(step)?;
        let description = frame.description_of(step)?;
        let wait = step.limits.wait(scope)?;
        let with_target = self.renders_for_each_target().then(|| scope.for_target(target));
        let action_scope = with_target.as_ref().unwrap_or(scope);
        let spec = evaluate_action(run.runner, action, &step.span, frame.plan, action_scope)?;
        let conditions = step.conditions.clone().map(|syntax| {
            let error = self.condition_error.clone();
            Rc::new(BoundConditions { syntax, scope: scope.clone(), error })
                as Rc<dyn ResultConditions>
        });
        Ok(Rc::new(run.dispatcher.prepare(ActionSpec {
            guards: evaluate_guards(run.runner, &step.guards, &spec.action, scope)?,
            description: description.or(spec.description),
            run_as: context.run_as,
            timeout: context.timeout,
            idempotent: context.idempotent,
            wait,
            item,
            conditions,
            ..spec
        })))
    }
}

/// Returns what labels call an item: itself, or the `name`, `key` or `path` that it has, or else its
/// position. No more of a map is shown, since it may hold a password.
fn item_name(item: &Value, number: usize) -> String {
    let shown = match item {
        Value::Hash(entries) => ["name", "key", "path"].iter().find_map(|key| entries.get(*key)),
        item => Some(item),
    };
    let text = shown.and_then(|shown| match shown {
        Value::Result(result) => Some(result.target.name.clone()),
        Value::String(_) | Value::Integer(_) | Value::Target(_) => {
            Some(json_text(&shown.to_json()))
        }
        _ => None,
    });
    let is_short =
        |text: &String| (1..=MAX_ITEM_NAME_LENGTH).contains(&text.len()) && !text.contains('\n');
    text.filter(is_short).unwrap_or_else(|| format!("item {number}"))
}
