//! The entry that describes a function, and the table that holds the entries.
//!
//! There are two tables. The language's own is in `functions`, and a `Host` brings another. Their
//! entries differ only in the type of the implementation. Whatever must know something about a
//! function asks its entry, so adding a function takes one entry and one body.

use std::collections::HashMap;
use std::sync::OnceLock;

/// One entry of a `FunctionTable`. `I` is the type of the implementations in that table.
pub struct Function<I> {
    pub declaration: Declaration,
    pub implementation: I,
}

/// All that can be known about a function without calling it.
pub struct Declaration {
    pub name: &'static str,
    /// How the function is called, as a hint shows it: `join(array, [separator])`.
    pub signature: &'static str,
    pub effect: Effect,
    properties: &'static [Property],
}

/// What a function does besides computing a value from its arguments and its lambda.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// The function does nothing else, so it can be evaluated at any time and any number of times.
    Pure,
    /// The function can read variables that the call does not name.
    ReadsAnyVariable,
    /// The function tells the host of a secret, or asks it for a value that only a host can make.
    NeedsHost,
    /// The function fails the plan, catches its failures, or starts or awaits its blocks.
    ControlsPlan,
    /// The function uses the workstation's files, environment, clock or terminal.
    UsesWorkstation,
    ReadsInventory,
    ChangesInventory,
    /// The function acts on targets, or runs a plan that may.
    ActsOnTargets,
    /// Volley knows the function only by name, and refuses every call of it.
    Unsupported,
}

/// A fact about a function that the evaluator or the analysis must allow for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Property {
    /// The function reads only the keys or the length of a collection, so the items may be unknown.
    ReadsOnlyKeys,
    /// The function follows one path into a collection, so all that is off the path may be unknown.
    ReadsOnlyPath,
    /// The function does not look inside items, so a result among them may have unknown fields.
    MovesItems,
    /// The function refuses the redacted form of a secret. Once encoded, that form could not be
    /// told from text that is meant for a target.
    EncodesText,
    /// The function writes its arguments into the text that it returns, with any secret redacted.
    WritesText,
    /// Puppet implements the function with its legacy API, which passes `''` for undef.
    BlankForUndef,
    /// The function extends its first argument in place if nothing else refers to that value.
    GrowsInPlace,
    /// The function is no loop: it runs its lambda at most once in any one thread of control.
    RunsLambdaOnce,
    /// A call leaves the plan or the function that makes it.
    Returns,
    /// A call always fails.
    Fails,
    /// The function asks whether variables exist, so those that it names need not.
    TestsVariables,
    /// The first argument names a template file, which can be checked before the run.
    RendersTemplateFile,
    /// The first argument is a type, and the function makes a value of it from the others.
    Constructs,
    /// The first argument names another function, which is called with the others.
    CallsByName,
}

impl<I> Function<I> {
    /// Makes an entry. The function's name is the part of `signature` before the first bracket.
    pub const fn new(signature: &'static str, effect: Effect, implementation: I) -> Self {
        // Entries are constants, so a signature without a bracket fails to compile.
        let mut length = 0;
        while signature.as_bytes()[length] != b'(' {
            length += 1;
        }
        let name = signature.split_at(length).0;
        Self {
            declaration: Declaration { name, signature, effect, properties: &[] },
            implementation,
        }
    }

    /// Sets the entry's properties.
    pub const fn with(mut self, properties: &'static [Property]) -> Self {
        self.declaration.properties = properties;
        self
    }
}

impl Declaration {
    pub fn has(&self, property: Property) -> bool {
        self.properties.contains(&property)
    }

    /// Returns the hint for a call that does not fit the signature.
    pub fn usage_hint(&self) -> String {
        format!("write {}", self.signature)
    }
}

/// A set of functions that can be looked up by name. The entries come in groups, so that each can
/// stand in the file that has its body.
pub struct FunctionTable<I: 'static> {
    groups: &'static [&'static [Function<I>]],
    by_name: OnceLock<HashMap<&'static str, &'static Function<I>>>,
}

impl<I> FunctionTable<I> {
    pub const fn new(groups: &'static [&'static [Function<I>]]) -> Self {
        Self { groups, by_name: OnceLock::new() }
    }

    /// Looks a function up. Later releases of stdlib put `stdlib::` before its names, so that
    /// prefix is ignored.
    pub fn find(&self, name: &str) -> Option<&'static Function<I>> {
        let index = || self.entries().map(|entry| (entry.declaration.name, entry)).collect();
        self.by_name.get_or_init(index).get(name.strip_prefix("stdlib::").unwrap_or(name)).copied()
    }

    fn entries(&self) -> impl Iterator<Item = &'static Function<I>> {
        self.groups.iter().copied().flatten()
    }
}

/// A `FunctionTable` without its implementations. The language sees a host's table through this
/// trait, since it cannot name the types that those implementations take.
pub trait Declarations: Sync {
    fn declaration(&self, name: &str) -> Option<&'static Declaration>;

    /// Returns the name of every entry, in the table's order.
    fn names(&self) -> Vec<&'static str>;
}

impl<I: Sync> Declarations for FunctionTable<I> {
    fn declaration(&self, name: &str) -> Option<&'static Declaration> {
        self.find(name).map(|function| &function.declaration)
    }

    fn names(&self) -> Vec<&'static str> {
        self.entries().map(|function| function.declaration.name).collect()
    }
}
