//! Turns what a task printed, and its exit code, into a result's value.

use serde::de::IgnoredAny;
use serde_json::json;

use crate::model::{Error, Json, JsonMap, REDACTED, kind};

/// As it appears in a result's JSON text.
pub const SENSITIVE_KEY: &str = "\"_sensitive\"";

/// What a task printed.
pub struct Printed<'a> {
    pub stdout: &'a [u8],
    pub stderr: &'a str,
    /// Whether the end of `stdout` was dropped.
    pub cut_short: bool,
}

/// Unless it can be read whole, JSON may hide an `_error` or a `_sensitive`, and is not shown.
pub fn starts_like_json(stdout: &[u8]) -> bool {
    stdout.trim_ascii_start().starts_with(b"{")
}

pub fn interpret(printed: &Printed, exit_code: i64, hint: Option<String>) -> JsonMap {
    let task_error = |msg: String| Error::new(kind::TASK, msg).code("TASK_ERROR");
    let unreadable = |why: &str, hint: &str| {
        let error = task_error(format!("The task ran and exited with code {exit_code}, but {why}"))
            .hint(hint);
        JsonMap::from_iter([("_error".into(), error.to_json())])
    };
    let Ok(stdout) = str::from_utf8(printed.stdout) else {
        return unreadable(
            "its output is not valid UTF-8",
            "have the task convert what it prints, or encode it in base64",
        );
    };
    let mut value = match serde_json::from_str(stdout) {
        Ok(object) => object,
        Err(_) if starts_like_json(printed.stdout) && printed.cut_short => {
            return unreadable(
                "its JSON result was cut short",
                "raise --max-output, or have the task print less",
            );
        }
        Err(cause)
            if starts_like_json(printed.stdout)
                && serde_json::from_str::<IgnoredAny>(stdout).is_ok() =>
        {
            return unreadable(
                &format!("its JSON result cannot be held: {cause}"),
                "avoid lone surrogates, huge exponents and very deep nesting",
            );
        }
        Err(_) => JsonMap::from_iter([("_output".into(), as_output(stdout).into())]),
    };
    let error = match value.shift_remove("_error").filter(|error| !error.is_null()) {
        Some(reported) => Some(complete(reported)),
        None if exit_code == 0 => None,
        None => {
            let failed = format!("The task failed with exit code {exit_code}");
            let msg = match (stdout.is_empty(), printed.stderr.trim_end()) {
                (true, "") => format!("{failed} and no output"),
                (true, stderr) => format!("{failed}:\n{stderr}"),
                (false, _) => failed,
            };
            let error = task_error(msg).detail("exit_code", exit_code).hint_if(hint);
            Some(error.to_json())
        }
    };
    value.extend(error.map(|error| ("_error".into(), error)));
    value
}

/// Where the JSON goes wrong, in output that was meant as a result and is taken as text.
pub fn garbled_at(stdout: &[u8]) -> Option<(usize, usize)> {
    let stdout = str::from_utf8(stdout).ok()?;
    let is_meant = ["\"changed\"", "\"_error\""].iter().any(|key| stdout.contains(key))
        && stdout.lines().any(|line| line.starts_with('{'));
    let cause = is_meant.then(|| serde_json::from_str::<IgnoredAny>(stdout).err())??;
    Some((cause.line(), cause.column()))
}

/// A stray line before a result makes text of it all, and must not thereby show its secret.
pub fn as_output(stdout: &str) -> String {
    match stdout.split_once(SENSITIVE_KEY) {
        Some((before, _)) => format!("{before}{SENSITIVE_KEY}: {REDACTED}"),
        None => stdout.to_owned(),
    }
}

/// Gives a task's own `_error` the keys that every error has.
fn complete(reported: Json) -> Json {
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
        interpret(&Printed { stdout, stderr: "", cut_short: false }, code, None)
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
