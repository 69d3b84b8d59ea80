//! Reads what a target says that the destination of a copy holds. docs/internals/copy.md describes
//! the lines.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use crate::shell::copy::SourceEntry;

/// The state of a destination.
#[derive(Default)]
pub struct Survey {
    /// The destination's path without links.
    pub root: PathBuf,
    /// A hash of the listing, by which the target later tells whether that still holds.
    pub fingerprint: String,
    /// The ids of the step's `owner` and `group`.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// What is in the place of each of the source's entries, by that entry's index.
    pub found: HashMap<usize, Found>,
    /// With `delete`, all the names in each of the source's folders, by that folder's index.
    pub names: HashMap<usize, BTreeSet<OsString>>,
    pub mount_points: Vec<PathBuf>,
    /// The homes and other folders that the target cannot do without.
    pub vital_folders: Vec<PathBuf>,
    /// Whether an earlier try at this copy has left its drafts behind.
    pub has_leftovers: bool,
}

/// One thing that the target has.
#[derive(Clone)]
pub struct Found {
    pub kind: FoundKind,
    /// The permission bits, with the set-id and sticky ones.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub hard_links: u64,
    /// The hash of a file's content, if the source has a file there too.
    pub sha256: Option<String>,
}

/// The kinds of thing that a folder can hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FoundKind {
    File,
    Folder,
    Link,
    Special,
}

impl FoundKind {
    pub fn describe(self) -> &'static str {
        match self {
            Self::File => "a file",
            Self::Folder => "a folder",
            Self::Link => "a link",
            Self::Special => "a device, a pipe or a socket",
        }
    }
}

impl Survey {
    /// Returns `None` unless the listing is whole. Lines of other forms are ignored, since on a
    /// terminal they include all that any program has complained of.
    pub fn parse(listing: &[u8], entries: &[SourceEntry]) -> Option<Self> {
        let mut survey = Self::default();
        let mut indices = Vec::new();
        let mut descriptions = Vec::new();
        let mut hashes = Vec::new();
        for (words, bytes) in listing.split(|&byte| byte == b'\n').filter_map(split_line) {
            let text = || String::from_utf8_lossy(&bytes).into_owned();
            let name = || OsString::from_vec(bytes.clone());
            match words {
                "root" => survey.root = name().into(),
                "fingerprint" => survey.fingerprint = text(),
                "owner" => survey.uid = Some(text().parse().ok()?),
                "group" => survey.gid = Some(text().parse().ok()?),
                "found" => indices.push(text().parse::<usize>().ok()?),
                "stat" => descriptions.push(Found::parse(&text())?),
                "sha256" => hashes.push(text()),
                "mount" => survey.mount_points.push(unescape_mount_point(&bytes)),
                "vital" => survey.vital_folders.push(name().into()),
                "leftovers" => survey.has_leftovers = true,
                _ if let Some(folder) = words.strip_prefix("name ") => {
                    let is_one_name = ![&b""[..], b".", b".."].contains(&&bytes[..])
                        && !bytes.iter().any(|byte| b"/\0".contains(byte));
                    let name = is_one_name.then(name)?;
                    survey.names.entry(folder.parse().ok()?).or_default().insert(name);
                }
                _ => {}
            }
        }
        let is_whole = indices.len() == descriptions.len()
            && !survey.fingerprint.is_empty()
            && !survey.root.as_os_str().is_empty();
        let mut hashes = hashes.into_iter();
        for (index, mut found) in indices.into_iter().zip(descriptions) {
            if !entries.get(index)?.is_folder && found.kind == FoundKind::File {
                found.sha256 = Some(hashes.next()?);
            }
            survey.found.insert(index, found);
        }
        (is_whole && hashes.next().is_none()).then_some(survey)
    }
}

impl Found {
    /// Reads the mode in hexadecimal, with the kind in its first digit; the owner; the group; and the
    /// number of hard links.
    fn parse(text: &str) -> Option<Self> {
        let mut words = text.split(' ');
        let raw_mode = u32::from_str_radix(words.next()?, 16).ok()?;
        let kind = match raw_mode >> 12 {
            0x8 => FoundKind::File,
            0x4 => FoundKind::Folder,
            0xa => FoundKind::Link,
            _ => FoundKind::Special,
        };
        Some(Self {
            kind,
            mode: raw_mode & 0o7777,
            uid: words.next()?.parse().ok()?,
            gid: words.next()?.parse().ok()?,
            hard_links: words.next()?.parse().ok()?,
            sha256: None,
        })
    }
}

/// Splits a line of the form `WORDS =TEXT`, or `WORDS xHEX`. A terminal adds a carriage return.
fn split_line(line: &[u8]) -> Option<(&str, Vec<u8>)> {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let at = line.windows(2).position(|pair| pair == b" =" || pair == b" x")?;
    let rest = &line[at + 2..];
    let bytes = if line[at + 1] == b'x' { hex::decode(rest).ok()? } else { rest.into() };
    Some((str::from_utf8(&line[..at]).ok()?, bytes))
}

/// Linux spells white space and the backslash in a mount point as `\` and three octal digits.
fn unescape_mount_point(mut rest: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    while let Some((&byte, after)) = rest.split_first() {
        let digits =
            after.get(..3).filter(|_| byte == b'\\').and_then(|it| str::from_utf8(it).ok());
        let escaped = digits.and_then(|digits| u8::from_str_radix(digits, 8).ok());
        path.push(escaped.unwrap_or(byte));
        rest = if escaped.is_some() { &after[3..] } else { after };
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_and_sound_listing_is_read() {
        let entry = |is_folder| SourceEntry { path: "".into(), parent: None, is_folder, mode: 0 };
        let entries = [entry(true), entry(false)];
        let whole = "noise\r\nroot =/a/\r\nfound =0\nname 0 =b =c\nname 0 x610a\nfound =1\n\
                     mount =/a/b\\040c\nstat =41ed 0 0 1\nstat =89ed 1 2 3 4\nsha256 =ab\n\
                     fingerprint =cd\n";
        let survey = Survey::parse(whole.as_bytes(), &entries).unwrap();
        assert_eq!(Vec::from_iter(&survey.names[&0]), ["a\n", "b =c"]);
        assert_eq!(survey.mount_points, [PathBuf::from("/a/b c")]);
        assert_eq!((survey.found[&1].mode, survey.found[&1].hard_links), (0o4755, 3));
        for (from, to) in [
            ("sha256 =ab\n", ""),
            ("sha256 =ab\n", "sha256 =ab\nsha256 =ab\n"),
            ("stat =41ed 0 0 1\n", ""),
            ("found =1", "found =2"),
            ("fingerprint =cd\n", ""),
            ("=b =c", "=.."),
            ("=b =c", "=b/c"),
        ] {
            assert!(
                Survey::parse(whole.replace(from, to).as_bytes(), &entries).is_none(),
                "{from}"
            );
        }
    }
}
