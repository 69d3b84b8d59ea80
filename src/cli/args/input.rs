//! Reads the values on the command line: `@FILE` and `-`, parameters, and environment variables.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::ambiguity::UNSET_HINT;
use super::{Parameters, Variables};
use crate::exec::{Environment, check_variable_name};
use crate::inventory::pieces;
use crate::model::{Error, Hash, Json, Result, Source, Value, Workstation, kind};
use crate::project::{read_source, read_source_from};
use crate::yaml::conflicting_json_key;

/// Returns the value itself, or the content of the file or of standard input that it names.
pub fn text(value: &str, workstation: &Workstation) -> Result<Arc<Source>> {
    static STDIN_TAKEN: AtomicBool = AtomicBool::new(false);
    match value.strip_prefix('@') {
        Some(path) => read_source(&workstation.expand(path, &workstation.cwd)),
        None if value != "-" => Ok(Source::new("the command line", value)),
        None if STDIN_TAKEN.swap(true, Ordering::Relaxed) => {
            Err(Error::new(kind::CLI, "only one value can be read from standard input")
                .hint("give the other as @FILE"))
        }
        None => read_source_from(std::io::stdin(), "standard input"),
    }
}

/// Reads a list of targets, and drops its comments, which would otherwise be taken for hosts. A
/// list that names nothing is refused: it is most often what a failed command has printed.
pub fn target_list(flag: &str, value: &str, workstation: &Workstation) -> Result<String> {
    let source = text(value, workstation)?;
    let words = source
        .text
        .lines()
        .flat_map(|line| line.split_whitespace().take_while(|word| !word.starts_with('#')));
    let list = words.collect::<Vec<_>>().join(" ");
    if pieces(&list).next().is_none() {
        let msg = format!("{flag} from {} names no target", source.name);
        let hint = if value.starts_with(['@', '-']) {
            "check what wrote the list; leave the flag out if it is meant to be empty"
        } else {
            UNSET_HINT
        };
        return Err(Error::new(kind::CLI, msg).hint(hint));
    }
    Ok(list)
}

/// Reads `--params` or the `NAME=VALUE` words. `coerce` turns the name and the text of one word
/// into its value.
pub fn parameters(
    given: &Parameters,
    workstation: &Workstation,
    coerce: impl Fn(&str, &str) -> Value,
) -> Result<Hash> {
    if let Some(params) = &given.params {
        return json_parameters(&*text(params, workstation)?);
    }
    let pairs = assignments(&given.assignments, "parameter")?;
    Ok(pairs.into_iter().map(|(name, text)| (name.to_owned(), coerce(name, text))).collect())
}

/// Parses the value of `--params`. An error never quotes it, since any of it may be secret.
fn json_parameters(source: &Source) -> Result<Hash> {
    source.check_json_size()?;
    let refuse = |why: String| {
        Error::new(kind::CLI, format!("--params from {} {why}", source.name)).hint(
            r#"write {"name": "value"}, with no comments; in a shell, put single quotes around it"#,
        )
    };
    let has_long_digits =
        || source.text.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.len() >= 19);
    let is_rounded = |value: &Value| {
        matches!(value, Value::Float(number) if number.abs() >= i64::MAX as f64)
            && has_long_digits()
    };
    match serde_json::from_str::<Json>(&source.text).map(Value::from) {
        Ok(value) if value.any(&is_rounded) => {
            Err(refuse("has a whole number too large to hold".into()).hint("put it in quotes"))
        }
        Ok(Value::Hash(parameters)) => match conflicting_json_key(&source.text) {
            Some(key) => Err(refuse(format!("gives '{key}' twice, with different values"))
                .hint("keep the one that you mean")),
            None => Ok(parameters),
        },
        Ok(_) => Err(refuse("is not a JSON object".into())),
        Err(error) => Err(refuse(format!("is not JSON: {error}"))),
    }
}

/// Reads the values of `--env-var`.
pub fn environment(given: &Variables) -> Result<Environment> {
    let pairs = assignments(&given.env_var, "--env-var")?.into_iter();
    pairs
        .map(|(name, value)| {
            check_variable_name(name).map(|()| (name.to_owned(), value.to_owned()))
        })
        .collect()
}

/// Splits each `NAME=VALUE` word. `what` is what an error calls such a word.
pub fn assignments<'a>(words: &'a [String], what: &str) -> Result<Vec<(&'a str, &'a str)>> {
    let split = |(index, word): (usize, &'a String)| {
        word.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(|| {
            // The word is named by its position, since it may be the stray half of a password.
            Error::new(
                kind::CLI,
                format!("{what} number {} is not of the form NAME=VALUE", index + 1),
            )
            .hint(
                "leave no space around the `=`, quote a value that holds spaces, and join targets \
                 with commas",
            )
        })
    };
    let mut pairs = Vec::new();
    let mut seen = HashMap::new();
    for pair in words.iter().enumerate().map(split) {
        let (name, value) = pair?;
        match seen.insert(name, value) {
            None => pairs.push((name, value)),
            Some(earlier) if earlier == value => {}
            Some(_) => {
                let msg = format!("{what} '{name}' is given twice, with different values");
                return Err(Error::new(kind::CLI, msg).hint("keep the one that you mean"));
            }
        }
    }
    Ok(pairs)
}
