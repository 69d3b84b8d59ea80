//! Finds the variables that a template file reads and does not set, which the plan must supply.

use std::collections::HashSet;
use std::sync::Arc;

use minijinja::machinery::Token;

use super::tokens::{SpannedToken, byte_range, tags};
use crate::model::{Source, Span};

/// The variables that Jinja itself defines inside loops, macros and blocks.
pub const IMPLICIT_VARIABLES: [&str; 6] = ["loop", "caller", "super", "self", "varargs", "kwargs"];

/// The free variables of a template and of all the files that it includes, which share variables.
#[derive(Default)]
pub struct FreeVariables {
    uses: Vec<VariableUse>,
    /// The names that the plan need not supply, because some file sets them, gives them a default
    /// or tests whether they are defined.
    optional_names: HashSet<String>,
}

/// The names that a template's files define for themselves, as far as their tokens tell.
#[derive(Default)]
pub struct OwnNames {
    /// Every name that some tag may give a value to.
    pub bound: HashSet<String>,
    /// The names that are called, or are given another name to be called by.
    pub called: HashSet<String>,
    /// Whether any file extends another, and so has parts that are never rendered.
    pub has_extends: bool,
}

impl OwnNames {
    pub fn add_file(&mut self, tokens: &[SpannedToken]) {
        for tag in tags(tokens) {
            self.bound.extend(tag.bound_names());
            self.has_extends |= tag.keyword() == "extends";
            for window in tag.tokens.array_windows() {
                if let [before, Token::Ident(name), Token::ParenOpen | Token::Ident("as")] = window
                    && !matches!(before, Token::Ident("macro"))
                {
                    self.called.insert(name.to_string());
                }
            }
        }
    }
}

/// One place where a template reads a variable.
pub struct VariableUse {
    /// The position of the variable's name. Its text is the name.
    pub span: Span,
    /// Whether every rendering reads the variable here, and so fails if it is undefined.
    pub is_always_evaluated: bool,
}

impl FreeVariables {
    /// Records the uses in one file. `undeclared` are the names that minijinja takes for the file's
    /// variables. Only the main file is certain to be rendered.
    pub fn add_file(
        &mut self,
        source: &Arc<Source>,
        tokens: &[SpannedToken],
        undeclared: &HashSet<String>,
        is_main_file: bool,
    ) {
        for tag in tags(tokens) {
            self.optional_names.extend(tag.bound_names());
            let handles_undefined = tag.handles_undefined();
            // Only `{{ name }}` and `{{ name.member ... }}` are taken as certain to read `name`.
            let prints_first_name = matches!(
                tag.tokens[..],
                [Token::VariableStart, _] | [Token::VariableStart, _, Token::Dot, ..]
            );
            let always_reads_first_name = is_main_file
                && tag.is_unconditional
                && prints_first_name
                && !tag.has_any_word(&["if", "and", "or", "is"]);
            for (index, token) in tag.tokens.iter().enumerate().skip(1) {
                let Token::Ident(name) = token else { continue };
                let is_member_or_filter = matches!(tag.tokens[index - 1], Token::Dot | Token::Pipe);
                if is_member_or_filter || !undeclared.contains(*name) {
                    continue;
                }
                if handles_undefined {
                    self.optional_names.insert(name.to_string());
                }
                self.uses.push(VariableUse {
                    span: Span::new(source, byte_range(&tag.spans[index])),
                    is_always_evaluated: always_reads_first_name && index == 1,
                });
            }
        }
    }

    pub fn first_use(&self, name: &str) -> Option<&Span> {
        self.uses.iter().map(|it| &it.span).find(|span| span.text() == name)
    }

    /// Returns the first use of a variable inside a part of one of the files.
    pub fn use_within(&self, name: &str, part: &Span) -> Option<&Span> {
        self.uses.iter().map(|it| &it.span).find(|span| {
            span.text() == name
                && Arc::ptr_eq(&span.source, &part.source)
                && part.range().contains(&span.range().start)
        })
    }

    /// Returns the uses of the variables that the plan must supply.
    pub fn required_uses(&self) -> impl Iterator<Item = &VariableUse> {
        self.uses.iter().filter(|variable| {
            let name = variable.span.text();
            !self.optional_names.contains(name) && !IMPLICIT_VARIABLES.contains(&name)
        })
    }
}
