//! Adds an entry to the `modules` list of bolt-project.yaml, for `volley module add`.
//!
//! The entry is inserted into the file's own text, so comments, layout and encoding stay. The new
//! text is then read back, and is used only if it means the old settings and that one entry more.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use nix::unistd::{AccessFlags, access};
use serde_json::json;

use super::requirement::ForgeName;
use super::spec::{self, ModuleSpec, SpecSource};
use super::write_error;
use crate::model::{Error, Json, Result, Source, is_identifier, kind};
use crate::project::config::PROJECT_FILE;
use crate::project::{bundled, read_bytes, unreadable};
use crate::puppet::VersionRange;
use crate::yaml::{Data, Document, Node};

const KEY: &str = "modules";

/// A Forge module that is to be listed.
pub struct NewEntry {
    name: ForgeName,
    /// The range of versions as it was given, if one was.
    range: Option<String>,
}

/// The next content of bolt-project.yaml, which has not been written yet.
pub struct ProjectFileEdit {
    pub(super) path: PathBuf,
    old_bytes: Vec<u8>,
    pub(super) new_bytes: Vec<u8>,
    /// The `modules` list with the new entry.
    pub list: Node,
}

impl NewEntry {
    /// Reads the arguments of `module add`.
    pub fn parse(name: &str, range: Option<&str>) -> Result<Self> {
        let Some(name) = ForgeName::parse(name) else {
            let known = bundled::find(name).or_else(|| bundled::find_replaced(name));
            let hint = match known {
                Some(module) => {
                    format!("for the one that Bolt bundles, run {}", module.add_command())
                }
                None if is_identifier(name) => format!("give its owner too, as in OWNER/{name}"),
                None => {
                    "write OWNER/NAME, and any version as a word of its own; a module from git \
                         goes under `modules` in bolt-project.yaml"
                        .into()
                }
            };
            // The word is not quoted, since a repository's address may hold a password.
            return Err(Error::new(kind::CLI, "that is not the name of a Forge module").hint(hint));
        };
        if let Some(text) = range.filter(|text| VersionRange::parse(text).is_none()) {
            return Err(Error::new(kind::CLI, format!("'{text}' is not a range of versions"))
                .hint("write 1.2.3, 1.x or '>= 1.2.0 < 2.0.0'; add one module at a time"));
        }
        Ok(Self { name, range: range.map(str::to_owned) })
    }

    /// Returns the module's name as `OWNER/NAME`.
    pub fn name(&self) -> String {
        self.name.to_string()
    }

    /// Prepares the change to the project in `root`. Returns `None` if that lists the module
    /// already, and fails if it lists another module, or other versions, under the same name.
    pub fn add_to(&self, root: &Path) -> Result<Option<ProjectFileEdit>> {
        let path = root.join(PROJECT_FILE);
        let old_bytes = read(&path)?;
        let (encoding, mark_length) = Encoding::for_bom(&old_bytes).unwrap_or((UTF_8, 0));
        let (mark, encoded) = old_bytes.split_at(mark_length);
        let text = encoding.decode_without_bom_handling(encoded).0;
        let name = path.display().to_string();
        let settings = Document::read(&Source::new(&name, &*text))?.root;
        let specs = settings.get(KEY).map_or(Ok(Vec::new()), spec::read)?;
        if let Some(listed) = specs.iter().find(|it| it.name() == Some(&self.name.short)) {
            return self.require_same(listed).map(|()| None);
        }
        let (new_text, list) = self.insert(&text, &settings, &name).ok_or_else(|| {
            let msg = format!("{self} cannot be added to {name} without changing other things");
            Error::new(kind::VALIDATION, msg)
                .at_if(settings.get(KEY).map(|list| &list.span))
                .hint("add it under `modules` by hand, and run `volley module install`")
        })?;
        access(&path, AccessFlags::W_OK).map_err(|error| write_error(&path, &error.into()))?;
        let new_bytes = [mark, &encode(&new_text, encoding)].concat();
        Ok(Some(ProjectFileEdit { path, old_bytes, new_bytes, list }))
    }

    /// Fails unless an entry that is listed already is the one that was asked for.
    fn require_same(&self, listed: &ModuleSpec) -> Result<()> {
        if let SpecSource::Forge(requirement) = &listed.wanted
            && requirement.name == self.name
            && self.range.as_deref().is_none_or(|range| {
                requirement.range.as_ref().is_some_and(|listed| *listed.text == *range)
            })
        {
            return Ok(());
        }
        Err(Error::new(kind::VALIDATION, format!("the project lists {listed}, and not {self}"))
            .at(&listed.place)
            .hint("to replace it, change that entry and run `volley module install`"))
    }

