//! Lets the Puppet language find the functions and type aliases that modules define.

use std::sync::Arc;

use super::{Location, Modules, bundled};
use crate::model::{Result, Source};
use crate::puppet::DefinitionSource;

const RUBY_FOLDERS: [&str; 2] = ["lib/puppet/functions", "lib/puppet/parser/functions"];

impl DefinitionSource for Modules {
    fn definition(&self, folder: &str, name: &str) -> Result<Option<Arc<Source>>> {
        let file =
            self.split(name).map(|(module, path)| module.root.join(&format!("{folder}/{path}.pp")));
        file.filter(Location::is_file).map(|file| file.source()).transpose()
    }

    fn ruby_function_owner(&self, name: &str) -> Option<String> {
        let path = name.replace("::", "/");
        // Any module may define a function whose name has no module in it.
        let candidates = match name.split_once("::") {
            Some(_) => Vec::from_iter(self.split(name).map(|(module, _)| module)),
            None => self.all(),
        };
        let owner = candidates.into_iter().find(|module| {
            RUBY_FOLDERS.iter().any(|it| module.root.join(&format!("{it}/{path}.rb")).is_file())
        });
        owner.map(|module| module.name)
    }

    fn function_names(&self) -> Vec<String> {
        self.names_in("functions", &["pp"])
    }

    fn advice(&self, name: &str) -> Option<String> {
        let module = name.split_once("::").map(|(module, _)| module);
        self.hint_if_missing(module.or_else(|| Some(bundled::of_function(name)?.name))?)
    }
}
