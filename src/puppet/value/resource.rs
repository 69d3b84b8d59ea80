//! Bolt's `ResourceInstance`: what a plan has noted of one resource on one target.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Value;
use crate::model::{Json, JsonMap, Target};

/// A record of one resource. It is the only kind of value that a plan can change, and every copy
/// sees the change.
pub struct ResourceInstance {
    pub target: Arc<Target>,
    /// The name of the resource's type, with a capital in each part.
    pub resource_type: String,
    pub title: String,
    state: Mutex<ResourceState>,
}

/// The part of a `ResourceInstance` that can change. It is plain data, so no record can hold itself.
#[derive(Clone, Default)]
pub struct ResourceState {
    pub observed: JsonMap,
    pub desired: JsonMap,
    pub events: Vec<Json>,
}

impl ResourceInstance {
    /// The names that `member` accepts, separated by spaces.
    pub const MEMBERS: &str = "target type title reference state desired_state events";

    pub fn new(
        target: Arc<Target>,
        resource_type: &str,
        title: &str,
        state: ResourceState,
    ) -> Self {
        let resource_type = capitalized(resource_type);
        Self { target, resource_type, title: title.to_owned(), state: state.into() }
    }

    /// Returns the reference, such as `File[/etc/motd]`, of the resource that has this type and title.
    pub fn reference_of(resource_type: &str, title: &str) -> String {
        format!("{}[{title}]", capitalized(resource_type))
    }

    pub fn reference(&self) -> String {
        Self::reference_of(&self.resource_type, &self.title)
    }

    pub fn state(&self) -> MutexGuard<'_, ResourceState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns what a plan gets for `resource.NAME`, or `None` if there is no such member.
    pub fn member(&self, name: &str) -> Option<Value> {
        Some(match name {
            "target" => Value::Target(self.target.clone()),
            "type" => self.resource_type.as_str().into(),
            "title" => self.title.as_str().into(),
            "reference" => self.reference().into(),
            "state" => (&self.state().observed).into(),
            "desired_state" => (&self.state().desired).into(),
            "events" => self.state().events.iter().collect(),
            _ => return None,
        })
    }

    /// Returns the record as the hash that output shows.
    pub fn to_hash(&self) -> Value {
        let names = Self::MEMBERS.split(' ').filter(|name| *name != "reference");
        Value::hash(names.map(|name| (name, self.member(name).unwrap_or_default())))
    }
}

fn capitalized(resource_type: &str) -> String {
    let capitalize = |part: &str| {
        let mut letters = part.chars();
        let first = letters.next().map(|letter| letter.to_ascii_uppercase());
        String::from_iter(
            first.into_iter().chain(letters.map(|letter| letter.to_ascii_lowercase())),
        )
    };
    Vec::from_iter(resource_type.split("::").map(capitalize)).join("::")
}
