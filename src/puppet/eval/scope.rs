//! Holds the variables of running code. Each is set only once. A lambda has variables of its own,
//! and also sees those around it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::model::{Error, Result, did_you_mean};
use crate::puppet::eval_error;
use crate::puppet::syntax::{Expr, ExprKind};
use crate::puppet::value::{Map, Value};

/// The variables that every Bolt plan has. Each is an empty hash.
const GLOBALS: [&str; 3] = ["facts", "trusted", "server_facts"];

/// The hint for a name in a string that was probably meant for a shell.
pub const SHELL_VARIABLE_HINT: &str = "for a shell's variable, use single quotes or write \\$";

/// A handle on the variables at one level of nesting. Its clones share those variables.
#[derive(Clone, Default)]
pub struct Scope(Rc<ScopeLevel>);

/// The contents of a `Scope`.
#[derive(Default)]
struct ScopeLevel {
    outer: Option<Scope>,
    variables: RefCell<HashMap<String, Value>>,
    /// The groups of the last regular expression that matched, which are `$0`, `$1` and so on.
    captures: RefCell<Option<Rc<[Value]>>>,
    /// The text so far, if this is the outermost scope of a template.
    output: Option<RefCell<TemplateOutput>>,
}

/// What a template has written so far.
#[derive(Default)]
struct TemplateOutput {
    text: String,
    /// Whether a secret has gone into the text.
    is_secret: bool,
}

impl Scope {
    /// Returns a new scope that is nested in this one.
    pub fn inner(&self) -> Self {
        Self(Rc::new(ScopeLevel { outer: Some(self.clone()), ..ScopeLevel::default() }))
    }

    /// Returns a scope that collects a template's output, and that sees the variables of `outer`.
    pub fn for_template(outer: Option<&Scope>) -> Self {
        Self(Rc::new(ScopeLevel {
            outer: outer.cloned(),
            output: Some(RefCell::default()),
            ..ScopeLevel::default()
        }))
    }

    /// Copies all the variables that are visible now into a scope of their own.
    pub(super) fn snapshot(&self) -> Self {
        let copy = Self::default();
        for level in self.levels() {
            for (name, value) in level.variables.borrow().iter() {
                copy.set(name, value.clone());
            }
        }
        copy
    }

    /// Returns every variable that is visible now, by name.
    pub fn visible(&self) -> BTreeMap<String, Value> {
        self.snapshot().0.variables.take().into_iter().collect()
    }

    fn levels(&self) -> impl Iterator<Item = &ScopeLevel> {
        std::iter::successors(Some(&*self.0), |level| level.outer.as_ref().map(|outer| &*outer.0))
    }

    /// Returns whether a variable of this name exists without being assigned.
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

    /// Returns a variable's value, or fails if there is no such variable.
    pub(super) fn read(&self, name: &str) -> Result<Value> {
        let known = || {
            self.levels().flat_map(|level| Vec::from_iter(level.variables.borrow().keys().cloned()))
        };
        self.get(name).ok_or_else(|| Self::unknown(name, known()))
    }

    /// Returns the error for a variable that does not exist, which may suggest one of `known`.
    pub fn unknown(name: &str, known: impl Iterator<Item = String>) -> Error {
        let mut known = Vec::from_iter(known.map(|name| format!("${name}")));
        known.sort();
        let otherwise = format!("set it first, or pass it to a template; {SHELL_VARIABLE_HINT}");
        eval_error(
            format!("there is no variable ${name}"),
            did_you_mean(&format!("${name}"), known, otherwise),
        )
    }

    /// Returns the error for a second assignment to a variable.
    pub fn reassigned(name: &str) -> Error {
        let hint = "a variable cannot change; give the new value a new name";
        eval_error(format!("${name} already has a value"), hint)
    }

    /// Sets a variable in this scope. Returns `false`, and does nothing, if it is set already.
    pub fn set(&self, name: &str, value: Value) -> bool {
        let mut variables = self.0.variables.borrow_mut();
        !variables.contains_key(name) && variables.insert(name.to_owned(), value).is_none()
    }

    /// Drops a variable after its last use, if `used` is one. With no other owner, the accumulated
    /// value of a `reduce` can then grow in place.
    pub(super) fn release(&self, used: &Expr) {
        if let ExprKind::Variable(name) = &used.kind {
            self.0.variables.borrow_mut().remove(name);
        }
    }

    /// Evaluates `target = value`, where `target` is a variable or an array of them.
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

    /// Runs `work`, and then restores `$0`, `$1` and so on to what they were before.
    pub(super) async fn keeping_captures<T>(&self, work: impl Future<Output = T>) -> T {
        let before = self.0.captures.borrow().clone();
        let outcome = work.await;
        self.0.captures.replace(before);
        outcome
    }

    pub(super) fn is_in_template(&self) -> bool {
        self.levels().any(|level| level.output.is_some())
    }

    /// Appends the value to the output of the enclosing template.
    pub(super) fn print(&self, value: &Value) -> Result<()> {
        value.require_whole_in_depth()?;
        let Some(output) = self.levels().find_map(|level| level.output.as_ref()) else {
            return Ok(());
        };
        let TemplateOutput { text, is_secret } = &mut *output.borrow_mut();
        text.push_str(&value.unwrapped().to_string());
        *is_secret |= matches!(value, Value::Sensitive(_));
        Value::check_size(text.len())
    }

    /// Returns the template's output, which is sensitive if any part of it was.
    pub fn take_output(&self) -> Value {
        let TemplateOutput { text, is_secret } =
            self.0.output.as_ref().map(RefCell::take).unwrap_or_default();
        if is_secret { Value::from(text).into_sensitive() } else { text.into() }
    }
}
