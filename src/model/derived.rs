//! The fields of a result that repeat text which is held elsewhere. They are built each time that
//! they are asked for, so that the output of a fleet is in memory only once.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Json, JsonMap, Stream, TargetResult, Value};

/// A field of a result that repeats text which the result holds elsewhere. The field is built each
/// time it is read, so that the output of a fleet is in memory only once. Its key in the result's
/// `value` holds a null, which keeps its position.
#[derive(Clone, Debug)]
pub enum DerivedField {
    /// A command's `merged_output`. Each item describes one stretch of output, in the order of
    /// writing: the stream that it came from, and the offset in that stream's text at which it
    /// ends.
    MergedOutput(Vec<(Stream, usize)>),
    /// A rollout's `steps` field.
    Steps(StepValues),
}

/// The values of a rollout's named steps for one target, by step name.
pub type StepValues = IndexMap<String, StepValue>;

/// The value that one named step of a rollout produced for one target.
#[derive(Clone, Debug)]
pub enum StepValue {
    /// The step ran an action, and its value is the fields of that action's result.
    Fields(Arc<TargetResult>),
    /// The step computed its value in some other way.
    Other(Value),
}

impl StepValue {
    /// Builds the hash that plans see as a rollout's `steps`.
    pub fn gather(steps: &StepValues) -> Value {
        let value = |step: &Self| match step {
            Self::Fields(result) => result.fields(),
            Self::Other(value) => value.clone(),
        };
        Value::Hash(steps.iter().map(|(name, step)| (name.clone(), value(step))).collect())
    }
}

impl DerivedField {
    fn name(&self) -> &'static str {
        match self {
            Self::MergedOutput(_) => "merged_output",
            Self::Steps(_) => "steps",
        }
    }

    fn build(&self, value: &JsonMap) -> Json {
        match self {
            Self::MergedOutput(runs) => merge_streams(value, runs).into(),
            Self::Steps(steps) => StepValue::gather(steps).to_json(),
        }
    }
}

/// Interleaves the `stdout` and `stderr` of `value` in the order in which they were written.
fn merge_streams(value: &JsonMap, runs: &[(Stream, usize)]) -> String {
    let texts = ["stdout", "stderr"].map(|name| value.get(name).and_then(Json::as_str));
    let mut starts = [0, 0];
    let piece = |&(stream, end): &(Stream, usize)| {
        let start = std::mem::replace(&mut starts[stream as usize], end);
        texts[stream as usize]?.get(start..end)
    };
    runs.iter().filter_map(piece).collect()
}

impl TargetResult {
    /// Sets the result's one derived field, and reserves its key in `value`.
    pub fn set_derived(&mut self, field: DerivedField) {
        self.value.insert(field.name().to_owned(), Json::Null);
        self.derived = Some(field);
    }

    /// Sets a rollout's `steps`. JSON cannot express an unknown value, so steps that hold one are
    /// stored in full, and not as a derived field.
    pub fn set_steps(&mut self, steps: StepValues) {
        match StepValue::gather(&steps) {
            value if value.find_unknown().is_some() => self.set_field("steps", value),
            _ => self.set_derived(DerivedField::Steps(steps)),
        }
    }

    /// Returns one field of `value` as JSON, building it if it is derived.
    pub fn json_field(&self, name: &str) -> Option<Cow<'_, Json>> {
        match &self.derived {
            Some(field) if field.name() == name => Some(Cow::Owned(field.build(&self.value))),
            _ => self.value.get(name).map(Cow::Borrowed),
        }
    }

    /// Returns all of `value`, with the derived field built.
    pub fn whole_value(&self) -> Cow<'_, JsonMap> {
        let mut value = Cow::Borrowed(&self.value);
        if let Some(field) = &self.derived {
            value.to_mut().insert(field.name().to_owned(), field.build(&self.value));
        }
        value
    }
}
