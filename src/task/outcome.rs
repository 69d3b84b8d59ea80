//! Turns what a task printed, and its exit code, into a result's value.

use encoding_rs::{Encoding, UTF_8};
use serde::de::IgnoredAny;
use serde_json::json;

use super::garbled::ResultTraces;
use crate::model::{Error, Json, JsonMap, MAX_VALUES, REDACTED, count_json_values, kind};

/// The key `_sensitive`, as it appears in a result's JSON text.
pub const SENSITIVE_KEY: &str = "\"_sensitive\"";
/// Standard error that is longer than this is not repeated in an error's message. The result has it
/// anyway.
const MAX_QUOTED: usize = 64 << 10;
/// The most values that a result may have at the default `--max-output`; the limit grows with that
/// flag. Values need a limit of their own, since each takes far more memory than its text.
const DEFAULT_MAX_VALUES: usize = 500_000;
const DEFAULT_MAX_OUTPUT: usize = 16 << 20;

/// What a task printed, as far as it was kept.
pub struct TaskOutput<'a> {
    pub stdout: &'a [u8],
    pub stderr: &'a str,
    /// The number of bytes of each stream that are kept.
    pub max_output: usize,
    /// Whether the end of `stdout` was dropped.
    pub cut_short: bool,
    /// The traces of a result that were seen in the dropped part of `stdout`.
    pub dropped: ResultTraces<'a>,
}

/// Returns whether the output starts as a JSON object does. Such output is not shown unless it can
/// be read whole, since it may hide an `_error` or a `_sensitive`.
pub fn starts_like_json(stdout: &[u8]) -> bool {
    let text = match Encoding::for_bom(stdout) {
        Some((encoding, bom_length)) if encoding == UTF_8 => &stdout[bom_length..],
        _ => stdout,
    };
    text.trim_ascii_start().starts_with(b"{")
}

/// Why no result can be read from a task's output, and what to do about it.
struct UnreadableOutput {
    why: String,
    hint: &'static str,
}

impl UnreadableOutput {
    fn new(why: impl Into<String>, hint: &'static str) -> Self {
        Self { why: why.into(), hint }
    }

    fn into_error(self, exit_code: i64) -> Json {
        let msg = format!("The task ran and exited with code {exit_code}, but {}", self.why);
        task_error(msg).hint(self.hint).to_json()
    }
}

fn task_error(msg: String) -> Error {
    Error::new(kind::TASK, msg).code("TASK_ERROR")
}

/// Returns the value of a task's result, which has an `_error` if the task failed. `hint` goes in
/// the error for a non-zero exit code.
pub fn interpret(printed: &TaskOutput, exit_code: i64, hint: Option<String>) -> JsonMap {
    let mut value = match read_value(printed, exit_code) {
        Ok(value) => value,
        Err(cause) => return JsonMap::from_iter([("_error".into(), cause.into_error(exit_code))]),
    };
    let error = match value.shift_remove("_error").filter(|error| !error.is_null()) {
        Some(reported) => Some(complete_error(reported)),
        None if exit_code == 0 => None,
        None => {
            let failed = format!("The task failed with exit code {exit_code}");
            let msg = match (printed.stdout.is_empty(), printed.stderr.trim_end()) {
                (true, "") => format!("{failed} and no output"),
                (true, stderr) if stderr.len() <= MAX_QUOTED => format!("{failed}:\n{stderr}"),
                _ => failed,
            };
            let error = task_error(msg).detail("exit_code", exit_code).hint_if(hint);
            Some(error.to_json())
        }
    };
    value.extend(error.map(|error| ("_error".into(), error)));
    value
}

/// Reads the output as one JSON object, or else as text under `_output`.
fn read_value(printed: &TaskOutput, exit_code: i64) -> Result<JsonMap, UnreadableOutput> {
    let raise_limit = "raise --max-output, or have the task print less";
    // UTF-16 without a byte order mark can pass for UTF-8.
    let is_utf16 = printed.stdout.starts_with(b"{\0") || printed.stdout.starts_with(b"\0{");
    let (stdout, is_malformed) = UTF_8.decode_with_bom_removal(printed.stdout);
    if is_malformed || is_utf16 {
        let hint = "have the task convert what it prints, or encode it in base64";
        return Err(UnreadableOutput::new("its output is not valid UTF-8", hint));
    }
    if printed.dropped.has_error {
        return Err(UnreadableOutput::new(
            "its output was cut short before an `_error`",
            raise_limit,
        ));
    }
    if starts_like_json(printed.stdout) {
        if serde_json::from_str::<IgnoredAny>(&stdout).is_ok() {
            return read_object(&stdout, printed.max_output);
        }
        if printed.cut_short {
            return Err(UnreadableOutput::new("its JSON result was cut short", raise_limit));
        }
    }

    let mut value = JsonMap::from_iter([("_output".into(), as_output(&stdout).into())]);
    let signs = ResultTraces::find(&stdout);
    if let Some(object) = signs.object_with_error {
        value.extend(read_object(object, printed.max_output)?.shift_remove_entry("_error"));
    } else if signs.has_error {
        let hint = "see what it printed; a result must be one JSON object, with nothing around it";
        let cause = UnreadableOutput::new("it printed an `_error` that is not valid JSON", hint);
        value.insert("_error".into(), cause.into_error(exit_code));
    }
    Ok(value)
}

