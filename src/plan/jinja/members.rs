//! The members and methods that a text asks for, and that no value could have.

use std::collections::HashSet;
use std::ops::Range;

use minijinja::machinery::{self, Token};

use super::range;
use super::tokens::{Tag, tags};
use super::vocabulary::{METHODS, instead_of_method, no_method};
use crate::model::{Error, ResultSet, Target, did_you_mean, kind};
use crate::puppet::VisibleNames;

/// What a value is in every run.
#[derive(Clone, Copy)]
pub enum StaticType {
    Target,
    Results,
    Result,
}

/// Of those variables that have one.
pub type StaticTypes = VisibleNames<StaticType>;

/// Of a text and all that it includes, which share their variables.
#[derive(Default)]
pub struct Members {
    /// Each is a variable and the members after it: `step.first.target`.
    paths: Vec<Vec<Word>>,
    methods: Vec<Word>,
    /// The paths that are asked about, and so may well be absent.
    excused: HashSet<Vec<String>>,
    /// The variables that the text sets, and that so may be anything.
    bound: HashSet<String>,
    /// Its macros and blocks, which can be called as members.
    callable: HashSet<String>,
}

pub struct Word {
    name: String,
    pub file: usize,
    pub place: Range<usize>,
    /// Whether every rendering fails, if it is wrong.
    pub is_needed: bool,
}

impl Members {
    /// Only the `file` 0 is surely rendered.
    pub fn add(&mut self, file: usize, tokens: &[(Token, machinery::Span)]) {
        for tag in tags(tokens) {
            self.bound.extend(tag.bound());
            if let [Token::BlockStart, Token::Ident("macro" | "block"), Token::Ident(name), ..] =
                tag.words[..]
            {
                self.callable.insert(name.to_string());
            }
            self.add_tag(file, &tag);
        }
    }

    fn add_tag(&mut self, file: usize, tag: &Tag) {
        let (words, allows_absence) = (&tag.words, tag.allows_absence());
        let branches =
            words.iter().skip(2).any(|it| matches!(it, Token::Ident("if" | "and" | "or")));
        let word = |name: &str, index: usize, is_used: bool| Word {
            name: name.to_owned(),
            file,
            place: range(&tag.spans[index]),
            is_needed: is_used && file == 0 && tag.is_reached && !branches,
        };
        for index in 1..words.len() {
            match words[index - 1..] {
                [Token::Dot, Token::Ident(name), Token::ParenOpen, ..] => {
                    self.methods.push(word(name, index, true))
                }
                [Token::Dot | Token::Pipe, ..] => {}
                [before, Token::Ident(name), Token::Dot, ..] => {
                    // Elsewhere an undefined value may only be passed on.
                    let is_used =
                        matches!(before, Token::VariableStart | Token::Ident("if" | "in"));
                    let (mut path, mut end) = (vec![word(name, index, is_used)], index + 1);
                    while let [Token::Dot, Token::Ident(member), ref rest @ ..] = words[end..]
                        && !matches!(rest, [Token::ParenOpen, ..])
                    {
                        path.push(word(member, end + 1, is_used));
                        end += 2;
                    }
                    if allows_absence || matches!(words[end..], [Token::Ident("is"), ..]) {
                        self.excused.insert(names(&path));
                    }
                    self.paths.push(path);
                }
                _ => {}
            }
        }
    }

    /// The errors have no place.
    pub fn wrong(&self, sorts: &StaticTypes) -> Vec<(Error, &Word)> {
        let is_wrong = |name: &str| {
            // A macro can be kept in a map, under any name.
            let may_be_macro = self.callable.contains(name)
                || !self.callable.is_empty() && instead_of_method(name).is_none();
            !METHODS.contains(&name) && !may_be_macro
        };
        let methods = self.methods.iter().filter(|it| is_wrong(&it.name));
        let members = self.paths.iter().filter_map(|path| self.wrong_member(path, sorts));
        members.chain(methods.map(|it| (no_method(&it.name), it))).collect()
    }

    fn wrong_member<'a>(&self, path: &'a [Word], sorts: &StaticTypes) -> Option<(Error, &'a Word)> {
        let variable = &path.first().filter(|it| !self.bound.contains(&it.name))?.name;
        let mut sort = sorts.get(variable)?;
        for (index, word) in path.iter().enumerate().skip(1) {
            sort = match (sort, word.name.as_str()) {
                (StaticType::Results, "ok_set" | "error_set") => StaticType::Results,
                (StaticType::Results, "first") => StaticType::Result,
                (StaticType::Result, "target") => StaticType::Target,
                _ if self.excused.contains(&names(&path[..=index])) => return None,
                _ => {
                    return Some((sort.lacks(&word.name, &names(&path[..index]).join("."))?, word));
                }
            };
        }
        None
    }
}

impl StaticType {
    /// `owner` is the value as it is written.
    fn lacks(self, name: &str, owner: &str) -> Option<Error> {
        let (what, known, otherwise) = match self {
            Self::Target => (
                "a target has",
                Target::MEMBERS,
                format!(
                    "its own data is in `{owner}.vars` and `{owner}.facts`; docs/reference/plans.md lists the members"
                ),
            ),
            Self::Results => (
                "a step's results have",
                ResultSet::MEMBERS,
                format!(
                    "outside a rollout, a step has a result for each target, as in `{owner}.first.{name}`"
                ),
            ),
            Self::Result => return None,
        };
        known.split(' ').all(|it| it != name).then(|| {
            Error::new(kind::EVALUATION, format!("{what} no member '{name}'")).hint(did_you_mean(
                name,
                known.split(' '),
                otherwise,
            ))
        })
    }
}

fn names(path: &[Word]) -> Vec<String> {
    path.iter().map(|word| word.name.clone()).collect()
}
