//! The filters that Volley adds, and stricter versions of minijinja's own. Unchanged, those would
//! write a null as `None` and take a misspelt member for false, which could pick the wrong hosts.

use minijinja::value::{Kwargs, Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value as Jinja, filters};

use super::convert::{as_rich_value, check_size, from_jinja, to_jinja, to_value};
use super::evaluation_errors::jinja_error;
use super::operands::TEXT_GUARD;
use super::{Purpose, comparisons, conditions, filter_cache, tracking, vocabulary};
use crate::model::{Value, json_text};
use crate::shell::{posix, powershell};

/// The name of a variable whose presence makes `quote` write PowerShell. The space in it keeps any
/// plan from naming it.
pub const POWERSHELL_FLAG: &str = "for PowerShell";
/// The hint for a secret that is written into other text.
pub const SECRET_HINT: &str =
    "pass it whole, in `env_vars` or as a parameter; `| unwrap` gives up its protection";

/// Expands to an array that pairs each name with minijinja's own filter of that name.
macro_rules! built_in_filters {
    ($($name:ident),+) => {
        [$((stringify!($name), Jinja::from_function(filters::$name))),+]
    };
}

/// Adds Volley's filters to an environment, and makes minijinja's own stricter.
pub fn install(environment: &mut Environment<'static>, purpose: Purpose) {
    environment.add_filter("quote", move |state: &State, value: &Jinja, language: Option<&str>| {
        let quote_word = match language {
            Some("powershell") => powershell::quote,
            None if state.lookup(POWERSHELL_FLAG).is_some() => powershell::quote,
            Some("posix") | None => posix::quote,
            Some(other) => {
                let msg = format!("there is no quoting for '{other}'");
                return Err(jinja_error(msg, "choose posix or powershell"));
            }
        };
        quote(&use_whole(value, purpose)?, quote_word)
    });
    environment.add_filter("unwrap", move |value: &Jinja| {
        Ok::<_, Error>(to_jinja(use_whole(value, purpose)?.unwrapped()))
    });
    environment.add_filter(TEXT_GUARD, move |value: &Jinja| as_text(value, purpose));
    comparisons::install(environment);
    conditions::install(environment);
    wrap_text_filters(environment, purpose);
    wrap_collection_filters(environment, purpose);
    // These stay as they are, but each takes a pass over its input.
    for (name, original) in built_in_filters!(list, min, max, sum, batch, slice) {
        add_cached_filter(environment, purpose, name, move |state, all| original.call(state, all));
    }
    for filter in built_in_filters!(int, float) {
        wrap_filter(environment, purpose, filter, prepare_number);
    }
}

/// Makes the filters that produce text treat nulls, secrets and unknown values as `{{ }}` does.
fn wrap_text_filters(environment: &mut Environment<'static>, purpose: Purpose) {
    for filter in built_in_filters!(trim, lower, upper, title, capitalize, replace, string, format)
    {
        wrap_filter(environment, purpose, filter, move |arguments| {
            prepare_text(arguments, purpose)
        });
    }
    // minijinja's own versions of these filters treat an undefined input as empty, which hides a typo.
    let [escape, safe, zip, chain] = built_in_filters!(escape, safe, zip, chain);
    for filter in [("e", escape.1.clone()), escape, safe, zip, chain] {
        wrap_filter(environment, purpose, filter, |_| Ok(()));
    }
    let [indent, join, pprint, tojson] = built_in_filters!(indent, join, pprint, tojson);
    // `pprint` would escape the marker that a secret leaves in text, which would then go unnoticed.
    wrap_filter(environment, purpose, pprint, move |arguments| {
        let data = from_jinja(&arguments[0], &|text| purpose.resolve_secret_markers(text))?;
        arguments[0] = to_jinja(&use_as_text(&to_jinja(&data), purpose)?.to_json().into());
        Ok(())
    });
    // minijinja does not count what the next three add to their input, so that is bounded here.
    wrap_filter(environment, purpose, indent, move |arguments| {
        prepare_text(arguments, purpose)?;
        let lines = arguments[0].to_string().lines().count() + 1;
        check_size(lines.saturating_mul(largest_option(arguments)))
    });
    wrap_filter(environment, purpose, join, move |arguments| {
        let items = arguments[0].try_iter()?.map(|item| as_text(&item, purpose));
        arguments[0] = items.collect::<Result<_, _>>()?;
        // Converting the items fails if they are too large together, or if any is undefined.
        to_value(&arguments[0])?;
        check_size(arguments[0].len().unwrap_or(0).saturating_mul(largest_option(arguments)))
    });
    wrap_filter(environment, purpose, tojson, move |arguments| {
        let json = use_as_text(&arguments[0], purpose)?.to_json();
        check_size(format!("{json:#}").len().saturating_mul(largest_option(arguments) / 2))?;
        arguments[0] = to_jinja(&json.into());
        Ok(())
    });
}

