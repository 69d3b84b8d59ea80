//! Lists the names by which code refers to the content of modules.
//!
//! This goes by the tokens alone, so it covers manifests and `apply` blocks, of which the syntax
//! tree holds nothing.

use super::SourceText;
use super::lexer::{Lexeme, Lexer, StringPiece, Token};
use crate::model::{Result, Span};

/// A name in Puppet code that a module may have to define.
pub struct UsedName {
    pub name: String,
    pub kind: NameKind,
    pub place: Span,
    /// Whether the name stands in the block of an `apply`.
    pub is_in_apply: bool,
}

/// What a `UsedName` stands for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NameKind {
    Function,
    /// A capitalized name, which is that of a data type or of a resource type.
    Type,
    /// The type of a resource that is being declared.
    Resource,
    Class,
    Provider,
    TaskOrPlan,
}

impl SourceText<'_> {
    /// Returns the names that the code uses. Fails if it cannot be split into tokens.
    pub fn used_names(&self) -> Result<Vec<UsedName>> {
        let mut names = Vec::new();
        self.add_used_names(&Lexer::new(self).code()?, false, &mut names);
        Ok(names)
    }

    fn add_used_names(&self, lexemes: &[Lexeme], is_in_apply: bool, names: &mut Vec<UsedName>) {
        let mut depth = 0_usize;
        // While an `apply` is being read, this is how many braces and brackets are open around it.
        let mut apply_depth = None;
        let mut open_brackets = 0_usize;
        let mut is_in_block = false;
        for (index, Lexeme { token, range }) in lexemes.iter().enumerate() {
            let next = lexemes.get(index + 1).map(|it| &it.token);
            match token {
                Token::Word(word)
                    if word == "apply" && matches!(next, Some(Token::Symbol("("))) =>
                {
                    apply_depth = Some((depth, open_brackets));
                }
                Token::Symbol("(") => open_brackets += 1,
                Token::Symbol(")") => open_brackets = open_brackets.saturating_sub(1),
                Token::Symbol("{") => {
                    is_in_block |= apply_depth == Some((depth, open_brackets));
                    depth += 1;
                }
                Token::Symbol("}") => {
                    depth = depth.saturating_sub(1);
                    if apply_depth.take_if(|it| *it == (depth, open_brackets)).is_some() {
                        is_in_block = false;
                    }
                }
                Token::Text(pieces) => {
                    for piece in pieces {
                        if let StringPiece::Code(inner) = piece {
                            self.add_used_names(inner, is_in_apply || is_in_block, names);
                        }
                    }
                }
                _ => {}
            }
            if let Some(name) = spelling(token)
                && let Some(kind) = kind_of(&lexemes[..index], token, next)
            {
                let place = self.span(range.clone());
                let is_in_apply = is_in_apply || is_in_block;
                names.push(UsedName { name: name.to_owned(), kind, place, is_in_apply });
            }
        }
    }
}

/// Returns the text of a word, a type's name, a symbol or a string without interpolation.
fn spelling(token: &Token) -> Option<&str> {
    match token {
        Token::Word(text) | Token::TypeName(text) => Some(text),
        Token::Symbol(symbol) => Some(symbol),
        Token::Text(pieces) => match &pieces[..] {
            [StringPiece::Plain(text)] => Some(text),
            _ => None,
        },
        _ => None,
    }
}

/// Tells from the tokens around it what a token names, if anything.
fn kind_of(before: &[Lexeme], token: &Token, next: Option<&Token>) -> Option<NameKind> {
    let back = |steps: usize| spelling(&before.get(before.len().checked_sub(steps)?)?.token);
    let [second_last, last] = [2, 1].map(|steps| back(steps).unwrap_or_default());
    Some(match (second_last, last, token, next) {
        (.., Token::Symbol(_), _) => return None,
        (.., Token::TypeName(_), _) => NameKind::Type,
        (.., Token::Word(_), Some(Token::Symbol("("))) | (_, ".", Token::Word(_), _) => {
            NameKind::Function
        }
        ("run_task" | "run_task_with" | "run_plan", "(", ..) => NameKind::TaskOrPlan,
        ("include" | "contain" | "require", "(", ..)
        | (_, "include" | "contain" | "require", ..)
        | ("class", "{", ..) => NameKind::Class,
        ("provider", "=>", ..) => NameKind::Provider,
        (_, "==" | "!=" | "class" | "define", ..) => return None,
        (.., Token::Word(_), Some(Token::Symbol("{"))) => NameKind::Resource,
        _ => return None,
    })
}
