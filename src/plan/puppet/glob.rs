//! Finds the workstation's files that match a pattern, as Ruby's `Dir.glob` does for stdlib's `glob`.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;

use crate::model::Result;
use crate::project::Location;
use crate::puppet::eval_error;

/// The most names that one pattern may lead through, and the most patterns that braces may make.
const MAX_NAMES: usize = 1_000_000;
const MAX_PATTERNS: usize = 1000;

/// Returns the paths that match, each written as the pattern is: absolute, or from `base`.
pub fn glob(pattern: &str, base: &Path) -> Result<Vec<String>> {
    let mut search = Search { base, found: Vec::new(), names_seen: 0 };
    for pattern in expand_braces(pattern)? {
        let first = search.found.len();
        let (prefix, rest) = pattern.strip_prefix('/').map_or(("", &*pattern), |rest| ("/", rest));
        if !pattern.is_empty() {
            search.visit(prefix, &Vec::from_iter(rest.split('/')))?;
        }
        search.found[first..].sort_by(|a, b| a.split('/').cmp(b.split('/')));
    }
    Ok(search.found)
}

/// One call of `glob`.
struct Search<'a> {
    base: &'a Path,
    found: Vec<String>,
    names_seen: usize,
}

impl Search<'_> {
    fn resolve(&self, path: &str) -> PathBuf {
        self.base.join(path)
    }

    /// Adds what matches `parts` inside the folder `prefix`, which is empty or ends in a slash.
    fn visit(&mut self, prefix: &str, parts: &[&str]) -> Result<()> {
        let Some((part, rest)) = parts.split_first() else { return Ok(()) };
        if *part == "**" && !rest.is_empty() {
            self.visit(prefix, rest)?;
            for name in self.matching(prefix, "*")? {
                // Links are not followed here, so no loop of them is endless.
                let path = format!("{prefix}{name}");
                if self.resolve(&path).symlink_metadata().is_ok_and(|it| it.is_dir()) {
                    self.visit(&format!("{path}/"), parts)?;
                }
            }
            return Ok(());
        }
        for name in self.matching(prefix, part)? {
            let path = format!("{prefix}{name}");
            if !rest.is_empty() {
                self.visit(&format!("{path}/"), rest)?;
            } else if !path.is_empty() && self.resolve(&path).symlink_metadata().is_ok() {
                self.found.push(path);
            }
        }
        Ok(())
    }

    /// Returns the names in a folder that one part of a pattern stands for. A hidden name matches
    /// only a part that starts with a dot.
    fn matching(&mut self, prefix: &str, part: &str) -> Result<Vec<String>> {
        if !part.contains(['*', '?', '[', '\\']) {
            return Ok(vec![part.to_owned()]);
        }
        let matcher = GlobBuilder::new(part).backslash_escape(true).build().map_err(|error| {
            eval_error(
                format!("'{part}' is no pattern: {}", error.kind()),
                "write \\[ for a bracket",
            )
        })?;
        let matcher = matcher.compile_matcher();
        let mut names = Location::Disk(self.resolve(prefix)).names();
        self.names_seen += names.len();
        if self.names_seen > MAX_NAMES {
            let msg = format!("the pattern leads through more than {MAX_NAMES} files");
            return Err(eval_error(msg, "start it at a deeper folder"));
        }
        names.retain(|name| {
            matcher.is_match(name) && (!name.starts_with('.') || part.starts_with('.'))
        });
        Ok(names)
    }
}

/// Returns a pattern for each choice in the braces, in order: `a{b,c}` gives `ab` and `ac`.
fn expand_braces(pattern: &str) -> Result<Vec<String>> {
    let mut expanded = Vec::new();
    let mut pending = vec![pattern.to_owned()];
    while let Some(pattern) = pending.pop() {
        match first_braces(&pattern).as_deref() {
            Some(cuts @ [open, .., close]) => {
                let choices = cuts.windows(2).rev().map(|ends| &pattern[ends[0] + 1..ends[1]]);
                pending.extend(
                    choices.map(|it| format!("{}{it}{}", &pattern[..*open], &pattern[close + 1..])),
                );
            }
            _ => expanded.push(pattern),
        }
        if expanded.len() > MAX_PATTERNS {
            let msg = format!("the braces make more than {MAX_PATTERNS} patterns");
            return Err(eval_error(msg, "use a wildcard in their place"));
        }
    }
    Ok(expanded)
}

/// Returns the offsets of the first outermost `{`, of each comma directly inside it, and of its `}`.
fn first_braces(pattern: &str) -> Option<Vec<usize>> {
    let mut cuts = Vec::new();
    let mut depth = 0_usize;
    let mut bytes = pattern.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (byte, depth) {
            (b'\\', _) => _ = bytes.next(),
            (b'{', 0) => {
                cuts.push(at);
                depth = 1;
            }
            (b'{', _) => depth += 1,
            (b',', 1) => cuts.push(at),
            (b'}', 1) => return Some([cuts, vec![at]].concat()),
            (b'}', _) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    None
}
