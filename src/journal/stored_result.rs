//! What of a result may be written down: no secret, no diff, and nothing without bound.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Secrets;
use crate::model::gaps::omitted;
use crate::model::{ActionKind, Change, Json, JsonMap, Origin, Target, TargetResult, json_text};

const MAX_VALUE: usize = 2 << 20;
const MAX_EXCERPT: usize = 16 << 10;
/// JSON that is nested much more deeply cannot be read back.
const MAX_DEPTH: usize = 100;

impl Secrets {
    /// An error stays an error, whatever must be left out of it.
    pub fn keep_error(&self, error: &Json) -> Json {
        let mut kept = self.scrub_json(error);
        if let Some(details) = kept.get_mut("details").and_then(Json::as_object_mut) {
            // Each of these has a record of its own.
            details.shift_remove("result_set");
        }
        if !can_keep(&kept) || size(&kept) > MAX_VALUE / 2 {
            let msg = excerpt(&json_text(&kept["msg"]));
            kept = serde_json::json!({"msg": msg, "details": omitted("too large", None)});
        }
        kept["kind"] = error["kind"].clone();
        kept
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub struct StoredResult {
    pub action: ActionKind,
    pub object: Option<String>,
    pub change: Change,
    pub value: JsonMap,
    pub stderr: Option<String>,
    pub sent: bool,
    pub noop: bool,
    pub truncated: bool,
    pub milliseconds: u64,
}

impl StoredResult {
    pub fn new(result: &TargetResult, secrets: &Secrets) -> Self {
        let mut room = MAX_VALUE;
        let mut keep = |name: &str, field: &Json| match name {
            "_error" => secrets.keep_error(field),
            "_sensitive" => omitted("sensitive", None),
            "diff" if !field.is_null() => omitted("a diff", None),
            _ => {
                let (scrubbed, size) = (secrets.scrub_json(field), size(field));
                let shown = || Some(excerpt(&json_text(&scrubbed)));
                if scrubbed != *field {
                    omitted("sensitive", shown())
                } else if size > room || !can_keep(field) {
                    omitted("too large", (size > MAX_EXCERPT).then(shown).flatten())
                } else {
                    room -= size;
                    scrubbed
                }
            }
        };
        Self {
            action: result.action,
            object: result.object.as_deref().map(|object| secrets.scrub(object)),
            change: result.change(),
            value: result
                .value
                .iter()
                .map(|(name, it)| (secrets.scrub(name), keep(name, it)))
                .collect(),
            stderr: result.stderr.as_deref().map(|stderr| excerpt(&secrets.scrub(stderr))),
            sent: result.was_sent(),
            noop: result.noop,
            truncated: result.truncated,
            milliseconds: result.duration.as_millis() as u64,
        }
    }

    pub fn error(&self) -> Option<&Json> {
        self.value.get("_error")
    }

    pub fn replay(&self, target: &Arc<Target>) -> TargetResult {
        TargetResult {
            stderr: self.stderr.clone(),
            noop: self.noop,
            truncated: self.truncated,
            duration: Duration::from_millis(self.milliseconds),
            origin: Origin::Replayed { sent: self.sent },
            ..TargetResult::new(target, self.action, self.object.clone(), self.value.clone())
        }
    }
}

/// Whether it could be read back.
pub fn can_keep(json: &Json) -> bool {
    fn depth(json: &Json) -> usize {
        let deepest = match json {
            Json::Array(items) => items.iter().map(depth).max(),
            Json::Object(fields) => fields.values().map(depth).max(),
            _ => None,
        };
        deepest.map_or(0, |deepest| deepest + 1)
    }
    depth(json) <= MAX_DEPTH
}

fn size(json: &Json) -> usize {
    json.as_str().map_or_else(|| json.to_string().len(), str::len)
}

/// Its end, which is where a program says what went wrong.
fn excerpt(text: &str) -> String {
    text[text.ceil_char_boundary(text.len().saturating_sub(MAX_EXCERPT))..].to_owned()
}
