//! The keys that a file may have and what each takes. Loaders know their keys from these tables,
//! and the JSON Schemas are written from them.

use serde_json::json;

use super::{Data, Entry, Node};
use crate::model::{Error, Json, JsonMap, Mistakes, Result, closest, did_you_mean, kind};

pub const IDENTIFIER: &str = "^[a-z][a-z0-9_]*$";

/// An editor reads YAML 1.2, in which the other words for true and false are text.
pub const SWITCH: Shape = Shape::Either(&[
    Shape::Flag,
    Shape::Pattern("^([Yy][Ee][Ss]|[Nn][Oo]|[Oo][Nn]|[Oo][Ff][Ff])$"),
]);
pub const TEXTS: Shape = Shape::Either(&[Shape::Text, Shape::List(&Shape::Text)]);
pub const ANY_MAP: Shape = Shape::Map(&Shape::Any);

#[derive(Clone, Copy)]
pub enum Shape {
    Any,
    Text,
    Flag,
    Number,
    Integer(u64, u64),
    Word(&'static [&'static str]),
    Pattern(&'static str),
    List(&'static Shape),
    /// With any keys.
    Map(&'static Shape),
    /// With keys that are identifiers.
    Named(&'static Shape),
    Fields(&'static [Key]),
    Either(&'static [Shape]),
    /// One of the schema's definitions.
    Defined(&'static str),
}

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    /// What an editor shows.
    pub about: &'static str,
    pub is_required: bool,
}

pub const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about, is_required: false }
}

impl Key {
    pub const fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub fn names(keys: &[Self]) -> Vec<&'static str> {
        keys.iter().map(|key| key.name).collect()
    }
}

/// Writes JSON Schemas, in draft 7, which every editor reads.
#[derive(Default)]
pub struct Schema {
    /// The definition of what may stand in for any value.
    pub stand_in: Option<&'static str>,
}

impl Schema {
    pub fn document(title: &str, root: Json, definitions: Json) -> Json {
        let mut document =
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": title});
        for (key, value) in root.as_object().into_iter().flatten() {
            document[key] = value.clone();
        }
        document["definitions"] = definitions;
        document
    }

    pub fn object(&self, keys: &[Key]) -> Json {
        let property = |key: &Key| {
            let mut choices = self.choices(key.shape);
            // A key without a value is as good as absent.
            choices.extend((!key.is_required).then(|| json!({"type": "null"})));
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

    pub fn of(&self, shape: Shape) -> Json {
        match &self.choices(shape)[..] {
            [only] => only.clone(),
            several => json!({"anyOf": several}),
        }
    }

    fn choices(&self, shape: Shape) -> Vec<Json> {
        let own = match &shape {
            Shape::Either(choices) => choices,
            one => std::slice::from_ref(one),
        };
        own.iter()
            .copied()
            .chain(self.stand_in.map(Shape::Defined))
            .map(|it| self.one(it))
            .collect()
    }

    fn one(&self, shape: Shape) -> Json {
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
            Shape::Either(_) => self.of(shape),
            Shape::Defined(name) => json!({"$ref": format!("#/definitions/{name}")}),
        }
    }
}

/// What `Node::sift` has taken out.
#[derive(Default)]
pub struct Residue {
    pub wrong: Mistakes,
    pub unknown_keys: Vec<Error>,
}

impl Node {
    /// The data, less the parts that do not have the shape. Only JSON's plain shapes are looked at.
    pub fn sift(&self, what: &str, shape: Shape, residue: &mut Residue) -> Option<Json> {
        let sifted = self.try_sift(what, shape, residue);
        residue.wrong.take(sifted)
    }

    fn try_sift(&self, what: &str, shape: Shape, residue: &mut Residue) -> Result<Json> {
        let mut entries = |shape_of: &dyn Fn(&str) -> Option<Shape>| {
            let sift = |(name, entry): (&String, &Entry)| {
                let shape = shape_of(name).filter(|_| !entry.value.is_null())?;
                Some((name.clone(), entry.value.sift(&format!("'{name}'"), shape, residue)?))
            };
            Json::Object(self.entries().filter_map(sift).collect())
        };
        match shape {
            Shape::Text => self.text(what).map(Json::from),
            Shape::Flag => self.boolean(what).map(Json::from),
            Shape::Word(words) => match self.text(what)? {
                word if words.contains(&word) => Ok(word.into()),
                word => Err(Error::new(kind::VALIDATION, format!("{what} cannot be '{word}'"))
                    .at(&self.span)
                    .hint(did_you_mean(
                        word,
                        words,
                        format!("choose from `{}`", words.join("`, `")),
                    ))),
            },
            Shape::List(item) => {
                let (items, what) = (self.list(what)?.iter(), format!("an item of {what}"));
                Ok(items.filter_map(|it| it.sift(&what, *item, residue)).collect())
            }
            Shape::Map(item) | Shape::Named(item) => {
                self.fields(what).map(|_| entries(&|_| Some(*item)))
            }
            Shape::Fields(keys) => {
                let fields = self.fields(what)?;
                let sifted = entries(&|name| Some(keys.iter().find(|it| it.name == name)?.shape));
                residue.unknown_keys.extend(fields.unknown_keys(&Key::names(keys)));
                for key in keys.iter().filter(|key| key.is_required) {
                    fields.required(key.name)?;
                }
                Ok(sifted)
            }
            _ => Ok(self.to_json()),
        }
    }

    /// The map without its unknown keys, each of which is a mistake. One that is a slip for a
    /// known key is read as that, so that it leads to no further errors.
    pub fn mended(&self, what: &str, keys: &[Key], mistakes: &mut Mistakes) -> Result<Self> {
        let known = Key::names(keys);
        mistakes.extend(self.fields(what)?.unknown_keys(&known));
        let mend = |(name, entry): (&String, &Entry)| {
            let meant = match known.contains(&name.as_str()) {
                true => name.clone(),
                false => closest(name, &known).filter(|meant| self.get(meant).is_none())?,
            };
            Some((meant, entry.clone()))
        };
        Ok(Self {
            data: Data::Map(self.entries().filter_map(mend).collect()),
            span: self.span.clone(),
        })
    }
}
