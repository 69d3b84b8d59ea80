//! Writes JSON Schemas from the tables of keys, in draft 7, which every editor reads.

use serde_json::json;

use super::{IDENTIFIER, Key, Shape};
use crate::model::{Json, JsonMap};

/// Converts shapes and tables of keys into JSON Schema.
#[derive(Default)]
pub struct Schema {
    /// The name of a definition that is accepted in place of any value, as a plugin reference is.
    pub stand_in: Option<&'static str>,
}

impl Schema {
    /// Wraps the schema `root`, and the definitions that it refers to, into a whole document.
    pub fn document(title: &str, root: Json, definitions: Json) -> Json {
        let mut document =
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": title});
        for (key, value) in root.as_object().into_iter().flatten() {
            document[key] = value.clone();
        }
        document["definitions"] = definitions;
        document
    }

    /// Returns the schema of a map that has these keys and no others.
    pub fn object(&self, keys: &[Key]) -> Json {
        let property = |key: &Key| {
            let mut choices = self.choices(key.shape);
            // A key without a value counts as absent.
            if !key.is_required {
                choices.push(json!({"type": "null"}));
            }
            (key.name.to_owned(), json!({"description": key.about, "anyOf": choices}))
        };
        let required = keys.iter().filter(|key| key.is_required).map(|key| key.name);
        json!({
            "type": "object",
            "properties": JsonMap::from_iter(keys.iter().map(property)),
            "required": Vec::from_iter(required),
            "additionalProperties": false,
        })
    }

    /// Returns the schema of a value that has this shape.
    pub fn of(&self, shape: Shape) -> Json {
        match &self.choices(shape)[..] {
            [only] => only.clone(),
            several => json!({"anyOf": several}),
        }
    }

    /// Returns one schema for each alternative that the shape allows, and one for the stand-in.
    fn choices(&self, shape: Shape) -> Vec<Json> {
        let own = match &shape {
            Shape::Either(choices) => choices,
            single => std::slice::from_ref(single),
        };
        own.iter()
            .copied()
            .chain(self.stand_in.map(Shape::Defined))
            .map(|it| self.without_stand_in(it))
            .collect()
    }

    /// Returns the schema of the shape itself, without the stand-in.
    fn without_stand_in(&self, shape: Shape) -> Json {
        match shape {
            Shape::Any => json!({}),
            Shape::Text => json!({"type": "string"}),
            Shape::Flag => json!({"type": "boolean"}),
            Shape::Number => json!({"type": "number"}),
            Shape::Integer(min, max) => json!({"type": "integer", "minimum": min, "maximum": max}),
            Shape::Word(words) => json!({"enum": words}),
            Shape::Pattern(pattern) => json!({"type": "string", "pattern": pattern}),
            Shape::List(item) => json!({"type": "array", "items": self.of(*item)}),
            Shape::Map(Shape::Any) => json!({"type": "object"}),
            Shape::Map(item) => json!({"type": "object", "additionalProperties": self.of(*item)}),
            Shape::Named(item) => json!({
                "type": "object",
                "propertyNames": {"pattern": IDENTIFIER},
                "additionalProperties": {"anyOf": [self.of(*item), {"type": "null"}]},
            }),
            Shape::Fields(keys) => self.object(keys),
            Shape::Having(key) => json!({"type": "object", "required": [key]}),
            Shape::Either(_) => self.of(shape),
            Shape::Defined(name) => json!({"$ref": format!("#/definitions/{name}")}),
        }
    }
}
