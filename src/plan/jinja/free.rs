//! The variables that a template file reads and does not set.

use std::collections::HashSet;
use std::sync::Arc;

use minijinja::machinery::{self, Token};

use crate::model::{Source, Span};

/// Their bodies may not be rendered.
const BRANCHING: [&str; 5] = ["if", "for", "macro", "call", "block"];
const IMPLICIT: [&str; 6] = ["loop", "caller", "super", "self", "varargs", "kwargs"];

/// Of a template and all that it includes, which share their variables.
#[derive(Default)]
pub struct Free {
    /// With whether it is read whenever the template is rendered.
    read: Vec<(Span, bool)>,
    /// Those that are set somewhere, or are asked about, and so may well be absent.
    excused: HashSet<String>,
}

impl Free {
    /// `undeclared` are the words that are variables. Only the `first` file is surely rendered.
    pub fn add(
        &mut self,
        source: &Arc<Source>,
        tokens: &[(Token, machinery::Span)],
        undeclared: &HashSet<String>,
        is_first: bool,
    ) {
        let (mut depth, mut is_rendered) = (0_usize, is_first);
        for tag in tokens.split(|(token, _)| matches!(token, Token::VariableEnd | Token::BlockEnd))
        {
            let tag = &tag
                [tag.iter().take_while(|(it, _)| matches!(it, Token::TemplateData(_))).count()..];
            let words = Vec::from_iter(tag.iter().map(|(token, _)| token));
            if let [Token::BlockStart, Token::Ident(word), rest @ ..] = &words[..] {
                depth += usize::from(BRANCHING.contains(word));
                depth = depth.saturating_sub(
                    word.strip_prefix("end").is_some_and(|it| BRANCHING.contains(&it)).into(),
                );
                is_rendered &= *word != "extends";
                self.excuse_bound(word, rest);
            }
            let allows_absence = words
                .iter()
                .any(|it| matches!(it, Token::Ident("default" | "d" | "defined" | "undefined")));
            let is_plain =
                words.iter().all(|it| !matches!(it, Token::Ident("if" | "and" | "or" | "is")));
            for (index, (token, at)) in tag.iter().enumerate().skip(1) {
                let Token::Ident(name) = token else { continue };
                if matches!(words[index - 1], Token::Dot | Token::Pipe)
                    || !undeclared.contains(*name)
                {
                    continue;
                }
                if allows_absence {
                    self.excused.insert(name.to_string());
                }
                let is_printed = matches!(
                    words[..],
                    [Token::VariableStart, _] | [Token::VariableStart, _, Token::Dot, ..]
                );
                let place = Span::new(source, at.start_offset as usize..at.end_offset as usize);
                self.read.push((
                    place,
                    is_rendered && depth == 0 && index == 1 && is_printed && is_plain,
                ));
            }
        }
    }

    fn excuse_bound(&mut self, keyword: &str, rest: &[&Token]) {
        let end = match keyword {
            "for" => rest.iter().position(|it| matches!(it, Token::Ident("in"))),
            "set" => rest.iter().position(|it| matches!(it, Token::Assign)),
            "with" | "macro" | "call" | "import" | "from" => None,
            _ => return,
        };
        for token in &rest[..end.unwrap_or(rest.len())] {
            if let Token::Ident(name) = token {
                self.excused.insert(name.to_string());
            }
        }
    }

    pub fn uses(&self) -> impl Iterator<Item = &(Span, bool)> {
        self.read.iter().filter(|(name, _)| {
            !self.excused.contains(name.text()) && !IMPLICIT.contains(&name.text())
        })
    }
}
