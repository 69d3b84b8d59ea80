//! Refuses a source whose names Windows cannot hold, so that no copy there fails half way, or writes
//! one file over another.

use std::collections::HashSet;

use crate::model::{Error, Result, kind};
use crate::shell::copy::SourceEntry;

pub fn require_windows_names(entries: &[SourceEntry]) -> Result<()> {
    let mut seen = HashSet::new();
    for SourceEntry { path, .. } in entries {
        let Some(name) = path.file_name() else { continue };
        let problem = if !name.to_str().is_some_and(is_allowed) {
            "which Windows does not allow as a name"
        } else if !seen.insert(path.to_string_lossy().to_lowercase()) {
            "and another name that differs only in case, which Windows takes for the same"
        } else {
            continue;
        };
        let msg = format!("The source holds {}, {problem}", path.display());
        return Err(Error::new(kind::INVALID_INPUT, msg).hint("rename it"));
    }
    Ok(())
}

/// Windows takes a colon for a stream and some names for devices, and drops a last dot or space.
fn is_allowed(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_uppercase();
    let is_port = |port| matches!(stem.strip_prefix(port).map(str::as_bytes), Some([b'0'..=b'9']));
    let is_device = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str())
        || ["COM", "LPT"].into_iter().any(is_port);
    !is_device && !name.contains(|it| r#"<>:"|?*\"#.contains(it)) && !name.ends_with(['.', ' '])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn devices_streams_and_names_that_would_collide_are_refused() {
        let check = |names: &[&str]| {
            let entry = |name: &&str| SourceEntry {
                path: name.into(),
                parent: None,
                is_folder: false,
                mode: 0,
            };
            require_windows_names(&Vec::from_iter(names.iter().map(entry)))
        };
        assert!(check(&["", "a", "b/a", "com10", "console.log", ".git", "é [1] $x"]).is_ok());
        for names in [&["a:b"][..], &["nul.txt"], &["b/COM1"], &["a."], &[r"a\b"], &["a", "A"]] {
            assert!(check(names).is_err(), "{names:?}");
        }
    }
}
