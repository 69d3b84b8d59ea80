//! Tries a template while some of its variables are not known, to find where it is bound to fail.
//!
//! Rendering cannot do that, since it ends at the first value that is not known. A trial goes through
//! the statements itself, and has minijinja evaluate one expression at a time. It produces no text.
//!
//! A failure is *certain* only if every rendering with the known values meets it, or fails sooner. So
//! a variable that the trial cannot follow becomes unknown, and a branch that depends on an unknown
//! value is entered without certainty.
//!
//! This file has the statements. `expressions` evaluates, and `missing` says which name is at fault.

mod expressions;
mod missing;

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use minijinja::machinery::{self, ast};
use minijinja::{Environment, Value as Jinja};

use super::convert::Converted;
use super::free_variables::OwnNames;
use super::{Purpose, tracking};
use crate::model::{Error, Source, Span, position};
use expressions::Outcome;
pub use missing::{UNDEFINED_DETAIL, is_of_facts};

/// A trial ends once it has done this much work, in the units of the limit on one rendering.
const MAX_WORK: u64 = 10_000_000;
/// The work of going round a loop once, apart from its body.
const WORK_PER_ITEM: u64 = 50;
/// A longer list counts as unknown.
const MAX_ITEMS: usize = 100_000;

/// Identifies the expression of one tag, for as long as its template is loaded.
pub type Site = usize;

/// What a trial has found.
#[derive(Default)]
pub struct Trial {
    pub failures: Vec<TrialFailure>,
    /// The tags that were reached, and in which nothing was found.
    pub passed: Vec<Site>,
    /// How much work it took, in the units of the limit on one rendering.
    pub work: u64,
    /// Whether a part was left out that a rendering would go through.
    pub(super) has_gaps: bool,
}

impl Trial {
    /// Improves the error that a rendering has ended with, if the trial has found which key is
    /// missing at that place.
    pub(super) fn improve(&self, error: Error) -> Error {
        let found = self.failures.iter().find(|failure| {
            failure.is_certain
                && failure.error.details.contains_key(UNDEFINED_DETAIL)
                && (error.place.is_none() || position(&failure.error) == position(&error))
        });
        found.map_or(error, |failure| failure.error.clone())
    }
}

/// One place at which a rendering fails, if it gets there.
pub struct TrialFailure {
    pub site: Site,
    pub error: Error,
    /// Whether every rendering gets there.
    pub is_certain: bool,
    pub cause: FailureCause,
}

/// Why an expression fails.
#[derive(Clone, PartialEq, Eq)]
pub enum FailureCause {
    /// Neither the plan nor the template has a variable of this name.
    NoVariable(String),
    /// A map lacks a key, and has one that is spelt much like it.
    MisspeltKey,
    /// A map lacks a key, or the inventory's value for it cannot be read.
    NoValue,
    Other,
}

/// What a condition comes to in a trial.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Truth {
    Known(bool),
    Unknown,
    /// Evaluating it fails, so nothing that depends on it is reached.
    Fails,
}

/// One text of Jinja, with its guard filters inserted.
#[derive(Clone, Copy)]
pub(super) struct Text<'t> {
    /// The name by which it is included.
    pub name: &'t str,
    pub guarded: &'t str,
    pub origin: TextOrigin<'t>,
}

/// Where a text is written.
#[derive(Clone, Copy)]
pub(super) enum TextOrigin<'t> {
    /// It is the whole of a template file.
    File(&'t Arc<Source>),
    /// It is one string of a plan.
    Plan(&'t Span),
}

/// The state of one trial.
pub(super) struct Walker<'t> {
    environment: &'t Environment<'static>,
    purpose: Purpose,
    /// The plan's variables that the texts name.
    variables: HashMap<String, Converted>,
    /// The text that is being gone through.
    text: Text<'t>,
    /// The texts that can be included, apart from those that are being included already.
    includable: Vec<Text<'t>>,
    /// The variables that the template has set. `None` stands for a value that is not known.
    locals: HashMap<&'t str, Option<Jinja>>,
    /// The names in `locals`, in the order in which they were set.
    assigned: Vec<&'t str>,
    /// This is `None` for a string of a plan.
    own_names: Option<&'t OwnNames>,
    /// Whether this is the body of a macro or a block, which sees variables that are set after it.
    is_deferred: bool,
    /// The blocks that have been seen. They replace those of a template that is extended.
    blocks: HashSet<&'t str>,
    /// Why the statements that follow may not be reached, if one has said so.
    jump: Option<Jump>,
    /// The tag that is being tried.
    site: Site,
    trial: Trial,
}

