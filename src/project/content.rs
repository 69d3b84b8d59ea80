//! Lists the tasks, plans, functions, types and templates that a module holds, so that they can be
//! checked.

use std::path::Path;

use super::{Location, Module};
use crate::model::{Diagnostics, Error, is_identifier, kind};

const JINJA_EXTENSIONS: [&str; 3] = ["j2", "jinja", "jinja2"];

/// What a file in a module defines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ContentKind {
    Task,
    Plan,
    Function,
    /// A type alias in the Puppet language.
    Type,
    /// A template in Embedded Puppet.
    Epp,
    /// A template in Jinja.
    Jinja,
    /// A file in `templates` whose extension does not say what language it is in.
    OtherTemplate,
}

impl ContentKind {
    /// Returns the word that messages use for this kind of content.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Plan => "plan",
            Self::Function => "function",
            Self::Type => "type",
            Self::Epp | Self::Jinja | Self::OtherTemplate => "template",
        }
    }
}

/// One file of a module's content. A task may have several.
#[derive(Clone)]
pub struct ContentItem {
    pub kind: ContentKind,
    /// The name by which a plan refers to the content.
    pub name: String,
    pub file: Location,
    pub module: Module,
}

impl Module {
    /// Lists the module's content. Warns of files that look like content, but cannot be found by
    /// any name.
    pub fn content(&self, diagnostics: &mut Diagnostics) -> Vec<ContentItem> {
        let mut items = Vec::new();
        for folder in ["tasks", "plans", "functions", "types", "templates"] {
            for path in self.root.join(folder).files() {
                let file = self.root.join(&format!("{folder}/{path}"));
                match self.identify(folder, &path, &file) {
                    Ok(Some((content_kind, name))) => items.push(ContentItem {
                        kind: content_kind,
                        name,
                        file,
                        module: self.clone(),
                    }),
                    Ok(None) => {}
                    Err(hint) => {
                        let error = Error::new(kind::FILE, format!("{file} is never read"));
                        diagnostics.warn_from_error("unread_file", error.hint(hint));
                    }
                }
            }
        }
        items
    }

    /// Returns the kind and the name of what a file defines, or `None` if it is no content. Fails
    /// with a hint if it looks like content, but would never be read.
    fn identify(
        &self,
        folder: &str,
        path: &str,
        file: &Location,
    ) -> Result<Option<(ContentKind, String)>, &'static str> {
        let extension = Path::new(path).extension().and_then(|it| it.to_str()).unwrap_or_default();
        let stem = path.strip_suffix(&format!(".{extension}")).unwrap_or(path);
        let is_named = stem.split('/').all(is_identifier);
        let has_puppet_version = || self.root.join(&format!("plans/{stem}.pp")).is_file();
        let template = |content_kind| Ok(Some((content_kind, format!("{}/{path}", self.name))));
        let content_kind = match (folder, extension) {
            ("templates", "epp") => return template(ContentKind::Epp),
            ("templates", "erb") => return Ok(None),
            ("templates", _) if JINJA_EXTENSIONS.contains(&extension) => {
                return template(ContentKind::Jinja);
            }
            ("templates", _) => return template(ContentKind::OtherTemplate),
            ("tasks", _) if path.contains('/') => return Ok(None),
            ("tasks", "json") => ContentKind::Task,
            ("tasks", _) if is_task_file(path, file) => ContentKind::Task,
            ("plans", "yml") => return Err("rename it to end in .yaml"),
            ("plans", "yaml") if has_puppet_version() => {
                return Err("the .pp file beside it has the same name, and wins");
            }
            ("plans", "yaml" | "pp") => ContentKind::Plan,
            ("functions", "pp") => ContentKind::Function,
            ("types", "pp") => ContentKind::Type,
            _ => return Ok(None),
        };
        if is_named {
            Ok(Some((content_kind, self.qualify(stem))))
        } else {
            Err("its name may have only lower-case letters, digits and underscores, and \
                 starts with a letter")
        }
    }
}

/// Returns whether a file of this name in a `tasks` folder is a task's executable or metadata.
pub fn is_task_file(name: &str, file: &Location) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let ignored = ["md", "conf"].contains(&extension) || extension.ends_with('~');
    is_identifier(stem) && !ignored && file.is_file()
}
