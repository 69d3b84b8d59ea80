//! The syntax of target expressions. It needs no inventory, except to tell Ansible's `web:db` from
//! a host and its port.

use std::net::Ipv6Addr;

use super::uri::without_password;

pub const GLOB_CHARACTERS: [char; 6] = ['*', '?', '[', ']', '{', '}'];

/// How a term changes the selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// A plain `name` adds its targets.
    Add,
    /// `&name` keeps only the targets that it names.
    Intersect,
    /// `!name` removes the targets that it names.
    Remove,
}

/// One name, glob or address of an expression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term<'a> {
    pub operator: Operator,
    /// The term without its operator. An address may have a password in it.
    pub text: &'a str,
}

impl<'a> Term<'a> {
    fn new(word: &'a str) -> Self {
        match word.split_at_checked(1) {
            Some(("&", text)) => Self { operator: Operator::Intersect, text },
            Some(("!", text)) => Self { operator: Operator::Remove, text },
            _ => Self { operator: Operator::Add, text: word },
        }
    }
}

/// Splits an expression into its terms. `is_name` says whether a word is a name in the inventory.
pub fn terms<'a>(expression: &'a str, is_name: impl Fn(&str) -> bool) -> Vec<Term<'a>> {
    let split = |piece: &'a str| {
        if is_joined_by_colons(piece, &is_name) {
            Vec::from_iter(piece.split(':'))
        } else {
            vec![piece]
        }
    };
    pieces(expression).flat_map(split).map(Term::new).collect()
}

/// Returns whether the colons in a piece join terms, as in `web:db`, and are not part of an address
/// or a name.
fn is_joined_by_colons(piece: &str, is_name: &impl Fn(&str) -> bool) -> bool {
    let Some((first, rest)) = piece.split_once(':') else { return false };
    let is_term = |part: &str| {
        let is_port = part.bytes().all(|byte| byte.is_ascii_digit());
        !is_port && (part.starts_with(['!', '&']) || part.contains(['*', '?']) || is_name(part))
    };
    let has_open_bracket = first.matches('[').count() > first.matches(']').count();
    !has_open_bracket
        && !piece.contains(['@', '/'])
        && !is_name(Term::new(piece).text)
        && rest.split(':').all(is_term)
}

/// Returns whether any of the expressions has a term with `!` or `&`.
pub fn has_operators<S: AsRef<str>>(expressions: &[S]) -> bool {
    // A colon that may or may not join two terms makes no difference to an operator after it.
    let mut all = expressions.iter().flat_map(|it| terms(it.as_ref(), |word| !word.contains(':')));
    all.any(|term| term.operator != Operator::Add)
}

/// Returns the same selection on one line, without passwords. A target that has been selected keeps
/// its own password.
pub fn canonical<S: AsRef<str>>(expressions: &[S]) -> String {
    let all = expressions.iter().flat_map(|expression| pieces(expression.as_ref()));
    let hide_password = |piece: &str| {
        let text = Term::new(piece).text;
        format!("{}{}", &piece[..piece.len() - text.len()], without_password(text))
    };
    all.map(hide_password).collect::<Vec<_>>().join(",")
}

/// Splits an expression at commas and white space, except inside brackets and braces.
pub fn pieces(expression: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    let cut = move |c: char| {
        match c {
            '[' | '{' => depth += 1,
            ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (c == ',' || c.is_whitespace())
    };
    expression.split(cut).filter(|piece| !piece.is_empty())
}

/// Returns whether a word that is no name in the inventory is a glob, and not an address.
pub fn looks_like_glob(word: &str) -> bool {
    let bracketed = word.rsplit('@').next().and_then(|it| it.strip_prefix('[')?.split_once(']'));
    let is_address = bracketed.is_some_and(|(it, _)| it.parse::<Ipv6Addr>().is_ok());
    word.contains(GLOB_CHARACTERS) && !word.contains("://") && !is_address
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelt(expression: &str) -> String {
        let terms = terms(expression, |word| ["web", "db", "22", "a:b"].contains(&word));
        let spell = |term: &Term| format!("{:?}({})", term.operator, term.text);
        Vec::from_iter(terms.iter().map(spell)).join(" ")
    }

    #[test]
    fn a_colon_joins_terms_unless_it_belongs_to_an_address_or_a_name() {
        assert_eq!(spelt("web:db:!x*, &y"), "Add(web) Add(db) Remove(x*) Intersect(y)");
        assert_eq!(spelt("!web:&db"), "Remove(web) Intersect(db)");
        for whole in ["web:22", "a:b", "me:!pw@web", "ssh://web", "[::1]:22", "web[1:*]", "web:"] {
            assert_eq!(spelt(whole), format!("Add({whole})"));
        }
    }

    #[test]
    fn the_canonical_form_keeps_operators_and_drops_passwords() {
        assert_eq!(canonical(&["a  b", "!ssh://me:pw@h,&c"]), "a,b,!ssh://me@h,&c");
        assert!(has_operators(&["web:db:!x"]) && !has_operators(&["me:!pw@h,web:db"]));
    }
}