/// How far the trial skips ahead. It skips even where a rendering only might.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Jump {
    ToNextItem,
    OutOfLoop,
    ToEnd,
}

impl<'t> Walker<'t> {
    pub fn new(
        environment: &'t Environment<'static>,
        purpose: Purpose,
        variables: HashMap<String, Converted>,
        text: Text<'t>,
    ) -> Self {
        Self {
            environment,
            purpose,
            variables,
            text,
            includable: Vec::new(),
            locals: HashMap::new(),
            assigned: Vec::new(),
            own_names: None,
            is_deferred: false,
            blocks: HashSet::new(),
            jump: None,
            site: 0,
            trial: Trial::default(),
        }
    }

    /// Adds the other files of a template, and the names that its files define.
    pub fn with_files(self, includable: Vec<Text<'t>>, own_names: &'t OwnNames) -> Self {
        Self { includable, own_names: Some(own_names), ..self }
    }

    /// Tries the text as a template.
    pub fn try_template(mut self) -> Trial {
        self.walk_text(true);
        self.trial
    }

    /// Tries the text as one expression, without its braces.
    pub fn try_expression(mut self) -> (Trial, Truth) {
        let truth = machinery::parse_expr(self.text.guarded)
            .map_or(Truth::Unknown, |expr| self.test(&expr, true));
        (self.trial, truth)
    }

    fn walk_text(&mut self, is_certain: bool) {
        let Text { name, guarded, .. } = self.text;
        self.trial.work += guarded.len() as u64 / 16;
        let parsed = machinery::parse(guarded, name, self.environment.syntax().clone());
        let Ok(ast::Stmt::Template(template)) = parsed else { return };
        let parent = template.children.iter().find_map(|statement| match statement {
            ast::Stmt::Extends(extends) => Some(&extends.name),
            _ => None,
        });
        // What a template that extends another comes to is decided by that one's blocks.
        let may_extend = self.own_names.is_some_and(|names| names.has_extends);
        self.walk(&template.children, is_certain && !may_extend);
        if let Some(parent) = parent {
            self.include(parent, false);
        }
    }

