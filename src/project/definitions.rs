//! Lets the Puppet language find the functions and type aliases that modules define.

use std::sync::Arc;

use super::{Location, Modules, bundled};
use crate::model::{Error, Result, Source, kind};
use crate::puppet::DefinitionSource;

const RUBY_FOLDERS: [&str; 2] = ["lib/puppet/functions", "lib/puppet/parser/functions"];

impl DefinitionSource for Modules {
    fn definition(&self, folder: &str, name: &str) -> Result<Option<Arc<Source>>> {
        let file =
            self.split(name).map(|(module, path)| module.root.join(&format!("{folder}/{path}.pp")));
        match file.filter(Location::is_file) {
            Some(file) => file.source().map(Some),
            None if folder == "functions" => refuse_ruby(self, name).map(|()| None),
            None => Ok(None),
        }
    }

    fn function_names(&self) -> Vec<String> {
        self.names_in("functions", &["pp"])
    }

    fn advice(&self, name: &str) -> Option<String> {
        let module = name.split_once("::").map(|(module, _)| module);
        self.hint_if_missing(module.or_else(|| Some(bundled::of_function(name)?.name))?)
    }
}

/// Fails if any module defines the function in Ruby, so that the user learns why it is missing.
fn refuse_ruby(modules: &Modules, name: &str) -> Result<()> {
    let path = name.replace("::", "/");
    let mut files = modules
        .all()
        .into_iter()
        .flat_map(|it| RUBY_FOLDERS.map(|folder| it.root.join(&format!("{folder}/{path}.rb"))));
    files.find(Location::is_file).map_or(Ok(()), |file| {
        Err(Error::new(
            kind::UNSUPPORTED,
            format!("the function {name} is written in Ruby, which Volley does not run"),
        )
        .hint(format!("write it in the Puppet language, or as a task for localhost; it is {file}")))
    })
}
