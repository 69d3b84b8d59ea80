//! Variables. Each is set once; a lambda has its own, and sees those around it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::model::{Error, Result, did_you_mean};
use crate::puppet::eval_error;
use crate::puppet::syntax::{Expr, ExprKind};
use crate::puppet::value::{Map, Value};

/// Bolt's plans have these, with nothing in them.
const GLOBALS: [&str; 3] = ["facts", "trusted", "server_facts"];

pub const SHELL_VARIABLE_HINT: &str = "for a shell's variable, use single quotes or write \\$";

#[derive(Clone, Default)]
pub struct Scope(Rc<ScopeLevel>);

#[derive(Default)]
struct ScopeLevel {
    outer: Option<Scope>,
    variables: RefCell<HashMap<String, Value>>,
    /// Of the last regular expression that matched: `$0`, `$1`...
    captures: RefCell<Option<Rc<[Value]>>>,
    /// A template's, with whether a secret has gone into it.
    output: Option<RefCell<(String, bool)>>,
}

impl Scope {
    pub fn inner(&self) -> Self {
        Self(Rc::new(ScopeLevel { outer: Some(self.clone()), ..ScopeLevel::default() }))
    }

    pub fn for_template(outer: Option<&Scope>) -> Self {
        Self(Rc::new(ScopeLevel {
            outer: outer.cloned(),
            output: Some(RefCell::default()),
            ..ScopeLevel::default()
        }))
    }

    pub(super) fn snapshot(&self) -> Self {
        let copy = Self::default();
        for level in self.levels() {
            level
                .variables
                .borrow()
                .iter()
                .for_each(|(name, value)| _ = copy.set(name, value.clone()));
        }
        copy
    }

    fn levels(&self) -> impl Iterator<Item = &ScopeLevel> {
        std::iter::successors(Some(&*self.0), |level| level.outer.as_ref().map(|outer| &*outer.0))
    }

    /// Whether a variable of this name exists without being set.
    pub fn is_given(name: &str) -> bool {
        name.parse::<usize>().is_ok() || GLOBALS.contains(&name.trim_start_matches("::"))
    }

    pub fn get(&self, name: &str) -> Option<Value> {
        if let Ok(group) = name.parse::<usize>() {
            let captures = self.levels().find_map(|level| level.captures.borrow().clone());
            return Some(captures.and_then(|it| it.get(group).cloned()).unwrap_or_default());
        }
        let own = self.levels().find_map(|level| level.variables.borrow().get(name).cloned());
        own.or_else(|| Self::is_given(name).then(|| Map::new().into()))
    }

    pub(super) fn read(&self, name: &str) -> Result<Value> {
        let known = || {
            self.levels().flat_map(|level| Vec::from_iter(level.variables.borrow().keys().cloned()))
        };
        self.get(name).ok_or_else(|| Self::unknown(name, known()))
    }

    pub fn unknown(name: &str, known: impl Iterator<Item = String>) -> Error {
        let mut known = Vec::from_iter(known.map(|name| format!("${name}")));
        known.sort();
        let otherwise = format!("set it first, or pass it to a template; {SHELL_VARIABLE_HINT}");
        eval_error(
            format!("there is no variable ${name}"),
            did_you_mean(&format!("${name}"), known, otherwise),
        )
    }

    pub fn reassigned(name: &str) -> Error {
        let hint = "a variable cannot change; give the new value a new name";
        eval_error(format!("${name} already has a value"), hint)
    }

    /// Does nothing, and gives false, if it is set already.
    pub fn set(&self, name: &str, value: Value) -> bool {
        let mut variables = self.0.variables.borrow_mut();
        !variables.contains_key(name) && variables.insert(name.to_owned(), value).is_none()
    }

    /// For a variable's last use. With no other owner, the `$so_far` of a reduce grows in place.
    pub(super) fn release(&self, used: &Expr) {
        if let ExprKind::Variable(name) = &used.kind {
            self.0.variables.borrow_mut().remove(name);
        }
    }

    pub(super) fn assign(&self, target: &Expr, value: &Value) -> Result<()> {
        let refuse = |msg: String, hint| Err(eval_error(msg, hint).at(&target.span));
        match (&target.kind, value) {
            (ExprKind::Variable(name), _) if self.set(name, value.clone()) => Ok(()),
            (ExprKind::Variable(name), _) => Err(Self::reassigned(name).at(&target.span)),
            (ExprKind::Array(targets), Value::Array(items)) if targets.len() == items.len() => {
                targets
                    .iter()
                    .zip(items.iter())
                    .try_for_each(|(target, item)| self.assign(target, item))
            }
            (ExprKind::Array(targets), Value::Unknown(_)) => {
                targets.iter().try_for_each(|target| self.assign(target, value))
            }
            (ExprKind::Array(targets), Value::Hash(entries)) => {
                targets.iter().try_for_each(|target| {
                    let key = Value::from(target.span.text().trim_start_matches('$'));
                    match entries.read(&key) {
                        Value::Undef if !entries.contains_key(&key) => refuse(
                            format!("the hash has no key '{key}'"),
                            "name only keys that it has",
                        ),
                        item => self.assign(target, &item),
                    }
                })
            }
            (ExprKind::Array(targets), _)
                if targets.len() == 1 && !matches!(value, Value::Array(_)) =>
            {
                self.assign(&targets[0], value)
            }
            (_, Value::Array(items)) => refuse(
                format!("these are not as many as the array's {} items", items.len()),
                "give each item a variable",
            ),
            _ => refuse(
                format!("{} cannot be taken apart", value.describe()),
                "only an array or a hash can",
            ),
        }
    }

    pub(super) fn capture(&self, groups: Vec<Value>) {
        self.0.captures.replace(Some(groups.into()));
    }

    /// What is captured during `work` does not outlast it.
    pub(super) async fn keeping_captures<T>(&self, work: impl Future<Output = T>) -> T {
        let before = self.0.captures.borrow().clone();
        let outcome = work.await;
        self.0.captures.replace(before);
        outcome
    }

    pub(super) fn is_in_template(&self) -> bool {
        self.levels().any(|level| level.output.is_some())
    }

    pub(super) fn print(&self, value: &Value) -> Result<()> {
        value.require_whole_in_depth()?;
        let Some(output) = self.levels().find_map(|level| level.output.as_ref()) else {
            return Ok(());
        };
        let (text, is_secret) = &mut *output.borrow_mut();
        text.push_str(&value.unwrapped().to_string());
        *is_secret |= matches!(value, Value::Sensitive(_));
        Value::check_size(text.len())
    }

    pub fn take_output(&self) -> Value {
        let (text, is_secret) = self.0.output.as_ref().map(RefCell::take).unwrap_or_default();
        if is_secret { Value::from(text).into_sensitive() } else { text.into() }
    }
}
