//! Reads a module's metadata.json.

use super::Location;
use crate::model::{Json, Result, kind};

/// The contents of a module's metadata.json, or null for a module that has none.
#[derive(Clone, Default)]
pub struct Metadata(pub Json);

impl Metadata {
    /// Reads the metadata of the module in this folder.
    pub fn of(module: &Location) -> Result<Self> {
        let file = module.join("metadata.json");
        if !file.is_file() {
            return Ok(Self::default());
        }
        let source = file.source()?;
        source.check_json_size()?;
        serde_json::from_str(&source.text).map(Self).map_err(|error| {
            source.json_error(kind::PARSE, &error).hint("a module's metadata must be JSON")
        })
    }

    /// Returns the value of a top-level key, if it is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0[key].as_str()
    }

    /// Returns the module's name as `OWNER/NAME`, although the file may write it with a dash.
    pub fn full_name(&self) -> Option<String> {
        self.text("name").map(|name| name.replacen('-', "/", 1))
    }

    /// Returns the name of each dependency, and its range of versions if it has one.
    pub fn dependencies(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.0["dependencies"].as_array().into_iter().flatten().map(|entry| {
            let keys = ["version_requirement", "versionRequirement", "version_range"];
            let range = keys.into_iter().find_map(|key| entry[key].as_str());
            (entry["name"].as_str().unwrap_or_default(), range)
        })
    }
}