    fn walk(&mut self, statements: &[ast::Stmt<'t>], is_certain: bool) {
        for statement in statements {
            self.add_work(1);
            if self.jump.is_some() {
                self.trial.has_gaps = true;
                return;
            }
            self.statement(statement, is_certain);
        }
    }

    fn add_work(&mut self, work: u64) {
        self.trial.work += work;
        if self.trial.work > MAX_WORK {
            self.jump = Some(Jump::ToEnd);
        }
    }

    /// Goes through statements whose variables do not outlive them, or that may not run.
    fn walk_apart(&mut self, statements: &[ast::Stmt<'t>], is_certain: bool) {
        let start = self.assigned.len();
        self.walk(statements, is_certain);
        self.forget_since(start);
    }

    fn statement(&mut self, statement: &ast::Stmt<'t>, is_certain: bool) {
        use ast::Stmt;
        match statement {
            Stmt::EmitExpr(emit) => self.at_tag(&emit.expr, |it| it.print(&emit.expr, is_certain)),
            Stmt::IfCond(branches) => match self.test(&branches.expr, is_certain) {
                Truth::Known(true) => self.walk(&branches.true_body, is_certain),
                Truth::Known(false) => self.walk(&branches.false_body, is_certain),
                Truth::Unknown => {
                    self.walk_apart(&branches.true_body, false);
                    self.walk_apart(&branches.false_body, false);
                }
                Truth::Fails => {}
            },
            Stmt::ForLoop(for_loop) => self.for_loop(for_loop, is_certain),
            Stmt::Set(set) => self.set(&set.target, &set.expr, is_certain),
            Stmt::WithBlock(with) => {
                let start = self.assigned.len();
                for (target, expr) in &with.assignments {
                    self.set(target, expr, is_certain);
                }
                self.walk(&with.body, is_certain);
                self.forget_since(start);
            }
            Stmt::SetBlock(block) => {
                self.walk_apart(&block.body, is_certain);
                self.assign(&block.target, None);
            }
            Stmt::AutoEscape(block) => self.walk_apart(&block.body, is_certain),
            Stmt::FilterBlock(block) => {
                self.trial.has_gaps = true;
                self.walk_apart(&block.body, is_certain);
            }
            Stmt::Include(include) => self.include(&include.name, is_certain),
            Stmt::Import(import) => {
                self.include(&import.expr, false);
                self.assign(&import.name, None);
            }
            Stmt::FromImport(import) => {
                self.include(&import.expr, false);
                for (name, alias) in &import.names {
                    self.assign(alias.as_ref().unwrap_or(name), None);
                }
            }
            Stmt::Macro(definition) => {
                self.set_local(definition.name, None);
                // A file of macros may have many that this template has no use for.
                if self.own_names.is_some_and(|names| names.called.contains(definition.name)) {
                    self.walk_deferred(&definition.body);
                }
            }
            Stmt::CallBlock(call) => self.walk_deferred(&call.macro_decl.body),
            Stmt::Block(block) => {
                if self.blocks.insert(block.name) {
                    self.walk_deferred(&block.body);
                }
            }
            Stmt::Continue(_) => self.jump = Some(Jump::ToNextItem),
            Stmt::Break(_) => self.jump = Some(Jump::OutOfLoop),
            Stmt::Extends(_) | Stmt::Do(_) => self.trial.has_gaps = true,
            Stmt::Template(_) | Stmt::EmitRaw(_) => {}
        }
    }

    /// Calls `try_tag` for the tag whose expression this is, and records whether it passes.
    fn at_tag<T>(&mut self, expr: &ast::Expr, try_tag: impl FnOnce(&mut Self) -> T) -> T {
        self.site = self.text.guarded.as_ptr().addr() + expr.span().start_offset as usize;
        let failures_before = self.trial.failures.len();
        let value = try_tag(self);
        if self.trial.failures.len() == failures_before {
            self.trial.passed.push(self.site);
        }
        value
    }

    fn test(&mut self, condition: &ast::Expr<'t>, is_certain: bool) -> Truth {
        self.at_tag(condition, |it| it.need(condition, is_certain).truth())
    }

    fn set(&mut self, target: &ast::Expr<'t>, expr: &ast::Expr<'t>, is_certain: bool) {
        let value = self.at_tag(expr, |it| it.keep(expr, is_certain));
        self.assign(target, value);
    }

    fn for_loop(&mut self, for_loop: &ast::ForLoop<'t>, is_certain: bool) {
        let items = match self.at_tag(&for_loop.iter, |it| it.need(&for_loop.iter, is_certain)) {
            Outcome::Known(list) => items_of(&list),
            Outcome::Unknown(_) => None,
            Outcome::Fails => return,
        };
        self.add_work(WORK_PER_ITEM * items.as_ref().map_or(0, Vec::len) as u64);
        self.trial.has_gaps |= items.is_none();
        let mut is_empty = items.is_some();
        let has_items = is_certain && items.is_some();
        for item in items.unwrap_or_else(|| vec![None]) {
            let start = self.assigned.len();
            self.assign(&for_loop.target, item);
            let filter = for_loop.filter_expr.as_ref();
            match filter.map_or(Truth::Known(true), |filter| self.test(filter, has_items)) {
                Truth::Known(false) | Truth::Fails => {}
                truth => {
                    is_empty = false;
                    self.walk(&for_loop.body, has_items && truth != Truth::Unknown);
                }
            }
            self.forget_since(start);
            match self.jump.take_if(|jump| *jump != Jump::ToEnd) {
                Some(Jump::OutOfLoop) => break,
                _ if self.jump.is_some() => return,
                _ => {}
            }
        }
        // The part after `else` is left out unless it is sure to be chosen.
        self.trial.has_gaps |= !is_empty && !for_loop.else_body.is_empty();
        if is_empty {
            self.walk_apart(&for_loop.else_body, is_certain);
        }
    }

    /// Goes through the first of the named files that exists.
    fn include(&mut self, names: &ast::Expr<'t>, is_certain: bool) {
        let Some(names) = self.at_tag(names, |it| it.keep(names, is_certain)) else {
            // The file could set any variable.
            self.jump = Some(Jump::ToEnd);
            return;
        };
        let names =
            if names.as_str().is_some() { Some(vec![Some(names)]) } else { items_of(&names) };
        let position = names.into_iter().flatten().flatten().find_map(|name| {
            self.includable.iter().position(|text| Some(text.name) == name.as_str())
        });
        let Some(position) = position else {
            self.trial.has_gaps = true;
            return;
        };
        let included = self.includable.swap_remove(position);
        let outer = mem::replace(&mut self.text, included);
        let start = self.assigned.len();
        self.walk_text(is_certain);
        self.forget_since(start);
        self.text = outer;
        self.includable.push(included);
    }

    /// Goes through the body of a macro or a block, which may be rendered at any later point.
    fn walk_deferred(&mut self, body: &[ast::Stmt<'t>]) {
        self.trial.has_gaps = true;
        let locals = mem::take(&mut self.locals);
        let was_deferred = mem::replace(&mut self.is_deferred, true);
        self.walk_apart(body, false);
        self.is_deferred = was_deferred;
        self.locals = locals;
    }

    fn assign(&mut self, target: &ast::Expr<'t>, value: Option<Jinja>) {
        let parts = match target {
            ast::Expr::Var(variable) => return self.set_local(variable.id, value),
            ast::Expr::List(list) => &list.items,
            ast::Expr::Tuple(tuple) => &tuple.items,
            _ => return,
        };
        let items = value.as_ref().and_then(items_of).filter(|items| items.len() == parts.len());
        let mut items = items.unwrap_or_default().into_iter();
        parts.iter().for_each(|part| self.assign(part, items.next().flatten()));
    }

    fn set_local(&mut self, name: &'t str, value: Option<Jinja>) {
        self.locals.insert(name, value);
        self.assigned.push(name);
    }

    /// Makes unknown each variable that has been set since `assigned` had this length. That is safe
    /// whether or not a rendering would go back to its earlier value.
    fn forget_since(&mut self, start: usize) {
        // The names stay in the list, since they are as unsure for a block around this one.
        let names = HashSet::<&str>::from_iter(self.assigned.drain(start..));
        for name in names {
            self.set_local(name, None);
        }
    }
}

/// Returns the items of a list or the keys of a map, with `None` for each that is unknown. Returns
/// `None` if it cannot be told which there are.
fn items_of(collection: &Jinja) -> Option<Vec<Option<Jinja>>> {
    if collection.len().is_some_and(|length| length > MAX_ITEMS) {
        return None;
    }
    let (items, record) = tracking::track(|| collection.try_iter().ok());
    let mut items = items.filter(|_| record.read_unknown.is_none())?.checked();
    let mut all = Vec::new();
    while let (Some(item), record) = tracking::track(|| items.next()) {
        if all.len() == MAX_ITEMS {
            return None;
        }
        all.push(Some(item.ok()?).filter(|_| record.read_unknown.is_none()));
    }
    Some(all)
}
