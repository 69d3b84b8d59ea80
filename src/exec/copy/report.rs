//! Puts the changes of a copy into words and lists for its result. Its size is bounded, however many
//! they are.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::action::CopyAction;
use crate::model::{Json, count};
use crate::shell::copy::Permissions;

/// The most changes that `_output` has a line for.
const MAX_LINES: usize = 20;
/// The most bytes of paths in each of `written` and `removed`.
const MAX_LIST_SIZE: usize = 16 << 10;
const MAX_WARNINGS: usize = 20;
/// The field for the sentences that follow the diffs. It is not part of a result.
pub const DIFF_NOTES: &str = "diff_notes";

/// How the destination differs from the source at one path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Difference {
    NewFile,
    NewFolder,
    Content,
    Permissions,
    /// The source lacks it.
    Extra,
}

/// What a copy changes, or in a dry run would.
pub struct Report<'a> {
    copy: &'a CopyAction,
    /// Each path within the destination, with the permissions that it gets and did not have.
    differences: Vec<(PathBuf, Difference, Permissions)>,
    warnings: Vec<String>,
    /// The files that are as wanted, but open to users who cannot read their source.
    exposed: Vec<PathBuf>,
    /// How many files have no diff since they are private, too large, or too many.
    pub private_diffs: usize,
    pub large_diffs: usize,
    pub surplus_diffs: usize,
}

impl<'a> Report<'a> {
    pub fn new(copy: &'a CopyAction) -> Self {
        Self {
            copy,
            differences: Vec::new(),
            warnings: Vec::new(),
            exposed: Vec::new(),
            private_diffs: 0,
            large_diffs: 0,
            surplus_diffs: 0,
        }
    }

    pub fn add(&mut self, path: &Path, difference: Difference, permissions: Permissions) {
        self.differences.push((path.into(), difference, permissions));
    }

    pub fn warn(&mut self, warning: String) {
        self.warnings.extend((self.warnings.len() < MAX_WARNINGS).then_some(warning));
    }

    pub fn note_exposed(&mut self, path: &Path) {
        self.exposed.push(path.into());
    }

    /// Returns the fields of the result that hold once all the changes are made.
    pub fn to_json(&self) -> Json {
        let (written, written_count) = self.list(|it| it != Difference::Extra);
        let (removed, removed_count) = self.list(|it| it == Difference::Extra);
        json!({
            "_output": self.output(),
            "written": written,
            "written_count": written_count,
            "removed": removed,
            "removed_count": removed_count,
            "warnings": self.all_warnings(),
            DIFF_NOTES: self.diff_notes(),
        })
    }

    /// Returns the first of the paths with such a difference, and how many there are.
    fn list(&self, is_wanted: impl Fn(Difference) -> bool) -> (Vec<String>, usize) {
        let wanted = || self.differences.iter().filter(|(_, difference, _)| is_wanted(*difference));
        let mut size = 0;
        let paths = wanted().map(|(path, ..)| self.copy.path_on_target(path)).take_while(|path| {
            size += path.len();
            size <= MAX_LIST_SIZE
        });
        (paths.collect(), wanted().count())
    }

    fn output(&self) -> String {
        let mut lines =
            Vec::from_iter(self.differences.iter().take(MAX_LINES).map(|it| self.line(it)));
        match self.differences.len() {
            0 => lines.push(format!("{} is already as wanted", self.copy.options.destination)),
            1 => {}
            total => {
                lines.insert(0, self.summary());
                lines
                    .extend((total > MAX_LINES).then(|| format!("and {} more", total - MAX_LINES)));
            }
        }
        if self.copy.noop && self.copy.options.validate.is_some() && self.files_written() > 0 {
            lines[0] += "; validate was not run";
        }
        lines.join("\n")
    }

    fn number_of(&self, wanted: Difference) -> usize {
        self.differences.iter().filter(|(_, difference, _)| *difference == wanted).count()
    }

    fn files_written(&self) -> usize {
        self.number_of(Difference::NewFile) + self.number_of(Difference::Content)
    }

    fn summary(&self) -> String {
        let kinds = [
            (self.files_written(), "file", "written"),
            (self.number_of(Difference::NewFolder), "folder", "created"),
            (self.number_of(Difference::Permissions), "path", "given other permissions"),
            (self.number_of(Difference::Extra), "path", "removed"),
        ];
        let present = kinds.into_iter().filter(|(number, ..)| *number > 0);
        let counts = present.map(|(number, noun, done)| format!("{} {done}", count(number, noun)));
        let verb = self.verb("change", "changed");
        format!("{verb} {}: {}", self.copy.options.destination, Vec::from_iter(counts).join(", "))
    }

    fn line(&self, (path, difference, permissions): &(PathBuf, Difference, Permissions)) -> String {
        let path = self.copy.path_on_target(path);
        let path = path.replace(char::is_control, "?");
        let permissions = self.describe(*permissions);
        let with = if permissions.is_empty() { "" } else { " with " };
        let create = self.verb("create", "created");
        match difference {
            Difference::NewFile => format!("{create} {path}{with}{permissions}"),
            Difference::NewFolder => format!("{create} the folder {path}{with}{permissions}"),
            Difference::Content => {
                format!("{} {path}{with}{permissions}", self.verb("replace", "replaced"))
            }
            Difference::Permissions => {
                format!("{} {permissions} on {path}", self.verb("set", "set"))
            }
            Difference::Extra => format!("{} {path}", self.verb("remove", "removed")),
        }
    }

    fn verb(&self, infinitive: &str, past: &str) -> String {
        if self.copy.noop { format!("would {infinitive}") } else { past.to_owned() }
    }

    fn describe(&self, Permissions { mode, uid, gid }: Permissions) -> String {
        let options = &self.copy.options;
        let parts = [
            mode.map(|mode| format!("mode {mode:04o}")),
            uid.and(options.owner.as_ref()).map(|owner| format!("owner {owner}")),
            gid.and(options.group.as_ref()).map(|group| format!("group {group}")),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }

    fn all_warnings(&self) -> Vec<String> {
        let exposed = self.exposed.split_first().map(|(first, others)| {
            let mut paths = self.copy.path_on_target(first);
            if !others.is_empty() {
                paths += &format!(" and {}", count(others.len(), "more file"));
            }
            format!("Other users can read {paths}, but not the source; give a mode, such as 0600.")
        });
        self.warnings.iter().cloned().chain(exposed).collect()
    }

    fn diff_notes(&self) -> String {
        let reasons = [
            (self.private_diffs, " that other users may not read. Set show_diff to true to see it"),
            (self.large_diffs, " of more than 1 MiB"),
            (self.surplus_diffs, " beyond those above"),
        ];
        let present = reasons.into_iter().filter(|(number, _)| *number > 0);
        present
            .map(|(number, why)| format!("No diff for {}{why}.\n", count(number, "file")))
            .collect()
    }
}