/// Makes the filters that choose or order items fail if an item lacks the member that they go by.
fn wrap_collection_filters(environment: &mut Environment<'static>, purpose: Purpose) {
    // These two need only the checks that `wrap_filter` itself makes.
    for filter in built_in_filters!(select, reject) {
        wrap_filter(environment, purpose, filter, |_| Ok(()));
    }
    for filter in built_in_filters!(selectattr, rejectattr) {
        wrap_filter(environment, purpose, filter, |arguments| match arguments {
            [_, _, test, ..] if matches!(test.as_str(), Some("defined" | "undefined")) => Ok(()),
            [items, member] => {
                member_of_each(items, member)?.iter().try_for_each(conditions::refuse_false_text)
            }
            [items, member, ..] => member_of_each(items, member).map(drop),
            _ => Ok(()),
        });
    }
    for filter in built_in_filters!(map, sort, unique, groupby) {
        wrap_filter(environment, purpose, filter, |arguments| {
            let options = arguments.last().and_then(|last| Kwargs::try_from(last.clone()).ok());
            if let Some(options) = options
                && let Some(member) = options.peek::<Option<Jinja>>("attribute")?
                && !options.has("default")
            {
                member_of_each(&arguments[0], &member)?;
            }
            Ok(())
        });
    }
}

/// Replaces a built-in filter with one that refuses an undefined input, and lets `prepare` check or
/// change the arguments before the original runs. The input is always there, as `arguments[0]`.
fn wrap_filter(
    environment: &mut Environment<'static>,
    purpose: Purpose,
    (name, original): (&'static str, Jinja),
    prepare: impl Fn(&mut [Jinja]) -> Result<(), Error> + Send + Sync + 'static,
) {
    add_cached_filter(environment, purpose, name, move |state, arguments| {
        if arguments[0].is_undefined() {
            return Err(ErrorKind::UndefinedError.into());
        }
        let mut arguments = arguments.to_vec();
        vocabulary::check_function_argument(name, &arguments)?;
        prepare(&mut arguments)?;
        match &arguments[..] {
            [_, filter, .., last] if name == "map" && last.is_kwargs() => {
                map_with_keywords(state, &filter.to_string(), &arguments)
            }
            _ => original.call(state, &arguments),
        }
    });
}

/// Adds a filter whose values for long lists are kept. `compute` is given the input, which is always
/// there, and then the arguments.
pub fn add_cached_filter(
    environment: &mut Environment<'static>,
    purpose: Purpose,
    name: &'static str,
    compute: impl Fn(&mut State, &[Jinja]) -> Result<Jinja, Error> + Send + Sync + 'static,
) {
    let filter = move |state: &mut State, input: Jinja, rest: Rest<ValueOrKwargs>| {
        let mut arguments = vec![input];
        arguments.extend(rest.into_values());
        filter_cache::apply(state, name, purpose, &arguments, |state| compute(state, &arguments))
    };
    environment.add_filter(name, filter);
}

/// Does the work of `map` for a filter with named arguments, which minijinja's would silently drop.
/// `arguments` are the items, the filter's name, and then the filter's own.
fn map_with_keywords(state: &mut State, filter: &str, arguments: &[Jinja]) -> Result<Jinja, Error> {
    let apply = |item: Result<Jinja, Error>| {
        let mapped = state.apply_filter(filter, &[&[item?], &arguments[2..]].concat())?;
        state.consume_fuel(1 + mapped.len().unwrap_or(0) as u64)?;
        Ok(mapped)
    };
    arguments[0].try_iter()?.checked().map(apply).collect()
}

/// Converts a filter's input to text. Its other arguments may be options, so among those only a
/// null is converted, which refuses it where a null may not be part of text.
fn prepare_text(arguments: &mut [Jinja], purpose: Purpose) -> Result<(), Error> {
    arguments[0] = as_text(&arguments[0], purpose)?;
    for argument in arguments.iter_mut().filter(|argument| argument.is_none()) {
        *argument = as_text(argument, purpose)?;
    }
    Ok(())
}

/// Returns the greatest width or length among a filter's arguments after its input.
fn largest_option(arguments: &[Jinja]) -> usize {
    let mut options = Vec::new();
    for argument in &arguments[1..] {
        if argument.is_kwargs() {
            let names = argument.try_iter().into_iter().flatten();
            options.extend(names.filter_map(|name| argument.get_item(&name).ok()));
        } else {
            options.push(argument.clone());
        }
    }
    options.iter().filter_map(|option| option.as_usize().or(option.len())).max().unwrap_or(0)
}

/// Prepares the input of `int` or `float`, which would otherwise make 0 of a null and of the text
/// `nan`. Those are errors unless the filter is given a default.
fn prepare_number(arguments: &mut [Jinja]) -> Result<(), Error> {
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
            return Err(jinja_error("this is not a number", "give a default, as in `| int(0)`"));
        }
        arguments[0] = ().into();
    }
    Ok(())
}

