//! Encodes a task's arguments for its input method.

use super::InputMethod;
use crate::model::{Error, Json, JsonMap, Result, json_text, kind};

/// Linux refuses to start a program with a longer `NAME=value`.
const MAX_VARIABLE: usize = 128 << 10;
/// Half of what Linux usually allows for all variables and arguments together.
const MAX_ENVIRONMENT: usize = 1 << 20;

/// Holds secrets in clear text, so it has no `Debug`.
#[derive(Default)]
pub struct Input {
    pub stdin: Option<String>,
    pub environment: Vec<(String, String)>,
}

impl Input {
    /// What the environment cannot hold goes by stdin only, or is refused if the task
    /// reads no stdin.
    pub fn encode(arguments: JsonMap, method: InputMethod) -> Result<Self> {
        let mut input = Self::default();
        let mut room = MAX_ENVIRONMENT;
        for (name, value) in arguments.iter().filter(|_| method != InputMethod::Stdin) {
            let text = json_text(value);
            let variable = format!("PT_{name}");
            let size = variable.len() + text.len() + "=\0".len();
            let obstacle = if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                "its name is not valid for a variable"
            } else if text.contains('\0') {
                "it holds a NUL character"
            } else if size > MAX_VARIABLE.min(room) {
                "it is too large (128 KiB for one value, 1 MiB for all)"
            } else {
                room -= size;
                input.environment.push((variable, text));
                continue;
            };
            if method == InputMethod::Environment {
                let msg =
                    format!("The parameter '{name}' cannot go in the environment: {obstacle}");
                return Err(Error::new(kind::INVALID_INPUT, msg)
                    .hint("have the task read JSON from stdin, with \"input_method\": \"stdin\""));
            }
        }
        match method {
            InputMethod::Environment => {}
            InputMethod::Stdin | InputMethod::Both => {
                input.stdin = Some(Json::Object(arguments).to_string())
            }
            InputMethod::Powershell => {
                return Err(Error::new(kind::INVALID_INPUT, "The task takes PowerShell arguments")
                    .hint(
                        "on a POSIX target its input method must be stdin, environment or both",
                    ));
            }
        }
        Ok(input)
    }
}
