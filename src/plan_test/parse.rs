//! Reads one test, and finds the mistakes in it that show without its plan or its inventory.

use std::collections::HashMap;
use std::time::Duration;

use super::answer::{Answer, GivenError};
use super::call::CallKind;
use super::invalid;
use super::keys::{self, CallList};
use super::pattern::{CallPattern, TargetList};
use super::stubs::Stub;
use crate::inventory;
use crate::model::{Errors, Json, JsonMap, Result, Span, closest, did_you_mean};
use crate::yaml::{Data, Key, Node};

/// The longest `duration`, which is a year.
const MAX_SECONDS: f64 = 365.0 * 86_400.0;
/// The wrong names of keys that are no misspellings, each with the key that is meant.
const SYNONYMS: [(&str, &str); 12] = [
    ("args", "arguments"),
    ("description", "name"),
    ("dry_run", "noop"),
    ("env", "env_vars"),
    ("env_vars", "env"),
    ("message", "msg"),
    ("mocks", "stubs"),
    ("output", "stdout"),
    ("params", "parameters"),
    ("rc", "exit_code"),
    ("result", "value"),
    ("return", "value"),
];
/// The keys of steps that are no calls of their own, each with the hint for a test that names one.
const OTHER_STEPS: [(&str, &str); 4] = [
    ("template", "a template is a call of the task file: {task: file, parameters: {path: ...}}"),
    ("resources", "a `resources` step makes two calls: {apply_prep: true} and {apply: \"*\"}"),
    ("unless", "`unless` is a command like any other: {command: ..., exit_code: 1}"),
    ("rollout", "name the calls of the rollout's own steps"),
];

/// One test, as it is written.
pub struct Test {
    pub plan: Node,
    /// A map, if the test gives any parameters.
    pub parameters: Option<Node>,
    pub targets: Option<TargetList>,
    /// A map, or the text of a path.
    pub inventory: Option<Node>,
    pub env: HashMap<String, String>,
    pub is_dry_run: bool,
    pub stubs: Vec<Stub>,
    pub expect: Expectations,
}

