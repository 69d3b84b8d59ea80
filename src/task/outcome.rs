//! Turns what a task printed, and its exit code, into a result's value.

use serde_json::json;

use crate::model::{Error, Json, JsonMap, kind};

/// What shells exit with when a program, or its interpreter, cannot be started.
const CANNOT_START: [i64; 2] = [126, 127];

pub fn interpret(stdout: &[u8], stderr: &str, exit_code: i64, interpreter: &[String]) -> JsonMap {
    let task_error = |msg: String| Error::new(kind::TASK, msg).code("TASK_ERROR");
    let Ok(stdout) = str::from_utf8(stdout) else {
        let error = task_error("The task's output is not valid UTF-8".into())
            .hint("have the task convert what it prints, or encode it in base64");
        return JsonMap::from_iter([("_error".into(), error.to_json())]);
    };
    let mut value = serde_json::from_str(stdout)
        .unwrap_or_else(|_| JsonMap::from_iter([("_output".into(), stdout.into())]));
    let error = match value.shift_remove("_error").filter(|error| !error.is_null()) {
        Some(reported) => Some(complete(reported)),
        None if exit_code == 0 => None,
        None => {
            let failed = format!("The task failed with exit code {exit_code}");
            let msg = match (stdout.is_empty(), stderr.trim_end()) {
                (true, "") => format!("{failed} and no output"),
                (true, stderr) => format!("{failed}:\n{stderr}"),
                (false, _) => failed,
            };
            let mut error = task_error(msg).detail("exit_code", exit_code);
            if CANNOT_START.contains(&exit_code) && !interpreter.is_empty() {
                let needed = interpreter.join(" ");
                error = error.hint(format!(
                    "check that the target has `{needed}`, and all that the task calls"
                ));
            }
            Some(error.to_json())
        }
    };
    value.extend(error.map(|error| ("_error".into(), error)));
    value
}

/// Gives a task's own `_error` the keys that every error has.
fn complete(reported: Json) -> Json {
    match reported {
        Json::Object(mut error) if error.get("msg").is_some_and(Json::is_string) => {
            for (key, default) in [("kind", json!(kind::GENERIC)), ("details", json!({}))] {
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

    #[test]
    fn a_null_error_is_no_error() {
        assert_eq!(
            Json::Object(interpret(br#"{"_error":null,"a":1}"#, "", 0, &[])),
            json!({"a": 1})
        );
        assert_eq!(
            interpret(br#"{"_error":null}"#, "", 2, &[])["_error"]["details"]["exit_code"],
            2
        );
    }

    #[test]
    fn an_error_without_a_message_is_kept_inside_ours() {
        let value = interpret(br#"{"_error":{}}"#, "", 0, &[]);
        assert_eq!(value["_error"]["kind"], "bolt/invalid-task-error");
        assert_eq!(value["_error"]["details"]["original_error"], json!({}));
    }
}