/// Returns a member, which may be a dotted path, of each item. Fails if any item lacks it.
fn member_of_each(items: &Jinja, member: &Jinja) -> Result<Vec<Jinja>, Error> {
    let get_member = |value: Jinja, name: &str| {
        let key = name.parse::<usize>().map_or_else(|_| Jinja::from(name), Jinja::from);
        value.get_item(&key).ok().filter(|found| !found.is_undefined())
    };
    let mut values = Vec::new();
    // `sort` takes several members, separated by commas.
    for path in member.to_string().split(',').map(str::trim) {
        for item in items.try_iter()? {
            let Some(value) = path.split('.').try_fold(item, get_member) else {
                let hint = format!(
                    "check the spelling; if only some have it, put `| selectattr('{path}', \
                     'defined')` first"
                );
                return Err(jinja_error(format!("not every item has '{path}'"), &hint));
            };
            values.push(value);
        }
    }
    Ok(values)
}

/// Converts a value all of which is about to be used, and records any unknown part of it. For a
/// template file, its secrets are revealed.
fn use_whole(value: &Jinja, purpose: Purpose) -> Result<Value, Error> {
    let data = to_value(value)?;
    tracking::record_whole_use(&data);
    Ok(if purpose == Purpose::Rendering { tracking::reveal_secrets(&data) } else { data })
}

/// Does as `use_whole` for a value that is about to be written as JSON. Fails if it holds a secret
/// that would reach a target in its redacted form.
fn use_as_text(value: &Jinja, purpose: Purpose) -> Result<Value, Error> {
    let data = use_whole(value, purpose)?;
    let has_secret = data.any(&|it| matches!(it, Value::Sensitive(_)));
    if has_secret && purpose == Purpose::Acting { Err(secret_in_text_error()) } else { Ok(data) }
}

/// Returns a value as it should be written into text. Booleans, lists and maps become JSON. So does
/// a null, unless the text may reach a target, where a null is an error.
pub fn as_text(value: &Jinja, purpose: Purpose) -> Result<Jinja, Error> {
    match value.kind() {
        ValueKind::None if purpose.may_reach_target() => Err(null_in_text_error()),
        _ if purpose == Purpose::Rendering
            && let Some(secret @ Value::Sensitive(_)) = as_rich_value(value) =>
        {
            as_text(&to_jinja(&tracking::reveal_secrets(secret)), purpose)
        }
        ValueKind::None
        | ValueKind::Bool
        | ValueKind::Seq
        | ValueKind::Map
        | ValueKind::Iterable => Ok(use_as_text(value, purpose)?.to_json().to_string().into()),
        _ => Ok(value.clone()),
    }
}

/// Quotes a value as one shell word, or a list as one word for each item.
fn quote(value: &Value, quote_word: fn(&str) -> String) -> Result<String, Error> {
    match value {
        Value::Null => Err(null_in_text_error()),
        Value::Array(items) => {
            let words = items.iter().map(|item| quote(item, quote_word));
            Ok(words.collect::<Result<Vec<_>, _>>()?.join(" "))
        }
        _ if value.any(&|it| matches!(it, Value::Sensitive(_))) => Err(secret_in_text_error()),
        _ => Ok(quote_word(&json_text(&value.to_json()))),
    }
}

fn null_in_text_error() -> Error {
    let hint = "guard the step with `when`, or use `| default('...', true)`";
    jinja_error("the value is null, and cannot be part of text", hint)
}

pub fn secret_in_text_error() -> Error {
    jinja_error("a sensitive value cannot be part of other text", SECRET_HINT)
}
