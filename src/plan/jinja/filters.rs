//! The filters that Volley adds, and stricter versions of minijinja's own. As they come, those
//! write a null as `None` and take a misspelt member for false, which could pick the wrong hosts.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value as Jinja, filters};

use super::convert::{check_size, from_jinja, to_jinja, unwrap_rich};
use super::environment::problem;
use super::operands::{AS_COMPARABLE, AS_TEXT};
use super::{Purpose, conditions, tracking, vocabulary};
use crate::model::{Value, json_text};
use crate::shell::{posix, powershell};

/// A variable that no plan can name. Where it is set, `quote` writes PowerShell.
pub const FOR_POWERSHELL: &str = "for PowerShell";
pub const SECRET_HINT: &str =
    "pass it whole, in `env_vars` or as a parameter; `| unwrap` gives up its protection";

macro_rules! originals {
    ($($name:ident),+) => {
        [$((stringify!($name), Jinja::from_function(filters::$name))),+]
    };
}

pub fn install(environment: &mut Environment<'static>, purpose: Purpose) {
    environment.add_filter("quote", move |state: &State, value: &Jinja, language: Option<&str>| {
        let word = match language {
            Some("powershell") => powershell::quote,
            None if state.lookup(FOR_POWERSHELL).is_some() => powershell::quote,
            Some("posix") | None => posix::quote,
            Some(other) => {
                return Err(problem(
                    format!("there is no quoting for '{other}'"),
                    "choose posix or powershell",
                ));
            }
        };
        quote(&whole(value, purpose)?, word)
    });
    environment.add_filter("unwrap", move |value: &Jinja| {
        Ok::<_, Error>(to_jinja(whole(value, purpose)?.unwrapped()))
    });
    environment.add_filter(AS_TEXT, move |value: &Jinja| as_text(value, purpose));
    environment.add_filter(AS_COMPARABLE, comparable);
    conditions::install(environment);

    for filter in originals!(trim, lower, upper, title, capitalize, replace, string, format) {
        guard(environment, filter, move |arguments| texts(arguments, purpose));
    }
    for filter in originals!(int, float) {
        guard(environment, filter, number);
    }
    let [indent, join, pprint, tojson] = originals!(indent, join, pprint, tojson);
    // It would escape the mark that a secret leaves in text, which then goes unnoticed.
    guard(environment, pprint, move |arguments| {
        let data = from_jinja(&arguments[0], &|text| purpose.finish(text))?;
        arguments[0] = to_jinja(&showable(&to_jinja(&data), purpose)?.to_json().into());
        Ok(())
    });
    // minijinja does not count what the next three add to their input.
    guard(environment, indent, move |arguments| {
        texts(arguments, purpose)?;
        check_size(
            (arguments[0].to_string().lines().count() + 1)
                .saturating_mul(largest_option(arguments)),
        )
    });
    guard(environment, join, move |arguments| {
        let items = arguments[0].try_iter()?.map(|item| as_text(&item, purpose));
        arguments[0] = items.collect::<Result<_, _>>()?;
        plain(&arguments[0])?;
        check_size(arguments[0].len().unwrap_or(0).saturating_mul(largest_option(arguments)))
    });
    guard(environment, tojson, move |arguments| {
        let json = showable(&arguments[0], purpose)?.to_json();
        check_size(format!("{json:#}").len().saturating_mul(largest_option(arguments) / 2))?;
        arguments[0] = to_jinja(&json.into());
        Ok(())
    });
    for filter in originals!(select, reject) {
        guard(environment, filter, |_| Ok(()));
    }
    for filter in originals!(selectattr, rejectattr) {
        guard(environment, filter, |arguments| match arguments {
            [_, _, test, ..] if matches!(test.as_str(), Some("defined" | "undefined")) => Ok(()),
            [items, member] => {
                members(items, member)?.iter().try_for_each(conditions::refuse_false_text)
            }
            [items, member, ..] => members(items, member).map(drop),
            _ => Ok(()),
        });
    }
    for filter in originals!(map, sort, unique, groupby) {
        guard(environment, filter, |arguments| {
            let Some(options) =
                arguments.last().and_then(|last| Kwargs::try_from(last.clone()).ok())
            else {
                return Ok(());
            };
            match options.peek::<Option<Jinja>>("attribute")? {
                Some(member) if !options.has("default") => {
                    members(&arguments[0], &member).map(drop)
                }
                _ => Ok(()),
            }
        });
    }
}