    /// Returns the text with the entry in it, and the list that it then has. `settings` is the
    /// parsed `text`. Returns `None` if the file's layout is one in which that cannot be done.
    fn insert(&self, text: &str, settings: &Node, file_name: &str) -> Option<(String, Node)> {
        let (range, inserted) = self.insertion(text, settings)?;
        let line_end = ["\r\n", "\n", "\r"].into_iter().find(|it| text.contains(it));
        let inserted = inserted.replace('\n', line_end.unwrap_or("\n"));
        let new_text = [text.get(..range.start)?, &inserted, text.get(range.end..)?].concat();

        let mut expected = settings.to_json_map();
        let mut entries = expected.get(KEY).and_then(Json::as_array).cloned().unwrap_or_default();
        entries.push(match &self.range {
            Some(range) => json!({"name": self.name(), "version_requirement": range}),
            None => self.name().into(),
        });
        expected.insert(KEY.into(), entries.into());
        let new_settings = Document::read(&Source::new(file_name, &*new_text)).ok()?.root;
        let list = new_settings.get(KEY).filter(|_| new_settings.to_json_map() == expected)?;
        Some((new_text, list.clone()))
    }

    /// Returns the part of the text that is replaced, which is mostly empty, and what replaces it.
    fn insertion(&self, text: &str, settings: &Node) -> Option<(Range<usize>, String)> {
        let at = |offset: usize| offset..offset;
        let first_key = settings.entries().next().map(|(_, entry)| entry.key.range().start);
        let is_flow = settings.span.text().starts_with('{');
        let Some(entry) = settings.as_map().and_then(|map| map.get(KEY)) else {
            if is_flow {
                let comma = if first_key.is_some() { ", " } else { "" };
                let start = settings.span.range().start + 1;
                return Some((at(start), format!("{KEY}: [{}]{comma}", self.in_flow_style())));
            }
            let margin = first_key.map_or("", |key| indentation(&text[line_start(text, key)..]));
            let item = self.in_block_style(&format!("{margin}  "));
            let end = lines(text, 0)
                .find(|(_, line)| line.starts_with("..."))
                .map_or(text.len(), |it| it.0);
            let line_end = if end == line_start(text, end) { "" } else { "\n" };
            return Some((at(end), format!("{line_end}{margin}{KEY}:{item}\n")));
        };

        let key = entry.key.range();
        let margin = indentation(&text[line_start(text, key.start)..]);
        let value = entry.value.span.range();
        // A value that is left out has the place of its key.
        let is_omitted = value == key;
        let items = match &entry.value.data {
            Data::List(items) => &items[..],
            _ => &[],
        };
        match items.last() {
            None if is_flow => Some((value, format!("[{}]", self.in_flow_style()))),
            None => {
                let end = line_end(text, value.end);
                let item = self.in_block_style(&format!("{margin}  "));
                if is_omitted {
                    return Some((at(end), item));
                }
                if entry.value.span.text().contains('#') {
                    return Some((at(value.end.checked_sub(1)?), self.in_flow_style()));
                }
                // The `[]` or the null goes, and a comment after it stays.
                let start = text[..value.start].trim_end_matches([' ', '\t']).len();
                Some((start..end, format!("{}{item}", &text[value.end..end])))
            }
            Some(last) if entry.value.span.text().starts_with('[') => {
                Some((at(last.span.range().end), format!(", {}", self.in_flow_style())))
            }
            Some(_) => {
                let following = lines(text, line_end(text, key.end));
                let content = following.filter(|(_, line)| {
                    !line.trim().is_empty() && !line.trim_start().starts_with('#')
                });
                let own = Vec::from_iter(content.take_while(|(_, line)| {
                    let rest = line.strip_prefix(margin).unwrap_or_default();
                    rest.starts_with([' ', '-']) && !line.starts_with("---")
                }));
                let (start, last) = own.last()?;
                Some((at(start + last.len()), self.in_block_style(indentation(own.first()?.1))))
            }
        }
    }

    /// Returns the entry as an item of a list with dashes. Each of its lines follows a line break.
    fn in_block_style(&self, margin: &str) -> String {
        let name = &self.name;
        match &self.range {
            Some(range) => {
                format!("\n{margin}- name: {name}\n{margin}  version_requirement: '{range}'")
            }
            None => format!("\n{margin}- {name}"),
        }
    }

