//! Encodes a task's arguments for its input method.

use super::InputMethod;
use crate::model::{Dialect, Error, Json, JsonMap, Result, json_text, kind};

/// Linux refuses to start a program if one `NAME=value` is longer than this.
const MAX_VARIABLE: usize = 128 << 10;
/// The same limit on Windows, in UTF-16 units.
const MAX_WINDOWS_VARIABLE: usize = 32_767;
/// The limit on all of a task's variables. It is half of what Linux usually allows for variables
/// and arguments together.
const MAX_ENVIRONMENT: usize = 1 << 20;

/// A task's arguments, encoded as its executable receives them. It holds secrets in clear text, so
/// it has no `Debug`.
#[derive(Default)]
pub struct Input {
    /// The arguments as one JSON object.
    pub stdin: Option<String>,
    /// The arguments as `PT_` variables.
    pub environment: Vec<(String, String)>,
    /// The arguments as PowerShell's named parameters, for the input method `powershell`.
    pub named: Option<JsonMap>,
}

impl Input {
    /// Encodes the arguments. One that the environment cannot hold goes by stdin only. Such an
    /// argument is refused if the task reads no stdin, or if `reads_variable` says that the task
    /// would look for it in the environment.
    pub fn encode(
        arguments: JsonMap,
        method: InputMethod,
        dialect: Dialect,
        reads_variable: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        if method == InputMethod::Powershell {
            return Ok(Self { named: Some(arguments), ..Self::default() });
        }
        let mut input = Self::default();
        let mut remaining_size = MAX_ENVIRONMENT;
        for (name, value) in arguments.iter().filter(|_| method != InputMethod::Stdin) {
            let text = json_text(value);
            let variable = format!("PT_{name}");
            let size = variable.len() + text.len() + "=\0".len();
            let obstacle = if !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                "its name is not valid for a variable"
            } else if text.contains('\0') {
                "it holds a NUL character"
            } else if dialect == Dialect::PowerShell
                && text.encode_utf16().count() + variable.len() + 2 > MAX_WINDOWS_VARIABLE
            {
                "it is too large (32,767 characters on Windows)"
            } else if size > MAX_VARIABLE.min(remaining_size) {
                "it is too large (128 KiB for one value, 1 MiB for all)"
            } else {
                remaining_size -= size;
                input.environment.push((variable, text));
                continue;
            };
            if method == InputMethod::Environment || reads_variable(&variable) {
                let msg =
                    format!("The parameter '{name}' cannot go in the environment: {obstacle}");
                return Err(Error::new(kind::INVALID_INPUT, msg)
                    .hint("have the task read JSON from stdin, with \"input_method\": \"stdin\""));
            }
        }
        if method != InputMethod::Environment {
            input.stdin = Some(Json::Object(arguments).to_string());
        }
        Ok(input)
    }
}
