//! The variables that a template file reads and does not set.

use std::collections::HashSet;
use std::sync::Arc;

use minijinja::machinery::{self, Token};

use super::range;
use super::tokens::tags;
use crate::model::{Source, Span};

const IMPLICIT: [&str; 6] = ["loop", "caller", "super", "self", "varargs", "kwargs"];

/// Of a template and all that it includes, which share their variables.
#[derive(Default)]
pub struct FreeVariables {
    /// With whether it is read whenever the template is rendered.
    read: Vec<(Span, bool)>,
    /// Those that are set somewhere, or are asked about, and so may well be absent.
    excused: HashSet<String>,
}

impl FreeVariables {
    /// `undeclared` are the words that are variables. Only the `first` file is surely rendered.
    pub fn add(
        &mut self,
        source: &Arc<Source>,
        tokens: &[(Token, machinery::Span)],
        undeclared: &HashSet<String>,
        is_first: bool,
    ) {
        for tag in tags(tokens) {
            self.excused.extend(tag.bound());
            let (words, allows_absence) = (&tag.words, tag.allows_absence());
            let is_printed = matches!(
                words[..],
                [Token::VariableStart, _] | [Token::VariableStart, _, Token::Dot, ..]
            );
            let is_read = is_first
                && tag.is_reached
                && is_printed
                && !tag.has_any(&["if", "and", "or", "is"]);
            for (index, token) in words.iter().enumerate().skip(1) {
                let Token::Ident(name) = token else { continue };
                if matches!(words[index - 1], Token::Dot | Token::Pipe)
                    || !undeclared.contains(*name)
                {
                    continue;
                }
                if allows_absence {
                    self.excused.insert(name.to_string());
                }
                self.read
                    .push((Span::new(source, range(&tag.spans[index])), is_read && index == 1));
            }
        }
    }

    pub fn uses(&self) -> impl Iterator<Item = &(Span, bool)> {
        self.read.iter().filter(|(name, _)| {
            !self.excused.contains(name.text()) && !IMPLICIT.contains(&name.text())
        })
    }
}
