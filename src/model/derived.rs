//! The fields of a result that repeat text which is held elsewhere. They are built each time that
//! they are asked for, so that the output of a fleet is in memory only once.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Json, JsonMap, Stream, TargetResult, Value};

/// What a field is built from. Its place in the result's `value` holds a null.
#[derive(Clone, Debug)]
pub enum DerivedField {
    /// A command's `merged_output`: the order in which its streams were written, as each run's
    /// stream and where in that stream's text the run ends.
    MergedOutput(Vec<(Stream, usize)>),
    /// A rollout's `steps`.
    Steps(StepValues),
}

/// What the named steps of a rollout gave for one target.
pub type StepValues = IndexMap<String, StepValue>;

#[derive(Clone, Debug)]
pub enum StepValue {
    /// The fields of an action's result.
    Fields(Arc<TargetResult>),
    Other(Value),
}

impl StepValue {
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
    pub fn set_derived(&mut self, field: DerivedField) {
        self.value.insert(field.name().to_owned(), Json::Null);
        self.derived = Some(field);
    }

    /// Sets a rollout's `steps`. JSON cannot say what is unknown, so such a value is held whole.
    pub fn set_steps(&mut self, steps: StepValues) {
        match StepValue::gather(&steps) {
            value if value.find_unknown().is_some() => self.set_field("steps", value),
            _ => self.set_derived(DerivedField::Steps(steps)),
        }
    }

    /// One field of `value`, which is built if it is derived.
    pub fn json_field(&self, name: &str) -> Option<Cow<'_, Json>> {
        match &self.derived {
            Some(field) if field.name() == name => Some(Cow::Owned(field.build(&self.value))),
            _ => self.value.get(name).map(Cow::Borrowed),
        }
    }

    /// All of `value`, with any derived field built.
    pub fn whole_value(&self) -> Cow<'_, JsonMap> {
        let mut value = Cow::Borrowed(&self.value);
        if let Some(field) = &self.derived {
            value.to_mut().insert(field.name().to_owned(), field.build(&self.value));
        }
        value
    }
}
