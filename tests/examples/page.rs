//! The pages in docs/ and at the repository's root, as prose and fenced blocks.

use std::fs;

use crate::support::REPOSITORY;

const ROOT_PAGES: [&str; 4] = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md", "SECURITY.md"];

pub struct Page {
    /// From the repository's root.
    pub path: String,
    /// All that is outside the blocks.
    pub prose: String,
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// `PATH:LINE`
    pub place: String,
    pub language: String,
    pub text: String,
}

impl Page {
    pub fn all() -> Vec<Self> {
        let files = walkdir::WalkDir::new(format!("{REPOSITORY}/docs")).sort_by_file_name();
        let paths = files
            .into_iter()
            .map(|it| it.unwrap().path().strip_prefix(REPOSITORY).unwrap().display().to_string());
        let paths = paths.chain(ROOT_PAGES.map(String::from)).filter(|path| path.ends_with(".md"));
        paths.map(|path| Self::read(&path)).collect()
    }

    pub fn read(path: &str) -> Self {
        let text = fs::read_to_string(format!("{REPOSITORY}/{path}")).unwrap();
        let mut page = Self { path: path.into(), prose: String::new(), blocks: Vec::new() };
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let inside = lines.by_ref().take_while(|(line, _)| line.trim() != "```");
                page.blocks.push(Block {
                    place: format!("{path}:{number}"),

                    language: language.into(),
                    text: inside.map(|(line, _)| format!("{line}\n")).collect(),
                });
            } else {
                page.prose.extend([line, "\n"]);
            }
        }
        page
    }

    /// The file's name without its folder and extension, which is how `volley manual` names it.
    pub fn stem(&self) -> &str {
        self.path.rsplit('/').next().unwrap().trim_end_matches(".md")
    }

    /// The only block in that language.
    pub fn only(&self, language: &str) -> &str {
        let blocks = Vec::from_iter(self.blocks.iter().filter(|it| it.language == language));
        assert_eq!(blocks.len(), 1, "blocks of {language} in {}", self.path);
        &blocks[0].text
    }

    /// As GitHub makes them.
    pub fn anchors(&self) -> Vec<String> {
        let mut plain = Vec::new();
        let anchor = |title: &str| {
            let mut slug = title.to_lowercase().replace(' ', "-");
            slug.retain(|c| c.is_alphanumeric() || "-_".contains(c));
            let earlier = plain.iter().filter(|it| **it == slug).count();
            plain.push(slug.clone());
            if earlier == 0 { slug } else { format!("{slug}-{earlier}") }
        };
        self.prose.lines().filter_map(heading).map(anchor).collect()
    }
}

impl Block {
    /// Each command of a shell block, with the output that a `console` block shows for it.
    pub fn commands(&self) -> Vec<(String, String)> {
        if self.language == "console" {
            let text = format!("\n{}", self.text.trim_end());
            let parts =
                text.split("\n$ ").skip(1).map(|it| it.split_once('\n').unwrap_or((it, "")));
            return parts.map(|(line, shown)| (line.into(), shown.into())).collect();
        }
        self.text.replace("\\\n", "").lines().map(|line| (line.into(), String::new())).collect()
    }
}

fn heading(line: &str) -> Option<&str> {
    line.strip_prefix('#')?.trim_start_matches('#').strip_prefix(' ')
}

/// What the first group of `pattern` matches, each time.
pub fn captures(pattern: &str, text: &str) -> Vec<String> {
    let pattern = fancy_regex::Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found.unwrap()[1].to_owned()).collect()
}
