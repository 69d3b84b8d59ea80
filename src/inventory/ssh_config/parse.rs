//! Reads the files, and those that they include, into one list of blocks.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use globset::Glob;
use tracing::debug;

use super::criteria::{self, Criterion, Patterns};
use super::{Block, Condition, Config, invalid, keywords, tokens};
use crate::model::{Error, Result, Source, Span, Workstation, kind};
use crate::project::{read_bytes, unreadable};

/// How deep `Include` may nest, which is OpenSSH's own limit.
const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 100_000;
const MAX_BYTES: usize = 64 << 20;

/// Builds a `Config`, and counts what it has read so that `Include` cannot go on without end.
struct Parser<'a> {
    config: Config,
    workstation: &'a Workstation,
    /// Where a relative `Include` starts from, however deep it is.
    base: &'a Path,
    files: usize,
    bytes: usize,
}

/// Reads the top-level files in order. As in OpenSSH, one that cannot be opened is skipped.
pub fn files(paths: &[&Path], workstation: &Workstation) -> Result<Config> {
    let mut parser =
        Parser { config: Config::default(), workstation, base: Path::new(""), files: 0, bytes: 0 };
    for path in paths {
        if !path.is_file() || File::open(path).is_err() {
            debug!("ssh_config: {} is missing or unreadable", path.display());
            continue;
        }
        parser.base = path.parent().unwrap_or(path);
        parser.file(path, None, 0)?;
    }
    Ok(parser.config)
}

impl Parser<'_> {
    fn file(&mut self, path: &Path, parent: Option<usize>, depth: usize) -> Result<()> {
        let source = Source::new(path.display().to_string(), read(path)?);
        debug!("ssh_config: read {}", source.name);
        self.files += 1;
        self.bytes += source.text.len();
        // This is the `Host` or `Match` block in force.
        let mut section = parent;
        // Settings go to this block. After an `Include` they need a new one, to keep their order.
        let mut open = None;
        let mut offset = 0;
        for line in source.text.split_inclusive('\n') {
            let place = Span::new(&source, offset..offset + line.len());
            offset += line.len();
            let line = line.trim();
            let (keyword, rest) = line.split_at(line.find([' ', '\t', '=']).unwrap_or(line.len()));
            let rest = rest.trim_start().trim_start_matches('=').trim_start();
            let words = || keywords::words(keyword, rest, &place);
            match keyword.to_lowercase().as_str() {
                "host" => {
                    open = Some(self.host(parent, &words()?, place.clone()));
                    section = open;
                }
                "match" => {
                    let criteria = criteria::parse(words()?, &place)?;
                    self.config.has_final_pass |= criteria.iter().any(Criterion::wants_final_pass);
                    open = Some(self.general(parent, Condition::Match(criteria, place)));
                    section = open;
                }
                "include" => {
                    for pattern in words()? {
                        self.include(&pattern, &place, section, depth + 1)?;
                    }
                    open = None;
                }
                _ => {
                    if let Some(setting) = keywords::setting(keyword, rest, &place)? {
                        let id =
                            *open.get_or_insert_with(|| self.general(section, Condition::Always));
                        self.config.blocks[id].settings.push(setting);
                    }
                }
            }
        }
        Ok(())
    }

    fn include(
        &mut self,
        pattern: &str,
        place: &Span,
        parent: Option<usize>,
        depth: usize,
    ) -> Result<()> {
        let pattern = tokens::with_home(pattern, self.base, self.workstation);
        for path in glob(&pattern) {
            if depth > MAX_DEPTH {
                return Err(invalid(place, format!("Include goes more than {MAX_DEPTH} deep")));
            } else if self.files > MAX_FILES || self.bytes > MAX_BYTES {
                let why =
                    format!("Include reads over {MAX_FILES} files or {} MiB", MAX_BYTES >> 20);
                return Err(invalid(place, why));
            }
            self.file(&path, parent, depth)?;
        }
        Ok(())
    }

    /// Adds a `Host` block, and returns its index.
    fn host(&mut self, parent: Option<usize>, names: &[String], place: Span) -> usize {
        let condition = Condition::Host(Patterns::new(names.iter().map(String::as_str)), place);
        if names.iter().any(|name| name.contains(['*', '?'])) {
            return self.general(parent, condition);
        }
        for name in names {
            self.config.by_name.entry(name.clone()).or_default().push(self.config.blocks.len());
        }
        self.block(parent, condition)
    }

    /// Adds a block that must be tried for every host, and returns its index.
    fn general(&mut self, parent: Option<usize>, condition: Condition) -> usize {
        self.config.general.push(self.config.blocks.len());
        self.block(parent, condition)
    }

    fn block(&mut self, parent: Option<usize>, condition: Condition) -> usize {
        self.config.blocks.push(Block { parent, condition, settings: Vec::new() });
        self.config.blocks.len() - 1
    }
}

/// Reads one file. It can name commands to run, so it is refused if another user could have written
/// it.
fn read(path: &Path) -> Result<String> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
    let about = file.metadata().map_err(|error| unreadable(&name, &error))?;
    if about.mode() & 0o002 != 0 || ![0, nix::unistd::geteuid().as_raw()].contains(&about.uid()) {
        return Err(Error::new(kind::FILE, format!("{name} can be written by other users"))
            .hint("make it your own and run `chmod go-w` on it, or set `load-config: false`"));
    }
    let bytes = read_bytes(file, &name)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Returns the files that match, in order. As in a shell, a wildcard does not match a leading dot.
fn glob(pattern: &Path) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern {
        let text = part.to_string_lossy();
        let Some(Ok(glob)) = text.contains(['*', '?', '[']).then(|| Glob::new(&text)) else {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let matcher = glob.compile_matcher();
        let entries = paths.iter().flat_map(fs::read_dir).flatten().flatten().filter(|entry| {
            let name = entry.file_name();
            matcher.is_match(&name)
                && (text.starts_with('.') || !name.as_encoded_bytes().starts_with(b"."))
        });
        paths = entries.map(|entry| entry.path()).take(MAX_FILES + 2).collect();
    }
    paths.retain(|path| path.is_file());
    paths.sort();
    paths
}
