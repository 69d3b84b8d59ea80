//! Finds, without rendering, the members and methods that a template asks for and that no value
//! could have, such as `target.nmae` or `text.uper()`.

use std::collections::HashSet;
use std::ops::Range;

use minijinja::machinery::Token;

use super::tokens::{SpannedToken, Tag, byte_range, tags};
use super::vocabulary::{is_method, replacement_for_python_method, unknown_method_error};
use crate::model::{Error, ResultSet, Target, did_you_mean, kind};
use crate::puppet::VisibleNames;

/// The type that a value has in every run, so that its members can be checked beforehand.
#[derive(Clone, Copy)]
pub enum StaticType {
    Target,
    /// The results of a step, one for each of its targets.
    ResultSet,
    /// One target's result. It may have any field.
    Result,
    /// Anything. It hides the type of an outer variable of the same name.
    Any,
    /// The result of a command or a script on one target.
    CommandResult,
}

/// The members of a `StaticType::CommandResult`, separated by spaces.
const COMMAND_RESULT_MEMBERS: &str =
    "stdout stderr merged_output exit_code ok status error changed value target action message";

/// The static type of each variable that has one.
pub type StaticTypes = VisibleNames<StaticType>;

/// The uses of members and methods in a template and in all the files that it includes, which share
/// their variables.
#[derive(Default)]
pub struct MemberUses {
    /// Each path is a variable and the members after it, such as `step.first.target`.
    paths: Vec<Vec<NameUse>>,
    methods: Vec<NameUse>,
    /// The paths that the template tests or gives a default for, and that may therefore be absent.
    optional_paths: HashSet<Vec<String>>,
    /// The variables that the template itself sets, and whose types are therefore not known.
    bound_variables: HashSet<String>,
    /// The names of the template's macros and blocks, which can be called like methods.
    macros: HashSet<String>,
}

/// One place where a template names a variable, a member or a method.
pub struct NameUse {
    name: String,
    /// Which of the template's files it is in. The main file is 0.
    pub file_index: usize,
    pub range: Range<usize>,
    /// Whether every rendering needs its value, and so fails if the name is wrong.
    pub is_always_evaluated: bool,
}

impl MemberUses {
    /// Records the uses in one file. Only the file with index 0 is certain to be rendered.
    pub fn add_file(&mut self, file_index: usize, tokens: &[SpannedToken]) {
        for tag in tags(tokens) {
            self.bound_variables.extend(tag.bound_names());
            if let [Token::BlockStart, Token::Ident("macro" | "block"), Token::Ident(name), ..] =
                tag.tokens[..]
            {
                self.macros.insert(name.to_string());
            }
            self.add_tag(file_index, &tag);
        }
    }

    fn add_tag(&mut self, file_index: usize, tag: &Tag) {
        let tokens = &tag.tokens;
        let handles_undefined = tag.handles_undefined();
        let may_short_circuit =
            tokens.iter().skip(2).any(|token| matches!(token, Token::Ident("if" | "and" | "or")));
        let is_certain = file_index == 0 && tag.is_unconditional && !may_short_circuit;
        let name_use = |name: &str, index: usize, needs_value: bool| NameUse {
            name: name.to_owned(),
            file_index,
            range: byte_range(&tag.spans[index]),
            is_always_evaluated: needs_value && is_certain,
        };
        for index in 1..tokens.len() {
            match tokens[index - 1..] {
                [Token::Dot, Token::Ident(method), Token::ParenOpen, ..] => {
                    self.methods.push(name_use(method, index, true))
                }
                [Token::Dot | Token::Pipe, ..] => {}
                [before, Token::Ident(variable), Token::Dot, ..] => {
                    // In any other position an undefined value may only be passed on, harmlessly.
                    let needs_value =
                        matches!(before, Token::VariableStart | Token::Ident("if" | "in"));
                    let mut path = vec![name_use(variable, index, needs_value)];
                    let mut end = index + 1;
                    while let [Token::Dot, Token::Ident(member), ref rest @ ..] = tokens[end..]
                        && !matches!(rest, [Token::ParenOpen, ..])
                    {
                        path.push(name_use(member, end + 1, needs_value));
                        end += 2;
                    }
                    if handles_undefined || matches!(tokens[end..], [Token::Ident("is"), ..]) {
                        self.optional_paths.insert(names_in(&path));
                    }
                    self.paths.push(path);
                }
                _ => {}
            }
        }
    }

    /// Returns an error for each member or method that cannot exist, with the use that it is about.
    /// The errors have no span yet, since only the caller knows where the text is in its file.
    pub fn errors(&self, static_types: &StaticTypes) -> Vec<(Error, &NameUse)> {
        let members = self.paths.iter().filter_map(|path| self.check_path(path, static_types));
        let methods = self.methods.iter().filter(|method| !self.may_be_method(&method.name));
        members.chain(methods.map(|method| (unknown_method_error(&method.name), method))).collect()
    }

    fn may_be_method(&self, name: &str) -> bool {
        // A macro can be kept in a map under any name. So if the template has any macro, only the
        // names of Python's methods are still taken for errors.
        is_method(name)
            || self.macros.contains(name)
            || (!self.macros.is_empty() && replacement_for_python_method(name).is_none())
    }

    /// Follows a path for as long as the type is known. Returns an error if it comes to a member
    /// that the type lacks.
    fn check_path<'a>(
        &self,
        path: &'a [NameUse],
        static_types: &StaticTypes,
    ) -> Option<(Error, &'a NameUse)> {
        let variable = path.first().filter(|it| !self.bound_variables.contains(&it.name))?;
        let mut owner_type = static_types.get(&variable.name)?;
        for (index, member) in path.iter().enumerate().skip(1) {
            owner_type = match (owner_type, member.name.as_str()) {
                (StaticType::ResultSet, "ok_set" | "error_set") => StaticType::ResultSet,
                (StaticType::ResultSet, "first") => StaticType::Result,
                (StaticType::Result | StaticType::CommandResult, "target") => StaticType::Target,
                _ if self.optional_paths.contains(&names_in(&path[..=index])) => return None,
                _ => {
                    let owner = names_in(&path[..index]).join(".");
                    return Some((owner_type.missing_member_error(&member.name, &owner)?, member));
                }
            };
        }
        None
    }
}

impl StaticType {
    /// Returns an error if no value of this type has the member `name`. `owner` is the value as the
    /// template writes it.
    fn missing_member_error(self, name: &str, owner: &str) -> Option<Error> {
        let (subject, members, fallback_hint) = match self {
            Self::Target => (
                "a target has",
                Target::MEMBERS,
                format!(
                    "its own data is in `{owner}.vars` and `{owner}.facts`; `volley manual plans` \
                     lists the members"
                ),
            ),
            Self::ResultSet => (
                "a step's results have",
                ResultSet::MEMBERS,
                format!(
                    "outside a rollout, a step has a result for each target, as in \
                     `{owner}.first.{name}`"
                ),
            ),
            Self::CommandResult => (
                "a command's result has",
                COMMAND_RESULT_MEMBERS,
                format!("use `{owner}.exit_code`, `{owner}.stdout` or `{owner}.stderr`"),
            ),
            Self::Result | Self::Any => return None,
        };
        if members.split(' ').any(|member| member == name) {
            return None;
        }
        let hint = did_you_mean(name, members.split(' '), fallback_hint);
        Some(Error::new(kind::EVALUATION, format!("{subject} no member '{name}'")).hint(hint))
    }
}

fn names_in(path: &[NameUse]) -> Vec<String> {
    path.iter().map(|part| part.name.clone()).collect()
}
