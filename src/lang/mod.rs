//! The Puppet language: so far its types, which task and plan parameters are written in.
//! No input or output happens here; the text of type aliases is passed in.

mod lexer;
mod parser;
mod types;

pub use types::{Type, TypeScope};

use std::ops::Range;

/// Why a piece of Puppet code was refused.
#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct SyntaxError {
    pub problem: Problem,
    /// Bytes of the text that was being read.
    pub range: Range<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("unexpected character {0:?}")]
    Character(char),
    #[error("this {0} is never closed")]
    Unclosed(&'static str),
    #[error("'{0}' is not a number")]
    Number(String),
    #[error("expected {expected}, found {found}")]
    Expected { expected: &'static str, found: String },
    #[error("nested too deeply")]
    TooDeep,
    #[error("unknown type '{0}'")]
    UnknownType(String),
    #[error("{name} cannot take these parameters")]
    Parameters { name: String, usage: &'static str },
    #[error("invalid regular expression: {0}")]
    Regex(String),
    /// A problem in the file that defines an alias, which has its own place.
    #[error("{}", .0.msg)]
    InAlias(crate::model::Error),
}

impl Problem {
    fn at(self, range: &Range<usize>) -> SyntaxError {
        SyntaxError { problem: self, range: range.clone() }
    }
}
