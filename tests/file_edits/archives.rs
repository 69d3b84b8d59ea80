//! Makes archives, also such as no careful program would.
//!
//! An entry is `NAME=CONTENT`, `NAME/`, the link `NAME->TARGET`, and for tar also the hard link
//! `NAME=>TARGET` and the device `NAME%`.

use std::io::Write;

use flate2::write::{DeflateEncoder, GzEncoder};
use flate2::{Compression, Crc};
use tar::EntryType;

use crate::file_task::implementation::Implementation;

/// Puts the archive where `@../a` leads.
pub fn offer(implementation: &Implementation, archive: &[u8]) {
    std::fs::write(implementation.path("../a"), archive).unwrap();
}

/// Returns the kind, the name, and the content or the target.
fn parse(entry: &str) -> (EntryType, &str, &str) {
    let signs = [
        ("=>", EntryType::Link),
        ("->", EntryType::Symlink),
        ("=", EntryType::Regular),
        ("%", EntryType::Char),
    ];
    let parsed = signs
        .into_iter()
        .find_map(|(sign, kind)| entry.split_once(sign).map(|(name, rest)| (kind, name, rest)));
    parsed.unwrap_or((EntryType::Directory, entry, ""))
}

pub fn tar(entries: &[&str]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (kind, name, rest) in entries.iter().copied().map(parse) {
        let (content, target) = if kind.is_file() { (rest, "") } else { ("", rest) };
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_mode(if kind.is_dir() { 0o755 } else { 0o644 });
        header.set_size(content.len() as u64);
        header.set_uid(4321);
        header.set_gid(4321);
        header.set_mtime(1_700_000_000);
        header.set_device_major(1).and_then(|()| header.set_device_minor(3)).unwrap();
        header.set_link_name_literal(target).unwrap();
        if name.len() > 100 {
            builder.append_data(&mut header, name, content.as_bytes()).unwrap();
        } else {
            // The crate would refuse the names that the task must refuse.
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_cksum();
            builder.append(&header, content.as_bytes()).unwrap();
        }
    }
    builder.into_inner().unwrap()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Writes numbers, each with its width in bytes.
fn numbers(fields: &[(usize, usize)]) -> Vec<u8> {
    fields.iter().flat_map(|&(number, width)| number.to_le_bytes()[..width].to_vec()).collect()
}

pub fn zip(entries: &[&str]) -> Vec<u8> {
    let (mut archive, mut directory) = (Vec::new(), Vec::new());
    for (kind, name, content) in entries.iter().copied().map(parse) {
        let mut checksum = Crc::new();
        checksum.update(content.as_bytes());
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(content.as_bytes()).unwrap();
        let (mode, method, packed) = match kind {
            EntryType::Regular => (0o100644, 8, encoder.finish().unwrap()),
            EntryType::Symlink => (0o120777, 0, content.into()),
            _ => (0o40755, 0, Vec::new()),
        };
        // The version, the flag for UTF-8, the method, the time and the date come first.
        let mut shared = numbers(&[(20, 2), (0x800, 2), (method, 2), (0, 2), (0x5821, 2)]);
        shared.extend(checksum.sum().to_le_bytes());
        shared.extend(numbers(&[(packed.len(), 4), (content.len(), 4), (name.len(), 2), (0, 2)]));
        let place = numbers(&[(0, 6), (mode << 16, 4), (archive.len(), 4)]);
        directory.extend([b"PK\x01\x02\x1e\x03", &shared[..], &place, name.as_bytes()].concat());
        archive.extend([b"PK\x03\x04", &shared[..], name.as_bytes(), &packed].concat());
    }
    let count = (entries.len(), 2);
    let end = numbers(&[(0, 4), count, count, (directory.len(), 4), (archive.len(), 4), (0, 2)]);
    [&archive[..], &directory, b"PK\x05\x06", &end].concat()
}