/// Replaces a filter by one that first passes its arguments (always at least one)
/// through `prepare`.
fn guard(
    environment: &mut Environment<'static>,
    (name, original): (&'static str, Jinja),
    prepare: impl Fn(&mut [Jinja]) -> Result<(), Error> + Send + Sync + 'static,
) {
    environment.add_filter(
        name,
        move |state: &mut State, value: Jinja, rest: Rest<ValueOrKwargs>| {
            if value.is_undefined() {
                return Err(ErrorKind::UndefinedError.into());
            }
            let mut arguments =
                Vec::from_iter(std::iter::once(value).chain(rest.0.into_iter().map(Jinja::from)));
            vocabulary::check_arguments(name, &arguments)?;
            prepare(&mut arguments)?;
            original.call(state, &arguments)
        },
    );
}

fn texts(arguments: &mut [Jinja], purpose: Purpose) -> Result<(), Error> {
    arguments[0] = as_text(&arguments[0], purpose)?;
    // Further arguments may be options, so only a null among them is looked at.
    for argument in arguments.iter_mut().filter(|argument| argument.is_none()) {
        *argument = as_text(argument, purpose)?;
    }
    Ok(())
}

/// The greatest width or length among a filter's further arguments.
fn largest_option(arguments: &[Jinja]) -> usize {
    let size = |value: Jinja| value.as_usize().or(value.len()).unwrap_or(0);
    let named = |options: &Jinja| {
        Vec::from_iter(
            options.try_iter().into_iter().flatten().filter_map(|key| options.get_item(&key).ok()),
        )
    };
    let options = arguments[1..]
        .iter()
        .flat_map(|it| if it.is_kwargs() { named(it) } else { vec![it.clone()] });
    options.map(size).max().unwrap_or(0)
}

/// For `int` and `float`, which as they come make 0 of a null and of the text `nan`.
fn number(arguments: &mut [Jinja]) -> Result<(), Error> {
    let has_default = arguments.get(1).is_some_and(|first| {
        Kwargs::try_from(first.clone()).map_or(true, |options| options.has("default"))
    });
    // A command's output ends in a line feed.
    if let Some(text) = arguments[0].as_str() {
        arguments[0] = text.trim().into();
    }
    let parsed = arguments[0].as_str().and_then(|text| text.parse::<f64>().ok());
    if arguments[0].is_none() || parsed.is_some_and(|number| !number.is_finite()) {
        if !has_default {
            return Err(problem("this is not a number", "give a default, as in `| int(0)`"));
        }
        arguments[0] = ().into();
    }
    Ok(())
}

/// That member of each item. It is an error for an item to lack it.
fn members(items: &Jinja, member: &Jinja) -> Result<Vec<Jinja>, Error> {
    let mut values = Vec::new();
    // `sort` takes several, parted by commas.
    for path in member.to_string().split(',').map(str::trim) {
        for item in items.try_iter()? {
            let step = |value: Jinja, name: &str| {
                let key = name.parse::<usize>().map_or_else(|_| Jinja::from(name), Jinja::from);
                value.get_item(&key).ok().filter(|found| !found.is_undefined())
            };
            let Some(value) = path.split('.').try_fold(item, step) else {
                let hint = format!(
                    "check the spelling; if only some have it, put `| selectattr('{path}', \
                     'defined')` first"
                );
                return Err(problem(format!("not every item has '{path}'"), &hint));
            };
            values.push(value);
        }
    }
    Ok(values)
}

pub fn plain(value: &Jinja) -> Result<Value, Error> {
    from_jinja(value, &|text| Ok(text.to_owned()))
}

/// A value all of which is about to be used.
fn whole(value: &Jinja, purpose: Purpose) -> Result<Value, Error> {
    let data = plain(value)?;
    tracking::note_whole(&data);
    Ok(if purpose == Purpose::Rendering { tracking::reveal(&data) } else { data })
}

fn showable(value: &Jinja, purpose: Purpose) -> Result<Value, Error> {
    let data = whole(value, purpose)?;
    let is_secret = data.any(&|it| matches!(it, Value::Sensitive(_)));
    if is_secret && purpose == Purpose::Acting { Err(secret_in_text()) } else { Ok(data) }
}

/// The value as it should be written into text: anything but text and numbers as JSON.
pub fn as_text(value: &Jinja, purpose: Purpose) -> Result<Jinja, Error> {
    match value.kind() {
        ValueKind::None if purpose.reaches_a_target() => Err(null_in_text()),
        _ if purpose == Purpose::Rendering
            && let Some(secret @ Value::Sensitive(_)) = unwrap_rich(value) =>
        {
            as_text(&to_jinja(&tracking::reveal(secret)), purpose)
        }
        ValueKind::None
        | ValueKind::Bool
        | ValueKind::Seq
        | ValueKind::Map
        | ValueKind::Iterable => Ok(showable(value, purpose)?.to_json().to_string().into()),
        _ => Ok(value.clone()),
    }
}

/// Secrets compare by their content, and targets by their names.
fn comparable(value: &Jinja) -> Jinja {
    match unwrap_rich(value) {
        Some(Value::Sensitive(inner)) => to_jinja(inner),
        Some(Value::Target(target)) => target.name.as_str().into(),
        _ => value.clone(),
    }
}

/// One shell word, or one for each item of a list.
fn quote(value: &Value, word: fn(&str) -> String) -> Result<String, Error> {
    match value {
        Value::Null => Err(null_in_text()),
        Value::Array(items) => {
            Ok(items.iter().map(|item| quote(item, word)).collect::<Result<Vec<_>, _>>()?.join(" "))
        }
        _ if value.any(&|it| matches!(it, Value::Sensitive(_))) => Err(secret_in_text()),
        _ => Ok(word(&json_text(&value.to_json()))),
    }
}

fn null_in_text() -> Error {
    let hint = "guard the step with `when`, or use `| default('...', true)`";
    problem("the value is null, and cannot be part of text", hint)
}

pub fn secret_in_text() -> Error {
    problem("a sensitive value cannot be part of other text", SECRET_HINT)
}
