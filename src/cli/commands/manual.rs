//! `volley manual`, which prints the pages of the manual that are embedded in the binary. Hints
//! refer to it, since they must help someone who has no copy of the repository.

use clap::Args;
use include_dir::{Dir, include_dir};

use crate::cli::Conclusion;
use crate::cli::args::Flags;
use crate::model::{Error, Result, did_you_mean, kind};

static DOCS: Dir = include_dir!("$CARGO_MANIFEST_DIR/docs");
/// The pages in this folder are for contributors, who have the repository.
const INTERNALS: &str = "internals";

/// List the pages of the manual, or print one
#[derive(Args)]
#[command(after_help = "Examples:\n  volley manual\n  volley manual plans | less")]
pub struct Manual {
    /// The page to print, as Markdown
    page: Option<String>,
    #[arg(skip)]
    pub flags: Flags,
}

/// One page of the manual.
pub struct Page {
    /// The stem of its file, such as `plans`.
    pub name: &'static str,
    text: &'static str,
}

impl Page {
    /// Returns the text of the page's first heading.
    pub fn title(&self) -> &'static str {
        self.text.lines().find_map(|line| line.strip_prefix("# ")).unwrap_or_default()
    }
}

/// Returns every page, sorted by name.
pub fn pages() -> Vec<Page> {
    let mut pages = Vec::new();
    let mut folders = vec![&DOCS];
    while let Some(folder) = folders.pop() {
        folders.extend(folder.dirs().filter(|inner| !inner.path().starts_with(INTERNALS)));
        pages.extend(folder.files().filter_map(|file| {
            let name = file.path().file_name()?.to_str()?.strip_suffix(".md")?;
            Some(Page { name, text: file.contents_utf8()? })
        }));
    }
    pages.sort_by_key(|page| page.name);
    pages
}

pub fn run(args: &Manual) -> Result<Conclusion> {
    let pages = pages();
    let Some(wanted) = &args.page else { return Ok(Conclusion::document(list(&pages))) };
    // One page links to another by its path, which a reader may well paste.
    let file = wanted.split('#').next().and_then(|path| path.rsplit('/').next()).unwrap_or(wanted);
    let name = file.trim_end_matches(".md");
    match pages.iter().find(|page| page.name.eq_ignore_ascii_case(name)) {
        Some(page) => Ok(Conclusion::document(page.text)),
        None => {
            let names = pages.iter().map(|page| page.name);
            Err(Error::new(kind::CLI, format!("the manual has no page '{wanted}'"))
                .hint(did_you_mean(name, names, "`volley manual` lists the pages")))
        }
    }
}

fn list(pages: &[Page]) -> String {
    let width = pages.iter().map(|page| page.name.len()).max().unwrap_or(0);
    let rows = pages.iter().map(|page| format!("  {:width$}  {}\n", page.name, page.title()));
    format!("Pages\n{}\n`volley manual PAGE` prints one.\n", String::from_iter(rows))
}

#[cfg(test)]
mod tests {
    use fancy_regex::Regex;

    use super::*;

    /// Returns the path of each Rust file, and its code without comments or continued lines.
    fn sources() -> Vec<(String, String)> {
        let noise = Regex::new(r"(?m)^\s*//.*$|\\\n\s*").unwrap();
        let entries = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src"));
        let paths = entries.into_iter().map(|entry| entry.unwrap().path().display().to_string());
        let read = |path: String| {
            let code = noise.replace_all(&std::fs::read_to_string(&path).unwrap(), "").into_owned();
            (path, code)
        };
        paths.filter(|path| path.ends_with(".rs")).map(read).collect()
    }

    #[test]
    fn every_page_has_a_title_and_a_name_of_its_own() {
        let pages = pages();
        for pair in pages.windows(2) {
            assert_ne!(pair[0].name, pair[1].name);
        }
        for page in pages {
            assert_ne!(page.title(), "", "{}", page.name);
        }
    }

    #[test]
    fn every_page_that_the_code_names_exists() {
        let pages = pages();
        let mention = Regex::new(r"volley manual ([a-z][\w-]*)").unwrap();
        let mut mentions = 0;
        for (path, code) in sources() {
            for found in mention.captures_iter(code.as_str()) {
                let name = &found.unwrap()[1];
                assert!(pages.iter().any(|page| page.name == name), "{path} names '{name}'");
                mentions += 1;
            }
        }
        assert!(mentions > 0);
    }

    #[test]
    fn no_message_cites_a_file_of_the_manual() {
        let folder = concat!("docs", "/");
        let citing = sources().into_iter().filter(|(_, code)| code.contains(folder));
        assert_eq!(Vec::from_iter(citing.map(|(path, _)| path)), [""; 0]);
    }
}
