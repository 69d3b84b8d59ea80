//! Reads EPP templates, which are text with Puppet code between `<%` and `%>`.

use super::lexer::{Lexeme, Lexer, Token};
use super::parser::Parser;
use super::{Block, Lambda};
use crate::model::Result;

impl Lexer<'_> {
    /// Reads all the tokens of a template. Only a tag that starts with `<%=` keeps its delimiters
    /// as tokens.
    pub fn template(mut self) -> Result<Vec<Lexeme>> {
        let mut lexemes = Vec::new();
        self.in_template = true;
        loop {
            let start = self.at;
            let output = self.output()?;
            if !output.is_empty() {
                lexemes.push(Lexeme { token: Token::Output(output), range: start..self.at });
            }
            let start = self.at;
            let is_printed = self.take("<%=");
            if is_printed {
                lexemes.push(Lexeme { token: Token::Symbol("<%="), range: start..self.at });
            } else if !self.take("<%-") && !self.take("<%") {
                lexemes.push(Lexeme { token: Token::End, range: start..start });
                return Ok(lexemes);
            }
            loop {
                let lexeme = self.next(lexemes.last())?;
                match lexeme.token {
                    Token::End => return Err(self.unclosed_tag(start)),
                    Token::Symbol("%>") => break lexemes.extend(is_printed.then_some(lexeme)),
                    _ => lexemes.push(lexeme),
                }
            }
            self.trim_after_tag();
        }
    }

    /// Reads the literal text up to the next tag that is not a comment.
    fn output(&mut self) -> Result<String> {
        let mut output = String::new();
        loop {
            output.push_str(self.take_while(|c| c != '<' && c != '%'));
            let start = self.at;
            let rest = self.rest();
            if rest.starts_with("<%-") || rest.starts_with("<%#-") {
                output.truncate(output.trim_end_matches([' ', '\t']).len());
            }
            if self.take("<%%") {
                output.push_str("<%");
            } else if self.take("%%>") {
                output.push_str("%>");
            } else if self.take("<%#") {
                let mut ends = self
                    .rest()
                    .match_indices("%>")
                    .filter(|(at, _)| !self.rest()[..*at].ends_with('%'));
                self.at += ends.next().ok_or_else(|| self.unclosed_tag(start))?.0 + 2;
                self.trim_after_tag();
            } else if rest.is_empty() || rest.starts_with("<%") {
                return Ok(output);
            } else {
                output.push_str(&rest[..1]);
                self.at += 1;
            }
        }
    }

    fn trim_after_tag(&mut self) {
        if self.text.code[..self.at].ends_with("-%>") {
            self.take_while(|c| c == ' ' || c == '\t');
            _ = self.take("\n") || self.take("\r\n");
        }
    }

    fn unclosed_tag(&self, start: usize) -> crate::model::Error {
        self.text.error(
            start..start + 2,
            "this tag is never closed",
            "end it with %>, or write <%% for the text <%",
        )
    }
}

impl Parser<'_> {
    /// Parses a template, and also returns whether it has a parameter list.
    pub fn template(mut self) -> Result<(Lambda, bool)> {
        let has_parameter_list = self.take("|");
        let parameters = if has_parameter_list { self.parameters("|")? } else { Vec::new() };
        let body: Block = self.program()?.statements;
        Ok((Lambda { parameters, returns: None, body }, has_parameter_list))
    }
}