    /// Returns the entry as an item of a list in brackets.
    fn in_flow_style(&self) -> String {
        match &self.range {
            Some(range) => format!("{{name: {}, version_requirement: '{range}'}}", self.name),
            None => self.name(),
        }
    }
}

impl std::fmt::Display for NewEntry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)?;
        self.range.iter().try_for_each(|range| write!(f, " {range}"))
    }
}

impl ProjectFileEdit {
    /// Fails if the file has changed since it was read, as it may while modules are being fetched.
    pub(super) fn require_current(&self) -> Result<()> {
        if read(&self.path)? == self.old_bytes {
            return Ok(());
        }
        let msg = format!("{} has changed meanwhile, so nothing was added", self.path.display());
        Err(Error::new(kind::PROJECT, msg).hint("run this again"))
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let name = path.display().to_string();
    read_bytes(File::open(path).map_err(|error| unreadable(&name, &error))?, &name)
}

fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        text.into()
    }
}

/// Returns each line from `start` on, without its ending, together with its offset.
fn lines(text: &str, start: usize) -> impl Iterator<Item = (usize, &str)> {
    text[start..].split(['\r', '\n']).scan(start, |next, line| {
        let offset = std::mem::replace(next, *next + line.len() + 1);
        Some((offset, line))
    })
}

fn line_start(text: &str, offset: usize) -> usize {
    text[..offset].rfind(['\r', '\n']).map_or(0, |at| at + 1)
}

fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find(['\r', '\n']).map_or(text.len(), |at| offset + at)
}

fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches(' ').len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added(text: &str, range: Option<&str>) -> Option<String> {
        let settings = Document::read(&Source::new("file", text)).unwrap().root;
        let entry = NewEntry::parse("c-d", range).unwrap();
        entry.insert(text, &settings, "file").map(|(text, _)| text)
    }

    #[test]
    fn the_entry_fits_into_any_layout() {
        for (before, after) in [
            ("", "modules:\n  - c/d\n"),
            ("---\n# Nothing.\n", "---\n# Nothing.\nmodules:\n  - c/d\n"),
            ("name: a # é", "name: a # é\nmodules:\n  - c/d\n"),
            ("  name: a\n...\n", "  name: a\n  modules:\n    - c/d\n...\n"),
            ("modules:\nname: a\n", "modules:\n  - c/d\nname: a\n"),
            ("modules: # why\n#  - x/y\n", "modules: # why\n  - c/d\n#  - x/y\n"),
            ("modules: []  # why\nname: a", "modules:  # why\n  - c/d\nname: a"),
            ("modules: ~\n", "modules:\n  - c/d\n"),
            ("modules: [ # why\n  ]\n", "modules: [ # why\n  c/d]\n"),
            ("modules: ['a/b', ] # why", "modules: ['a/b', c/d, ] # why"),
            ("modules: [{name: a/b}]", "modules: [{name: a/b}, c/d]"),
            ("{name: a}", "{modules: [c/d], name: a}"),
            ("{\"modules\": []}", "{\"modules\": [c/d]}"),
            (
                "modules:\n- a/b # why\n\n# Next.\nname: a\n",
                "modules:\n- a/b # why\n- c/d\n\n# Next.\nname: a\n",
            ),
            (
                "modules:\r\n    - git: x\r\n# Tag.\r\n      ref: y",
                "modules:\r\n    - git: x\r\n# Tag.\r\n      ref: y\r\n    - c/d",
            ),
            ("modules:\r  - a/b\r---\r", "modules:\r  - a/b\r  - c/d\r---\r"),
        ] {
            assert_eq!(added(before, None).as_deref(), Some(after), "{before}");
        }
        assert_eq!(
            added("modules:\n- a/b\n", Some("1.10")).unwrap(),
            "modules:\n- a/b\n- name: c/d\n  version_requirement: '1.10'\n"
        );
        assert_eq!(
            added("modules: [a/b]", Some("1.x")).unwrap(),
            "modules: [a/b, {name: c/d, version_requirement: '1.x'}]"
        );
    }

    #[test]
    fn an_edit_that_would_change_another_setting_is_not_made() {
        for text in ["tasks: &all [a/b]\nmodules: *all\n", "modules: &all\n- a/b\ntasks: *all\n"] {
            assert_eq!(added(text, None), None, "{text}");
        }
    }
}