/// A test's `expect`.
pub struct Expectations {
    /// The place of `status`, or else of the whole.
    pub place: Span,
    pub expects_failure: bool,
    /// Some targets, each list with the word for how they end.
    pub targets: Vec<(TargetList, &'static str)>,
    pub calls: Vec<ExpectedCall>,
    pub order: Vec<CallPattern>,
    pub value: Option<Node>,
    /// The pattern of an error's JSON, and its place.
    pub error: Option<(Json, Span)>,
}

/// One entry of `expect.calls`.
pub struct ExpectedCall {
    pub pattern: CallPattern,
    /// With `None`, any number but zero will do.
    pub times: Option<u64>,
}

/// Returns the name of a test that may have mistakes, if it has one.
pub fn name_of(test: &Node) -> Option<&str> {
    test.get("name")?.as_typed().filter(|name| !name.trim().is_empty())
}

/// Reads a test, and fails with all its mistakes.
pub fn parse_test(node: &Node) -> Result<Test> {
    let mut errors = Errors::default();
    let node = node.with_typos_corrected("a test", keys::TEST, &SYNONYMS, &mut errors)?;
    let test = read_test(&node, &mut errors).map_err(|error| error.at(&node.span));
    match test {
        Ok(test) => errors.finish().map(|()| test),
        Err(error) => Err(error.with_others(errors.all().to_vec())),
    }
}

fn read_test(node: &Node, errors: &mut Errors) -> Result<Test> {
    let fields = node.fields("a test")?;
    if let Some(name) = errors.take(fields.required("name"))
        && name_of(node).is_none()
    {
        errors.add(name.mismatch("'name'", "some words", "say what the test shows"));
    }
    let is_dry_run = errors.take(fields.boolean("noop")).flatten() == Some(true);
    let parameters = node.get("parameters");
    errors.take(optional(parameters, |it| data_map(it, "'parameters'")));
    let inventory = node.get("inventory");
    if let Some(other) = inventory.filter(|it| it.as_map().is_none() && it.as_str().is_none()) {
        let hint = "write {targets: [NAME, ...]}, or the path of a file";
        errors.add(other.mismatch("'inventory'", "a map or a path", hint));
    }
    let targets = errors.take(optional(node.get("targets"), target_list)).flatten();
    let env = errors.take(optional(node.get("env"), |it| texts_by_name(it, "'env'"))).flatten();
    let stubs = entries(node, CallList::Stubs, errors, stub);
    let plan = errors.take(fields.required("plan").and_then(|it| it.text("'plan'").map(|_| it)));
    let expect = expectations(node, is_dry_run, errors)?;
    Ok(Test {
        plan: plan.unwrap_or(node).clone(),
        parameters: parameters.cloned(),
        targets,
        inventory: inventory.cloned(),
        env: env.into_iter().flatten().collect(),
        is_dry_run,
        stubs,
        expect,
    })
}

fn expectations(test: &Node, is_dry_run: bool, errors: &mut Errors) -> Result<Expectations> {
    let expects_nothing = |place: &Span| {
        let hint =
            "say under `expect` what must hold: status, targets, calls, order, return or error";
        invalid("this test expects nothing", place).hint(hint)
    };
    let written = test.get("expect").ok_or_else(|| expects_nothing(&test.span))?;
    let errors_before = errors.all().len();
    let node = &written.with_typos_corrected("'expect'", keys::EXPECT, &SYNONYMS, errors)?;
    let status = errors.take(optional(node.get("status"), |it| word(it, keys::PLAN_STATUSES)));
    let status = status.flatten();
    let error = errors.take(optional(node.get("error"), expected_error)).flatten();
    if let (Some("success"), Some((_, place))) = (status, &error) {
        let msg = "a plan that succeeds has no error";
        errors.add(invalid(msg, place).hint("expect `status: failure`, or leave `error` out"));
    }
    // Unlike other keys, this one may be null.
    let value = node.as_map().and_then(|it| it.get("return")).map(|entry| entry.value.clone());
    errors.take(optional(value.as_ref(), data));
    // A trial must not pass for the action itself.
    let with_mode = |mut pattern: CallPattern| {
        let keys = pattern.kind.map(|kind| Key::names(kind.pattern_keys())).unwrap_or_default();
        if keys.contains(&"noop") {
            pattern.fields.entry("noop").or_insert(is_dry_run.into());
        }
        pattern
    };
    let calls = entries(node, CallList::Calls, errors, |pattern| {
        let times =
            optional(pattern.node.get("times"), |it| it.integer("'times'", 0, keys::MAX_TIMES))?;
        Ok(ExpectedCall { pattern: with_mode(pattern), times })
    });
    let expect = Expectations {
        place: node.get("status").unwrap_or(node).span.clone(),
        expects_failure: status == Some("failure") || error.is_some(),
        targets: errors.take(optional(node.get("targets"), statuses)).flatten().unwrap_or_default(),
        calls,
        order: entries(node, CallList::Order, errors, |pattern| Ok(with_mode(pattern))),
        value,
        error,
    };
    let is_empty = status.is_none()
        && expect.targets.is_empty()
        && expect.calls.is_empty()
        && expect.order.is_empty()
        && expect.value.is_none()
        && expect.error.is_none();
    if is_empty && errors.all().len() == errors_before {
        return Err(expects_nothing(&written.span));
    }
    Ok(expect)
}

fn statuses(node: &Node) -> Result<Vec<(TargetList, &'static str)>> {
    let hint = "write {NAME: success, ...}";
    let entries = node.as_map().ok_or_else(|| node.mismatch("'targets'", "a map", hint))?;
    Errors::gather(entries.iter().map(|(name, entry)| {
        let targets = target_list(&Node::from_json(name.as_str().into(), &entry.key))?;
        Ok((targets, word(&entry.value, keys::TARGET_STATUSES)?))
    }))
}

fn expected_error(node: &Node) -> Result<(Json, Span)> {
    let node = &error_fields(node, keys::EXPECTED_ERROR)?;
    let mut pattern = JsonMap::new();
    for key in Key::names(keys::EXPECTED_ERROR) {
        pattern.extend(node.fields("'error'")?.text(key)?.map(|text| (key.into(), text.into())));
    }
    if pattern.is_empty() {
        return Err(invalid("'error' says nothing", &node.span).hint("give its `kind` or `msg`"));
    }
    Ok((pattern.into(), node.span.clone()))
}

/// Returns an `error` as a map with these keys. A text is short for its `msg`.
fn error_fields(node: &Node, keys: &[Key]) -> Result<Node> {
    if let Some(msg) = node.as_str() {
        return Ok(Node::from_json(Json::from_iter([("msg", msg)]), &node.span));
    }
    if node.as_map().is_none() {
        let hint = "write its message, or {kind: ..., msg: ...}";
        return Err(node.mismatch("'error'", "text or a map", hint));
    }
    with_known_keys(node, "'error'", keys)
}

/// Reads the entries of one of a test's lists of calls, each through `read`.
fn entries<T>(
    parent: &Node,
    list: CallList,
    errors: &mut Errors,
    read: impl Fn(CallPattern) -> Result<T>,
) -> Vec<T> {
    let what = format!("'{}'", list.name());
    let written = errors.take(optional(parent.get(list.name()), |it| it.list(&what))).flatten();
    let mut pending = Vec::from_iter(written.unwrap_or_default().iter().rev());
    let mut entries = Vec::new();
    while let Some(node) = pending.pop() {
        match &node.data {
            Data::List(inner) => pending.extend(inner.iter().rev()),
            _ => entries.extend(errors.take(call_pattern(node, list).and_then(&read))),
        }
    }
    entries
}

fn call_pattern(written: &Node, list: CallList) -> Result<CallPattern> {
    let kind = kind_of(written, list)?;
    let (what, known) = match kind {
        Some(kind) if list == CallList::Stubs => {
            (format!("a stub of {}", kind.name()), kind.keys_in(list))
        }
        Some(kind) => (format!("an expected call of {}", kind.name()), kind.keys_in(list)),
        None => ("a stub for any action".into(), keys::ANY_ACTION.to_vec()),
    };
    let node = with_known_keys(written, &what, &known)?;
    let name = match kind
        .map(|kind| (kind, node.fields(&what).and_then(|it| it.required(kind.name()))))
    {
        Some((kind, name)) if kind.is_named() => {
            name?.typed_text(&format!("'{}'", kind.name()))?.trim().to_owned()
        }
        Some((kind, name)) if name.clone()?.to_json() != true => {
            let hint = format!("write `{}: true`, and name targets under `targets`", kind.name());
            return Err(invalid(format!("'{}' must be true", kind.name()), &name?.span).hint(hint));
        }
        _ => "*".into(),
    };
    let mut fields = JsonMap::new();
    for key in kind.map(CallKind::pattern_keys).unwrap_or_default() {
        if let Some(value) = node.get(key.name).filter(|_| key.name != keys::TARGETS.name) {
            fields.insert(key.name.into(), field(key.name, value, kind)?);
        }
    }
    let targets = optional(node.get("targets"), target_list)?;
    Ok(CallPattern { kind, name, targets, fields, node })
}

/// Returns the kind of call that an entry names. Only a stub with `unreachable` may name none.
fn kind_of(node: &Node, list: CallList) -> Result<Option<CallKind>> {
    let what = format!("an entry of '{}'", list.name());
    let map = node.as_map().ok_or_else(|| node.mismatch(&what, "a map", "write {command: ...}"))?;
    let mut named = list.kinds().filter(|kind| map.contains_key(kind.name()));
    match (named.next(), named.next()) {
        (Some(kind), None) => Ok(Some(kind)),
        (Some(first), Some(second)) => {
            let msg = format!("{what} has both '{}' and '{}'", first.name(), second.name());
            Err(invalid(msg, &node.span).hint("write one entry for each"))
        }
        (None, _) => {
            let kinds = Vec::from_iter(list.kinds().map(CallKind::name));
            let advice = map.iter().find_map(|(key, entry)| {
                let other = OTHER_STEPS.iter().find(|(name, _)| name == key);
                let misspelt = || Some(format!("did you mean '{}'?", closest(key, &kinds)?));
                Some((other.map(|(_, hint)| (*hint).to_owned()).or_else(misspelt)?, &entry.key))
            });
            if advice.is_none() && list == CallList::Stubs && map.contains_key("unreachable") {
                return Ok(None);
            }
            let (hint, place) = advice
                .unwrap_or_else(|| (format!("give it one of {}", kinds.join(", ")), &node.span));
            Err(invalid(format!("{what} names no kind of call"), place).hint(hint))
        }
    }
}

/// Reads the pattern of one of a call's fields. What a program can only get as text is read as text.
fn field(name: &str, node: &Node, kind: Option<CallKind>) -> Result<Json> {
    let what = &format!("'{name}'");
    match name {
        "noop" => node.boolean(what).map(Json::from),
        "env_vars" => Ok(texts_by_name(node, what)?.into_iter().collect()),
        "parameters" | "pwsh_params" => data_map(node, what),
        "arguments" if kind == Some(CallKind::Function) => node.list(what).and_then(|_| data(node)),
        "arguments" => node.list(what)?.iter().map(|it| it.typed_text("an argument")).collect(),
        _ => node.text(what).map(Json::from),
    }
}

fn stub(pattern: CallPattern) -> Result<Stub> {
    let node = &pattern.node;
    let fields = node.fields("this stub")?;
    let text = |key| {
        let text = optional(node.get(key), |it| it.typed_text(&format!("'{key}'")));
        text.map(|text| text.unwrap_or_default().to_owned())
    };
    let exit_code = |it: &Node| it.integer("'exit_code'", 0, keys::MAX_EXIT_CODE);
    let is_unreachable = fields.boolean("unreachable")? == Some(true);
    let value = match pattern.kind {
        None if !is_unreachable => {
            let hint = "write `unreachable: true`, or name the kind of call that it answers";
            return Err(invalid("this stub answers nothing", &node.span).hint(hint));
        }
        Some(CallKind::Prompt) => Some(fields.required("value")?.typed_text("'value'")?.into()),
        Some(CallKind::Creates) if !is_unreachable && node.get("error").is_none() => {
            Some(fields.required("value")?.boolean("'value'")?.into())
        }
        Some(CallKind::Plan | CallKind::Function | CallKind::Plugin) => {
            optional(node.get("value"), data)?
        }
        _ => optional(node.get("value"), |it| data_map(it, "'value'"))?,
    };
    refuse_contradictions(&pattern, is_unreachable)?;
    let answer = Answer {
        value,
        stdout: text("stdout")?,
        stderr: text("stderr")?,
        exit_code: optional(node.get("exit_code"), exit_code)?.unwrap_or(0) as i64,
        error: optional(node.get("error"), given_error)?,
        is_unreachable,
        duration: optional(node.get("duration"), seconds)?,
    };
    let times = optional(node.get("times"), |it| it.integer("'times'", 1, keys::MAX_TIMES))?;
    Ok(Stub { pattern, times, answer })
}

/// Fails if one part of a stub's answer would be ignored because of another.
fn refuse_contradictions(pattern: &CallPattern, is_unreachable: bool) -> Result<()> {
    let mut pairs = vec![("value", "stdout"), ("error", "exit_code")];
    if pattern.kind.is_some_and(|kind| !kind.needs_connection() || kind == CallKind::Creates) {
        pairs.push(("error", "value"));
    }
    if is_unreachable {
        let others = ["value", "stdout", "stderr", "exit_code", "error", "duration"];
        pairs.extend(others.map(|other| ("unreachable", other)));
    }
    for (one, other) in pairs {
        if let Some(second) = pattern.node.get(one).and(pattern.node.get(other)) {
            let msg = format!("a stub cannot answer with both '{one}' and '{other}'");
            return Err(invalid(msg, &second.span).hint("leave one of them out"));
        }
    }
    Ok(())
}

fn given_error(node: &Node) -> Result<GivenError> {
    let node = error_fields(node, keys::GIVEN_ERROR)?;
    let fields = node.fields("'error'")?;
    optional(node.get("details"), |it| data_map(it, "'details'"))?;
    Ok(GivenError {
        msg: fields.required("msg")?.text("'msg'")?.to_owned(),
        kind: fields.text("kind")?.map(str::to_owned),
        details: node.get("details").map(Node::to_json_map).unwrap_or_default(),
    })
}

fn seconds(node: &Node) -> Result<Duration> {
    let seconds = node.to_json().as_f64().filter(|it| (0.0..=MAX_SECONDS).contains(it));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| {
        invalid("'duration' must be a number of seconds, of at most a year", &node.span)
            .hint("write a number without a unit, such as 90")
    })
}