/// Parses `json`, which is known to have the syntax of an object, unless it has too many values.
fn read_object(json: &str, max_output: usize) -> Result<JsonMap, UnreadableOutput> {
    let max_values = DEFAULT_MAX_VALUES.saturating_mul(max_output / DEFAULT_MAX_OUTPUT);
    let max_values = max_values.clamp(DEFAULT_MAX_VALUES, MAX_VALUES);
    if count_json_values(json) > max_values {
        return Err(UnreadableOutput::new(
            format!("its JSON result has more than {max_values} values"),
            "have the task write large data to a file, and download that; or raise --max-output",
        ));
    }
    serde_json::from_str(json).map_err(|cause| {
        let hint = "avoid lone surrogates, huge exponents and very deep nesting";
        UnreadableOutput::new(format!("its JSON result cannot be held: {cause}"), hint)
    })
}

/// Returns the line and the column at which the JSON goes wrong, for output that is taken as text
/// although it has a `changed`.
pub fn garbled_at(printed: &TaskOutput) -> Option<(usize, usize)> {
    let (stdout, is_malformed) = UTF_8.decode_with_bom_removal(printed.stdout);
    if is_malformed {
        return None;
    }
    let cause = serde_json::from_str::<IgnoredAny>(&stdout).err()?;
    let has_changed = printed.dropped.has_changed || ResultTraces::find(&stdout).has_changed;
    has_changed.then(|| (cause.line(), cause.column()))
}

/// Returns the output as text that is safe to show, by cutting it off at any `_sensitive`. A stray
/// line before a result makes text of it all, which must not reveal the result's secret.
pub fn as_output(stdout: &str) -> String {
    match stdout.split_once(SENSITIVE_KEY) {
        Some((before, _)) => format!("{before}{SENSITIVE_KEY}: {REDACTED}"),
        None => stdout.to_owned(),
    }
}

/// Adds the keys that every error has to a task's own `_error`, or wraps one that is malformed.
fn complete_error(reported: Json) -> Json {
    match reported {
        Json::Object(mut error) if error.get("msg").is_some_and(Json::is_string) => {
            for (key, default) in [("kind", json!(kind::GENERIC.as_str())), ("details", json!({}))]
            {
                if error.get(key).is_none_or(Json::is_null) {
                    error.insert(key.into(), default);
                }
            }
            Json::Object(error)
        }
        other => Error::new(
            kind::INVALID_TASK_ERROR,
            format!("The task reported a malformed error: {other}"),
        )
        .detail("original_error", other)
        .hint("a task's `_error` must be an object with a text `msg`")
        .to_json(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn exited(stdout: &[u8], code: i64) -> JsonMap {
        interpret(&printed(stdout), code, None)
    }

    fn printed(stdout: &[u8]) -> TaskOutput<'_> {
        let max_output = DEFAULT_MAX_OUTPUT;
        TaskOutput {
            stdout,
            stderr: "",
            max_output,
            cut_short: false,
            dropped: ResultTraces::default(),
        }
    }

    #[test]
    fn a_byte_order_mark_and_windows_line_ends_are_no_noise() {
        let value = exited("\u{FEFF}{\r\n\"changed\": true\r\n}\r\n".as_bytes(), 0);
        assert_eq!(Json::Object(value), json!({"changed": true}));
        assert_eq!(exited("\u{FEFF}done".as_bytes(), 0)["_output"], "done");
    }

    #[test]
    fn utf16_is_a_failure_with_or_without_its_mark() {
        for text in ["{\"_error\": {}}", "\u{FEFF}{\"_error\": {}}"] {
            let stdout = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
            assert!(exited(&stdout, 0)["_error"]["msg"].as_str().unwrap().contains("UTF-8"));
        }
    }

    #[test]
    fn the_limit_on_values_grows_with_the_limit_on_output() {
        let stdout = format!(r#"{{"a":[{}0]}}"#, "0,".repeat(DEFAULT_MAX_VALUES));
        let error = &exited(stdout.as_bytes(), 0)["_error"];
        assert!(error["msg"].as_str().unwrap().contains("more than 500000 values"));
        let raised =
            TaskOutput { max_output: 2 * DEFAULT_MAX_OUTPUT, ..printed(stdout.as_bytes()) };
        assert!(interpret(&raised, 0, None)["a"].is_array());
    }

    #[test]
    fn a_null_error_is_no_error() {
        assert_eq!(Json::Object(exited(br#"{"_error":null,"a":1}"#, 0)), json!({"a": 1}));
        assert_eq!(exited(br#"{"_error":null}"#, 2)["_error"]["details"]["exit_code"], 2);
    }

    #[test]
    fn an_error_without_a_message_is_kept_inside_ours() {
        let value = exited(br#"{"_error":{}}"#, 0);
        assert_eq!(value["_error"]["kind"], "bolt/invalid-task-error");
        assert_eq!(value["_error"]["details"]["original_error"], json!({}));
    }
}