fn target_list(node: &Node) -> Result<TargetList> {
    let expressions = node.texts("'targets'")?;
    if expressions.iter().all(|it| inventory::pieces(it).next().is_none()) {
        let hint = "name a target or a group, or leave it out";
        return Err(invalid("'targets' names no target", &node.span).hint(hint));
    }
    Ok(TargetList { expressions, place: node.span.clone(), names: Default::default() })
}

fn word(node: &Node, words: &'static [&'static str]) -> Result<&'static str> {
    let typed = node.as_typed().unwrap_or_default();
    words.iter().copied().find(|word| *word == typed).ok_or_else(|| {
        let hint = did_you_mean(typed, words, format!("choose from {}", words.join(", ")));
        invalid(format!("'{typed}' is not a status"), &node.span).hint(hint)
    })
}

fn texts_by_name(node: &Node, what: &str) -> Result<Vec<(String, String)>> {
    node.fields(what)?;
    Errors::gather(node.entries().map(|(name, entry)| {
        Ok((name.clone(), entry.value.typed_text(&format!("'{name}'"))?.to_owned()))
    }))
}

/// Reads any data, except a number that was probably meant as text.
fn data(node: &Node) -> Result<Json> {
    Errors::gather(node.misread_numbers(&[]).into_iter().map(|(_, error)| Err::<(), _>(error)))?;
    Ok(node.to_json())
}

fn data_map(node: &Node, what: &str) -> Result<Json> {
    node.fields(what).and_then(|_| data(node))
}

/// Returns the map, or fails with an error for each key that it may not have.
fn with_known_keys(node: &Node, what: &str, keys: &[Key]) -> Result<Node> {
    let mut errors = Errors::default();
    let node = node.with_typos_corrected(what, keys, &SYNONYMS, &mut errors)?;
    errors.finish().map(|()| node)
}

fn optional<'a, T>(
    node: Option<&'a Node>,
    read: impl FnOnce(&'a Node) -> Result<T>,
) -> Result<Option<T>> {
    node.map(read).transpose()
}
